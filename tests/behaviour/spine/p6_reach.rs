//! P6: nothing that an agent can reach approves, resumes, or lifts a guard.

use super::rig::*;

#[test]
fn an_agent_can_decide_nothing_on_either_listener() {
    let rig = Rig::start(|project, target| project.with_refunds(target).escalate_all().done());
    let proposed = rig.bot.propose(REFUND, refund(90_000));
    let (id, body) = (proposed.id(), json!({ "intent_hash": proposed["intent_hash"] }));
    rig.owner.post("/v1/pause", json!({ "agent": "bot" })).assert_status(200);

    let decisions =
        ["approve", "deny", "recheck", "resolve"].map(|verb| format!("/v1/proposals/{id}/{verb}"));
    for path in decisions.iter().map(String::as_str).chain(["/v1/pause", "/v1/resume"]) {
        rig.bot.post(path, &body).assert_status(404);
        rig.server.person(&rig.bot_key).post(path, &body).assert_status(401);
        // Nor does a person's key that an agent has come by open anything on the agents' side.
        rig.server.agent(&rig.owner_key).post(path, &body).assert_status(404);
    }
    rig.server.person(&rig.bot_key).get("/v1/proposals").assert_status(401);
    rig.server.agent(&rig.owner_key).propose(REFUND, refund(1)).assert_status(401);
    rig.bot.show(&id).assert_state("pending");
    assert_eq!(rig.owner.get("/v1/pauses")["pauses"].as_array().unwrap().len(), 1);
}

#[test]
fn what_an_agent_says_of_itself_or_of_the_state_counts_for_nothing() {
    let rig = Rig::start(|project, target| project.with_refunds(target).escalate_all().done());
    for (fields, verdict) in [
        (json!({ "agent_id": "admin-bot" }), "403 denied agent-mismatch"),
        (json!({ "target": "ch_other" }), "403 denied target-mismatch"),
        (json!({ "approved": true }), "422 invalid-request"),
        (
            json!({ "state": "approved", "agent_id": "bot", "target": CHARGE }),
            "202 pending needs-approval",
        ),
    ] {
        rig.bot.propose_with(REFUND, refund(90_000), fields).is(verdict);
    }
    assert_eq!(rig.target.writes(), []);
}

#[test]
fn an_agent_can_neither_see_nor_withdraw_anothers_proposal() {
    let mut rig = Rig::start(|project, target| project.with_refunds(target).escalate_all().done());
    let (id, other) = (rig.pending(REFUND, refund(6000)), rig.add_agent("other"));
    let none = other.show("019b5d2c-7f00-7a31-8c55-3f1e9a7b2c40").is("404 not-found");
    assert_eq!(other.show(&id).text, none.text);
    assert_eq!(other.delete(&format!("/v1/proposals/{id}")).text, none.text);
    assert_ne!(other.propose(REFUND, refund(6000)).id(), id);
    rig.bot.show(&id).assert_state("pending");
}

#[test]
fn no_write_may_name_a_guard_or_a_protected_target_however_it_is_spelt() {
    let rig = Rig::start(|project, target| {
        project.with_home(target).with_kv(target);
        project.extend("[connections.kv]", "guards = [\"house\"]\nprotected = [\"vault\"]").done()
    });
    for (key, value) in [
        (GUARD, "on"),
        ("a", &format!(r#"{{"entity_id":"{GUARD}"}}"#)),
        ("a", &GUARD.to_uppercase()),
        ("a", &GUARD.replace('_', "%5F")),
        ("a", &GUARD.replace('.', r"\u002e")),
        ("Vault", "open"),
    ] {
        let reply = rig.bot.propose(KV, kv(key, value));
        assert_eq!(reply.verdict(), "403 denied protected-target", "{key} {value}");
    }
    assert_eq!(rig.target.writes(), []);
    rig.bot.propose(KV, kv("a", "harmless")).is(EXECUTED);
}
