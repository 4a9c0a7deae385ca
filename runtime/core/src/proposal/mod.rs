//! A proposal: its intent, what was asked and decided, and where it stands. Only the
//! [lifecycle](crate::lifecycle) moves it.

mod cut;
mod fingerprint;
mod mask;
mod moves;
mod passages;
mod record;
#[cfg(any(test, feature = "samples"))]
pub mod samples;
mod seal;
mod stage;
mod wording;

use std::{sync::Arc, time::Duration};

pub use fingerprint::fingerprint;
pub use passages::{Activity, Passage};
pub use record::{Request, RequestRecord, Vote};
pub use seal::{Changes, SealError, Sealed, SealedRecord};
use serde::{Deserialize, Serialize};
pub use stage::{Denial, Doubt, FollowUp, HeldFor, Resolution, Stage, State};

pub use crate::action::Kind;
use crate::{
    audit::{AuditId, Entry, Event, Logged, Record, Subject},
    digest::Digest,
    grant::{GrantError, GrantId, VerifiedGrant},
    intent::Intent,
    keys::{Keyring, Role},
    names::ProposalId,
    plan::{Exchange, Receipt},
    time::Timestamp,
    value::Fields,
};

/// How long a write waits for an earlier one that is not yet in line for its targets. After that it
/// goes ahead, and the earlier one is not sent if it would set the same target.
pub const WAIT_FOR_EARLIER: Duration = Duration::from_secs(3);

/// How many equal halts may be under way at once. More than one, since repeating a halt is the
/// remedy for one that hangs or was lost.
pub const EQUAL_HALTS_AT_ONCE: usize = 8;

