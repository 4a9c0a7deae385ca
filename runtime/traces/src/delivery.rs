//! Sends the waiting spans to the collector, one request at a time.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use reqwest::header::CONTENT_TYPE;
use tokio::{sync::mpsc, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{otlp, settings::Settings, span::Span};

const MAX_SPANS_PER_REQUEST: usize = 512;

/// How long a span waits for others to share its request.
const GATHER: Duration = Duration::from_millis(200);

/// Long enough for a collector to restart.
const PAUSES_BEFORE_RETRIES: [Duration; 3] =
    [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];

pub(crate) struct Delivery {
    pub settings: Settings,
    /// Spans that were lost since the log last said so.
    pub dropped: Arc<AtomicU64>,
    pub closing: CancellationToken,
}

struct Undelivered {
    why: String,
    may_retry: bool,
}

impl Delivery {
    /// Returns once it is closing and no span is left.
    pub(crate) async fn run(self, mut queue: mpsc::Receiver<Span>) {
        let (mut spans, mut is_failing) = (Vec::new(), false);
        loop {
            let first = self.closing.run_until_cancelled(queue.recv()).await.flatten();
            let Some(first) = first.or_else(|| queue.try_recv().ok()) else { return };
            spans.push(first);
            if queue.len() < MAX_SPANS_PER_REQUEST {
                self.pause(GATHER).await;
            }
            spans.extend(
                std::iter::from_fn(|| queue.try_recv().ok()).take(MAX_SPANS_PER_REQUEST - 1),
            );
            let sent = self.send(&spans, &mut is_failing).await;
            if !sent {
                self.dropped.fetch_add(spans.len() as u64, Ordering::Relaxed);
            } else if queue.len() < MAX_SPANS_PER_REQUEST
                && let dropped @ 1.. = self.dropped.swap(0, Ordering::Relaxed)
            {
                tracing::warn!(dropped, "the collector has caught up, and some spans were lost");
            }
            spans.clear();
        }
    }

    /// Whether the collector took them. Only the first failure in a row is logged.
    async fn send(&self, spans: &[Span], is_failing: &mut bool) -> bool {
        let body = self.settings.encoding.write(&otlp::request(&self.settings.resource, spans));
        let mut pauses = PAUSES_BEFORE_RETRIES.into_iter();
        while let Err(Undelivered { why, may_retry }) = self.post(body.clone()).await {
            if !std::mem::replace(is_failing, true) {
                tracing::warn!("the collector takes no spans: {why}");
            }
            match pauses.next() {
                Some(pause) if may_retry && !self.closing.is_cancelled() => self.pause(pause).await,
                _ => return false,
            }
        }
        *is_failing = false;
        true
    }

    async fn post(&self, body: Vec<u8>) -> Result<(), Undelivered> {
        let Settings { client, url, encoding, .. } = &self.settings;
        let request = client.post(url.clone()).header(CONTENT_TYPE, encoding.content_type());
        let reply = request.body(body).send().await.map_err(|error| {
            // After a time-out the collector may have the spans, and would show them twice.
            let may_retry = error.is_connect();
            // The URL may hold a key.
            let error = error.without_url();
            let causes =
                std::iter::successors(Some::<&dyn std::error::Error>(&error), |it| it.source());
            Undelivered {
                why: causes.last().map(ToString::to_string).unwrap_or_default(),
                may_retry,
            }
        })?;
        let status = reply.status();
        let may_retry = matches!(status.as_u16(), 429 | 502..=504);
        match status.is_success() {
            true => Ok(()),
            false => Err(Undelivered { why: format!("it answers {status}"), may_retry }),
        }
    }

    async fn pause(&self, time: Duration) {
        self.closing.run_until_cancelled(sleep(time)).await;
    }
}
