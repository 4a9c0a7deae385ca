//! One session with PostgreSQL, driven by whichever thread uses it.
//!
//! Invariant (P5): no wait outlasts the time-out, so a database that hangs refuses.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    future::poll_fn,
    pin::pin,
    time::Duration,
};

use futures_util::{
    TryStreamExt,
    future::{maybe_done, try_join, try_join_all},
    poll,
};
use tokio::runtime::Runtime;
use tokio_postgres::{AsyncMessage, Client, SimpleQueryMessage, Statement};

use super::{
    IN_USE_LOCK,
    calls::{Call, Reply},
    describe,
    login::PostgresLogin,
};
use crate::{Result, StoreError, sql::Row};

pub(super) enum Fault {
    Late(Duration),
    Failed(tokio_postgres::Error),
}

impl From<Fault> for StoreError {
    fn from(fault: Fault) -> Self {
        Self::Unavailable(match fault {
            Fault::Late(timeout) => format!("PostgreSQL did not answer within {timeout:?}"),
            Fault::Failed(error) => describe(&error),
        })
    }
}

/// A runtime for this session alone, so that a round trip involves no second thread.
struct Driver {
    runtime: Option<Runtime>,
    timeout: Duration,
}

impl Driver {
    fn run<T>(
        &self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Fault> {
        let timed = async { tokio::time::timeout(self.timeout, work).await };
        let done = self.runtime.as_ref().and_then(|runtime| runtime.block_on(timed).ok());
        done.ok_or(Fault::Late(self.timeout))?.map_err(Fault::Failed)
    }
}

impl Drop for Driver {
    /// A plain drop would wait for a name lookup that hangs, and may not happen in a task.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

#[derive(Default)]
struct Prepared {
    plain: HashMap<String, Statement>,
    groups: HashMap<(&'static str, bool), Statement>,
}

impl Prepared {
    /// All at once, since a round trip for each would stall a new session that is far from its database.
    async fn prepare_missing(
        &mut self,
        client: &Client,
        calls: &[Call],
    ) -> Result<(), tokio_postgres::Error> {
        let (mut plain, mut groups) = (BTreeSet::new(), BTreeMap::new());
        for call in calls {
            match call {
                Call::One(sql, _) if !self.plain.contains_key(sql) => _ = plain.insert(sql),
                Call::Group(group) if !self.groups.contains_key(&group.key()) => {
                    groups.insert(group.key(), group);
                }
                _ => {}
            }
        }
        let prepare = &async |sql: &str| client.prepare(&sql.replace('?', "$")).await;
        let plain = plain.into_iter().map(async |sql| Ok((sql.clone(), prepare(sql).await?)));
        let groups = groups.into_iter().map(async |(key, group)| {
            let sql = group.statement(prepare(group.sql).await?.params());
            Ok((key, prepare(&sql).await?))
        });
        let (plain, groups) = try_join(try_join_all(plain), try_join_all(groups)).await?;
        self.plain.extend(plain);
        self.groups.extend(groups);
        Ok(())
    }
}

pub(super) struct Session {
    client: Client,
    prepared: Prepared,
    driver: Driver,
}

fn settings(timeout: Duration) -> String {
    let millis = timeout.as_millis().clamp(2, i32::MAX as u128);
    // A node that freezes with locks loses them before the others give up waiting.
    let idle = millis * 3 / 4;
    // Plans that were made while a table was small must stay good when it is not. Every statement has its index.
    // The session of a machine that has died must end soon, or the store would count as in use for hours.
    format!(
        "SET search_path = writgate; SET default_transaction_isolation = 'read committed';
         SET statement_timeout = {millis}; SET idle_in_transaction_session_timeout = {idle};
         SET enable_seqscan = off; SET jit = off;
         SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
         SELECT pg_try_advisory_lock_shared({IN_USE_LOCK});
         SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
    )
}

impl Session {
    /// `receive_hints` is given each notification that arrives while the session is in use.
    pub(super) fn open(
        login: &PostgresLogin,
        receive_hints: impl Fn(&str) + Send + 'static,
    ) -> Result<Self> {
        Self::connect(login, receive_hints)?.configured()
    }

