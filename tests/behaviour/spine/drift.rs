//! The target changes between a plan and its write.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use super::rig::*;

/// Has the second refund planned before the first takes effect, and returns its id.
fn behind_another(rig: &Rig, first: u64, second: u64) -> String {
    rig.target.on_next_write(Fault::HoldBefore);
    rig.bot.submit(REFUND, refund(first));
    rig.target.await_held();
    let id = rig.bot.submit(REFUND, refund(second)).id();
    rig.bot.await_state(&id, "approved");
    rig.target.release();
    id
}

#[test]
fn what_a_person_approved_is_denied_with_the_old_facts_and_the_new() {
    let rig = Rig::start(|project, target| project.with_refunds(target).escalate_all().done());
    let id = rig.pending(REFUND, refund(6000));
    rig.target.refund_elsewhere(6000);
    let denied = rig.owner.approve(&id).is("200 denied drift");
    let refunded = ["old", "new"].map(|facts| denied["observed"][facts]["refunded"].clone());
    assert_eq!(refunded, [0, 6000]);
    assert_eq!(rig.target.writes(), []);
}

#[test]
fn what_policy_allowed_is_planned_and_decided_anew() {
    let rig = Rig::start(|project, target| {
        let rule = r#"@id("in-all") @escalate("Much was refunded") forbid (principal, action, resource)
                      when { context.facts.refunded >= 5000 };"#;
        project.with_refunds(target).policy(rule).done()
    });
    let still_allowed = behind_another(&rig, 100, 200);
    outcome(&rig.bot, &still_allowed).is(EXECUTED).says("$1.00 refunded so far");
    assert_eq!(
        rig.events(&still_allowed),
        ["proposed", "granted", "spent", "drifted", "granted", "spent", "executed"]
    );

    let now_escalated = behind_another(&rig, 4800, 300);
    outcome(&rig.bot, &now_escalated).assert_state("pending");
    assert_eq!(rig.target.refunds(), [100, 200, 4800]);
}

#[test]
fn a_target_that_keeps_changing_ends_the_proposal() {
    let rig = Rig::start(|project, target| project.with_kv(target).done());
    let reads = AtomicUsize::new(0);
    rig.target.route("GET /kv/a", move |_| {
        // Facts that are younger than a second are not read again.
        std::thread::sleep(Duration::from_secs(1));
        Response::new(200, reads.fetch_add(1, Ordering::SeqCst))
    });
    rig.bot.propose(KV, kv("a", "1")).is("403 denied drift").says("kept changing");
    assert_eq!(rig.target.writes(), []);
}

#[test]
fn refunds_that_race_for_one_charge_never_pass_what_was_paid() {
    let rig = Rig::start(|project, target| project.with_refunds(target).done());
    let replies = at_once(0..8, |n| rig.bot.propose(REFUND, refund(30_000 + n)));
    assert_eq!(
        tally(&replies),
        [format!("3 x {EXECUTED}"), "5 x 403 denied amount-too-large".into()]
    );
    assert_eq!(rig.target.writes().len(), 3);
}
