//! The agents' routes for batches, and for asking that a write be undone.

use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    extract::State,
    http::{HeaderMap, Uri},
    response::IntoResponse,
};
use writgate_api::{
    ErrorBody,
    batches::{AnyAnswer, BatchAnswer, BatchSubmission, Undoing},
};
use writgate_core::{batch::AnyId, identity::Agent};
use writgate_gate::{Asker, Gate, UndoRequest};

use crate::{
    agent_body,
    caller::Caller,
    request::{self, Id, IdOfBatch, Waiting},
    wire::{self, Reply},
};

/// Propose several writes as one batch
///
/// All are judged before any is sent, and people decide on them together. `wait` returns early
/// when the batch needs a person.
#[utoipa::path(
    post,
    path = "/v1/batches",
    params(
        Waiting,
        ("Writgate-Turn" = Option<String>, Header, description = "The agent's turn, set by its harness. It wins over `turn`."),
    ),
    request_body = BatchSubmission,
    responses(
        (status = 200, body = BatchAnswer, description = "`executed`: every step happened, and a read shows it."),
        (status = 202, body = BatchAnswer, description = "No outcome yet, `accepted`, or `unconfirmed`, as when only some steps happened. Do not repeat it."),
        (status = 403, body = AnyAnswer, description = "`denied`: nothing was sent. It has no `steps` if an action is unknown."),
        (status = 424, body = BatchAnswer, description = "`failed`: its first step was sent, and nothing changed."),
        (status = 400, body = ErrorBody, description = "The body is not a JSON object, or the query is malformed."),
        (status = 409, body = ErrorBody, description = "The `idempotency_key` belongs to other content, or a step repeats an earlier proposal."),
        (status = 413, body = ErrorBody, description = "The body is larger than `request_bytes`."),
        (status = 422, body = ErrorBody, description = "`fields` names what is wrong, with its step and its bound."),
        (status = 429, body = ErrorBody, description = "The agent is at a cap; see `Retry-After`."),
    ),
)]
pub(crate) async fn propose_batch(
    State(gate): State<Arc<Gate>>,
    Caller(agent): Caller,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Reply {
    let (body, _room, wait) = agent_body::read_proposal(&gate, &agent.name, &uri, body).await?;
    let (turn, parent) = (request::turn(&headers), request::traceparent(&headers));
    let answer = gate.propose_batch(agent, body, turn.as_deref(), parent, wait).await?;
    wire::proposed(&gate, &answer.into_any()).await
}

/// Check one of your batches
///
/// `wait` returns when the batch is final, or has come to rest in another state.
#[utoipa::path(
    get,
    path = "/v1/batches/{id}",
    params(IdOfBatch, Waiting),
    responses(
        (status = 200, body = BatchAnswer, description = "In every state: read `state`."),
        (status = 400, body = ErrorBody, description = "The query is malformed."),
        (status = 404, body = ErrorBody, description = "There is no such batch, or it is another agent's."),
        (status = 422, body = ErrorBody, description = "`wait` is out of range."),
        (status = 429, body = ErrorBody, description = "Too many of the agent's requests are waiting."),
    ),
)]
pub(crate) async fn check_batch(
    State(gate): State<Arc<Gate>>,
    Caller(agent): Caller,
    id: IdOfBatch,
    uri: Uri,
) -> Reply {
    let wait = request::wait(&uri, &gate.setup().caps)?;
    let batch = gate.check_batch(&agent, id.0, wait).await?;
    Ok(Json(wire::checked(&gate, &batch.into()).await?).into_response())
}

/// Withdraw one of your pending batches
#[utoipa::path(
    delete,
    path = "/v1/batches/{id}",
    params(IdOfBatch),
    responses(
        (status = 200, body = BatchAnswer, description = "It is `denied`, with the code `withdrawn`."),
        (status = 404, body = ErrorBody, description = "There is no such batch, or it is another agent's."),
        (status = 409, body = ErrorBody, description = "It is not pending."),
    ),
)]
pub(crate) async fn withdraw_batch(
    State(gate): State<Arc<Gate>>,
    Caller(agent): Caller,
    id: IdOfBatch,
) -> Reply {
    Ok(Json(BatchAnswer::of(&gate.withdraw_batch(&agent, id.0).await?)).into_response())
}

