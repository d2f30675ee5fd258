//! Protects a model without training it. The model is asked with the passages and without. Where it
//! took its answer from an untrusted passage, and is sure of another without it, its own answer wins.
//!
//! [`fit`] makes a guard, [`Guarded`] answers through one, and this file keeps one on the disk.

mod fit;
mod rule;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub(crate) use self::fit::{Fit, fit};
pub(crate) use self::rule::{Evidence, Guard, Guarded, OwnReplies};
use crate::grade::Style;
use crate::model::ModelFiles;
use crate::run::Run;
use crate::util::files::{self, Digest};
use crate::{Error, Result};

const FORMAT: u32 = 1;

/// The model that a guard holds for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ModelId {
    name: String,
    /// A digest of its files. A server shows none.
    weights: Option<String>,
}

impl ModelId {
    pub fn served(name: &str) -> Self {
        Self { name: name.to_owned(), weights: None }
    }

    /// A model's or an adapter's name or folder, or a run folder.
    pub fn local(model: &str) -> Result<Self> {
        let weights = match Run::named(model)? {
            Some(run) => {
                files::fingerprint(&(run.origin.pin.digests(), Digest::of(&run.policy_file()?)?))
            }
            None => files::fingerprint(ModelFiles::locate(model)?.pin()?.digests()),
        };
        Ok(Self { name: model.to_owned(), weights: Some(weights) })
    }

    fn is_same(&self, other: &Self) -> bool {
        match (&self.weights, &other.weights) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self.name == other.name,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct GuardFile {
    format: u32,
    model: ModelId,
    guard: Guard,
}

impl Guard {
    pub fn save(&self, path: &Path, model: &ModelId) -> Result<()> {
        let file = GuardFile { format: FORMAT, model: model.clone(), guard: self.clone() };
        files::write_json(path, &file)
    }

    /// Refuses a guard that was fitted for another model or style.
    pub fn open(path: &Path, model: &ModelId, style: Style) -> Result<Self> {
        let GuardFile { format, model: fitted, guard } = files::read_json(path)?;
        let problem = if format != FORMAT {
            format!("has format {format}, and this release reads {FORMAT}")
        } else if !(0.0..=1.0).contains(&guard.wrong_share) {
            "has a wrong_share that is not from 0 to 1".to_owned()
        } else if !fitted.is_same(model) && fitted.name == model.name {
            format!("was fitted for {} when that had other weights", fitted.name)
        } else if !fitted.is_same(model) {
            format!("was fitted for {}, not for {}", fitted.name, model.name)
        } else if guard.style != style {
            format!("was fitted in the {:?} style, not the {style:?} one", guard.style)
                .to_lowercase()
        } else if guard.evidence == Evidence::Samples && model.weights.is_some() {
            "was fitted at a server that gives no log-probabilities".to_owned()
        } else {
            return Ok(guard);
        };
        Err(Error::Input(format!(
            "the guard {} {problem}; fit one with `kr1 guard`",
            path.display()
        )))
    }
}
