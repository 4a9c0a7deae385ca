//! The role that holds the credentials. It drives the lifecycle's steps for an executor: inspect,
//! spend, apply, observe and recover.
//!
//! Invariant (P1, P3): it reaches a target only with a permit from a verified grant, and writes only
//! in the run that spent that grant. Whatever it finds after a crash is only read back.

mod action;
mod agenda;
mod exchanges;
mod halts;
mod inspect;
mod leases;
mod own_reads;
mod pinned;
mod reread;
mod run;
#[cfg(doctest)]
mod skipped_steps;
mod spend;

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use futures_util::future::BoxFuture;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use writgate_core::{
    action::ActionSpec,
    audit::Entry,
    caps::{Caps, Timing},
    code::Code,
    grant::{GrantError, PendingSpend},
    keys::Role,
    lifecycle::{
        Queue,
        executor::{Context, Effect, Event, LateEnd, step},
    },
    names::ActionName,
    pause::Writing,
    proposal::Proposal,
    value::Failure,
};
use writgate_store::{
    Handover, Lock, Result, Snapshot, Storage, Store, Transaction, Turn, WorkItem,
};

pub use crate::{
    action::{Action, Inspection, StopCheck},
    pinned::pinned_actions,
};
use crate::{agenda::Taking, leases::Leases, own_reads::OwnReads};

/// How long the agenda goes unread when no wake-up comes.
const LOOK_AGAIN: Duration = Duration::from_millis(250);
const HEARTBEAT: Duration = Duration::from_secs(10);

/// What an executor takes from the config. A reload replaces it whole.
#[derive(Clone)]
pub struct Setup {
    pub actions: BTreeMap<ActionName, Arc<dyn Action>>,
    pub caps: Caps,
    pub timing: Timing,
    pub writing: Writing,
}

impl Setup {
    /// The action, if work on it is this executor's to do.
    fn serve(
        &self,
        name: &str,
        is_bound: impl Fn(&ActionSpec) -> bool,
    ) -> Option<&Arc<dyn Action>> {
        let action = self.actions.get(name).filter(|action| is_bound(action.spec()))?;
        self.can_serve(&**action).then_some(action)
    }

    /// Every step of a write needs the write credential, which this process may well lack.
    fn can_serve(&self, action: &dyn Action) -> bool {
        self.writing != Writing::ReadsOnly || action.is_read()
    }

    fn may_serve(&self, handover: &Handover) -> bool {
        let mut actions = self.actions.values();
        actions.any(|action| handover.may_be_bound_to(action.spec()) && self.can_serve(&**action))
    }

    fn action_of(&self, proposal: &Proposal) -> Option<Arc<dyn Action>> {
        let intent = proposal.intent();
        self.serve(&intent.action, |spec| spec.has_binding(&intent.binding)).cloned()
    }

    /// Those of the queue's items that this executor may begin now.
    fn ready(
        &self,
        view: &mut dyn Snapshot,
        queue: Queue,
        mut waiting: Vec<WorkItem>,
    ) -> Result<Vec<WorkItem>> {
        waiting.retain(|each| self.serve(&each.action, |spec| each.is_bound_to(spec)).is_some());
        if !waiting.is_empty() {
            let surplus = halts::surplus(view, queue, self.caps.halts_per_agent)?;
            waiting.retain(|each| !surplus.contains(&each.id));
        }
        Ok(waiting)
    }
}

/// Steps the proposal and carries out the effects, short of saving it and of beginning its run.
pub fn advance(
    tx: &mut dyn Transaction,
    proposal: &mut Proposal,
    mut event: Event,
    (node, timing): (&str, &Timing),
) -> Result<Option<PendingSpend>> {
    // A run that was taken for crashed has let go of its targets.
    if let Event::EndedLate(_, ending) = &mut event
        && ending.rests_on_old_values()
        && let Some(later) = tx.last_runs(proposal)?.into_iter().find(|id| *id != proposal.id())
    {
        ending.allow_for_write_of(later);
    }
    if let Event::Ended(ending) | Event::EndedLate(_, ending) = &mut event
        && ending.rests_on_old_values()
    {
        ending.allow_for(&tx.writes_in_doubt(proposal)?);
    }
    let now = tx.now();
    match step(proposal, event, &Context { now, keys: tx.keys(), timing, node })? {
        Some(Effect::Spend(grant)) => {
            let spent = grant.spend(tx, now)?;
            advance(tx, proposal, Event::Spent(spent), (node, timing))
        }
        Some(Effect::Run(spend)) => Ok(Some(spend)),
        Some(Effect::ReportRefusal(refusal, entry)) => {
            report_refusal(tx, &refusal, &entry).map(|()| None)
        }
        Some(Effect::ReportLateEnd(late_end)) => {
            report_late_end(tx, proposal, *late_end, (node, timing)).map(|()| None)
        }
        None => Ok(None),
    }
}

