//! Calls the tools of an MCP server, which is a confined command or a URL.
//!
//! Invariant (P2, P3): a call leaves only while the server lists the handler's tools with the schemas
//! that were pinned. A write is handed over once, whatever becomes of the session or the process.

mod child;
mod message;
mod pipes;
mod remote;
mod session;

use std::{collections::HashMap, sync::Arc, time::Duration};

use serde_json::Value as Json;
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};
use writgate_core::{
    budget::CallMemory,
    caps::Caps,
    code::Code,
    names::ConnectionName,
    plan::{Fate, ToolCall, ToolResult},
    time::Period,
    value::Failure,
};
use writgate_schema::routes::{Routes, Tool};

use self::{
    child::Program,
    message::Purpose,
    pipes::Pipes,
    remote::{Endpoint, Remote},
    session::{Link, Session},
};
use crate::{
    Check, Confinement, Socket,
    config::{ConnectionConfig, EgressError, Table},
    credentials::Credentials,
    failures,
    http::{Account, Http},
};

/// A command may have to load an interpreter and its packages first.
const START_TIMEOUT: Duration = Duration::from_secs(20);
const FIRST_BACK_OFF: Duration = Duration::from_millis(250);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(10);
/// How old the list of tools may be to let a read pass. A write or a refusal asks for it anew.
const LIST_LIFE: Duration = Duration::from_secs(1);
/// Past this many people, the sessions that are not being opened are dropped.
const MAX_SESSIONS: usize = 256;

pub(crate) struct Mcp {
    limits: Limits,
    server: Server,
    /// A server ties a session to the account that opened it.
    states: parking_lot::Mutex<HashMap<Account, Arc<Mutex<State>>>>,
}

#[derive(Clone)]
struct Limits {
    name: ConnectionName,
    timeout: Duration,
    reply_bytes: usize,
}

enum Server {
    Command(Program),
    Url(Arc<Endpoint>),
}

#[derive(Default)]
struct State {
    session: Option<Arc<Session>>,
    /// Since a session last answered a call.
    starts: u32,
    /// When the last start ended, and why if it failed.
    last_start: Option<(Instant, Option<Failure>)>,
}

impl Mcp {
    /// Starts nothing: a server is first needed by a read or a write.
    pub(crate) fn new(
        name: &ConnectionName,
        config: &ConnectionConfig,
        credentials: &Credentials,
        caps: &Caps,
        confinement: &Confinement,
    ) -> Result<Self, EgressError> {
        let table = Table::new("connections", name);
        let server = match &config.command {
            Some(words) => {
                Server::Command(Program::new(words, config, credentials, confinement, &table)?)
            }
            None => Server::Url(Endpoint::new(name, config, credentials, caps)?.into()),
        };
        let timeout = config.timeouts(&table)?.whole;
        let limits = Limits { name: name.clone(), timeout, reply_bytes: caps.reply_bytes };
        Ok(Self { limits, server, states: Default::default() })
    }

    pub(crate) fn http(&self) -> Option<&Http> {
        match &self.server {
            Server::Url(endpoint) => Some(&endpoint.http),
            Server::Command(_) => None,
        }
    }

    /// The entries of `tools/list`, for the operator.
    pub(crate) async fn tools(&self) -> Result<Arc<[Json]>, Failure> {
        self.session(&Account::Shared).await?.tools(Duration::ZERO).await
    }

    pub(crate) async fn read(
        &self,
        account: &Account,
        routes: &Routes,
        call: &ToolCall,
        memory: &CallMemory,
    ) -> Result<ToolResult, Failure> {
        self.in_session(account, async |session| {
            if self.check_pins(&session.tools(LIST_LIFE).await?, routes.tools()).is_err() {
                self.check_pins(&session.tools(Duration::ZERO).await?, routes.tools())?;
            }
            let (_, result) = session.call(call, Purpose::Read, memory, session::no_check).await;
            result
        })
        .await
    }

