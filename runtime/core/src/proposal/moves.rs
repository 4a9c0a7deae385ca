//! The changes that the lifecycle's steps are made of. Each checks that its role may make it.
//!
//! Invariant (P8): a move that decides or ends anything leaves an audit entry with the proposal,
//! and the store writes the two in one transaction.

use std::sync::Arc;

use super::{
    Denial, Doubt, FollowUp, HeldFor, IllegalMove, Kind, Proposal, RequestRecord, Resolution,
    Stage, State, Vote,
};
use crate::{
    audit::{Entry, Event, Subject},
    caps::Timing,
    code::Code,
    digest::Digest,
    grant::{Grant, GrantError},
    intent::Intent,
    keys::Role,
    plan::Receipt,
    ruling::Escalation,
    time::Timestamp,
    value::{Failure, Fields},
};

type Moved = Result<(), IllegalMove>;

impl Proposal {
    pub(super) fn record_mut(&mut self) -> &mut RequestRecord {
        self.record_digest = None;
        Arc::make_mut(&mut self.record)
    }

    fn enter(&mut self, by: Role, stage: Stage, now: Timestamp) -> Moved {
        if !self.stage().may_become(&stage, by) {
            return Err(IllegalMove { by, from: self.state(), to: stage.state() });
        }
        self.set_stage(by, stage, now);
        Ok(())
    }

    fn set_stage(&mut self, by: Role, stage: Stage, now: Timestamp) {
        self.note_passage(&stage, now);
        self.was_in_doubt |= self.stage().can_still_land();
        (self.status.stage, self.status.by, self.status.at) = (stage, by, now);
        self.has_moved = true;
    }

    /// Leaves an entry that says what the agent would now be told.
    fn report(&mut self, event: Event, person: Option<String>) {
        let mut entry = self.entry(self.status.by, event).with("observed", self.observed());
        if event != Event::Executed {
            entry = entry.with("message", self.message()).with("private", self.private_message());
        }
        (entry.subject.code, entry.subject.person) = (Some(self.code()), person);
        let is_by_the_rules = event == Event::Denied && entry.subject.person.is_none();
        entry.subject.policy = self.policy.filter(|_| is_by_the_rules);
        self.leave(entry);
    }

    fn leave(&mut self, entry: Entry) {
        let entry = self.with_requests(entry);
        self.unsaved.push(entry);
    }

    /// Hands the entry the requests to the target that no earlier one has taken.
    fn with_requests(&mut self, entry: Entry) -> Entry {
        let exchanges = std::mem::take(&mut self.status.exchanges);
        entry.with("requests", Some(exchanges).filter(|all| !all.is_empty()))
    }

    /// Leaves an entry that says what was decided on.
    fn report_decision(&mut self, event: Event) {
        let summary = self.intent.plan.as_ref().map(|plan| &plan.summary);
        let mut entry = self
            .entry(Role::Gate, event)
            .with("summary", summary)
            .with("targets", self.intent.targets());
        let escalations = Some(&self.record.escalations).filter(|_| event == Event::Escalated);
        entry.subject.policy = self.policy;
        self.leave(entry.with("facts", &self.intent.facts).with("escalations", escalations));
    }
}

/// The gate's moves.
impl Proposal {
    /// The entries of the decisions that follow name it.
    pub(crate) fn judge_under(&mut self, policy: Digest) {
        self.policy = Some(policy);
    }

    /// Asks an executor for the facts that planning needs.
    pub(crate) fn ask_for_facts(&mut self, read_grant: Grant, now: Timestamp) -> Moved {
        self.enter(
            Role::Gate,
            Stage::Inspecting { deadline: read_grant.unverified_claims().expires },
            now,
        )?;
        self.record_mut().grant = Some(read_grant);
        Ok(())
    }

    /// Begins a round on this intent, which policy has judged by these rules. A move must follow.
    pub(crate) fn open_round(&mut self, intent: Intent, rules: Vec<String>) {
        let replanned = self.intent.plan.is_some() && self.new_facts().is_some();
        self.intent = intent;
        let record = self.record_mut();
        record.round += 1;
        record.replans += u32::from(replanned);
        (record.rules, record.grant) = (rules, None);
        record.votes.clear();
    }

    /// Begins a further round on the same intent, without the votes of the last.
    pub(crate) fn reopen_round(&mut self, rules: Vec<String>) {
        self.open_round(self.intent.clone(), rules);
    }

    pub(crate) fn escalate(
        &mut self,
        escalations: Vec<Escalation>,
        deadline: Timestamp,
        now: Timestamp,
    ) -> Moved {
        self.enter(Role::Gate, Stage::Pending { deadline }, now)?;
        self.put_to_people(escalations);
        Ok(())
    }

    fn put_to_people(&mut self, escalations: Vec<Escalation>) {
        let asked = escalations.into_iter().map(|each| each.for_request_of(&self.intent.agent));
        self.record_mut().escalations = asked.collect();
        self.report_decision(Event::Escalated);
    }

    pub(crate) fn hold(&mut self, until: HeldFor, deadline: Timestamp, now: Timestamp) -> Moved {
        self.enter(Role::Gate, Stage::Held { until, deadline }, now)
    }

    /// Like [`Self::escalate`], for a step that another stands for.
    pub(crate) fn hold_for_people(
        &mut self,
        escalations: Vec<Escalation>,
        deadline: Timestamp,
        now: Timestamp,
    ) -> Moved {
        self.hold(HeldFor::People, deadline, now)?;
        self.put_to_people(escalations);
        Ok(())
    }

    /// A step has all of its batch's escalations, so only its rules say which are its own.
    pub(crate) fn add_rules(&mut self, own: &[Escalation]) {
        for Escalation { rule, .. } in own {
            if !self.record.rules.contains(rule) {
                self.record_mut().rules.push(rule.clone());
            }
        }
    }

