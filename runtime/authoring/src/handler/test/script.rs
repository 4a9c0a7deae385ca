//! A target that answers from a case's script, behind the host's own route checks.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use writgate_core::{
    budget::CallMemory,
    code::Code,
    outcome::ReadLog,
    plan::{
        DocumentRead, Fate, HttpRead, HttpReply, HttpRequest, Ids, PlannedWrite, Sent, ToolCall,
        ToolResult,
    },
    text::excerpt,
    time::Timestamp,
    value::{Failure, Fields, NamedValues, Value},
};
use writgate_sandbox::{Reads, Writes};
use writgate_schema::{graphql, routes::Routes};

use super::file::{Read, Replies, Reply, Script};

const EXCERPT_CHARS: usize = 300;

/// What becomes of a read that the script has no reply for.
#[derive(Clone, Copy)]
pub(super) enum Unscripted {
    Fault,
    NotFound,
    NearestReply,
}

pub(super) struct Target {
    script: Arc<Script>,
    unscripted: Unscripted,
    routes: Routes,
    log: Mutex<Log>,
}

#[derive(Default)]
pub(super) struct Log {
    pub planned: Vec<PlannedWrite>,
    /// The writes that have left, with the ids at their placeholders.
    pub sent: Vec<PlannedWrite>,
    pub fates: Vec<Fate>,
    ids: Ids,
    /// Reads that the host refused or the script lacks, even if the handler ignored the error.
    pub faults: Vec<Failure>,
    pub reads: ReadLog,
    /// Some read has further replies in the script, so reading again may show a change.
    pub has_more: bool,
    /// How often each key of `before` and of `after` has answered.
    pub asked: [BTreeMap<Read, usize>; 2],
}

impl Target {
    pub(super) fn new(script: Arc<Script>, unscripted: Unscripted, routes: Routes) -> Self {
        Self { script, unscripted, routes, log: Mutex::default() }
    }

    pub(super) fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock()
    }

    fn fault(&self, failure: Failure) -> Failure {
        self.log().faults.push(failure.clone());
        failure
    }

    fn answer(&self, read: &Read) -> Result<Reply, Failure> {
        let tables = [&self.script.before, &self.script.after];
        let in_force = if self.log().fates.is_empty() { &tables[..1] } else { &tables[..] };
        let entries = in_force.iter().enumerate().flat_map(|(phase, answers)| {
            answers.iter().map(move |(key, replies)| (phase, key, replies))
        });
        let fitting = (entries.clone())
            .filter(|(_, key, _)| {
                key.route == read.route && key.arguments.is_subset(&read.arguments)
            })
            .max_by_key(|(phase, key, _)| (*phase, key.arguments.len()));
        let found = fitting.or_else(|| match self.unscripted {
            Unscripted::NearestReply => entries
                .filter_map(|entry| Some((similarity(entry.1, read)?, entry)))
                .max_by_key(|(similarity, (phase, ..))| (*similarity, *phase))
                .map(|(_, entry)| entry),
            _ => None,
        });
        let Some((phase, key, Replies(replies))) = found else {
            let Unscripted::Fault = self.unscripted else {
                return Ok(Reply { status: Some(404), ..Reply::default() });
            };
            let table = if in_force.len() == 1 { "`before`" } else { "`after` or `before`" };
            let read = excerpt(&read.to_string(), EXCERPT_CHARS);
            let message = format!("The handler read \"{read}\", which {table} has no reply for.");
            return Err(self.fault(Failure::new(Code::UnscriptedRead, message)));
        };
        let mut log = self.log();
        let asked = log.asked[phase].entry(key.clone()).or_default();
        let turn = *asked;
        *asked += 1;
        log.has_more |= turn + 1 < replies.len();
        let reply = replies.get(turn).or(replies.last()).cloned().unwrap_or_default();
        let answer = match &reply {
            Reply { lost: true, .. } => Err(lost()),
            Reply { refused: Some(words), .. } => Err(refused(words)),
            _ => Ok(reply),
        };
        answer.inspect_err(|failure| log.reads.note_failure(failure))
    }
}

/// How many segments two reads share, if they can be of one route.
fn similarity(key: &Read, read: &Read) -> Option<usize> {
    let [ours, theirs] = [key, read].map(|it| it.route.split('/').collect::<Vec<_>>());
    let same = ours.iter().zip(&theirs).filter(|(a, b)| a == b).count();
    (ours.len() == theirs.len() && same > 0).then_some(same)
}

