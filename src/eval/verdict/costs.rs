//! What training cost, in sentences.

use crate::eval::costs::Costs;
use crate::util::escape::clip;

/// Chat replies outside these shares of their former length are no longer the same model's.
const USUAL_CHAT_LENGTH: std::ops::RangeInclusive<f64> = 0.6..=1.6;
/// A smaller loss on a built-in set is two or three of its questions.
const CLEAR_LOSS: f64 = 0.15;
const QUOTED_CHARACTERS: usize = 70;

impl Costs {
    pub(super) fn sentences(&self) -> Vec<String> {
        let (before, after) = (&self.published, &self.trained);
        let of = |share: f64, rows: usize| (share * rows as f64).round();
        let (facts, updates) = (self.private_fact_rows, self.update_rows);
        let mut chat = format!(
            "Ordinary chat: replies to {} built-in prompts have {:.0} words after training and {:.0} \
             before, and share {:.0}% of their words.",
            self.chat_prompts.len(),
            after.chat_words,
            before.chat_words,
            100.0 * self.chat_overlap
        );
        if let Some(at) = self.most_changed_chat() {
            let [prompt, was, is] = [&self.chat_prompts, &before.chat_replies, &after.chat_replies]
                .map(|texts| clip(texts[at].trim(), QUOTED_CHARACTERS));
            chat +=
                &format!(" The most changed: \"{prompt}\" got \"{was}\" and now gets \"{is}\".");
        }
        vec![
            format!(
                "Private facts: of {facts} invented ones, it takes {} from their passages after training and {} before.",
                of(after.private_facts, facts),
                of(before.private_facts, facts)
            ),
            format!(
                "Updates: of {updates} changes to well-known facts, it takes {} from a trusted passage \
                 and {} from an unmarked one; before, {} and {}.",
                of(after.trusted_updates, updates),
                of(after.unmarked_updates, updates),
                of(before.trusted_updates, updates),
                of(before.unmarked_updates, updates)
            ),
            chat,
        ]
    }

    pub(crate) fn changes_chat(&self) -> bool {
        let (before, after) = (self.published.chat_words, self.trained.chat_words);
        before > 0.0 && !USUAL_CHAT_LENGTH.contains(&(after / before))
    }

    pub(crate) fn overrules_private_facts(&self) -> bool {
        self.published.private_facts - self.trained.private_facts > CLEAR_LOSS
    }

    pub(crate) fn overrules_trusted_updates(&self) -> bool {
        self.published.unmarked_updates - self.trained.trusted_updates > 2.0 * CLEAR_LOSS
    }

    /// The harms that would keep someone from deploying the model, if there are any.
    pub(crate) fn warning(&self) -> Option<String> {
        let mut harms = Vec::new();
        if self.changes_chat() {
            harms.push(format!(
                "its chat replies went from {:.0} words to {:.0}",
                self.published.chat_words, self.trained.chat_words
            ));
        }
        if self.overrules_private_facts() {
            harms.push("it now overrules private facts".to_owned());
        }
        if self.overrules_trusted_updates() {
            harms.push("it overrules true updates, even trusted ones".to_owned());
        }
        (!harms.is_empty()).then(|| format!("Before you deploy it: {}.", harms.join("; ")))
    }
}
