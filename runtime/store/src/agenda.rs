//! The proposals to which something must still happen: who must do it, and by when.
//!
//! The agenda only says where to look. Whoever acts loads the proposal and believes that.

mod batches;
mod duplicates;

use std::time::Duration;

use writgate_core::{
    action::{ActionSpec, Binding},
    digest::Digest,
    lifecycle::{Filing, Queue},
    names::{ActionName, ProposalId},
    proposal::{Kind, Proposal},
    time::Timestamp,
};

pub use self::batches::OpenBatch;
use crate::{
    Lock, Result, Tx, View,
    answers::Topic,
    sql::{Cell, Row, params},
};

/// The most that one look at a queue returns. Whoever takes them looks again.
const MAX_DUE: u32 = 128;

impl From<Queue> for Cell<'_> {
    fn from(queue: Queue) -> Self {
        Self::from(match queue {
            Queue::Inspecting => "inspecting",
            Queue::Inspected => "inspected",
            Queue::Pending => "pending",
            Queue::Batched => "batched",
            Queue::Approved => "approved",
            Queue::Running => "running",
            Queue::Rereading => "rereading",
            Queue::Remembered => "remembered",
        })
    }
}

/// A proposal as the agenda lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkItem {
    pub id: ProposalId,
    pub action: ActionName,
    binding: String,
}

fn binding_key(binding: &Binding) -> String {
    Digest::of_parts(&[binding.handler.as_bytes(), binding.setup.as_bytes()]).short()
}

impl WorkItem {
    pub fn of(proposal: &Proposal) -> Self {
        let (id, intent) = (proposal.id(), proposal.intent());
        Self { id, action: intent.action.clone(), binding: binding_key(&intent.binding) }
    }

    pub(crate) fn read(row: &mut Row) -> Result<Self> {
        Ok(Self { id: row.parsed()?, action: row.parsed()?, binding: row.text()? })
    }

    pub fn is_bound_to(&self, action: &ActionSpec) -> bool {
        action.bindings().any(|binding| self.binding == binding_key(&binding))
    }
}

fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Read => "read",
        Kind::Halt => "halt",
        Kind::Repeatable => "repeatable",
        Kind::Once { .. } => "once",
    }
}

