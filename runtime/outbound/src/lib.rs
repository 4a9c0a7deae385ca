//! What every outgoing call shares: the HTTP client, and the reader of secret files.
//!
//! Invariant (P1): it opens only the files that its caller names. It knows no connection, and so
//! cannot find a target's credential.

pub mod endpoint;
pub mod http;
pub mod secret_file;

use std::path::{Path, PathBuf};

use writgate_core::names::is_file_name;

/// A mistake in the config table of an issuer, the advisor or a channel.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct TableError {
    /// The key of the table that is at fault.
    pub key: &'static str,
    pub message: String,
}

impl TableError {
    pub fn new(key: &'static str, message: impl Into<String>) -> Self {
        Self { key, message: message.into() }
    }
}

/// The file in the credentials `folder` that a table names at `key`. It is not opened.
pub fn credential_path(
    folder: &Path,
    key: &'static str,
    name: &str,
) -> Result<PathBuf, TableError> {
    if !is_file_name(name) {
        return Err(TableError::new(key, "name a file in the credentials folder, without a path"));
    }
    Ok(folder.join(name))
}
