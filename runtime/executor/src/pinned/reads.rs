//! What a handler's `inspect` and `observe` reach the target through.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use writgate_core::{
    budget::CallMemory,
    code::Code,
    grant::ReadPermit,
    outcome::ReadLog,
    plan::{HttpRead, HttpReply, Method, ToolCall, ToolResult},
    time::Period,
    value::{Failure, NamedValues},
};
use writgate_egress::Lane;
use writgate_sandbox::Reads;
use writgate_store::Clock;

use super::Pinned;
use crate::exchanges::Timed;

/// How long a halt waits for one read before it tries to do without.
const HALT_PATIENCE: Duration = Duration::from_secs(1);

/// These say that the service cannot be read now, and nothing about one target in it.
const OUTAGE_STATUSES: [u16; 5] = [401, 429, 502, 503, 504];
const OUTAGE_CODES: [Code; 8] = [
    Code::CannotConfine,
    Code::ToolChanged,
    Code::TargetUnreachable,
    Code::TargetTimeout,
    Code::CredentialRefused,
    Code::CredentialMissing,
    Code::CredentialUnreadable,
    Code::CredentialInvalid,
];

/// The reads of one guest call.
pub(super) struct TargetReads {
    pinned: Pinned,
    permit: ReadPermit,
    clock: Clock,
    log: Mutex<ReadLog>,
    has_heard: AtomicBool,
}

impl TargetReads {
    pub(super) fn new(pinned: &Pinned, permit: &ReadPermit, clock: &Clock) -> Arc<Self> {
        Arc::new(Self {
            pinned: pinned.clone(),
            permit: permit.clone(),
            clock: clock.clone(),
            log: Mutex::default(),
            has_heard: AtomicBool::new(false),
        })
    }

    /// What the host itself saw the target answer (P4).
    pub(super) fn log(&self) -> ReadLog {
        self.log.lock().clone()
    }

    /// Whether the guest was told anything that can depend on what the target holds.
    pub(super) fn has_heard(&self) -> bool {
        self.has_heard.load(Ordering::Relaxed)
    }

    fn note_failure(&self, failure: &Failure) {
        self.log.lock().note_failure(failure);
        self.has_heard.fetch_or(!OUTAGE_CODES.contains(&failure.code), Ordering::Relaxed);
    }

    pub(super) fn lane(&self) -> Lane {
        if self.pinned.action.handler.is_read() { Lane::Read } else { Lane::Write }
    }
}

#[async_trait]
impl Reads for TargetReads {
    async fn http(&self, read: HttpRead, memory: &CallMemory) -> Result<HttpReply, Failure> {
        let Pinned { action, connection } = &self.pinned;
        let routes = &action.handler.manifest().routes;
        let (method, path) = match &read {
            HttpRead::Request(request) => (request.method, &request.path),
            HttpRead::Document(document) => (Method::Post, &document.path),
        };
        let timed = Timed::begin(&format!("{} /{}", method.as_str(), path.join("/")));
        let reply = connection.read_http(&self.permit, self.lane(), routes, read, memory).await;
        timed.end(
            reply.as_ref().map_or_else(|why| why.code.to_string(), |it| it.status.to_string()),
        );
        match &reply {
            Ok(reply) => {
                self.log.lock().note_http(reply, (self.clock)());
                self.has_heard
                    .fetch_or(!OUTAGE_STATUSES.contains(&reply.status), Ordering::Relaxed);
            }
            Err(failure) => self.note_failure(failure),
        }
        reply
    }

    async fn sql(
        &self,
        statement: String,
        arguments: NamedValues,
        memory: &CallMemory,
    ) -> Result<Vec<NamedValues>, Failure> {
        let Pinned { action, connection } = &self.pinned;
        let routes = &action.handler.manifest().routes;
        let timed = Timed::begin(&format!("SQL {statement}"));
        let rows = connection
            .read_sql(&self.permit, self.lane(), routes, &statement, &arguments, memory)
            .await;
        timed.end(rows.as_ref().map_or_else(|why| why.code.as_str(), |_| "ok"));
        match &rows {
            Ok(_) => {
                self.log.lock().note_rows();
                self.has_heard.store(true, Ordering::Relaxed);
            }
            Err(failure) => self.note_failure(failure),
        }
        rows
    }

    async fn tool(&self, call: ToolCall, memory: &CallMemory) -> Result<ToolResult, Failure> {
        let Pinned { action, connection } = &self.pinned;
        let routes = &action.handler.manifest().routes;
        let timed = Timed::begin(&format!("TOOL {}", call.name));
        let result = connection.read_tool(&self.permit, routes, &call, memory).await;
        timed.end(match &result {
            Ok(result) if result.is_error => Code::ToolError.as_str(),
            Ok(_) => "ok",
            Err(why) => why.code.as_str(),
        });
        match &result {
            Ok(result) => {
                self.log.lock().note_tool(result);
                self.has_heard.store(true, Ordering::Relaxed);
            }
            Err(failure) => self.note_failure(failure),
        }
        result
    }
}

/// The reads of a halt's `inspect`. One that is slow fails early (P9).
pub(super) struct HurriedReads {
    reads: Arc<TargetReads>,
    gave_up: AtomicBool,
}

impl HurriedReads {
    pub(super) fn new(reads: Arc<TargetReads>) -> Arc<Self> {
        Arc::new(Self { reads, gave_up: AtomicBool::new(false) })
    }

    pub(super) fn gave_up(&self) -> bool {
        self.gave_up.load(Ordering::Relaxed)
    }

    async fn hurry<T>(&self, read: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        // Otherwise a target that hangs would cost the wait once for each read.
        if !self.gave_up()
            && let Ok(result) = tokio::time::timeout(HALT_PATIENCE, read).await
        {
            return result;
        }
        self.gave_up.store(true, Ordering::Relaxed);
        let message = format!("A halt waits only {} for a read.", Period(HALT_PATIENCE));
        Err(Failure::new(Code::TargetTimeout, message))
    }
}

#[async_trait]
impl Reads for HurriedReads {
    async fn http(&self, read: HttpRead, memory: &CallMemory) -> Result<HttpReply, Failure> {
        self.hurry(self.reads.http(read, memory)).await
    }

    async fn sql(
        &self,
        statement: String,
        arguments: NamedValues,
        memory: &CallMemory,
    ) -> Result<Vec<NamedValues>, Failure> {
        self.hurry(self.reads.sql(statement, arguments, memory)).await
    }

    async fn tool(&self, call: ToolCall, memory: &CallMemory) -> Result<ToolResult, Failure> {
        self.hurry(self.reads.tool(call, memory)).await
    }
}
