//! Starts a command that reaches what its user can, except Writgate itself.
//!
//! Invariant (P1, P6): a command runs with all of its confinement, or not at all. The kernel holds it,
//! and all that it starts, to that.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod open_paths;
#[cfg(target_os = "linux")]
mod system_calls;

use std::{
    collections::BTreeSet,
    path::PathBuf,
    process::Command,
    sync::{Arc, OnceLock},
};

/// What a connection's command is kept from, beside Writgate's processes.
#[derive(Clone, Debug, Default)]
pub struct Confinement {
    /// Files and folders that it can neither read nor change. They need not exist yet.
    pub hidden: Vec<PathBuf>,
    /// TCP ports, at any address, that it can neither connect to nor listen on.
    pub ports: BTreeSet<u16>,
    /// The same, of listeners that are bound after the config is loaded.
    pub bound_ports: Arc<OnceLock<Vec<u16>>>,
    /// A store in PostgreSQL may let the user in by a Unix socket, without a password.
    pub has_database: bool,
}

impl Confinement {
    /// `Err` says why this machine cannot confine it.
    #[cfg(target_os = "linux")]
    pub(crate) fn apply_to(&self, command: &mut Command) -> Result<(), String> {
        linux::confine(self, command)
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn apply_to(&self, _: &mut Command) -> Result<(), String> {
        Err("that needs Linux".into())
    }
}
