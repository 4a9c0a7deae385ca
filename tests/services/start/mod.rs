//! Starts real services on loopback, each with its own folder and ports.
//!
//! A service is ready when `start` returns. It ends when it is dropped, or when the test process
//! dies, and a failing test prints the end of its log. To add one, give it a line in
//! `tests/services/install` and a module here that builds on [`Service`].

mod certificates;
mod gitea;
mod home_assistant;
mod kubernetes;
mod mailpit;
mod moto;
mod ntfy;
mod oidc;
mod openssl;
mod pgbouncer;
mod postgres;
mod powerdns;
mod service;
mod stripe;
mod visitor;

pub(crate) use certificates::Authority;
pub(crate) use gitea::Gitea;
pub(crate) use home_assistant::{Account, HomeAssistant};
pub(crate) use kubernetes::Kubernetes;
pub(crate) use mailpit::{Mailpit, Security};
pub(crate) use moto::Moto;
pub(crate) use ntfy::Ntfy;
pub(crate) use oidc::Oidc;
pub(crate) use openssl::OpenSsl;
pub(crate) use pgbouncer::PgBouncer;
pub(crate) use postgres::Postgres;
pub(crate) use powerdns::PowerDns;
pub(crate) use service::{Service, free_port, installed};
pub(crate) use stripe::Stripe;
pub(crate) use visitor::Visitor;

/// The password of every account that a starter makes.
pub(crate) const PASSWORD: &str = "test-only-5d1c8e7a";
