//! Answering in turns, between which the model may search an index: Search-R1 and Search-o1.

mod episode;
#[cfg(test)]
mod tests;
mod voice;

pub(crate) use episode::{Episode, Turn};
use kr1_engine::{Completion, Request};
use rand::RngExt;

use crate::data::Passage;
use crate::model::Chat;
use crate::prompt::joined;
use crate::retrieve::Retriever;
use crate::{Error, Result, Settings, Style, random};

const SEARCH: [&str; 2] = ["<search>", "</search>"];
const INFORMATION: [&str; 2] = ["\n<information>", "</information>\n"];
const HOW_TO_SEARCH: &str = "To look something up first, write <search>query</search>. What is \
    found comes back inside <information></information>.";
const NOTHING_FOUND: &str = "Nothing was found.";
const REPEATED: &str = "You have searched for this already.";

/// What comes back from a search.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Manner {
    /// The passages, as in Search-R1.
    Passages,
    /// The model's own digest of them, as in Search-o1.
    Digest,
}

/// What the model is asked to write.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    /// Up to its end token, or the end of a search call.
    Turn,
    Digest,
}

type Voice<'a> = dyn FnMut(&[Request], Part) -> Result<Vec<Completion>> + 'a;

/// Where searches go.
pub(crate) trait Library: Sync {
    fn find(&self, queries: &[&str], top: usize) -> Result<Vec<Vec<Passage>>>;
}

impl Library for Retriever {
    fn find(&self, queries: &[&str], top: usize) -> Result<Vec<Vec<Passage>>> {
        let found = self.search(queries, top)?.into_iter();
        Ok(found.map(|hits| hits.into_iter().map(|hit| hit.passage).collect()).collect())
    }
}

pub(crate) fn open_index(settings: &Settings) -> Result<Retriever> {
    let mut retrieval = settings.retrieval.clone();
    retrieval.index = settings.search.index.clone().or(retrieval.index);
    Retriever::open(&retrieval)?.ok_or_else(|| {
        let how = "give --index, or set search.index to keep the rows' own passages";
        Error::Input(format!("search-r1 and search-o1 need an index to search: {how}"))
    })
}

/// The settings whose prompt tells the model how to search.
pub(crate) fn instructed(settings: &Settings) -> Settings {
    settings.also_instructed(HOW_TO_SEARCH)
}

pub(crate) struct Searcher<'a> {
    pub chat: &'a Chat,
    pub settings: &'a Settings,
    pub library: &'a dyn Library,
    pub manner: Manner,
    /// The most tokens that the model holds.
    pub positions: usize,
}

/// An episode under way.
struct Thread {
    episode: usize,
    seed: u64,
    tokens: Vec<u32>,
    /// Of `tokens`, what follows the model's last turn.
    inserted: Vec<u32>,
    /// The model's own text.
    said: String,
    queries: Vec<String>,
}

impl Thread {
    fn query(&self) -> &str {
        self.queries.last().expect("it has searched")
    }

    fn repeats_itself(&self) -> bool {
        self.queries.iter().filter(|query| *query == self.query()).count() > 1
    }

    fn request<'a>(&self, prompt: &'a [u32], part: Part) -> Request<'a> {
        let keys = [self.seed, self.queries.len() as u64, part as u64];
        Request { prompt, seed: random::keyed("turn", &keys).random() }
    }
}

