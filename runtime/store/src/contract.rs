//! All that the lifecycle's drivers may ask of a store. The SQL stores and the simulator's keep it.
//!
//! Each operation of a transaction [locks](crate::Lock) what it reads and changes, unless the
//! transaction has the store to itself. So what it has checked stays as it is until the commit. The
//! exceptions are `load`, which a save checks by the revision, the agenda's lists, which only say
//! where to look, and the pauses, which a run reads again before each write.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use writgate_core::{
    audit::{AuditId, Entry, Logged},
    batch::{Batch, MAX_STEPS},
    digest::Digest,
    grant::{GrantId, Ledger},
    intent::IntentContent,
    keys::{Keyring, Role},
    lifecycle::{
        Queue,
        gate::{Conditions, Permitted, batch},
    },
    limits::{Charge, Quota},
    names::{ActionName, AgentName, BatchId, ProposalId},
    pause::{Pause, PauseScope},
    proposal::{Kind, Proposal},
    ruling::Escalation,
    time::Timestamp,
    value::Failure,
};

use crate::{
    About, Clock, Halt, OpenBatch, RefusalBytes, Reread, Result, StoreError, Turn, Tx, View,
    Wakers, Wanted, WorkItem,
};

/// How a read gets its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    /// A few rows, by key.
    Quick,
    /// The same, but not behind other reads (P9).
    Urgent,
    /// It may take a while.
    Long,
}

impl Read {
    /// A halt does not queue (P9).
    pub fn on_way_of(proposal: &Proposal) -> Self {
        if proposal.record().kind == Kind::Halt { Self::Urgent } else { Self::Quick }
    }
}

/// One process's handle on a store. It is also the drivers' only source of time and randomness.
pub trait Storage: Clone + Send + Sync + 'static {
    fn clock(&self) -> &Clock;

    fn now(&self) -> Timestamp {
        self.clock()()
    }

    fn keys(&self) -> Arc<Keyring>;

    /// Ids sort in the order in which this process made them.
    fn new_id(&self) -> Result<ProposalId>;

    /// An audit id that is known to be committed. It orders events across nodes without a clock.
    fn last_audit_id(&self) -> AuditId;

    fn wakers(&self) -> &Arc<Wakers>;

    /// Runs `job` in a transaction, and answers once that is on disk. Once polled, the job runs even
    /// if the caller stops waiting. It must fail before its first change or not at all, short of a
    /// fault of the store: a later failure rolls back the other jobs of its transaction too.
    fn transact<T: Send + 'static>(
        &self,
        turn: Turn,
        job: impl FnOnce(&mut dyn Transaction) -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> + Send;

    /// Runs `job` on one fresh snapshot.
    fn query<T: Send + 'static>(
        &self,
        read: Read,
        job: impl FnOnce(&mut dyn Snapshot) -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> + Send;

    /// Like [`Self::query`], for one of the reads that each proposal makes. Several may share a round
    /// trip, and each statement is fresh but may have a snapshot of its own.
    fn query_about<T: Send + 'static>(
        &self,
        read: Read,
        _: impl FnOnce() -> About + Send,
        job: impl FnOnce(&mut dyn Snapshot) -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> + Send {
        self.query(read, job)
    }

    /// Whether no other node is likely to take up what [`Self::claim`] has just given.
    fn has_claims(&self) -> bool;

    /// Gives `job` those that no other node is about to take up, so that it can load them and read the
    /// pauses. Its reads need not be of one snapshot. A claim only saves work.
    fn claim<T: Send + 'static>(
        &self,
        node: &str,
        wanted: Vec<Wanted>,
        job: impl FnOnce(&mut dyn Snapshot, Vec<ProposalId>) -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> + Send;
}

