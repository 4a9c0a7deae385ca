//! Turns a credential into the header that logs a request in.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use base64::prelude::*;
use parking_lot::Mutex;
use reqwest::{
    Client,
    header::{ACCEPT, AUTHORIZATION, HeaderName, HeaderValue},
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value as Json;
use url::form_urlencoded::byte_serialize;
use writgate_core::{code::Code, names::ConnectionName, text::root_cause, value::Failure};
use writgate_outbound::http;

use super::{header_name, require_http};
use crate::{
    config::{AuthConfig, EgressError, OAuth2Config, Table},
    credentials::{Cached, CredentialName, Credentials},
    scrub::Scrubber,
};

const MAX_TOKEN_REPLY_BYTES: usize = 64 * 1024;
/// For a token whose server does not say.
const DEFAULT_TOKEN_LIFE: Duration = Duration::from_secs(300);
const MAX_TOKEN_LIFE: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Auth {
    connection: ConnectionName,
    credentials: Credentials,
    credential: Option<CredentialName>,
    scheme: Scheme,
    login: Cached<Login>,
}

enum Scheme {
    Header { name: HeaderName, prefix: String },
    Basic { username: String },
    OAuth2(Box<Tokens>),
}

pub(super) struct Login {
    pub(super) header: Option<(HeaderName, HeaderValue)>,
    pub(super) scrubber: Arc<Scrubber>,
}

impl Auth {
    pub(super) fn new(
        connection: &ConnectionName,
        config: &AuthConfig,
        credentials: &Credentials,
        key: &Table,
    ) -> Result<Self, EgressError> {
        let scheme = match config {
            AuthConfig::None {} | AuthConfig::Bearer { .. } => {
                Scheme::Header { name: AUTHORIZATION, prefix: "Bearer ".into() }
            }
            AuthConfig::Header { name, prefix, .. } => Scheme::Header {
                name: header_name(name, &key.within("name"))?,
                prefix: prefix.clone(),
            },
            AuthConfig::Basic { username, .. } if username.contains(':') => {
                return Err(key.error("username", "HTTP Basic cannot carry a username with a `:`"));
            }
            AuthConfig::Basic { username, .. } => Scheme::Basic { username: username.clone() },
            AuthConfig::Oauth2(config) => {
                require_http(&config.token_url, &key.within("token_url"))?;
                let config = config.clone();
                Scheme::OAuth2(
                    Tokens { config, current: Mutex::default(), fetching: Default::default() }
                        .into(),
                )
            }
            AuthConfig::Password { .. } => {
                return Err(key.error(
                    "kind",
                    "an http connection takes none, header, bearer, basic or oauth2",
                ));
            }
        };
        Ok(Self {
            connection: connection.clone(),
            credentials: credentials.clone(),
            credential: config.credential().cloned(),
            scheme,
            login: Cached::default(),
        })
    }

    pub(super) fn account(&self) -> Option<&str> {
        match &self.scheme {
            Scheme::Header { .. } => None,
            Scheme::Basic { username } => Some(username),
            Scheme::OAuth2(tokens) => Some(&tokens.config.client_id),
        }
    }

    /// Whether a second try after a 401 would carry a new token.
    pub(super) fn renews(&self) -> bool {
        matches!(self.scheme, Scheme::OAuth2(_))
    }

    pub(super) fn forget_token(&self) {
        if let Scheme::OAuth2(tokens) = &self.scheme {
            *tokens.current.lock() = None;
        }
    }

    pub(super) fn last_scrubber(&self) -> Option<Arc<Scrubber>> {
        self.login.last().map(|login| login.scrubber.clone())
    }

    pub(super) async fn login(
        &self,
        client: &Client,
        timeout: Duration,
    ) -> Result<Arc<Login>, Failure> {
        let Some(credential) = &self.credential else {
            return self.login.get([].into_iter(), || {
                Ok(Login { header: None, scrubber: Scrubber::new([])?.into() })
            });
        };
        let secret = self.credentials.read(credential)?;
        let login = |name: &HeaderName, prefix: &str, value: &str| {
            let mut header = HeaderValue::from_str(&format!("{prefix}{value}")).map_err(|_| {
                let name = credential.as_str();
                let message = format!(
                    "the credential `{name}` cannot stand in a header; its file must hold one line"
                );
                Failure::new(Code::CredentialInvalid, message)
            })?;
            header.set_sensitive(true);
            // A file may hold `Bearer SECRET`, of which a target would echo only the last word.
            let last_word = value.rsplit_once(' ').map(|(_, word)| word);
            let mut secrets = vec![secret.expose_secret().trim(), value];
            secrets.dedup();
            let scrubber = Scrubber::new(secrets.into_iter().chain(last_word))?.into();
            Ok(Login { header: Some((name.clone(), header)), scrubber })
        };
        match &self.scheme {
            Scheme::Header { name, prefix } => self
                .login
                .get([&secret].into_iter(), || login(name, prefix, secret.expose_secret().trim())),
            Scheme::Basic { username } => self.login.get([&secret].into_iter(), || {
                let pair = format!("{username}:{}", secret.expose_secret());
                login(&AUTHORIZATION, "Basic ", &BASE64_STANDARD.encode(pair))
            }),
            Scheme::OAuth2(tokens) => {
                // The time-out also covers the wait behind another request's fetch.
                let token = Box::pin(tokens.get(client, &secret));
                let token = tokio::time::timeout(timeout, token).await;
                let token = token
                    .unwrap_or_else(|_| Err("it did not answer in time".into()))
                    .map_err(|why| {
                        let why = Scrubber::new([secret.expose_secret()])
                            .map(|scrubber| scrubber.excerpt(why));
                        let message =
                            format!("the token server of `{}` gave no token", self.connection);
                        Failure::new(
                            Code::TokenUnavailable,
                            format!("{message}: {}", why.unwrap_or_default()),
                        )
                    })?;
                self.login.get([&secret, &token].into_iter(), || {
                    login(&AUTHORIZATION, "Bearer ", token.expose_secret())
                })
            }
        }
    }
}

/// Access tokens by the client credentials grant (RFC 6749, section 4.4).
struct Tokens {
    config: OAuth2Config,
    current: Mutex<Option<Token>>,
    /// Lets many requests share one fetch.
    fetching: tokio::sync::Mutex<()>,
}

struct Token {
    value: SecretString,
    /// The client secret that it was fetched with. When that changes, a new token is fetched.
    secret: SecretString,
    renew_at: Instant,
}

impl Tokens {
    async fn get(&self, client: &Client, secret: &SecretString) -> Result<SecretString, String> {
        let _turn = self.fetching.lock().await;
        if let Some(token) = &*self.current.lock()
            && token.secret.expose_secret() == secret.expose_secret()
            && Instant::now() < token.renew_at
        {
            return Ok(token.value.clone());
        }
        let asked_at = Instant::now();
        let (value, life) = self.fetch(client, secret.expose_secret()).await?;
        let renew_at = asked_at + life.min(MAX_TOKEN_LIFE).mul_f32(0.8);
        *self.current.lock() =
            Some(Token { value: value.clone(), secret: secret.clone(), renew_at });
        Ok(value)
    }

    async fn fetch(
        &self,
        client: &Client,
        secret: &str,
    ) -> Result<(SecretString, Duration), String> {
        let OAuth2Config {
            token_url, client_id, secret_in_body, scope, audience, resource, ..
        } = &self.config;
        let mut form = vec![("grant_type", "client_credentials")];
        for (name, value) in [("scope", scope), ("audience", audience), ("resource", resource)] {
            form.extend(value.as_deref().map(|value| (name, value)));
        }
        let mut request = client.post(token_url.0.clone()).header(ACCEPT, "application/json");
        if *secret_in_body {
            form.extend([("client_id", client_id.as_str()), ("client_secret", secret)]);
        } else {
            // Section 2.3.1 has both form-encoded first.
            let encode = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
            request = request.basic_auth(encode(client_id), Some(encode(secret)));
        }
        let response = request.form(&form).send().await.map_err(|error| root_cause(&error))?;
        let status = response.status();
        let body = http::body_up_to(response, MAX_TOKEN_REPLY_BYTES).await;
        let body = body.map_err(|error| root_cause(&error))?.unwrap_or_default();
        let reply: Json = serde_json::from_slice(&body).unwrap_or_default();
        match reply["access_token"].as_str() {
            Some(token) if status.is_success() && !token.is_empty() => {
                // Some servers send the number as a string.
                let seconds = reply["expires_in"].to_string().trim_matches('"').parse();
                Ok((token.into(), seconds.map_or(DEFAULT_TOKEN_LIFE, Duration::from_secs)))
            }
            // Only the error's code: the rest of the reply might hold a token that no scrubber knows.
            _ => Err(format!(
                "HTTP {}, {}",
                status.as_u16(),
                reply["error"].as_str().unwrap_or("no `access_token`")
            )),
        }
    }
}
