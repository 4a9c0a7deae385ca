//! Tells those who wait that something has changed.
//!
//! A wake-up is only a hint: whoever waits also looks at the store now and then.

pub(crate) mod hint;
mod work;

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::{Notify, futures::Notified};
use writgate_core::{
    keys::Role,
    lifecycle::Filing,
    names::{AgentName, ProposalId},
    proposal::Proposal,
    time::Timestamp,
};

pub use self::work::{Handover, Work};
use self::{
    hint::{AgentSlots, Hint},
    work::Inbox,
};

/// How long a follower goes without a look of its own.
pub(crate) const LOOK_AGAIN: Duration = Duration::from_millis(500);

/// What a transaction has to tell once it is on disk.
#[derive(Default)]
pub struct Notices {
    pub saved: Vec<Proposal>,
    pub handed: Vec<Handover>,
    /// This and the next ask for a look at the agenda.
    pub work_for_gate: bool,
    pub work_for_executor: bool,
    pub audit_grew: bool,
    pub actions: Vec<Box<dyn FnOnce() + Send>>,
}

impl Notices {
    /// Notes the work that follows from one save.
    pub fn add(&mut self, filing: Filing, now: Timestamp) {
        self.handed.extend(Handover::of(filing));
        self.work_for_gate |= filing.has_work_for_gate();
        self.work_for_executor |= filing.has_work_for_executor(now);
    }

    /// This process has taken the proposal up itself.
    pub fn keep(&mut self, id: ProposalId) {
        self.handed.retain(|handover| handover.id != id);
    }
}

/// The latest revision that was heard of.
#[derive(Clone, Default)]
pub(crate) struct LatestRevision {
    pub revision: u32,
    pub is_at_rest: bool,
    /// `None` where another process saved it.
    pub proposal: Option<Proposal>,
}

/// Not tokio's `watch`, which wakes its receivers in a random order that no seed could fix.
#[derive(Default)]
pub(crate) struct Followed {
    pub latest: Mutex<LatestRevision>,
    pub changed: Notify,
}

/// Those who wait in one process.
#[derive(Default)]
pub struct Wakers {
    gate: Inbox,
    executor: Inbox,
    pub(crate) audit: Notify,
    agents: [Notify; AgentSlots::COUNT],
    followed: Mutex<HashMap<ProposalId, (usize, Arc<Followed>)>>,
}

impl Wakers {
    /// Returns when there may be new work for the role.
    pub async fn work_for(&self, role: Role) -> Work {
        self.inbox(role).take().await
    }

    /// Has the role in this process look at the agenda.
    pub fn ask_for_look(&self, role: Role) {
        self.inbox(role).add(std::iter::empty(), true);
    }

    fn inbox(&self, role: Role) -> &Inbox {
        match role {
            Role::Gate => &self.gate,
            Role::Executor => &self.executor,
        }
    }

    /// Returns when one of the agent's proposals may have changed since this was called.
    pub fn news_for(&self, agent: &AgentName) -> Notified<'_> {
        self.agents[AgentSlots::slot_of(agent)].notified()
    }

    pub fn follow(self: &Arc<Self>, id: ProposalId) -> Follower {
        let mut all = self.followed.lock();
        let (followers, followed) = all.entry(id).or_default();
        *followers += 1;
        Follower { wakers: self.clone(), id, followed: followed.clone() }
    }

    /// Whether a request to this process waits for the proposal.
    pub fn is_followed(&self, id: ProposalId) -> bool {
        self.followed.lock().contains_key(&id)
    }

    /// Of this process's own commit.
    pub fn announce(&self, notices: Notices) {
        notices.actions.into_iter().for_each(|action| action());
        self.tell_agents(AgentSlots::of(&notices.saved));
        self.tell_followers(notices.saved.into_iter().map(|proposal| {
            (
                proposal.id(),
                LatestRevision {
                    revision: proposal.revision(),
                    is_at_rest: !proposal.state().is_under_way(),
                    proposal: Some(proposal),
                },
            )
        }));
        // A role in this process has mostly had its chance in the transaction itself, and found that
        // the proposal must wait. A look costs less than loading each of those again.
        let has_any = |role| notices.handed.iter().any(|handover| handover.role() == role);
        let (gate, executor) = (has_any(Role::Gate), has_any(Role::Executor));
        self.wake(
            &[],
            notices.work_for_gate || gate,
            notices.work_for_executor || executor,
            notices.audit_grew,
        );
    }

    /// Of another process's commit, by way of the text that would reach this one.
    pub fn hear_of(&self, notices: &Notices) {
        notices.hints("other", usize::MAX).iter().for_each(|line| self.pass_on(&Hint::parse(line)));
    }

    /// Of another process's commit.
    pub(crate) fn pass_on(&self, hint: &Hint) {
        self.tell_agents(hint.agents);
        self.tell_followers(hint.saved.iter().map(|&(id, revision, is_at_rest)| {
            (id, LatestRevision { revision, is_at_rest, proposal: None })
        }));
        self.wake(&hint.handed, hint.work_for_gate, hint.work_for_executor, hint.audit_grew);
    }

    /// After a time in which hints could not arrive.
    pub(crate) fn catch_up(&self) {
        self.wake(&[], true, true, true);
    }

    fn tell_agents(&self, slots: AgentSlots) {
        let told = self.agents.iter().enumerate().filter(|(slot, _)| slots.has(*slot));
        told.for_each(|(_, agents)| agents.notify_waiters());
    }

    fn tell_followers(&self, changes: impl Iterator<Item = (ProposalId, LatestRevision)>) {
        let followed = self.followed.lock();
        for (id, heard) in changes {
            let Some((_, followed)) = followed.get(&id) else { continue };
            let mut latest = followed.latest.lock();
            // The notices of two processes can arrive out of order.
            if heard.revision > latest.revision {
                *latest = heard;
                followed.changed.notify_waiters();
            }
        }
    }

    fn wake(&self, handed: &[Handover], gate: bool, executor: bool, audit: bool) {
        for (role, needs_look) in [(Role::Gate, gate), (Role::Executor, executor)] {
            let own = handed.iter().copied().filter(|handover| handover.role() == role);
            self.inbox(role).add(own, needs_look);
        }
        if audit {
            self.audit.notify_waiters();
        }
    }
}

/// Hears of every change to one proposal from the moment that it is made.
pub struct Follower {
    wakers: Arc<Wakers>,
    pub(crate) id: ProposalId,
    pub(crate) followed: Arc<Followed>,
}

impl Drop for Follower {
    fn drop(&mut self) {
        let mut all = self.wakers.followed.lock();
        match all.get_mut(&self.id) {
            Some((followers, _)) if *followers > 1 => *followers -= 1,
            _ => drop(all.remove(&self.id)),
        }
    }
}
