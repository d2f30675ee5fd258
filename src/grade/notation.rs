//! One spelling for each value: `1,200`, `1200.00` and `twelve hundred` are all the word `1200`.
//! Dates, times and units get one spelling too, and citation marks are no words at all.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::data::terms::{Term, terms};

const BELOW_TWENTY: &str = "zero one two three four five six seven eight nine ten eleven twelve \
    thirteen fourteen fifteen sixteen seventeen eighteen nineteen";
const TENS: &str = "twenty thirty forty fifty sixty seventy eighty ninety";
const ORDINALS: &str = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh \
    twelfth thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth";
const MONTHS: &str =
    "january february march april may june july august september october november december";
const SUPERSCRIPTS: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];

/// A word as it is compared.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Word {
    pub folded: String,
    /// Where it stands in its text. The parts of one date or price share a range.
    pub range: Range<usize>,
    pub class: Class,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Class {
    Number,
    /// A part of a date, or a time of day.
    Date,
    /// The unit after a number.
    Unit,
    Other,
}

/// The text with spaces in place of `[2]`, `(Source 1)` and the numbers of a list's items.
pub(super) fn without_marks(text: &str) -> String {
    static CITATION: LazyLock<Regex> = LazyLock::new(|| {
        let source = r"(?i-u:doc|document|source|passage|ref|context)s?[ :#_]*";
        let numbers = r"[0-9]{1,3}(?: ?[,–-] ?[0-9]{1,3})*";
        let marks = format!(r"\[\^?(?:{source})?{numbers}\]|\({source}{numbers}\)|【[0-9][^】]*】");
        Regex::new(&marks).expect("the pattern is valid")
    });
    static ITEM: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^ *[0-9]{1,2}[.)] ").expect("the pattern is valid"));
    let blank = |found: &Captures| " ".repeat(found[0].len());
    let mut plain = text.to_owned();
    if text.contains(['[', '(', '【']) {
        plain = CITATION.replace_all(text, blank).into_owned();
    }
    if text.contains('\n') && ITEM.find_iter(&plain).nth(1).is_some() {
        plain = ITEM.replace_all(&plain, blank).into_owned();
    }
    // "[5]" alone cites nothing.
    if plain.contains(char::is_alphanumeric) { plain } else { text.to_owned() }
}

pub(super) fn words(text: &str) -> Vec<Word> {
    let terms = Terms { text, terms: split_terms(text) };
    let mut words: Vec<Word> = Vec::new();
    let mut at = 0;
    while at < terms.terms.len() {
        let value = terms.date(at).or_else(|| terms.time(at)).or_else(|| terms.quantity(at));
        let (parts, end) = value.unwrap_or_else(|| terms.plain(at));
        let range = terms.terms[at].range.start..terms.terms[end - 1].range.end;
        let numbers_a_source = at > 0
            && matches!(terms.get(at - 1), "passage" | "document" | "source")
            && terms.gap(at) == " "
            && terms.get(at).parse::<u8>().is_ok();
        if !numbers_a_source {
            let word = |(folded, class)| Word { folded, range: range.clone(), class };
            words.extend(parts.into_iter().map(word));
        }
        at = end;
    }
    words
}

/// Terms, with `5km` as two and without the footnote marks of `Lima¹`.
fn split_terms(text: &str) -> Vec<Term> {
    let mut split = Vec::new();
    for mut term in terms(text) {
        let bare = term.folded.trim_end_matches(SUPERSCRIPTS);
        if bare.is_empty() {
            continue;
        } else if bare.len() > 2 && bare.ends_with(char::is_alphabetic) {
            term.folded.truncate(bare.len());
        }
        let digits = term.folded.trim_end_matches(|c: char| c.is_ascii_alphabetic()).len();
        let suffix = &term.folded[digits..];
        let is_suffix = unit(suffix).is_some() || matches!(suffix, "k" | "bn" | "am" | "pm");
        if is_suffix && term.folded[..digits].ends_with(|c: char| c.is_ascii_digit()) {
            let suffix = term.folded.split_off(digits);
            split.extend([term.clone(), Term { folded: suffix, ..term }]);
        } else {
            split.push(term);
        }
    }
    split
}

