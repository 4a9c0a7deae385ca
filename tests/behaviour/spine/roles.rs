//! A gate and executors in processes of their own, and a gate with none.

use super::rig::*;

fn asking(project: &Project, target: &Target) -> Arranged {
    project.with_refunds(target).escalate_all().done()
}

#[test]
fn a_proposal_passes_through_each_state_as_executors_come_and_go() {
    let rig = Rig::gate(asking);
    let id = rig.bot.submit(REFUND, refund(6000)).is("202 planning planning").id();
    let mut executor = rig.executor();
    rig.bot.await_state(&id, "pending");
    executor.stop();
    rig.vote(&id);
    rig.bot.submit(REFUND, refund(6000)).is("202 approved approved");
    rig.target.on_next_write(Fault::HoldBefore);
    let _executor = rig.executor();
    rig.target.await_held();
    rig.bot.submit(REFUND, refund(6000)).is("202 running running");
    rig.target.release();
    outcome(&rig.bot, &id).is(EXECUTED);
}

#[test]
fn with_no_executor_a_proposal_is_denied_and_does_not_fire_when_one_returns() {
    let mut rig = Rig::gate(|project, target| {
        project.with_home(target).set("timing", "planning", "300ms").done()
    });
    rig.bot.propose(LIGHT_SET, light(true)).is("403 denied planning-timed-out");
    rig.bot.propose(STATE_GET, hall()).is("403 denied planning-timed-out");
    rig.project.set("timing", "planning", "2m");
    rig.reload();
    let _executor = rig.executor();
    rig.bot.propose(LIGHT_SET, light(false)).is(EXECUTED);
    assert_eq!(rig.written(), ["/api/services/light/turn_off"]);
}

#[test]
fn an_approval_that_no_executor_takes_in_time_goes_back_to_the_people() {
    let mut rig = Rig::gate(|project, target| {
        asking(project.set("timing", "approved_grant", "300ms"), target)
    });
    let mut executor = rig.executor();
    let id = rig.pending(REFUND, refund(6000));
    executor.stop();
    rig.vote(&id).assert_state("approved");
    assert_eq!(rig.owner.await_state(&id, "pending")["votes"], json!([]));
    assert_eq!(rig.events(&id), ["proposed", "escalated", "voted", "granted", "escalated"]);

    rig.project.set("timing", "approved_grant", "5m");
    rig.reload();
    let _executor = rig.executor();
    assert_eq!(rig.target.writes(), []);
    rig.owner.approve(&id).is(EXECUTED);
}

#[test]
fn an_allowed_write_whose_grant_expires_in_line_is_denied_and_says_what_it_waited_for() {
    let mut rig = Rig::start(|project, target| project.with_kv(target).done());
    rig.target.on_next_write(Fault::HoldBefore);
    let first = rig.bot.submit(KV, kv("a", "1")).id();
    rig.target.await_held();
    rig.project.set("timing", "allowed_grant", "300ms");
    rig.reload();
    rig.bot.propose(KV, kv("a", "2")).is("403 denied grant-expired").says("earlier write");
    rig.target.release();
    outcome(&rig.bot, &first).is(EXECUTED);
    assert_eq!(rig.target.writes().len(), 1);
}

#[test]
fn a_run_whose_executor_is_gone_becomes_unconfirmed_until_another_reads_it_back() {
    let rig = Rig::gate(|project, target| {
        project.with_refunds(target).set("timing", "lease", "2s").done()
    });
    let mut executor = rig.executor();
    rig.target.on_next_write(Fault::HoldAfter);
    let id = rig.bot.submit(REFUND, refund(2000)).id();
    rig.target.await_held();
    executor.kill();
    outcome(&rig.bot, &id).is("200 unconfirmed executor-lost");
    let _executor = rig.executor();
    rig.bot.await_state(&id, "executed");
    assert_eq!(rig.target.writes().len(), 1);
}

#[test]
fn an_executor_with_another_config_takes_only_what_it_has_the_same() {
    let rig = Rig::gate(|project, target| project.with_refunds(target).with_kv(target).done());
    rig.project.edit_config("\"usd\"", "\"eur\"");
    let _executor = rig.executor();
    let id = rig.bot.submit(REFUND, refund(2000)).id();
    rig.bot.propose(KV, kv("a", "1")).is(EXECUTED);
    rig.bot.show(&id).assert_state("planning");
    assert!(rig.target.requests().iter().all(|request| request.path == "/kv/a"));
}
