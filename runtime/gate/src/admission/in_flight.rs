//! The proposals that this gate has taken and not yet stored.
//!
//! The store counts an agent's runs and keeps writes to a target in order, but only once it has them.
//! This module does the same between a request's arrival and its first commit.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use writgate_core::{
    names::{ActionName, AgentName, ProposalId},
    proposal::{Kind, Proposal, WAIT_FOR_EARLIER},
    time::Timestamp,
};

/// An agent, and whether these are its reads. Reads are counted apart, so that writes that pile up
/// behind a stop leave room for them (P9).
pub(super) type RunCounter = (AgentName, bool);

/// Of two writes in the same line, the earlier must reach the store first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Line {
    Target(String),
    /// Writes of one agent and action that name no target yet, and so may be for the same one.
    Unnamed(AgentName, ActionName),
}

#[derive(Clone, Default)]
pub(crate) struct Admissions(Arc<Shared>);

#[derive(Default)]
struct Shared {
    counts: Mutex<HashMap<RunCounter, u32>>,
    lines: Mutex<BTreeMap<(Line, ProposalId), Progress>>,
}

/// How far a write has come. Each token is cancelled when it gets there.
#[derive(Clone)]
struct Progress {
    agent: AgentName,
    /// The store's writer has its job. It keeps one agent's jobs in order, so that agent's next
    /// may follow at once, and share the commit.
    queued: CancellationToken,
    left: CancellationToken,
}

/// One of an agent's runs, counted until it is dropped.
pub(super) struct Admission(Admissions, RunCounter);

/// A write's place behind earlier ones. Later ones wait until it is dropped.
pub(super) struct PlaceInLine {
    admissions: Admissions,
    id: ProposalId,
    lines: Vec<Line>,
    waits_until: Instant,
    progress: Progress,
}

impl Admissions {
    pub(super) fn begin(&self, counter: RunCounter, max: u32) -> Option<Admission> {
        let mut counts = self.0.counts.lock();
        let count = counts.entry(counter.clone()).or_default();
        (*count < max).then(|| {
            *count += 1;
            Admission(self.clone(), counter)
        })
    }

    /// Reads and halts stand in no line.
    pub(super) fn line_up(&self, proposal: &Proposal) -> PlaceInLine {
        let (id, intent, record) = (proposal.id(), proposal.intent(), proposal.record());
        let mut lines = Vec::new();
        if !matches!(record.kind, Kind::Read | Kind::Halt) {
            lines.extend(intent.targets().into_iter().map(Line::Target));
        }
        if record.kind == Kind::Repeatable && intent.named_targets.is_empty() {
            lines.push(Line::Unnamed(intent.agent.name.clone(), intent.action.clone()));
        }
        let left = CancellationToken::new();
        let progress =
            Progress { agent: intent.agent.name.clone(), queued: left.child_token(), left };
        self.0.lines.lock().extend(lines.iter().map(|line| ((line.clone(), id), progress.clone())));
        PlaceInLine {
            admissions: self.clone(),
            id,
            lines,
            waits_until: Instant::now() + WAIT_FOR_EARLIER,
            progress,
        }
    }
}

impl PlaceInLine {
    /// Waits a while for all that is ahead to go to the store. Each waits only for smaller ids, so
    /// no two can wait for each other.
    pub(super) async fn turn(&self) {
        while let Some(ahead) = self.ahead() {
            if timeout_at(self.waits_until, ahead.cancelled()).await.is_err() {
                return;
            }
        }
    }

    /// Cancel it once the store's writer has the write's job.
    pub(super) fn queued(&self) -> CancellationToken {
        self.progress.queued.clone()
    }

    /// The signal of the nearest write ahead of this one, which is mostly the last of them to leave.
    fn ahead(&self) -> Option<CancellationToken> {
        let (all, first) =
            (self.admissions.0.lines.lock(), ProposalId::first_at(Timestamp::default()));
        let nearest = |line: &Line| {
            let (_, other) =
                all.range((line.clone(), first)..(line.clone(), self.id)).next_back()?;
            let token =
                if other.agent == self.progress.agent { &other.queued } else { &other.left };
            (!token.is_cancelled()).then(|| token.clone())
        };
        self.lines.iter().find_map(nearest)
    }
}

impl Drop for PlaceInLine {
    fn drop(&mut self) {
        let mut all = self.admissions.0.lines.lock();
        for line in self.lines.drain(..) {
            all.remove(&(line, self.id));
        }
        self.progress.left.cancel();
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        let mut counts = self.0.0.counts.lock();
        match counts.get_mut(&self.1) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(counts.remove(&self.1)),
        }
    }
}
