//! A person's decisions on a pending proposal: approve and deny.
//!
//! Invariant (P7): a vote counts only for the intent that the person was shown.

mod deny_all;
mod findings;

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use tokio::time::Instant;
use writgate_core::{
    audit::Event,
    code::Code,
    digest::Digest,
    identity::Person,
    keys::Role,
    names::ProposalId,
    proposal::{Denial, Proposal, Stage, State, Vote},
    ruling::Escalation,
    value::Failure,
};
use writgate_store::{Result, Tx};

pub use self::{deny_all::Counted, findings::Finding};
use crate::{Cause, Gate, Refusal, Setup, access::load_visible, expiry::nobody_decided};

/// What a person had before them when they approved.
#[derive(Clone, Copy, Debug)]
pub struct Shown {
    pub intent_hash: Digest,
    /// The same intent comes back in a new round when there are new reasons to ask. Without
    /// it, a vote counts only while the intent has gained no reason since it was first shown.
    pub round: Option<u32>,
}

/// What a decision does to the proposal that it was given.
enum Step {
    Save,
    /// It was already done, so a second click changes nothing.
    AlreadyDone,
    Refuse(Refusal),
}

impl Gate {
    /// Waits up to `wait` for the outcome, where this vote was the last one needed.
    pub async fn approve(
        self: &Arc<Self>,
        person: &Person,
        id: ProposalId,
        shown: Shown,
        wait: Duration,
    ) -> Result<Proposal, Refusal> {
        let mut follower = self.store.follow(id);
        let proposal = self.act(person, id, move |tx, setup, person, proposal| {
            let record = proposal.record();
            if shown.intent_hash != proposal.intent().hash() {
                let message = "This is not the plan that you were shown: its intent hash differs. Look at it again, and approve what you see.";
                return Ok(Step::Refuse(Refusal::new(Cause::Conflict, Code::IntentChanged, message)));
            }
            let has_voted = record.votes.iter().any(|vote| vote.person.is(person));
            let Stage::Pending { deadline } = *proposal.stage() else {
                return Ok(if has_voted { Step::AlreadyDone } else { not_pending(proposal) });
            };
            if shown.round.is_some_and(|round| round != record.round) {
                let message = "It has been escalated anew since you saw it. Look at it again.";
                return Ok(Step::Refuse(Refusal::new(Cause::Conflict, Code::EscalatedAnew, message)));
            }
            if !record.may_be_decided_by(person) {
                return Ok(not_an_approver());
            }
            if shown.round.is_none() && has_gained_a_reason(tx, proposal)? {
                let message = format!(
                    "A further reason to ask was added after this plan was first shown, so its hash does not say what you saw. \
                     Look at it again, and approve it with `round` {}.",
                    record.round
                );
                return Ok(Step::Refuse(Refusal::new(Cause::Conflict, Code::EscalatedAnew, message)));
            }
            if tx.now() >= deadline {
                proposal.deny(Role::Gate, nobody_decided(), tx.now())?;
                return Ok(Step::Save);
            }
            if setup.has_approved(proposal, person) {
                return Ok(Step::AlreadyDone);
            }
            let escalations = record.escalations.clone();
            let listed_as = setup.identities.people.named(&person.name).cloned();
            let vote = Vote { person: person.clone(), listed_as, at: tx.now() };
            proposal.vote(vote, |earlier| setup.still_counts(earlier, &escalations))?;
            setup.decide_after_vote(tx, proposal).map(|()| Step::Save)
        });
        let (proposal, deadline) = (proposal.await?, Instant::now() + wait);
        Ok(self
            .wait_while(&mut follower, proposal, deadline, |now| now.state().is_under_way())
            .await)
    }

    /// One denial ends it, whatever votes it has. The agent is given the note.
    pub async fn deny(
        self: &Arc<Self>,
        person: &Person,
        id: ProposalId,
        note: Option<String>,
    ) -> Result<Proposal, Refusal> {
        let note = self.check_note(note)?;
        let denied = self.act(person, id, move |tx, _, person, proposal| {
            match proposal.stage() {
                Stage::Pending { .. } if proposal.record().may_be_decided_by(person) => {}
                Stage::Pending { .. } => return Ok(not_an_approver()),
                Stage::Denied(denial) if denial.person.as_ref() == Some(&person.name) => {
                    return Ok(Step::AlreadyDone);
                }
                _ => return Ok(not_pending(proposal)),
            }
            let note = note.map(|note| format!(" Their note: {note}")).unwrap_or_default();
            let cause = Failure::new(Code::DeniedByPerson, format!("A person denied it.{note}"));
            let denial = Denial { person: Some(person.name.clone()), ..cause.into() };
            proposal.deny(Role::Gate, denial, tx.now())?;
            Ok(Step::Save)
        });
        denied.await
    }

