//! The training methods. Each is a table of `methods.toml`, not code of its own.

mod recipe;
mod untrained;

use std::collections::HashMap;
use std::sync::LazyLock;

use clap::ValueEnum;
pub use recipe::{Baseline, CaseWeights, Gain, Shaping, Transfer};
pub(crate) use recipe::{Cue, Learning, Recipe, RolloutKind};
use serde::{Deserialize, Serialize};
pub(crate) use untrained::{QUERY_ONLY, RAG, UNTOUCHED, UntrainedBaseline, is_untrained_system};

static RECIPES: LazyLock<HashMap<Method, Recipe>> = LazyLock::new(|| {
    toml::from_str(include_str!("methods.toml")).expect("the built-in methods are valid")
});

/// A way to train.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Method {
    /// The paper's method.
    #[default]
    Kr1,
    /// Without the transfer term.
    Kr1NoTransfer,
    /// The transfer term's advantage is not reshaped.
    Kr1NoLrelu,
    /// The transfer term's advantage is taken within the parametric answers alone.
    Kr1OwnGroup,
    /// The transfer term is a ratio to the old policy without passages.
    Kr1RatioQuery,
    /// The transfer term is a ratio to the old policy with passages.
    Kr1RatioRag,
    /// The authors' later version, with an adaptive β and no KL.
    Kr1Adaptive,
    /// GRPO with passages.
    GrpoRag,
    /// GRPO without passages.
    GrpoInner,
    /// Cross-entropy on the gold answer, with passages.
    SftRag,
    /// Cross-entropy on the gold answer, without passages.
    SftInner,
    /// GRPO over turns in which the model searches an index.
    SearchR1,
    /// `Kr1Adaptive` on both contexts of each question, which transfers only consistent answers
    /// and weighs most the right passages that the model needs.
    Kr1Balanced,
    /// Cross-entropy on the model's own right replies, beside wrong, trusted and unfamiliar passages.
    SelfDistill,
}

impl Method {
    pub(crate) fn recipe(self) -> Recipe {
        RECIPES[&self]
    }

    /// Its name in flags, configs and tables.
    pub fn name(self) -> String {
        self.to_possible_value().expect("no method is hidden").get_name().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_method_has_a_recipe_of_its_own() {
        let recipes: Vec<Recipe> = Method::value_variants().iter().map(|it| it.recipe()).collect();
        for (at, recipe) in recipes.iter().enumerate() {
            assert!(!recipes[..at].contains(recipe), "{recipe:?} stands twice");
        }
    }
}