/// Declares a trait, and implements it for the SQL stores by their methods of the same names.
macro_rules! operations {
    (
        $(#[$about:meta])* $name:ident $(: [$($bounds:tt)*])?, in $home:ident for $types:tt;
        $($(#[$doc:meta])* fn $method:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty;)*
    ) => {
        $(#[$about])*
        pub trait $name $(: $($bounds)*)? {
            $($(#[$doc])* fn $method(&mut self, $($argument: $type),*) -> Result<$result>;)*
        }
        operations!(@for $name, $types, {
            $(fn $method(&mut self, $($argument: $type),*) -> Result<$result> {
                $home::$method(self, $($argument),*)
            })*
        });
    };
    (@for $name:ident, [$($type:ident),*], $methods:tt) => { $(impl $name for $type<'_> $methods)* };
}

/// The time and the keys of one job.
pub trait JobContext {
    fn now(&self) -> Timestamp;
    fn keys(&self) -> &Keyring;
}

macro_rules! job_context {
    ($($type:ident),*) => {$(
        impl JobContext for $type<'_> {
            fn now(&self) -> Timestamp {
                View::now(self)
            }

            fn keys(&self) -> &Keyring {
                View::keys(self)
            }
        }
    )*};
}
job_context!(View, Tx);

operations! {
    /// One consistent state of the store. The agenda's lists only say where to look: whoever acts
    /// loads the proposal, and believes that (P7).
    Snapshot: [JobContext], in View for [View, Tx];

    /// These two change no answer. They let the calls that follow share their round trips.
    fn load_ahead(ids: &[ProposalId]) -> ();
    /// For an executor's look at the agenda.
    fn read_work_ahead(node: &str) -> ();

    /// Authenticated. Fails with [`StoreError::Untrusted`] for one that is not what a role signed.
    fn load(id: ProposalId) -> Option<Proposal>;
    /// The proposal that has the agent's idempotency key.
    fn find_by_key(agent: &str, key: &str) -> Option<Proposal>;
    /// The executed proposals that reverse the write, or a part of it, oldest first.
    fn executed_undos(write: ProposalId) -> Vec<Proposal>;
    /// Whether nobody has saved the proposal since it was loaded or saved here.
    fn is_current(proposal: &Proposal) -> bool;
    /// The reasons given each time that its intent was put before people. `None` where the audit log
    /// no longer has all of the proposal's entries.
    fn reasons_shown(proposal: &Proposal) -> Option<Vec<Vec<Escalation>>>;

    /// Why the intent's writes may not leave now, if a pause covers them.
    fn pause_refusal(intent: &IntentContent) -> Option<Failure>;
    /// Whether a halt was granted for one of its targets after it was proposed.
    fn is_superseded(proposal: &Proposal) -> bool;
    /// Whether the node still has the run: nobody has taken it for crashed.
    fn is_leased_to(id: ProposalId, node: &str) -> bool;

    /// Whether another proposal runs on one of its targets, or is ahead of it in line for one. So
    /// is a recent one of the same agent and action whose targets are not known yet.
    fn must_wait(proposal: &Proposal) -> bool;
    /// Whether a run may have written to one of its targets after that entry was committed.
    fn touched_since(proposal: &Proposal, audit_id: AuditId) -> bool;
    /// The proposal that last began a run on each of its targets, for those that had one.
    fn last_runs(proposal: &Proposal) -> Vec<ProposalId>;
    /// The other proposals whose writes can still land on one of its targets, oldest first.
    fn writes_in_doubt(proposal: &Proposal) -> Vec<Proposal>;

    /// Whether so many of the agent's proposals are planning, approved or running: its reads if
    /// `kind` is a read, and else its writes.
    fn has_runs(agent: &str, kind: Kind, at_least: u32) -> bool;
    fn pending_of(agent: &str) -> u32;
    fn refusal_bytes(agent: &AgentName) -> RefusalBytes;
    /// How many of the writes that the agent has proposed since then can still be denied.
    fn undecided_writes_since(agent: &AgentName, since: Timestamp) -> u32;

    /// Some of the queue's proposals that were due by then, longest overdue first.
    fn overdue(queue: Queue, by: Timestamp) -> Vec<WorkItem>;
    fn is_overdue(id: ProposalId, queue: Queue, by: Timestamp) -> bool;
    /// All of the queue's proposals, oldest first.
    fn all_in(queue: Queue) -> Vec<WorkItem>;
    /// The queue's proposals that nobody has claimed. Here and in the next two, halts come first,
    /// and then the oldest.
    fn unclaimed(queue: Queue) -> Vec<WorkItem>;
    /// The inspections that the node could claim.
    fn inspections_for(node: &str) -> Vec<WorkItem>;
    /// The approved proposals whose targets are free.
    fn runnable() -> Vec<WorkItem>;
    /// The batches that have unfinished steps, but for those that wait whole for people.
    fn open_batches() -> Vec<OpenBatch>;
    /// The halts in these queues: those that a node has claimed first, and then the oldest.
    fn halts_in(queues: [Queue; 2]) -> Vec<Halt>;
    /// At most `max` halts with this fingerprint: those that do not run first, and then the newest.
    fn equal_halts(fingerprint: Digest, max: usize) -> Vec<ProposalId>;
    /// Some runs whose lease has ended and some rereads that are due, for each agent and action.
    /// Longest overdue first.
    fn due_rereads() -> Vec<Reread>;
    /// The actions of which a new proposal is using its target now, on any node.
    fn actions_at_work() -> Vec<ActionName>;
    /// Some approved writes whose grants expire by then, and which stand behind `kept` of their own
    /// agent's and ahead of another's.
    fn crowding_writes(expiring_by: Timestamp, kept: u32) -> Vec<ProposalId>;
    /// The agent's proposals of the same action since then that have not begun to run.
    fn waiting_like(proposal: &Proposal, since: Timestamp) -> Vec<ProposalId>;
    /// The proposals that are not final, and bear a signature of one of these keys.
    fn unfinished_signed_with(key_ids: &[String]) -> Vec<ProposalId>;
}

operations! {
    /// Reads and changes the store, with no other writer at work on the same things. As a [`Ledger`], it spends grants.
    Transaction: [Snapshot + Ledger<Error = StoreError>], in Tx for [Tx];

    /// Admit: the latest proposal that still answers for a request with one of these fingerprints.
    /// A state that was asked for no longer does once a later proposal may set the same target.
    fn find_duplicate(agent: &str, fingerprints: [Digest; 2]) -> Option<Proposal>;
    /// Admit: counts what a refusal or a duplicate stores against the agent's budget.
    fn count_refusal(agent: &AgentName, bytes: usize) -> ();

    /// Grant: whether the charge fits under `max`, with what its bucket was charged within `window`.
    fn quota(charge: &Charge, max: u64, window: Duration) -> Quota;
    /// Grant: makes the grant spendable, unless it was spent before, and counts the charges from now
    /// on. Retention keeps each at least until its time.
    fn record_grant(id: GrantId, charges: &[(Charge, Timestamp)]) -> ();
    /// Grant: the same for a step of a batch, which is counted before it has a grant.
    fn record_charges(id: ProposalId, charges: &[(Charge, Timestamp)]) -> ();
    /// Grant: under a `distinct` limit, whether the charge's item was counted within `window`.
    fn is_counted(charge: &Charge, window: Duration) -> bool;
    /// Grant: takes back all that the proposal was charged.
    fn return_charges(id: ProposalId) -> ();
    /// Grant: supersedes whatever was proposed for the halt's targets until now, and gives the
    /// unfinished among that, but for any that another writer has locked. They lose their locks, since no further write of theirs can leave.
    fn record_halt(halt: &Proposal) -> Vec<ProposalId>;

    /// Like `load`, but one that was tampered with is reported in the audit log and taken off the
    /// agenda, so that it holds nothing up. The gate ends one whose key was retired.
    fn load_to_act(id: ProposalId, role: Role) -> Option<Proposal>;
    /// Record: writes a proposal that has moved, with its audit entries and its `Filing`. Fails with
    /// [`StoreError::Conflict`], having changed nothing, unless it is current.
    fn save(proposal: &mut Proposal) -> ();
    /// Record: an entry that moves no proposal.
    fn audit(entry: &Entry) -> Logged;
    /// Makes the agenda agree with the proposal, whatever lease it held.
    fn refile(proposal: &Proposal) -> ();
    /// The same only if it is in another queue. Mostly another process has just moved it on, and that
    /// one's lease must stay.
    fn refile_if_misplaced(proposal: &Proposal) -> ();

    /// Reserves an inspection for the node, unless another has it. Reading twice does no harm, so
    /// the lease is not renewed.
    fn claim_inspection(id: ProposalId, node: &str, lease: Duration) -> bool;
    /// Puts an overdue proposal off until `lease`, and gives it to the node.
    fn take_over(id: ProposalId, queue: Queue, node: Option<&str>, lease: Timestamp) -> bool;
    fn renew_lease(id: ProposalId, node: &str, lease: Timestamp) -> ();
    /// Takes the fingerprint from a halt of which only the read-back is left.
    fn note_halt_sent(id: ProposalId) -> ();
    /// Says that an executor which writes, or one which only reads, is alive.
    fn beat(can_write: bool) -> ();
    /// Forgets some of the duplicates whose time is over, and says whether there may be more.
    fn tidy() -> bool;

    /// Where the scope is paused already, this is added to that pause.
    fn pause(scope: PauseScope, by: &str, reason: Option<String>, role: Role) -> Pause;
    /// Lifts the pause of exactly this scope, and says whether there was one.
    fn resume(scope: &PauseScope, by: &str, role: Role) -> bool;
}

impl dyn Transaction + '_ {
    /// `known` if nobody has saved it since, and else what `load_to_act` gives.
    pub fn refresh(
        &mut self,
        id: ProposalId,
        known: Option<Proposal>,
        role: Role,
    ) -> Result<Option<Proposal>> {
        match known {
            Some(known) if self.is_current(&known)? => Ok(Some(known)),
            _ => self.load_to_act(id, role),
        }
    }

    /// Grant: reads the halts and last runs of the proposal's targets, its limits' buckets, and if
    /// it may go to people, its agent's pending proposals.
    pub fn conditions(&mut self, proposal: &Proposal, permitted: &Permitted) -> Result<Conditions> {
        let quotas = permitted.charges().iter();
        let quotas = quotas.map(|(limit, charge)| self.quota(charge, limit.max, limit.window.0));
        let quotas: Vec<_> = quotas.collect::<Result<_>>()?;
        let (agent, kind) = (&proposal.intent().agent.name, proposal.record().kind);
        Ok(Conditions {
            is_halted: self.is_superseded(proposal)?,
            last_runs: if kind == Kind::Repeatable {
                self.last_runs(proposal)?
            } else {
                Vec::new()
            },
            pending: if permitted.may_escalate(&quotas) { self.pending_of(agent)? } else { 0 },
            quotas,
        })
    }

    /// Grant: the same for a batch, whose charges must fit all together.
    pub fn batch_conditions(
        &mut self,
        batch: &Batch,
        permitted: &batch::Permitted,
    ) -> Result<batch::Conditions> {
        let (mut steps, mut quotas) = (Vec::new(), Vec::new());
        for step in batch.steps() {
            let sets_a_state = step.record().kind == Kind::Repeatable;
            let last_runs = if sets_a_state { self.last_runs(step)? } else { Vec::new() };
            steps.push(batch::StepConditions { is_halted: self.is_superseded(step)?, last_runs });
        }
        for (limit, charges) in permitted.totals() {
            let (mut total, mut items) = (None::<Charge>, BTreeSet::new());
            for charge in charges {
                let is_new = match &charge.item {
                    Some(item) => items.insert(item) && !self.is_counted(charge, limit.window.0)?,
                    None => true,
                };
                if is_new {
                    let amount = total.map_or(0, |it| it.amount).saturating_add(charge.amount);
                    total = Some(Charge { bucket: charge.bucket.clone(), item: None, amount });
                }
            }
            let quota = total.map(|total| self.quota(&total, limit.max, limit.window.0));
            quotas.push(quota.transpose()?.unwrap_or(Quota::Enough));
        }
        let pending = self.pending_of(&batch.first().intent().agent.name)?;
        Ok(batch::Conditions { steps, quotas, pending })
    }

    pub fn load_batch(&mut self, id: BatchId) -> Result<Option<Batch>> {
        (self as &mut dyn Snapshot).load_batch(id)
    }
}

impl dyn Snapshot + '_ {
    /// `None` unless the store has all its steps.
    pub fn load_batch(&mut self, id: BatchId) -> Result<Option<Batch>> {
        let Some(first) = self.load(id.step(0))? else { return Ok(None) };
        let count = first.intent().batch.map_or(0, |place| place.steps.min(MAX_STEPS));
        let others = Vec::from_iter((1..count).map(|index| id.step(index)));
        self.load_ahead(&others)?;
        let mut steps = vec![first];
        for id in others {
            steps.extend(self.load(id)?);
        }
        Ok(Batch::of(steps))
    }

    /// `None` for one that is missing or cannot be trusted, which [`Transaction::load_to_act`] then reports.
    pub fn load_all(&mut self, ids: &[ProposalId]) -> Result<Vec<Option<Proposal>>> {
        self.load_ahead(ids)?;
        ids.iter().map(|id| self.load_if_trusted(*id)).collect()
    }

    /// The same for one.
    pub fn load_if_trusted(&mut self, id: ProposalId) -> Result<Option<Proposal>> {
        match self.load(id) {
            Err(StoreError::Untrusted { .. }) => Ok(None),
            loaded => loaded,
        }
    }
}
