//! Settings come from defaults, then a config file, then flags: each a TOML table over the last.

use std::path::Path;

use toml::{Table, Value};

use super::presets::of_formatted_styles;
use super::{FORMAT, RetrievalSettings, Settings};
use crate::data::{excerpt, read_text};
use crate::{Error, Result};

/// Changes to the settings, each with where it came from.
#[derive(Clone, Default)]
pub(crate) struct Layers(Vec<(String, Table)>);

impl Layers {
    pub fn with(mut self, origin: &str, changes: Table) -> Self {
        self.0.push((origin.to_owned(), changes));
        self
    }

    pub fn over(&self, base: &Settings) -> Result<Settings> {
        let mut settings = base.clone();
        for (origin, changes) in &self.0 {
            let mut table = settings.to_table()?;
            merge(&mut table, changes);
            let invalid = |cause| Error::Input(format!("{origin}: {}", explain(&cause)));
            settings = table.try_into().map_err(invalid)?;
        }
        settings.check()?;
        Ok(settings)
    }
}

impl Settings {
    pub(crate) fn to_table(&self) -> Result<Table> {
        Table::try_from(self)
            .map_err(|cause| Error::Input(format!("a setting is out of range: {cause}")))
    }

    /// The first key whose value differs, with both values.
    pub(crate) fn first_difference(&self, other: &Self) -> Result<Option<String>> {
        Ok(difference(&self.to_table()?, &other.to_table()?))
    }
}

/// The table that sets one dotted key.
pub(crate) fn nested(key: &str, value: Value) -> Table {
    // No setting is this deep, and a table of any depth could overflow the stack.
    let mut parts = key.rsplitn(16, '.').map(str::to_owned);
    let innermost = Table::from_iter([(parts.next().unwrap_or_default(), value)]);
    parts.fold(innermost, |table, section| Table::from_iter([(section, table.into())]))
}

fn merge(table: &mut Table, changes: &Table) {
    for (key, change) in changes {
        match (table.get_mut(key), change) {
            (Some(Value::Table(section)), Value::Table(changes)) => merge(section, changes),
            _ => {
                table.insert(key.clone(), change.clone());
            }
        }
    }
}

fn difference(old: &Table, new: &Table) -> Option<String> {
    let shown = |value: Option<&Value>| value.map_or("unset".to_owned(), Value::to_string);
    old.keys().chain(new.keys()).find_map(|key| match (old.get(key), new.get(key)) {
        (Some(Value::Table(old)), Some(Value::Table(new))) => {
            Some(format!("{key}.{}", difference(old, new)?))
        }
        (old, new) if old != new => {
            Some(format!("{key} was {} and is now {}", shown(old), shown(new)))
        }
        _ => None,
    })
}

/// Serde names the unknown word and then the known ones, each in backquotes.
fn explain(error: &toml::de::Error) -> String {
    let whole = error.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    let what = match error.message() {
        message if message.starts_with("unknown field") => "key",
        message if message.starts_with("unknown variant") => "value",
        _ => return whole,
    };
    let mut words = error.message().split('`').skip(1).step_by(2).map(str::to_owned);
    let word = words.next().unwrap_or_default();
    let place = whole.strip_prefix(error.message()).unwrap_or("");
    unknown(&format!("{what}{place}"), &word, &words.collect::<Vec<_>>())
}

pub(super) fn unknown(what: &str, word: &str, known: &[String]) -> String {
    let likeness = |other: &&String| strsim::jaro_winkler(word, other);
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let suggestion =
        nearest.map_or(String::new(), |nearest| format!("; did you mean `{nearest}`?"));
    let word = excerpt(word);
    format!("`{word}` is not a known {what}{suggestion} The choices are {}", known.join(", "))
}

const MAX_CONFIG_MIB: u64 = 1;

impl Layers {
    pub(crate) fn with_file(self, path: &Path) -> Result<Self> {
        let text = read_text(path, MAX_CONFIG_MIB)?;
        let mut table: Table = text.parse().map_err(|cause| not_toml(path, &text, &cause))?;
        let mut layers = self;
        match table.get("format").and_then(Value::as_integer) {
            Some(format) if format > i64::from(FORMAT) => {
                return Err(Error::reading(path)(format!(
                    "its format, {format}, needs a newer kr1"
                )));
            }
            Some(1) => {
                // A key that such a file leaves out means what it meant then.
                let changed = toml::toml! { prompt.style = "direct"
                scoring.matching = "strict" };
                layers = layers.with("format 1", of_formatted_styles()).with("format 1", changed);
                table.remove("format");
            }
            _ => {}
        }
        Ok(layers.with(&path.display().to_string(), table))
    }
}

impl Settings {
    /// The defaults, changed by a TOML file.
    pub fn read(path: &Path) -> Result<Self> {
        let layers = Layers::default().with_file(path)?;
        Self::default().changed(|defaults| layers.over(defaults))
    }

    /// Spells the indexes' folders in full, so that a run opens from any working directory.
    pub(crate) fn anchor_indexes(&mut self) {
        let RetrievalSettings { index, wrong_index, .. } = &mut self.retrieval;
        for index in [index, wrong_index, &mut self.search.index].into_iter().flatten() {
            if let Ok(folder) = std::fs::canonicalize(&index) {
                *index = folder.to_string_lossy().into_owned();
            }
        }
    }
}

/// Names the line, and the causes that the parser's words or the eye would miss.
fn not_toml(path: &Path, text: &str, error: &toml::de::Error) -> Error {
    let at = error.span().map_or(0, |span| span.start);
    let index = text.bytes().take(at).filter(|&byte| byte == b'\n').count();
    let (line, message) = (text.lines().nth(index).unwrap_or_default(), error.message());
    let remedy = if line.contains(['“', '”', '‘', '’']) {
        "; text needs straight quotes, not curly ones"
    } else if line.contains('\u{a0}') {
        "; the line holds a no-break space, so type its spaces again"
    } else if line.contains('\\') {
        "; put a path with backslashes in single quotes"
    } else {
        ""
    };
    let (path, number, line) = (path.display(), index + 1, excerpt(line));
    Error::Input(format!("{path}, line {number}: not valid TOML ({message}) in `{line}`{remedy}"))
}
