//! Runs reads on connections that are kept for them, a few at a time.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::{
    Result, Shared, Store, StoreError, View, schema::LATEST, sql::Connection, writer::Priority,
};

/// How many reads wait on the database at once, and how many connections are kept for reading.
const MAX_READERS: usize = 8;
/// Of those, how many are kept for what lies on a halt's way (P9).
const URGENT_READERS: usize = 3;

pub(crate) struct Readers {
    idle: Mutex<Vec<Box<dyn Connection>>>,
    turns: Arc<Semaphore>,
    urgent_turns: Arc<Semaphore>,
}

impl Default for Readers {
    fn default() -> Self {
        Self {
            idle: Mutex::default(),
            turns: Arc::new(Semaphore::new(MAX_READERS - URGENT_READERS)),
            urgent_turns: Arc::new(Semaphore::new(URGENT_READERS)),
        }
    }
}

impl Store {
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
        self.blocking(Priority::Normal, |shared| shared.read(job)).await
    }

    /// Runs `work` on a thread that may wait, once it is its turn.
    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        priority: Priority,
        work: impl FnOnce(&Shared) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.shared.clone();
        let turns = match priority {
            Priority::Normal => &shared.readers.turns,
            Priority::Urgent => &shared.readers.urgent_turns,
        };
        let turn = turns.clone().acquire_owned();
        let Ok(Ok(turn)) = tokio::time::timeout(shared.engine.timeout(), turn).await else {
            return Err(StoreError::Unavailable(
                "it has more reads waiting than it answers".into(),
            ));
        };
        let task = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(&shared)
        });
        task.await.map_err(|error| StoreError::Unavailable(error.to_string()))?
    }
}

impl Shared {
    pub(crate) fn read<T>(&self, job: impl FnOnce(&mut View) -> Result<T>) -> Result<T> {
        self.read_after(|connection| connection.begin_read(), job)
    }

    /// For reads that need not be of one snapshot, which spares a database two statements.
    pub(crate) fn read_each<T>(&self, job: impl FnOnce(&mut View) -> Result<T>) -> Result<T> {
        self.read_after(|connection| connection.begin_statements(), job)
    }

    fn read_after<T>(
        &self,
        begin: fn(&mut dyn Connection) -> Result<()>,
        job: impl FnOnce(&mut View) -> Result<T>,
    ) -> Result<T> {
        #[cfg(feature = "faults")]
        crate::faults::before_read()?;
        let read = |connection: &mut dyn Connection| {
            begin(connection)?;
            // An older store can be migrated while a command has it open.
            let version = match self.engine.version() {
                LATEST => LATEST,
                _ => connection.version()?,
            };
            let result =
                job(&mut View::new(connection, &self.keys.load(), (self.clock)(), version));
            match connection.end_read() {
                Ok(()) => Ok(result),
                Err(error) => Err(result.err().unwrap_or(error)),
            }
        };
        self.run_unless_replaced(|| self.with_connection(read))?
    }

    /// The connection is used again only if `work` succeeds.
    pub(crate) fn with_connection<T>(
        &self,
        work: impl FnOnce(&mut dyn Connection) -> Result<T>,
    ) -> Result<T> {
        let idle = self.readers.idle.lock().pop();
        let mut connection = idle.map_or_else(|| self.engine.connect(), Ok)?;
        let result = work(&mut *connection)?;
        let mut idle = self.readers.idle.lock();
        if idle.len() < MAX_READERS {
            idle.push(connection);
        }
        Ok(result)
    }
}
