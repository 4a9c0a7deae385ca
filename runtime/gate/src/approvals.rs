//! A person's decisions on a proposal: approve, deny, recheck and resolve.
//!
//! Invariant (P7): a vote counts only for the intent that the person was shown.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::time::Instant;
use writgate_core::{
    audit::Event,
    digest::Digest,
    identity::Person,
    keys::Role,
    names::ProposalId,
    proposal::{Denial, Doubt, FollowUp, Proposal, Resolution, Stage, State, Vote},
    value::Failure,
};
use writgate_store::{Filter, Result, Tx};

use crate::{Cause, Gate, Refusal, Setup, access::load_visible, expiry::nobody_decided};

const DENIED_AT_ONCE: usize = 100;

/// What a person had before them when they approved.
#[derive(Clone, Copy, Debug)]
pub struct Shown {
    pub intent_hash: Digest,
    /// The same intent comes back in a new round when there are new reasons to ask.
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
            let docket = proposal.docket();
            if shown.intent_hash != proposal.intent().hash() {
                let message = "This is not the plan that you were shown: its intent hash differs. Look at it again, and approve what you see.";
                return Ok(Step::Refuse(Refusal::new(Cause::Conflict, "intent-changed", message)));
            }
            let has_voted = docket.votes.iter().any(|vote| vote.person.is(person));
            let Stage::Pending { deadline } = *proposal.stage() else {
                return Ok(if has_voted { Step::AlreadyDone } else { not_pending(proposal) });
            };
            if shown.round.is_some_and(|round| round != docket.round) {
                let message = "It has been escalated anew since you saw it. Look at it again.";
                return Ok(Step::Refuse(Refusal::new(Cause::Conflict, "escalated-anew", message)));
            }
            if !docket.may_be_decided_by(person) {
                return Ok(not_an_approver());
            }
            if tx.now() >= deadline {
                proposal.deny(Role::Gate, nobody_decided(), tx.now())?;
                return Ok(Step::Save);
            }
            let listed_as = setup.people.named(&person.name).cloned();
            let vote = Vote { person: person.clone(), listed_as, at: tx.now() };
            proposal.vote(vote, |earlier| setup.still_counts(earlier))?;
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
                Stage::Pending { .. } if proposal.docket().may_be_decided_by(person) => {}
                Stage::Pending { .. } => return Ok(not_an_approver()),
                Stage::Denied(denial) if denial.person.as_ref() == Some(&person.name) => {
                    return Ok(Step::AlreadyDone);
                }
                _ => return Ok(not_pending(proposal)),
            }
            let note = note.map(|note| format!(" Their note: {note}")).unwrap_or_default();
            let cause = Failure::new("denied-by-person", format!("A person denied it.{note}"));
            let denial = Denial { person: Some(person.name.clone()), ..cause.into() };
            proposal.deny(Role::Gate, denial, tx.now())?;
            Ok(Step::Save)
        });
        denied.await
    }

    /// Denies every pending proposal of the agent that this person may decide, and says how many.
    pub async fn deny_all(
        self: &Arc<Self>,
        person: &Person,
        agent: &str,
        note: Option<String>,
    ) -> Result<usize, Refusal> {
        let note = self.check_note(note)?;
        let (mut denied, mut after) = (0, None);
        loop {
            // Newest first, so that it ends although the agent goes on proposing.
            let filter = |audience| Filter {
                state: Some(State::Pending),
                agent: Some(agent.into()),
                after,
                ..Filter::of(audience, DENIED_AT_ONCE)
            };
            let page = self.list(person, filter).await?;
            let theirs = page.proposals.iter().filter(|each| {
                *each.intent().agent.name == *agent && each.docket().may_be_decided_by(person)
            });
            let denials = theirs.map(|each| self.deny(person, each.id(), note.clone()));
            for denial in join_all(denials.collect::<Vec<_>>()).await {
                match denial {
                    Ok(_) => denied += 1,
                    // Someone else has decided it meanwhile.
                    Err(refusal) if refusal.cause == Cause::Conflict => {}
                    Err(refusal) => return Err(refusal),
                }
            }
            after = page.next;
            if after.is_none() {
                return Ok(denied);
            }
        }
    }

    /// Has an `unconfirmed` write read again, and waits up to `wait` for that read.
    pub async fn recheck(
        self: &Arc<Self>,
        person: &Person,
        id: ProposalId,
        wait: Duration,
    ) -> Result<Proposal, Refusal> {
        let mut follower = self.store.follow(id);
        let asked = self.act(person, id, |tx, setup, person, proposal| {
            if let Err(refusal) = check_open_doubt(proposal) {
                return Ok(Step::Refuse(refusal));
            }
            if setup.action_of(proposal.intent()).is_none() || !proposal.can_be_read_back(tx.keys()) {
                let message = "Its action has changed since, or its key was retired, so nothing can read it back. \
                               Look at the target yourself, and resolve it.";
                return Ok(Step::Refuse(Refusal::new(Cause::Conflict, "action-changed", message)));
            }
            proposal.recheck(&person.name, tx.now())?;
            Ok(Step::Save)
        });
        let asked = asked.await?;
        let (revision, deadline) = (asked.revision(), Instant::now() + wait);
        Ok(self.wait_while(&mut follower, asked, deadline, |now| now.revision() == revision).await)
    }

    /// Records what a person found at the target. It stays their finding, never `executed` (P4).
    pub async fn resolve(
        self: &Arc<Self>,
        person: &Person,
        id: ProposalId,
        happened: bool,
        note: Option<String>,
    ) -> Result<Proposal, Refusal> {
        let note = self.check_note(note)?;
        let resolved = self.act(person, id, move |tx, _, person, proposal| {
            if let Err(refusal) = check_open_doubt(proposal) {
                return Ok(Step::Refuse(refusal));
            }
            // "It did not happen" lets the agent propose it again, so it is an approver's to say.
            let docket = proposal.docket();
            if !docket.escalations.is_empty() && !docket.may_be_decided_by(person) {
                return Ok(not_an_approver());
            }
            proposal.resolve(Resolution {
                person: person.name.clone(),
                happened,
                note,
                at: tx.now(),
            })?;
            Ok(Step::Save)
        });
        resolved.await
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
                        (Some(refusal.code.into()), Some(person.name));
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
                Err(Refusal::new(Cause::Invalid, "too-long", message))
            }
        }
    }
}

