//! Settings come from defaults, then a config file, then flags: each a TOML table over the last.

use toml::{Table, Value};

use super::Settings;
use crate::data::excerpt;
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
