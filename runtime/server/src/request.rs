//! Reads the parts of a request, within the stated limits.

use std::{borrow::Cow, time::Duration};

use axum::{
    body::{Body, HttpBody},
    extract::{FromRequestParts, Path, Query},
    http::{HeaderMap, Uri, header::AUTHORIZATION, request::Parts},
};
use http_body_util::BodyExt;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use utoipa::IntoParams;
use writgate_core::{
    batch::AnyId,
    caps::Caps,
    code::Code,
    names::{BatchId, ProposalId},
    text::{describe_serde_error, excerpt},
    time::Period,
    trace::TraceParent,
};
use writgate_gate::{Cause, Credentials, Refusal};
use writgate_schema::{
    is_placeholder,
    json::{self, JsonError},
};

use crate::wire::Refused;

/// The header that names the turn. The agent's harness sets it, so the model cannot start a new turn
/// itself.
const ACTOR: &str = "writgate-actor";
const TURN: &str = "writgate-turn";
const DEFAULT_PAGE: u8 = 50;
const MAX_PAGE: u8 = 200;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// A client that is cut off while it still sends sees a reset in place of the refusal. So this much
/// of a body that is too large is read and dropped, for this long.
const DISCARD: (u64, Duration) = (8 << 20, Duration::from_millis(500));

pub(crate) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, key) = headers.get(AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(key.trim())
}

pub(crate) fn credentials(headers: &HeaderMap) -> Credentials {
    // Harnesses write the token as they write their own, or bare.
    let actor = header_text(headers, ACTOR)
        .map(|value| value.split_whitespace().next_back().unwrap_or_default());
    Credentials { own: bearer(headers).map(Into::into), actor: actor.map(Into::into) }
}

/// A value that is not visible ASCII reads as empty.
pub(crate) fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

pub(crate) fn turn(headers: &HeaderMap) -> Option<Cow<'_, str>> {
    headers.get(TURN).map(|turn| String::from_utf8_lossy(turn.as_bytes()))
}

/// A malformed one counts as none: a mistake in tracing must not cost an agent its request.
pub(crate) fn traceparent(headers: &HeaderMap) -> Option<TraceParent> {
    headers.get("traceparent")?.to_str().ok()?.parse().ok()
}

/// The proposal that a path names.
#[derive(IntoParams)]
#[into_params(names("id"), parameter_in = Path)]
pub(crate) struct Id(#[param(value_type = String, format = "uuid")] pub ProposalId);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refused> {
        let text = Path::<String>::from_request_parts(parts, state).await;
        Ok(Self(proposal_id(&text.map(|Path(text)| text).unwrap_or_default())?))
    }
}