    /// Takes one step on a proposal that the person may see. One that is refused is audited too.
    async fn act(
        self: &Arc<Self>,
        person: &Person,
        id: ProposalId,
        step: impl FnOnce(&mut Tx, &Setup, &Person, &mut Proposal) -> Result<Step> + Send + 'static,
    ) -> Result<Proposal, Refusal> {
        let (gate, person) = (self.clone(), person.clone());
        // People are few, and a flood of proposals must not keep them from deciding.
        let acted = self.store.write_urgently(move |tx| {
            let setup = gate.setup();
            let mut proposal = match load_visible(tx, &setup.access.audience(&person), id)? {
                Ok(proposal) => proposal,
                unseen => return Ok(unseen),
            };
            match step(tx, &setup, &person, &mut proposal)? {
                Step::Save => gate.save(tx, &mut proposal)?,
                Step::AlreadyDone => {}
                Step::Refuse(refusal) => {
                    let mut entry = proposal
                        .entry(Role::Gate, Event::Refused)
                        .with("message", &refusal.message);
                    (entry.subject.code, entry.subject.person) =
                        (Some(refusal.code.clone()), Some(person.name));
                    return Ok(Err(Refusal { audit_id: Some(tx.audit(&entry)?), ..refusal }));
                }
            }
            Ok(Ok(proposal))
        });
        acted.await?
    }

    pub(crate) fn check_note(&self, note: Option<String>) -> Result<Option<String>, Refusal> {
        let max = self.setup.load().caps.reason_chars;
        match note.as_deref().map(str::trim) {
            None | Some("") => Ok(None),
            Some(note) if note.chars().count() <= max => Ok(Some(note.into())),
            Some(_) => {
                let message = format!("A note can have at most {max} characters (`reason_chars`).");
                Err(Refusal::new(Cause::Invalid, Code::TooLong, message))
            }
        }
    }
}

impl Setup {
    /// While it is pending, the votes that the next one would be added to.
    pub fn standing_votes<'a>(&self, proposal: &'a Proposal) -> Vec<&'a Vote> {
        let record = proposal.record();
        let counts = |vote: &&Vote| {
            proposal.state() != State::Pending || self.still_counts(vote, &record.escalations)
        };
        record.votes.iter().filter(counts).collect()
    }

    /// Whether a vote of theirs stands, and answers every rule that a new one would.
    pub fn has_approved(&self, proposal: &Proposal, person: &Person) -> bool {
        let escalations = &proposal.record().escalations;
        self.standing_votes(proposal).iter().any(|vote| {
            let mut theirs = escalations.iter().filter(|each| each.may_be_decided_by(person));
            vote.person.is(person) && theirs.all(|each| each.may_be_decided_by(&vote.person))
        })
    }

    /// A vote lapses when the voter's entry changes, or when they may no longer enter. Where a rule
    /// names no group, it also lapses when they have become a guest.
    fn still_counts(&self, vote: &Vote, escalations: &[Escalation]) -> bool {
        let listed = self.identities.people.named(&vote.person.name);
        if listed.is_some() || vote.listed_as.is_some() {
            return listed == vote.listed_as.as_ref();
        }
        self.login.oidc.as_ref().is_some_and(|oidc| {
            let counts_for_a_guest =
                vote.person.is_guest || escalations.iter().all(|each| each.group.is_some());
            oidc.names(&vote.person) || counts_for_a_guest && oidc.has_domain_of(&vote.person.name)
        })
    }
}

/// Whether this intent was once put before people without one of its present reasons. Where the
/// audit log no longer says, it may have been.
fn has_gained_a_reason(tx: &mut Tx, proposal: &Proposal) -> Result<bool> {
    let record = proposal.record();
    if record.round <= 1 {
        return Ok(false);
    }
    let records = tx.timeline(proposal)?;
    let mut askings = records.iter().filter(|record| {
        record.link.event == Event::Escalated
            && record.link.subject.intent_hash == Some(proposal.intent().hash())
    });
    let lacks_one = askings.any(|asking| {
        let shown = asking.detail.get("escalations");
        let shown = shown.and_then(|shown| Vec::<Escalation>::deserialize(shown).ok());
        let shown = shown.unwrap_or_default();
        !record.escalations.iter().all(|needed| shown.iter().any(|each| each.answers(needed)))
    });
    Ok(lacks_one || records.len() < proposal.timeline().len())
}

fn not_pending(proposal: &Proposal) -> Step {
    let message = format!("It is {}, no longer pending. {}", proposal.state(), proposal.message());
    Step::Refuse(Refusal::new(Cause::Conflict, Code::NotPending, message))
}

fn not_an_approver() -> Step {
    let message = "You are in none of the groups that may decide it.";
    Step::Refuse(Refusal::new(Cause::Forbidden, Code::NotAnApprover, message))
}
