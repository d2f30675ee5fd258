//! The real model's part in an episode.

use std::collections::HashMap;

use kr1_engine::{Completion, End, Job, Model, Request, Sampling};

use super::{Part, SEARCH, Searcher};
use crate::Result;
use crate::model::rollout::{Episode, Rollout};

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
