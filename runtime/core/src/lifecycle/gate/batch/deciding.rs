//! From the plans of a batch's steps to one decision on all of them.

use std::collections::BTreeMap;

use super::{Effect, Stepped, deny_all, deny_step, not_pending, of_first, running};
use crate::{
    batch::Batch,
    code::Code,
    identity::Person,
    lifecycle::gate::{
        Context, Judgement, Shown, charges_of,
        granting::{self, exceeded, later_run, read_grant},
        judging::{decide, rule_on},
        votes,
    },
    limits::{Charge, Limit, Quota},
    names::ProposalId,
    plan::Plan,
    proposal::{Proposal, State},
    ruling::{Escalation, Ruling, Verdict, are_answered},
    value::Failure,
};

/// Shows that policy blocks no step, and that no stop holds one.
pub struct Permitted {
    /// For each step, why people must decide.
    escalations: Vec<Vec<Escalation>>,
    is_approved: bool,
    charges: Vec<Vec<(Limit, Charge)>>,
}

/// What the store says of a permitted batch, in the transaction that would count its charges.
pub struct Conditions {
    pub steps: Vec<StepConditions>,
    /// One for each of [`Permitted::totals`].
    pub quotas: Vec<Quota>,
    /// How many of the agent's proposals and batches wait for people.
    pub pending: u32,
}

/// As in the [conditions](granting::Conditions) of one proposal.
pub struct StepConditions {
    pub is_halted: bool,
    pub last_runs: Vec<ProposalId>,
}

impl Permitted {
    fn new(
        batch: &Batch,
        escalations: Vec<Vec<Escalation>>,
        is_approved: bool,
        cx: &Context,
    ) -> Self {
        let charges = batch.steps().iter().map(|it| charges_of(it.intent(), it.record(), cx.rules));
        Self { escalations, is_approved, charges: charges.collect() }
    }

    /// For each running total, all that the batch would add to it.
    pub fn totals(&self) -> Vec<(&Limit, Vec<&Charge>)> {
        let mut totals = BTreeMap::<&str, (&Limit, Vec<&Charge>)>::new();
        for (limit, charge) in self.charges.iter().flatten() {
            totals.entry(&charge.bucket).or_insert((limit, Vec::new())).1.push(charge);
        }
        totals.into_values().collect()
    }
}

pub(super) fn judged(
    batch: &mut Batch,
    judgements: Vec<Option<Judgement>>,
    is_outdated: bool,
    stop: Option<Failure>,
    cx: &Context,
) -> Stepped {
    if let Some(stop) = stop {
        return deny_all(batch, stop.into(), cx);
    }
    let mut escalations = Vec::new();
    for (step, judgement) in batch.steps_mut().iter_mut().zip(judgements) {
        if let Some(judgement) = judgement.filter(|_| step.needs_plan()) {
            escalations.extend(rule_on(step, judgement, is_outdated, None, cx)?);
        }
    }
    if escalations.len() < batch.steps().len() {
        return Ok(Vec::new());
    }
    match overlap(batch.steps()) {
        Some(overlap) => deny_all(batch, overlap.into(), cx),
        None => Ok(vec![Effect::Check(Permitted::new(batch, escalations, false, cx))]),
    }
}

/// Each step was planned on what its target showed before any of them ran. That stays true only
/// where no earlier step changes what it has read.
fn overlap(steps: &[Proposal]) -> Option<Failure> {
    let mut earlier = BTreeMap::<String, Vec<(usize, &Plan)>>::new();
    let mut asked = BTreeMap::new();
    let refusal = |message| Some(Failure::new(Code::StepsOverlap, message));
    for (number, step) in (1..).zip(steps) {
        let intent = step.intent();
        if let Some(other) = asked.insert(intent.fingerprint().short(), number) {
            return refusal(format!("Steps {other} and {number} are the same. Leave one out."));
        }
        let Some(plan) = &intent.plan else { continue };
        for target in intent.targets() {
            let others = earlier.entry(target.clone()).or_default();
            let changed = others.iter().find(|(_, other)| other.shares_a_part_with(plan));
            if let Some((other, _)) = changed.filter(|_| intent.facts.is_some()) {
                return refusal(format!(
                    "Step {number} rests on what `{target}` shows now, which step {other} would \
                     change first. Make them one step, or propose the later one afterwards."
                ));
            }
            others.push((number, plan));
        }
    }
    None
}

