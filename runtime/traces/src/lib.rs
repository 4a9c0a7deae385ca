//! Exports a trace of each proposal over OTLP/HTTP.
//!
//! Invariant: nothing waits for the collector, except a stop, briefly. Spans that find no room are dropped.
//!
//! OpenTelemetry's own SDK is not used. It times spans that are open in one process, and these are
//! known only after their commit, from times that other processes may have stored.

mod delivery;
mod otlp;
mod settings;
mod span;
mod wire;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use tokio::{sync::mpsc, task::JoinHandle};
use tokio_util::sync::CancellationToken;
use writgate_core::{proposal::Proposal, trace::Sampler};

use crate::{delivery::Delivery, settings::Settings, span::Span};

const MAX_WAITING_SPANS: usize = 8192;

/// How long the last spans get to leave.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Exporter {
    pub sampler: Sampler,
    queue: mpsc::Sender<Span>,
    dropped: Arc<AtomicU64>,
    closing: CancellationToken,
    task: JoinHandle<()>,
}

impl Exporter {
    /// `None` unless the `OTEL_…` variables name a collector. A mistake in them is only logged: a
    /// platform may set them for every service, and that must not keep the gate from starting.
    pub fn from_environment() -> Option<Self> {
        let settings = Settings::from_environment();
        let settings = settings.inspect_err(|why| tracing::warn!("no traces are exported: {why}"));
        settings.ok().flatten().map(Self::start)
    }

    fn start(settings: Settings) -> Self {
        let (queue, spans) = mpsc::channel(MAX_WAITING_SPANS);
        let (dropped, closing) = (Arc::<AtomicU64>::default(), CancellationToken::new());
        let sampler = settings.sampler;
        let delivery = Delivery { settings, dropped: dropped.clone(), closing: closing.clone() };
        Self { sampler, queue, dropped, closing, task: tokio::spawn(delivery.run(spans)) }
    }

    /// To be called with each proposal whose save has been committed. It never blocks.
    pub fn observer(&self) -> impl Fn(&Proposal) + Send + Sync + use<> {
        let (queue, dropped) = (self.queue.clone(), self.dropped.clone());
        move |proposal| {
            for span in Span::all_of(proposal) {
                if queue.try_send(span).is_err() {
                    dropped.fetch_add(1, Ordering::Relaxed);
                }
            }
        }
    }

    pub async fn stop(mut self) {
        self.closing.cancel();
        if tokio::time::timeout(FLUSH_TIMEOUT, &mut self.task).await.is_err() {
            self.task.abort();
            tracing::warn!("the collector has not taken the last spans");
        }
    }
}
