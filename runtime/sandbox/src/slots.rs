//! Shares out the pool of instances among agents. A call that finds no room waits its turn.
//!
//! A call keeps its slot while it waits for a target. So no action may hold all of the pool, and
//! there are two reserves for when several actions hang at once: one for any call, one for halts.
//!
//! Invariant (P9): no number of other calls makes a halt wait.

use std::{collections::HashMap, hash::Hash};

use parking_lot::Mutex;
use writgate_core::{
    action::ActionSpec,
    budget::{Pool, Share},
    caps::Caps,
    names::{ActionName, AgentName, ConnectionName},
};

const RESERVE: usize = 128;
pub(crate) const RESERVE_PER_CONNECTION: usize = 8;
const FOR_HALTS: usize = 32;

/// The agent that a slot counts against. `None` for a command such as `handler test`.
type Holder = Option<AgentName>;

/// How many calls of handlers can be under way at once, the reserves included.
pub fn max_instances(caps: &Caps) -> usize {
    caps.instances.saturating_add(RESERVE + FOR_HALTS)
}

pub(crate) struct Slots {
    common: PartitionedPool<ActionName>,
    reserve: PartitionedPool<ConnectionWork>,
    for_halts: Pool<Holder>,
}

/// Calls with the same connection and kind of work tend to hang together, so they share one quota.
#[derive(PartialEq, Eq, Hash)]
struct ConnectionWork {
    connection: ConnectionName,
    work: Work,
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Work {
    /// A step without I/O. A proposal needs one before it can be stored, so it must not queue behind
    /// calls whose target hangs.
    Computing,
    /// Apart from writes, since a connection's read actions can use another address.
    Reading,
    Writing,
}

/// The right to one instance. Drop the instance first.
pub(crate) struct Slot {
    _of_all: Share<Holder>,
    _of_part: Option<Share<Holder>>,
}

impl Slots {
    pub(crate) fn new(caps: &Caps) -> Self {
        Self {
            common: PartitionedPool::new(caps.instances, caps.instances - caps.instances / 3),
            reserve: PartitionedPool::new(RESERVE, RESERVE_PER_CONNECTION),
            for_halts: Pool::new(FOR_HALTS),
        }
    }

    pub(crate) async fn take(&self, agent: &Holder, action: &ActionSpec, work: Work) -> Slot {
        let part = ConnectionWork { connection: action.connection.clone(), work };
        tokio::select! {
            // Try the reserves last, so that they are still free when the common pool is used up.
            biased;
            slot = self.common.take(agent, action.name.clone()) => slot,
            slot = self.reserve.take(agent, part) => slot,
            share = self.for_halts.take(agent, 1), if action.halt => {
                Slot { _of_all: share, _of_part: None }
            }
        }
    }
}

/// A pool in which each part, such as an action, has a cap. Agents share each part, and the whole
/// pool, fairly.
struct PartitionedPool<Part> {
    all: Pool<Holder>,
    per_part: usize,
    parts: Mutex<HashMap<Part, Pool<Holder>>>,
}

impl<Part: Eq + Hash> PartitionedPool<Part> {
    fn new(slots: usize, per_part: usize) -> Self {
        Self { all: Pool::new(slots), per_part, parts: Mutex::default() }
    }

    async fn take(&self, agent: &Holder, part: Part) -> Slot {
        let of_part = self.pool_of(part).take(agent, 1).await;
        Slot { _of_all: self.all.take(agent, 1).await, _of_part: Some(of_part) }
    }

    fn pool_of(&self, part: Part) -> Pool<Holder> {
        self.parts.lock().entry(part).or_insert_with(|| Pool::new(self.per_part)).clone()
    }
}
