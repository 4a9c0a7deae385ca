//! What proposals have used of their limits.
//!
//! Invariant: a bucket's tally is the sum of its charges, those of one item counting once. A check
//! reads that one number, so its cost does not grow with history or with the limit's size.

use writgate_core::{limits::Charge, names::ProposalId, time::Timestamp};

use crate::{
    Result, Tx,
    sql::{Cell, Row, params},
};

/// How many charges a refusal reads to say when there will be room.
const MAX_FORECAST: u32 = 1000;

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Room {
    Enough,
    /// Not before then.
    Later(Timestamp),
    /// The charge alone is over the limit.
    Never,
}

impl Tx<'_> {
    pub fn room_for(&mut self, charge: &Charge, max: u64) -> Result<Room> {
        if charge.amount > max {
            return Ok(Room::Never);
        }
        let bucket = &charge.bucket;
        let expired = "SELECT proposal_id, bucket, item, amount FROM charges WHERE bucket = ?1 AND expires <= ?2";
        self.remove_charges(expired, params![bucket, self.now])?;
        let total: u64 = self
            .row("SELECT total FROM tallies WHERE bucket = ?1", params![bucket], Row::number)?
            .unwrap_or(0);
        let mut excess = (total + charge.amount).saturating_sub(max);
        if excess == 0 || self.is_counted(charge)? {
            return Ok(Room::Enough);
        }
        let soonest = match charge.item {
            None => {
                "SELECT expires, amount FROM charges WHERE bucket = ?1 ORDER BY expires LIMIT ?2"
            }
            Some(_) => {
                "SELECT max(expires), max(amount) FROM charges WHERE bucket = ?1 GROUP BY item ORDER BY 1 LIMIT ?2"
            }
        };
        let mut then = self.now;
        for (expires, amount) in self
            .rows(soonest, params![bucket, MAX_FORECAST], |row| Ok((row.time()?, row.number()?)))?
        {
            (then, excess) = (expires, excess.saturating_sub(amount));
            if excess == 0 {
                break;
            }
        }
        Ok(Room::Later(then))
    }

    pub fn charge(&mut self, id: ProposalId, charge: &Charge, expires: Timestamp) -> Result<()> {
        let Charge { bucket, item, amount } = charge;
        if !self.is_counted(charge)? {
            let sql = "INSERT INTO tallies (bucket, total) VALUES (?1, ?2)
                       ON CONFLICT (bucket) DO UPDATE SET total = tallies.total + ?2";
            self.execute(sql, params![bucket, *amount])?;
        }
        let sql = "INSERT INTO charges (proposal_id, bucket, item, amount, expires) VALUES (?1, ?2, ?3, ?4, ?5)";
        self.execute(sql, params![id, bucket, item.as_ref(), *amount, expires])
    }

    /// Takes back all that the proposal was charged.
    pub fn give_back(&mut self, id: ProposalId) -> Result<()> {
        self.remove_charges(
            "SELECT proposal_id, bucket, item, amount FROM charges WHERE proposal_id = ?1",
            params![id],
        )
        .map(drop)
    }

    /// For buckets that nobody asks about again.
    pub(crate) fn drop_expired_charges(&mut self, at_most: u32) -> Result<bool> {
        let expired =
            "SELECT proposal_id, bucket, item, amount FROM charges WHERE expires <= ?1 LIMIT ?2";
        self.remove_charges(expired, params![self.now, at_most])
    }

    /// Whether the bucket already counts this charge's item.
    fn is_counted(&mut self, charge: &Charge) -> Result<bool> {
        let Some(item) = &charge.item else { return Ok(false) };
        self.exists(
            "SELECT 1 FROM charges WHERE bucket = ?1 AND item = ?2 LIMIT 1",
            params![&charge.bucket, item],
        )
    }

    fn remove_charges(&mut self, select: &str, params: &[Cell]) -> Result<bool> {
        let found = self.rows(select, params, |row| {
            Ok((
                row.text()?,
                Charge { bucket: row.text()?, item: row.optional_text()?, amount: row.number()? },
            ))
        })?;
        for (id, charge) in &found {
            let bucket = &charge.bucket;
            self.execute(
                "DELETE FROM charges WHERE proposal_id = ?1 AND bucket = ?2",
                params![id, bucket],
            )?;
            if !self.is_counted(charge)? {
                self.execute(
                    "UPDATE tallies SET total = total - ?2 WHERE bucket = ?1",
                    params![bucket, charge.amount],
                )?;
                self.execute(
                    "DELETE FROM tallies WHERE bucket = ?1 AND total = 0",
                    params![bucket],
                )?;
            }
        }
        Ok(!found.is_empty())
    }
}
