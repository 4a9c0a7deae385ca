//! Jobs that wait for the writer. Agents take turns, so that one's backlog delays no other's job.

use std::collections::{HashMap, VecDeque};

use writgate_core::{
    batch::Batch,
    intent::Intent,
    limits::{Charge, Limit},
    names::AgentName,
    proposal::{Kind, Proposal},
};

use crate::{Lock, Step, read_ahead::Reads};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Priority {
    Normal,
    Urgent,
}

/// Whose turn at the writer a job takes, and what it will need. One owner's jobs of one priority keep
/// their order, unless they wait for different locks.
pub struct Turn {
    pub(super) owner: Owner,
    pub(super) priority: Priority,
    pub(super) needs: Needs,
}

pub(super) struct Needs {
    pub(super) reads: Reads,
    /// The intent that the job will put into its proposal.
    planned: Option<Intent>,
    other_locks: Vec<Lock>,
    pub(super) must_be_alone: bool,
}

impl Needs {
    const NONE: Self =
        Self { reads: Reads::NONE, planned: None, other_locks: Vec::new(), must_be_alone: false };

    pub(super) fn locks(&self) -> Vec<Lock> {
        let mut locks = self.other_locks.clone();
        if let Some((proposal, steps)) = &self.reads.steps {
            locks.extend(Lock::all_of(proposal));
            // How many of an agent's halts may run depends on its others.
            let counts = steps.contains(&Step::Admit) || proposal.record().kind == Kind::Halt;
            locks.extend(counts.then(|| Lock::agent_of(proposal)));
        }
        locks.extend(self.planned.iter().flat_map(|intent| intent.targets()).map(Lock::Target));
        locks.extend(self.reads.quotas.iter().map(|(bucket, _)| Lock::Bucket(bucket.clone())));
        locks
    }
}

impl Turn {
    pub const ROUTINE: Self = Self { owner: None, priority: Priority::Normal, needs: Needs::NONE };
    /// Ahead of the queue, and never turned away (P9).
    pub const URGENT: Self = Self { owner: None, priority: Priority::Urgent, needs: Needs::NONE };

    /// With no other writer at work in any process.
    pub(crate) fn alone() -> Self {
        Self { needs: Needs { must_be_alone: true, ..Needs::NONE }, ..Self::ROUTINE }
    }

    /// For a request that makes no proposal.
    pub fn of_agent(agent: &AgentName) -> Self {
        Self { owner: Some(agent.clone()), ..Self::ROUTINE }.locking(Lock::Agent(agent.to_string()))
    }

    /// For a job that may save the proposal. A halt is urgent (P9).
    pub fn of(proposal: &Proposal) -> Self {
        Self::to_take(&[], proposal)
    }

    /// The same for a job that says what it will do, so that its reads can be made beforehand.
    pub fn to_take(steps: &'static [Step], proposal: &Proposal) -> Self {
        let reads = Reads { steps: Some((proposal.clone(), steps)), ..Reads::NONE };
        let is_halt = proposal.record().kind == Kind::Halt;
        Self {
            owner: Some(proposal.intent().agent.name.clone()),
            priority: if is_halt { Priority::Urgent } else { Priority::Normal },
            needs: Needs { reads, ..Needs::NONE },
        }
    }

    /// For a job that may save any of its steps.
    pub fn of_batch(batch: &Batch) -> Self {
        let owner = Some(batch.first().intent().agent.name.clone());
        batch
            .steps()
            .iter()
            .flat_map(Lock::all_of)
            .fold(Self { owner, ..Self::ROUTINE }, Self::locking)
    }

    /// The job may grant this intent, with these charges.
    pub fn granting(mut self, intent: &Intent, charges: Vec<(Limit, Charge)>) -> Self {
        let quotas = charges.into_iter().map(|(limit, charge)| (charge.bucket, limit.window.0));
        (self.needs.planned, self.needs.reads.quotas) = (Some(intent.clone()), quotas.collect());
        self
    }

    pub fn locking(mut self, lock: Lock) -> Self {
        self.needs.other_locks.push(lock);
        self
    }

    /// With the same needs, in the place that `other` has.
    pub fn placed_as(self, other: Self) -> Self {
        Self { needs: self.needs, ..other }
    }
}

/// `None` stands for people and for Writgate itself.
pub(crate) type Owner = Option<AgentName>;

pub(crate) struct Queues<T> {
    by_owner: HashMap<Owner, VecDeque<T>>,
    /// Those who have a job waiting, the next to be served first.
    turns: VecDeque<Owner>,
    len: usize,
}

impl<T> Default for Queues<T> {
    fn default() -> Self {
        Self { by_owner: HashMap::new(), turns: VecDeque::new(), len: 0 }
    }
}

impl<T> Queues<T> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether the owner has fewer jobs waiting than there is room left for, out of `max`. People
    /// are not held to what agents have left.
    pub(crate) fn has_room(&self, owner: &Owner, max: usize) -> bool {
        let own = self.by_owner.get(owner).map_or(0, VecDeque::len);
        own < if owner.is_some() { max.saturating_sub(self.len) } else { max }
    }

    pub(crate) fn push(&mut self, owner: Owner, job: T) {
        let queue = self.by_owner.entry(owner.clone()).or_default();
        if queue.is_empty() {
            self.turns.push_back(owner);
        }
        queue.push_back(job);
        self.len += 1;
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        let owner = self.turns.pop_front()?;
        let queue = self.by_owner.get_mut(&owner)?;
        let job = queue.pop_front()?;
        if queue.is_empty() {
            self.by_owner.remove(&owner);
        } else {
            self.turns.push_back(owner);
        }
        self.len -= 1;
        Some(job)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agents_backlog_leaves_others_room_and_their_turn() {
        let (mut queues, [hog, other]) =
            (Queues::default(), ["hog", "other"].map(|name| name.parse().ok()));
        while queues.has_room(&hog, 8) {
            queues.push(hog.clone(), "hog");
        }
        for (owner, job) in [(other, "other"), (None, "person")] {
            assert!(queues.has_room(&owner, 8));
            queues.push(owner, job);
        }
        let served: Vec<_> = std::iter::from_fn(|| queues.pop()).collect();
        assert_eq!(served, ["hog", "other", "person", "hog", "hog", "hog"]);
    }
}
