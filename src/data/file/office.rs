//! Office files, and what the user is told of one that cannot be read.

use anydoc::ConvertError;

use crate::util::panics;

/// Whether a file starts as a ZIP archive does, or as the older container that also wraps encrypted
/// files.
pub(super) fn is_office_file(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04") || head.starts_with(b"\xd0\xcf\x11\xe0")
}

/// Runs a call into the office library. The error is the cause, in words.
pub(crate) fn convert<T>(call: impl FnOnce() -> Result<T, ConvertError>) -> Result<T, String> {
    let outcome = panics::caught(call).ok_or("it is damaged")?;
    outcome.map_err(|error| match error {
        ConvertError::Encrypted => "it is encrypted; save a copy without the password".to_owned(),
        ConvertError::ResourceLimit { limit, .. } => {
            let limit = match limit {
                "max_entry_bytes" => "128 MiB for one part",
                "max_total_bytes" => "512 MiB",
                "max_xml_nodes" => "2 million XML nodes",
                other => other,
            };
            format!("it unpacks past the limit of {limit}; split it, or save it as CSV or text")
        }
        other => format!("it is damaged, or not what its name says ({other})"),
    })
}