pub(super) fn approved(
    batch: &mut Batch,
    person: &Person,
    shown: Shown,
    reasons_shown: Option<Vec<Vec<Escalation>>>,
    stop: Option<Failure>,
    cx: &Context,
) -> Stepped {
    if !batch.is_judged() {
        return Ok(vec![Effect::Refuse(not_pending(batch))]);
    } else if batch.intent_hash() != Some(shown.intent_hash) {
        return Ok(vec![Effect::Refuse(votes::other_intent())]);
    }
    let refusal = of_first(batch, |first| {
        let shown = Shown { intent_hash: first.intent().hash(), ..shown };
        votes::cast(first, person, shown, reasons_shown, cx)
    })?;
    if !batch.first().has_moved() || batch.state() != State::Pending {
        return Ok(refusal);
    }
    // By today's policy, identity and pins.
    let mut escalations = Vec::new();
    for step in batch.steps_mut() {
        if let Err(changed) = cx.rules.check_unchanged(step.intent()) {
            return deny_step(step, changed, cx);
        }
        match decide(cx.rules, step.intent(), cx.now) {
            Ruling { verdict: Verdict::Block(cause), .. } => return deny_step(step, cause, cx),
            Ruling { verdict: Verdict::Allow, .. } => escalations.push(Vec::new()),
            Ruling { verdict: Verdict::Escalate(own), .. } => escalations.push(own),
        }
    }
    match stop {
        _ if !batch.first().record().has_quorum() => Ok(Vec::new()),
        Some(stop) => deny_all(batch, stop.into(), cx),
        None => Ok(vec![Effect::Check(Permitted::new(batch, escalations, true, cx))]),
    }
}

pub(super) fn checked(
    batch: &mut Batch,
    mut permitted: Permitted,
    conditions: Conditions,
    cx: &Context,
) -> Stepped {
    let totals = permitted.totals().into_iter().map(|(limit, _)| limit);
    let by_limits = match exceeded(totals, &conditions.quotas, "The whole batch") {
        Ok(by_limits) => by_limits,
        Err(denial) => return deny_all(batch, *denial, cx),
    };
    let shown = match permitted.is_approved {
        true => batch.first().record().escalations.clone(),
        false => Vec::new(),
    };
    for (own, charges) in permitted.escalations.iter_mut().zip(&permitted.charges) {
        let is_own = |it: &&Escalation| charges.iter().any(|(limit, _)| it.rule == limit.rule());
        own.extend(by_limits.iter().filter(is_own).cloned());
    }
    let asked = permitted.escalations.iter().flatten().chain(&shown).next().cloned();
    let each = batch.steps_mut().iter_mut().zip(conditions.steps).zip(&mut permitted.escalations);
    for ((step, StepConditions { is_halted, last_runs }), own) in each {
        match (later_run(step, last_runs, cx), &asked) {
            _ if is_halted => return deny_step(step, Failure::superseded(), cx),
            (Some(later), None) => return deny_step(step, granting::overtaken(later), cx),
            (Some(later), Some(asked)) => {
                own.push(granting::warning_of_later_write(later, asked.group.clone()));
            }
            (None, _) => {}
        }
    }
    if permitted.escalations.iter().all(|own| are_answered(own, &shown)) {
        return clear(batch, permitted, cx);
    }
    if !permitted.is_approved
        && let Err(too_many) = granting::check_pending(conditions.pending, cx)
    {
        return deny_all(batch, too_many.into(), cx);
    }
    escalate(batch, permitted, cx)
}

/// Every step is given all the reasons, so that whoever may decide one of them sees the whole.
fn escalate(batch: &mut Batch, permitted: Permitted, cx: &Context) -> Stepped {
    let mut all: Vec<_> = batch.first().record().advisors_objection().collect();
    for escalation in permitted.escalations.iter().flatten() {
        if !all.contains(escalation) {
            all.push(escalation.clone());
        }
    }
    let timing = cx.rules.timing();
    let deadline = cx.now + timing.pending.0;
    for (index, (step, own)) in batch.steps_mut().iter_mut().zip(permitted.escalations).enumerate()
    {
        if permitted.is_approved {
            step.reopen_round(step.record().rules.clone());
        }
        step.add_rules(&own);
        match index {
            0 => step.escalate(all.clone(), deadline, cx.now)?,
            // Later than the first, whose end they share.
            _ => step.hold_for_people(all.clone(), deadline + timing.planning.0, cx.now)?,
        }
    }
    Ok(Vec::new())
}

/// Counts the whole, and has every target read again before the first write.
fn clear(batch: &mut Batch, permitted: Permitted, cx: &Context) -> Stepped {
    let (mut effects, first) = (Vec::new(), batch.first().record().clone());
    for (step, charges) in batch.steps_mut().iter_mut().zip(permitted.charges) {
        step.share_approval(&first);
        match step.intent().facts {
            Some(_) => step.ask_for_facts(read_grant(step, cx)?, cx.now)?,
            None => running::hold_for_turn(step, cx)?,
        }
        let kept = charges.into_iter().map(|(limit, charge)| (charge, cx.now + limit.window.0));
        effects.push(Effect::Charge(step.id(), kept.collect()));
    }
    effects.extend(running::moved(batch, None, cx)?);
    Ok(effects)
}
