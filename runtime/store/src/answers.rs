//! What was [read ahead](crate::read_ahead), and which of it a transaction's own changes have outdated.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
};

use writgate_core::{names::ProposalId, time::Timestamp};

use crate::sql::{Cell, Row, Statement};

/// The rows that an answer rests on, or that a change touches.
#[derive(Hash)]
pub(crate) enum Topic<'a> {
    AuditEnd,
    Proposal(ProposalId),
    IdempotencyKey(&'a str),
    /// A proposal's row in the agenda.
    Filing(ProposalId),
    Grant(ProposalId),
    LastRun(&'a str),
    Touch(u32),
    Halt(&'a str),
    /// What an agent's refusals have stored.
    Refusals(&'a str),
    /// This and the next serve only counts, to which the transaction's own additions are added.
    Bucket(&'a str),
    Agenda,
    /// This and the next serve only answers that are empty, which no deletion can change.
    Fingerprint(&'a str),
    Holds(&'a str),
}

#[derive(Default)]
pub(crate) struct ReadAhead {
    /// While this is set, reads are only noted here, and find nothing.
    pub(crate) wanted: Option<HashSet<Statement>>,
    /// Each with the count of changes when it was read.
    answers: HashMap<Statement, (u64, Vec<Row>)>,
    /// By each topic's hash, the count of changes when it last changed.
    changed: HashMap<u64, u64>,
    changes: u64,
    hasher: RandomState,
    /// By each topic's hash, how much was added to it since the jobs' reads.
    added: HashMap<u64, u64>,
    /// When the jobs' reads were made.
    pub(crate) made_at: Timestamp,
    /// All that was read for the jobs has been forgotten since.
    pub(crate) is_forgotten: bool,
    /// The tests' builds hold answers against the database, so that a change with a wrong topic fails them.
    pub(crate) is_checked: bool,
}

fn statement(sql: &'static str, params: &[Cell]) -> Statement {
    (sql, params.iter().map(Cell::to_static).collect())
}

impl ReadAhead {
    pub(crate) fn is_noting(&self) -> bool {
        self.wanted.is_some()
    }

    pub(crate) fn forget_all(&mut self) {
        self.answers.clear();
        self.changed.clear();
        self.is_forgotten = true;
    }

    /// Before the reads for some jobs. Their counts will include all that was added so far.
    pub(crate) fn begin(&mut self, now: Timestamp) {
        self.forget_all();
        self.added.clear();
        (self.made_at, self.is_forgotten) = (now, false);
    }

    pub(crate) fn forget(&mut self, topics: &[Topic]) {
        if !self.answers.is_empty() {
            self.changes += 1;
            self.changed.extend(topics.iter().map(|it| (self.hasher.hash_one(it), self.changes)));
        }
    }

    pub(crate) fn add(&mut self, topic: Topic, amount: u64) {
        if !self.answers.is_empty() {
            let added = self.added.entry(self.hasher.hash_one(topic)).or_default();
            *added = added.saturating_add(amount);
        }
    }

    pub(crate) fn added_to(&self, topic: Topic) -> u64 {
        self.added.get(&self.hasher.hash_one(topic)).copied().unwrap_or(0)
    }

    pub(crate) fn keep(&mut self, answers: impl Iterator<Item = (Statement, Vec<Row>)>) {
        self.answers.extend(answers.map(|(statement, rows)| (statement, (self.changes, rows))));
    }

    /// For a change whose effect on an answer is certain.
    pub(crate) fn learn(&mut self, sql: &'static str, params: &[Cell], rows: Vec<Row>) {
        self.answers.insert(statement(sql, params), (self.changes, rows));
    }

    pub(crate) fn answer(
        &mut self,
        topics: &[Topic],
        sql: &'static str,
        params: &[Cell],
    ) -> Option<Vec<Row>> {
        if let Some(wanted) = &mut self.wanted {
            wanted.insert(statement(sql, params));
            return None;
        } else if self.answers.is_empty() {
            return None;
        }
        let (read_at, rows) = self.answers.get(&statement(sql, params))?;
        let mut changes =
            topics.iter().filter_map(|it| self.changed.get(&self.hasher.hash_one(it)));
        changes.all(|changed_at| changed_at <= read_at).then(|| rows.clone())
    }
}
