//! What one agent may hold of the gate, so that one in a loop harms no other.

mod disk;
mod halts;
mod request_memory;
mod runs;
mod waits;

use writgate_core::{
    budget::{Pool, Share},
    caps::Caps,
    names::AgentName,
    proposal::{Kind, Proposal},
};

pub use self::request_memory::MemoryReservation;
use self::{disk::Disk, halts::Halts, request_memory::RequestMemory, runs::Runs, waits::Waits};

/// Few enough that the store has readers left for everything else. One agent gets half.
const LISTS_AT_ONCE: usize = 4;

/// The shared pools are sized when the gate starts. The caps for each agent change with a reload.
pub(crate) struct Budgets {
    /// Questions to the advisor, each of which keeps a connection.
    advice: Pool<AgentName>,
    disk: Disk,
    halts: Halts,
    /// Reads of the store for agents' lists and streams, each of which checks many signatures.
    lists: Pool<AgentName>,
    request_memory: RequestMemory,
    runs: Runs,
    waits: Waits,
}

impl Budgets {
    pub(crate) fn new(caps: &Caps) -> Self {
        Self {
            advice: Pool::new(caps.connections.div_ceil(4)),
            disk: Disk::default(),
            halts: Halts::default(),
            lists: Pool::new(LISTS_AT_ONCE),
            request_memory: RequestMemory::new(caps),
            runs: Runs::default(),
            waits: Waits::new(caps),
        }
    }

    pub(crate) async fn begin_advice(&self, agent: &AgentName) -> Share<AgentName> {
        self.advice.take(agent, 1).await
    }

    pub(crate) async fn begin_list(&self, agent: &AgentName) -> Share<AgentName> {
        self.lists.take(agent, 1).await
    }

    /// Whether the store may well turn the proposal away, or answer it with another. It is then
    /// asked before the target is read, so that the answer is quick and costs the target nothing.
    pub(crate) fn is_near_a_cap(&self, new: &Proposal) -> bool {
        let agent = &new.intent().agent.name;
        match new.record().kind {
            Kind::Halt => self.has_many_halts(agent),
            Kind::Read => self.had_no_run_left(agent, Kind::Read),
            kind => self.had_no_run_left(agent, kind) || self.disk.was_past_budget(agent),
        }
    }
}
