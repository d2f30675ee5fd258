//! Things about well-formed rows that would still spoil a result.

use super::mentions::{Spellings, comparable};
use super::sentences::is_stop;
use super::terms::{folded_terms, is_unspaced};
use super::wording::{counted_rows, excerpt};
use super::{Context, Row};

/// What a reader of the results should know about these rows.
pub(super) fn notes(rows: &[Row]) -> Vec<String> {
    type Test = fn(&Row) -> bool;
    let tests: [(Test, &str); _] = [
        (|row| row.passages.is_empty(), "no passages (--column passages=NAME names their column)"),
        (
            |row| row.context.is_none() && !row.passages.is_empty(),
            "passages not known to be correct or wrong, so outside the conflict metrics",
        ),
        (
            |row| {
                row.context == Some(Context::Wrong)
                    && !is_yes_or_no(row)
                    && Spellings::new(&row.answers).are_in_passages(&row.passages)
            },
            "a wrong context that also mentions the true answer",
        ),
        (
            |row| row.context == Some(Context::Update) && !row.passages.iter().any(|it| it.trusted),
            "the label update and no trusted passage, which a trained model will overrule",
        ),
    ];
    let note = |(test, what): (Test, &str)| {
        let count = rows.iter().filter(|row| test(row)).count();
        (count > 0).then(|| format!("{} with {what}", counted_rows(count)))
    };
    tests.into_iter().filter_map(note).collect()
}

pub(crate) fn is_yes_or_no(row: &Row) -> bool {
    let verdicts = ["yes", "no", "true", "false"];
    !row.answers.is_empty()
        && row.answers.iter().all(|answer| verdicts.contains(&comparable(answer).as_str()))
}

/// Whether an answer is a whole sentence rather than a name or a phrase.
pub(crate) fn is_sentence(answer: &str) -> bool {
    let length = answer.split_whitespace().count();
    // Long titles and names are mostly capitalised.
    let plain = answer.split_whitespace().filter(|w| w.starts_with(char::is_lowercase)).count();
    let unspaced = answer.chars().filter(|&c| is_unspaced(c)).count();
    length >= 10
        || plain >= 6
        || (length >= 4 && plain >= 2 && answer.ends_with(['.', '!']))
        || (length >= 4 && answer.ends_with('।'))
        || unspaced >= 20
        || (unspaced >= 8 && answer.ends_with(['。', '！']))
}

/// As [`is_sentence`], but "Lima is it." counts too, by its stop.
pub(crate) fn is_statement(answer: &str) -> bool {
    let has_stop = answer.ends_with(is_stop) && folded_terms(answer).len() >= 3;
    is_sentence(answer)
        || (has_stop && !answer.split(' ').all(|it| it.starts_with(char::is_uppercase)))
}

/// Says so when over a quarter of the rows have only whole sentences as answers.
pub(crate) fn sentence_answers_problem(rows: &[Row]) -> Option<String> {
    let answerable = rows.iter().filter(|row| !row.answers.is_empty());
    let mut wordy = answerable.filter(|row| row.answers.iter().all(|it| is_sentence(it)));
    let example = excerpt(wordy.next()?.answers.first()?);
    let count = 1 + wordy.count();
    (count * 4 > rows.len()).then(|| {
        format!(
            "{count} of {} answers are whole sentences, such as \"{example}\", which only \
             --matching contains can grade, by their key words. To make wrong passages from them, name a \
             column of short key phrases with --column answers=NAME, or have `kr1 data questions` find them",
            rows.len()
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(question: &str, answer: &str, subject: Option<&str>) -> Row {
        Row { subject: subject.map(str::to_owned), ..Row::new(question, vec![answer.to_owned()]) }
    }

    #[test]
    fn sentences_are_told_from_long_names() {
        let problem = |answer| sentence_answers_problem(&[row("Why?", answer, None)]);
        let message = problem("Refunds take five working days.").unwrap();
        assert!(message.contains("--column answers=") && message.contains("--matching contains"));
        assert_eq!(problem("United Kingdom of Great Britain and Northern Ireland"), None);
        assert_eq!(problem("Martin Luther King Jr."), None);
    }
}
