//! People's routes for batches, and for undoing a write.

use std::sync::Arc;

use axum::{Json, body::Body, extract::State, http::Uri, response::IntoResponse};
use writgate_api::{
    ErrorBody,
    batches::{AnyAnswer, BatchView, Undoing},
    people::{Approval, Denial},
};
use writgate_core::{
    batch::{AnyId, Batch, Proposed},
    identity::Person,
    lifecycle::gate::Shown,
};
use writgate_gate::{Asker, Gate, UndoRequest};

use super::{Caller, view};
use crate::{
    request::{self, Id, IdOfBatch, Waiting},
    wire::Reply,
};

fn shown(gate: &Gate, batch: &Batch) -> Reply {
    Ok(Json(view::of_batch(batch, &gate.setup())).into_response())
}

/// Show a batch with all its steps
#[utoipa::path(
    get,
    path = "/v1/batches/{id}",
    params(IdOfBatch, Waiting),
    responses(
        (status = 200, body = BatchView, description = "In every state."),
        (status = 404, body = ErrorBody, description = "There is no such batch, or it is not yours to see."),
    ),
)]
pub(super) async fn show_batch(
    State(gate): State<Arc<Gate>>,
    Caller(person): Caller,
    IdOfBatch(id): IdOfBatch,
    uri: Uri,
) -> Reply {
    let wait = request::wait(&uri, &gate.setup().caps)?;
    let batch = gate.show_batch(&person, id, wait).await?;
    let (mut view, undone) =
        (view::of_batch(&batch, &gate.setup()), gate.undone(batch.steps()).await?);
    let batch = batch.into();
    view.answer.note_undos(&batch, &undone);
    for (view, step) in view.steps.iter_mut().zip(batch.steps()) {
        view.answer.note_undos(&batch, &undone);
        view.contradiction = gate.contradiction(step).await?;
    }
    Ok(Json(view).into_response())
}

/// Approve exactly the steps that you were shown, in their order
///
/// If yours was the last vote needed, `wait` waits for the outcome.
#[utoipa::path(
    post,
    path = "/v1/batches/{id}/approve",
    params(IdOfBatch, Waiting),
    request_body = Approval,
    responses(
        (status = 200, body = BatchView, description = "The vote was taken; `state` says what became of the batch."),
        (status = 403, body = ErrorBody, description = "You are in none of the groups that may decide it."),
        (status = 404, body = ErrorBody, description = "There is no such batch, or it is not yours to see."),
        (status = 409, body = ErrorBody, description = "It is not pending, or not what you were shown."),
    ),
)]
pub(super) async fn approve_batch(
    State(gate): State<Arc<Gate>>,
    Caller(person): Caller,
    IdOfBatch(id): IdOfBatch,
    uri: Uri,
    body: Body,
) -> Reply {
    let caps = gate.setup().caps;
    let Approval { intent_hash, round } = request::typed_body(body, &caps).await?;
    let wait = request::wait(&uri, &caps)?;
    shown(&gate, &gate.approve_batch(&person, id, Shown { intent_hash, round }, wait).await?)
}

/// Deny a pending batch
#[utoipa::path(
    post,
    path = "/v1/batches/{id}/deny",
    params(IdOfBatch),
    request_body = Denial,
    responses(
        (status = 200, body = BatchView, description = "It is `denied`."),
        (status = 403, body = ErrorBody, description = "You are in none of the groups that may decide it."),
        (status = 404, body = ErrorBody, description = "There is no such batch, or it is not yours to see."),
        (status = 409, body = ErrorBody, description = "It is not pending."),
    ),
)]
pub(super) async fn deny_batch(
    State(gate): State<Arc<Gate>>,
    Caller(person): Caller,
    IdOfBatch(id): IdOfBatch,
    body: Body,
) -> Reply {
    let Denial { note, .. } = request::typed_body(body, &gate.setup().caps).await?;
    shown(&gate, &gate.deny_batch(&person, id, note).await?)
}

/// Propose to undo an executed write
///
/// The undo is a new proposal, or a batch where one cannot do it. Asking for it is no approval.
#[utoipa::path(
    post,
    path = "/v1/proposals/{id}/undo",
    params(Id, Waiting),
    request_body = Option<Undoing>,
    responses(
        (status = 200, body = AnyAnswer, description = "The undo, with all that is shown of a proposal or a batch. Read its `state`."),
        (status = 404, body = ErrorBody, description = "There is no such proposal, or it is not yours to see."),
        (status = 403, body = ErrorBody, description = "You are in none of the groups that may decide it."),
        (status = 409, body = ErrorBody, description = "It cannot be undone."),
        (status = 429, body = ErrorBody, description = "Its agent is at a cap."),
    ),
)]
pub(super) async fn undo(
    State(gate): State<Arc<Gate>>,
    Caller(person): Caller,
    Id(id): Id,
    uri: Uri,
    body: Body,
) -> Reply {
    ask_to_undo(&gate, &person, id.into(), &uri, body).await
}

/// Propose to undo a batch
///
/// The undo is a new batch of the steps that were executed, the last first. Asking for it is no approval.
#[utoipa::path(
    post,
    path = "/v1/batches/{id}/undo",
    params(IdOfBatch, Waiting),
    request_body = Option<Undoing>,
    responses(
        (status = 200, body = BatchView, description = "The undo. Read its `state`."),
        (status = 404, body = ErrorBody, description = "There is no such batch, or it is not yours to see."),
        (status = 403, body = ErrorBody, description = "You are in none of the groups that may decide it."),
        (status = 409, body = ErrorBody, description = "It cannot be undone."),
        (status = 429, body = ErrorBody, description = "Its agent is at a cap."),
    ),
)]
pub(super) async fn undo_batch(
    State(gate): State<Arc<Gate>>,
    Caller(person): Caller,
    IdOfBatch(id): IdOfBatch,
    uri: Uri,
    body: Body,
) -> Reply {
    ask_to_undo(&gate, &person, id.into(), &uri, body).await
}

async fn ask_to_undo(gate: &Arc<Gate>, person: &Person, id: AnyId, uri: &Uri, body: Body) -> Reply {
    let caps = gate.setup().caps;
    let Undoing { reason, idempotency_key } = request::typed_body(body, &caps).await?;
    let (asked, wait) =
        (UndoRequest { reason, idempotency_key, parent: None }, request::wait(uri, &caps)?);
    match gate.undo(Asker::Person(person), id, asked, wait).await?.proposal {
        Proposed::One(proposal) => super::view(gate, &proposal),
        Proposed::Batch(batch) => shown(gate, &batch),
    }
}
