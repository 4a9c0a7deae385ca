//! Reads the body of an agent's request, within that agent's share of memory.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{Body, HttpBody},
    http::Uri,
};
use serde_json::Value;
use writgate_core::{caps::Caps, names::AgentName};
use writgate_gate::{Gate, MemoryReservation, Refusal};

use crate::request;

/// Returns the parsed body and its share of the agent's memory, which the caller holds while it keeps
/// the body.
pub(crate) async fn read<T>(
    gate: &Gate,
    agent: &AgentName,
    body: Body,
    caps: &Caps,
    parse: impl FnOnce(&[u8]) -> Result<T, Refusal>,
) -> Result<(T, MemoryReservation), Refusal> {
    let announced = body.size_hint().exact().and_then(|bytes| usize::try_from(bytes).ok());
    let expected = announced.unwrap_or(usize::MAX).min(caps.request_bytes);
    let _receiving = gate.reserve_to_receive(agent, expected).await;
    let bytes = request::bytes(body, caps).await?;
    let room = gate.reserve_to_parse(agent, &bytes).await;
    Ok((parse(&bytes)?, room))
}

/// The same for a request that proposes something, with its `wait`. A refusal is audited.
pub(crate) async fn read_proposal(
    gate: &Arc<Gate>,
    agent: &AgentName,
    uri: &Uri,
    body: Body,
) -> Result<(Value, MemoryReservation, Duration), Refusal> {
    let caps = gate.setup().caps;
    let parse = |bytes: &[u8]| request::parse_json(bytes, &caps);
    match (read(gate, agent, body, &caps, parse).await, request::wait(uri, &caps)) {
        (Ok((body, room)), Ok(wait)) => Ok((body, room, wait)),
        (Ok((body, _room)), Err(refusal)) => Err(gate.refuse(agent, &body, refusal).await),
        (Err(refusal), _) => Err(gate.refuse(agent, &Value::Null, refusal).await),
    }
}
