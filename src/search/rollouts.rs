//! The one place where a way to roll out is chosen.

use std::rc::Rc;

use crate::config::Settings;
use crate::config::method::RolloutKind;
use crate::model::ChatModel;
use crate::model::rollout::{OneTurn, Rollout};
use crate::retrieve::Retriever;
use crate::search::{SearchResults, Searcher};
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
        let mut retrieval = settings.retrieval.clone();
        retrieval.index = settings.search.index.clone().or(retrieval.index);
        let index = Retriever::open(&retrieval)?.ok_or_else(|| {
            let how = "give --index, or set search.index to keep the rows' own passages";
            Error::Input(format!("search-r1 and search-o1 need an index to search: {how}"))
        })?;
        Ok(Self { index: Some(Rc::new(index)) })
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
