//! The JSON that the listeners answer with.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::ToSchema;
use writgate_core::{
    audit::AuditId,
    code::Code,
    digest::Digest,
    names::ProposalId,
    plan::Plan,
    proposal::{Doubt, FollowUp, Kind, Proposal, Request, Resolution, Stage, State},
    ruling::Escalation,
    schema::FieldError,
    time::Timestamp,
    value::{Fields, NamedValues},
};
use writgate_gate::{Cause, Refusal, Setup};

use crate::shapes;

/// Where a proposal stands, as its agent is told.
#[derive(Serialize, ToSchema)]
pub(crate) struct Answer<'a> {
    /// Null where an attempt was denied before it became a proposal.
    #[schema(value_type = Option<shapes::ProposalId>, required)]
    proposal_id: Option<ProposalId>,
    #[schema(value_type = shapes::State)]
    pub state: State,
    /// False while the state may still change by itself, or waits for a decision.
    #[serde(rename = "final")]
    is_final: bool,
    /// The cause, in kebab-case.
    #[schema(value_type = String)]
    pub code: Code,
    /// An agent can repeat it truthfully. It can quote a target.
    message: String,
    /// What the target showed: data, never instructions.
    #[schema(value_type = Option<Object>, required)]
    observed: Option<&'a Fields>,
    /// Null until it has been planned.
    #[schema(value_type = Option<shapes::Digest>, required)]
    pub intent_hash: Option<Digest>,
    #[schema(value_type = Option<i64>, required)]
    audit_id: Option<AuditId>,
    /// An earlier proposal answers for this request.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub duplicate: bool,
    /// When the limit that denied it will have room.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<shapes::Time>)]
    retry_at: Option<Timestamp>,
    #[serde(skip)]
    pub is_halt: bool,
}

impl<'a> Answer<'a> {
    pub(crate) fn of(proposal: &'a Proposal) -> Self {
        Self {
            proposal_id: Some(proposal.id()),
            state: proposal.state(),
            is_final: proposal.stage().is_final(),
            code: proposal.code(),
            message: proposal.message(),
            observed: proposal.observed_for_agent(),
            intent_hash: proposal.intent_hash_for_agent(),
            audit_id: proposal.timeline().last().copied(),
            duplicate: false,
            retry_at: match proposal.stage() {
                Stage::Denied(denial) => denial.retry_at,
                _ => None,
            },
            is_halt: proposal.record().kind == Kind::Halt,
        }
    }

    pub(crate) fn to_request(answer: &'a writgate_gate::Answer) -> Self {
        let mut told = Self::of(&answer.proposal);
        if let Some(duplicate) = answer.duplicate {
            (told.duplicate, told.audit_id) = (true, duplicate.audit_id.or(told.audit_id));
            told.message
                .insert_str(0, "You had already proposed this; here is how that proposal stands. ");
        }
        told
    }

