//! People's logins. The gate signs each with a key of its own, and believes no other.

use writgate_core::{digest::Digest, time::Timestamp};

use crate::{
    Lock, Result, Tx, View,
    sql::{Row, params},
};

impl View<'_> {
    pub fn session(&mut self, id: Digest) -> Result<Option<String>> {
        self.lock(|| [Lock::Sessions])?;
        self.row("SELECT sealed FROM sessions WHERE id = ?1", params![id.hex()], Row::text)
    }
}

impl Tx<'_> {
    /// Also removes those that have expired.
    pub fn begin_session(&mut self, id: Digest, expires: Timestamp, sealed: &str) -> Result<()> {
        self.lock(|| [Lock::Sessions])?;
        self.execute("DELETE FROM sessions WHERE expires <= ?1", params![self.now])?;
        let sql = "INSERT INTO sessions (id, expires, sealed) VALUES (?1, ?2, ?3)";
        self.execute(sql, params![id.hex(), expires, sealed])
    }

    pub fn end_session(&mut self, id: Digest) -> Result<()> {
        self.lock(|| [Lock::Sessions])?;
        self.execute("DELETE FROM sessions WHERE id = ?1", params![id.hex()])
    }
}
