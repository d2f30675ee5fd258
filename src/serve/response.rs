//! What every reply is made of: errors and streams in OpenAI's shape, and the `kr1` object.

use std::convert::Infallible;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio_stream::{Stream, StreamExt};

use crate::Error;
use crate::answer::Answer;
use crate::util::console::note;

/// The `kr1` object of a reply. `has_own` says that the question was also answered alone.
pub(super) fn kr1_object(answer: &Answer, has_own: bool) -> Value {
    let mut kr1 = json!(answer);
    let is_own = |key: &str| matches!(key, "own_answer" | "own_confidence" | "conflict");
    (kr1.as_object_mut().expect("an answer is a struct"))
        .retain(|key, _| key != "reply" && (has_own || !is_own(key)));
    kr1
}

/// Chunks as server-sent events.
pub(super) fn server_sent(chunks: &[Value], is_last: bool) -> String {
    let lines = chunks.iter().map(Value::to_string).chain(is_last.then(|| "[DONE]".to_owned()));
    lines.map(|line| format!("data: {line}\n\n")).collect()
}

/// `kept` lives until the last event is sent, or the client leaves.
pub(super) fn event_stream(
    events: impl Stream<Item = String> + Send + 'static,
    kept: impl Send + 'static,
) -> Response {
    let body = Body::from_stream(events.map(move |event| {
        let _kept = &kept;
        Ok::<_, Infallible>(event)
    }));
    let headers =
        [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-cache")];
    // Without it, nginx holds a stream back until its buffer is full.
    let unbuffered = [("x-accel-buffering", "no")];
    (headers, unbuffered, body).into_response()
}

#[derive(Debug)]
pub(super) struct Refusal {
    status: StatusCode,
    message: String,
    param: Option<String>,
    code: Option<&'static str>,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), param: None, code: None }
    }

    /// Status 400, for a fault in the request's key `param`.
    pub fn of(param: &str, fault: impl std::fmt::Display) -> Self {
        // Both may quote the request, at any length.
        let short = |text: &str| text.chars().take(400).collect::<String>();
        let refusal = Self::new(StatusCode::BAD_REQUEST, short(&format!("{param}: {fault}")));
        Self { param: Some(short(param)), ..refusal }
    }

    pub fn code(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }

    pub fn queue_is_full() -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "the queue is full; try again shortly")
            .code("rate_limit_exceeded")
    }

    pub fn stopping() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping")
    }

    pub fn body(&self) -> Value {
        let kind = match self.status {
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            status if status.is_server_error() => "server_error",
            _ => "invalid_request_error",
        };
        let Self { message, param, code, .. } = self;
        json!({"error": {"message": message, "type": kind, "param": param, "code": code}})
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        if let Error::Input(message) = error {
            return Self::new(StatusCode::BAD_REQUEST, message);
        }
        // The cause may name the operator's files and hosts, which are not the client's business.
        note(&format!("error: {error}"));
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the server failed; its log has the cause")
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        // The request's body may be unread, and then the connection cannot be used again.
        let closing = [(header::CONNECTION, "close")];
        let mut response = (self.status, closing, Json(self.body())).into_response();
        let (name, value) = match self.status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                (header::RETRY_AFTER, "1")
            }
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}
