//! Taking a write back.

use super::rig::*;

const PENDING: &str = "202 pending needs-approval";
const WWW: &str = "www.example.com";
const OLD: &str = "192.0.2.1";
const NEW: &str = "192.0.2.2";

fn with_dns(arrange: impl FnOnce(&Project) -> &Project) -> Rig {
    let rig = Rig::start(|project, target| arrange(project.with_dns(target)).done());
    rig.target.set_record(WWW, "A", OLD);
    rig
}

fn change(rig: &Rig) -> String {
    rig.bot.propose(DNS, dns_record(NEW)).is(EXECUTED).path()
}

fn address(rig: &Rig) -> String {
    rig.target.record(WWW, "A").unwrap()
}

#[test]
fn an_agent_may_only_ask_and_the_undo_is_a_linked_proposal_with_its_own_grant() {
    let mut rig = with_dns(|project| project);
    let first = change(&rig);
    rig.add_agent("other").undo(&first).assert_status(404);
    let undo = rig.bot.undo(&first).is(PENDING);
    assert_eq!(rig.bot.undo(&first).path(), undo.path());
    assert_eq!(address(&rig), NEW);

    let done = rig.owner.approve_at(&undo.path()).is(EXECUTED);
    assert!(first.ends_with(done["undoes"].as_str().unwrap()), "{}", done.text);
    assert_eq!(address(&rig), OLD);
    assert!(rig.events(&undo.id()).ends_with(&["granted", "spent", "executed"].map(Into::into)));

    rig.bot.undo(&first).is("409 cannot-undo").says(&undo.id());
    assert_eq!(rig.owner.get(&first)["undone_by"], undo.id());

    // The same change is no repeat of the one that was undone.
    change(&rig);
    assert_eq!(address(&rig), NEW);
}

#[test]
fn it_needs_the_groups_and_quorum_of_the_first_even_where_policy_now_allows_it() {
    let rule = r#"@id("two") @escalate("Two") @approvers("ops") @quorum("2")
                  forbid (principal, action, resource) when { context.params.value == "192.0.2.2" };"#;
    let mut rig =
        with_dns(|project| project.policy(rule).config("[access]\nauditors = [\"audit\"]"));
    let auditor = rig.add_person("auditor", &["audit"]);
    let [ann, bob] = ["ann", "bob"].map(|name| rig.add_person(name, &["ops"]));
    let first = rig.bot.propose(DNS, dns_record(NEW)).path();
    rig.bot.undo(&first).assert_status(409).assert_code("cannot-undo");
    ann.approve_at(&first);
    bob.approve_at(&first).is(EXECUTED);

    auditor.undo(&first).is("403 not-an-approver");
    // Asking for it is no vote.
    let undo = ann.undo(&first).assert_state("pending").path();
    auditor.approve_at(&undo).is("403 not-an-approver");
    bob.approve_at(&undo).assert_state("pending");
    ann.approve_at(&undo).is(EXECUTED);
    assert_eq!(address(&rig), OLD);
}

#[test]
fn it_is_refused_if_the_target_has_changed_before_it_is_asked_for_or_approved() {
    let rig = with_dns(|project| project);
    let first = change(&rig);
    let undo = rig.bot.undo(&first).is(PENDING).path();
    rig.target.set_record(WWW, "A", "198.51.100.7");
    rig.owner.approve_at(&undo).assert_state("denied");
    rig.bot.undo(&first).is("403 denied changed-since").says("198.51.100.7");
    assert_eq!(rig.target.writes().len(), 1);
}

#[test]
fn it_passes_todays_policy_limits_and_pauses() {
    let mut rig = with_dns(|project| project.limit("few", "per = \"all\"\nmax = 1"));
    let first = change(&rig);
    rig.bot.undo(&first).is("403 denied limit-exceeded");

    rig.project.edit_config("max = 1", "max = 9").policy(
        r#"@id("retired") forbid (principal, action, resource) when { context.params.value == "192.0.2.1" };"#,
    );
    rig.reload();
    rig.owner.undo(&first).assert_state("denied").says("retired");
    rig.owner.post("/v1/pause", "{}").assert_status(200);
    rig.owner.undo(&first).is("200 denied paused");
    assert_eq!(address(&rig), NEW);
}

