//! Of two writes to one target, the one that was proposed later has the last word.

use std::thread;

use super::{rig::*, shapes::in_each_shape};
use crate::advisor::advise;

fn values(rig: &Rig) -> Vec<String> {
    rig.target
        .writes()
        .into_iter()
        .filter(|write| write.is("PUT /kv/*"))
        .map(|write| write.body)
        .collect()
}

#[test]
fn a_write_whose_read_is_slow_still_lands_before_a_later_one() {
    in_each_shape(
        |project, target| project.with_home(target).done(),
        |rig| {
            rig.target.on_next_read(Fault::HoldBefore);
            let on = rig.bot.submit(LIGHT_SET, light(true)).is("202 planning planning").id();
            rig.target.await_held();
            let off = rig.bot.submit(LIGHT_SET, light(false)).id();
            rig.bot.await_state(&off, "approved");
            rig.target.release();
            for id in [on, off] {
                outcome(&rig.bot, &id).is(EXECUTED);
            }
            assert!(rig.target.writes().len() == 2 && !rig.target.light_is_on());
        },
    );
}

#[test]
fn a_slow_read_holds_up_no_other_target_that_is_named() {
    in_each_shape(
        |project, target| project.with_refunds(target).done(),
        |rig| {
            rig.target.on_next_read(Fault::HoldBefore);
            rig.bot.submit(REFUND, refund_of(1, 100));
            rig.target.await_held();
            rig.bot.propose(REFUND, refund_of(2, 200)).is(EXECUTED);
        },
    );
}

/// The hostile handler names no targets, so nothing is known to wait for.
#[test]
fn a_write_that_a_later_one_went_ahead_of_is_not_sent() {
    in_each_shape(
        |project, target| project.with_kv(target).done(),
        |rig| {
            let other = rig.add_agent("other");
            for (later, key) in [(&rig.bot, "a"), (&other, "b")] {
                rig.target.on_next_read(Fault::HoldBefore);
                let on = rig.bot.submit(KV, kv(key, "on")).id();
                rig.target.await_held();
                let off = later.propose(KV, kv(key, "off")).is(EXECUTED).id();
                rig.target.release();
                outcome(&rig.bot, &on).is("200 denied superseded").says(&off);
            }
            assert_eq!(values(rig), ["off", "off"]);
        },
    );
}

#[test]
fn a_slow_advisor_does_not_give_an_earlier_write_the_last_word() {
    in_each_shape(
        |project, target| {
            target.route("POST /advice", |_| Response::json(json!({ "escalate": false })));
            advise(project.with_kv(target), target, "timeout = \"15s\"");
            Arranged
        },
        |rig| {
            rig.target.on_next("POST /advice", Fault::HoldBefore);
            thread::scope(|scope| {
                let on = scope.spawn(|| rig.bot.propose(KV, kv("a", "on")));
                rig.target.await_held();
                rig.bot.propose(KV, kv("a", "off")).is(EXECUTED);
                rig.target.release();
                // An advisor that has timed out by now sends it to a person instead.
                let verdict = on.join().unwrap().verdict();
                let unsent = ["403 denied superseded", "202 pending needs-approval"];
                assert!(unsent.contains(&&*verdict), "{verdict}");
            });
            assert_eq!(values(rig), ["off"]);
        },
    );
}

#[test]
fn a_person_is_told_before_they_approve_a_write_over_a_later_one() {
    let ask = r#"@id("ask") @escalate("On") forbid (principal, action == Action::"home.light.set", resource)
                 when { context.params.on };"#;
    in_each_shape(
        |project, target| project.with_home(target).policy(ask).done(),
        |rig| {
            let on = rig.pending(LIGHT_SET, light(true));
            // The light is off already, so this changes none of the facts that the person is shown.
            let off = rig.bot.propose(LIGHT_SET, light(false)).is(EXECUTED).id();
            rig.server
                .run(&rig.owner_key, &["approve", &on])
                .exits(6)
                .says("must be approved again");
            rig.owner.show(&on).is("200 pending needs-approval").says(&off);
            assert!(!rig.target.light_is_on());

            let shown = rig.owner.show(&on);
            let vote = json!({ "intent_hash": shown["intent_hash"], "round": shown["round"] });
            rig.owner.post(&format!("/v1/proposals/{on}/approve?wait=45"), vote).is(EXECUTED);
            assert!(rig.target.light_is_on());
        },
    );
}
