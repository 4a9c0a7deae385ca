//! The gate's transitions for a batch: all steps are judged, approved and checked for drift together,
//! and then granted one by one.
//!
//! Invariant (P2, P3): a step gets its `write` grant only here, and only once each step before it is
//! `executed` or `accepted`. So after any other outcome, or a crash, no grant for the rest exists.

mod deciding;
mod running;

pub use self::deciding::{Conditions, Permitted, StepConditions};
use super::{Context, Judgement, Shown, StepError, judging, stop, votes};
use crate::{
    batch::Batch,
    code::Code,
    grant::GrantId,
    identity::Person,
    keys::Role,
    limits::Charge,
    names::ProposalId,
    proposal::{Denial, HeldFor, Proposal, Stage, State},
    ruling::Escalation,
    time::Timestamp,
    value::Failure,
};

/// Beside it, each step is given the refusal of a pause that covers one of [`Batch::next_steps`].
pub enum Event<'a> {
    /// It is about to be stored for the first time. For each step, what `receive` gave.
    Queued {
        judgements: Vec<Option<Judgement>>,
        is_outdated: bool,
    },
    /// The facts have come. `None` for a step that has ended.
    Judged {
        judgements: Vec<Option<Judgement>>,
        is_outdated: bool,
    },
    /// The answer to [`Effect::Check`].
    Checked(Permitted, Conditions),
    /// `reasons_shown` are those of the first step.
    Approved {
        person: &'a Person,
        shown: Shown,
        reasons_shown: Option<Vec<Vec<Escalation>>>,
    },
    Denied {
        person: &'a Person,
        note: Option<String>,
    },
    Withdrawn,
    /// A step may have been read or have ended.
    Moved,
}

/// What the driver must do, in this order and in the transaction that saves the steps.
pub enum Effect {
    /// Read the [`Conditions`], and step again with [`Event::Checked`].
    Check(Permitted),
    /// Count a step's charges, each of which is kept until its time.
    Charge(ProposalId, Vec<(Charge, Timestamp)>),
    /// Make the grant spendable.
    RecordGrant(GrantId),
    /// Tell the person or the agent why nothing was changed.
    Refuse(Failure),
}

type Stepped = Result<Vec<Effect>, StepError>;

pub fn step(batch: &mut Batch, event: Event, pause: Option<Failure>, cx: &Context) -> Stepped {
    batch.steps_mut().iter_mut().for_each(|step| step.judge_under(cx.rules.policy_digest()));
    let stop = stop(batch.first(), pause, cx.rules);
    let effects = match event {
        Event::Queued { judgements, is_outdated } => {
            queued(batch, judgements, is_outdated, stop, cx)?
        }
        Event::Judged { judgements, is_outdated } => {
            deciding::judged(batch, judgements, is_outdated, stop, cx)?
        }
        Event::Checked(permitted, conditions) => {
            deciding::checked(batch, permitted, conditions, cx)?
        }
        Event::Approved { person, shown, reasons_shown } => {
            end_after_obstacle(batch, cx)?;
            deciding::approved(batch, person, shown, reasons_shown, stop, cx)?
        }
        Event::Denied { person, note } => {
            of_first(batch, |it| votes::denied(it, person, note, cx))?
        }
        Event::Withdrawn => of_first(batch, |it| votes::withdrawn(it, cx))?,
        Event::Moved => running::moved(batch, stop, cx)?,
    };
    end_after_obstacle(batch, cx)?;
    Ok(effects)
}

impl Batch {
    /// Whether it waits for the gate to plan its steps: none of them is still being read.
    pub fn needs_plans(&self) -> bool {
        let has = |is: fn(&Proposal) -> bool| self.steps().iter().any(is);
        has(Proposal::needs_plan) && !has(|step| matches!(step.stage(), Stage::Inspecting { .. }))
    }

