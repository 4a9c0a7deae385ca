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
mod streamed;

use std::sync::Arc;

use reqwest::{
    Request, Response, Upgraded,
    header::{self, HeaderMap, HeaderName, HeaderValue},
};
use secrecy::zeroize::Zeroizing;
use tokio::time::{Instant, timeout_at};
use writgate_core::{
    budget::CallMemory,
    caps::Caps,
    code::Code,
    names::ConnectionName,
    plan::{Fate, HttpReply, HttpRequest, Method},
    text::root_cause,
    value::Failure,
};

pub use self::client::Socket;
pub(crate) use self::{
    auth::{Account, Holder, OAuthLogin},
    streamed::Streamed,
};
use self::{
    auth::{Auth, Login},
    base::Base,
    body::BodyError,
    client::Clients,
};
use crate::{
    Check,
    config::{Address, ConnectionConfig, EgressError, Lane, Table},
    credentials::Credentials,
    failures,
    scrub::{Scrubber, short},
};

/// A session cookie is as good as the credential that earned it.
const WITHHELD_HEADERS: [HeaderName; 3] =
    [header::SET_COOKIE, header::AUTHORIZATION, header::PROXY_AUTHORIZATION];

const REFUSED_SIGNATURE: &str = "The reply quoted the signature or the session token, so none of it was \
     passed on. AWS does that when it refuses a signature: check the keys, `region`, `service` and the clock.";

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

/// A request with its credential, and the secrets that its reply may not hold.
struct Prepared {
    client: Arc<reqwest::Client>,
    request: Request,
    secrets: Secrets,
}

struct Secrets {
    login: Arc<Login>,
    scrubbers: Vec<Arc<Scrubber>>,
}

impl Secrets {
    fn are_in(&self, bytes: &[u8]) -> bool {
        self.scrubbers.iter().any(|each| each.finds_secret(bytes))
    }
}