#[test]
fn an_undo_that_ended_early_is_finished_by_the_next_and_a_retry_gets_the_one_that_it_made() {
    let rig = with_dns(|project| project);
    rig.target.set_record("shop.example.com", "A", OLD);
    let steps = [WWW, "shop.example.com"].map(
        |name| json!({ "action": DNS, "params": with(dns_record(NEW), json!({ "name": name })) }),
    );
    let done = rig.bot.propose_batch(&steps).is(EXECUTED).path();
    let keyed =
        |key| rig.bot.post(&format!("{done}/undo?wait=45"), json!({ "idempotency_key": key }));
    rig.target.on_next_write(Fault::StatusAfter(204)).on_next_write(Fault::StatusBefore(422));
    let partial = rig.owner.approve_at(&keyed("one").path()).is("200 unconfirmed partly-done");
    assert_eq!(keyed("one").path(), partial.path());

    let rest = rig.owner.approve_at(&keyed("two ").path()).is(EXECUTED);
    assert_eq!((rest["steps"].as_array().unwrap().len(), &*address(&rig)), (1, OLD));
    // A space belongs to the key, as it does for any proposal.
    assert_eq!(keyed("two ").path(), rest.path());
    keyed("three").is("409 cannot-undo").says("undone already");
}

#[test]
fn its_agent_is_told_that_a_write_was_undone_wherever_it_asks() {
    let rig = with_dns(|project| project);
    let asked = json!({ "action": DNS, "params": dns_record(NEW), "reason": "Move", "idempotency_key": "k" });
    let first = rig.bot.post("/v1/proposals?wait=10", asked.clone()).is(EXECUTED);
    let undo = rig.owner.approve_at(&rig.owner.undo(&first.path()).path()).is(EXECUTED).id();
    for told in [rig.bot.show(&first.id()), rig.bot.post("/v1/proposals", asked.clone())] {
        assert_eq!(told.says("has undone it since")["undone_by"], undo);
    }
    assert_eq!(rig.bot.get("/v1/proposals")["proposals"][1]["undone_by"], undo);
    let checked = ("check_proposal", json!({ "proposal_id": first.id() }));
    for (tool, arguments) in [checked, ("propose_action", asked)] {
        let told = rig.bot.call_tool(tool, arguments)["content"][0]["text"].to_string();
        assert!(told.contains("UNDONE SINCE"), "{told}");
    }
}

#[test]
fn show_calls_a_write_undoable_only_once_it_is_executed() {
    let rig = with_dns(Project::escalate_all);
    let id = rig.pending(DNS, dns_record(NEW));
    rig.server.run(&rig.owner_key, &["show", &id]).prints("Once it is executed, it can be undone");
    rig.owner.approve(&id).is(EXECUTED);
    rig.server.run(&rig.owner_key, &["show", &id]).prints("It can be undone");
}

#[test]
fn a_refund_cannot_be_undone_and_a_creation_only_by_an_action_that_removes() {
    let rig = Rig::start(|project, target| project.with_dns(target).with_refunds(target).done());
    let refunded = rig.bot.propose(REFUND, refund(100)).is(EXECUTED).path();
    rig.owner.undo(&refunded).is("409 cannot-undo");
    rig.owner.undo(&change(&rig)).is("409 cannot-undo").says("powerdns-remove");
    assert_eq!(rig.target.writes().len(), 2);
}

#[test]
fn a_batch_is_undone_in_reverse_behind_its_guard_and_by_the_command() {
    let rig = Rig::start(|project, target| project.with_home(target).with_dns(target).done());
    rig.target.set_record(WWW, "A", OLD).set_cover_step(100);
    let all = [
        (DNS, dns_record(NEW)),
        (COVER_SET, json!({ "room": "hall", "position": 50 })),
        (LIGHT_SET, light(true)),
    ];
    let all = all.map(|(action, params)| json!({ "action": action, "params": params }));
    let done = rig.bot.propose_batch(&all).is(EXECUTED);

    rig.target.set_guard("off", Some(OWNER));
    rig.owner.approve_at(&rig.bot.undo(&done.path()).path()).is("200 denied guard-off");
    rig.target.set_guard("on", Some(OWNER));

    let id = done["batch_id"].as_str().unwrap();
    let asked = rig.server.run(&rig.owner_key, &["undo", id, "--json"]).json();
    let undo = format!("/v1/batches/{}", asked["batch_id"].as_str().unwrap());
    rig.owner.approve_at(&undo).is(EXECUTED);
    rig.bot.get(&done.path()).says("Undone since: steps 1 to 3.");
    assert!(rig.owner.get(&format!("/batches/{id}")).text.contains("Undone since: steps 1 to 3."));
    let told = rig.bot.call_tool("check_proposal", json!({ "proposal_id": id }));
    assert!(told["structuredContent"]["steps"][0]["undone_by"].is_string(), "{told}");
    let reversed = Vec::from_iter(rig.written().into_iter().skip(3));
    let ends = Vec::from_iter(reversed.iter().filter_map(|path| path.rsplit('/').next()));
    assert_eq!(ends, ["turn_off", "set_cover_position", "example.com."]);
    assert_eq!((rig.target.light_is_on(), rig.target.cover_position()), (false, 0));
    assert_eq!(address(&rig), OLD);
}
