//! Turns a ruling, and the votes on it, into a denial, a question to people, or a grant.
//!
//! Invariant: this is the only place that mints a `write` grant. It does so in the transaction that
//! reads the stops and counts the limits, so no race can pass them.

mod concealment;

use std::sync::Arc;

use writgate_core::{
    code::Code,
    grant::{Claims, Grant, Scope},
    keys::{Keyring, Role},
    names::ProposalId,
    proposal::{Kind, Proposal, RequestRecord, Stage, State},
    ruling::{Escalation, Ruling, Verdict},
    time::Timestamp,
    value::Failure,
};
use writgate_store::{Result, Tx, View};

use crate::{
    Gate, Setup,
    advisor::ADVISOR,
    planning::{Judged, Judgement, Unjudged, check_target},
};

/// The rule under which people are told that a later write to the target has gone ahead.
const OVERTAKEN: &str = "order:overtaken";

pub(crate) fn mint(
    proposal: &Proposal,
    scope: Scope,
    expires: Timestamp,
    keys: &Keyring,
) -> Result<Grant> {
    let claims =
        Claims { id: proposal.grant_id(), intent: proposal.intent().hash(), scope, expires };
    Ok(Grant::mint(claims, keys)?)
}

pub(crate) fn planning_timed_out() -> Failure {
    let message = "It was not planned in time, so it was dropped: no executor is running, or the \
                   target or the handler is too slow. It will not run later.";
    Failure::new(Code::PlanningTimedOut, message)
}

/// An approval answers only what the person was shown.
pub(crate) fn are_answered(needed: &[Escalation], shown: &[Escalation]) -> bool {
    needed.iter().all(|needed| shown.iter().any(|shown| shown.answers(needed)))
}

/// The advisor is not asked again, so its objection must outlast a new round.
pub(crate) fn lasting_escalations(record: &RequestRecord) -> impl Iterator<Item = Escalation> {
    record.escalations.iter().filter(|each| each.rule == ADVISOR).cloned()
}

impl Setup {
    /// Why the proposal may neither write nor read its target now. No stop holds a read action (P9).
    pub(crate) fn stop_for(&self, view: &mut View, proposal: &Proposal) -> Result<Option<Failure>> {
        match self.writing.check() {
            _ if proposal.record().kind == Kind::Read => Ok(None),
            Ok(()) => view.pause_refusal(proposal.intent()),
            Err(stop) => Ok(Some(stop)),
        }
    }

    /// A stop comes before any other cause, so that the answer is the same whether or not an
    /// executor in this process had got to the proposal.
    fn deny(&self, tx: &mut Tx, proposal: &mut Proposal, cause: Failure) -> Result<()> {
        let cause = self.stop_for(tx, proposal)?.unwrap_or(cause);
        Ok(proposal.deny(Role::Gate, cause, tx.now())?)
    }

    fn decide(&self, tx: &mut Tx, proposal: &mut Proposal, judgement: Judgement) -> Result<()> {
        let now = tx.now();
        let Judged { intent, mut ruling, advice } = match (judgement, proposal.stage()) {
            (Ok(_), Stage::Inspected { deadline, .. }) if now >= *deadline => {
                return Ok(proposal.deny(Role::Gate, planning_timed_out(), now)?);
            }
            (Ok(judged), _) => judged,
            (Err(Unjudged::Stopped(cause)), _) => return self.deny(tx, proposal, cause),
            (Err(Unjudged::Refused(cause)), _) => {
                let told = self.told_of_refusal(proposal, cause, now);
                return self.deny(tx, proposal, told);
            }
        };
        // Its words name the plan's targets, so policy's block comes first.
        if !matches!(ruling.verdict, Verdict::Block(_))
            && let Err(mismatch) = check_target(proposal.record(), &intent)
        {
            return self.deny(tx, proposal, mismatch);
        }
        self.heed(advice, &intent, proposal.record().kind, &mut ruling);
        proposal.open_round(intent, ruling.rules);
        if proposal.record().replans > 0 {
            // It kept its room under the limits while it was planned anew.
            tx.give_back(proposal.id())?;
        }
        let escalations = match ruling.verdict {
            Verdict::Block(cause) => {
                let told = self.told_of_block(proposal, cause, now);
                return self.deny(tx, proposal, told);
            }
            Verdict::Allow => Vec::new(),
            Verdict::Escalate(escalations) => escalations,
        };
        self.narrow_cover(proposal, now);
        self.grant_or_escalate(tx, proposal, escalations, None)
    }

