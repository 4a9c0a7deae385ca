//! The memory that handlers' calls hold together: their targets' replies, and what guests grow by.
//!
//! A call keeps what it has until it ends, and may need more meanwhile. So that calls cannot wait
//! for each other for ever, one that finds no room can take an overdraft and finish without the
//! pool. There are two, and an agent gets one.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{Mutex, MutexGuard, PoisonError},
    task::Poll,
};

use super::{Pool, Share};
use crate::names::{ActionName, AgentName};

/// What a call has without asking, and the least that it asks for. Most calls need less.
const STEP_BYTES: usize = 256 * 1024;
/// A reply is received, scrubbed, handed to the guest and parsed there.
const COPIES_OF_A_REPLY: usize = 4;
const OVERDRAFTS: usize = 2;

/// Memory is shared by agent and action, so that an agent's calls to a target that hangs leave room
/// for its other actions.
type Holder = (Option<AgentName>, ActionName);

#[derive(Clone)]
pub struct HandlerMemory {
    pool: Pool<Holder>,
    overdrafts: Pool<Option<AgentName>>,
}

/// What one call holds.
pub struct CallMemory {
    /// `None` where nothing is shared.
    source: Option<(HandlerMemory, Holder)>,
    usage: Mutex<Usage>,
}

#[derive(Default)]
struct Usage {
    largest_reply: usize,
    grown: usize,
    taken: usize,
    shares: Vec<Share<Holder>>,
    overdraft: Option<Share<Option<AgentName>>>,
}

impl HandlerMemory {
    pub fn new(bytes: usize) -> Self {
        Self { pool: Pool::new(bytes), overdrafts: Pool::new(OVERDRAFTS) }
    }

    pub fn for_call(&self, agent: Option<AgentName>, action: ActionName) -> CallMemory {
        CallMemory { source: Some((self.clone(), (agent, action))), usage: Mutex::default() }
    }
}

impl Usage {
    fn missing(&self) -> Option<usize> {
        let for_reply = self.largest_reply.saturating_mul(COPIES_OF_A_REPLY);
        let needed = for_reply.max(self.largest_reply.saturating_add(self.grown));
        let missing = needed.saturating_sub(STEP_BYTES + self.taken);
        (missing > 0 && self.overdraft.is_none()).then_some(missing.max(STEP_BYTES))
    }
}

impl CallMemory {
    /// For a read of the host's own, which never waits.
    pub fn unshared() -> Self {
        Self { source: None, usage: Mutex::default() }
    }

    /// Waits until there is room for a reply of this size.
    pub async fn hold_reply(&self, bytes: usize) {
        self.cover(|usage| usage.largest_reply = usage.largest_reply.max(bytes)).await;
    }

    /// Waits until there is room for the guest to grow by this much.
    pub async fn grow(&self, bytes: usize) {
        self.cover(|usage| usage.grown = usage.grown.saturating_add(bytes)).await;
    }

    async fn cover(&self, change: impl FnOnce(&mut Usage)) {
        change(&mut self.usage());
        let missing = self.usage().missing();
        let (Some(missing), Some((memory, holder))) = (missing, &self.source) else { return };
        let mut share = pin!(memory.pool.take(holder, missing));
        let mut overdraft = pin!(memory.overdrafts.take(&holder.0, 1));
        let either = poll_fn(|context| {
            if let Poll::Ready(share) = share.as_mut().poll(context) {
                let mut usage = self.usage();
                usage.taken += missing;
                usage.shares.push(share);
                return Poll::Ready(());
            }
            overdraft.as_mut().poll(context).map(|taken| self.usage().overdraft = Some(taken))
        });
        either.await;
    }

    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::{super::pool::tests::poll, *};

    const MIB: usize = 1 << 20;

    #[test]
    fn calls_that_all_need_more_finish_one_after_another_and_leave_room_for_other_agents() {
        let memory = HandlerMemory::new(16 * MIB);
        let call = |agent: &str| memory.for_call(agent.parse().ok(), "get".parse().unwrap());
        let [first, second, small, other] = ["hog", "hog", "hog", "other"].map(call);
        for call in [&first, &second] {
            assert!(poll(&mut Box::pin(call.hold_reply(MIB))).is_some());
        }
        assert!(poll(&mut Box::pin(first.grow(60 * MIB))).is_some());
        let mut growing = Box::pin(second.grow(60 * MIB));
        assert!(poll(&mut growing).is_none());
        assert!(poll(&mut Box::pin(small.hold_reply(64 * 1024))).is_some());
        assert!(poll(&mut Box::pin(other.hold_reply(4 * MIB))).is_some());
        drop(first);
        assert!(poll(&mut growing).is_some());
    }
}
