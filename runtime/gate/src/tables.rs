//! What the checks of the gate's config tables share.

use std::path::{Path, PathBuf};

use writgate_core::names::is_file_name;

/// A mistake in one of the gate's tables.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct TableError {
    /// The key of the table that is at fault.
    pub key: &'static str,
    pub message: String,
}

impl TableError {
    pub(crate) fn new(key: &'static str, message: impl Into<String>) -> Self {
        Self { key, message: message.into() }
    }
}

/// The file in the credentials `folder` that a table names at `key`. It is not opened.
pub(crate) fn credential_path(
    folder: &Path,
    key: &'static str,
    name: &str,
) -> Result<PathBuf, TableError> {
    if !is_file_name(name) {
        return Err(TableError::new(key, "name a file in the credentials folder, without a path"));
    }
    Ok(folder.join(name))
}
