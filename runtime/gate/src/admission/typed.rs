//! Takes from a request's body all that admission needs of it.
//!
//! Invariant: the body ends here, and each field is read as typing reads it. So a retry is known by
//! the same key and params whether or not it can still be typed.

use std::sync::Arc;

use serde_json::Value;
use writgate_core::{
    code::Code,
    digest::Digest,
    identity::Agent,
    intent::{INTENT_VERSION, Intent, IntentContent},
    names::{AgentName, ProposalId},
    proposal::{Kind, Proposal, Request, fingerprint},
    text::excerpt,
    time::Timestamp,
    value::Fields,
};
use writgate_sandbox::PinnedAction;
use writgate_store::{Result, StoreError};

use super::attempt::{Attempt, Repeat};
use crate::{
    Refusal, Setup,
    submission::{Form, QUOTED_CHARS, Submission},
};

/// A request that can become a proposal.
pub(super) struct Typed {
    pub agent: Agent,
    pub action: Arc<PinnedAction>,
    pub kind: Kind,
    pub params: Fields,
    /// The fingerprint of the params as they were sent.
    as_sent: Digest,
    request: Request,
    arrived: Timestamp,
}

impl Typed {
    pub(super) fn read(
        setup: &Setup,
        agent: Agent,
        body: Value,
        turn: Option<&str>,
        arrived: Timestamp,
    ) -> Result<Self, Box<(Attempt, Refusal)>> {
        let mut form = Form::of_any(&body);
        let as_sent = fingerprint_as_sent(&agent, &form);
        let Submission { action, params, mut request } =
            Submission::read(setup, &agent, &body, turn).map_err(|refusal| {
                // No change of config brings this refusal about, and no duplicate may hide it.
                let as_sent = as_sent.filter(|_| refusal.code != Code::AgentMismatch);
                let key = form.idempotency_key(&agent);
                let repeats = as_sent.map(|as_sent| Repeat { key, fingerprint: as_sent, as_sent });
                Box::new((Attempt { repeats, ..Attempt::untyped(&agent.name, &body) }, refusal))
            })?;
        let PinnedAction { spec, handler } = &*action;
        let kind = match (handler.is_read(), spec.halt, handler.manifest().repeatable) {
            (true, ..) => Kind::Read,
            (_, true, _) => Kind::Halt,
            (.., true) => Kind::Repeatable,
            _ => Kind::Once { remembered_for: setup.timing.duplicates },
        };
        if kind == Kind::Halt {
            // A second "stop" may be for a second movement, whatever key it carries (P9).
            request.idempotency_key = None;
        }
        let as_sent = as_sent.unwrap_or_else(|| fingerprint(&agent, &spec.name, &params));
        Ok(Self { agent, action, kind, params, as_sent, request, arrived })
    }

    pub(super) fn into_proposal(
        self,
        id: ProposalId,
        named_targets: Vec<String>,
    ) -> Result<Proposal> {
        let Self { agent, action, kind, params, as_sent, request, arrived } = self;
        let intent = Intent::seal(IntentContent {
            version: INTENT_VERSION,
            proposal_id: id,
            agent,
            action: action.spec.name.clone(),
            connection: action.spec.connection.clone(),
            binding: action.spec.binding,
            params,
            named_targets,
            facts: None,
            plan: None,
        });
        let intent = intent.map_err(|error| StoreError::Invalid(error.to_string()))?;
        Ok(Proposal::admit(intent, kind, request, as_sent, arrived))
    }

    pub(super) fn into_attempt(self) -> Attempt {
        let Self { agent, action, kind, params, as_sent, request, .. } = self;
        let name = &action.spec.name;
        let repeats = Repeat::of(kind, &request, fingerprint(&agent, name, &params), as_sent);
        Attempt { repeats, ..Attempt::typed(&agent.name, name, params.into(), &request) }
    }
}

/// `None` where the request has no action, or params that no schema would take.
fn fingerprint_as_sent(agent: &Agent, form: &Form<'_>) -> Option<Digest> {
    let action = form.get("action")?.as_str()?.trim();
    let of = |params: &Fields| fingerprint(agent, action, params);
    match form.get("params").unwrap_or(&Value::Null) {
        Value::Object(params) => Some(of(params)),
        Value::String(text) => serde_json::from_str::<Fields>(text).ok().map(|params| of(&params)),
        Value::Null => Some(of(&Fields::new())),
        _ => None,
    }
}

impl Attempt {
    /// Of whatever was sent.
    pub(super) fn untyped(agent: &AgentName, body: &Value) -> Self {
        let form = Form::of_any(body);
        let field = |name: &str| form.get(name).cloned().unwrap_or_default();
        let quote = |name: &str| Some(excerpt(form.get(name)?.as_str()?, QUOTED_CHARS));
        Self {
            agent: agent.clone(),
            actor: quote("actor"),
            action: quote("action"),
            params: field("params"),
            reason: field("reason"),
            source: field("source"),
            session: field("session"),
            turn: field("turn"),
            repeats: None,
        }
    }
}
