//! Authenticates a request on the agents' listener.

use std::sync::Arc;

use axum::{extract::FromRequestParts, http::request::Parts};
use writgate_core::identity::Agent;
use writgate_gate::Gate;

use crate::{listener::Connection, request, wire::Refused};

/// The agent whose key or token came with the request.
pub(crate) struct Caller(pub Agent);

impl FromRequestParts<Arc<Gate>> for Caller {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, gate: &Arc<Gate>) -> Result<Self, Refused> {
        let agent = gate.authenticate_agent(&request::credentials(&parts.headers)).await?;
        Connection::assign(&parts.extensions, &agent.name);
        Ok(Self(agent))
    }
}
