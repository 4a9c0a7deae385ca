//! Turns what policy permits into a grant, a question to people, or a denial.
//!
//! Invariant: only this module signs a grant. A `write` grant is signed in the transaction that reads
//! the stops and counts the limits, so no race can pass them.

use std::time::Duration;

use super::{Context, Effect, Rules, Stepped, deny};
use crate::{
    code::Code,
    grant::{Claims, Grant, Scope},
    intent::Intent,
    keys::SignatureError,
    limits::{Charge, Limit, OnExceed, Quota},
    names::ProposalId,
    proposal::{Denial, Kind, Proposal, RequestRecord},
    ruling::{Escalation, are_answered},
    time::Period,
    value::Failure,
};

/// The rule under which people are told that a later write to the target has gone ahead.
const OVERTAKEN: &str = "order:overtaken";

/// Shows that policy does not block the proposal, and that no stop holds it.
pub struct Permitted {
    /// Why people must decide, as policy and the advisor see it.
    escalations: Vec<Escalation>,
    /// Where people have approved what they were shown: today's rules.
    approved_under: Option<Vec<String>>,
    charges: Vec<(Limit, Charge)>,
}

/// What the store says of a permitted proposal, in the transaction that would record its grant.
pub struct Conditions {
    /// A halt was granted for one of its targets after it was proposed.
    pub is_halted: bool,
    /// One for each of [`Permitted::charges`].
    pub quotas: Vec<Quota>,
    /// The proposal that last began a run on each of its targets. Needed only if it sets a state.
    pub last_runs: Vec<ProposalId>,
    /// How many of the agent's proposals wait for people. Needed only if [`Permitted::may_escalate`].
    pub pending: u32,
}

/// What a grant for the intent would add to each running total.
pub fn charges_of(
    intent: &Intent,
    record: &RequestRecord,
    rules: &dyn Rules,
) -> Vec<(Limit, Charge)> {
    let is_limited = !matches!(record.kind, Kind::Read | Kind::Halt);
    let limits = rules.limits().iter().filter(|it| is_limited && it.covers(&intent.action));
    let charges = limits.flat_map(|limit| {
        let charges = limit.charges(intent, record.request.turn.as_deref());
        charges.into_iter().map(|charge| (limit.clone(), charge))
    });
    charges.collect()
}

impl Permitted {
    pub(super) fn new(
        proposal: &Proposal,
        escalations: Vec<Escalation>,
        approved_under: Option<Vec<String>>,
        cx: &Context,
    ) -> Self {
        let charges = charges_of(proposal.intent(), proposal.record(), cx.rules);
        Self { escalations, approved_under, charges }
    }

    /// What it would add to each running total.
    pub fn charges(&self) -> &[(Limit, Charge)] {
        &self.charges
    }

    pub fn may_escalate(&self, quotas: &[Quota]) -> bool {
        !self.escalations.is_empty() || quotas.iter().any(|quota| *quota != Quota::Enough)
    }
}

pub(super) fn checked(
    proposal: &mut Proposal,
    Permitted { mut escalations, approved_under, charges }: Permitted,
    Conditions { is_halted, quotas, last_runs, pending }: Conditions,
    cx: &Context,
) -> Stepped {
    if is_halted {
        return deny(proposal, Failure::superseded(), cx);
    }
    match exceeded(charges.iter().map(|(limit, _)| limit), &quotas, "It") {
        Ok(by_limits) => escalations.extend(by_limits),
        Err(denial) => return deny(proposal, *denial, cx),
    }
    let shown = approved_under.as_ref().map_or(&[][..], |_| &proposal.record().escalations);
    if let Some(later) = later_run(proposal, last_runs, cx) {
        let Some(asked) = escalations.first().or(shown.first()) else {
            return deny(proposal, overtaken(later), cx);
        };
        escalations.push(warning_of_later_write(later, asked.group.clone()));
    }
    if !are_answered(&escalations, shown) {
        return escalate(proposal, escalations, approved_under, pending, cx);
    }

    let (kind, timing) = (proposal.record().kind, cx.rules.timing());
    if kind == Kind::Read {
        proposal.grant(read_grant(proposal, cx)?, cx.now)?;
        return Ok(Vec::new());
    }
    let life = if approved_under.is_some() { timing.approved_grant } else { timing.allowed_grant };
    proposal.grant(sign(proposal, Scope::Write, life, cx)?, cx.now)?;
    let charges = charges.into_iter().map(|(limit, charge)| (charge, cx.now + limit.window.0));
    let record = Effect::RecordGrant(charges.collect());
    Ok(if kind == Kind::Halt { vec![record, Effect::Supersede] } else { vec![record] })
}

