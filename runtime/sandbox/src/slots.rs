//! Shares out the pool of instances. A call that finds it full waits its turn.
//!
//! A call keeps its slot while it waits for a target. So nobody may hold much of the pool, and
//! behind it stand two reserves for when several actions hang at once.
//!
//! Invariant (P9): no number of other calls makes a halt wait.

use std::{collections::HashMap, hash::Hash, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{AcquireError, OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use writgate_core::{
    action::ActionSpec,
    names::{ActionName, ConnectionName},
};

pub(crate) const COMMON: usize = 384;
pub(crate) const PER_ACTION: usize = 128;
const FOR_LANES: usize = 128;
pub(crate) const PER_LANE: usize = 4;
const FOR_HALTS: usize = 32;
pub(crate) const TOTAL: u32 = (COMMON + FOR_LANES + FOR_HALTS) as u32;

pub(crate) struct Slots {
    common: Rationed<ActionName>,
    for_lanes: Rationed<Lane>,
    for_halts: Semaphore,
}

/// What hangs together. A connection's read actions can have an address of their own.
#[derive(PartialEq, Eq, Hash)]
struct Lane {
    connection: ConnectionName,
    is_read: bool,
}

/// The right to one instance. Drop the instance first.
pub(crate) struct Slot<'a> {
    _slot: SemaphorePermit<'a>,
    _share: Option<OwnedSemaphorePermit>,
}

impl Slots {
    pub(crate) fn new() -> Self {
        Self {
            common: Rationed::new(COMMON, PER_ACTION),
            for_lanes: Rationed::new(FOR_LANES, PER_LANE),
            for_halts: Semaphore::new(FOR_HALTS),
        }
    }

    pub(crate) async fn take(
        &self,
        action: &ActionSpec,
        is_read: bool,
    ) -> Result<Slot<'_>, AcquireError> {
        let lane = Lane { connection: action.connection.clone(), is_read };
        tokio::select! {
            // The reserves are touched last, so that they are still whole when the pool is not.
            biased;
            slot = self.common.take(action.name.clone()) => slot,
            slot = self.for_lanes.take(lane) => slot,
            slot = self.for_halts.acquire(), if action.halt => Ok(Slot { _slot: slot?, _share: None }),
        }
    }
}

/// Slots of which each holder can have only a share.
struct Rationed<Holder> {
    slots: Semaphore,
    share: usize,
    shares: Mutex<HashMap<Holder, Arc<Semaphore>>>,
}

impl<Holder: Eq + Hash> Rationed<Holder> {
    fn new(slots: usize, share: usize) -> Self {
        Self { slots: Semaphore::new(slots), share, shares: Mutex::default() }
    }

    async fn take(&self, holder: Holder) -> Result<Slot<'_>, AcquireError> {
        let share = self.share_of(holder).acquire_owned().await?;
        Ok(Slot { _slot: self.slots.acquire().await?, _share: Some(share) })
    }

    fn share_of(&self, holder: Holder) -> Arc<Semaphore> {
        let mut shares = self.shares.lock();
        shares.entry(holder).or_insert_with(|| Arc::new(Semaphore::new(self.share))).clone()
    }
}
