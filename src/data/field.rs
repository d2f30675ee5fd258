//! One field of a record, read as text, answers or passages.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use serde_json::Value;
use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::wording::excerpt;
use super::{Passage, literal};

/// Each answer is looked for in each passage, so their number has to be bounded.
const MAX_ANSWERS: usize = 10_000;

/// What is wrong with one field of a record.
#[derive(Debug)]
pub(super) struct Fault {
    pub field: String,
    pub problem: String,
}

pub(super) type Parsed<T> = Result<T, Fault>;

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "field `{}` {}", self.field, self.problem)
    }
}

/// A value, or its absence, under the name that a message gives it.
#[derive(Clone)]
pub(super) struct Field<'a> {
    pub name: String,
    value: Option<Cow<'a, Value>>,
    /// A table's cell is always text, so a list in it is spelled out.
    is_cell: bool,
}

impl<'a> Field<'a> {
    pub fn new(name: &str, value: Option<&'a Value>, is_cell: bool) -> Self {
        Self { name: name.to_owned(), value: value.map(Cow::Borrowed), is_cell }
    }

    pub fn exists(&self) -> bool {
        self.value.is_some()
    }

    pub fn value(&self) -> &Value {
        self.value.as_deref().unwrap_or(&Value::Null)
    }

    pub fn fault(&self, problem: impl Into<String>) -> Fault {
        Fault { field: self.name.clone(), problem: problem.into() }
    }

    /// The fault of a needed field that holds nothing.
    pub fn lacking(&self) -> Fault {
        self.fault(if self.exists() { "is empty" } else { "is missing" })
    }

    /// This field with any list or object that its cell spells out.
    fn unpacked(&self) -> Self {
        let spelled = self.value().as_str().filter(|_| self.is_cell);
        let parsed = spelled.and_then(literal::parse).map(Cow::Owned);
        Self {
            name: self.name.clone(),
            value: parsed.or_else(|| self.value.clone()),
            is_cell: false,
        }
    }

    /// A member of this object.
    pub fn get(&self, key: &str) -> Self {
        let name = format!("{}.{key}", self.name);
        let is_key = |name: &String| is_same_name(name, key);
        let value = match self.unpacked().value {
            Some(Cow::Borrowed(Value::Object(members))) => {
                let member = members.iter().find(|(name, _)| is_key(name));
                member.map(|(_, value)| Cow::Borrowed(value))
            }
            Some(Cow::Owned(Value::Object(members))) => {
                let member = members.into_iter().find(|(name, _)| is_key(name));
                member.map(|(_, value)| Cow::Owned(value))
            }
            _ => None,
        };
        Self { name, value, is_cell: false }
    }

    /// One step of a dotted path. In a list, a number picks an item, and a name gives that member
    /// of every item.
    pub fn reach(&self, key: &str) -> Self {
        let field = self.unpacked();
        if !field.value().is_array() {
            return field.get(key);
        }
        let value = match key.parse::<usize>() {
            Ok(index) => field.value().get(index).cloned(),
            Err(_) => {
                let members: Vec<_> = field.items().iter().map(|item| item.reach(key)).collect();
                let is_found = members.is_empty() || members.iter().any(Self::exists);
                is_found.then(|| members.iter().map(|member| member.value().clone()).collect())
            }
        };
        Self { name: format!("{}.{key}", self.name), value: value.map(Cow::Owned), is_cell: false }
    }

    /// The items of this list. Any other value is a list of one, and null of none.
    pub fn items(&self) -> Vec<Self> {
        let field = self.unpacked();
        let item = |(index, value)| Self {
            name: format!("{}[{index}]", self.name),
            value: Some(value),
            is_cell: false,
        };
        let values: Vec<_> = match field.value {
            Some(Cow::Borrowed(Value::Array(items))) => items.iter().map(Cow::Borrowed).collect(),
            Some(Cow::Owned(Value::Array(items))) => items.into_iter().map(Cow::Owned).collect(),
            _ if field.value().is_null() => Vec::new(),
            _ => return vec![field],
        };
        values.into_iter().enumerate().map(item).collect()
    }

