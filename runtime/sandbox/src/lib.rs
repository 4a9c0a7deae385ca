//! Packs, keeps and runs handlers.
//!
//! Invariant (P1, P2): this crate reads no credential and opens no socket. A guest reaches the world
//! only through the [`Reads`] or [`Writes`] that the caller hands to one step.

mod cache;
mod call;
mod caller;
mod engine;
mod handler;
mod package;
mod registry;
mod released;
mod resources;
mod shared_code;
mod slots;
mod ticker;

#[cfg(test)]
mod tests;

pub use call::{Reads, Writes};
pub use caller::Caller;
pub use engine::{Sandbox, SandboxError};
pub use handler::{Actions, Handler, PinnedAction};
pub use package::{HOST_WIT, PackError, Package, Source, pack};
pub use registry::{Registered, Registry, RegistryError};
pub use released::Superseded;
pub use slots::max_instances;

/// The components that are built into the binary.
pub fn shipped() -> impl Iterator<Item = &'static [u8]> {
    static SHIPPED: &[&[u8]] = include!(concat!(env!("OUT_DIR"), "/shipped.rs"));
    SHIPPED.iter().copied()
}
