//! A request that makes no new proposal: it repeats an earlier one, or it is refused.
//!
//! Invariant (P4): a refusal is given only in the transaction that has looked for the proposal which
//! the request repeats. That one may have been sent, and "nothing was done" would be false.

use serde_json::{Value, json};
use writgate_core::{
    audit::{Entry, Event, Subject},
    code::Code,
    digest::Digest,
    keys::Role,
    names::AgentName,
    proposal::{Kind, Proposal, Request},
};
use writgate_store::{Result, Storage, Transaction};

use super::{Answer, Duplicate};
use crate::{Cause, Config, Gate, Refusal};

/// What the audit log keeps of a request.
pub(crate) struct Attempt {
    pub agent: AgentName,
    pub actor: Option<String>,
    pub action: Option<String>,
    pub params: Value,
    pub reason: Value,
    pub source: Value,
    pub session: Value,
    pub turn: Value,
    /// `None` where no earlier proposal can answer for it.
    pub retry_key: Option<RetryKey>,
}

/// What a retry is known by.
pub(crate) struct RetryKey {
    pub key: Option<String>,
    /// Of the params in their normal form, or as they were sent where they have none today.
    pub fingerprint: Digest,
    /// Of the params as they were sent.
    pub as_sent: Digest,
}

impl RetryKey {
    pub(super) fn of(
        kind: Kind,
        request: &Request,
        fingerprint: Digest,
        as_sent: Digest,
    ) -> Option<Self> {
        let key = request.idempotency_key.clone();
        let can_repeat = key.is_some() || !matches!(kind, Kind::Read | Kind::Halt);
        can_repeat.then_some(Self { key, fingerprint, as_sent })
    }

    pub(super) fn of_proposal(proposal: &Proposal) -> Option<Self> {
        let record = proposal.record();
        let as_sent = record.as_sent.unwrap_or(record.fingerprint);
        Self::of(record.kind, &record.request, record.fingerprint, as_sent)
    }

    pub(super) fn fingerprints(&self) -> [Digest; 2] {
        [self.fingerprint, self.as_sent]
    }

    /// The earlier proposal, or why the key cannot be used.
    pub(super) fn find(
        &self,
        tx: &mut dyn Transaction,
        agent: &str,
    ) -> Result<Option<Result<Proposal, Refusal>>> {
        let Some(key) = &self.key else {
            return Ok(tx.find_duplicate(agent, self.fingerprints())?.map(Ok));
        };
        Ok(tx.find_by_key(agent, key)?.map(|earlier| {
            let is_same = earlier.asks_for(self.fingerprints()) && earlier.intent().batch.is_none();
            if is_same { Ok(earlier) } else { Err(Self::reused(&earlier)) }
        }))
    }

    pub(super) fn reused(earlier: &Proposal) -> Refusal {
        let owner = match earlier.intent().batch {
            Some(place) => format!("the batch {}, which has other steps", place.id),
            None => format!(
                "the proposal {}, which has another action or other params, and is {}",
                earlier.id(),
                earlier.state()
            ),
        };
        let message =
            format!("This `idempotency_key` belongs to {owner}. Use a new key for a new proposal.");
        Refusal::new(Cause::Conflict, Code::IdempotencyKeyReused, message)
    }
}

impl Attempt {
    pub(super) fn typed(agent: &AgentName, action: &str, params: Value, request: &Request) -> Self {
        Self {
            agent: agent.clone(),
            actor: request.actor.clone(),
            action: Some(action.into()),
            params,
            reason: json!(request.reason),
            source: json!(request.source),
            session: json!(request.session),
            turn: json!(request.turn),
            retry_key: None,
        }
    }

    pub(super) fn of_proposal(proposal: &Proposal) -> Self {
        let (intent, request) = (proposal.intent(), &proposal.record().request);
        let params = intent.params.clone().into();
        let retry_key = RetryKey::of_proposal(proposal);
        Self { retry_key, ..Self::typed(&intent.agent.name, &intent.action, params, request) }
    }
}

impl<S: Storage, C: Config> Gate<S, C> {
    /// Records the attempt as a duplicate of the proposal, or as refused.
    pub(super) fn record_answer(
        &self,
        tx: &mut dyn Transaction,
        attempt: &Attempt,
        answer: Result<Proposal, Refusal>,
    ) -> Result<Result<Answer, Refusal>> {
        let earlier = match answer {
            Ok(earlier) => earlier,
            Err(refusal) => return self.record_refusal(tx, attempt, refusal).map(Err),
        };
        let has_same_key = attempt.retry_key.as_ref().is_some_and(|retry| retry.key.is_some());
        let duplicate = Some(self.record_duplicate(tx, attempt, &earlier, has_same_key)?);
        Ok(Ok(Answer { duplicate, proposal: earlier }))
    }

    pub(super) fn record_duplicate(
        &self,
        tx: &mut dyn Transaction,
        attempt: &Attempt,
        earlier: &Proposal,
        has_same_key: bool,
    ) -> Result<Duplicate> {
        let mut entry = earlier.entry(Role::Gate, Event::Duplicate);
        entry.subject.actor.clone_from(&attempt.actor);
        let entry = entry.with("reason", &attempt.reason).with("source", &attempt.source);
        Ok(Duplicate { entry: self.record_attempt(tx, &attempt.agent, entry)?, has_same_key })
    }

    pub(super) fn record_refusal(
        &self,
        tx: &mut dyn Transaction,
        attempt: &Attempt,
        refusal: Refusal,
    ) -> Result<Refusal> {
        let (agent, action, code) =
            (attempt.agent.clone(), attempt.action.clone(), refusal.code.clone());
        let subject = Subject {
            agent: Some(agent.clone()),
            actor: attempt.actor.clone(),
            action: action.clone(),
            code: Some(code.clone()),
            ..Subject::default()
        };
        let entry = Entry::new(Role::Gate, Event::Refused, subject)
            .with("params", &attempt.params)
            .with("reason", &attempt.reason)
            .with("source", &attempt.source)
            .with("session", &attempt.session)
            .with("turn", &attempt.turn)
            .with("message", &refusal.message);
        let entry = self.record_attempt(tx, &agent, entry)?;
        if entry.is_none() {
            return Ok(self.refusal_past_budget(refusal));
        }
        let log = move || tracing::info!(agent = &*agent, action, code = code.as_str(), "refused");
        tx.after_commit(Box::new(log));
        Ok(Refusal { entry: entry.map(Box::new), ..refusal })
    }
}
