//! Which address does what.

use std::path::Path;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{self, ConnectInfo, DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use kr1_engine::Policy;
use serde_json::{Value, json};

use super::access::Access;
use super::completion::complete;
use super::connection::PendingReply;
use super::decoder::Queue;
use super::refusal::Refusal;
use super::request::Request;
use crate::answer::{Interpreter, PromptBuilder};

const MAX_BODY_MIB: usize = 1;

pub(super) struct App {
    pub prompts: Arc<PromptBuilder>,
    pub interpreter: Interpreter,
    pub models: Models,
    pub queue: Queue,
    pub access: Access,
}

/// The names that clients choose a policy by.
pub(crate) struct Models {
    trained: String,
    start: Option<String>,
    created: i64,
}

impl Models {
    /// A folder goes by its last name, which keeps the machine's paths private.
    pub fn new(model: &str, is_run: bool) -> Self {
        let folder = Path::new(model).canonicalize().ok();
        let name = folder.as_deref().and_then(Path::file_name);
        let trained = name.map_or(model.into(), |name| name.to_string_lossy()).into_owned();
        let start = is_run.then(|| format!("{trained}-start"));
        Self { trained, start, created: jiff::Timestamp::now().as_second() }
    }

    /// Any other name gets the trained model, because many tools have a name built in.
    pub(super) fn choose(&self, asked: Option<&str>) -> (String, Policy) {
        match &self.start {
            Some(start) if asked == Some(start) => (start.clone(), Policy::Reference),
            _ => (self.trained.clone(), Policy::Current),
        }
    }

    fn all(&self) -> impl Iterator<Item = Value> {
        let card =
            |id| json!({"id": id, "object": "model", "created": self.created, "owned_by": "kr1"});
        [&self.trained].into_iter().chain(&self.start).map(card)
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
        .route_layer(middleware::from_fn_with_state(Arc::clone(&app), guard))
        .route("/", get(page))
        .route("/health", get(health))
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(DefaultBodyLimit::max(MAX_BODY_MIB << 20))
        .with_state(app)
}

async fn guard(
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
    let request = Request::read(&body, app.interpreter.style)?;
    complete(app, request, pending.until_dropped()).await
}

async fn models(State(app): State<Arc<App>>) -> Json<Value> {
    Json(json!({"object": "list", "data": app.models.all().collect::<Value>()}))
}

async fn model(
    State(app): State<Arc<App>>,
    extract::Path(id): extract::Path<String>,
) -> Result<Json<Value>, Refusal> {
    app.models.all().find(|card| card["id"] == id).map(Json).ok_or_else(|| {
        Refusal::new(StatusCode::NOT_FOUND, "no such model; see /v1/models").code("model_not_found")
    })
}

async fn health(State(app): State<Arc<App>>) -> Json<Value> {
    let (running, waiting) = app.queue.load();
    let index = app.prompts.has_index();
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
