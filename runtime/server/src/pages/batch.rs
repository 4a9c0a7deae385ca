//! One batch: all its steps in one table, the risky ones first, and one decision on them.

use std::{collections::BTreeMap, time::Duration};

use askama::Template;
use axum::{extract::Path, http::Uri};
use writgate_core::{
    batch::{Batch, Proposed},
    proposal::{Proposal, Stage, State},
    text::counted,
    undo::Undone,
};
use writgate_gate::Setup;

use super::{
    OUTCOME_WAIT,
    ballot::{Ballot, Controls},
    decision::{Outcome, shown_in},
    error::Page,
    frame::{Frame, redirect, render},
    money::Money,
    queue::Queue,
    text::{Quoted, label, rough_duration},
    timeline::TimelineEntry,
    undoing::{self, UndoState},
    values::{Change, Entry, entries, headline},
    visitor::{PostedForm, Visitor},
};
use crate::request::batch_id;

#[derive(Template)]
#[template(path = "batch.html")]
struct BatchPage<'a> {
    frame: Frame,
    batch: &'a Batch,
    title: String,
    waited: String,
    outcome: Option<Outcome>,
    ballot: Ballot,
    totals: Vec<(String, String)>,
    rows: Vec<StepRow<'a>>,
    reason: Quoted,
    source: Option<Quoted>,
    steps: Vec<TimelineEntry>,
    missing_steps: usize,
}

struct StepRow<'a> {
    /// Its place in the order in which they run, from 1.
    number: usize,
    step: &'a Proposal,
    sentence: String,
    remark: String,
    /// Its own reasons for asking people.
    reasons: Vec<&'a str>,
    /// Why it could not be undone, and whether that is said loudly.
    cannot_undo: Option<(String, bool)>,
    /// Every param, so that no value of the batch goes unseen.
    params: Vec<Entry>,
    change: Change,
    /// Why it ended as it did, where that is its own doing.
    cause: Option<String>,
    /// What the agent said of it, beyond the batch's reason.
    own_reason: Option<Quoted>,
}

