//! The two listeners: one for agents, and one for people.
//!
//! Invariant (P6): the two share no route. Nothing that decides, resumes or shows another's
//! proposal is in the agents' router.

mod actions;
mod agent_body;
mod agents;
mod batches;
mod caller;
mod listener;
mod mcp;
mod monitoring;
mod openapi;
mod own_proposals;
mod pages;
mod people;
mod protected_resource;
mod request;
mod tls;
mod wire;

pub use crate::{agents::router as agents_router, people::router as people_router};
pub use crate::{listener::Listener, mcp::Sites, monitoring::Monitor, tls::Tls};
