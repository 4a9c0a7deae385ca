//! Reads the audit log. Whatever comes out as a record is authenticated (P8).

mod append;
mod verify;

use std::sync::Arc;

use serde::Deserialize;
use writgate_core::{
    audit::{
        AuditId, Authentic, Block, Erasure, Event, Head, LinkError, Logged, Record, Single, Stored,
    },
    checkpoint::Checkpoint,
    proposal::Proposal,
    ruling::Escalation,
};

pub use self::verify::Verdict;
use crate::{
    Result, Store, View,
    answers::Topic,
    packing::unpack,
    sql::{Cell, Row, params},
    wake::LOOK_AGAIN,
};

const SINGLES_A_PAGE: u32 = 1000;
const BLOCKS_A_PAGE: u32 = 128;
/// A proposal's entries mostly lie in so many blocks.
const BLOCKS_KEPT: usize = 4;

const BLOCKS: &str =
    "SELECT first_id, previous, last_id, hash, signatures, packed FROM audit_blocks";

/// A row of the log. A block's text is unpacked only when its turn comes.
pub(crate) struct Packed(Stored, Vec<u8>);

impl Packed {
    fn single(row: &mut Row) -> Result<Self> {
        let (id, link, detail) = (row.number()?, row.text()?, row.optional_text()?);
        Ok(Self(Stored::Single(Single { id, link, detail, signature: row.text()? }), Vec::new()))
    }

    fn block(row: &mut Row) -> Result<Self> {
        let (first_id, previous) = (row.number()?, row.digest()?);
        let (end, signatures) = (Head { id: row.number()?, hash: row.digest()? }, row.text()?);
        let block = Block { first_id, previous, end, signatures, text: String::new() };
        Ok(Self(Stored::Block(block), row.optional_bytes()?.unwrap_or_default()))
    }

    pub(crate) fn end(&self) -> Head {
        self.0.end()
    }

    pub(crate) fn unpack(self) -> Stored {
        match self.0 {
            Stored::Block(block) => Stored::Block(Block { text: unpack(&self.1), ..block }),
            single => single,
        }
    }
}

