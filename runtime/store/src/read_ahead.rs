//! Lets the jobs of one transaction share their round trips to a database that is not local.
//!
//! Each job names the steps that it will take. All that those read is asked for at once, and the jobs
//! then run one after the other as ever, with those answers.
//!
//! Invariant (P3, P5): an answer is used only while it is what the database would say. It lasts for
//! one transaction, in which nobody else writes, and only until that changes one of its topics. A
//! change that names no topics ends all answers.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
};

use writgate_core::{
    grant::GrantId,
    names::ProposalId,
    proposal::{Kind, Proposal, Stage},
};

use crate::{
    Result, Tx, View,
    sql::{Cell, Row, Statement},
};

/// What a job is about to do with a proposal. A wrong guess costs only time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Admit,
    Decide,
    Spend,
    /// The check of the stops before a write.
    Send,
    /// Any other save.
    Record,
}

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
    /// This and the next serve only answers that are empty, which no deletion can change.
    Fingerprint(&'a str),
    Holds(&'a str),
}

#[derive(Default)]
pub(crate) struct ReadAhead {
    /// While this is set, reads are only noted here, and find nothing.
    wanted: Option<HashSet<Statement>>,
    /// Each with the count of changes when it was read.
    answers: HashMap<Statement, (u64, Vec<Row>)>,
    /// By each topic's hash, the count of changes when it last changed.
    changed: HashMap<u64, u64>,
    changes: u64,
    hasher: RandomState,
    /// How often the agenda was written since the jobs' reads.
    pub(crate) filings: u32,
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
    }

    pub(crate) fn forget(&mut self, topics: &[Topic]) {
        if !self.answers.is_empty() {
            self.changes += 1;
            self.changed.extend(topics.iter().map(|it| (self.hasher.hash_one(it), self.changes)));
        }
    }

    /// For a change whose effect on an answer is certain.
    pub(crate) fn learn(&mut self, sql: &'static str, params: &[Cell], rows: Vec<Row>) {
        self.answers.insert(statement(sql, params), (self.changes, rows));
    }

    fn answer(&mut self, topics: &[Topic], sql: &'static str, params: &[Cell]) -> Option<Vec<Row>> {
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

impl View<'_> {
    pub fn read_ahead(&mut self, proposals: &[Proposal], step: Step) -> Result<()> {
        self.fetch(|view| proposals.iter().try_for_each(|each| view.note_reads(each, step)))
    }

    pub fn load_ahead(&mut self, ids: &[ProposalId]) -> Result<()> {
        self.fetch(|view| {
            for id in ids {
                view.load(*id)?;
                view.is_known_unclaimed(*id)?;
                view.pauses()?;
            }
            Ok(())
        })
    }

    /// Asks at once for all that `reads` would read.
    fn fetch(&mut self, reads: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if !self.connection().has_round_trips() {
            return Ok(());
        }
        self.ahead.wanted = Some(HashSet::new());
        let noted = reads(self);
        let wanted = Vec::from_iter(self.ahead.wanted.take().into_iter().flatten());
        noted?;
        let (answers, read_at) = (self.connection().query_all(&wanted)?, self.ahead.changes);
        self.ahead
            .answers
            .extend(wanted.into_iter().zip(answers.into_iter().map(|it| (read_at, it))));
        Ok(())
    }

    /// The reads of the step on its usual way, where each finds nothing.
    fn note_reads(&mut self, proposal: &Proposal, step: Step) -> Result<()> {
        let (id, record, agent) = (proposal.id(), proposal.record(), &proposal.intent().agent.name);
        if step != Step::Send {
            self.revision_of(id)?;
        }
        if step != Step::Record && record.kind != Kind::Read {
            self.pauses()?;
        }
        if matches!(step, Step::Decide | Step::Spend | Step::Send) {
            self.is_superseded(proposal)?;
        }
        if matches!(step, Step::Admit | Step::Decide) {
            for target in proposal.intent().targets() {
                self.latest_holder(&target, id)?;
            }
        }
        match step {
            Step::Admit => {
                self.has_runs(agent, record.kind, 0)?;
                match &record.request.idempotency_key {
                    Some(key) => self.find_by_key(agent, key).map(drop),
                    None => {
                        let as_sent = record.as_sent.unwrap_or(record.fingerprint);
                        self.is_known_to_be_new([record.fingerprint, as_sent]).map(drop)
                    }
                }
            }
            Step::Decide => self.last_runs(proposal).map(drop),
            Step::Spend => {
                let is_granted = matches!(proposal.stage(), Stage::Approved { .. });
                self.known_grant(GrantId {
                    proposal: id,
                    round: record.round + u32::from(!is_granted),
                })?;
                self.touched_since(proposal, 0)?;
                self.must_wait(proposal).map(drop)
            }
            Step::Send => self.is_leased_to(id, "").map(drop),
            Step::Record => self.has_writes_in_line(proposal).map(drop),
        }
    }

    /// The answer that was read ahead, if it still holds.
    pub(crate) fn known(
        &mut self,
        topics: &[Topic],
        sql: &'static str,
        params: &[Cell],
    ) -> Result<Option<Vec<Row>>> {
        let known = self.ahead.answer(topics, sql, params);
        known.map(|rows| self.checked(rows, sql, params)).transpose()
    }

    pub(crate) fn is_known_empty(
        &mut self,
        topics: &[Topic],
        sql: &'static str,
        params: &[Cell],
    ) -> Result<bool> {
        let empty = self.ahead.answer(topics, sql, params).filter(Vec::is_empty);
        Ok(empty.map(|rows| self.checked(rows, sql, params)).transpose()?.is_some())
    }

    /// A count of the agenda's rows that was read ahead, plus all that can have joined them since.
    pub(crate) fn known_at_most(&mut self, sql: &'static str, params: &[Cell]) -> Option<u32> {
        let count: u32 = self.ahead.answer(&[], sql, params)?.first_mut()?.number().ok()?;
        Some(count.saturating_add(self.ahead.filings))
    }

    pub(crate) fn rows_on(
        &mut self,
        topics: &[Topic],
        sql: &'static str,
        params: &[Cell],
    ) -> Result<Vec<Row>> {
        self.known(topics, sql, params)?.map_or_else(|| self.query(sql, params), Ok)
    }

    pub(crate) fn row_on<T>(
        &mut self,
        topics: &[Topic],
        sql: &'static str,
        params: &[Cell],
        read: impl FnOnce(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.rows_on(topics, sql, params)?.first_mut().map(read).transpose()
    }

    /// The tests' builds hold each answer against the database, so that a change with a wrong topic fails them.
    fn checked(&mut self, rows: Vec<Row>, sql: &str, params: &[Cell]) -> Result<Vec<Row>> {
        if cfg!(feature = "faults") && self.query(sql, params)? != rows {
            return Err(crate::StoreError::Unavailable(format!(
                "what was read ahead is outdated: {sql}"
            )));
        }
        Ok(rows)
    }
}

impl Tx<'_> {
    /// Before the jobs run.
    pub(crate) fn read_for_jobs<'a>(
        &mut self,
        mut steps: impl Iterator<Item = (&'a Proposal, Step)>,
    ) -> Result<()> {
        let needs_head = self.audit_head.is_none();
        self.ahead.forget_all();
        self.ahead.filings = 0;
        self.fetch(|view| {
            needs_head.then(|| view.audit_end()).transpose()?;
            steps.try_for_each(|(proposal, step)| view.note_reads(proposal, step))
        })
    }
}
