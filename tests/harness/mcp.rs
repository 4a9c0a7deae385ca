//! MCP over HTTP, as a client of the current revision speaks it.

use reqwest::{Method, blocking::RequestBuilder};
use serde_json::{Value, json};

use super::{Api, Reply};

const REVISION: &str = "2026-07-28";

/// The text of a request. `members` are those of its params, each followed by a comma.
pub(crate) fn mcp_message(id: u32, method: &str, members: &str) -> String {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": REVISION,
        "io.modelcontextprotocol/clientInfo": { "name": "test", "version": "1" },
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    format!(
        r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{{{members}"_meta":{meta}}}}}"#
    )
}

impl Api {
    pub(crate) fn mcp_request(&self, method: &str, members: &str) -> RequestBuilder {
        self.request(Method::POST, "/mcp")
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", REVISION)
            .header("mcp-method", method)
            .body(mcp_message(1, method, members))
    }

    /// `arguments` is JSON, as a value or as the very text to send.
    pub(crate) fn tool_request(&self, tool: &str, arguments: impl ToString) -> RequestBuilder {
        let members = format!(r#""name":"{tool}","arguments":{},"#, arguments.to_string());
        self.mcp_request("tools/call", &members).header("mcp-name", tool)
    }

    /// The tool's result.
    #[track_caller]
    pub(crate) fn call_tool(&self, tool: &str, arguments: impl ToString) -> Value {
        let reply = Reply::to(self.tool_request(tool, arguments)).assert_status(200);
        assert!(reply["result"].is_object(), "{}", reply.text);
        reply["result"].clone()
    }

    #[track_caller]
    pub(crate) fn tools(&self) -> Value {
        Reply::to(self.mcp_request("tools/list", "")).assert_status(200)["result"]["tools"].clone()
    }
}
