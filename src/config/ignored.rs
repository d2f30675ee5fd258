//! Settings that were changed, and that the method takes no notice of.

use super::{DistillSettings, ObjectiveSettings, SamplingSettings, Settings, Shaping};
use crate::config::method::Learning;

impl Settings {
    /// A warning that names them, if there are any.
    pub(crate) fn ignored_warning(&self) -> Option<String> {
        let (given, usual) = (self.objective, ObjectiveSettings::default());
        let recipe = self.recipe();
        let shaping = self.objective().transfer.map(|transfer| transfer.shaping);
        let is_leaky = shaping == Some(Shaping::Leaky);
        let samples = recipe.learning == Learning::Reinforcement;
        let has_kl = samples && shaping != Some(Shaping::Adaptive);
        let has_both_prompts = samples && recipe.only.is_none();
        let temperature = SamplingSettings::default().temperature;
        // Each key, whether it was changed, and whether the method uses it.
        let keys = [
            ("objective.alpha", given.alpha != usual.alpha, is_leaky),
            ("objective.beta", given.beta != usual.beta, is_leaky),
            ("objective.kl_weight", given.kl_weight != usual.kl_weight, has_kl),
            ("objective.clip", given.clip != usual.clip, samples),
            ("objective.transfer", given.transfer.is_some(), shaping.is_some()),
            ("objective.consistency", given.consistency.is_some(), shaping.is_some()),
            ("objective.cases", given.cases.is_some(), has_both_prompts),
            ("sampling.cues", !self.sampling.cues.is_empty(), has_both_prompts),
            ("sampling.temperature", self.sampling.temperature != temperature, samples),
            ("distill", self.distill != DistillSettings::default(), self.balances_rows()),
            ("train.updates", self.train.updates != 1, samples),
        ];
        let ignored = keys.into_iter().filter(|&(_, is_changed, is_used)| is_changed && !is_used);
        let ignored: Vec<&str> = ignored.map(|(key, ..)| key).collect();
        if ignored.is_empty() {
            return None;
        }
        Some(format!("warning: {} takes no notice of {}", self.method.name(), ignored.join(", ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_changed_setting_that_the_method_ignores_is_named() {
        let mut settings = Settings::default();
        assert_eq!(settings.with_method("sft-rag").unwrap().ignored_warning(), None);
        settings.objective.kl_weight = 0.04;
        settings.objective.alpha = 3.0;
        let warning = |method| settings.with_method(method).unwrap().ignored_warning();
        assert_eq!(warning("kr1"), None);
        assert!(warning("grpo-rag").unwrap().ends_with("of objective.alpha"));
        assert!(warning("kr1-balanced").unwrap().ends_with("objective.alpha, objective.kl_weight"));
    }
}
