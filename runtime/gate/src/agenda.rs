//! Works off the gate's share of the agenda: what has its facts, is overdue, crowds a target, or was
//! overtaken by a reload.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures_util::future::{BoxFuture, join_all};
use tokio::time::{Instant, timeout_at};
use writgate_core::{
    grant::GrantError,
    keys::Role,
    lifecycle::{
        Queue,
        gate::{Event, Rules},
    },
    names::ProposalId,
    time::Timestamp,
};
use writgate_store::{FaultLog, Lock, Read, Result, Storage, Transaction, Turn};

use crate::{
    Config, Gate, Voided,
    deciding::LOADED_AT_ONCE,
    effects::{advance, advance_stored, log_state},
};

/// How long the agenda goes unread when no wake-up comes.
const LOOK_AGAIN: Duration = Duration::from_millis(250);
const HOUSEKEEPING: Duration = Duration::from_secs(5);
/// So many of an agent's writes to one target keep their places, whoever waits behind them.
const KEPT_IN_LINE: u32 = 4;

impl<S: Storage, C: Config> Gate<S, C> {
    /// Never ends. `before_look` is called before each look at the agenda. It is boxed, since the
    /// compiler cannot tell elsewhere that the future is `Send`.
    pub fn work(self: Arc<Self>, before_look: fn(&Self)) -> BoxFuture<'static, ((), (), ())> {
        Box::pin(async move {
            tokio::join!(
                self.follow_facts(before_look),
                self.follow_deadlines(),
                self.follow_reloads()
            )
        })
    }

    async fn follow_facts(self: &Arc<Self>, before_look: fn(&Self)) {
        let (mut next_look, mut next_look_at_batches) = (Instant::now(), Instant::now());
        let mut faults = FaultLog::default();
        loop {
            let woken = timeout_at(next_look, self.store.wakers().work_for(Role::Gate));
            let work = woken.await.unwrap_or_default();
            before_look(self);
            let mut looked = if work.needs_look || Instant::now() >= next_look {
                next_look = Instant::now() + LOOK_AGAIN;
                self.decide_inspected().await
            } else {
                self.decide_handed(&work.handed).await
            };
            // Not at every wake-up, which would cost each single proposal a further query.
            if self.has_batches.load(Ordering::Relaxed) || Instant::now() >= next_look_at_batches {
                next_look_at_batches = Instant::now() + LOOK_AGAIN;
                looked = looked.and(self.look_at_batches().await);
            }
            if let Err(error) = looked {
                if faults.is_due(&error) {
                    tracing::error!(%error, "the gate cannot look for work");
                }
                tokio::time::sleep(LOOK_AGAIN).await;
            }
        }
    }

    async fn follow_deadlines(self: &Arc<Self>) {
        let (mut next_housekeeping, mut faults) = (Instant::now(), FaultLog::default());
        loop {
            let look = async {
                self.expire_overdue().await?;
                self.clear_crowded_targets().await?;
                if Instant::now() >= next_housekeeping {
                    self.audit_unauthenticated().await?;
                    self.audit_counted(false).await?;
                    let has_more = self
                        .store
                        .transact(Turn::ROUTINE.locking(Lock::Housekeeping), |tx| tx.tidy())
                        .await?;
                    next_housekeeping =
                        Instant::now() + if has_more { Duration::ZERO } else { HOUSEKEEPING };
                }
                Result::<()>::Ok(())
            };
            if let Err(error) = look.await
                && faults.is_due(&error)
            {
                tracing::error!(%error, "the gate cannot look for what is overdue");
            }
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }

    async fn follow_reloads(&self) {
        loop {
            self.reloaded.notified().await;
            // Approving checks the pin again, so one that is missed here still never runs.
            if let Err(error) = self.end_retired().await.and(self.review_waiting().await) {
                tracing::error!(%error, "proposals whose key or action has changed cannot be ended");
            }
        }
    }

    async fn expire_overdue(&self) -> Result<()> {
        let looking = self.setup();
        let overdue = self.store.query(Read::Quick, move |view| {
            let mut overdue = Vec::new();
            for queue in Queue::BEFORE_RUN.into_iter().chain([Queue::Running, Queue::Rereading]) {
                let by = overdue_by(&*looking, queue, view.now());
                overdue.extend(view.overdue(queue, by)?.into_iter().map(|each| (each.id, queue)));
            }
            Ok(overdue)
        });
        self.in_jobs(overdue.await?, |tx, rules, id, queue| expire(tx, rules, queue, id)).await
    }

    /// Keeps one agent's backlog on a target from outlasting the grant of another agent's write. It
    /// gives way once it has waited for a third of its grant's life.
    async fn clear_crowded_targets(&self) -> Result<()> {
        let left = self.setup().timing().allowed_grant.0 * 2 / 3;
        let found = (self.store)
            .query(Read::Long, move |view| view.crowding_writes(view.now() + left, KEPT_IN_LINE));
        self.step_each(found.await?, |spent_at| Event::Crowding { spent_at }).await
    }

    async fn end_retired(&self) -> Result<()> {
        let keys = self.store.keys().retired_ids();
        if keys.is_empty() {
            return Ok(());
        }
        let found = self.store.query(Read::Long, move |view| view.unfinished_signed_with(&keys));
        // Loading such a proposal ends it.
        self.step_each(found.await?, |spent_at| Event::Reloaded { spent_at }).await
    }

    async fn review_waiting(&self) -> Result<()> {
        let setup = self.setup();
        let found = self.store.query(Read::Long, move |view| {
            let mut ids = Vec::new();
            for queue in Queue::BEFORE_RUN {
                // The others have a decision ahead of them, which is made by the policy of that day.
                let may_be_granted = matches!(queue, Queue::Inspecting | Queue::Approved);
                let all = view.all_in(queue)?.into_iter().filter(|each| {
                    may_be_granted
                        || !setup.action(&each.action).is_some_and(|it| each.is_bound_to(it))
                });
                ids.extend(all.map(|each| each.id));
            }
            Ok((Voided::by(|name| setup.action(name), view)?, ids))
        });
        let (voided, ids) = found.await?;
        voided.iter().for_each(|voided| tracing::warn!("{voided}"));
        self.step_each(ids, |spent_at| Event::Reloaded { spent_at }).await
    }

    async fn step_each(
        &self,
        ids: Vec<ProposalId>,
        event: fn(Option<Timestamp>) -> Event<'static>,
    ) -> Result<()> {
        self.in_jobs(ids.into_iter().map(|id| (id, event)).collect(), |tx, rules, id, event| {
            advance_stored(tx, rules, id, event)
        })
        .await
    }

    /// A job for each proposal, so that one whose locks another node has holds up no other.
    async fn in_jobs<T: Copy + Send + Sync + 'static>(
        &self,
        all: Vec<(ProposalId, T)>,
        job: fn(&mut dyn Transaction, &dyn Rules, ProposalId, T) -> Result<()>,
    ) -> Result<()> {
        let mut result = Ok(());
        for some in all.chunks(LOADED_AT_ONCE) {
            let ids = Vec::from_iter(some.iter().map(|(id, _)| *id));
            let loaded = self.store.query(Read::Long, move |view| view.load_all(&ids)).await?;
            let jobs = some.iter().zip(loaded).map(|(&(id, with), known)| {
                let turn =
                    known.map_or(Turn::ROUTINE.locking(Lock::Proposal(id)), |it| Turn::of(&it));
                let setup = self.setup();
                self.store
                    .transact(turn.placed_as(Turn::ROUTINE), move |tx| job(tx, &*setup, id, with))
            });
            result = join_all(jobs.collect::<Vec<_>>()).await.into_iter().fold(result, Result::and);
        }
        result
    }
}

