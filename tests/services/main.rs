//! The real binary against real services. `tests/services/run [FILTER]` installs them and runs this.
//!
//! [`start`] has one starter for each service. Every other module holds tests.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]

#[path = "../harness/mod.rs"]
mod harness;
mod start;
mod store;

mod authoring;
mod agent_clients;
mod customers;
mod dns;
mod home;
mod kubernetes;
mod mail;
mod oauth2;
mod pages;
mod refunds;
mod statements;
mod stops;
mod tickets;
mod workload_identity;
