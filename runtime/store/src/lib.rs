//! The store that the roles share, and its audit chain.
//!
//! Every change is a job for one writer, which runs many jobs in a transaction and answers each only
//! after the commit (P8). Writers of other processes wait their turn, so a job sees every earlier
//! change and no concurrent one: that is what makes spends, locks and limits exact (P3).

mod agenda;
mod audit;
mod colocated;
mod figures;
mod grants;
mod history;
mod holds;
mod pauses;
mod proposals;
mod roles;
mod sessions;
mod sql;
mod sqlite;
mod tx;
mod usage;
mod wake;
mod writer;

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::SystemTime,
};

pub use agenda::{Appointment, Queue};
use arc_swap::ArcSwap;
pub use audit::{Record, Verdict};
pub use colocated::Colocated;
pub use figures::{Day, FIGURE_DAYS, Figure, Tally};
pub use history::{Audience, Filter, Page};
use parking_lot::Mutex;
pub use tx::{Tx, View};
pub use usage::Room;
pub use wake::Follower;
use writgate_core::{
    audit::{AuditId, LinkError},
    keys::{Keyring, Role, SignatureError},
    names::ProposalId,
    proposal::{IllegalMove, SealError},
    time::Timestamp,
};

use crate::{
    sql::{Connection, Engine},
    wake::Wakers,
    writer::{Priority, Writer},
};

/// The version of the tables. A store that has another is not opened.
const SCHEMA_VERSION: i64 = 1;
const MAX_IDLE_READERS: usize = 4;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// The change may be on disk or not. Either way, no `after_commit` action of it runs.
    #[error("the store was lost during a commit, so the change may or may not be recorded: {0}")]
    InDoubt(String),
    #[error("the store has more changes queued than it can take")]
    Overloaded,
    #[error(
        "the store has schema version {0}, and this Writgate reads version {SCHEMA_VERSION}; upgrade Writgate"
    )]
    NewerSchema(i64),
    #[error("the database is not a Writgate store; give Writgate one of its own")]
    Foreign,
    #[error("the stored proposal {id} cannot be trusted: {why}")]
    Untrusted { id: ProposalId, why: Arc<SealError> },
    #[error("the proposal was changed by someone else meanwhile")]
    Conflict,
    #[error("{0}")]
    Invalid(String),
}

macro_rules! invalid_from {
    ($($error:ty),*) => {$(
        impl From<$error> for StoreError {
            fn from(error: $error) -> Self {
                Self::Invalid(error.to_string())
            }
        }
    )*};
}
invalid_from!(
    IllegalMove,
    LinkError,
    SealError,
    SignatureError,
    serde_json::Error,
    getrandom::Error
);

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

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
    readers: Mutex<Vec<Box<dyn Connection>>>,
    keys: ArcSwap<Keyring>,
    clock: Clock,
    wakers: Wakers,
    last_audit_id: AtomicU64,
}

impl Store {
    /// Opens the SQLite store at `path`, and creates it if there is none.
    pub fn sqlite(path: &Path, keys: Keyring, clock: Clock) -> Result<Self> {
        Self::start(Box::new(sqlite::Sqlite::open(path)?), keys, clock)
    }

    fn start(engine: Box<dyn Engine>, keys: Keyring, clock: Clock) -> Result<Self> {
        let shared = Arc::new(Shared {
            engine,
            readers: Mutex::default(),
            keys: ArcSwap::from_pointee(keys),
            clock,
            wakers: Wakers::default(),
            last_audit_id: AtomicU64::new(0),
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

    /// An audit id that is known to be committed. It orders events across nodes without a clock.
    pub fn last_audit_id(&self) -> AuditId {
        self.shared.last_audit_id.load(Ordering::Acquire)
    }

    /// Runs `job` in a transaction, and answers once that is on disk. The job runs even if the
    /// caller stops waiting. It must fail before its first change or not at all, short of a fault
    /// of the store: a later failure rolls back the other jobs of its transaction too.
    pub async fn write<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.writer.submit(Priority::Normal, job).await
    }

    /// Like [`Self::write`], but ahead of the queue and never turned away (P9).
    pub async fn write_urgently<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.writer.submit(Priority::Urgent, job).await
    }

    /// Looks a few rows up by key, in one fresh snapshot.
    pub async fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // Such a read of a local file takes less time than handing it to another thread.
        if self.shared.engine.is_local() { self.shared.read(job) } else { self.scan(job).await }
    }

    /// Like [`Self::read`], for a job that may take a while.
    pub async fn scan<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.shared.clone();
        let task = tokio::task::spawn_blocking(move || shared.read(job));
        task.await.map_err(|error| StoreError::Unavailable(error.to_string()))?
    }

    /// Returns when there may be new work for the role. It is only a hint: look at the agenda now
    /// and then without it.
    pub async fn work_for(&self, role: Role) {
        self.shared.wakers.of(role).notified().await;
    }
}

impl Shared {
    fn read<T>(&self, job: impl FnOnce(&mut View) -> Result<T>) -> Result<T> {
        let idle = self.readers.lock().pop();
        let mut connection = idle.map_or_else(|| self.engine.connect(), Ok)?;
        connection.begin_read()?;
        let result = job(&mut View::new(&mut *connection, &self.keys.load(), (self.clock)()));
        if connection.rollback().is_ok() {
            let mut readers = self.readers.lock();
            if readers.len() < MAX_IDLE_READERS {
                readers.push(connection);
            }
        }
        result
    }
}

#[cfg(test)]
mod tests;
