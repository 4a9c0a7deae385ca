//! One channel's cursor in the audit log, and when it may send next.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use writgate_core::{audit::AuditId, time::Timestamp};
use writgate_store::{Result, View};

use crate::{
    Channel, Undelivered,
    channel::SEND_TIMEOUT,
    gather,
    message::{Gathered, Message},
};

const VERSION: u32 = 1;
/// How many messages may follow each other at once, before digests take over.
const BURST: u32 = 5;
/// How long the other gates leave a message to the one that is sending it.
const LEASE: Duration = SEND_TIMEOUT.saturating_mul(2);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// Entries older than this are skipped, as when a channel comes back after a long outage.
const STALE: Duration = Duration::from_secs(7 * 24 * 3600);
/// How far a new channel looks back for what happened between its gate's start and its first look.
const LOOK_BACK: AuditId = 10_000;
/// A cursor that only passes entries with nothing to send is saved only after this many entries, or this long.
const SAVE_AFTER: (AuditId, Duration) = (1000, Duration::from_secs(10));

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Outbox {
    version: u32,
    /// Every entry up to this one has been dealt with.
    cursor: AuditId,
    moved_at: Timestamp,
    /// When the channel was added.
    since: Timestamp,
    /// Nothing is sent before this, because a gate is sending or the last try failed.
    quiet_until: Timestamp,
    /// The rate limit: each message moves this on by `digest_every`, so how far it lies ahead says
    /// how many were sent lately.
    paced_until: Timestamp,
    reminded_at: Timestamp,
    unsent: Option<Unsent>,
}

/// The message that was begun. Every try has the same id, by which a receiver knows a repeat.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Unsent {
    id: Uuid,
    through: AuditId,
    reminds: bool,
    failures: u32,
    /// The receiver refused its content, which must not block the channel for good.
    title_only: bool,
}

/// What to save, and then to send.
pub(crate) struct Delivery {
    pub outbox: Outbox,
    /// Of the stored outbox that this follows from.
    pub revision: u64,
    pub message: Option<Message>,
}

impl Outbox {
    pub(crate) fn next_delivery(
        view: &mut View,
        channel: &Channel,
        since: Timestamp,
    ) -> Result<Option<Delivery>> {
        let (now, end) = (view.now(), view.audit_end()?.id);
        let stored = view.outbox(channel.name())?;
        let revision = stored.as_ref().map_or(0, |stored| stored.revision);
        let known = stored.and_then(|stored| serde_json::from_str::<Self>(&stored.state).ok());
        // A cursor beyond the end means that the log was cut or replaced, so start afresh.
        let known = known.filter(|known| known.version == VERSION && known.cursor <= end);
        let is_new = known.is_none();
        let mut outbox = known.unwrap_or(Self {
            version: VERSION,
            cursor: end.saturating_sub(LOOK_BACK),
            since,
            ..Self::default()
        });
        let quota = outbox.quota(channel.digest_every, now);
        if now < outbox.quiet_until || quota == 0 {
            return Ok(None);
        }

        let retry = outbox.unsent.take();
        let (mut through, may_remind) =
            retry.as_ref().map_or((end, true), |retry| (retry.through, retry.reminds));
        let mut gathered = gather::entries(
            view,
            channel,
            (outbox.cursor, through),
            outbox.since.max(now - STALE),
        )?;
        if may_remind {
            gathered.extend(gather::reminder(view, channel, outbox.reminded_at)?);
        }
        if gathered.is_empty() {
            let behind = through.saturating_sub(outbox.cursor);
            let is_worth_saving =
                behind >= SAVE_AFTER.0 || behind > 0 && now.since(outbox.moved_at) >= SAVE_AFTER.1;
            (outbox.cursor, outbox.moved_at) = (through, now);
            let delivery = Delivery { outbox, revision, message: None };
            return Ok((is_new || retry.is_some() || is_worth_saving).then_some(delivery));
        }
        if retry.is_none()
            && gathered.total() <= quota
            && let Some((id, first)) = gathered.earliest()
        {
            (through, gathered) = (id, Gathered::of(first));
        }
        let unsent = retry.unwrap_or_else(|| Unsent {
            id: Uuid::now_v7(),
            through,
            reminds: gathered.has_reminder(),
            failures: 0,
            title_only: false,
        });
        let message = Message::new(unsent.id, now, &channel.pages, gathered);
        let message = if unsent.title_only { message.title_only() } else { message };
        (outbox.unsent, outbox.quiet_until) = (Some(unsent), now + LEASE);
        Ok(Some(Delivery { outbox, revision, message: Some(message) }))
    }

