//! P3: a grant starts one run, and a planned write leaves once.

use super::rig::*;

fn crashable(project: &Project, target: &Target) -> Arranged {
    project.with_refunds(target).set("timing", "lease", "2s").done()
}

#[test]
fn executors_that_race_spend_each_grant_once() {
    let rig = Rig::gate(|project, target| project.with_refunds(target).done());
    let _executors = at_once(0..3, |_| rig.executor());
    let replies = at_once(0..30, |n| rig.bot.propose(REFUND, refund_of(n, 100)));
    assert_eq!(tally(&replies), [format!("30 x {EXECUTED}")]);
    assert_eq!(rig.target.refunds(), [100; 30]);
    let count = |event| rig.audit().iter().filter(|entry| entry["event"] == event).count();
    assert_eq!((count("spent"), count("grant-refused")), (30, 0));
}

#[test]
fn approvals_that_race_start_one_run() {
    let rig = Rig::start(|project, target| project.with_refunds(target).escalate_all().done());
    let id = rig.pending(REFUND, refund(6000));
    let replies = at_once(0..8, |_| rig.owner.approve(&id));
    assert_eq!(tally(&replies), [format!("8 x {EXECUTED}")]);
    assert_eq!(rig.target.refunds(), [6000]);
}

#[test]
fn an_approval_that_races_a_withdrawal_gives_one_of_the_two() {
    let rig = Rig::start(|project, target| project.with_refunds(target).escalate_all().done());
    let ids = at_once(0..10, |n| rig.pending(REFUND, refund_of(n, 100)));
    let ends = at_once(&ids, |id| {
        let replies = at_once([true, false], |approves| match approves {
            true => rig.owner.approve(id),
            false => rig.bot.delete(&format!("/v1/proposals/{id}")),
        });
        assert_eq!(tally(&replies)[1], "1 x 409 not-pending");
        outcome(&rig.bot, id)
    });
    let executed = ends.iter().filter(|reply| reply["state"] == "executed").count();
    assert_eq!(rig.target.refunds().len(), executed);
}

#[test]
fn a_crash_after_the_write_is_read_back_and_not_applied_again() {
    let mut rig = Rig::start(crashable);
    rig.target.on_next_write(Fault::HoldAfter);
    let id = rig.bot.submit(REFUND, refund(2000)).id();
    rig.target.await_held();
    rig.crash();
    assert_eq!(rig.bot.await_state(&id, "executed")["observed"]["amount"], 2000);
    assert_eq!(rig.target.writes().len(), 1);
}

#[test]
fn a_write_that_lands_after_its_executor_died_is_found_by_a_later_read() {
    let mut rig = Rig::start(crashable);
    rig.target.on_next_write(Fault::HoldBefore);
    let id = rig.bot.submit(REFUND, refund(2000)).id();
    rig.target.await_held();
    rig.crash();
    outcome(&rig.bot, &id).is("200 unconfirmed executor-lost").says("do not repeat it");
    assert_eq!(rig.bot.propose(REFUND, refund(2000)).id(), id);
    rig.target.release();
    rig.bot.await_state(&id, "executed");
    assert_eq!(rig.target.refunds(), [2000]);
}

#[test]
fn a_crash_between_the_spend_and_the_write_sends_nothing_ever() {
    let mut rig = Rig::start(|project, target| crashable(project.escalate_all(), target));
    let id = rig.pending(REFUND, refund(2000));
    rig.target.on_next_read(Fault::HoldBefore);
    rig.vote(&id).assert_state("running");
    rig.target.await_held();
    rig.crash();
    outcome(&rig.bot, &id).is("200 unconfirmed executor-lost");
    rig.owner.recheck(&id).assert_state("unconfirmed");
    assert_eq!(rig.target.writes(), []);
}

#[test]
fn an_executor_that_was_taken_for_crashed_sends_no_further_write() {
    let rig = Rig::start(|project, target| project.with_kv(target).done());
    rig.target.on_next_write(Fault::HoldAfter);
    let id = rig.bot.submit(KV, with(kv("a", "1"), json!({ "writes": 2 }))).id();
    rig.target.await_held();
    rig.project.take_runs_away();
    rig.target.release();
    outcome(&rig.bot, &id).is("200 unconfirmed partly-sent").says("lease-lost");
    assert_eq!(rig.written(), ["/kv/a"]);
}

