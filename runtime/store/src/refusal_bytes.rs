//! Counts what each agent makes the store keep of attempts that come to nothing.
//!
//! The count is in the store, so that it holds across restarts and roles. The sizes are estimates,
//! on the high side. What is done past the budget is the gate's to say.

use std::time::Duration;

use writgate_core::{
    names::{AgentName, ProposalId},
    time::Timestamp,
};

use crate::{
    Result, Tx, View,
    answers::Topic,
    sql::{Row, params},
};

const SLOT: Duration = Duration::from_secs(300);
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, Default)]
pub struct RefusalBytes {
    /// Over the last hour.
    pub stored: u64,
    /// When a write of the agent's was last denied and stored.
    pub write_denied_at: Timestamp,
}

fn slot_of(time: Timestamp) -> i64 {
    time.millis() / SLOT.as_millis() as i64
}

impl View<'_> {
    pub fn refusal_bytes(&mut self, agent: &AgentName) -> Result<RefusalBytes> {
        let sql =
            "SELECT bytes, write_denied_at FROM refusal_bytes WHERE agent = ?1 AND slot >= ?2";
        let values = params![&**agent, slot_of(self.now - HOUR)];
        let mut rows = self.rows_on(&[Topic::Refusals(agent)], sql, values)?;
        let slots = rows.iter_mut().map(|row| Ok((row.number::<u64>()?, row.time()?)));
        let slots = slots.collect::<Result<Vec<_>>>()?;
        Ok(RefusalBytes {
            stored: slots.iter().fold(0, |sum, (bytes, _)| sum.saturating_add(*bytes)),
            write_denied_at: slots.iter().map(|(_, at)| *at).max().unwrap_or_default(),
        })
    }

    pub fn undecided_writes_since(&mut self, agent: &AgentName, since: Timestamp) -> Result<u32> {
        let sql = "SELECT count(*) FROM agenda
                   WHERE agent = ?1 AND queue IN ('inspecting', 'inspected', 'pending', 'batched', 'approved', 'running')
                     AND kind IN ('repeatable', 'once') AND proposal_id >= ?2";
        let values = params![&**agent, ProposalId::first_at(since)];
        Ok(self.row(sql, values, Row::number)?.unwrap_or(0))
    }
}

impl Tx<'_> {
    pub fn count_refusal(&mut self, agent: &AgentName, bytes: usize) -> Result<()> {
        self.count_bytes(agent, bytes, false)
    }

    pub(crate) fn count_bytes(
        &mut self,
        agent: &AgentName,
        bytes: usize,
        is_denied_write: bool,
    ) -> Result<()> {
        let denied_at = if is_denied_write { self.now } else { Timestamp::default() };
        let sql = "INSERT INTO refusal_bytes (agent, slot, writer, bytes, write_denied_at) VALUES (?1, ?2, ?5, ?3, ?4)
                   ON CONFLICT (agent, slot, writer) DO UPDATE SET bytes = refusal_bytes.bytes + ?3, write_denied_at =
                       CASE WHEN ?4 > refusal_bytes.write_denied_at THEN ?4 ELSE refusal_bytes.write_denied_at END";
        let row = params![&**agent, slot_of(self.now), bytes as u64, denied_at, self.writer];
        self.execute_on(&[Topic::Refusals(agent)], sql, row)
    }

    pub(crate) fn forget_old_refusals(&mut self) -> Result<()> {
        let sql = "DELETE FROM refusal_bytes WHERE slot < ?1";
        self.changes(sql, params![slot_of(self.now - HOUR)]).map(drop)
    }
}
