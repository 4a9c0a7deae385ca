//! Counts what each agent makes the store keep of attempts that come to nothing.
//!
//! The count is in the store, so that it holds across restarts and roles. The sizes are estimates,
//! on the high side. What is done past the budget is the gate's to say.

use std::time::Duration;

use writgate_core::{
    audit::Entry,
    code::Code,
    names::{AgentName, ProposalId},
    proposal::{Kind, Proposal, Stage},
    time::Timestamp,
};

use crate::{
    Result, Tx, View,
    sql::{Row, params},
};

const SLOT: Duration = Duration::from_secs(300);
const HOUR: Duration = Duration::from_secs(3600);
/// An audit entry without its detail, and a proposal's row without its texts, with their indexes.
const ENTRY_BYTES: usize = 768;
const ROW_BYTES: usize = 2048;
/// Denials that no agent can bring about again and again.
const NOT_ITS_DOING: [Code; 3] = [Code::Expired, Code::ActionChanged, Code::AgentChanged];
/// A stop denies without a read. Once it is lifted, the agent's writes have no denial to pay for.
const STOPS: [Code; 3] = [Code::Paused, Code::Disabled, Code::ReadsOnly];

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
        let slots = self.rows(sql, params![&**agent, slot_of(self.now - HOUR)], |row| {
            Ok((row.number::<u64>()?, row.time()?))
        })?;
        Ok(RefusalBytes {
            stored: slots.iter().fold(0, |sum, (bytes, _)| sum.saturating_add(*bytes)),
            write_denied_at: slots.iter().map(|(_, at)| *at).max().unwrap_or_default(),
        })
    }

    /// How many of the writes that the agent has proposed since then can still be denied.
    pub fn undecided_writes_since(&mut self, agent: &AgentName, since: Timestamp) -> Result<u32> {
        let sql = "SELECT count(*) FROM agenda
                   WHERE agent = ?1 AND queue IN ('inspecting', 'inspected', 'pending', 'approved', 'running')
                     AND kind IN ('repeatable', 'once') AND proposal_id >= ?2";
        let values = params![&**agent, ProposalId::first_at(since)];
        Ok(self.row(sql, values, Row::number)?.unwrap_or(0))
    }
}

impl Tx<'_> {
    /// For the entry of a refusal or a duplicate.
    pub fn count_entry(&mut self, agent: &AgentName, entry: &Entry) -> Result<()> {
        let texts =
            serde_json::to_vec(&(&entry.subject.actor, &entry.subject.action, &entry.detail));
        self.count_bytes(agent, ENTRY_BYTES + texts?.len(), Timestamp::default())
    }

    /// Counts all that is stored of a proposal, if it has just been denied. A read or a halt that
    /// was let in, and that needed no person, is free.
    pub(crate) fn count_denial(&mut self, proposal: &Proposal, is_new: bool) -> Result<()> {
        let Stage::Denied(denial) = proposal.stage() else { return Ok(()) };
        let is_write = !matches!(proposal.record().kind, Kind::Read | Kind::Halt);
        let is_excused = denial.person.is_some() || NOT_ITS_DOING.contains(&proposal.code());
        let is_free = !is_write && proposal.record().escalations.is_empty();
        if !is_new && (is_excused || is_free) {
            return Ok(());
        }
        // Each stands in the row and in the audit log.
        let texts = serde_json::to_vec(&(&proposal.record().request, denial))?.len()
            + proposal.intent().text().len();
        let bytes = ROW_BYTES + 2 * texts + ENTRY_BYTES * proposal.timeline().len();
        let is_stopped = STOPS.contains(&proposal.code());
        let write_denied_at = if is_write && !is_stopped { self.now } else { Timestamp::default() };
        self.count_bytes(&proposal.intent().agent.name, bytes, write_denied_at)
    }

    fn count_bytes(&mut self, agent: &AgentName, bytes: usize, denied_at: Timestamp) -> Result<()> {
        let old = params![&**agent, slot_of(self.now - HOUR)];
        self.execute("DELETE FROM refusal_bytes WHERE agent = ?1 AND slot < ?2", old)?;
        let sql = "INSERT INTO refusal_bytes (agent, slot, bytes, write_denied_at) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT (agent, slot) DO UPDATE SET bytes = refusal_bytes.bytes + ?3, write_denied_at =
                       CASE WHEN ?4 > refusal_bytes.write_denied_at THEN ?4 ELSE refusal_bytes.write_denied_at END";
        self.execute(sql, params![&**agent, slot_of(self.now), bytes as u64, denied_at])
    }
}
