//! What waits for a person: approval, denial, quorum, withdrawal and expiry.

use super::rig::*;

fn asking(project: &Project, target: &Target) -> Arranged {
    project.with_refunds(target).escalate_all().done()
}

fn approve_hash(api: &Api, id: &str, hash: &Value) -> Reply {
    api.post(&format!("/v1/proposals/{id}/approve?wait=45"), json!({ "intent_hash": hash }))
}

#[test]
fn an_approval_holds_only_for_the_intent_that_was_shown() {
    let rig = Rig::start(asking);
    let [small, large] = [6000, 60_000].map(|amount| rig.bot.propose(REFUND, refund(amount)));
    assert_eq!((&small["final"], &small["observed"]), (&json!(false), &Value::Null));
    approve_hash(&rig.owner, &large.id(), &small["intent_hash"]).is("409 intent-changed");
    rig.owner.post(&format!("/v1/proposals/{}/approve", large.id()), "{}").assert_status(422);
    approve_hash(&rig.owner, &small.id(), &small["intent_hash"]).is(EXECUTED);
    rig.bot.show(&large.id()).assert_state("pending");
    assert_eq!(rig.target.refunds(), [6000]);
}

#[test]
fn an_agent_that_waits_hears_of_the_decision() {
    let rig = Rig::start(asking);
    let id = rig.pending(REFUND, refund(6000));
    let replies = at_once([true, false], |is_agent| match is_agent {
        true => rig.bot.get(&format!("/v1/proposals/{id}?wait=50")),
        false => rig.owner.approve(&id),
    });
    assert_eq!(tally(&replies), [format!("2 x {EXECUTED}")]);
}

#[test]
fn a_denial_or_a_withdrawal_is_final() {
    let rig = Rig::start(asking);
    let [denied, withdrawn] = [6000, 7000].map(|amount| rig.pending(REFUND, refund(amount)));
    rig.owner.deny(&denied, "Ask for a photo").is("200 denied denied-by-person");
    rig.bot.show(&denied).says("Ask for a photo");
    for _ in 0..2 {
        rig.bot.delete(&format!("/v1/proposals/{withdrawn}")).is("200 denied withdrawn");
    }
    rig.bot.delete(&format!("/v1/proposals/{denied}")).is("409 not-pending");
    for id in [denied, withdrawn] {
        rig.owner.approve(&id).is("409 not-pending");
    }
    assert_eq!(rig.target.writes(), []);
}

#[test]
fn a_proposal_that_nobody_decides_expires() {
    let rig =
        Rig::start(|project, target| asking(project.set("timing", "pending", "300ms"), target));
    let id = rig.bot.submit(REFUND, refund(6000)).id();
    rig.bot.await_state(&id, "denied").assert_code("expired");
    rig.owner.approve(&id).is("409 not-pending");
    assert_eq!(rig.target.writes(), []);
}

#[test]
fn each_rule_needs_its_own_quorum_from_its_own_group() {
    let mut rig = Rig::start(|project, target| {
        let rules = r#"@id("money") @escalate("Money") @approvers("finance") @quorum("2") forbid (principal, action, resource);
                       @id("law") @escalate("Law") @approvers("legal") forbid (principal, action, resource);"#;
        project.with_refunds(target).policy(rules).done()
    });
    let [first, second, third] =
        ["first", "second", "third"].map(|name| rig.add_person(name, &["finance"]));
    let lawyer = rig.add_person("lawyer", &["legal"]);
    let id = rig.pending(REFUND, refund(6000));
    approve_hash(&rig.owner, &id, &rig.bot.show(&id)["intent_hash"]).is("404 not-found");
    for person in [&first, &first, &lawyer] {
        person.approve(&id).assert_state("pending");
    }
    // The vote of someone who has since been removed no longer counts.
    rig.project.run(&["person", "remove", "first"]).ok();
    rig.reload();
    second.approve(&id).assert_state("pending");
    assert_eq!(rig.target.writes(), []);
    third.approve(&id).is(EXECUTED);
    assert_eq!(rig.await_entry(&id, "executed")["approvers"], json!(["lawyer", "second", "third"]));
}

#[test]
fn a_terminal_shows_what_would_hide_and_leaves_other_scripts_readable() {
    let rig = Rig::start(|project, target| project.with_kv(target).escalate_all().done());
    let hidden = "\u{202e}\u{200b}\u{e0041}\u{1b}[2J";
    let said =
        json!({ "source": format!("שלום مرحبا 👍\nsecond line {hidden}"), "reason": hidden });
    let id = rig.bot.propose_with(KV, kv("a", &format!("one\ntwo{hidden}")), said).id();
    let shown = rig.server.run(&rig.owner_key, &["show", &id]).ok().prints("שלום مرحبا 👍\n");
    let shown = shown.prints(r"\u{202e}\u{200b}\u{e0041}\u{1b}[2J").prints(r"one\ntwo");
    let listed = rig.server.run(&rig.owner_key, &["proposals"]).ok();
    for text in [shown.stdout, listed.stdout, rig.server.log()] {
        assert!(!text.contains(['\u{202e}', '\u{200b}', '\u{e0041}', '\u{1b}']), "{text:?}");
    }
}

#[test]
fn the_commands_exit_with_the_state_of_their_proposal() {
    let rig = Rig::start(|project, target| {
        let rule = r#"@id("large") @escalate("Large") forbid (principal, action, resource)
                      when { context.params.amount > 5000 };"#;
        project.with_refunds(target).policy(rule).done()
    });
    let propose = |amount: &str| {
        let arguments = ["propose", REFUND, "charge=ch_1", amount, "--reason", "A test", "--json"];
        rig.server.run(&rig.bot_key, &arguments)
    };
    propose("amount=100").exits(0);
    propose("amount=lots").exits(2);
    propose("amount=200000").exits(3);
    rig.target.on_next_write(Fault::StatusBefore(402));
    propose("amount=200").exits(4);
    let pending = propose("amount=6000").exits(6).json();
    rig.server.run(&rig.bot_key, &["approve", pending["proposal_id"].as_str().unwrap()]).exits(8);
    rig.server.run(&rig.owner_key, &["approve", pending["proposal_id"].as_str().unwrap()]).exits(0);
    assert_eq!(rig.target.refunds(), [100, 6000]);
}
