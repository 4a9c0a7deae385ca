//! Erases what agents, people and targets wrote, once it is old.
//!
//! Invariant (P8): an audit entry loses only its detail, and only in the transaction that adds the
//! gate's signed word for it. Nothing that is unfinished loses its proposal.

use std::time::Duration;

use writgate_core::{
    audit::{AuditId, Entry, Erasure, Stored},
    names::ProposalId,
    time::Timestamp,
};

use crate::{
    Lock, Result, Store, StoreError, Turn, Tx, View,
    packing::pack,
    sql::{Row, params},
};

/// Small enough that no proposal waits long behind a batch.
const PROPOSALS_PER_BATCH: u32 = 200;
const DETAILS_PER_BATCH: usize = 1000;
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Erased {
    pub proposals: usize,
    /// Audit entries that lost their detail.
    pub details: usize,
}

fn housekeeping() -> Turn {
    Turn::ROUTINE.locking(Lock::Housekeeping)
}

impl Store {
    /// Erases what an earlier release left in the unused space of a SQLite file. The first time,
    /// that rewrites the file, and all writers wait: so it is for a process that does not serve yet.
    pub fn clear_unused_space(&self) -> Result<()> {
        self.shared.engine.clear_unused_space()
    }

    /// For a gate: erases whatever is older than `retention`, now and from time to time. It never
    /// returns. `longest_window` tells how far back the limits look.
    pub async fn enforce_retention(
        self,
        retention: Duration,
        longest_window: impl Fn() -> Duration,
    ) {
        // An earlier process may have ended between erasing and dropping the copies.
        let mut has_copies = true;
        loop {
            let now = self.now();
            let erase = async {
                let erased = self.erase_before(now - retention).await?;
                self.erase_charges(now - retention.max(longest_window())).await?;
                Result::<_>::Ok(erased)
            };
            match erase.await {
                Ok(erased) if erased == Erased::default() => {}
                Ok(Erased { proposals, details }) => {
                    has_copies = true;
                    tracing::info!(proposals, details, "erased what is past its retention")
                }
                Err(error) => {
                    has_copies = true;
                    tracing::warn!(%error, "cannot erase what is past its retention")
                }
            }
            has_copies = has_copies && !self.drop_old_copies().await;
            let longest = if has_copies { RETRY_PAUSE } else { LONGEST_PAUSE };
            tokio::time::sleep((retention / 10).clamp(SHORTEST_PAUSE, longest)).await;
        }
    }

    /// Whether they are gone. A long reader, such as a backup, keeps them.
    async fn drop_old_copies(&self) -> bool {
        let dropped = self
            .blocking(crate::writer::Priority::Normal, |shared| shared.engine.drop_old_copies())
            .await;
        dropped.unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot drop the copies of what was erased");
            false
        })
    }

    /// Removes the proposals that had ended by then, and the details of the audit entries until then.
    pub async fn erase_before(&self, cutoff: Timestamp) -> Result<Erased> {
        let erased = Erased {
            proposals: self.erase_proposals(cutoff).await?,
            details: self.erase_details(cutoff).await?,
        };
        if erased != Erased::default() {
            self.write(housekeeping(), move |tx| tx.erase_halts(cutoff)).await?;
            while self.write(housekeeping(), move |tx| tx.erase_changes(cutoff)).await? {}
        }
        Ok(erased)
    }

    /// Removes the charges from before then, unless the window that they were made under still lasts.
    pub(crate) async fn erase_charges(&self, cutoff: Timestamp) -> Result<()> {
        let mut after = Some(ProposalId::first_at(Timestamp::default()));
        while let Some(from) = after {
            let old;
            (old, after) = self.scan(move |view| view.charged_before(cutoff, from)).await?;
            if !old.is_empty() {
                self.write(housekeeping(), move |tx| {
                    old.into_iter().try_for_each(|id| tx.return_charges(id))?;
                    tx.settle_all_returns()
                })
                .await?;
            }
        }
        Ok(())
    }

    async fn erase_proposals(&self, cutoff: Timestamp) -> Result<usize> {
        let (mut count, mut after) = (0, Some(ProposalId::first_at(Timestamp::default())));
        while let Some(from) = after {
            let ended;
            (ended, after) = self.scan(move |view| view.ended_before(cutoff, from)).await?;
            if !ended.is_empty() {
                count += self.write(housekeeping(), move |tx| tx.erase_proposals(&ended)).await?;
            }
        }
        Ok(count)
    }

    async fn erase_details(&self, cutoff: Timestamp) -> Result<usize> {
        let (mut count, mut after) = (0, 0);
        loop {
            let (through, details) = self.scan(move |view| view.old_entries(cutoff, after)).await?;
            if through <= after {
                return Ok(count);
            }
            if details > 0
                && self.write(housekeeping(), move |tx| tx.erase_details(through)).await?
            {
                count += details;
            }
            after = through;
        }
    }
}

/// A proposal at the revision that was found to be old.
type Ended = (ProposalId, u32);

