//! From the user's rows to the lessons that a run learns from, and the rows that it is checked on.

use super::distill;
use super::lesson::{Lesson, Question, gold_reply};
use super::schedule::shuffled;
use super::sft::Example;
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
    /// In the order of the first epoch. No lesson depends on how many there are, so that a run
    /// that is given more steps goes on as an unbroken one would.
    pub lessons: Vec<Lesson>,
    /// The rows by which the best checkpoint is chosen.
    pub checks: Vec<Row>,
}

impl TrainingSet {
    /// Makes at most `count` lessons.
    pub fn new(
        model: &mut ChatModel,
        rollout: &dyn Rollout,
        [rows, validation]: [&[Row]; 2],
        count: usize,
        settings: &Settings,
    ) -> Result<Self> {
        let prompted = settings.instructed_for(settings.recipe().rollout);
        // Refused now, not at the first check.
        let prompts: Vec<_> =
            validation.iter().map(|row| Prompt::of_row(row, Cue::Contextual)).collect();
        model.encode(&prompts, prompted.asking())?;

        let mut rows_in_use = shuffled(rows.iter().enumerate().collect(), "rows", &[settings.seed]);
        rows_in_use.truncate(count);
        warn_of_hopeless_rows(&model.chat, &rows_in_use, settings)?;
        let has_passages = rows.iter().any(|row| !row.passages.is_empty());
        let is_distilled = settings.recipe().learning == Learning::OwnReplies;
        let mut set = if count > 0 && settings.balances_rows() && (has_passages || is_distilled) {
            Self {
                lessons: distill::lessons(model, rows, count, settings)?,
                checks: distill::checks(model, validation, settings)?,
            }
        } else {
            let contexts = with_contexts(rows, &rows_in_use, settings);
            Self { lessons: as_given(model, &contexts, &prompted)?, checks: validation.to_vec() }
        };

        let mut longest = 0;
        for question in set.lessons.iter_mut().flat_map(|lesson| &mut lesson.questions) {
            question.add_extra_cues(model, &prompted)?;
            longest = longest.max(question.prompt(Cue::Parametric).len());
        }
        model.engine.check_length(rollout.longest(longest, settings.answer_tokens()), true)?;
        Ok(set)
    }
}

/// A lesson of each list of rows, with nothing added.
fn as_given(
    model: &mut ChatModel,
    contexts: &[Vec<Row>],
    settings: &Settings,
) -> Result<Vec<Lesson>> {
    let mut questions = Question::of_rows(model, &contexts.concat(), settings)?.into_iter();
    let recipe = settings.recipe();
    let mut lessons = Vec::new();
    for rows in contexts {
        let mut lesson = Lesson::default();
        for question in questions.by_ref().take(rows.len()) {
            if recipe.learning == Learning::Reinforcement {
                lesson.questions.push(question);
            } else {
                let gold = gold_reply(&question.row, settings.prompt.style);
                let prompt = question.prompt(recipe.deployed_cue());
                lesson.examples.push(Example::new(&model.chat, prompt, &gold)?);
            }
        }
        lessons.push(lesson);
    }
    Ok(lessons)
}

/// Each row in use, and under `train.both_contexts` its twin with the other kind of passage.
fn with_contexts(rows: &[Row], in_use: &[(usize, &Row)], settings: &Settings) -> Vec<Vec<Row>> {
    if !settings.both_contexts() {
        return in_use.iter().map(|&(_, row)| vec![row.clone()]).collect();
    }
    let mut twins = twins(rows, settings.seed);
    let with_twin =
        |&(at, row): &(usize, &Row)| [row.clone()].into_iter().chain(twins[at].take()).collect();
    let all: Vec<Vec<Row>> = in_use.iter().map(with_twin).collect();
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

fn warn_of_hopeless_rows(chat: &Chat, rows: &[(usize, &Row)], settings: &Settings) -> Result<()> {
    let mut too_long = 0;
    for (_, row) in rows {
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
    let has_no_passages = !rows.is_empty() && rows.iter().all(|(_, row)| row.passages.is_empty());
    if has_no_passages && settings.recipe().rollout.is_one_turn() {
        note("warning: no row has passages, so there is nothing for the model to weigh");
    }
    Ok(())
}
