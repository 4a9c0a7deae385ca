//! Runs the operator's statements: reads in a read-only transaction, a plan's writes in one.
//!
//! Invariant (P4): until `COMMIT` is sent, any failure means that nothing changed. After it, only
//! the server's own word settles the fate.

mod login_method;
mod pool;
mod statement;

use std::{collections::BTreeMap, pin::pin, time::Duration};

use futures_util::TryStreamExt;
use tokio_postgres::{
    Row,
    error::SqlState,
    types::{FromSql, Type},
};
use writgate_core::{
    budget::CallMemory,
    caps::Caps,
    code::Code,
    identity::Agent,
    names::ConnectionName,
    plan::{Fate, SqlStatement},
    text::{excerpt, root_cause},
    value::{Failure, MAX_INTEGER, NamedValues, Value},
};

use self::{
    pool::{Pool, Transaction},
    statement::{Bound, Statement},
};
use crate::{
    Check,
    config::{ConnectionConfig, EgressError, Lane, Table},
    credentials::Credentials,
    deadline::timeout,
    failures,
    scrub::Scrubber,
};

const MAX_ROWS: usize = 1000;

pub(crate) struct Postgres {
    name: ConnectionName,
    pool: Pool,
    read_pool: Option<Pool>,
    statements: BTreeMap<String, Statement>,
    timeout: Duration,
    reply_bytes: usize,
}

impl Postgres {
    pub(crate) fn new(
        name: &ConnectionName,
        config: &ConnectionConfig,
        credentials: &Credentials,
        caps: &Caps,
    ) -> Result<Self, EgressError> {
        let table = Table::new("connections", name);
        let (url, auth) = (("url", config.url(&table)?), ("auth", &config.auth));
        let read_url = config.read_url.as_ref().map(|url| ("read_url", url));
        let read_auth = config.read_auth.as_ref().map(|auth| ("read_auth", auth));
        let pool = |url, auth| Pool::new(name, config, url, auth, credentials);
        let statements = config.statements.iter().map(|(name, statement)| {
            Ok((
                name.clone(),
                Statement::new(name, statement, &table.within("statements").within(name))?,
            ))
        });
        Ok(Self {
            name: name.clone(),
            pool: pool(url, auth)?,
            read_pool: (read_url.is_some() || read_auth.is_some())
                .then(|| pool(read_url.unwrap_or(url), read_auth.unwrap_or(auth)))
                .transpose()?,
            statements: statements.collect::<Result<_, EgressError>>()?,
            timeout: config.timeouts(&table)?.whole,
            reply_bytes: caps.reply_bytes,
        })
    }

    pub(crate) async fn read(
        &self,
        lane: Lane,
        agent: &Agent,
        statement: &str,
        arguments: &NamedValues,
        memory: &CallMemory,
    ) -> Result<Vec<NamedValues>, Failure> {
        let bound = self.bind(agent, statement, arguments)?;
        let transaction = self.pool_of(lane).begin(Some(&agent.name), "READ ONLY").await?;
        let (rows, bytes) = self.in_time(self.query(&transaction, &bound)).await?;
        // Wait for memory before giving the session back: the number of sessions then bounds how
        // many results can be waiting.
        memory.hold_reply(bytes).await;
        self.roll_back(transaction).await;
        Ok(rows)
    }

