use std::time::Duration;

use clap::value_parser;

use super::ask::AnswerArgs;
use crate::Result;
use crate::run::Run;
use crate::serve::{ApiKey, Limits, Models, Server};

#[derive(clap::Args, Debug)]
pub(super) struct Serve {
    /// The address to listen on. 0.0.0.0 lets other machines in
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// 0 picks a free one
    #[arg(long, value_name = "P", default_value_t = 8000)]
    port: u16,
    /// Require this key of clients [default: $KR1_API_KEY, which other users cannot see in ps]
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    api_key: Option<String>,
    #[command(flatten)]
    answering: AnswerArgs,
    /// Requests that are decoded together
    #[arg(long, value_name = "N", default_value_t = 32, help_heading = "Limits")]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    batch: u16,
    /// Further requests that may wait; more get status 429
    #[arg(long, value_name = "N", default_value_t = 256, help_heading = "Limits")]
    queue: u16,
    /// How long a client may take to send a request, or go without reading its reply
    #[arg(long, value_name = "SECONDS", default_value_t = 30, help_heading = "Limits")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    client_timeout: u32,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        crate::util::signals::listen()?;
        let from_variable = || Some(std::env::var_os("KR1_API_KEY")?.to_string_lossy().into());
        let key = self.api_key.or_else(from_variable).map(|key| ApiKey::new(&key)).transpose()?;
        let settings = self.answering.settings()?;
        let limits = Limits {
            batch: self.batch.into(),
            queue: self.queue.into(),
            client_timeout: Duration::from_secs(self.client_timeout.into()),
        };
        // Before the model, so that a port in use is reported at once.
        let server = Server::bind(&self.host, self.port, key, limits)?;
        let models = Models::new(&settings.model, Run::named(&settings.model)?.is_some());
        server.run(self.answering.load(&settings, true)?, models)
    }
}
