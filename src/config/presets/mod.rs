//! Built-in configs, which lie below the user's own.

use super::{Layers, Settings};
use crate::Result;
use crate::grade::Style;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Preset {
    /// Supervised examples alone, with no rewards: the method self-distill
    Assistant,
    /// The paper's own settings, which need a GPU
    Paper,
}

impl Layers {
    pub fn with_preset(self, preset: Preset) -> Self {
        let text = match preset {
            Preset::Assistant => include_str!("assistant.toml"),
            Preset::Paper => include_str!("paper.toml"),
        };
        self.with("the preset", text.parse().expect("the built-in presets are valid"))
    }
}

/// The direct and the reasoning style's own defaults. They were every style's in format 1.
pub(super) fn of_formatted_styles() -> toml::Table {
    include_str!("formatted-styles.toml").parse().expect("the built-in presets are valid")
}

impl Settings {
    /// What `change` makes of these defaults, once they suit the style that it asks for.
    pub(crate) fn changed(&self, change: impl Fn(&Self) -> Result<Self>) -> Result<Self> {
        let changed = change(self)?;
        if changed.prompt.style == Style::Natural {
            return Ok(changed);
        }
        change(&Layers::default().with("the style", of_formatted_styles()).over(self)?)
    }
}