/// Ask that one of your executed writes be undone
///
/// The undo is a new proposal, which always waits for a person.
#[utoipa::path(
    post,
    path = "/v1/proposals/{id}/undo",
    params(Id, Waiting),
    request_body = Option<Undoing>,
    responses(
        (status = 202, body = AnyAnswer, description = "It is being planned, or waits for a person."),
        (status = 200, body = AnyAnswer, description = "It repeats an undo that is `executed`."),
        (status = 403, body = AnyAnswer, description = "`denied`, as when the target has changed since."),
        (status = 424, body = AnyAnswer, description = "It repeats an undo that has `failed`."),
        (status = 400, body = ErrorBody, description = "The request is malformed."),
        (status = 404, body = ErrorBody, description = "There is no such proposal, or it is another agent's."),
        (status = 409, body = ErrorBody, description = "It cannot be undone."),
        (status = 413, body = ErrorBody, description = "The body is larger than `request_bytes`."),
        (status = 422, body = ErrorBody, description = "A field or a parameter is wrong."),
        (status = 429, body = ErrorBody, description = "The agent is at a cap; see `Retry-After`."),
    ),
)]
pub(crate) async fn undo(
    State(gate): State<Arc<Gate>>,
    Caller(agent): Caller,
    id: Id,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Reply {
    ask_to_undo(&gate, &agent, id.0.into(), &uri, &headers, body).await
}

/// Ask that one of your batches be undone
///
/// The undo is a new batch of the steps that were executed, the last first. It always waits for a person.
#[utoipa::path(
    post,
    path = "/v1/batches/{id}/undo",
    params(IdOfBatch, Waiting),
    request_body = Option<Undoing>,
    responses(
        (status = 202, body = BatchAnswer, description = "It is being planned, or waits for a person."),
        (status = 200, body = BatchAnswer, description = "It repeats an undo that is `executed`."),
        (status = 403, body = BatchAnswer, description = "`denied`, as when a target has changed since."),
        (status = 424, body = BatchAnswer, description = "It repeats an undo that has `failed`."),
        (status = 400, body = ErrorBody, description = "The request is malformed."),
        (status = 404, body = ErrorBody, description = "There is no such batch, or it is another agent's."),
        (status = 409, body = ErrorBody, description = "It cannot be undone."),
        (status = 413, body = ErrorBody, description = "The body is larger than `request_bytes`."),
        (status = 422, body = ErrorBody, description = "A field or a parameter is wrong."),
        (status = 429, body = ErrorBody, description = "The agent is at a cap; see `Retry-After`."),
    ),
)]
pub(crate) async fn undo_batch(
    State(gate): State<Arc<Gate>>,
    Caller(agent): Caller,
    id: IdOfBatch,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Reply {
    ask_to_undo(&gate, &agent, id.0.into(), &uri, &headers, body).await
}

async fn ask_to_undo(
    gate: &Arc<Gate>,
    agent: &Agent,
    id: AnyId,
    uri: &Uri,
    headers: &HeaderMap,
    body: Body,
) -> Reply {
    let caps = gate.setup().caps;
    let parse = |bytes: &[u8]| request::typed(bytes, &caps);
    let (Undoing { reason, idempotency_key }, _room) =
        agent_body::read(gate, &agent.name, body, &caps, parse).await?;
    let parent = request::traceparent(headers);
    let (asked, wait) =
        (UndoRequest { reason, idempotency_key, parent }, request::wait(uri, &caps)?);
    wire::proposed(gate, &gate.undo(Asker::Agent(agent), id, asked, wait).await?).await
}
