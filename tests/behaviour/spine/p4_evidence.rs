//! P4: an outcome claims only what its evidence shows, whatever stands between Writgate and a target.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use super::rig::*;

fn proxy_page(_: &Request) -> Response {
    Response::new(404, "<h1>Not Found</h1>").header("content-type", "text/html")
}

#[test]
fn a_404_that_may_be_a_proxys_never_shows_that_a_refund_failed() {
    let in_json = |_: &Request| Response::error(404, "no Route matched with those values");
    at_once([proxy_page, in_json], |not_found| {
        let rig = Rig::start(|project, target| project.with_refunds(target).done());
        rig.target.route("GET /v1/refunds/*", not_found);
        let reply = rig.bot.propose(REFUND, refund(2000)).assert_state("unconfirmed");
        assert_eq!(reply["final"], false);
        assert_eq!(rig.bot.propose(REFUND, refund(2000)).id(), reply.id());
        assert_eq!(rig.target.refunds(), [2000]);
    });
}

#[test]
fn a_refund_that_landed_and_was_answered_409_is_executed() {
    let rig = Rig::start(|project, target| project.with_refunds(target).done());
    rig.target.on_next_write(Fault::StatusAfter(409));
    rig.bot.propose(REFUND, refund(2000)).is(EXECUTED);
    rig.target.on_next_write(Fault::StatusBefore(409));
    rig.bot.propose(REFUND, refund(3000)).is("424 failed target-refused");
    assert_eq!(rig.target.refunds(), [2000]);
}

#[test]
fn a_refund_that_landed_is_executed_whatever_refusal_its_second_copy_got() {
    let rig = Rig::start(|project, target| project.with_refunds(target).done());
    for status in [400, 403, 422] {
        rig.target.on_next_write(Fault::StatusAfter(status));
        rig.bot.propose(REFUND, refund(status.into())).is(EXECUTED);
    }
    rig.target.on_next_write(Fault::StatusBefore(400));
    rig.bot.propose(REFUND, refund(1)).is("424 failed target-refused");
    assert_eq!(rig.target.refunds(), [400, 403, 422]);
}

#[test]
fn a_write_that_the_target_is_still_working_on_is_not_failed_and_is_found_when_it_lands() {
    at_once([(202, "read-back-differs"), (409, "target-refused")], |(status, code)| {
        let rig = Rig::start(|project, target| {
            project
                .with_kv(target)
                .extend("[connections.kv]", "idempotency_header = \"Key\"")
                .done()
        });
        rig.bot.propose(KV, kv("a", "old")).is(EXECUTED);
        rig.target.on_next_write(Fault::StatusBefore(status));
        let id = rig.bot.propose(KV, kv("a", "new")).is(&format!("202 unconfirmed {code}")).id();
        rig.target.route("GET /kv/a", |_| Response::new(200, "new"));
        rig.bot.await_state(&id, "executed");
    });
}

#[test]
fn a_write_that_another_has_overwritten_is_unconfirmed_and_names_it() {
    // Even the value from before says nothing once another has run.
    at_once(["second", "old"], |later_value| {
        let rig = Rig::start(|project, target| project.with_kv(target).done());
        rig.bot.propose(KV, kv("a", "old")).is(EXECUTED);
        rig.target.on_next_write(Fault::HoldAfter);
        let first = rig.bot.submit(KV, kv("a", "first")).id();
        rig.target.await_held();
        let is_away = Arc::new(AtomicBool::new(true));
        let (value, away) =
            (Arc::new(parking_lot::Mutex::new("first".to_owned())), is_away.clone());
        let shown = value.clone();
        rig.target.route("GET /kv/*", move |_| match shown.lock().as_str() {
            _ if away.load(SeqCst) => Response::error(503, "Away").header("retry-after", "3600"),
            value => Response::new(200, value),
        });
        rig.target.route("PUT /kv/*", move |request| {
            value.lock().clone_from(&request.body);
            Response::new(204, "")
        });
        rig.target.release();
        outcome(&rig.bot, &first).is("200 unconfirmed read-back-failed");

        is_away.store(false, SeqCst);
        let later = rig.bot.propose(KV, kv("a", later_value)).is(EXECUTED).id();
        let reread = rig.owner.recheck(&first).is("200 unconfirmed overwritten").says(&later);
        assert_eq!(reread["final"], true);
    });
}