/// The words of one value, and the place of the first term after it.
type Value = (Vec<(String, Class)>, usize);

struct Terms<'a> {
    text: &'a str,
    terms: Vec<Term>,
}

impl Terms<'_> {
    fn get(&self, at: usize) -> &str {
        self.terms.get(at).map_or("", |term| &term.folded)
    }

    fn gap(&self, at: usize) -> &str {
        let before = at.checked_sub(1).and_then(|before| self.terms.get(before));
        let ends = before.zip(self.terms.get(at));
        ends.and_then(|(one, next)| self.text.get(one.range.end..next.range.start)).unwrap_or("")
    }

    /// The term, unless punctuation parts it from the one before.
    fn joined(&self, at: usize) -> &str {
        let is_joint = |c: char| (c.is_whitespace() && c != '\n') || "-‑*".contains(c);
        if self.gap(at).chars().all(is_joint) { self.get(at) } else { "" }
    }

    /// Any other term. "Isn't" is "is not".
    fn plain(&self, at: usize) -> Value {
        let other = |word: &str| (word.to_owned(), Class::Other);
        let term = self.get(at);
        let is_contracted = self.get(at + 1) == "t" && matches!(self.gap(at + 1), "'" | "’");
        match term {
            "cannot" => (vec![other("can"), other("not")], at + 1),
            "can" if is_contracted => (vec![other("can"), other("not")], at + 2),
            "won" if is_contracted => (vec![other("will"), other("not")], at + 2),
            _ if is_contracted => (vec![other(term.trim_end_matches('n')), other("not")], at + 2),
            "&" => (vec![other("and")], at + 1),
            _ => match self.ordinal(at) {
                Some((place, end)) => (vec![other(&ordinal(place))], end),
                // Such as a version, a fraction or a decade.
                None if term.starts_with(|c: char| c.is_ascii_digit()) => {
                    (vec![(term.to_owned(), Class::Number)], at + 1)
                }
                None => (vec![other(term)], at + 1),
            },
        }
    }

    fn ordinal(&self, at: usize) -> Option<(usize, usize)> {
        let term = self.get(at);
        if let Some(tens) = place_in(TENS, term) {
            let ones = place_in(ORDINALS, self.joined(at + 1)).filter(|&ones| ones < 9)?;
            return Some((10 * tens + 21 + ones, at + 2));
        }
        let digits = ["st", "nd", "rd", "th"].iter().find_map(|end| term.strip_suffix(end))?;
        let place = digits.parse().ok().or_else(|| Some(place_in(ORDINALS, term)? + 1));
        Some((place.or((term == "thirtieth").then_some(30))?, at + 1))
    }

    /// As day, month and year. The day is an ordinal, so that "March 4" does not hold the number 4.
    fn date(&self, at: usize) -> Option<Value> {
        let (day, month, year, end) = self.date_in_digits(at).or_else(|| self.date_in_words(at))?;
        let month = MONTHS.split(' ').nth(month.checked_sub(1)?)?.to_owned();
        let parts = [day.map(ordinal), Some(month), year.map(|year| year.to_string())];
        Some((parts.into_iter().flatten().map(|part| (part, Class::Date)).collect(), end))
    }

    /// 3/4/1921 is left as it is, since countries differ on which number is the month.
    fn date_in_digits(&self, at: usize) -> Option<(Option<usize>, usize, Option<usize>, usize)> {
        let term = self.get(at);
        let is_dashed = self.gap(at + 1) == "-" && self.gap(at + 2) == "-";
        let (parts, end): (Vec<&str>, _) = match is_dashed {
            true => ((at..at + 3).map(|at| self.get(at)).collect(), at + 3),
            false if term.len() >= 8 => (term.split(['/', '.']).collect(), at + 1),
            false => return None,
        };
        let numbers: Option<Vec<usize>> = parts.iter().map(|part| part.parse().ok()).collect();
        let (day, month, year) = match numbers?[..] {
            [year @ 1000..=2999, month, day] => (day, month, year),
            [month, day @ 13..=31, year @ 1000..=2999] => (day, month, year),
            [day, month, year @ 1000..=2999] if day > 12 || day == month || term.contains('.') => {
                (day, month, year)
            }
            _ => return None,
        };
        (1..=31).contains(&day).then_some((Some(day), month, Some(year), end))
    }

    fn date_in_words(&self, at: usize) -> Option<(Option<usize>, usize, Option<usize>, usize)> {
        let day = |at: usize| {
            let plain = self.get(at).parse().ok().map(|day| (day, at + 1));
            plain.or_else(|| self.ordinal(at)).filter(|(day, _)| (1..=31).contains(day))
        };
        let month = |term: &str| {
            let is_short = |name: &str| term == &name[..3] || (term, name) == ("sept", "september");
            Some(1 + MONTHS.split(' ').position(|name| term == name || is_short(name))?)
        };
        let year = |at: usize| {
            let is_near = matches!(self.gap(at).trim(), "" | ",");
            self.get(at).parse().ok().filter(|year| is_near && (1000..=2999).contains(year))
        };
        let (day, month, end) = if let Some((day, next)) = day(at) {
            let next = next + usize::from(self.joined(next) == "of");
            // In "5 may be enough", no month is meant.
            let is_verb = self.text[self.terms.get(next)?.range.clone()] == *"may"
                && year(next + 1).is_none();
            (Some(day), month(self.joined(next)).filter(|_| !is_verb)?, next + 1)
        } else {
            let month = month(self.get(at))?;
            let is_near = matches!(self.gap(at + 1), " " | ". ");
            match day(at + 1 + usize::from(self.get(at + 1) == "the")).filter(|_| is_near) {
                Some((day, end)) => (Some(day), month, end),
                None => (None, year(at + 1).map(|_| month)?, at + 1),
            }
        };
        Some((day, month, year(end), end + usize::from(year(end).is_some())))
    }

    /// On the 24-hour clock.
    fn time(&self, at: usize) -> Option<Value> {
        let (hour, minutes) = self.get(at).split_once(':').unwrap_or((self.get(at), ""));
        let hour = hour.parse().ok().or_else(|| place_in(BELOW_TWENTY, hour))?;
        let (hour, end) = match (self.joined(at + 1), self.get(at + 2)) {
            _ if hour > 24 || !matches!(minutes.len(), 0 | 2) => return None,
            ("am", _) => (hour % 12, at + 2),
            ("pm", _) => (hour % 12 + 12, at + 2),
            ("a", "m") => (hour % 12, at + 3),
            ("p", "m") => (hour % 12 + 12, at + 3),
            ("o", "clock") => (hour, at + 3),
            _ if minutes.is_empty() => return None,
            _ => (hour, at + 1),
        };
        Some((vec![(format!("{hour}:{minutes:0>2}"), Class::Date)], end))
    }

    /// A number, and then its unit, wherever that was written.
    fn quantity(&self, at: usize) -> Option<Value> {
        let term = self.get(at);
        let is_currency = matches!(term, "$" | "€" | "£" | "¥" | "₹" | "usd" | "eur" | "gbp");
        let is_minus = matches!(term, "minus" | "negative");
        let start = at + usize::from(is_currency || is_minus);
        if start > at && self.joined(start).is_empty() {
            return None;
        }
        let (number, mut end) =
            self.in_digits(start, is_currency).or_else(|| self.in_words(start))?;
        let mut parts = vec![(if is_minus { format!("-{number}") } else { number }, Class::Number)];
        let (first, second) = (self.joined(end), self.joined(end + 1));
        let (written, length) = match (first, second) {
            ("per", "cent") => (Some("%"), 2),
            ("us", "dollars") => (Some("dollar"), 2),
            ("°" | "degree" | "degrees", "c" | "celsius" | "centigrade") => (Some("°c"), 2),
            ("°" | "degree" | "degrees", "f" | "fahrenheit") => (Some("°f"), 2),
            _ => (unit(first), 1),
        };
        let unit = if is_currency { unit(term) } else { written };
        if written.is_some() && written == unit {
            end += length;
        }
        parts.extend(unit.map(|unit| (unit.to_owned(), Class::Unit)));
        Some((parts, end))
    }

    fn in_digits(&self, at: usize, is_money: bool) -> Option<(String, usize)> {
        let (mut digits, mut end) = (self.get(at).replace(',', "."), at + 1);
        let unsigned = digits.trim_start_matches('-');
        if !unsigned.chars().all(|c| c.is_ascii_digit() || c == '.') {
            return None;
        }
        unsigned.parse::<f64>().ok()?;
        let is_group = |at: usize| {
            let group = self.get(at).split(['.', ',']).next().unwrap_or("");
            matches!(self.gap(at), " " | "\u{a0}" | "\u{202f}" | "\u{2009}" | "'" | "’")
                && group.len() == 3
                && group.bytes().all(|it| it.is_ascii_digit())
        };
        if unsigned.len() <= 3 {
            while !digits.contains('.') && is_group(end) {
                digits += &self.get(end).replace(',', ".");
                end += 1;
            }
        }
        let mut factor = 1.0;
        loop {
            factor *= match self.joined(end) {
                "k" if self.gap(end).is_empty() => 1e3,
                "m" if is_money => 1e6,
                word if let Some(scale) = scale(word) => scale,
                _ => break,
            };
            end += 1;
        }
        if factor > 1.0 {
            digits = format!("{:.4}", digits.parse::<f64>().ok()? * factor);
        }
        Some((without_idle_zeros(&digits), end))
    }

    fn in_words(&self, start: usize) -> Option<(String, usize)> {
        let is_pronoun = self.get(start) == "one"
            && (self.joined(start + 1) == "of"
                || (start > 0 && matches!(self.get(start - 1), "no" | "the" | "this" | "which")));
        if is_pronoun || self.ordinal(start).is_some() {
            return None;
        }
        // `room` is the bound on what may still be added: after "twenty", less than 10.
        let (mut total, mut group, mut room, mut at) = (0.0, 0.0, 100.0, start);
        let small = |word: &str| {
            let tens = || Some(10 * place_in(TENS, word)? + 20);
            place_in(BELOW_TWENTY, word).or_else(tens).map(|value| value as f64)
        };
        loop {
            let word = if at == start { self.get(at) } else { self.joined(at) };
            let next = self.joined(at + 1);
            if let Some(value) = small(word).filter(|&value| value < room) {
                group += value;
                room = if value >= 20.0 { 10.0 } else { 0.0 };
            } else if let Some(scale) = scale(word).filter(|_| group > 0.0) {
                (total, group) = if scale > 100.0 {
                    (total + group * scale, 0.0)
                } else {
                    (total, group * scale)
                };
                room = 100.0;
            } else if word == "a" && at == start && scale(next).is_some() {
                group = 1.0;
            } else if at == start {
                return None;
            } else if (word, next, self.joined(at + 2)) == ("and", "a", "half") {
                (group, room, at) = (group + 0.5, 0.0, at + 2);
            } else if word == "point" && small(next).is_some_and(|digit| digit < 10.0) {
                let mut place = 0.1;
                while let Some(digit) = small(self.joined(at + 1)).filter(|&it| it < 10.0) {
                    (group, place, room, at) = (group + digit * place, place / 10.0, 0.0, at + 1);
                }
            } else if !(word == "and" && room == 100.0 && small(next).is_some()) {
                break;
            }
            at += 1;
        }
        Some((without_idle_zeros(&format!("{:.6}", total + group)), at))
    }
}

