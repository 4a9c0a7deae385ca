//! What a person does about an `unconfirmed` write: has it read again, or records what they found.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use writgate_core::{
    code::Code,
    grant::Ledger,
    identity::Person,
    keys::Role,
    names::ProposalId,
    proposal::{Doubt, FollowUp, Kind, Proposal, Resolution, Stage, State},
    time::Timestamp,
    value::Failure,
};
use writgate_store::{Result, Tx};

use super::{Step, not_an_approver};
use crate::{Cause, Gate, Refusal};

/// What a person says that they found at the target.
pub struct Finding {
    pub happened: bool,
    pub note: Option<String>,
    /// The time of the resolution that it replaces. So nobody overrules one that they have not seen.
    pub corrects: Option<Timestamp>,
}

impl Gate {
    /// Has an `unconfirmed` write read again, and waits up to `wait` for that read.
    pub async fn recheck(
        self: &Arc<Self>,
        person: &Person,
        id: ProposalId,
        wait: Duration,
    ) -> Result<Proposal, Refusal> {
        let mut follower = self.store.follow(id);
        let asked = self.act(person, id, |tx, setup, person, proposal| {
            match resolution_of(proposal) {
                Ok(None) => {}
                Ok(Some(standing)) => return Ok(already_resolved(standing)),
                Err(refusal) => return Ok(Step::Refuse(refusal)),
            }
            if setup.action_of(proposal.intent()).is_none() || !proposal.can_be_read_back(tx.keys()) {
                let message = "Its action has changed since, or its key was retired, so nothing can read it back. \
                               Look at the target yourself, and resolve it.";
                return Ok(Step::Refuse(Refusal::new(Cause::Conflict, Code::ActionChanged, message)));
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
        Finding { happened, note, corrects }: Finding,
    ) -> Result<Proposal, Refusal> {
        let note = self.check_note(note)?;
        let resolved = self.act(person, id, move |tx, _, person, proposal| {
            let replaced = match (resolution_of(proposal), corrects) {
                (Ok(None), None) => None,
                (Ok(None), Some(_)) => {
                    let message = "Nobody has resolved it, so there is nothing to correct.";
                    return Ok(Step::Refuse(Refusal::new(
                        Cause::Conflict,
                        Code::NotResolved,
                        message,
                    )));
                }
                (Ok(Some(standing)), _) if corrects == Some(standing.at) => Some(standing.clone()),
                (Ok(Some(standing)), _) => return Ok(already_resolved(standing)),
                (Err(refusal), _) => return Ok(Step::Refuse(refusal)),
            };
            // "It did not happen" lets the agent propose it again, so it is an approver's to say.
            let record = proposal.record();
            if !record.escalations.is_empty() && !record.may_be_decided_by(person) {
                return Ok(not_an_approver());
            }
            let person = person.name.clone();
            proposal.resolve(Resolution { person, happened, note, at: tx.now() })?;
            if happened && let Some(mistaken) = replaced.filter(|earlier| !earlier.happened) {
                deny_repeats(tx, proposal, mistaken.at)?;
            }
            Ok(Step::Save)
        });
        resolved.await
    }
}

/// A mistaken "it did not happen" invited the agent to ask again. What it has asked since, and
/// has not left yet, would do the same thing twice.
fn deny_repeats(tx: &mut Tx, first: &Proposal, since: Timestamp) -> Result<()> {
    if !matches!(first.record().kind, Kind::Once { .. }) {
        return Ok(());
    }
    for id in tx.waiting_like(first, since)? {
        let Some(mut repeat) = tx.load_to_act(id, Role::Gate)? else { continue };
        let (asked, again) = (first.intent(), repeat.intent());
        let is_same = (&asked.agent.name, &asked.action, &asked.params)
            == (&again.agent.name, &again.action, &again.params);
        let waits = matches!(repeat.state(), State::Planning | State::Pending | State::Approved);
        if is_same && waits && tx.spent_at(repeat.grant_id())?.is_none() {
            let message = format!(
                "It repeats the proposal {}, and a person has now found that that one did happen. Do not propose it again.",
                first.id()
            );
            repeat.deny(Role::Gate, Failure::new(Code::AlreadyHappened, message), tx.now())?;
            tx.save(&mut repeat)?;
        }
    }
    Ok(())
}

/// Refuses a proposal that is not `unconfirmed`.
fn resolution_of(proposal: &Proposal) -> Result<Option<&Resolution>, Refusal> {
    match proposal.stage() {
        Stage::Unconfirmed(Doubt { follow_up: FollowUp::Resolved(standing), .. }) => {
            Ok(Some(standing))
        }
        Stage::Unconfirmed(_) => Ok(None),
        _ => {
            let message = format!("It is {}, not {}.", proposal.state(), State::Unconfirmed);
            Err(Refusal::new(Cause::Conflict, Code::NotUnconfirmed, message))
        }
    }
}

fn already_resolved(Resolution { person, happened, at, .. }: &Resolution) -> Step {
    let finding = if *happened { "happened" } else { "did not happen" };
    let message = format!(
        "{person} has already resolved it, and says that it {finding}. If that is wrong, correct it: \
         on its page, with `writgate resolve --correct`, or by sending `corrects` as {at}."
    );
    Step::Refuse(Refusal::new(Cause::Conflict, Code::NotUnconfirmed, message))
}
