//! Logins in a browser, by OAuth's code flow with PKCE: a connection's own, and people's.
//!
//! Invariant (P1): tokens and verifiers leave this module only sealed, or for their own provider and target.

mod discovery;
mod provider;
mod refresh;
pub(crate) mod seal;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use base64::prelude::*;
use reqwest::Client;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use url::Url;
use writgate_core::{
    code::Code,
    digest::Digest,
    link::{Authorization, LoginKey, RemovedLogin},
    names::ConnectionName,
    time::Timestamp,
    value::Failure,
};
use writgate_schema::manifest::ConnectionKind;
use writgate_store::{Store, StoreError};

use self::{
    discovery::{Discovery, Found},
    provider::{Caller, Provider},
    seal::Seal,
};
use super::oauth2::{Granted, NotGranted};
use crate::{
    config::{ConnectionConfig, EgressError, OAuthLoginConfig, Table},
    credentials::Credentials,
    http::require_http,
    scrub::Scrubber,
};

const ATTEMPT: &str = "attempt 1";
const TOKENS: &str = "tokens 1";

pub(crate) struct OAuthLogin {
    connection: ConnectionName,
    config: OAuthLoginConfig,
    /// See [`ConnectionConfig::login_settings`].
    settings: Digest,
    target: Url,
    is_mcp: bool,
    timeout: Duration,
    credentials: Credentials,
}

pub struct LoggedIn {
    /// What the provider calls the account, if it has said.
    pub account: Option<String>,
    /// When the login ends, where the provider gave no refresh token.
    pub ends: Option<Timestamp>,
}

/// What redeems the code that a browser brings back.
#[derive(Serialize, Deserialize)]
struct Attempt {
    provider: Provider,
    verifier: String,
    redirect_uri: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::http::auth) struct Tokens {
    provider: Provider,
    pub(super) access: String,
    refresh: Option<String>,
    /// When four fifths of the access token's life are over, and all of it.
    ends: Option<(Timestamp, Timestamp)>,
    /// For each issuer, the first actor who used it. Someone who is later given their name cannot.
    actors: BTreeMap<String, Digest>,
}

impl Tokens {
    fn take(&mut self, Granted { access, refresh, life }: Granted, asked_at: Timestamp) {
        self.access = access;
        // A provider that does not rotate sends none.
        self.refresh = refresh.or(self.refresh.take());
        self.ends = life.map(|life| (asked_at + life / 5 * 4, asked_at + life));
    }

    pub(super) fn secrets(&self) -> Vec<SecretString> {
        let others = self.refresh.iter().chain(&self.provider.issued_secret);
        [&self.access].into_iter().chain(others).map(|secret| secret.as_str().into()).collect()
    }
}

fn store_failed(error: StoreError) -> Failure {
    let message = "the store, which holds the connection's login, cannot be used now";
    Failure::new(Code::TokenUnavailable, message).with_private(error.to_string())
}

impl OAuthLogin {
    pub(super) fn new(
        connection: &ConnectionName,
        whole: &ConnectionConfig,
        config: &OAuthLoginConfig,
        credentials: &Credentials,
        key: &Table,
    ) -> Result<Self, EgressError> {
        config.check(key)?;
        let OAuthLoginConfig { issuer, authorize_url, token_url, .. } = config;
        for (name, url) in
            [("issuer", issuer), ("authorize_url", authorize_url), ("token_url", token_url)]
        {
            url.iter().try_for_each(|url| require_http(url, &key.within(name)))?;
        }
        let table = Table::new("connections", connection);
        Ok(Self {
            connection: connection.clone(),
            config: config.clone(),
            settings: whole.login_settings().ok_or_else(|| key.whole("this is no login"))?,
            target: whole.url(&table)?.0.clone(),
            is_mcp: whole.kind() == ConnectionKind::Mcp,
            timeout: whole.timeouts(&table)?.whole,
            credentials: credentials.clone(),
        })
    }

