//! Tells those who wait that something has changed.
//!
//! A wake-up is only a hint: whoever waits also looks at the store now and then.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use writgate_core::{keys::Role, names::ProposalId, proposal::Proposal};

use crate::{Result, Store, hint::Hint};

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

/// The latest revision that was heard of.
#[derive(Clone, Default)]
struct Heard {
    revision: u32,
    /// `None` where another process saved it.
    proposal: Option<Proposal>,
}

#[derive(Default)]
pub(crate) struct Wakers {
    gate: Notify,
    executor: Notify,
    pub(crate) audit: Notify,
    followed: Mutex<HashMap<ProposalId, watch::Sender<Heard>>>,
}

impl Wakers {
    pub(crate) fn of(&self, role: Role) -> &Notify {
        match role {
            Role::Gate => &self.gate,
            Role::Executor => &self.executor,
        }
    }

    /// Of this process's own commit.
    pub(crate) fn announce(&self, news: News) {
        news.actions.into_iter().for_each(|action| action());
        self.tell_followers(news.saved.into_iter().map(|proposal| {
            (proposal.id(), Heard { revision: proposal.revision(), proposal: Some(proposal) })
        }));
        self.wake(news.work_for_gate, news.work_for_executor, news.audit_grew);
    }

    /// Of another process's commit.
    pub(crate) fn pass_on(&self, hint: &Hint) {
        self.tell_followers(
            hint.saved.iter().map(|&(id, revision)| (id, Heard { revision, proposal: None })),
        );
        self.wake(hint.work_for_gate, hint.work_for_executor, hint.audit_grew);
    }

    /// After a time in which hints could not arrive.
    pub(crate) fn catch_up(&self) {
        self.wake(true, true, true);
    }

    fn tell_followers(&self, changes: impl Iterator<Item = (ProposalId, Heard)>) {
        let followed = self.followed.lock();
        for (id, heard) in changes {
            let Some(followers) = followed.get(&id) else { continue };
            // News of two processes can arrive out of order.
            followers.send_if_modified(|latest| {
                let is_later = heard.revision > latest.revision;
                if is_later {
                    *latest = heard;
                }
                is_later
            });
        }
    }

    fn wake(&self, gate: bool, executor: bool, audit: bool) {
        if gate {
            self.gate.notify_one();
        }
        if executor {
            self.executor.notify_one();
        }
        if audit {
            self.audit.notify_waiters();
        }
    }
}

/// Hears of every change to one proposal from the moment that it is made.
pub struct Follower {
    store: Store,
    changes: watch::Receiver<Heard>,
    // Declared after the receiver, so that it is dropped after it.
    subscription: Subscription,
}

struct Subscription {
    wakers: Arc<Wakers>,
    id: ProposalId,
}

impl Store {
    pub fn follow(&self, id: ProposalId) -> Follower {
        let wakers = self.shared.listening().clone();
        let changes = wakers.followed.lock().entry(id).or_default().subscribe();
        Follower { store: self.clone(), changes, subscription: Subscription { wakers, id } }
    }
}

impl Follower {
    /// Waits for a revision later than that of `known`. Dropping the future loses nothing.
    pub async fn after(&mut self, known: &Proposal) -> Result<Proposal> {
        let id = self.subscription.id;
        loop {
            let heard = match tokio::time::timeout(LOOK_AGAIN, self.changes.changed()).await {
                Ok(_) => Some(self.changes.borrow_and_update().clone()),
                Err(_) => None,
            };
            let latest = match heard {
                Some(heard) if heard.revision <= known.revision() => None,
                Some(Heard { proposal: Some(proposal), .. }) => Some(proposal),
                _ => match self.store.read(move |view| view.load(id)).await {
                    // During a rotation, the new key reaches this process in a moment.
                    Err(error) if error.is_for_other_processes() => None,
                    loaded => loaded?,
                },
            };
            if let Some(latest) = latest.filter(|latest| latest.revision() > known.revision()) {
                return Ok(latest);
            }
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut followed = self.wakers.followed.lock();
        if followed.get(&self.id).is_some_and(watch::Sender::is_closed) {
            followed.remove(&self.id);
        }
    }
}
