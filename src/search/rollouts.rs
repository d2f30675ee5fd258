//! The one place where a way to roll out is chosen.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use kr1_engine::{Job, Model, Request};

use crate::config::Settings;
use crate::config::method::RolloutKind;
use crate::data::Passage;
use crate::grade::Generation;
use crate::model::rollout::{OneTurn, Rollout};
use crate::model::{Chat, ChatModel};
use crate::retrieve::Retriever;
use crate::search::{SearchIndex, SearchResults, Searcher};
use crate::{Error, Result};

/// What some kinds of rollout need beside the model, opened once.
#[derive(Clone, Default)]
pub(crate) struct Rollouts {
    index: Option<Rc<Retriever>>,
}

impl Rollouts {
    /// Call it first, so that a missing index is refused before any model loads.
    pub fn open(kinds: impl IntoIterator<Item = RolloutKind>, settings: &Settings) -> Result<Self> {
        if kinds.into_iter().all(RolloutKind::is_one_turn) {
            return Ok(Self::default());
        }
        Ok(Self { index: Some(Rc::new(open_index(settings)?)) })
    }

    /// `kind` is one of those that this was opened for.
    pub fn of(
        &self,
        kind: RolloutKind,
        model: &ChatModel,
        settings: &Settings,
    ) -> Box<dyn Rollout> {
        let results = match kind {
            RolloutKind::OneTurn => return Box::new(OneTurn),
            RolloutKind::Search => SearchResults::Passages,
            RolloutKind::SearchWithDigest => SearchResults::Digest,
        };
        Box::new(Searcher {
            chat: model.chat.clone(),
            settings: settings.clone(),
            index: self.index.clone().expect("the index was opened for this kind"),
            results,
            positions: model.max_positions,
        })
    }
}

/// Searches for one question at a time, and tells what was found. Threads may share it.
pub(crate) struct Searching {
    index: Arc<Retriever>,
    settings: Settings,
}

impl Searching {
    /// `None` unless runs of this kind learn to search.
    pub fn open(kind: RolloutKind, settings: &Settings) -> Result<Option<Self>> {
        let open = || Ok(Self { index: open_index(settings)?.into(), settings: settings.clone() });
        (kind == RolloutKind::Search).then(open).transpose()
    }

    /// The reply, and the passages that its searches found. The engine must have no open job.
    pub fn answer(
        &self,
        engine: &mut Model,
        chat: &Chat,
        positions: usize,
        job: &Job,
    ) -> Result<(Generation, Vec<Passage>)> {
        let index = Rc::new(Recording { index: self.index.clone(), found: RefCell::default() });
        let (settings, results) = (self.settings.clone(), SearchResults::Passages);
        let searcher =
            Searcher { chat: chat.clone(), settings, index: index.clone(), results, positions };
        let request = Request { prompt: &job.prompt, seed: job.seed };
        let reply =
            searcher.roll_out(engine, &[request], &job.sampling)?[0].decode_with_tokens(chat)?;
        Ok((Generation { text: reply.text.trim_start().to_owned(), ..reply }, index.found.take()))
    }
}

struct Recording {
    index: Arc<Retriever>,
    found: RefCell<Vec<Passage>>,
}

impl SearchIndex for Recording {
    fn find(&self, queries: &[&str], top: usize) -> Result<Vec<Vec<Passage>>> {
        let found = self.index.find(queries, top)?;
        self.found.borrow_mut().extend(found.concat());
        Ok(found)
    }
}

fn open_index(settings: &Settings) -> Result<Retriever> {
    let mut retrieval = settings.retrieval.clone();
    retrieval.index = settings.search.index.clone().or(retrieval.index);
    Retriever::open(&retrieval)?.ok_or_else(|| {
        let how = "give --index, or set search.index to keep the rows' own passages";
        Error::Input(format!("search-r1 and search-o1 need an index to search: {how}"))
    })
}
