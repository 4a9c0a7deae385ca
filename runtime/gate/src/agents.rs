//! What an agent can do with a proposal that it has made.
//!
//! Invariant (P6): it can look at its own and withdraw its own, and nothing else.

use std::{sync::Arc, time::Duration};

use writgate_core::{
    batch::{AnyId, Proposed},
    identity::Agent,
    lifecycle::gate::Event,
    names::ProposalId,
    proposal::Proposal,
};
use writgate_store::{Read, Result, Snapshot, Storage, Turn};

use crate::{Config, Gate, Refusal, effects::advance};

fn load_own(
    view: &mut dyn Snapshot,
    agent: &Agent,
    id: ProposalId,
) -> Result<Result<Proposal, Refusal>> {
    let own = view.load(id)?.filter(|proposal| proposal.intent().agent.is_same_holder(agent));
    Ok(own.ok_or_else(Refusal::no_such_proposal))
}

impl<S: Storage, C: Config> Gate<S, C> {
    pub async fn check(
        &self,
        agent: Agent,
        id: ProposalId,
        wait: Duration,
    ) -> Result<Proposal, Refusal> {
        let proposal =
            self.store.query(Read::Quick, move |view| load_own(view, &agent, id)).await??;
        if wait.is_zero() || proposal.stage().is_final() {
            return Ok(proposal);
        }
        let _waiting = self.begin_wait(&proposal.intent().agent.name)?;
        Ok(self.await_change(proposal, wait).await)
    }

    pub async fn check_any(
        &self,
        agent: Agent,
        id: AnyId,
        wait: Duration,
    ) -> Result<Proposed, Refusal> {
        match id {
            AnyId::Proposal(id) => self.check(agent, id, wait).await.map(Into::into),
            AnyId::Batch(id) => self.check_batch(&agent, id, wait).await.map(Into::into),
        }
    }

    pub async fn withdraw_any(
        self: &Arc<Self>,
        agent: Agent,
        id: AnyId,
    ) -> Result<Proposed, Refusal> {
        match id {
            AnyId::Proposal(id) => self.withdraw(agent, id).await.map(Into::into),
            AnyId::Batch(id) => self.withdraw_batch(&agent, id).await.map(Into::into),
        }
    }

    pub async fn withdraw(&self, agent: Agent, id: ProposalId) -> Result<Proposal, Refusal> {
        let (setup, known) = (self.setup(), self.check(agent.clone(), id, Duration::ZERO).await?);
        let withdrawn = self.store.transact(Turn::of(&known), move |tx| {
            let mut proposal = match load_own(tx, &agent, id)? {
                Ok(proposal) => proposal,
                missing => return Ok(missing),
            };
            match advance(tx, &*setup, &mut proposal, Event::Withdrawn)? {
                Some(refusal) => Ok(Err(refusal.into())),
                None => tx.save(&mut proposal).map(|()| Ok(proposal)),
            }
        });
        withdrawn.await?
    }
}