fn place_in(list: &str, word: &str) -> Option<usize> {
    // Most words are in no list, and this test is the quicker.
    list.contains(word).then(|| list.split(' ').position(|it| it == word))?
}

fn ordinal(place: usize) -> String {
    format!("{place}th")
}

/// Zeros that lead a whole number stay, as in the code 007.
fn without_idle_zeros(digits: &str) -> String {
    if !digits.contains('.') {
        return digits.to_owned();
    }
    let whole = if digits.starts_with('.') { "0" } else { "" };
    format!("{whole}{}", digits.trim_end_matches('0').trim_end_matches('.'))
}

fn scale(word: &str) -> Option<f64> {
    Some(match word {
        "dozen" => 12.0,
        "hundred" => 1e2,
        "thousand" => 1e3,
        "million" => 1e6,
        "billion" | "bn" => 1e9,
        "trillion" => 1e12,
        _ => return None,
    })
}

fn unit(word: &str) -> Option<&'static str> {
    let singular = word.strip_suffix('s').filter(|rest| rest.len() > 1).unwrap_or(word);
    Some(match singular {
        "%" | "percent" => "%",
        "$" | "dollar" | "usd" => "dollar",
        "€" | "euro" | "eur" => "euro",
        "£" | "pound" | "gbp" => "pound",
        "¥" | "yen" => "yen",
        "₹" | "rupee" => "rupee",
        "°" | "degree" => "°",
        "mm" | "millimetre" | "millimeter" => "mm",
        "cm" | "centimetre" | "centimeter" => "cm",
        "m" | "metre" | "meter" => "m",
        "km" | "kilometre" | "kilometer" => "km",
        "mile" => "mile",
        "ft" | "foot" | "feet" => "foot",
        "mg" | "milligram" => "mg",
        "g" | "gram" => "g",
        "kg" | "kilo" | "kilogram" => "kg",
        "ml" | "millilitre" | "milliliter" => "ml",
        "l" | "litre" | "liter" => "l",
        "mb" | "megabyte" => "mb",
        "gb" | "gigabyte" => "gb",
        "sec" | "second" => "second",
        "min" | "minute" => "minute",
        "h" | "hr" | "hour" => "hour",
        "day" => "day",
        "week" => "week",
        "month" => "month",
        "yr" | "year" => "year",
        _ => return None,
    })
}

