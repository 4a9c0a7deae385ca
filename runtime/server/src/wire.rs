//! The JSON that the listeners answer with.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use writgate_core::{
    audit::AuditId,
    digest::Digest,
    names::ProposalId,
    plan::Plan,
    proposal::{Doubt, FollowUp, Proposal, Request, Resolution, Stage, State},
    ruling::Escalation,
    schema::FieldError,
    time::Timestamp,
    value::{Fields, NamedValues},
};
use writgate_gate::{Cause, Refusal, Setup};

/// Where a proposal stands, as its agent is told.
#[derive(Serialize)]
pub(crate) struct Answer<'a> {
    /// Null where an attempt was denied before it became a proposal.
    proposal_id: Option<ProposalId>,
    state: State,
    #[serde(rename = "final")]
    is_final: bool,
    code: &'a str,
    message: String,
    observed: Option<&'a Fields>,
    /// Null until it has been planned.
    intent_hash: Option<Digest>,
    audit_id: Option<AuditId>,
    /// An earlier proposal answers for this request.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    duplicate: bool,
    /// When the limit that denied it will have room.
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_at: Option<Timestamp>,
}

impl<'a> Answer<'a> {
    pub(crate) fn of(proposal: &'a Proposal) -> Self {
        Self {
            proposal_id: Some(proposal.id()),
            state: proposal.state(),
            is_final: proposal.stage().is_final(),
            code: proposal.code(),
            message: proposal.message(),
            observed: proposal.observed(),
            intent_hash: (proposal.docket().round > 0).then(|| proposal.intent().hash()),
            audit_id: proposal.timeline().last().copied(),
            duplicate: false,
            retry_at: match proposal.stage() {
                Stage::Denied(denial) => denial.retry_at,
                _ => None,
            },
        }
    }

    pub(crate) fn to_request(answer: &'a writgate_gate::Answer) -> Self {
        let mut told = Self::of(&answer.proposal);
        if let Some(audit_id) = answer.duplicate {
            (told.duplicate, told.audit_id) = (true, Some(audit_id));
            told.message
                .insert_str(0, "You had already proposed this; here is how that proposal stands. ");
        }
        told
    }

    fn denied(refusal: &'a Refusal) -> Self {
        Self {
            proposal_id: None,
            state: State::Denied,
            is_final: true,
            code: refusal.code,
            message: format!("Nothing was done. {}", refusal.message),
            observed: None,
            intent_hash: None,
            audit_id: refusal.audit_id,
            duplicate: false,
            retry_at: None,
        }
    }

    /// For the request that proposed it. Only `executed` is a 200 (P4).
    pub(crate) fn status(&self) -> StatusCode {
        match self.state {
            State::Executed => StatusCode::OK,
            State::Denied => StatusCode::FORBIDDEN,
            State::Failed => StatusCode::FAILED_DEPENDENCY,
            _ => StatusCode::ACCEPTED,
        }
    }
}

/// A proposal as a person is shown it.
#[derive(Serialize)]
pub(crate) struct View<'a> {
    #[serde(flatten)]
    answer: Answer<'a>,
    agent: &'a str,
    attributes: &'a NamedValues,
    action: &'a str,
    params: &'a Fields,
    #[serde(flatten)]
    request: &'a Request,
    created_at: Timestamp,
    updated_at: Timestamp,
    /// When a pending proposal ends undecided.
    expires_at: Option<Timestamp>,
    facts: Option<&'a Fields>,
    summary: Option<&'a str>,
    targets: Vec<String>,
    plan: Option<&'a Plan>,
    handler: Digest,
    /// The params and facts that the handler marks `@risk`.
    risk: Vec<&'a str>,
    round: u32,
    rules: &'a [String],
    escalations: &'a [Escalation],
    votes: Vec<VoteView<'a>>,
    resolution: Option<&'a Resolution>,
}

#[derive(Serialize)]
struct VoteView<'a> {
    person: &'a str,
    groups: Vec<&'a str>,
    at: Timestamp,
}

impl<'a> View<'a> {
    pub(crate) fn of(proposal: &'a Proposal, setup: &'a Setup) -> Self {
        let (intent, docket) = (proposal.intent(), proposal.docket());
        let schemas = setup.action_of(intent).map(|action| action.handler.schema());
        let records = schemas
            .into_iter()
            .flat_map(|schema| [&schema.params].into_iter().chain(&schema.facts));
        let risks = records.flat_map(|record| &record.fields).filter(|field| field.risk);
        let votes = docket.votes.iter().map(|vote| VoteView {
            person: &vote.person.name,
            groups: vote.person.groups.iter().map(String::as_str).collect(),
            at: vote.at,
        });
        Self {
            answer: Answer::of(proposal),
            agent: &intent.agent.name,
            attributes: &intent.agent.attributes,
            action: &intent.action,
            params: &intent.params,
            request: &docket.request,
            created_at: docket.created_at,
            updated_at: proposal.updated_at(),
            expires_at: proposal.stage().due().filter(|_| proposal.state() == State::Pending),
            facts: intent.facts.as_ref(),
            summary: intent.plan.as_ref().map(|plan| plan.summary.as_str()),
            targets: intent.targets(),
            plan: intent.plan.as_ref(),
            handler: intent.binding.handler,
            risk: risks.map(|field| field.name.as_str()).collect(),
            round: docket.round,
            rules: &docket.rules,
            escalations: &docket.escalations,
            votes: votes.collect(),
            resolution: match proposal.stage() {
                Stage::Unconfirmed(Doubt { follow_up: FollowUp::Resolved(resolution), .. }) => {
                    Some(resolution)
                }
                _ => None,
            },
        }
    }
}

/// A request that was not taken.
#[derive(Serialize)]
struct ErrorBody<'a> {
    code: &'a str,
    message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    audit_id: Option<AuditId>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    fields: &'a [FieldError],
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
        let Refusal { cause, code, message, fields, audit_id } = &self.0;
        let (status, hint) = match cause {
            Cause::Denied => {
                return (StatusCode::FORBIDDEN, Json(Answer::denied(&self.0))).into_response();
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
        let mut response = (status, Json(ErrorBody { code, message, audit_id: *audit_id, fields }))
            .into_response();
        response
            .headers_mut()
            .extend(hint.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

pub(crate) async fn no_such_route() -> Refused {
    let message =
        "This listener has no such route. Agents and people each have a listener of their own.";
    Refusal::new(Cause::NotFound, "no-such-route", message).into()
}

pub(crate) async fn wrong_method() -> Response {
    let message = "This route does not take that method. Agents and people each have a listener of their own.";
    let body = ErrorBody { code: "wrong-method", message, audit_id: None, fields: &[] };
    (StatusCode::METHOD_NOT_ALLOWED, Json(body)).into_response()
}

/// The process is up. It says nothing of the store.
pub(crate) async fn health() -> Response {
    Json(serde_json::json!({ "status": "ok" })).into_response()
}