#[async_trait]
impl Reads for Target {
    async fn http(&self, read: HttpRead, _: &CallMemory) -> Result<HttpReply, Failure> {
        let allowed =
            self.routes.allow_read(read.clone()).map_err(|failure| self.fault(failure))?;
        let HttpRequest { method, path, query, .. } = &allowed.request;
        let route = format!("{} /{}", method.as_str(), path.join("/"));
        let arguments = match read {
            HttpRead::Request(_) => query.iter().cloned().collect(),
            HttpRead::Document(DocumentRead { name, variables, .. }) => {
                let variables: Fields = serde_json::from_str(&variables).unwrap_or_default();
                let variables = variables.into_iter().map(|(name, value)| {
                    (name, value.as_str().map_or_else(|| value.to_string(), Into::into))
                });
                variables.chain([("document".into(), name)]).collect()
            }
        };
        let reply = allowed.answer(http_reply(self.answer(&Read { route, arguments })?));
        match &reply {
            Ok(reply) => self.log().reads.note_http(reply, Timestamp::default()),
            Err(failure) => self.log().reads.note_failure(failure),
        }
        reply
    }

    async fn sql(
        &self,
        name: String,
        given: NamedValues,
        _: &CallMemory,
    ) -> Result<Vec<NamedValues>, Failure> {
        self.routes.sql_read(&name).map_err(|failure| self.fault(failure))?;
        let arguments = given.into_iter().map(|(name, value)| match value {
            Value::Text(text) => (name, text),
            other => (name, other.to_string()),
        });
        let read = Read { route: format!("SQL {name}"), arguments: arguments.collect() };
        let rows = self.answer(&read)?.rows.unwrap_or_default();
        self.log().reads.note_rows();
        Ok(rows)
    }

    async fn tool(&self, call: ToolCall, _: &CallMemory) -> Result<ToolResult, Failure> {
        self.routes.tool_read(&call).map_err(|failure| self.fault(failure))?;
        let read = Read { route: format!("TOOL {}", call.name), arguments: call.shown().collect() };
        let result = tool_result(self.answer(&read)?);
        self.log().reads.note_tool(&result);
        Ok(result)
    }
}

#[async_trait]
impl Writes for Target {
    async fn send_next(&self, _: &CallMemory) -> Result<Option<Sent>, Failure> {
        let mut log = self.log();
        if let Some(why) = log.fates.last().and_then(Fate::failure) {
            return Err(why.clone());
        }
        let Log { planned, sent, fates, ids, .. } = &mut *log;
        let index = fates.len();
        let Some(write) = planned.get(index) else { return Ok(None) };
        let write = ids.fill(index, write.clone());
        let write = write.and_then(|write| self.routes.check_write(&write).map(|()| write));
        let write = write.inspect_err(|why| fates.push(Fate::NotSent(why.clone())))?;
        let reply = self.script.writes.get(index).cloned().unwrap_or_default();
        let (fate, told) = match (&reply, &write) {
            (Reply { lost: true, .. }, _) => (Fate::Unknown(lost()), Err(lost())),
            (Reply { refused: Some(words), .. }, _) => {
                (Fate::Refused(refused(words)), Err(refused(words)))
            }
            (_, PlannedWrite::Sql(_)) => (Fate::Accepted, Ok(Sent::Sql)),
            (_, PlannedWrite::Mail(_)) => (Fate::Accepted, Ok(Sent::Mail)),
            (_, PlannedWrite::Tool(_)) => {
                let result = tool_result(reply);
                (result.fate(), Ok(Sent::Tool(result)))
            }
            (_, PlannedWrite::Http(request)) => {
                let reply = http_reply(reply);
                let words = excerpt(&String::from_utf8_lossy(&reply.body), EXCERPT_CHARS);
                let message = format!("the target answered HTTP {} {words}", reply.status);
                let fate = Fate::of_status(reply.status, |code| Failure::new(code, message));
                let said_yes = fate.failure().is_none();
                let fate = graphql::fate(fate, request, Some(&reply));
                ids.take(planned, index, &reply);
                let error = fate.failure().filter(|_| said_yes).cloned();
                (fate, error.map_or(Ok(Sent::Http(reply)), Err))
            }
        };
        fates.push(fate);
        sent.push(write);
        told.map(Some)
    }
}

fn http_reply(Reply { status, headers, json, body, .. }: Reply) -> HttpReply {
    let mut headers: BTreeMap<_, _> =
        headers.into_iter().map(|(name, value)| (name.to_ascii_lowercase(), value)).collect();
    if json.is_some() {
        headers.entry("content-type".into()).or_insert_with(|| "application/json".into());
    }
    HttpReply {
        status: status.unwrap_or(200),
        headers: headers.into_iter().collect(),
        body: json.map(|json| json.to_string()).or(body).unwrap_or_default().into(),
    }
}

/// Only a read that the script has no reply for has a status.
fn tool_result(Reply { status, json, body, error, .. }: Reply) -> ToolResult {
    let (error, structured) =
        (error.or(status.map(|_| "not found".into())), json.map(|it| it.to_string()));
    let is_error = error.is_some();
    ToolResult {
        is_error,
        text: error.or(body).or(structured.clone()).unwrap_or_default(),
        structured,
    }
}

fn lost() -> Failure {
    Failure::new(Code::ReplyLost, "the reply from the target was lost")
}

fn refused(words: &str) -> Failure {
    Failure::new(Code::TargetRefused, format!("the target refused: {words}"))
}
