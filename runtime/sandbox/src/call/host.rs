//! The functions of `writgate:host`.
//!
//! Invariant (P2): a step holds only its own I/O, and a call for any other ends the instance.
//! In these signatures the outer error ends the instance, and the inner one is the guest's to handle.

use std::sync::Arc;

use wasmtime::Result;
use writgate_core::{
    code::Code,
    observation::{Check, Expectation},
    plan::{
        Body, DocumentRead, HttpRead, HttpReply, HttpRequest, MAX_PLACEHOLDERS, MailHeaders,
        Method, Part, Place, Placeholder, Sent, ToolCall, ToolResult,
    },
    text::excerpt,
    undo::{Reversal, Undo},
    value::{Failure, Value},
};

pub(super) use self::bindings::Imports;
use self::bindings::writgate::host::{
    batches, bodies, context, documents, http, log, mail, placeholders, sql, tools, types, undo,
    write,
};
use super::{Guest, HandlerStep, Reads, misbehaved, returns};

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "imports",
        imports: {
            "writgate:host/http": async | trappable,
            "writgate:host/documents": async | trappable,
            "writgate:host/sql": async | trappable,
            "writgate:host/write": async | trappable,
            "writgate:host/tools": async | trappable,
            default: trappable,
        },
    });
}

/// The host keeps mail headers until the call ends, so they need a size limit of their own.
const MAIL_HEADER_BYTES: usize = 64 * 1024;
const REASON_CHARS: usize = 500;
/// So do bodies, all together, and each placeholder.
const BODY_BYTES: usize = 1024 * 1024;
const PLACEHOLDER_BYTES: usize = 4096;

type Answer<T> = Result<Result<T, types::Failure>>;

impl Guest {
    fn count_call(&mut self) -> Result<()> {
        if self.host_calls >= self.max_host_calls {
            let limit = self.max_host_calls;
            let message = format!(
                "The handler was stopped at its limit of {limit} host calls (`host_calls`)."
            );
            return Err(Failure::new(Code::HandlerCallLimit, message).into());
        }
        self.host_calls += 1;
        Ok(())
    }

    /// A request is kept while its target answers, so it gets none of a read action's larger allowance.
    fn check_size(&self, request: &impl serde::Serialize) -> Result<()> {
        let limit = super::MAX_TRANSFER_BYTES;
        if self.max_transfer_bytes > limit && serde_json::to_vec(request)?.len() > limit {
            return Err(returns::too_large("what it handed to the host", limit).into());
        }
        Ok(())
    }

    fn reads(&mut self) -> Result<Arc<dyn Reads>> {
        self.count_call()?;
        match &self.step {
            HandlerStep::Inspect(reads) | HandlerStep::Observe(reads) => Ok(reads.clone()),
            other => Err(misbehaved(&format!("tried to read during `{}`", other.name())).into()),
        }
    }

    async fn read_http(&mut self, read: HttpRead) -> Answer<types::HttpReply> {
        let reads = self.reads()?;
        match &read {
            HttpRead::Request(request) => self.check_size(request)?,
            HttpRead::Document(it) => self.check_size(&(&it.name, &it.path, &it.variables))?,
        }
        let reply = self.meter.excluding(reads.http(read, &self.memory.shared)).await;
        self.has_read |= reply.is_ok();
        Ok(reply.map(Into::into).map_err(Into::into))
    }

    fn count_change_of(&mut self, what: &str) -> Result<()> {
        self.count_call()?;
        match &self.step {
            HandlerStep::Plan => Ok(()),
            other => {
                Err(misbehaved(&format!("tried to change {what} during `{}`", other.name())).into())
            }
        }
    }

    fn set_body(&mut self, index: u32, bytes: usize, body: impl FnOnce() -> Body) -> Result<()> {
        self.count_body(bytes)?;
        self.additions.bodies.insert(index as usize, body());
        Ok(())
    }

    fn count_body(&mut self, bytes: usize) -> Result<()> {
        self.count_bytes_of("a body", bytes)
    }

    fn count_bytes_of(&mut self, what: &str, bytes: usize) -> Result<()> {
        self.count_change_of(what)?;
        self.additions.body_bytes += bytes;
        if self.additions.body_bytes > BODY_BYTES {
            return Err(returns::too_large("the size of its bodies", BODY_BYTES).into());
        }
        Ok(())
    }

    async fn next_write(&mut self) -> Answer<Option<Sent>> {
        self.count_call()?;
        let HandlerStep::Apply(writes) = &self.step else {
            return Err(misbehaved(&format!("tried to write during `{}`", self.step.name())).into());
        };
        Ok(self.meter.excluding(writes.send_next(&self.memory.shared)).await.map_err(Into::into))
    }
}

impl types::Host for Guest {}

impl http::Host for Guest {
    async fn read(&mut self, request: types::HttpRequest) -> Answer<types::HttpReply> {
        self.read_http(HttpRead::Request(request.into())).await
    }
}

impl documents::Host for Guest {
    async fn read(
        &mut self,
        name: String,
        path: Vec<String>,
        variables: String,
    ) -> Answer<types::HttpReply> {
        self.read_http(HttpRead::Document(DocumentRead { name, path, variables })).await
    }
}

