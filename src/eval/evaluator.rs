//! Has a model reply to rows, and outcomes the replies. A run folder caches what its models wrote.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::evaluation::{Role, System};
use super::models::{Models, Request, Weights};
use crate::config::Settings;
use crate::config::method::{Cue, RolloutKind};
use crate::data::Row;
use crate::grade::{Generation, Grader, Reply, Scorer, Style};
use crate::model::prompt::Prompt;
use crate::model::replier::Asking;
use crate::model::reply_cache::ReplyCache;
use crate::search::worked_examples;
use crate::util::console::note;
use crate::util::stats::share;
use crate::{Error, Result};

/// From this share of sentences on, a system is taken to reply in sentences.
const MANY_SENTENCES: f64 = 0.2;
/// The tokens that a reply gets each time that it was cut off.
const MORE_ROOM: [usize; 3] = [256, 1024, 4096];

/// Who is asked which rows, and how.
#[derive(Clone, Copy)]
pub(super) struct Query<'a> {
    /// The system's name in tables.
    pub name: &'a str,
    pub rows: &'a [Row],
    pub weights: Weights,
    pub cue: Cue,
    pub rollout: RolloutKind,
    pub settings: &'a Settings,
}

impl<'a> Query<'a> {
    /// In one turn, with the rows' passages.
    pub fn new(name: &'a str, rows: &'a [Row], weights: Weights, settings: &'a Settings) -> Self {
        Self { name, rows, weights, cue: Cue::Contextual, rollout: RolloutKind::OneTurn, settings }
    }

    pub fn without_passages(self) -> Self {
        Self { cue: Cue::Parametric, ..self }
    }

    /// Calls `ask` with this query as the models take it.
    fn as_request<T>(&self, ask: impl FnOnce(Request) -> T) -> T {
        let earlier = &worked_examples(self.rollout, self.settings.prompt.style);
        let prompt = |row| Prompt { earlier, ..Prompt::of_row(row, self.cue) };
        let prompts: Vec<_> = self.rows.iter().map(prompt).collect();
        let settings = &self.settings.instructed_for(self.rollout);
        ask(Request {
            label: &format!("Evaluating {}", self.name),
            weights: self.weights,
            rollout: self.rollout,
            prompts: &prompts,
            asking: settings.asking(),
            settings,
        })
    }
}

pub(crate) struct Evaluator<'a> {
    pub(super) settings: &'a Settings,
    pub(super) models: Models<'a>,
    /// A run's, once it is needed.
    cache: Option<ReplyCache>,
}

impl<'a> Evaluator<'a> {
    pub fn new(settings: &'a Settings, models: Models<'a>) -> Self {
        Self { settings, models, cache: None }
    }

    pub(super) fn replies(&mut self, query: Query) -> Result<Vec<Reply>> {
        Ok(self.system(query, Role::Baseline)?.runs.concat())
    }

    /// The query's replies, read as sentences if that is what they are.
    pub(super) fn system(&mut self, query: Query, role: Role) -> Result<System> {
        let generations = query.as_request(|request| self.finished(request))?;
        let grader = grader_for(&generations, query.rows, query.settings);
        let filtered = query.rows.iter().zip(&generations).filter(|(_, reply)| reply.filtered);
        Ok(System {
            read_as_sentences: grader != query.settings.grader(),
            filtered: filtered.map(|(row, _)| row.question.clone()).collect(),
            ..System::new(query.name, role, grader.grade_all(&generations, query.rows))
        })
    }

    /// Asks again with more room where a reply was cut off, since its end may take back its start.
    /// Only a model that is still thinking gets a third try, or a small one would ramble for hours.
    pub(super) fn finished(&mut self, request: Request) -> Result<Vec<Generation>> {
        let mut generations = self.greedy(request)?;
        let limit = request.asking.max_tokens;
        // Less than a bare answer usually gets is a limit that the user means.
        if limit < Style::Direct.usual_tokens() {
            return Ok(generations);
        }
        let is_thinking = |reply: &Generation| {
            Style::Natural.answer_in(&reply.text, &Scorer::default()).is_none_or(|it| it.is_empty())
        };
        for (earlier_tries, room) in MORE_ROOM.into_iter().filter(|&room| room > limit).enumerate()
        {
            let is_unfinished = |&at: &usize| {
                !generations[at].ended && (earlier_tries == 0 || is_thinking(&generations[at]))
            };
            let unfinished: Vec<usize> = (0..generations.len()).filter(is_unfinished).collect();
            if unfinished.is_empty() {
                break;
            }
            let prompts: Vec<_> = unfinished.iter().map(|&at| request.prompts[at]).collect();
            let asking = Asking { max_tokens: room, ..request.asking };
            match self.greedy(Request { prompts: &prompts, asking, ..request }) {
                Ok(longer) => {
                    unfinished.into_iter().zip(longer).for_each(|(at, it)| generations[at] = it)
                }
                // The model's context has no more room.
                Err(Error::Input(cause)) => {
                    note(&format!("{} cut-off replies stay as they are: {cause}", prompts.len()));
                    break;
                }
                Err(failure) => return Err(failure),
            }
        }
        Ok(generations)
    }

    fn greedy(&mut self, request: Request) -> Result<Vec<Generation>> {
        self.cached(request, "greedy", |models, new| models.reply(new))
    }

    pub(super) fn generations(&mut self, query: Query) -> Result<Vec<Generation>> {
        query.as_request(|request| self.greedy(request))
    }

    /// By context-aware decoding. For each row, what the model wrote at each contrast.
    pub(super) fn contrasted(
        &mut self,
        query: Query,
        contrasts: &[f32],
    ) -> Result<Vec<Vec<Generation>>> {
        query.as_request(|request| {
            self.cached(request, contrasts, |models, new| models.contrasted(new, contrasts))
        })
    }

    /// What a search finds may have changed, so only replies of one turn are cached.
    fn cached<T: Serialize + DeserializeOwned>(
        &mut self,
        request: Request,
        decoding: impl Serialize,
        ask: impl FnOnce(&mut Models, Request) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let Some(run) = self.models.run().filter(|_| request.rollout.is_one_turn()) else {
            return ask(&mut self.models, request);
        };
        let Request { weights, prompts, settings, .. } = request;
        let identity = json!([run.origin.pin, weights, settings.machine.precision, decoding]);
        let cache = self.cache.get_or_insert_with(|| ReplyCache::open(&run.replies_file()));
        cache.replies(&identity, prompts, request.asking, |prompts| {
            ask(&mut self.models, Request { prompts, ..request })
        })
    }
}

/// The settings' own, unless many of the replies can only be read as sentences.
pub(super) fn grader_for(generations: &[Generation], rows: &[Row], settings: &Settings) -> Grader {
    let (asked, lenient) = (settings.grader(), settings.grader().for_sentences());
    let is_sentence = |(generation, row): (&Generation, &Row)| {
        let reply = asked.grade(generation, row);
        let lacks_form = match asked.style {
            // A wrong answer in its tags has been read, however the rest is laid out.
            Style::Reasoning => reply.answer.is_none() && generation.ended,
            _ => !asked.has_form(generation, row),
        };
        !reply.correct && (lacks_form || lenient.grade(generation, row).correct)
    };
    let has_many = share(generations.iter().zip(rows), is_sentence) >= MANY_SENTENCES;
    if settings.eval.read_sentences && has_many { lenient } else { asked }
}