#[test]
fn a_run_that_shows_its_effect_after_a_finding_replaces_it_and_ends_the_repeats() {
    let rig = Rig::start(|project, target| {
        project.escalate_all().with_refunds(target).set("timing", "lease", "1s").done()
    });
    let id = rig.pending(REFUND, refund(100));
    rig.target.on_next_write(Fault::HoldBefore);
    rig.vote(&id);
    rig.target.await_held();
    rig.project.take_runs_away();
    rig.bot.await_state(&id, "unconfirmed");
    rig.owner.resolve(&id, false).assert_status(200);
    let [repeat, other] = [100, 200].map(|amount| rig.pending(REFUND, refund(amount)));
    rig.target.release();

    assert_eq!(rig.await_entry(&id, "ended-late")["detail"]["finding"]["happened"], false);
    let warning = "but its run ended executed, which replaces that finding";
    assert!(!rig.bot.show(&id).assert_state("executed").text.contains(warning));
    rig.server.run(&rig.owner_key, &["show", &id]).prints(warning);
    assert!(rig.owner.get(&format!("/proposals/{id}")).text.contains(warning));
    rig.bot.show(&repeat).assert_state("denied").assert_code("already-happened");
    rig.bot.show(&other).assert_state("pending");
    assert_eq!(rig.bot.propose(REFUND, refund(100)).id(), id);
    assert_eq!(rig.target.refunds(), [100]);
}

#[test]
fn a_repeat_waits_for_its_executors_own_late_run_and_is_sent_only_if_that_sent_nothing() {
    let rig = Rig::start(|project, target| {
        project.escalate_all().with_refunds(target).set("timing", "lease", "1s").done()
    });
    for (amount, has_left, end) in [(100, true, "denied"), (200, false, "executed")] {
        let id = rig.pending(REFUND, refund(amount));
        match has_left {
            true => rig.target.on_next_write(Fault::HoldBefore),
            false => rig.target.on_next_read(Fault::HoldBefore),
        };
        rig.vote(&id);
        rig.target.await_held();
        rig.project.take_runs_away();
        rig.bot.await_state(&id, "unconfirmed");
        rig.owner.resolve(&id, false).assert_status(200);
        let repeat = rig.pending(REFUND, refund(amount));
        rig.vote(&repeat);
        rig.bot.show(&repeat).assert_state("approved");
        rig.target.release();
        rig.bot.await_state(&repeat, end);
    }
    assert_eq!(rig.target.refunds(), [100, 200]);
}

#[test]
fn a_reread_that_shows_the_effect_replaces_a_finding_that_was_made_during_it() {
    let rig = Rig::start(|project, target| project.with_refunds(target).done());
    rig.target.set_refund_status("pending");
    let id = rig.bot.submit(REFUND, refund(100)).id();
    rig.bot.await_state(&id, "unconfirmed");
    rig.target.on_next_read(Fault::HoldBefore);
    rig.owner.post(&format!("/v1/proposals/{id}/recheck?wait=0"), json!({}));
    rig.target.await_held();
    rig.owner.resolve(&id, false).assert_status(200);
    rig.target.set_refund_status("succeeded");
    rig.target.release();
    rig.await_entry(&id, "ended-late");
    rig.bot.show(&id).assert_state("executed");
}

#[test]
fn one_run_at_a_time_writes_to_a_target_and_they_keep_their_order() {
    let rig = Rig::start(|project, target| project.with_kv(target).done());
    rig.target.on_next_write(Fault::HoldBefore);
    rig.bot.submit(KV, kv("colour", "red"));
    rig.target.await_held();
    let waiting = ["green", "blue"].map(|value| {
        let id = rig.bot.submit(KV, kv("colour", value)).id();
        rig.bot.await_state(&id, "approved").id()
    });
    rig.bot.propose(KV, kv("other", "free")).is(EXECUTED);
    rig.target.release();
    waiting.iter().for_each(|id| drop(rig.bot.await_state(id, "executed")));
    let values: Vec<_> = rig.target.writes().into_iter().map(|write| write.body).collect();
    assert_eq!(values, ["red", "free", "green", "blue"]);
}
