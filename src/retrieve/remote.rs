//! A client of Search-R1's retrieval servers: the local index, the reranker, and the web searches.

use std::io::{self, ErrorKind};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Hit;
use super::corpus::passage_in;
use crate::config::RetrievalSettings;
use crate::util::http;
use crate::{Error, Result};

const QUERIES_PER_REQUEST: usize = 64;
/// Fewer queries go together when each asks for many hits.
const HITS_PER_REQUEST: usize = 2048;
/// How many hits the reranker chooses among by default.
const RERANKER_CANDIDATES: usize = 10;
const MAX_REPLY_MIB: u64 = 64;

pub(super) struct Server {
    url: String,
    agent: ureq::Agent,
    timeout_seconds: f64,
}

#[derive(Deserialize)]
struct Reply {
    result: Vec<Vec<Scored>>,
}

#[derive(Deserialize)]
struct Scored {
    document: Document,
    /// The web searches give none.
    score: Option<f32>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a document that is an object or a string")]
enum Document {
    Fields(Map<String, Value>),
    /// The reranker sends `contents` alone.
    Contents(String),
}

impl Scored {
    /// `rank` counts from 1.
    fn hit(self, rank: usize) -> std::result::Result<Hit, String> {
        let document = match self.document {
            Document::Fields(fields) => fields,
            Document::Contents(text) => Map::from_iter([("contents".to_owned(), text.into())]),
        };
        let text = |name: &&str| match document.get(*name)? {
            Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        };
        let passage = passage_in("server", |names| Ok(names.iter().find_map(text))).ok().flatten();
        let mut passage = passage.ok_or("sent a document with no `contents` or `text`")?;
        passage.trusted = document.get("trusted") == Some(&Value::Bool(true));
        // Its BM25 mode sends no ids.
        passage.source = passage.source.or_else(|| passage.title.clone());
        Ok(Hit { passage, score: self.score.unwrap_or(1.0 / rank as f32) })
    }
}

impl Server {
    pub fn new(url: &str, settings: &RetrievalSettings) -> Result<Self> {
        if settings.retriever.is_some() {
            let problem = "a retrieval server ranks in its own way; leave --retriever out";
            return Err(Error::Input(problem.to_owned()));
        }
        let timeout = Duration::from_secs_f64(settings.timeout_seconds);
        // The server soon closes an idle connection, and a POST on one would not be sent again.
        let agent = ureq::builder().redirects(0).max_idle_connections(0);
        let agent = agent.timeout(timeout).timeout_connect(timeout).build();
        let url = format!("{}/retrieve", url.trim_end_matches('/').trim_end_matches("/retrieve"));
        if let Err(cause) = agent.post(&url).request_url() {
            return Err(Error::Input(format!("{url} is not a server's address: {cause}")));
        }
        Ok(Self { url, agent, timeout_seconds: settings.timeout_seconds })
    }

    pub fn search(&self, queries: &[&str], top: usize) -> Result<Vec<Vec<Hit>>> {
        let mut found = Vec::with_capacity(queries.len());
        for batch in queries.chunks((HITS_PER_REQUEST / top.max(1)).clamp(1, QUERIES_PER_REQUEST)) {
            found.extend(self.request(batch, top).map_err(|problem| {
                Error::Failed(format!("the retrieval server at {} {problem}", self.url))
            })?);
        }
        Ok(found)
    }

    /// The error says what the server did.
    fn request(&self, queries: &[&str], top: usize) -> std::result::Result<Vec<Vec<Hit>>, String> {
        // The reranker ignores `topk`, and has two counts of its own.
        let body = self.post(&json!({
            "queries": queries, "topk": top, "return_scores": true,
            "topk_retrieval": top.max(RERANKER_CANDIDATES), "topk_rerank": top,
        }))?;
        let Reply { result } = serde_json::from_slice(&body).map_err(|cause| {
            format!("did not reply with {{\"result\": [[{{\"document\", \"score\"}}]]}}: {cause}")
        })?;
        if result.len() != queries.len() {
            return Err(format!("answered {} of {} queries", result.len(), queries.len()));
        }
        let hits = |found: Vec<Scored>| {
            found.into_iter().zip(1..=top).map(|(it, rank)| it.hit(rank)).collect()
        };
        result.into_iter().map(hits).collect()
    }

    fn post(&self, request: &Value) -> std::result::Result<Vec<u8>, String> {
        let post = self.agent.post(&self.url).set("Content-Type", "application/json");
        let response = match post.send_string(&request.to_string()) {
            Ok(response) if response.status() == 200 => response,
            Ok(response) | Err(ureq::Error::Status(_, response)) => {
                return Err(format!("replied with status {}", response.status()));
            }
            Err(ureq::Error::Transport(cause)) => {
                let source = std::error::Error::source(&cause).and_then(|it| it.downcast_ref());
                return Err(source.map_or(format!("failed: {}", cause.kind()), |it| self.lost(it)));
            }
        };
        let body = http::body_within(response, MAX_REPLY_MIB).map_err(|it| self.lost(&it))?;
        body.ok_or_else(|| format!("sent a reply past the limit of {MAX_REPLY_MIB} MiB"))
    }

    fn lost(&self, cause: &io::Error) -> String {
        match cause.kind() {
            ErrorKind::TimedOut | ErrorKind::WouldBlock => format!(
                "did not reply within {} seconds; --index-timeout gives it longer",
                self.timeout_seconds
            ),
            _ => format!("cannot be reached: {cause}; check that it is running"),
        }
    }
}
