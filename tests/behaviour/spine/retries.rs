//! A request that is sent again does nothing twice.

use super::rig::*;

fn refunds(project: &Project, target: &Target) -> Arranged {
    project.with_refunds(target).done()
}

#[track_caller]
fn assert_one_proposal(replies: &[Reply]) {
    assert!(replies.iter().all(|reply| reply.id() == replies[0].id()), "{replies:#?}");
    assert_eq!(replies.iter().filter(|reply| reply["duplicate"] != true).count(), 1);
}

#[test]
fn the_same_escalated_proposal_four_times_is_one() {
    let rig = Rig::start(|project, target| refunds(project.escalate_all(), target));
    let replies = at_once(0..4, |_| rig.bot.propose(REFUND, refund(6000)));
    assert_eq!(tally(&replies), ["4 x 202 pending needs-approval"]);
    assert_one_proposal(&replies);
    assert_eq!(rig.audit().iter().filter(|entry| entry["event"] == "escalated").count(), 1);
}

#[test]
fn a_refund_that_is_proposed_again_is_not_made_again() {
    let mut rig = Rig::start(refunds);
    let mut replies = at_once(0..16, |_| rig.bot.propose(REFUND, refund(100_000)));
    rig.crash();
    // Nothing is left to refund by now, which must not read as if nothing had been done.
    replies.push(rig.bot.propose(REFUND, json!({ "amount": "100000", "charge": CHARGE })));
    assert_eq!(tally(&replies), [format!("17 x {EXECUTED}")]);
    assert_one_proposal(&replies);
    assert_eq!(rig.target.writes().len(), 1);
}

#[test]
fn a_refund_counts_as_a_duplicate_only_for_a_while() {
    let rig =
        Rig::start(|project, target| refunds(project.set("timing", "duplicates", "200ms"), target));
    let first = rig.bot.propose(REFUND, refund(100)).is(EXECUTED).id();
    eventually("it is forgotten", || {
        rig.bot.propose(REFUND, refund(100)).is(EXECUTED).id() != first
    });
    assert_eq!(rig.target.refunds(), [100, 100]);
}

#[test]
fn what_a_person_denied_is_not_put_to_them_again_and_what_was_withdrawn_is() {
    let rig = Rig::start(|project, target| refunds(project.escalate_all(), target));
    let [denied, withdrawn] = [6000, 7000].map(|amount| rig.pending(REFUND, refund(amount)));
    rig.owner.deny(&denied, "No");
    rig.bot.delete(&format!("/v1/proposals/{withdrawn}"));
    assert_eq!(
        rig.bot.propose(REFUND, refund(6000)).is("403 denied denied-by-person").id(),
        denied
    );
    assert_ne!(rig.pending(REFUND, refund(7000)), withdrawn);
}

#[test]
fn an_idempotency_key_belongs_to_its_agent_and_its_content() {
    let mut rig = Rig::start(refunds);
    let other = rig.add_agent("other");
    let key = |key| json!({ "idempotency_key": key });
    assert_one_proposal(&at_once(0..8, |_| {
        rig.bot.propose_with(REFUND, refund(100), key("a")).is(EXECUTED)
    }));
    rig.bot.propose_with(REFUND, refund(200), key("a")).is("409 idempotency-key-reused");
    rig.bot.propose_with(REFUND, refund(100), key("b")).is(EXECUTED);
    other.propose_with(REFUND, refund(300), key("a")).is(EXECUTED);
    assert_eq!(rig.target.refunds(), [100, 100, 300]);
}

#[test]
fn a_retry_is_not_told_denied_once_its_action_has_been_taken_away() {
    let mut rig = Rig::start(refunds);
    let key = |key| json!({ "idempotency_key": key });
    let id = rig.bot.propose_with(REFUND, refund(100), key("a")).is(EXECUTED).id();
    rig.project.run(&["handler", "unpin", REFUND]).ok();
    rig.reload();
    rig.bot.propose_with(REFUND, refund(100), key("a")).is(EXECUTED);
    rig.bot.propose_with(REFUND, refund(200), key("a")).is("409 idempotency-key-reused").says(&id);
    rig.bot.propose_with(REFUND, refund(100), key("b")).assert_code("unknown-action");
}

#[test]
fn on_off_on_is_three_proposals_and_on_on_is_one() {
    let rig = Rig::start(|project, target| project.with_home(target).done());
    rig.target.on_next_write(Fault::HoldAfter);
    let first = rig.bot.submit(LIGHT_SET, light(true)).id();
    rig.target.await_held();
    assert_eq!(rig.bot.submit(LIGHT_SET, light(true)).id(), first);
    let [_, last] = [false, true].map(|on| {
        let id = rig.bot.submit(LIGHT_SET, light(on)).id();
        rig.bot.await_state(&id, "approved").id()
    });
    rig.target.release();
    rig.bot.await_state(&last, "executed");
    assert!(rig.target.writes().len() == 3 && rig.target.light_is_on());
    // Once it is final, setting the same state again is a new request.
    assert_ne!(rig.bot.propose(LIGHT_SET, light(true)).is(EXECUTED).id(), last);
}

#[test]
fn a_request_that_resumes_under_its_key_gets_the_decision_as_news_and_a_second_wish_as_a_repeat() {
    let rig = Rig::start(|project, target| refunds(project.escalate_all(), target));
    let call = |amount: u64| {
        rig.bot.propose_with(
            REFUND,
            refund(amount),
            json!({ "idempotency_key": format!("call_{amount}") }),
        )
    };
    let [approved, denied] = [6000, 7000].map(|amount| call(amount).assert_state("pending").id());
    rig.owner.approve(&approved);
    rig.owner.deny(&denied, "Ask for a photo");
    assert_eq!(call(6000).is(EXECUTED)["message"], rig.bot.show(&approved)["message"]);
    let resumed = call(7000).is("403 denied denied-by-person").says("Ask for a photo");
    assert_eq!(resumed["message"], rig.bot.show(&denied)["message"]);
    rig.bot.propose(REFUND, refund(6000)).is(EXECUTED).says("You had already proposed this");
    assert_eq!(rig.target.refunds(), [6000]);
}