    /// How many messages may be sent now.
    fn quota(&self, digest_every: Duration, now: Timestamp) -> usize {
        let owed =
            self.paced_until.since(now).as_millis().div_ceil(digest_every.as_millis().max(1));
        u128::from(BURST).saturating_sub(owed) as usize
    }

    pub(crate) fn delivered(&mut self, digest_every: Duration, now: Timestamp) {
        let Some(Unsent { through, reminds, .. }) = self.unsent.take() else { return };
        (self.cursor, self.moved_at, self.quiet_until) = (through, now, Timestamp::default());
        self.paced_until = self.paced_until.max(now) + digest_every;
        if reminds {
            self.reminded_at = now;
        }
    }

    /// Says when it is tried again.
    pub(crate) fn failed(&mut self, failure: &Undelivered, now: Timestamp) -> Timestamp {
        if let Some(unsent) = &mut self.unsent {
            let backoff = FIRST_RETRY.saturating_mul(2u32.saturating_pow(unsent.failures));
            let asked = failure.retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER);
            self.quiet_until = now + backoff.min(LONGEST_RETRY).max(asked);
            unsent.failures = unsent.failures.saturating_add(1);
            unsent.title_only |= failure.refuses_content;
        }
        self.quiet_until
    }
}

/// The channels whose last try failed, each with the number of failures in a row.
pub fn failing_channels(view: &mut View) -> Result<Vec<(String, u32)>> {
    let now = view.now();
    let failing = view.outboxes()?.into_iter().filter_map(|(channel, state)| {
        let outbox: Outbox = serde_json::from_str(&state).ok()?;
        // One whose retry is long overdue is no longer in any gate's config.
        let is_retried = now < outbox.quiet_until + LEASE;
        let failures = outbox.unsent?.failures;
        (is_retried && failures > 0).then_some((channel, failures))
    });
    Ok(failing.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn begin(outbox: &mut Outbox) {
        outbox.unsent = Some(Unsent {
            id: Uuid::nil(),
            through: 1,
            reminds: false,
            failures: 0,
            title_only: false,
        });
    }

    #[test]
    fn a_burst_is_followed_by_one_message_a_period_and_the_quota_comes_back_with_quiet() {
        let (mut outbox, start, mut sent_at) =
            (Outbox::default(), Timestamp::from_millis(1 << 40), Vec::new());
        for second in 0..200 {
            let now = start + Duration::from_secs(second);
            if outbox.quota(MINUTE, now) > 0 {
                begin(&mut outbox);
                outbox.delivered(MINUTE, now);
                sent_at.push(second);
            }
        }
        assert_eq!(sent_at, [0, 1, 2, 3, 4, 60, 120, 180]);
        assert_eq!(outbox.quota(MINUTE, start + MINUTE * 8), 5);
    }

    #[test]
    fn retries_back_off_to_a_ceiling_and_wait_as_long_as_they_are_asked_to() {
        let (mut outbox, now) = (Outbox::default(), Timestamp::default());
        begin(&mut outbox);
        let mut wait = |asked: Option<u64>| {
            let failure = Undelivered {
                retry_after: asked.map(Duration::from_secs),
                ..Undelivered::because("no")
            };
            outbox.failed(&failure, now).since(now).as_secs()
        };
        assert_eq!(
            [None, None, Some(30), None, Some(u64::MAX)].map(&mut wait),
            [1, 2, 30, 8, 3600]
        );
        assert_eq!((0..100).map(|_| wait(None)).max(), Some(300));
    }
}
