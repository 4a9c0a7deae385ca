//! The routes of the agents' listener.

use std::sync::{Arc, LazyLock};

use axum::{
    Extension, Json, Router,
    body::Body,
    extract::State,
    http::{HeaderMap, Uri},
    middleware::map_response_with_state,
    response::IntoResponse,
    routing::get,
};
use serde_json::Value;
use utoipa::OpenApi;
use utoipa_axum::{
    router::{OpenApiRouter, UtoipaMethodRouterExt},
    routes,
};
use writgate_api::{
    ErrorBody,
    agents::{ActionList, ActionSearch, Answer, Submission},
};
use writgate_gate::Gate;

use crate::{
    actions, agent_body, batches,
    caller::Caller,
    mcp::{self, Sites},
    monitoring::Readiness,
    openapi, own_proposals, protected_resource,
    request::{self, Id, Waiting},
    wire::{self, Reply},
};

pub fn router(gate: Arc<Gate>, sites: Sites) -> Router {
    let sites = Arc::new(sites);
    Router::from(routes(sites.clone()))
        .route(protected_resource::PATH, get(protected_resource::metadata))
        .route(
            &format!("{}/{{*path}}", protected_resource::PATH),
            get(protected_resource::metadata),
        )
        .fallback(wire::no_such_route)
        .method_not_allowed_fallback(move |request| mcp::other_method(sites.clone(), request))
        .layer(map_response_with_state(gate.clone(), protected_resource::challenge))
        .with_state(gate)
}

fn routes(sites: Arc<Sites>) -> OpenApiRouter<Arc<Gate>> {
    OpenApiRouter::default()
        .routes(routes!(propose, own_proposals::list))
        .routes(routes!(own_proposals::changes))
        .routes(routes!(check, withdraw))
        .routes(routes!(batches::undo))
        .routes(routes!(batches::propose_batch))
        .routes(routes!(batches::check_batch, batches::withdraw_batch))
        .routes(routes!(batches::undo_batch))
        .routes(routes!(actions))
        .routes(routes!(mcp::mcp).layer(Extension(sites)))
        .routes(routes!(wire::health))
        .routes(routes!(describe))
}

/// Propose an action
///
/// `wait` returns early when the proposal needs a person.
#[utoipa::path(
    post,
    path = "/v1/proposals",
    params(
        Waiting,
        ("Writgate-Turn" = Option<String>, Header, description = "The agent's turn, set by its harness. It wins over `turn`."),
        ("Writgate-Actor" = Option<String>, Header, description = "The token of the person for whom the agent acts. Send it with every request about their proposals."),
    ),
    request_body = Submission,
    responses(
        (status = 200, body = Answer, description = "`executed`: it happened, and a read shows it."),
        (status = 202, body = Answer, description = "No outcome yet, `accepted` or `unconfirmed`. Do not repeat it."),
        (status = 403, body = Answer, description = "`denied`: nothing was sent."),
        (status = 424, body = Answer, description = "`failed`: it was sent, and nothing changed."),
        (status = 400, body = ErrorBody, description = "The body is not a JSON object, or the query is malformed."),
        (status = 409, body = ErrorBody, description = "The `idempotency_key` belongs to other content."),
        (status = 413, body = ErrorBody, description = "The body is larger than `request_bytes`."),
        (status = 422, body = ErrorBody, description = "`fields` names what is wrong, with its bound."),
        (status = 429, body = ErrorBody, description = "The agent is at a cap; see `Retry-After`."),
    ),
)]
async fn propose(
    State(gate): State<Arc<Gate>>,
    Caller(agent): Caller,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Reply {
    let (body, _room, wait) = agent_body::read_proposal(&gate, &agent.name, &uri, body).await?;
    let (turn, parent) = (request::turn(&headers), request::traceparent(&headers));
    let answer = gate.propose(agent, body, turn.as_deref(), parent, wait).await?;
    wire::proposed(&gate, &answer.into_any()).await
}

/// Check one of your proposals
///
/// `wait` returns when the proposal is final, or has come to rest in another state.
#[utoipa::path(
    get,
    path = "/v1/proposals/{id}",
    params(Id, Waiting),
    responses(
        (status = 200, body = Answer, description = "In every state: read `state`."),
        (status = 400, body = ErrorBody, description = "The query is malformed."),
        (status = 404, body = ErrorBody, description = "There is no such proposal, or it is another agent's."),
        (status = 422, body = ErrorBody, description = "`wait` is out of range."),
        (status = 429, body = ErrorBody, description = "Too many of the agent's requests are waiting."),
    ),
)]
async fn check(State(gate): State<Arc<Gate>>, Caller(agent): Caller, id: Id, uri: Uri) -> Reply {
    let wait = request::wait(&uri, &gate.setup().caps)?;
    let proposal = gate.check(agent, id.0, wait).await?;
    Ok(Json(wire::checked(&gate, &proposal.into()).await?).into_response())
}

/// Withdraw one of your pending proposals
#[utoipa::path(
    delete,
    path = "/v1/proposals/{id}",
    params(Id),
    responses(
        (status = 200, body = Answer, description = "It is `denied`, with the code `withdrawn`."),
        (status = 404, body = ErrorBody, description = "There is no such proposal, or it is another agent's."),
        (status = 409, body = ErrorBody, description = "It is not pending."),
    ),
)]
async fn withdraw(State(gate): State<Arc<Gate>>, Caller(agent): Caller, id: Id) -> Reply {
    let proposal = gate.withdraw(agent, id.0).await?;
    Ok(Json(Answer::of(&proposal)).into_response())
}

/// List the actions that you may propose
#[utoipa::path(
    get,
    path = "/v1/actions",
    params(ActionSearch),
    responses(
        (status = 200, body = ActionList, description = "In the order of their names; with `q`, the best fit first."),
        (status = 400, body = ErrorBody, description = "The query is malformed."),
    ),
)]
async fn actions(State(gate): State<Arc<Gate>>, Caller(agent): Caller, uri: Uri) -> Reply {
    let (ActionSearch { q }, setup) = (request::query(&uri)?, gate.setup());
    let mut list = actions::list(&setup, &agent);
    if let Some(words) = q.filter(|words| !words.trim().is_empty()) {
        list.actions = actions::search(list.actions, &words);
    }
    Ok(Json(list).into_response())
}

/// Get this document
#[utoipa::path(
    get,
    path = "/openapi.json",
    responses((status = 200, body = Object, description = "OpenAPI 3.1.")),
)]
async fn describe() -> Json<&'static Value> {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
        let generated = routes(Arc::default()).into_openapi().merge_from(Readiness::openapi());
        let key = "An agent's key (`wga_…`), or a JWT from an issuer that the operator has named.";
        openapi::complete(generated, "Writgate: the agents' listener", key)
    });
    Json(&DOCUMENT)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// P6. It reads axum's own table, so a route that was added without a description counts too.
    #[test]
    fn the_agents_router_has_these_paths_and_no_other() {
        let table = format!("{:?}", Router::from(routes(Arc::default())));
        let paths = table.split('"').filter(|text| text.starts_with('/'));
        let paths: BTreeSet<_> =
            paths.filter(|path| *path != "/" && !path.contains("__private")).collect();
        let known = [
            "/healthz",
            "/mcp",
            "/openapi.json",
            "/v1/actions",
            "/v1/batches",
            "/v1/batches/{id}",
            "/v1/batches/{id}/undo",
            "/v1/changes",
            "/v1/proposals",
            "/v1/proposals/{id}",
            "/v1/proposals/{id}/undo",
        ];
        assert_eq!(paths, known.into());
    }
}
