//! Serves a call's first allocations from memory that the instance starts with.
//!
//! Every call has a fresh instance, and growing its memory costs the host more than a whole small
//! call does. What does not fit goes to the standard allocator.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::{Cell, UnsafeCell},
};

const BYTES: usize = 96 * 1024;

struct Heap {
    bytes: UnsafeCell<[u8; BYTES]>,
    used: Cell<usize>,
}

#[global_allocator]
static HEAP: Heap = Heap { bytes: UnsafeCell::new([0; BYTES]), used: Cell::new(0) };

// SAFETY: a guest has one thread.
unsafe impl Sync for Heap {}

// SAFETY: `used` only grows, so no two blocks overlap, and each ends within `bytes`. Any other
// block is the standard allocator's from beginning to end.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let base = self.bytes.get().cast::<u8>();
        let start = (base.addr() + self.used.get()).next_multiple_of(layout.align()) - base.addr();
        if start.saturating_add(layout.size()) > BYTES {
            return unsafe { System.alloc(layout) };
        }
        self.used.set(start + layout.size());
        base.wrapping_add(start)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if block.addr().wrapping_sub(self.bytes.get().addr()) >= BYTES {
            unsafe { System.dealloc(block, layout) }
        }
    }
}
