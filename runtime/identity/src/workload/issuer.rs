//! `[issuers.NAME]`: verifies a token against the keys that its issuer publishes.
//!
//! Invariant: keys come only from where the operator said, never from the token, and none of them
//! is a shared secret. So neither `none` nor a public key used as an HMAC secret can pass.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use jsonwebtoken::{Algorithm, AlgorithmFamily, Header, Validation, errors::ErrorKind};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;
use writgate_core::{text::excerpt, time::Period};
use writgate_outbound::{
    TableError,
    endpoint::{Endpoint, Secrets, trusted_url},
    http::is_loopback,
};
use writgate_schema::json;

use super::{
    Rejection,
    key_set::{Key, KeySet},
    rule::Texts,
};

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
/// Anyone can send a token with an unknown key, and must not be able to flood the issuer with that.
const FETCH_PAUSE: Duration = Duration::from_secs(2);
/// How long a request waits for a refresh before it makes do with the cached keys.
const REFRESH_WAIT: Duration = Duration::from_secs(1);
/// How long past `refresh` keys serve while their issuer cannot be reached.
const MAX_OUTAGE: Duration = Duration::from_secs(3600);
const CLOCK_SKEW_SECONDS: u64 = 30;
const MAX_NESTING: usize = 16;
const SPIFFE: &str = "spiffe://";

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IssuerConfig {
    /// A token's `iss`, to the letter, or a SPIFFE trust domain such as `spiffe://example.org`.
    pub url: String,
    audience: Texts,
    /// What a client that logs its user in is told to ask for.
    #[serde(default)]
    scopes: Vec<String>,
    jwks_url: Option<String>,
    pub jwks_file: Option<PathBuf>,
    #[serde(default = "default_refresh")]
    refresh: Period,
    pub credential: Option<String>,
    ca: Option<String>,
}

fn default_refresh() -> Period {
    Period::seconds(300)
}

pub struct Issuer {
    config: IssuerConfig,
    source: Source,
    cached: Mutex<CachedKeys>,
    /// Held by the one fetch at a time. It has the time at which the last one ended.
    fetching: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

enum Source {
    Discovery(Endpoint),
    Url(Endpoint),
    File(PathBuf),
}

#[derive(Clone, Default)]
struct CachedKeys {
    keys: Arc<[Key]>,
    refresh_hint: Option<Duration>,
    fetched_at: Option<Instant>,
    last_fetch_failed: bool,
}

impl Issuer {
    /// It fetches nothing yet, so that a gate starts while an issuer is down.
    pub fn new(config: &IssuerConfig, base: &Path, credentials: &Path) -> Result<Self, TableError> {
        if config.audience.is_blank() {
            let message = "name the audience that tokens for this gate are issued for";
            return Err(TableError::new("audience", message));
        }
        let secrets = Secrets {
            folder: credentials,
            ca: config.ca.as_deref(),
            credential: config.credential.as_deref(),
        };
        let endpoint = |key, url: &str| {
            let url = trusted_url(url).map_err(|why| TableError::new(key, why))?;
            Endpoint::new(url, &secrets, FETCH_TIMEOUT)
        };
        let source = match (&config.jwks_url, &config.jwks_file) {
            (None, None) if config.url.starts_with(SPIFFE) => {
                let message = "name the trust domain's bundle, as `jwks_url` or `jwks_file`";
                return Err(TableError::new("url", message));
            }
            (None, None) => {
                let issuer = config.url.trim_end_matches('/');
                let discovery = format!("{issuer}/.well-known/openid-configuration");
                Source::Discovery(endpoint("url", &discovery)?)
            }
            (Some(url), None) => Source::Url(endpoint("jwks_url", url)?),
            (None, Some(file)) => {
                let path = base.join(file);
                let keys = read_file(&path).and_then(|set| KeySet::read(&set, &config.url));
                keys.map_err(|why| TableError::new("jwks_file", why))?;
                Source::File(path)
            }
            (Some(_), Some(_)) => {
                return Err(TableError::new(
                    "jwks_file",
                    "name `jwks_url` or `jwks_file`, not both",
                ));
            }
        };
        Ok(Self {
            config: config.clone(),
            source,
            cached: Mutex::default(),
            fetching: Arc::default(),
        })
    }

    pub fn url(&self) -> &str {
        &self.config.url
    }

    /// The first audience that is an HTTP URL, by which an OAuth client knows this gate.
    pub fn resource(&self) -> Option<&str> {
        let mut audiences = self.config.audience.all().iter().map(String::as_str);
        audiences
            .find(|audience| audience.starts_with("https://") || audience.starts_with("http://"))
    }

    pub fn scopes(&self) -> &[String] {
        &self.config.scopes
    }

    /// Whether the subject is a SPIFFE ID in the trust domain that this issuer stands for.
    pub(super) fn is_trust_domain_of(&self, subject: &str) -> bool {
        let path = subject.strip_prefix(self.url().trim_end_matches('/'));
        self.is_trust_domain() && path.is_some_and(|path| path.starts_with('/'))
    }

    pub(super) fn is_trust_domain(&self) -> bool {
        self.url().starts_with(SPIFFE)
    }

