//! What the store reports for monitoring: its commits as they happen, and its state on request.

use std::time::Duration;

use writgate_core::{
    audit::{Entry, Event},
    proposal::{Proposal, State},
};

use crate::{
    Audience, CountedEntry, Lock, Result, Shared, Store, Tx, View,
    sql::{Row, params},
};

/// What the writer tells the observer about a transaction.
pub enum CommitReport {
    /// How long a commit took, whether or not it succeeded. Only for one that has audit entries.
    Took(Duration),
    /// The entry is now on disk.
    Stored(CountedEntry),
    Failed,
}

/// The store's present state, which is the same for every process.
pub struct Gauges {
    pub open_proposals: Vec<(State, i64)>,
    /// Zero if none is pending.
    pub oldest_pending_age: Duration,
    pub pauses: usize,
    /// For each kind of executor that has ever run.
    pub heartbeat_ages: Vec<(&'static str, Duration)>,
}

pub(crate) type SaveObserver = Box<dyn Fn(&Proposal) + Send + Sync>;

impl Shared {
    pub(crate) fn report(&self, report: CommitReport) {
        if let Some(observer) = self.observer.get() {
            observer(report);
        }
    }
}

impl Store {
    /// Sets the one observer; later calls do nothing. It runs on the writer, so it must not block.
    pub fn observe_commits(&self, observer: fn(CommitReport)) {
        self.shared.observer.get_or_init(|| observer);
    }

    /// The same for each proposal that this process saves, once that is committed.
    pub fn observe_saves(&self, observer: impl Fn(&Proposal) + Send + Sync + 'static) {
        self.shared.save_observer.get_or_init(|| Box::new(observer));
    }
}

impl Tx<'_> {
    /// Must run before the agenda is brought up to date with the entry's proposal.
    pub(crate) fn count_after_commit(
        &mut self,
        Entry { event, subject, .. }: &Entry,
    ) -> Result<()> {
        use Event::*;
        let is_counted = match event {
            // A reread that sees something new leaves a further entry for the same run.
            Unconfirmed => !self.exists(
                "SELECT 1 FROM agenda WHERE proposal_id = ?1 AND queue = 'rereading'",
                params![subject.proposal_id],
            )?,
            Proposed | Escalated | Refused | Executed | Accepted | Denied | Failed
            | GrantRefused | Tampered => true,
            _ => false,
        };
        if is_counted {
            let (action, code) = (subject.action.clone().unwrap_or_default(), subject.code.clone());
            self.counted.push(CountedEntry { event: *event, action, code });
        }
        Ok(())
    }

    pub fn beat(&mut self, can_write: bool) -> Result<()> {
        let sql = "INSERT INTO heartbeats (kind, at) VALUES (?1, ?2) ON CONFLICT (kind) DO UPDATE SET at = ?2";
        self.lock(|| [Lock::Heartbeats])?;
        self.execute(sql, params![if can_write { "writing" } else { "reading" }, self.now])
    }
}

impl View<'_> {
    pub fn gauges(&mut self) -> Result<Gauges> {
        let (now, mut open_proposals, mut heartbeat_ages) = (self.now, Vec::new(), Vec::new());
        for (state, queues) in [
            (State::Planning, "'inspecting', 'inspected'"),
            (State::Pending, "'pending'"),
            (State::Approved, "'approved'"),
            (State::Running, "'running'"),
            (State::Unconfirmed, "'rereading'"),
        ] {
            let sql = format!("SELECT count(*) FROM agenda WHERE queue IN ({queues})");
            open_proposals.push((state, self.row(&sql, &[], Row::number)?.unwrap_or(0)));
        }
        for kind in ["writing", "reading"] {
            let sql = "SELECT at FROM heartbeats WHERE kind = ?1";
            let at = self.row(sql, params![kind], |row| row.time())?;
            heartbeat_ages.extend(at.map(|at| (kind, now.since(at))));
        }
        let oldest = self.oldest_pending(&Audience::Everything, |_| true)?;
        let oldest_pending_age =
            oldest.map_or(Duration::ZERO, |oldest| now.since(oldest.record().created_at));
        Ok(Gauges {
            open_proposals,
            oldest_pending_age,
            pauses: self.pauses()?.len(),
            heartbeat_ages,
        })
    }
}
