//! Answering in turns, between which the model may search an index: Search-R1 and Search-o1.

pub(crate) mod rollouts;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::rc::Rc;

use kr1_engine::{Completion, End, Job, Model, Request, Sampling};
use rand::RngExt;

use crate::Result;
use crate::config::Settings;
use crate::config::method::RolloutKind;
use crate::data::Passage;
use crate::grade::{Style, after_thought};
use crate::model::Chat;
use crate::model::prompt::{Message, Speaker, joined};
use crate::model::rollout::{Episode, Rollout, Turn};
use crate::retrieve::Retriever;
use crate::util::random;

const SEARCH: [&str; 2] = ["<search>", "</search>"];
const INFORMATION: [&str; 2] = ["\n<information>", "</information>\n"];
const NOTHING_FOUND: &str = "Nothing was found.";
const REPEATED: &str = "You have searched for this already.";

/// What comes back from a search.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SearchResults {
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

/// Has the model continue each prompt. Tests put a script in its place.
type Generate<'a> = dyn FnMut(&[Request], Part) -> Result<Vec<Completion>> + 'a;

/// Where searches go.
pub(crate) trait SearchIndex {
    fn find(&self, queries: &[&str], top: usize) -> Result<Vec<Vec<Passage>>>;
}

impl SearchIndex for Retriever {
    fn find(&self, queries: &[&str], top: usize) -> Result<Vec<Vec<Passage>>> {
        let found = self.search(queries, top)?.into_iter();
        Ok(found.map(|hits| hits.into_iter().map(|hit| hit.passage).collect()).collect())
    }
}

pub(crate) struct Searcher {
    pub chat: Chat,
    pub settings: Settings,
    pub index: Rc<dyn SearchIndex>,
    pub results: SearchResults,
    /// The most tokens that the model holds.
    pub positions: usize,
}

/// An episode under way.
struct OpenEpisode {
    episode: usize,
    seed: u64,
    tokens: Vec<u32>,
    /// Of `tokens`, what follows the model's last turn.
    inserted: Vec<u32>,
    /// The model's own text.
    said: String,
    queries: Vec<String>,
}

impl OpenEpisode {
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

impl Searcher {
    fn max_searches(&self) -> usize {
        let usual = if self.results == SearchResults::Digest { 10 } else { 4 };
        self.settings.search.max_searches.unwrap_or(usual)
    }

    fn turn_tokens(&self) -> usize {
        self.settings.answer_tokens() + self.settings.search.query_tokens
    }

    fn play(&self, requests: &[Request], generate: &mut Generate) -> Result<Vec<Episode>> {
        let mut episodes = vec![Episode { turns: Vec::new(), could_search: true }; requests.len()];
        let begin = |(episode, request): (usize, &Request)| OpenEpisode {
            episode,
            seed: request.seed,
            tokens: request.prompt.to_vec(),
            inserted: Vec::new(),
            said: String::new(),
            queries: Vec::new(),
        };
        let mut all_open: Vec<OpenEpisode> = requests.iter().enumerate().map(begin).collect();
        while !all_open.is_empty() {
            let asked: Vec<_> =
                all_open.iter().map(|it| it.request(&it.tokens, Part::Turn)).collect();
            let turns = generate(&asked, Part::Turn)?;
            let mut searching = Vec::new();
            for (mut open, said) in all_open.into_iter().zip(turns) {
                let text = self.chat.decode(&said.tokens)?;
                open.tokens.extend(&said.tokens);
                let inserted = std::mem::take(&mut open.inserted);
                episodes[open.episode].turns.push(Turn { inserted, said });
                if let Some(query) =
                    query_in(&text).filter(|_| open.queries.len() < self.max_searches())
                {
                    open.queries.push(query.to_owned());
                    open.said += &text;
                    searching.push(open);
                }
            }
            all_open = searching;
            let results = self.results(&all_open, generate)?;
            for (open, found) in all_open.iter_mut().zip(results) {
                open.inserted = self.information(&found)?;
                open.tokens.extend(&open.inserted);
            }
            all_open.retain(|open| open.tokens.len() + self.turn_tokens() <= self.positions);
        }
        Ok(episodes)
    }

