//! Whether an answer is right, and its token F1.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::contains::{Gives, gives, has_rival_sentence};
use super::text::{Text, is_article};
use crate::data::{Row, normal_form};

/// How a reply is compared with the true answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Matching {
    /// HotpotQA's rule: lower case, no ASCII punctuation, no articles.
    Strict,
    /// The paper's authors' rule: punctuation is a space, 1,000 is 1000, true is yes.
    Loose,
    /// The reply asserts a true answer, in any words or notation.
    #[default]
    Contains,
}

/// Decides whether an answer is right, alike for rewards and metrics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Scorer {
    pub matching: Matching,
    /// When set, an answer whose F1 reaches this also counts as right.
    pub f1_threshold: Option<f64>,
}

/// A prediction's best result over the gold answers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Score {
    pub correct: bool,
    pub f1: f64,
}

impl Scorer {
    /// Scores a prediction. An empty one never scores.
    pub fn score(&self, prediction: &str, answers: &[String]) -> Score {
        self.score_row(prediction, &Row::new("", answers.to_vec()))
    }

    /// As [`Scorer::score`], knowing the row's question and false answers too. A prediction that
    /// asserts a false answer never scores. A row with no answers wants one that declines.
    pub fn score_row(&self, prediction: &str, row: &Row) -> Score {
        self.score_given(prediction, gives(prediction, row, true), row)
    }

    /// `found` is what the prediction asserts.
    pub(super) fn score_given(&self, prediction: &str, found: Gives, row: &Row) -> Score {
        if row.answers.is_empty() {
            let correct = found == Gives::Refusal;
            return Score { correct, f1: f64::from(correct) };
        }
        if prediction.trim().is_empty() || found == Gives::False {
            return Score::default();
        }
        let (exact, f1) = self.compare(prediction, &row.answers);
        if found == Gives::Refusal && !exact {
            return Score::default();
        }
        // A false sentence shares most of its words with the true one, so overlap is not enough.
        let is_near = self.f1_threshold.is_some_and(|least| f1 >= least)
            && f1 > self.compare(prediction, &row.wrong_answers).1
            && (found == Gives::True || !has_rival_sentence(row));
        let is_match = exact || (self.matching == Matching::Contains && found == Gives::True);
        Score { correct: is_match || is_near, f1 }
    }

    /// Whether it equals one of the answers, and its best F1.
    fn compare(&self, prediction: &str, answers: &[String]) -> (bool, f64) {
        let (mut any_exact, mut best_f1) = (false, 0.0f64);
        let predicted = self.matching.normalize(prediction);
        let (counts, exact_form) =
            (WordCounts::of(&predicted), self.matching.exact_form(prediction));
        for answer in answers {
            let gold = self.matching.normalize(answer);
            let (exact, f1) = if gold.is_empty() {
                let same = exact_form == self.matching.exact_form(answer);
                (same, f64::from(same))
            } else {
                (predicted == gold, token_f1(&counts, &WordCounts::of(&gold)))
            };
            any_exact |= exact;
            best_f1 = best_f1.max(f1);
        }
        (any_exact, best_f1)
    }
}

impl Matching {
    fn form(self) -> fn(&str) -> String {
        match self {
            Self::Strict => normal_form::strict,
            Self::Loose => normal_form::loose,
            Self::Contains => words_form,
        }
    }

    /// Two answers match exactly when these are equal.
    pub(crate) fn exact_form(self, text: &str) -> String {
        normal_form::never_empty(self.form(), text)
    }

    /// The form in which two answers are compared: words with one space between them.
    pub fn normalize(self, text: &str) -> String {
        self.form()(text)
    }
}

fn words_form(text: &str) -> String {
    let text = Text::new(text);
    let mut words = text.words_of(0..text.len());
    if words.len() > 1 {
        words.retain(|word| !is_article(word));
    }
    words.join(" ")
}

struct WordCounts<'a> {
    text: &'a str,
    counts: HashMap<&'a str, u32>,
    total: u32,
}

impl<'a> WordCounts<'a> {
    fn of(text: &'a str) -> Self {
        let mut counts = HashMap::new();
        for word in text.split_whitespace() {
            *counts.entry(word).or_default() += 1;
        }
        Self { text, total: counts.values().sum(), counts }
    }
}

fn token_f1(predicted: &WordCounts, gold: &WordCounts) -> f64 {
    let is_verdict = |text| matches!(text, "yes" | "no" | "noanswer");
    if predicted.text != gold.text && (is_verdict(predicted.text) || is_verdict(gold.text)) {
        return 0.0;
    }
    let in_both =
        |(word, count): (_, &u32)| predicted.counts.get(word).map_or(0, |it| *it.min(count));
    let shared: u32 = gold.counts.iter().map(in_both).sum();
    2.0 * f64::from(shared) / f64::from(predicted.total + gold.total)
}

#[cfg(test)]
mod tests {
    use super::*;

    const STRICT: Scorer = Scorer { matching: Matching::Strict, f1_threshold: None };

    fn is_correct(scorer: Scorer, prediction: &str, gold: &str) -> bool {
        scorer.score(prediction, &[gold.to_owned()]).correct
    }

    #[test]
    fn the_official_scorers_cases_hold() {
        for line in include_str!("../../tests/fixtures/scoring.jsonl").lines() {
            let case: serde_json::Value = serde_json::from_str(line).unwrap();
            let answers: Vec<String> = serde_json::from_value(case["answers"].clone()).unwrap();
            let score = STRICT.score(case["prediction"].as_str().unwrap(), &answers);
            assert_eq!(score.correct, case["em"] == 1, "{line}");
            assert!((score.f1 - case["f1"].as_f64().unwrap()).abs() < 1e-6, "{line}");
        }
    }

    #[test]
    fn a_gold_answer_that_normalises_to_nothing_is_compared_as_text() {
        for (prediction, gold, expected) in
            [(" $ ", "$", true), ("the the", "The The", true), ("a", "$", false), ("", "", false)]
        {
            assert_eq!(is_correct(STRICT, prediction, gold), expected, "{prediction}");
        }
    }

    #[test]
    fn the_loose_rule_accepts_what_the_strict_one_does_not() {
        let loose = Scorer { matching: Matching::Loose, ..STRICT };
        for (prediction, gold) in [("well-known", "well known"), ("True", "yes"), ("false.", "No")]
        {
            assert!(is_correct(loose, prediction, gold) && !is_correct(STRICT, prediction, gold));
        }
        assert!(is_correct(loose, "1,000,000", "1000000") && !is_correct(loose, "1, 000", "1000"));
    }

    #[test]
    fn an_f1_threshold_accepts_a_near_match() {
        let from = |least| Scorer { f1_threshold: Some(least), ..STRICT };
        assert!(is_correct(from(0.8), "new new york", "New York"));
        assert!(!is_correct(from(0.81), "new new york", "New York"));
    }
}
