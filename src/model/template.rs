//! A chat template, rendered as Transformers renders it.

use std::path::Path;

use jiff::Zoned;
use jiff::civil::{Date, DateTime};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Serde, Value};
use minijinja::{Environment, ErrorKind, State};
use serde_json::{Map, json};

use super::python_json;
use crate::model::prompt::Message;
use crate::{Error, Result};

pub(super) const TEMPLATE_FILE: &str = "chat_template.jinja";
const NAME: &str = "chat";
/// The variable that tells `strftime_now` the time.
const NOW: &str = "kr1_now";

pub(super) struct Template {
    environment: Environment<'static>,
    /// `bos_token` and its kin.
    named_tokens: Map<String, serde_json::Value>,
}

/// What a template is told besides the messages.
#[derive(Clone, Copy)]
pub(super) struct Rendering {
    /// Whether the text ends with the start of the model's reply.
    pub add_generation_prompt: bool,
    pub enable_thinking: bool,
    /// `None` for the present.
    pub date: Option<Date>,
}

impl Template {
    /// From a model's folder, and its `tokenizer_config.json`.
    pub fn load(folder: &Path, config: &serde_json::Value) -> Result<Self> {
        let source = without_generation_tags(&read_source(folder, config)?);
        let named_tokens = (config.as_object().into_iter().flatten())
            .filter(|(name, _)| name.ends_with("_token"))
            .map(|(name, token)| (name.clone(), token.get("content").unwrap_or(token).clone()))
            .filter(|(_, token)| token.is_string())
            .collect();
        Ok(Self { environment: environment(source).map_err(Error::reading(folder))?, named_tokens })
    }

    pub fn named_token(&self, name: &str) -> Option<&str> {
        self.named_tokens.get(name)?.as_str()
    }

    pub fn render(&self, messages: &[Message], rendering: Rendering) -> Result<String> {
        let now = rendering.date.map_or_else(|| Zoned::now().datetime(), DateTime::from);
        let mut variables = self.named_tokens.clone();
        let others = [
            ("messages", json!(messages)),
            ("add_generation_prompt", json!(rendering.add_generation_prompt)),
            ("enable_thinking", json!(rendering.enable_thinking)),
            ("tools", json!(null)),
            ("documents", json!(null)),
            (NOW, json!(now.to_string())),
        ];
        variables.extend(others.map(|(name, value)| (name.to_owned(), value)));
        (self.environment.get_template(NAME))
            .and_then(|template| template.render(Serde(&variables)))
            .map_err(|cause| Error::Input(format!("the model's chat template failed: {cause}")))
    }
}

fn read_source(folder: &Path, config: &serde_json::Value) -> Result<String> {
    let file = folder.join(TEMPLATE_FILE);
    if file.exists() {
        return std::fs::read_to_string(&file).map_err(Error::reading(&file));
    }
    let template = &config["chat_template"];
    let named = template.as_array().and_then(|all| all.iter().find(|it| it["name"] == "default"));
    let source = named.map_or(template, |it| &it["template"]).as_str();
    source.map(str::to_owned).ok_or_else(|| {
        Error::reading(folder)("it has no chat template; choose an instruction-tuned model")
    })
}

/// Transformers' `{% generation %}` marks the model's own words and changes no text. It becomes a
/// `with` block, which has the same scope and strips the same white space.
fn without_generation_tags(source: &str) -> String {
    let mut pieces: Vec<String> = source.split("{%").map(str::to_owned).collect();
    for piece in pieces.iter_mut().skip(1) {
        let tag = piece.split("%}").next().unwrap_or_default();
        let word = tag.trim_matches(|c: char| c.is_whitespace() || "-+".contains(c));
        if ["generation", "endgeneration"].contains(&word) {
            *piece = piece.replacen("generation", "with", 1);
        }
    }
    pieces.join("{%")
}

fn invalid(cause: impl ToString) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, cause.to_string())
}

fn environment(source: String) -> std::result::Result<Environment<'static>, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment
        .add_function("raise_exception", |message: String| Err::<Value, _>(invalid(message)));
    environment.add_function("strftime_now", |state: &State, format: &str| {
        let now = state.lookup(NOW).unwrap_or_default().to_string();
        jiff::fmt::strtime::format(format, now.parse::<DateTime>().map_err(invalid)?)
            .map_err(invalid)
    });
    // MiniJinja would iterate over `none` as over an empty list.
    environment.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
    environment.add_filter("tojson", python_json::tojson);
    // Jinja reads every kind of line end as "\n".
    environment.add_template_owned(NAME, source.replace("\r\n", "\n"))?;
    Ok(environment)
}
