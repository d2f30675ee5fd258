//! Whether what the writer drafted is fit to be a row. Each error is a reason to leave it out.

use super::answers::has_short_answer;
use super::mentions::mentions;
use super::writer::Draft;
use crate::data::conflict::is_asking;
use crate::data::sentences::is_stop;
use crate::data::terms::{SMALL_WORDS, folded_terms};
use crate::data::{Row, Spellings, is_sentence, is_statement, is_yes_or_no};

pub(super) type Checked<T> = Result<T, &'static str>;

const NO_DRAFT: &str = "the writer's reply was not in the form asked for";
const LONGEST_ANSWER_WORDS: usize = 5;
/// English words by which a question points at a text, or at something that only the text names.
const POINTERS: &str = "the text, given, passage, excerpt, sentence, paragraph, the document, the article, \
    the section, the chapter, the author, the table, the example, the title, mentioned, described, \
    discussed, referred, at the time, above, below, following, here, this, these, those, he, she, \
    they, we, i";
/// An answer is found again if it comes with no more words than this, such as its unit.
const SPARE_WORDS: usize = 2;

/// The row of a question that was written about `excerpt`, a part of the row's passage.
pub(super) fn written_row(row: Row, excerpt: &str, draft: &Draft) -> Checked<Row> {
    if !draft.question.ends_with(['?', '？', '؟', ';']) {
        return Err(NO_DRAFT);
    }
    let row = with_short_answer(Row { question: draft.question.clone(), ..row }, excerpt, draft)?;
    if points_at_text(&row.question) {
        return Err("the question makes no sense without its passage");
    }
    if !has_short_answer(&row.question) {
        return Err("the question has no one short answer");
    }
    if invents_something(&row) {
        return Err("the question has a name or a number that the passage lacks");
    }
    Ok(with_subject(row))
}

/// The row, if the writer's `reading` of the text for its question finds its answer.
pub(super) fn confirmed(row: Row, reading: &Draft) -> Checked<Row> {
    let (answer, found) = (&row.answers[0], bare(&reading.answer));
    let words = |text: &str| text.split_whitespace().count();
    let is_in = |part: &str, whole: &str| Spellings::new(&[part.to_owned()]).are_in(whole);
    let is_same = is_in(found, answer)
        || (is_in(answer, found) && words(found) <= words(answer) + SPARE_WORDS);
    if !is_same {
        return Err("the question asks for something other than its answer");
    }
    Ok(row)
}

fn invents_something(row: &Row) -> bool {
    // German capitalises every noun, and any of them may be reworded.
    let is_english = folded_terms(&row.question).iter().any(|term| is_asking(term));
    let words = row.question.split([' ', '\'', '’']).skip(1);
    let mut telling = words.filter(|word| {
        word.starts_with(char::is_numeric) || (is_english && word.starts_with(char::is_uppercase))
    });
    telling.any(|word| {
        let word =
            Spellings::new(&[word.trim_end_matches(|c: char| !c.is_alphanumeric()).to_owned()]);
        let mut texts = row.passages.iter().flat_map(|it| it.title.iter().chain([&it.text]));
        !texts.any(|text| word.show_through(text))
    })
}

/// A user's row, unless no reply of the writer could make it usable.
pub(super) fn answerable(row: Row) -> Checked<Row> {
    if row.answers.is_empty() {
        Err("the question has no answer")
    } else if is_yes_or_no(&row) {
        Err("the answer is yes or no, which no passage spells out")
    } else if is_statement(&row.answers[0])
        || Spellings::new(&row.answers).are_in_passages(&row.passages)
    {
        Ok(row)
    } else {
        Err("no passage holds the answer")
    }
}

/// Gives the row the draft's answer, as `text` spells it.
pub(super) fn with_short_answer(row: Row, text: &str, draft: &Draft) -> Checked<Row> {
    if draft.answer.is_empty() {
        return Err(NO_DRAFT);
    }
    let mentions = Spellings::new(&[bare(&draft.answer).to_owned()]).find(text);
    let mention = mentions.into_iter().next().ok_or("the answer does not stand in the passage")?;
    let answer = text[mention].split_whitespace().collect::<Vec<_>>().join(" ");
    let row = Row { answers: vec![answer], ..row };
    let answer = &row.answers[0];
    if is_sentence(answer) || answer.split(' ').count() > LONGEST_ANSWER_WORDS || is_yes_or_no(&row)
    {
        return Err("the answer is no short name, number or term");
    }
    let asked = folded_terms(&row.question);
    let is_known = |term: &String| asked.contains(term) || SMALL_WORDS.contains(&term.as_str());
    if Spellings::new(&row.answers).show_through(&row.question)
        // The words of an identifier do not tell how it is put together.
        || (!answer.contains('_') && folded_terms(answer).iter().all(is_known))
    {
        return Err("the question gives its answer away");
    }
    Ok(row)
}