    /// One text, number or boolean; `None` when blank.
    pub fn text(&self) -> Parsed<Option<String>> {
        let text = match self.value() {
            Value::Null => return Ok(None),
            Value::String(text) => tidy(text),
            Value::Array(_) => return Err(self.fault("must be text, not a list")),
            Value::Object(_) => return Err(self.fault("must be text, not an object")),
            scalar => scalar.to_string(),
        };
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    /// One text, or a list of sentences as one.
    pub fn joined_text(&self) -> Parsed<Option<String>> {
        if !self.value().is_array() {
            return self.text();
        }
        let mut sentences = Vec::new();
        for sentence in self.items() {
            sentences.extend(sentence.text()?);
        }
        Ok((!sentences.is_empty()).then(|| sentences.join(" ")))
    }

    /// A switch, as JSON or a spreadsheet writes it. Blank is off.
    pub fn is_true(&self) -> Parsed<bool> {
        match self.text()?.map(|text| text.to_lowercase()).as_deref() {
            Some("true" | "yes" | "1" | "1.0") => Ok(true),
            Some("false" | "no" | "0" | "0.0") | None => Ok(false),
            Some(other) => {
                Err(self.fault(format!("must be true or false, not \"{}\"", excerpt(other))))
            }
        }
    }

    pub fn required_text(&self) -> Parsed<String> {
        self.text()?.ok_or_else(|| self.lacking())
    }

    fn push_answers(&self, answers: &mut Vec<String>) -> Parsed<()> {
        for item in self.items() {
            if item.value().is_array() {
                item.push_answers(answers)?;
            } else if item.get("text").exists() {
                // SQuAD's layout.
                item.get("text").push_answers(answers)?;
            } else if let Some(answer) = item.text()? {
                answers.extend(whole_number(&answer));
                answers.push(answer);
            }
        }
        Ok(())
    }

    /// One passage or a list of them. Blank ones are no passages.
    pub fn passages(&self) -> Parsed<Vec<Passage>> {
        let field = self.unpacked();
        let titles = field.get("title");
        let mut passages = Vec::new();
        if titles.value().is_array() {
            // Hugging Face stores a list of objects as an object of lists.
            let (titles, bodies) = (titles.items(), field.body()?.items());
            if titles.len() != bodies.len() {
                return Err(field.fault("must have as many titles as texts"));
            }
            let marks = field.get("trusted").items();
            for (at, (title, body)) in titles.iter().zip(&bodies).enumerate() {
                let trusted = marks.get(at).map_or(Ok(false), Self::is_true)?;
                passages.extend(titled(title, body)?.map(|it| Passage { trusted, ..it }));
            }
            return Ok(passages);
        }
        for item in field.items() {
            passages.extend(match item.value() {
                Value::Object(_) => {
                    // Other tools keep objects under this name, which are no fault of the passage.
                    let source = item.get("source").text().ok().flatten();
                    let trusted = item.get("trusted").is_true()?;
                    titled(&item.get("title"), &item.body()?)?.map(|it| Passage {
                        source,
                        trusted,
                        ..it
                    })
                }
                Value::Array(_) => match item.items().as_slice() {
                    [title, body] => titled(title, body)?,
                    _ => return Err(item.fault("must be text, {title, text} or [title, text]")),
                },
                Value::Bool(_) | Value::Number(_) => return Err(item.fault("must be text")),
                _ => item.text()?.map(Passage::new),
            });
        }
        Ok(passages)
    }

    pub fn required_passages(&self) -> Parsed<Vec<Passage>> {
        Some(self.passages()?).filter(|passages| !passages.is_empty()).ok_or_else(|| self.lacking())
    }

    fn body(&self) -> Parsed<Self> {
        const NAMES: [&str; 7] = [
            "text",
            "paragraph_text",
            "sentences",
            "contents",
            "content",
            "page_content",
            "passage",
        ];
        let found = NAMES.iter().map(|name| self.get(name)).find(Self::exists);
        found.ok_or_else(|| self.get("text").lacking())
    }
}

/// The distinct answers in some fields, each one answer or lists of them.
pub(super) fn answers_in(fields: &[Field]) -> Parsed<Vec<String>> {
    let mut answers = Vec::new();
    for field in fields {
        field.push_answers(&mut answers)?;
        if answers.len() > MAX_ANSWERS {
            return Err(field.fault(format!("holds more than the limit of {MAX_ANSWERS} answers")));
        }
    }
    let mut seen = HashSet::new();
    answers.retain(|answer| seen.insert(answer.clone()));
    Ok(answers)
}

/// Exports write 12 as 12.0, which the scorer would read as 120.
pub(super) fn whole_number(text: &str) -> Option<String> {
    text.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok()).map(str::to_owned)
}

/// A passage whose body is one text or a list of sentences.
fn titled(title: &Field, body: &Field) -> Parsed<Option<Passage>> {
    let (text, title) = (body.joined_text()?, title.text()?);
    Ok(text.map(|text| Passage { title, ..Passage::new(text) }))
}

/// Removes what differs between systems that save the same text. Models write composed accents,
/// so a decomposed answer would never match.
fn tidy(text: &str) -> String {
    let text = with_plain_line_ends(text.trim());
    if text.is_ascii() || is_nfc(&text) { text } else { text.nfc().collect() }
}

/// The form in which field names are compared: ` Wrong Answers` is `wrong_answers`.
pub(crate) fn field_key(name: &str) -> String {
    key_chars(name).collect()
}

pub(super) fn is_same_name(one: &str, other: &str) -> bool {
    key_chars(one).eq(key_chars(other))
}

fn key_chars(name: &str) -> impl Iterator<Item = char> {
    // In files joined end to end, a byte-order mark stands before the later headers' quotes.
    let name = name.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}' || c == '"');
    let plain = |c: char| if c.is_whitespace() || c == '-' { '_' } else { c };
    name.chars().map(plain).flat_map(char::to_lowercase)
}

pub(super) fn with_plain_line_ends(text: &str) -> String {
    if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n")
    } else {
        text.to_owned()
    }
}
