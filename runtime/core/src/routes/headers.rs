//! What a guest may say about a request beside its route.
//!
//! Invariant: nothing that passes here changes who asks, where the request goes, or its method.

use percent_encoding::percent_decode_str;

use crate::{plan::HttpRequest, text::excerpt, value::Failure};

const MAX_VALUE_BYTES: usize = 1024;

/// `range` and `accept-encoding` are left out on purpose: a reply that is cut or compressed could
/// carry an echoed credential past its removal (P1).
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

pub(super) fn check(headers: &[(String, String)]) -> Result<(), Failure> {
    for (index, (name, value)) in headers.iter().enumerate() {
        let refuse = |reason: &str| {
            let message = format!("the header `{}` {reason}", excerpt(name, 60));
            Err(Failure::new("header-not-allowed", message))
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

/// Web frameworks let a query or form parameter replace the method that the route was checked for.
pub(super) fn refuse_method_override(request: &HttpRequest) -> Result<(), Failure> {
    let content_type =
        request.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("content-type"));
    // A body without a type is often read as a form.
    let is_form = content_type.is_none_or(|(_, kind)| {
        kind.trim().is_empty() || kind.to_ascii_lowercase().contains("x-www-form-urlencoded")
    });
    let form = request.body.iter().filter(|_| is_form).flat_map(|body| body.split('&'));
    let in_form = form
        .filter_map(|pair| pair.split_once('='))
        .map(|(name, _)| percent_decode_str(name).decode_utf8_lossy());
    let in_query = request.query.iter().map(|(name, _)| name.into());
    match in_query.chain(in_form).find(|name| overrides_method(name)) {
        None => Ok(()),
        Some(name) => Err(super::not_allowed(format!(
            "the parameter `{}` would override the method; declare a route with that method instead",
            excerpt(&name, 60)
        ))),
    }
}

/// Only letters count, since PHP reads `.method` as `_method` and others accept `_method[]`.
fn overrides_method(name: &str) -> bool {
    let letters =
        name.bytes().filter(u8::is_ascii_alphabetic).map(|byte| byte.to_ascii_lowercase());
    let spells = |word: &str| letters.clone().eq(word.bytes());
    spells("method") && !name.starts_with(['m', 'M'])
        || ["httpmethod", "xhttpmethod", "xhttpmethodoverride", "xmethodoverride"]
            .into_iter()
            .any(spells)
}