/// The subject is the longest name that both the question and the passage have.
pub(super) fn with_subject(row: Row) -> Row {
    let names = mentions(&row.question).names.into_iter().map(str::to_owned);
    let shared = names
        .filter(|name| Spellings::new(std::slice::from_ref(name)).are_in_passages(&row.passages));
    let subject = shared.max_by_key(String::len);
    Row { subject: row.subject.or(subject), ..row }
}

fn points_at_text(question: &str) -> bool {
    let words = folded_terms(question);
    let mut pointers = POINTERS.split(", ").map(folded_terms);
    pointers.any(|pointer| words.windows(pointer.len()).any(|part| part == pointer))
}

/// Without the quotes and the stop that a writer may put around it.
pub(super) fn bare(text: &str) -> &str {
    text.trim_end_matches(is_stop).trim_matches(['"', '“', '”', '`', '*', ' '])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Passage;
    use crate::questions::false_answers::with_false_answer;

    const TEXT: &str = "The Alder mill was built by Ada Quill in 1820, and sold in 1901.";

    fn checked([question, answer, false_answer]: [&str; 3]) -> Checked<Row> {
        let [question, answer, false_answer] = [question, answer, false_answer].map(str::to_owned);
        let row = Row { passages: vec![Passage::new(TEXT)], ..Row::default() };
        let draft = Draft { question, answer, false_answer };
        with_false_answer(written_row(row, TEXT, &draft)?, &draft, Vec::new())
    }

    #[test]
    fn a_question_is_kept_only_if_the_writer_answers_it_alike() {
        let row = checked(["Who built the Alder mill?", "Ada Quill", "Bram"]).unwrap();
        let is_kept_after = |found: &str| {
            confirmed(row.clone(), &Draft { answer: found.into(), ..Draft::default() }).is_ok()
        };
        for same in ["Ada Quill.", "Quill", "by Ada Quill"] {
            assert!(is_kept_after(same), "{same}");
        }
        for other in ["1820", TEXT, ""] {
            assert!(!is_kept_after(other), "{other}");
        }
    }

    #[test]
    fn a_sound_draft_takes_the_passages_spelling() {
        let row = checked(["Who built the Alder mill?", "\"ada quill\".", "Bram Oake."]).unwrap();
        assert_eq!([&row.answers[0], &row.wrong_answers[0]], ["Ada Quill", "Bram Oake"]);
    }

    #[test]
    fn a_figure_stands_in_for_a_false_answer_that_does_not_fit() {
        for (written, kept) in [
            ("1830", "1830"),
            ("Norway", "1818"),
            ("1901", "1818"),
            ("18.20", "1818"),
            ("the year 1830", "1818"),
        ] {
            let row = checked(["When was the Alder mill built?", "1820", written]).unwrap();
            assert_eq!(row.wrong_answers, [kept]);
        }
    }

    #[test]
    fn a_word_for_a_text_points_at_one_only_with_its_article() {
        assert!(points_at_text("Which port does the table list?"));
        assert!(!points_at_text("Which table of Quill holds TEXT values?"));
    }

    #[test]
    fn each_flaw_has_its_reason() {
        let when = "When was the Alder mill built?";
        for (draft, reason) in [
            (["Who built the Alder mill?", "Cora", "Bram"], "does not stand in the passage"),
            (
                ["Which Quill, Ada, built the Alder mill?", "Ada Quill", "Bram"],
                "gives its answer away",
            ),
            (
                ["Who does the text say built the Alder mill?", "Ada Quill", "Bram"],
                "without its passage",
            ),
            (["Who built the Birch mill?", "Ada Quill", "Bram"], "that the passage lacks"),
            (["Why was the Alder mill built?", "1820", "1830"], "no one short answer"),
            ([when, "was built by Ada Quill in 1820", "Bram"], "no short name"),
            (["Who built the Alder mill?", "Ada Quill", "1830"], "no false answer"),
            (["Who built the Alder mill?", "Ada Quill", "Alder"], "no false answer"),
            (["", "", ""], "not in the form"),
        ] {
            assert!(checked(draft).is_err_and(|found| found.contains(reason)), "{draft:?}");
        }
    }
}
