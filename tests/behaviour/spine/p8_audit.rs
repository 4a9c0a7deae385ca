//! P8: what was acknowledged is on disk, and every attempt is in the audit log.

use super::rig::*;

/// `loaded`, and `key-added` for the agent and for the person.
const ENTRIES_OF_A_FIRST_START: usize = 3;

fn refunds_over_50_need_a_person(project: &Project, target: &Target) -> Arranged {
    let rule = r#"@id("large") @escalate("Above $50") forbid (principal, action, resource)
                  when { context.params.amount > 5000 };"#;
    project.with_refunds(target).policy(rule).done()
}

#[test]
fn every_answer_that_was_given_survives_a_kill() {
    let mut rig = Rig::start(refunds_over_50_need_a_person);
    let amounts = [2000, 6000, 200_000].into_iter().cycle().take(30).enumerate();
    let answers = at_once(amounts, |(n, amount)| rig.bot.propose(REFUND, refund_of(n, amount)));
    rig.crash();
    assert_eq!(tally(&answers).len(), 3, "some are executed, some pending and some denied");
    for answer in &answers {
        assert_eq!(rig.bot.show(&answer.id()).json, answer.json);
    }
    rig.owner.approve(&answers[1].id()).is(EXECUTED);
    rig.project.run(&["audit", "verify"]).ok();
}

#[test]
fn the_log_says_who_asked_who_decided_what_ran_and_what_the_target_showed() {
    let rig = Rig::start(refunds_over_50_need_a_person);
    let said = json!({ "actor": "customer-17", "source": "It arrived broken" });
    let id = rig.bot.propose_with(REFUND, refund(6000), said).id();
    let executed = rig.owner.approve(&id).is(EXECUTED);
    assert_eq!(rig.events(&id), ["proposed", "escalated", "voted", "granted", "spent", "executed"]);

    let log = rig.audit();
    let (first, last) = (rig.await_entry(&id, "proposed"), log.last().unwrap());
    assert_eq!(first["detail"]["params"], refund(6000));
    assert_eq!(first["detail"]["source"], "It arrived broken");
    for (field, expected) in [
        ("id", executed["audit_id"].clone()),
        ("agent", json!("bot")),
        ("actor", json!("customer-17")),
        ("approvers", json!(["owner"])),
        ("handler", executed["handler"].clone()),
        ("intent_hash", executed["intent_hash"].clone()),
    ] {
        assert!(last[field] == expected && !expected.is_null(), "{field} in {last}");
    }
    assert!(last["rules"].as_array().unwrap().contains(&json!("large")), "{last}");
    assert_eq!(last["detail"]["observed"], executed["observed"]);
}

#[test]
fn an_attempt_that_became_no_proposal_is_in_the_log_under_the_id_that_it_was_given() {
    let rig = Rig::start(refunds_over_50_need_a_person);
    rig.bot.propose(REFUND, refund(2000));
    for (reply, event) in [
        (rig.bot.propose("shell.exec", json!({})), "refused"),
        (rig.bot.propose(REFUND, refund(0)), "refused"),
        (rig.bot.post("/v1/proposals", "{"), "refused"),
        (rig.bot.post("/v1/proposals", " ".repeat(70_000)), "refused"),
        (rig.bot.propose(REFUND, refund(2000)), "duplicate"),
    ] {
        let entry = rig.audit().into_iter().find(|entry| entry["id"] == reply["audit_id"]).unwrap();
        assert_eq!((&entry["event"], &entry["agent"]), (&json!(event), &json!("bot")));
        assert!(event == "duplicate" || entry["code"] == reply["code"], "{entry}");
    }
}

#[test]
fn requests_without_a_key_are_counted_and_not_stored_one_by_one() {
    let mut rig = Rig::start(refunds_over_50_need_a_person);
    at_once(0..50, |n| {
        rig.server.agent(&format!("wga_{n}")).submit(REFUND, refund(1)).assert_status(401)
    });
    rig.server.stop();
    let entries = &rig.audit()[ENTRIES_OF_A_FIRST_START..];
    let counts = Vec::from_iter(entries.iter().map(|it| it["detail"]["count"].as_u64().unwrap()));
    assert!(counts.iter().sum::<u64>() == 50 && counts.len() < 25, "{counts:?}");
}

#[test]
fn a_change_to_the_log_is_named_by_its_first_bad_entry() {
    let mut rig = Rig::start(refunds_over_50_need_a_person);
    rig.owner.approve(&rig.pending(REFUND, refund(6000))).is(EXECUTED);
    rig.server.stop();
    // From the end backwards, so that each is the first.
    let first_bad =
        || rig.project.run(&["--json", "audit", "verify"]).exits(1).error()["first_bad"].take();
    rig.project.sql("DELETE FROM audit_blocks WHERE last_id = 9");
    assert_eq!(first_bad(), 9);
    for (old, new, expected) in [("voted", "denied", 6), (":6000", ":60", 4), ("owner", "other", 2)]
    {
        rig.project.edit_log(|text| text.replace(old, new));
        assert_eq!(first_bad(), expected);
    }
}

#[test]
fn nothing_is_sent_or_acknowledged_while_the_log_cannot_be_written() {
    let rig = Rig::start(refunds_over_50_need_a_person);
    rig.project.sql("ALTER TABLE audit_blocks RENAME TO mislaid");
    rig.bot.propose(REFUND, refund(2000)).is("503 store-unavailable");
    assert_eq!(rig.target.writes(), []);
    rig.project.sql("ALTER TABLE mislaid RENAME TO audit_blocks");
    rig.bot.propose(REFUND, refund(2000)).is(EXECUTED);
    assert_eq!(rig.target.refunds(), [2000]);
}

#[test]
fn an_outage_of_the_store_is_logged_with_its_end_and_not_at_every_try() {
    let rig = Rig::start(refunds_over_50_need_a_person);
    rig.project.sql("ALTER TABLE audit_blocks RENAME TO mislaid");
    for amount in 1..=20 {
        rig.bot.propose(REFUND, refund(amount)).is("503 store-unavailable");
    }
    for line in ["a transaction failed", "a request is refused"] {
        let logged = rig.server.log().matches(line).count();
        assert!((1..20).contains(&logged), "{line}: {logged}");
    }
    assert!(!rig.server.log().contains("the store is back"));
    rig.project.sql("ALTER TABLE mislaid RENAME TO audit_blocks");
    for amount in [21, 22] {
        rig.bot.propose(REFUND, refund(amount)).is(EXECUTED);
    }
    rig.server.await_log("the store is back");
    assert_eq!(rig.server.log().matches("the store is back").count(), 1);
}

#[test]
fn an_outcome_waits_for_a_store_that_is_away() {
    let rig = Rig::start(refunds_over_50_need_a_person);
    rig.target.on_next_write(Fault::HoldAfter);
    let id = rig.bot.submit(REFUND, refund(2000)).id();
    rig.target.await_held();
    rig.project.sql("ALTER TABLE audit_blocks RENAME TO mislaid");
    rig.target.release();
    rig.server.await_log("an outcome waits for the store");
    rig.project.sql("ALTER TABLE mislaid RENAME TO audit_blocks");
    outcome(&rig.bot, &id).is(EXECUTED);
}
