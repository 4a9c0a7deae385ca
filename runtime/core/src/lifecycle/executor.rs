//! The executor's transitions: a proposal's facts, the spend of its grant, and its outcome.

use super::{
    StepError,
    run::{End, Ending, drift_denial},
};
use crate::{
    audit::Entry,
    caps::Timing,
    grant::{GrantError, GrantId, PendingSpend, VerifiedGrant},
    intent::Intent,
    keys::{Keyring, Role},
    outcome::Outcome,
    plan::Exchange,
    proposal::{Doubt, FollowUp, IllegalMove, Kind, Proposal, Resolution, Stage, State},
    time::Timestamp,
    value::{Failure, Fields},
};

pub struct Context<'a> {
    pub now: Timestamp,
    pub keys: &'a Keyring,
    pub timing: &'a Timing,
    /// The name under which this executor holds leases.
    pub node: &'a str,
}

/// What `inspect` gave, and the requests that it made.
pub type Inspected = (Result<Fields, Failure>, Vec<Exchange>);

/// Each carries all that its transition needs from the store.
pub enum Event {
    /// What `inspect` gave. For a read action, that is the outcome.
    Inspected(Result<Fields, Failure>),
    /// It is approved, no other write holds its targets, and no stop holds it.
    Ready,
    /// A stop has come while a write waited for an executor. It holds the read of the facts too,
    /// since that uses the write credential.
    Stopped { stop: Failure, spent_at: Option<Timestamp> },
    /// The answer to [`Effect::Spend`].
    Spent(Result<PendingSpend, GrantError>),
    /// A run or a reread of the proposal as it now stands has ended.
    Ended(Ending),
    /// The run under this grant has ended, and someone else has saved the proposal meanwhile.
    EndedLate(GrantId, Ending),
    /// A run has shown that `first` did happen, against a person's finding.
    EarlierHappened { first: Intent, spent_at: Option<Timestamp> },
}

/// What the driver must do, in the transaction that saves the proposal.
pub enum Effect {
    /// Spend it, and step again with [`Event::Spent`].
    Spend(VerifiedGrant),
    /// Begin the run once the transaction is on disk.
    Run(PendingSpend),
    /// Log and audit why the grant was not spent.
    ReportRefusal(GrantError, Box<Entry>),
    /// Log and audit that a run has ended after a person's finding.
    ReportLateEnd(Box<LateEnd>),
}

pub struct LateEnd {
    pub entry: Entry,
    /// For people, where it shows the finding to be wrong.
    pub contradiction: Option<String>,
    /// Step what the agent has proposed since then with [`Event::EarlierHappened`].
    pub deny_repeats_since: Option<Timestamp>,
}

pub fn step(
    proposal: &mut Proposal,
    event: Event,
    cx: &Context,
) -> Result<Option<Effect>, StepError> {
    match event {
        Event::Inspected(result) => proposal.inspected(result, cx.now)?,
        Event::Ready => match proposal.verified_grant(cx.keys) {
            Ok(grant) => return Ok(Some(Effect::Spend(grant))),
            Err(refusal) => return refused(proposal, refusal, cx),
        },
        // Its writes may have left, so it is never called `denied` (P4).
        Event::Stopped { spent_at: Some(at), .. } => {
            return refused(proposal, GrantError::Spent(at), cx);
        }
        Event::Stopped { stop, spent_at: None } => proposal.deny(Role::Executor, stop, cx.now)?,
        Event::Spent(Ok(spend)) => {
            proposal.start_run(cx.node, cx.now + cx.timing.lease.0, cx.now)?;
            return Ok(Some(Effect::Run(spend)));
        }
        // The gate says what becomes of it, since it may go back to a person.
        Event::Spent(Err(GrantError::Expired(_))) => {}
        Event::Spent(Err(refusal)) => return refused(proposal, refusal, cx),
        Event::Ended(ending) => ended(proposal, ending, cx)?,
        Event::EndedLate(grant, ending) => match proposal.finding().cloned() {
            _ if proposal.state() != State::Unconfirmed || proposal.grant_id() != grant => {}
            Some(finding) => return ended_after(finding, proposal, ending, cx),
            // Whoever took the run for crashed knew less than the run itself does.
            None => ended(proposal, ending, cx)?,
        },
        Event::EarlierHappened { first, spent_at } => {
            proposal.deny_if_repeat_of(&first, spent_at, Role::Executor, cx.now)?;
        }
    }
    Ok(None)
}

/// An agent that went on being told "it did not happen" would do it twice.
fn ended_after(
    finding: Resolution,
    proposal: &mut Proposal,
    ending: Ending,
    cx: &Context,
) -> Result<Option<Effect>, StepError> {
    let (state, had_effect) = (ending.state(), ending.shows_effect());
    if had_effect {
        ended(proposal, ending, cx)?;
    }
    let is_once = matches!(proposal.record().kind, Kind::Once { .. });
    let late_end = LateEnd {
        entry: proposal.late_end(state, &finding),
        contradiction: finding.contradiction_by(state, &finding.person),
        deny_repeats_since: (had_effect && is_once && !finding.happened).then_some(finding.at),
    };
    Ok(Some(Effect::ReportLateEnd(late_end.into())))
}

fn refused(
    proposal: &mut Proposal,
    refusal: GrantError,
    cx: &Context,
) -> Result<Option<Effect>, StepError> {
    let entry = proposal.grant_refused(Role::Executor, &refusal);
    match &refusal {
        GrantError::Spent(at) => proposal.found_spent(Role::Executor, *at, cx.now)?,
        _ => proposal.deny(Role::Executor, Failure::from(refusal.clone()), cx.now)?,
    }
    Ok(Some(Effect::ReportRefusal(refusal, entry.into())))
}

fn ended(proposal: &mut Proposal, ending: Ending, cx: &Context) -> Result<(), IllegalMove> {
    let stage = match *ending.0 {
        End::Drifted(facts) if proposal.state() == State::Running => {
            return proposal.drifted(facts, cx.now + cx.timing.planning.0, cx.now);
        }
        End::Drifted(facts) => {
            Stage::Denied(drift_denial("The target changed before the write", proposal, facts))
        }
        End::Denied(denial) => Stage::Denied(denial),
        End::Concluded { outcome, retry_at, delivery, receipt } => match outcome {
            Outcome::Denied(cause) => Stage::Denied(cause.into()),
            Outcome::Executed(confirmed) => {
                proposal.keep_for_undo(receipt);
                Stage::Executed { observed: confirmed.into_observed() }
            }
            Outcome::Accepted(why) => Stage::Accepted { why },
            Outcome::Failed { cause, observed } => Stage::Failed { cause, observed },
            Outcome::Unconfirmed { cause, observed, reread_can_help } => {
                let follow_up = match reread_can_help {
                    true => proposal.next_reread(cx.timing, cx.now).not_before(retry_at),
                    false => FollowUp::None,
                };
                Stage::Unconfirmed(Doubt { cause, observed, delivery, receipt, follow_up })
            }
        },
    };
    proposal.end(Role::Executor, stage, cx.now)
}
