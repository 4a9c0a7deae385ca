//! The short cut between a gate and an executor that run in one process.

use futures_util::future::BoxFuture;
use writgate_core::{lifecycle::executor::Inspected, proposal::Proposal};
use writgate_store::{Result, Transaction};

/// A read of a proposal's facts.
pub type Inspection = BoxFuture<'static, Inspected>;

/// An executor that a gate can call, so that their steps share a commit. It takes the same steps as
/// for a proposal from the store, and checks every grant in the same way.
pub trait LocalExecutor: Send + Sync {
    /// `None` if the proposal is not this executor's to read.
    fn inspect(&self, proposal: &Proposal) -> Option<Inspection>;

    /// Takes the result of an inspection into a proposal that is not stored yet.
    fn inspected(&self, proposal: &mut Proposal, read: Inspected) -> Result<()>;

    /// For a proposal that has just been stored: lets its inspection go on, and records the result.
    fn record_inspection(
        &self,
        tx: &mut dyn Transaction,
        proposal: Proposal,
        inspection: Inspection,
    ) -> Result<()>;

    /// Saves an approved proposal. If it can run now, its grant is spent in the same transaction.
    fn spend_and_save(&self, tx: &mut dyn Transaction, proposal: &mut Proposal) -> Result<()>;
}
