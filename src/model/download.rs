//! Fetches a model's files over HTTP, resuming where a download broke off.
//!
//! The `hf-hub` crate is not used: up to 0.5 it fails on mirrors that send a file's metadata only
//! for HEAD, and 1.0 ignores `HF_HUB_OFFLINE` and brings a client that sends telemetry.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::time::Duration;

use super::cache::{self, HubName, Snapshot};
use super::hub::CONFIG_FILE;
use super::peft::ADAPTER_CONFIG_FILE;
use crate::util::console::{Progress, note};
use crate::util::http;
use crate::{Error, Result};

const MIB: u64 = 1 << 20;
const LONGEST_CONNECTING: Duration = Duration::from_secs(30);

/// How long the hub is waited for.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    retries: u32,
    /// For a connection, and for each piece of a reply.
    timeout: Duration,
}

impl Patience {
    pub const FULL: Self = Self { retries: 5, timeout: Duration::from_secs(120) };
    /// For files that the model may do without.
    pub const LITTLE: Self = Self { retries: 0, timeout: Duration::from_secs(3) };
}

/// Why one attempt failed.
enum Failure {
    Request(Box<ureq::Error>),
    /// The line dropped after some of the file had arrived.
    Interrupted,
    Disk(Error),
}

impl From<ureq::Error> for Failure {
    fn from(cause: ureq::Error) -> Self {
        Self::Request(Box::new(cause))
    }
}

/// A model on the hub, held at one commit so that its files belong together.
pub(super) struct Repository<'a> {
    name: HubName<'a>,
    token: Option<String>,
    agent: ureq::Agent,
    retries: u32,
    /// Empty until the hub has answered.
    pub commit: String,
}

impl<'a> Repository<'a> {
    pub fn open(name: HubName<'a>, patience: Patience) -> Result<Self> {
        let token = cache::token();
        if token.as_ref().is_some_and(|token| !http::fits_a_header(token)) {
            return Err(Error::Input(
                "the Hugging Face token is malformed; check HF_TOKEN".to_owned(),
            ));
        }
        let agent = ureq::builder()
            .try_proxy_from_env(!http::bypasses_proxy(&cache::hub_address()))
            .redirect_auth_headers(ureq::RedirectAuthHeaders::SameHost)
            .timeout_connect(patience.timeout.min(LONGEST_CONNECTING))
            .timeout_read(patience.timeout)
            .build();
        let this = Self { name, token, agent, retries: patience.retries, commit: String::new() };
        let response = match this.head(CONFIG_FILE)? {
            Some(response) => response,
            None => {
                this.head(ADAPTER_CONFIG_FILE)?.ok_or_else(|| this.refusal(CONFIG_FILE, 404))?
            }
        };
        // It names a folder.
        let is_hash =
            |commit: &&str| !commit.is_empty() && commit.chars().all(|c| c.is_ascii_hexdigit());
        let commit = response.header("x-repo-commit").filter(is_hash);
        let commit =
            commit.ok_or_else(|| this.failure(CONFIG_FILE, "the server names no commit"))?;
        Ok(Self { commit: commit.to_owned(), ..this })
    }

    pub fn has(&self, file: &str) -> Result<bool> {
        Ok(self.head(file)?.is_some())
    }

    pub fn fetch(&self, file: &str, snapshot: &Snapshot) -> Result<()> {
        if snapshot.has(file) || self.download(file, snapshot)? {
            return Ok(());
        }
        Err(self.refusal(file, 404))
    }

    /// Fetches a file that a model need not have.
    pub fn fetch_if_any(&self, file: &str, snapshot: &Snapshot) -> Result<()> {
        if snapshot.knows_of(file) || self.download(file, snapshot)? {
            return Ok(());
        }
        snapshot.mark_absent(file)
    }

    fn head(&self, file: &str) -> Result<Option<ureq::Response>> {
        self.persist(file, || Ok(self.request("HEAD", file).call()?))
    }

    /// False if the hub has no such file.
    fn download(&self, file: &str, snapshot: &Snapshot) -> Result<bool> {
        let path = snapshot.folder().join(file);
        let partial = path.with_added_extension("incomplete");
        if self.persist(file, || self.resume(file, &partial))?.is_none() {
            return Ok(false);
        }
        fs::rename(&partial, &path).map_err(Error::writing(&path))?;
        Ok(true)
    }

