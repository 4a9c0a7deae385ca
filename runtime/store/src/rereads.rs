//! Finds the writes that are due to be read back, so that no agent's backlog hides another's.

use writgate_core::{
    lifecycle::Queue,
    names::{ActionName, AgentName, ProposalId},
};

use crate::{
    Result, Tx, View, WorkItem,
    sql::{Row, params},
};

/// Stands in the agenda in place of a node, for a reread that a person waits for.
const ASKED_FOR: &str = "asked-for";
/// The most that one look returns for an agent and an action.
const MAX_DUE: u32 = 64;

pub struct Reread {
    pub item: WorkItem,
    pub agent: AgentName,
    pub urgency: Urgency,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    AskedFor,
    /// Its run was taken for crashed, and has no outcome at all.
    AfterCrash,
    Routine,
}

impl Reread {
    pub fn queue(&self) -> Queue {
        if self.urgency == Urgency::AfterCrash { Queue::Running } else { Queue::Rereading }
    }
}

impl View<'_> {
    pub fn due_rereads(&mut self) -> Result<Vec<Reread>> {
        let sql = "
            WITH overdue AS (
                SELECT proposal_id, action, binding, agent, due, CAST(
                    CASE WHEN queue = 'running' THEN 1 WHEN node = ?2 THEN 0 ELSE 2 END AS BIGINT) AS urgency
                FROM agenda WHERE queue IN ('running', 'rereading') AND due <= ?1),
            ranked AS (
                SELECT *, row_number() OVER (PARTITION BY agent, action, binding ORDER BY urgency, due) AS place
                FROM overdue)
            SELECT proposal_id, action, binding, agent, urgency FROM ranked WHERE place <= ?3 ORDER BY due, proposal_id";
        self.rows(sql, params![self.now, ASKED_FOR, MAX_DUE], |row| {
            let (item, agent) = (WorkItem::read(row)?, row.parsed()?);
            let urgency = match row.number::<u32>()? {
                0 => Urgency::AskedFor,
                1 => Urgency::AfterCrash,
                _ => Urgency::Routine,
            };
            Ok(Reread { item, agent, urgency })
        })
    }

    pub fn actions_at_work(&mut self) -> Result<Vec<ActionName>> {
        let sql = "SELECT DISTINCT action FROM agenda WHERE queue IN ('inspecting', 'running') AND due > ?1";
        self.rows(sql, params![self.now], Row::parsed)
    }
}

impl Tx<'_> {
    pub(crate) fn mark_asked_for(&mut self, id: ProposalId) -> Result<()> {
        self.execute("UPDATE agenda SET node = ?2 WHERE proposal_id = ?1", params![id, ASKED_FOR])
    }
}