/// A proposal that was made after this one, and has begun to run on one of its targets.
pub(super) fn later_run(
    of: &Proposal,
    last_runs: Vec<ProposalId>,
    cx: &Context,
) -> Option<ProposalId> {
    // An id from the future was made before the clock was set back, and so is not a later one.
    let future = ProposalId::first_at(cx.now + Duration::from_millis(1));
    last_runs.into_iter().find(|id| of.id() < *id && *id < future)
}

pub(super) fn read_grant(proposal: &Proposal, cx: &Context) -> Result<Grant, SignatureError> {
    sign(proposal, Scope::Read, cx.rules.timing().planning, cx)
}

pub(super) fn sign(
    it: &Proposal,
    scope: Scope,
    life: Period,
    cx: &Context,
) -> Result<Grant, SignatureError> {
    let (id, intent) = (it.grant_id(), it.intent().hash());
    Grant::mint(Claims { id, intent, scope, expires: cx.now + life.0 }, cx.keys)
}

fn escalate(
    proposal: &mut Proposal,
    escalations: Vec<Escalation>,
    approved_under: Option<Vec<String>>,
    pending: u32,
    cx: &Context,
) -> Stepped {
    if let Some(rules) = approved_under {
        proposal.reopen_round(rules);
    } else if proposal.record().kind != Kind::Halt
        && let Err(too_many) = check_pending(pending, cx)
    {
        return deny(proposal, too_many, cx);
    }
    proposal.escalate(escalations, cx.now + cx.rules.timing().pending.0, cx.now)?;
    Ok(Vec::new())
}

pub(super) fn check_pending(pending: u32, cx: &Context) -> Result<(), Failure> {
    let max = cx.rules.caps().pending_per_agent;
    if pending < max {
        return Ok(());
    }
    let message = format!(
        "It needs a person, and {max} of your proposals already wait for one, which is your cap \
         (`pending_per_agent`). Withdraw some, or wait until they are decided."
    );
    Err(Failure::new(Code::TooManyPending, message))
}

/// An escalation for each limit that it would exceed, unless one of them denies. Of several that
/// deny, the one that takes longest to have room is named.
pub(super) fn exceeded<'a>(
    limits: impl Iterator<Item = &'a Limit>,
    quotas: &[Quota],
    subject: &str,
) -> Result<Vec<Escalation>, Box<Denial>> {
    let exceeds =
        |limit: &Limit| format!("{subject} would exceed the limit `{}`: {limit}.", limit.name);
    let (mut escalations, mut worst) = (Vec::new(), None::<(&Limit, Quota)>);
    for (index, limit) in limits.enumerate() {
        let quota = quotas.get(index).copied().unwrap_or(Quota::Never);
        match &limit.on_exceed {
            _ if quota == Quota::Enough => {}
            OnExceed::Deny if worst.is_some_and(|(_, worst)| worst >= quota) => {}
            OnExceed::Deny => worst = Some((limit, quota)),
            OnExceed::Escalate { approvers } => {
                let escalation =
                    Escalation::of_one(limit.rule(), exceeds(limit), approvers.clone());
                // A limit for each target has one charge for each, and asks people only once.
                if !escalations.contains(&escalation) {
                    escalations.push(escalation);
                }
            }
        }
    }
    let Some((limit, quota)) = worst else { return Ok(escalations) };
    let (retry_at, advice) = match quota {
        Quota::Later(at) => (Some(at), format!("Try again after {at}.")),
        _ => (None, "It is over that limit by itself, so trying again will not help.".into()),
    };
    let cause = Failure::new(Code::LimitExceeded, format!("{} {advice}", exceeds(limit)));
    Err(Box::new(Denial { retry_at, ..cause.into() }))
}

pub(super) fn overtaken(later: ProposalId) -> Failure {
    let message = format!(
        "A later proposal for the same target, {later}, went ahead while this one was being planned, \
         and this one could undo it. Propose it again if it is still right."
    );
    Failure::new(Code::Superseded, message)
}

/// A write that waits for people holds up no later one. If they approve it after a later one has
/// begun, their write wins, but only once they have been told of the other.
pub(super) fn warning_of_later_write(later: ProposalId, group: Option<String>) -> Escalation {
    let reason = format!(
        "A later proposal for the same target, {later}, has gone ahead of this one, and approving \
         this one may undo it."
    );
    Escalation::of_one(OVERTAKEN, reason, group)
}
