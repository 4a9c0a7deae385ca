//! What an agent can do with a proposal that it has made.
//!
//! Invariant (P6): it can look at its own and withdraw its own, and nothing else.

use std::time::Duration;

use writgate_core::{
    code::Code,
    identity::Agent,
    keys::Role,
    names::ProposalId,
    proposal::{Proposal, State},
    value::Failure,
};
use writgate_identity::workload::is_same_holder;
use writgate_store::{Result, Submitter, View};

use crate::{Cause, Gate, Refusal};

fn load_own(view: &mut View, agent: &Agent, id: ProposalId) -> Result<Result<Proposal, Refusal>> {
    let own = view.load(id)?.filter(|proposal| is_same_holder(&proposal.intent().agent, agent));
    Ok(own.ok_or_else(Refusal::no_such_proposal))
}

impl Gate {
    pub async fn check(
        &self,
        agent: Agent,
        id: ProposalId,
        wait: Duration,
    ) -> Result<Proposal, Refusal> {
        let proposal = self.store.read(move |view| load_own(view, &agent, id)).await??;
        if wait.is_zero() || proposal.stage().is_final() {
            return Ok(proposal);
        }
        let _waiting = self.begin_wait(&proposal.intent().agent.name)?;
        Ok(self.await_change(proposal, wait).await)
    }

    pub async fn withdraw(&self, agent: Agent, id: ProposalId) -> Result<Proposal, Refusal> {
        let withdrawn = self.store.write_for(Submitter::from(&agent.name), move |tx| {
            let mut proposal = match load_own(tx, &agent, id)? {
                Ok(proposal) if proposal.state() == State::Pending => proposal,
                Ok(proposal) if proposal.code() != Code::Withdrawn => {
                    let message = format!(
                        "Only a pending proposal can be withdrawn, and this one is {}. {}",
                        proposal.state(),
                        proposal.message()
                    );
                    return Ok(Err(Refusal::new(Cause::Conflict, Code::NotPending, message)));
                }
                withdrawn_or_missing => return Ok(withdrawn_or_missing),
            };
            proposal.deny(
                Role::Gate,
                Failure::new(Code::Withdrawn, "The agent withdrew it."),
                tx.now(),
            )?;
            tx.save(&mut proposal).map(|()| Ok(proposal))
        });
        withdrawn.await?
    }
}
