//! Takes from a request's body all that admission needs of it.
//!
//! Invariant: the body ends here, and each field is read as typing reads it. So a retry is known by
//! the same key and params whether or not it can still be typed.

use serde_json::Value;
use writgate_core::{
    batch::Place,
    code::Code,
    digest::Digest,
    identity::Agent,
    intent::{INTENT_VERSION, Intent, IntentContent},
    names::{AgentName, ProposalId},
    proposal::{Kind, Proposal, fingerprint},
    text::{QUOTED_CHARS, excerpt},
    time::Timestamp,
    trace::TraceParent,
    undo::Undoing,
    value::Fields,
};
use writgate_store::{Result, StoreError};

use super::attempt::{Attempt, RetryKey};
use crate::{Config, Refusal, Submission, form::Form};

/// A request that can become a proposal.
pub(crate) struct Typed {
    pub agent: Agent,
    pub submission: Submission,
    /// The fingerprint of the params as they were sent.
    as_sent: Digest,
    arrived: Timestamp,
    undoes: Option<Undoing>,
    pub parent: Option<TraceParent>,
}

impl Typed {
    pub(super) fn read(
        setup: &impl Config,
        agent: Agent,
        body: Value,
        turn: Option<&str>,
        arrived: Timestamp,
    ) -> Result<Self, Box<(Attempt, Refusal)>> {
        let mut form = Form::of_any(&body);
        let as_sent = fingerprint_as_sent(&agent, &form);
        let mut submission = setup.read_request(&agent, &body, turn).map_err(|refusal| {
            // No change of config brings this refusal about, and no duplicate may hide it.
            let as_sent = as_sent.filter(|_| refusal.code != Code::AgentMismatch);
            let key = form.idempotency_key(&agent);
            let retry_key = as_sent.map(|as_sent| RetryKey { key, fingerprint: as_sent, as_sent });
            Box::new((Attempt { retry_key, ..Attempt::untyped(&agent.name, &body) }, refusal))
        })?;
        if submission.kind == Kind::Halt {
            // A second "stop" may be for a second movement, whatever key it carries (P9).
            submission.request.idempotency_key = None;
        }
        let as_sent =
            as_sent.unwrap_or_else(|| fingerprint(&agent, &submission.action, &submission.params));
        Ok(Self { agent, submission, as_sent, arrived, undoes: None, parent: None })
    }

    pub(crate) fn of_undo(
        agent: Agent,
        submission: Submission,
        undoing: Undoing,
        arrived: Timestamp,
    ) -> Self {
        let as_sent = undoing.fingerprint(&agent, &submission.action, &submission.params);
        Self { agent, submission, as_sent, arrived, undoes: Some(undoing), parent: None }
    }

    pub(crate) fn under(self, parent: Option<TraceParent>) -> Self {
        Self { parent, ..self }
    }

    pub(super) fn into_proposal(
        self,
        proposal_id: ProposalId,
        batch: Option<Place>,
        named_targets: Vec<String>,
    ) -> Result<Proposal> {
        let Submission { action, connection, binding, kind, params, request, .. } = self.submission;
        let intent = Intent::seal(IntentContent {
            version: INTENT_VERSION,
            proposal_id,
            agent: self.agent,
            action,
            connection,
            binding,
            params,
            named_targets,
            facts: None,
            plan: None,
            batch,
            undoes: self.undoes,
        });
        let intent = intent.map_err(|error| StoreError::Invalid(error.to_string()))?;
        Ok(Proposal::admit(intent, kind, request, self.as_sent, self.arrived))
    }

    pub(super) fn retry_key(&self) -> Option<RetryKey> {
        let Submission { action, kind, params, request, .. } = &self.submission;
        let typed = match self.undoes {
            Some(_) => self.as_sent,
            None => fingerprint(&self.agent, action, params),
        };
        RetryKey::of(*kind, request, typed, self.as_sent)
    }

    pub(super) fn attempt(&self) -> Attempt {
        let Submission { action, params, request, .. } = &self.submission;
        let attempt = Attempt::typed(&self.agent.name, action, params.clone().into(), request);
        Attempt { retry_key: self.retry_key(), ..attempt }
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
            retry_key: None,
        }
    }
}
