//! What proposals have used of their limits.
//!
//! A charge is kept with its time, and a limit's window is applied when it is checked. So a changed
//! window holds for what was counted before, and nothing has to be done when a charge grows old.
//!
//! Invariant: for each of [`SPANS`], a bucket's totals are the sums of its charges in stretches of
//! that length. Charges of one item count once, at the time of the latest. A check reads at most 511
//! totals of each span but the longest, however many charges there are.

use std::{ops::Range, time::Duration};

use writgate_core::{
    limits::{Charge, Quota},
    names::ProposalId,
    time::Timestamp,
};

use crate::{
    Lock, Result, Tx, View,
    answers::Topic,
    sql::{Row, params},
};

/// In milliseconds; the longest is 37 hours. `schema/v2/limits.sql` and the statements here repeat them.
const SPANS: [i64; 4] = [1, 512, 262_144, 134_217_728];

const ADD: &str = "
    INSERT INTO limit_totals (bucket, span, start, total)
    VALUES (?1, 1, ?3, ?2), (?1, 512, ?4, ?2), (?1, 262144, ?5, ?2), (?1, 134217728, ?6, ?2)
    ON CONFLICT (bucket, span, start) DO UPDATE SET total = limit_totals.total + excluded.total";

const SUM: &str = "
    SELECT CAST(coalesce(sum(total), 0) AS BIGINT) FROM (
        SELECT total FROM limit_totals WHERE bucket = ?1 AND span = 1 AND start >= ?2 AND start < ?3
        UNION ALL
        SELECT total FROM limit_totals WHERE bucket = ?1 AND span = 512 AND start >= ?3 AND start < ?4
        UNION ALL
        SELECT total FROM limit_totals WHERE bucket = ?1 AND span = 262144 AND start >= ?4 AND start < ?5
        UNION ALL
        SELECT total FROM limit_totals WHERE bucket = ?1 AND span = 134217728 AND start >= ?5
    ) AS stretches";

const RETURNED: &str =
    "SELECT proposal_id, item, amount, at FROM limit_charges WHERE bucket = ?1 AND is_returned = 1";

/// The totals of one span that start in a range.
struct Stretch {
    span: i64,
    starts: Range<i64>,
}

/// For each span, the first total that starts at `since` or later. Each span covers the time until
/// the next one's first.
fn first_starts(since: Timestamp) -> [i64; 4] {
    SPANS.map(|span| (since.millis().max(0) + span - 1) / span * span)
}

