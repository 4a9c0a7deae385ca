//! P5 and P9: each of the four stops holds alone, and leaves reads alive.

use super::rig::*;

fn home(project: &Project, target: &Target) -> Arranged {
    project.with_home(target).done()
}

#[track_caller]
fn assert_stopped(rig: &Rig, code: &str) {
    rig.bot.propose(LIGHT_SET, light(true)).is(&format!("403 denied {code}"));
    rig.bot.propose(COVER_STOP, hall()).assert_state("denied");
    let read = rig.bot.propose(STATE_GET, hall()).is(EXECUTED);
    assert_eq!(read["observed"]["devices"][1]["id"], LIGHT);
    assert_eq!(rig.target.writes(), []);
}

/// What was refused would have to run before this write, which is for the same target.
#[track_caller]
fn assert_resumed_with_nothing_queued(rig: &Rig) {
    rig.bot.propose(LIGHT_SET, light(false)).is(EXECUTED);
    assert_eq!(rig.written(), ["/api/services/light/turn_off"]);
}

#[test]
fn the_flag_stops_writes_across_a_restart_and_reads_go_on() {
    let mut rig = Rig::start(home);
    rig.project.run(&["pause", "--reason", "The lights flicker"]).ok().prints("Paused all writes");
    assert_stopped(&rig, "paused");
    rig.crash();
    assert_stopped(&rig, "paused");
    rig.bot.propose(LIGHT_SET, light(true)).says("The lights flicker");
    rig.project.run(&["resume"]).ok().prints("Nothing is paused");
    assert_resumed_with_nothing_queued(&rig);
}

#[test]
fn the_flag_leaves_reads_alive_between_split_roles() {
    let rig = Rig::gate(home);
    let _executor = rig.executor();
    rig.project.run(&["pause"]).ok();
    assert_stopped(&rig, "paused");
}

#[test]
fn the_flag_needs_no_server_no_valid_policy_and_no_valid_config() {
    let mut rig = Rig::start(home);
    rig.server.stop();
    let files =
        ["writgate.toml", "policies/rules.cedar"].map(|file| (file, rig.project.read(file)));
    rig.project.policy("permit (").config("[connections.half]\nkind = ");
    rig.project.run(&["pause"]).ok();
    for (file, text) in files {
        rig.project.write(file, text);
    }
    rig.serve_again(&[]);
    assert_stopped(&rig, "paused");
}

#[test]
fn a_person_sets_the_flag_over_their_listener() {
    let rig = Rig::start(home);
    rig.owner.post("/v1/pause", json!({ "agent": "bto" })).is("422 unknown-name").says("`bot`");
    let paused = rig.owner.post("/v1/pause", "").assert_status(200);
    assert_eq!(paused["pauses"][0]["by"], "owner");
    assert_stopped(&rig, "paused");
    rig.owner.post("/v1/resume", "").assert_status(200);
    assert_resumed_with_nothing_queued(&rig);
}

#[test]
fn a_narrow_pause_stops_only_what_it_names() {
    let mut rig = Rig::start(|project, target| project.with_home(target).with_kv(target).done());
    let other = rig.add_agent("other");
    for (option, name, expected) in [
        ("--agent", "bot", ["paused", "paused", "paused", "executed"]),
        ("--action", LIGHT_SET, ["paused", "executed", "executed", "paused"]),
        ("--connection", "home", ["paused", "paused", "executed", "paused"]),
    ] {
        rig.project.run(&["pause", option, name]).ok();
        let replies = [
            rig.bot.propose(LIGHT_SET, light(true)),
            rig.bot.propose(COVER_STOP, hall()),
            rig.bot.propose(KV, kv("a", "1")),
            other.propose(LIGHT_SET, light(true)),
        ];
        assert_eq!(replies.map(|reply| reply["code"].clone()), expected, "{option}");
        rig.project.run(&["resume", option, name]).ok().prints("Nothing is paused");
    }
    rig.project.run(&["pause", "--agent", "bto"]).exits(2).says("`bot`");
}

#[test]
fn a_pause_holds_before_the_next_write_of_a_run_that_has_begun() {
    let rig = Rig::start(|project, target| project.with_kv(target).done());
    rig.target.on_next_write(Fault::HoldAfter);
    let begun = rig.bot.submit(KV, with(kv("a", "1"), json!({ "writes": 2 }))).id();
    rig.target.await_held();
    let in_line = rig.bot.submit(KV, kv("a", "2")).id();
    rig.bot.await_state(&in_line, "approved");
    rig.project.run(&["pause"]).ok();
    rig.target.release();
    outcome(&rig.bot, &begun).is("200 unconfirmed partly-sent").says("`paused`");
    outcome(&rig.bot, &in_line).is("200 denied paused");
    assert_eq!(rig.written(), ["/kv/a"]);
}

#[test]
fn a_pause_that_comes_while_a_guard_is_read_still_holds() {
    let rig = Rig::start(home);
    rig.target.on_next(&format!("GET /api/states/{GUARD}"), Fault::HoldBefore);
    let id = rig.bot.submit(LIGHT_SET, light(true)).id();
    rig.target.await_held();
    rig.owner.post("/v1/pause", "").assert_status(200);
    rig.target.release();
    outcome(&rig.bot, &id).is("200 denied paused");
    assert_eq!(rig.target.writes(), []);
}

