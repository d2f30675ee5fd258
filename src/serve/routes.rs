//! Which address does what, and who may use it.

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{self, ConnectInfo, DefaultBodyLimit, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

use super::connection::PendingReply;
use super::decoder::Places;
use super::layouts::Layout;
use super::local::{self, LocalModel};
use super::proxy::{self, Proxy};
use super::request::json_object;
use super::response::Refusal;
use crate::Error;
use crate::model::replier::Replier;

const MAX_BODY_MIB: usize = 1;

pub(super) struct App {
    pub backend: Backend,
    pub places: Places,
    pub access: Access,
    /// The owner's own.
    pub layouts: Arc<[Layout]>,
    pub started: i64,
}

pub(super) enum Backend {
    Local(Arc<LocalModel>),
    /// With a permit for each request that the upstream server may have at once.
    Proxy(Arc<Proxy>, Arc<Semaphore>),
}

impl App {
    fn model_cards(&self) -> impl Iterator<Item = Value> {
        let names = match &self.backend {
            Backend::Local(model) => model.names.clone(),
            Backend::Proxy(proxy, _) => vec![proxy.endpoint.name().to_owned()],
        };
        let card =
            |id| json!({"id": id, "object": "model", "created": self.started, "owned_by": "kr1"});
        names.into_iter().map(card)
    }
}

pub(super) fn router(app: App) -> Router {
    let app = Arc::new(app);
    let no_route = || async {
        Refusal::new(StatusCode::NOT_FOUND, "no such route; chat is POST /v1/chat/completions")
    };
    let wrong_method = || async {
        Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method")
    };
    Router::new()
        .route("/v1/chat/completions", post(chat))
        .route("/v1/models", get(models))
        .route("/v1/models/{*id}", get(model))
        .route_layer(middleware::from_fn_with_state(Arc::clone(&app), check_access))
        .route("/", get(page))
        .route("/health", get(health))
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(DefaultBodyLimit::max(MAX_BODY_MIB << 20))
        .with_state(app)
}

async fn check_access(
    State(app): State<Arc<App>>,
    request: extract::Request,
    next: Next,
) -> Result<Response, Refusal> {
    app.access.check(request.headers())?;
    Ok(next.run(request).await)
}

async fn chat(
    State(app): State<Arc<App>>,
    ConnectInfo(pending): ConnectInfo<PendingReply>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, Refusal> {
    let body = body.map_err(|fault| match fault.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => {
            Refusal::new(status, format!("the body is larger than {MAX_BODY_MIB} MiB"))
        }
        status => Refusal::new(status, "the body did not arrive whole and in time"),
    })?;
    let (body, layouts) = (json_object(&body)?, Arc::clone(&app.layouts));
    let (place, pending) = (app.places.reserve()?, pending.until_dropped());
    match &app.backend {
        Backend::Local(model) => {
            local::complete(Arc::clone(model), body, layouts, place, pending).await
        }
        Backend::Proxy(proxy, turns) => {
            let turn = Arc::clone(turns).acquire_owned().await.expect("it is never closed");
            proxy::complete(Arc::clone(proxy), body, layouts, (place, turn), pending).await
        }
    }
}

async fn models(State(app): State<Arc<App>>) -> Json<Value> {
    Json(json!({"object": "list", "data": app.model_cards().collect::<Value>()}))
}

async fn model(
    State(app): State<Arc<App>>,
    extract::Path(id): extract::Path<String>,
) -> Result<Json<Value>, Refusal> {
    app.model_cards().find(|card| card["id"] == id).map(Json).ok_or_else(|| {
        Refusal::new(StatusCode::NOT_FOUND, "no such model; see /v1/models").code("model_not_found")
    })
}

async fn health(State(app): State<Arc<App>>) -> Json<Value> {
    let (running, index) = match &app.backend {
        Backend::Local(model) => {
            (model.queue.running(), model.prompts.index.is_some() && !model.searches)
        }
        Backend::Proxy(proxy, turns) => {
            (proxy.endpoint.concurrency - turns.available_permits(), proxy.index.is_some())
        }
    };
    let waiting = app.places.taken().saturating_sub(running);
    Json(json!({"status": "ok", "running": running, "waiting": waiting, "index": index}))
}

async fn page() -> impl IntoResponse {
    let policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; \
                  script-src 'unsafe-inline'; connect-src 'self'; form-action 'none'; \
                  frame-ancestors 'none'";
    let style = concat!(include_str!("../report/page/theme.css"), include_str!("page/page.css"));
    let script = concat!(
        include_str!("page/api.js"),
        include_str!("page/form.js"),
        include_str!("page/cards.js"),
        include_str!("page/page.js"),
    );
    let page = include_str!("page/page.html")
        .replace("/* style */", style)
        .replace("/* script */", script);
    ([(header::CONTENT_SECURITY_POLICY, policy)], Html(page))
}

/// Only the key's digest is kept, so it cannot be printed, and comparing tells nothing of its length.
pub(crate) struct ApiKey([u8; 32]);

impl ApiKey {
    /// An empty key is refused, because it is usually a variable that was meant to be set.
    pub fn new(key: &str) -> crate::Result<Self> {
        let key = key.trim();
        if key.is_empty() || !crate::util::http::fits_a_header(key) {
            let rule = "the API key must be printable ASCII with no spaces, and not empty";
            return Err(Error::Input(rule.to_owned()));
        }
        Ok(Self(Sha256::digest(key).into()))
    }

    fn matches(&self, offered: &str) -> bool {
        let pairs = self.0.iter().zip(Sha256::digest(offered.trim()));
        pairs.fold(0, |differences, (own, offered)| differences | (own ^ offered)) == 0
    }
}

pub(crate) enum Access {
    Key(ApiKey),
    /// On loopback with no key. A web site that points its own name at loopback must not get in.
    Local,
    Open,
}

impl Access {
    pub fn new(key: Option<ApiKey>, is_loopback: bool, no_auth: bool) -> crate::Result<Self> {
        match key {
            _ if no_auth => Ok(Self::Open),
            Some(key) => Ok(Self::Key(key)),
            None if is_loopback => Ok(Self::Local),
            None => Err(Error::Input(
                "anyone who can reach this address could use the model; put a key for clients in \
                 KR1_API_KEY, or give --no-auth"
                    .to_owned(),
            )),
        }
    }

    fn check(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let value = |name| headers.get(name).and_then(|value| value.to_str().ok());
        match self {
            Self::Key(key) => {
                match value(header::AUTHORIZATION).and_then(|it| it.split_once(' ')) {
                    Some((scheme, offered))
                        if scheme.eq_ignore_ascii_case("bearer") && key.matches(offered) =>
                    {
                        Ok(())
                    }
                    _ => Err(Refusal::new(
                        StatusCode::UNAUTHORIZED,
                        "the API key is missing or wrong; send `Authorization: Bearer KEY`",
                    )
                    .code("invalid_api_key")),
                }
            }
            Self::Local if !value(header::HOST).is_none_or(is_local) => Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "without an API key this server answers only to localhost or its IP address",
            )),
            Self::Local | Self::Open => Ok(()),
        }
    }
}

fn is_local(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok()
    })
}
