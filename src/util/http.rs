//! What the clients of the model hub, of model servers and of retrieval servers share.

use std::error::Error as _;
use std::io::{self, Read};
use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Whether a key can stand in a header. The client would quote one that it rejects.
pub(crate) fn fits_a_header(key: &str) -> bool {
    key.bytes().all(|byte| byte.is_ascii_graphic())
}

/// Why a request failed. The error's own text begins with the URL, which may hold a password.
pub(crate) fn cause(error: &ureq::Error) -> String {
    match error {
        ureq::Error::Status(status, _) => format!("status {status}"),
        ureq::Error::Transport(fault) => {
            fault.source().map_or(fault.kind().to_string(), ToString::to_string)
        }
    }
}

/// `None` when the body is past the limit.
pub(crate) fn body_within(response: ureq::Response, mib: u64) -> io::Result<Option<Vec<u8>>> {
    let (limit, mut bytes) = (mib << 20, Vec::new());
    response.into_reader().take(limit + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() as u64 <= limit).then_some(bytes))
}

/// Whether a name that is no folder may be an address with credentials, which is never quoted.
pub(crate) fn may_hold_secret(name: &str) -> bool {
    let path = std::path::Path::new(name);
    name.contains(['@', '?', '#']) && !path.is_absolute() && !path.exists()
}

/// Whether the same request may succeed later.
pub(crate) fn may_pass(status: u16) -> bool {
    matches!(status, 408 | 429 | 500..)
}

/// How long the server asks to be left alone.
pub(crate) fn asked_pause(response: &ureq::Response) -> Option<Duration> {
    // The hub says when its limit is renewed, as in `"resolvers";r=0;t=55`.
    let renewal = response.header("ratelimit").and_then(|it| it.split_once(";r=0;t="));
    retry_after(response.header("retry-after").or(renewal.map(|(_, seconds)| seconds))?)
}

/// The header holds seconds or a date.
fn retry_after(header: &str) -> Option<Duration> {
    let until = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header).ok()?;
        Some(date.duration_since(jiff::Timestamp::now()).as_secs_f64())
    };
    Duration::try_from_secs_f64(header.trim().parse().ok().or_else(until)?).ok()
}

/// The wait after so many failed attempts.
pub(crate) fn pause(failures: u32, asked: Option<Duration>) -> Duration {
    let doubled = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(failures - 1));
    asked.unwrap_or(doubled).min(LONGEST_PAUSE)
}

/// Whether `NO_PROXY` lists this address. Our HTTP client reads the other proxy variables only.
pub(crate) fn bypasses_proxy(url: &str) -> bool {
    let list = std::env::var("no_proxy").or_else(|_| std::env::var("NO_PROXY"));
    list.is_ok_and(|list| is_listed(url, &list))
}

/// An entry is `*`, or a host with any port. It covers the host's subdomains too.
fn is_listed(url: &str, list: &str) -> bool {
    let Ok(url) = ureq::get(url).request_url() else { return false };
    let port = url.as_url().port_or_known_default().unwrap_or(0);
    let names = [url.host().trim_matches(['[', ']']).to_owned(), format!("{}:{port}", url.host())];
    list.to_lowercase().split(',').map(str::trim).any(|entry| {
        let domain = format!(".{}", entry.trim_start_matches(['*', '.']));
        entry == "*" || names.iter().any(|name| format!(".{name}").ends_with(&domain))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_or_follow_the_server_up_to_a_cap() {
        for (failures, header, seconds) in [
            (1, "server: x", 0.5),
            (3, "retry-after: soon", 2.0),
            (100, "retry-after: -1", 60.0),
            (1, "retry-after: 7", 7.0),
            (4, "retry-after: 0", 0.0),
            (1, "retry-after: 86400", 60.0),
            (1, "retry-after: Fri, 31 Dec 2100 23:59:59 GMT", 60.0),
            (2, "retry-after: Fri, 31 Dec 1999 23:59:59 GMT", 1.0),
            (1, "ratelimit: \"resolvers\";r=0;t=55", 55.0),
            (1, "ratelimit: \"resolvers\";r=10;t=55", 0.5),
        ] {
            let response = format!("HTTP/1.1 429 -\r\n{header}\r\n\r\n").parse().unwrap();
            assert_eq!(pause(failures, asked_pause(&response)).as_secs_f64(), seconds, "{header}");
        }
    }

    #[test]
    fn no_proxy_lists_hosts_with_their_subdomains() {
        for list in ["*", "a, Example.org", ".example.org", "*.example.org", "hub.example.org:443"]
        {
            assert!(is_listed("https://hub.example.org/x", list), "{list}");
        }
        for list in ["", ",", "ample.org", "example", "hub.example.org:80"] {
            assert!(!is_listed("https://hub.example.org/x", list), "{list}");
        }
        assert!(is_listed("http://[::1]:8000", "localhost,::1"));
    }
}