#[test]
fn a_pause_that_comes_while_a_token_is_fetched_still_holds() {
    let rig = Rig::start(|project, target| {
        target.accept_any().route("POST /token", |_| {
            Response::json(json!({ "access_token": TOKEN, "token_type": "bearer" }))
        });
        let oauth2 =
            format!(r#""oauth2", token_url = "{}/token", client_id = "gate""#, target.url());
        project.with_kv(target).edit_config(r#""bearer""#, &oauth2).done()
    });
    rig.target.on_next("POST /token", Fault::HoldBefore);
    let id = rig.bot.submit(KV, kv("a", "1")).id();
    rig.target.await_held();
    rig.owner.post("/v1/pause", "").assert_status(200);
    // Stops that were read within the last 100 ms are not read again.
    std::thread::sleep(std::time::Duration::from_millis(150));
    rig.target.release();
    outcome(&rig.bot, &id).is("200 denied paused");
    assert_eq!(rig.written(), ["/token"]);
}

#[test]
fn a_pause_of_a_read_action_is_refused_since_it_would_stop_nothing() {
    let rig = Rig::start(home);
    rig.project.run(&["pause", "--action", STATE_GET]).exits(2).says("only reads");
    rig.owner
        .post("/v1/pause", json!({ "action": STATE_GET }))
        .is("422 unknown-name")
        .says("only reads");
}

#[test]
fn enabled_false_stops_writes_after_a_reload_and_at_a_start() {
    let mut rig = Rig::start(home);
    rig.project.edit_config("[listen]", "enabled = false\n[listen]");
    rig.reload();
    assert_stopped(&rig, "disabled");
    rig.crash();
    assert_stopped(&rig, "disabled");
    rig.project.edit_config("enabled = false", "enabled = true");
    rig.reload();
    assert_resumed_with_nothing_queued(&rig);
}

#[test]
fn enabled_false_holds_where_the_rest_of_the_config_cannot_be_loaded() {
    let mut rig = Rig::start(home);
    let sound = rig.project.read("writgate.toml");
    let off = format!("enabled = false\n{sound}");
    for broken in [
        format!("{off}\n[oops").into_bytes(),
        format!("{sound}\n[caps]\nenabled=false").into_bytes(),
        format!("{}enabled = false", sound.trim_end()).into_bytes(),
        off.replace('\n', "\r").into_bytes(),
        [b"# St\xf6rung\n", off.as_bytes()].concat(),
        format!("\u{feff}{off}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        rig.project.write("writgate.toml", broken);
        rig.hang_up_until("not reloaded");
        assert_stopped(&rig, "disabled");
        rig.project.write("writgate.toml", &sound);
        rig.reload();
    }
    assert_resumed_with_nothing_queued(&rig);
}

#[test]
fn a_failed_reload_does_not_take_what_was_loaded_for_enabled_false() {
    let mut rig = Rig::start(|project, target| {
        home(project.config("[agents.other]\nattributes = { enabled = false }"), target)
    });
    rig.project.write("writgate.toml", rig.project.read("writgate.toml") + "\n[oops");
    rig.hang_up_until("not reloaded");
    rig.bot.propose(LIGHT_SET, light(true)).is(EXECUTED);
}

#[test]
fn a_process_for_reads_only_sends_no_write() {
    let mut rig = Rig::start_with(&["--reads-only"], home);
    assert_stopped(&rig, "reads-only");
    rig.crash();
    assert_resumed_with_nothing_queued(&rig);
}

#[test]
fn writes_that_pile_up_with_no_writing_process_leave_room_for_reads() {
    let rig = Rig::gate(|project, target| home(project.set("caps", "runs_per_agent", 1), target));
    let _reader = rig.project.serve_with(&["--role", "executor", "--reads-only"]);
    rig.bot.submit(LIGHT_SET, light(true)).is("202 planning planning");
    rig.bot.submit(LIGHT_SET, light(false)).is("429 too-many-runs");
    rig.bot.propose(STATE_GET, hall()).is(EXECUTED);
    assert_eq!(rig.target.writes(), []);
}

#[test]
fn with_the_write_path_cut_reads_use_their_own() {
    let replica = Target::start();
    let rig = Rig::start(|project, target| {
        let read_url = format!("read_url = \"{}\"", replica.url());
        project.with_home(target).extend("[connections.home]", &read_url).done()
    });
    rig.target.stop();
    assert_stopped(&rig, "target-unreachable");
    let stray = |request: &Request| !request.is_read() || request.path.contains(GUARD);
    assert!(!replica.requests().iter().any(stray), "a write or its guard used the read path");
}

#[test]
fn with_the_write_credential_revoked_reads_use_their_own() {
    let rig = Rig::start(|project, target| {
        let read_auth = r#"read_auth = { kind = "bearer", credential = "reader" }"#;
        project.with_home(target).credential("reader", "reading-token-5be2");
        project.extend("[connections.home]", read_auth).done()
    });
    rig.target.accept_only("reading-token-5be2");
    assert_stopped(&rig, "target-unauthorized");
    rig.target.accept_only(TOKEN);
    assert_resumed_with_nothing_queued(&rig);
}
