//! The store that the roles share, and its audit chain.
//!
//! Every change is a job for the process's one writer, which runs many jobs in a transaction and
//! answers each only after the commit (P8). On SQLite the writers of other processes wait their turn.
//! On PostgreSQL they work beside it, and each [locks](Lock) what its jobs touch. Either way nobody
//! changes what a job has checked, which makes spends, the order of writes and limits exact (P3).

mod agenda;
mod answers;
mod audit;
mod backup;
mod changes;
mod claims;
mod continuity;
mod contract;
mod ending;
mod error;
mod fault_log;
#[cfg(feature = "faults")]
mod faults;
mod figures;
mod following;
mod grants;
mod halts;
mod history;
mod holds;
mod ids;
mod link_requests;
mod locks;
mod logins;
mod monitoring;
mod opening;
mod outboxes;
mod own;
mod packing;
mod pauses;
mod postgres;
mod processes;
mod proof;
mod proposals;
mod read_ahead;
mod readers;
mod refusal_bytes;
mod rereads;
mod retention;
mod revoked_keys;
mod schema;
mod sessions;
mod shared_reads;
mod sql;
mod sqlite;
mod tx;
mod undos;
mod usage;
mod wake;
mod writer;

use std::{
    sync::{
        Arc, Once, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::SystemTime,
};

pub use agenda::{OpenBatch, WorkItem};
use arc_swap::ArcSwap;
pub use audit::Verdict;
pub use backup::{Backup, Restored, Survey};
pub use changes::{Change, Found, Position};
pub use claims::Wanted;
pub use contract::{JobContext, Read, Snapshot, Storage, Transaction};
pub use error::{Result, StoreError};
pub use fault_log::FaultLog;
pub use figures::{Day, FIGURE_DAYS, Figure, Tally};
pub use following::Interest;
pub use halts::Halt;
pub use history::{Audience, Counts, Filter, Page, RESOLVED};
pub use locks::Lock;
pub use logins::{Renewal, StoredLogin};
pub use monitoring::{CommitReport, Gauges};
pub use own::OwnPage;
pub use packing::{pack, unpack};
use parking_lot::Mutex;
pub use postgres::{PostgresLogin, PostgresUrl};
pub use read_ahead::Step;
pub use refusal_bytes::RefusalBytes;
pub use rereads::{Reread, Urgency};
pub use retention::Erased;
pub use schema::Opening;
pub use shared_reads::About;
pub use tx::{CountedEntry, Tx, View};
pub use wake::{Follower, Handover, Notices, Wakers, Work};
pub use writer::Turn;
pub use writgate_core::audit::Record as AuditRecord;
use writgate_core::{audit::AuditId, keys::Keyring, names::ProposalId, time::Timestamp};

use crate::{
    ids::Ids,
    readers::Readers,
    shared_reads::SharedReads,
    sql::Engine,
    writer::{Priority, Writer},
};

/// Tells the time. Tests pass one that they can move.
pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

pub fn system_clock() -> Clock {
    Arc::new(|| SystemTime::now().into())
}

#[derive(Clone)]
pub struct Store {
    shared: Arc<Shared>,
    writer: Arc<Writer>,
}

struct Shared {
    engine: Box<dyn Engine>,
    readers: Readers,
    reads: Mutex<SharedReads>,
    keys: ArcSwap<Keyring>,
    clock: Clock,
    ids: Ids,
    /// What tells this process from the others. Its commits have the keys that follow it.
    writer: u64,
    commits: AtomicU64,
    wakers: Arc<Wakers>,
    listen: Once,
    last_audit_id: AtomicU64,
    /// Why this process may not use the store again.
    lost: OnceLock<StoreError>,
    observer: OnceLock<fn(CommitReport)>,
    save_observer: OnceLock<monitoring::SaveObserver>,
}

impl Store {
    fn start(engine: Box<dyn Engine>, keys: Keyring, clock: Clock) -> Result<Self> {
        #[cfg(feature = "faults")]
        let clock = faults::movable(clock);
        let shared = Arc::new(Shared {
            engine,
            readers: Readers::default(),
            reads: Mutex::default(),
            keys: ArcSwap::from_pointee(keys),
            clock,
            ids: Ids::default(),
            writer: getrandom::u64()? >> 2,
            commits: AtomicU64::new(0),
            wakers: Arc::default(),
            listen: Once::new(),
            last_audit_id: AtomicU64::new(0),
            lost: OnceLock::new(),
            observer: OnceLock::new(),
            save_observer: OnceLock::new(),
        });
        Ok(Self { writer: Arc::new(Writer::start(shared.clone())?), shared })
    }

    pub fn now(&self) -> Timestamp {
        (self.shared.clock)()
    }

    pub fn keys(&self) -> Arc<Keyring> {
        self.shared.keys.load_full()
    }

    pub fn set_keys(&self, keys: Keyring) {
        self.shared.keys.store(Arc::new(keys));
    }

    /// Like [`Storage::transact`], for what only the SQL stores hold.
    pub async fn write<T: Send + 'static>(
        &self,
        turn: Turn,
        job: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.writer.submit(turn, job).await
    }
}

impl Storage for Store {
    fn clock(&self) -> &Clock {
        &self.shared.clock
    }

    fn keys(&self) -> Arc<Keyring> {
        self.shared.keys.load_full()
    }

    fn new_id(&self) -> Result<ProposalId> {
        Ok(self.shared.ids.next(self.now())?)
    }

    fn last_audit_id(&self) -> AuditId {
        self.shared.last_audit_id.load(Ordering::Acquire)
    }

    fn wakers(&self) -> &Arc<Wakers> {
        self.shared.listening()
    }

    async fn transact<T: Send + 'static>(
        &self,
        turn: Turn,
        job: impl FnOnce(&mut dyn Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.writer.submit(turn, |tx| job(tx)).await
    }

    async fn query<T: Send + 'static>(
        &self,
        read: Read,
        job: impl FnOnce(&mut dyn Snapshot) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let job = |view: &mut View| job(view);
        match read {
            Read::Urgent if !self.shared.engine.is_local() => {
                self.blocking(Priority::Urgent, |shared| shared.read(job)).await
            }
            Read::Quick | Read::Urgent => self.read(job).await,
            Read::Long => self.scan(job).await,
        }
    }

    async fn query_about<T: Send + 'static>(
        &self,
        read: Read,
        about: impl FnOnce() -> About + Send,
        job: impl FnOnce(&mut dyn Snapshot) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if read == Read::Quick && !self.shared.engine.is_local() {
            self.read_with_others(about(), |view| job(view)).await
        } else {
            self.query(read, job).await
        }
    }

    fn has_claims(&self) -> bool {
        !self.shared.engine.is_local() || self.shared.engine.has_one_peer()
    }

    async fn claim<T: Send + 'static>(
        &self,
        node: &str,
        wanted: Vec<Wanted>,
        job: impl FnOnce(&mut dyn Snapshot, Vec<ProposalId>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.claim_and_read(node, wanted, |view, ids| job(view, ids)).await
    }
}

impl Shared {
    /// The wakers, which hear of other processes too from the first time that somebody waits.
    fn listening(&self) -> &Arc<Wakers> {
        self.listen.call_once(|| {
            if let Err(error) = self.engine.listen(self.wakers.clone()) {
                tracing::warn!(%error, "other processes cannot wake this one, so it notices their work late");
            }
        });
        &self.wakers
    }
}

#[cfg(test)]
mod tests;
