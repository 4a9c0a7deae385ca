//! P2: what a placeholder allows, and no more.

use super::{rig::*, scripts::*};

const PARTLY_SENT: &str = "202 unconfirmed partly-sent";

/// A write that the target answers with `reply`.
fn create(reply: &str) -> Value {
    post(&["things"], json!({ "body": reply }))
}

fn label(placeholder: Value) -> Value {
    post(
        &["things", "42", "labels"],
        json!({ "fill": [with(json!({ "segment": 1 }), placeholder)] }),
    )
}

#[test]
fn the_host_fills_each_place_that_was_shown_and_changes_no_other_byte() {
    let rig = Rig::start(|project, target| {
        project.escalate_all();
        scripted(project, target)
    });
    let node = |place: Value| with(place, json!({ "pointer": "/nodes/0/a~1b" }));
    let fill = json!([
        { "segment": 1, "pattern": "\\d+" },
        node(json!({ "query": "of" })),
        { "json": "/ids/1" },
        node(json!({ "json": "/node" })),
    ]);
    let body = r#"{ "price": 1.10, "ids": [1, "x"], "node": 0, "text": "{id-from-write-1}" }"#;
    let writes = [
        create(r#"{"id": 12345678901234567890123, "nodes": [{"a/b": "gid:\/\/a+b="}]}"#),
        post(
            &["things", "42", "labels"],
            json!({ "query": [["of", "x"], ["b", "x"]], "body": body, "fill": fill }),
        ),
        post(
            &["uploads"],
            json!({ "body": "a=x&m%5Bid%5D=x&b=x", "fill": [node(json!({ "form": "m[id]" }))] }),
        ),
    ];
    let id = rig.pending(SCRIPT, script(json!({ "writes": writes })));
    // The handler's own stand-in, 42, would pass for the thing that gets the label.
    (rig.server.run(&rig.owner_key, &["show", &id]))
        .prints("POST /things/{id-from-write-1}/labels")
        .prints(r"segment 2 of the path, with `/id` of the reply to write 1, if it matches \d+");

    rig.owner.approve(&id).assert_state("accepted");
    let [_, json, form] = &rig.target.writes()[..] else { panic!("{:?}", rig.target.writes()) };
    assert_eq!(json.path, "/things/12345678901234567890123/labels");
    assert_eq!(json.query, "of=gid%3A%2F%2Fa%2Bb%3D&b=x");
    assert_eq!(
        json.body,
        r#"{ "price": 1.10, "ids": [1, 12345678901234567890123], "node": "gid://a+b=", "text": "{id-from-write-1}" }"#
    );
    assert_eq!(form.body, "a=x&m%5Bid%5D=gid%3A%2F%2Fa%2Bb%3D&b=x");
    assert_eq!(rig.events(&id)[4..], ["spent", "filled", "filled", "accepted"]);
    rig.project.write("proof.json", rig.project.run(&["audit", "proof", &id]).ok().stdout);
    let proven = rig.project.run(&["audit", "verify", "--proof", "proof.json"]).ok();
    proven.prints(r#"filled: [{"place":{"form":"m[id]"},"id":"gid://a+b="}]"#);
}

#[test]
fn a_missing_or_unfit_id_sends_nothing_more() {
    let rig = Rig::start(scripted);
    let long = json!({ "id": "1".repeat(129) }).to_string();
    let rows = [
        ("{}", ".*", "has no id at `/id`"),
        ("<html>", ".*", "has no id at `/id`"),
        (r#"{"id":null}"#, ".*", "has no id at `/id`"),
        (r#"{"id":{"a":1}}"#, ".*", "neither a text nor a whole number"),
        (r#"{"id":1e3}"#, ".*", "neither a text nor a whole number"),
        (r#"{"id":""}"#, ".*", "an id is 1 to 128"),
        (&long, ".*", "an id is 1 to 128"),
        (r#"{"id":"1\",\"admin\":\"1"}"#, ".*", "an id is 1 to 128"),
        (r#"{"id":"1%2F2"}"#, ".*", "an id is 1 to 128"),
        (r#"{"id":"1/2"}"#, ".*", "more than one segment"),
        (r#"{"id":"7a"}"#, "[0-9]+|b", "does not match"),
    ];
    for (reply, pattern, why) in rows {
        // The second write needs no id, and must stay back too.
        let writes =
            [create(reply), post(&["uploads"], json!({})), label(json!({ "pattern": pattern }))];
        let reply = rig.run_writes(&writes).is(PARTLY_SENT).says("`id-unusable`").says(why);
        reply.says("write 1 of 3 (POST /things) was sent and accepted");
    }
    rig.target.on_next_write(Fault::CutReply);
    rig.run_writes(&[create(r#"{"id":1234567}"#), label(json!({}))]).is(PARTLY_SENT);
    rig.target.route("POST /things", |request| Response::new(500, &request.body));
    rig.run_writes(&[create(r#"{"id":7}"#), label(json!({}))]).is(PARTLY_SENT);
    assert_eq!(rig.written(), vec!["/things"; rows.len() + 2]);
    assert!(rig.audit().iter().all(|entry| entry["event"] != "filled"));
}

#[test]
fn a_plan_that_left_in_part_names_its_ids_and_still_says_so_after_a_finding() {
    let rig = Rig::start(scripted);
    rig.target.route("POST /things/7/labels", |_| Response::new(422, "no"));
    let sent = rig.run_writes(&[create(r#"{"id":7}"#), label(json!({}))]).is(PARTLY_SENT);
    let id = sent.says("(POST /things/7/labels) was sent and refused").id();
    rig.owner.resolve(&id, false).assert_status(200);
    rig.bot.show(&id).says("(POST /things) was sent and accepted").says("did not happen");
    rig.server.run(&rig.owner_key, &["proposals"]).prints("(resolved: it did not happen)");
}

#[test]
fn a_filled_write_is_held_against_the_routes_and_protected_names_again() {
    let rig = Rig::start(scripted);
    let rows = [
        ("..", "`invalid-path`"),
        ("7:purge", "`route-not-allowed`"),
        ("all", "`/things/all`"),
        ("Vault", "`protected-target`"),
    ];
    for (nth, (id, why)) in rows.into_iter().enumerate() {
        rig.target.route("POST /things", move |_| Response::json(json!({ "id": id })));
        rig.run_writes(&[create(&nth.to_string()), label(json!({}))]).is(PARTLY_SENT).says(why);
    }
    assert_eq!(rig.written(), vec!["/things"; rows.len()]);
}

#[test]
fn a_placeholder_that_is_not_one_value_from_an_earlier_write_is_refused() {
    let rig = Rig::start(scripted);
    let upload =
        |body: &str, fill: Value| post(&["uploads"], json!({ "body": body, "fill": fill }));
    for (write, why) in [
        (label(json!({ "from": 1 })), "only from an earlier write"),
        (label(json!({ "segment": 2 })), "outside the write routes"),
        (label(json!({ "segment": 3 })), "must be there once"),
        (label(json!({ "query": "a" })), "must be there once"),
        (label(json!({ "pointer": "id" })), "not a JSON pointer"),
        (label(json!({ "pattern": "" })), "needs a pattern"),
        (label(json!({ "pattern": "1)|(.*" })), "not a small pattern"),
        (label(json!({ "pattern": "(a{999}){999}" })), "not a small pattern"),
        (upload("a=1&a=2", json!([{ "form": "a" }])), "must be there once"),
        (upload("a=1", json!([{ "json": "/a" }])), "must be there once"),
        (upload("a=1", json!([{ "form": "a" }, { "form": "a" }])), "two placeholders"),
        (
            upload(r#"{"a":[1]}"#, json!([{ "json": "/a/0" }, { "json": "/a" }])),
            "must be there once",
        ),
        (upload("_method=POST", json!([{ "form": "_method" }])), "override the method"),
    ] {
        rig.run_writes(&[create("{}"), write]).is(INVALID_PLAN).says(why);
    }
    assert_eq!(rig.target.requests(), []);
}

/// Kills the server while the target keeps back its reply to `route`.
fn crash_at(route: &str) -> (Rig, String) {
    let mut rig = Rig::start(|project, target| {
        project.set("timing", "lease", "3s");
        scripted(project, target)
    });
    rig.target.on_next(route, Fault::HoldAfter);
    let writes = [create(r#"{"id":7}"#), label(json!({}))];
    let id = rig.bot.submit(SCRIPT, script(json!({ "writes": writes }))).id();
    rig.target.await_held();
    rig.crash();
    rig.target.release();
    outcome(&rig.bot, &id).is("200 unconfirmed executor-lost");
    (rig, id)
}

#[test]
fn no_placeholder_is_filled_after_a_crash() {
    let (rig, id) = crash_at("POST /things");
    assert_eq!(rig.written(), ["/things"]);
    assert!(!rig.events(&id).contains(&"filled".into()));
}

#[test]
fn the_audit_log_has_an_id_before_its_write_leaves() {
    let (rig, id) = crash_at("POST /things/7/labels");
    let ids = json!([{ "place": { "segment": 1 }, "id": "7" }]);
    assert_eq!(rig.await_entry(&id, "filled")["detail"], json!({ "write": 1, "ids": ids }));
    assert_eq!(rig.written(), ["/things", "/things/7/labels"]);
}