    /// Gives a step the questions and votes of its batch's first.
    pub(crate) fn share_approval(&mut self, first: &RequestRecord) {
        let record = self.record_mut();
        (record.escalations, record.votes) = (first.escalations.clone(), first.votes.clone());
    }

    /// Adds a vote, and drops the earlier ones that are no longer valid.
    pub(crate) fn vote(&mut self, vote: Vote, still_valid: impl Fn(&Vote) -> bool) -> Moved {
        let Stage::Pending { deadline } = *self.stage() else {
            return Err(IllegalMove { by: Role::Gate, from: self.state(), to: State::Pending });
        };
        self.enter(Role::Gate, Stage::Pending { deadline }, vote.at)?;
        let entry = self.entry(Role::Gate, Event::Voted).with("groups", &vote.person.groups);
        let mut entry = entry.with("login", &vote.person.login);
        entry.subject.person = Some(vote.person.name.clone());
        self.unsaved.push(entry);
        let votes = &mut self.record_mut().votes;
        votes.retain(|earlier| !earlier.person.is(&vote.person) && still_valid(earlier));
        votes.push(vote);
        Ok(())
    }

    pub(crate) fn grant(&mut self, grant: Grant, now: Timestamp) -> Moved {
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
    pub(crate) fn recheck(&mut self, person: &str, now: Timestamp) -> Moved {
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

    pub(crate) fn resolve(&mut self, resolution: Resolution) -> Moved {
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
    pub(crate) fn inspected(&mut self, result: Result<Fields, Failure>, now: Timestamp) -> Moved {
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

    pub(crate) fn start_run(&mut self, node: &str, lease: Timestamp, now: Timestamp) -> Moved {
        self.enter(Role::Executor, Stage::Running { node: node.into(), lease }, now)?;
        self.status.spent_at = Some(now);
        let subject = Subject {
            proposal_id: Some(self.id()),
            agent: Some(self.intent.agent.name.clone()),
            intent_hash: Some(self.intent.hash()),
            ..Subject::default()
        };
        self.unsaved.push(Entry::new(Role::Executor, Event::Spent, subject));
        Ok(())
    }

    /// The facts changed before the first write, so the gate must plan and decide anew.
    pub(crate) fn drifted(&mut self, facts: Fields, deadline: Timestamp, now: Timestamp) -> Moved {
        let entry = self.entry(Role::Executor, Event::Drifted).with("facts", &facts);
        self.enter(Role::Executor, Stage::Inspected { facts, deadline }, now)?;
        self.leave(entry);
        Ok(())
    }

    /// For a run that has ended after a person's finding.
    pub(crate) fn late_end(&mut self, state: State, finding: &Resolution) -> Entry {
        let entry = self.entry(Role::Executor, Event::EndedLate);
        self.with_requests(entry.with("state", state).with("finding", finding))
    }

    pub(crate) fn keep_for_undo(&mut self, receipt: Option<Receipt>) {
        let undo = self.intent.plan.as_ref().and_then(|plan| plan.undo.as_ref());
        self.status.receipt = receipt.filter(|_| undo.is_some_and(|undo| undo.needs_receipt()));
    }
}

/// Moves of either role.
impl Proposal {
    pub(crate) fn deny(&mut self, by: Role, denial: impl Into<Denial>, now: Timestamp) -> Moved {
        self.end(by, Stage::Denied(denial.into()), now)
    }

    /// `first` was said not to have happened, which invited the agent to ask again, and it did happen.
    pub(crate) fn deny_if_repeat_of(
        &mut self,
        first: &Intent,
        spent_at: Option<Timestamp>,
        by: Role,
        now: Timestamp,
    ) -> Moved {
        let is_same = self.intent().asks_the_same_as(first);
        if !is_same || !self.state().is_before_run() || spent_at.is_some() {
            return Ok(());
        }
        let message = format!(
            "It repeats the proposal {}, which did happen after all. Do not propose it again.",
            first.proposal_id
        );
        self.deny(by, Failure::new(Code::AlreadyHappened, message), now)
    }

    /// An approved proposal's grant turns out to be spent, so its row was put back to an earlier
    /// state. Its writes may have left, and it must not be called `denied` (P4).
    pub(crate) fn found_spent(&mut self, by: Role, spent_at: Timestamp, now: Timestamp) -> Moved {
        let follow_up = FollowUp::Reread { at: now, until: now };
        let doubt = Doubt::unknown(GrantError::Spent(spent_at).into(), follow_up);
        self.status.spent_at = Some(spent_at);
        self.end(by, Stage::Unconfirmed(doubt), now)
    }

    /// For a proposal whose record cannot be relied on. No role can make this move while it serves,
    /// so it does not go through `enter`.
    pub(crate) fn put_in_doubt(&mut self, cause: Failure, follow_up: FollowUp, now: Timestamp) {
        self.set_stage(Role::Gate, Stage::Unconfirmed(Doubt::unknown(cause, follow_up)), now);
        self.report(Event::Unconfirmed, None);
    }

    /// When to read an unconfirmed write again, if its time for that is not over.
    pub(crate) fn next_reread(&self, timing: &Timing, now: Timestamp) -> FollowUp {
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
    pub(crate) fn end(&mut self, by: Role, stage: Stage, now: Timestamp) -> Moved {
        let (event, person) = match (&stage, self.stage()) {
            (Stage::Unconfirmed(new), Stage::Unconfirmed(old))
                if (&new.cause.code, &new.observed) == (&old.cause.code, &old.observed) =>
            {
                self.status.exchanges.clear();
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
