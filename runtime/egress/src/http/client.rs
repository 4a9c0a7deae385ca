//! The pooled HTTP client of one connection. It follows no redirect, repeats no request and takes
//! no proxy from the environment.

use std::{sync::Arc, time::Duration};

use reqwest::{Client, Proxy};
use secrecy::ExposeSecret;
use tower::util::MapFutureLayer;
use url::Url;
use writgate_core::{text::root_cause, value::Failure};

use super::{opening, require_http};
use crate::{
    config::{Address, AuthConfig, ConnectionConfig, EgressError, Table, Timeouts},
    credentials::{Cached, CredentialName, Credentials},
    scrub::Scrubber,
    tls::{self, TlsFiles},
};

/// A write on a connection that the target is just closing has an unknown fate. Common servers
/// close an idle one after 2 s (gunicorn) or more, so it is dropped here first.
const IDLE: Duration = Duration::from_secs(1);

/// Which socket an HTTP write goes out on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Socket {
    /// An idle one, if there is one. The write is lost if the target is just closing it.
    Pooled,
    /// One of its own, at the cost of a handshake. A halt must not be lost.
    New,
}

pub(super) struct Clients {
    credentials: Credentials,
    tls: TlsFiles,
    uses_tls: bool,
    proxy: Option<Url>,
    proxy_login: Option<(String, CredentialName)>,
    pub(super) timeouts: Timeouts,
    pooling: Cached<Client>,
    unpooled: Cached<Client>,
    proxy_scrubber: Cached<Scrubber>,
}

impl Clients {
    pub(super) fn new(
        config: &ConnectionConfig,
        credentials: &Credentials,
        table: &Table,
    ) -> Result<Self, EgressError> {
        config.proxy.iter().try_for_each(|proxy| require_http(proxy, &table.within("proxy")))?;
        let proxy_login = match (&config.proxy_auth, &config.proxy) {
            (None | Some(AuthConfig::None {}), _) => None,
            (Some(_), None) => {
                return Err(table.error("proxy_auth", "it needs a `proxy` beside it"));
            }
            (Some(AuthConfig::Basic { username, credential }), _) => {
                Some((username.clone(), credential.clone()))
            }
            (Some(_), _) => {
                return Err(table.error("proxy_auth", "a proxy takes only `kind = \"basic\"`"));
            }
        };
        let is_https = |url: &Address| url.0.scheme() == "https";
        let has_https_token_server = config.logins().any(|auth| match auth {
            AuthConfig::Oauth2(oauth2) => is_https(&oauth2.token_url),
            AuthConfig::OauthLogin(login) | AuthConfig::Personal(login) => {
                login.token_url.as_ref().or(login.issuer.as_ref()).is_none_or(is_https)
            }
            AuthConfig::Aws(aws) => aws.sts_url.as_ref().is_none_or(is_https),
            AuthConfig::GithubApp(app) => app.api_url.as_ref().is_some_and(is_https),
            _ => false,
        });
        let urls = [config.url.as_ref(), config.read_url.as_ref(), config.proxy.as_ref()];
        let uses_tls = urls.into_iter().flatten().any(is_https) || has_https_token_server;
        if !uses_tls {
            let files = [
                ("ca", config.ca.is_some()),
                ("client_certificate", config.client_certificate.is_some()),
            ];
            table.refuse("a connection without an https:// URL", &files)?;
        }
        Ok(Self {
            credentials: credentials.clone(),
            tls: config.tls_files(table)?,
            uses_tls,
            proxy: config.proxy.as_ref().map(|proxy| proxy.0.clone()),
            proxy_login,
            timeouts: config.timeouts(table)?,
            pooling: Cached::default(),
            unpooled: Cached::default(),
            proxy_scrubber: Cached::default(),
        })
    }

    /// The client for the files as they are now, and a scrubber for the proxy's password.
    pub(super) fn current(
        &self,
        socket: Socket,
    ) -> Result<(Arc<Client>, Option<Arc<Scrubber>>), Failure> {
        let pems = self.tls.read(&self.credentials)?;
        let password =
            self.credentials.read_if_named(self.proxy_login.as_ref().map(|(_, name)| name))?;
        let (kept, max_idle) = match socket {
            Socket::Pooled => (&self.pooling, usize::MAX),
            Socket::New => (&self.unpooled, 0),
        };
        let client = kept.get(pems.contents().chain(&password), || {
            let unusable = |error: reqwest::Error| tls::invalid(root_cause(&error));
            let mut builder =
                writgate_outbound::http::client(pems.client_config(self.uses_tls, None)?)
                    .retry(reqwest::retry::never())
                    .pool_max_idle_per_host(max_idle)
                    .pool_idle_timeout(IDLE)
                    .connect_timeout(self.timeouts.connect)
                    .connector_layer(MapFutureLayer::new(opening::wrap_connect));
            if let Some(url) = &self.proxy {
                let mut proxy = Proxy::all(url.clone()).map_err(unusable)?;
                if let Some(((username, _), password)) =
                    self.proxy_login.as_ref().zip(password.as_ref())
                {
                    proxy = proxy.basic_auth(username, password.expose_secret());
                }
                builder = builder.proxy(proxy);
            }
            builder.build().map_err(unusable)
        })?;
        let scrubber = password.as_ref().map(|password| {
            self.proxy_scrubber
                .get([password].into_iter(), || Scrubber::new([password.expose_secret()]))
        });
        Ok((client, scrubber.transpose()?))
    }
}
