//! The one way to a target: a permit, the handler's routes, then the connection's transport.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::try_join_all;
use writgate_core::{
    budget::CallMemory,
    code::Code,
    grant::ReadPermit,
    intent::Intent,
    lifecycle::run::Cleared,
    names::ConnectionName,
    plan::{Fate, HttpRead, HttpReply, PlannedWrite, Sent, ToolCall, ToolResult},
    value::{Failure, NamedValues},
};
use writgate_schema::{graphql, routes::Routes};

use crate::{
    Check, ConnectionConfig, Lane, Socket,
    guard::Guard,
    http::{Account, Holder},
    protected::Protected,
    transport::Transport,
};

/// Stops and guards that were read longer ago than this are read again before the write leaves.
const FRESH: Duration = Duration::from_millis(100);

pub struct Connection {
    name: ConnectionName,
    pub(crate) transport: Transport,
    guards: Vec<Arc<Guard>>,
    protected: Protected,
    /// The lanes on which a proposal uses the account of its actor.
    personal: Vec<Lane>,
}

impl Connection {
    pub(crate) fn new(
        name: ConnectionName,
        config: &ConnectionConfig,
        transport: Transport,
        guards: Vec<Arc<Guard>>,
        protected: Protected,
    ) -> Self {
        let mut personal = vec![Lane::Read, Lane::Write];
        personal.retain(|lane| config.is_personal_on(*lane));
        Self { name, transport, guards, protected, personal }
    }

    /// Fails where a login in a browser is needed and missing, so that no handler's words hide the remedy.
    pub async fn check_login(&self, permit: &ReadPermit, lane: Lane) -> Result<(), Failure> {
        let account = self.account_for(permit.intent(), lane)?;
        match self.transport.http() {
            Some(http) => http.check_login(lane, &account).await,
            None => Ok(()),
        }
    }

    pub async fn read_http(
        &self,
        permit: &ReadPermit,
        lane: Lane,
        routes: &Routes,
        read: HttpRead,
        memory: &CallMemory,
    ) -> Result<HttpReply, Failure> {
        let account = self.account_for(permit.intent(), lane)?;
        let Transport::Http(http) = &self.transport else { return Err(self.other_kind("HTTP")) };
        let read = routes.allow_read(read)?;
        read.answer(http.read(lane, &account, &read.target, &read.request, memory).await?)
    }

    pub async fn read_sql(
        &self,
        permit: &ReadPermit,
        lane: Lane,
        routes: &Routes,
        statement: &str,
        arguments: &NamedValues,
        memory: &CallMemory,
    ) -> Result<Vec<NamedValues>, Failure> {
        self.check_intent(permit.intent())?;
        let Transport::Postgres(postgres) = &self.transport else {
            return Err(self.other_kind("SQL"));
        };
        routes.sql_read(statement)?;
        postgres.read(lane, &permit.intent().agent, statement, arguments, memory).await
    }

    pub async fn read_tool(
        &self,
        permit: &ReadPermit,
        routes: &Routes,
        call: &ToolCall,
        memory: &CallMemory,
    ) -> Result<ToolResult, Failure> {
        let account = self.account_for(permit.intent(), Lane::Write)?;
        let Transport::Mcp(mcp) = &self.transport else {
            return Err(self.other_kind("a tool's call"));
        };
        routes.tool_read(call)?;
        Box::pin(mcp.read(&account, routes, call, memory)).await
    }

    /// Whether [`Self::check_guards`] has anything to check.
    pub fn has_guards(&self) -> bool {
        !self.guards.is_empty() || !self.protected.is_empty()
    }

    /// The plan names no guard or protected target, and every guard is on, read now (P5).
    pub async fn check_guards(&self, permit: &ReadPermit) -> Result<(), Failure> {
        self.check_intent(permit.intent())?;
        // The whole plan, so that it is refused before its first write and not half-way.
        permit.intent().plan.iter().try_for_each(|plan| self.protected.check_plan(plan))?;
        // Side by side, so that no answer grows old while another guard is read.
        try_join_all(self.guards.iter().map(|guard| guard.check())).await.map(drop)
    }

