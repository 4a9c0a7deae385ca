//! One MCP session, from its handshake on, and what became of a call in it.

use std::{
    future::{Ready, ready},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use secrecy::SecretString;
use serde_json::{Value as Json, json};
use writgate_core::{
    budget::CallMemory,
    code::Code,
    plan::{Fate, ToolCall, ToolResult},
    value::Failure,
};

use super::{
    Limits,
    message::{self, METHOD_NOT_FOUND, Outgoing, Purpose, Reply},
    pipes::Pipes,
    remote::Remote,
};
use crate::{Check, failures, scrub::short};

/// The first is asked for. They do not differ in how tools are listed and called.
const REVISIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const MAX_LIST_PAGES: usize = 100;
const INVALID_PARAMS: i64 = -32602;

pub(super) enum Link {
    Pipes(Pipes),
    Remote(Remote),
}

impl Link {
    /// Whether its server was started with these.
    pub(super) fn holds(&self, secrets: &[SecretString]) -> bool {
        match self {
            Self::Pipes(pipes) => pipes.holds(secrets),
            Self::Remote(_) => true,
        }
    }
}

pub(super) fn no_check() -> Ready<Result<(), Failure>> {
    ready(Ok(()))
}

pub(super) struct Session {
    pub(super) link: Link,
    limits: Limits,
    next_id: AtomicU64,
    has_served: AtomicBool,
    /// With the time at which it was asked for.
    listed: Mutex<Option<(Instant, Arc<[Json]>)>>,
}

impl Session {
    pub(super) async fn open(
        link: Link,
        limits: &Limits,
        patience: Duration,
    ) -> Result<Self, Failure> {
        let (has_served, listed) = Default::default();
        let session = Self { link, limits: limits.clone(), next_id: 1.into(), has_served, listed };
        let client = json!({ "name": "writgate", "version": env!("CARGO_PKG_VERSION") });
        let hello =
            json!({ "protocolVersion": REVISIONS[0], "capabilities": {}, "clientInfo": client });
        let not_open = |failure: Failure| match failure.code {
            Code::ReplyLost => Failure {
                private: failure.private,
                ..failures::unreachable(&limits.name, "its server gave no answer to `initialize`")
            },
            Code::TargetRedirected | Code::TargetRefused => Failure {
                message: format!(
                    "{}; `url` must be its MCP endpoint, to the last slash",
                    failure.message
                ),
                ..failure
            },
            _ => failure,
        };
        let answer = session.ask("initialize", &hello, patience).await.map_err(not_open)?;
        let Some(revision) = REVISIONS.into_iter().find(|it| answer["protocolVersion"] == *it)
        else {
            let why = format!("its server speaks none of MCP {}", REVISIONS.join(", "));
            return Err(failures::unreachable(&limits.name, why));
        };
        let initialized = message::request(None, "notifications/initialized", "{}");
        match &session.link {
            Link::Pipes(pipes) => pipes.tell(&initialized).await?,
            Link::Remote(remote) => remote.begin(revision, initialized).await?,
        }
        Ok(session)
    }

    pub(super) fn is_open(&self) -> bool {
        match &self.link {
            Link::Pipes(pipes) => pipes.is_open(),
            Link::Remote(remote) => remote.is_open(),
        }
    }

    /// Whether it has answered a call of a tool.
    pub(super) fn has_served(&self) -> bool {
        self.has_served.load(Ordering::Relaxed)
    }

    /// A server need not say that its tools have changed, so the list is asked for again.
    pub(super) async fn tools(&self, max_age: Duration) -> Result<Arc<[Json]>, Failure> {
        let kept = self.listed.lock().clone().filter(|(at, _)| at.elapsed() < max_age);
        if let Some((_, tools)) = kept {
            return Ok(tools);
        }
        let (asked_at, mut tools, mut params) = (Instant::now(), Vec::new(), json!({}));
        for _ in 0..MAX_LIST_PAGES {
            let page = self.ask("tools/list", &params, self.limits.timeout).await?;
            let listed =
                page["tools"].as_array().ok_or_else(|| self.unreadable("list of tools"))?;
            tools.extend(listed.iter().cloned());
            match page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) {
                Some(cursor) => params = json!({ "cursor": cursor }),
                None => return Ok(self.listed.lock().insert((asked_at, tools.into())).1.clone()),
            }
        }
        let why =
            format!("`{}` lists its tools on more than {MAX_LIST_PAGES} pages", self.limits.name);
        Err(Failure::new(Code::ReplyTooLarge, why))
    }

    pub(super) async fn call<C: Check>(
        &self,
        ToolCall { name, arguments }: &ToolCall,
        purpose: Purpose,
        memory: &CallMemory,
        last_check: impl Fn() -> C,
    ) -> (Fate, Result<ToolResult, Failure>) {
        let params = format!(r#"{{"name":{},"arguments":{arguments}}}"#, Json::from(&**name));
        let request = self.outgoing("tools/call", &params, purpose, self.limits.timeout);
        let reply = match self.exchange(request, memory, last_check).await {
            Ok(reply) => reply,
            Err(fate) => return (fate.clone(), Err(self.failure_of(fate))),
        };
        self.has_served.store(true, Ordering::Relaxed);
        let result = match reply.outcome.as_ref().map(message::tool_result) {
            Ok(Some(result)) => result,
            Ok(None) => {
                let failure = self.unreadable("tool's result");
                return (Fate::Unknown(failure.clone()), Err(failure));
            }
            Err(error) => {
                let failure = self.error(error, reply.holds_secret);
                // Servers raise these before a tool runs, but a tool can raise them too.
                let is_rejected =
                    error["code"] == METHOD_NOT_FOUND || error["code"] == INVALID_PARAMS;
                let fate = if is_rejected { Fate::Declined } else { Fate::Unknown };
                return (fate(failure.clone()), Err(failure));
            }
        };
        if !reply.holds_secret {
            return (result.fate(), Ok(result));
        }
        let withheld = Failure::withheld_reply(&self.limits.name);
        (
            if result.is_error { Fate::Declined(withheld.clone()) } else { Fate::Accepted },
            Err(withheld),
        )
    }

    /// A request of the host's own.
    async fn ask(&self, method: &str, params: &Json, timeout: Duration) -> Result<Json, Failure> {
        let request = self.outgoing(method, &params.to_string(), Purpose::Read, timeout);
        let reply = self.exchange(request, &CallMemory::unshared(), no_check).await;
        match reply.map_err(|fate| self.failure_of(fate))? {
            Reply { holds_secret: true, .. } => Err(Failure::withheld_reply(&self.limits.name)),
            Reply { outcome, .. } => outcome.map_err(|error| self.error(&error, false)),
        }
    }

    fn outgoing(
        &self,
        method: &str,
        params: &str,
        purpose: Purpose,
        timeout: Duration,
    ) -> Outgoing {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        Outgoing { id, line: message::request(Some(id), method, params), purpose, timeout }
    }

    async fn exchange<C: Check>(
        &self,
        request: Outgoing,
        memory: &CallMemory,
        last_check: impl Fn() -> C,
    ) -> Result<Reply, Fate> {
        let reply = match &self.link {
            Link::Pipes(pipes) => pipes.exchange(request, last_check).await?,
            Link::Remote(remote) => remote.exchange(request, last_check).await?,
        };
        memory.hold_reply(reply.bytes).await;
        Ok(reply)
    }

    fn failure_of(&self, fate: Fate) -> Failure {
        fate.failure().cloned().unwrap_or_else(|| self.unreadable("reply"))
    }

    fn error(&self, error: &Json, holds_secret: bool) -> Failure {
        if holds_secret {
            return Failure::withheld_reply(&self.limits.name);
        }
        let words = short(error["message"].as_str().unwrap_or_default());
        let (name, code) = (&self.limits.name, error["code"].as_i64().unwrap_or_default());
        Failure::new(Code::TargetError, format!("`{name}` answered with the error {code}: {words}"))
    }

    fn unreadable(&self, what: &str) -> Failure {
        Failure::new(
            Code::ReplyUnreadable,
            format!("what `{}` answered is no {what}", self.limits.name),
        )
    }
}
