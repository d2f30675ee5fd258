//! Built-in configs, which lie below the user's own.

use super::Layers;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Preset {
    /// For a model that will be deployed: natural replies, any prompt, and trusted passages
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
