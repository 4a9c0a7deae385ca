//! Ends a transaction. What depends on its place among the commits is written last: its audit
//! entries, the record of touched targets, and the positions of its changes.

use writgate_core::audit::AuditId;

use crate::{
    CountedEntry, Notices, Position, Result, Tx,
    packing::pack,
    sql::{Ending, PackedBlock, params},
};

pub(crate) struct Committed {
    /// An entry that is on disk now, and the transaction's last if it has any.
    pub(crate) last_id: AuditId,
    pub(crate) notices: Notices,
    pub(crate) counted: Vec<CountedEntry>,
}

impl Tx<'_> {
    /// Returns once the transaction is on disk.
    pub(crate) fn finish(mut self) -> Result<Committed> {
        let ending = self.ending()?;
        let (notices, counted) =
            (std::mem::take(&mut self.notices), std::mem::take(&mut self.counted));
        let is_empty =
            ending.block.is_none() && ending.touched.is_empty() && ending.news.is_empty();
        let last_id = match self.commit.clone().filter(|_| !is_empty) {
            Some(commit) => {
                let last_id = self.connection().place_and_commit(&ending, &notices)?;
                let entries = ending.block.map_or(0, |block| block.signed.entries());
                commit.place_at(last_id.saturating_sub(entries) + 1);
                last_id
            }
            None => {
                let last_id = self.write_in_place(ending)?;
                self.connection().commit(&notices)?;
                last_id
            }
        };
        Ok(Committed { last_id, notices, counted })
    }

    fn ending(&mut self) -> Result<Ending> {
        let (seen, mut block) = (self.seen_end()?, None);
        if let Some(log) = self.log.take()
            && let Some(signed) = log.draft.sign(self.keys())?
        {
            let events = Vec::from_iter(log.events).join(" ");
            block = Some(PackedBlock { text: pack(&signed.text)?, signed, events });
        }
        let (touched, earliest) =
            (self.touched.keys().copied().collect(), Position::first_at(self.now).0);
        let news = std::mem::take(&mut self.news).into_iter().collect();
        Ok(Ending { seen, block, touched, earliest, news })
    }

    /// For a transaction that has the store to itself. Any other has `end_commit` do the same.
    fn write_in_place(&mut self, ending: Ending) -> Result<AuditId> {
        let Ending { seen, block, touched, earliest, news } = ending;
        let end = block.as_ref().map_or(seen, |block| block.signed.end_after(seen));
        if let Some(PackedBlock { signed, events, text }) = block {
            let sql = "INSERT INTO audit_blocks (last_id, first_id, events, previous, hash, signatures, packed)
                       VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)";
            let row =
                params![end.id, seen.id + 1, events, seen.hash, end.hash, signed.signatures, text];
            self.execute(sql, row)?;
        }
        for slot in touched {
            let sql = "INSERT INTO touches (slot, audit_id) VALUES (?1, ?2)
                       ON CONFLICT (slot) DO UPDATE SET audit_id = ?2";
            self.execute(sql, params![slot, end.id])?;
        }
        for (holder, items) in news {
            let sql = "INSERT INTO changes (holder, position, proposals) VALUES (?1, coalesce(
                           (SELECT max(position) FROM changes WHERE holder = ?1 AND position > ?2), ?2) + ?3, ?4)";
            self.execute(sql, params![holder, earliest, items.len() as u64, items.concat()])?;
        }
        Ok(end.id)
    }
}
