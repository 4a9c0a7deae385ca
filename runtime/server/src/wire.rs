//! Turns what the gate returns into the API's types and into HTTP responses.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use writgate_api::{ErrorBody, agents::Answer, batches::AnyAnswer};
use writgate_core::{batch::Proposed, code::Code, proposal::State, undo::Undone};
use writgate_gate::{Cause, Gate, Refusal};

/// The answer to an agent that asks how it stands.
pub(crate) async fn checked(gate: &Gate, proposed: &Proposed) -> Result<AnyAnswer, Refusal> {
    Ok(AnyAnswer::of(proposed, &gate.undone(proposed.steps()).await?))
}

/// What is new cannot have been undone, so only a retry costs a read.
pub(crate) async fn undone_before(
    gate: &Gate,
    answer: &writgate_gate::Answer<Proposed>,
) -> Result<Undone, Refusal> {
    match answer.duplicate {
        Some(_) => gate.undone(answer.proposal.steps()).await,
        None => Ok(Undone::new()),
    }
}

/// The answer to a request that proposed something, perhaps for the second time.
pub(crate) fn answer(answer: &writgate_gate::Answer<Proposed>, undone: &Undone) -> AnyAnswer {
    let AnyAnswer { answer: mut told, steps } = AnyAnswer::of(&answer.proposal, undone);
    if let Some(duplicate) = &answer.duplicate {
        (told.duplicate, told.audit_id) =
            (true, duplicate.entry.as_ref().and_then(|entry| entry.id()).or(told.audit_id));
        // A framework that resumes after a person's decision sends its request again, under the same
        // key. To its model this answer is the first news, and must not read as a repeat.
        if !duplicate.has_same_key {
            let preface = "You had already proposed this; here is how that proposal stands. ";
            told.message.insert_str(0, preface);
        }
    }
    AnyAnswer { answer: told, steps }
}

/// The same as a response. Only `executed` is a 200 (P4).
pub(crate) async fn proposed(gate: &Gate, proposed: &writgate_gate::Answer<Proposed>) -> Reply {
    let told = answer(proposed, &undone_before(gate, proposed).await?);
    let status = match told.answer.state {
        State::Executed => StatusCode::OK,
        State::Denied => StatusCode::FORBIDDEN,
        State::Failed => StatusCode::FAILED_DEPENDENCY,
        _ => StatusCode::ACCEPTED,
    };
    Ok((status, Json(told)).into_response())
}

pub(crate) fn error_body(refusal: Refusal) -> ErrorBody {
    let Refusal { code, message, fields, entry, .. } = refusal;
    ErrorBody { code, message, audit_id: entry.and_then(|entry| entry.id()), fields }
}

pub(crate) struct Refused(pub Refusal);

pub(crate) type Reply = Result<Response, Refused>;

impl From<Refusal> for Refused {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let (cause, retry_after, error) = (self.0.cause, self.0.retry_after, error_body(self.0));
        let (status, hint) = match cause {
            Cause::Denied => {
                return (StatusCode::FORBIDDEN, Json(Answer::denied(error))).into_response();
            }
            Cause::Malformed => (StatusCode::BAD_REQUEST, None),
            Cause::Unauthenticated => {
                (StatusCode::UNAUTHORIZED, Some((header::WWW_AUTHENTICATE, "Bearer")))
            }
            Cause::Forbidden => (StatusCode::FORBIDDEN, None),
            Cause::NotFound => (StatusCode::NOT_FOUND, None),
            Cause::Conflict => (StatusCode::CONFLICT, None),
            Cause::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, None),
            Cause::Invalid => (StatusCode::UNPROCESSABLE_ENTITY, None),
            Cause::Busy => (StatusCode::TOO_MANY_REQUESTS, Some((header::RETRY_AFTER, "1"))),
            Cause::Unavailable => {
                (StatusCode::SERVICE_UNAVAILABLE, Some((header::RETRY_AFTER, "5")))
            }
        };
        let mut response = (status, Json(error)).into_response();
        response
            .headers_mut()
            .extend(hint.map(|(name, value)| (name, HeaderValue::from_static(value))));
        if let Some(wait) = retry_after {
            response.headers_mut().insert(header::RETRY_AFTER, wait.as_secs().into());
        }
        response
    }
}

pub(crate) async fn no_such_route() -> Refused {
    let message =
        "This listener has no such route. Agents and people each have a listener of their own.";
    Refusal::new(Cause::NotFound, Code::NoSuchRoute, message).into()
}

pub(crate) async fn wrong_method() -> Response {
    let message = "This route does not take that method. Agents and people each have a listener of their own.";
    let body = error_body(Refusal::new(Cause::NotFound, Code::WrongMethod, message));
    (StatusCode::METHOD_NOT_ALLOWED, Json(body)).into_response()
}

/// See whether the process is up
///
/// It says nothing of the store.
#[utoipa::path(
    get,
    path = "/healthz",
    responses((status = 200, body = Object, description = "It is up.")),
)]
pub(crate) async fn health() -> Response {
    Json(serde_json::json!({ "status": "ok" })).into_response()
}
