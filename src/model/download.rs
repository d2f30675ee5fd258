//! Downloads a model's files into Hugging Face's cache. A download resumes where it broke off, and
//! is checked against the hub's size and hash before the file takes its name. The cache and its
//! environment variables are those of `huggingface_hub`, so that Python shares our downloads.
//!
//! The `hf-hub` crate is not used: up to 0.5 it fails on mirrors that send a file's metadata only
//! for HEAD, and 1.0 ignores `HF_HUB_OFFLINE` and brings a client that sends telemetry.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt};

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};

use super::folder::{ADAPTER_CONFIG_FILE, CONFIG_FILE};
use crate::util::console::{Progress, note};
use crate::util::{files, http};
use crate::{Error, Result};

/// Where a snapshot's files that the hub does not have are marked. Python trusts its marks for
/// ever, and a mirror's 404 is too little for that, so ours stand apart.
const THEIR_MARKS: &str = ".no_exist";
const OUR_MARKS: &str = ".kr1_no_exist";

/// `owner/name`, or `owner/name@revision` with a branch, a tag or a commit.
#[derive(Clone, Copy)]
pub(super) struct HubName<'a> {
    pub repository: &'a str,
    pub revision: &'a str,
}

impl<'a> HubName<'a> {
    pub fn parse(model: &'a str) -> Option<Self> {
        // Each part names a folder in the cache.
        let is_part = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let (repository, revision) = model.split_once('@').unwrap_or((model, "main"));
        let (owner, name) = repository.split_once('/')?;
        let is_valid = is_part(owner) && is_part(name) && revision.split('/').all(is_part);
        is_valid.then_some(Self { repository, revision })
    }
}

impl fmt::Display for HubName<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.revision {
            "main" => write!(out, "{}", self.repository),
            revision => write!(out, "{}@{revision}", self.repository),
        }
    }
}

/// A model's files at one commit, as far as they have been downloaded.
pub(super) struct Snapshot {
    /// The model's folder in the cache, for all its commits.
    pub root: PathBuf,
    pub commit: String,
}

impl Snapshot {
    pub fn new(repository: &str, commit: &str) -> Self {
        let cache = path_in("HF_HUB_CACHE").or_else(|| path_in("HUGGINGFACE_HUB_CACHE"));
        let folder = format!("models--{}", repository.replace('/', "--"));
        let root = cache.unwrap_or_else(|| home().join("hub")).join(folder);
        Self { root, commit: commit.to_owned() }
    }

    /// The one that a revision stood for when it was last downloaded.
    pub fn cached(name: HubName) -> Option<Self> {
        let mut snapshot = Self::new(name.repository, name.revision);
        if let Ok(commit) = fs::read_to_string(snapshot.root.join("refs").join(name.revision)) {
            snapshot.commit = commit.trim().to_owned();
        }
        snapshot.folder().is_dir().then_some(snapshot)
    }

    /// Makes it the one that [`Self::cached`] gives for this revision.
    pub fn remember_as(&self, revision: &str) -> Result<()> {
        if revision == self.commit {
            return Ok(());
        }
        files::write_text(&self.root.join("refs").join(revision), &self.commit)
    }

    pub fn folder(&self) -> PathBuf {
        self.root.join("snapshots").join(&self.commit)
    }

    pub fn has(&self, file: &str) -> bool {
        self.folder().join(file).exists()
    }

    /// Whether the file is here, or the hub is known not to have it.
    pub fn knows_of(&self, file: &str) -> bool {
        self.has(file) || [THEIR_MARKS, OUR_MARKS].iter().any(|it| self.mark(it, file).exists())
    }

    pub fn mark_absent(&self, file: &str) -> Result<()> {
        files::write_text(&self.mark(OUR_MARKS, file), "")
    }

    fn mark(&self, marks: &str, file: &str) -> PathBuf {
        self.root.join(marks).join(&self.commit).join(file)
    }

    /// Makes the folder, and waits for any other kr1 that is fetching the same model.
    pub fn lock(&self) -> Result<File> {
        fs::create_dir_all(self.folder())
            .and_then(|()| File::create(self.root.join("kr1.lock")))
            .and_then(|file| file.lock().map(|()| file))
            .map_err(Error::writing(&self.root))
    }
}

fn hub_address() -> String {
    let address = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".to_owned());
    address.trim_end_matches('/').to_owned()
}

