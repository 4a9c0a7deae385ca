//! What people, and its agent, do with a pending batch.

use std::{sync::Arc, time::Duration};

use writgate_core::{
    audit,
    batch::Batch,
    identity::{Agent, Person},
    keys::Role,
    lifecycle::gate::{Shown, batch::Event},
    names::BatchId,
};
use writgate_store::{Read, Result, Storage, Transaction, Turn};

use super::turn_to_decide;
use crate::{
    Config, Gate, Refusal,
    approvals::{audit_refusal, reasons_shown},
};

impl<S: Storage, C: Config> Gate<S, C> {
    /// Waits up to `wait` for the outcome, where this vote was the last one needed.
    pub async fn approve_batch(
        self: &Arc<Self>,
        person: &Person,
        id: BatchId,
        shown: Shown,
        wait: Duration,
    ) -> Result<Batch, Refusal> {
        let approved = self.act_on_batch(person, id, move |tx, person, batch| {
            let reasons_shown = reasons_shown(tx, batch.first(), shown)?;
            Ok(Event::Approved { person, shown, reasons_shown })
        });
        Ok(self.await_rest_of_batch(approved.await?, wait).await)
    }

    pub async fn deny_batch(
        self: &Arc<Self>,
        person: &Person,
        id: BatchId,
        note: Option<String>,
    ) -> Result<Batch, Refusal> {
        let note = self.check_note(note)?;
        self.act_on_batch(person, id, |_, person, _| Ok(Event::Denied { person, note })).await
    }

    pub async fn withdraw_batch(
        self: &Arc<Self>,
        agent: &Agent,
        id: BatchId,
    ) -> Result<Batch, Refusal> {
        let (gate, known) = (self.clone(), self.check_batch(agent, id, Duration::ZERO).await?);
        let withdrawn = self.store.transact(Turn::of_batch(&known), move |tx| {
            let Some(mut batch) = tx.load_batch(id)? else {
                return Ok(Err(Refusal::no_such_batch()));
            };
            let refusal = gate.advance_batch(tx, &gate.setup(), &mut batch, Event::Withdrawn)?;
            gate.save_batch(tx, &mut batch)?;
            Ok(refusal.map_or(Ok(batch), |refusal| Err(refusal.into())))
        });
        withdrawn.await?
    }

    /// All its steps have the same audience.
    pub async fn show_batch(
        &self,
        person: &Person,
        id: BatchId,
        wait: Duration,
    ) -> Result<Batch, Refusal> {
        let audience = self.setup().audience(person);
        let found = self.store.query(Read::Urgent, move |view| view.load_batch(id)).await?;
        let visible = found.filter(|batch| audience.includes(batch.first()));
        Ok(self.await_change_of_batch(visible.ok_or_else(Refusal::no_such_batch)?, wait).await)
    }

    /// Takes one step on a batch that the person may see. One that is refused is audited too.
    async fn act_on_batch<F>(
        self: &Arc<Self>,
        person: &Person,
        id: BatchId,
        event: F,
    ) -> Result<Batch, Refusal>
    where
        F: for<'a> FnOnce(&mut dyn Transaction, &'a Person, &Batch) -> Result<Event<'a>>,
        F: Send + 'static,
    {
        let known = self.show_batch(person, id, Duration::ZERO).await?;
        let turn = turn_to_decide(&known, &*self.setup()).placed_as(Turn::URGENT);
        let (gate, person) = (self.clone(), person.clone());
        let acted = self.store.transact(turn, move |tx| {
            let setup = gate.setup();
            let visible =
                tx.load_batch(id)?.filter(|it| setup.audience(&person).includes(it.first()));
            let Some(mut batch) = visible else { return Ok(Err(Refusal::no_such_batch())) };
            let event = event(tx, &person, &batch)?;
            let refusal = gate.advance_batch(tx, &setup, &mut batch, event)?;
            gate.save_batch(tx, &mut batch)?;
            let Some(refusal) = refusal else { return Ok(Ok(batch)) };
            let entry = batch.first().entry(Role::Gate, audit::Event::Refused);
            audit_refusal(tx, entry, person, refusal).map(Err)
        });
        acted.await?
    }
}
