//! A project's store, seen from behind the gateway's back, whichever kind it is.
//!
//! Where `WRITGATE_TEST_POSTGRES` holds the URL of a superuser, with its password, each project gets
//! a database of its own on that server. `tests/services/run` runs the behavioural suite so.

use std::{env, fs};

use rusqlite::{config::DbConfig, fallible_iterator::FallibleIterator, types::ValueRef};
use tokio_postgres::{NoTls, SimpleQueryMessage};
use url::Url;
use writgate_store::{pack, unpack};
use zstd::zstd_safe::find_frame_compressed_size;

use super::{PATIENCE, Project};

pub(crate) const POSTGRES_VARIABLE: &str = "WRITGATE_TEST_POSTGRES";

/// A PostgreSQL database that goes with its project.
pub(super) struct Database {
    admin: Url,
    name: String,
}

impl Database {
    /// `None` where the store is to be SQLite.
    pub(super) fn from_environment() -> Option<Self> {
        let admin = env::var(POSTGRES_VARIABLE).ok()?.parse().unwrap();
        let database = Self { admin, name: format!("test_{:x}", getrandom::u64().unwrap()) };
        run_on_postgres(&database.admin, &format!("CREATE DATABASE {}", database.name)).unwrap();
        Some(database)
    }

    fn url(&self) -> Url {
        self.admin.join(&self.name).unwrap()
    }

    pub(super) fn configure(&self, project: &Project) {
        let mut url = self.url();
        project.credential("store_password", url.password().unwrap());
        url.set_password(None).unwrap();
        project.store_setting(&format!(
            "url = \"{url}?sslmode=disable\"\ncredential = \"store_password\"\ntimeout = \"1m\""
        ));
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let _ = run_on_postgres(&self.admin, &format!("DROP DATABASE {} (FORCE)", self.name));
    }
}

impl Project {
    /// Its executor can no longer renew their leases, so they are soon taken for crashed.
    pub(crate) fn take_runs_away(&self) {
        self.sql("UPDATE agenda SET node = 'the-one-that-took-over'");
    }

    /// Adds lines such as `retention = "1s"` to `[store]`.
    pub(crate) fn store_setting(&self, lines: &str) -> &Self {
        if !self.read("writgate.toml").contains("[store]\n") {
            self.edit_config("[paths]\n", "[store]\n[paths]\n");
        }
        self.edit_config("[store]\n", &format!("[store]\n{lines}\n"))
    }

    /// Runs statements that both stores understand, and gives the rows as text. NULL is empty.
    /// The tables are in `runtime/store/src/schema`; a `serve` must have made them.
    #[track_caller]
    pub(crate) fn sql(&self, statements: &str) -> Vec<Vec<String>> {
        match &self.database {
            Some(database) => {
                let statements = format!("SET search_path = writgate; {statements}");
                run_on_postgres(&database.url(), &statements).unwrap()
            }
            None => run_on_sqlite(self, statements).unwrap(),
        }
    }

    /// The first column of the first row.
    #[track_caller]
    pub(crate) fn sql_value(&self, query: &str) -> String {
        self.sql(query).remove(0).remove(0)
    }

