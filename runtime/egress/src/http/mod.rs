//! Sends HTTP requests, and says truthfully what became of a write.
//!
//! Invariant (P2, P3, P4): the URL is the connection's plus the very bytes that the routes checked.
//! A write is handed to the network once. Only a connection that never opened counts as not sent.

mod auth;
mod base;
mod body;
mod client;
mod fixed_headers;
mod opening;
mod prepare;
mod receive;
mod streamed;

use std::sync::Arc;

use reqwest::{
    Request, Response, Upgraded,
    header::{self, HeaderMap, HeaderName},
};
use secrecy::zeroize::Zeroizing;
use writgate_core::{
    budget::CallMemory,
    caps::Caps,
    code::Code,
    names::ConnectionName,
    plan::{Fate, HttpReply, HttpRequest, Method},
    text::root_cause,
    value::Failure,
};

use self::{
    auth::Auth,
    base::Base,
    client::Clients,
    prepare::{Prepared, Secrets},
};
pub use self::{auth::LoggedIn, client::Socket};
pub(crate) use self::{
    auth::{Account, Holder, OAuthLogin},
    streamed::Streamed,
};
use crate::{
    Check,
    config::{Address, ConnectionConfig, EgressError, Lane, Table},
    credentials::Credentials,
    deadline::Deadline,
    failures,
};

pub(crate) struct Http {
    name: ConnectionName,
    clients: Clients,
    url: Base,
    auth: Auth,
    read_url: Option<Base>,
    read_auth: Option<Auth>,
    idempotency_header: Option<HeaderName>,
    fixed_headers: HeaderMap,
    pub(crate) check_path: Option<String>,
    reply_bytes: usize,
}

/// A reply whose body has until the deadline to arrive.
struct Head {
    response: Response,
    deadline: Deadline,
}

enum NoReply {
    /// No connection opened.
    NotSent(Failure),
    Unknown(Failure),
}

impl Http {
    pub(crate) fn new(
        name: &ConnectionName,
        config: &ConnectionConfig,
        credentials: &Credentials,
        caps: &Caps,
    ) -> Result<Self, EgressError> {
        Self::under(config.url(&Table::new("connections", name))?, name, config, credentials, caps)
    }

    /// With its paths under `url`, which may be shorter than the config's.
    pub(crate) fn under(
        url: &Address,
        name: &ConnectionName,
        config: &ConnectionConfig,
        credentials: &Credentials,
        caps: &Caps,
    ) -> Result<Self, EgressError> {
        let table = Table::new("connections", name);
        let read_url = config.read_url.as_ref().unwrap_or(url);
        let auth =
            |key, auth, url| Auth::new(name, config, auth, url, credentials, &table.within(key));
        let idempotency_header = config.idempotency_header.as_deref();
        let mut http = Self {
            name: name.clone(),
            url: Base::new(url, &table.within("url"))?,
            read_url: config
                .read_url
                .as_ref()
                .map(|url| Base::new(url, &table.within("read_url")))
                .transpose()?,
            auth: auth("auth", &config.auth, url)?,
            read_auth: config
                .read_auth
                .as_ref()
                .map(|config| auth("read_auth", config, read_url))
                .transpose()?,
            clients: Clients::new(config, credentials, &table)?,
            idempotency_header: idempotency_header
                .map(|header| header_name(header, &table.within("idempotency_header")))
                .transpose()?,
            fixed_headers: fixed_headers::of(config, &table)?,
            check_path: None,
            reply_bytes: caps.reply_bytes,
        };
        let check_path = config.check_path.as_deref();
        http.check_path =
            check_path.map(|path| http.own_path(path, &table.within("check_path"))).transpose()?;
        Ok(http)
    }

    /// Checks a path that the operator wrote in the config, and gives it as it will be sent.
    pub(crate) fn own_path(&self, path: &str, key: &Table) -> Result<String, EgressError> {
        let path = format!("/{}", path.strip_prefix('/').unwrap_or(path));
        match self.url.join(&path) {
            Ok(_) if !path.contains("://") => Ok(path),
            _ => Err(key.whole(
                "write a percent-encoded path under the connection's URL, like \"/flags/agent\"",
            )),
        }
    }

    pub(crate) fn origin(&self) -> &url::Origin {
        &self.url.origin
    }

    /// The name that the gateway logs in with, where the config has it.
    pub(crate) fn account(&self) -> Option<&str> {
        self.auth.account()
    }

    /// Its login in a browser, if it has one, and the client that reaches the provider.
    pub(crate) fn oauth_login(
        &self,
    ) -> Result<Option<(Arc<reqwest::Client>, &OAuthLogin)>, Failure> {
        let with_client = |login| Ok((self.clients.current(Socket::Pooled)?.0, login));
        self.auth.oauth_login().map(with_client).transpose()
    }

    /// Whether a login in a browser, where the lane has one, can be used now.
    pub(crate) async fn check_login(&self, lane: Lane, account: &Account) -> Result<(), Failure> {
        let auth = self.auth_of(lane);
        if auth.oauth_login().is_some() {
            let (client, _) = self.clients.current(Socket::Pooled)?;
            auth.login(&client, account, self.clients.timeouts.whole).await?;
        }
        Ok(())
    }

    /// A read of the host's own, for a guard or a check.
    pub(crate) async fn get(&self, lane: Lane, path: &str) -> Result<HttpReply, Failure> {
        let headers = [("accept", "application/json"), ("cache-control", "no-cache")];
        self.read(lane, &Account::Shared, path, &own_request(&headers), &CallMemory::unshared())
            .await
    }

