//! Decides which writes are read back next, so that a backlog cannot crowd out new work.
//!
//! A connection has a few rereads at a time, and one while new proposals are using it. Agents take
//! turns. What a person asks for is read at once.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use tokio::time::{Instant, sleep};
use writgate_core::names::{AgentName, ConnectionName, ProposalId};
use writgate_store::{FaultLog, Lock, Read, Reread, Result, Storage, Transaction, Turn, Urgency};

use crate::{Executor, LOOK_AGAIN};

/// How soon the end of a reread is noticed.
const TICK: Duration = Duration::from_millis(10);
/// A look at a large backlog is followed by a rest this many times as long.
const REST_PER_LOOK: u32 = 4;

/// Of a connection's backlog. The lock of a later one is taken when its turn comes.
const LOCKED_AT_ONCE: usize = 64;

#[derive(Clone, Default)]
struct Turns {
    under_way: HashMap<ProposalId, ConnectionName>,
    /// The number of each agent's last turn on a connection.
    last_turn: HashMap<(ConnectionName, AgentName), u64>,
    count: u64,
}

/// What is due on one connection.
struct Backlog {
    due: Vec<Reread>,
    at_once: usize,
}

impl<S: Storage> Executor<S> {
    pub(crate) async fn follow_rereads(self: &Arc<Self>) -> Infallible {
        let (mut turns, mut faults) = (Turns::default(), FaultLog::default());
        loop {
            let began = Instant::now();
            match self.begin_rereads(&mut turns).await {
                Ok(looked_for) => sleep(looked_for.min(LOOK_AGAIN) * REST_PER_LOOK).await,
                Err(error) if faults.is_due(&error) => {
                    tracing::error!(%error, "the executor cannot look for rereads");
                }
                Err(_) => {}
            }
            let is_under_way = |id: &ProposalId| self.leases.holds(*id);
            while began.elapsed() < LOOK_AGAIN && turns.under_way.keys().all(is_under_way) {
                sleep(if turns.under_way.is_empty() { LOOK_AGAIN } else { TICK }).await;
            }
            turns.under_way.retain(|id, _| is_under_way(id));
        }
    }

    /// Returns how long the look at the agenda took.
    async fn begin_rereads(self: &Arc<Self>, turns: &mut Turns) -> Result<Duration> {
        let look = self.store.query(Read::Long, |view| {
            let (began, due) = (Instant::now(), view.due_rereads()?);
            let at_work = if due.is_empty() { Vec::new() } else { view.actions_at_work()? };
            Ok((due, at_work, began.elapsed()))
        });
        let ((due, at_work, looked_for), setup) = (look.await?, self.setup.load_full());
        let mut backlogs = BTreeMap::<ConnectionName, Backlog>::new();
        for reread in due {
            let item = &reread.item;
            let action = setup.serve(&item.action, |bound| item.is_bound_to(bound));
            let Some(action) = action.filter(|_| !self.leases.holds(item.id)) else {
                continue;
            };
            let at_once = setup.caps.rereads_per_connection.max(1);
            let backlog = backlogs.entry(action.spec().connection.clone());
            backlog.or_insert(Backlog { due: Vec::new(), at_once }).due.push(reread);
        }
        for action in at_work.iter().filter_map(|action| setup.actions.get(action)) {
            if let Some(backlog) = backlogs.get_mut(&action.spec().connection) {
                backlog.at_once = 1;
            }
        }
        backlogs.retain(|connection, backlog| turns.next(connection, backlog).is_some());
        if !backlogs.is_empty() {
            let (executor, mut taken) = (self.clone(), turns.clone());
            let due = backlogs.values().flat_map(|backlog| backlog.due.iter().take(LOCKED_AT_ONCE));
            let turn =
                due.fold(Turn::ROUTINE, |turn, each| turn.locking(Lock::Proposal(each.item.id)));
            let claim = self.store.transact(turn, move |tx| {
                for (connection, backlog) in backlogs {
                    executor.claim_in_turn(tx, &mut taken, &connection, backlog)?;
                }
                Ok(taken)
            });
            *turns = claim.await?;
        }
        Ok(looked_for)
    }

    fn claim_in_turn(
        self: &Arc<Self>,
        tx: &mut dyn Transaction,
        turns: &mut Turns,
        connection: &ConnectionName,
        mut backlog: Backlog,
    ) -> Result<()> {
        while let Some(index) = turns.next(connection, &backlog) {
            let reread = backlog.due.remove(index);
            let id = reread.item.id;
            self.claim_reread(tx, reread.queue(), id)?;
            // Another node may have been first, or it may no longer be readable.
            if self.leases.holds(id) {
                turns.count += 1;
                turns.last_turn.insert((connection.clone(), reread.agent), turns.count);
                turns.under_way.insert(id, connection.clone());
            }
        }
        Ok(())
    }
}

impl Turns {
    /// The place in the backlog of the reread that may begin now.
    fn next(&self, connection: &ConnectionName, backlog: &Backlog) -> Option<usize> {
        let under_way = self.under_way.values().filter(|each| *each == connection).count();
        let may_begin = |(_, reread): &(usize, &Reread)| {
            under_way < backlog.at_once || reread.urgency == Urgency::AskedFor
        };
        let rank = |(_, reread): &(usize, &Reread)| {
            (reread.urgency, self.last_turn.get(&(connection.clone(), reread.agent.clone())))
        };
        backlog.due.iter().enumerate().filter(may_begin).min_by_key(rank).map(|(index, _)| index)
    }
}
