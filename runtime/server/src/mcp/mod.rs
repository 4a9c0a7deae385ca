//! MCP over Streamable HTTP.
//!
//! It keeps no session in any protocol revision: every request is authenticated and answered by
//! itself, so any gate can take it, and a revoked key stops at its next call.

mod calls;
mod core_tasks;
mod handler;
mod message;
mod results;
mod sites;
mod tasks;
mod tools;

use std::{sync::Arc, time::Duration};

use axum::{
    Extension, Json,
    body::Body,
    extract::{Request, State},
    http::{
        HeaderMap, HeaderValue, Method, StatusCode,
        header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE},
    },
    response::{IntoResponse, Response},
};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use rmcp::{
    model::ErrorCode,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;
use writgate_api::ErrorBody;
use writgate_core::caps::Caps;
use writgate_gate::{Cause, Gate};

pub use self::sites::Sites;
use self::{calls::Call, message::Message};
use crate::{
    agent_body,
    listener::Connection,
    request,
    wire::{self, Reply},
};

const PROPOSE: &str = "propose_action";
const CHECK: &str = "check_proposal";
const FIND: &str = "find";
const WAIT: &str = "wait_seconds";
/// The OpenAI Agents SDK gives a call five seconds.
const DEFAULT_WAIT: Duration = Duration::from_secs(3);
/// Where a harness that cannot set the `Writgate-Turn` header names the turn.
const TURN_META: &str = "writgate/turn";
/// How much more than `request_bytes` is read, so that a call that is slightly too large is refused
/// in a tool's result.
const ENVELOPE_BYTES: usize = 64 * 1024;
const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// A JSON-RPC response that has an error in place of a result.
#[derive(Serialize, ToSchema)]
pub(crate) struct RpcError {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Value>,
    #[schema(value_type = Object)]
    error: Value,
}

fn rpc_error(status: StatusCode, id: Option<Value>, code: ErrorCode, message: &str) -> Response {
    let error = json!({ "code": code, "message": message });
    (status, Json(RpcError { jsonrpc: "2.0", id, error })).into_response()
}

/// Speak MCP
///
/// Streamable HTTP without sessions, always answered with JSON. The tools are `propose_action` and
/// `check_proposal`. To a client that asks for it, a proposal is a task.
#[utoipa::path(
    post,
    path = "/mcp",
    request_body(content = Object, description = "One JSON-RPC message."),
    responses(
        (status = 200, body = Object, description = "The JSON-RPC response."),
        (status = 202, description = "A notification was taken."),
        (status = 400, body = RpcError, description = "Not a valid message of its protocol revision."),
        (status = 403, body = ErrorBody, description = "`Host` or `Origin` is not allowed."),
        (status = 404, body = RpcError, description = "No such method."),
        (status = 413, body = RpcError, description = "Far larger than `request_bytes`."),
    ),
)]
pub(crate) async fn mcp(
    State(gate): State<Arc<Gate>>,
    Extension(sites): Extension<Arc<Sites>>,
    request: Request,
) -> impl IntoResponse {
    (sites.cors_headers(request.headers()), answer(gate, &sites, request).await)
}

/// A browser asks with `OPTIONS` before it posts. Clients ask with `GET` for a stream, and must be
/// able to read that there is none.
pub(crate) async fn other_method(sites: Arc<Sites>, request: Request) -> Response {
    let cors = match request.uri().path() {
        "/mcp" => sites.cors_headers(request.headers()),
        _ => HeaderMap::new(),
    };
    if request.method() == Method::OPTIONS && !cors.is_empty() {
        return (StatusCode::NO_CONTENT, cors).into_response();
    }
    (cors, wire::wrong_method().await).into_response()
}