    fn store(&self) -> Result<&Store, Failure> {
        let key = LoginKey { connection: self.connection.clone(), person: None };
        self.credentials.logins.store.get().ok_or_else(|| self.needed(&key, "there is none"))
    }

    fn needed(&self, key: &LoginKey, why: &str) -> Failure {
        Failure::login_needed(key, why, &self.credentials.logins.pages)
    }

    fn seal(&self, purpose: &str, key: &LoginKey) -> Result<Seal, Failure> {
        Seal::new(&self.credentials, purpose, key, self.settings)
    }

    fn client_secret(&self) -> Result<Option<SecretString>, Failure> {
        self.credentials.read_if_named(self.config.credential.as_ref())
    }

    fn caller<'a>(
        &self,
        client: &'a Client,
        provider: &'a Provider,
        secret: Option<&'a SecretString>,
    ) -> Caller<'a> {
        let secret = secret.map(|secret| secret.expose_secret().trim());
        let secret_in_body = self.config.secret_in_body;
        Caller { provider, client, timeout: self.timeout, secret, secret_in_body }
    }

    fn failed(&self, why: impl std::fmt::Display) -> Failure {
        let message = format!("The login for `{}` failed: {why}.", self.connection);
        Failure::new(Code::LoginFailed, message)
    }

    fn random_text(&self) -> Result<String, Failure> {
        let mut bytes = [0; 32];
        aws_lc_rs::rand::fill(&mut bytes)
            .map_err(|_| self.failed("there are no random numbers"))?;
        Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
    }

    pub(crate) async fn begin(
        &self,
        client: &Client,
        key: &LoginKey,
        redirect_uri: &str,
    ) -> Result<Authorization, Failure> {
        // What is missing here should show before someone has been through the provider's pages.
        let (seal, _) = (self.seal(ATTEMPT, key)?, self.client_secret()?);
        let discovery =
            Discovery { client, config: &self.config, target: &self.target, is_mcp: self.is_mcp };
        let found = tokio::time::timeout(self.timeout, discovery.find(redirect_uri)).await;
        let found = found.unwrap_or_else(|_| Err("its provider did not answer in time".into()));
        let Found { authorize_url: mut url, scope, provider } =
            found.map_err(|why| self.failed(why))?;
        let (state, verifier) = (self.random_text()?, self.random_text()?);
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Digest::of(&verifier).as_bytes());
        // OpenID providers ignore `offline_access` without this prompt.
        let is_offline = scope.iter().flat_map(|it| it.split(' ')).any(|it| it == "offline_access");
        let needs_prompt = is_offline && !url.query_pairs().any(|(name, _)| name == "prompt");
        let pairs = [
            ("response_type", Some("code")),
            ("client_id", Some(&provider.client_id)),
            ("redirect_uri", Some(redirect_uri)),
            ("state", Some(&state)),
            ("code_challenge", Some(&challenge)),
            ("code_challenge_method", Some("S256")),
            ("scope", scope.as_deref()),
            ("audience", self.config.audience.as_deref()),
            ("resource", provider.resource.as_deref()),
            ("prompt", needs_prompt.then_some("consent")),
        ];
        url.query_pairs_mut()
            .extend_pairs(pairs.into_iter().filter_map(|(name, value)| Some((name, value?))));
        let attempt =
            seal.close(&Attempt { provider, verifier, redirect_uri: redirect_uri.into() })?;
        Ok(Authorization { url: url.into(), state, attempt })
    }

    /// Redeems the code and stores the tokens.
    pub(crate) async fn finish(
        &self,
        client: &Client,
        key: &LoginKey,
        attempt: &str,
        code: &str,
    ) -> Result<LoggedIn, Failure> {
        let (store, seal, secret) = (self.store()?, self.seal(TOKENS, key)?, self.client_secret()?);
        let Some(Attempt { provider, verifier, redirect_uri }) =
            self.seal(ATTEMPT, key)?.open(attempt)
        else {
            return Err(self.failed("it was begun for someone else, or under other settings"));
        };
        let actors = self.known_actors(key).await?;
        let (caller, asked_at) = (self.caller(client, &provider, secret.as_ref()), store.now());
        let granted = match caller.redeem(code, &verifier, &redirect_uri).await {
            Ok(granted) => granted,
            Err(why) => {
                let sent = [Some(&*verifier), caller.secret, provider.issued_secret.as_deref()];
                let why = scrubbed(&why, sent.into_iter().flatten())?;
                return Err(self.failed(format_args!("its provider gave no token ({why})")));
            }
        };
        let account = caller.account(&granted.access).await;
        let (access, refresh, ends) = Default::default();
        let mut tokens = Tokens { provider, access, refresh, ends, actors };
        tokens.take(granted, asked_at);
        let scrubber = Scrubber::new(tokens.secrets().iter().map(ExposeSecret::expose_secret))?;
        let account = account.map(|name| scrubber.excerpt(name));
        let stored =
            store.put_login(key, seal.close(&tokens)?, self.settings, account.clone()).await;
        stored.map_err(|error| self.failed(error))?;
        let ends = tokens.ends.filter(|_| tokens.refresh.is_none()).map(|(_, end)| end);
        Ok(LoggedIn { account, ends })
    }

    /// Those who have used the login that a new one replaces. They stay, or whoever else has the
    /// person's name could be the first to use the new one.
    async fn known_actors(&self, key: &LoginKey) -> Result<BTreeMap<String, Digest>, Failure> {
        let Some(stored) = self.store()?.login(key).await.map_err(store_failed)? else {
            return Ok(BTreeMap::new());
        };
        let seal = Seal::new(&self.credentials, TOKENS, key, stored.settings)?;
        Ok(seal.open::<Tokens>(&stored.sealed).map(|tokens| tokens.actors).unwrap_or_default())
    }

    /// Whether the provider has agreed to forget the login, which may be one under earlier settings.
    pub(crate) async fn revoke(
        &self,
        client: &Client,
        key: &LoginKey,
        removed: &RemovedLogin,
    ) -> bool {
        let seal = Seal::new(&self.credentials, TOKENS, key, removed.settings).ok();
        let tokens = seal.and_then(|seal| seal.open::<Tokens>(&removed.sealed));
        let Some((tokens, secret)) = tokens.zip(self.client_secret().ok()) else { return false };
        // Today's secret may be that of another provider, and must not go to the earlier one (P1).
        let secret = secret
            .filter(|_| removed.settings == self.settings || self.is_client_of(&tokens.provider));
        let caller = self.caller(client, &tokens.provider, secret.as_ref());
        caller.revoke(tokens.refresh.as_ref().unwrap_or(&tokens.access)).await
    }

    /// Whether today's settings name the same client, at the origin where that provider revokes.
    fn is_client_of(&self, provider: &Provider) -> bool {
        let OAuthLoginConfig { issuer, token_url, client_id, .. } = &self.config;
        let named = issuer.as_ref().or(token_url.as_ref()).map_or(&self.target, |url| &url.0);
        client_id.as_ref() == Some(&provider.client_id)
            && provider.revocation_url.as_ref().is_some_and(|url| url.origin() == named.origin())
    }
}

fn scrubbed<'a>(why: &NotGranted, sent: impl Iterator<Item = &'a str>) -> Result<String, Failure> {
    Ok(Scrubber::new(sent)?.excerpt(why.to_string()))
}

/// As whom a request goes out.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Account {
    /// The connection's own. On a personal connection, only the host's own reads use it.
    Shared,
    Person(Arc<Holder>),
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Holder {
    pub(crate) name: String,
    pub(crate) issuer: String,
    pub(crate) account: Digest,
}
