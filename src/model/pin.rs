//! Exactly which files a model's name stood for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::cache::HubName;
use crate::util::digest::Digest;

/// Empty where nothing was recorded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Pin {
    /// By Hugging Face name. An adapter and its base model have one each.
    #[serde(rename = "base_commits")]
    pub(super) commits: BTreeMap<String, String>,
    /// By file name.
    #[serde(rename = "base_digests")]
    pub(super) digests: BTreeMap<String, Digest>,
}

impl Pin {
    pub fn has_digests(&self) -> bool {
        !self.digests.is_empty()
    }

    /// The model's name at its recorded commit, if it has one.
    pub(super) fn apply_to(&self, model: &str) -> String {
        match (HubName::parse(model), self.commits.get(model)) {
            (Some(name), Some(commit)) => format!("{}@{commit}", name.repository),
            _ => model.to_owned(),
        }
    }

    /// The first recorded file that is gone or has changed.
    pub fn first_change(&self, now: &Self) -> Option<&str> {
        let mut recorded = self.digests.iter();
        let changed = recorded.find(|&(name, digest)| now.digests.get(name) != Some(digest));
        changed.map(|(name, _)| name.as_str())
    }
}
