//! `/metrics` and `/readyz`.
//!
//! Invariant (P6): a scraper's key is looked up here and nowhere else, so it opens nothing else.

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, header},
    response::IntoResponse,
    routing::get,
};
use serde_json::json;
use tokio::{sync::Mutex, time::Instant};
use utoipa::OpenApi;
use writgate_api::ErrorBody;
use writgate_core::{code::Code, identity::Roster};
use writgate_gate::{Cause, Gate, Refusal};
use writgate_store::{Store, StoreError};

use crate::{
    request,
    wire::{self, Reply},
};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Anyone may ask for readiness, and must not be able to keep the store busy with that.
const PROBE_EVERY: Duration = Duration::from_millis(500);
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// Returns the current scrapers, which can change while the process runs.
type Scrapers = dyn FnMut() -> Roster<()> + Send;

pub struct Monitor {
    store: Store,
    scrapers: Mutex<Box<Scrapers>>,
    /// If the process has a gate, people's keys open `/metrics` too.
    gate: Option<Arc<Gate>>,
    last_probe: Mutex<Option<(Instant, bool)>>,
}

impl Monitor {
    pub fn new(
        store: Store,
        scrapers: impl FnMut() -> Roster<()> + Send + 'static,
        gate: Option<Arc<Gate>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store,
            scrapers: Mutex::new(Box::new(scrapers)),
            gate,
            last_probe: Mutex::default(),
        })
    }

    /// For the agents' listener.
    pub fn readiness(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/readyz", get(ready).fallback(wire::wrong_method))
            .with_state(self.clone())
    }

    /// For the people's listener.
    pub fn readiness_and_metrics(self: &Arc<Self>) -> Router {
        let router = Router::new().route("/metrics", get(metrics).fallback(wire::wrong_method));
        router.with_state(self.clone()).merge(self.readiness())
    }

    /// For a listener that serves nothing else.
    pub fn router(self: &Arc<Self>) -> Router {
        self.readiness_and_metrics()
            .route("/healthz", get(wire::health))
            .fallback(wire::no_such_route)
    }

    async fn store_answers(&self) -> bool {
        let mut last = self.last_probe.lock().await;
        if let Some((_, answered)) = last.filter(|(at, _)| at.elapsed() < PROBE_EVERY) {
            return answered;
        }
        let probe =
            tokio::time::timeout(PROBE_TIMEOUT, self.store.scan(|view| view.pauses())).await;
        let answered = matches!(probe, Ok(Ok(_)));
        *last = Some((Instant::now(), answered));
        answered
    }
}

/// The routes of [`Monitor::readiness`], for the listener's own description.
#[derive(OpenApi)]
#[openapi(paths(ready))]
pub(crate) struct Readiness;

/// The same for [`Monitor::readiness_and_metrics`].
#[derive(OpenApi)]
#[openapi(paths(ready, metrics))]
pub(crate) struct ReadinessAndMetrics;

/// See whether the store answers
#[utoipa::path(
    get,
    path = "/readyz",
    responses(
        (status = 200, body = Object, description = "It does."),
        (status = 503, body = ErrorBody, description = "It does not."),
    ),
)]
async fn ready(State(monitor): State<Arc<Monitor>>) -> Reply {
    if !monitor.store_answers().await {
        let message = "Writgate cannot read its store now.";
        return Err(Refusal::new(Cause::Unavailable, Code::StoreUnavailable, message).into());
    }
    Ok(Json(json!({ "status": "ready" })).into_response())
}

/// Get the metrics
///
/// This route also takes a scraper's key.
#[utoipa::path(
    get,
    path = "/metrics",
    responses(
        (status = 200, body = String, content_type = "application/openmetrics-text", description = "For Prometheus."),
    ),
)]
async fn metrics(State(monitor): State<Arc<Monitor>>, headers: HeaderMap) -> Reply {
    let (key, now) = (request::bearer(&headers), monitor.store.now());
    let scrapers = (monitor.scrapers.lock().await)();
    let is_known = key.is_some_and(|key| scrapers.holder_of(key, now).is_some())
        || monitor.gate.as_ref().is_some_and(|gate| gate.authenticate_person(key).is_ok());
    if !is_known {
        let message = "Send a scraper's valid key, as `Authorization: Bearer KEY`. \
                       `writgate scraper add NAME` makes one.";
        return Err(Refusal::new(Cause::Unauthenticated, Code::Unauthenticated, message).into());
    }
    let text = writgate_metrics::render(monitor.store.scan(|view| view.gauges()).await.ok());
    let text = text.map_err(|error| Refusal::from(StoreError::Invalid(error.to_string())))?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text).into_response())
}
