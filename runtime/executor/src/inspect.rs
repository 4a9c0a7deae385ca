//! Reads a target under a `read` grant: the facts for a plan, or the answer to a read action.

use std::sync::Arc;

use writgate_core::{
    grant::{GrantError, ReadPermit},
    keys::Role,
    names::ProposalId,
    proposal::{Kind, Proposal, Stage},
    value::{Failure, Fields},
};
use writgate_store::{Result, Tx};

use crate::{Executor, Served, reads::TargetReads, spend::verified_grant};

impl Executor {
    pub(crate) fn permit_to_inspect(&self, proposal: &Proposal) -> Result<ReadPermit, Failure> {
        if proposal.docket().kind != Kind::Read {
            self.setup.load().writing.check()?;
        }
        verified_grant(proposal, &self.store.keys())
            .and_then(|grant| grant.into_read_permit(self.store.now()))
            .map_err(GrantError::into)
    }

    pub(crate) async fn read_facts(
        &self,
        served: &Served,
        permit: ReadPermit,
    ) -> Result<Fields, Failure> {
        let intent = permit.intent();
        let reading = self.own_reads.begin(&self.store);
        let reads = TargetReads::new(served, &permit);
        let facts = served.action.inspect(intent.proposal_id, &intent.params, reads).await?;
        if !served.action.handler.is_read() {
            self.own_reads.remember(intent.proposal_id, reading, facts.clone());
        }
        Ok(facts)
    }

    pub(crate) fn claim_inspection(self: &Arc<Self>, tx: &mut Tx, id: ProposalId) -> Result<()> {
        let Some(proposal) = tx.load_to_act(id, Role::Executor)? else { return Ok(()) };
        if !matches!(proposal.stage(), Stage::Inspecting { .. }) {
            return tx.refile_if_misplaced(&proposal);
        }
        if let Some(served) = self.setup.load().serve_proposal(&proposal)
            && tx.claim_inspection(id, &self.node)?
        {
            self.spawn_after_commit(tx, self.clone().inspect_and_record(served, proposal));
        }
        Ok(())
    }

    async fn inspect_and_record(self: Arc<Self>, served: Served, proposal: Proposal) {
        let result = async { self.read_facts(&served, self.permit_to_inspect(&proposal)?).await };
        let result = result.await;
        let id = proposal.id();
        let record = self
            .store
            .write_for(proposal.docket().kind, move |tx| tx.record_inspection(proposal, result));
        // Nothing was sent, so a read that is lost only lets the proposal run out of time.
        if let Err(error) = record.await {
            tracing::error!(proposal_id = %id, %error, "what was inspected cannot be recorded");
        }
    }
}