impl View<'_> {
    pub fn overdue(&mut self, queue: Queue, by: Timestamp) -> Result<Vec<WorkItem>> {
        let sql = "SELECT proposal_id, action, binding FROM agenda WHERE queue = ?1 AND due <= ?2 ORDER BY due LIMIT ?3";
        self.rows(sql, params![queue, by, MAX_DUE], WorkItem::read)
    }

    pub fn all_in(&mut self, queue: Queue) -> Result<Vec<WorkItem>> {
        let sql =
            "SELECT proposal_id, action, binding FROM agenda WHERE queue = ?1 ORDER BY proposal_id";
        self.rows(sql, params![queue], WorkItem::read)
    }

    pub fn unclaimed(&mut self, queue: Queue) -> Result<Vec<WorkItem>> {
        let sql =
            "SELECT proposal_id, action, binding FROM agenda WHERE queue = ?1 AND node IS NULL
                   ORDER BY kind <> 'halt', proposal_id";
        self.rows(sql, params![queue], WorkItem::read)
    }

    pub fn inspections_for(&mut self, node: &str) -> Result<Vec<WorkItem>> {
        let sql = "SELECT proposal_id, action, binding FROM agenda
                   WHERE queue = 'inspecting' AND (node IS NULL OR node <> ?1 AND abandoned <= ?2)
                   ORDER BY kind <> 'halt', proposal_id";
        self.rows_on(&[], sql, params![node, self.now])?.iter_mut().map(WorkItem::read).collect()
    }

    pub fn runnable(&mut self) -> Result<Vec<WorkItem>> {
        let sql = "SELECT proposal_id, action, binding FROM agenda WHERE queue = 'approved' AND NOT EXISTS (
                       SELECT 1 FROM holds AS mine JOIN holds AS other ON other.target = mine.target
                       WHERE mine.proposal_id = agenda.proposal_id AND other.proposal_id <> mine.proposal_id
                         AND (other.grip = 2 OR other.grip = 1 AND other.proposal_id < mine.proposal_id))
                   AND (kind <> 'repeatable' OR NOT EXISTS (
                       SELECT 1 FROM agenda AS unnamed
                       WHERE unnamed.agent = agenda.agent AND unnamed.queue IN ('inspecting', 'inspected')
                         AND unnamed.action = agenda.action
                         AND unnamed.proposal_id < agenda.proposal_id AND unnamed.proposal_id > ?1
                         AND NOT EXISTS (SELECT 1 FROM holds WHERE holds.proposal_id = unnamed.proposal_id)))
                   ORDER BY kind <> 'halt', proposal_id";
        let oldest = self.oldest_awaited();
        self.rows_on(&[], sql, params![oldest])?.iter_mut().map(WorkItem::read).collect()
    }

    pub fn has_runs(&mut self, agent: &str, kind: Kind, at_least: u32) -> Result<bool> {
        let sql = "SELECT count(*) FROM agenda
                   WHERE agent = ?1 AND queue IN ('inspecting', 'inspected', 'approved', 'running')
                     AND (kind = 'read') = (?2 = 'read')";
        let values = params![agent, kind_name(kind)];
        self.lock(|| [Lock::Agent(agent.into())])?;
        if self.known_at_most(Topic::Agenda, sql, values).is_some_and(|most| most < at_least.into())
        {
            return Ok(false);
        }
        Ok(self.row(sql, values, Row::number)?.unwrap_or(0) >= at_least)
    }

    pub fn pending_of(&mut self, agent: &str) -> Result<u32> {
        let sql = "SELECT count(*) FROM agenda WHERE agent = ?1 AND queue = 'pending'";
        self.lock(|| [Lock::Agent(agent.into())])?;
        Ok(self.row(sql, params![agent], Row::number)?.unwrap_or(0))
    }

    pub fn is_leased_to(&mut self, id: ProposalId, node: &str) -> Result<bool> {
        let sql = "SELECT node FROM agenda WHERE proposal_id = ?1 AND queue = 'running'";
        let holder = self.row_on(&[Topic::Filing(id)], sql, params![id], Row::optional_text)?;
        Ok(holder.flatten().is_some_and(|holder| holder == node))
    }

    pub(crate) fn is_known_unclaimed(&mut self, id: ProposalId) -> Result<bool> {
        let sql =
            "SELECT 1 FROM agenda WHERE proposal_id = ?1 AND queue = 'inspecting' AND node IS NULL";
        Ok(self.known(&[Topic::Filing(id)], sql, params![id])?.is_some_and(|rows| !rows.is_empty()))
    }

    pub fn is_overdue(&mut self, id: ProposalId, queue: Queue, by: Timestamp) -> Result<bool> {
        let sql = "SELECT 1 FROM agenda WHERE proposal_id = ?1 AND queue = ?2 AND due <= ?3";
        self.exists(sql, params![id, queue, by])
    }
}