/// Executors get a further lease to take on a run or a reread, since only they can read it back.
fn overdue_by(rules: &dyn Rules, queue: Queue, now: Timestamp) -> Timestamp {
    match queue {
        Queue::Running | Queue::Rereading => now - rules.timing().lease.0,
        _ => now,
    }
}

/// Ends or moves on a proposal that the agenda has as overdue in `queue`.
pub fn expire(
    tx: &mut dyn Transaction,
    rules: &dyn Rules,
    queue: Queue,
    id: ProposalId,
) -> Result<()> {
    let now = tx.now();
    if !tx.is_overdue(id, queue, overdue_by(rules, queue, now))? {
        return Ok(());
    }
    let Some(mut proposal) = tx.load_to_act(id, Role::Gate)? else { return Ok(()) };
    let is_approved = queue == Queue::Approved;
    let spent_at = if is_approved { tx.spent_at(proposal.grant_id())? } else { None };
    // The agenda is not signed, so it is the proposal that must be overdue.
    if Queue::of(&proposal).is_none_or(|(belongs, due)| belongs != queue || due > now) {
        if let Some(at) = spent_at {
            tx.audit(&proposal.grant_refused(Role::Gate, &GrantError::Spent(at)))?;
        }
        return tx.refile(&proposal);
    }
    let must_wait = is_approved && tx.must_wait(&proposal)?;
    let before = proposal.state();
    advance(tx, rules, &mut proposal, Event::Overdue { spent_at, must_wait })?;
    tx.save(&mut proposal)?;
    if proposal.state() != before {
        log_state(tx, &proposal);
    }
    Ok(())
}
