//! The short cut between a gate and an executor that run in one process.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use writgate_core::{
    proposal::Proposal,
    value::{Failure, Fields},
};

use crate::{Result, Tx};

/// An executor that a gate can call, so that their steps share a commit. It checks every grant as
/// it would one from the store.
pub trait Colocated: Send + Sync {
    /// The name under which it claims work.
    fn node(&self) -> &str;

    /// Reads the facts of a proposal that carries a read grant. `None` if it is not this executor's to do.
    fn inspect(
        self: Arc<Self>,
        proposal: &Proposal,
    ) -> Option<BoxFuture<'static, Result<Fields, Failure>>>;

    /// Saves an approved proposal. If it can run now, its grant is spent in the same transaction.
    fn save_and_run(self: Arc<Self>, tx: &mut Tx, proposal: &mut Proposal) -> Result<()>;
}
