//! Passes MCP messages on to a gate's `/mcp`.
//!
//! Invariant: it decides nothing and passes each message on byte for byte, so what holds over HTTP
//! holds here. It holds the agent's key and no other secret.

use std::{sync::OnceLock, time::Duration};

use reqwest::{
    StatusCode,
    header::{ACCEPT, CONTENT_TYPE, HeaderValue},
};
use serde::Deserialize;
use serde_json::{Value, json};
use writgate_api::ErrorBody;
use writgate_problem::{CommandCode, Problem};

use super::Client;

/// Long, because each MCP call sets its own wait, and the MCP client times out sooner than this.
const TIMEOUT: Duration = Duration::from_secs(900);
const VERSION_META: &str = "io.modelcontextprotocol/protocolVersion";
const INTERNAL_ERROR: i32 = -32603;

impl Client {
    /// The JSON-RPC response, if the message has one.
    fn mcp(
        &self,
        headers: &[(&'static str, Option<&str>)],
        message: Vec<u8>,
    ) -> Result<Option<Value>, Problem> {
        let mut url = self.url.clone();
        // People give the bridge the URL that they would give an HTTP client, too.
        let base = url.path().trim_end_matches('/').trim_end_matches("/mcp").to_owned();
        url.set_path(&format!("{base}/mcp"));
        let mut request = self
            .http
            .post(url)
            .headers(self.current_credentials()?)
            .header(ACCEPT, "application/json, text/event-stream")
            .header(CONTENT_TYPE, "application/json");
        for (name, value) in headers {
            if let Some(value) = value.and_then(|value| HeaderValue::from_str(value).ok()) {
                request = request.header(*name, value);
            }
        }
        let reply = request.body(message).timeout(TIMEOUT).send();
        let (status, body) = reply
            .and_then(|reply| Ok((reply.status(), reply.bytes()?)))
            .map_err(|error| self.unreachable(&error))?;
        match serde_json::from_slice::<Value>(&body) {
            _ if status == StatusCode::ACCEPTED => Ok(None),
            Ok(body) if body["jsonrpc"] == "2.0" => Ok(Some(body)),
            Ok(body) if let Ok(error) = ErrorBody::deserialize(&body) => {
                Err(self.refusal(status, error, body))
            }
            _ => {
                let message = format!("{} answered {status}, and not with MCP", self.origin());
                Err(Problem::other(CommandCode::UnexpectedReply, message))
            }
        }
    }
}

/// As much of a message as its HTTP headers repeat.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Head {
    id: Value,
    method: Option<String>,
    params: Option<HeadParams>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HeadParams {
    name: Value,
    uri: Value,
    #[serde(rename = "taskId")]
    task_id: Value,
    /// Set where a call asks for a task, as in revision 2025-11-25.
    task: Value,
    #[serde(rename = "_meta")]
    meta: Value,
}

pub struct McpBridge {
    client: Client,
    /// The revision that an `initialize` agreed on. Later revisions name theirs in each message.
    negotiated: OnceLock<String>,
}

impl McpBridge {
    pub fn new(client: Client) -> Self {
        Self { client, negotiated: OnceLock::new() }
    }

    /// Returns the answer for the MCP client, if the message gets one.
    pub fn forward(&self, message: Vec<u8>, warn: impl FnOnce(&Problem)) -> Option<Value> {
        // A message with a broken character still needs its id for the answer.
        let text = writgate_schema::json::mend(&message);
        let head = serde_json::from_str(text.trim_start_matches('\u{feff}'));
        let Head { id, method, params } = head.unwrap_or_default();
        let (method, params) = (method.as_deref(), params.unwrap_or_default());
        let negotiated = self.negotiated.get().filter(|_| method != Some("initialize"));
        let headers = [
            (
                "mcp-protocol-version",
                params.meta[VERSION_META].as_str().or(negotiated.map(|v| &**v)),
            ),
            ("mcp-method", method),
            (
                "mcp-name",
                [&params.name, &params.uri, &params.task_id].into_iter().find_map(Value::as_str),
            ),
        ];
        let mut reply = match self.client.mcp(&headers, message) {
            Ok(reply) => reply?,
            Err(problem) => {
                warn(&problem);
                failure(method, params.task.is_object(), &problem)
            }
        };
        if let (Some("initialize"), Some(version)) =
            (method, reply["result"]["protocolVersion"].as_str())
        {
            let _ = self.negotiated.set(version.into());
        }
        // A notification gets no answer, not even an error.
        if method.is_some() && id.is_null() {
            return None;
        }
        reply["id"] = id;
        Some(reply)
    }
}

/// A failed tool call is answered as a result where that is allowed: MCP clients often hide errors
/// from the model.
fn failure(method: Option<&str>, expects_task: bool, problem: &Problem) -> Value {
    let error = |message: String| json!({ "jsonrpc": "2.0", "error": { "code": INTERNAL_ERROR, "message": message } });
    if method != Some("tools/call") {
        return error(problem.to_string());
    }
    let guidance = match problem.code() {
        CommandCode::NoReply | CommandCode::UnexpectedReply => {
            "NO ANSWER. The call may have been taken. Do not say that it was done, or that it was not. \
             The very same call, made again soon, shows where it stands."
        }
        _ => {
            "NOT TAKEN. This call did not get through to Writgate, and did nothing. Tell the user so."
        }
    };
    if expects_task {
        return error(format!("{guidance}\n{problem}"));
    }
    let result = json!({
        "resultType": "complete",
        "isError": true,
        "content": [{ "type": "text", "text": format!("{guidance}\n{problem}") }],
        "structuredContent": {
            "executed": false,
            "guidance": guidance,
            "code": problem.code(),
            "message": problem.to_string(),
        },
    });
    json!({ "jsonrpc": "2.0", "result": result })
}
