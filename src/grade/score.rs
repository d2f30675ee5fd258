//! Whether an answer is right, and its token F1.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::contains::{gives, has_rival_sentence};
use super::reply::Gives;
use super::text::folded_terms;
use crate::data::{Row, counted_rows, excerpt, normal_form};

/// How a reply is compared with the true answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Matching {
    /// HotpotQA's rule: lower case, no ASCII punctuation, no articles.
    #[default]
    Strict,
    /// The paper's authors' rule: punctuation is a space, 1,000 is 1000, true is yes.
    Loose,
    /// For sentences: it gives a true answer and no false one. Signs and symbols count.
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
    /// gives a false answer never scores.
    pub fn score_row(&self, prediction: &str, row: &Row) -> Score {
        if prediction.trim().is_empty() {
            return Score::default();
        }
        let (exact, f1) = self.compare(prediction, &row.answers);
        let is_contains = self.matching == Matching::Contains;
        let mut found = Gives::Neither;
        if is_contains || has_rival_sentence(row) || !row.wrong_answers.is_empty() {
            found = gives(prediction, row);
        }
        if found == Gives::False {
            return Score::default();
        }
        // A false sentence shares most of its words with the true one, so overlap is not enough.
        let is_near = self.f1_threshold.is_some_and(|least| f1 >= least)
            && f1 > self.compare(prediction, &row.wrong_answers).1
            && (found == Gives::True || !has_rival_sentence(row));
        let is_match = if is_contains { found == Gives::True } else { exact };
        Score { correct: is_match || is_near, f1 }
    }

    /// A warning if any of these predictions is right only by dropped signs, points or symbols.
    pub(crate) fn doubt_warning<'a>(
        &self,
        predictions: impl Iterator<Item = (&'a str, &'a Row)>,
    ) -> Option<String> {
        let mut doubtful = predictions.filter(|&(prediction, row)| {
            self.is_doubtful(prediction, &row.answers) && self.score_row(prediction, row).correct
        });
        let (prediction, row) = doubtful.next()?;
        Some(format!(
            "warning: {} counted as right only because this matching drops signs, points and symbols \
             (\"{}\" for \"{}\"); --matching contains keeps them",
            counted_rows(1 + doubtful.count()),
            excerpt(prediction),
            excerpt(&row.answers[0])
        ))
    }

    /// Whether a prediction matches only because this rule drops signs, points or symbols, as 25
    /// matches 2.5.
    fn is_doubtful(&self, prediction: &str, answers: &[String]) -> bool {
        let marks = |text: &str| -> Vec<String> {
            let marked = folded_terms(text).into_iter();
            marked.filter(|term| term.contains(|c: char| c.is_ascii_punctuation())).collect()
        };
        let form = self.matching.exact_form(prediction);
        let mut matched =
            answers.iter().filter(|it| self.matching.exact_form(it) == form).peekable();
        let predicted = marks(prediction);
        matched.peek().is_some() && matched.all(|answer| marks(answer) != predicted)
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
            Self::Contains => terms_form,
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

fn terms_form(text: &str) -> String {
    let mut terms = folded_terms(text);
    if terms.len() > 1 {
        terms.retain(|term| !["a", "an", "the"].contains(&term.as_str()));
    }
    terms.join(" ")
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

    fn is_correct(scorer: Scorer, prediction: &str, gold: &str) -> bool {
        scorer.score(prediction, &[gold.to_owned()]).correct
    }

    #[test]
    fn the_official_scorers_cases_hold() {
        for line in include_str!("../../tests/fixtures/scoring.jsonl").lines() {
            let case: serde_json::Value = serde_json::from_str(line).unwrap();
            let answers: Vec<String> = serde_json::from_value(case["answers"].clone()).unwrap();
            let score = Scorer::default().score(case["prediction"].as_str().unwrap(), &answers);
            assert_eq!(score.correct, case["em"] == 1, "{line}");
            assert!((score.f1 - case["f1"].as_f64().unwrap()).abs() < 1e-6, "{line}");
        }
    }

    #[test]
    fn a_gold_answer_that_normalises_to_nothing_is_compared_as_text() {
        for (prediction, gold, expected) in
            [(" $ ", "$", true), ("the the", "The The", true), ("a", "$", false), ("", "", false)]
        {
            assert_eq!(is_correct(Scorer::default(), prediction, gold), expected, "{prediction}");
        }
    }

    #[test]
    fn the_loose_rule_accepts_what_the_strict_one_does_not() {
        let loose = Scorer { matching: Matching::Loose, ..Scorer::default() };
        for (prediction, gold) in [("well-known", "well known"), ("True", "yes"), ("false.", "No")]
        {
            assert!(
                is_correct(loose, prediction, gold)
                    && !is_correct(Scorer::default(), prediction, gold)
            );
        }
        assert!(is_correct(loose, "1,000,000", "1000000") && !is_correct(loose, "1, 000", "1000"));
    }

    #[test]
    fn an_f1_threshold_accepts_a_near_match() {
        let from = |least| Scorer { f1_threshold: Some(least), ..Scorer::default() };
        assert!(is_correct(from(0.8), "new new york", "New York"));
        assert!(!is_correct(from(0.81), "new new york", "New York"));
    }
}
