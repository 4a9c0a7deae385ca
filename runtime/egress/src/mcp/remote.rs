//! MCP over Streamable HTTP: a POST for each message, answered with JSON or with a stream of events.

use std::{
    pin::pin,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use futures_util::{StreamExt, TryStreamExt};
use sse_stream::SseStream;
use writgate_core::{
    caps::Caps,
    code::Code,
    names::ConnectionName,
    plan::{Fate, HttpRequest, Method},
    value::Failure,
};

use super::{
    Limits,
    message::{Incoming, Outgoing, Purpose, Reply},
};
use crate::{
    Check,
    config::{ConnectionConfig, EgressError, Table},
    credentials::Credentials,
    failures,
    http::{Account, Http, Streamed},
};

const SESSION_ID: &str = "mcp-session-id";

pub(super) struct Endpoint {
    pub(super) http: Http,
    /// The URL's path and query, to the byte: servers tell `/mcp` from `/mcp/`.
    target: String,
}

impl Endpoint {
    pub(super) fn new(
        name: &ConnectionName,
        config: &ConnectionConfig,
        credentials: &Credentials,
        caps: &Caps,
    ) -> Result<Self, EgressError> {
        let mut origin = config.url(&Table::new("connections", name))?.clone();
        let target = origin.0[url::Position::BeforePath..].to_owned();
        origin.0.set_path("");
        origin.0.set_query(None);
        Ok(Self { http: Http::under(&origin, name, config, credentials, caps)?, target })
    }
}

pub(super) struct Remote {
    endpoint: Arc<Endpoint>,
    account: Account,
    limits: Limits,
    session_id: OnceLock<String>,
    revision: OnceLock<&'static str>,
    is_forgotten: AtomicBool,
}

impl Remote {
    pub(super) fn to(endpoint: &Arc<Endpoint>, account: &Account, limits: &Limits) -> Self {
        let (session_id, revision, is_forgotten) = Default::default();
        Self {
            endpoint: endpoint.clone(),
            account: account.clone(),
            limits: limits.clone(),
            session_id,
            revision,
            is_forgotten,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        !self.is_forgotten.load(Ordering::Relaxed)
    }

    pub(super) async fn begin(
        &self,
        revision: &'static str,
        initialized: String,
    ) -> Result<(), Failure> {
        self.revision.get_or_init(|| revision);
        self.tell(initialized).await
    }

    async fn tell(&self, line: String) -> Result<(), Failure> {
        let Endpoint { http, target } = &*self.endpoint;
        http.begin_read(&self.account, target, &self.request(Method::Post, line)).await.map(drop)
    }

    pub(super) async fn exchange<C: Check>(
        &self,
        Outgoing { id, line, purpose, .. }: Outgoing,
        last_check: impl Fn() -> C,
    ) -> Result<Reply, Fate> {
        let (Endpoint { http, target }, request) =
            (&*self.endpoint, self.request(Method::Post, line));
        let response = match purpose {
            Purpose::Read => {
                http.begin_read(&self.account, target, &request).await.map_err(Fate::Unknown)?
            }
            Purpose::Write(socket) => {
                http.begin_write(&self.account, target, &request, socket, last_check).await?
            }
        };
        let status = response.status();
        if !(200..300).contains(&status) {
            // The specification says 404 for a session that has ended, and many servers say 400. After a
            // 401, a new session gets a new token.
            self.is_forgotten.fetch_or(matches!(status, 400 | 401 | 404), Ordering::Relaxed);
            return Err(response.fate().await);
        }
        if let Some(session_id) = response.header(SESSION_ID) {
            self.session_id.get_or_init(|| session_id.into());
        }
        self.reply_to(id, response).await.map_err(Fate::Unknown)
    }

    async fn reply_to(&self, id: u64, response: Streamed<'_>) -> Result<Reply, Failure> {
        let name = &self.limits.name;
        let media_type = response.header("content-type").unwrap_or_default().to_ascii_lowercase();
        let (chunks, finds_secret) = response.into_chunks();
        if !media_type.starts_with("text/event-stream") {
            let body: Vec<u8> = chunks.map_ok(Vec::from).try_concat().await?;
            return match Incoming::read(&body, finds_secret) {
                Incoming::Reply(own, reply) if own == id => Ok(reply),
                _ => {
                    let message = format!("what `{name}` answered is no reply of an MCP server");
                    Err(Failure::new(Code::ReplyUnreadable, message))
                }
            };
        }
        let mut events = pin!(SseStream::from_bytes_stream(chunks));
        while let Some(event) = events.next().await {
            let event = event.map_err(|error| match &error {
                sse_stream::Error::Body(cause)
                    if let Some(it) = cause.downcast_ref::<Failure>() =>
                {
                    it.clone()
                }
                _ => failures::lost(name, "its stream of events is damaged"),
            })?;
            match Incoming::read(event.data.unwrap_or_default().as_bytes(), &finds_secret) {
                Incoming::Reply(own, reply) if own == id => return Ok(reply),
                Incoming::Request(answer) => self.tell(answer).await?,
                Incoming::Reply(..) | Incoming::Other => {}
            }
        }
        Err(failures::lost(name, "its stream ended before the reply"))
    }

    fn request(&self, method: Method, line: String) -> HttpRequest {
        let headers = [
            ("accept", Some("application/json, text/event-stream")),
            ("content-type", Some("application/json")),
            ("mcp-protocol-version", self.revision.get().copied()),
            (SESSION_ID, self.session_id.get().map(String::as_str)),
        ];
        let headers = headers.into_iter().filter_map(|(name, it)| Some((name.into(), it?.into())));
        let request = HttpRequest::new(method, Vec::new());
        HttpRequest { headers: headers.collect(), body: Some(line.into()), ..request }
    }
}

impl Drop for Remote {
    /// Lets the server free the session.
    fn drop(&mut self) {
        let runtime = tokio::runtime::Handle::try_current().ok();
        if let Some(runtime) = runtime.filter(|_| self.is_open() && self.session_id.get().is_some())
        {
            let (endpoint, account, request) = (
                self.endpoint.clone(),
                self.account.clone(),
                self.request(Method::Delete, String::new()),
            );
            runtime.spawn(async move {
                drop(endpoint.http.begin_read(&account, &endpoint.target, &request).await)
            });
        }
    }
}
