//! Takes a batch that is allowed from one step to the next.

use std::time::Duration;

use super::{Effect, Stepped, deny_step};
use crate::{
    batch::Batch,
    code::Code,
    grant::Scope,
    lifecycle::{
        StepError,
        gate::{Context, granting::sign, review},
        run::drift_denial,
    },
    proposal::{HeldFor, Proposal, Stage, State},
    value::Failure,
};

/// Each step before it has deadlines of its own, so this is reached only where no gate ends the batch.
const LONGEST_WAIT_FOR_TURN: Duration = Duration::from_secs(24 * 3600);

pub(super) fn hold_for_turn(step: &mut Proposal, cx: &Context) -> Result<(), StepError> {
    Ok(step.hold(HeldFor::Turn, cx.now + LONGEST_WAIT_FOR_TURN, cx.now)?)
}

pub(super) fn moved(batch: &mut Batch, stop: Option<Failure>, cx: &Context) -> Stepped {
    let is_ready = |step: &Proposal| {
        matches!(
            step.stage(),
            Stage::Inspected { .. }
                | Stage::Held { until: HeldFor::Turn, .. }
                | Stage::Executed { .. }
                | Stage::Accepted { .. }
        )
    };
    if !batch.is_judged() || !batch.steps().iter().all(is_ready) {
        return Ok(Vec::new());
    }
    let last_move = batch.updated_at();
    for step in batch.steps_mut() {
        match step.new_facts() {
            None => {}
            Some(new) if step.intent().facts.as_ref() == Some(new) => hold_for_turn(step, cx)?,
            Some(new) => {
                let why = "The target is no longer as it was when the batch was planned";
                let denial = drift_denial(why, step, new.clone());
                deny_step(step, denial, cx)?;
            }
        }
    }
    let is_done = |step: &&mut Proposal| matches!(step.state(), State::Executed | State::Accepted);
    let has_drifted = batch.obstacles().next().is_some();
    let Some(next) = batch.steps_mut().iter_mut().find(|step| !is_done(step) && !has_drifted)
    else {
        return Ok(Vec::new());
    };
    let timing = cx.rules.timing();
    let is_approved = !next.record().votes.is_empty();
    let life = if is_approved { timing.approved_grant } else { timing.allowed_grant };
    let refusal = stop.or_else(|| review::objection_to_step(next, cx)).or_else(|| {
        let message =
            format!("No gate went on with its batch within {life}. It will not run later.");
        (cx.now >= last_move + life.0).then(|| Failure::new(Code::GrantExpired, message))
    });
    if let Some(refusal) = refusal {
        return deny_step(next, refusal, cx);
    }
    next.grant(sign(next, Scope::Write, life, cx)?, cx.now)?;
    Ok(vec![Effect::RecordGrant(next.grant_id())])
}
