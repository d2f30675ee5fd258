//! JSON over HTTP, with retries, and with failures worded so that they give no secret away.

use std::io;
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::Value;
use ureq::{ErrorKind, ReadWrite, Response, TlsConnector, rustls};

use super::address::Address;
use crate::util::http;
use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_MIB: u64 = 8;
const MAX_SHOWN_CHARACTERS: usize = 400;
/// How Azure and OpenAI say that a prompt was filtered.
const FILTER_CODES: [&str; 3] = ["content_filter", "content_policy_violation", "invalid_prompt"];

/// Why one attempt failed.
pub(crate) enum Failure {
    /// A retry may succeed, perhaps after the time that the server named.
    Transient(String, Option<Duration>),
    TimedOut,
    /// The server finds fault with the request's body.
    Invalid(String),
    /// The server will not take this request for another reason.
    Refused(String),
    Broken(String),
    /// A content filter stopped the prompt or the reply.
    Filtered,
}

impl Failure {
    pub fn of_reading(cause: &io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock => Self::TimedOut,
            _ => Self::Transient(cause.to_string(), None),
        }
    }

    pub fn cause(&self) -> &str {
        match self {
            Self::Transient(cause, _) | Self::Invalid(cause) => cause,
            Self::Refused(cause) | Self::Broken(cause) => cause,
            Self::TimedOut => "the request timed out",
            Self::Filtered => "a content filter stopped it",
        }
    }
}

/// Ends requests from another thread by closing their sockets, which also stops the server's work.
#[derive(Clone, Default)]
pub(crate) struct Canceller(Arc<Mutex<Sockets>>);

#[derive(Default)]
struct Sockets {
    is_cancelled: bool,
    open: Vec<TcpStream>,
}

impl Canceller {
    pub fn cancel(&self) {
        let mut sockets = self.sockets();
        sockets.is_cancelled = true;
        for socket in sockets.open.drain(..) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    fn sockets(&self) -> MutexGuard<'_, Sockets> {
        self.0.lock().expect("no holder of the lock panics")
    }
}

/// ureq shows a connection's socket only to its TLS connector. So every request is made as if it
/// were `https`, and this adds TLS only where it really is.
struct Connector {
    canceller: Canceller,
    is_tls: bool,
}

impl TlsConnector for Connector {
    fn connect(
        &self,
        host: &str,
        stream: Box<dyn ReadWrite>,
    ) -> std::result::Result<Box<dyn ReadWrite>, ureq::Error> {
        let mut sockets = self.canceller.sockets();
        if sockets.is_cancelled {
            return Err(io::Error::from(io::ErrorKind::ConnectionAborted).into());
        }
        sockets.open.extend(stream.socket().map(TcpStream::try_clone).transpose()?);
        drop(sockets);
        if self.is_tls { TLS.connect(host, stream) } else { Ok(stream) }
    }
}

static TLS: LazyLock<Arc<rustls::ClientConfig>> = LazyLock::new(|| {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().unwrap_or_default());
    // The provider that ureq itself uses.
    #[allow(deprecated)]
    let ring = rustls::crypto::ring::default_provider().into();
    let config = rustls::ClientConfig::builder_with_provider(ring)
        .with_safe_default_protocol_versions()
        .expect("ring has the default versions");
    config.with_root_certificates(roots).with_no_client_auth().into()
});

pub(super) struct Client {
    pub address: Address,
    key: Option<String>,
    timeout: Duration,
    retries: u32,
    /// Until it has, a failure to connect means a wrong address, which no retry cures.
    has_answered: AtomicBool,
}

impl Client {
    pub fn new(url: &str, key: Option<&str>, timeout: Duration, retries: u32) -> Result<Self> {
        let mut address = Address::parse(url)?;
        let key = key.map(str::trim).filter(|key| !key.is_empty()).map(str::to_owned);
        if key.as_deref().is_some_and(|key| !http::fits_a_header(key)) {
            return Err(Error::Input("the API key holds a space or an odd character".to_owned()));
        }
        address.secrets.extend(key.clone());
        Ok(Self { address, key, timeout, retries, has_answered: AtomicBool::new(false) })
    }

    /// Repeats `attempt` while its failure is transient, and `goes_on`. `task` completes "cannot ...".
    pub fn retry<T>(
        &self,
        task: &str,
        goes_on: impl Fn() -> bool,
        attempt: impl Fn() -> std::result::Result<T, Failure>,
    ) -> Result<T> {
        let mut tries = 0;
        loop {
            tries += 1;
            let failure = match attempt() {
                Ok(value) => return Ok(value),
                Err(failure) => failure,
            };
            let cause = self.safe(failure.cause());
            let worded = format!("cannot {task} at {}: {cause}", self.address.shown);
            let pause = match failure {
                Failure::Invalid(_) | Failure::Refused(_) => return Err(Error::Input(worded)),
                Failure::Broken(_) | Failure::Filtered => return Err(Error::Failed(worded)),
                Failure::Transient(_, asked) => http::pause(tries, asked),
                Failure::TimedOut => http::pause(tries, None),
            };
            let start = Instant::now();
            while tries <= self.retries && start.elapsed() < pause && goes_on() {
                std::thread::sleep(Duration::from_millis(20));
            }
            if tries > self.retries || !goes_on() {
                return Err(Error::Failed(format!(
                    "{worded} (attempt {tries}); lower --concurrency, or raise --timeout or --retries"
                )));
            }
        }
    }

