//! Errors in OpenAI's shape.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::Error;
use crate::util::console::note;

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
