use std::time::Duration;

use clap::value_parser;

use super::ask::AnswerArgs;
use super::endpoint::EndpointArgs;
use crate::Result;
use crate::answer::Index;
use crate::model::replier::Replier;
use crate::run::Run;
use crate::serve::{Access, ApiKey, Layout, Limits, Proxy, Server};

#[derive(clap::Args, Debug)]
#[command(mut_arg("concurrency", |it| it.default_value("32").help("The most clients' requests that the server is sent at once")))]
#[command(mut_arg("retries", |it| it.help("Further attempts to list its models at the start. A client's request is sent once")))]
#[command(mut_arg("timeout", |it| it.help("Seconds to wait for one reply, or for the next part of a stream")))]
#[command(mut_arg("max_error", |it| it.conflicts_with("endpoint")))]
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
    /// Let anyone who can reach --host use the model, with no key
    #[arg(long, conflicts_with = "api_key")]
    no_auth: bool,
    /// Find passages inside messages that are laid out so, as in 'Docs: {passages} Q: {question}'.
    /// {...} stands for any text. May be repeated. Open WebUI's, LangChain's and LlamaIndex's are known
    #[arg(long, value_name = "TEMPLATE", allow_hyphen_values = true)]
    layout: Vec<Layout>,
    #[command(flatten)]
    answering: AnswerArgs,
    #[command(flatten)]
    endpoint: EndpointArgs,
    /// Requests that are decoded together
    #[arg(long, value_name = "N", default_value_t = 32, help_heading = "Limits")]
    #[arg(value_parser = value_parser!(u16).range(1..), conflicts_with = "endpoint")]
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
    pub fn run(mut self) -> Result<()> {
        crate::util::signals::listen()?;
        let from_variable = || Some(std::env::var_os("KR1_API_KEY")?.to_string_lossy().into());
        let key = self.api_key.or_else(from_variable).map(|key| ApiKey::new(&key)).transpose()?;
        self.answering.model.skips_hub = self.endpoint.is_given();
        let settings = self.answering.settings(false)?;
        let limits = Limits {
            batch: self.batch.into(),
            queue: self.queue.into(),
            client_timeout: Duration::from_secs(self.client_timeout.into()),
        };
        // Before the model, so that a port in use is reported at once.
        let server = Server::bind(&self.host, self.port, limits)?;
        let access = Access::new(key, server.is_loopback()?, self.no_auth)?;
        let Some(endpoint) = self.endpoint.connect(&settings)? else {
            let answerer = self.answering.load(&settings, true)?;
            let has_start = Run::named(&settings.model)?.is_some() && answerer.searching.is_none();
            return server.run_model(answerer, has_start, access, self.layout);
        };
        settings.check()?;
        let interpreter = self.answering.interpreter(endpoint.name(), &settings)?;
        let index = Index::open(&settings)?;
        server.run_proxy(Proxy { endpoint, interpreter, index, settings }, access, self.layout)
    }
}
