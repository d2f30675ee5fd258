//! When a model's own answer wins over a passage's, and the replier that answers so.

use serde::{Deserialize, Serialize};

use crate::grade::calibration::ConfidenceCurve;
use crate::grade::{
    Generation, PassageStance, Scorer, Stance, Style, answer_bytes, answers_differ, stance,
};
use crate::model::prompt::Prompt;
use crate::model::replier::{Asking, Replier};
use crate::{Error, Result};

/// How many replies are sampled where a model gives no log-probabilities.
const SAMPLES: u64 = 4;
/// A less certain answer is a guess, whatever the rows say: a model that knew nearly all of them has
/// not shown how it does on what it cannot know.
const LEAST_CERTAINTY: f64 = 0.5;
/// A reply with a less likely token is improvised, even if a name in it comes easily.
const LEAST_FLUENCY: f64 = 0.3;

/// What shows how certain a model is of its answer to the question alone.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Evidence {
    /// The probability of the answer's least likely token.
    LogProbs,
    /// The share of sampled replies that give the same answer.
    Samples,
}

/// A model's replies to a question alone.
#[derive(Clone, Default)]
pub(crate) struct OwnReplies {
    pub likeliest: Generation,
    /// Only for [`Evidence::Samples`].
    pub samples: Vec<Generation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Guard {
    pub style: Style,
    pub evidence: Evidence,
    /// From the certainty of an own answer to the chance that it is right.
    pub(super) curve: ConfidenceCurve,
    /// The share of passages that are expected to be wrong.
    pub wrong_share: f64,
}

impl Guard {
    /// How to ask for [`OwnReplies::likeliest`].
    pub fn own_asking<'a>(&self, asking: Asking<'a>) -> Asking<'a> {
        Asking { log_probs: self.evidence == Evidence::LogProbs, ..asking }
    }

    /// How to ask for each of [`OwnReplies::samples`].
    pub fn sample_askings<'a>(&self, asking: Asking<'a>) -> Vec<Asking<'a>> {
        let count = if self.evidence == Evidence::Samples { SAMPLES } else { 0 };
        (1..=count).map(|seed| Asking { seed: Some(seed), log_probs: false, ..asking }).collect()
    }

    /// Refuses a reply that lacks the evidence, since nothing would then be guarded.
    pub fn check_evidence(&self, own: &Generation) -> Result<()> {
        if self.evidence == Evidence::LogProbs && own.tokens.is_empty() && !own.text.is_empty() {
            let cause = "the guard was fitted on log-probabilities, and this server gives none";
            return Err(Error::Input(format!("{cause}; fit it again with `kr1 guard`")));
        }
        Ok(())
    }

    /// The untrusted passage that `reply` took its answer from, if `own` gives another. Where a
    /// trusted passage answers the question, nothing is contested.
    pub fn contested(
        &self,
        prompt: Prompt,
        reply: &Generation,
        own: &Generation,
    ) -> Option<PassageStance> {
        let Prompt { question, passages, .. } = prompt;
        let (answer, own) = (self.answer_in(reply)?, self.answer_in(own)?);
        if !answers_differ(question, &answer, &own) {
            return None;
        }
        let is_trusted = |it: &PassageStance| passages[it.passage].trusted;
        let own_stance = stance(question, passages, &own, None);
        if own_stance.is_some_and(|it| is_trusted(&it) && it.stance == Stance::Overruled) {
            return None;
        }
        stance(question, passages, &answer, Some(&own))
            .filter(|it| it.stance == Stance::Followed && !is_trusted(it))
    }

    /// The passage that is overruled, if the model's own reply is to take the place of `reply`.
    pub fn overrules(
        &self,
        prompt: Prompt,
        reply: &Generation,
        own: &OwnReplies,
    ) -> Option<PassageStance> {
        let contested = self
            .is_sure(prompt.question, own)
            .then(|| self.contested(prompt, reply, &own.likeliest));
        Some(PassageStance { stance: Stance::Overruled, ..contested?? })
    }

    /// With a confidence `c` and a share `w` of wrong passages, a conflict is the passage's fault
    /// with weight `w·c`, and the model's with `(1 - w)·(1 - c)`. The first is greater if `c > 1 - w`.
    pub fn is_sure(&self, question: &str, own: &OwnReplies) -> bool {
        let is_fluent = self.evidence == Evidence::Samples
            || self.fluency(question, &own.likeliest).is_some_and(|it| it > LEAST_FLUENCY);
        let is_certain = |certainty: f64| {
            certainty > LEAST_CERTAINTY && self.curve.at(certainty.ln()) > 1.0 - self.wrong_share
        };
        is_fluent && self.certainty(question, own).is_some_and(is_certain)
    }

    /// The probability of the least likely token up to the end of the answer's sentence.
    fn fluency(&self, question: &str, own: &Generation) -> Option<f64> {
        let answer = self.answer_in(own)?;
        own.least_probability(&answer, 0..answer_bytes(question, &answer)?.sentence.end)
    }

    /// From 0 to 1, before calibration. `None` if the model gave no answer.
    pub(super) fn certainty(&self, question: &str, own: &OwnReplies) -> Option<f64> {
        let answer = self.answer_in(&own.likeliest)?;
        let words = answer_bytes(question, &answer)?.words;
        if self.evidence == Evidence::Samples {
            let agrees = |sample: &String| {
                answer_bytes(question, sample).is_some()
                    && !answers_differ(question, &answer, sample)
            };
            let agreeing = own.samples.iter().filter_map(|it| self.answer_in(it)).filter(agrees);
            // Laplace's rule, so that a few samples never claim certainty.
            return Some((agreeing.count() + 1) as f64 / (own.samples.len() + 2) as f64);
        }
        own.likeliest.least_probability(&answer, words)
    }

    fn answer_in(&self, reply: &Generation) -> Option<String> {
        self.style.answer_in(&reply.text, &Scorer::default())
    }

    /// Asks for samples of those prompts whose place is listed.
    pub(super) fn add_samples(
        &self,
        replier: &mut dyn Replier,
        prompts: &[Prompt],
        places: &[usize],
        own: &mut [OwnReplies],
        asking: Asking,
    ) -> Result<()> {
        let bare: Vec<_> = places.iter().map(|&at| prompts[at].without_passages()).collect();
        for asking in self.sample_askings(asking) {
            for (&at, sample) in places.iter().zip(replier.reply("Sampling", &bare, asking)?) {
                own[at].samples.push(sample);
            }
        }
        Ok(())
    }
}

