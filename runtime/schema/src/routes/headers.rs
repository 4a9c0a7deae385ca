//! The headers that a guest may set.
//!
//! Invariant: nothing that passes here changes who asks, where the request goes, or its method.

use writgate_core::{code::Code, text::excerpt, value::Failure};

const MAX_VALUE_BYTES: usize = 1024;

/// `range` and `accept-encoding` are left out on purpose: a reply that is cut or compressed could
/// carry an echoed credential past the search for it (P1).
const ALLOWED: [&str; 20] = [
    "accept",
    "accept-language",
    "cache-control",
    "content-language",
    "content-type",
    "if-match",
    "if-modified-since",
    "if-none-match",
    "if-unmodified-since",
    "prefer",
    "accept-version",
    "api-version",
    "intercom-version",
    "notion-version",
    "odata-version",
    "square-version",
    "stripe-version",
    "x-api-version",
    "x-github-api-version",
    "x-ms-version",
];

pub fn check(headers: &[(String, String)]) -> Result<(), Failure> {
    for (index, (name, value)) in headers.iter().enumerate() {
        let refuse = |reason: &str| {
            let message = format!("the header `{}` {reason}", excerpt(name, 60));
            Err(Failure::new(Code::HeaderNotAllowed, message))
        };
        if !ALLOWED.iter().any(|allowed| name.eq_ignore_ascii_case(allowed)) {
            return refuse(&format!("is not one that a handler may set: {}", ALLOWED.join(", ")));
        }
        if headers.iter().take(index).any(|(earlier, _)| earlier.eq_ignore_ascii_case(name)) {
            return refuse("stands twice; join its values with a comma");
        }
        if value.len() > MAX_VALUE_BYTES || !value.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return refuse(&format!("must be printable ASCII, at most {MAX_VALUE_BYTES} bytes"));
        }
    }
    Ok(())
}
