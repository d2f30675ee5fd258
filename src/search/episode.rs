use kr1_engine::Completion;
use serde::{Deserialize, Serialize};

use crate::data::Row;
use crate::eval::Reply;
use crate::model::{Chat, grade};
use crate::{Result, Settings, reliability};

/// All that follows a prompt: one turn of the model's or, when it searches, several.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Episode {
    pub turns: Vec<Turn>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Turn {
    /// What was put in before it. The model attends to this, and learns nothing from it.
    pub inserted: Vec<u32>,
    pub said: Completion,
}

impl From<Completion> for Episode {
    fn from(said: Completion) -> Self {
        Self { turns: vec![Turn { inserted: Vec::new(), said }] }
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

    /// The answer is the last turn's. The text is every turn, without what was inserted.
    pub fn grade(&self, chat: &Chat, row: &Row, settings: &Settings) -> Result<Reply> {
        let (last, earlier) = self.turns.split_last().expect("an episode has a turn");
        let mut reply = grade(chat, &last.said, row, settings)?;
        for Turn { said, .. } in earlier.iter().rev() {
            reply.text = format!("{}\n{}", chat.decode(&said.tokens)?, reply.text);
            reply.log_prob = reply.log_prob.map(|it| it + reliability::total(&said.log_probs));
        }
        Ok(reply)
    }
}