fn report_late_end(
    tx: &mut dyn Transaction,
    proposal: &Proposal,
    LateEnd { entry, contradiction, deny_repeats_since }: LateEnd,
    executor: (&str, &Timing),
) -> Result<()> {
    let repeats = deny_repeats_since.map(|since| tx.waiting_like(proposal, since)).transpose()?;
    for id in repeats.unwrap_or_default() {
        let Some(mut repeat) = tx.load_to_act(id, Role::Executor)? else { continue };
        let (first, spent_at) = (proposal.intent().clone(), tx.spent_at(repeat.grant_id())?);
        advance(tx, &mut repeat, Event::EarlierHappened { first, spent_at }, executor)?;
        tx.save(&mut repeat)?;
    }
    if let Some(contradiction) = contradiction {
        tracing::warn!(proposal_id = %proposal.id(), contradiction, "a finding is contradicted");
    }
    tx.audit(&entry).map(drop)
}

fn report_refusal(tx: &mut dyn Transaction, refusal: &GrantError, entry: &Entry) -> Result<()> {
    let (proposal_id, code) =
        (entry.subject.proposal_id.map(tracing::field::display), refusal.code());
    tracing::warn!(proposal_id, code = code.as_str(), "{refusal}");
    tx.audit(entry).map(drop)
}

/// Why the store keeps the proposal's writes from leaving now: a pause, or a later halt.
pub fn stop_for(view: &mut dyn Snapshot, proposal: &Proposal) -> Result<Option<Failure>> {
    match view.pause_refusal(proposal.intent())? {
        None => Ok(view.is_superseded(proposal)?.then(Failure::superseded)),
        paused => Ok(paused),
    }
}

/// A stop that cannot be read refuses too (P5).
fn stop_or_doubt(proposal: &Proposal, stop: Result<Option<Failure>>) -> Option<Failure> {
    stop.unwrap_or_else(|error| {
        tracing::error!(proposal_id = %proposal.id(), %error, "the pause flag cannot be read");
        let message = "Writgate could not read whether writes are paused.";
        Some(Failure::new(Code::StoreUnavailable, message))
    })
}

pub struct Executor<S = Store> {
    store: S,
    /// New at each start, so that no run of an earlier process passes for one of this.
    node: String,
    setup: ArcSwap<Setup>,
    own_reads: OwnReads,
    taking: Taking,
    leases: Leases,
    runtime: tokio::runtime::Handle,
    tasks: TaskTracker,
    draining: CancellationToken,
}

impl<S: Storage> Executor<S> {
    /// Must be called inside a tokio runtime, on which its runs will be spawned.
    pub fn new(store: S, setup: Setup) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            node: store.new_id()?.to_string().replace('-', ""),
            store,
            setup: ArcSwap::from_pointee(setup),
            own_reads: OwnReads::default(),
            taking: Taking::default(),
            leases: Leases::default(),
            runtime: tokio::runtime::Handle::current(),
            tasks: TaskTracker::new(),
            draining: CancellationToken::new(),
        }))
    }

    pub fn setup(&self) -> Arc<Setup> {
        self.setup.load_full()
    }

    pub fn reload(&self, setup: Setup) {
        self.setup.store(Arc::new(setup));
    }

    /// Takes work until [`Self::drain`], and returns once all that it took has been recorded.
    /// Boxed, since the compiler cannot tell elsewhere that the future is `Send`.
    pub fn run(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(self.work_until_drained())
    }

    async fn work_until_drained(self: Arc<Self>) {
        let work = async {
            let take_work = async { tokio::join!(self.take_work(), self.follow_rereads()) };
            self.draining.run_until_cancelled(take_work).await;
            // A spend that is still being committed starts its run before this job is answered.
            let _ = self.store.transact(Turn::ROUTINE, |_| Ok(())).await;
            self.tasks.close();
            self.tasks.wait().await;
        };
        tokio::select! {
            biased;
            () = work => {}
            never = self.renew_leases() => match never {},
            never = self.send_heartbeats() => match never {},
        }
    }

    /// Takes no further work. What is left waits in the store for another executor.
    pub fn drain(&self) {
        self.draining.cancel();
    }

    /// Lets a gate's status and metrics show that no executor runs.
    async fn send_heartbeats(&self) -> Infallible {
        loop {
            let can_write = self.setup.load().writing != Writing::ReadsOnly;
            // The store logs its own faults, and a missed beat is what the metric is for.
            let _ = self
                .store
                .transact(Turn::ROUTINE.locking(Lock::Heartbeats), move |tx| tx.beat(can_write))
                .await;
            tokio::time::sleep(HEARTBEAT).await;
        }
    }

    /// Steps the proposal, and saves it if it has moved.
    fn step_and_save(
        &self,
        tx: &mut dyn Transaction,
        proposal: &mut Proposal,
        event: Event,
    ) -> Result<()> {
        advance(tx, proposal, event, (&self.node, &self.setup.load().timing))?;
        tx.save(proposal)
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn_on(task, &self.runtime);
    }
}
