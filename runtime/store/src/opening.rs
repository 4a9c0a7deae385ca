//! Opens a store, and tells what it is and who else uses it.

use std::path::Path;

use writgate_core::keys::Keyring;

use crate::{
    Clock, PostgresLogin, Result, Store, StoreError, Turn,
    postgres::Postgres,
    schema::{LATEST, Opening},
    sqlite::Sqlite,
};

impl Store {
    pub fn sqlite(path: &Path, opening: Opening, keys: Keyring, clock: Clock) -> Result<Self> {
        Self::start(Box::new(Sqlite::open(path, opening)?), keys, clock)
    }

    /// The store's clock is the database's, so that all nodes agree on it.
    pub fn postgres(login: PostgresLogin, opening: Opening, keys: Keyring) -> Result<Self> {
        // A session cannot be driven from a task, which the caller may be.
        let opened = std::thread::spawn(move || Postgres::open(login, opening)).join();
        let engine =
            opened.map_err(|_| StoreError::Unavailable("opening it panicked".into()))??;
        let clock = engine.clock();
        Self::start(Box::new(engine), keys, clock)
    }

    /// Whether it was opened as it is, and lacks the latest version's tables.
    pub fn is_outdated(&self) -> bool {
        self.shared.engine.version() < LATEST
    }

    /// What tells a PostgreSQL store from others, whichever URL leads to it. A SQLite store has its path.
    pub fn identity(&self) -> Option<&str> {
        self.shared.engine.identity()
    }

    /// Whether another process has the store open. On SQLite, only one that listens for wake-ups counts.
    pub async fn is_in_use(&self) -> Result<bool> {
        // As a write, so that this process needs no second session, which would count.
        self.write(Turn::URGENT, |tx| tx.connection().is_shared()).await
    }
}
