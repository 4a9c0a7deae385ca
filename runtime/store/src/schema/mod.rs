//! The versions of the store's tables, and the statements that lead from one to the next.
//!
//! A new store is made by the same statements, so it cannot differ from one that was migrated.
//!
//! Commands use an older store as it is, since an older server may still be running on it. So
//! pausing, the audit log and reading proposals must work on the tables of every version.

mod progress;
mod versions;

use std::time::Duration;

use self::versions::VERSIONS;
use crate::{Result, StoreError};

/// 0 stands for a database without tables.
pub(crate) type Version = usize;

pub(crate) const LATEST: Version = VERSIONS.len();

/// How long a process that starts waits for a migration, its own or another's.
pub(crate) const MIGRATION_WAIT: Duration = Duration::from_secs(3600);

/// What opening a store may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    /// Nothing, so that an older server which runs on it is not locked out by a mere command.
    AsItIs,
    /// Migrates older tables.
    Migrate,
    /// Also creates the store if there is none.
    Create,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Sqlite,
    Postgres,
}

struct Script {
    /// Without a dialect it is in SQLite's words, and `:now` stands for the time in milliseconds.
    only: Option<Dialect>,
    sql: &'static str,
    /// What an operator is told while it runs.
    about: &'static str,
}

impl Dialect {
    /// The statements of each step from one version to another, with what it is about.
    fn steps(self, from: Version, to: Version) -> Vec<(String, &'static str)> {
        let scripts = VERSIONS.iter().take(to).skip(from).copied().flatten();
        let steps = scripts.filter_map(|Script { only, sql, about }| match only {
            None => Some((self.translate(sql), *about)),
            Some(dialect) => (*dialect == self).then(|| ((*sql).to_owned(), *about)),
        });
        let record = match self {
            Self::Sqlite => format!("PRAGMA user_version = {to}"),
            Self::Postgres => format!("UPDATE store SET version = {to}"),
        };
        steps.chain([(record, "the version")]).collect()
    }

    fn translate(self, sql: &str) -> String {
        match self {
            Self::Sqlite => sql.replace(":now", "CAST(unixepoch('subsec') * 1000 AS INTEGER)"),
            // Ids must sort by their bytes, as they do in SQLite.
            Self::Postgres => sql
                .replace(", WITHOUT ROWID", "")
                .replace(" STRICT", "")
                .replace(" INTEGER", " BIGINT")
                .replace(" BLOB", " BYTEA")
                .replace(" TEXT", " TEXT COLLATE \"C\"")
                .replace(":now", "(extract(epoch FROM now()) * 1000)::bigint"),
        }
    }
}

/// The version that a store says it has, if this Writgate knows it.
pub(crate) fn known(version: i64) -> Result<Version> {
    match Version::try_from(version) {
        Ok(known @ 1..=LATEST) => Ok(known),
        Ok(0) | Err(_) => Err(StoreError::Foreign),
        Ok(_) => Err(StoreError::NewerSchema { found: version, known: LATEST }),
    }
}
