//! `kr1 index` and `kr1 search`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::Serialize;

use super::flags::{RetrievalArgs, retrieval_settings};
use crate::config::Ranking;
use crate::retrieve::{self, Corpus, DEFAULT_ENCODER, Embedding, Hit, Recipe, Retriever};
use crate::util::console::{note, print};
use crate::{Error, Result};

#[derive(clap::Args, Debug)]
pub(super) struct Index {
    /// Folders of documents (text, Markdown, reStructuredText, HTML, PDF, Word, sheets), such
    /// files, or tables of passages or of questions and answers
    #[arg(required = true)]
    corpus: Vec<PathBuf>,
    /// The index's folder. An index that is already there is replaced
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Vouch for these documents or folders, as in 'policies/*.md': they win over what a model
    /// remembers. May be repeated
    #[arg(long, value_name = "GLOB")]
    trusted: Vec<String>,
    /// Believe the records of these files or folders that say "trusted": true. May be repeated
    #[arg(long, value_name = "GLOB")]
    trust_records: Vec<String>,
    /// What searches use unless they choose. dense and hybrid embed every passage, which is slow
    #[arg(long, default_value = "bm25")]
    retriever: Ranking,
    /// A mean-pooled BERT model with a model.safetensors: a Hugging Face name or a folder [default: intfloat/e5-small-v2]
    #[arg(long, value_name = "MODEL", help_heading = "Embedding")]
    encoder: Option<String>,
    /// What the encoder expects before a query ("" for MiniLM)
    #[arg(long, value_name = "TEXT", default_value = "query: ", help_heading = "Embedding")]
    query_prefix: String,
    /// What the encoder expects before a passage
    #[arg(long, value_name = "TEXT", default_value = "passage: ", help_heading = "Embedding")]
    passage_prefix: String,
    /// Threads that embed [default: one per core]
    #[arg(long, value_name = "N", help_heading = "Embedding")]
    threads: Option<NonZeroUsize>,
}

impl Index {
    pub fn run(self) -> Result<()> {
        let Self {
            corpus,
            out,
            trusted,
            trust_records,
            retriever,
            encoder,
            query_prefix,
            passage_prefix,
            threads,
        } = self;
        if encoder.is_some() && retriever == Ranking::Bm25 {
            return Err(Error::Input("--encoder needs --retriever dense or hybrid".to_owned()));
        }
        // Each of our threads embeds batches of its own. Without this, which is its only setting,
        // candle would count the cores for every matrix product and share it among all of them.
        // SAFETY: the process has started no other thread yet.
        unsafe { std::env::set_var("RAYON_NUM_THREADS", "1") };
        let model = encoder.unwrap_or_else(|| DEFAULT_ENCODER.to_owned());
        let embedding = Embedding { model, query_prefix, passage_prefix };
        let corpus = Corpus { paths: corpus, trusted, trust_records };
        let count = retrieve::build(corpus, &out, &Recipe { retriever, embedding, threads })?;
        let (out, plural) = (out.display(), if count == 1 { "" } else { "s" });
        print(&format!(
            "Indexed {count} passage{plural} into {out}. To try it: kr1 search --index {out} QUERY"
        ))
    }
}

#[derive(clap::Args, Debug)]
pub(super) struct Search {
    /// Plain text, in which no character has a special meaning. Put -- before one that starts with -
    query: String,
    /// Print the hits as one JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    retrieval: RetrievalArgs,
}

/// A hit as it is printed. What its passage lacks is empty.
#[derive(Serialize)]
struct Shown {
    title: String,
    text: String,
    score: f32,
    source: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    trusted: bool,
}

impl Search {
    pub fn run(self) -> Result<()> {
        let settings = retrieval_settings(&self.retrieval.flags())?;
        let missing = || Error::Input("no index was named; give --index".to_owned());
        let retriever = Retriever::open(&settings)?.ok_or_else(missing)?;
        let shown = |Hit { passage, score }| Shown {
            title: passage.title.unwrap_or_default(),
            text: passage.text,
            score,
            trusted: passage.trusted,
            source: passage.source.unwrap_or_default(),
        };
        let found = retriever.search(&[&self.query], settings.top)?;
        let hits: Vec<_> = found.into_iter().flatten().map(shown).collect();
        if self.json {
            print(&serde_json::to_string(&hits).expect("hits are valid JSON"))
        } else if hits.is_empty() {
            note("No passage matches.");
            Ok(())
        } else {
            print(&hits.iter().zip(1..).map(entry).collect::<String>())
        }
    }
}

fn entry((Shown { title, text, score, source, trusted }, rank): (&Shown, usize)) -> String {
    let mark = if *trusted { ", trusted" } else { "" };
    format!("{rank}. {title} [{source}{mark}] {score:.4}\n   {}\n\n", text.replace('\n', "\n   "))
}
