//! Keeps what an agent's refusals, denials and duplicates store within `refusal_bytes_per_hour`.
//!
//! Three quarters of the budget are for whole records, and an eighth for records with hashes in
//! place of long texts. From there on attempts are only counted. Whether a write will be denied
//! shows only after its target was read, so the last part lets in a write now and then: an agent
//! that has mended its ways gets back to work without waiting for the hour to pass.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;
use writgate_core::{
    audit::{Entry, Event, Logged, Subject},
    code::Code,
    keys::Role,
    lifecycle::ENTRY_BYTES,
    names::AgentName,
    proposal::{Kind, Proposal, Stage},
    time::Period,
};
use writgate_store::{RefusalBytes, Result, Snapshot, Storage, Transaction, Turn};

use crate::{Cause, Config, Gate, Refusal};

const HOUR: Duration = Duration::from_secs(3600);
/// The counts are stored this often, and when the gate stops.
const COUNT_FOR: Duration = Duration::from_secs(60);
/// How long the store is not asked again about an agent that had no refusal.
const TRUSTED_FOR: Duration = Duration::from_millis(20);
/// The bytes that a denied write stores beside its texts, and how many copies of its params.
const DENIAL_BYTES: usize = 4096;
const COPIES_OF_PARAMS: usize = 4;

#[derive(Default)]
pub(super) struct Disk {
    last_usage: Mutex<HashMap<AgentName, LastUsage>>,
    counted: Mutex<Counted>,
}

/// What the store last said of an agent's refusal budget. It is kept only to save queries.
#[derive(Clone, Copy)]
enum LastUsage {
    NoRefusals(Instant),
    WithinBudget,
    PastBudget,
}

#[derive(Default)]
struct Counted {
    /// For each agent, how many attempts had each code.
    attempts: BTreeMap<AgentName, BTreeMap<String, u64>>,
    stored_at: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Recording {
    Whole,
    Hashed,
    Counted,
}

fn is_write(proposal: &Proposal) -> bool {
    !matches!(proposal.record().kind, Kind::Read | Kind::Halt)
}

impl Disk {
    pub(super) fn was_past_budget(&self, agent: &AgentName) -> bool {
        matches!(self.last_usage.lock().get(agent), Some(LastUsage::PastBudget))
    }
}

impl<S: Storage, C: Config> Gate<S, C> {
    fn recording(
        &self,
        view: &mut dyn Snapshot,
        agent: &AgentName,
    ) -> Result<(Recording, RefusalBytes)> {
        let (used, eighth) = (view.refusal_bytes(agent)?, self.refusal_budget() / 8);
        let (recording, seen) = match used.stored {
            0 => (Recording::Whole, LastUsage::NoRefusals(Instant::now())),
            bytes if bytes < 6 * eighth => (Recording::Whole, LastUsage::WithinBudget),
            bytes if bytes < 7 * eighth => (Recording::Hashed, LastUsage::WithinBudget),
            _ => (Recording::Counted, LastUsage::PastBudget),
        };
        self.budgets.disk.last_usage.lock().insert(agent.clone(), seen);
        Ok((recording, used))
    }

    fn refusal_budget(&self) -> u64 {
        self.setup.load().caps().refusal_bytes_per_hour
    }

    fn last_usage(&self, agent: &AgentName) -> Option<LastUsage> {
        self.budgets.disk.last_usage.lock().get(agent).copied()
    }

    /// Stores the entry of a refusal or a duplicate. `None` where it is only counted.
    pub(crate) fn record_attempt(
        &self,
        tx: &mut dyn Transaction,
        agent: &AgentName,
        mut entry: Entry,
    ) -> Result<Option<Logged>> {
        match self.recording(tx, agent)?.0 {
            Recording::Whole => {}
            Recording::Hashed => entry.cut_texts(),
            Recording::Counted => {
                self.count(
                    agent,
                    entry.subject.code.as_ref().map_or(entry.event.as_str(), Code::as_str),
                );
                return Ok(None);
            }
        }
        let texts = (&entry.subject.actor, &entry.subject.action, &entry.detail);
        tx.count_refusal(agent, ENTRY_BYTES + serde_json::to_vec(&texts)?.len())?;
        tx.audit(&entry).map(Some)
    }

    /// Refuses a new write if the agent's budget could not pay for storing its denial.
    pub(crate) fn check_denial_budget(
        &self,
        view: &mut dyn Snapshot,
        new: &Proposal,
    ) -> Result<Result<(), Refusal>> {
        let agent = &new.intent().agent.name;
        let is_clean =
            |seen| matches!(seen, LastUsage::NoRefusals(at) if at.elapsed() < TRUSTED_FOR);
        if !is_write(new) || self.last_usage(agent).is_some_and(is_clean) {
            return Ok(Ok(()));
        }
        let (Recording::Counted, used) = self.recording(view, agent)? else { return Ok(Ok(())) };
        // Without facts and plan, so that the answer is the same before a read and after it.
        let bytes = DENIAL_BYTES
            + COPIES_OF_PARAMS * serde_json::to_vec(&new.intent().params)?.len()
            + 2 * serde_json::to_vec(&new.record().request)?.len();
        let writes = 1 + view.undecided_writes_since(agent, used.write_denied_at)?;
        // A tenth and not an eighth, which leaves room for the counts.
        let part_of_hour = bytes as f64 * f64::from(writes) / (self.refusal_budget() as f64 / 10.0);
        let paid_at = used.write_denied_at + HOUR.mul_f64(part_of_hour.min(1.0));
        let left = paid_at.since(view.now());
        if left.is_zero() {
            return Ok(Ok(()));
        }
        let left = Period(Duration::from_secs(left.as_secs() + 1));
        let message = format!(
            "{} A write of yours was denied lately, so this one can be taken in {left}.",
            self.explanation()
        );
        let refusal = Refusal::new(Cause::Busy, Code::TooManyRefusals, message);
        Ok(Err(Refusal { retry_after: Some(left.0), ..refusal }))
    }

