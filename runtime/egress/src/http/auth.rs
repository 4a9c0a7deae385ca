//! Turns a credential into what logs a request in.
//!
//! [`Auth`] knows where the secret comes from: a file, a server that gives a token for it, or a
//! login in a browser.
//! [`Login`] knows how a request shows it: in a header, or by a signature.

mod aws;
mod github_app;
mod oauth2;
mod oauth_login;
mod recent;
mod renewing;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, SystemTime},
};

use base64::prelude::*;
use reqwest::{
    Client, Request, StatusCode,
    header::{AUTHORIZATION, HeaderName, HeaderValue},
};
use secrecy::{ExposeSecret, SecretString};
use writgate_core::{code::Code, names::ConnectionName, value::Failure};

pub(super) use self::aws::signature::HEADERS as AWS_HEADERS;
pub use self::oauth_login::LoggedIn;
pub(crate) use self::oauth_login::{Account, Holder, OAuthLogin};
use self::{
    aws::{Keys, profile::Profile, signature::Signer},
    github_app::{App, Installation},
    recent::Recent,
    renewing::Renewing,
};
use super::{header_name, require_http};
use crate::{
    config::{Address, AuthConfig, AwsConfig, ConnectionConfig, EgressError, OAuth2Config, Table},
    credentials::{CredentialName, Credentials, TOKEN_KEY},
    scrub::Scrubber,
};

/// Of how many people a process keeps the token in its scrubbers.
const RECENT_PEOPLE: usize = 64;

pub(super) struct Auth {
    connection: ConnectionName,
    credentials: Credentials,
    credential: Option<CredentialName>,
    scheme: Scheme,
    logins: Recent,
}

enum Scheme {
    Header { name: HeaderName, prefix: String },
    Basic { username: String },
    OAuth2(Box<OAuth2Config>, Renewing<SecretString>),
    OAuthLogin(Arc<OAuthLogin>),
    Aws(Box<AwsConfig>, Renewing<Keys>),
    GithubApp(Box<App>, Renewing<Installation>),
}

pub(super) struct Login {
    proof: Proof,
    pub(super) scrubber: Arc<Scrubber>,
    /// The target has just answered it with a 401.
    is_refused: AtomicBool,
}

enum Proof {
    None,
    Header(HeaderName, HeaderValue),
    Signature(Signer),
}

#[derive(derive_more::From)]
pub(crate) enum NoToken {
    /// Why the server gave none, in words that may hold a secret.
    Server(String),
    /// The credential was not fit to ask with.
    Credential(Failure),
}

impl NoToken {
    fn answered(status: StatusCode, words: &str) -> Self {
        Self::Server(format!("HTTP {}, {words}", status.as_u16()))
    }
}