    /// The token's claims.
    pub(super) async fn verify(self: &Arc<Self>, token: &str) -> Result<Value, Rejection> {
        let header = jsonwebtoken::decode_header(token)
            .ok()
            .filter(|header| header.alg.family() != AlgorithmFamily::Hmac && header.crit.is_none());
        let header = header.ok_or_else(|| {
            Rejection::invalid(
                "it must be signed with RSA, ECDSA (P-256 or P-384) or EdDSA, and have no `crit`",
            )
        })?;
        let cached = self.cached.lock().clone();
        let has_key = cached.keys.iter().any(|key| key.may_have_signed(&header));
        let refresh = self.config.refresh.0.min(cached.refresh_hint.unwrap_or(Duration::MAX));
        if !has_key || !cached.is_younger_than(self.config.refresh.0 + MAX_OUTAGE) {
            self.refresh().await;
        } else if !cached.is_younger_than(refresh) {
            let wait = if cached.last_fetch_failed { Duration::ZERO } else { REFRESH_WAIT };
            let _ = tokio::time::timeout(wait, self.refresh()).await;
        }
        match self.decode(token, &header) {
            // An issuer that gives its keys no ids may have replaced one.
            None if has_key => {
                self.refresh().await;
                self.decode(token, &header)
            }
            decoded => decoded,
        }
        .unwrap_or_else(|| Err(Rejection::invalid("none of its issuer's keys signed it")))
    }

    /// `None` where no key signed it.
    fn decode(&self, token: &str, header: &Header) -> Option<Result<Value, Rejection>> {
        let cached = self.cached.lock().clone();
        let mut keys = cached.keys.iter().filter(|key| key.may_have_signed(header)).peekable();
        if !cached.is_younger_than(self.config.refresh.0 + MAX_OUTAGE)
            || (cached.last_fetch_failed && keys.peek().is_none())
        {
            return Some(Err(Rejection::KeysUnavailable));
        }
        let validation = self.validation(header.alg);
        keys.find_map(|key| match jsonwebtoken::decode(token, &key.decoding, &validation) {
            Ok(decoded) => Some(Ok(decoded.claims)),
            Err(error) => fault_in_claims(error.kind()).map(|why| Err(Rejection::Invalid(why))),
        })
    }

    fn validation(&self, algorithm: Algorithm) -> Validation {
        let mut validation = Validation::new(algorithm);
        // A JWT-SVID need not have an `iss`: its subject names the trust domain whose keys signed it.
        if self.is_trust_domain() {
            validation.set_required_spec_claims(&["exp", "aud", "sub"]);
        } else {
            validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
            validation.set_issuer(&[self.url()]);
        }
        validation.set_audience(self.config.audience.all());
        (validation.validate_nbf, validation.leeway) = (true, CLOCK_SKEW_SECONDS);
        validation
    }

    /// A fetch that has begun goes on when its caller stops waiting.
    async fn refresh(self: &Arc<Self>) {
        let mut last = self.fetching.clone().lock_owned().await;
        if last.is_some_and(|ended| ended.elapsed() < FETCH_PAUSE) {
            return;
        }
        let issuer = self.clone();
        let fetch = tokio::spawn(async move {
            match issuer.fetch().await.and_then(|set| KeySet::read(&set, issuer.url())) {
                Ok(KeySet { keys, refresh_hint }) => {
                    let fetched_at = Some(Instant::now());
                    *issuer.cached.lock() =
                        CachedKeys { keys, refresh_hint, fetched_at, last_fetch_failed: false };
                }
                Err(why) => {
                    tracing::warn!(issuer = issuer.url(), "an issuer's keys cannot be had: {why}");
                    issuer.cached.lock().last_fetch_failed = true;
                }
            }
            *last = Some(Instant::now());
        });
        let _ = fetch.await;
    }

    async fn fetch(&self) -> Result<Value, String> {
        match &self.source {
            Source::File(path) => read_file(path),
            Source::Url(endpoint) => endpoint.get(&endpoint.url).await,
            Source::Discovery(endpoint) => {
                let document = endpoint.get(&endpoint.url).await?;
                let named = document["issuer"].as_str().unwrap_or_default();
                if named != self.url() {
                    let named = excerpt(named, 200);
                    return Err(format!("it calls itself `{named}`; `url` must be exactly that"));
                }
                let url = trusted_url(document["jwks_uri"].as_str().unwrap_or_default())
                    .map_err(|why| format!("its `jwks_uri` cannot be used: {why}"))?;
                if is_loopback(&url) && !is_loopback(&endpoint.url) {
                    return Err("its `jwks_uri` points at this machine".into());
                }
                endpoint.get(&url).await
            }
        }
    }
}

impl CachedKeys {
    fn is_younger_than(&self, age: Duration) -> bool {
        self.fetched_at.is_some_and(|at| at.elapsed() < age)
    }
}

/// Why the claims of a correctly signed token are refused. `None` if the signature did not hold.
fn fault_in_claims(error: &ErrorKind) -> Option<String> {
    Some(match error {
        ErrorKind::ExpiredSignature => "it has expired; get a new one".into(),
        ErrorKind::ImmatureSignature => "it is not valid yet; compare the clocks".into(),
        ErrorKind::InvalidAudience => "it was issued for another audience".into(),
        ErrorKind::MissingRequiredClaim(claim) | ErrorKind::InvalidClaimFormat(claim) => {
            format!("it lacks a valid `{claim}`")
        }
        _ => return None,
    })
}

fn read_file(path: &Path) -> Result<Value, String> {
    let bytes =
        fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    json::parse(&bytes, MAX_NESTING).map_err(|error| format!("{}: {error}", path.display()))
}