#[test]
fn an_old_value_that_a_lost_write_can_have_put_back_shows_no_failure() {
    at_once([("192.0.2.1", false), ("192.0.2.2", true)], |(lost_value, is_failed)| {
        let rig = Rig::start(|project, target| project.with_dns(target).done());
        rig.target.set_record("www.example.com", "A", "192.0.2.1").on_next_write(Fault::DropBefore);
        let lost =
            rig.bot.propose(DNS, dns_record(lost_value)).is("202 unconfirmed reply-lost").id();

        // To the host, this looks like a write that took effect just before the lost one landed.
        rig.target.on_next_write(Fault::Ignore);
        let reply = rig.bot.propose(DNS, dns_record("192.0.2.3"));
        match is_failed {
            true => reply.is("424 failed read-back-differs"),
            false => reply.is("202 unconfirmed overwritten").says(&lost),
        };

        let in_doubt = || rig.project.sql("SELECT proposal_id FROM writes_in_doubt");
        assert_eq!(in_doubt(), [[lost.as_str()]]);
        rig.owner.resolve(&lost, false).assert_status(200);
        assert!(in_doubt().is_empty());
    });
}

#[test]
fn a_value_that_the_target_altered_is_unconfirmed_with_both_values() {
    let rig = Rig::start(|project, target| project.with_kv(target).done());
    rig.target.on_next_write(Fault::HoldBefore);
    let id = rig.bot.submit(KV, kv("a", "A long title")).id();
    rig.target.await_held();
    rig.target.route("GET /kv/*", |_| Response::new(200, "A long…"));
    rig.target.release();
    let reply = outcome(&rig.bot, &id).is("200 unconfirmed read-back-differs");
    reply.says(r#"is "A long…" (it was nothing), not "A long title""#);
}

#[test]
fn a_lost_write_is_not_executed_by_a_check_that_held_without_it() {
    let rig = Rig::start(|project, target| project.with_home(target).with_dns(target).done());
    rig.target.on_next_write(Fault::DropBefore);
    rig.bot.propose(COVER_STOP, hall()).is("202 unconfirmed reply-lost").says("safe to repeat");

    rig.target.set_record("www.example.com", "A", "192.0.2.1").on_next_write(Fault::DropBefore);
    rig.bot.propose(DNS, dns_record("192.0.2.1")).is("202 unconfirmed reply-lost");
}

#[test]
fn a_read_back_that_is_told_to_come_back_later_is_made_once() {
    let rig = Rig::start(|project, target| project.with_refunds(target).done());
    let later = |_: &Request| Response::error(429, "Slow down").header("retry-after", "600");
    rig.target.route("GET /v1/refunds/*", later);
    let id = rig.bot.propose(REFUND, refund(2000)).is("202 unconfirmed read-back-failed").id();
    let read_backs = rig.target.reads().iter().filter(|read| read.is("GET /v1/refunds/*")).count();
    let pause = format!("SELECT due - spent_at FROM agenda, grants WHERE proposal_id = '{id}'");
    let pause: u64 = rig.project.sql_value(&pause).parse().unwrap();
    assert!(read_backs == 1 && pause >= 600_000, "{read_backs} reads, the next after {pause} ms");
}

#[test]
fn a_write_that_no_read_can_show_is_accepted_and_alarms_nobody() {
    let rig = Rig::start(|project, target| project.with_kv(target).done());
    let unseen = |key| with(kv(key, "1"), json!({ "mode": "expect-nothing" }));
    rig.target.route("GET /kv/*", |_| Response::new(200, "anything"));
    let reply = rig.bot.propose(KV, unseen("a")).is("202 accepted accepted");
    let reply = reply.says("The target accepted it");
    assert_eq!(reply["final"], true);
    assert_eq!(rig.events(&reply.id()).last().unwrap(), "accepted");

    let call = json!({ "action": KV, "params": unseen("b"), "reason": "A test" });
    let result = rig.bot.call_tool("propose_action", call);
    let told = &result["structuredContent"];
    assert_eq!([&result["isError"], &told["executed"]], [false, false]);
    assert!(told["guidance"].as_str().unwrap().starts_with("ACCEPTED."), "{result}");

    rig.server.run(&rig.owner_key, &["show", &reply.id(), "--wait", "1"]).exits(9);
    rig.server.run(&rig.owner_key, &["proposals", "--state", "accepted"]).ok().prints(&reply.id());
    let metrics = rig.owner.get("/metrics").text;
    assert!(metrics.contains(r#"state="accepted",code="accepted"} 2"#), "{metrics}");
    assert!(metrics.contains("writgate_unconfirmed_runs_total 0"), "{metrics}");
    let log = rig.server.log();
    assert!(
        !log.lines().any(|line| line.contains("WARN") && line.contains("proposal_id")),
        "{log}"
    );

    rig.target.on_next_write(Fault::DropAfter);
    rig.bot.propose(KV, unseen("c")).is("202 unconfirmed reply-lost");
}