    /// Sends the write, once. The second value is there when a whole reply came back.
    ///
    /// Stops and guards have just been read. Getting a token, a connection or row locks can
    /// take seconds, and then guards and `stops` are read again while the write can still be withheld (P5).
    pub async fn send<C: Check>(
        &self,
        write: Cleared,
        routes: &Routes,
        socket: Socket,
        memory: &CallMemory,
        stops: impl Fn() -> C + Sync,
    ) -> (Fate, Option<Sent>) {
        let began = Instant::now();
        let last_check = || async {
            if began.elapsed() < FRESH {
                return Ok(());
            }
            self.check_guards(write.permit()).await?;
            stops().await
        };
        self.try_send(&write, routes, socket, memory, last_check)
            .await
            .unwrap_or_else(|failure| (Fate::NotSent(failure), None))
    }

    /// `Err` only where nothing of the write has left.
    async fn try_send<C: Check>(
        &self,
        cleared: &Cleared,
        routes: &Routes,
        socket: Socket,
        memory: &CallMemory,
        last_check: impl Fn() -> C,
    ) -> Result<(Fate, Option<Sent>), Failure> {
        let intent = cleared.permit().intent();
        let account = self.account_for(intent, Lane::Write)?;
        // The plan was checked with stand-ins where this write now has ids.
        if intent.writes().get(cleared.index()).is_some_and(|it| !it.placeholders().is_empty()) {
            self.protected.check_write(cleared.write())?;
        }
        let id = format!("{}-{}", intent.proposal_id, cleared.index());
        // The larger futures are boxed, or every run would be as large as the largest of them.
        let (fate, sent) = match (&self.transport, cleared.write()) {
            (Transport::Http(http), PlannedWrite::Http(request)) => {
                let (fate, reply) = http
                    .write(
                        &account,
                        (&routes.http_write(request)?, request),
                        &id,
                        socket,
                        memory,
                        last_check,
                    )
                    .await?;
                let said_yes = fate.failure().is_none();
                let fate = graphql::fate(fate, request, reply.as_ref());
                // A handler would take the 2xx for a success, so it gets the error in its place.
                let reply = reply.filter(|_| !said_yes || fate.failure().is_none());
                return Ok((fate, reply.map(Sent::Http)));
            }
            (Transport::Postgres(postgres), write @ PlannedWrite::Sql(statements)) => {
                routes.check_write(write)?;
                (
                    Box::pin(postgres.write(&intent.agent, statements, last_check())).await?,
                    Sent::Sql,
                )
            }
            (Transport::Smtp(smtp), write @ PlannedWrite::Mail(mail)) => {
                routes.check_write(write)?;
                (Box::pin(smtp.send(mail, &id, last_check())).await?, Sent::Mail)
            }
            (Transport::Mcp(mcp), write @ PlannedWrite::Tool(call)) => {
                routes.check_write(write)?;
                let (fate, result) =
                    Box::pin(mcp.write(&account, routes, call, socket, memory, last_check)).await?;
                return Ok((fate, result.map(Sent::Tool)));
            }
            _ => return Err(self.other_kind("this kind of write")),
        };
        let sent = (fate == Fate::Accepted).then_some(sent);
        Ok((fate, sent))
    }

    /// A personal connection takes the signed intent's actor, and never its own account.
    fn account_for(&self, intent: &Intent, lane: Lane) -> Result<Account, Failure> {
        self.check_intent(intent)?;
        if !self.personal.contains(&lane) {
            return Ok(Account::Shared);
        }
        let actor = intent.agent.actor().ok_or_else(|| Failure::actor_required(&self.name))?;
        let (name, issuer) = (actor.name.into(), actor.issuer.into());
        Ok(Account::Person(Holder { name, issuer, account: actor.account() }.into()))
    }

    /// A grant opens only the connection that its intent names.
    fn check_intent(&self, intent: &Intent) -> Result<(), Failure> {
        if intent.connection == self.name {
            return Ok(());
        }
        let message =
            format!("the grant is for the connection `{}`, not `{}`", intent.connection, self.name);
        Err(Failure::new(Code::WrongConnection, message))
    }

    fn other_kind(&self, what: &str) -> Failure {
        Failure::new(
            Code::WrongConnection,
            format!("the connection `{}` cannot carry {what}", self.name),
        )
    }
}
