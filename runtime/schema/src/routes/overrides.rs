//! Finds the parameters with which web frameworks let a request replace its method.
//!
//! Invariant (P2): a body is searched in every form in which a target might read it, and without
//! being parsed, since targets also read bodies that a strict parser refuses.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;
use writgate_core::{
    plan::{Body, HttpRequest},
    text::fixed_regex,
};

/// The parameters' names, reduced to their letters.
const NAMES: [&str; 5] = [
    "xhttpmethod",
    "methodoverride",
    "xmethodoverride",
    "httpmethodoverride",
    "xhttpmethodoverride",
];

pub(super) struct Override {
    pub name: String,
    /// Empty where it is not a plain text.
    pub method: String,
}

pub(super) fn of(request: &HttpRequest) -> Vec<Override> {
    let kind = request.header("content-type").unwrap_or_default().trim().to_ascii_lowercase();
    let bytes = request.body.as_ref().map(Body::bytes).unwrap_or_default();
    let body = String::from_utf8_lossy(&bytes);
    let mut found = in_request(&request.query, &kind, &body);
    // Some parsers detect UTF-16 and UTF-32, in which ASCII stands between zero bytes.
    if body.contains('\0') {
        found.extend(in_request(&[], &kind, &body.replace(['\0', '\u{FFFD}'], "")));
    }
    found
}

fn in_request(query: &[(String, String)], kind: &str, body: &str) -> Vec<Override> {
    let is_multipart = kind.contains("multipart/");
    // A body without a type, or without the boundary that its type needs, is often read as a form.
    let is_form = kind.is_empty()
        || kind.contains("x-www-form-urlencoded")
        || is_multipart && !kind.contains("boundary=");

    let query = query.iter().cloned();
    let form = is_form.then(|| form_fields(body)).into_iter().flatten();
    let parts = is_multipart.then(|| multipart_fields(body)).into_iter().flatten();
    let parameters = query.chain(form).chain(parts).filter(|(name, _)| overrides_method(name));
    // In JSON, `httpMethod` is an ordinary field of webhooks, probes and scheduled jobs.
    let is_ordinary = |name: &str| name.starts_with(['h', 'H']) && letters(name) == "httpmethod";
    let members = json_members(body).into_iter();
    let members = members.filter(|(name, _)| overrides_method(name) && !is_ordinary(name));
    parameters.chain(members).map(|(name, method)| Override { name, method }).collect()
}

/// Only letters count, since PHP reads `.method` as `_method` and others accept `_method[0]`.
fn letters(name: &str) -> String {
    let name = name.trim_start_matches('[').split(['[', '\0']).next().unwrap_or_default();
    name.chars().filter(char::is_ascii_alphabetic).map(|c| c.to_ascii_lowercase()).collect()
}

fn overrides_method(name: &str) -> bool {
    match letters(name).as_str() {
        "method" => !name.starts_with(['m', 'M']),
        "httpmethod" => true,
        other => NAMES.contains(&other),
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Older frameworks also split at `;`.
fn form_fields(body: &str) -> impl Iterator<Item = (String, String)> {
    let pairs = body.split(['&', ';']).filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| (decoded(name), decoded(value)))
}

/// Each name that a part's headers give it, with the part's first line.
fn multipart_fields(body: &str) -> impl Iterator<Item = (String, String)> {
    static HEADERS: LazyLock<Regex> = LazyLock::new(|| {
        fixed_regex(r"(?is)(content-(?:disposition|id)\s*:.*?)(?:\r?\n\r?\n([^\r\n]*)|\z)")
    });
    // Rack names a part by its `Content-ID` where it has no `name`.
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        fixed_regex(
            r#"(?i)(?:\bname\*?\s*=\s*(?:[\w-]+'[\w-]*')?|content-id\s*:)\s*"?([^";\r\n]*)"#,
        )
    });
    HEADERS.captures_iter(body).flat_map(|part| {
        let [headers, value] = [1, 2].map(|at| part.get(at).map_or("", |found| found.as_str()));
        NAME.captures_iter(headers).map(move |name| (decoded(&name[1]), value.to_owned()))
    })
}

/// The members of the outermost object, unless none can name a method. Deeper ones are data.
fn json_members(body: &str) -> Vec<(String, String)> {
    // A string that does not close matches too, or each of its quotes would start a search to the end.
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        fixed_regex(r#"(?s)("(?:[^"\\]|\\.)*"?)(\s*:\s*("(?:[^"\\]|\\.)*"?)?)?|[\[\]{}]"#)
    });
    // Without an escape, the letters of each name stand in the body as they are. Most have no such name.
    let all_letters = || String::from_iter(body.chars().filter(char::is_ascii_alphabetic));
    let may_have_one = body.contains('\\') || all_letters().to_ascii_lowercase().contains("method");
    if !may_have_one || !body.trim_start_matches('\u{FEFF}').trim_start().starts_with('{') {
        return Vec::new();
    }
    let text = |literal: Option<regex::Match>| {
        literal.and_then(|literal| serde_json::from_str(literal.as_str()).ok()).unwrap_or_default()
    };
    let (mut depth, mut members) = (0_usize, Vec::new());
    for token in TOKEN.captures_iter(body) {
        match &token[0] {
            "{" | "[" => depth += 1,
            "}" | "]" => depth = depth.saturating_sub(1),
            _ if depth == 1 && token.get(2).is_some() => {
                members.push((text(token.get(1)), text(token.get(3))));
            }
            _ => {}
        }
    }
    members
}
