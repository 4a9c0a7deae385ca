//! What a person can do with a proposal: approve, deny, have it read again, or say what they found.

mod deny_all;

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use writgate_core::{
    audit,
    code::Code,
    identity::Person,
    keys::Role,
    lifecycle::gate::{Event, Finding, Shown, charges_of},
    names::ProposalId,
    proposal::Proposal,
    ruling::Escalation,
    value::Failure,
};
use writgate_store::{Interest, Lock, Read, Result, Storage, Transaction, Turn};

pub use self::deny_all::Counted;
use crate::{Cause, Config, Gate, Refusal, deciding::pause_of, effects::advance};

/// Records that a person was refused.
pub(crate) fn audit_refusal(
    tx: &mut dyn Transaction,
    entry: audit::Entry,
    person: Person,
    refusal: Failure,
) -> Result<Refusal> {
    let mut entry = entry.with("message", &refusal.message);
    (entry.subject.code, entry.subject.person) = (Some(refusal.code.clone()), Some(person.name));
    Ok(Refusal { entry: Some(tx.audit(&entry)?.into()), ..refusal.into() })
}

/// The reasons of each earlier asking. They are read from the audit log, so only for a vote that needs them.
pub(crate) fn reasons_shown(
    tx: &mut dyn Transaction,
    proposal: &Proposal,
    shown: Shown,
) -> Result<Option<Vec<Vec<Escalation>>>> {
    if shown.may_lack_reasons_of(proposal) { tx.reasons_shown(proposal) } else { Ok(None) }
}

impl<S: Storage, C: Config> Gate<S, C> {
    /// Waits up to `wait` for the outcome, where this vote was the last one needed.
    pub async fn approve(
        self: &Arc<Self>,
        person: &Person,
        id: ProposalId,
        shown: Shown,
        wait: Duration,
    ) -> Result<Proposal, Refusal> {
        let follower = self.store.wakers().follow(id);
        let approved = self.act(person, id, move |tx, person, proposal| {
            let reasons_shown = reasons_shown(tx, proposal, shown)?;
            Ok(Event::Approved { person, shown, reasons_shown, pause: pause_of(tx, proposal)? })
        });
        let (proposal, deadline) = (approved.await?, Instant::now() + wait);
        let is_under_way = |now: &Proposal| now.state().is_under_way();
        Ok(self.wait_while((&follower, Interest::Rest), proposal, deadline, is_under_way).await)
    }

    pub async fn deny(
        self: &Arc<Self>,
        person: &Person,
        id: ProposalId,
        note: Option<String>,
    ) -> Result<Proposal, Refusal> {
        let note = self.check_note(note)?;
        self.act(person, id, |_, person, _| Ok(Event::Denied { person, note })).await
    }

    /// Has an `unconfirmed` write read again, and waits up to `wait` for that read.
    pub async fn recheck(
        self: &Arc<Self>,
        person: &Person,
        id: ProposalId,
        wait: Duration,
    ) -> Result<Proposal, Refusal> {
        let follower = self.store.wakers().follow(id);
        let asked = self.act(person, id, |_, person, _| Ok(Event::RecheckAsked { person })).await?;
        let (revision, deadline) = (asked.revision(), Instant::now() + wait);
        Ok(self
            .wait_while((&follower, Interest::Rest), asked, deadline, |now| {
                now.revision() == revision
            })
            .await)
    }

    /// Records what a person found at the target of an `unconfirmed` write.
    pub async fn resolve(
        self: &Arc<Self>,
        person: &Person,
        id: ProposalId,
        finding: Finding,
    ) -> Result<Proposal, Refusal> {
        let finding = Finding { note: self.check_note(finding.note)?, ..finding };
        self.act(person, id, |_, person, _| Ok(Event::Resolved { person, finding })).await
    }

    /// Takes one step on a proposal that the person may see. One that is refused is audited too.
    async fn act<F>(
        self: &Arc<Self>,
        person: &Person,
        id: ProposalId,
        event: F,
    ) -> Result<Proposal, Refusal>
    where
        F: for<'a> FnOnce(&mut dyn Transaction, &'a Person, &Proposal) -> Result<Event<'a>>,
        F: Send + 'static,
    {
        let (gate, person) = (self.clone(), person.clone());
        let turn = match self.store.query(Read::Urgent, move |view| view.load(id)).await? {
            Some(known) => {
                let charges = charges_of(known.intent(), known.record(), &*self.setup());
                Turn::of(&known).granting(known.intent(), charges).locking(Lock::agent_of(&known))
            }
            None => return Err(Refusal::no_such_proposal()),
        };
        // People are few, and a flood of proposals must not keep them from deciding.
        let acted = self.store.transact(turn.placed_as(Turn::URGENT), move |tx| {
            let setup = gate.setup();
            let visible = tx.load(id)?.filter(|found| setup.audience(&person).includes(found));
            let Some(mut proposal) = visible else { return Ok(Err(Refusal::no_such_proposal())) };
            let event = event(tx, &person, &proposal)?;
            let Some(refusal) = advance(tx, &*setup, &mut proposal, event)? else {
                return gate.start_or_save(tx, &mut proposal).map(|()| Ok(proposal));
            };
            let entry = proposal.entry(Role::Gate, audit::Event::Refused);
            audit_refusal(tx, entry, person, refusal).map(Err)
        });
        acted.await?
    }

    pub(crate) fn check_note(&self, note: Option<String>) -> Result<Option<String>, Refusal> {
        let max = self.setup.load().caps().reason_chars;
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