#[derive(IntoParams)]
#[into_params(names("id"), parameter_in = Path)]
pub(crate) struct IdOfBatch(#[param(value_type = String, format = "uuid")] pub BatchId);

impl<S: Send + Sync> FromRequestParts<S> for IdOfBatch {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refused> {
        let text = Path::<String>::from_request_parts(parts, state).await;
        Ok(Self(batch_id(&text.map(|Path(text)| text).unwrap_or_default())?))
    }
}

pub(crate) fn batch_id(text: &str) -> Result<BatchId, Refusal> {
    text.parse().map_err(|error| {
        Refusal::new(Cause::NotFound, Code::NotFound, format!("There is no such batch: {error}."))
    })
}

pub(crate) fn any_id(text: &str) -> Result<AnyId, Refusal> {
    text.parse().map(AnyId::Batch).or_else(|_| proposal_id(text).map(AnyId::Proposal))
}

pub(crate) fn proposal_id(text: &str) -> Result<ProposalId, Refusal> {
    if text.parse::<BatchId>().is_ok() {
        let message = "That is a batch's id, which belongs under /v1/batches. Each of its steps has a proposal's id.";
        return Err(Refusal::new(Cause::NotFound, Code::NotFound, message));
    }
    text.parse().map_err(|error| {
        Refusal::new(
            Cause::NotFound,
            Code::NotFound,
            format!("There is no such proposal: {error}."),
        )
    })
}

pub(crate) fn query<T: DeserializeOwned>(uri: &Uri) -> Result<T, Refusal> {
    Query::try_from_uri(uri).map(|Query(query)| query).map_err(|error| {
        Refusal::new(Cause::Malformed, Code::BadQuery, describe_serde_error(&error.body_text()))
    })
}

/// How many proposals a page of a list has.
pub(crate) fn page_size(limit: Option<usize>) -> Result<u8, Refusal> {
    let Some(limit) = limit else { return Ok(DEFAULT_PAGE) };
    u8::try_from(limit).ok().filter(|size| (1..=MAX_PAGE).contains(size)).ok_or_else(|| {
        let message = format!(
            "`limit` is {limit}. It must be from 1 to {MAX_PAGE}; `before` gives further pages."
        );
        Refusal::new(Cause::Invalid, Code::InvalidLimit, message)
    })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Waiting {
    /// Seconds to wait, up to the cap `wait`, which is 50 by default.
    #[param(value_type = Option<f64>, minimum = 0)]
    wait: Option<String>,
}

pub(crate) fn wait(uri: &Uri, caps: &Caps) -> Result<Duration, Refusal> {
    let text = query::<Waiting>(uri)?.wait.unwrap_or_default();
    parse_wait("wait", &text, caps).map(Option::unwrap_or_default)
}

/// Takes seconds, or a number with a unit. A placeholder, such as an empty text, counts as not given.
pub(crate) fn parse_wait(
    field: &str,
    text: &str,
    caps: &Caps,
) -> Result<Option<Duration>, Refusal> {
    if is_placeholder(text) {
        return Ok(None);
    }
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    match seconds.or_else(|| text.parse().ok().map(|Period(period)| period)) {
        Some(wait) if wait <= caps.wait.0 => Ok(Some(wait)),
        _ => {
            let (sent, max) = (excerpt(text, 40), caps.wait.0.as_secs_f64());
            let message = format!(
                "`{field}` is `{sent}`. It must be a number of seconds from 0 to {max} (`caps.wait`)."
            );
            Err(Refusal::new(Cause::Invalid, Code::InvalidWait, message))
        }
    }
}

pub(crate) fn too_large(caps: &Caps) -> Refusal {
    let max = caps.request_bytes;
    let message = format!("The request is larger than the limit of {max} bytes (`request_bytes`).");
    Refusal::new(Cause::TooLarge, Code::RequestTooLarge, message)
}

/// A body with these fields and no others. An empty one is `{}`.
pub(crate) async fn typed_body<T: DeserializeOwned>(body: Body, caps: &Caps) -> Result<T, Refusal> {
    typed(&bytes(body, caps).await?, caps)
}

pub(crate) fn typed<T: DeserializeOwned>(bytes: &[u8], caps: &Caps) -> Result<T, Refusal> {
    let value = parse_json(if bytes.is_empty() { b"{}" } else { bytes }, caps)?;
    if !value.is_object() {
        return Err(Refusal::new(
            Cause::Malformed,
            Code::NotAnObject,
            "The request must be a JSON object.",
        ));
    }
    T::deserialize(value).map_err(|error| {
        Refusal::new(Cause::Invalid, Code::InvalidRequest, describe_serde_error(&error.to_string()))
    })
}

/// The fields in which a broken last character is forgiven: programs truncate them, and none is sent
/// to a target.
fn is_prose(field: &str) -> bool {
    ["reason", "source", "note"].iter().any(|prose| field.eq_ignore_ascii_case(prose))
}

/// Ignores `Content-Type`, since `curl -d` labels JSON as a form.
pub(crate) fn parse_json(bytes: &[u8], caps: &Caps) -> Result<Value, Refusal> {
    json::parse_with_prose(bytes, caps.nesting, is_prose).map_err(|error| {
        let (cause, cap) = match error {
            JsonError::DuplicateKey(_) => (Cause::Invalid, ""),
            JsonError::Malformed(_) => (Cause::Malformed, ""),
            JsonError::TooDeep(_) => (Cause::Malformed, " (`nesting`)"),
        };
        Refusal::new(cause, error.code(), format!("In the request, {error}{cap}."))
    })
}

pub(crate) async fn bytes(mut body: Body, caps: &Caps) -> Result<Vec<u8>, Refusal> {
    let max = caps.request_bytes;
    let read = async {
        let mut bytes = Vec::new();
        while body.size_hint().lower().saturating_add(bytes.len() as u64) <= max as u64 {
            let Some(frame) = body.frame().await else { return Ok(Some(bytes)) };
            bytes.extend_from_slice(frame?.data_ref().map_or(&[], |data| data));
        }
        Ok::<_, axum::Error>(None)
    };
    match tokio::time::timeout(BODY_TIMEOUT, read).await {
        Ok(Ok(Some(bytes))) => Ok(bytes),
        Ok(Ok(None)) => {
            if body.size_hint().lower() <= DISCARD.0 {
                let discard = async { while let Some(Ok(_)) = body.frame().await {} };
                let _ = tokio::time::timeout(DISCARD.1, discard).await;
            }
            Err(too_large(caps))
        }
        Ok(Err(_)) | Err(_) => {
            let message =
                format!("The request's body did not arrive whole within {}.", Period(BODY_TIMEOUT));
            Err(Refusal::new(Cause::Malformed, Code::IncompleteRequest, message))
        }
    }
}
