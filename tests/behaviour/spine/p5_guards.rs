//! P5: guards are read anew before every write, and only an explicit "on" passes.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use super::rig::*;

fn guarded_kv(project: &Project, target: &Target, guard: &str) -> Arranged {
    project.with_kv(target).extend("[connections.kv]", "guards = [\"switch\"]");
    project.config(&format!("[guards.switch]\n{guard}")).done()
}

const FLAG: &str = "kind = \"http\"\nconnection = \"kv\"\npath = \"/flag\"\npointer = \"/on\"";

#[test]
fn each_doubt_about_a_guard_refuses_with_its_own_code() {
    let rig = Rig::start(|project, target| project.with_home(target).done());
    let refuses = |code: &str| {
        rig.bot.propose(LIGHT_SET, light(true)).is(&format!("403 denied {code}")).says("`house`");
    };
    for (state, user, code) in [
        ("off", Some(OWNER), "guard-off"),
        ("unknown", Some(OWNER), "guard-unknown"),
        ("", Some(OWNER), "guard-unknown"),
        ("unavailable", None, "guard-unavailable"),
        ("on", None, "guard-not-set-by-person"),
        ("on", Some("the-gateways-own-account"), "guard-not-set-by-person"),
    ] {
        rig.target.set_guard(state, user);
        refuses(code);
    }
    rig.target.set_guard("on", Some(OWNER));
    for (faults, code) in [
        (&[Fault::StatusBefore(404)][..], "guard-unreachable"),
        (&[Fault::StatusBefore(200)], "guard-unreadable"),
        (&[Fault::StatusBefore(403)], "guard-unreadable"),
        (&[Fault::StatusBefore(503)], "guard-unreachable"),
        (&[Fault::DropBefore, Fault::DropBefore], "guard-unreachable"),
    ] {
        for fault in faults {
            rig.target.on_next(&format!("GET /api/states/{GUARD}"), *fault);
        }
        refuses(code);
    }
    assert_eq!(rig.target.writes(), []);
    rig.bot.propose(LIGHT_SET, light(true)).is(EXECUTED);

    let missing = |_: &_| Response::new(404, r#"{"message": "Entity not found."}"#);
    rig.target.route(&format!("GET /api/states/{GUARD}"), missing);
    refuses("guard-missing");
}

#[test]
fn a_guard_that_does_not_answer_in_time_refuses() {
    let guard = format!("{FLAG}\ntimeout = \"200ms\"");
    let rig = Rig::start(|project, target| guarded_kv(project, target, &guard));
    rig.target.route("GET /flag", |_| Response::json(json!({ "on": true })));
    rig.target.on_next("GET /flag", Fault::HoldBefore);
    rig.bot.propose(KV, kv("a", "1")).is("403 denied guard-slow");
    assert_eq!(rig.target.writes(), []);
}

#[test]
fn a_file_is_a_guard_that_is_never_cached() {
    let guard = "kind = \"file\"\npath = \"switch\"\ntimeout = \"1m\"";
    let rig = Rig::start(|project, target| guarded_kv(project, target, guard));
    for (content, verdict) in [
        (Some("on\n"), EXECUTED),
        (Some("off"), "403 denied guard-off"),
        (Some(""), "403 denied guard-unknown"),
        (Some("\u{feff}ON\r\n"), EXECUTED),
        (None, "403 denied guard-missing"),
    ] {
        match content {
            Some(content) => _ = rig.project.write("switch", content),
            None => fs::remove_file(rig.project.path("switch")).unwrap(),
        }
        assert_eq!(rig.bot.propose(KV, kv("a", "1")).verdict(), verdict, "{content:?}");
    }
    assert_eq!(rig.target.writes().len(), 2);
}

#[test]
fn a_guard_is_read_between_the_writes_of_one_plan_and_the_answer_says_which_left() {
    let guard = format!("{FLAG}\ntimeout = \"1m\"");
    let rig = Rig::start(|project, target| guarded_kv(project, target, &guard));
    let reads = Arc::new(AtomicUsize::new(0));
    rig.target.route("GET /flag", move |_| {
        Response::json(json!({ "on": reads.fetch_add(1, Ordering::SeqCst) != 2 }))
    });
    // It goes on asking for writes after the refusal, when the guard is on again.
    let params = with(kv("a", "1"), json!({ "writes": 4, "mode": "write-twice" }));
    let reply = rig.bot.propose(KV, params).is("202 unconfirmed partly-sent").says("`guard-off`");
    reply.says(
        "write 2 of 4 (PUT /kv/a-2) was sent and accepted; write 3 of 4 (PUT /kv/a-3) was not sent",
    );
    let requests = rig.target.requests().into_iter();
    let order: Vec<_> = requests.filter(|each| each.is("PUT *") || each.is("GET /flag")).collect();
    let order: Vec<_> = order.iter().map(|each| &each.path).collect();
    assert_eq!(order, ["/flag", "/kv/a", "/flag", "/kv/a-2", "/flag"]);
}

#[test]
fn a_guard_that_is_switched_off_after_a_proposal_refuses_what_a_person_approved() {
    let rig = Rig::start(|project, target| project.with_home(target).escalate_all().done());
    let id = rig.pending(LIGHT_SET, light(true));
    rig.target.set_guard("off", Some(OWNER));
    rig.owner.approve(&id).is("200 denied guard-off");
    assert_eq!(rig.target.writes(), []);
}

#[test]
fn a_rule_that_cannot_be_evaluated_blocks() {
    // The first fails before the target is read, and the second only once there are facts.
    for number in ["context.params.amount", "context.facts.paid"] {
        let rig = Rig::start(|project, target| {
            let overflows = format!(
                r#"@id("overflows") forbid (principal, action == Action::"billing.refund.issue", resource)
                   when {{ {number} * 9223372036854775807 < 0 }};"#
            );
            project.with_refunds(target).policy(&overflows).done()
        });
        rig.bot.propose(REFUND, refund(2000)).is("403 denied policy-error");
        assert_eq!(rig.target.writes(), []);
    }
}

#[test]
fn a_pause_flag_that_cannot_be_read_refuses() {
    let rig = Rig::start(|project, target| project.with_home(target).done());
    rig.target.on_next(&format!("GET /api/states/{GUARD}"), Fault::HoldBefore);
    let id = rig.bot.submit(LIGHT_SET, light(true)).id();
    rig.target.await_held();
    rig.project.sql("ALTER TABLE pauses RENAME TO mislaid");
    rig.target.release();
    outcome(&rig.bot, &id).is("200 denied store-unavailable");
    rig.bot.propose(LIGHT_SET, light(true)).is("503 store-unavailable");
    assert_eq!(rig.target.writes(), []);
}