    /// Decides a pending proposal that has just had a vote, by today's policy, identity and pin.
    pub(crate) fn decide_after_vote(&self, tx: &mut Tx, proposal: &mut Proposal) -> Result<()> {
        let now = tx.now();
        if let Err(changed) = self.check_unchanged(proposal.intent()) {
            return Ok(proposal.deny(Role::Gate, changed, now)?);
        }
        let Ruling { verdict, mut rules } = self.policies.decide(proposal.intent(), now);
        let mut escalations = match verdict {
            Verdict::Block(cause) => return Ok(proposal.deny(Role::Gate, cause, now)?),
            _ if !proposal.record().has_quorum() => return Ok(()),
            Verdict::Allow => Vec::new(),
            Verdict::Escalate(escalations) => escalations,
        };
        for lasting in lasting_escalations(proposal.record()) {
            rules.push(lasting.rule.clone());
            escalations.push(lasting);
        }
        self.grant_or_escalate(tx, proposal, escalations, Some(rules))
    }

    /// `approved_under` has today's rules, where people have approved what the record shows.
    fn grant_or_escalate(
        &self,
        tx: &mut Tx,
        proposal: &mut Proposal,
        mut escalations: Vec<Escalation>,
        approved_under: Option<Vec<String>>,
    ) -> Result<()> {
        let (now, kind) = (tx.now(), proposal.record().kind);
        if let Some(stop) = self.stop_for(tx, proposal)? {
            return Ok(proposal.deny(Role::Gate, stop, now)?);
        }
        if tx.is_superseded(proposal)? {
            return Ok(proposal.deny(Role::Gate, Failure::superseded(), now)?);
        }
        let bill = match self.bill(tx, proposal)? {
            Ok(bill) => bill,
            Err(denial) => return Ok(proposal.deny(Role::Gate, denial, now)?),
        };
        escalations.extend_from_slice(&bill.escalations);
        let shown = approved_under.as_ref().map_or(&[][..], |_| &proposal.record().escalations);
        if let Some(later) = tx.overtaken_by(proposal)? {
            let Some(asked) = escalations.first().or(shown.first()) else {
                return Ok(proposal.deny(Role::Gate, overtaken(later), now)?);
            };
            escalations.push(warning_of_later_write(later, asked.group.clone()));
        }
        if !are_answered(&escalations, shown) {
            return self.escalate(tx, proposal, escalations, approved_under);
        }

        let (scope, life) = match (kind, approved_under) {
            (Kind::Read, _) => (Scope::Read, self.timing.planning),
            (_, None) => (Scope::Write, self.timing.allowed_grant),
            (_, Some(_)) => (Scope::Write, self.timing.approved_grant),
        };
        proposal.grant(mint(proposal, scope, now + life.0, tx.keys())?, now)?;
        if scope == Scope::Write {
            tx.record_grant(proposal.grant_id())?;
            bill.charge(tx, proposal.id())?;
        }
        if kind == Kind::Halt {
            supersede(tx, proposal)?;
        }
        Ok(())
    }