impl sql::Host for Guest {
    async fn query(
        &mut self,
        statement: String,
        arguments: Vec<types::NamedValue>,
    ) -> Answer<Vec<Vec<types::NamedValue>>> {
        let reads = self.reads()?;
        let arguments =
            returns::distinct(arguments.into_iter().map(|each| (each.name, each.value.into())))?;
        self.check_size(&(&statement, &arguments))?;
        let rows = self.meter.excluding(reads.sql(statement, arguments, &self.memory.shared)).await;
        self.has_read |= rows.is_ok();
        let column =
            |(name, value): (String, Value)| types::NamedValue { name, value: value.into() };
        Ok(rows
            .map(|rows| rows.into_iter().map(|row| row.into_iter().map(column).collect()).collect())
            .map_err(Into::into))
    }
}

impl write::Host for Guest {
    async fn send_next(&mut self) -> Answer<Option<write::Sent>> {
        Ok(Ok(match self.next_write().await? {
            Err(failure) => return Ok(Err(failure)),
            Ok(None) => None,
            Ok(Some(Sent::Http(reply))) => Some(write::Sent::Http(reply.into())),
            Ok(Some(Sent::Sql)) => Some(write::Sent::Sql),
            Ok(Some(Sent::Mail)) => Some(write::Sent::Mail),
            Ok(Some(Sent::Tool(_))) => {
                return Err(misbehaved("called a tool with `send-next`").into());
            }
        }))
    }
}

impl tools::Host for Guest {
    async fn read(&mut self, name: String, arguments: String) -> Answer<tools::ToolResult> {
        let reads = self.reads()?;
        self.check_size(&(&name, &arguments))?;
        let call = tool_call(name, &arguments)?;
        let result = self.meter.excluding(reads.tool(call, &self.memory.shared)).await;
        self.has_read |= result.is_ok();
        Ok(result.map(Into::into).map_err(Into::into))
    }

    async fn plan_call(&mut self, name: String, arguments: String) -> Result<()> {
        self.count_body(name.len() + arguments.len())?;
        self.additions.tool_calls.push(tool_call(name, &arguments)?);
        Ok(())
    }

    async fn call_next(&mut self) -> Answer<Option<tools::ToolResult>> {
        match self.next_write().await? {
            Err(failure) => Ok(Err(failure)),
            Ok(None) => Ok(Ok(None)),
            Ok(Some(Sent::Tool(result))) => Ok(Ok(Some(result.into()))),
            Ok(Some(_)) => Err(misbehaved("sent a request with `call-next`").into()),
        }
    }
}

fn tool_call(name: String, arguments: &str) -> Result<ToolCall, Failure> {
    ToolCall::new(name, arguments)
        .ok_or_else(|| misbehaved("gave a tool arguments that are no JSON object"))
}

impl mail::Host for Guest {
    fn set_headers(&mut self, index: u32, headers: mail::MailHeaders) -> Result<()> {
        self.count_change_of("a mail")?;
        let mail::MailHeaders { cc, reply_to, in_reply_to, references } = headers;
        let headers = MailHeaders { cc, reply_to, in_reply_to, references };
        if serde_json::to_vec(&headers)?.len() > MAIL_HEADER_BYTES {
            return Err(returns::too_large("a mail's list of headers", MAIL_HEADER_BYTES).into());
        }
        self.additions.mail_headers.insert(index as usize, headers);
        Ok(())
    }
}

impl bodies::Host for Guest {
    fn set_bytes(&mut self, index: u32, bytes: Vec<u8>) -> Result<()> {
        self.set_body(index, bytes.len(), || Body::Whole(bytes.into()))
    }

    fn set_parts(&mut self, index: u32, parts: Vec<bodies::Part>) -> Result<()> {
        let parts =
            parts.into_iter().map(|bodies::Part { name, file_name, content_type, data }| Part {
                name,
                file_name,
                content_type,
                data: data.into(),
            });
        let parts: Vec<_> = parts.collect();
        let size = |part: &Part| {
            size_of::<Part>()
                + part.data.bytes().len()
                + part.labels().map(String::len).sum::<usize>()
        };
        self.set_body(index, parts.iter().map(size).sum(), || Body::of_parts(parts))
    }
}

impl placeholders::Host for Guest {
    fn set(&mut self, index: u32, placeholder: placeholders::Placeholder) -> Result<()> {
        self.count_change_of("a placeholder")?;
        let placeholders::Placeholder { place, from_write, pointer, pattern } = placeholder;
        let place = match place {
            placeholders::Place::Segment(index) => Place::Segment(index),
            placeholders::Place::Query(name) => Place::Query(name),
            placeholders::Place::Json(pointer) => Place::Json(pointer),
            placeholders::Place::Form(name) => Place::Form(name),
        };
        let placeholder = Placeholder { place, from_write, pointer, pattern };
        if serde_json::to_vec(&placeholder)?.len() > PLACEHOLDER_BYTES {
            return Err(returns::too_large("a placeholder", PLACEHOLDER_BYTES).into());
        }
        if self.additions.placeholders.len() >= MAX_PLACEHOLDERS {
            return Err(
                misbehaved(&format!("gave more than {MAX_PLACEHOLDERS} placeholders")).into()
            );
        }
        self.additions.placeholders.push((index as usize, placeholder));
        Ok(())
    }
}