impl Searcher<'_> {
    fn max_searches(&self) -> usize {
        let usual = if self.manner == Manner::Digest { 10 } else { 4 };
        self.settings.search.max_searches.unwrap_or(usual)
    }

    fn turn_tokens(&self) -> usize {
        self.settings.answer_tokens() + self.settings.search.query_tokens
    }

    /// The longest that an episode on a prompt can grow.
    pub fn longest(&self, prompt: usize) -> usize {
        let round = self.turn_tokens() + self.settings.search.result_tokens;
        (prompt + self.max_searches() * round + self.turn_tokens()).min(self.positions)
    }

    fn roll_out(&self, requests: &[Request], voice: &mut Voice) -> Result<Vec<Episode>> {
        let mut episodes = vec![Episode::default(); requests.len()];
        let begin = |(episode, request): (usize, &Request)| Thread {
            episode,
            seed: request.seed,
            tokens: request.prompt.to_vec(),
            inserted: Vec::new(),
            said: String::new(),
            queries: Vec::new(),
        };
        let mut threads: Vec<Thread> = requests.iter().enumerate().map(begin).collect();
        while !threads.is_empty() {
            let asked: Vec<_> =
                threads.iter().map(|it| it.request(&it.tokens, Part::Turn)).collect();
            let turns = voice(&asked, Part::Turn)?;
            let mut searching = Vec::new();
            for (mut thread, said) in threads.into_iter().zip(turns) {
                let text = self.chat.decode(&said.tokens)?;
                thread.tokens.extend(&said.tokens);
                let inserted = std::mem::take(&mut thread.inserted);
                episodes[thread.episode].turns.push(Turn { inserted, said });
                if let Some(query) =
                    query_in(&text).filter(|_| thread.queries.len() < self.max_searches())
                {
                    thread.queries.push(query.to_owned());
                    thread.said += &text;
                    searching.push(thread);
                }
            }
            threads = searching;
            let results = self.results(&threads, voice)?;
            for (thread, found) in threads.iter_mut().zip(results) {
                thread.inserted = self.information(&found)?;
                thread.tokens.extend(&thread.inserted);
            }
            threads.retain(|thread| thread.tokens.len() + self.turn_tokens() <= self.positions);
        }
        Ok(episodes)
    }

    /// What each thread's last query brings back.
    fn results(&self, threads: &[Thread], voice: &mut Voice) -> Result<Vec<String>> {
        let is_new = |thread: &&Thread| self.manner == Manner::Passages || !thread.repeats_itself();
        let new: Vec<&Thread> = threads.iter().filter(is_new).collect();
        let mut found = self.look_up(&new.iter().map(|it| it.query()).collect::<Vec<_>>())?;
        if self.manner == Manner::Digest {
            let prompts =
                new.iter().zip(&found).map(|(thread, found)| self.digest_prompt(thread, found));
            let prompts: Vec<Vec<u32>> = prompts.collect::<Result<_>>()?;
            let asked =
                new.iter().zip(&prompts).map(|(it, prompt)| it.request(prompt, Part::Digest));
            let digests = voice(&asked.collect::<Vec<_>>(), Part::Digest)?.into_iter();
            found = digests.map(|it| self.chat.decode_reply(&it)).collect::<Result<_>>()?;
        }
        let mut found = found.into_iter();
        let result =
            |thread| is_new(&thread).then(|| found.next()).flatten().unwrap_or(REPEATED.to_owned());
        Ok(threads.iter().map(result).collect())
    }

    fn look_up(&self, queries: &[&str]) -> Result<Vec<String>> {
        let search = &self.settings.search;
        let text = |passages: Vec<Passage>| match passages.is_empty() {
            true => Ok(NOTHING_FOUND.to_owned()),
            false => self.cut(&joined(&passages), search.result_tokens),
        };
        self.library.find(queries, search.top)?.into_iter().map(text).collect()
    }

    fn digest_prompt(&self, thread: &Thread, found: &str) -> Result<Vec<u32>> {
        let user = format!(
            "Reasoning so far:\n{}\n\nSearch query: {}\n\nDocuments:\n{found}\n\nSay briefly what \
             the documents tell about the query.",
            thread.said,
            thread.query()
        );
        self.chat.encode_chat("", &user, Style::Direct)
    }

    fn information(&self, text: &str) -> Result<Vec<u32>> {
        self.chat.encode_text(&[INFORMATION[0], text.trim(), INFORMATION[1]].concat())
    }

    fn cut(&self, text: &str, tokens: usize) -> Result<String> {
        let ids = self.chat.encode_text(text)?;
        self.chat.decode(&ids[..ids.len().min(tokens)])
    }

    /// An episode that searches for the question and then gives `reply`, for supervised steps.
    pub fn demonstration(&self, question: &str, reply: &str) -> Result<Episode> {
        let turn = |inserted, tokens| {
            let mut said = Completion::default();
            said.tokens = tokens;
            Turn { inserted, said }
        };
        let query = self.cut(question, self.settings.search.query_tokens.div_ceil(2))?;
        let call = self.chat.encode_text(&[SEARCH[0], &query, SEARCH[1]].concat())?;
        let found = self.information(&self.look_up(&[&query])?.concat())?;
        Ok(Episode {
            turns: vec![turn(Vec::new(), call), turn(found, self.chat.encode_reply(reply)?)],
        })
    }
}

/// The query of a turn that ends in a search call and gives no answer.
fn query_in(turn: &str) -> Option<&str> {
    let (before, query) = turn.split_once(SEARCH[1])?.0.rsplit_once(SEARCH[0])?;
    Some(query.trim()).filter(|query| !query.is_empty() && !before.contains("<answer>"))
}
