//! What a handler's `inspect` and `observe` reach the target through.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use async_trait::async_trait;
use writgate_core::{
    grant::ReadPermit,
    outcome::is_good_read,
    plan::{HttpReply, HttpRequest},
    value::{Failure, NamedValues},
};
use writgate_egress::Lane;
use writgate_sandbox::Reads;

use crate::Served;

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
