//! Shares out the pool of instances. A call that finds it full waits its turn.
//!
//! Invariant (P9): no number of other calls makes a halt wait.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{AcquireError, OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use writgate_core::{action::ActionSpec, names::ActionName};

pub(crate) const SHARED: usize = 512;
/// A call keeps its slot while it waits for a target, so one slow target could otherwise take them all.
pub(crate) const PER_ACTION: usize = SHARED / 4;
const FOR_HALTS: usize = 32;
pub(crate) const TOTAL: u32 = (SHARED + FOR_HALTS) as u32;

pub(crate) struct Slots {
    shared: Semaphore,
    for_halts: Semaphore,
    shares: Mutex<HashMap<ActionName, Arc<Semaphore>>>,
}

/// The right to one instance. Drop the instance first.
pub(crate) struct Slot<'a> {
    _slot: SemaphorePermit<'a>,
    _share: Option<OwnedSemaphorePermit>,
}

impl Slots {
    pub(crate) fn new() -> Self {
        Self {
            shared: Semaphore::new(SHARED),
            for_halts: Semaphore::new(FOR_HALTS),
            shares: Mutex::default(),
        }
    }

    pub(crate) async fn take(&self, action: &ActionSpec) -> Result<Slot<'_>, AcquireError> {
        let shared = async {
            let share = self.share_of(&action.name).acquire_owned().await?;
            Ok(Slot { _slot: self.shared.acquire().await?, _share: Some(share) })
        };
        tokio::select! {
            // The reserve is touched last, so that it is still whole when the pool is not.
            biased;
            slot = shared => slot,
            slot = self.for_halts.acquire(), if action.halt => Ok(Slot { _slot: slot?, _share: None }),
        }
    }

    fn share_of(&self, action: &ActionName) -> Arc<Semaphore> {
        let mut shares = self.shares.lock();
        shares.entry(action.clone()).or_insert_with(|| Arc::new(Semaphore::new(PER_ACTION))).clone()
    }
}
