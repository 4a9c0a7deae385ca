//! Why people are asked about a proposal or a batch, how far they are, and what the one who is
//! looking can do.
//!
//! Invariant (P7): the approve form carries the intent hash and the round that its page shows.

use std::collections::BTreeSet;

use writgate_core::{
    audit::Event,
    batch::Proposed,
    identity::{ONE_PERSON, Person},
    names::{BatchId, ProposalId},
    proposal::{Doubt, FollowUp, Kind, Proposal, Stage, State, Vote},
    time::Timestamp,
};
use writgate_gate::{Refusal, Setup};
use writgate_store::{AuditRecord, Filter};

use super::{frame::Frame, lists::Row, queue::Queue, undoing::UndoState, visitor::Visitor};

/// How many are looked through for one that waits for this person.
const LOOKED_AHEAD: usize = 50;

pub(super) struct Ballot {
    /// That of its page, below which its forms post.
    pub path: String,
    /// Keeps the inbox's filter through a decision.
    pub query: String,
    pub inbox: String,
    pub intent_hash: String,
    pub round: u32,
    /// While it is pending.
    pub expires: Option<Timestamp>,
    pub questions: Vec<Question>,
    /// Those who approved it in this round, but whose votes no longer count.
    pub lapsed: BTreeSet<String>,
    /// Someone approved it in an earlier round.
    pub is_asked_again: bool,
    /// The approval of the person who is looking is all that it still needs.
    pub is_last_vote: bool,
    /// A pause would end it as soon as it is approved.
    pub is_paused: bool,
    pub controls: Controls,
    pub undo: UndoState,
    /// The oldest other one that waits for this person, once this one no longer does.
    pub next: Option<Row>,
    pub max_note: usize,
}

/// What the person who is looking can do.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Controls {
    Decide,
    /// They have approved, and can still deny while others have not.
    HasApproved,
    /// It was asked for in their name, so they can only deny.
    OwnRequest,
    NotTheirs,
    /// It is a step, and decided with its batch.
    InBatch(BatchId),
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
pub(super) struct Question {
    pub rule: String,
    pub reason: String,
    /// Or the one person who is asked.
    pub group: Option<String>,
    pub not_by: Option<String>,
    pub quorum: u32,
    pub approvers: Vec<String>,
}

impl Ballot {
    pub(super) fn offers_approval(&self) -> bool {
        self.controls == Controls::Decide
    }

    /// `records` are the audit entries of the proposal, or of the batch's first step.
    pub(super) async fn of(
        proposed: &Proposed,
        records: &[AuditRecord],
        visitor: &Visitor,
        frame: &Frame,
        queue: &Queue,
    ) -> Result<Self, Refusal> {
        let (first, person, setup) = (proposed.first(), &visitor.person, visitor.gate.setup());
        let (votes, is_pending) = (setup.standing_votes(first), proposed.state() == State::Pending);
        let asked = records.iter().rposition(|record| record.link.event == Event::Escalated);
        let (earlier_rounds, this_round) = records.split_at(asked.unwrap_or(0));
        let has_lapsed = |name: &&str| is_pending && votes.iter().all(|it| it.person.name != *name);
        let is_held =
            |step: &Proposal| frame.pauses.iter().any(|it| it.refusal(step.intent()).is_some());
        let (controls, id) = (controls(proposed, person, &setup), proposed.id());
        let has_had_their_say = !first.record().escalations.is_empty()
            && matches!(
                controls,
                Controls::HasApproved
                    | Controls::OwnRequest
                    | Controls::NotTheirs
                    | Controls::Nothing
            );
        let hash = match proposed {
            Proposed::One(proposal) => Some(proposal.intent().hash()),
            Proposed::Batch(batch) => batch.intent_hash(),
        };
        Ok(Self {
            path: format!("/{}/{id}", id.collection()),
            query: queue.link(""),
            inbox: queue.link("/"),
            intent_hash: hash.map(|hash| hash.to_string()).unwrap_or_default(),
            round: first.record().round,
            expires: first.stage().due().filter(|_| is_pending),
            questions: questions(first, &votes),
            lapsed: voters(this_round).filter(has_lapsed).map(Into::into).collect(),
            is_asked_again: is_pending && voters(earlier_rounds).next().is_some(),
            is_last_vote: is_last_vote(first, &votes, person),
            is_paused: first.record().kind != Kind::Read
                && (frame.stopped.is_some() || proposed.steps().iter().any(is_held)),
            controls,
            undo: UndoState::of(proposed, visitor).await?,
            next: if has_had_their_say { next_in(queue, visitor, first.id()).await? } else { None },
            max_note: setup.caps.reason_chars,
        })
    }
}

fn controls(proposed: &Proposed, person: &Person, setup: &Setup) -> Controls {
    let (first, is_batch) = (proposed.first(), matches!(proposed, Proposed::Batch(_)));
    let record = first.record();
    let is_theirs = record.may_be_decided_by(person);
    let may_resolve = is_theirs || record.escalations.is_empty();
    match (first.stage(), first.intent().batch) {
        (_, Some(place)) if !is_batch && first.state() == State::Pending => {
            Controls::InBatch(place.id)
        }
        (Stage::Pending { .. }, _) if !is_theirs => match record.is_own_request_of(person) {
            true => Controls::OwnRequest,
            false => Controls::NotTheirs,
        },
        (Stage::Pending { .. }, _) if setup.has_approved(first, person) => Controls::HasApproved,
        (Stage::Pending { .. }, _) => Controls::Decide,
        _ if is_batch => Controls::Nothing,
        (Stage::Unconfirmed(Doubt { follow_up: FollowUp::Resolved(finding), .. }), _) => {
            let correct = Controls::Correct { happened: finding.happened, at: finding.at };
            if may_resolve { correct } else { Controls::Nothing }
        }
        (Stage::Unconfirmed(_), _) => Controls::Check { may_resolve },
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

fn questions(proposal: &Proposal, votes: &[&Vote]) -> Vec<Question> {
    let questions = proposal.record().escalations.iter().map(|escalation| {
        let answering = votes.iter().filter(|vote| escalation.may_be_decided_by(&vote.person));
        Question {
            rule: escalation.rule.clone(),
            reason: escalation.reason.clone(),
            group: escalation
                .group
                .as_ref()
                .map(|it| it.strip_prefix(ONE_PERSON).unwrap_or(it).into()),
            not_by: escalation.not_by.as_ref().map(|actor| actor.login.clone()),
            quorum: escalation.quorum,
            approvers: answering.map(|vote| vote.person.name.clone()).collect(),
        }
    });
    questions.collect()
}

/// The first after `current` that waits for this person, or else the first before it.
async fn next_in(
    queue: &Queue,
    visitor: &Visitor,
    current: ProposalId,
) -> Result<Option<Row>, Refusal> {
    let (Visitor { gate, person, .. }, setup) = (visitor, visitor.gate.setup());
    for after in [Some(current), None] {
        let filter = |audience| Filter { after, ..queue.filter(audience, LOOKED_AHEAD) };
        let page = gate.list(person, filter).await?;
        let mut rows = page.proposals.iter().map(|it| Row::in_queue(it, person, &setup, queue));
        if let Some(row) = rows.find(|row| row.standing.is_none()) {
            return Ok(Some(row));
        }
    }
    Ok(None)
}