impl View<'_> {
    /// Selects the entries of version 1.
    fn singles(&self) -> String {
        let table = if self.is_latest() { "audit_singles" } else { "audit" };
        format!("SELECT id, link, detail, signature FROM {table}")
    }

    /// Where the log now ends, unverified. [`Store::walk_audit`] can go on from there.
    pub fn audit_end(&mut self) -> Result<Head> {
        let last = "SELECT last_id, hash FROM audit_blocks ORDER BY last_id DESC LIMIT 1";
        let read = |row: &mut Row| Ok(Head { id: row.number()?, hash: row.digest()? });
        if self.is_latest()
            && let Some(end) = self.row_on(&[Topic::AuditEnd], last, &[], read)?
        {
            return Ok(end);
        }
        let sql = self.singles() + " ORDER BY id DESC LIMIT 1";
        let last = self.row(&sql, &[], Packed::single)?;
        Ok(last.map_or_else(Head::of_empty_log, |last| last.end()))
    }

    /// Where [`Store::walk_audit`] starts in order to go on after that entry, even if that one is damaged.
    pub fn audit_after(&mut self, id: AuditId) -> Result<Option<Head>> {
        if id == 0 {
            return Ok(Some(Head::of_empty_log()));
        }
        Ok(match self.checked_record(id.saturating_add(1), Erasure::ANYWHERE)? {
            Ok(next) => Some(Head { id, hash: next.link.previous }),
            Err(_) => self.row_with(id)?.map(|row| Head { id, ..row.end() }),
        })
    }

    /// The last of the entries that share a signature with this one.
    pub fn signed_through(&mut self, id: AuditId) -> Result<AuditId> {
        Ok(self.row_with(id)?.map_or(id, |row| row.end().id))
    }

    /// `None` where the log no longer has its commit.
    pub fn id_of(&mut self, entry: &Logged) -> Result<Option<AuditId>> {
        if let (Logged::InCommit(commit, _), None) = (entry, entry.id()) {
            let sql = "SELECT first_id FROM audit_blocks WHERE commit_key = ?1";
            if let Some(first_id) = self.row(sql, params![commit.key()], Row::number)? {
                commit.place_at(first_id);
            }
        }
        Ok(entry.id())
    }

    /// The proposal's entries, oldest first. One that is missing or changed is left out.
    pub fn timeline(&mut self, proposal: &Proposal) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for entry in proposal.timeline() {
            let Some(id) = self.id_of(entry)? else { continue };
            // Once the log has been cut short, another's entry can have this id.
            let is_own = |record: &Record| record.link.subject.proposal_id == Some(proposal.id());
            records.extend(self.audit_record(id)?.filter(is_own));
        }
        Ok(records)
    }

    /// The entries of runs that ended after a person's finding. Those do not move the proposal, so its
    /// timeline lacks them.
    pub fn late_ends(&mut self, proposal: &Proposal) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        let first = proposal
            .timeline()
            .first()
            .filter(|_| self.is_latest() && proposal.may_have_late_ends());
        let Some(first) = first else { return Ok(records) };
        let sql = "SELECT first_id - 1, last_id FROM audit_blocks
                   WHERE events LIKE '%ended-late%' AND last_id > ?1 ORDER BY last_id";
        let after = self.id_of(first)?.unwrap_or_default();
        for block in self.rows(sql, params![after], |row| Ok((row.number()?, row.number()?)))? {
            self.visit_entries(&[Event::EndedLate], block, |_, record| {
                let is_own = record.link.subject.proposal_id == Some(proposal.id());
                records.extend(is_own.then_some(record));
                Ok(())
            })?;
        }
        Ok(records)
    }

    pub fn reasons_shown(&mut self, proposal: &Proposal) -> Result<Option<Vec<Vec<Escalation>>>> {
        let (records, hash) = (self.timeline(proposal)?, Some(proposal.intent().hash()));
        let askings = records.iter().filter(|Record { link, .. }| {
            link.event == Event::Escalated && link.subject.intent_hash == hash
        });
        let reasons =
            askings.map(|asking| Vec::deserialize(asking.detail.get("escalations")?).ok());
        Ok(reasons.collect::<Option<_>>().filter(|_| records.len() == proposal.timeline().len()))
    }

    /// `None` where it is missing or changed.
    pub fn audit_record(&mut self, id: AuditId) -> Result<Option<Record>> {
        let Ok(record) = self.checked_record(id, Erasure::ANYWHERE)? else { return Ok(None) };
        self.unless_wrongly_erased(record)
    }

    /// Hands on each authentic entry of these events in `after < id <= through`, oldest first.
    pub fn visit_entries(
        &mut self,
        events: &[Event],
        (mut after, through): (AuditId, AuditId),
        mut visit: impl FnMut(&mut Self, Record) -> Result<()>,
    ) -> Result<()> {
        while !events.is_empty() && after < through {
            let (page, wanted) = (self.audit_page(events, after, through)?, after + 1..=through);
            after = page.last().map_or(through, |last| last.end().id);
            for row in page {
                let Ok(entries) = row.unpack().authenticate(self.keys()) else { continue };
                let entries = self.keep(entries);
                // The columns are not signed, so each entry's own event decides.
                for id in entries.ids_of(events).filter(|id| wanted.contains(id)) {
                    if let Ok(record) = entries.record(id, Erasure::ANYWHERE)
                        && let Some(record) = self.unless_wrongly_erased(record)?
                    {
                        visit(self, record)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Signs the log's end. Its last entry holds the hash of all before it.
    pub fn checkpoint(&mut self) -> Result<Result<Checkpoint, (AuditId, LinkError)>> {
        let head = self.audit_end()?;
        if head.id > 0
            && let Err(why) = self.entries_with(head.id)?
        {
            return Ok(Err((head.id, why)));
        }
        Ok(Ok(Checkpoint::sign(head, self.now, self.keys())?))
    }

    /// The next rows that have entries in `after < id <= through`. With `events`, it passes over
    /// some that have none of them.
    pub(crate) fn audit_page(
        &mut self,
        events: &[Event],
        after: AuditId,
        through: AuditId,
    ) -> Result<Vec<Packed>> {
        let only = |column| {
            let tests = events.iter().map(|it| format!("{column} LIKE '%{}%'", it.as_str()));
            tests.reduce(|one, other| format!("{one} OR {other}")).unwrap_or("true".into())
        };
        let (singles, of_singles, of_blocks) = (self.singles(), only("event"), only("events"));
        let sql =
            format!("{singles} WHERE id > ?1 AND id <= ?2 AND ({of_singles}) ORDER BY id LIMIT ?3");
        let singles = self.rows(&sql, params![after, through, SINGLES_A_PAGE], Packed::single)?;
        if !singles.is_empty() || !self.is_latest() {
            return Ok(singles);
        }
        let sql = format!(
            "{BLOCKS} WHERE last_id > ?1 AND ({of_blocks})
               AND last_id <= coalesce((SELECT min(last_id) FROM audit_blocks WHERE last_id >= ?2), ?2)
             ORDER BY last_id LIMIT ?3"
        );
        self.rows(&sql, params![after, through, BLOCKS_A_PAGE], Packed::block)
    }

    pub(crate) fn erasure(&mut self) -> Result<Erasure> {
        let sql = format!("{BLOCKS} WHERE events LIKE '%erased%' ORDER BY last_id DESC LIMIT 1");
        let mut latest = if self.is_latest() { self.row(&sql, &[], Packed::block)? } else { None };
        if latest.is_none() {
            let sql = self.singles() + " WHERE event = 'erased' ORDER BY id DESC LIMIT 1";
            latest = self.row(&sql, &[], Packed::single)?;
        }
        let Some(Ok(entries)) = latest.map(|row| row.unpack().authenticate(self.keys())) else {
            return Ok(Erasure::default());
        };
        let records =
            entries.ids_of(&[Event::Erased]).map(|id| entries.record(id, Erasure::ANYWHERE));
        Ok(records.flatten().map(|record| Erasure::vouched_by(&record)).max().unwrap_or_default())
    }

    /// The entries that were signed together with this one.
    pub(crate) fn entries_with(
        &mut self,
        id: AuditId,
    ) -> Result<Result<Arc<Authentic>, LinkError>> {
        if let Some(kept) = self.authentic.iter().find(|kept| kept.ids().contains(&id)) {
            return Ok(Ok(kept.clone()));
        }
        let Some(row) = self.row_with(id)? else { return Ok(Err(LinkError::Missing)) };
        Ok(row.unpack().authenticate(self.keys()).map(|entries| self.keep(entries)))
    }

    fn keep(&mut self, entries: Authentic) -> Arc<Authentic> {
        let entries = Arc::new(entries);
        self.authentic.truncate(BLOCKS_KEPT - 1);
        self.authentic.insert(0, entries.clone());
        entries
    }

    fn row_with(&mut self, id: AuditId) -> Result<Option<Packed>> {
        let (sql, at) =
            (format!("{BLOCKS} WHERE last_id >= ?1 ORDER BY last_id LIMIT 1"), [Cell::from(id)]);
        let block = if self.is_latest() { self.row(&sql, &at, Packed::block)? } else { None };
        match block.filter(|block| block.0.first_id() <= id) {
            None => self.row(&(self.singles() + " WHERE id = ?1"), &at, Packed::single),
            found => Ok(found),
        }
    }

    fn checked_record(
        &mut self,
        id: AuditId,
        erasure: Erasure,
    ) -> Result<Result<Record, LinkError>> {
        Ok(self.entries_with(id)?.and_then(|entries| entries.record(id, erasure)))
    }

    fn unless_wrongly_erased(&mut self, record: Record) -> Result<Option<Record>> {
        let is_whole = !record.erased || record.link.id <= self.erasure()?.through();
        Ok(is_whole.then_some(record))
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
}