/// The same amount in a neighbouring unit: 12 months are 1 year.
pub(super) fn converted(number: &str, unit: &str) -> Vec<[String; 2]> {
    const STEPS: [(&str, f64, &str); 8] = [
        ("year", 12.0, "month"),
        ("week", 7.0, "day"),
        ("day", 24.0, "hour"),
        ("hour", 60.0, "minute"),
        ("km", 1e3, "m"),
        ("m", 1e2, "cm"),
        ("kg", 1e3, "g"),
        ("l", 1e3, "ml"),
    ];
    let Ok(number) = number.parse::<f64>() else { return Vec::new() };
    let spelt =
        |number: f64, unit: &str| [without_idle_zeros(&format!("{number:.6}")), unit.into()];
    let step = |(large, factor, small): (&str, f64, &str)| match unit {
        _ if unit == large => Some(spelt(number * factor, small)),
        _ if unit == small => Some(spelt(number / factor, large)),
        _ => None,
    };
    STEPS.into_iter().filter_map(step).collect()
}

/// A length in metres or a temperature in Celsius, with that unit.
pub(super) fn in_metric(number: &str, unit: &str) -> Option<(f64, &'static str)> {
    let number: f64 = number.parse().ok()?;
    Some(match unit {
        "m" => (number, "m"),
        "km" => (number * 1e3, "m"),
        "mile" => (number * 1609.344, "m"),
        "foot" => (number * 0.3048, "m"),
        "°c" => (number, "°c"),
        "°f" => ((number - 32.0) / 1.8, "°c"),
        _ => return None,
    })
}
