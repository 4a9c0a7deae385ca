//! Tools for those who write handlers and policies: scaffold, build, pack, test, pin and replay.
//!
//! Invariant: nothing here reaches a target or writes to the store.

pub mod actions;
mod cases;
pub mod handler;
pub mod import;
pub mod pins;
pub mod policy;

pub use self::cases::CaseResult;
