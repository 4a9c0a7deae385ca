//! The routes that show how things stand, and that pause and resume.

use std::sync::Arc;

use axum::{Json, body::Body, extract::State, response::IntoResponse};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use writgate_core::{
    audit::AuditId,
    code::Code,
    names::{ActionName, AgentName, ConnectionName},
    pause::{Pause, PauseScope},
};
use writgate_gate::{Cause, Gate, Refusal};

use super::Caller;
use crate::{
    request, shapes,
    wire::{ErrorBody, Reply},
};

/// Without a name it is the pause of everything.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Pausing {
    #[schema(value_type = Option<String>)]
    agent: Option<AgentName>,
    #[schema(value_type = Option<String>)]
    action: Option<ActionName>,
    #[schema(value_type = Option<String>)]
    connection: Option<ConnectionName>,
    reason: Option<String>,
    /// For a resume: that of the pause as it was shown. With it, a newer pause is not lifted.
    #[schema(value_type = Option<i64>)]
    audit_id: Option<AuditId>,
}

impl Pausing {
    fn scope(&self) -> Result<PauseScope, Refusal> {
        PauseScope::of(self.agent.clone(), self.action.clone(), self.connection.clone()).ok_or_else(
            || {
                let message =
                    "Name one of `agent`, `action` and `connection`, or none for all writes.";
                Refusal::new(Cause::Invalid, Code::InvalidRequest, message)
            },
        )
    }
}

/// See how things stand
#[utoipa::path(
    get,
    path = "/v1/status",
    responses((status = 200, body = shapes::Status, description = "The stops, and what waits.")),
)]
pub(super) async fn status(State(gate): State<Arc<Gate>>, Caller(person): Caller) -> Reply {
    Ok(Json(gate.status(&person).await?).into_response())
}

#[derive(Serialize, ToSchema)]
struct PauseList {
    #[schema(value_type = Vec<shapes::Pause>)]
    pauses: Vec<Pause>,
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
    gate.pause(&caller.0, pausing.scope()?, pausing.reason).await?;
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
    gate.resume(&caller.0, pausing.scope()?, pausing.audit_id).await?;
    pauses(State(gate), caller).await
}