    /// `Err` only where the server refused nothing, and no `COMMIT` has reached it.
    pub(crate) async fn write(
        &self,
        agent: &Agent,
        planned: &[SqlStatement],
        last_check: impl Check,
    ) -> Result<Fate, Failure> {
        let bound = planned
            .iter()
            .map(|each| Ok((self.bind(agent, &each.name, &each.arguments)?, each.rows)));
        let bound = bound.collect::<Result<Vec<_>, Failure>>()?;
        let transaction = self.pool.begin(Some(&agent.name), "READ WRITE").await?;
        if let Err(Failure { code, message, .. }) =
            self.in_time(self.execute(&transaction, &bound)).await
        {
            if matches!(code, Code::TargetTimeout | Code::ReplyLost) {
                return Err(Failure::new(code, format!("{message}; nothing was committed")));
            }
            let message = format!("{message}; the transaction was rolled back");
            return Ok(Fate::Refused(Failure::new(code, message)));
        }
        last_check.await?;
        // The server ends a session that stands still for the time-out, as that of a frozen process does.
        let ended = || failures::lost(&self.name, "the session has ended; nothing was committed");
        if transaction.client().is_closed() {
            return Err(ended());
        }
        Ok(match timeout(self.timeout, transaction.client().batch_execute("COMMIT")).await {
            Ok(Ok(())) => {
                transaction.release();
                Fate::Accepted
            }
            Ok(Err(error))
                if error.code() == Some(&SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT) =>
            {
                return Err(ended());
            }
            Ok(Err(error)) if error.code().is_some_and(means_rollback) => {
                Fate::Refused(self.describe(&transaction, &error))
            }
            Ok(Err(error)) => Fate::Unknown(failures::lost(
                &self.name,
                transaction.scrubber().excerpt(root_cause(&error)),
            )),
            Err(_) => Fate::Unknown(failures::timeout(&self.name, self.timeout)),
        })
    }

    /// Logs in and has the server parse each statement, which runs none of them.
    pub(crate) async fn check(&self, lane: Lane) -> Result<(), Failure> {
        let transaction = self.pool_of(lane).begin(None, "READ ONLY").await?;
        for statement in self.statements.values().filter(|_| lane == Lane::Write) {
            let prepare = async {
                let types: Vec<_> = statement.types().collect();
                transaction.client().prepare_typed(&statement.sql, &types).await.map_err(|error| {
                    let Failure { code, message, .. } = self.describe(&transaction, &error);
                    Failure::new(code, format!("the statement `{}`: {message}", statement.name()))
                })
            };
            self.in_time(prepare).await?;
        }
        self.roll_back(transaction).await;
        Ok(())
    }

    fn pool_of(&self, lane: Lane) -> &Pool {
        self.read_pool.as_ref().filter(|_| lane == Lane::Read).unwrap_or(&self.pool)
    }

