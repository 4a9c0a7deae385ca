//! The proposals to which something must still happen: who must do it, and by when.
//!
//! The agenda only says where to look. Whoever acts loads the proposal and believes that.

mod duplicates;

use std::time::Duration;

use writgate_core::{
    action::{ActionSpec, Binding},
    digest::Digest,
    names::{ActionName, ProposalId},
    proposal::{Kind, Proposal, Stage},
    time::Timestamp,
};

use crate::{
    Result, Tx, View,
    sql::{Row, params},
};

/// The most that one look at a queue returns. Whoever takes them looks again.
const MAX_DUE: u32 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    Inspecting,
    Inspected,
    Pending,
    Approved,
    /// Due when the lease ends.
    Running,
    Rereading,
    /// Final, and kept only so that a duplicate is recognised.
    Remembered,
}

impl Queue {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Inspecting => "inspecting",
            Self::Inspected => "inspected",
            Self::Pending => "pending",
            Self::Approved => "approved",
            Self::Running => "running",
            Self::Rereading => "rereading",
            Self::Remembered => "remembered",
        }
    }

    /// Where the proposal belongs, and when it is due there.
    pub fn of(proposal: &Proposal) -> Option<(Self, Timestamp)> {
        let Some(due) = proposal.stage().due() else {
            return proposal.remembered_until().map(|until| (Self::Remembered, until));
        };
        let queue = match proposal.stage() {
            Stage::Inspecting { .. } => Self::Inspecting,
            Stage::Inspected { .. } => Self::Inspected,
            Stage::Pending { .. } => Self::Pending,
            Stage::Approved { .. } => Self::Approved,
            Stage::Running { .. } => Self::Running,
            _ => Self::Rereading,
        };
        Some((queue, due))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Appointment {
    pub id: ProposalId,
    pub action: ActionName,
    binding: String,
}

fn binding_key(binding: &Binding) -> String {
    Digest::of_parts(&[binding.handler.as_bytes(), binding.setup.as_bytes()]).short()
}

impl Appointment {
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
    /// Some of the queue's proposals that were due by then, longest overdue first.
    pub fn overdue(&mut self, queue: Queue, by: Timestamp) -> Result<Vec<Appointment>> {
        let sql = "SELECT proposal_id, action, binding FROM agenda WHERE queue = ?1 AND due <= ?2 ORDER BY due LIMIT ?3";
        self.rows(sql, params![queue.as_str(), by, MAX_DUE], Appointment::read)
    }

    /// All of the queue's proposals, oldest first.
    pub fn all_in(&mut self, queue: Queue) -> Result<Vec<Appointment>> {
        let sql =
            "SELECT proposal_id, action, binding FROM agenda WHERE queue = ?1 ORDER BY proposal_id";
        self.rows(sql, params![queue.as_str()], Appointment::read)
    }

    /// All of the queue's proposals that nobody has claimed: halts first, then the oldest.
    pub fn unclaimed(&mut self, queue: Queue) -> Result<Vec<Appointment>> {
        let sql =
            "SELECT proposal_id, action, binding FROM agenda WHERE queue = ?1 AND node IS NULL
                   ORDER BY kind <> 'halt', proposal_id";
        self.rows(sql, params![queue.as_str()], Appointment::read)
    }

    /// The inspections that the node could claim: halts first, then the oldest.
    pub fn inspections_for(&mut self, node: &str) -> Result<Vec<Appointment>> {
        let sql = "SELECT proposal_id, action, binding FROM agenda
                   WHERE queue = 'inspecting' AND (node IS NULL OR node <> ?1 AND abandoned <= ?2)
                   ORDER BY kind <> 'halt', proposal_id";
        self.rows(sql, params![node, self.now], Appointment::read)
    }

    /// The approved proposals whose targets are free: halts first, then the oldest.
    pub fn runnable(&mut self) -> Result<Vec<Appointment>> {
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
        self.rows(sql, params![oldest], Appointment::read)
    }

    /// How many of the agent's proposals are planning, approved or running: its reads if `kind` is
    /// a read, and else its writes.
    pub fn runs_of(&mut self, agent: &str, kind: Kind) -> Result<u32> {
        let sql = "SELECT count(*) FROM agenda
                   WHERE agent = ?1 AND queue IN ('inspecting', 'inspected', 'approved', 'running')
                     AND (kind = 'read') = (?2 = 'read')";
        Ok(self.row(sql, params![agent, kind_name(kind)], Row::number)?.unwrap_or(0))
    }

    pub fn pending_of(&mut self, agent: &str) -> Result<u32> {
        let sql = "SELECT count(*) FROM agenda WHERE agent = ?1 AND queue = 'pending'";
        Ok(self.row(sql, params![agent], Row::number)?.unwrap_or(0))
    }

    /// Whether the node still has the run: nobody has taken it for crashed.
    pub fn is_leased_to(&mut self, id: ProposalId, node: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM agenda WHERE proposal_id = ?1 AND queue = 'running' AND node = ?2";
        self.exists(sql, params![id, node])
    }

    pub fn is_overdue(&mut self, id: ProposalId, queue: Queue, by: Timestamp) -> Result<bool> {
        let sql = "SELECT 1 FROM agenda WHERE proposal_id = ?1 AND queue = ?2 AND due <= ?3";
        self.exists(sql, params![id, queue.as_str(), by])
    }
}

impl Tx<'_> {
    /// Reserves an inspection for the node, unless another has it. Reading twice does no harm, so
    /// the lease is not renewed.
    pub fn claim_inspection(
        &mut self,
        id: ProposalId,
        node: &str,
        lease: Duration,
    ) -> Result<bool> {
        let sql = "UPDATE agenda SET node = ?2, abandoned = ?4 WHERE proposal_id = ?1 AND queue = 'inspecting'
                   AND (node IS NULL OR node <> ?2 AND abandoned <= ?3)";
        self.changes(sql, params![id, node, self.now, self.now + lease])
    }

    /// Puts an overdue proposal off until `lease`, and gives it to the node.
    pub fn take_over(
        &mut self,
        id: ProposalId,
        queue: Queue,
        node: Option<&str>,
        lease: Timestamp,
    ) -> Result<bool> {
        let sql = "UPDATE agenda SET node = ?3, due = ?4 WHERE proposal_id = ?1 AND queue = ?2 AND due <= ?5";
        self.changes(sql, params![id, queue.as_str(), node, lease, self.now])
    }

    pub fn renew_lease(&mut self, id: ProposalId, node: &str, lease: Timestamp) -> Result<()> {
        let sql = "UPDATE agenda SET due = ?3 WHERE proposal_id = ?1 AND node = ?2 AND queue IN ('running', 'rereading')";
        self.execute(sql, params![id, node, lease])
    }

    pub(crate) fn update_agenda(&mut self, proposal: &Proposal, is_new: bool) -> Result<()> {
        let id = proposal.id();
        let Some((queue, due)) = Queue::of(proposal) else {
            return if is_new {
                Ok(())
            } else {
                self.execute("DELETE FROM agenda WHERE proposal_id = ?1", params![id])
            };
        };
        match queue {
            Queue::Inspecting | Queue::Approved => self.news.work_for_executor = true,
            Queue::Rereading => self.news.work_for_executor |= due <= self.now,
            Queue::Inspected => self.news.work_for_gate = true,
            Queue::Pending | Queue::Running | Queue::Remembered => {}
        }
        let node = match proposal.stage() {
            Stage::Running { node, .. } => Some(node),
            _ => None,
        };
        let (intent, record) = (proposal.intent(), proposal.record());
        let has_duplicates = match record.kind {
            // One that was overtaken stays so.
            Kind::Repeatable => is_new,
            // It comes back to the agenda when a person corrects "it did not happen".
            Kind::Once { .. } => true,
            // By this, equal halts find the one whose write they can share.
            Kind::Halt => is_new,
            Kind::Read => false,
        };
        // The record's may be of an earlier release's form.
        let fingerprint = || if is_new { record.fingerprint } else { intent.fingerprint() };
        let fingerprint = has_duplicates.then(|| fingerprint().short());
        let as_sent = record.as_sent.filter(|_| has_duplicates).map(|digest| digest.short());
        let sql = "INSERT INTO agenda (proposal_id, queue, due, node, agent, action, binding, kind, fingerprint, as_sent)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
                   ON CONFLICT (proposal_id) DO UPDATE SET queue = ?2, due = ?3, node = ?4";
        let (agent, action, binding) =
            (&*intent.agent.name, &*intent.action, binding_key(&intent.binding));
        self.execute(
            sql,
            params![
                id,
                queue.as_str(),
                due,
                node,
                agent,
                action,
                binding,
                kind_name(record.kind),
                fingerprint,
                as_sent
            ],
        )
    }

    /// A later proposal names the same target, so asking for this state again is a new request.
    pub(crate) fn mark_overtaken(&mut self, id: ProposalId) -> Result<()> {
        let sql = "UPDATE agenda SET fingerprint = NULL, as_sent = NULL WHERE proposal_id = ?1 AND kind = 'repeatable'";
        self.execute(sql, params![id])
    }

    /// Removes some of what is no longer needed, and says whether there may be more.
    pub fn tidy(&mut self) -> Result<bool> {
        let sql = "DELETE FROM agenda WHERE proposal_id IN (
                       SELECT proposal_id FROM agenda WHERE queue = 'remembered' AND due <= ?1 LIMIT ?2)";
        self.changes(sql, params![self.now, MAX_DUE])
    }
}
