//! Reads a target under a `read` grant: the facts for a plan, or the answer to a read action.

use std::sync::Arc;

use writgate_core::{
    code::Code,
    grant::{GrantError, ReadPermit},
    keys::Role,
    names::ProposalId,
    proposal::{Kind, Proposal, RequestRecord, Stage},
    value::{Failure, Fields},
};
use writgate_metrics::Phase;
use writgate_store::{Result, Tx};

use crate::{
    Executor, Served,
    apply::or_in_doubt,
    reads::{HurriedReads, TargetReads},
    spend::verified_grant,
};

impl Executor {
    /// The first read of a proposal. It ends when its grant does, however slow the target is.
    pub(crate) fn inspect_in_time(
        self: Arc<Self>,
        served: Served,
        proposal: &Proposal,
    ) -> impl Future<Output = Result<Fields, Failure>> + use<> {
        let (permit, now) = (self.permit_to_inspect(proposal), self.store.now());
        let time_left = proposal.stage().due().unwrap_or(now).since(now);
        let proposal = proposal.clone();
        async move {
            let read = self.read_facts(&served, proposal.record(), permit?);
            let read = tokio::time::timeout(time_left, read).await;
            let message =
                "Its target was not read in time, so it was dropped. It will not run later.";
            read.unwrap_or_else(|_| Err(Failure::new(Code::PlanningTimedOut, message)))
        }
    }

    fn permit_to_inspect(&self, proposal: &Proposal) -> Result<ReadPermit, Failure> {
        if proposal.record().kind != Kind::Read {
            self.setup.load().writing.check()?;
        }
        verified_grant(proposal, &self.store.keys())
            .and_then(|grant| grant.into_read_permit(self.store.now()))
            .map_err(GrantError::into)
    }

    /// A refusal comes as the agent may hear it.
    pub(crate) async fn read_facts(
        &self,
        served: &Served,
        record: &RequestRecord,
        permit: ReadPermit,
    ) -> Result<Fields, Failure> {
        let _timer = writgate_metrics::time(Phase::Inspect);
        let reading = self.own_reads.begin(&self.store);
        let reads = TargetReads::new(served, &permit, &self.store);
        let facts = inspect(served, &permit, reads.clone()).await;
        // A halt goes out even where it must do without a read (P9).
        let facts = match facts {
            Ok(facts) if served.action.spec.halt => facts,
            facts => match reads.log().unless_withheld(facts) {
                Err(cause) if reads.has_heard() => return Err(record.covered(cause)),
                facts => facts?,
            },
        };
        if !served.action.handler.is_read() {
            self.own_reads.remember(permit.intent().proposal_id, reading, facts.clone());
        }
        Ok(facts)
    }

    pub(crate) fn claim_inspection(self: &Arc<Self>, tx: &mut Tx, id: ProposalId) -> Result<()> {
        let Some(mut proposal) = tx.load_to_act(id, Role::Executor)? else { return Ok(()) };
        if !matches!(proposal.stage(), Stage::Inspecting { .. }) {
            return tx.refile_if_misplaced(&proposal);
        }
        let setup = self.setup.load();
        // One whose time has run out is the gate's to end.
        if proposal.stage().due().is_some_and(|deadline| tx.now() < deadline)
            && let Some(served) = setup.serve_proposal(&proposal)
            && tx.claim_inspection(id, &self.node, setup.timing.lease.0)?
        {
            // The read for a write uses the write credential, so a pause holds it too.
            if proposal.record().kind != Kind::Read
                && let Some(paused) = or_in_doubt(&proposal, tx.pause_refusal(proposal.intent()))
            {
                proposal.deny(Role::Executor, paused, tx.now())?;
                return tx.save(&mut proposal);
            }
            self.spawn_after_commit(tx, self.clone().inspect_and_record(served, proposal));
        }
        Ok(())
    }

    async fn inspect_and_record(self: Arc<Self>, served: Served, proposal: Proposal) {
        let result = self.clone().inspect_in_time(served, &proposal).await;
        self.store.record_inspection(proposal, result).await;
    }
}

async fn inspect(
    served: &Served,
    permit: &ReadPermit,
    reads: Arc<TargetReads>,
) -> Result<Fields, Failure> {
    let (action, intent) = (&served.action, permit.intent());
    if action.spec.halt {
        let hurried = HurriedReads::new(reads.clone());
        let facts = action.inspect(intent, &intent.params, hurried.clone()).await;
        // Where the handler cannot do without the read, a late halt is better than none.
        if facts.is_ok() || !hurried.gave_up() {
            return facts;
        }
    }
    action.inspect(intent, &intent.params, reads).await
}