    /// `Err` only where nothing has left.
    pub(crate) async fn write<C: Check>(
        &self,
        account: &Account,
        routes: &Routes,
        call: &ToolCall,
        socket: Socket,
        memory: &CallMemory,
        last_check: impl Fn() -> C,
    ) -> Result<(Fate, Option<ToolResult>), Failure> {
        // This also finds a session that is lost, while the write can still take another.
        let session = self.in_session(account, async |session| {
            self.check_pins(&session.tools(Duration::ZERO).await?, routes.tools())?;
            Ok(session)
        });
        let session = session.await?;
        let (fate, result) = session.call(call, Purpose::Write(socket), memory, last_check).await;
        Ok((fate, result.ok()))
    }

    /// The server may have ended or forgotten the session just now, so `read` gets a second one.
    async fn in_session<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        account: &Account,
        read: impl Fn(Arc<Session>) -> F,
    ) -> Result<T, Failure> {
        let session = self.session(account).await?;
        match read(session.clone()).await {
            Err(failure) if !session.is_open() || failure.code == Code::ReplyLost => {
                read(self.session(account).await?).await
            }
            outcome => outcome,
        }
    }

    pub(crate) fn check_pins<'a>(
        &self,
        listed: &[Json],
        pinned: impl IntoIterator<Item = &'a Tool>,
    ) -> Result<(), Failure> {
        for tool in pinned {
            let mut entries = listed.iter().filter(|entry| entry["name"] == *tool.name).peekable();
            let what = if entries.peek().is_none() {
                "no longer has"
            } else if entries.any(|entry| Tool::listed(entry).as_ref() != Some(tool)) {
                "has changed the schema of"
            } else {
                continue;
            };
            let message = format!(
                "the server of `{}` {what} the tool `{}`; an operator must import the handler again, and pin it",
                self.limits.name, tool.name
            );
            return Err(Failure::new(Code::ToolChanged, message));
        }
        Ok(())
    }

    fn state_of(&self, account: &Account) -> Arc<Mutex<State>> {
        let mut states = self.states.lock();
        if states.len() >= MAX_SESSIONS && !states.contains_key(account) {
            states.retain(|_, state| Arc::strong_count(state) > 1);
        }
        states.entry(account.clone()).or_default().clone()
    }

    async fn session(&self, account: &Account) -> Result<Arc<Session>, Failure> {
        let mut state = self.state_of(account).lock_owned().await;
        // Taken out first, so that a command ends with a credential that is gone.
        let running = state.session.take();
        let secrets = match &self.server {
            Server::Command(program) => program.secrets()?,
            Server::Url(_) => Vec::new(),
        };
        if let Some(session) = running {
            if session.is_open() && session.link.holds(&secrets) {
                return Ok(state.session.insert(session).clone());
            }
            if session.has_served() {
                state.starts = 0;
            }
        }
        self.check_back_off(&state)?;
        state.starts = state.starts.saturating_add(1);
        let patience = START_TIMEOUT.max(self.limits.timeout);
        let start = async {
            let link = match &self.server {
                Server::Command(program) => {
                    Link::Pipes(Pipes::to(program, secrets, &self.limits).await?)
                }
                Server::Url(endpoint) => Link::Remote(Remote::to(endpoint, account, &self.limits)),
            };
            Session::open(link, &self.limits, patience).await
        };
        let started = timeout(patience, start).await;
        let started =
            started.unwrap_or_else(|_| Err(failures::timeout(&self.limits.name, patience)));
        state.last_start = Some((Instant::now(), started.as_ref().err().cloned()));
        Ok(state.session.insert(started?.into()).clone())
    }

    fn check_back_off(&self, state: &State) -> Result<(), Failure> {
        let (Some(doublings), Some((at, failure))) =
            (state.starts.checked_sub(2), &state.last_start)
        else {
            return Ok(());
        };
        let pause = LONGEST_BACK_OFF.min(FIRST_BACK_OFF * (1 << doublings.min(16)));
        if at.elapsed() >= pause {
            return Ok(());
        }
        let ended = || failures::unreachable(&self.limits.name, "its server keeps ending");
        let mut failure = failure.clone().unwrap_or_else(ended);
        failure.message += &format!("; it is tried again within {}", Period(pause));
        Err(failure)
    }
}
