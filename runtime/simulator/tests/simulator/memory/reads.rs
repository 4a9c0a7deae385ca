//! What the in-memory store reads.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use writgate_core::{
    audit::{AuditId, Event},
    digest::Digest,
    intent::IntentContent,
    lifecycle::{LockState, Queue},
    names::{ActionName, AgentName, ProposalId},
    proposal::{Kind, Proposal, WAIT_FOR_EARLIER},
    ruling::Escalation,
    time::Timestamp,
    value::Failure,
};
use writgate_store::{Halt, OpenBatch, RefusalBytes, Reread, Result, Snapshot, Urgency, WorkItem};

use super::{Row, Tx};

/// The most that one look at a queue gives, and that of rereads for each agent and action.
pub(super) const MAX_DUE: usize = 128;
const MAX_REREADS: usize = 64;
pub(super) const ASKED_FOR: &str = "asked-for";

pub(super) fn slot_of(time: Timestamp) -> i64 {
    time.millis() / 300_000
}

impl Row {
    pub(super) fn id(&self) -> ProposalId {
        self.item.id
    }

    pub(super) fn kind(&self) -> Kind {
        self.proposal.record().kind
    }

    fn agent(&self) -> &AgentName {
        &self.proposal.intent().agent.name
    }

    fn is_like(&self, other: &Proposal) -> bool {
        (self.agent(), &self.item.action) == (&other.intent().agent.name, &other.intent().action)
    }
}

impl Tx<'_> {
    /// Oldest first.
    fn rows(&self, queues: &[Queue]) -> impl Iterator<Item = &Row> {
        self.store.agenda.values().filter(|row| queues.contains(&row.queue))
    }

    fn count(&self, queues: &[Queue], fits: impl Fn(&Row) -> bool) -> Result<u32> {
        Ok(self.rows(queues).filter(|row| fits(row)).count() as u32)
    }

    fn halts_first(&self, queue: Queue, fits: impl Fn(&Row) -> bool) -> Result<Vec<WorkItem>> {
        let queues = [queue];
        let mut rows: Vec<_> = self.rows(&queues).filter(|row| fits(row)).collect();
        rows.sort_by_key(|row| row.kind() != Kind::Halt);
        Ok(rows.into_iter().map(|row| row.item.clone()).collect())
    }

    /// The proposals that hold one of these targets.
    pub(super) fn holders(&self, of: &[String]) -> impl Iterator<Item = (ProposalId, LockState)> {
        let holds = self.store.holds.iter();
        let sharing = holds.filter(|(_, (targets, _))| targets.iter().any(|it| of.contains(it)));
        sharing.map(|(id, (_, lock))| (*id, *lock))
    }

    fn is_held_up(&self, id: ProposalId, targets: &[String]) -> bool {
        self.holders(targets).any(|(other, lock)| match lock {
            LockState::Locked => other != id,
            LockState::InLine => other < id,
            LockState::Named => false,
        })
    }

    /// Whether the agent has a proposal of the same action, with such an id, that names no target yet.
    pub(super) fn has_unnamed(&self, like: &Proposal, fits: impl Fn(ProposalId) -> bool) -> bool {
        self.rows(&[Queue::Inspecting, Queue::Inspected]).any(|row| {
            row.is_like(like) && fits(row.id()) && !self.store.holds.contains_key(&row.id())
        })
    }

    fn follows_unnamed(&self, proposal: &Proposal) -> bool {
        let oldest = ProposalId::first_at(self.now - WAIT_FOR_EARLIER);
        self.has_unnamed(proposal, |id| oldest < id && id < proposal.id())
    }
}

