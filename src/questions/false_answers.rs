//! Gives a row a false answer that can take the true one's place in its passage.

use std::sync::LazyLock;

use indicatif::HumanCount;
use regex::Regex;

use super::checks::{Checked, bare};
use super::words::is_year;
use super::writer::Draft;
use crate::data::conflict::swap::own_false_answer;
use crate::data::terms::folded_terms;
use crate::data::{Row, Spellings, is_sentence};

/// The draft's false answer, unless another figure or one of the `spare` names fits better.
pub(super) fn with_false_answer(row: Row, draft: &Draft, spare: Vec<String>) -> Checked<Row> {
    let written = vec![bare(&draft.false_answer).to_owned()];
    let mut candidates = [written, other_figures(row.answer()), spare].concat();
    candidates.sort_by_key(|wrong| wrong.split(' ').count() != row.answer().split(' ').count());
    let mut rows =
        candidates.into_iter().map(|wrong| Row { wrong_answers: vec![wrong], ..row.clone() });
    rows.find(has_fitting_false_answer)
        .ok_or("no false answer of the same kind could take the true one's place")
}

fn has_fitting_false_answer(row: &Row) -> bool {
    let (truth, wrong) = (&row.answers[0], &row.wrong_answers[0]);
    let has_digit = |text: &str| text.contains(char::is_numeric);
    let is_same_kind = has_digit(truth) == has_digit(wrong)
        && !is_sentence(wrong)
        && !["no", "not", "none", "unknown"]
            .iter()
            .any(|word| folded_terms(wrong).iter().any(|it| it == word));
    // What the passage itself names may be true as well.
    let is_news = !Spellings::new(&row.wrong_answers).are_in_passages(&row.passages);
    is_same_kind && is_news && own_false_answer(row).is_some()
}

/// Plausible false answers for a true one with a number in it: another year, another minor version,
/// or about half or twice the amount.
fn other_figures(answer: &str) -> Vec<String> {
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[0-9]+(,[0-9]{3})*").expect("the pattern is valid"));
    let numbers: Vec<_> = NUMBER.find_iter(answer).collect();
    let is_version = numbers.len() > 1 && answer.chars().all(|c| c.is_ascii_digit() || c == '.');
    // A round number is more often an amount.
    let year = numbers
        .iter()
        .find(|it| is_year(it.as_str()) && (numbers.len() > 1 || !it.as_str().ends_with("00")));
    let Some(number) = year.or(numbers.get(usize::from(is_version))) else { return Vec::new() };
    let Ok(value) = number.as_str().replace(',', "").parse::<u64>() else { return Vec::new() };
    let others = match value {
        _ if year.is_some() => [value - 2, value + 3],
        _ if is_version => [value.saturating_add(2), value.saturating_add(5)],
        0..6 => [value + 3, value + 5],
        _ => [value / 2, value.saturating_mul(2)],
    };
    let spelt = |other: u64| {
        let digits = if number.as_str().contains(',') {
            HumanCount(other).to_string()
        } else {
            other.to_string()
        };
        format!("{}{digits}{}", &answer[..number.start()], &answer[number.end()..])
    };
    others.map(spelt).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_false_figure_has_the_form_of_the_true_one() {
        for (answer, others) in [
            ("July 29, 2003", "July 29, 2001|July 29, 2006"),
            ("3.7.0", "3.9.0|3.12.0"),
            ("18,000 bytes", "9,000 bytes|36,000 bytes"),
            ("$2.3 million", "$5.3 million|$7.3 million"),
            ("2000", "1000|4000"),
            ("99999999999999999999999", ""),
            ("Lima", ""),
        ] {
            assert_eq!(other_figures(answer).join("|"), others);
        }
    }
}
