//! Jobs that wait for the writer. Agents take turns, so that one's backlog delays no other's job.

use std::collections::{HashMap, VecDeque};

use writgate_core::{
    names::AgentName,
    proposal::{Kind, Proposal},
};

use crate::Step;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Priority {
    Normal,
    Urgent,
}

/// Whose turn at the writer a job takes. One owner's jobs of one priority keep their order.
pub struct Turn {
    pub(crate) owner: Owner,
    pub(crate) priority: Priority,
    /// What the job will do, as far as that is known.
    pub(crate) steps: Option<(Proposal, &'static [Step])>,
}

impl Turn {
    pub const ROUTINE: Self = Self { owner: None, priority: Priority::Normal, steps: None };
    /// Ahead of the queue, and never turned away (P9).
    pub const URGENT: Self = Self { owner: None, priority: Priority::Urgent, steps: None };

    pub fn of_agent(agent: &AgentName) -> Self {
        Self { owner: Some(agent.clone()), priority: Priority::Normal, steps: None }
    }

    /// A halt is urgent (P9).
    pub fn of(proposal: &Proposal) -> Self {
        let is_halt = proposal.record().kind == Kind::Halt;
        let priority = if is_halt { Priority::Urgent } else { Priority::Normal };
        Self { priority, ..Self::of_agent(&proposal.intent().agent.name) }
    }

    /// The same for a job that says what it will do, so that its reads can be made beforehand.
    pub fn to_take(steps: &'static [Step], proposal: &Proposal) -> Self {
        Self { steps: Some((proposal.clone(), steps)), ..Self::of(proposal) }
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
