//! What a release left on disk opens with today's binary, whole.

use std::{collections::HashMap, fs};

use parking_lot::Mutex;

use super::{exported, version};
use crate::harness::*;

const FLAG: &str = "flag.set";

fn flag(name: &str, percent: u8) -> Value {
    json!({ "environment": "staging", "flag": name, "percent": percent })
}

/// The flag service, in which the two writes whose fate the release did not learn have landed.
pub(super) fn serve_flags(target: &Target) {
    let flags =
        Mutex::new(HashMap::from(["hanging", "unreadable"].map(|name| (name.to_owned(), 20))));
    let flags = std::sync::Arc::new(flags);
    for route in ["GET /environments/*", "PUT /environments/*"] {
        let flags = flags.clone();
        target.route(route, move |request| {
            let mut flags = flags.lock();
            let percent = flags.entry(request.last_segment().into()).or_insert(10);
            if !request.is_read() {
                *percent = request.json()["percent"].as_u64().unwrap();
            }
            Response::json(json!({ "percent": percent }))
        });
    }
}

/// The log verifies, reaches the release's checkpoint, and begins with all that the release exported.
pub(super) fn assert_log_is_whole(old: &Released) {
    old.project.run(&["audit", "verify", "--checkpoint", &old.file("checkpoints.jsonl")]).ok();
    let then = fs::read_to_string(old.file("audit.jsonl")).unwrap();
    let then: Vec<Value> = then.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(exported(&old.project)[..then.len()], then);
}

fn assert_history_is_whole(old: &Released, server: &Server) {
    let listed = server.person(old.key("ann")).get("/v1/proposals?limit=100").text;
    for (name, proposal) in old.proposals() {
        let agent = server.agent(old.key(proposal["agent"].as_str().unwrap()));
        let (then, now) = (&proposal["shown"], agent.show(old.id(name)).assert_status(200));
        if then["final"] == true {
            for field in
                ["state", "code", "final", "observed", "intent_hash", "audit_id", "retry_at"]
            {
                assert_eq!(now[field], then[field], "`{field}` of {name}");
            }
        }
        assert!(listed.contains(old.id(name)), "{name} is not listed: {listed}");
        assert!(agent.get("/v1/proposals").text.contains(old.id(name)), "its agent lacks {name}");
    }
}

fn assert_retries_are_recognised(old: &Released, server: &Server) {
    for name in ["keyed", "unkeyed", "half-met"] {
        let retry =
            server.agent(old.key("bot")).post("/v1/proposals", &old.proposals()[name]["request"]);
        assert_eq!((&*retry.id(), &retry["duplicate"]), (old.id(name), &json!(true)), "{name}");
    }
}

fn assert_limits_and_the_pause_hold(old: &Released, server: &Server) {
    let [bot, spender, stopped] =
        ["bot", "spender", "stopped"].map(|name| server.agent(old.key(name)));
    stopped.propose(REFUND, refund(1)).assert_code("paused");
    spender.propose(REFUND, refund(10_001)).assert_code("limit-exceeded");
    spender.propose(REFUND, refund(10_000)).assert_state("executed");
    let in_turn = |name, turn| bot.propose_with(FLAG, flag(name, 40), json!({ "turn": turn }));
    in_turn("three", "full").assert_code("limit-exceeded");
    in_turn("two", "full").assert_state("executed");
    in_turn("one", "new").assert_code("limit-exceeded");
}

#[test]
fn a_released_installation_goes_on_where_it_stopped() {
    for release in RELEASES {
        let old = Released::open(release);
        serve_flags(&old.target);
        let server = old.project.serve();
        let (bot, bob) = (server.agent(old.key("bot")), server.person(old.key("bob")));
        assert_history_is_whole(&old, &server);
        assert_retries_are_recognised(&old, &server);
        for name in ["planning", "approved", "running", "unconfirmed"] {
            bot.await_state(old.id(name), "executed");
        }
        // Ann's vote still counts.
        for name in ["half-met", "pending"] {
            bob.approve(old.id(name)).assert_state("executed");
        }
        let mut sent: Vec<_> =
            old.target.writes().iter().map(|write| write.last_segment().to_owned()).collect();
        sent.sort();
        assert_eq!(sent, ["granted", "refunds", "unread", "waiting"]);
        assert_eq!(old.target.refunds(), [25_000]);
        assert_limits_and_the_pause_hold(&old, &server);
        assert_log_is_whole(&old);
    }
}

#[test]
fn commands_use_a_released_store_as_it_is_since_its_server_may_still_run() {
    for release in RELEASES {
        let old = Released::open(release);
        let (project, before) = (&old.project, version(&old.project));
        assert_log_is_whole(&old);
        project.run(&["check"]).ok();
        project.run(&["policy", "replay", "policies"]).ok();
        project.run(&["policy", "explain", old.id("blocked")]).prints("all-users");
        project.run(&["handler", "pin", FLAG, "flag-set"]).ok();
        project.run(&["key", "retire"]).ok();
        project.run(&["pause"]).ok().prints("It loops");
        project
            .run(&["backup", "copy.db"])
            .ok()
            .prints(&format!("{} proposals", old.proposals().len()));
        project.run(&["restore", "copy.db"]).exits(2).says("--replace");
        assert_eq!(version(project), before);

        // So the release itself can restore it, if the upgrade is taken back.
        let copy = rusqlite::Connection::open(project.path("copy.db")).unwrap();
        assert_eq!(copy.query_row("PRAGMA user_version", [], |row| row.get(0)), Ok(before));
        project.serve().agent(old.key("bot")).propose(REFUND, refund(1)).assert_code("paused");
    }
}

#[test]
fn a_released_backup_of_either_store_is_restored() {
    for (release, made_on) in
        RELEASES.iter().flat_map(|each| [(each, "sqlite"), (each, "postgres")])
    {
        let old = Released::without_store(release, made_on);
        serve_flags(&old.target);
        let backup = fs::read(old.file("backup.db")).unwrap();
        let project = old.project.write("backup.db", &backup);
        let restored = project.run(&["--json", "restore", "backup.db"]).ok().json();
        assert_eq!(restored["proposals"], old.proposals().len());
        assert!(fs::read(project.path("backup.db")).unwrap() == backup, "the backup was changed");
        project.run(&["resume"]).ok();

        let server = project.serve();
        assert_history_is_whole(&old, &server);
        assert_retries_are_recognised(&old, &server);
        assert_limits_and_the_pause_hold(&old, &server);
        server.person(old.key("bob")).approve(old.id("pending")).assert_state("executed");
        assert_log_is_whole(&old);
    }
}
