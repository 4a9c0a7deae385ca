//! Appends to the audit log, and reads it back verified (P8).

use serde::{Deserialize, Serialize};
use writgate_core::{
    audit::{AuditId, Entry, Erasure, Event, Head, Link, LinkError, StoredLink},
    checkpoint::Checkpoint,
    digest::Digest,
    proposal::Proposal,
    ruling::Escalation,
    value::Fields,
};

use crate::{
    Result, Store, StoreError, Tx, View,
    read_ahead::Topic,
    sql::{Row, params},
    wake::LOOK_AGAIN,
};

const PAGE: u32 = 1000;
/// How many of the newest proposals are asked how long the log should be.
const WITNESSES: u32 = 256;

/// An authenticated entry.
#[derive(Clone, Debug, Serialize)]
pub struct AuditRecord {
    #[serde(flatten)]
    pub link: Link,
    /// What the next entry has as `previous`.
    pub hash: Digest,
    pub signature: String,
    #[serde(skip_serializing_if = "Fields::is_empty")]
    pub detail: Fields,
    /// Retention has erased its detail.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub erased: bool,
}

impl AuditRecord {
    pub(crate) fn new(stored: StoredLink, (link, detail): (Link, Fields)) -> Self {
        let erased = link.detail_hash.is_some() && stored.detail.is_none();
        Self { link, hash: Digest::of(&stored.link), signature: stored.signature, detail, erased }
    }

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

pub(crate) fn stored_link(row: &mut Row) -> Result<StoredLink> {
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
        let head = self.row_on(&[Topic::AuditEnd], last, &[], |row| {
            Ok(Head::at(row.number()?, &row.text()?))
        })?;
        Ok(head.unwrap_or_else(Head::of_empty_log))
    }

    /// Where [`Store::walk_audit`] starts in order to go on after that entry, even if that one is damaged.
    pub fn audit_after(&mut self, id: AuditId) -> Result<Option<Head>> {
        if id == 0 {
            return Ok(Some(Head::of_empty_log()));
        }
        let next = self.audit_entry(id.saturating_add(1))?;
        Ok(match next.and_then(|next| next.authenticate(self.keys()).ok()) {
            Some(next) => Some(Head { id, hash: next.previous }),
            None => self.audit_entry(id)?.map(|stored| Head::at(id, &stored.link)),
        })
    }

    /// The proposal's entries, oldest first. One that is missing or changed is left out.
    pub fn timeline(&mut self, proposal: &Proposal) -> Result<Vec<AuditRecord>> {
        let mut records = Vec::new();
        for &id in proposal.timeline() {
            // Once the log has been cut short, another's entry can have this id.
            let is_own =
                |record: &AuditRecord| record.link.subject.proposal_id == Some(proposal.id());
            records.extend(self.audit_record(id)?.filter(is_own));
        }
        Ok(records)
    }

    pub fn reasons_shown(&mut self, proposal: &Proposal) -> Result<Option<Vec<Vec<Escalation>>>> {
        let (records, hash) = (self.timeline(proposal)?, Some(proposal.intent().hash()));
        let askings = records.iter().filter(|AuditRecord { link, .. }| {
            link.event == Event::Escalated && link.subject.intent_hash == hash
        });
        let reasons =
            askings.map(|asking| Vec::deserialize(asking.detail.get("escalations")?).ok());
        Ok(reasons.collect::<Option<_>>().filter(|_| records.len() == proposal.timeline().len()))
    }

    /// `None` where it is missing or changed.
    pub fn audit_record(&mut self, id: AuditId) -> Result<Option<AuditRecord>> {
        let Some(stored) = self.audit_entry(id)? else { return Ok(None) };
        let erasure = if stored.detail.is_none() { self.erasure()? } else { Erasure::default() };
        Ok(stored.open(self.keys(), erasure).ok().map(|opened| AuditRecord::new(stored, opened)))
    }

    /// Signs the log's end. Its last entry holds the hash of all before it.
    pub fn checkpoint(&mut self) -> Result<Result<Checkpoint, (AuditId, LinkError)>> {
        let head = self.audit_end()?;
        if let Some(Err(why)) =
            self.audit_entry(head.id)?.map(|last| last.authenticate(self.keys()))
        {
            return Ok(Err((head.id, why)));
        }
        Ok(Ok(Checkpoint::sign(head, self.now, self.keys())?))
    }

    pub(crate) fn audit_entry(&mut self, id: AuditId) -> Result<Option<StoredLink>> {
        let sql = "SELECT id, link, detail, signature FROM audit WHERE id = ?1";
        self.row(sql, params![id], stored_link)
    }

