//! Copies one consistent state of a store into a SQLite file, and loads such a file into a store.
//!
//! Invariant (P3): a restored store has forgotten what was spent after the backup, so it comes back
//! paused and with no grant that can be spent, in the same transaction that loads it.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use writgate_core::{
    audit::{AuditId, Entry, Event, Subject},
    keys::{Keyring, Role},
    lifecycle::after_restore,
    names::ProposalId,
    pause::PauseScope,
    proposal::State,
    time::Timestamp,
};

use crate::{
    Result, Shared, Store, StoreError, Turn, Tx, Verdict, View,
    schema::{LATEST, Version},
    sql::{Cell, Connection, Row, params},
    sqlite::{self, Sqlite, Table},
    system_clock,
    writer::Priority,
};

const ROWS_PER_PAGE: u32 = 500;
/// PostgreSQL ends the sessions of a process a moment after that has stopped.
const SESSIONS_END_WITHIN: Duration = Duration::from_secs(3);

/// A backup's file, opened for reading.
pub struct Backup(Store);

/// What a check of a backup found.
#[derive(Debug)]
pub struct Survey {
    pub audit: Verdict,
    pub proposals: usize,
    /// Those that are not what a role signed.
    pub untrusted: Vec<ProposalId>,
}

#[derive(Debug, Default)]
pub struct Restored {
    pub grants_voided: u32,
    pub logins_removed: u32,
    /// They were under way, and are `unconfirmed` now.
    pub unconfirmed: Vec<ProposalId>,
    /// They still wait for a person, who is warned.
    pub pending: Vec<ProposalId>,
}

impl Store {
    /// Fills the empty file at `path`, in the version that the store has. Writers go on meanwhile.
    pub async fn back_up(&self, path: &Path) -> Result<()> {
        let path = path.to_owned();
        self.blocking(Priority::Normal, move |shared| {
            shared.read(|view| {
                let version = view.connection().version()?;
                sqlite::write_copy(&path, version, |file| {
                    view.copy_rows(version, |sql, row| file.defer(sql, row))
                })
            })
        })
        .await
    }

    /// Fails where [`Self::restore`] would be refused.
    pub async fn check_restorable(&self, replace: bool) -> Result<()> {
        let deadline = Instant::now() + SESSIONS_END_WITHIN;
        loop {
            match self.write(Turn::alone(), move |tx| tx.entries_to_replace(replace)).await {
                Err(StoreError::InUse) if Instant::now() < deadline => {
                    tokio::time::sleep(SESSIONS_END_WITHIN / 30).await;
                }
                verdict => return verdict.map(drop),
            }
        }
    }

    /// Puts the backup in the place of all that the store holds. It fails with
    /// [`StoreError::InUse`] while a server runs, and unless `replace` is set with
    /// [`StoreError::NotEmpty`] where the store holds anything.
    pub async fn restore(&self, backup: Backup, by: String, replace: bool) -> Result<Restored> {
        let mut source = backup.0.blocking(Priority::Normal, in_latest_version).await?;
        self.check_restorable(replace).await?;
        self.write(Turn::alone(), move |tx| {
            // Again, with no other writer at work: a server that starts later sees the restored store.
            let entries = tx.entries_to_replace(replace)?;
            for table in sqlite::tables(LATEST)? {
                tx.execute(&format!("DELETE FROM {}", table.name), &[])?;
            }
            source.begin_read()?;
            View::new(&mut *source, tx.keys(), tx.now, LATEST)
                .copy_rows(LATEST, |sql, row| tx.execute(sql, row))?;
            tx.log = None;
            tx.make_safe(&by, entries)
        })
        .await
    }
}

/// A backup's rows. Those of an older one go through the migrations, in a copy.
fn in_latest_version(backup: &Shared) -> Result<Box<dyn Connection>> {
    match backup.engine.version() {
        LATEST => backup.engine.connect(),
        older => sqlite::migrated_copy(older, |copy| {
            backup.read(|view| view.copy_rows(older, |sql, row| copy.defer(sql, row)))
        }),
    }
}

impl Backup {
    pub fn open(path: &Path, keys: Keyring) -> Result<Self> {
        Store::start(Box::new(Sqlite::open_backup(path)?), keys, system_clock()).map(Self)
    }

    /// Checks the file, the audit chain and every proposal's signatures.
    pub async fn survey(&self) -> Result<Survey> {
        let (proposals, untrusted) = self.0.scan(|view| view.check_proposals()).await?;
        Ok(Survey { audit: self.0.verify_audit(&[]).await?, proposals, untrusted })
    }
}

fn placeholders(count: usize) -> String {
    (1..=count).map(|number| format!("?{number}")).collect::<Vec<_>>().join(", ")
}