impl Auth {
    pub(super) fn new(
        connection: &ConnectionName,
        whole: &ConnectionConfig,
        config: &AuthConfig,
        url: &Address,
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
                Scheme::OAuth2(config.clone().into(), Renewing::default())
            }
            AuthConfig::OauthLogin(config) | AuthConfig::Personal(config) => Scheme::OAuthLogin(
                OAuthLogin::new(connection, whole, config, credentials, key)?.into(),
            ),
            AuthConfig::Aws(config) => {
                config.check(key)?;
                let sts_key = key.within("sts_url");
                config.sts_url.iter().try_for_each(|url| require_http(url, &sts_key))?;
                Scheme::Aws(config.clone().into(), Renewing::default())
            }
            AuthConfig::GithubApp(config) => {
                config.check(key)?;
                let api_key = key.within("api_url");
                config.api_url.iter().try_for_each(|url| require_http(url, &api_key))?;
                let app = App { config: config.clone(), token_url: config.token_url(&url.0) };
                Scheme::GithubApp(app.into(), Renewing::default())
            }
            AuthConfig::Password { .. } => {
                return Err(key.error(
                    "kind",
                    "an http connection takes none, header, bearer, basic, oauth2, oauth-login, personal, aws or github-app",
                ));
            }
        };
        let recent = match &scheme {
            // A file that was replaced may have held a word that honest replies have too.
            Scheme::Header { .. } | Scheme::Basic { .. } => 1,
            Scheme::OAuthLogin(_) if whole.is_personal() => RECENT_PEOPLE,
            _ => 2,
        };
        Ok(Self {
            connection: connection.clone(),
            credentials: credentials.clone(),
            credential: config.credential().cloned(),
            scheme,
            logins: Recent::new(recent),
        })
    }

    pub(super) fn account(&self) -> Option<&str> {
        match &self.scheme {
            Scheme::Basic { username } => Some(username),
            Scheme::OAuth2(config, _) => Some(&config.client_id),
            _ => None,
        }
    }

    /// Whether a second try after a 401 would carry a new token.
    pub(super) fn renews(&self) -> bool {
        matches!(self.scheme, Scheme::OAuth2(..) | Scheme::OAuthLogin(_) | Scheme::GithubApp(..))
    }

    /// Whether the target answers with this status when it does not accept the login.
    pub(super) fn is_refusal(&self, status: u16) -> bool {
        status == 401 || status == 403 && matches!(self.scheme, Scheme::Aws(..))
    }

    pub(super) fn forget_token(&self, refused: &Login) {
        match &self.scheme {
            Scheme::OAuthLogin(_) => refused.is_refused.store(true, Ordering::Relaxed),
            Scheme::Header { .. } | Scheme::Basic { .. } => {}
            Scheme::OAuth2(_, token) => token.forget(),
            Scheme::Aws(_, keys) => keys.forget(),
            Scheme::GithubApp(_, token) => token.forget(),
        }
    }

    pub(super) fn scrubbers(&self) -> Vec<Arc<Scrubber>> {
        self.logins.scrubbers()
    }

    pub(super) fn oauth_login(&self) -> Option<&OAuthLogin> {
        match &self.scheme {
            Scheme::OAuthLogin(login) => Some(login),
            _ => None,
        }
    }

    pub(super) async fn login(
        &self,
        client: &Client,
        account: &Account,
        timeout: Duration,
    ) -> Result<Arc<Login>, Failure> {
        let secret = self.credentials.read_if_named(self.credential.as_ref())?;
        match (&self.scheme, secret) {
            (Scheme::OAuthLogin(login), secret) => {
                Box::pin(self.stored_login(client, login, account, secret)).await
            }
            (_, None) => {
                self.logins.get([].into_iter(), || Ok(Login::new(Proof::None, Scrubber::default())))
            }
            (Scheme::Header { name, prefix }, Some(secret)) => {
                self.logins.get([&secret].into_iter(), || {
                    self.in_header(name, prefix, secret.expose_secret().trim(), [])
                })
            }
            (Scheme::Basic { username }, Some(secret)) => {
                self.logins.get([&secret].into_iter(), || {
                    let pair = format!("{username}:{}", secret.expose_secret());
                    self.in_header(
                        &AUTHORIZATION,
                        "Basic ",
                        &BASE64_STANDARD.encode(pair),
                        [&secret],
                    )
                })
            }
            (Scheme::OAuth2(config, kept), Some(secret)) => {
                let fetch = Box::pin(oauth2::fetch(client, config, secret.expose_secret()));
                let token = self.token(kept, &[&secret], timeout, fetch).await?;
                self.logins.get([&secret, &*token].into_iter(), || {
                    self.in_header(&AUTHORIZATION, "Bearer ", token.expose_secret(), [&secret])
                })
            }
            (Scheme::Aws(config, kept), Some(secret)) => {
                Box::pin(self.aws_login(client, timeout, config, kept, &secret)).await
            }
            (Scheme::GithubApp(app, kept), Some(secret)) => {
                let fetch = Box::pin(app.fetch(client, &secret));
                let Installation { token, jwt } =
                    &*self.token(kept, &[&secret], timeout, fetch).await?;
                self.logins.get([token, jwt].into_iter(), || {
                    self.in_header(&AUTHORIZATION, "Bearer ", token.expose_secret(), [&secret, jwt])
                })
            }
        }
    }

    /// `others` are further secrets that no reply may hold.
    fn in_header<'a>(
        &self,
        name: &HeaderName,
        prefix: &str,
        value: &'a str,
        others: impl IntoIterator<Item = &'a SecretString>,
    ) -> Result<Login, Failure> {
        let mut header = HeaderValue::from_str(&format!("{prefix}{value}")).map_err(|_| {
            let message = match (&self.scheme, &self.credential) {
                (Scheme::Header { .. }, Some(file)) => format!(
                    "the credential `{}` cannot stand in a header; its file must hold one line",
                    file.as_str()
                ),
                _ => format!("the token of `{}` cannot stand in a header", self.connection),
            };
            Failure::new(Code::CredentialInvalid, message)
        })?;
        header.set_sensitive(true);
        // A file may hold `Bearer SECRET`, of which a target would echo only the last word.
        let last_word = value.rsplit_once(' ').map(|(_, word)| word);
        let others = others.into_iter().map(|other| other.expose_secret());
        let scrubber = Scrubber::new(others.chain([value]).chain(last_word))?;
        Ok(Login::new(Proof::Header(name.clone(), header), scrubber))
    }

    async fn stored_login(
        &self,
        client: &Client,
        login: &Arc<OAuthLogin>,
        account: &Account,
        client_secret: Option<SecretString>,
    ) -> Result<Arc<Login>, Failure> {
        let tokens = login.tokens(client, account, |tokens| {
            let used = self.logins.find(tokens.secrets().iter().chain(&client_secret));
            used.is_some_and(|used| used.is_refused.load(Ordering::Relaxed))
        });
        let tokens = tokens.await?;
        let secrets = Vec::from_iter(tokens.secrets().into_iter().chain(client_secret));
        let login = self.logins.get(secrets.iter(), || {
            self.in_header(&AUTHORIZATION, "Bearer ", &tokens.access, secrets.iter().skip(1))
        })?;
        // A refresh may have given the same token again.
        login.is_refused.store(false, Ordering::Relaxed);
        Ok(login)
    }

    async fn aws_login(
        &self,
        client: &Client,
        timeout: Duration,
        config: &AwsConfig,
        kept: &Renewing<Keys>,
        file: &SecretString,
    ) -> Result<Arc<Login>, Failure> {
        let (keys, identity) = match Profile::parse(file.expose_secret(), config)? {
            Profile::Keys(keys) => (keys, None),
            Profile::Role(role) => {
                let token = self.credentials.read_named_in(&config.credential, &role.token_file)?;
                let fetch = aws::sts::assume(client, config, &role, token.expose_secret());
                let keys = self.token(kept, &[file, &token], timeout, fetch).await?;
                (Keys::clone(&keys), Some(token))
            }
        };
        let mut secrets = keys.secrets();
        secrets.extend(identity);
        self.logins.get(secrets.iter(), || {
            let scrubber = Scrubber::new(secrets.iter().map(ExposeSecret::expose_secret))?;
            let (region, service) = (config.region.clone(), config.service.clone());
            Ok(Login::new(Proof::Signature(Signer { keys, region, service }), scrubber))
        })
    }

    /// The token that is kept for `sources`, or else the one that `fetch` gets for them.
    async fn token<T>(
        &self,
        kept: &Renewing<T>,
        sources: &[&SecretString],
        timeout: Duration,
        fetch: impl Future<Output = Result<(T, Duration), NoToken>>,
    ) -> Result<Arc<T>, Failure> {
        // The time-out also covers the wait behind another request's fetch.
        let why = match tokio::time::timeout(timeout, kept.get(sources, fetch)).await {
            Ok(Ok(token)) => return Ok(token),
            Ok(Err(NoToken::Server(why))) => why,
            Ok(Err(NoToken::Credential(failure))) => return Err(failure),
            Err(_) => "it did not answer in time".into(),
        };
        let why = Scrubber::new(sources.iter().map(|source| source.expose_secret()))?.excerpt(why);
        let message = format!("the token server of `{}` gave no token: {why}", self.connection);
        Err(Failure::new(Code::TokenUnavailable, message))
    }
}

