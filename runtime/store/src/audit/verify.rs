//! Checks that the audit log is one whole chain (P8).
//!
//! Where writers work at the same time, the database gives each block its place, and no role signs
//! that. What holds the order is that each block names the end that its writer saw, and that a
//! writer has always seen its own last block.

use std::collections::{BTreeMap, HashMap};

use writgate_core::{
    audit::{AuditId, Head, Header, LinkError, Record},
    checkpoint::Checkpoint,
    digest::Digest,
};

use crate::{
    Result, Store, StoreError, View,
    sql::{Row, params},
};

/// How many of the newest proposals are asked how long the log should be.
const WITNESSES: u32 = 256;
/// A block mostly names one of the last few. An earlier one is looked up.
const ENDS_KEPT: usize = 1024;

#[derive(Debug)]
pub enum Verdict {
    Whole(Head),
    Broken { first_bad: AuditId, why: LinkError },
}

/// What a walk remembers of the blocks that it has passed.
struct Past {
    start: AuditId,
    ends: BTreeMap<AuditId, Digest>,
    /// Where each writer's latest block ends.
    writers: HashMap<u64, AuditId>,
}

impl Past {
    async fn admits(&self, store: &Store, Header { after, shared, .. }: &Header) -> Result<bool> {
        let after = *after;
        // Else it is a copy of an earlier block, or was moved behind a later one.
        let own = shared.as_ref().and_then(|(writer, _)| self.writers.get(writer));
        if own.is_some_and(|own| after.id < *own) {
            return Ok(false);
        } else if let Some(hash) = self.ends.get(&after.id) {
            return Ok(*hash == after.hash);
        }
        let found =
            store.read(move |view| Ok(view.row_with(after.id)?.map(|row| row.end()))).await?;
        // A walk that begins behind a gap says nothing of the gap.
        Ok(found.map_or(after.id < self.start, |found| found == after))
    }

    fn pass(&mut self, header: Option<&Header>, end: Head) {
        self.writers.extend(header.and_then(|it| Some((it.shared.as_ref()?.0, end.id))));
        self.ends.insert(end.id, end.hash);
        if self.ends.len() > ENDS_KEPT {
            self.ends.pop_first();
        }
    }
}

impl View<'_> {
    /// How far the log must go, by the entries that the newest proposals name under their signatures.
    fn latest_entry_named(&mut self) -> Result<AuditId> {
        let (sql, mut latest) = ("SELECT id FROM proposals ORDER BY id DESC LIMIT ?1", 0);
        for id in self.rows(sql, params![WITNESSES], Row::text)? {
            let Ok(id) = id.parse() else { continue };
            let Some(found) = self.load_if_trusted(id)? else { continue };
            let Some(last) = found.timeline().last() else { continue };
            latest = latest.max(match self.id_of(last)? {
                Some(id) => id,
                None => self.audit_end()?.id + 1,
            });
        }
        Ok(latest)
    }
}

impl Store {
    /// Checks the chain from `head` to its present end, and hands on each entry that holds.
    pub async fn walk_audit<E: From<StoreError>>(
        &self,
        mut head: Head,
        mut visit: impl FnMut(Record) -> Result<(), E>,
    ) -> Result<Verdict, E> {
        let (keys, ends) = (self.keys(), BTreeMap::from([(head.id, head.hash)]));
        let mut past = Past { start: head.id, ends, writers: HashMap::new() };
        loop {
            // In one snapshot, since retention may be at work.
            let (page, erasure, end) = self
                .scan(move |view| {
                    let end = view.audit_end()?.id;
                    Ok((view.audit_page(&[], head.id, end)?, view.erasure()?, end))
                })
                .await?;
            let is_last = page.last().is_none_or(|last| last.end().id >= end);
            for stored in page.into_iter().map(|row| row.unpack()) {
                let broken = |head: Head, why| Ok(Verdict::Broken { first_bad: head.id + 1, why });
                let is_next = stored.first_id() <= head.id + 1;
                let entries = match stored.authenticate(&keys) {
                    _ if !is_next => return broken(head, LinkError::Missing),
                    Ok(entries) => entries,
                    Err(why) => return broken(head, why),
                };
                if let Some(header) = entries.header()
                    && !past.admits(self, header).await?
                {
                    return broken(head, LinkError::OtherPast(header.after.id));
                }
                for id in head.id + 1..=*entries.ids().end() {
                    match entries.record(id, erasure).and_then(|it| head.follow(&it).map(|()| it)) {
                        Ok(record) => visit(record)?,
                        Err(why) => return broken(head, why),
                    }
                }
                past.pass(entries.header(), head);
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
        let compare = |record: Record| {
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
