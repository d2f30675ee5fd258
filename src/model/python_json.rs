//! The `tojson` of chat templates, which in Transformers is Python's `json.dumps`.

use minijinja::value::{Kwargs, Value};
use minijinja::{Error, ErrorKind};
use serde_json::Value as Json;

/// Deeper than any template indents.
const MAX_INDENT: usize = 64;

struct Layout {
    ensure_ascii: bool,
    indent: Option<usize>,
    between_items: String,
    after_key: String,
    sort_keys: bool,
}

pub(super) fn tojson(value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent: Option<usize> = options.get("indent")?;
    let [between_items, after_key] = match options.get::<Option<Vec<String>>>("separators")? {
        Some(given) => given.try_into().map_err(|_| Error::from(ErrorKind::InvalidOperation))?,
        None if indent.is_some() => [",", ": "].map(str::to_owned),
        None => [", ", ": "].map(str::to_owned),
    };
    let layout = Layout {
        ensure_ascii: options.get::<Option<bool>>("ensure_ascii")? == Some(true),
        indent: indent.map(|spaces| spaces.min(MAX_INDENT)),
        between_items,
        after_key,
        sort_keys: options.get::<Option<bool>>("sort_keys")? == Some(true),
    };
    options.assert_all_used()?;
    let json = serde_json::to_value(value)
        .map_err(|cause| Error::new(ErrorKind::BadSerialization, cause.to_string()))?;
    Ok(layout.text(&json, 0))
}

impl Layout {
    fn text(&self, value: &Json, depth: usize) -> String {
        match value {
            Json::Array(items) if !items.is_empty() => {
                let items = items.iter().map(|item| self.text(item, depth + 1));
                format!("[{}]", self.joined(items.collect(), depth))
            }
            Json::Object(entries) if !entries.is_empty() => {
                let mut entries: Vec<_> = entries.iter().collect();
                if self.sort_keys {
                    entries.sort_by_key(|(key, _)| *key);
                }
                let entries = entries.into_iter().map(|(key, value)| {
                    let key = self.text(&key.as_str().into(), depth);
                    format!("{key}{}{}", self.after_key, self.text(value, depth + 1))
                });
                format!("{{{}}}", self.joined(entries.collect(), depth))
            }
            Json::String(_) if self.ensure_ascii => ascii(&value.to_string()),
            _ => value.to_string(),
        }
    }

    fn joined(&self, items: Vec<String>, depth: usize) -> String {
        let new_line =
            |depth| self.indent.map_or(String::new(), |it| format!("\n{}", " ".repeat(it * depth)));
        let between = format!("{}{}", self.between_items, new_line(depth + 1));
        format!("{}{}{}", new_line(depth + 1), items.join(&between), new_line(depth))
    }
}

fn ascii(text: &str) -> String {
    let escaped = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ ..0x7f) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    text.encode_utf16().map(escaped).collect()
}