impl View<'_> {
    /// Hands on every row of every table, with the statement that inserts it.
    fn copy_rows(
        &mut self,
        version: Version,
        mut insert: impl FnMut(&str, &[Cell]) -> Result<()>,
    ) -> Result<()> {
        for Table { name, columns, key_length } in sqlite::tables(version)? {
            let (all, key) = (columns.join(", "), columns[..key_length].join(", "));
            let sql =
                format!("INSERT INTO {name} ({all}) VALUES ({})", placeholders(columns.len()));
            let beyond = format!("WHERE ({key}) > ({})", placeholders(key_length));
            let mut last = Vec::new();
            loop {
                let condition = if last.is_empty() { "" } else { &beyond };
                let select = format!(
                    "SELECT {all} FROM {name} {condition} ORDER BY {key} LIMIT {ROWS_PER_PAGE}"
                );
                let mut page = self.rows(&select, &last, |row| Ok(row.rest()))?;
                page.iter().try_for_each(|row| insert(&sql, row))?;
                let Some(row) = page.pop() else { break };
                last = row.into_iter().take(key_length).collect();
            }
        }
        Ok(())
    }

    /// Of a SQLite file: how many proposals it has, and which cannot be trusted.
    fn check_proposals(&mut self) -> Result<(usize, Vec<ProposalId>)> {
        if let Some(fault) =
            self.row("PRAGMA quick_check(1)", &[], Row::text)?.filter(|found| found != "ok")
        {
            return Err(StoreError::Invalid(format!("the file is damaged: {fault}")));
        }
        let (mut count, mut untrusted) = (0, Vec::new());
        let mut after = ProposalId::first_at(Timestamp::default());
        loop {
            let sql = "SELECT id FROM proposals WHERE id > ?1 ORDER BY id LIMIT ?2";
            let page = self.rows(sql, params![after, ROWS_PER_PAGE], Row::parsed)?;
            for &id in &page {
                let loaded = match self.load(id) {
                    Err(error) if error.is_of_retired_key() => self.load_retired(id),
                    loaded => loaded,
                };
                match loaded {
                    Err(StoreError::Untrusted { .. }) => untrusted.push(id),
                    loaded => drop(loaded?),
                }
            }
            count += page.len();
            let Some(&last) = page.last() else { return Ok((count, untrusted)) };
            after = last;
        }
    }
}

impl Tx<'_> {
    /// How long the audit log is, if a backup may take its place.
    fn entries_to_replace(&mut self, replace: bool) -> Result<AuditId> {
        // A running server would go on to answer for proposals that the store has forgotten.
        if self.connection().is_shared()? {
            return Err(StoreError::InUse);
        }
        match self.audit_end()?.id {
            entries @ 1.. if !replace => Err(StoreError::NotEmpty(entries)),
            entries => Ok(entries),
        }
    }

    fn make_safe(&mut self, by: &str, entries_replaced: AuditId) -> Result<Restored> {
        let now = self.now;
        let open = "SELECT count(*) FROM grants WHERE spent_at IS NULL";
        let grants_voided = self.row(open, &[], Row::number)?.unwrap_or(0);
        // Open grants are marked spent and not removed: they may have been spent after the backup,
        // and a spent grant covers its read-backs.
        self.execute("UPDATE grants SET spent_at = ?1 WHERE spent_at IS NULL", params![now])?;
        // People may have logged out since.
        self.execute("DELETE FROM sessions", &[])?;
        // An OAuth login may have been removed since, or its refresh token used.
        let logins_removed =
            self.row("SELECT count(*) FROM logins", &[], Row::number)?.unwrap_or(0);
        self.execute("DELETE FROM logins", &[])?;
        let subject = Subject { person: Some(by.into()), ..Subject::default() };
        let entry = Entry::new(Role::Gate, Event::Restored, subject);
        self.audit(
            &entry.with("grants_voided", grants_voided).with("entries_replaced", entries_replaced),
        )?;
        let reason = "the store was restored from a backup";
        self.pause(PauseScope::Everything, by, Some(reason.into()), Role::Gate)?;

        let mut restored = Restored { grants_voided, logins_removed, ..Restored::default() };
        let unfinished =
            "SELECT proposal_id FROM agenda WHERE queue <> 'remembered' ORDER BY proposal_id";
        for id in self.rows(unfinished, &[], Row::parsed)? {
            let Some(mut proposal) = self.load_to_act(id, Role::Gate)? else { continue };
            after_restore(&mut proposal, now)?;
            if proposal.has_moved() {
                self.save(&mut proposal)?;
                match proposal.state() {
                    State::Pending => restored.pending.push(id),
                    _ => restored.unconfirmed.push(id),
                }
            }
        }
        Ok(restored)
    }
}
