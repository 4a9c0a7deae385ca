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

mod agent_clients;
mod authoring;
mod aws;
mod codex;
mod customers;
mod deploy;
mod dns;
mod home;
mod importing;
mod kubernetes;
mod mail;
mod mcp_servers;
mod monitoring;
mod notifications;
mod oauth2;
mod pages;
mod refunds;
mod statements;
mod stops;
mod tickets;
mod tls;
mod two_users;
mod uploads;
mod workload_identity;
