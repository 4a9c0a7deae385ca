//! The instances, memory and processor time that all calls of handlers share.

use std::{io, num::NonZero, sync::Arc, thread};

use tokio::sync::Semaphore;
use wasmtime::Engine;
use writgate_core::{
    action::ActionSpec,
    budget::{CallMemory, HandlerMemory},
    caps::Caps,
    names::AgentName,
};

use crate::{slots::Slots, ticker::Ticker};

// Limits on the parts of one component. Python's has a core module for each native library.
pub(crate) const MEMORIES: u32 = 2;
pub(crate) const TABLES: u32 = 8;
pub(crate) const CORE_INSTANCES: u32 = 256;
pub(crate) const TABLE_ELEMENTS: usize = 64 * 1024;

pub(crate) struct Resources {
    pub(crate) caps: Caps,
    pub(crate) slots: Slots,
    pub(crate) ticker: Ticker,
    /// Limits how many guests may be in a long computation at once, so that cores stay free.
    pub(crate) long_runs: Arc<Semaphore>,
    memory: HandlerMemory,
    /// Halts have memory of their own, so that no number of other calls makes one wait (P9).
    memory_for_halts: HandlerMemory,
}

impl Resources {
    pub(crate) fn new(caps: &Caps, engine: &Engine) -> io::Result<Self> {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        Ok(Self {
            caps: *caps,
            slots: Slots::new(caps),
            ticker: Ticker::start(engine)?,
            long_runs: Arc::new(Semaphore::new(cores.div_ceil(2))),
            memory: HandlerMemory::new(caps.handler_memory_bytes),
            memory_for_halts: HandlerMemory::new(caps.handler_memory_bytes / 4),
        })
    }

    pub(crate) fn memory_for(&self, agent: Option<AgentName>, action: &ActionSpec) -> CallMemory {
        let memory = if action.halt { &self.memory_for_halts } else { &self.memory };
        memory.for_call(agent, action.name.clone())
    }
}
