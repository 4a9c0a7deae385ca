//! The scripts of each version, in the order in which they run. A released version is never edited.

use super::{Dialect, Script};

pub(super) const VERSIONS: &[&[Script]] = &[V1, V2];

const BOTH: Option<Dialect> = None;
const SQLITE: Option<Dialect> = Some(Dialect::Sqlite);
const POSTGRES: Option<Dialect> = Some(Dialect::Postgres);

macro_rules! scripts {
    ($($only:ident $file:literal $about:literal;)*) => {
        &[$(Script { only: $only, sql: include_str!($file), about: $about }),*]
    };
}

const V1: &[Script] = scripts! {
    BOTH "v1/tables.sql" "the tables";
    POSTGRES "v1/postgres.sql" "the tables";
};

const V2: &[Script] = scripts! {
    SQLITE "v2/sqlite.sql" "keeping older releases out";
    POSTGRES "v2/postgres.sql" "the store's id";
    BOTH "v2/budgets.sql" "budgets";
    BOTH "v2/limits.sql" "what counts towards limits";
    BOTH "v2/last_runs.sql" "the last run on each target";
    BOTH "v2/own_proposals.sql" "an index of each agent's proposals";
    SQLITE "v2/subjects_sqlite.sql" "the holders of tokens";
    POSTGRES "v2/subjects_postgres.sql" "the holders of tokens";
    BOTH "v2/retries.sql" "retries";
    BOTH "v2/batches.sql" "batches";
    BOTH "v2/revoked_keys.sql" "revoked keys";
    BOTH "v2/in_force.sql" "what is in force";
    BOTH "v2/logins.sql" "logins";
    BOTH "v2/writes_in_doubt.sql" "writes in doubt";
    BOTH "v2/audit_blocks.sql" "the audit log's new table";
    POSTGRES "v2/shared_writing.sql" "locks";
};