impl<'a> StepRow<'a> {
    fn of(batch: &Batch, (number, step): (usize, &'a Proposal), setup: &Setup) -> Self {
        let (intent, record) = (step.intent(), step.record());
        let schema = setup.action_of(intent).map(|action| action.handler.schema());
        let own = record.escalations.iter().filter(|each| record.rules.contains(&each.rule));
        // Every step of an undo has that reason, so it marks none.
        let mut reasons = Vec::from_iter(
            own.filter(|it| it.rule != writgate_core::undo::RULE).map(|it| &*it.reason),
        );
        reasons.dedup();
        let (sentence, remark) = headline(step);
        let is_obstacle = batch.obstacles().any(|(its, _)| its == number)
            && batch.obstacles().count() < batch.steps().len();
        let reason = &record.request.reason;
        Self {
            number,
            step,
            sentence,
            remark,
            reasons,
            cannot_undo: undoing::obstacle(setup, step).filter(|_| step.state() == State::Pending),
            params: entries(&intent.params, schema.map(|schema| &schema.params), intent),
            change: Change::of(intent, schema.and_then(|schema| schema.facts.as_ref()))
                .only_planned(),
            cause: Outcome::of(step, setup).filter(|_| is_obstacle).map(|outcome| outcome.message),
            own_reason: (*reason != batch.first().record().request.reason)
                .then(|| Quoted::prose(reason)),
        }
    }

    /// Lower comes first.
    fn rank(&self) -> (bool, bool, bool) {
        let is_loud = self.cannot_undo.as_ref().is_some_and(|(_, is_loud)| *is_loud);
        (self.reasons.is_empty(), !is_loud, self.cannot_undo.is_none())
    }
}

/// How many steps each action has, and the sum of each amount of money.
fn totals(batch: &Batch, setup: &Setup) -> Vec<(String, String)> {
    let (mut counts, mut sums) = (BTreeMap::<&str, usize>::new(), BTreeMap::new());
    let mut targets = Vec::new();
    for intent in batch.steps().iter().map(Proposal::intent) {
        *counts.entry(&intent.action).or_default() += 1;
        targets.extend(intent.targets());
        let is_summed = |name: &str| {
            let mut limits = setup.limits.iter().filter(|limit| limit.covers(&intent.action));
            limits.any(|it| it.measure == writgate_core::limits::Measure::Sum(name.into()))
        };
        for (name, amount) in
            intent.params.iter().filter_map(|(name, it)| Some((name, it.as_i64()?)))
        {
            let money = Money::spelling(amount, intent);
            if money.is_some() || is_summed(name) {
                let sum: &mut i64 = sums.entry((&*intent.action, name, money)).or_default();
                *sum = sum.saturating_add(amount);
            }
        }
    }
    targets.sort();
    targets.dedup();
    let sums = sums.into_iter().map(|((action, name, money), sum)| {
        let sum = money.map_or_else(|| sum.to_string(), |money| money.show(sum));
        (format!("total {} of {action}", label(name)), sum)
    });
    let counts = counts.into_iter().map(|(action, count)| (action.into(), counted(count, "step")));
    sums.chain(counts).chain([("targets".into(), targets.len().to_string())]).collect()
}

fn outcome(batch: &Batch, undone: &Undone, setup: &Setup) -> Option<Outcome> {
    let (title, message) = match (batch.state(), batch.first().stage()) {
        (State::Pending, _) => return None,
        (State::Planning, _) => ("Being planned", "Nothing has been sent yet.".into()),
        (State::Approved, _) => {
            ("Granted", "Its targets are read again. Nothing has been sent yet.".into())
        }
        (State::Running, _) => ("Being carried out", batch.tally()),
        (State::Executed, _) => {
            ("Done", "Writgate read each target back, and it showed what was planned.".into())
        }
        (State::Accepted, _) => ("Carried out", batch.tally()),
        (State::Denied, Stage::Denied(_)) if batch.obstacles().count() == batch.steps().len() => {
            return Outcome::of(batch.first(), setup);
        }
        (State::Denied, _) => {
            ("Denied", "Nothing was sent. The table says which step ended it.".into())
        }
        (State::Failed, _) => ("Failed", batch.tally()),
        (State::Unconfirmed, _) => {
            let title = if batch.has_ended_early() { "Ended early" } else { "Not all confirmed" };
            (title, format!("{} Nothing is taken back by itself.", batch.tally()))
        }
    };
    let since = batch.undone_since(undone).map(|said| format!(" {said}")).unwrap_or_default();
    Some(Outcome::new(title, &(message + &since)))
}

pub(super) async fn show(visitor: Visitor, Path(id): Path<String>, uri: Uri) -> Page {
    let Visitor { gate, person, .. } = &visitor;
    let batch = gate.show_batch(person, batch_id(&id)?, Duration::ZERO).await?;
    let (first, setup, frame) = (batch.first(), gate.setup(), visitor.frame().await?);
    let (records, request) = (gate.timeline(first).await?, &first.record().request);
    let mut rows: Vec<_> =
        (1..).zip(batch.steps()).map(|it| StepRow::of(&batch, it, &setup)).collect();
    if batch.state() == State::Pending {
        rows.sort_by_key(StepRow::rank);
    }
    let proposed = Proposed::Batch(batch.clone());
    let what = if first.intent().undoes.is_some() { "An undo" } else { "A batch" };
    let ballot = Ballot::of(&proposed, &records, &visitor, &frame, &Queue::of(&uri)).await?;
    if let Some(detour) = visitor.detour_to_provider(ballot.offers_approval(), &uri) {
        return Ok(detour);
    }
    render(&BatchPage {
        batch: &batch,
        title: format!("{what} of {}", counted(batch.steps().len(), "step")),
        waited: rough_duration(frame.now.since(first.record().created_at)),
        outcome: outcome(&batch, &gate.undone(batch.steps()).await?, &setup),
        ballot,
        totals: totals(&batch, &setup),
        rows,
        reason: Quoted::prose(&request.reason),
        source: request.source.as_deref().map(Quoted::prose),
        steps: TimelineEntry::of_batch(&records),
        missing_steps: first.timeline().len() - records.len(),
        frame,
    })
}

pub(super) async fn approve(
    Path(id): Path<String>,
    uri: Uri,
    PostedForm(visitor, form): PostedForm,
) -> Page {
    let id = batch_id(&id)?;
    visitor.gate.approve_batch(visitor.approver()?, id, shown_in(&form)?, OUTCOME_WAIT).await?;
    Ok(redirect(&visitor.gate, &Queue::of(&uri).link(&format!("/batches/{id}"))))
}

pub(super) async fn deny(
    Path(id): Path<String>,
    uri: Uri,
    PostedForm(visitor, form): PostedForm,
) -> Page {
    let id = batch_id(&id)?;
    visitor.gate.deny_batch(&visitor.person, id, form.given("note")).await?;
    Ok(redirect(&visitor.gate, &Queue::of(&uri).link(&format!("/batches/{id}"))))
}