impl Login {
    fn new(proof: Proof, scrubber: Scrubber) -> Self {
        Self { proof, scrubber: scrubber.into(), is_refused: AtomicBool::new(false) }
    }

    /// Logs in a request that is otherwise complete. A signature is a further secret, and gets a scrubber.
    pub(super) fn add_to(&self, request: &mut Request) -> Result<Option<Arc<Scrubber>>, Failure> {
        match &self.proof {
            Proof::None => {}
            Proof::Header(name, value) => drop(request.headers_mut().insert(name, value.clone())),
            Proof::Signature(signer) => {
                let signature = signer.sign(request, SystemTime::now()).ok_or_else(|| {
                    Failure::new(Code::CredentialInvalid, "the request cannot be signed")
                })?;
                return Ok(Some(Scrubber::new([signature.expose_secret()])?.into()));
            }
        }
        Ok(None)
    }
}

impl ConnectionConfig {
    /// Whether the file of the credential `name` is there, and passes [`Self::check_form`].
    pub fn check_credential(&self, credentials: &Credentials, name: &str) -> Result<(), Failure> {
        if name == TOKEN_KEY && self.has_oauth_login() {
            return oauth_login::seal::keys(credentials).map(drop);
        }
        self.check_form(name, &credentials.read(&name.parse()?)?)
    }

    /// Whether `secret` has the form that the connection's logins need of the credential `name`.
    pub fn check_form(&self, name: &str, secret: &SecretString) -> Result<(), Failure> {
        let is_its = |auth: &&AuthConfig| auth.credential().is_some_and(|it| it.as_str() == name);
        self.logins().filter(is_its).try_for_each(|auth| match auth {
            AuthConfig::Aws(config) => Profile::parse(secret.expose_secret(), config).map(drop),
            AuthConfig::GithubApp(config) => github_app::jwt(config, secret).map(drop),
            _ => Ok(()),
        })
    }
}