    /// Everything that the store holds; of SQLite, also what was deleted and still lies in its files.
    pub(crate) fn store_text(&self) -> String {
        let (mut text, tables) = match &self.database {
            None => {
                let read = |file| fs::read(self.path(file)).unwrap_or_default();
                let bytes = ["state/writgate.db-wal", "state/writgate.db"].map(read).concat();
                let packed = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(&ZSTD_MAGIC));
                let packed = packed.filter_map(|at| {
                    Some(unpack(&bytes[at..][..find_frame_compressed_size(&bytes[at..]).ok()?]))
                });
                let text = packed.collect::<String>() + &String::from_utf8_lossy(&bytes);
                (text, self.sql("SELECT name FROM sqlite_schema WHERE type = 'table'"))
            }
            Some(_) => (
                String::new(),
                self.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'writgate'"),
            ),
        };
        for row in tables.iter().flat_map(|table| self.sql(&format!("SELECT * FROM {}", table[0])))
        {
            text.extend(row.iter().flat_map(|cell| [cell.clone(), unpacked(cell), "\n".into()]));
        }
        text
    }

    /// Stores each proposal's texts plainly, as version 1 did, so that statements can edit them.
    pub(crate) fn unpack_proposals(&self) {
        for row in self.sql("SELECT id, packed FROM proposals WHERE packed IS NOT NULL") {
            let texts = unpacked(&row[1]).replace('\'', "''");
            let (intent, docket) = texts.split_once('\n').unwrap();
            let edit = format!("intent = '{intent}', docket = '{docket}', packed = NULL");
            self.sql(&format!("UPDATE proposals SET {edit} WHERE id = '{}'", row[0]));
        }
        for row in
            self.sql("SELECT id, packed_status FROM proposals WHERE packed_status IS NOT NULL")
        {
            let edit = format!(
                "status = '{}', packed_status = NULL",
                unpacked(&row[1]).replace('\'', "''")
            );
            self.sql(&format!("UPDATE proposals SET {edit} WHERE id = '{}'", row[0]));
        }
    }

    /// Edits the text of each block of the audit log.
    pub(crate) fn edit_log(&self, edit: impl Fn(&str) -> String) {
        for row in self.sql("SELECT last_id, packed FROM audit_blocks") {
            let packed = hex::encode(pack(&edit(&unpacked(&row[1]))).unwrap());
            let packed = if self.database.is_some() {
                format!("'\\x{packed}'")
            } else {
                format!("x'{packed}'")
            };
            self.sql(&format!(
                "UPDATE audit_blocks SET packed = {packed} WHERE last_id = {}",
                row[0]
            ));
        }
    }

    /// The line of each entry in the log's blocks, unverified.
    pub(crate) fn log_lines(&self) -> Vec<String> {
        let blocks = self.sql("SELECT packed FROM audit_blocks ORDER BY last_id");
        let lines =
            |row: &Vec<String>| Vec::from_iter(unpacked(&row[0]).lines().skip(1).map(String::from));
        blocks.iter().flat_map(lines).collect()
    }

    pub(crate) fn count_entries(&self, event: &str) -> usize {
        self.log_lines()
            .iter()
            .filter(|line| line.contains(&format!(r#""event":"{event}""#)))
            .count()
    }
}

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// Empty unless the cell holds a packed text.
fn unpacked(cell: &str) -> String {
    unpack(
        &cell.strip_prefix("\\x").and_then(|digits| hex::decode(digits).ok()).unwrap_or_default(),
    )
}

fn run_on_sqlite(project: &Project, statements: &str) -> rusqlite::Result<Vec<Vec<String>>> {
    let flags = rusqlite::OpenFlags::SQLITE_OPEN_READ_WRITE;
    let store = rusqlite::Connection::open_with_flags(project.path("state/writgate.db"), flags)?;
    store.busy_timeout(PATIENCE)?;
    store.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    let (mut batch, mut found) = (rusqlite::Batch::new(&store, statements), Vec::new());
    while let Some(mut statement) = batch.next()? {
        let (columns, mut rows) = (statement.column_count(), statement.query([])?);
        while let Some(row) = rows.next()? {
            let text = |column| match row.get_ref_unwrap(column) {
                ValueRef::Integer(number) => number.to_string(),
                ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
                ValueRef::Blob(bytes) => format!("\\x{}", hex::encode(bytes)),
                _ => String::new(),
            };
            found.push((0..columns).map(text).collect());
        }
    }
    Ok(found)
}

fn run_on_postgres(url: &Url, statements: &str) -> Result<Vec<Vec<String>>, tokio_postgres::Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let messages = runtime.block_on(async {
        let (client, socket) = tokio_postgres::connect(url.as_str(), NoTls).await?;
        tokio::spawn(socket);
        client.simple_query(statements).await
    })?;
    let rows = messages.iter().filter_map(|message| {
        let SimpleQueryMessage::Row(row) = message else { return None };
        Some((0..row.len()).map(|column| row.get(column).unwrap_or_default().into()).collect())
    });
    Ok(rows.collect())
}
