//! What every command is given.

use std::path::{Path, PathBuf};

use writgate_config::{Config, FILE_NAME};
use writgate_problem::Problem;

use crate::output::Output;

/// The global options.
pub(crate) struct Context {
    pub config: Option<PathBuf>,
    pub output: Output,
}

impl Context {
    pub(crate) fn config_path(&self) -> &Path {
        self.config.as_deref().unwrap_or(Path::new(FILE_NAME))
    }

    /// Whether a config was named, or stands in the current folder.
    pub(crate) fn has_config(&self) -> bool {
        self.config.is_some() || self.config_path().exists()
    }

    /// For a library's warnings.
    pub(crate) fn warn(&self) -> impl Fn(String) {
        |text| self.output.warn(text)
    }

    pub(crate) fn config(&self) -> Result<Config, Problem> {
        Config::load(self.config_path())
    }
}
