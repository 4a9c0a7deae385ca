//! What the host knows of GraphQL: which documents only read, and which replies are errors.
//!
//! Invariant (P4): a 2xx that carries GraphQL errors is no success. Nothing has to be declared for
//! that, so no author can forget it.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;
use writgate_core::{
    code::Code,
    plan::{Body, Fate, HttpReply, HttpRequest},
    text::{excerpt, fixed_regex},
    value::Failure,
};

const EXCERPT_CHARS: usize = 300;

/// Names, variables, punctuation and unclosed strings, each with how many brackets are open around it.
fn tokens(document: &str) -> impl Iterator<Item = (&str, isize)> {
    // A string that does not close matches too, or each of its quotes would start a search to the end.
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        fixed_regex(
            r#"#[^\r\n]*|"""(?s:\\"""|.)*?(?:"""|\z)|"(?:[^"\\\r\n]|\\.)*"?|\$?[_A-Za-z][_0-9A-Za-z]*|[^\s,\x{feff}]"#,
        )
    });
    let tokens = TOKEN.find_iter(document).map(|token| token.as_str());
    let is_string = |it: &str| it.strip_prefix('"').is_some_and(|rest| rest.ends_with('"'));
    let tokens = tokens.filter(move |it| !it.starts_with('#') && !is_string(it));
    tokens.scan(0, |depth, token| {
        *depth -= isize::from(matches!(token, "}" | ")" | "]"));
        let outside = *depth;
        *depth += isize::from(matches!(token, "{" | "(" | "["));
        Some((token, outside))
    })
}

/// Whether the text defines a mutation or a subscription, and does not just have that word in it.
pub(crate) fn holds_write(text: &str) -> bool {
    let outer: Vec<_> = tokens(text).filter(|(_, depth)| *depth <= 0).map(|(it, _)| it).collect();
    let ends =
        std::iter::once(0).chain((1..).zip(&outer).filter(|(_, it)| **it == "}").map(|it| it.0));
    ends.filter_map(|start| outer.get(start..)).any(|definition| {
        matches!(
            definition,
            ["mutation" | "subscription", "{" | "(" | "@", ..]
                | ["mutation" | "subscription", _, "{" | "(" | "@", ..]
        )
    })
}

/// The variables of a document that is one query, with any fragments.
pub(crate) fn variables_of_query(document: &str) -> Result<Vec<String>, &'static str> {
    const MALFORMED: &str = "is not a GraphQL query: its brackets or quotes do not close";
    let (mut queries, mut variables, mut is_between) = (0, Vec::new(), true);
    for (token, depth) in tokens(document) {
        match (token, depth) {
            _ if depth < 0 || token.starts_with('"') => return Err(MALFORMED),
            ("mutation" | "subscription", 0) => {
                return Err("holds a mutation or a subscription, and a document may only read");
            }
            ("query" | "{", 0) if is_between => queries += 1,
            ("fragment", 0) => {}
            (_, 0) if is_between => return Err("must hold only a query and its fragments"),
            _ => variables.extend(token.strip_prefix('$').map(String::from)),
        }
        is_between = (token, depth) == ("}", 0);
    }
    variables.sort();
    variables.dedup();
    match queries {
        _ if !is_between => Err(MALFORMED),
        1 => Ok(variables),
        _ => Err("must hold exactly one query"),
    }
}

/// Whether the request carries a mutation, in any of the ways in which servers take one.
pub(crate) fn is_mutation(request: &HttpRequest) -> bool {
    let in_json = |bytes: &[u8]| {
        let has = |one: &Json| one["query"].as_str().is_some_and(holds_write);
        serde_json::from_slice(bytes).is_ok_and(|json: Json| match &json {
            Json::Array(batch) => batch.iter().any(has),
            one => has(one),
        })
    };
    let in_body = match &request.body {
        None => false,
        Some(Body::Parts { parts, .. }) => {
            parts.iter().any(|part| part.name == "operations" && in_json(part.data.bytes()))
        }
        Some(Body::Whole(data)) => {
            let text = data.text().unwrap_or_default();
            let is_bare = request.header("content-type").is_some_and(|it| it.contains("/graphql"));
            is_bare && holds_write(text)
                || text.contains("\"query\"") && text.contains("mutation") && in_json(data.bytes())
        }
    };
    in_body || request.query.iter().any(|(name, text)| name == "query" && holds_write(text))
}

