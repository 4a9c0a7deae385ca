//! Drives the real binary from outside, as operators, agents and people do.
//!
//! ```ignore
//! let (project, target) = (Project::new(), Target::start());
//! project.with_refunds(&target).permit_all();
//! let (bot, server) = (project.agent("bot"), project.serve());
//! target.on_next_write(Fault::DropAfter);
//! server.agent(&bot).propose(REFUND, refund(2000)).assert_state("executed");
//! assert_eq!(target.writes().len(), 1);
//! ```
//!
//! | Part | What it is for |
//! |---|---|
//! | [`Project`] | A folder after `writgate init`: config, policy, identities, commands. `with_dns`, `with_refunds` and `with_home` add shipped handlers that talk to a [`Target`]. |
//! | `Project::sql` | Reads or edits its store, be it SQLite or PostgreSQL. `store_text` is all of it. |
//! | [`Released`] | A project and a store that an earlier release made. |
//! | [`Server`] | `writgate serve`: its clients, its log, signals. It is killed when it is dropped. |
//! | [`Api`], [`Reply`] | Either listener, as an agent or a person. |
//! | [`Changes`] | An agent's stream, from `Api::follow`. |
//! | [`Run`] | A command that has ended. |
//! | [`Target`] | A mock of PowerDNS, Stripe and Home Assistant in one. |
//!
//! With a [`Target`], a test can:
//!
//! - see what arrived (`requests`, `reads`, `writes`), and what took effect (`record`, `refunds`,
//!   `light_is_on`, `cover_position`);
//! - change things behind the gateway's back (`set_record`, `refund_elsewhere`,
//!   `set_refund_status`, `set_guard`, `set_cover_step`, `accept_only`, `stop`);
//! - spoil a request with a [`Fault`] (`on_next_write`, `on_next_read`, `on_next`);
//! - answer a route itself: `target.route("GET /flag", |_| Response::json(json!({ "on": true })))`.
//!
//! No test sleeps. To act in the middle of a run, hold the run there:
//!
//! ```ignore
//! target.on_next_write(Fault::HoldAfter);
//! let id = server.agent(&bot).submit(REFUND, refund(2000)).id();
//! target.await_held();
//! server.kill();
//! target.release();
//! project.serve().agent(&bot).await_state(&id, "executed");
//! ```
//!
//! For anything else, wait on a condition with [`eventually`].
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]
#![allow(dead_code, unused_imports, reason = "each test binary uses a part of the harness")]

mod api;
mod batches;
mod changes;
mod login;
mod mcp;
mod project;
mod released;
mod run;
mod server;
mod store;
mod target;

use std::time::{Duration, Instant};

pub(crate) use api::{Api, Reply};
pub(crate) use changes::Changes;
pub(crate) use mcp::mcp_message;
pub(crate) use project::{
    COVER_SET, COVER_STOP, DNS, LIGHT_SET, Project, REFUND, STATE_GET, component, dns_record,
    refund,
};
pub(crate) use released::{RELEASES, Released};
pub(crate) use run::Run;
pub(crate) use rustix::process::Signal;
pub(crate) use serde_json::{Value, json};
pub(crate) use server::Server;
pub(crate) use store::POSTGRES_VARIABLE;
pub(crate) use target::{
    CHARGE, COVER, Fault, GUARD, LIGHT, OWNER, Request, Response, TOKEN, Target,
};

/// Long enough for a loaded machine. A test that passes never waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// The fenced blocks of one language in a page of the manual, so that a test can try them.
pub(crate) fn code_blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// Polls until `holds` does. `what` completes "gave up waiting until …".
#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    eventually_some(what, || holds().then_some(()));
}

/// Polls until `look` finds something, and returns it.
#[track_caller]
pub(crate) fn eventually_some<T>(what: &str, look: impl FnMut() -> Option<T>) -> T {
    let Some(found) = poll(look) else { panic!("gave up waiting until {what}") };
    found
}

fn poll<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        if let Some(found) = look() {
            return Some(found);
        }
        std::thread::sleep(
            (started.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(250)),
        );
    }
    None
}
