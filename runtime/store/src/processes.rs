//! The reports that running processes leave of themselves. They are not signed, and only shown.

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Lock, Result, Tx, View,
    sql::{Row, params},
};

/// So long a process that has fallen silent is still listed.
const KEPT_FOR: Duration = Duration::from_secs(600);

impl View<'_> {
    /// One that cannot be read, as of a later release, is left out.
    pub fn processes<T: DeserializeOwned>(&mut self) -> Result<Vec<T>> {
        if !self.is_latest() {
            return Ok(Vec::new());
        }
        let sql = "SELECT report FROM processes WHERE at > ?1 ORDER BY id";
        let reports = self.rows(sql, params![self.now - KEPT_FOR], Row::text)?;
        Ok(reports.iter().filter_map(|report| serde_json::from_str(report).ok()).collect())
    }
}

impl Tx<'_> {
    pub fn report_process(&mut self, id: &str, report: &impl Serialize) -> Result<()> {
        let report = serde_json::to_string(report)?;
        self.lock(|| [Lock::Heartbeats])?;
        self.execute(
            "DELETE FROM processes WHERE id = ?1 OR at < ?2",
            params![id, self.now - KEPT_FOR],
        )?;
        let sql = "INSERT INTO processes (id, at, report) VALUES (?1, ?2, ?3)";
        self.execute(sql, params![id, self.now, report])
    }

    pub fn forget_process(&mut self, id: &str) -> Result<()> {
        self.lock(|| [Lock::Heartbeats])?;
        self.execute("DELETE FROM processes WHERE id = ?1", params![id])
    }
}
