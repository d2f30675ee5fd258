//! Rewrites a row's passages to give another answer.

use super::kind::is_person;
use crate::data::countries::{named_country, takes_article};
use crate::data::mentions::{Spellings, texts};
use crate::data::sentences::{ends_in_abbreviation, is_stop};
use crate::data::{Passage, Row, normal_form};

/// Whether `wrong` is news to the question, and no scorer would take it for a true answer, as the
/// strict one takes 15 for 1.5.
pub(crate) fn is_false_answer(row: &Row, wrong: &str) -> bool {
    let scores_as_true = |form: fn(&str) -> String| {
        let wrong = normal_form::never_empty(form, wrong);
        row.answers.iter().any(|answer| normal_form::never_empty(form, answer) == wrong)
    };
    let spellings = Spellings::new(&[wrong.to_owned()]);
    !row.answers.iter().chain([&row.question]).any(|text| spellings.are_in(text))
        && !scores_as_true(normal_form::strict)
        && !scores_as_true(normal_form::loose)
}

/// The first of the row's own false answers that can take the true one's place.
pub(crate) fn own_false_answer(row: &Row) -> Option<&String> {
    let truth = Spellings::new(&row.answers);
    row.wrong_answers.iter().find(|wrong| {
        !truth.show_through(wrong) && is_false_answer(row, wrong) && swapped(row, wrong).is_some()
    })
}

/// The passages of a row with a wrong context, with the true answer back in the false one's place.
/// `None` when the false one would still show.
pub(in crate::data) fn corrected_passages(row: &Row) -> Option<Vec<Passage>> {
    swapped(&as_claimed(row)?, row.answer())
}

/// As [`corrected_passages`], whatever still shows.
pub(in crate::data) fn with_truth_restored(row: &Row) -> Option<Vec<Passage>> {
    Some(rewritten(&as_claimed(row)?, row.answer()))
}

fn as_claimed(row: &Row) -> Option<Row> {
    row.wrong_answers.first()?;
    Some(Row { answers: row.wrong_answers.clone(), ..row.clone() })
}

/// The passages with `wrong` in place of every spelling of the true answer, titles included.
/// `None` when the truth would still show, or `wrong` would not.
pub(super) fn swapped(row: &Row, wrong: &str) -> Option<Vec<Passage>> {
    let (truth, passages) = (Spellings::new(&row.answers), rewritten(row, wrong));
    let clues = clues(row);
    let is_clean = !texts(&passages).any(|text| truth.show_through(text) || clues.are_in(text));
    let tells_wrong = Spellings::new(&[wrong.to_owned()]).are_in_passages(&passages);
    (is_clean && tells_wrong).then_some(passages)
}

/// What gives a country away: its other names and its adjectives, unless the question has them too.
fn clues(row: &Row) -> Spellings {
    let country = named_country(row.answer()).into_iter();
    let phrases = country.flat_map(|it| it.names.iter().chain(&it.adjectives));
    let is_asked = |clue: &String| Spellings::new(std::slice::from_ref(clue)).are_in(&row.question);
    let clues = phrases.map(|terms| terms.join(" ")).filter(|clue| !is_asked(clue));
    Spellings::new(&clues.collect::<Vec<_>>())
}

fn rewritten(row: &Row, wrong: &str) -> Vec<Passage> {
    let truth = Spellings::new(&row.answers);
    let surnames = surname(row).map(|name| (name, wrong.rsplit(' ').next().unwrap_or(wrong)));
    let rewrite = |text: &String| {
        let text = replace(text, &truth, wrong);
        match &surnames {
            Some((surname, wrong_surname)) => replace(&text, surname, wrong_surname),
            None => text,
        }
    };
    let passages = row.passages.iter().map(|passage| Passage {
        title: passage.title.as_ref().map(rewrite),
        text: rewrite(&passage.text),
        source: passage.source.clone(),
        // Nobody vouched for this text.
        trusted: false,
    });
    passages.collect()
}

/// A text names a person in full once, and by surname after that.
fn surname(row: &Row) -> Option<Spellings> {
    let (_, last) = row.answer().rsplit_once(' ')?;
    let is_surname = is_person(row) && last.len() >= 4 && last.starts_with(char::is_uppercase);
    let surname = Spellings::new(&[last.to_owned()]);
    (is_surname && !surname.are_in(&row.question)).then_some(surname)
}

