//! Drives `handlers/testing/scripted`, which reads and plans whatever a proposal's script says.

use super::rig::*;

pub(super) const SCRIPT: &str = "script.run";
pub(super) const ACCEPTED: &str = "202 accepted accepted";
pub(super) const INVALID_PLAN: &str = "403 denied invalid-plan";
pub(super) const MISBEHAVED: &str = "403 denied handler-misbehaved";

/// The target takes every write, and answers `POST /things` with that request's own body.
pub(super) fn scripted(project: &Project, target: &Target) -> Arranged {
    for method in ["POST", "PUT", "DELETE"] {
        target.route(&format!("{method} /*"), |_| Response::json(json!({})));
    }
    target.route("POST /things", |request| Response::new(201, &request.body));
    project.connection("api", &target.url());
    project.extend("[connections.api]", "protected = [\"vault\", \"release/stable\"]");
    project.action(SCRIPT, "testing/scripted", "connection = \"api\"");
    project.set("timing", "reread_repeatable", "0s").done()
}

/// Params for [`SCRIPT`]. Each script has a target of its own, so that none waits for another.
pub(super) fn script(script: Value) -> Value {
    let target = writgate_core::digest::Digest::of(script.to_string()).short();
    json!({ "script": with(script, json!({ "target": target })).to_string() })
}

pub(super) fn post(path: &[&str], more: Value) -> Value {
    with(json!({ "method": "POST", "path": path }), more)
}

impl Rig {
    pub(super) fn run_script(&self, written: Value) -> Reply {
        self.bot.propose(SCRIPT, script(written))
    }

    pub(super) fn run_writes(&self, writes: &[Value]) -> Reply {
        self.run_script(json!({ "writes": writes }))
    }
}
