//! Tells those who wait that something has changed.
//!
//! A wake-up is only a hint: whoever waits also looks at the store now and then.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use writgate_core::{keys::Role, names::ProposalId, proposal::Proposal};

use crate::{Result, Shared, Store};

/// How long a follower goes without a look of its own.
pub(crate) const LOOK_AGAIN: Duration = Duration::from_millis(500);

/// What a transaction has to tell once it is on disk.
#[derive(Default)]
pub(crate) struct News {
    pub(crate) saved: Vec<Proposal>,
    pub(crate) work_for_gate: bool,
    pub(crate) work_for_executor: bool,
    pub(crate) audit_grew: bool,
    pub(crate) actions: Vec<Box<dyn FnOnce() + Send>>,
}

#[derive(Default)]
pub(crate) struct Wakers {
    gate: Notify,
    executor: Notify,
    pub(crate) audit: Notify,
    /// A channel carries the proposal as it was saved, or `None` where another process saved it.
    followed: Mutex<HashMap<ProposalId, watch::Sender<Option<Proposal>>>>,
}

impl Wakers {
    pub(crate) fn of(&self, role: Role) -> &Notify {
        match role {
            Role::Gate => &self.gate,
            Role::Executor => &self.executor,
        }
    }

    pub(crate) fn announce(&self, news: News) {
        news.actions.into_iter().for_each(|action| action());
        let followed = self.followed.lock();
        for proposal in news.saved {
            if let Some(followers) = followed.get(&proposal.id()) {
                followers.send_replace(Some(proposal));
            }
        }
        if news.audit_grew {
            self.audit.notify_waiters();
        }
        for (role, has_work) in
            [(Role::Gate, news.work_for_gate), (Role::Executor, news.work_for_executor)]
        {
            if has_work {
                self.of(role).notify_one();
            }
        }
    }
}

/// Hears of every change to one proposal from the moment that it is made.
pub struct Follower {
    store: Store,
    changes: watch::Receiver<Option<Proposal>>,
    // Declared after the receiver, so that it is dropped after it.
    subscription: Subscription,
}

struct Subscription {
    shared: Arc<Shared>,
    id: ProposalId,
}

impl Store {
    pub fn follow(&self, id: ProposalId) -> Follower {
        let changes = self.shared.wakers.followed.lock().entry(id).or_default().subscribe();
        Follower {
            store: self.clone(),
            changes,
            subscription: Subscription { shared: self.shared.clone(), id },
        }
    }
}

impl Follower {
    /// Waits for a revision later than that of `known`. Dropping the future loses nothing.
    pub async fn after(&mut self, known: &Proposal) -> Result<Proposal> {
        let id = self.subscription.id;
        loop {
            let heard = match tokio::time::timeout(LOOK_AGAIN, self.changes.changed()).await {
                Ok(_) => self.changes.borrow_and_update().clone(),
                Err(_) => None,
            };
            let latest = match heard {
                Some(proposal) => Some(proposal),
                None => self.store.read(move |view| view.load(id)).await?,
            };
            if let Some(latest) = latest.filter(|latest| latest.revision() > known.revision()) {
                return Ok(latest);
            }
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut followed = self.shared.wakers.followed.lock();
        if followed.get(&self.id).is_some_and(watch::Sender::is_closed) {
            followed.remove(&self.id);
        }
    }
}
