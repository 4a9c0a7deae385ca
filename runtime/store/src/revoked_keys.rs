//! The keys that were revoked, so that an earlier config cannot bring one back.
//!
//! Invariant (P7): the rows are not signed, since one can only take a key away.

use writgate_core::{
    audit::{Entry, Event, Subject},
    digest::Digest,
    keys::Role,
};

use crate::{
    Lock, Result, Store, StoreError, Tx, View,
    sql::{Row, params},
};

impl Store {
    /// For a process that starts, which must not take a request before it knows them.
    pub fn revoked_keys_blocking(&self) -> Result<Vec<Digest>> {
        let shared = self.shared.clone();
        // A PostgreSQL session cannot be driven from a task, which the caller may be.
        let read = std::thread::spawn(move || shared.read(|view| view.revoked_keys())).join();
        read.map_err(|_| StoreError::Unavailable("reading it panicked".into()))?
    }
}

impl View<'_> {
    pub fn revoked_keys(&mut self) -> Result<Vec<Digest>> {
        let rows = self.rows("SELECT hash FROM revoked_keys", &[], Row::text)?;
        // A damaged row matches no key, and must not hide the others.
        Ok(rows.iter().filter_map(|hash| hash.parse().ok()).collect())
    }

    pub fn count_revoked_keys(&mut self) -> Result<usize> {
        Ok(self.row("SELECT count(*) FROM revoked_keys", &[], Row::number)?.unwrap_or_default())
    }
}

impl Tx<'_> {
    /// Only audits it, once however many gates take it in. The config alone lets a key in.
    pub fn note_added_key(&mut self, hash: Digest, holder: &str) -> Result<()> {
        let sql = "INSERT INTO added_keys (hash) VALUES (?1) ON CONFLICT DO NOTHING";
        self.lock(|| [Lock::RevokedKeys])?;
        if self.changes(sql, params![hash.to_string()])? {
            let entry = Entry::new(Role::Gate, Event::KeyAdded, Subject::default());
            self.audit(&entry.with("key", hash.short()).with("holder", holder))?;
        }
        Ok(())
    }

    /// The audit log gets one entry for a key, however many gates record it.
    pub fn revoke_key(&mut self, hash: Digest, holder: Option<&str>) -> Result<()> {
        let sql = "INSERT INTO revoked_keys (hash) VALUES (?1) ON CONFLICT DO NOTHING";
        self.lock(|| [Lock::RevokedKeys])?;
        if self.changes(sql, params![hash.to_string()])? {
            let entry = Entry::new(Role::Gate, Event::KeyRevoked, Subject::default());
            self.audit(&entry.with("key", hash.short()).with("holder", holder))?;
        }
        Ok(())
    }
}