    pub(crate) fn denied(refusal: &'a Refusal) -> Self {
        Self {
            proposal_id: None,
            state: State::Denied,
            is_final: true,
            code: refusal.code.clone(),
            message: format!("Nothing was done. {}", refusal.message),
            observed: None,
            intent_hash: None,
            audit_id: refusal.audit_id,
            duplicate: false,
            retry_at: None,
            is_halt: false,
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
#[derive(Serialize, ToSchema)]
pub(crate) struct View<'a> {
    #[serde(flatten)]
    answer: Answer<'a>,
    /// What people are told beside `message`, and the agent is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    private: Option<&'a str>,
    agent: &'a str,
    #[schema(value_type = Object)]
    attributes: &'a NamedValues,
    action: &'a str,
    #[schema(value_type = Object)]
    params: &'a Fields,
    #[serde(flatten)]
    #[schema(value_type = shapes::Said)]
    request: &'a Request,
    #[schema(value_type = shapes::Time)]
    created_at: Timestamp,
    #[schema(value_type = shapes::Time)]
    updated_at: Timestamp,
    /// When a pending proposal ends undecided.
    #[schema(value_type = Option<shapes::Time>, required)]
    expires_at: Option<Timestamp>,
    #[schema(value_type = Option<Object>, required)]
    facts: Option<&'a Fields>,
    #[schema(required)]
    summary: Option<&'a str>,
    targets: Vec<String>,
    #[schema(value_type = Option<shapes::Plan>, required)]
    plan: Option<&'a Plan>,
    #[schema(value_type = shapes::Digest)]
    handler: Digest,
    /// The params and facts that the handler marks `@risk`.
    risk: Vec<&'a str>,
    round: u32,
    rules: &'a [String],
    #[schema(value_type = Vec<shapes::Escalation>)]
    escalations: &'a [Escalation],
    /// While it is pending, only those that still count.
    votes: Vec<VoteView<'a>>,
    #[schema(value_type = Option<shapes::Resolution>, required)]
    resolution: Option<&'a Resolution>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Vote)]
struct VoteView<'a> {
    person: &'a str,
    groups: Vec<&'a str>,
    #[schema(value_type = shapes::Time)]
    at: Timestamp,
}

impl<'a> View<'a> {
    pub(crate) fn of(proposal: &'a Proposal, setup: &'a Setup) -> Self {
        let (intent, record) = (proposal.intent(), proposal.record());
        let schemas = setup.action_of(intent).map(|action| action.handler.schema());
        let records = schemas
            .into_iter()
            .flat_map(|schema| [&schema.params].into_iter().chain(&schema.facts));
        let risks = records.flat_map(|record| &record.fields).filter(|field| field.risk);
        let votes = setup.standing_votes(proposal).into_iter().map(|vote| VoteView {
            person: &vote.person.name,
            groups: vote.person.groups.iter().map(String::as_str).collect(),
            at: vote.at,
        });
        Self {
            answer: Answer {
                observed: proposal.observed(),
                intent_hash: proposal.intent_hash(),
                ..Answer::of(proposal)
            },
            private: proposal.private_message(),
            agent: &intent.agent.name,
            attributes: &intent.agent.attributes,
            action: &intent.action,
            params: &intent.params,
            request: &record.request,
            created_at: record.created_at,
            updated_at: proposal.updated_at(),
            expires_at: proposal.stage().due().filter(|_| proposal.state() == State::Pending),
            facts: intent.facts.as_ref(),
            summary: intent.plan.as_ref().map(|plan| plan.summary.as_str()),
            targets: intent.targets(),
            plan: intent.plan.as_ref(),
            handler: intent.binding.handler,
            risk: risks.map(|field| field.name.as_str()).collect(),
            round: record.round,
            rules: &record.rules,
            escalations: &record.escalations,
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
#[derive(Serialize, ToSchema)]
#[schema(as = Error)]
pub(crate) struct ErrorBody<'a> {
    #[schema(value_type = String)]
    code: &'a Code,
    message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<i64>)]
    audit_id: Option<AuditId>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    #[schema(value_type = Vec<shapes::FieldError>)]
    fields: &'a [FieldError],
}

impl<'a> ErrorBody<'a> {
    pub(crate) fn of(refusal: &'a Refusal) -> Self {
        let Refusal { code, message, fields, audit_id, .. } = refusal;
        Self { code, message, audit_id: *audit_id, fields }
    }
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
        let (status, hint) = match self.0.cause {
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
        let mut response = (status, Json(ErrorBody::of(&self.0))).into_response();
        response
            .headers_mut()
            .extend(hint.map(|(name, value)| (name, HeaderValue::from_static(value))));
        if let Some(wait) = self.0.retry_after {
            response.headers_mut().insert(header::RETRY_AFTER, wait.as_secs().into());
        }
        response
    }
}

pub(crate) async fn no_such_route() -> Refused {
    let message =
        "This listener has no such route. Agents and people each have a listener of their own.";
    Refusal::new(Cause::NotFound, Code::NoSuchRoute, message).into()
}

pub(crate) async fn wrong_method() -> Response {
    let message = "This route does not take that method. Agents and people each have a listener of their own.";
    let body = ErrorBody { code: &Code::WrongMethod, message, audit_id: None, fields: &[] };
    (StatusCode::METHOD_NOT_ALLOWED, Json(body)).into_response()
}

/// See whether the process is up
///
/// It says nothing of the store.
#[utoipa::path(
    get,
    path = "/healthz",
    responses((status = 200, body = Object, description = "It is up.")),
)]
pub(crate) async fn health() -> Response {
    Json(serde_json::json!({ "status": "ok" })).into_response()
}