impl View<'_> {
    /// What was read ahead shows that the bucket has used no more than this.
    pub(crate) fn used_at_most(&mut self, bucket: &str, window: Duration) -> Result<Option<u64>> {
        let [a, b, c, d] = first_starts(self.ahead.made_at - window);
        let used = self.known_at_most(Topic::Bucket(bucket), SUM, params![bucket, a, b, c, d]);
        // So that they do not pile up.
        let has_returns = !self.is_known_empty(&[], RETURNED, params![bucket])?;
        Ok(used.filter(|_| !has_returns && self.now >= self.ahead.made_at))
    }

    /// What the bucket was charged within `window`, for the status.
    pub fn used(&mut self, bucket: &str, window: Duration, is_distinct: bool) -> Result<u64> {
        let since = self.now - window + Duration::from_millis(1);
        if is_distinct {
            let sql = "SELECT count(DISTINCT item) FROM limit_charges
                       WHERE bucket = ?1 AND item IS NOT NULL AND at >= ?2 AND is_returned = 0";
            return Ok(self.row(sql, params![bucket, since], Row::number)?.unwrap_or(0));
        }
        let [a, b, c, d] = first_starts(since);
        let counted: u64 = self.row(SUM, params![bucket, a, b, c, d], Row::number)?.unwrap_or(0);
        let sql =
            "SELECT amount FROM limit_charges WHERE bucket = ?1 AND is_returned = 1 AND at >= ?2";
        let returned = self.rows(sql, params![bucket, since], Row::number::<u64>)?;
        Ok(counted.saturating_sub(returned.iter().sum()))
    }

    /// Of the latest 5,000 charges, a proposal for each of the 200 buckets that have the most.
    pub fn lately_charged(&mut self) -> Result<Vec<ProposalId>> {
        let sql = "SELECT max(proposal_id) FROM (
                       SELECT proposal_id, bucket FROM limit_charges ORDER BY proposal_id DESC LIMIT 5000
                   ) AS latest GROUP BY bucket ORDER BY count(*) DESC, 1 DESC LIMIT 200";
        self.rows(sql, &[], Row::parsed)
    }

    fn exact_quota(&mut self, charge: &Charge, max: u64, window: Duration) -> Result<Quota> {
        let since = self.now - window + Duration::from_millis(1);
        let starts @ [a, b, c, d] = first_starts(since);
        let used: u64 =
            self.row(SUM, params![&charge.bucket, a, b, c, d], Row::number)?.unwrap_or(0);
        let excess = (used + charge.amount).saturating_sub(max);
        if excess == 0 || self.latest_of_item(charge)?.is_some_and(|at| at >= since) {
            return Ok(Quota::Enough);
        }
        Ok(Quota::Later(self.time_of_reaching(excess, &charge.bucket, starts)? + window))
    }

    /// The time of the charge with which those from `starts` on add up to `amount`.
    fn time_of_reaching(
        &mut self,
        mut amount: u64,
        bucket: &str,
        starts @ [_, b, c, d]: [i64; 4],
    ) -> Result<Timestamp> {
        let ranges = starts.into_iter().zip([b, c, d, i64::MAX]).map(|(from, to)| from..to);
        let stretches =
            SPANS.into_iter().zip(ranges).map(|(span, starts)| Stretch { span, starts });
        let mut latest_first: Vec<_> = stretches.collect();
        latest_first.reverse();
        let sql = "SELECT start, total FROM limit_totals
                   WHERE bucket = ?1 AND span = ?2 AND start >= ?3 AND start < ?4 ORDER BY start LIMIT ?5";
        while let Some(Stretch { span, starts }) = latest_first.pop() {
            // Each total is at least 1, so no more than `amount` of them are needed.
            let values = params![bucket, span, starts.start, starts.end, amount];
            let totals: Vec<(i64, u64)> =
                self.rows(sql, values, |row| Ok((row.number()?, row.number()?)))?;
            for (start, total) in totals {
                if total < amount {
                    amount -= total;
                    continue;
                }
                let Some(shorter) = SPANS.into_iter().rfind(|shorter| *shorter < span) else {
                    return Ok(Timestamp::from_millis(start));
                };
                latest_first = vec![Stretch { span: shorter, starts: start..start + span }];
                break;
            }
        }
        // Only edited totals disagree with each other. All that is counted is over in one window.
        Ok(self.now)
    }

    /// Under a `distinct` limit, when this charge's item was last counted.
    fn latest_of_item(&mut self, charge: &Charge) -> Result<Option<Timestamp>> {
        let Some(item) = &charge.item else { return Ok(None) };
        let sql =
            "SELECT at FROM limit_charges WHERE bucket = ?1 AND item = ?2 ORDER BY at DESC LIMIT 1";
        self.row(sql, params![&charge.bucket, item], Row::time)
    }
}

