//! Sends one MCP message to a gate.

use std::time::Duration;

use reqwest::{
    StatusCode,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue},
};
use serde_json::Value;

use super::{Client, Holder, ServerOptions, authorization};
use crate::{exit::Exit, problem::Problem};

/// A call says itself how long it waits, and its client gives up first.
const TIMEOUT: Duration = Duration::from_secs(900);

impl Client {
    /// The JSON-RPC response, if the message has one.
    pub(crate) fn mcp(
        &self,
        options: &ServerOptions,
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
            // Read anew each time, since a platform replaces a token's file before it expires.
            .header(AUTHORIZATION, authorization(&options.key(Some(Holder::Agent))?)?)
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
            Ok(body) if body["code"].is_string() => Err(self.refusal(status, body)),
            _ => {
                let message = format!("{} answered {status}, and not with MCP", self.origin());
                Err(Problem::new(Exit::Error, "unexpected-reply", message))
            }
        }
    }
}
