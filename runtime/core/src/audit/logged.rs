//! Names an entry from the moment that it is written, which can be before it has its id.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::AuditId;

/// A transaction whose entries get their ids only as it commits. All copies learn them at once.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Commit {
    key: u64,
    #[serde(skip)]
    first_id: Arc<OnceLock<AuditId>>,
}

impl Commit {
    pub fn new(key: u64) -> Self {
        Self { key, first_id: Arc::default() }
    }

    pub fn key(&self) -> u64 {
        self.key
    }

    pub fn place_at(&self, first_id: AuditId) {
        self.first_id.get_or_init(|| first_id);
    }
}

impl PartialEq for Commit {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Commit {}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Logged {
    /// No other writer was at work, so its id was known when it was signed.
    At(AuditId),
    /// By its place in the commit, from 0.
    InCommit(Commit, u64),
}

impl Default for Logged {
    /// Before the first entry.
    fn default() -> Self {
        Self::At(0)
    }
}

impl Logged {
    /// `None` until the store has said where the commit stands.
    pub fn id(&self) -> Option<AuditId> {
        match self {
            Self::At(id) => Some(*id),
            Self::InCommit(commit, index) => commit.first_id.get()?.checked_add(*index),
        }
    }

    /// This entry, and those that the same transaction writes after it.
    pub fn onwards(&self) -> impl Iterator<Item = Self> {
        (0..).map(|later| match self {
            Self::At(id) => Self::At(id + later),
            Self::InCommit(commit, index) => Self::InCommit(commit.clone(), index + later),
        })
    }

    /// What tells it from every other entry.
    pub(crate) fn key(&self) -> (Option<u64>, u64) {
        match self {
            Self::At(id) => (None, *id),
            Self::InCommit(commit, index) => (Some(commit.key), *index),
        }
    }
}