    fn bind(
        &self,
        agent: &Agent,
        name: &str,
        arguments: &NamedValues,
    ) -> Result<Bound<'_>, Failure> {
        let statement = self.statements.get(name).ok_or_else(|| {
            let table = format!("[connections.{}.statements.{}]", self.name, excerpt(name, 60));
            Failure::new(
                Code::UnknownStatement,
                format!("the handler needs a statement that an operator must add as {table}"),
            )
        })?;
        statement.bind(agent, arguments)
    }

    async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        timeout(self.timeout, work)
            .await
            .map_err(|_| failures::timeout(&self.name, self.timeout))?
    }

    /// Also undoes any setting that a read made, before another agent gets the session.
    async fn roll_back(&self, transaction: Transaction) {
        if let Ok(Ok(())) =
            timeout(self.timeout, transaction.client().batch_execute("ROLLBACK")).await
        {
            transaction.release();
        }
    }

    /// The rows, and their size.
    async fn query(
        &self,
        transaction: &Transaction,
        bound: &Bound<'_>,
    ) -> Result<(Vec<NamedValues>, usize), Failure> {
        let describe = |error| self.describe(transaction, &error);
        let stream = transaction.client().query_typed_raw(&bound.statement.sql, bound.arguments());
        let mut stream = pin!(stream.await.map_err(describe)?);
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while let Some(row) = stream.try_next().await.map_err(describe)? {
            bytes += row.raw_size_bytes();
            if bytes > self.reply_bytes {
                return Err(failures::too_large(&self.name, self.reply_bytes));
            }
            if rows.len() == MAX_ROWS {
                let message = format!(
                    "the statement `{}` returns more than {MAX_ROWS} rows",
                    bound.statement.name()
                );
                return Err(Failure::new(Code::ReplyTooLarge, message));
            }
            let values = values(&row)?;
            if values.values().any(|value| holds_secret(value, transaction.scrubber())) {
                return Err(Failure::withheld_reply(&self.name));
            }
            rows.push(values);
        }
        Ok((rows, bytes))
    }

    async fn execute(
        &self,
        transaction: &Transaction,
        statements: &[(Bound<'_>, u32)],
    ) -> Result<(), Failure> {
        for (bound, planned) in statements {
            let changed =
                transaction.client().execute_typed(&bound.statement.sql, &bound.arguments()).await;
            let changed = changed.map_err(|error| match error.code() {
                // The server keeps to the same time-out, and it is chance which side notices first.
                Some(&SqlState::QUERY_CANCELED) => failures::timeout(&self.name, self.timeout),
                _ => self.describe(transaction, &error),
            })?;
            if changed != u64::from(*planned) {
                let name = bound.statement.name();
                let message = format!(
                    "the statement `{name}` changed {changed} rows where the plan has {planned}"
                );
                return Err(Failure::new(Code::UnexpectedRowCount, message));
            }
        }
        Ok(())
    }

    fn describe(&self, transaction: &Transaction, error: &tokio_postgres::Error) -> Failure {
        match error.as_db_error() {
            // Not its detail, which quotes rows, perhaps another tenant's.
            Some(error) => {
                let why = transaction.scrubber().excerpt(error.message());
                failures::refused(&self.name, format!("{why} (SQLSTATE {})", error.code().code()))
            }
            None => failures::lost(&self.name, transaction.scrubber().excerpt(root_cause(error))),
        }
    }
}

/// Whether this answer to `COMMIT` is one of a deferred constraint, a trigger or a conflict.
/// A shutdown or a failing disk can be reported after the commit has taken effect.
fn means_rollback(state: &SqlState) -> bool {
    *state != SqlState::T_R_STATEMENT_COMPLETION_UNKNOWN
        && ["22", "23", "40", "P0"].iter().any(|class| state.code().starts_with(class))
}

fn holds_secret(value: &Value, scrubber: &Scrubber) -> bool {
    match value {
        Value::Text(text) => scrubber.finds_secret(text),
        Value::Texts(texts) => texts.iter().any(|text| scrubber.finds_secret(text)),
        Value::Nothing | Value::Flag(_) | Value::Integer(_) => false,
    }
}

fn values(row: &Row) -> Result<NamedValues, Failure> {
    fn get<'a, T: FromSql<'a>>(
        row: &'a Row,
        index: usize,
        value: impl FnOnce(T) -> Value,
    ) -> Option<Value> {
        Some(row.try_get::<_, Option<T>>(index).ok()?.map_or(Value::Nothing, value))
    }
    let columns = row.columns().iter().enumerate().map(|(index, column)| {
        let value = match *column.type_() {
            Type::BOOL => get(row, index, Value::Flag),
            Type::INT2 => get(row, index, |integer: i16| Value::Integer(integer.into())),
            Type::INT4 => get(row, index, |integer: i32| Value::Integer(integer.into())),
            Type::INT8 => get(row, index, |integer: i64| match integer {
                _ if (-MAX_INTEGER..=MAX_INTEGER).contains(&integer) => Value::Integer(integer),
                large => Value::Text(large.to_string()),
            }),
            _ => get(row, index, Value::Text).or_else(|| get(row, index, Value::Texts)),
        };
        let name = column.name();
        value.map(|value| (name.to_owned(), value)).ok_or_else(|| {
            let kind = column.type_();
            let message = format!(
                "the column `{name}` is of type {kind}; the statement must select `{name}::text`"
            );
            Failure::new(Code::UnsupportedColumn, message)
        })
    });
    columns.collect()
}
