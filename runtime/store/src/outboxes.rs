//! What notifications need: each channel's place in the audit log, and the entries beyond it.
//!
//! The log is the queue, so a proposal writes nothing more for being notified of.

use std::collections::VecDeque;

use writgate_core::{
    audit::{AuditId, Event},
    code::Code,
    proposal::{Proposal, State},
};

use crate::{Audience, AuditRecord, Lock, Result, Tx, View, sql::params};

const PAGE: u32 = 256;

/// A channel's row. Nobody signs it: editing it can hide or repeat a notice, and forge none (P7).
pub struct StoredOutbox {
    /// From 1.
    pub revision: u64,
    pub state: String,
}

impl View<'_> {
    pub fn outbox(&mut self, channel: &str) -> Result<Option<StoredOutbox>> {
        self.row(
            "SELECT revision, state FROM outboxes WHERE channel = ?1",
            params![channel],
            |row| Ok(StoredOutbox { revision: row.number()?, state: row.text()? }),
        )
    }

    /// Each channel's name and state, also of those that the config no longer has.
    pub fn outboxes(&mut self) -> Result<Vec<(String, String)>> {
        let sql = "SELECT channel, state FROM outboxes ORDER BY channel";
        self.rows(sql, &[], |row| Ok((row.text()?, row.text()?)))
    }

    /// The latest authentic refusals with this code, newest first.
    pub fn latest_refusals(
        &mut self,
        code: Code,
        range: (AuditId, AuditId),
    ) -> Result<VecDeque<AuditRecord>> {
        let mut latest = VecDeque::new();
        self.visit_entries(&[Event::Refused], range, |_, record| {
            if record.link.subject.code.as_ref() == Some(&code) {
                latest.truncate(PAGE as usize - 1);
                latest.push_front(record);
            }
            Ok(())
        })?;
        Ok(latest)
    }

    /// The oldest pending proposal that the audience may decide, among the actions that are wanted.
    pub fn oldest_pending(
        &mut self,
        audience: &Audience,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Option<Proposal>> {
        let sql = "SELECT id, action, audience FROM proposals WHERE state = 'pending' AND id > ?1 ORDER BY id LIMIT ?2";
        let mut after = String::new();
        loop {
            let page = self.rows(sql, params![&after, PAGE], |row| {
                Ok([row.text()?, row.text()?, row.text()?])
            })?;
            let fitting =
                page.iter().filter(|[_, action, of]| is_wanted(action) && audience.admits(of));
            for id in fitting.filter_map(|[id, ..]| id.parse().ok()) {
                let found = self.load_if_trusted(id)?.filter(|found| {
                    found.state() == State::Pending
                        && audience.includes(found)
                        && is_wanted(&found.intent().action)
                });
                if found.is_some() {
                    return Ok(found);
                }
            }
            let Some([last, ..]) = page.get(PAGE as usize - 1) else { return Ok(None) };
            after.clone_from(last);
        }
    }
}

impl Tx<'_> {
    /// Makes `state` the next revision, unless another gate has saved one since `seen` (0 for none).
    pub fn save_outbox(&mut self, channel: &str, seen: u64, state: &str) -> Result<bool> {
        let sql = "INSERT INTO outboxes (channel, revision, state) VALUES (?1, ?2, ?3)
                   ON CONFLICT (channel) DO UPDATE SET revision = ?2, state = ?3 WHERE outboxes.revision = ?4";
        self.lock(|| [Lock::Outbox(channel.into())])?;
        self.changes(sql, params![channel, seen + 1, state, seen])
    }
}
