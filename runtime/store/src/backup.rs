//! Copies one consistent state of a store into a SQLite file, and loads such a file into a store.
//!
//! Invariant (P3): a restored store has forgotten what was spent after the backup, so it comes back
//! paused and with no grant that can be spent, in the same transaction that loads it.

use std::path::Path;

use writgate_core::{
    audit::{AuditId, Entry, Event, Subject},
    keys::{Keyring, Role},
    names::ProposalId,
    pause::PauseScope,
    proposal::State,
    time::Timestamp,
};

use crate::{
    Result, Store, StoreError, Tx, Verdict, View,
    sql::{Cell, Row, params},
    sqlite::{self, Sqlite, Table},
    system_clock,
    wake::News,
};

const ROWS_PER_PAGE: u32 = 500;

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
    /// They were under way, and are `unconfirmed` now.
    pub unconfirmed: Vec<ProposalId>,
    /// They still wait for a person, who is warned.
    pub pending: Vec<ProposalId>,
}

impl Store {
    /// Fills the empty file at `path`. Writers go on meanwhile.
    pub async fn back_up(&self, path: &Path) -> Result<()> {
        let path = path.to_owned();
        self.blocking(crate::Priority::Normal, move |shared| {
            let mut file = sqlite::create_backup(&path)?;
            file.begin_write()?;
            shared.read(|view| view.copy_rows(|sql, row| file.defer(sql, row)))?;
            file.commit(&News::default())
        })
        .await
    }

    /// Puts the backup in the place of all that the store holds. Unless `replace` is set, it fails
    /// with [`StoreError::NotEmpty`] where that is anything.
    pub async fn restore(&self, backup: Backup, by: String, replace: bool) -> Result<Restored> {
        let source = backup.0.shared.clone();
        self.write(move |tx| {
            let entries = tx.audit_end()?.id;
            if entries > 0 && !replace {
                return Err(StoreError::NotEmpty(entries));
            }
            for table in sqlite::tables()? {
                tx.execute(&format!("DELETE FROM {}", table.name), &[])?;
            }
            source.read(|view| view.copy_rows(|sql, row| tx.execute(sql, row)))?;
            tx.audit_head = None;
            tx.make_safe(&by, entries)
        })
        .await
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
    fn copy_rows(&mut self, mut insert: impl FnMut(&str, &[Cell]) -> Result<()>) -> Result<()> {
        for Table { name, columns, key_length } in sqlite::tables()? {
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
    fn make_safe(&mut self, by: &str, entries_replaced: AuditId) -> Result<Restored> {
        let now = self.now;
        let open = "SELECT count(*) FROM grants WHERE spent_at IS NULL";
        let grants_voided = self.row(open, &[], Row::number)?.unwrap_or(0);
        // Spent and not removed: they may have been, and a spent grant covers its read-backs.
        self.execute("UPDATE grants SET spent_at = ?1 WHERE spent_at IS NULL", params![now])?;
        // People may have logged out since.
        self.execute("DELETE FROM sessions", &[])?;
        let subject = Subject { person: Some(by.into()), ..Subject::default() };
        let entry = Entry::new(Role::Gate, Event::Restored, subject);
        self.audit(
            &entry.with("grants_voided", grants_voided).with("entries_replaced", entries_replaced),
        )?;
        let reason = "the store was restored from a backup";
        self.pause(PauseScope::Everything, by, Some(reason.into()), Role::Gate)?;

        let mut restored = Restored { grants_voided, ..Restored::default() };
        let unfinished =
            "SELECT proposal_id FROM agenda WHERE queue <> 'remembered' ORDER BY proposal_id";
        for id in self.rows(unfinished, &[], Row::parsed)? {
            let Some(mut proposal) = self.load_to_act(id, Role::Gate)? else { continue };
            if proposal.restored(now)? {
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