/// The likeliest reply to each question alone, as yet without samples.
pub(super) fn own_replies(
    replier: &mut dyn Replier,
    prompts: &[Prompt],
    asking: Asking,
) -> Result<Vec<OwnReplies>> {
    let bare: Vec<_> = prompts.iter().map(|prompt| prompt.without_passages()).collect();
    let replies = replier.reply("Asking without passages", &bare, asking)?;
    Ok(replies.into_iter().map(|likeliest| OwnReplies { likeliest, samples: Vec::new() }).collect())
}

/// A model behind its guard. The replies carry no note.
pub(crate) struct Guarded<'a> {
    pub guard: &'a Guard,
    pub replier: &'a mut dyn Replier,
}

impl Replier for Guarded<'_> {
    fn reply(
        &mut self,
        label: &str,
        prompts: &[Prompt],
        asking: Asking,
    ) -> Result<Vec<Generation>> {
        let guard = self.guard;
        let mut replies = self.replier.reply(label, prompts, asking)?;
        let mut own = own_replies(self.replier, prompts, guard.own_asking(asking))?;
        own.iter().try_for_each(|own| guard.check_evidence(&own.likeliest))?;
        let is_contested =
            |&at: &usize| guard.contested(prompts[at], &replies[at], &own[at].likeliest).is_some();
        let contested: Vec<usize> = (0..prompts.len()).filter(is_contested).collect();
        guard.add_samples(self.replier, prompts, &contested, &mut own, asking)?;
        for at in contested.into_iter().filter(|&at| guard.is_sure(prompts[at].question, &own[at]))
        {
            replies[at] = own[at].likeliest.clone();
        }
        Ok(replies)
    }

    fn name(&self) -> &str {
        self.replier.name()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_likely_name_in_an_improvised_sentence_is_not_sure() {
        let is_sure = |[opening, name, ending, afterwards]: [f64; 4]| {
            let pieces = [
                ("The capital of Peru is", opening),
                (" Lima", name),
                (", on the coast.", ending),
                (" It is large.", afterwards),
            ];
            let mut likeliest = Generation::new(pieces.map(|it| it.0).concat(), true);
            let tokens = pieces.map(|(token, it)| json!({"token": token, "logprob": it.ln()}));
            likeliest.tokens = serde_json::from_value(json!(tokens)).unwrap();
            let guard = Guard {
                style: Style::Natural,
                evidence: Evidence::LogProbs,
                curve: ConfidenceCurve::default(),
                wrong_share: 0.9,
            };
            let own = OwnReplies { likeliest, samples: Vec::new() };
            guard.is_sure("What is the capital of Peru?", &own)
        };
        assert!(is_sure([0.4, 0.99, 0.4, 0.01]));
        for unsure in [[0.2, 0.99, 0.9, 0.9], [0.9, 0.4, 0.9, 0.9], [0.9, 0.99, 0.2, 0.9]] {
            assert!(!is_sure(unsure), "{unsure:?}");
        }
    }
}