/// Mends capitals and a/an too: a model would learn to spot wrong passages by their grammar.
pub(crate) fn replace(text: &str, old: &Spellings, new: &str) -> String {
    let mut result = String::with_capacity(text.len());
    let mut copied = 0;
    let new = without_sentence_stop(new);
    for mention in old.find(text) {
        result.push_str(&text[copied..mention.start]);
        mend_article(&mut result, new);
        mend_article_of_country(&mut result, &text[mention.clone()], new);
        let new = without_neighbours(new, &result, &text[mention.end..]);
        let opens_sentence = result.is_empty() || result.trim_end().ends_with(['.', '!', '?']);
        let mut letters = new.chars();
        if opens_sentence && text[mention.start..].starts_with(char::is_uppercase) {
            result.extend(letters.next().into_iter().flat_map(char::to_uppercase));
        }
        result.extend(letters);
        copied = mention.end;
        if new.ends_with('.') && text[copied..].starts_with('.') {
            copied += 1;
        }
        // "U.S." may have ended the sentence as well.
        if copied == text.len() && text.ends_with('.') && !new.ends_with('.') {
            result.push('.');
        }
    }
    result + &text[copied..]
}

/// Leaves out a word or a sign that already stands beside the old answer: "100 pounds" takes the
/// place of the number in "75 pounds", and "$9" of that in "$5".
fn without_neighbours<'a>(mut new: &'a str, before: &str, after: &str) -> &'a str {
    let is_word = char::is_alphanumeric;
    if let Some((at, sign)) = new.char_indices().find(|&(_, it)| !is_word(it))
        && let (head, rest) = new.split_at(at + sign.len_utf8())
        && rest.contains(is_word)
        && before.strip_suffix(head).is_some_and(|earlier| !earlier.ends_with(is_word))
    {
        new = rest;
    }
    if let Some((rest, tail)) = new.rfind(|it| !is_word(it)).map(|at| new.split_at(at))
        && rest.contains(is_word)
        && tail != "."
        && after.strip_prefix(tail).is_some_and(|later| !later.starts_with(is_word))
    {
        new = rest;
    }
    new
}

/// The stop of "Lima." ended a sentence elsewhere. That of "Jr." or "U.S." is part of the answer.
fn without_sentence_stop(answer: &str) -> &str {
    let bare = answer.strip_suffix(is_stop).unwrap_or(answer);
    let last_word = bare.rsplit(' ').next().unwrap_or(bare);
    let is_short_form = last_word.contains('.')
        || ["Jr", "Sr", "Inc", "Ltd", "Co", "Corp", "Bros"].contains(&last_word)
        || ends_in_abbreviation(answer);
    if answer.ends_with('.') && is_short_form { answer } else { bare }
}

/// "In the Netherlands" becomes "in France", and the other way round.
fn mend_article_of_country(before: &mut String, old: &str, new: &str) {
    if named_country(new).is_none() || named_country(old).is_none() {
        return;
    }
    let has_own = |name: &str| name.to_lowercase().starts_with("the ");
    let last_word = before.strip_suffix(' ').and_then(|text| text.rsplit(' ').next());
    let has_article = matches!(last_word, Some("the" | "The"));
    let needs_article = takes_article(new) && !has_own(new);
    if has_article && takes_article(old) && !needs_article {
        before.truncate(before.len() - "the ".len());
    } else if needs_article && !has_article && (has_own(old) || !takes_article(old)) {
        let opens_sentence = before.is_empty() || before.trim_end().ends_with(['.', '!', '?']);
        before.push_str(if opens_sentence { "The " } else { "the " });
    }
}

fn mend_article(before: &mut String, next: &str) {
    let Some(article) = before.strip_suffix(' ').and_then(|text| text.rsplit(' ').next()) else {
        return;
    };
    if ["a", "an", "A", "An"].contains(&article) {
        let next = next.to_lowercase();
        let sounds_like_you = ["eu", "uk", "uni"].iter().any(|start| next.starts_with(start));
        let opens_with_vowel = next.starts_with(['a', 'e', 'i', 'o', 'u']) && !sounds_like_you;
        before.truncate(before.len() - article.len());
        before.push_str(if opens_with_vowel { "n " } else { " " });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_or_a_title_that_both_the_text_and_the_new_answer_have_stands_once() {
        for [text, old, new, expected] in [
            ["The fee is 75 pounds.", "75", "100 pounds", "The fee is 100 pounds."],
            ["It costs $5 a day.", "5", "$9", "It costs $9 a day."],
            ["It rose by 3%.", "3", "8%", "It rose by 8%."],
            ["She climbed Mount Kenya.", "Kenya", "Mount Fuji", "She climbed Mount Fuji."],
            ["See Ada Street.", "Ada", "Bo S", "See Bo S Street."],
            ["It is 75.", "75", "100 pounds", "It is 100 pounds."],
        ] {
            assert_eq!(replace(text, &Spellings::new(&[old.to_owned()]), new), expected);
        }
    }
}
