//! Reads the body of an agent's request, within that agent's share of memory.

use axum::body::{Body, HttpBody};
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