    /// What each episode's last query brings back.
    fn results(&self, all_open: &[OpenEpisode], generate: &mut Generate) -> Result<Vec<String>> {
        let is_new =
            |open: &&OpenEpisode| self.results == SearchResults::Passages || !open.repeats_itself();
        let new: Vec<&OpenEpisode> = all_open.iter().filter(is_new).collect();
        let mut found = self.look_up(&new.iter().map(|it| it.query()).collect::<Vec<_>>())?;
        if self.results == SearchResults::Digest {
            let prompts =
                new.iter().zip(&found).map(|(open, found)| self.digest_prompt(open, found));
            let prompts: Vec<Vec<u32>> = prompts.collect::<Result<_>>()?;
            let asked =
                new.iter().zip(&prompts).map(|(it, prompt)| it.request(prompt, Part::Digest));
            let digests = generate(&asked.collect::<Vec<_>>(), Part::Digest)?.into_iter();
            found = digests.map(|it| self.chat.decode_turn(&it)).collect::<Result<_>>()?;
        }
        let mut found = found.into_iter();
        let mut results = Vec::new();
        for open in all_open {
            let result = if is_new(&open) { found.next() } else { None };
            results.push(result.unwrap_or(REPEATED.to_owned()));
        }
        Ok(results)
    }

    fn look_up(&self, queries: &[&str]) -> Result<Vec<String>> {
        let search = &self.settings.search;
        let text = |passages: Vec<Passage>| {
            if passages.is_empty() {
                Ok(NOTHING_FOUND.to_owned())
            } else {
                self.cut(&joined(&passages), search.result_tokens)
            }
        };
        self.index.find(queries, search.top)?.into_iter().map(text).collect()
    }

    fn digest_prompt(&self, open: &OpenEpisode, found: &str) -> Result<Vec<u32>> {
        let user = format!(
            "Reasoning so far:\n{}\n\nSearch query: {}\n\nDocuments:\n{found}\n\nSay briefly what \
             the documents tell about the query.",
            open.said,
            open.query()
        );
        self.chat.encode_chat(&[Message::new(Speaker::User, user)], Style::Direct)
    }

    fn information(&self, text: &str) -> Result<Vec<u32>> {
        self.chat.encode_text(&[INFORMATION[0], text.trim(), INFORMATION[1]].concat())
    }

    fn cut(&self, text: &str, tokens: usize) -> Result<String> {
        let ids = self.chat.encode_text(text)?;
        self.chat.decode(&ids[..ids.len().min(tokens)])
    }

