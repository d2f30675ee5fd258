//! A server's address, as users type it and as we may show it.

use crate::{Error, Result};

const CHAT_ROUTE: &str = "/chat/completions";
const AZURE_DEPLOYMENTS: &str = "/openai/deployments/";
/// A shorter value in a query is a version or a switch, and hiding it would garble messages.
const SHORTEST_KEY: usize = 4;

/// It has no `Debug`, because its URLs may hold credentials.
pub(super) struct Address {
    pub chat: String,
    pub models: String,
    /// Without the user, the password and the query.
    pub shown: String,
    /// What `shown` leaves out.
    pub secrets: Vec<String>,
}

impl Address {
    pub fn parse(typed: &str) -> Result<Self> {
        let malformed = || {
            Error::Input(
                "--endpoint needs an address such as http://localhost:8000/v1, in which any \
                 password is percent-encoded"
                    .to_owned(),
            )
        };
        let scheme = if typed.contains("://") { "" } else { "http://" };
        let parsed = ureq::get(&format!("{scheme}{}", typed.trim())).request_url();
        let mut url = parsed.map_err(|_| malformed())?.as_url().clone();
        // A password with a bare / ? or # in it ends up after the host, where it would be shown.
        let after_host = [Some(url.path()), url.query(), url.fragment()];
        if !["http", "https"].contains(&url.scheme())
            || after_host.iter().flatten().any(|part| part.contains('@'))
        {
            return Err(malformed());
        }
        let root = api_root(url.path());
        let mut secrets: Vec<String> = url.query_pairs().map(|it| it.1.into_owned()).collect();
        let as_sent = url.query().into_iter().flat_map(|query| query.split('&'));
        secrets.extend(as_sent.filter_map(|pair| Some(pair.split_once('=')?.1.to_owned())));
        secrets.retain(|value| value.len() >= SHORTEST_KEY);
        secrets.push(url.password().unwrap_or(url.username()).to_owned());
        let shown = format!("{}{root}", url.origin().ascii_serialization());
        let [chat, models] = [CHAT_ROUTE, "/models"].map(|route| {
            url.set_path(&format!("{root}{route}"));
            url.to_string()
        });
        Ok(Self { chat, models, shown, secrets })
    }

    /// The model that the address of an Azure deployment names.
    pub fn deployment(&self) -> Option<&str> {
        Some(self.shown.split_once(AZURE_DEPLOYMENTS)?.1)
    }
}

/// The path that the routes hang from.
fn api_root(path: &str) -> String {
    let path = path.trim_end_matches('/');
    let is_version = |part: &str| {
        part.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    match path.strip_suffix(CHAT_ROUTE).or(path.strip_suffix("/models")) {
        Some(root) => root.to_owned(),
        None if path.split('/').any(is_version) || path.contains(AZURE_DEPLOYMENTS) => {
            path.to_owned()
        }
        None => format!("{path}/v1"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_reaches_the_chat_route() {
        for (typed, root) in [
            ("localhost:8000", "http://localhost:8000/v1"),
            (" http://localhost:8000/ ", "http://localhost:8000/v1"),
            ("http://localhost:8000/v1/", "http://localhost:8000/v1"),
            ("http://localhost:8000/v1/chat/completions", "http://localhost:8000/v1"),
            ("https://localhost/team/llm", "https://localhost/team/llm/v1"),
            ("https://localhost/v1beta/openai/", "https://localhost/v1beta/openai"),
            ("https://localhost/api/chat/completions", "https://localhost/api"),
        ] {
            let Address { chat, models, shown, .. } = Address::parse(typed).unwrap();
            assert_eq!([chat, models], [CHAT_ROUTE, "/models"].map(|it| format!("{root}{it}")));
            assert_eq!(shown, root);
        }
    }

    #[test]
    fn credentials_are_sent_and_never_shown() {
        let address = Address::parse("https://me:hush@localhost?key=hush").unwrap();
        assert_eq!(address.chat, "https://me:hush@localhost/v1/chat/completions?key=hush");
        assert_eq!(address.shown, "https://localhost/v1");
        let secrets = Address::parse("localhost?v=1&key=a%2Fbcd").unwrap().secrets;
        assert_eq!(secrets, ["a/bcd", "a%2Fbcd", ""]);
        for typed in ["ftp://me:hush@localhost", "http://me:1/hush@localhost", "me:hush@", ""] {
            assert!(!Address::parse(typed).err().unwrap().to_string().contains("hush"));
        }
    }
}
