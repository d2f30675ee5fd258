//! How a local model produces a reply, as tokens, from an encoded prompt.

use kr1_engine::{Completion, Model, Request, Sampling};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::grade::{Generation, TokenLogProb, calibration};
use crate::model::{Chat, Spelling};

pub(crate) trait Rollout {
    /// An episode for each request.
    fn roll_out(
        &self,
        model: &mut Model,
        requests: &[Request],
        sampling: &Sampling,
    ) -> Result<Vec<Episode>>;

    /// The most tokens that a prompt and its episode come to, with an answer of this length.
    fn longest(&self, prompt_tokens: usize, answer_tokens: usize) -> usize {
        prompt_tokens + answer_tokens
    }

    /// An episode that ends in `reply`, for a rollout that a model must first be taught.
    fn demonstration(&self, _question: &str, _reply: &str) -> Result<Option<Episode>> {
        Ok(None)
    }
}

pub(crate) struct OneTurn;

impl Rollout for OneTurn {
    fn roll_out(
        &self,
        model: &mut Model,
        requests: &[Request],
        sampling: &Sampling,
    ) -> Result<Vec<Episode>> {
        Ok(model.sample(requests, sampling)?.into_iter().map(Episode::from).collect())
    }
}

/// All that follows a prompt: one turn of the model's or, when it searches, several.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Episode {
    pub turns: Vec<Turn>,
    pub could_search: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Turn {
    /// What was put in before it. The model attends to this, and learns nothing from it.
    pub inserted: Vec<u32>,
    pub said: Completion,
}

impl From<Completion> for Episode {
    fn from(said: Completion) -> Self {
        Self { turns: vec![Turn { inserted: Vec::new(), said }], could_search: false }
    }
}

impl Episode {
    pub fn sampled_tokens(&self) -> usize {
        self.turns.iter().map(|turn| turn.said.tokens.len()).sum()
    }

    /// Each turn's own tokens, with all that stood before them.
    pub fn in_context(&self, prompt: &[u32]) -> impl Iterator<Item = (Vec<u32>, &Completion)> {
        self.turns.iter().scan(prompt.to_vec(), |so_far, turn| {
            so_far.extend(&turn.inserted);
            let before = so_far.clone();
            so_far.extend(&turn.said.tokens);
            Some((before, &turn.said))
        })
    }

    /// With the tokens of its last turn, which holds the answer.
    pub fn decode_with_tokens(&self, chat: &Chat) -> Result<Generation> {
        let said = &self.turns.last().expect("an episode has a turn").said;
        let (mut spelling, mut tokens) = (Spelling::default(), Vec::new());
        for (at, (&id, &log_prob)) in said.tokens.iter().zip(&said.log_probs).enumerate() {
            let is_end = said.stopped && at + 1 == said.tokens.len();
            let token = chat.spell(&mut spelling, (!is_end).then_some(id))?;
            tokens.push(TokenLogProb { token, logprob: log_prob.into() });
        }
        Ok(Generation { tokens, ..self.decode(chat)? })
    }

    /// The model's own text, without what was inserted.
    pub fn decode(&self, chat: &Chat) -> Result<Generation> {
        let (first, later) = self.turns.split_first().expect("an episode has a turn");
        let mut searches = vec![chat.decode_reply(&first.said)?];
        for turn in later {
            searches.push(chat.decode_turn(&turn.said)?);
        }
        let (text, last) = (searches.pop().unwrap_or_default(), later.last().unwrap_or(first));
        Ok(Generation {
            text,
            ended: last.said.stopped,
            log_prob: Some(
                self.turns.iter().map(|it| calibration::total(&it.said.log_probs)).sum(),
            ),
            searches: self.could_search.then_some(searches),
            ..Generation::default()
        })
    }
}
