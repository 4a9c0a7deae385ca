//! Keeps what a token server gave, until it is about to expire.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use parking_lot::Mutex;
use reqwest::{RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use writgate_core::{text::root_cause, time::Timestamp};
use writgate_outbound::http;

const MAX_REPLY_BYTES: usize = 64 * 1024;
/// For a token whose server does not say.
pub(super) const DEFAULT_LIFE: Duration = Duration::from_secs(300);
const MAX_LIFE: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Renewing<T> {
    current: Mutex<Option<Kept<T>>>,
    /// Lets many requests share one fetch.
    fetching: tokio::sync::Mutex<()>,
}

struct Kept<T> {
    token: Arc<T>,
    /// The secrets that it was fetched with. When one changes, a new token is fetched.
    sources: Vec<SecretString>,
    renew_at: Instant,
}

impl<T> Default for Renewing<T> {
    fn default() -> Self {
        Self { current: Mutex::new(None), fetching: Default::default() }
    }
}

impl<T> Renewing<T> {
    /// `fetch` gives a token and its life. It is awaited only if none is kept.
    pub(super) async fn get<E>(
        &self,
        sources: &[&SecretString],
        fetch: impl Future<Output = Result<(T, Duration), E>>,
    ) -> Result<Arc<T>, E> {
        let _turn = self.fetching.lock().await;
        if let Some(kept) = &*self.current.lock()
            && (kept.sources.iter().map(ExposeSecret::expose_secret))
                .eq(sources.iter().copied().map(ExposeSecret::expose_secret))
            && Instant::now() < kept.renew_at
        {
            return Ok(kept.token.clone());
        }
        let asked_at = Instant::now();
        let (token, life) = fetch.await?;
        let (token, renew_at) = (Arc::new(token), asked_at + life.min(MAX_LIFE).mul_f32(0.8));
        let sources = sources.iter().copied().cloned().collect();
        *self.current.lock() = Some(Kept { token: token.clone(), sources, renew_at });
        Ok(token)
    }

    pub(super) fn forget(&self) {
        *self.current.lock() = None;
    }
}

/// A token server's reply. One that is too large counts as empty.
pub(super) async fn ask(request: RequestBuilder) -> Result<(StatusCode, Vec<u8>), String> {
    let response = request.send().await.map_err(|error| root_cause(&error))?;
    let status = response.status();
    let body = http::body_up_to(response, MAX_REPLY_BYTES).await;
    Ok((status, body.map_err(|error| root_cause(&error))?.unwrap_or_default()))
}

/// The life of a token that ends at this RFC 3339 time.
pub(super) fn life_until(end: Option<&str>) -> Duration {
    let end = end.and_then(|end| end.parse::<Timestamp>().ok());
    end.map_or(DEFAULT_LIFE, |end| end.since(SystemTime::now().into()))
}