    /// One attempt: a POST of the body, or without one a GET. The response may have any status. For
    /// a stream, the time-out bounds each silence and not the whole.
    pub fn open(
        &self,
        url: &str,
        body: Option<&[u8]>,
        is_stream: bool,
        canceller: &Canceller,
    ) -> std::result::Result<Response, Failure> {
        let is_tls = self.address.shown.starts_with("https:");
        let agent = ureq::builder()
            .tls_connector(Arc::new(Connector { canceller: canceller.clone(), is_tls }))
            .try_proxy_from_env(is_tls && !http::bypasses_proxy(&self.address.shown))
            .redirects(0)
            .timeout_connect(CONNECT_TIMEOUT.min(self.timeout));
        let agent = match is_stream {
            true => agent.timeout_read(self.timeout).timeout_write(self.timeout),
            false => agent.timeout(self.timeout),
        };
        let method = if body.is_some() { "POST" } else { "GET" };
        let mut request = agent.build().request(method, &as_https(url));
        request = match &self.key {
            Some(key) if self.address.deployment().is_some() => request.set("api-key", key),
            Some(key) => request.set("Authorization", &format!("Bearer {key}")),
            None => request,
        };
        let sent = match body {
            Some(body) => request.set("Content-Type", "application/json").send_bytes(body),
            None => request.call(),
        };
        match sent {
            Ok(response) | Err(ureq::Error::Status(_, response)) => {
                self.has_answered.store(true, Relaxed);
                Ok(response)
            }
            Err(fault) => {
                let cause = http::cause(&fault);
                let of_socket = std::error::Error::source(&fault).and_then(|it| it.downcast_ref());
                Err(match of_socket.filter(|_| fault.kind() == ErrorKind::Io) {
                    Some(cause) => Failure::of_reading(cause),
                    None if self.has_answered.load(Relaxed) => Failure::Transient(cause, None),
                    None => Failure::Broken(format!("{cause}; is the server running there?")),
                })
            }
        }
    }

    /// One attempt, which must end in JSON.
    pub fn send(
        &self,
        url: &str,
        body: Option<&Value>,
        canceller: &Canceller,
    ) -> std::result::Result<Value, Failure> {
        let body = body.map(Value::to_string);
        read_json(self.open(url, body.as_deref().map(str::as_bytes), false, canceller)?)
    }

    /// A server's words without any secret that it echoed.
    pub fn without_secrets(&self, text: &str) -> String {
        // A user and password travel encoded, where no search for them would find them.
        let text = text.split_once("Basic ").map_or(text, |(before, _)| before);
        let mut secrets: Vec<_> = self.address.secrets.iter().filter(|it| !it.is_empty()).collect();
        // Hiding a short one first would break up a long one that holds it.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.into_iter().fold(text.to_owned(), |text, it| text.replace(it, "***"))
    }

    /// The same, as one short line.
    pub fn safe(&self, text: &str) -> String {
        let hidden = self.without_secrets(text);
        let shown = hidden.trim().chars().take(MAX_SHOWN_CHARACTERS);
        shown.map(|c| if c.is_control() { ' ' } else { c }).collect()
    }
}

/// The same host and port, for [`Connector`].
fn as_https(url: &str) -> String {
    let mut url = ureq::get(url).request_url().expect("it was parsed before").as_url().clone();
    let port = url.port_or_known_default();
    url.set_scheme("https").and_then(|()| url.set_port(port)).expect("it is http or https");
    url.into()
}

pub(crate) fn read_text(response: Response) -> std::result::Result<String, Failure> {
    let bytes = http::body_within(response, MAX_REPLY_MIB)
        .map_err(|cause| Failure::of_reading(&cause))?
        .ok_or_else(|| Failure::Broken(format!("the reply is larger than {MAX_REPLY_MIB} MiB")))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub(crate) fn read_json(response: Response) -> std::result::Result<Value, Failure> {
    let (status, asked) = (response.status(), http::asked_pause(&response));
    let text = read_text(response)?;
    let json = serde_json::from_str::<Value>(&text);
    let said = json.as_ref().map_or_else(|_| text.clone(), complaint);
    let code = json.as_ref().ok().and_then(|body| body["error"]["code"].as_str());
    if code.is_some_and(|code| FILTER_CODES.contains(&code)) {
        return Err(Failure::Filtered);
    }
    match status {
        200..=299 => json.map_err(|_| Failure::Broken(format!("the reply is not JSON: {said}"))),
        300..=399 => Err(Failure::Refused(format!(
            "it redirects (status {status}); give --endpoint the final address"
        ))),
        // How OpenAI refuses them for a reasoning model.
        403 if said.contains("logprobs") => Err(Failure::Invalid(format!("status 403: {said}"))),
        // These replies often quote a part of the key.
        401 | 403 => Err(Failure::Refused(format!(
            "status {status}; put a valid key in KR1_ENDPOINT_KEY, or name its variable with --api-key-env"
        ))),
        _ if http::may_pass(status) => {
            Err(Failure::Transient(format!("status {status}: {said}"), asked))
        }
        400 | 422 => Err(Failure::Invalid(format!("status {status}: {said}"))),
        _ => Err(Failure::Refused(format!("status {status}: {said}"))),
    }
}

/// The message of an error's body, where it has one in the usual place.
pub(super) fn complaint(body: &Value) -> String {
    body["error"]["message"].as_str().map_or_else(|| body.to_string(), str::to_owned)
}