impl Snapshot for Tx<'_> {
    fn load(&mut self, id: ProposalId) -> Result<Option<Proposal>> {
        Ok(self.store.proposals.get(&id).map(|found| Proposal::clone(found)))
    }

    fn find_by_key(&mut self, agent: &str, key: &str) -> Result<Option<Proposal>> {
        let id = self.store.by_key.get(&(agent.parse().unwrap(), key.into())).copied();
        id.map_or(Ok(None), |id| self.load(id))
    }

    fn is_current(&mut self, proposal: &Proposal) -> Result<bool> {
        let stored = self.store.proposals.get(&proposal.id());
        Ok(stored.is_some_and(|stored| stored.revision() == proposal.revision()))
    }

    fn reasons_shown(&mut self, proposal: &Proposal) -> Result<Option<Vec<Vec<Escalation>>>> {
        let entries =
            proposal.timeline().iter().map(|it| &self.store.audit[it.id().unwrap() as usize - 1]);
        let hash = Some(proposal.intent().hash());
        let askings =
            entries.filter(|it| it.event == Event::Escalated && it.subject.intent_hash == hash);
        Ok(askings
            .map(|it| serde_json::from_value(it.detail["escalations"].clone()).ok())
            .collect())
    }

    fn pause_refusal(&mut self, intent: &IntentContent) -> Result<Option<Failure>> {
        self.store.was_pause_read = true;
        Ok(self.store.pauses.values().find_map(|pause| pause.refusal(intent)))
    }

    fn is_superseded(&mut self, proposal: &Proposal) -> Result<bool> {
        let (record, targets) = (proposal.record(), proposal.intent().targets());
        let mut halts = targets.iter().filter_map(|target| self.store.halts.get(target));
        Ok(record.kind != Kind::Halt && halts.any(|at| *at >= record.created_at))
    }

    fn is_leased_to(&mut self, id: ProposalId, node: &str) -> Result<bool> {
        let row = self.store.agenda.get(&id);
        Ok(row.is_some_and(|row| row.queue == Queue::Running && row.node.as_deref() == Some(node)))
    }

    fn must_wait(&mut self, proposal: &Proposal) -> Result<bool> {
        Ok(proposal.record().kind != Kind::Halt
            && (self.is_held_up(proposal.id(), &proposal.intent().targets())
                || proposal.sets_unnamed_targets() && self.follows_unnamed(proposal)))
    }

    fn touched_since(&mut self, proposal: &Proposal, audit_id: AuditId) -> Result<bool> {
        let targets = proposal.intent().targets();
        Ok(targets.iter().any(|it| self.store.touches.get(it).is_some_and(|at| *at > audit_id)))
    }

    fn last_runs(&mut self, proposal: &Proposal) -> Result<Vec<ProposalId>> {
        let targets = proposal.intent().targets();
        Ok(targets.iter().filter_map(|it| self.store.last_runs.get(it)).copied().collect())
    }

    fn writes_in_doubt(&mut self, proposal: &Proposal) -> Result<Vec<Proposal>> {
        let targets = proposal.intent().targets();
        let in_doubt = self.store.proposals.values().filter(|other| {
            other.id() != proposal.id()
                && other.stage().can_still_land()
                && other.intent().targets().iter().any(|it| targets.contains(it))
        });
        Ok(in_doubt.map(|it| Proposal::clone(it)).collect())
    }

    fn load_ahead(&mut self, _: &[ProposalId]) -> Result<()> {
        Ok(())
    }

    fn read_work_ahead(&mut self, _: &str) -> Result<()> {
        Ok(())
    }

    fn has_runs(&mut self, agent: &str, kind: Kind, at_least: u32) -> Result<bool> {
        let queues = [Queue::Inspecting, Queue::Inspected, Queue::Approved, Queue::Running];
        let is_read = kind == Kind::Read;
        let runs = self
            .count(&queues, |row| **row.agent() == *agent && (row.kind() == Kind::Read) == is_read);
        Ok(runs? >= at_least)
    }

    fn pending_of(&mut self, agent: &str) -> Result<u32> {
        self.count(&[Queue::Pending], |row| **row.agent() == *agent)
    }

    fn refusal_bytes(&mut self, agent: &AgentName) -> Result<RefusalBytes> {
        let first = slot_of(self.now - Duration::from_secs(3600));
        let slots = self.store.refusals.range((agent.clone(), first)..=(agent.clone(), i64::MAX));
        Ok(slots.fold(RefusalBytes::default(), |sum, (_, slot)| RefusalBytes {
            stored: sum.stored + slot.stored,
            write_denied_at: sum.write_denied_at.max(slot.write_denied_at),
        }))
    }

    fn undecided_writes_since(&mut self, agent: &AgentName, since: Timestamp) -> Result<u32> {
        self.count(&[&Queue::BEFORE_RUN[..], &[Queue::Running]].concat(), |row| {
            let is_write = !matches!(row.kind(), Kind::Read | Kind::Halt);
            is_write && row.agent() == agent && row.id() >= ProposalId::first_at(since)
        })
    }

    fn overdue(&mut self, queue: Queue, by: Timestamp) -> Result<Vec<WorkItem>> {
        let queues = [queue];
        let mut rows: Vec<_> = self.rows(&queues).filter(|row| row.due <= by).collect();
        rows.sort_by_key(|row| row.due);
        Ok(rows.into_iter().take(MAX_DUE).map(|row| row.item.clone()).collect())
    }

    fn is_overdue(&mut self, id: ProposalId, queue: Queue, by: Timestamp) -> Result<bool> {
        Ok(self.store.agenda.get(&id).is_some_and(|row| row.queue == queue && row.due <= by))
    }

    fn all_in(&mut self, queue: Queue) -> Result<Vec<WorkItem>> {
        Ok(self.rows(&[queue]).map(|row| row.item.clone()).collect())
    }

    fn unclaimed(&mut self, queue: Queue) -> Result<Vec<WorkItem>> {
        self.halts_first(queue, |row| row.node.is_none())
    }

    fn inspections_for(&mut self, node: &str) -> Result<Vec<WorkItem>> {
        self.halts_first(Queue::Inspecting, |row| row.can_be_claimed(node, self.now))
    }

    fn runnable(&mut self) -> Result<Vec<WorkItem>> {
        self.halts_first(Queue::Approved, |row| {
            let held = self.store.holds.get(&row.id());
            !(held.is_some_and(|(targets, _)| self.is_held_up(row.id(), targets))
                || row.kind() == Kind::Repeatable && self.follows_unnamed(&row.proposal))
        })
    }

    fn executed_undos(&mut self, write: ProposalId) -> Result<Vec<Proposal>> {
        let undos = self.store.proposals.values().filter(|it| it.has_undone() == Some(write));
        Ok(undos.map(|it| Proposal::clone(it)).collect())
    }

    fn open_batches(&mut self) -> Result<Vec<OpenBatch>> {
        let mut queues = BTreeMap::<_, Vec<Queue>>::new();
        for row in self.store.agenda.values().filter(|row| row.queue != Queue::Rereading) {
            let place = row.proposal.intent().batch;
            place
                .into_iter()
                .for_each(|it| queues.entry((it.id, it.steps)).or_default().push(row.queue));
        }
        queues.retain(|(_, steps), all| !all.contains(&Queue::Pending) || all.len() < *steps);
        let open = queues.into_iter().map(|((id, steps), all)| {
            let is_at_work = [Queue::Inspecting, Queue::Approved, Queue::Running]
                .iter()
                .any(|it| all.contains(it));
            OpenBatch { id, steps, is_at_work }
        });
        Ok(open.collect())
    }

    fn halts_in(&mut self, queues: [Queue; 2]) -> Result<Vec<Halt>> {
        let mut rows: Vec<_> = self.rows(&queues).filter(|row| row.kind() == Kind::Halt).collect();
        rows.sort_by_key(|row| row.node.is_none());
        let halts = rows.into_iter().map(|row| Halt {
            id: row.id(),
            agent: row.agent().clone(),
            action: row.item.action.clone(),
            fingerprint: row.fingerprints[0].map(|fingerprint| fingerprint.short()),
        });
        Ok(halts.collect())
    }

    fn equal_halts(&mut self, fingerprint: Digest, max: usize) -> Result<Vec<ProposalId>> {
        let mut rows: Vec<_> = self.store.agenda.values().rev().collect();
        rows.retain(|row| row.kind() == Kind::Halt && row.fingerprints[0] == Some(fingerprint));
        rows.sort_by_key(|row| row.queue == Queue::Running);
        Ok(rows.into_iter().take(max).map(Row::id).collect())
    }

    fn due_rereads(&mut self) -> Result<Vec<Reread>> {
        let urgency = |row: &Row| match row.queue {
            Queue::Running => Urgency::AfterCrash,
            _ if row.node.as_deref() == Some(ASKED_FOR) => Urgency::AskedFor,
            _ => Urgency::Routine,
        };
        let rows = self.rows(&[Queue::Running, Queue::Rereading]).filter(|row| row.due <= self.now);
        let (mut rows, mut taken) = (Vec::from_iter(rows), HashMap::new());
        rows.sort_by_key(|row| (urgency(row), row.due));
        rows.retain(|row| {
            let key = (row.agent(), &row.item.action, row.proposal.intent().binding.setup);
            *taken.entry(key).and_modify(|count| *count += 1).or_insert(1) <= MAX_REREADS
        });
        rows.sort_by_key(|row| (row.due, row.id()));
        let reread = |row: &Row| Reread {
            item: row.item.clone(),
            agent: row.agent().clone(),
            urgency: urgency(row),
        };
        Ok(rows.into_iter().map(reread).collect())
    }

    fn actions_at_work(&mut self) -> Result<Vec<ActionName>> {
        let rows = self.rows(&[Queue::Inspecting, Queue::Running]).filter(|row| row.due > self.now);
        let mut actions: Vec<_> = rows.map(|row| row.item.action.clone()).collect();
        actions.sort();
        actions.dedup();
        Ok(actions)
    }

    fn crowding_writes(&mut self, expiring_by: Timestamp, kept: u32) -> Result<Vec<ProposalId>> {
        let crowds = |row: &Row, target: &String| {
            let line = self.holders(std::slice::from_ref(target));
            let line = line.filter(|(_, lock)| *lock != LockState::Named);
            let (own, others): (Vec<_>, Vec<_>) =
                line.map(|(id, _)| id).partition(|id| self.store.agenda[id].agent() == row.agent());
            own.iter().position(|id| *id == row.id()).is_some_and(|place| place >= kept as usize)
                && others.last().is_some_and(|last| *last > row.id())
        };
        let waiting = self.rows(&[Queue::Approved]).filter(|row| row.due <= expiring_by);
        let crowding = waiting.filter(|row| {
            let held = self.store.holds.get(&row.id());
            held.is_some_and(|(targets, _)| targets.iter().any(|target| crowds(row, target)))
        });
        Ok(crowding.take(MAX_DUE).map(Row::id).collect())
    }

    fn waiting_like(&mut self, proposal: &Proposal, since: Timestamp) -> Result<Vec<ProposalId>> {
        let like = self.rows(&Queue::BEFORE_RUN).filter(|row| row.is_like(proposal));
        Ok(like.map(Row::id).filter(|id| *id >= ProposalId::first_at(since)).collect())
    }

    /// This store has one pair of keys, and neither is ever retired.
    fn unfinished_signed_with(&mut self, _: &[String]) -> Result<Vec<ProposalId>> {
        Ok(Vec::new())
    }
}