pub(super) fn is_offline() -> bool {
    let value = variable("HF_HUB_OFFLINE").or_else(|| variable("TRANSFORMERS_OFFLINE"));
    value.is_some_and(|it| ["1", "true", "yes", "on"].contains(&it.to_lowercase().as_str()))
}

fn token() -> Option<String> {
    let file = path_in("HF_TOKEN_PATH").unwrap_or_else(|| home().join("token"));
    let given = variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN"));
    let token = given.or_else(|| fs::read_to_string(file).ok())?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

/// The folder of the token and the cache.
pub(super) fn home() -> PathBuf {
    let usual = || env::home_dir().unwrap_or_default().join(".cache");
    path_in("HF_HOME")
        .unwrap_or_else(|| path_in("XDG_CACHE_HOME").unwrap_or_else(usual).join("huggingface"))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// With `~` and `$NAME` filled in, which a Dockerfile or a service's unit file leaves as they are.
fn path_in(name: &str) -> Option<PathBuf> {
    let value = variable(name)?;
    let filled = shellexpand::env_with_context_no_errors(&value, variable);
    Some(shellexpand::tilde(&filled).into_owned().into())
}

const MIB: u64 = 1 << 20;
const MAX_REDIRECTS: usize = 5;
/// How often a file is fetched from its start before it is given up as damaged.
const MAX_DOWNLOADS: usize = 3;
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

/// What the hub says that a file holds. A mirror may leave out either part.
struct Checksum {
    size: Option<u64>,
    /// In hexadecimal: a large file's SHA-256, or a small one's name in Git.
    hash: Option<String>,
}

impl Checksum {
    fn in_reply(reply: &ureq::Response) -> Self {
        let header = |linked, own| {
            reply.header(linked).or(reply.header(own).filter(|_| reply.status() == 200))
        };
        let size = header("x-linked-size", "content-length").and_then(|it| it.parse().ok());
        let tag =
            header("x-linked-etag", "etag").map(|it| it.trim_start_matches("W/").trim_matches('"'));
        let is_hash =
            |tag: &&str| matches!(tag.len(), 40 | 64) && tag.chars().all(|c| c.is_ascii_hexdigit());
        // Some servers answer every HEAD with a length of 0.
        Self {
            size: size.filter(|&size| size > 0),
            hash: tag.filter(is_hash).map(str::to_lowercase),
        }
    }

    fn matches(&self, path: &Path) -> io::Result<bool> {
        let size = fs::metadata(path)?.len();
        if self.size.is_some_and(|stated| stated != size) {
            return Ok(false);
        }
        let Some(stated) = &self.hash else { return Ok(true) };
        let mut hash = Context::new(&SHA256);
        if stated.len() == 40 {
            hash = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
            hash.update(format!("blob {size}\0").as_bytes());
        }
        let mut reader = BufReader::with_capacity(MIB as usize, File::open(path)?);
        while let piece @ [_, ..] = reader.fill_buf()? {
            let length = piece.len();
            hash.update(piece);
            reader.consume(length);
        }
        let found: String =
            hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(found == *stated)
    }
}

/// Whether a partial reply is the range that was asked for.
fn starts_at(part: &ureq::Response, offset: u64) -> bool {
    part.header("content-range").is_none_or(|range| range.starts_with(&format!("bytes {offset}-")))
}

/// A model on the hub, held at one commit so that its files belong together.
pub(super) struct Repository<'a> {
    name: HubName<'a>,
    token: Option<String>,
    agent: ureq::Agent,
    /// Follows no redirect, since the reply that redirects holds a file's size and hash.
    metadata_agent: ureq::Agent,
    retries: u32,
    /// Empty until the hub has answered.
    pub commit: String,
}

impl<'a> Repository<'a> {
    pub fn open(name: HubName<'a>, patience: Patience) -> Result<Self> {
        let token = token();
        if token.as_ref().is_some_and(|token| !http::fits_a_header(token)) {
            return Err(Error::Input(
                "the Hugging Face token is malformed; check HF_TOKEN".to_owned(),
            ));
        }
        let builder = || {
            ureq::builder()
                .try_proxy_from_env(!http::bypasses_proxy(&hub_address()))
                .redirect_auth_headers(ureq::RedirectAuthHeaders::SameHost)
                .timeout_connect(patience.timeout.min(LONGEST_CONNECTING))
                .timeout_read(patience.timeout)
        };
        let (agent, metadata_agent) = (builder().build(), builder().redirects(0).build());
        let (retries, commit) = (patience.retries, String::new());
        let this = Self { name, token, agent, metadata_agent, retries, commit };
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
        self.retry(file, || Ok(self.request("HEAD", file).call()?))
    }

    /// Follows redirects within the hub, as for a renamed model. A storage server's tags are not
    /// the file's hash, so a redirect to one is the last reply.
    fn checksum(&self, file: &str) -> std::result::Result<Checksum, Failure> {
        let mut request = self.authorized(self.metadata_agent.head(&self.url(file)));
        for _ in 0..MAX_REDIRECTS {
            let (here, response) = (request.request_url()?, request.call()?);
            let next = response.header("location").and_then(|to| here.as_url().join(to).ok());
            let Some(next) = next.filter(|next| next.origin() == here.as_url().origin()) else {
                return Ok(Checksum::in_reply(&response));
            };
            if response.has("x-linked-size") {
                return Ok(Checksum::in_reply(&response));
            }
            request = self.authorized(self.metadata_agent.request_url("HEAD", &next));
        }
        Err(ureq::Error::from(io::Error::other("too many redirects")).into())
    }

    /// False if the hub has no such file.
    fn download(&self, file: &str, snapshot: &Snapshot) -> Result<bool> {
        let path = snapshot.folder().join(file);
        let partial = path.with_added_extension("incomplete");
        let Some(checksum) = self.retry(file, || self.checksum(file))? else { return Ok(false) };
        for _ in 0..MAX_DOWNLOADS {
            if self.retry(file, || self.resume(file, &partial, checksum.size))?.is_none() {
                return Ok(false);
            }
            if checksum.matches(&partial).map_err(Error::reading(&partial))? {
                fs::rename(&partial, &path).map_err(Error::writing(&path))?;
                return Ok(true);
            }
            note(&format!("{file} arrived damaged, and is thrown away"));
            fs::remove_file(&partial).map_err(Error::writing(&partial))?;
        }
        Err(self.failure(file, "what arrives does not have the size and hash that the hub states"))
    }

    /// Repeats `attempt` while its failure is transient. `None` if the hub has no such file.
    fn retry<T>(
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

    fn resume(
        &self,
        file: &str,
        partial: &Path,
        size: Option<u64>,
    ) -> std::result::Result<(), Failure> {
        let held = fs::metadata(partial).map_or(0, |it| it.len());
        if held > 0 && size.is_some_and(|size| held >= size) {
            return Ok(());
        }
        let mut request = self.request("GET", file);
        if held > 0 {
            request = request.set("Range", &format!("bytes={held}-"));
        }
        let response = match request.call() {
            // Nothing is left past what we hold, which therefore cannot be trusted.
            Err(ureq::Error::Status(416, _)) => self.request("GET", file).call()?,
            Ok(part) if part.status() == 206 && !starts_at(&part, held) => {
                self.request("GET", file).call()?
            }
            response => response?,
        };
        let disk = |cause| Failure::Disk(Error::writing(partial)(cause));
        let continues = response.status() == 206 && held > 0;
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
            let arrived = out.metadata().map_err(disk)?.len();
            // A reply that states no length ends without an error when its line drops.
            let is_cut = matches!(read, Ok(0)) && size.is_some_and(|size| arrived < size);
            match if is_cut { Err(io::ErrorKind::UnexpectedEof.into()) } else { read } {
                Ok(_) if size.is_some_and(|size| arrived > size) => return Ok(()),
                Ok(0) => return out.sync_all().map_err(disk),
                Ok(_) => progress.advance(1, ""),
                // A server that ignores ranges starts anew each time, and might never get further.
                Err(_) if (continues || held == 0) && arrived > held => {
                    return Err(Failure::Interrupted);
                }
                Err(cause) => return Err(ureq::Error::from(cause).into()),
            }
        }
    }

    fn url(&self, file: &str) -> String {
        let HubName { repository, revision } = self.name;
        let revision = if self.commit.is_empty() { revision } else { &self.commit };
        format!("{}/{repository}/resolve/{}/{file}", hub_address(), revision.replace('/', "%2F"))
    }

    fn request(&self, method: &str, file: &str) -> ureq::Request {
        self.authorized(self.agent.request(method, &self.url(file)))
    }

    fn authorized(&self, request: ureq::Request) -> ureq::Request {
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
