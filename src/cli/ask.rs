use std::path::{Path, PathBuf};

use serde_json::json;

use super::flags::{ModelArgs, RetrievalArgs, flag, layers};
use crate::Result;
use crate::answer::{Answer, Answerer, HOW_TO_CALIBRATE, Interpreter, Stance};
use crate::config::{Layers, RetrievalSettings, Settings};
use crate::data::Passage;
use crate::grade::Style;
use crate::guard::{Guard, ModelId};
use crate::run::Run;
use crate::util::console::{note, print};

/// For the commands that answer questions.
#[derive(clap::Args, Debug)]
pub(super) struct AnswerArgs {
    #[command(flatten)]
    pub model: ModelArgs,
    /// How the model is asked to answer [default: a run's own, or natural]
    #[arg(long)]
    style: Option<Style>,
    /// Answer through this guard, from `kr1 guard` or `kr1 audit`
    #[arg(long, value_name = "FILE")]
    guard: Option<PathBuf>,
    /// Leave out the note that ends a reply that overrules a passage
    #[arg(long)]
    no_notes: bool,
    /// Say "I don't know" when unsure, so that about this share of answers at most is wrong. Needs
    /// a run that was trained with validation rows
    #[arg(long, value_name = "RATE")]
    max_error: Option<f64>,
    #[command(flatten)]
    retrieval: RetrievalArgs,
}

impl AnswerArgs {
    /// A run answers from the index that it was trained with, unless `has_passages`.
    pub fn settings(&self, has_passages: bool) -> Result<Settings> {
        let mut flags = vec![flag("prompt.style", &self.style)];
        flags.extend(self.retrieval.flags());
        let mut settings = self.model.settings(Layers::default(), None, &flags)?;
        if let Some(run) = Run::named(&settings.model)?.filter(|_| !self.model.skips_hub) {
            let searches = !run.settings.recipe().rollout.is_one_turn();
            if settings.retrieval.index.is_none() && (searches || !has_passages) {
                settings = self.model.settings(index_of(&run), None, &flags)?;
            }
        }
        self.retrieval.check(&settings.retrieval).map(|()| settings)
    }

    pub fn load(&self, settings: &Settings, keeps_start: bool) -> Result<Answerer> {
        settings.check()?;
        let guard = self.guard(|| ModelId::local(&settings.model), settings)?;
        let mut answerer = Answerer::load(settings, keeps_start)?;
        if guard.is_some() && answerer.searching.is_some() {
            return Err(crate::Error::Input("a run that searches cannot be guarded".to_owned()));
        }
        (answerer.interpreter.guard, answerer.interpreter.writes_notes) = (guard, !self.no_notes);
        match self.max_error {
            Some(rate) => answerer.max_error(rate),
            None => {
                if !answerer.interpreter.is_calibrated() && self.guard.is_none() {
                    note(&format!("Answers have no confidence. {HOW_TO_CALIBRATE}"));
                }
                Ok(answerer)
            }
        }
    }

    /// For the model of this name at a server.
    pub fn interpreter(&self, model: &str, settings: &Settings) -> Result<Interpreter> {
        let mut interpreter = Interpreter::new(settings, None);
        interpreter.guard = self.guard(|| Ok(ModelId::served(model)), settings)?;
        interpreter.writes_notes = !self.no_notes;
        Ok(interpreter)
    }

    fn guard(
        &self,
        model: impl FnOnce() -> Result<ModelId>,
        settings: &Settings,
    ) -> Result<Option<Guard>> {
        let open = |path| Guard::open(path, &model()?, settings.prompt.style);
        self.guard.as_deref().map(open).transpose()
    }
}

/// A run may come from anyone, so a retrieval server that it names is not sent the user's questions.
fn index_of(run: &Run) -> Layers {
    let RetrievalSettings { index: Some(index), top, retriever, .. } = &run.settings.retrieval
    else {
        return Layers::default();
    };
    if !Path::new(index).is_dir() {
        note("warning: the index that this run was trained with is no folder here; give --index");
        return Layers::default();
    }
    layers(&[
        flag("retrieval.index", &Some(index)),
        flag("retrieval.top", &Some(top)),
        flag("retrieval.retriever", retriever),
    ])
}

#[derive(clap::Args, Debug)]
pub(super) struct Ask {
    question: String,
    /// A passage to answer from. May be repeated; those from --index follow
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    passage: Vec<String>,
    /// A passage that you vouch for: it wins over what the model remembers. May be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    trusted_passage: Vec<String>,
    /// Print one JSON value
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    answering: AnswerArgs,
}

impl Ask {
    pub fn run(self) -> Result<()> {
        let has_passages = !self.passage.is_empty() || !self.trusted_passage.is_empty();
        let mut answerer = self.answering.load(&self.answering.settings(has_passages)?, false)?;
        let trusted = |text| Passage { trusted: true, ..Passage::new(text) };
        let mut passages: Vec<Passage> = self.trusted_passage.iter().map(trusted).collect();
        passages.extend(self.passage.iter().map(Passage::new));
        if answerer.searching.is_none() {
            passages.extend(answerer.retrieve(&self.question)?);
        }
        let answer = answerer.ask(&self.question, &passages)?;
        if answer.passages_cut {
            note("The passages were cut to fit the prompt (prompt.max_tokens).");
        }
        print(&if self.json { json!(answer).to_string() } else { readable(&answer) })
    }
}

fn readable(answer: &Answer) -> String {
    let shown = |text: &Option<String>| text.clone().unwrap_or("(no answer)".to_owned());
    let chance = |label: &str, confidence: Option<f64>| {
        confidence.map_or(String::new(), |it| format!("  ({label} {:.0}%)", 100.0 * it))
    };
    let label = if answer.abstained { "confidence was" } else { "confidence" };
    let mut lines =
        vec![format!("Answer: {}{}", shown(&answer.answer), chance(label, answer.confidence))];
    let reply =
        answer.reply.strip_suffix(answer.note.as_deref().unwrap_or("")).unwrap_or("").trim();
    if answer.answer.as_deref().unwrap_or("") != reply {
        lines.push(format!("Whole reply: {reply}"));
    }
    lines.extend(answer.note.iter().flat_map(|note| [String::new(), note.clone(), String::new()]));
    if !answer.passages.is_empty() {
        let (own, sure) = (shown(&answer.own_answer), chance("confidence", answer.own_confidence));
        if answer.guarded {
            lines.push("The guard chose the model's answer to the question alone.".to_owned());
        } else {
            lines.push(format!("Without the passages: {own}{sure}"));
            lines.extend(answer.conflict.then(|| "The two answers conflict.".to_owned()));
        }
        match answer.stance {
            Some(Stance::Followed) => lines.push("It followed the passages.".to_owned()),
            Some(Stance::Overruled) => lines.push("It overruled the passages.".to_owned()),
            None => {}
        }
        lines.push(String::new());
    }
    for (number, passage) in (1..).zip(&answer.passages) {
        let source = passage.source.as_ref().map_or(String::new(), |it| format!(" ({it})"));
        let text = crate::model::prompt::joined(std::slice::from_ref(passage));
        let mark = if passage.trusted { " (trusted)" } else { "" };
        lines.push(format!("[{number}] {text}{source}{mark}"));
    }
    lines.iter().map(|line| line.replace(['\r', '\n'], " ") + "\n").collect()
}
