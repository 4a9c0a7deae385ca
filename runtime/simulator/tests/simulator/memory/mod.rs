//! The store's contract, kept in plain maps. `contract` holds it to the same tests as the real stores.

mod changes;
mod reads;
mod table;

use std::sync::{Arc, LazyLock};

use writgate_core::{
    audit::{AuditId, Entry},
    digest::Digest,
    keys::Keyring,
    lifecycle::{LockState, Queue},
    names::{AgentName, ProposalId},
    pause::Pause,
    proposal::{Proposal, samples},
    time::Timestamp,
};
use writgate_store::{JobContext, Notices, RefusalBytes, Result, WorkItem};

use self::table::Table;
use crate::backend::{Backend, Job};

pub(crate) static KEYS: LazyLock<Arc<Keyring>> = LazyLock::new(|| samples::keys().into());

#[derive(Clone, Default)]
pub(crate) struct Memory {
    pub proposals: Table<ProposalId, Arc<Proposal>>,
    pub audit: Vec<Arc<Entry>>,
    by_key: Table<(AgentName, String), ProposalId>,
    /// Without the remembered, so that a look at the agenda does not pass over them.
    pub agenda: Table<ProposalId, Row>,
    remembered: Table<ProposalId, Row>,
    pub holds: Table<ProposalId, (Arc<[String]>, LockState)>,
    touches: Table<String, AuditId>,
    halts: Table<String, Timestamp>,
    pub last_runs: Table<String, ProposalId>,
    /// By proposal and round, when each was spent.
    pub grants: Table<(ProposalId, u32), Option<Timestamp>>,
    /// By bucket and proposal.
    charges: Table<(Arc<str>, ProposalId), Charged>,
    /// The buckets of each proposal's charges.
    charged: Table<ProposalId, Vec<Arc<str>>>,
    pauses: Table<String, Pause>,
    /// By agent and five-minute slot.
    refusals: Table<(AgentName, i64), RefusalBytes>,
    /// Lets the model check see which steps a pause can affect.
    pub was_pause_read: bool,
}

/// A charge's item, amount and time.
type Charged = (Option<Arc<str>>, u64, Timestamp);

/// A proposal in the agenda.
#[derive(Clone)]
pub(crate) struct Row {
    pub queue: Queue,
    pub due: Timestamp,
    pub node: Option<String>,
    /// When another executor may take over the node's inspection.
    abandoned: Timestamp,
    /// As it was first filed.
    proposal: Arc<Proposal>,
    item: WorkItem,
    fingerprints: [Option<Digest>; 2],
}

struct Tx<'a> {
    store: &'a mut Memory,
    now: Timestamp,
    notices: Notices,
}

impl JobContext for Tx<'_> {
    fn now(&self) -> Timestamp {
        self.now
    }

    fn keys(&self) -> &Keyring {
        &KEYS
    }
}

impl Backend for Memory {
    fn commit(
        &mut self,
        now: Timestamp,
        job: Job,
        before_commit: &mut dyn FnMut(&Notices) -> Result<()>,
    ) -> Result<(AuditId, Notices)> {
        let entries = self.audit.len();
        let mut tx = Tx { store: self, now, notices: Notices::default() };
        let result = job(&mut tx).and_then(|()| before_commit(&tx.notices));
        let notices = tx.notices;
        macro_rules! end {
            ($($table:ident)*) => {
                let Self { audit, was_pause_read: _, $($table),* } = self;
                $($table.end_transaction(result.is_ok());)*
                audit.truncate(if result.is_ok() { usize::MAX } else { entries });
            };
        }
        end!(proposals by_key agenda remembered holds touches halts last_runs grants charges charged pauses refusals);
        result.map(|()| (self.audit.len() as AuditId, notices))
    }
}
