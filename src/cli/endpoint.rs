use std::env;
use std::time::Duration;

use clap::value_parser;
use serde_json::Value;

use crate::config::Settings;
use crate::model::endpoint::{Connection, Endpoint, KeyChanges};
use crate::model::local::LazyModel;
use crate::model::replier::Replier;
use crate::{Error, Result};

#[derive(clap::Args, Debug)]
pub(super) struct EndpointArgs {
    /// Ask a model behind this OpenAI-compatible server. A model's name is then its name there
    #[arg(long, value_name = "URL", group = "remote", help_heading = "Server")]
    endpoint: Option<String>,
    /// The most requests at once
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = value_parser!(u16).range(1..=256))]
    #[arg(requires = "endpoint", help_heading = "Server")]
    concurrency: u16,
    /// Seconds to wait for one reply
    #[arg(long, value_name = "S", default_value_t = 120, value_parser = value_parser!(u64).range(1..=86_400))]
    #[arg(requires = "remote", help_heading = "Server")]
    pub timeout: u64,
    /// Further attempts after a time-out, a lost connection, or status 429 or 5xx
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u32).range(0..=100))]
    #[arg(requires = "endpoint", help_heading = "Server")]
    retries: u32,
    /// The environment variable that holds the server's key [default: KR1_ENDPOINT_KEY]
    #[arg(long, value_name = "NAME", requires = "endpoint", help_heading = "Server")]
    api_key_env: Option<String>,
    /// Add this key to every request, or replace it, as in reasoning_effort=low. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    #[arg(requires = "endpoint", help_heading = "Server")]
    request_set: Vec<(String, Value)>,
    /// Leave these keys out of every request
    #[arg(long, value_name = "KEY,KEY", value_delimiter = ',', value_parser = key)]
    #[arg(requires = "endpoint", help_heading = "Server")]
    request_omit: Vec<String>,
}

/// The value is JSON where it reads as JSON, and otherwise plain text.
fn assignment(text: &str) -> std::result::Result<(String, Value), String> {
    let (name, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    let value = match value.parse() {
        Err(cause) if value.starts_with(['{', '[']) => return Err(format!("not JSON: {cause}")),
        parsed => parsed.unwrap_or_else(|_| value.into()),
    };
    Ok((key(name)?, value))
}

fn key(name: &str) -> std::result::Result<String, &'static str> {
    match name.trim() {
        "" => Err("name a key"),
        "messages" => Err("the messages come from the [prompt] settings"),
        "stream" => Err("replies are read whole"),
        name => Ok(name.to_owned()),
    }
}

impl EndpointArgs {
    pub fn is_given(&self) -> bool {
        self.endpoint.is_some()
    }

    /// The endpoint's model or, with no endpoint, the local one that the settings name.
    pub fn replier(&self, settings: &Settings) -> Result<Box<dyn Replier>> {
        Ok(match self.connect(settings)? {
            Some(endpoint) => Box::new(endpoint),
            None => Box::new(LazyModel::new(settings)),
        })
    }

    pub fn connect(&self, settings: &Settings) -> Result<Option<Endpoint>> {
        let Some(url) = self.endpoint.clone() else { return Ok(None) };
        let key = env::var(self.api_key_env.as_deref().unwrap_or("KR1_ENDPOINT_KEY")).ok();
        if self.api_key_env.is_some() && key.is_none() {
            // Not quoted, in case it is the key itself.
            let rule = "--api-key-env takes the name of an environment variable that is set";
            return Err(Error::Input(rule.to_owned()));
        }
        let connection = Connection {
            url,
            key,
            concurrency: self.concurrency.into(),
            timeout: Duration::from_secs(self.timeout),
            retries: self.retries,
            key_changes: KeyChanges {
                set: self.request_set.iter().cloned().collect(),
                omitted: self.request_omit.clone(),
            },
        };
        Endpoint::connect(&connection, &settings.model).map(Some)
    }
}
