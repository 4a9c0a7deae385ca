//! Ends a guest that exceeds its memory limit, and makes it wait while the shared memory is used up.

use std::sync::Arc;

use async_trait::async_trait;
use wasmtime::ResourceLimiterAsync;
use writgate_core::{budget::CallMemory, code::Code, value::Failure};

use super::meter::Meter;
use crate::resources::{CORE_INSTANCES, MEMORIES, TABLE_ELEMENTS, TABLES};

/// Counts all of an instance's memories together.
pub(super) struct MemoryBudget {
    pub(super) shared: CallMemory,
    meter: Arc<Meter>,
    limit: usize,
    used: usize,
}

impl MemoryBudget {
    pub(super) fn new(limit: usize, shared: CallMemory, meter: Arc<Meter>) -> Self {
        Self { shared, meter, limit, used: 0 }
    }
}

// Refusing to grow would make the guest abort without a reason, so these end it with a failure that
// names the limit.
#[async_trait]
impl ResourceLimiterAsync for MemoryBudget {
    async fn memory_growing(
        &mut self,
        now: usize,
        wanted: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let more = wanted.saturating_sub(now);
        self.used = self.used.saturating_add(more);
        if self.used > self.limit {
            return exceeded(&format!("{} bytes of memory (`guest_memory_bytes`)", self.limit));
        }
        // A guest's initial memory is mapped from the component and costs little, so only growth is
        // counted.
        if now > 0 {
            self.meter.excluding(self.shared.grow(more)).await;
        }
        Ok(true)
    }

    async fn table_growing(
        &mut self,
        _: usize,
        wanted: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if wanted > TABLE_ELEMENTS {
            return exceeded(&format!("{TABLE_ELEMENTS} entries in a table"));
        }
        Ok(true)
    }

    // The pool checks these when a component is compiled, but cannot see into a shared module then.
    // Without them here, one call could take other calls' places in the pool (P9).
    fn memories(&self) -> usize {
        MEMORIES as usize
    }

    fn tables(&self) -> usize {
        TABLES as usize
    }

    fn instances(&self) -> usize {
        CORE_INSTANCES as usize
    }
}

fn exceeded(limit: &str) -> wasmtime::Result<bool> {
    let message = format!("The handler was stopped at its limit of {limit}.");
    Err(Failure::new(Code::HandlerMemoryLimit, message).into())
}