async fn answer(gate: Arc<Gate>, sites: &Sites, request: Request) -> Reply {
    let (mut head, body) = request.into_parts();
    sites.check(&head.headers)?;
    let credentials = request::credentials(&head.headers);
    let agent = gate.authenticate_agent(&credentials).await?;
    Connection::assign(&head.extensions, &agent.name);

    let caps = gate.setup().caps;
    let max = caps.request_bytes.saturating_add(ENVELOPE_BYTES);
    let with_envelope = Caps { request_bytes: max, ..caps };
    let parse = |bytes: &[u8]| Message::read(bytes, &caps);
    let message = agent_body::read(&gate, &agent.name, body, &with_envelope, parse).await;
    let (Message { envelope, arguments }, _room) = match message {
        Ok(message) => message,
        Err(refusal) => {
            let (status, refusal) = match refusal.cause {
                Cause::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, request::too_large(&caps)),
                _ => (StatusCode::BAD_REQUEST, refusal),
            };
            let refusal = gate.refuse(&agent.name, &Value::Null, refusal).await;
            return Ok(rpc_error(status, None, ErrorCode::PARSE_ERROR, &refusal.message));
        }
    };
    let turn = request::turn(&head.headers).map(String::from);
    let turn = turn.or_else(|| match &envelope["params"]["_meta"][TURN_META] {
        Value::Null => None,
        Value::String(turn) => Some(turn.clone()),
        other => Some(other.to_string()),
    });
    // `_meta` names the span of the tool's call, and the header only that of its transport.
    let parent = envelope["params"]["_meta"]["traceparent"].as_str().and_then(|it| it.parse().ok());
    let parent = parent.or_else(|| request::traceparent(&head.headers));
    let call = Arc::new(Call { gate, agent, turn, parent, arguments: Mutex::new(Some(arguments)) });

    let (method, id) = (envelope["method"].as_str().unwrap_or_default(), id_of(&envelope));
    let has_core_tasks =
        request::header_text(&head.headers, "mcp-protocol-version") == Some(core_tasks::REVISION);
    // What is no proper request is left to rmcp, which refuses it.
    if has_core_tasks
        && id.is_some()
        && envelope["jsonrpc"] == "2.0"
        && let Some(answer) =
            core_tasks::answer(&call, &credentials, method, &envelope["params"]).await
    {
        let response = match answer {
            Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
            Err(error) => json!({ "jsonrpc": "2.0", "id": id, "error": error }),
        };
        return Ok(Json(response).into_response());
    }

    // The answer is always JSON, so a client that leaves out these headers loses nothing.
    head.headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    head.headers.insert(CONTENT_TYPE, JSON);
    head.headers.remove(CONTENT_LENGTH);
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        // Turn off rmcp's own check of `Host`: `sites` has made it, with an error that names the
        // remedy.
        .disable_allowed_hosts();
    let sessions = Arc::new(NeverSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(call.clone()), sessions, config);
    let response =
        service.handle(Request::from_parts(head, Body::from(envelope.to_string()))).await;
    let response = as_json_rpc(response.map(Body::new), &envelope).await;
    Ok(match method == "initialize" || method == "tools/list" && has_core_tasks {
        true => with_core_tasks(response).await,
        false => response,
    })
}

fn id_of(envelope: &Value) -> Option<Value> {
    envelope.get("id").filter(|id| id.is_string() || id.is_i64()).cloned()
}

async fn with_core_tasks(response: Response) -> Response {
    let (mut head, body) = response.into_parts();
    let bytes = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let Ok(mut message) = serde_json::from_slice::<Value>(&bytes) else {
        return Response::from_parts(head, bytes.into());
    };
    if let Some(result) = message.get_mut("result") {
        core_tasks::advertise(result);
    }
    head.headers.remove(CONTENT_LENGTH);
    Response::from_parts(head, message.to_string().into())
}

/// rmcp refuses some messages in plain text, which a client cannot match to its request.
async fn as_json_rpc(response: Response, envelope: &Value) -> Response {
    let is_json = response.headers().get(CONTENT_TYPE) == Some(&JSON);
    if is_json || !response.status().is_client_error() {
        return response;
    }
    let text = response.into_body().collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let message = match envelope {
        Value::Array(_) => "Batches are not taken. Send each message by itself.".into(),
        _ => String::from_utf8_lossy(&text),
    };
    rpc_error(StatusCode::BAD_REQUEST, id_of(envelope), ErrorCode::INVALID_REQUEST, &message)
}
