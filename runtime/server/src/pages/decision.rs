//! One proposal: all that a person needs to decide it, their decision, and what came of it.
//!
//! Invariant (P7): the approve form carries the intent hash and the round that its page shows.

use std::{collections::BTreeSet, time::Duration};

use askama::Template;
use axum::extract::Path;
use writgate_core::{
    audit::Event,
    identity::Person,
    lifecycle::gate::Shown,
    names::ProposalId,
    outcome::sentence,
    proposal::{Doubt, FollowUp, Kind, Proposal, Stage, State, Vote},
    time::Timestamp,
};
use writgate_gate::{LaterWrite, Setup};
use writgate_store::{AuditRecord, Filter};

use super::{
    error::Page,
    frame::{Frame, redirect, render, with_query},
    lists::Row,
    text::{Quoted, rough_duration},
    timeline::TimelineEntry,
    values::{Change, Entry, Write, entries, plain},
    visitor::{PostedForm, Visitor},
};
use crate::request::proposal_id;

/// How long a form waits for the outcome before it redirects. After that, the page polls.
pub(super) const OUTCOME_WAIT: Duration = Duration::from_secs(2);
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
    expires: Option<Timestamp>,
    outcome: Option<Outcome>,
    risks: Vec<Entry>,
    params: Vec<Entry>,
    change: Change,
    /// When the "before" values of `change` were read from the target.
    read_at: Timestamp,
    later_write: Option<LaterWrite>,
    observed: Vec<Entry>,
    reason: Quoted,
    source: Option<Quoted>,
    questions: Vec<EscalationProgress>,
    /// Those who approved it in this round, but whose votes no longer count.
    lapsed: BTreeSet<&'a str>,
    /// Someone approved it in an earlier round.
    is_asked_again: bool,
    /// The approval of the person who is looking is all that it still needs.
    is_last_vote: bool,
    controls: Controls,
    /// A pause that would end it as soon as it is approved.
    is_paused: bool,
    max_note: usize,
    attributes: Vec<(&'a String, String)>,
    /// Session, turn and actor, as the agent gave them.
    claims: Vec<(&'static str, Quoted)>,
    recent: Vec<Row>,
    agent_history: String,
    steps: Vec<TimelineEntry>,
    missing_steps: usize,
    writes: Vec<Write>,
}

/// What the person who is looking can do.
#[derive(Clone, Copy, PartialEq)]
enum Controls {
    Decide,
    /// They have approved, and can still deny while others have not.
    HasApproved,
    NotTheirs,
    /// It is unconfirmed.
    Check {
        may_resolve: bool,
    },
    /// It has this finding, which they may replace.
    Correct {
        happened: bool,
        at: Timestamp,
    },
    Nothing,
}

/// One reason why people must decide, and how far they are.
struct EscalationProgress {
    rule: String,
    reason: String,
    group: Option<String>,
    quorum: u32,
    approvers: Vec<String>,
}

struct Outcome {
    title: String,
    message: String,
}

impl Outcome {
    fn of(proposal: &Proposal) -> Option<Self> {
        let told =
            |title: &str, message: &str| Self { title: title.into(), message: message.into() };
        Some(match proposal.stage() {
            Stage::Pending { .. } => return None,
            Stage::Admitted | Stage::Inspecting { .. } | Stage::Inspected { .. } => {
                told("Being planned", "Nothing has been sent yet.")
            }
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

fn controls(proposal: &Proposal, person: &Person, setup: &Setup) -> Controls {
    let record = proposal.record();
    let is_theirs = record.may_be_decided_by(person);
    let may_resolve = is_theirs || record.escalations.is_empty();
    match proposal.stage() {
        Stage::Pending { .. } if !is_theirs => Controls::NotTheirs,
        Stage::Pending { .. } if setup.has_approved(proposal, person) => Controls::HasApproved,
        Stage::Pending { .. } => Controls::Decide,
        Stage::Unconfirmed(Doubt { follow_up: FollowUp::Resolved(finding), .. }) => {
            if may_resolve {
                Controls::Correct { happened: finding.happened, at: finding.at }
            } else {
                Controls::Nothing
            }
        }
        Stage::Unconfirmed(_) => Controls::Check { may_resolve },
        _ => Controls::Nothing,
    }
}

fn is_last_vote(proposal: &Proposal, votes: &[&Vote], person: &Person) -> bool {
    let others = votes.iter().map(|vote| &vote.person).filter(|voter| !voter.is(person));
    let voters: Vec<_> = others.chain([person]).collect();
    proposal.record().escalations.iter().all(|rule| {
        voters.iter().filter(|voter| rule.may_be_decided_by(voter)).count() >= rule.quorum as usize
    })
}

fn voters(records: &[AuditRecord]) -> impl Iterator<Item = &str> {
    let votes = records.iter().filter(|record| record.link.event == Event::Voted);
    votes.filter_map(|record| record.link.subject.person.as_deref())
}

fn questions(proposal: &Proposal, votes: &[&Vote]) -> Vec<EscalationProgress> {
    let questions = proposal.record().escalations.iter().map(|escalation| {
        let answering = votes.iter().filter(|vote| escalation.may_be_decided_by(&vote.person));
        EscalationProgress {
            rule: escalation.rule.clone(),
            reason: escalation.reason.clone(),
            group: escalation.group.clone(),
            quorum: escalation.quorum,
            approvers: answering.map(|vote| vote.person.name.clone()).collect(),
        }
    });
    questions.collect()
}

pub(super) async fn show(visitor: Visitor, Path(id): Path<String>) -> Page {
    let Visitor { gate, person, .. } = &visitor;
    let proposal = gate.show(person, proposal_id(&id)?, Duration::ZERO).await?;
    let (intent, record, request) =
        (proposal.intent(), proposal.record(), &proposal.record().request);
    let agent = &*intent.agent.name;
    let by_agent =
        |audience| Filter { agent: Some(agent.into()), ..Filter::of(audience, RECENT_SHOWN + 1) };
    let recent = gate.list(person, by_agent).await?.proposals;
    let records = gate.timeline(&proposal).await?;
    let (frame, setup) = (visitor.frame().await?, gate.setup());

    let schema = setup.action_of(intent).map(|action| action.handler.schema());
    let params = entries(&intent.params, schema.map(|schema| &schema.params), intent);
    let (risks, params) = params.into_iter().partition(|entry| entry.is_risk);
    let (votes, is_pending) = (setup.standing_votes(&proposal), proposal.state() == State::Pending);
    let asked = records.iter().rposition(|record| record.link.event == Event::Escalated);
    let (earlier_rounds, this_round) = records.split_at(asked.unwrap_or(0));
    let has_lapsed = |name: &&str| is_pending && votes.iter().all(|vote| vote.person.name != *name);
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
    let is_paused = frame.pauses.iter().any(|pause| pause.refusal(intent).is_some());
    let (row, attributes) = (Row::of(&proposal, person, &setup), intent.agent.attributes.iter());
    render(&DecisionPage {
        proposal: &proposal,
        is_long: row.sentence.chars().count() > MAX_HEADLINE_CHARS,
        row,
        attributes: attributes.map(|(name, value)| (name, plain(&value.clone().into()))).collect(),
        waited: rough_duration(frame.now.since(record.created_at)),
        expires: proposal.stage().due().filter(|_| is_pending),
        outcome: Outcome::of(&proposal),
        risks,
        params,
        change: Change::of(intent, schema.and_then(|schema| schema.facts.as_ref())),
        observed: proposal.observed().map(|seen| entries(seen, None, intent)).unwrap_or_default(),
        reason: Quoted::prose(&request.reason),
        source: request.source.as_deref().map(Quoted::prose),
        questions: questions(&proposal, &votes),
        read_at: read.map_or(record.created_at, |read| read.link.at),
        later_write,
        lapsed: voters(this_round).filter(has_lapsed).collect(),
        is_asked_again: is_pending && voters(earlier_rounds).next().is_some(),
        is_last_vote: is_last_vote(&proposal, &votes, person),
        controls: controls(&proposal, person, &setup),
        is_paused: record.kind != Kind::Read && (is_paused || frame.stopped.is_some()),
        max_note: setup.caps.reason_chars,
        claims: claims.collect(),
        recent: others.map(|other| Row::of(other, person, &setup)).collect(),
        agent_history: with_query("/history", &[("agent", agent)]),
        steps: TimelineEntry::all(&records, record.kind),
        missing_steps: proposal.timeline().len() - records.len(),
        writes: intent.plan.iter().flat_map(|plan| &plan.writes).map(Write::of).collect(),
        frame,
    })
}

pub(super) fn redirect_to_proposal(visitor: &Visitor, id: ProposalId) -> Page {
    Ok(redirect(&visitor.gate, &format!("/proposals/{id}")))
}

pub(super) async fn approve(Path(id): Path<String>, PostedForm(visitor, form): PostedForm) -> Page {
    let id = proposal_id(&id)?;
    let shown =
        Shown { intent_hash: form.required("intent_hash")?, round: form.optional("round")? };
    visitor.gate.approve(&visitor.person, id, shown, OUTCOME_WAIT).await?;
    redirect_to_proposal(&visitor, id)
}

pub(super) async fn deny(Path(id): Path<String>, PostedForm(visitor, form): PostedForm) -> Page {
    let id = proposal_id(&id)?;
    visitor.gate.deny(&visitor.person, id, form.given("note")).await?;
    redirect_to_proposal(&visitor, id)
}
