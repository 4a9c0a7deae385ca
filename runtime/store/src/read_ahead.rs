//! Lets the jobs of one transaction share their round trips to a database that is not local.
//!
//! Each job names the steps that it will take. All that those read is asked for at once, and the jobs
//! then run one after the other as ever, with those answers.
//!
//! Invariant (P3, P5): an answer is used only while it is what the database would say. It lasts for
//! one transaction, which has locked what it rests on, and only until that changes one of its topics.
//! A change that names no topics ends all answers, and those of the later jobs are then asked for anew.
//! The pauses and the log's end are under no lock: a job may as well have come before another's
//! change to those.

use std::{collections::HashSet, time::Duration};

use writgate_core::{
    grant::GrantId,
    lifecycle::Queue,
    names::ProposalId,
    proposal::{Kind, Proposal, Stage},
};

use crate::{
    Result, Tx, View,
    answers::Topic,
    locks::taking,
    sql::{Cell, Row, Statement},
    tx::Key,
};

/// What a job is about to do with a proposal. A wrong guess costs only time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Admit,
    /// An executor takes on its inspection.
    Claim,
    Decide,
    Spend,
    /// The check of the stops before a write.
    Send,
    /// Any other save.
    Record,
}

impl View<'_> {
    pub fn load_ahead(&mut self, ids: &[ProposalId]) -> Result<()> {
        self.load_ahead_after(None, ids).map(drop)
    }

    /// `first` shares the round trip, and its rows are given.
    pub(crate) fn load_ahead_after(
        &mut self,
        first: Option<Statement>,
        ids: &[ProposalId],
    ) -> Result<Vec<Row>> {
        self.fetch(first, |view| {
            view.pauses()?;
            ids.iter().try_for_each(|id| view.load(*id).map(drop))
        })
    }

    pub fn read_work_ahead(&mut self, node: &str) -> Result<()> {
        self.fetch_all(|view| {
            view.runnable()?;
            view.inspections_for(node)?;
            view.halts_in([Queue::Approved, Queue::Running])?;
            view.halts_in([Queue::Inspecting; 2]).map(drop)
        })
    }

    pub(crate) fn fetch_all(&mut self, reads: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.fetch(None, reads).map(drop)
    }

    /// Asks at once for all that `reads` would read. `first` runs before that, and its rows are given.
    fn fetch(
        &mut self,
        first: Option<Statement>,
        reads: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Vec<Row>> {
        if !self.connection().has_round_trips() {
            return Ok(Vec::new());
        }
        self.ahead.wanted = Some(HashSet::new());
        let (noted, has_first) = (reads(self), first.is_some());
        let wanted = self.ahead.wanted.take().into_iter().flatten();
        let asked = Vec::from_iter(first.into_iter().chain(wanted));
        noted?;
        let answers = self.connection().query_all(&asked)?;
        let mut answers = asked.into_iter().zip(answers);
        let of_first = has_first.then(|| answers.next()).flatten().map(|(_, rows)| rows);
        self.ahead.keep(answers);
        Ok(of_first.unwrap_or_default())
    }

    /// The reads of the step on its usual way, where each finds nothing.
    pub(crate) fn note_reads(&mut self, proposal: &Proposal, step: Step) -> Result<()> {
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
                self.refusal_bytes(agent)?;
                match &record.request.idempotency_key {
                    Some(key) => self.find_by_key(agent, key).map(drop),
                    None => {
                        let as_sent = record.as_sent.unwrap_or(record.fingerprint);
                        self.is_known_to_be_new([record.fingerprint, as_sent]).map(drop)
                    }
                }
            }
            Step::Claim => self.is_known_unclaimed(id).map(drop),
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
        known.map(|rows| self.checked(rows, topics, sql, params)).transpose()
    }

    pub(crate) fn is_known_empty(
        &mut self,
        topics: &[Topic],
        sql: &'static str,
        params: &[Cell],
    ) -> Result<bool> {
        let empty = self.ahead.answer(topics, sql, params).filter(Vec::is_empty);
        Ok(empty.map(|rows| self.checked(rows, topics, sql, params)).transpose()?.is_some())
    }

    /// A count that was read ahead, plus all that can have joined it since.
    pub(crate) fn known_at_most(
        &mut self,
        topic: Topic,
        sql: &'static str,
        params: &[Cell],
    ) -> Option<u64> {
        let count: u64 = self.ahead.answer(&[], sql, params)?.first_mut()?.number().ok()?;
        Some(count.saturating_add(self.ahead.added_to(topic)))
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

    fn checked(
        &mut self,
        rows: Vec<Row>,
        topics: &[Topic],
        sql: &str,
        params: &[Cell],
    ) -> Result<Vec<Row>> {
        let is_locked =
            !matches!(topics, [] | [Topic::AuditEnd | Topic::Touch(_) | Topic::Refusals(_)]);
        if self.ahead.is_checked && is_locked && self.query(sql, params)? != rows {
            let why = format!("what was read ahead is outdated: {sql}");
            return Err(crate::StoreError::Unavailable(why));
        }
        Ok(rows)
    }
}

/// What one job has said that it will read.
pub(crate) struct Reads {
    /// The proposal that the job may save, and what it will do with it, as far as that is known.
    pub(crate) steps: Option<(Proposal, &'static [Step])>,
    /// The buckets that it will count, each with its window.
    pub(crate) quotas: Vec<(String, Duration)>,
}

impl Reads {
    pub(crate) const NONE: Self = Self { steps: None, quotas: Vec::new() };

    fn note(&self, view: &mut View) -> Result<()> {
        if let Some((proposal, steps)) = &self.steps {
            steps.iter().try_for_each(|step| view.note_reads(proposal, *step))?;
        }
        let mut quotas = self.quotas.iter();
        quotas.try_for_each(|(bucket, window)| view.used_at_most(bucket, *window).map(drop))
    }
}

impl Tx<'_> {
    /// The first round trip of a shared transaction: it takes the locks that it can have, and then reads.
    pub(crate) fn lock_and_read_for<'a>(
        &mut self,
        (keys, may_wait): (Vec<Key>, bool),
        mut jobs: impl Iterator<Item = &'a Reads>,
    ) -> Result<()> {
        let now = self.now;
        self.ahead.begin(now);
        let missed = self.fetch(Some(taking(keys.clone(), may_wait)), |view| {
            view.audit_end()?;
            jobs.try_for_each(|reads| reads.note(view))
        })?;
        self.note_taken(keys, missed)
    }

    /// For later jobs, which have their locks already.
    pub(crate) fn read_again_for<'a>(
        &mut self,
        mut jobs: impl Iterator<Item = &'a Reads>,
    ) -> Result<()> {
        let now = self.now;
        self.ahead.begin(now);
        self.fetch_all(|view| jobs.try_for_each(|reads| reads.note(view)))
    }
}
