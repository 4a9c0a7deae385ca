//! Joins the two roles of one process, neither of which depends on the other.

use std::sync::Arc;

use writgate_core::{lifecycle::executor::Inspected, proposal::Proposal};
use writgate_executor::Executor;
use writgate_gate::{Inspection, LocalExecutor};
use writgate_store::{Result, Storage, Transaction};

struct Local<S>(Arc<Executor<S>>);

pub fn local_executor<S: Storage>(executor: Arc<Executor<S>>) -> Box<dyn LocalExecutor> {
    Box::new(Local(executor))
}

impl<S: Storage> LocalExecutor for Local<S> {
    fn inspect(&self, proposal: &Proposal) -> Option<Inspection> {
        self.0.inspect(proposal)
    }

    fn inspected(&self, proposal: &mut Proposal, read: Inspected) -> Result<()> {
        self.0.inspected(proposal, read)
    }

    fn record_inspection(
        &self,
        tx: &mut dyn Transaction,
        proposal: Proposal,
        inspection: Inspection,
    ) -> Result<()> {
        self.0.record_inspection(tx, proposal, inspection)
    }

    fn spend_and_save(&self, tx: &mut dyn Transaction, proposal: &mut Proposal) -> Result<()> {
        self.0.spend_and_save(tx, proposal)
    }
}
