//! One proposal: all that a person needs to decide it, their decision, and what came of it.

use std::time::Duration;

use askama::Template;
use axum::{extract::Path, http::Uri};
use writgate_core::{
    audit::Event,
    code::Code,
    lifecycle::gate::Shown,
    names::ProposalId,
    outcome::sentence,
    proposal::{Doubt, FollowUp, HeldFor, Kind, Proposal, Stage, State},
    time::Timestamp,
};
use writgate_gate::{LaterWrite, Refusal, Setup};
use writgate_store::Filter;

use super::{
    OUTCOME_WAIT,
    ballot::{Ballot, Controls},
    error::Page,
    frame::{Frame, redirect, render, with_query},
    input::Input,
    lists::Row,
    queue::Queue,
    text::{Quoted, rough_duration},
    timeline::TimelineEntry,
    undoing::UndoState,
    values::{Change, Entry, Write, drift, entries, plain},
    visitor::{PostedForm, Visitor},
};
use crate::request::proposal_id;

const RECENT_SHOWN: usize = 5;
const MAX_HEADLINE_CHARS: usize = 80;

#[derive(Template)]
#[template(path = "decision.html")]
struct DecisionPage<'a> {
    frame: Frame,
    proposal: &'a Proposal,
    row: Row,
    /// The summary is too long for the headline's font size.
    is_long: bool,
    waited: String,
    outcome: Option<Outcome>,
    /// Why the finding that `outcome` reports is wrong.
    contradiction: Option<String>,
    risks: Vec<Entry>,
    params: Vec<Entry>,
    change: Change,
    /// When the "before" values of `change` were read from the target.
    read_at: Timestamp,
    later_write: Option<LaterWrite>,
    reason: Quoted,
    source: Option<Quoted>,
    ballot: Ballot,
    attributes: Vec<(&'a String, String)>,
    /// Session, turn and actor, as the agent gave them.
    claims: Vec<(&'static str, Quoted)>,
    recent: Vec<Row>,
    agent_history: String,
    steps: Vec<TimelineEntry>,
    missing_steps: usize,
    writes: Vec<Write>,
}

pub(super) struct Outcome {
    pub title: String,
    pub message: String,
    /// What the target showed.
    observed: Vec<Entry>,
    /// Each fact that has changed, as it was and as it is.
    drift: Vec<[Entry; 2]>,
}

impl Outcome {
    pub(super) fn new(title: &str, message: &str) -> Self {
        Self {
            title: title.into(),
            message: message.into(),
            observed: Vec::new(),
            drift: Vec::new(),
        }
    }

    pub(super) fn of(proposal: &Proposal, setup: &Setup) -> Option<Self> {
        let (intent, observed) = (proposal.intent(), proposal.observed());
        if let Some(drift) =
            observed.filter(|_| proposal.code() == Code::Drift).and_then(|it| drift(it, intent))
        {
            let message = "Nothing was sent: the target has changed since this was planned.";
            return Some(Self { drift, ..Self::new("Denied", message) });
        }
        let facts =
            setup.action_of(intent).and_then(|action| action.handler.schema().facts.as_ref());
        let observed = observed.map(|seen| entries(seen, facts, intent)).unwrap_or_default();
        Some(Self { observed, ..Self::in_words(proposal)? })
    }

    fn in_words(proposal: &Proposal) -> Option<Self> {
        let told = Self::new;
        Some(match proposal.stage() {
            Stage::Pending { .. } | Stage::Held { until: HeldFor::People, .. } => return None,
            Stage::Held { until: HeldFor::Turn, .. } => {
                told("Granted", "It waits for the steps before it. Nothing has been sent yet.")
            }
            Stage::Admitted
            | Stage::Inspecting { .. }
            | Stage::Inspected { .. }
            | Stage::Held { .. } => told("Being planned", "Nothing has been sent yet."),
            Stage::Approved { .. } => {
                told("Granted", "It waits for its turn at an executor. Nothing has been sent yet.")
            }
            Stage::Running { .. } => told("Being carried out", "It is not confirmed yet."),
            Stage::Executed { .. } if proposal.record().kind == Kind::Read => {
                told("Read", "Nothing was changed.")
            }
            Stage::Executed { .. } => {
                told("Done", "Writgate read the target back, and it showed what was planned.")
            }
            Stage::Accepted { why } => told(
                "Accepted by the target",
                &format!("It is not confirmed, and no read can show more: {}", sentence(why)),
            ),
            Stage::Denied(denial) => match &denial.person {
                Some(person) => told(&format!("Denied by {person}"), &proposal.message()),
                None => told("Denied", &proposal.message()),
            },
            Stage::Failed { .. } => told("Failed", &proposal.message()),
            Stage::Unconfirmed(Doubt { follow_up: FollowUp::Resolved(_), .. }) => {
                told("Resolved by a person", &proposal.message())
            }
            Stage::Unconfirmed(doubt) => {
                told("It may have happened", &sentence(&doubt.cause.message))
            }
        })
    }
}

pub(super) async fn show(visitor: Visitor, Path(id): Path<String>, uri: Uri) -> Page {
    let Visitor { gate, person, .. } = &visitor;
    let proposal = gate.show(person, proposal_id(&id)?, Duration::ZERO).await?;
    let (intent, record, request) =
        (proposal.intent(), proposal.record(), &proposal.record().request);
    let agent = &*intent.agent.name;
    let by_agent =
        |audience| Filter { agent: Some(agent.into()), ..Filter::of(audience, RECENT_SHOWN + 1) };
    let recent = gate.list(person, by_agent).await?.proposals;
    let mut records = gate.timeline(&proposal).await?;
    let missing_steps = proposal.timeline().len() - records.len();
    records.extend(gate.late_ends(&proposal).await?);
    records.sort_by_key(|record| record.link.id);
    let (frame, setup) = (visitor.frame().await?, gate.setup());

    let schema = setup.action_of(intent).map(|action| action.handler.schema());
    let params = entries(&intent.params, schema.map(|schema| &schema.params), intent);
    let (risks, params) = params.into_iter().partition(|entry| entry.is_risk);
    let is_pending = proposal.state() == State::Pending;
    let ballot =
        Ballot::of(&proposal.clone().into(), &records, &visitor, &frame, &Queue::of(&uri)).await?;
    if let Some(detour) = visitor.detour_to_provider(ballot.offers_approval(), &uri) {
        return Ok(detour);
    }
    // The target was read just before the first decision on this intent, so that entry dates the
    // read.
    let read = records.iter().find(|record| {
        matches!(record.link.event, Event::Escalated | Event::Granted)
            && record.link.subject.intent_hash == Some(intent.hash())
    });
    let later_write = match read.filter(|_| is_pending && intent.facts.is_some()) {
        Some(read) => gate.later_write(person, &proposal, read).await?,
        None => None,
    };
    let claims =
        [("acts for", &request.actor), ("session", &request.session), ("turn", &request.turn)];
    let claims =
        claims.into_iter().filter_map(|(name, text)| Some((name, Quoted::value(text.as_ref()?))));
    let others = recent.iter().filter(|other| other.id() != proposal.id()).take(RECENT_SHOWN);
    let (row, attributes) = (Row::of(&proposal, person, &setup), intent.agent.attributes.iter());
    render(&DecisionPage {
        proposal: &proposal,
        is_long: row.sentence.chars().count() > MAX_HEADLINE_CHARS,
        row,
        attributes: attributes.map(|(name, value)| (name, plain(&value.clone().into()))).collect(),
        waited: rough_duration(frame.now.since(record.created_at)),
        outcome: Outcome::of(&proposal, &setup),
        contradiction: proposal.contradiction_in(&records),
        risks,
        params,
        change: Change::of(intent, schema.and_then(|schema| schema.facts.as_ref())),
        reason: Quoted::prose(&request.reason),
        source: request.source.as_deref().map(Quoted::prose),
        read_at: read.map_or(record.created_at, |read| read.link.at),
        later_write,
        ballot,
        claims: claims.collect(),
        recent: others.map(|other| Row::of(other, person, &setup)).collect(),
        agent_history: with_query("/history", &[("agent", agent)]),
        steps: TimelineEntry::all(&records, record.kind),
        missing_steps,
        writes: intent.plan.iter().flat_map(|plan| &plan.writes).map(Write::of).collect(),
        frame,
    })
}

pub(super) fn redirect_to_proposal(visitor: &Visitor, id: ProposalId) -> Page {
    Ok(redirect(&visitor.gate, &format!("/proposals/{id}")))
}

/// What the page of the approve form has shown.
pub(super) fn shown_in(form: &Input) -> Result<Shown, Refusal> {
    Ok(Shown { intent_hash: form.required("intent_hash")?, round: form.optional("round")? })
}

pub(super) async fn approve(
    Path(id): Path<String>,
    uri: Uri,
    PostedForm(visitor, form): PostedForm,
) -> Page {
    let id = proposal_id(&id)?;
    visitor.gate.approve(visitor.approver()?, id, shown_in(&form)?, OUTCOME_WAIT).await?;
    Ok(redirect(&visitor.gate, &Queue::of(&uri).link(&format!("/proposals/{id}"))))
}

pub(super) async fn deny(
    Path(id): Path<String>,
    uri: Uri,
    PostedForm(visitor, form): PostedForm,
) -> Page {
    let id = proposal_id(&id)?;
    visitor.gate.deny(&visitor.person, id, form.given("note")).await?;
    Ok(redirect(&visitor.gate, &Queue::of(&uri).link(&format!("/proposals/{id}"))))
}