    fn escalate(
        &self,
        tx: &mut Tx,
        proposal: &mut Proposal,
        escalations: Vec<Escalation>,
        approved_under: Option<Vec<String>>,
    ) -> Result<()> {
        let (now, max) = (tx.now(), self.caps.pending_per_agent);
        if let Some(rules) = approved_under {
            proposal.open_round(proposal.intent().clone(), rules);
        } else if proposal.record().kind != Kind::Halt
            && tx.pending_of(&proposal.intent().agent.name)? >= max
        {
            let message = format!(
                "It needs a person, and {max} of your proposals already wait for one, which is your cap \
                 (`pending_per_agent`). Withdraw some, or wait until they are decided."
            );
            return Ok(proposal.deny(
                Role::Gate,
                Failure::new(Code::TooManyPending, message),
                now,
            )?);
        }
        Ok(proposal.escalate(escalations, now + self.timing.pending.0, now)?)
    }
}

fn overtaken(later: ProposalId) -> Failure {
    let message = format!(
        "A later proposal for the same target, {later}, went ahead while this one was being planned, \
         and this one could undo it. Propose it again if it is still right."
    );
    Failure::new(Code::Superseded, message)
}

/// A write that waits for people holds up no later one. If they approve it after such a one has
/// begun, theirs is the latest word, but only if they know of the other.
fn warning_of_later_write(later: ProposalId, group: Option<String>) -> Escalation {
    let reason = format!(
        "A later proposal for the same target, {later}, has gone ahead of this one, and approving \
         this one may undo it."
    );
    Escalation { rule: OVERTAKEN.into(), reason, group, quorum: 1 }
}

/// Ends what waits to write to a halt's targets. A run that has begun stops before its next write.
pub(crate) fn supersede(tx: &mut Tx, halt: &Proposal) -> Result<()> {
    for id in tx.record_halt(halt)? {
        let Some(mut waiting) = tx.load_to_act(id, Role::Gate)? else { continue };
        if matches!(waiting.state(), State::Planning | State::Pending | State::Approved) {
            let cause = match waiting.state() {
                // Policy may yet keep the target from its agent.
                State::Planning => waiting.record().covered(Failure::superseded()),
                _ => Failure::superseded(),
            };
            waiting.deny(Role::Gate, cause, tx.now())?;
            tx.save(&mut waiting)?;
        }
    }
    Ok(())
}

impl Gate {
    /// Decides a proposal that has just been planned. The caller saves it. Where a reload has come
    /// since it was judged, it is judged again: nothing is granted by a policy that is no longer loaded.
    pub(crate) fn decide(
        &self,
        tx: &mut Tx,
        proposal: &mut Proposal,
        judgement: Judgement,
        judged_under: &Arc<Setup>,
    ) -> Result<()> {
        let setup = self.setup.load();
        let judgement = match judgement {
            // One that was blocked before its read has no plan to judge, and stays blocked.
            Ok(Judged { intent, advice, .. })
                if !Arc::ptr_eq(&setup, judged_under)
                    && (intent.plan.is_some() || proposal.record().kind == Kind::Read) =>
            {
                setup.check_unchanged(&intent).map_err(Unjudged::Stopped).map(|()| Judged {
                    ruling: setup.policies.decide(&intent, tx.now()),
                    intent,
                    advice,
                })
            }
            current => current,
        };
        setup.decide(tx, proposal, judgement)
    }

    /// Saves a proposal that has been decided. An executor in this process may start it at once.
    pub(crate) fn save(&self, tx: &mut Tx, proposal: &mut Proposal) -> Result<()> {
        match (&self.executor, proposal.stage()) {
            (Some(executor), Stage::Approved { .. }) => executor.clone().save_and_run(tx, proposal),
            (_, Stage::Pending { .. } | Stage::Denied(_)) => {
                let (saved, code) = (proposal.intent(), proposal.code());
                let (proposal_id, state) = (saved.proposal_id, proposal.state());
                let (agent, action) = (saved.agent.name.clone(), saved.action.clone());
                tx.save(proposal)?;
                tx.after_commit(
                    move || tracing::info!(%proposal_id, %agent, %action, code = code.as_str(), "{state}"),
                );
                Ok(())
            }
            _ => tx.save(proposal),
        }
    }
}
