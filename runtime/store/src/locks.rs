//! What a transaction keeps the writers of other processes from, where they can work at the same time.
//!
//! Invariant (P3): each operation takes the locks of what it reads and changes before it does so,
//! and they last until the commit. So what a job has checked is still true when it acts.
//!
//! A job names its locks beforehand, in its [`Turn`](crate::Turn), and is not begun until it has them
//! all. One that it did not name is taken when it is needed, while the other jobs wait.

use std::time::{Duration, Instant};

use writgate_core::{digest::Digest, names::ProposalId, proposal::Proposal};

use crate::{
    Result, StoreError, View,
    sql::{Row, Statement},
    tx::Key,
};

/// How long a transaction waits for a lock that no job has named.
const UNNAMED_LOCK_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lock {
    /// Its row, its place in the agenda, its grants and its charges.
    Proposal(ProposalId),
    /// Who is in line for it, its halt and its last run.
    Target(String),
    /// The totals of one limit for one value of its `per`.
    Bucket(String),
    /// Which proposals the agent adds to those that are unfinished or pending.
    Agent(String),
    Pauses,
    Sessions,
    RevokedKeys,
    /// One OAuth login, by its connection and person.
    Login(String),
    LinkRequests,
    Outbox(String),
    Figures,
    Heartbeats,
    /// What is removed for its age, and what a migration has left to do.
    Housekeeping,
}

impl Lock {
    /// What any save of the proposal needs.
    pub(crate) fn all_of(proposal: &Proposal) -> impl Iterator<Item = Self> + use<> {
        Self::targets_of(proposal).chain([Self::Proposal(proposal.id())])
    }

    pub(crate) fn targets_of(proposal: &Proposal) -> impl Iterator<Item = Self> + use<> {
        proposal.intent().targets().into_iter().map(Self::Target)
    }

    pub fn agent_of(proposal: &Proposal) -> Self {
        Self::Agent(proposal.intent().agent.name.to_string())
    }

    /// The same in every process, and in every release that can use the store.
    pub(crate) fn key(&self) -> Key {
        let id;
        let (kind, name): (_, &str) = match self {
            Self::Proposal(proposal) => {
                id = proposal.to_string();
                ("proposal", &id)
            }
            Self::Target(target) => ("target", target),
            Self::Bucket(bucket) => ("bucket", bucket),
            Self::Agent(agent) => ("agent", agent),
            Self::Pauses => ("pauses", ""),
            Self::Sessions => ("sessions", ""),
            Self::RevokedKeys => ("revoked keys", ""),
            Self::Login(whose) => ("login", whose),
            Self::LinkRequests => ("link requests", ""),
            Self::Outbox(channel) => ("outbox", channel),
            Self::Figures => ("figures", ""),
            Self::Heartbeats => ("heartbeats", ""),
            Self::Housekeeping => ("housekeeping", ""),
        };
        let [a, b, c, d, e, f, g, h, ..] =
            *Digest::of_parts(&[kind.as_bytes(), name.as_bytes()]).as_bytes();
        Key::from_be_bytes([a, b, c, d, e, f, g, h])
    }
}

/// Its rows are the keys that it could not have. All take theirs in the same order, so that mostly
/// one of two gets all.
pub(crate) fn taking(mut keys: Vec<Key>, may_wait: bool) -> Statement {
    keys.sort_unstable();
    keys.dedup();
    let keys = keys.iter().map(Key::to_string).collect::<Vec<_>>().join(" ");
    let sql = "SELECT take_locks(string_to_array(?1, ' ')::bigint[], ?2 = 1)";
    (sql, vec![keys.into(), may_wait.into()])
}

impl View<'_> {
    /// `locks` is not called for a snapshot, or for a transaction that has the store to itself.
    pub(crate) fn lock<I: IntoIterator<Item = Lock>>(
        &mut self,
        locks: impl Fn() -> I,
    ) -> Result<()> {
        let mut deadline = None;
        while !self.try_lock(&locks)? {
            if Instant::now() >= *deadline.get_or_insert(Instant::now() + UNNAMED_LOCK_WAIT) {
                return Err(held_by_another());
            }
        }
        Ok(())
    }

    /// Like [`Self::lock`], but it waits only for a moment.
    pub(crate) fn try_lock<I: IntoIterator<Item = Lock>>(
        &mut self,
        locks: impl FnOnce() -> I,
    ) -> Result<bool> {
        let Some(held) = self.held.as_ref().filter(|_| !self.ahead.is_noting()) else {
            return Ok(true);
        };
        let keys = locks().into_iter().map(|lock| lock.key());
        let wanted = Vec::from_iter(keys.filter(|key| !held.contains(key)));
        if wanted.is_empty() {
            return Ok(true);
        }
        // What was read ahead of a lock was not under it.
        self.ahead.forget_all();
        let (sql, params) = taking(wanted.clone(), true);
        let missed = self.query(sql, &params)?;
        let has_all = missed.is_empty();
        self.note_taken(wanted, missed).map(|()| has_all)
    }

    pub(crate) fn note_taken(&mut self, wanted: Vec<Key>, mut missed: Vec<Row>) -> Result<()> {
        let held = self.held.get_or_insert_default();
        held.extend(wanted);
        missed.iter_mut().try_for_each(|row| row.number().map(|key| _ = held.remove(&key)))
    }

    pub(crate) fn holds(&self, key: Key) -> bool {
        self.held.as_ref().is_none_or(|held| held.contains(&key))
    }
}

pub(crate) fn held_by_another() -> StoreError {
    let why = "another process has long been in a transaction on the same proposal, target, limit or agent";
    StoreError::Unavailable(why.into())
}
