//! What the in-memory store changes.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use writgate_core::{
    audit::{AuditId, Entry, Event, Logged, Subject},
    digest::Digest,
    grant::{GrantId, Ledger},
    keys::Role,
    lifecycle::{Filing, LockState, Queue},
    limits::{Charge, Quota},
    names::{AgentName, ProposalId},
    pause::{Pause, PauseScope, Repeat},
    proposal::{Kind, Proposal},
    time::Timestamp,
};
use writgate_store::{Result, Snapshot, StoreError, Transaction, WorkItem};

use super::{
    KEYS, Row, Tx,
    reads::{ASKED_FOR, MAX_DUE, slot_of},
};

impl Row {
    pub(super) fn can_be_claimed(&self, node: &str, now: Timestamp) -> bool {
        self.node.as_ref().is_none_or(|other| other != node && self.abandoned <= now)
    }
}

impl Tx<'_> {
    fn file(&mut self, filing: Filing, stored: Arc<Proposal>) {
        self.notices.add(filing, self.now);
        let (id, store) = (stored.id(), &mut *self.store);
        let old = store.agenda.get(&id).or(store.remembered.get(&id)).cloned();
        store.agenda.unset(&id);
        store.remembered.unset(&id);
        if let Some((queue, due)) = Queue::of(&stored) {
            let node = filing.node().map(Into::into);
            let row = match old {
                Some(old) => Row { queue, due, node, ..old },
                None => {
                    let (item, fingerprints) = (WorkItem::of(&stored), filing.fingerprints());
                    Row { queue, due, node, abandoned: due, proposal: stored, item, fingerprints }
                }
            };
            let table =
                if queue == Queue::Remembered { &mut store.remembered } else { &mut store.agenda };
            table.set(id, row);
        }
        if !(filing.is_new && filing.proposal.stage().is_final()) {
            self.hold(filing);
        }
    }

    fn hold(&mut self, filing: Filing) {
        let (id, targets) = (filing.proposal.id(), filing.proposal.intent().targets());
        match filing.lock() {
            Some(lock) if !filing.is_rewritten => {
                self.store.holds.change_if(&id, |_| true, |held| held.1 = lock);
            }
            Some(lock) if !targets.is_empty() => {
                self.store.holds.unset(&id);
                for target in targets.chunks(1) {
                    if let Some((latest, _)) = self.holders(target).last() {
                        self.mark_overtaken(latest.min(id));
                    }
                }
                self.store.holds.set(id, (targets.as_slice().into(), lock));
            }
            _ => self.store.holds.unset(&id),
        }
        if filing.frees_targets() {
            let has_line = self.holders(&targets).any(|(_, lock)| lock == LockState::InLine);
            self.notices.work_for_executor |= has_line;
        }
        for target in targets.into_iter().filter(|_| filing.has_touched_targets()) {
            self.store.touches.set(target, self.store.audit.len() as AuditId);
        }
    }

    fn mark_overtaken(&mut self, id: ProposalId) {
        let sets_a_state = |row: &Row| row.kind() == Kind::Repeatable;
        self.store.agenda.change_if(&id, sets_a_state, |row| row.fingerprints = [None, None]);
    }

    fn count_bytes(&mut self, agent: &AgentName, bytes: usize, is_denied_write: bool) {
        let key = (agent.clone(), slot_of(self.now));
        let mut slot = self.store.refusals.get(&key).copied().unwrap_or_default();
        slot.stored += bytes as u64;
        if is_denied_write {
            slot.write_denied_at = slot.write_denied_at.max(self.now);
        }
        self.store.refusals.set(key, slot);
    }

    fn audit_pause(&mut self, event: Event, by: &str, role: Role) -> Result<Logged> {
        self.audit(&Entry::new(
            role,
            event,
            Subject { person: Some(by.into()), ..Subject::default() },
        ))
    }
}

impl Ledger for Tx<'_> {
    type Error = StoreError;

    fn mark_spent(&mut self, id: GrantId, now: Timestamp) -> Result<bool> {
        let key = (id.proposal, id.round);
        Ok(self.store.grants.change_if(&key, Option::is_none, |spent| *spent = Some(now)))
    }

    fn spent_at(&mut self, id: GrantId) -> Result<Option<Timestamp>> {
        Ok(self.store.grants.get(&(id.proposal, id.round)).copied().flatten())
    }

    fn after_commit(&mut self, action: Box<dyn FnOnce() + Send>) {
        self.notices.actions.push(action);
    }
}

