//! Tells people what needs them, by mail, Slack, ntfy or a signed webhook.
//!
//! Each channel follows the audit log from a cursor that the store keeps, so a proposal never waits
//! for a notification and none is lost in a crash. A message is sent at least once.
//!
//! Invariant (P6, P7): a message links to a page and decides nothing, and it says only what a
//! role has signed.

mod channel;
mod gather;
mod message;
mod outbox;

use std::{collections::HashSet, sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use writgate_core::time::Timestamp;
use writgate_store::{Lock, Result, Store, Turn};

pub use self::channel::{Channel, ChannelConfig, Undelivered};
pub use self::outbox::failing_channels;
use self::outbox::{Delivery, Outbox};

/// Channels poll the audit log, since a wake-up at every commit would slow each proposal down.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub struct Notifier {
    store: Store,
    /// With the time since which this process has had them.
    channels: ArcSwap<(Vec<Arc<Channel>>, Timestamp)>,
    /// The channels that have a task at work, so that a slow one holds up no other.
    busy: Mutex<HashSet<String>>,
    draining: CancellationToken,
}

impl Notifier {
    pub fn new(store: Store, channels: Vec<Channel>) -> Arc<Self> {
        let notifier = Self {
            store,
            channels: ArcSwap::default(),
            busy: Mutex::default(),
            draining: CancellationToken::new(),
        };
        notifier.reload(channels);
        Arc::new(notifier)
    }

    /// A channel that the store has not seen before hears of what happens from now on.
    pub fn reload(&self, channels: Vec<Channel>) {
        let channels = channels.into_iter().map(Arc::new).collect();
        self.channels.store(Arc::new((channels, self.store.now())));
    }

    /// Sends until [`Self::drain`], and returns once what it was sending is recorded.
    pub async fn run(self: Arc<Self>) {
        let tasks = TaskTracker::new();
        let follow = async {
            loop {
                let (channels, since) = &*self.channels.load_full();
                for channel in
                    channels.iter().filter(|each| self.busy.lock().insert(each.name().into()))
                {
                    tasks.spawn(self.clone().serve(channel.clone(), *since));
                }
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        };
        self.draining.run_until_cancelled(follow).await;
        tasks.close();
        tasks.wait().await;
    }

    /// What is unsent stays in the store, for the next gate.
    pub fn drain(&self) {
        self.draining.cancel();
    }

    async fn serve(self: Arc<Self>, channel: Arc<Channel>, since: Timestamp) {
        loop {
            match self.send_next(&channel, since).await {
                Ok(true) if !self.draining.is_cancelled() => {}
                Ok(_) => break,
                // Only at debug level: the gate already logs that the store is unavailable.
                Err(error) => {
                    break tracing::debug!(channel = channel.name(), %error, "no look at the outbox");
                }
            }
        }
        self.busy.lock().remove(channel.name());
    }

    /// Says whether it sent a message.
    async fn send_next(&self, channel: &Arc<Channel>, since: Timestamp) -> Result<bool> {
        let looking = channel.clone();
        let delivery =
            self.store.scan(move |view| Outbox::next_delivery(view, &looking, since)).await?;
        let Some(Delivery { mut outbox, revision, message }) = delivery else { return Ok(false) };
        // Several gates may race here. Only the one whose save succeeds sends the message.
        let is_ours = self.save(channel, revision, &outbox).await?;
        let Some(message) = message.filter(|_| is_ours) else { return Ok(false) };

        let sent = channel.send(&message).await;
        let (name, now) = (channel.name(), self.store.now());
        let proposal_id =
            message.only().and_then(|notice| notice.proposal_id).map(tracing::field::display);
        let result = match &sent {
            Ok(()) => {
                outbox.delivered(channel.digest_every, now);
                tracing::info!(channel = name, proposal_id, "notified");
                "sent"
            }
            // One mailbox that is gone or full must not hold up everyone's later messages.
            Err(failure) if failure.reached_some => {
                outbox.delivered(channel.digest_every, now);
                tracing::warn!(channel = name, proposal_id, "not everyone was notified: {failure}");
                "partial"
            }
            Err(failure) => {
                let retry_at = outbox.failed(failure, now);
                tracing::warn!(channel = name, proposal_id, %retry_at, "a notification was not sent: {failure}");
                "failed"
            }
        };
        writgate_metrics::count_notification(name, result);
        Ok(self.save(channel, revision + 1, &outbox).await? && result != "failed")
    }

    async fn save(&self, channel: &Arc<Channel>, seen: u64, outbox: &Outbox) -> Result<bool> {
        let (channel, state) = (channel.clone(), serde_json::to_string(outbox)?);
        let turn = Turn::ROUTINE.locking(Lock::Outbox(channel.name().into()));
        self.store.write(turn, move |tx| tx.save_outbox(channel.name(), seen, &state)).await
    }
}