impl Setup {
    /// A vote lapses when the voter's entry changes, or when they may no longer enter.
    pub fn still_counts(&self, vote: &Vote) -> bool {
        let listed = self.people.named(&vote.person.name);
        let is_allowed = || self.login.oidc.as_ref().is_some_and(|oidc| oidc.allows(&vote.person));
        listed == vote.listed_as.as_ref() && (listed.is_some() || is_allowed())
    }
}

fn not_pending(proposal: &Proposal) -> Step {
    let message = format!("It is {}, no longer pending. {}", proposal.state(), proposal.message());
    Step::Refuse(Refusal::new(Cause::Conflict, "not-pending", message))
}

fn not_an_approver() -> Step {
    let message = "You are in none of the groups that may decide it.";
    Step::Refuse(Refusal::new(Cause::Forbidden, "not-an-approver", message))
}

fn check_open_doubt(proposal: &Proposal) -> Result<(), Refusal> {
    let message = match proposal.stage() {
        Stage::Unconfirmed(Doubt { follow_up: FollowUp::Resolved(resolution), .. }) => {
            format!("{} has already resolved it.", resolution.person)
        }
        Stage::Unconfirmed(_) => return Ok(()),
        _ => format!("It is {}, not {}.", proposal.state(), State::Unconfirmed),
    };
    Err(Refusal::new(Cause::Conflict, "not-unconfirmed", message))
}