    /// The steps whose pauses matter now: all until it has begun, and then the next.
    pub fn next_steps(&self) -> impl Iterator<Item = &Proposal> {
        let most = if self.first().spent_at().is_some() { 1 } else { usize::MAX };
        self.steps().iter().filter(|step| step.state().is_before_run()).take(most)
    }
}

impl Proposal {
    /// For a step of a batch.
    pub fn needs_plan(&self) -> bool {
        self.record().round == 0
            && matches!(self.stage(), Stage::Inspected { .. } | Stage::Held { .. })
    }

    /// Whether it is a step that waits for the gate. One with a `write` grant is an executor's.
    pub(super) fn awaits_its_batch(&self) -> bool {
        self.intent().batch.is_some()
            && self.state().is_before_run()
            && !matches!(self.stage(), Stage::Approved { .. })
    }
}

fn queued(
    batch: &mut Batch,
    judgements: Vec<Option<Judgement>>,
    is_outdated: bool,
    stop: Option<Failure>,
    cx: &Context,
) -> Stepped {
    if let Some(stop) = stop {
        return deny_all(batch, stop.into(), cx);
    }
    for (step, judgement) in batch.steps_mut().iter_mut().zip(judgements) {
        if let Some(judgement) = judgement {
            judging::rule_on(step, judgement, is_outdated, None, cx)?;
        }
        if *step.stage() == Stage::Admitted {
            step.hold(HeldFor::Plans, cx.now + cx.rules.timing().planning.0, cx.now)?;
        }
    }
    Ok(Vec::new())
}

/// Takes a step for the one proposal that stands for the batch before people.
fn of_first(batch: &mut Batch, step: impl FnOnce(&mut Proposal) -> super::Stepped) -> Stepped {
    let refusal = step(batch.first_mut())?.into_iter().find_map(|effect| match effect {
        super::Effect::Refuse(refusal) => Some(refusal),
        _ => None,
    });
    let refusal = refusal.map(|refusal| match refusal.code {
        // Those words are about the step.
        Code::NotPending => not_pending(batch),
        _ => refusal,
    });
    Ok(Vec::from_iter(refusal.map(Effect::Refuse)))
}

fn not_pending(batch: &Batch) -> Failure {
    let message = format!("The batch is {}, and not pending. {}", batch.state(), batch.message());
    Failure::new(Code::NotPending, message)
}

/// For a cause that is the whole batch's.
fn deny_all(batch: &mut Batch, denial: Denial, cx: &Context) -> Stepped {
    for step in batch.steps_mut().iter_mut().filter(|step| step.awaits_its_batch()) {
        step.deny(Role::Gate, denial.clone(), cx.now)?;
    }
    Ok(Vec::new())
}

fn deny_step(step: &mut Proposal, denial: impl Into<Denial>, cx: &Context) -> Stepped {
    step.deny(Role::Gate, denial, cx.now)?;
    Ok(Vec::new())
}

fn end_after_obstacle(batch: &mut Batch, cx: &Context) -> Result<(), StepError> {
    let Some((number, obstacle)) = batch.obstacles().next() else { return Ok(()) };
    // Its other steps are judged all the same. Otherwise the answer would tell a read that failed
    // from a block, which a mask keeps from the agent.
    if batch.first().revision() > 0 && batch.steps().iter().any(is_unjudged) {
        return Ok(());
    }
    let denial = match obstacle.stage() {
        Stage::Denied(denial)
            if matches!(
                denial.cause.code,
                Code::DeniedByPerson | Code::Withdrawn | Code::Expired
            ) =>
        {
            denial.clone()
        }
        _ => {
            let outcome = match obstacle.state() {
                State::Denied => "was denied",
                State::Failed => "failed",
                _ => "could not be confirmed",
            };
            let message =
                format!("Step {number} of its batch {outcome}, so this step was not sent.");
            Failure::new(Code::BatchEnded, message).into()
        }
    };
    deny_all(batch, denial, cx).map(drop)
}

fn is_unjudged(step: &Proposal) -> bool {
    step.record().round == 0 && step.awaits_its_batch()
}