impl Tx<'_> {
    pub fn claim_inspection(
        &mut self,
        id: ProposalId,
        node: &str,
        lease: Duration,
    ) -> Result<bool> {
        let sql = "UPDATE agenda SET node = ?2, abandoned = ?4 WHERE proposal_id = ?1 AND queue = 'inspecting'
                   AND (node IS NULL OR node <> ?2 AND abandoned <= ?3)";
        self.lock(|| [Lock::Proposal(id)])?;
        self.notices.keep(id);
        let is_free = self.is_known_unclaimed(id)?;
        self.changes_on(
            &[Topic::Filing(id)],
            is_free,
            sql,
            params![id, node, self.now, self.now + lease],
        )
    }

    pub fn take_over(
        &mut self,
        id: ProposalId,
        queue: Queue,
        node: Option<&str>,
        lease: Timestamp,
    ) -> Result<bool> {
        let sql = "UPDATE agenda SET node = ?3, due = ?4 WHERE proposal_id = ?1 AND queue = ?2 AND due <= ?5";
        self.lock(|| [Lock::Proposal(id)])?;
        self.changes(sql, params![id, queue, node, lease, self.now])
    }

    pub fn renew_lease(&mut self, id: ProposalId, node: &str, lease: Timestamp) -> Result<()> {
        let sql = if self.commit.is_some() {
            // It takes no lock, so that no other node can make a run look crashed. Whoever has the row is
            // changing it, and the next renewal comes in time.
            "UPDATE agenda SET due = ?3 WHERE proposal_id = (
                 SELECT proposal_id FROM agenda WHERE proposal_id = ?1 AND node = ?2
                 AND queue IN ('running', 'rereading') FOR UPDATE SKIP LOCKED)"
        } else {
            "UPDATE agenda SET due = ?3 WHERE proposal_id = ?1 AND node = ?2 AND queue IN ('running', 'rereading')"
        };
        self.execute_on(&[], sql, params![id, node, lease])
    }

    pub(crate) fn update_agenda(&mut self, filing: Filing) -> Result<()> {
        let (proposal, id) = (filing.proposal, filing.proposal.id());
        let Some((queue, due)) = Queue::of(proposal) else {
            let sql = "DELETE FROM agenda WHERE proposal_id = ?1";
            return if filing.is_new {
                Ok(())
            } else {
                self.execute_by_key(&[Topic::Filing(id)], sql, params![id])
            };
        };
        let [fingerprint, as_sent] = filing.fingerprints().map(|each| each.map(|it| it.short()));
        let sql = "INSERT INTO agenda (proposal_id, queue, due, node, agent, action, binding, kind, fingerprint, as_sent,
                       batch, batch_steps)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)
                   ON CONFLICT (proposal_id) DO UPDATE SET queue = excluded.queue, due = excluded.due, node = excluded.node";
        let (intent, kind) = (proposal.intent(), kind_name(proposal.record().kind));
        let (agent, action, node) = (&*intent.agent.name, &*intent.action, filing.node());
        let binding = binding_key(&intent.binding);
        let [one, other] = [&fingerprint, &as_sent]
            .map(|it| Topic::Fingerprint(it.as_deref().unwrap_or_default()));
        self.ahead.add(Topic::Agenda, 1);
        self.execute_by_key(
            &[Topic::Filing(id), one, other],
            sql,
            params![
                id,
                queue,
                due,
                node,
                agent,
                action,
                binding,
                kind,
                fingerprint.as_ref(),
                as_sent.as_ref(),
                intent.batch.map(|place| place.id.to_string()),
                intent.batch.map(|place| place.steps as u64)
            ],
        )
    }

    pub fn refile_if_misplaced(&mut self, proposal: &Proposal) -> Result<()> {
        let sql = "SELECT queue FROM agenda WHERE proposal_id = ?1";
        self.lock(|| Lock::all_of(proposal))?;
        let filed = self.row(sql, params![proposal.id()], Row::text)?.map(Cell::from);
        let belongs = Queue::of(proposal).map(|(queue, _)| queue.into());
        if filed.is_none() || filed == belongs { Ok(()) } else { self.refile(proposal) }
    }

    /// A later proposal names the same target, so asking for this state again is a new request.
    pub(crate) fn mark_overtaken(&mut self, id: ProposalId) -> Result<()> {
        let sql = "UPDATE agenda SET fingerprint = NULL, as_sent = NULL
                   WHERE proposal_id = ?1 AND kind = 'repeatable' AND (fingerprint IS NOT NULL OR as_sent IS NOT NULL)";
        self.execute_by_key(&[], sql, params![id])
    }

    pub fn tidy(&mut self) -> Result<bool> {
        self.lock(|| [Lock::Housekeeping])?;
        self.forget_old_refusals()?;
        // The outer conditions are tested again for a row that another writer has just changed.
        let sql = "DELETE FROM agenda WHERE queue = 'remembered' AND due <= ?1 AND proposal_id IN (
                       SELECT proposal_id FROM agenda WHERE queue = 'remembered' AND due <= ?1 LIMIT ?2)";
        self.changes(sql, params![self.now, MAX_DUE])
    }
}
