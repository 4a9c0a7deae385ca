//! Rations the memory that large requests take while they are received, parsed and stored.
//!
//! Bytes and parsed values have a pool each. A request takes them in that order, so requests
//! cannot wait for each other for ever. None is refused here, since it may be a halt (P9).

use writgate_core::{
    budget::{Pool, Share},
    caps::Caps,
    names::AgentName,
};

use crate::Gate;

/// An ordinary request needs less than these, and so never waits, whatever else its agent sends.
const FREE_TO_RECEIVE: usize = 4 * 1024;
const FREE_TO_PARSE: usize = 32 * 1024;
/// A text is in the parsed request, in the proposal and in an audit entry.
const COPIES_OF_A_TEXT: usize = 3;
/// A JSON value takes this much in those places, though it can be sent in two bytes.
const BYTES_FOR_A_VALUE: usize = 192;

pub(super) struct RequestMemory {
    received: Part,
    parsed: Part,
}

struct Part {
    pool: Pool<AgentName>,
    size: usize,
}

/// The memory is the request's for as long as this is held.
#[derive(Default)]
pub struct MemoryReservation {
    _share: Option<Share<AgentName>>,
}

impl RequestMemory {
    pub(super) fn new(caps: &Caps) -> Self {
        let part = |size| Part { pool: Pool::new(size), size };
        let quarter = caps.request_memory_bytes / 4;
        Self { received: part(quarter), parsed: part(3 * quarter) }
    }
}

impl Part {
    async fn take(&self, agent: &AgentName, bytes: usize, free: usize) -> MemoryReservation {
        if bytes <= free {
            return MemoryReservation::default();
        }
        // However large it is, it must fit into what another agent has left.
        MemoryReservation { _share: Some(self.pool.take(agent, bytes.min(self.size / 4)).await) }
    }
}

impl Gate {
    pub async fn reserve_to_receive(&self, agent: &AgentName, bytes: usize) -> MemoryReservation {
        self.budgets.request_memory.received.take(agent, bytes, FREE_TO_RECEIVE).await
    }

    pub async fn reserve_to_parse(&self, agent: &AgentName, json: &[u8]) -> MemoryReservation {
        let values = json.iter().filter(|byte| matches!(byte, b',' | b':' | b'[')).count();
        let bytes = json.len() * COPIES_OF_A_TEXT + values * BYTES_FOR_A_VALUE;
        self.budgets.request_memory.parsed.take(agent, bytes, FREE_TO_PARSE).await
    }
}
