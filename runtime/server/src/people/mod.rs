//! The JSON routes of the people's listener.

mod batches;
mod stops;
mod view;

use std::sync::{Arc, LazyLock};

use axum::{
    Json, Router,
    body::Body,
    extract::{FromRequestParts, State},
    http::{Uri, request::Parts},
    response::IntoResponse,
};
use serde_json::Value;
use utoipa::OpenApi;
use utoipa_axum::{router::OpenApiRouter, routes};
use writgate_api::{
    ErrorBody,
    people::{Approval, Denial, Finding, Listing, ProposalList, View},
};
use writgate_core::{
    batch::Proposed, identity::Person, lifecycle::gate::Shown, proposal::Proposal,
};
use writgate_gate::Gate;
use writgate_store::Filter;

use crate::{
    monitoring::ReadinessAndMetrics,
    openapi,
    request::{self, Id, Waiting},
    wire::{self, Refused, Reply},
};

pub fn router(gate: Arc<Gate>) -> Router {
    Router::from(routes())
        .fallback(crate::pages::no_such_page)
        .method_not_allowed_fallback(wire::wrong_method)
        .with_state(gate.clone())
        .merge(crate::pages::router(gate))
}

fn routes() -> OpenApiRouter<Arc<Gate>> {
    OpenApiRouter::default()
        .routes(routes!(list))
        .routes(routes!(show))
        .routes(routes!(approve))
        .routes(routes!(deny))
        .routes(routes!(recheck))
        .routes(routes!(resolve))
        .routes(routes!(batches::undo))
        .routes(routes!(batches::show_batch))
        .routes(routes!(batches::approve_batch))
        .routes(routes!(batches::deny_batch))
        .routes(routes!(batches::undo_batch))
        .routes(routes!(stops::status))
        .routes(routes!(stops::pauses))
        .routes(routes!(stops::pause))
        .routes(routes!(stops::resume))
        .routes(routes!(wire::health))
        .routes(routes!(describe))
}

/// Get this document
#[utoipa::path(
    get,
    path = "/openapi.json",
    responses((status = 200, body = Object, description = "OpenAPI 3.1.")),
)]
async fn describe() -> Json<&'static Value> {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
        let (title, key) = ("Writgate: the people's listener", "A person's key (`wgp_…`).");
        let generated = routes().into_openapi().merge_from(ReadinessAndMetrics::openapi());
        openapi::complete(openapi::with_input_errors(generated), title, key)
    });
    Json(&DOCUMENT)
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
    Ok(Json(view::of(proposal, &gate.setup())).into_response())
}

/// List proposals, the newest first
#[utoipa::path(
    get,
    path = "/v1/proposals",
    params(Listing),
    responses(
        (status = 200, body = ProposalList, description = "One page."),
    ),
)]
async fn list(State(gate): State<Arc<Gate>>, Caller(person): Caller, uri: Uri) -> Reply {
    let Listing { state, agent, action, q, before, limit } = request::query(&uri)?;
    let limit = request::page_size(limit)?.into();
    let filter = |audience| Filter {
        state,
        agent,
        action,
        search: q,
        after: before,
        ..Filter::of(audience, limit)
    };
    let (page, setup) = (gate.list(&person, filter).await?, gate.setup());
    let proposals: Vec<_> =
        page.proposals.iter().map(|proposal| view::of(proposal, &setup)).collect();
    Ok(Json(ProposalList { proposals, next: page.next, tampered: page.untrusted }).into_response())
}

/// Show a proposal
#[utoipa::path(
    get,
    path = "/v1/proposals/{id}",
    params(Id, Waiting),
    responses(
        (status = 200, body = View, description = "In every state."),
        (status = 404, body = ErrorBody, description = "There is no such proposal, or it is not yours to see."),
    ),
)]
async fn show(
    State(gate): State<Arc<Gate>>,
    Caller(person): Caller,
    Id(id): Id,
    uri: Uri,
) -> Reply {
    let wait = request::wait(&uri, &gate.setup().caps)?;
    let proposal = gate.show(&person, id, wait).await?;
    let contradiction = gate.contradiction(&proposal).await?;
    let mut view = View { contradiction, ..view::of(&proposal, &gate.setup()) };
    let proposed = Proposed::One(proposal);
    view.answer.note_undos(&proposed, &gate.undone(proposed.steps()).await?);
    Ok(Json(view).into_response())
}

