//! A proposal, and the moves that make up its life.
//!
//! Invariant (P8): a move that decides or ends anything leaves an audit entry with the proposal,
//! and the store writes the two in one transaction.

mod cover;
mod cut;
mod fingerprint;
mod record;
mod restore;
#[cfg(any(test, feature = "samples"))]
pub mod samples;
mod seal;
mod stage;
mod wording;

use std::{sync::Arc, time::Duration};

pub use fingerprint::fingerprint;
pub use record::{Kind, Request, RequestRecord, Vote};
pub use seal::{Changes, SealError, Sealed, SealedRecord};
use serde::{Deserialize, Serialize};
pub use stage::{Denial, Doubt, FollowUp, Resolution, Stage, State};

use crate::{
    audit::{AuditId, Entry, Event, Subject},
    caps::Timing,
    digest::Digest,
    grant::{Grant, GrantError, GrantId},
    intent::Intent,
    keys::{Keyring, Role},
    names::ProposalId,
    outcome::Delivery,
    ruling::Escalation,
    time::Timestamp,
    value::{Failure, Fields},
};

/// How long a write waits for an earlier one that is not yet in line for its targets. After that it
/// goes ahead, and the earlier one is not sent if it would set the same target.
pub const WAIT_FOR_EARLIER: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct Proposal {
    intent: Intent,
    record: Arc<RequestRecord>,
    /// The digest of the record as it is stored. `None` while it has changes that are not.
    record_digest: Option<Digest>,
    status: Status,
    unsaved: Vec<Entry>,
}

/// The half that whichever role moved the proposal last has signed.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Status {
    version: u32,
    /// How often it was saved.
    revision: u32,
    by: Role,
    at: Timestamp,
    stage: Stage,
    spent_at: Option<Timestamp>,
    timeline: Vec<AuditId>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the {by} cannot take a proposal from {from} to {to}")]
pub struct IllegalMove {
    by: Role,
    from: State,
    to: State,
}

type Moved = Result<(), IllegalMove>;

impl Proposal {
    /// `as_sent` is the fingerprint of the params before they were typed.
    pub fn admit(
        intent: Intent,
        kind: Kind,
        request: Request,
        as_sent: Digest,
        now: Timestamp,
    ) -> Self {
        let fingerprint = intent.fingerprint();
        let record = RequestRecord {
            created_at: now,
            kind,
            request,
            fingerprint,
            as_sent: Some(as_sent).filter(|as_sent| *as_sent != fingerprint),
            cover: None,
            round: 0,
            replans: 0,
            rules: Vec::new(),
            escalations: Vec::new(),
            votes: Vec::new(),
            grant: None,
        };
        let status = Status {
            version: seal::STATUS_VERSION,
            revision: 0,
            by: Role::Gate,
            at: now,
            stage: Stage::Admitted,
            spent_at: None,
            timeline: Vec::new(),
        };
        let mut proposal = Self {
            intent,
            record: record.into(),
            record_digest: None,
            status,
            unsaved: Vec::new(),
        };
        let Request { reason, source, session, turn, .. } = &proposal.record.request;
        let entry =
            proposal.entry(Role::Gate, Event::Proposed).with("params", &proposal.intent.params);
        let entry = entry
            .with("reason", reason)
            .with("source", source)
            .with("session", session)
            .with("turn", turn);
        proposal.unsaved.push(entry);
        proposal
    }

    pub fn id(&self) -> ProposalId {
        self.intent.proposal_id
    }

    pub fn intent(&self) -> &Intent {
        &self.intent
    }

    pub fn record(&self) -> &RequestRecord {
        &self.record
    }

    pub fn stage(&self) -> &Stage {
        &self.status.stage
    }

    pub fn state(&self) -> State {
        self.stage().state()
    }

    /// 0 until it is first stored.
    pub fn revision(&self) -> u32 {
        self.status.revision
    }

    pub fn updated_at(&self) -> Timestamp {
        self.status.at
    }

    pub fn spent_at(&self) -> Option<Timestamp> {
        self.status.spent_at
    }

    /// Its entries in the audit log, oldest first.
    pub fn timeline(&self) -> &[AuditId] {
        &self.status.timeline
    }

    /// The id that a grant of this round has.
    pub fn grant_id(&self) -> GrantId {
        GrantId { proposal: self.id(), round: self.record.round }
    }

    /// Whether its grant still covers a read-back. That of a retired key does not.
    pub fn can_be_read_back(&self, keys: &Keyring) -> bool {
        self.record.grant.as_ref().is_some_and(|grant| grant.verify(&self.intent, keys).is_ok())
    }

    /// Until when the same request is answered with this proposal although it is final.
    pub fn remembered_until(&self) -> Option<Timestamp> {
        let Kind::Once { remembered_for } = self.record.kind else { return None };
        let remembered = match self.stage() {
            Stage::Denied(denial) => denial.person.is_some(),
            Stage::Unconfirmed(Doubt { follow_up: FollowUp::Resolved(resolution), .. }) => {
                resolution.happened
            }
            _ => true,
        };
        remembered.then(|| self.status.at + remembered_for.0)
    }