    pub(crate) fn audit_page(&mut self, after: AuditId) -> Result<Vec<StoredLink>> {
        let sql =
            "SELECT id, link, detail, signature FROM audit WHERE id > ?1 ORDER BY id LIMIT ?2";
        self.rows(sql, params![after, PAGE], stored_link)
    }

    pub(crate) fn erasure(&mut self) -> Result<Erasure> {
        let sql = "SELECT id, link, detail, signature FROM audit WHERE event = 'erased' ORDER BY id DESC LIMIT 1";
        let latest = self.row(sql, &[], stored_link)?;
        Ok(latest.map(|stored| Erasure::vouched_by(&stored, self.keys())).unwrap_or_default())
    }

    /// The latest entry that one of the newest proposals names under its signature.
    fn latest_entry_named(&mut self) -> Result<AuditId> {
        let (sql, mut latest) = ("SELECT id FROM proposals ORDER BY id DESC LIMIT ?1", 0);
        for id in self.rows(sql, params![WITNESSES], Row::text)? {
            let Ok(id) = id.parse() else { continue };
            match self.load(id) {
                Ok(Some(found)) => latest = found.timeline().iter().copied().fold(latest, Ord::max),
                Ok(None) | Err(StoreError::Untrusted { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(latest)
    }
}

impl Tx<'_> {
    pub fn audit(&mut self, entry: &Entry) -> Result<AuditId> {
        let mut salt = [0; 12];
        if !entry.detail.is_empty() {
            getrandom::fill(&mut salt)?;
        }
        let mut head = self.head()?;
        let StoredLink { id, link, detail, signature } =
            head.append(entry, self.now, salt, self.keys())?;
        let sql =
            "INSERT INTO audit (id, event, link, signature, detail) VALUES (?1, ?2, ?3, ?4, ?5)";
        self.execute_on(
            &[Topic::AuditEnd],
            sql,
            params![id, entry.event.as_str(), link, signature, detail],
        )?;
        self.count_after_commit(entry)?;
        self.audit_head = Some(head);
        self.notices.audit_grew = true;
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
            let grew = self.shared.listening().audit.notified();
            let end = self.read(|view| view.audit_end()).await?;
            if end.id > beyond {
                return Ok(end);
            }
            let _ = tokio::time::timeout(LOOK_AGAIN, grew).await;
        }
    }

    /// Checks the chain from `head` to its present end, and hands on each entry that holds.
    pub async fn walk_audit<E: From<StoreError>>(
        &self,
        mut head: Head,
        mut visit: impl FnMut(AuditRecord) -> Result<(), E>,
    ) -> Result<Verdict, E> {
        let keys = self.keys();
        loop {
            // In one snapshot, since retention may be at work.
            let (page, erasure) =
                self.scan(move |view| Ok((view.audit_page(head.id)?, view.erasure()?))).await?;
            let is_last = page.len() < PAGE as usize;
            for stored in page {
                match head.follow(&stored, &keys, erasure) {
                    Ok(opened) => visit(AuditRecord::new(stored, opened))?,
                    Err(why) => return Ok(Verdict::Broken { first_bad: head.id + 1, why }),
                }
            }
            if is_last {
                return Ok(Verdict::Whole(head));
            }
        }
    }

    /// Checks the whole chain, and that it still holds all that each checkpoint saw.
    pub async fn verify_audit(&self, checkpoints: &[Checkpoint]) -> Result<Verdict> {
        let named = self.scan(|view| view.latest_entry_named()).await?;
        let reached = checkpoints.iter().map(|checkpoint| checkpoint.id).fold(named, Ord::max);
        let mut ahead: Vec<_> = checkpoints.iter().filter(|checkpoint| checkpoint.id > 0).collect();
        ahead.sort_by_key(|checkpoint| std::cmp::Reverse(checkpoint.id));
        let mut replaced = None;
        let compare = |record: AuditRecord| {
            while let Some(seen) = ahead.pop_if(|checkpoint| checkpoint.id == record.link.id) {
                if seen.hash != record.hash {
                    let why = LinkError::Replaced(seen.at);
                    replaced.get_or_insert(Verdict::Broken { first_bad: seen.id, why });
                }
            }
            Result::<()>::Ok(())
        };
        let verdict = self.walk_audit(Head::of_empty_log(), compare).await?;
        Ok(match replaced.unwrap_or(verdict) {
            Verdict::Whole(end) if end.id < reached => {
                Verdict::Broken { first_bad: end.id + 1, why: LinkError::Cut(reached) }
            }
            verdict => verdict,
        })
    }
}