impl Tx<'_> {
    pub fn quota(&mut self, charge: &Charge, max: u64, window: Duration) -> Result<Quota> {
        let Some(room) = max.checked_sub(charge.amount) else { return Ok(Quota::Never) };
        self.lock(|| [Lock::Bucket(charge.bucket.clone())])?;
        if self.used_at_most(&charge.bucket, window)?.is_some_and(|used| used <= room) {
            return Ok(Quota::Enough);
        }
        self.settle_returns(&charge.bucket)?;
        self.exact_quota(charge, max, window)
    }

    pub fn is_counted(&mut self, charge: &Charge, window: Duration) -> Result<bool> {
        self.settle_returns(&charge.bucket)?;
        Ok(self.latest_of_item(charge)?.is_some_and(|at| at > self.now - window))
    }

    /// Counts the charge from now on. Retention keeps it at least until it `expires`.
    pub(crate) fn charge(
        &mut self,
        id: ProposalId,
        charge: &Charge,
        expires: Timestamp,
    ) -> Result<()> {
        let (Charge { bucket, item, amount }, now) = (charge, self.now);
        self.lock(|| [Lock::Bucket(bucket.clone())])?;
        self.ahead.add(Topic::Bucket(bucket), *amount);
        let latest = self.latest_of_item(charge)?;
        if latest < Some(now) {
            self.move_count(charge, latest, Some(now))?;
        }
        let sql = "INSERT INTO limit_charges (proposal_id, bucket, item, amount, at, expires)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        self.execute_by_key(&[], sql, params![id, bucket, item.as_ref(), *amount, now, expires])
    }

    /// It only marks them, so that no denial needs the lock of a bucket.
    pub fn return_charges(&mut self, id: ProposalId) -> Result<()> {
        let sql =
            "UPDATE limit_charges SET is_returned = 1 WHERE proposal_id = ?1 AND is_returned = 0";
        self.execute_by_key(&[], sql, params![id])
    }

    /// Leaves the buckets that another writer is at work on.
    pub(crate) fn settle_all_returns(&mut self) -> Result<()> {
        let sql = "SELECT DISTINCT bucket FROM limit_charges WHERE is_returned = 1";
        for bucket in self.rows(sql, &[], Row::text)? {
            if self.try_lock(|| [Lock::Bucket(bucket.clone())])? {
                self.settle_returns(&bucket)?;
            }
        }
        Ok(())
    }

    /// Takes the charges that were given back out of the bucket's totals.
    pub(crate) fn settle_returns(&mut self, bucket: &str) -> Result<()> {
        self.lock(|| [Lock::Bucket(bucket.into())])?;
        let returned = self.rows(RETURNED, params![bucket], |row| {
            let (id, item, amount) = (row.text()?, row.optional_text()?, row.number()?);
            Ok((id, Charge { bucket: bucket.into(), item, amount }, row.time()?))
        })?;
        for (id, charge, at) in returned {
            let sql = "DELETE FROM limit_charges WHERE proposal_id = ?1 AND bucket = ?2";
            self.execute_on(&[], sql, params![id, bucket])?;
            let latest = self.latest_of_item(&charge)?;
            if latest < Some(at) {
                self.move_count(&charge, Some(at), latest)?;
            }
        }
        Ok(())
    }

    /// Moves a charge's amount in the totals from one time to another. `None` stands for not counted.
    fn move_count(
        &mut self,
        charge: &Charge,
        from: Option<Timestamp>,
        to: Option<Timestamp>,
    ) -> Result<()> {
        let (bucket, amount) = (&charge.bucket, i64::try_from(charge.amount).unwrap_or(i64::MAX));
        if amount == 0 {
            return Ok(());
        }
        let starts = |at: Timestamp| SPANS.map(|span| at.millis() - at.millis() % span);
        if let Some([a, b, c, d]) = to.map(starts) {
            self.execute_on(&[], ADD, params![bucket, amount, a, b, c, d])?;
        }
        if let Some(starts @ [a, b, c, d]) = from.map(starts) {
            self.execute_on(&[], ADD, params![bucket, -amount, a, b, c, d])?;
            let sql = "DELETE FROM limit_totals WHERE bucket = ?1 AND span = ?2 AND start = ?3 AND total <= 0";
            for (span, start) in SPANS.into_iter().zip(starts) {
                self.execute_on(&[], sql, params![bucket, span, start])?;
            }
        }
        Ok(())
    }
}