    /// An audit entry that names this proposal as it now stands.
    pub fn entry(&self, role: Role, event: Event) -> Entry {
        let subject = Subject {
            proposal_id: Some(self.id()),
            agent: Some(self.intent.agent.name.clone()),
            actor: self.record.request.actor.clone(),
            action: Some(self.intent.action.to_string()),
            code: None,
            rules: self.record.rules.clone(),
            approvers: self.record.approvers(),
            person: None,
            handler: Some(self.intent.binding.handler),
            intent_hash: Some(self.intent.hash()),
        };
        Entry::new(role, event, subject)
    }

    fn record_mut(&mut self) -> &mut RequestRecord {
        self.record_digest = None;
        Arc::make_mut(&mut self.record)
    }

    fn enter(&mut self, by: Role, stage: Stage, now: Timestamp) -> Moved {
        if !self.stage().may_become(&stage, by) {
            return Err(IllegalMove { by, from: self.state(), to: stage.state() });
        }
        (self.status.stage, self.status.by, self.status.at) = (stage, by, now);
        Ok(())
    }

    /// Leaves an entry that says what the agent would now be told.
    fn report(&mut self, event: Event, person: Option<String>) {
        let mut entry = self.entry(self.status.by, event).with("observed", self.observed());
        if event != Event::Executed {
            entry = entry.with("message", self.message()).with("private", self.private_message());
        }
        (entry.subject.code, entry.subject.person) = (Some(self.code()), person);
        self.unsaved.push(entry);
    }

    /// Leaves an entry that says what was decided on.
    fn report_decision(&mut self, event: Event) {
        let summary = self.intent.plan.as_ref().map(|plan| &plan.summary);
        let entry = self
            .entry(Role::Gate, event)
            .with("summary", summary)
            .with("targets", self.intent.targets());
        let escalations = Some(&self.record.escalations).filter(|_| event == Event::Escalated);
        self.unsaved.push(entry.with("facts", &self.intent.facts).with("escalations", escalations));
    }
}

/// The gate's moves.
impl Proposal {
    /// Asks an executor for the facts that planning needs.
    pub fn ask_for_facts(&mut self, read_grant: Grant, now: Timestamp) -> Moved {
        self.enter(
            Role::Gate,
            Stage::Inspecting { deadline: read_grant.unverified_claims().expires },
            now,
        )?;
        self.record_mut().grant = Some(read_grant);
        Ok(())
    }

    /// Begins a round on this intent, which policy has judged by these rules. A move must follow.
    pub fn open_round(&mut self, intent: Intent, rules: Vec<String>) {
        let replanned =
            self.intent.plan.is_some() && matches!(self.stage(), Stage::Inspected { .. });
        self.intent = intent;
        let record = self.record_mut();
        record.round += 1;
        record.replans += u32::from(replanned);
        (record.rules, record.grant) = (rules, None);
        record.votes.clear();
    }

    pub fn escalate(
        &mut self,
        escalations: Vec<Escalation>,
        deadline: Timestamp,
        now: Timestamp,
    ) -> Moved {
        self.enter(Role::Gate, Stage::Pending { deadline }, now)?;
        self.record_mut().escalations = escalations;
        self.report_decision(Event::Escalated);
        Ok(())
    }

    /// Adds a vote, and drops the earlier ones that are no longer valid.
    pub fn vote(&mut self, vote: Vote, still_valid: impl Fn(&Vote) -> bool) -> Moved {
        let Stage::Pending { deadline } = *self.stage() else {
            return Err(IllegalMove { by: Role::Gate, from: self.state(), to: State::Pending });
        };
        self.enter(Role::Gate, Stage::Pending { deadline }, vote.at)?;
        let mut entry = self.entry(Role::Gate, Event::Voted);
        entry.subject.person = Some(vote.person.name.clone());
        self.unsaved.push(entry);
        let votes = &mut self.record_mut().votes;
        votes.retain(|earlier| !earlier.person.is(&vote.person) && still_valid(earlier));
        votes.push(vote);
        Ok(())
    }

    pub fn grant(&mut self, grant: Grant, now: Timestamp) -> Moved {
        let deadline = grant.unverified_claims().expires;
        let stage = match self.record.kind {
            Kind::Read => Stage::Inspecting { deadline },
            _ => Stage::Approved { deadline },
        };
        self.enter(Role::Gate, stage, now)?;
        self.record_mut().grant = Some(grant);
        self.report_decision(Event::Granted);
        Ok(())
    }

    /// A person asks for one more read of an `unconfirmed` write.
    pub fn recheck(&mut self, person: &str, now: Timestamp) -> Moved {
        let mut doubt = self.doubt()?;
        let until = match doubt.follow_up {
            FollowUp::Reread { until, .. } => until,
            _ => now,
        };
        doubt.follow_up = FollowUp::Reread { at: now, until };
        self.enter(Role::Gate, Stage::Unconfirmed(doubt), now)?;
        self.report(Event::Recheck, Some(person.into()));
        Ok(())
    }

