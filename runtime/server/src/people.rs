//! The JSON routes of the people's listener.

use std::sync::Arc;

use axum::{
    Json, Router,
    body::Body,
    extract::{FromRequestParts, Path, State},
    http::{Uri, request::Parts},
    response::IntoResponse,
    routing::{get, post},
};
use serde::Deserialize;
use serde_json::json;
use writgate_core::{
    digest::Digest,
    identity::Person,
    names::{ActionName, AgentName, ConnectionName, ProposalId},
    pause::PauseScope,
    proposal::{self, Proposal},
};
use writgate_gate::{Cause, Gate, Refusal, Shown};
use writgate_store::Filter;

use crate::{
    request,
    wire::{self, Refused, Reply, View},
};

const DEFAULT_PAGE: usize = 50;
const MAX_PAGE: usize = 200;

pub fn router(gate: Arc<Gate>) -> Router {
    Router::new()
        .route("/v1/proposals", get(list))
        .route("/v1/proposals/{id}", get(show))
        .route("/v1/proposals/{id}/approve", post(approve))
        .route("/v1/proposals/{id}/deny", post(deny))
        .route("/v1/proposals/{id}/recheck", post(recheck))
        .route("/v1/proposals/{id}/resolve", post(resolve))
        .route("/v1/status", get(status))
        .route("/v1/pauses", get(pauses))
        .route("/v1/pause", post(pause))
        .route("/v1/resume", post(resume))
        .route("/healthz", get(wire::health))
        .fallback(wire::no_such_route)
        .method_not_allowed_fallback(wire::wrong_method)
        .with_state(gate.clone())
        .merge(crate::pages::router(gate))
}

/// The person whose key came with the request.
struct Caller(Person);

impl FromRequestParts<Arc<Gate>> for Caller {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, gate: &Arc<Gate>) -> Result<Self, Refused> {
        Ok(Self(gate.authenticate_person(request::bearer(&parts.headers))?))
    }
}

fn view(gate: &Gate, proposal: &Proposal) -> Reply {
    Ok(Json(View::of(proposal, &gate.setup())).into_response())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Listing {
    state: Option<proposal::State>,
    agent: Option<String>,
    action: Option<String>,
    q: Option<String>,
    before: Option<ProposalId>,
    limit: Option<usize>,
}

async fn list(State(gate): State<Arc<Gate>>, Caller(person): Caller, uri: Uri) -> Reply {
    let Listing { state, agent, action, q, before, limit } = request::query(&uri)?;
    let limit = limit.unwrap_or(DEFAULT_PAGE);
    if !(1..=MAX_PAGE).contains(&limit) {
        let message = format!(
            "`limit` is {limit}. It must be from 1 to {MAX_PAGE}; `before` gives further pages."
        );
        return Err(Refusal::new(Cause::Invalid, "invalid-limit", message).into());
    }
    let filter = |audience| Filter {
        audience,
        state,
        agent,
        action,
        search: q,
        oldest_first: false,
        after: before,
        limit,
    };
    let (page, setup) = (gate.list(&person, filter).await?, gate.setup());
    let proposals: Vec<_> =
        page.proposals.iter().map(|proposal| View::of(proposal, &setup)).collect();
    Ok(Json(json!({ "proposals": proposals, "next": page.next, "tampered": page.untrusted }))
        .into_response())
}

async fn show(
    State(gate): State<Arc<Gate>>,
    Caller(person): Caller,
    Path(id): Path<String>,
    uri: Uri,
) -> Reply {
    let wait = request::wait(&uri, &gate.setup().caps)?;
    view(&gate, &gate.show(&person, request::proposal_id(&id)?, wait).await?)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Approval {
    intent_hash: Digest,
    round: Option<u32>,
}

async fn approve(
    State(gate): State<Arc<Gate>>,
    Caller(person): Caller,
    Path(id): Path<String>,
    uri: Uri,
    body: Body,
) -> Reply {
    let caps = gate.setup().caps;
    let Approval { intent_hash, round } = request::typed_body(body, &caps).await?;
    let (id, wait) = (request::proposal_id(&id)?, request::wait(&uri, &caps)?);
    view(&gate, &gate.approve(&person, id, Shown { intent_hash, round }, wait).await?)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Denial {
    note: Option<String>,
    /// Taken so that one body serves both verbs. A denial holds whatever was shown.
    #[serde(rename = "intent_hash")]
    _intent_hash: Option<Digest>,
}

async fn deny(
    State(gate): State<Arc<Gate>>,
    Caller(person): Caller,
    Path(id): Path<String>,
    body: Body,
) -> Reply {
    let Denial { note, .. } = request::typed_body(body, &gate.setup().caps).await?;
    view(&gate, &gate.deny(&person, request::proposal_id(&id)?, note).await?)
}

async fn recheck(
    State(gate): State<Arc<Gate>>,
    Caller(person): Caller,
    Path(id): Path<String>,
    uri: Uri,
) -> Reply {
    let wait = request::wait(&uri, &gate.setup().caps)?;
    view(&gate, &gate.recheck(&person, request::proposal_id(&id)?, wait).await?)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Finding {
    happened: bool,
    note: Option<String>,
}

async fn resolve(
    State(gate): State<Arc<Gate>>,
    Caller(person): Caller,
    Path(id): Path<String>,
    body: Body,
) -> Reply {
    let Finding { happened, note } = request::typed_body(body, &gate.setup().caps).await?;
    view(&gate, &gate.resolve(&person, request::proposal_id(&id)?, happened, note).await?)
}

/// Without a name it is the pause of everything.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pausing {
    agent: Option<AgentName>,
    action: Option<ActionName>,
    connection: Option<ConnectionName>,
    reason: Option<String>,
}

impl Pausing {
    fn scope(&self) -> Result<PauseScope, Refusal> {
        PauseScope::of(self.agent.clone(), self.action.clone(), self.connection.clone()).ok_or_else(
            || {
                let message =
                    "Name one of `agent`, `action` and `connection`, or none for all writes.";
                Refusal::new(Cause::Invalid, "invalid-request", message)
            },
        )
    }
}

async fn status(State(gate): State<Arc<Gate>>, Caller(person): Caller) -> Reply {
    Ok(Json(gate.status(&person).await?).into_response())
}

async fn pauses(State(gate): State<Arc<Gate>>, _: Caller) -> Reply {
    Ok(Json(json!({ "pauses": gate.pauses().await? })).into_response())
}

async fn pause(State(gate): State<Arc<Gate>>, caller: Caller, body: Body) -> Reply {
    let pausing: Pausing = request::typed_body(body, &gate.setup().caps).await?;
    gate.pause(&caller.0, pausing.scope()?, pausing.reason).await?;
    pauses(State(gate), caller).await
}

async fn resume(State(gate): State<Arc<Gate>>, caller: Caller, body: Body) -> Reply {
    let pausing: Pausing = request::typed_body(body, &gate.setup().caps).await?;
    gate.resume(&caller.0, pausing.scope()?).await?;
    pauses(State(gate), caller).await
}
