//! The routes of the agents' listener.

use std::sync::Arc;

use axum::{
    Json, Router,
    body::Body,
    extract::{FromRequestParts, Path, State},
    http::{HeaderMap, Uri, request::Parts},
    response::IntoResponse,
    routing::{get, post},
};
use serde_json::Value;
use writgate_core::identity::Agent;
use writgate_gate::Gate;

use crate::{
    request,
    wire::{self, Answer, Refused, Reply},
};

/// Set by the agent's harness, which a model cannot talk into a new turn.
const TURN: &str = "writgate-turn";

pub fn router(gate: Arc<Gate>) -> Router {
    Router::new()
        .route("/v1/proposals", post(propose))
        .route("/v1/proposals/{id}", get(check).delete(withdraw))
        .route("/healthz", get(wire::health))
        .fallback(wire::no_such_route)
        .method_not_allowed_fallback(wire::wrong_method)
        .with_state(gate)
}

/// The agent whose key came with the request.
pub(crate) struct Caller(pub Agent);

impl FromRequestParts<Arc<Gate>> for Caller {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, gate: &Arc<Gate>) -> Result<Self, Refused> {
        Ok(Self(gate.authenticate_agent(request::bearer(&parts.headers)).await?))
    }
}

async fn propose(
    State(gate): State<Arc<Gate>>,
    Caller(agent): Caller,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Reply {
    let caps = gate.setup().caps;
    let (body, wait) = match (request::json_body(body, &caps).await, request::wait(&uri, &caps)) {
        (Ok(body), Ok(wait)) => (body, wait),
        (Ok(body), Err(refusal)) => {
            return Err(gate.refuse(&agent.name, &body, refusal).await.into());
        }
        (Err(refusal), _) => {
            return Err(gate.refuse(&agent.name, &Value::Null, refusal).await.into());
        }
    };
    let turn = headers.get(TURN).map(|turn| String::from_utf8_lossy(turn.as_bytes()));
    let answer = gate.propose(agent, body, turn.as_deref(), wait).await?;
    let answer = Answer::to_request(&answer);
    Ok((answer.status(), Json(answer)).into_response())
}

async fn check(
    State(gate): State<Arc<Gate>>,
    Caller(agent): Caller,
    Path(id): Path<String>,
    uri: Uri,
) -> Reply {
    let wait = request::wait(&uri, &gate.setup().caps)?;
    let proposal = gate.check(agent, request::proposal_id(&id)?, wait).await?;
    Ok(Json(Answer::of(&proposal)).into_response())
}

async fn withdraw(
    State(gate): State<Arc<Gate>>,
    Caller(agent): Caller,
    Path(id): Path<String>,
) -> Reply {
    let proposal = gate.withdraw(agent, request::proposal_id(&id)?).await?;
    Ok(Json(Answer::of(&proposal)).into_response())
}