    /// For `check --online`. It also returns the bearer token, which such an API wants in a message.
    pub(crate) async fn open_websocket(&self, path: &str) -> Option<(Upgraded, Zeroizing<String>)> {
        let headers = [
            ("connection", "upgrade"),
            ("upgrade", "websocket"),
            ("sec-websocket-version", "13"),
            // Any 16 bytes: it guards against caches, and is no secret.
            ("sec-websocket-key", "V3JpdGdhdGUncyBjaGVjaw=="),
        ];
        let Prepared { client, mut request, .. } = self
            .prepare(
                Lane::Write,
                &Account::Shared,
                Socket::Pooled,
                path,
                &own_request(&headers),
                None,
            )
            .await
            .ok()?;
        let login = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?;
        let token = login.strip_prefix("Bearer ")?.to_owned().into();
        *request.timeout_mut() = Some(self.clients.timeouts.whole);
        Some((client.execute(request).await.ok()?.upgrade().await.ok()?, token))
    }

    /// `target` is the path and query as the routes checked them.
    pub(crate) async fn read(
        &self,
        lane: Lane,
        account: &Account,
        target: &str,
        request: &HttpRequest,
        memory: &CallMemory,
    ) -> Result<HttpReply, Failure> {
        let once = || async {
            let Prepared { client, request, secrets } =
                self.prepare(lane, account, Socket::Pooled, target, request, None).await?;
            let head = self.await_head(client.execute(request)).await;
            let head = head.map_err(|(NoReply::NotSent(why) | NoReply::Unknown(why))| why)?;
            self.receive(lane, head, &secrets, memory).await
        };
        match once().await {
            // The target may have closed a pooled connection, or withdrawn a token, just now.
            Err(failure) if failure.code == Code::ReplyLost => once().await,
            Ok(reply) if reply.status == 401 && self.auth_of(lane).renews() => once().await,
            Err(failure) if failure == self.withheld(lane, 401) && self.auth_of(lane).renews() => {
                once().await
            }
            outcome => outcome,
        }
    }

    /// `Err` only where nothing has left.
    pub(crate) async fn write<C: Check>(
        &self,
        account: &Account,
        (target, request): (&str, &HttpRequest),
        id: &str,
        socket: Socket,
        memory: &CallMemory,
        last_check: impl Fn() -> C,
    ) -> Result<(Fate, Option<HttpReply>), Failure> {
        let Prepared { client, request, secrets } =
            self.prepare(Lane::Write, account, socket, target, request, Some(id)).await?;
        let head = match self.send_once(&client, request, socket, last_check).await {
            Ok(head) => head,
            Err(NoReply::NotSent(why)) => return Err(why),
            Err(NoReply::Unknown(why)) => return Ok((Fate::Unknown(why), None)),
        };
        // The status is the target's answer, whatever then becomes of the body.
        let status = head.response.status().as_u16();
        let reply = self.receive(Lane::Write, head, &secrets, memory).await;
        Ok((self.fate(status, &reply), reply.ok()))
    }

    async fn send_once<C: Check>(
        &self,
        client: &reqwest::Client,
        request: Request,
        socket: Socket,
        last_check: impl Fn() -> C,
    ) -> Result<Head, NoReply> {
        if let Some(request) = request.try_clone().filter(|_| socket == Socket::Pooled) {
            last_check().await.map_err(NoReply::NotSent)?;
            match self.await_head(opening::send_if_idle(client, request)).await {
                Err(NoReply::NotSent(_)) => {}
                has_left => return has_left,
            }
        }
        let (unpooled, _) = self.clients.current(Socket::New).map_err(NoReply::NotSent)?;
        let sending = opening::open(unpooled, request).await;
        last_check().await.map_err(NoReply::NotSent)?;
        self.await_head(sending).await
    }

    async fn await_head(
        &self,
        sending: impl Future<Output = reqwest::Result<Response>>,
    ) -> Result<Head, NoReply> {
        let mut deadline = Deadline::after(self.clients.timeouts.whole);
        match deadline.wait_for(sending).await {
            Ok(Ok(response)) => Ok(Head { response, deadline }),
            Ok(Err(error)) if error.is_connect() => Err(NoReply::NotSent(self.describe(&error))),
            Ok(Err(error)) => Err(NoReply::Unknown(self.describe(&error))),
            Err(_) => Err(NoReply::Unknown(self.timed_out())),
        }
    }

    fn auth_of(&self, lane: Lane) -> &Auth {
        self.read_auth.as_ref().filter(|_| lane == Lane::Read).unwrap_or(&self.auth)
    }

    fn timed_out(&self) -> Failure {
        failures::timeout(&self.name, self.clients.timeouts.whole)
    }

    fn describe(&self, error: &reqwest::Error) -> Failure {
        if error.is_connect() {
            failures::unreachable(&self.name, root_cause(error))
        } else if error.is_timeout() {
            self.timed_out()
        } else {
            failures::lost(&self.name, root_cause(error))
        }
    }
}

fn own_request(headers: &[(&str, &str)]) -> HttpRequest {
    let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    HttpRequest { headers, ..HttpRequest::new(Method::Get, Vec::new()) }
}

fn header_name(name: &str, key: &Table) -> Result<HeaderName, EgressError> {
    name.parse().map_err(|_| key.whole("this is not a header's name; write it like \"X-API-Key\""))
}

fn require_http(address: &Address, key: &Table) -> Result<(), EgressError> {
    match address.0.scheme() {
        "http" | "https" => Ok(()),
        _ => Err(key.whole("the URL must start with https:// or http://")),
    }
}
