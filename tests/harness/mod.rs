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
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]
#![allow(dead_code, unused_imports, reason = "each test binary uses a part of the harness")]

mod api;
mod project;
mod run;
mod server;
mod target;

use std::time::{Duration, Instant};

pub(crate) use api::{Api, Reply};
pub(crate) use project::{DNS, Project, REFUND, component, dns_record, refund};
pub(crate) use run::Run;
pub(crate) use rustix::process::Signal;
pub(crate) use serde_json::{Value, json};
pub(crate) use server::Server;
pub(crate) use target::{CHARGE, Fault, Request, Response, TOKEN, Target};

/// Long enough for a loaded machine. A test that passes never waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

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