    pub fn resolve(&mut self, resolution: Resolution) -> Moved {
        let (person, now) = (resolution.person.clone(), resolution.at);
        let doubt = Doubt { follow_up: FollowUp::Resolved(resolution), ..self.doubt()? };
        self.enter(Role::Gate, Stage::Unconfirmed(doubt), now)?;
        self.report(Event::Resolved, Some(person));
        Ok(())
    }

    fn doubt(&self) -> Result<Doubt, IllegalMove> {
        match self.stage() {
            Stage::Unconfirmed(doubt) => Ok(doubt.clone()),
            other => {
                Err(IllegalMove { by: Role::Gate, from: other.state(), to: State::Unconfirmed })
            }
        }
    }
}

/// The executor's moves.
impl Proposal {
    /// Records what `inspect` gave. For a read action that is the outcome.
    pub fn inspected(&mut self, result: Result<Fields, Failure>, now: Timestamp) -> Moved {
        let deadline = self.stage().due().unwrap_or(now);
        let stage = match (self.record.kind, result) {
            (Kind::Read, Ok(observed)) => Stage::Executed { observed },
            (Kind::Read, Err(cause)) => Stage::Failed { cause, observed: None },
            (_, Ok(facts)) => {
                return self.enter(Role::Executor, Stage::Inspected { facts, deadline }, now);
            }
            (_, Err(cause)) => Stage::Denied(cause.into()),
        };
        self.end(Role::Executor, stage, now)
    }

    pub fn start_run(&mut self, node: &str, lease: Timestamp, now: Timestamp) -> Moved {
        self.enter(Role::Executor, Stage::Running { node: node.into(), lease }, now)?;
        self.status.spent_at = Some(now);
        let subject = Subject {
            proposal_id: Some(self.id()),
            intent_hash: Some(self.intent.hash()),
            ..Subject::default()
        };
        self.unsaved.push(Entry::new(Role::Executor, Event::Spent, subject));
        Ok(())
    }

    /// The facts changed before the first write, so the gate must plan and decide anew.
    pub fn drifted(&mut self, facts: Fields, deadline: Timestamp, now: Timestamp) -> Moved {
        let entry = self.entry(Role::Executor, Event::Drifted).with("facts", &facts);
        self.enter(Role::Executor, Stage::Inspected { facts, deadline }, now)?;
        self.unsaved.push(entry);
        Ok(())
    }
}

/// Moves of either role.
impl Proposal {
    pub fn deny(&mut self, by: Role, denial: impl Into<Denial>, now: Timestamp) -> Moved {
        self.end(by, Stage::Denied(denial.into()), now)
    }

    /// An approved proposal's grant turns out to be spent, so its row was put back to an earlier
    /// state. Its writes may have left, and it must not be called `denied` (P4).
    pub fn found_spent(&mut self, by: Role, spent_at: Timestamp, now: Timestamp) -> Moved {
        let cause = Failure::from(GrantError::Spent(spent_at));
        let doubt = Doubt {
            delivery: Delivery::Unknown(cause.clone()),
            cause,
            observed: None,
            receipt: None,
            follow_up: FollowUp::Reread { at: now, until: now },
        };
        self.status.spent_at = Some(spent_at);
        self.end(by, Stage::Unconfirmed(doubt), now)
    }

    /// The entry that records why its grant was not spent.
    pub fn grant_refused(&self, by: Role, refusal: &GrantError) -> Entry {
        let mut entry = self.entry(by, Event::GrantRefused).with("message", refusal.to_string());
        entry.subject.code = Some(refusal.code());
        entry
    }

    /// When to read an unconfirmed write again, if its time for that is not over.
    pub fn next_reread(&self, timing: &Timing, now: Timestamp) -> FollowUp {
        let spent_at = self.spent_at().unwrap_or(now);
        let period = match self.record.kind {
            Kind::Once { .. } => timing.reread,
            _ => timing.reread_repeatable,
        };
        let until = match self.stage() {
            Stage::Unconfirmed(Doubt { follow_up: FollowUp::Reread { until, .. }, .. }) => *until,
            _ => now + period.0,
        };
        FollowUp::reread(spent_at, until, now)
    }

    /// Gives the proposal an outcome. A reread that changes only the time of the next leaves no entry.
    pub fn end(&mut self, by: Role, stage: Stage, now: Timestamp) -> Moved {
        let (event, person) = match (&stage, self.stage()) {
            (Stage::Unconfirmed(new), Stage::Unconfirmed(old))
                if (&new.cause.code, &new.observed) == (&old.cause.code, &old.observed) =>
            {
                return self.enter(by, stage, now);
            }
            (Stage::Unconfirmed(_), _) => (Event::Unconfirmed, None),
            (Stage::Executed { .. }, _) => (Event::Executed, None),
            (Stage::Accepted { .. }, _) => (Event::Accepted, None),
            (Stage::Failed { .. }, _) => (Event::Failed, None),
            (Stage::Denied(denial), _) => (Event::Denied, denial.person.clone()),
            _ => return Err(IllegalMove { by, from: self.state(), to: stage.state() }),
        };
        self.enter(by, stage, now)?;
        self.report(event, person);
        Ok(())
    }
}

#[cfg(test)]
mod tests;
