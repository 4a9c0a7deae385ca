//! The routes that show how things stand, and that pause and resume.

use std::sync::Arc;

use axum::{Json, body::Body, extract::State, response::IntoResponse};
use writgate_api::{
    ErrorBody,
    people::{PauseList, Pausing},
    status::Status,
};
use writgate_core::{code::Code, pause::PauseScope};
use writgate_gate::{Cause, Gate, Refusal};

use super::Caller;
use crate::{request, wire::Reply};

fn scope(Pausing { agent, action, connection, .. }: &Pausing) -> Result<PauseScope, Refusal> {
    PauseScope::of(agent.clone(), action.clone(), connection.clone()).ok_or_else(|| {
        let message = "Name one of `agent`, `action` and `connection`, or none for all writes.";
        Refusal::new(Cause::Invalid, Code::InvalidRequest, message)
    })
}

/// See how things stand
#[utoipa::path(
    get,
    path = "/v1/status",
    responses((status = 200, body = Status, description = "The stops, and what waits.")),
)]
pub(super) async fn status(State(gate): State<Arc<Gate>>, Caller(person): Caller) -> Reply {
    Ok(Json(gate.status(&person).await?).into_response())
}

/// List the pauses
#[utoipa::path(
    get,
    path = "/v1/pauses",
    responses(
        (status = 200, body = PauseList, description = "Those in force."),
    ),
)]
pub(super) async fn pauses(State(gate): State<Arc<Gate>>, _: Caller) -> Reply {
    Ok(Json(PauseList { pauses: gate.pauses().await? }).into_response())
}

/// Stop writes
///
/// A pause that already holds keeps its author and reason, and this one is added to its `repeats`.
#[utoipa::path(
    post,
    path = "/v1/pause",
    request_body = Pausing,
    responses(
        (status = 200, body = PauseList, description = "Those in force now."),
    ),
)]
pub(super) async fn pause(State(gate): State<Arc<Gate>>, caller: Caller, body: Body) -> Reply {
    let pausing: Pausing = request::typed_body(body, &gate.setup().caps).await?;
    gate.pause(&caller.0, scope(&pausing)?, pausing.reason).await?;
    pauses(State(gate), caller).await
}

/// End a pause
#[utoipa::path(
    post,
    path = "/v1/resume",
    request_body = Pausing,
    responses(
        (status = 200, body = PauseList, description = "Those still in force."),
        (status = 403, body = ErrorBody, description = "You are in none of the groups that may resume."),
        (status = 409, body = ErrorBody, description = "There is no pause of just that, or it is newer than `audit_id`."),
    ),
)]
pub(super) async fn resume(State(gate): State<Arc<Gate>>, caller: Caller, body: Body) -> Reply {
    let pausing: Pausing = request::typed_body(body, &gate.setup().caps).await?;
    gate.resume(&caller.0, scope(&pausing)?, pausing.audit_id).await?;
    pauses(State(gate), caller).await
}
