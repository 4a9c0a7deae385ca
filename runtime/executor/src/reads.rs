//! What a handler's `inspect` and `observe` reach the target through.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use writgate_core::{
    grant::ReadPermit,
    outcome::is_good_read,
    plan::{HttpReply, HttpRequest},
    time::Period,
    value::{Failure, NamedValues},
};
use writgate_egress::Lane;
use writgate_sandbox::Reads;

use crate::Served;

/// How long a halt waits for one read before it tries to do without.
const HALT_PATIENCE: Duration = Duration::from_secs(1);

/// The reads of one guest call.
pub(crate) struct TargetReads {
    served: Served,
    permit: ReadPermit,
    had_good_read: AtomicBool,
}

impl TargetReads {
    pub(crate) fn new(served: &Served, permit: &ReadPermit) -> Arc<Self> {
        Arc::new(Self {
            served: served.clone(),
            permit: permit.clone(),
            had_good_read: AtomicBool::new(false),
        })
    }

    /// Whether the host itself saw the target answer (P4).
    pub(crate) fn had_good_read(&self) -> bool {
        self.had_good_read.load(Ordering::Relaxed)
    }

    fn lane(&self) -> Lane {
        if self.served.action.handler.is_read() { Lane::Read } else { Lane::Write }
    }
}

#[async_trait]
impl Reads for TargetReads {
    async fn http(&self, request: HttpRequest) -> Result<HttpReply, Failure> {
        let Served { action, connection } = &self.served;
        let routes = &action.handler.manifest().routes;
        let reply = connection.read_http(&self.permit, self.lane(), routes, &request).await?;
        self.had_good_read.fetch_or(is_good_read(reply.status), Ordering::Relaxed);
        Ok(reply)
    }

    async fn sql(
        &self,
        statement: String,
        arguments: NamedValues,
    ) -> Result<Vec<NamedValues>, Failure> {
        let Served { action, connection } = &self.served;
        let routes = &action.handler.manifest().routes;
        let rows =
            connection.read_sql(&self.permit, self.lane(), routes, &statement, &arguments).await?;
        self.had_good_read.store(true, Ordering::Relaxed);
        Ok(rows)
    }
}

/// The reads of a halt's `inspect`. One that is slow fails early (P9).
pub(crate) struct HurriedReads {
    reads: Arc<TargetReads>,
    gave_up: AtomicBool,
}

impl HurriedReads {
    pub(crate) fn new(reads: Arc<TargetReads>) -> Arc<Self> {
        Arc::new(Self { reads, gave_up: AtomicBool::new(false) })
    }

    pub(crate) fn gave_up(&self) -> bool {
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
        Err(Failure::new("target-timeout", message))
    }
}

#[async_trait]
impl Reads for HurriedReads {
    async fn http(&self, request: HttpRequest) -> Result<HttpReply, Failure> {
        self.hurry(self.reads.http(request)).await
    }

    async fn sql(
        &self,
        statement: String,
        arguments: NamedValues,
    ) -> Result<Vec<NamedValues>, Failure> {
        self.hurry(self.reads.sql(statement, arguments)).await
    }
}