/// A reply whose body has until the deadline to arrive.
struct Head {
    response: Response,
    deadline: Instant,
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
        let deadline = Instant::now() + self.clients.timeouts.whole;
        match timeout_at(deadline, sending).await {
            Ok(Ok(response)) => Ok(Head { response, deadline }),
            Ok(Err(error)) if error.is_connect() => Err(NoReply::NotSent(self.describe(&error))),
            Ok(Err(error)) => Err(NoReply::Unknown(self.describe(&error))),
            Err(_) => Err(NoReply::Unknown(self.timed_out())),
        }
    }

    fn fate(&self, status: u16, reply: &Result<HttpReply, Failure>) -> Fate {
        let failure = |code| {
            let (words, private) = match reply {
                Ok(reply) => (short(&String::from_utf8_lossy(&reply.body)), None),
                Err(unread) => (String::new(), unread.private.clone()),
            };
            let colon = if words.is_empty() { "" } else { ": " };
            let message = format!("`{}` answered HTTP {status}{colon}{words}", self.name);
            Failure { private, ..Failure::new(code, message) }
        };
        // A target answers 409 to a repeated idempotency key while it still works on the first
        // request, so the write may yet happen.
        if status == 409 && self.idempotency_header.is_some() {
            return Fate::Unknown(failure(Code::TargetRefused));
        }
        Fate::of_status(status, failure)
    }

    fn auth_of(&self, lane: Lane) -> &Auth {
        self.read_auth.as_ref().filter(|_| lane == Lane::Read).unwrap_or(&self.auth)
    }

    async fn prepare(
        &self,
        lane: Lane,
        account: &Account,
        socket: Socket,
        target: &str,
        planned: &HttpRequest,
        write_id: Option<&str>,
    ) -> Result<Prepared, Failure> {
        let base = self.read_url.as_ref().filter(|_| lane == Lane::Read).unwrap_or(&self.url);
        let method = match planned.method {
            Method::Get => reqwest::Method::GET,
            Method::Head => reqwest::Method::HEAD,
            Method::Post => reqwest::Method::POST,
            Method::Put => reqwest::Method::PUT,
            Method::Patch => reqwest::Method::PATCH,
            Method::Delete => reqwest::Method::DELETE,
        };
        let mut request = Request::new(method, base.join(target)?);
        for (name, value) in &planned.headers {
            let name = HeaderName::try_from(name).map_err(bad_header)?;
            request.headers_mut().append(name, HeaderValue::from_str(value).map_err(bad_header)?);
        }
        for (name, value) in &self.fixed_headers {
            request.headers_mut().entry(name).or_insert_with(|| value.clone());
        }
        if let Some((name, id)) = self.idempotency_header.as_ref().zip(write_id) {
            request.headers_mut().insert(name, HeaderValue::from_str(id).map_err(bad_header)?);
        }
        let body = planned.body.as_ref().map(|body| body.bytes().into_owned());
        let body = body.filter(|body| !body.is_empty());
        if body.is_none() && matches!(planned.method, Method::Post | Method::Put | Method::Patch) {
            // Without it some servers answer 411.
            request.headers_mut().insert(header::CONTENT_LENGTH, 0.into());
        }
        *request.body_mut() = body.map(Into::into);

        let (client, proxy_scrubber) = self.clients.current(socket)?;
        let login = self.auth_of(lane).login(&client, account, self.clients.timeouts.whole).await?;
        let signature_scrubber = login.add_to(&mut request)?;
        // A target that keeps a log of requests can show another lane's or person's secret.
        let mut scrubbers = self.auth.scrubbers();
        scrubbers.extend(self.read_auth.iter().flat_map(Auth::scrubbers));
        scrubbers.retain(|each| !Arc::ptr_eq(each, &login.scrubber));
        scrubbers.push(login.scrubber.clone());
        scrubbers.extend(signature_scrubber.into_iter().chain(proxy_scrubber));
        Ok(Prepared { client, request, secrets: Secrets { login, scrubbers } })
    }

    async fn receive(
        &self,
        lane: Lane,
        Head { response, deadline }: Head,
        secrets: &Secrets,
        memory: &CallMemory,
    ) -> Result<HttpReply, Failure> {
        let status = response.status().as_u16();
        if self.auth_of(lane).is_refusal(status) {
            self.auth_of(lane).forget_token(&secrets.login);
        }
        let headers = shown_headers(response.headers());
        let is_compressed =
            headers.iter().any(|(name, value)| name == "content-encoding" && value != "identity");
        let body = body::collect(response, self.reply_bytes, deadline, memory).await;
        let body = body.map_err(|error| match error {
            BodyError::TooLarge => failures::too_large(&self.name, self.reply_bytes),
            BodyError::TimedOut => self.timed_out(),
            BodyError::Lost(error) => self.describe(&error),
        })?;
        // A guest could unpack what the scrubber cannot see into.
        if is_compressed && !body.is_empty() {
            let message =
                format!("`{}` compressed its reply, though it was not asked to", self.name);
            return Err(Failure::new(Code::ReplyUnreadable, message));
        }
        let texts = headers.iter().flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()]);
        if texts.chain([&body[..]]).any(|bytes| secrets.are_in(bytes)) {
            return Err(self.withheld(lane, status));
        }
        Ok(HttpReply { status, headers, body })
    }

    /// The failure for a reply that holds a secret. A refused login is still named: many targets
    /// quote the credential that they refuse, and the refusal is no secret.
    fn withheld(&self, lane: Lane, status: u16) -> Failure {
        let withheld = Failure::withheld_reply(&self.name);
        let message = format!("`{}` answered HTTP {status}", self.name);
        match status {
            401 => Failure { message, ..withheld },
            _ if self.auth_of(lane).is_refusal(status) => {
                Failure { message, ..withheld }.with_private(REFUSED_SIGNATURE.to_owned())
            }
            _ => withheld,
        }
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

fn shown_headers(headers: &HeaderMap) -> Vec<(String, String)> {
    let shown = headers.iter().filter(|(name, _)| !WITHHELD_HEADERS.contains(name));
    let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    shown.map(|(name, value)| (name.to_string(), text(value))).collect()
}

fn bad_header(_: impl std::error::Error) -> Failure {
    Failure::new(
        Code::HeaderNotAllowed,
        "a header of the request has a character that HTTP does not allow",
    )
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
