//! What unfinished proposals do to each other through their targets.
//!
//! Invariant: one run at a time writes to a target, and runs take their turns in the order of their
//! ids. That order is total, so no two can wait for each other. A halt holds nothing and never waits (P9).
//! The column `grip` holds a [`LockState`].

mod crowding;
mod last_runs;

use writgate_core::{
    audit::AuditId,
    digest::Digest,
    lifecycle::{Filing, LockState},
    names::ProposalId,
    proposal::{Kind, Proposal, WAIT_FOR_EARLIER},
};

use crate::{
    Lock, Result, Tx, View,
    answers::Topic,
    sql::{Cell, Row, params},
};

/// Targets share this many slots, so that the record of touches never grows. Two targets in one
/// slot only cost a read that could have been skipped.
const TOUCH_SLOTS: u32 = 1024;

fn slot(target: &str) -> u32 {
    let [a, b, ..] = *Digest::of(target).as_bytes();
    u32::from(u16::from_be_bytes([a, b])) % TOUCH_SLOTS
}

impl View<'_> {
    pub fn must_wait(&mut self, proposal: &Proposal) -> Result<bool> {
        if proposal.record().kind == Kind::Halt {
            return Ok(false);
        }
        let sql = "SELECT proposal_id FROM holds WHERE target = ?1 AND proposal_id <> ?2
                   AND (grip = 2 OR grip = 1 AND proposal_id < ?2) LIMIT 1";
        let is_held = self.any_target(proposal, |view, target| {
            Ok(view.holder(target, sql, params![target, proposal.id()])?.is_some())
        })?;
        Ok(is_held || self.follows_unnamed(proposal)?)
    }

    /// Whether the same agent has an earlier proposal of the same action whose targets are not known
    /// yet. It may turn out to set the same state, so it goes first if it is quick.
    fn follows_unnamed(&mut self, proposal: &Proposal) -> Result<bool> {
        if !proposal.sets_unnamed_targets() {
            return Ok(false);
        }
        let sql = "SELECT 1 FROM agenda AS unnamed
                   WHERE agent = ?1 AND queue IN ('inspecting', 'inspected') AND action = ?2
                     AND proposal_id < ?3 AND proposal_id > ?4
                     AND NOT EXISTS (SELECT 1 FROM holds WHERE holds.proposal_id = unnamed.proposal_id) LIMIT 1";
        let (intent, oldest) = (proposal.intent(), self.oldest_awaited());
        self.exists(sql, params![&*intent.agent.name, &*intent.action, proposal.id(), oldest])
    }

    pub(crate) fn oldest_awaited(&self) -> ProposalId {
        ProposalId::first_at(self.now - WAIT_FOR_EARLIER)
    }

    pub fn touched_since(&mut self, proposal: &Proposal, audit_id: AuditId) -> Result<bool> {
        let sql = "SELECT audit_id FROM touches WHERE slot = ?1";
        self.any_target(proposal, |view, target| {
            let slot = slot(target);
            let stored = view.row_on(&[Topic::Touch(slot)], sql, params![slot], Row::number)?;
            Ok(stored.max(view.touched.get(&slot).copied()) > Some(audit_id))
        })
    }

    pub fn is_superseded(&mut self, proposal: &Proposal) -> Result<bool> {
        if proposal.record().kind == Kind::Halt {
            return Ok(false);
        }
        let sql = "SELECT 1 FROM halts WHERE target = ?1 AND at >= ?2";
        self.any_target(proposal, |view, target| {
            Ok(!view
                .rows_on(
                    &[Topic::Halt(target)],
                    sql,
                    params![target, proposal.record().created_at],
                )?
                .is_empty())
        })
    }

    pub(crate) fn has_writes_in_line(&mut self, proposal: &Proposal) -> Result<bool> {
        let sql = "SELECT proposal_id FROM holds WHERE target = ?1 AND grip = 1 LIMIT 1";
        self.any_target(proposal, |view, target| {
            Ok(view.holder(target, sql, params![target])?.is_some())
        })
    }

    pub(crate) fn latest_holder(
        &mut self,
        target: &str,
        beside: ProposalId,
    ) -> Result<Option<ProposalId>> {
        let sql = "SELECT proposal_id FROM holds WHERE target = ?1 AND proposal_id <> ?2
                   ORDER BY proposal_id DESC LIMIT 1";
        self.holder(target, sql, params![target, beside])
    }

    fn holder(
        &mut self,
        target: &str,
        sql: &'static str,
        params: &[Cell],
    ) -> Result<Option<ProposalId>> {
        if self.is_known_empty(&[Topic::Holds(target)], sql, params)? {
            return Ok(None);
        }
        self.row(sql, params, Row::parsed)
    }

    fn any_target(
        &mut self,
        proposal: &Proposal,
        mut test: impl FnMut(&mut Self, &str) -> Result<bool>,
    ) -> Result<bool> {
        self.lock(|| Lock::targets_of(proposal))?;
        for target in proposal.intent().targets() {
            if test(self, &target)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Tx<'_> {
    pub fn record_halt(&mut self, halt: &Proposal) -> Result<Vec<ProposalId>> {
        self.lock(|| Lock::targets_of(halt))?;
        let mut superseded = Vec::new();
        for target in halt.intent().targets() {
            let sql = "INSERT INTO halts (target, at) VALUES (?1, ?2) ON CONFLICT (target) DO UPDATE SET at = ?2";
            self.execute(sql, params![&target, self.now])?;
            superseded.extend(self.rows(
                "SELECT proposal_id FROM holds WHERE target = ?1",
                params![&target],
                Row::parsed::<ProposalId>,
            )?);
        }
        superseded.sort();
        superseded.dedup();
        for &id in &superseded {
            self.mark_overtaken(id)?;
            self.execute("UPDATE holds SET grip = 0 WHERE proposal_id = ?1", params![id])?;
        }
        self.notices.work_for_executor |= !superseded.is_empty();
        let mut free = Vec::new();
        for id in superseded {
            free.extend(self.try_lock_holder(id)?.then_some(id));
        }
        Ok(free)
    }

    /// No halt waits for a writer that is at work on another of the proposal's targets (P9). The
    /// proposal finds the halt at its own next step.
    fn try_lock_holder(&mut self, id: ProposalId) -> Result<bool> {
        if self.held.is_none() {
            return Ok(true);
        }
        let targets =
            self.rows("SELECT target FROM holds WHERE proposal_id = ?1", params![id], Row::text)?;
        self.try_lock(|| targets.into_iter().map(Lock::Target).chain([Lock::Proposal(id)]))
    }

    pub(crate) fn update_holds(&mut self, filing: Filing) -> Result<()> {
        let Filing { proposal, is_new, is_rewritten } = filing;
        let (id, targets, lock) = (proposal.id(), proposal.intent().targets(), filing.lock());
        // A first plan has all the targets that were named before it.
        if !is_new && (lock.is_none() || is_rewritten && proposal.record().replans > 0) {
            self.execute_by_key(&[], "DELETE FROM holds WHERE proposal_id = ?1", params![id])?;
        }
        match lock {
            Some(lock) if is_rewritten => {
                targets.iter().try_for_each(|target| self.hold(id, target, lock))?
            }
            Some(lock) => {
                let sql = "UPDATE holds SET grip = ?2 WHERE proposal_id = ?1 AND grip <> ?2";
                let held = Vec::from_iter(targets.iter().map(|target| Topic::Holds(target)));
                self.execute_by_key(&held, sql, params![id, lock as u32])?
            }
            None => {}
        }
        if filing.has_touched_targets() {
            let audit_id = self.log()?.draft.end_at_least();
            self.touched.extend(targets.iter().map(|target| (slot(target), audit_id)));
        }
        if filing.frees_targets() {
            self.notices.work_for_executor |= self.has_writes_in_line(proposal)?;
        }
        Ok(())
    }

    fn hold(&mut self, id: ProposalId, target: &str, lock: LockState) -> Result<()> {
        // Each proposal overtakes those before it, so only the latest can still have its fingerprint.
        if let Some(latest) = self.latest_holder(target, id)? {
            self.mark_overtaken(latest.min(id))?;
        }
        self.execute_by_key(
            &[Topic::Holds(target)],
            "INSERT INTO holds (proposal_id, target, grip) VALUES (?1, ?2, ?3)
             ON CONFLICT (target, proposal_id) DO UPDATE SET grip = excluded.grip WHERE holds.grip <> excluded.grip",
            params![id, target, lock as u32],
        )
    }
}