impl View<'_> {
    /// One batch, and where the next begins.
    fn ended_before(
        &mut self,
        cutoff: Timestamp,
        after: ProposalId,
    ) -> Result<(Vec<Ended>, Option<ProposalId>)> {
        let sql = "SELECT id, revision FROM proposals WHERE id > ?1 AND id < ?2
                   AND NOT EXISTS (SELECT 1 FROM agenda WHERE proposal_id = proposals.id) ORDER BY id LIMIT ?3";
        let made_before: Vec<Ended> = self.rows(
            sql,
            params![after, ProposalId::first_at(cutoff), PROPOSALS_PER_BATCH],
            |row| Ok((row.parsed()?, row.number()?)),
        )?;
        let mut ended = Vec::new();
        for &(id, revision) in &made_before {
            match self.load(id) {
                Ok(Some(found)) if !found.stage().is_final() || found.updated_at() > cutoff => {}
                // One that cannot be trusted is never shown, but its text must not stay for ever.
                Ok(_) | Err(StoreError::Untrusted { .. }) => ended.push((id, revision)),
                Err(error) => return Err(error),
            }
        }
        Ok((ended, made_before.last().map(|(id, _)| *id)))
    }

    /// One batch of the proposals whose charges can go, and where the next begins. One that is
    /// unfinished may be charged anew at any moment, and is left.
    fn charged_before(
        &mut self,
        cutoff: Timestamp,
        after: ProposalId,
    ) -> Result<(Vec<ProposalId>, Option<ProposalId>)> {
        let sql = "SELECT proposal_id, max(at), max(expires) FROM limit_charges
                   WHERE proposal_id > ?1 AND proposal_id < ?2
                   AND NOT EXISTS (SELECT 1 FROM agenda WHERE agenda.proposal_id = limit_charges.proposal_id)
                   GROUP BY proposal_id ORDER BY proposal_id LIMIT ?3";
        let charged: Vec<(ProposalId, Timestamp, Timestamp)> = self.rows(
            sql,
            params![after, ProposalId::first_at(cutoff), PROPOSALS_PER_BATCH],
            |row| Ok((row.parsed()?, row.time()?, row.time()?)),
        )?;
        let old = charged.iter().filter(|(_, at, expires)| *at <= cutoff && *expires <= self.now);
        Ok((old.map(|(id, ..)| *id).collect(), charged.last().map(|(id, ..)| *id)))
    }

    /// How far one batch of old entries goes, and how many of them have a detail.
    fn old_entries(&mut self, cutoff: Timestamp, after: AuditId) -> Result<(AuditId, usize)> {
        let (mut through, mut details) = (self.erasure()?.through().max(after), 0);
        for row in self.audit_page(&[], through, AuditId::MAX)? {
            // Only a signed time counts, or an edit could have a recent entry erased.
            let Ok(entries) = row.unpack().authenticate(self.keys()) else { continue };
            for id in through.max(entries.ids().start() - 1) + 1..=*entries.ids().end() {
                let Ok(record) = entries.record(id, Erasure::ANYWHERE) else { continue };
                if record.link.at > cutoff {
                    return Ok((through, details));
                }
                (through, details) = (id, details + usize::from(!record.detail.is_empty()));
            }
            if details >= DETAILS_PER_BATCH {
                break;
            }
        }
        Ok((through, details))
    }
}

impl Tx<'_> {
    fn erase_proposals(&mut self, ended: &[Ended]) -> Result<usize> {
        // Whoever has one is about to change it. The next pass comes back for the rest.
        if !self.try_lock(|| ended.iter().map(|(id, _)| Lock::Proposal(*id)))? {
            return Ok(0);
        }
        let mut count = 0;
        for &(id, revision) in ended {
            let sql = "DELETE FROM proposals WHERE id = ?1 AND revision = ?2";
            if self.changes(sql, params![id, revision])? {
                // Its grants are `id/round`, and `0` is the character after `/`.
                let sql = "DELETE FROM grants WHERE id > ?1 AND id < ?2";
                self.execute(sql, params![format!("{id}/"), format!("{id}0")])?;
                count += 1;
            }
        }
        if count > 0 {
            self.forget_doubts_of_erased()?;
        }
        Ok(count)
    }

    /// `false` if another gate was first.
    fn erase_details(&mut self, through: AuditId) -> Result<bool> {
        self.lock(|| [Lock::Housekeeping])?;
        let done = self.erasure()?.through();
        if through <= done {
            return Ok(false);
        }
        self.audit(&Entry::erasure(through))?;
        let sql = "UPDATE audit_singles SET detail = NULL WHERE id > ?1 AND id <= ?2 AND detail IS NOT NULL";
        self.execute(sql, params![done, through])?;
        let mut after = done;
        while after < through {
            let page = self.audit_page(&[], after, through)?;
            after = page.last().map_or(through, |last| last.end().id);
            for row in page {
                let Stored::Block(block) = row.unpack() else { continue };
                let text = block.text_erased_through(through);
                if text != block.text {
                    let sql = "UPDATE audit_blocks SET packed = ?2 WHERE last_id = ?1";
                    self.execute(sql, params![block.end.id, pack(&text)?])?;
                }
            }
        }
        Ok(true)
    }

    /// A target's name is made from params. Its halt matters while anything proposed before it is unfinished.
    fn erase_halts(&mut self, cutoff: Timestamp) -> Result<()> {
        let oldest = "SELECT proposal_id FROM agenda WHERE queue <> 'remembered' ORDER BY proposal_id LIMIT 1";
        let oldest = self.row(oldest, &[], Row::parsed::<ProposalId>)?;
        if oldest.is_none_or(|oldest| oldest >= ProposalId::first_at(cutoff)) {
            self.execute("DELETE FROM halts WHERE at < ?1", params![cutoff])?;
        }
        Ok(())
    }
}