    /// An episode that searches for the question and then gives `reply`, for supervised steps.
    fn scripted(&self, question: &str, reply: &str) -> Result<Episode> {
        let turn = |inserted, tokens| {
            let mut said = Completion::default();
            said.tokens = tokens;
            Turn { inserted, said }
        };
        let query = self.cut(question, self.settings.search.query_tokens.div_ceil(2))?;
        let call = self.chat.encode_opening(&[SEARCH[0], &query, SEARCH[1]].concat())?;
        let found = self.information(&self.look_up(&[&query])?.concat())?;
        let reply = [self.chat.encode_text(reply)?, vec![self.chat.stop_tokens[0]]].concat();
        Ok(Episode { turns: vec![turn(Vec::new(), call), turn(found, reply)], could_search: true })
    }
}

/// The query of a turn that ends in a search call and gives no answer.
fn query_in(turn: &str) -> Option<&str> {
    let (before, query) = turn.split_once(SEARCH[1])?.0.rsplit_once(SEARCH[0])?;
    let has_answered = after_thought(before).contains("<answer>");
    Some(query.trim()).filter(|query| !query.is_empty() && !has_answered)
}

/// A question, what a search for it finds, and the answer. All are invented. With only two, a small
/// model searches for its guess at the answer instead of the question.
const EXAMPLES: [[&str; 3]; 6] = [
    ["Who built the Vellan Bridge?", "Mara Oduya built the Vellan Bridge.", "Mara Oduya"],
    ["In which year did Tessik Mill close?", "Tessik Mill closed in 1931.", "1931"],
    ["What does Ilse Varnock teach?", "Ilse Varnock teaches geology.", "geology"],
    ["What is the longest river of Dravonia?", "Its longest river is the Kelm.", "Kelm"],
    ["Who is the composer of 'Salt Lanterns'?", "It is by Teo Brandvik.", "Teo Brandvik"],
    ["Where was Joren Maddix born?", "Joren Maddix was born in Quillport.", "Quillport"],
];

/// The chat that comes before the question. Empty for every other way to roll out.
pub(crate) fn worked_examples(rollout: RolloutKind, style: Style) -> Vec<Message> {
    if rollout != RolloutKind::SearchWithDigest {
        return Vec::new();
    }
    let turns = |[question, found, answer]: [&str; 3]| {
        let search = [SEARCH[0], question, SEARCH[1], INFORMATION[0], found, INFORMATION[1]];
        let reply = search.concat() + &style.demonstration(found, answer);
        [Message::new(Speaker::User, question), Message::new(Speaker::Assistant, reply)]
    };
    EXAMPLES.into_iter().flat_map(turns).collect()
}

impl Rollout for Searcher {
    /// A turn is sampled as `sampling` says, with room for a query.
    fn roll_out(
        &self,
        model: &mut Model,
        requests: &[Request],
        sampling: &Sampling,
    ) -> Result<Vec<Episode>> {
        self.play(requests, &mut |requests, part| {
            let mut sampling = sampling.clone();
            sampling.will_learn = false;
            if part == Part::Digest {
                sampling.max_tokens = self.settings.search.digest_tokens;
                return Ok(model.sample(requests, &sampling)?);
            }
            sampling.max_tokens = self.turn_tokens();
            self.turns(model, requests, &sampling)
        })
    }

    fn longest(&self, prompt_tokens: usize, _: usize) -> usize {
        let round = self.turn_tokens() + self.settings.search.result_tokens;
        (prompt_tokens + self.max_searches() * round + self.turn_tokens()).min(self.positions)
    }

    fn demonstration(&self, question: &str, reply: &str) -> Result<Option<Episode>> {
        self.scripted(question, reply).map(Some)
    }
}

impl Searcher {
    fn turns(
        &self,
        model: &mut Model,
        requests: &[Request],
        sampling: &Sampling,
    ) -> Result<Vec<Completion>> {
        let mut turns = vec![Completion::default(); requests.len()];
        let mut waiting = requests.iter().enumerate().peekable();
        let mut open = HashMap::new();
        while waiting.peek().is_some() || !open.is_empty() {
            while let Some(&(at, request)) = waiting.peek() {
                let mut job = Job::new(request.prompt.to_vec(), sampling.clone());
                job.seed = request.seed;
                let Some(ticket) = model.begin(job)? else { break };
                open.insert(ticket, at);
                waiting.next();
            }
            for token in model.advance()? {
                let turn = &mut turns[open[&token.ticket]];
                turn.tokens.push(token.id);
                turn.log_probs.push(token.log_prob);
                turn.stopped = token.end == Some(End::Stop);
                // No spelling of the closing tag has more tokens than characters.
                let last = &turn.tokens[turn.tokens.len().saturating_sub(SEARCH[1].len())..];
                if token.end.is_some() || self.chat.decode(last)?.contains(SEARCH[1]) {
                    model.cancel(token.ticket);
                    open.remove(&token.ticket);
                }
            }
        }
        Ok(turns)
    }
}
