//! An agent's list of its own proposals, and the stream of their changes.
//!
//! Invariant (P6): beyond the answer of `GET /v1/proposals/{id}`, both show only what the agent
//! itself sent, and two times.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, Uri},
    response::{
        IntoResponse,
        sse::{Event, KeepAlive, Sse},
    },
};
use futures_util::{StreamExt, stream};
use serde_json::json;
use writgate_api::{
    ErrorBody,
    agents::{Answer, OwnListing, OwnProposal, OwnProposalList, Resumption},
};
use writgate_core::{code::Code, proposal::Proposal};
use writgate_gate::{Following, Gate, Refusal};
use writgate_identity::workload::sent_idempotency_key;
use writgate_store::{Change, Found};

use crate::{
    caller::Caller,
    request,
    wire::{Reply, error_body},
};

/// A page ends with the proposal that passes this, since a slow reader keeps it in memory.
const PAGE_BYTES: usize = 256 * 1024;
/// Shorter than the idle time-out of common proxies.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const RECONNECT_AFTER: Duration = Duration::from_secs(1);

fn entry(proposal: &Proposal) -> OwnProposal {
    let (intent, record) = (proposal.intent(), proposal.record());
    let key = record.request.idempotency_key.as_deref();
    OwnProposal {
        answer: Answer::of(proposal),
        action: intent.action.to_string(),
        params: intent.params.clone(),
        idempotency_key: key.map(|key| sent_idempotency_key(&intent.agent, key).into()),
        session: record.request.session.clone(),
        created_at: record.created_at,
        updated_at: proposal.updated_at(),
    }
}

/// List your proposals, the newest first
#[utoipa::path(
    get,
    path = "/v1/proposals",
    params(OwnListing),
    responses(
        (status = 200, body = OwnProposalList, description = "One page."),
        (status = 400, body = ErrorBody, description = "The query is malformed."),
        (status = 422, body = ErrorBody, description = "`limit` is out of range."),
    ),
)]
pub(crate) async fn list(State(gate): State<Arc<Gate>>, Caller(agent): Caller, uri: Uri) -> Reply {
    let OwnListing { state, before, limit } = request::query(&uri)?;
    let page = gate.list_own(&agent, state, before, request::page_size(limit)?.into()).await?;
    let (mut proposals, mut next, mut bytes) = (Vec::<OwnProposal>::new(), page.next, 0);
    let undone = gate.undone(&page.proposals).await?;
    for proposal in page.proposals {
        let mut entry = entry(&proposal);
        entry.answer.note_undos(&proposal.into(), &undone);
        if bytes > PAGE_BYTES {
            next = proposals.last().and_then(|last| last.answer.proposal_id);
            break;
        }
        bytes += serde_json::to_vec(&entry).map_or(0, |json| json.len());
        proposals.push(entry);
    }
    let (cursor, tampered) = (page.position.to_string(), page.untrusted);
    Ok(Json(OwnProposalList { proposals, next, cursor, tampered }).into_response())
}

/// Follow the changes to your proposals
///
/// Server-sent events. `ready` comes first. Each `proposal` has an `OwnProposal` as it stands when
/// it is sent. `tampered` and `end` have an `Error`, and after `end` the stream closes. To go on
/// where you stopped, connect again with the last `id`.
#[utoipa::path(
    get,
    path = "/v1/changes",
    params(
        Resumption,
        ("Last-Event-ID" = Option<String>, Header, description = "The last `id` that you got. It wins over `after`."),
    ),
    responses(
        (status = 200, body = String, content_type = "text/event-stream", description = "It stays open."),
        (status = 400, body = ErrorBody, description = "The query is malformed."),
        (status = 422, body = ErrorBody, description = "This store gave no such cursor."),
        (status = 429, body = ErrorBody, description = "Too many of the agent's requests are waiting."),
    ),
)]
pub(crate) async fn changes(
    State(gate): State<Arc<Gate>>,
    Caller(agent): Caller,
    uri: Uri,
    headers: HeaderMap,
) -> Reply {
    let Resumption { after } = request::query(&uri)?;
    // A client that connects again keeps its first URL, so the header is the later of the two.
    let given = [request::header_text(&headers, "last-event-id"), after.as_deref()];
    let after = given.into_iter().flatten().map(str::trim).find(|cursor| !cursor.is_empty());
    let after = after.map(str::parse).transpose().map_err(|_| Refusal::bad_cursor())?;
    let following = gate.follow_own(agent, request::credentials(&headers), after).await?;

    let cursor = following.position().to_string();
    let ready = event("ready", json!({ "cursor": cursor })).id(cursor).retry(RECONNECT_AFTER);
    let changes = stream::unfold(Some(following), next_events).flat_map(stream::iter);
    let events = stream::iter([ready]).chain(changes).map(Ok::<_, Infallible>);
    let events = Sse::new(events).keep_alive(KeepAlive::new().interval(KEEP_ALIVE));
    // Without this header, nginx holds events back until its buffer is full.
    Ok(([("x-accel-buffering", "no")], events).into_response())
}

async fn next_events(following: Option<Following>) -> Option<(Vec<Event>, Option<Following>)> {
    let mut following = following?;
    Some(match following.next().await {
        Ok(changes) => (changes.into_iter().filter_map(event_of).collect(), Some(following)),
        Err(refusal) => (vec![event("end", json!(error_body(refusal)))], None),
    })
}

fn event_of(Change { position, found }: Change) -> Option<Event> {
    let event = match found {
        Found::Own(proposal) => event("proposal", json!(entry(&proposal))),
        // Its id is left out, since nothing shows that it is this agent's.
        Found::Untrusted => {
            let message = "A stored proposal is not what Writgate signed, so it is neither shown \
                           nor run. Tell an operator.";
            event("tampered", json!({ "code": Code::StoreTampered, "message": message }))
        }
        Found::Nothing => return None,
    };
    Some(event.id(position.to_string()))
}

/// JSON has no raw line break, so no text in it can begin a field or an event of its own.
fn event(name: &str, data: serde_json::Value) -> Event {
    Event::default().event(name).data(data.to_string())
}