/// Approve what you were shown
///
/// If yours was the last vote needed, `wait` waits for the outcome.
#[utoipa::path(
    post,
    path = "/v1/proposals/{id}/approve",
    params(Id, Waiting),
    request_body = Approval,
    responses(
        (status = 200, body = View, description = "The vote was taken; `state` says what became of the proposal."),
        (status = 403, body = ErrorBody, description = "You are in none of the groups that may decide it."),
        (status = 404, body = ErrorBody, description = "There is no such proposal, or it is not yours to see."),
        (status = 409, body = ErrorBody, description = "It is not pending, or not what you were shown."),
    ),
)]
async fn approve(
    State(gate): State<Arc<Gate>>,
    Caller(person): Caller,
    Id(id): Id,
    uri: Uri,
    body: Body,
) -> Reply {
    let caps = gate.setup().caps;
    let Approval { intent_hash, round } = request::typed_body(body, &caps).await?;
    let wait = request::wait(&uri, &caps)?;
    view(&gate, &gate.approve(&person, id, Shown { intent_hash, round }, wait).await?)
}

/// Deny a pending proposal
#[utoipa::path(
    post,
    path = "/v1/proposals/{id}/deny",
    params(Id),
    request_body = Denial,
    responses(
        (status = 200, body = View, description = "It is `denied`."),
        (status = 403, body = ErrorBody, description = "You are in none of the groups that may decide it."),
        (status = 404, body = ErrorBody, description = "There is no such proposal, or it is not yours to see."),
        (status = 409, body = ErrorBody, description = "It is not pending."),
    ),
)]
async fn deny(
    State(gate): State<Arc<Gate>>,
    Caller(person): Caller,
    Id(id): Id,
    body: Body,
) -> Reply {
    let Denial { note, .. } = request::typed_body(body, &gate.setup().caps).await?;
    view(&gate, &gate.deny(&person, id, note).await?)
}

/// Have the target of an unconfirmed proposal read again
#[utoipa::path(
    post,
    path = "/v1/proposals/{id}/recheck",
    params(Id, Waiting),
    responses(
        (status = 200, body = View, description = "The read was asked for."),
        (status = 404, body = ErrorBody, description = "There is no such proposal, or it is not yours to see."),
        (status = 409, body = ErrorBody, description = "It is not unconfirmed, or its action has changed."),
    ),
)]
async fn recheck(
    State(gate): State<Arc<Gate>>,
    Caller(person): Caller,
    Id(id): Id,
    uri: Uri,
) -> Reply {
    let wait = request::wait(&uri, &gate.setup().caps)?;
    view(&gate, &gate.recheck(&person, id, wait).await?)
}

/// Record what you found at the target of an unconfirmed proposal
#[utoipa::path(
    post,
    path = "/v1/proposals/{id}/resolve",
    params(Id),
    request_body = Finding,
    responses(
        (status = 200, body = View, description = "It stays `unconfirmed`, with your finding."),
        (status = 403, body = ErrorBody, description = "You are in none of the groups that may decide it."),
        (status = 404, body = ErrorBody, description = "There is no such proposal, or it is not yours to see."),
        (status = 409, body = ErrorBody, description = "It is not unconfirmed, or has a resolution that `corrects` does not name."),
    ),
)]
async fn resolve(
    State(gate): State<Arc<Gate>>,
    Caller(person): Caller,
    Id(id): Id,
    body: Body,
) -> Reply {
    let Finding { happened, note, corrects } =
        request::typed_body(body, &gate.setup().caps).await?;
    view(
        &gate,
        &gate
            .resolve(
                &person,
                id,
                writgate_core::lifecycle::gate::Finding { happened, note, corrects },
            )
            .await?,
    )
}