/// What a 2xx reply says in GraphQL's terms.
enum Answer {
    Data,
    /// `has_begun` unless `data` is left out, by which a server says that it ran nothing.
    Errors {
        words: String,
        has_begun: bool,
    },
    Other,
}

impl Answer {
    /// Unless the request `is_graphql`, errors count only in a reply with no other key than GraphQL's.
    fn of(reply: &HttpReply, is_graphql: bool) -> Self {
        if !is_graphql && !String::from_utf8_lossy(&reply.body).contains("\"errors\"") {
            return Self::Other;
        }
        let body = reply.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&reply.body);
        let batch = match serde_json::from_slice(body) {
            Ok(Json::Array(batch)) => batch,
            Ok(one) => vec![one],
            Err(_) => return Self::Other,
        };
        let has_only_its_keys = |one: &&Json| {
            let mut keys = one.as_object().into_iter().flat_map(|members| members.keys());
            keys.all(|key| ["data", "errors", "extensions"].contains(&key.as_str()))
        };
        let mut counted = batch.iter().filter(|one| is_graphql || has_only_its_keys(one));
        let error = counted.find_map(|one| match &one["errors"] {
            Json::Array(errors) => errors.first(),
            Json::Null => None,
            other => is_graphql.then_some(other),
        });
        match error {
            Some(error) => {
                let words = error["message"].as_str().map_or_else(|| error.to_string(), Into::into);
                let has_begun = batch.iter().any(|one| one.get("data").is_some());
                Self::Errors { words: excerpt(&words, EXCERPT_CHARS), has_begun }
            }
            None if !batch.is_empty() && batch.iter().all(|one| one["data"].is_object()) => {
                Self::Data
            }
            None => Self::Other,
        }
    }
}

fn errors(status: u16, words: &str) -> Failure {
    let message = format!("the target answered HTTP {status} with an error: {words}");
    Failure::new(Code::GraphqlError, message)
}

fn no_data() -> Failure {
    Failure::new(Code::GraphqlError, "the target's reply has no GraphQL `data` that can be read")
}

/// What became of a write, where its status alone says `fate`. `reply` is `None` if it was not read.
pub fn fate(fate: Fate, request: &HttpRequest, reply: Option<&HttpReply>) -> Fate {
    if fate.failure().is_some() {
        return fate;
    }
    let is_graphql = is_mutation(request);
    match reply.map(|reply| (reply.status, Answer::of(reply, is_graphql))) {
        // A mutation can fail after it has had an effect, even one that is still on its way.
        Some((status, Answer::Errors { words, has_begun })) if has_begun || status == 202 => {
            Fate::Unknown(errors(status, &words))
        }
        Some((status, Answer::Errors { words, .. })) => Fate::Declined(errors(status, &words)),
        Some((_, Answer::Other)) | None if is_graphql => Fate::Unknown(no_data()),
        _ => fate,
    }
}

/// Keeps a 2xx with errors from the handler, which could take the `null` beside them for "not there".
pub(crate) fn read(reply: HttpReply, is_graphql: bool) -> Result<HttpReply, Failure> {
    if !(200..300).contains(&reply.status) {
        return Ok(reply);
    }
    match Answer::of(&reply, is_graphql) {
        Answer::Errors { words, .. } => Err(errors(reply.status, &words)),
        Answer::Other if is_graphql => Err(no_data()),
        Answer::Data | Answer::Other => Ok(reply),
    }
}
