//! Keeps an agent's flood of halts out of the gate's memory, without refusing one (P9).

use writgate_core::{
    budget::{Pool, Share},
    names::AgentName,
};

use super::Budgets;

/// How many halts can be on their way to the store, of all agents together.
const ON_THEIR_WAY: usize = 256;
/// How many of one agent's halts may read their target's facts before they are stored.
const READING: usize = 8;

pub(super) struct Halts(Pool<AgentName>);

impl Default for Halts {
    fn default() -> Self {
        Self(Pool::new(ON_THEIR_WAY))
    }
}

impl Budgets {
    /// Waits, if at all, only for the agent's own earlier halts. Hold the share until this one is stored.
    pub(crate) async fn begin_halt(&self, agent: &AgentName) -> Share<AgentName> {
        self.halts.0.take(agent, 1).await
    }

    /// If so, the agent's next halt is stored before its target is read, since it may well share
    /// an earlier one's write and need no read.
    pub(super) fn has_many_halts(&self, agent: &AgentName) -> bool {
        self.halts.0.held_by(agent) > READING
    }
}
