//! Who may use the API.

use std::net::IpAddr;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use sha2::{Digest, Sha256};

use super::refusal::Refusal;
use crate::{Error, Result};

/// Only the key's digest is kept, so it cannot be printed, and comparing tells nothing of its length.
pub(crate) struct ApiKey([u8; 32]);

impl ApiKey {
    /// An empty key is refused, because it is usually a variable that was meant to be set.
    pub fn new(key: &str) -> Result<Self> {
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

pub(super) enum Access {
    Key(ApiKey),
    /// On loopback with no key. A web site that points its own name at loopback must not get in.
    Local,
    Open,
}

impl Access {
    pub fn check(&self, headers: &HeaderMap) -> std::result::Result<(), Refusal> {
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
