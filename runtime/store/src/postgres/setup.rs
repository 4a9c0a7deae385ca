//! Finds a PostgreSQL store's tables, and creates or migrates them.

use tokio_postgres::error::SqlState;

use super::{
    calls::Call,
    session::{Fault, Session},
};
use crate::{
    Opening, Result, StoreError,
    schema::{self, Dialect, LATEST, MIGRATION_WAIT, Version},
    sql::Row,
};

/// "WRIT": the advisory lock under which the tables are made and migrated.
const SETUP_LOCK: i64 = 0x5752_4954;
const MIGRATION_TRIES: u32 = 10;

pub(super) struct Tables {
    pub(super) version: Version,
    /// It differs between two stores, even where one was loaded from a dump of the other.
    pub(super) identity: String,
    pub(super) oid: i64,
}

pub(super) fn prepare(session: &mut Session, opening: Opening) -> Result<Tables> {
    if opening != Opening::AsItIs {
        session.with_timeout(MIGRATION_WAIT, |session| migrate(session, opening))?;
    }
    find(session)?.ok_or(StoreError::Missing)
}

fn first_row(session: &mut Session, sql: &str) -> Result<Row> {
    session.exchange(&[Call::new(sql, &[])])?.rows.pop().ok_or(StoreError::Foreign)
}

/// `None` where the schema is missing or empty.
fn find(session: &mut Session) -> Result<Option<Tables>> {
    let survey = "SELECT current_setting('server_encoding'), count(*),
                      count(*) FILTER (WHERE relname IN ('store', 'commits'))
                  FROM pg_namespace JOIN pg_class ON relnamespace = pg_namespace.oid
                  WHERE nspname = 'writgate'";
    let mut row = first_row(session, survey)?;
    let encoding = row.text()?;
    if !matches!(&*encoding, "UTF8" | "SQL_ASCII") {
        return Err(StoreError::Invalid(format!(
            "the store's database has the encoding {encoding}; create it with ENCODING 'UTF8'"
        )));
    }
    match (row.number::<u32>()?, row.number::<u32>()?) {
        (0, _) => return Ok(None),
        (_, 2) => {}
        _ => return Err(StoreError::Foreign),
    }
    // By way of JSON, since version 1 has no `id`.
    let sql =
        "SELECT version, concat_ws(' ', to_jsonb(store) ->> 'id', pg_database.oid, store.tableoid),
                   store.tableoid::bigint
               FROM store, pg_database WHERE datname = current_database()";
    let mut row = first_row(session, sql)?;
    let version = schema::known(row.number()?)?;
    Ok(Some(Tables { version, identity: row.text()?, oid: row.number()? }))
}

/// All in one transaction, which PostgreSQL rolls back if this process dies.
fn migrate(session: &mut Session, opening: Opening) -> Result<()> {
    session.run_script(&format!(
        "BEGIN; SET LOCAL statement_timeout = 0; SELECT pg_advisory_xact_lock({SETUP_LOCK})"
    ))?;
    match find(session)? {
        None if opening == Opening::Create => create(session)?,
        None => return Err(StoreError::Missing),
        Some(Tables { version: LATEST, .. }) => {}
        Some(Tables { version, .. }) => migrate_from(session, version)?,
    }
    Ok(session.run_script("DELETE FROM commits WHERE at < now() - interval '7 days'; COMMIT")?)
}

fn create(session: &Session) -> Result<(), Fault> {
    // `IF NOT EXISTS` would ask for a right that the owner of a ready-made schema may lack.
    if session.first_value("SELECT 1 FROM pg_namespace WHERE nspname = 'writgate'")?.is_none() {
        session.run_script("CREATE SCHEMA writgate")?;
    }
    Dialect::Postgres.migrate(0, LATEST, |sql| session.run_script(sql))
}

fn migrate_from(session: &Session, version: Version) -> Result<(), Fault> {
    // With no other writer at work. The next one finds the new version, and stops if that is too new.
    session.run_script(
        "SET LOCAL enable_seqscan = on; LOCK TABLE store IN EXCLUSIVE MODE; SAVEPOINT unchanged",
    )?;
    let mut tries = 1..MIGRATION_TRIES;
    loop {
        match Dialect::Postgres.migrate(version, LATEST, |sql| session.run_script(sql)) {
            // The readers of a running server lock the tables in another order.
            Err(Fault::Failed(error))
                if error.code() == Some(&SqlState::T_R_DEADLOCK_DETECTED)
                    && tries.next().is_some() =>
            {
                session.run_script("ROLLBACK TO unchanged")?;
            }
            result => return result,
        }
    }
}
