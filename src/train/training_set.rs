//! What a run learns from and is checked on, ready for the model.

use super::question::{Question, questions};
use super::supervise::Example;
use super::{cues, distill, schedule};
use crate::Result;
use crate::config::Settings;
use crate::config::method::{Cue, Learning};
use crate::data::conflict::twins::twins;
use crate::data::{Row, counted_rows};
use crate::model::prompt::Prompt;
use crate::model::rollout::Rollout;
use crate::model::{Chat, ChatModel};
use crate::util::console::note;

pub(super) struct TrainingSet {
    /// In the order of the first epoch, each question under its one or more contexts.
    pub questions: Vec<Vec<Question>>,
    pub validation: Vec<Row>,
}

impl TrainingSet {
    pub fn new(
        model: &mut ChatModel,
        rollout: &dyn Rollout,
        rows: &[Row],
        validation: &[Row],
        settings: &Settings,
    ) -> Result<Self> {
        let prompted = settings.instructed_for(settings.recipe().rollout);
        // Refused now, not at the first check.
        let checks: Vec<_> =
            validation.iter().map(|row| Prompt::of_row(row, Cue::Contextual)).collect();
        model.encode(&checks, prompted.asking())?;

        let questions = match settings.recipe().learning {
            Learning::OwnReplies => distill::questions(model, rows, settings)?,
            Learning::Reinforcement | Learning::GoldAnswers => as_given(model, rows, &prompted)?,
        };
        let longest = questions.iter().flatten().map(|it| it.prompts.bare.len()).max().unwrap_or(0);
        model.engine.check_length(rollout.longest(longest, settings.answer_tokens()), true)?;
        Ok(Self { questions, validation: validation.to_vec() })
    }
}

fn as_given(
    model: &mut ChatModel,
    rows: &[Row],
    settings: &Settings,
) -> Result<Vec<Vec<Question>>> {
    let grouped = rows_with_contexts(rows, settings);
    let mut all = questions(model, &grouped.concat(), settings)?;
    cues::add_others(model, &mut all, settings)?;
    let first_contexts: Vec<&Row> = grouped.iter().map(|contexts| &contexts[0]).collect();
    warn_of_hopeless_rows(&model.chat, &first_contexts, settings)?;
    if settings.recipe().learning == Learning::GoldAnswers {
        for question in &mut all {
            let answer =
                question.row.answers.first().map_or(crate::grade::ABSTENTION, String::as_str);
            let gold = settings.prompt.style.demonstration("", answer);
            let prompt = question.prompts.of(settings.recipe().deployed_cue());
            question.example = Some(Example::new(&model.chat, prompt, &gold)?);
        }
    }
    let mut all = all.into_iter();
    Ok(grouped.iter().map(|contexts| all.by_ref().take(contexts.len()).collect()).collect())
}

/// The rows that a run will reach, in the order of its first epoch, each under its one or two contexts.
fn rows_with_contexts(rows: &[Row], settings: &Settings) -> Vec<Vec<Row>> {
    let in_use = schedule::rows_in_use(rows.len(), settings).into_iter();
    if !settings.both_contexts() {
        return in_use.map(|at| vec![rows[at].clone()]).collect();
    }
    let mut twins = twins(rows, settings.seed);
    let all: Vec<Vec<Row>> =
        in_use.map(|at| [rows[at].clone()].into_iter().chain(twins[at].take()).collect()).collect();
    let alone = all.iter().filter(|contexts| contexts.len() == 1).count();
    if alone > 0 {
        note(&format!(
            "{} of {} keep one context: their answer cannot be swapped in their passages.",
            counted_rows(alone),
            all.len()
        ));
    }
    all
}

fn warn_of_hopeless_rows(chat: &Chat, rows: &[&Row], settings: &Settings) -> Result<()> {
    let mut too_long = 0;
    for row in rows {
        let replies = row.answers.iter().map(|it| settings.prompt.style.demonstration("", it));
        let lengths = replies.map(|reply| Ok(chat.encode_reply(&reply)?.len()));
        let shortest = lengths.collect::<Result<Vec<_>>>()?.into_iter().min();
        too_long += usize::from(shortest > Some(settings.answer_tokens()));
    }
    if too_long > 0 {
        note(&format!(
            "warning: the answers of {} are longer than a reply may be; raise sampling.max_tokens from {}",
            counted_rows(too_long),
            settings.answer_tokens()
        ));
    }
    let has_no_passages = !rows.is_empty() && rows.iter().all(|it| it.passages.is_empty());
    if has_no_passages && settings.recipe().rollout.is_one_turn() {
        note("warning: no row has passages, so there is nothing for the model to weigh");
    }
    Ok(())
}
