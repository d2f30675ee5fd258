//! Sorts the training rows by whether the model can answer them alone.

use crate::Result;
use crate::data::conflict::twins::twins;
use crate::data::{Context, Row, Spellings};
use crate::replying::local::Local;
use crate::replying::replier::Replier;
use crate::resources::model::ChatModel;
use crate::rules::grading::Generation;
use crate::rules::prompt::Prompt;
use crate::rules::settings::Settings;
use crate::support::console::note;
use crate::work::train::schedule::shuffled;

const ROWS_PER_BATCH: usize = 64;
/// Where the model knows little, no more rows than this are tried for each one that is needed.
const MOST_TRIES: usize = 8;

/// A question that the model cannot answer alone, with right passages and any wrong ones.
#[derive(Clone)]
pub(super) struct UnknownFact {
    pub correct: Row,
    pub wrong: Option<Row>,
}

/// A question with wrong passages and any right ones, and the model's right reply to it alone.
#[derive(Clone)]
pub(super) struct KnownFact {
    pub correct: Option<Row>,
    pub wrong: Row,
    pub reply: Generation,
}

#[derive(Default)]
pub(super) struct Facts {
    pub known: Vec<KnownFact>,
    pub unknown: Vec<UnknownFact>,
}

impl Facts {
    /// Asks the rows in a seeded order, until there are enough of both kinds for `slots` questions.
    pub fn screen(
        model: &mut ChatModel,
        rows: &[Row],
        slots: usize,
        settings: &Settings,
    ) -> Result<Self> {
        let pairs = rows.iter().zip(twins(rows, settings.seed)).collect();
        let mut pairs = shuffled(pairs, "rows", &[settings.seed]);
        pairs.truncate(MOST_TRIES * slots);
        let known_wanted = (settings.distill.known * slots as f64).ceil() as usize;
        let (mut facts, mut asked) = (Self::default(), 0);
        for batch in pairs.chunks(ROWS_PER_BATCH) {
            if facts.known.len() >= known_wanted && facts.unknown.len() >= slots - known_wanted {
                break;
            }
            let prompts: Vec<_> =
                batch.iter().map(|(row, _)| Prompt::new(&row.question, &[])).collect();
            let replies = Local::new(model).reply("Finding what it knows", &prompts, settings)?;
            for ((row, twin), reply) in batch.iter().zip(replies) {
                facts.add(row, twin.clone(), reply, settings);
            }
            asked += batch.len();
        }
        note(&format!(
            "Of {asked} rows, {} teach it to keep what it knows, and {} to follow a passage where it knows nothing.",
            facts.known.len(),
            facts.unknown.len()
        ));
        Ok(facts)
    }

    fn add(&mut self, row: &Row, twin: Option<Row>, reply: Generation, settings: &Settings) {
        let holds_answer = Spellings::new(&row.answers).are_in_passages(&row.passages);
        let (correct, wrong) = match row.context {
            Some(Context::Wrong) => (twin, Some(row.clone())),
            Some(Context::Mixed) => (None, Some(row.clone())),
            Some(Context::Irrelevant) => (None, None),
            None if !holds_answer => (None, None),
            _ => (Some(row.clone()), twin),
        };
        let knows = settings.grader().grade(&reply, wrong.as_ref().unwrap_or(row)).correct;
        match (correct, wrong) {
            (correct, Some(wrong)) if knows => self.known.push(KnownFact { correct, wrong, reply }),
            (Some(correct), wrong) => self.unknown.push(UnknownFact { correct, wrong }),
            _ => {}
        }
    }
}
