//! The scripts of each version, in the order in which they run. A released version is never edited.

use super::{
    Dialect::{Postgres, Sqlite},
    Script::{self, Both, Only},
};

pub(super) const VERSIONS: &[&[Script]] = &[V1, V2];

const V1: &[Script] =
    &[Both(include_str!("v1/tables.sql")), Only(Postgres, include_str!("v1/postgres.sql"))];

const V2: &[Script] = &[
    Only(Sqlite, include_str!("v2/sqlite.sql")),
    Only(Postgres, include_str!("v2/postgres.sql")),
    Both(include_str!("v2/budgets.sql")),
    Both(include_str!("v2/limits.sql")),
    Both(include_str!("v2/last_runs.sql")),
    Both(include_str!("v2/own_proposals.sql")),
    Only(Sqlite, include_str!("v2/subjects_sqlite.sql")),
    Only(Postgres, include_str!("v2/subjects_postgres.sql")),
    Both(include_str!("v2/retries.sql")),
    Both(include_str!("v2/revoked_keys.sql")),
    Both(include_str!("v2/writes_in_doubt.sql")),
];
