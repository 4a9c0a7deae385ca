//! Ends a guest that asks for more memory than it may have.

use wasmtime::ResourceLimiter;
use writgate_core::value::Failure;

use crate::engine::TABLE_ELEMENTS;

/// Counts all of an instance's memories together.
pub(super) struct MemoryBudget {
    limit: usize,
    used: usize,
}

impl MemoryBudget {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, used: 0 }
    }
}

// A refusal would only make the guest abort, with no word of why. So these end it and say why.
impl ResourceLimiter for MemoryBudget {
    fn memory_growing(
        &mut self,
        now: usize,
        wanted: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.used = self.used.saturating_add(wanted.saturating_sub(now));
        if self.used > self.limit {
            return exceeded(&format!("{} bytes of memory (`guest_memory_bytes`)", self.limit));
        }
        Ok(true)
    }

    fn table_growing(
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
}

fn exceeded(limit: &str) -> wasmtime::Result<bool> {
    let message = format!("The handler was stopped at its limit of {limit}.");
    Err(Failure::new("handler-memory-limit", message).into())
}
