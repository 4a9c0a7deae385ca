//! The real binary, driven from outside, against targets that the tests play themselves.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]

#[path = "../harness/mod.rs"]
mod harness;

mod action_add;
mod action_list;
mod advisor;
mod aws;
mod campaign;
mod config;
mod connection_add;
mod connections;
mod declared;
mod docs;
mod exact_types;
mod github_app;
mod handler_cases;
mod handler_commands;
mod handler_scaffold;
mod handler_upgrade;
mod identities;
mod importing;
mod listeners;
mod live_keys;
mod mcp;
mod mcp_bridge;
mod monitoring;
mod notifications;
mod oauth_login;
mod pages;
mod policy_history;
mod policy_tools;
mod saved_files;
mod shipped_targets;
mod smtp;
mod spine;
mod split_roles;
mod store;
mod traces;
mod workloads;