#[derive(Clone, Debug)]
pub struct Proposal {
    intent: Intent,
    record: Arc<RequestRecord>,
    /// The digest of the record as it is stored. `None` while it has changes that are not.
    record_digest: Option<Digest>,
    status: Status,
    unsaved: Vec<Entry>,
    has_moved: bool,
    /// Since it was last saved, it has left a stage in which its write could still land.
    was_in_doubt: bool,
    /// The digest of the policy under which the gate is stepping it.
    policy: Option<Digest>,
    passages: passages::Passages,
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
    timeline: Vec<Logged>,
    /// Kept only where the plan's undo needs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    receipt: Option<Receipt>,
    /// The requests to its target that no audit entry has yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    exchanges: Vec<Exchange>,
    /// When a traced proposal began its present [`Activity`], if that was before `at`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    since: Option<Timestamp>,
    /// The digest of the docket's signature, where the gate made both at once for an executor. That
    /// one then has only this signature to verify.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    docket_signature: Option<Digest>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the {by} cannot take a proposal from {from} to {to}")]
pub struct IllegalMove {
    by: Role,
    from: State,
    to: State,
}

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
            mask: None,
            round: 0,
            replans: 0,
            rules: Vec::new(),
            escalations: Vec::new(),
            votes: Vec::new(),
            grant: None,
            trace: None,
        };
        let status = Status {
            version: seal::STATUS_VERSION,
            revision: 0,
            by: Role::Gate,
            at: now,
            stage: Stage::Admitted,
            spent_at: None,
            timeline: Vec::new(),
            receipt: None,
            exchanges: Vec::new(),
            since: None,
            docket_signature: None,
        };
        let mut proposal = Self {
            intent,
            record: record.into(),
            record_digest: None,
            status,
            unsaved: Vec::new(),
            has_moved: true,
            was_in_doubt: false,
            policy: None,
            passages: Default::default(),
        };
        let Request { reason, source, session, turn, .. } = &proposal.record.request;
        let entry =
            proposal.entry(Role::Gate, Event::Proposed).with("params", &proposal.intent.params);
        let undoes = proposal.intent.undoes.as_ref();
        let mut entry = entry
            .with("reason", reason)
            .with("source", source)
            .with("session", session)
            .with("turn", turn)
            .with("batch", proposal.intent.batch)
            .with("undoes", undoes.map(|it| it.proposal));
        entry.subject.person = undoes.and_then(|it| it.person.clone());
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

    /// Whether it has changed since it was last loaded or saved.
    pub fn has_moved(&self) -> bool {
        self.has_moved
    }

    /// The facts that were read, while they wait to be planned on.
    pub fn new_facts(&self) -> Option<&Fields> {
        match self.stage() {
            Stage::Inspected { facts, .. } => Some(facts),
            _ => None,
        }
    }

    /// Whether it sets a state, and only its plan can say of which targets.
    pub fn sets_unnamed_targets(&self) -> bool {
        self.record.kind == Kind::Repeatable && self.intent.named_targets.is_empty()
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

    pub fn receipt(&self) -> Option<&Receipt> {
        self.status.receipt.as_ref()
    }

    /// Its next audit entry names them.
    pub fn note_exchanges(&mut self, exchanges: Vec<Exchange>) {
        self.status.exchanges.extend(exchanges);
    }

    /// Its entries in the audit log, oldest first.
    pub fn timeline(&self) -> &[Logged] {
        &self.status.timeline
    }

    /// For the store, which says where that entry stands.
    pub fn latest_entry_mut(&mut self) -> Option<&mut Logged> {
        self.status.timeline.last_mut()
    }

    /// That of its latest entry, once that is committed.
    pub fn audit_id(&self) -> Option<AuditId> {
        self.timeline().last()?.id()
    }

    /// The id that a grant of this round has.
    pub fn grant_id(&self) -> GrantId {
        GrantId { proposal: self.id(), round: self.record.round }
    }

    pub fn verified_grant(&self, keys: &Keyring) -> Result<VerifiedGrant, GrantError> {
        self.record.grant.as_ref().ok_or(GrantError::Void)?.verify(&self.intent, keys)
    }

    /// False once its outcome, or a person, says that it has changed nothing.
    pub fn may_have_had_effect(&self) -> bool {
        !matches!(self.state(), State::Denied | State::Failed)
            && self.finding().is_none_or(|finding| finding.happened)
    }

    /// It has a finding, or an outcome that can have replaced one.
    pub fn may_have_late_ends(&self) -> bool {
        self.finding().is_some() || matches!(self.state(), State::Executed | State::Accepted)
    }

    /// The finding that an `ended-late` entry bears on, and how that run ended. The finding may have
    /// been corrected since, or replaced by the run's outcome.
    pub fn finding_before(&self, late_end: &Record) -> Option<(Resolution, State)> {
        let run_ended = State::of_late_end(late_end)?;
        let replaced = || Resolution::deserialize(late_end.detail.get("finding")?).ok();
        Some((self.finding().cloned().or_else(replaced)?, run_ended))
    }

    /// For people, where the last late end among its entries shows a finding to be wrong.
    pub fn contradiction_in(&self, entries: &[Record]) -> Option<String> {
        let (finding, run_ended) = entries.iter().rev().find_map(|it| self.finding_before(it))?;
        finding.contradiction_by(run_ended, &finding.person)
    }

    /// Whether its grant still covers a read-back. That of a retired key does not.
    pub fn can_be_read_back(&self, keys: &Keyring) -> bool {
        self.verified_grant(keys).is_ok()
    }

    /// Until when the same request is answered with this proposal although it is final.
    pub fn remembered_until(&self) -> Option<Timestamp> {
        let Kind::Once { remembered_for } = self.record.kind else { return None };
        let remembered = match self.stage() {
            Stage::Denied(denial) => denial.person.is_some(),
            _ => self.finding().is_none_or(|finding| finding.happened),
        };
        remembered.then(|| self.status.at + remembered_for.0)
    }

    /// An audit entry that names this proposal as it now stands.
    pub fn entry(&self, role: Role, event: Event) -> Entry {
        let subject = Subject {
            proposal_id: Some(self.id()),
            agent: Some(self.intent.agent.name.clone()),
            actor: self.record.request.actor.clone(),
            verified_actor: self.intent.agent.actor().map(|actor| actor.name.into()),
            action: Some(self.intent.action.to_string()),
            code: None,
            rules: self.record.rules.clone(),
            approvers: self.record.approvers(),
            person: None,
            handler: Some(self.intent.binding.handler),
            intent_hash: Some(self.intent.hash()),
            policy: None,
        };
        Entry::new(role, event, subject)
    }

    /// Where a person has said whether its unconfirmed write happened, what they said.
    pub fn finding(&self) -> Option<&Resolution> {
        match self.stage() {
            Stage::Unconfirmed(Doubt { follow_up: FollowUp::Resolved(it), .. }) => Some(it),
            _ => None,
        }
    }

    /// The entry that records why its grant was not spent.
    pub fn grant_refused(&self, by: Role, refusal: &GrantError) -> Entry {
        let mut entry = self.entry(by, Event::GrantRefused).with("message", refusal.to_string());
        entry.subject.code = Some(refusal.code());
        entry
    }
}

#[cfg(test)]
mod tests;
