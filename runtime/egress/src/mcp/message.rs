//! The JSON-RPC messages of MCP, as far as a client that offers nothing needs them.

use std::time::Duration;

use serde_json::{Value as Json, json};
use writgate_core::plan::ToolResult;

use crate::Socket;

pub(super) const METHOD_NOT_FOUND: i64 = -32601;

/// One line of JSON. Without an id it is a notification.
pub(super) fn request(id: Option<u64>, method: &str, params: &str) -> String {
    let id = id.map(|id| format!(r#""id":{id},"#)).unwrap_or_default();
    format!(r#"{{"jsonrpc":"2.0",{id}"method":"{method}","params":{params}}}"#)
}

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Read,
    Write(Socket),
}

/// A request on its way to a link.
pub(super) struct Outgoing {
    pub(super) id: u64,
    pub(super) line: String,
    pub(super) purpose: Purpose,
    pub(super) timeout: Duration,
}

pub(super) struct Reply {
    /// The `result`, or the `error`.
    pub(super) outcome: Result<Json, Json>,
    pub(super) bytes: usize,
    pub(super) holds_secret: bool,
}

pub(super) enum Incoming {
    Reply(u64, Reply),
    /// The server asks for something, and is to be given this answer.
    Request(String),
    /// A notification, or no message at all, such as a banner.
    Other,
}

impl Incoming {
    pub(super) fn read(text: &[u8], finds_secret: impl Fn(&[u8]) -> bool) -> Self {
        let Ok(Json::Object(mut message)) = serde_json::from_slice(text) else {
            return Self::Other;
        };
        let Some(id) = message.remove("id") else { return Self::Other };
        if let Some(method) = message.get("method") {
            // Sampling, elicitation and roots would let a server ask a model or a person, past the gate.
            let refusal =
                json!({ "code": METHOD_NOT_FOUND, "message": "Writgate does not offer this" });
            let (key, answer) =
                if method == "ping" { ("result", json!({})) } else { ("error", refusal) };
            return Self::Request(json!({ "jsonrpc": "2.0", "id": id, key: answer }).to_string());
        }
        let error = message.remove("error").filter(|error| !error.is_null());
        match id.as_u64().zip(error.map(Err).or_else(|| message.remove("result").map(Ok))) {
            Some((id, outcome)) => Self::Reply(
                id,
                Reply { outcome, bytes: text.len(), holds_secret: finds_secret(text) },
            ),
            None => Self::Other,
        }
    }
}

/// `None` for anything that is not the result of a finished call, such as a task.
pub(super) fn tool_result(result: &Json) -> Option<ToolResult> {
    let structured = Some(&result["structuredContent"]).filter(|it| !it.is_null());
    let structured = structured.map(Json::to_string);
    let is_error = match &result["isError"] {
        Json::Null => false,
        other => other.as_bool()?,
    };
    let text = match result["content"].as_array() {
        Some(blocks) if !blocks.is_empty() => Vec::from_iter(blocks.iter().map(text_of)).join("\n"),
        None if structured.is_none() && !is_error => return None,
        _ => structured.clone().unwrap_or_default(),
    };
    Some(ToolResult { is_error, text, structured })
}

fn text_of(block: &Json) -> &str {
    let text = block["text"].as_str().or(block["resource"]["text"].as_str());
    text.unwrap_or(match block["type"].as_str() {
        Some("image") => "(image)",
        Some("audio") => "(audio)",
        _ => "(resource)",
    })
}