    /// A session without the settings that the store's statements need.
    pub(super) fn connect(
        login: &PostgresLogin,
        receive_hints: impl Fn(&str) + Send + 'static,
    ) -> Result<Self> {
        let (config, tls) = (login.config()?, login.tls()?);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| StoreError::Unavailable(error.to_string()))?;
        let driver = Driver { runtime: Some(runtime), timeout: login.timeout };
        let client = driver.run(async {
            let (client, mut socket) = config.connect(tls).await?;
            tokio::spawn(async move {
                while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await
                {
                    if let AsyncMessage::Notification(notification) = message {
                        receive_hints(notification.payload());
                    }
                }
            });
            Ok(client)
        })?;
        Ok(Self { client, prepared: Prepared::default(), driver })
    }

    pub(super) fn configured(self) -> Result<Self> {
        self.run_script(&settings(self.driver.timeout))?;
        Ok(self)
    }

    /// Runs `work` with another time-out for each of its waits.
    pub(super) fn with_timeout<T>(
        &mut self,
        timeout: Duration,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let usual = std::mem::replace(&mut self.driver.timeout, timeout);
        let result = work(self);
        self.driver.timeout = usual;
        result
    }

    /// The first value that the statements give. It leaves no prepared statement behind.
    pub(super) fn first_value(&self, sql: &str) -> Result<Option<String>, Fault> {
        let messages = self.driver.run(self.client.simple_query(sql))?;
        Ok(messages.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(row.try_get(0).ok()??.to_owned()),
            _ => None,
        }))
    }

    /// Statements without values or results.
    pub(super) fn run_script(&self, sql: &str) -> Result<(), Fault> {
        self.driver.run(self.client.batch_execute(sql))
    }

    /// Sends a statement without waiting for its reply. The next one's comes after it.
    pub(super) fn tell(&self, sql: &str) -> Result<(), Fault> {
        self.driver.run(async {
            let _ = poll!(pin!(self.client.batch_execute(sql)));
            // So that the connection's task writes it out.
            tokio::task::yield_now().await;
            Ok(())
        })
    }

    /// Gives the reply to the last call.
    pub(super) fn exchange(&mut self, calls: &[Call]) -> Result<Reply, Fault> {
        Ok(self.exchange_all(calls)?.pop().unwrap_or_default())
    }

    /// Sends all the calls before it waits for any.
    pub(super) fn exchange_all(&mut self, calls: &[Call]) -> Result<Vec<Reply>, Fault> {
        let Self { client, prepared, driver } = self;
        driver.run(async {
            prepared.prepare_missing(client, calls).await?;
            let mut under_way = Vec::with_capacity(calls.len());
            for call in calls {
                let mut reply = Box::pin(maybe_done(ask(client, prepared, call)));
                // The first poll queues the request, which fixes the order.
                let _ = poll!(&mut reply);
                under_way.push(reply);
            }
            let mut replies = Vec::with_capacity(calls.len());
            for mut reply in under_way {
                (&mut reply).await;
                replies.push(reply.as_mut().take_output().transpose()?.unwrap_or_default());
            }
            Ok(replies)
        })
    }

    /// Takes notifications until `until` ends.
    pub(super) fn idle(&self, until: impl Future) {
        if let Some(runtime) = &self.driver.runtime {
            runtime.block_on(until);
        }
    }
}

async fn ask(
    client: &Client,
    prepared: &Prepared,
    call: &Call,
) -> Result<Reply, tokio_postgres::Error> {
    let mut stream = pin!(match call {
        Call::One(sql, params) => client.query_raw(&prepared.plain[sql], params).await?,
        Call::Group(group) =>
            client.query_raw(&prepared.groups[&group.key()], &group.lists).await?,
        Call::Script(sql) => {
            let rows = client.simple_query(sql).await?.into_iter().filter_map(|message| {
                let SimpleQueryMessage::Row(row) = message else { return None };
                Some(Row::new(vec![row.try_get(0).ok()?.map(str::to_owned).into()]))
            });
            return Ok(Reply { rows: rows.collect(), changed: 0 });
        }
    });
    let mut rows = Vec::new();
    while let Some(row) = stream.try_next().await? {
        let cells = (0..row.len()).map(|column| row.try_get(column));
        rows.push(Row::new(cells.collect::<Result<_, _>>()?));
    }
    Ok(Reply { rows, changed: stream.rows_affected().unwrap_or(0) })
}
