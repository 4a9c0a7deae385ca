//! The pages on which people decide. They work without JavaScript, and load nothing from elsewhere.
//!
//! Invariant: no GET decides anything, since mail scanners follow links.
//!
//! Invariant: every button that decides uses the templates' `decisive` macro, so that it ignores a
//! tap that was meant for whatever was in its place a moment before.

mod accounts;
mod ballot;
mod batch;
mod cookies;
mod decision;
mod error;
mod finding;
mod flash;
mod frame;
mod history;
mod in_force;
mod input;
mod lists;
mod login;
mod middleware;
mod money;
mod oidc;
mod queue;
mod status;
mod text;
mod timeline;
mod undoing;
mod values;
mod visitor;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    middleware::from_fn_with_state,
    routing::{get, post},
};
use writgate_gate::Gate;

pub(crate) use self::middleware::no_such_page;

/// How long a form waits for the outcome before it redirects. After that, the page polls.
const OUTCOME_WAIT: Duration = Duration::from_secs(2);

pub(crate) fn router(gate: Arc<Gate>) -> Router {
    Router::new()
        .route("/", get(lists::inbox))
        .route("/deny-all", post(lists::deny_all))
        .route("/history", get(history::history))
        .route("/unconfirmed", get(history::unconfirmed))
        .route("/proposals/{id}", get(decision::show))
        .route("/proposals/{id}/approve", post(decision::approve))
        .route("/proposals/{id}/deny", post(decision::deny))
        .route("/proposals/{id}/recheck", post(finding::recheck))
        .route("/proposals/{id}/resolve", post(finding::resolve))
        .route("/proposals/{id}/undo", post(undoing::ask))
        .route("/batches/{id}", get(batch::show))
        .route("/batches/{id}/approve", post(batch::approve))
        .route("/batches/{id}/deny", post(batch::deny))
        .route("/batches/{id}/undo", post(undoing::ask))
        .route("/accounts", get(accounts::show))
        .route("/accounts/link", post(accounts::link))
        .route("/accounts/unlink", post(accounts::unlink))
        .route("/accounts/callback/{connection}", get(accounts::from_provider))
        .route("/in-force", get(in_force::show))
        .route("/status", get(status::show))
        .route("/status/pause", post(status::pause))
        .route("/status/resume", post(status::resume))
        .route("/login", get(login::form).post(login::with_key))
        .route("/login/link", get(login::with_link))
        .route("/login/oidc", get(login::to_provider))
        .route("/login/callback", get(login::from_provider))
        .route("/logout", post(login::log_out))
        .route("/assets/{name}", get(frame::asset))
        .route_layer(from_fn_with_state(gate.clone(), middleware::finish))
        .with_state(gate)
}