impl undo::Host for Guest {
    fn add(&mut self, reversal: undo::Reversal) -> Result<()> {
        let undo::Reversal { handler, params, id_param, unchanged } = reversal;
        let params = serde_json::from_str(&params)
            .map_err(|_| misbehaved("gave a reversal whose params are no JSON object"))?;
        let unchanged = unchanged.into_iter().map(Into::into).collect();
        let reversal = Reversal { handler, params, id_param, unchanged };
        self.count_bytes_of("its undo", serde_json::to_vec(&reversal)?.len())?;
        if let Undo::By(all) = self.additions.undo.get_or_insert(Undo::By(Vec::new())) {
            all.push(reversal);
        }
        Ok(())
    }

    fn rule_out(&mut self, why: String) -> Result<()> {
        self.count_change_of("its undo")?;
        self.additions.undo = Some(Undo::RuledOut(excerpt(&why, REASON_CHARS)));
        Ok(())
    }
}

impl batches::Host for Guest {
    fn set_parts(&mut self, parts: Vec<String>) -> Result<()> {
        self.count_bytes_of("its parts", parts.iter().map(|part| part.len() + 1).sum())?;
        self.additions.parts = parts;
        Ok(())
    }
}

impl From<types::Expectation> for Expectation {
    fn from(types::Expectation { name, check }: types::Expectation) -> Self {
        let check = match check {
            types::Check::Equals(value) => Check::Equals(value.into()),
            types::Check::Between((low, high)) => Check::Between(low, high),
            types::Check::OneOf(all) => Check::OneOf(all.into_iter().map(Into::into).collect()),
            types::Check::Contains(part) => Check::Contains(part),
            types::Check::Absent => Check::Absent,
        };
        Self { name, check }
    }
}

impl context::Host for Guest {
    fn settings(&mut self) -> Result<String> {
        self.count_call()?;
        Ok(serde_json::to_string(&self.settings)?)
    }

    fn proposal_id(&mut self) -> Result<String> {
        self.count_call()?;
        if matches!(self.step, HandlerStep::Targets) {
            return Err(misbehaved("asked for the proposal's id during `targets`").into());
        }
        Ok(self.proposal.to_string())
    }
}

impl log::Host for Guest {
    fn log(&mut self, level: log::Level, message: String) -> Result<()> {
        self.count_call()?;
        let line = excerpt(&message, returns::MESSAGE_CHARS);
        let (action, proposal, step) = (&*self.action, self.proposal, self.step.name());
        match level {
            log::Level::Debug => {
                tracing::debug!(target: "handler", action, %proposal, step, "{line}")
            }
            log::Level::Info => {
                tracing::info!(target: "handler", action, %proposal, step, "{line}")
            }
            log::Level::Warn => {
                tracing::warn!(target: "handler", action, %proposal, step, "{line}")
            }
            log::Level::Panic => {
                self.panic_message =
                    Some(excerpt(&message.replace('\n', " "), returns::MESSAGE_CHARS));
            }
        }
        Ok(())
    }
}

impl From<types::HttpRequest> for HttpRequest {
    fn from(types::HttpRequest { method, path, query, headers, body }: types::HttpRequest) -> Self {
        let method = match method {
            types::Method::Get => Method::Get,
            types::Method::Head => Method::Head,
            types::Method::Post => Method::Post,
            types::Method::Put => Method::Put,
            types::Method::Patch => Method::Patch,
            types::Method::Delete => Method::Delete,
        };
        Self { query, headers, body: body.map(Into::into), ..Self::new(method, path) }
    }
}

impl From<HttpReply> for types::HttpReply {
    fn from(HttpReply { status, headers, body }: HttpReply) -> Self {
        Self { status, headers, body }
    }
}

impl From<ToolResult> for tools::ToolResult {
    fn from(ToolResult { is_error, text, structured }: ToolResult) -> Self {
        Self { is_error, text, structured }
    }
}

impl From<Failure> for types::Failure {
    fn from(Failure { code, message, .. }: Failure) -> Self {
        Self { code: code.to_string(), message }
    }
}

impl From<types::Value> for Value {
    fn from(value: types::Value) -> Self {
        match value {
            types::Value::Nothing => Self::Nothing,
            types::Value::Flag(flag) => Self::Flag(flag),
            types::Value::Integer(integer) => Self::Integer(integer),
            types::Value::Text(text) => Self::Text(text),
            types::Value::Texts(texts) => Self::Texts(texts),
        }
    }
}

impl From<Value> for types::Value {
    fn from(value: Value) -> Self {
        match value {
            Value::Nothing => Self::Nothing,
            Value::Flag(flag) => Self::Flag(flag),
            Value::Integer(integer) => Self::Integer(integer),
            Value::Text(text) => Self::Text(text),
            Value::Texts(texts) => Self::Texts(texts),
        }
    }
}
