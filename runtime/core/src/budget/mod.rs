//! Shares a process's scarce resources, such as memory and sessions, fairly among agents.

mod memory;
mod pool;

pub use memory::{CallMemory, HandlerMemory};
pub use pool::{Pool, Share};
