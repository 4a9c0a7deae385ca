//! Appends to the audit log, and reads it back verified (P8).

use serde::Serialize;
use writgate_core::{
    audit::{AuditId, Entry, Head, Link, LinkError, StoredLink},
    proposal::Proposal,
    value::Fields,
};

use crate::{
    Result, Store, Tx, View,
    sql::{Row, params},
    wake::LOOK_AGAIN,
};

const PAGE: u32 = 1000;

/// An authenticated entry.
#[derive(Clone, Debug, Serialize)]
pub struct Record {
    #[serde(flatten)]
    pub link: Link,
    #[serde(skip_serializing_if = "Fields::is_empty")]
    pub detail: Fields,
}

impl Record {
    /// What the agent or the person was told.
    pub fn message(&self) -> Option<&str> {
        self.detail.get("message")?.as_str()
    }
}

#[derive(Debug)]
pub enum Verdict {
    Whole(Head),
    Broken { first_bad: AuditId, why: LinkError },
}

fn stored_link(row: &mut Row) -> Result<StoredLink> {
    Ok(StoredLink {
        id: row.number()?,
        link: row.text()?,
        detail: row.optional_text()?,
        signature: row.text()?,
    })
}

impl View<'_> {
    /// Where the log now ends, unverified. [`Store::walk_audit`] can go on from there.
    pub fn audit_end(&mut self) -> Result<Head> {
        let last = "SELECT id, link FROM audit ORDER BY id DESC LIMIT 1";
        let head = self.row(last, &[], |row| Ok(Head::at(row.number()?, &row.text()?)))?;
        Ok(head.unwrap_or_else(Head::of_empty_log))
    }

    /// The proposal's entries, oldest first. One that is missing or changed is left out.
    pub fn timeline(&mut self, proposal: &Proposal) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for &id in proposal.timeline() {
            records.extend(self.audit_record(id)?);
        }
        Ok(records)
    }

    /// `None` where it is missing or changed.
    pub fn audit_record(&mut self, id: AuditId) -> Result<Option<Record>> {
        let sql = "SELECT id, link, detail, signature FROM audit WHERE id = ?1";
        let stored = self.row(sql, params![id], stored_link)?;
        let opened = stored.and_then(|stored| stored.open(self.keys()).ok());
        Ok(opened.map(|(link, detail)| Record { link, detail }))
    }
}

impl Tx<'_> {
    pub fn audit(&mut self, entry: &Entry) -> Result<AuditId> {
        let mut salt = [0; 12];
        getrandom::fill(&mut salt)?;
        let mut head = self.head()?;
        let StoredLink { id, link, detail, signature } =
            head.append(entry, self.now, salt, self.keys())?;
        let sql =
            "INSERT INTO audit (id, event, link, signature, detail) VALUES (?1, ?2, ?3, ?4, ?5)";
        self.execute(sql, params![id, entry.event.as_str(), link, signature, detail])?;
        self.audit_head = Some(head);
        self.news.audit_grew = true;
        Ok(id)
    }

    pub(crate) fn head(&mut self) -> Result<Head> {
        if let Some(head) = self.audit_head {
            return Ok(head);
        }
        let head = self.audit_end()?;
        Ok(*self.audit_head.insert(head))
    }
}

impl Store {
    /// Waits until the log goes beyond that entry, whichever process adds to it, and says where it ends.
    pub async fn audit_grew(&self, beyond: AuditId) -> Result<Head> {
        loop {
            // Made before the look, so that it hears of whatever the look misses.
            let grew = self.shared.wakers.audit.notified();
            let end = self.read(|view| view.audit_end()).await?;
            if end.id > beyond {
                return Ok(end);
            }
            let _ = tokio::time::timeout(LOOK_AGAIN, grew).await;
        }
    }

    /// Checks the chain from `head` to its present end, and hands on each entry that holds.
    pub async fn walk_audit<E: From<crate::StoreError>>(
        &self,
        mut head: Head,
        mut visit: impl FnMut(Record) -> Result<(), E>,
    ) -> Result<Verdict, E> {
        let keys = self.keys();
        loop {
            let sql =
                "SELECT id, link, detail, signature FROM audit WHERE id > ?1 ORDER BY id LIMIT ?2";
            let page =
                self.scan(move |view| view.rows(sql, params![head.id, PAGE], stored_link)).await?;
            if page.is_empty() {
                return Ok(Verdict::Whole(head));
            }
            for stored in &page {
                match head.follow(stored, &keys) {
                    Ok((link, detail)) => visit(Record { link, detail })?,
                    Err(why) => return Ok(Verdict::Broken { first_bad: head.id + 1, why }),
                }
            }
        }
    }
}
