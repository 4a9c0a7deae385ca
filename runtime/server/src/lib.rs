//! The two listeners: one for agents, and one for people.
//!
//! Invariant (P6): the two share no route. Nothing that decides, resumes or shows another's
//! proposal is in the agents' router.

mod agents;
mod listener;
mod pages;
mod people;
mod request;
mod wire;

pub use crate::listener::Listener;
pub use crate::{agents::router as agents_router, people::router as people_router};