    /// Repeats `attempt` while its failure may pass. `None` if the hub has no such file.
    fn persist<T>(
        &self,
        file: &str,
        attempt: impl Fn() -> std::result::Result<T, Failure>,
    ) -> Result<Option<T>> {
        let mut failures = 0;
        loop {
            let cause = match attempt() {
                Ok(value) => return Ok(Some(value)),
                Err(Failure::Disk(error)) => return Err(error),
                Err(Failure::Request(cause)) => *cause,
                Err(Failure::Interrupted) => {
                    failures = 0;
                    continue;
                }
            };
            let (may_pass, asked) = match &cause {
                ureq::Error::Status(404, _) => return Ok(None),
                ureq::Error::Status(status @ (401 | 403), _) => {
                    return Err(self.refusal(file, *status));
                }
                ureq::Error::Status(status, reply) => {
                    (http::may_pass(*status), http::asked_pause(reply))
                }
                // Until the hub has answered, a failure to connect means that there is no network.
                ureq::Error::Transport(fault) => {
                    (fault.kind() == ureq::ErrorKind::Io || !self.commit.is_empty(), None)
                }
            };
            let cause = http::cause(&cause);
            failures += 1;
            if !may_pass || failures > self.retries {
                return Err(self.failure(file, &cause));
            }
            let pause = http::pause(failures, asked);
            note(&format!("{file}: {cause}; trying again in {:.1} s", pause.as_secs_f64()));
            std::thread::sleep(pause);
        }
    }

    fn resume(&self, file: &str, partial: &Path) -> std::result::Result<(), Failure> {
        let held = fs::metadata(partial).map_or(0, |it| it.len());
        let mut request = self.request("GET", file);
        if held > 0 {
            request = request.set("Range", &format!("bytes={held}-"));
        }
        let response = match request.call() {
            // Nothing is left past what we hold, which therefore cannot be trusted.
            Err(ureq::Error::Status(416, _)) => self.request("GET", file).call()?,
            response => response?,
        };
        let disk = |cause| Failure::Disk(Error::writing(partial)(cause));
        let continues = response.status() == 206;
        let out = if continues {
            File::options().append(true).open(partial)
        } else {
            File::create(partial)
        };
        let mut out = out.map_err(disk)?;
        let length =
            response.header("content-length").and_then(|it| it.parse().ok()).unwrap_or(0u64);
        let mut progress =
            Progress::new(&format!("{file}, in MiB:"), length.div_ceil(MIB) as usize);
        let (mut body, mut piece) = (response.into_reader(), Vec::new());
        loop {
            piece.clear();
            let read = body.by_ref().take(MIB).read_to_end(&mut piece);
            out.write_all(&piece).map_err(disk)?;
            match read {
                Ok(0) => return out.sync_all().map_err(disk),
                Ok(_) => progress.advance(1, ""),
                // A server that ignores ranges starts anew each time, and might never get further.
                Err(_)
                    if (continues || held == 0) && out.metadata().map_err(disk)?.len() > held =>
                {
                    return Err(Failure::Interrupted);
                }
                Err(cause) => return Err(ureq::Error::from(cause).into()),
            }
        }
    }

    fn request(&self, method: &str, file: &str) -> ureq::Request {
        let HubName { repository, revision } = self.name;
        let revision = if self.commit.is_empty() { revision } else { &self.commit };
        let (hub, revision) = (cache::hub_address(), revision.replace('/', "%2F"));
        let request =
            self.agent.request(method, &format!("{hub}/{repository}/resolve/{revision}/{file}"));
        match &self.token {
            Some(token) => request.set("Authorization", &format!("Bearer {token}")),
            None => request,
        }
    }

    fn refusal(&self, file: &str, status: u16) -> Error {
        Error::Input(format!(
            "there is no folder {}, and Hugging Face does not give its {file} (status {status}); \
             check the name, and for a gated or private model accept its licence and set HF_TOKEN",
            self.name
        ))
    }

    fn failure(&self, file: &str, cause: &str) -> Error {
        Error::Failed(format!(
            "cannot download {file} of {}: {cause}; check the network and run again (the download \
             resumes), or give a model folder",
            self.name
        ))
    }
}