impl Transaction for Tx<'_> {
    fn find_duplicate(&mut self, _: &str, fingerprints: [Digest; 2]) -> Result<Option<Proposal>> {
        let rows = self.store.agenda.values().chain(self.store.remembered.values());
        let answering = rows.filter(|row| {
            row.fingerprints.iter().flatten().any(|own| fingerprints.contains(own))
                && (row.queue != Queue::Remembered || row.due > self.now)
                && match row.kind() {
                    Kind::Once { .. } => true,
                    Kind::Repeatable => !self.has_unnamed(&row.proposal, |id| id > row.id()),
                    Kind::Read | Kind::Halt => false,
                }
        });
        answering.map(Row::id).max().map_or(Ok(None), |id| self.load(id))
    }

    fn count_refusal(&mut self, agent: &AgentName, bytes: usize) -> Result<()> {
        self.count_bytes(agent, bytes, false);
        Ok(())
    }

    fn quota(&mut self, charge: &Charge, max: u64, window: Duration) -> Result<Quota> {
        if charge.amount > max {
            return Ok(Quota::Never);
        }
        let (mut counted, mut by_item) = (Vec::new(), BTreeMap::new());
        let first = (charge.bucket.as_str().into(), ProposalId::first_at(Timestamp::default()));
        let all = self.store.charges.range(first..).take_while(|(key, _)| *key.0 == charge.bucket);
        for (_, (item, amount, at)) in all.filter(|(_, (.., at))| *at + window > self.now) {
            match item {
                Some(item) => {
                    let latest = by_item.entry(&**item).or_insert((*at, *amount));
                    *latest = (*at, *amount).max(*latest);
                }
                None => counted.push((*at, *amount)),
            }
        }
        counted.extend(by_item.values());
        let mut used = charge.amount + counted.iter().map(|(_, amount)| amount).sum::<u64>();
        if used <= max || charge.item.as_deref().is_some_and(|item| by_item.contains_key(item)) {
            return Ok(Quota::Enough);
        }
        counted.sort_unstable();
        let last_to_go = counted.into_iter().find(|(_, amount)| {
            used -= amount;
            used <= max
        });
        Ok(Quota::Later(last_to_go.unwrap().0 + window))
    }

    fn record_grant(&mut self, id: GrantId, charges: &[(Charge, Timestamp)]) -> Result<()> {
        let (store, key) = (&mut *self.store, (id.proposal, id.round));
        if !store.grants.contains_key(&key) {
            store.grants.set(key, None);
        }
        self.record_charges(id.proposal, charges)
    }

    fn is_counted(&mut self, charge: &Charge, window: Duration) -> Result<bool> {
        Ok(self.store.charges.iter().any(|((bucket, _), (item, _, at))| {
            **bucket == charge.bucket
                && item.as_deref() == charge.item.as_deref()
                && *at + window > self.now
        }))
    }

    fn record_charges(&mut self, id: ProposalId, charges: &[(Charge, Timestamp)]) -> Result<()> {
        if charges.is_empty() {
            return Ok(());
        }
        let store = &mut *self.store;
        for (Charge { bucket, item, amount }, _) in charges {
            let charged = (item.as_deref().map(Into::into), *amount, self.now);
            store.charges.set((bucket.as_str().into(), id), charged);
        }
        store.charged.set(id, charges.iter().map(|(it, _)| it.bucket.as_str().into()).collect());
        Ok(())
    }

    fn return_charges(&mut self, id: ProposalId) -> Result<()> {
        for bucket in self.store.charged.get(&id).into_iter().flatten() {
            self.store.charges.unset(&(bucket.clone(), id));
        }
        Ok(())
    }

    fn record_halt(&mut self, halt: &Proposal) -> Result<Vec<ProposalId>> {
        let targets = halt.intent().targets();
        let superseded: Vec<_> = self.holders(&targets).map(|(id, _)| id).collect();
        targets.into_iter().for_each(|target| self.store.halts.set(target, self.now));
        for id in &superseded {
            self.mark_overtaken(*id);
            self.store.holds.change_if(id, |_| true, |held| held.1 = LockState::Named);
        }
        self.notices.work_for_executor |= !superseded.is_empty();
        Ok(superseded)
    }

    fn load_to_act(&mut self, id: ProposalId, _: Role) -> Result<Option<Proposal>> {
        self.load(id)
    }

    fn save(&mut self, proposal: &mut Proposal) -> Result<()> {
        if !proposal.has_moved() {
            return Ok(());
        }
        let (id, previous) = (proposal.id(), proposal.revision());
        let agent = proposal.intent().agent.name.clone();
        let key = proposal.record().request.idempotency_key.clone().map(|key| (agent.clone(), key));
        let is_key_taken =
            key.as_ref().and_then(|key| self.store.by_key.get(key)).is_some_and(|by| *by != id);
        if is_key_taken || self.store.proposals.get(&id).map_or(0, |it| it.revision()) != previous {
            return Err(StoreError::Conflict);
        }
        let changes = proposal.seal(&Logged::At(self.store.audit.len() as AuditId + 1), &KEYS)?;
        let is_asked_for = changes.entries.iter().any(|entry| entry.event == Event::Recheck);
        self.store.audit.extend(changes.entries.into_iter().map(Arc::new));
        let stored = Arc::new(proposal.clone());
        self.store.proposals.set(id, stored.clone());
        key.into_iter().for_each(|key| self.store.by_key.set(key, id));

        let filing =
            Filing { proposal, is_new: previous == 0, is_rewritten: changes.record.is_some() };
        if filing.node().is_some() {
            proposal.intent().targets().into_iter().for_each(|it| self.store.last_runs.set(it, id));
        }
        self.file(filing, stored);
        if filing.voids_grants() {
            for round in 1..=proposal.record().round {
                if self.store.grants.get(&(id, round)) == Some(&None) {
                    self.store.grants.unset(&(id, round));
                }
            }
            self.return_charges(id)?;
        }
        if let Some(write) = proposal.has_undone() {
            self.store.agenda.change_if(&write, |_| true, |row| row.fingerprints = [None, None]);
        }
        if filing.is_sent_halt() {
            self.note_halt_sent(id)?;
        }
        self.store.agenda.change_if(&id, |_| is_asked_for, |row| row.node = Some(ASKED_FOR.into()));
        if let Some((bytes, delays_writes)) = filing.denial_bytes() {
            self.count_bytes(&agent, bytes, delays_writes);
        }
        self.notices.saved.push(proposal.clone());
        Ok(())
    }

    fn audit(&mut self, entry: &Entry) -> Result<Logged> {
        self.store.audit.push(entry.clone().into());
        Ok(Logged::At(self.store.audit.len() as AuditId))
    }

    fn refile(&mut self, proposal: &Proposal) -> Result<()> {
        self.file(Filing { proposal, is_new: false, is_rewritten: false }, proposal.clone().into());
        Ok(())
    }

    fn refile_if_misplaced(&mut self, proposal: &Proposal) -> Result<()> {
        let filed = self.store.agenda.get(&proposal.id()).map(|row| row.queue);
        let belongs = Queue::of(proposal).map(|(queue, _)| queue);
        if filed.is_none() || filed == belongs { Ok(()) } else { self.refile(proposal) }
    }

    fn claim_inspection(&mut self, id: ProposalId, node: &str, lease: Duration) -> Result<bool> {
        self.notices.keep(id);
        let now = self.now;
        let is_free = |row: &Row| row.queue == Queue::Inspecting && row.can_be_claimed(node, now);
        let claim = |row: &mut Row| (row.node, row.abandoned) = (Some(node.into()), now + lease);
        Ok(self.store.agenda.change_if(&id, is_free, claim))
    }

    fn take_over(
        &mut self,
        id: ProposalId,
        queue: Queue,
        node: Option<&str>,
        lease: Timestamp,
    ) -> Result<bool> {
        let is_overdue = |row: &Row| row.queue == queue && row.due <= self.now;
        let take = |row: &mut Row| (row.node, row.due) = (node.map(Into::into), lease);
        Ok(self.store.agenda.change_if(&id, is_overdue, take))
    }

    fn renew_lease(&mut self, id: ProposalId, node: &str, lease: Timestamp) -> Result<()> {
        let is_its = |row: &Row| {
            row.node.as_deref() == Some(node)
                && matches!(row.queue, Queue::Running | Queue::Rereading)
        };
        self.store.agenda.change_if(&id, is_its, |row| row.due = lease);
        Ok(())
    }

    fn note_halt_sent(&mut self, id: ProposalId) -> Result<()> {
        self.notices.work_for_executor = true;
        self.store.agenda.change_if(&id, |_| true, |row| row.fingerprints[0] = None);
        Ok(())
    }

    /// Only the status page and the metrics read a heartbeat, and this store serves neither.
    fn beat(&mut self, _: bool) -> Result<()> {
        Ok(())
    }

    fn tidy(&mut self) -> Result<bool> {
        let over = self.store.remembered.values().filter(|row| row.due <= self.now);
        let over: Vec<_> = over.take(MAX_DUE).map(Row::id).collect();
        over.iter().for_each(|id| self.store.remembered.unset(id));
        Ok(!over.is_empty())
    }

    fn pause(
        &mut self,
        scope: PauseScope,
        by: &str,
        reason: Option<String>,
        role: Role,
    ) -> Result<Pause> {
        let audit_id = self.audit_pause(Event::Paused, by, role)?;
        let (key, by, at) = (serde_json::to_string(&scope)?, by.to_owned(), self.now);
        let pause = match self.store.pauses.get(&key).cloned() {
            Some(mut pause) => {
                pause.repeat(Repeat { by, at, reason });
                Pause { audit_id, ..pause }
            }
            None => Pause { scope, by, at, reason, repeats: Vec::new(), audit_id },
        };
        self.store.pauses.set(key, pause.clone());
        Ok(pause)
    }

    fn resume(&mut self, scope: &PauseScope, by: &str, role: Role) -> Result<bool> {
        let key = serde_json::to_string(scope)?;
        if !self.store.pauses.contains_key(&key) {
            return Ok(false);
        }
        self.store.pauses.unset(&key);
        self.audit_pause(Event::Resumed, by, role).map(|_| true)
    }
}