    /// A batch that is denied stores all its steps, so none is taken once attempts are no longer stored whole.
    pub(crate) fn check_batch_budget(
        &self,
        view: &mut dyn Snapshot,
        agent: &AgentName,
    ) -> Result<Result<(), Refusal>> {
        if self.recording(view, agent)?.0 == Recording::Whole {
            return Ok(Ok(()));
        }
        let message = format!(
            "{} Until the hour frees some, only single proposals are taken.",
            self.explanation()
        );
        Ok(Err(Refusal::new(Cause::Busy, Code::TooManyRefusals, message)))
    }

    /// Cuts the texts of a new proposal that was denied at once, as far as the budget asks. `Err`
    /// where it is only counted.
    pub(crate) fn trim_denial_to_budget(
        &self,
        view: &mut dyn Snapshot,
        new: &mut Proposal,
    ) -> Result<Result<(), Refusal>> {
        if !matches!(new.stage(), Stage::Denied(_)) {
            return Ok(Ok(()));
        }
        let agent = new.intent().agent.name.clone();
        match self.recording(view, &agent)?.0 {
            Recording::Whole => {
                self.budgets.disk.last_usage.lock().insert(agent, LastUsage::WithinBudget);
            }
            Recording::Counted => {
                self.count(&agent, new.code().as_str());
                return Ok(Err(self.too_many_refusals(&new.code(), &new.message())));
            }
            Recording::Hashed => new.cut_texts(),
        }
        Ok(Ok(()))
    }

    /// What the agent is told in place of a refusal that was only counted.
    pub(crate) fn refusal_past_budget(&self, refusal: Refusal) -> Refusal {
        if refusal.code == Code::TooManyRefusals {
            return refusal;
        }
        let told = self.too_many_refusals(&refusal.code, &refusal.message);
        Refusal { fields: refusal.fields, ..told }
    }

    fn too_many_refusals(&self, code: &Code, why: &str) -> Refusal {
        let message = format!("{} This one is refused too (`{code}`): {why}", self.explanation());
        Refusal::new(Cause::Busy, Code::TooManyRefusals, message)
    }

    fn explanation(&self) -> String {
        format!(
            "Your refused, denied and repeated attempts have used up their {} bytes for the hour \
             (`refusal_bytes_per_hour`). Stop repeating what is refused.",
            self.refusal_budget()
        )
    }

    fn count(&self, agent: &AgentName, code: &str) {
        let mut counted = self.budgets.disk.counted.lock();
        *counted.attempts.entry(agent.clone()).or_default().entry(code.into()).or_default() += 1;
    }

    /// Stores one entry for each agent's attempts that were only counted, if it is time to.
    pub(crate) async fn audit_counted(&self, is_stopping: bool) -> Result<()> {
        let attempts = {
            let mut counted = self.budgets.disk.counted.lock();
            let is_early = counted.stored_at.is_some_and(|at| at.elapsed() < COUNT_FOR);
            if counted.attempts.is_empty() || is_early && !is_stopping {
                return Ok(());
            }
            counted.stored_at = Some(Instant::now());
            std::mem::take(&mut counted.attempts)
        };
        let entries: Vec<_> = attempts.iter().map(|(agent, codes)| summary(agent, codes)).collect();
        let audit = move |tx: &mut dyn Transaction| {
            entries.iter().try_for_each(|each| tx.audit(each).map(drop))
        };
        let audited = self.store.transact(Turn::ROUTINE, audit).await;
        for (agent, codes) in attempts {
            if audited.is_ok() {
                let count: u64 = codes.values().sum();
                tracing::warn!(%agent, count, code = Code::TooManyRefusals.as_str(), "attempts were only counted");
                continue;
            }
            let mut counted = self.budgets.disk.counted.lock();
            let kept = counted.attempts.entry(agent).or_default();
            codes.into_iter().for_each(|(code, count)| *kept.entry(code).or_default() += count);
        }
        audited
    }
}

fn summary(agent: &AgentName, codes: &BTreeMap<String, u64>) -> Entry {
    let (agent, code) = (Some(agent.clone()), Some(Code::TooManyRefusals));
    let entry =
        Entry::new(Role::Gate, Event::Refused, Subject { agent, code, ..Subject::default() });
    entry.with("count", codes.values().sum::<u64>()).with("codes", codes)
}
