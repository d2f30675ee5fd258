//! What a run learns from and is checked on, ready for the model.

use super::{cues, schedule};
use crate::console::note;
use crate::data::conflict::twins::twins;
use crate::data::{Row, counted_rows};
use crate::model::{Chat, ChatModel};
use crate::prompt::Question;
use crate::retrieve::Retriever;
use crate::search::{self, Manner, Searcher};
use crate::{Method, Result, Settings};

/// The rows that a run will reach, in the order of its first epoch, each under its one or two contexts.
pub(super) fn rows_with_contexts(rows: &[Row], settings: &Settings) -> Vec<Vec<Row>> {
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

pub(super) struct Course<'a> {
    /// Each question under its one or two contexts.
    pub questions: Vec<Vec<Question<'a>>>,
    pub validation: Vec<Question<'a>>,
    /// For a method that searches.
    pub index: Option<Retriever>,
    positions: usize,
}

impl<'a> Course<'a> {
    pub fn new(
        model: &ChatModel,
        rows: &'a [Vec<Row>],
        validation: &'a [Row],
        settings: &Settings,
    ) -> Result<Self> {
        let searches = settings.method == Method::SearchR1;
        let index = searches.then(|| search::open_index(settings)).transpose()?;
        let prompted = if searches { &search::instructed(settings) } else { settings };
        let mut all =
            model.questions(&rows.iter().flatten().collect::<Vec<_>>(), prompted, true)?;
        cues::add_others(model, &mut all, settings)?;
        warn_of_hopeless_rows(
            &model.chat,
            &rows.iter().map(|it| &it[0]).collect::<Vec<_>>(),
            settings,
        )?;
        let longest = all.iter().map(|question| question.prompts.bare.len()).max().unwrap_or(0);
        let mut all = all.into_iter();
        let course = Self {
            questions: rows
                .iter()
                .map(|contexts| all.by_ref().take(contexts.len()).collect())
                .collect(),
            validation: model.questions(&validation.iter().collect::<Vec<_>>(), prompted, false)?,
            index,
            positions: model.max_positions,
        };
        if let Some(searcher) = course.searcher(&model.chat, settings) {
            model.engine.check_length(searcher.longest(longest), true)?;
        }
        Ok(course)
    }

    pub fn searcher<'b>(&'b self, chat: &'b Chat, settings: &'b Settings) -> Option<Searcher<'b>> {
        let (library, positions) = (self.index.as_ref()?, self.positions);
        Some(Searcher { chat, settings, library, manner: Manner::Passages, positions })
    }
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
    if has_no_passages && settings.method != Method::SearchR1 {
        note("warning: no row has passages, so there is nothing for the model to weigh");
    }
    Ok(())
}
