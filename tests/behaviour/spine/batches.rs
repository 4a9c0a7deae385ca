//! Several writes under one decision.

use super::rig::*;

const PENDING: &str = "202 pending needs-approval";
const PARTLY_DONE: &str = "unconfirmed partly-done";

fn step(action: &str, params: Value) -> Value {
    json!({ "action": action, "params": params })
}

fn record(name: &str, kind: &str, value: &str) -> Value {
    let name = format!("{name}.example.com");
    step(
        DNS,
        json!({ "zone": "example.com", "name": name, "type": kind, "value": value, "ttl": 300 }),
    )
}

fn sets(keys: &[&str]) -> Vec<Value> {
    keys.iter().map(|key| step(KV, kv(key, "1"))).collect()
}

fn refunds(amounts: &[u64]) -> Vec<Value> {
    amounts.iter().enumerate().map(|(n, amount)| step(REFUND, refund_of(n, *amount))).collect()
}

fn with_kv() -> Rig {
    Rig::start(|project, target| project.with_kv(target).done())
}

fn escalating_kv() -> Rig {
    Rig::start(|project, target| project.with_kv(target).escalate_all().done())
}

/// The state and code of each step.
fn steps(batch: &Reply) -> Vec<String> {
    let word = |step: &Value, field: &str| step[field].as_str().unwrap().to_owned();
    let all = batch["steps"].as_array().unwrap_or_else(|| panic!("no steps: {}", batch.text));
    all.iter().map(|step| format!("{} {}", word(step, "state"), word(step, "code"))).collect()
}

fn step_id(batch: &Reply, index: usize) -> String {
    batch["steps"][index]["proposal_id"].as_str().unwrap().into()
}

#[test]
fn allowed_steps_on_two_connections_run_in_order_each_under_its_own_grant() {
    let rig = Rig::start(|project, target| project.with_kv(target).with_refunds(target).done());
    let all = [step(KV, kv("b", "1")), step(REFUND, refund(100)), step(KV, kv("a", "1"))];
    let done = rig.bot.propose_batch(&all).is(EXECUTED);
    assert_eq!((&done["final"], &done["proposal_id"]), (&json!(true), &Value::Null));
    assert_eq!(rig.written(), ["/kv/b", "/v1/refunds", "/kv/a"]);

    let run = ["granted", "spent", "executed"];
    let entries = rig.audit().into_iter().filter(|it| run.contains(&it["event"].as_str().unwrap()));
    let seen = Vec::from_iter(entries.map(|it| json!([it["proposal_id"], it["event"]])));
    let expected = (0..3).flat_map(|n| run.map(|event| json!([step_id(&done, n), event])));
    assert_eq!(seen, Vec::from_iter(expected));
    assert_eq!(rig.bot.get(&done.path())["intent_hash"], done["intent_hash"]);
    rig.project.run(&["audit", "verify"]).ok();
}

#[test]
fn a_hundred_steps_are_taken_and_one_more_is_refused() {
    let rig = with_kv();
    let all = Vec::from_iter((0..=100).map(|n| step(KV, kv(&format!("key{n}"), "1"))));
    rig.bot.propose_batch(&all).assert_status(422).says("100");
    rig.bot.propose_batch(&[]).assert_status(422);
    let path = rig.bot.propose_batch(&all[..100]).path();
    rig.bot.await_end(&path).is(EXECUTED);
    assert_eq!(rig.written(), Vec::from_iter((0..100).map(|n| format!("/kv/key{n}"))));
}

#[test]
fn one_step_that_is_mistyped_unplannable_or_blocked_keeps_all_from_leaving() {
    let rig = Rig::start(|project, target| {
        let rule = r#"@id("never") forbid (principal, action == Action::"billing.refund.issue", resource)
                      when { context.params.amount == 666 };"#;
        project.with_refunds(target).with_home(target).policy(rule).done()
    });
    let after_one = |last| rig.bot.propose_batch(&[step(REFUND, refund_of(9, 100)), last]);
    let mistyped = after_one(step(REFUND, json!({ "charge": "ch_1", "amount": "much" })));
    assert!(mistyped.assert_status(422).text.contains("steps[1]"));
    after_one(step("shell.exec", json!({}))).is("403 denied unknown-action");
    after_one(step(STATE_GET, hall())).assert_status(422);
    after_one(step(REFUND, refund(900_000))).is("403 denied amount-too-large").says("Step 2");
    let blocked = after_one(step(REFUND, refund(666))).assert_state("denied").says("Step 2");
    assert_eq!(steps(&blocked)[0], "denied batch-ended");
    assert_eq!(rig.target.writes(), []);
}

#[test]
fn all_wait_if_one_escalates_and_each_rule_needs_its_own_quorum() {
    let mut rig = Rig::start(|project, target| {
        let rules = r#"
            @id("large") @escalate("Large") @approvers("finance") @quorum("2")
            forbid (principal, action, resource) when { context.params.amount == 6000 };
            @id("odd") @escalate("Odd") @approvers("legal")
            forbid (principal, action, resource) when { context.params.amount == 77 };"#;
        project.with_refunds(target).policy(rules).done()
    });
    let [ann, bob, lee] = [("ann", "finance"), ("bob", "finance"), ("lee", "legal")]
        .map(|(name, group)| rig.add_person(name, &[group]));
    let batch = rig.bot.propose_batch(&refunds(&[100, 6000, 77])).is(PENDING);
    let path = batch.path();

    // Neither a step's page nor its hash decides anything.
    for index in [0, 1] {
        ann.approve(&step_id(&batch, index)).assert_status(409).assert_code("in-batch");
    }
    let of_a_step = json!({ "intent_hash": ann.show(&step_id(&batch, 0))["intent_hash"] });
    ann.post(&format!("{path}/approve"), of_a_step).assert_status(409);

    for voter in [&ann, &ann, &lee] {
        voter.approve_at(&path).assert_state("pending");
    }
    assert_eq!(rig.target.writes(), []);
    bob.approve_at(&path).is(EXECUTED);
    assert_eq!(rig.target.writes().len(), 3);
}

#[test]
fn the_same_steps_in_another_order_have_another_hash() {
    let rig = escalating_kv();
    let one = rig.bot.propose_batch(&sets(&["a", "b"])).is(PENDING);
    rig.bot.delete(&one.path()).is("200 denied withdrawn");
    let other = rig.bot.propose_batch(&sets(&["b", "a"])).is(PENDING);
    let shown = json!({ "intent_hash": one["intent_hash"] });
    rig.owner.post(&format!("{}/approve", other.path()), shown).assert_status(409);

    let note = json!({ "note": "Not today" });
    rig.owner.post(&format!("{}/deny", other.path()), note).assert_state("denied");
    let denied = rig.bot.get(&other.path()).says("Not today");
    assert!(steps(&denied).iter().all(|step| step.starts_with("denied")), "{}", denied.text);
    assert_eq!(rig.target.writes(), []);
}

#[test]
fn limits_count_the_whole_batch() {
    let rig = Rig::start(|project, target| {
        project.with_kv(target).limit("few", "per = \"all\"\nmax = 3").done()
    });
    rig.bot.propose_batch(&sets(&["a", "b", "c", "d"])).is("403 denied limit-exceeded");
    assert_eq!(rig.target.writes(), []);

    // What a running batch has yet to send is not free for others.
    rig.target.on_next_write(Fault::HoldBefore);
    let path = rig.bot.submit_batch(&sets(&["a", "b", "c"])).path();
    rig.target.await_held();
    rig.bot.propose(KV, kv("e", "1")).is("403 denied limit-exceeded");
    rig.target.release();
    rig.bot.await_end(&path).is(EXECUTED);
}

#[test]
fn steps_that_never_left_use_nothing_of_a_limit() {
    let rig = Rig::start(|project, target| {
        project.with_refunds(target).limit("few", "per = \"all\"\nmax = 3").done()
    });
    rig.target.on_next_write(Fault::StatusBefore(400));
    rig.bot.propose_batch(&refunds(&[1, 2, 3])).assert_status(424);
    rig.bot.propose_batch(&refunds(&[4, 5])).is(EXECUTED);
}

#[test]
fn drift_in_the_last_step_is_found_before_the_first_is_sent() {
    let rig = Rig::start(|project, target| project.with_dns(target).escalate_all().done());
    let all = [record("a", "A", "192.0.2.1"), record("b", "A", "192.0.2.2")];
    let path = rig.bot.propose_batch(&all).is(PENDING).path();
    rig.target.set_record("b.example.com", "A", "198.51.100.1");
    let denied = rig.owner.approve_at(&path).is("200 denied drift").says("Step 2");
    assert_eq!(steps(&denied), ["denied batch-ended", "denied drift"]);
    assert_eq!(rig.target.writes(), []);
}

#[test]
fn steps_on_one_target_work_or_are_refused_before_a_person_is_asked() {
    let rig = Rig::start(|project, target| {
        project.with_dns(target).with_refunds(target).escalate_all().done()
    });
    let one_name = [record("shop", "A", "192.0.2.9"), record("shop", "TXT", "v=spf1 -all")];
    let path = rig.bot.propose_batch(&one_name).is(PENDING).path();
    rig.owner.approve_at(&path).is(EXECUTED);

    let twice = [record("www", "A", "192.0.2.1"), record("www", "A", "192.0.2.2")];
    let alias = [record("www", "A", "192.0.2.1"), record("www", "CNAME", "shop.example.com.")];
    let one_charge = [step(REFUND, refund(60_000)), step(REFUND, refund(60_001))];
    for overlapping in [twice, alias, one_charge] {
        rig.bot.propose_batch(&overlapping).is("403 denied steps-overlap");
    }
    assert_eq!(rig.target.writes().len(), 2);
}

#[test]
fn the_first_step_that_does_not_succeed_ends_the_batch_and_the_answer_says_which_happened() {
    let rig = Rig::start(|project, target| project.with_refunds(target).done());
    rig.target.on_next_write(Fault::HoldAfter).on_next_write(Fault::StatusBefore(400));
    let path = rig.bot.submit_batch(&refunds(&[1, 2, 3, 4])).path();
    rig.target.await_held();
    rig.bot.get(&path).is("200 running running").says("On its way: step 1");
    rig.target.release();

    let ended = rig.bot.await_end(&path).is(&format!("200 {PARTLY_DONE}")).says("no transaction");
    assert_eq!(ended["final"], true);
    ended
        .says("Done and confirmed: step 1.")
        .says("Sent, and changed nothing: step 2.")
        .says("Never sent: steps 3, 4.");
    assert_eq!(rig.target.refunds(), [1]);
}

#[test]
fn a_pause_in_the_middle_stops_the_rest() {
    let rig = with_kv();
    rig.target.on_next_write(Fault::HoldAfter);
    let path = rig.bot.submit_batch(&sets(&["a", "b", "c"])).path();
    rig.target.await_held();
    rig.owner.post("/v1/pause", "{}").assert_status(200);
    rig.target.release();
    let ended = rig.bot.await_end(&path);
    assert_eq!(steps(&ended), ["executed executed", "denied paused", "denied batch-ended"]);
    assert_eq!(rig.written(), ["/kv/a"]);
}

#[test]
fn after_a_crash_in_a_step_the_rest_never_leave_even_once_that_step_is_found_done() {
    let mut rig = Rig::start(|project, target| {
        project.with_refunds(target).set("timing", "lease", "2s").done()
    });
    rig.target.set_refund_status("pending").on_next_write(Fault::HoldAfter);
    let batch = rig.bot.submit_batch(&refunds(&[1, 2, 3]));
    rig.target.await_held();
    rig.crash();
    rig.target.release();
    let ended = rig.bot.await_end(&batch.path()).assert_state("unconfirmed");
    assert_eq!(steps(&ended)[1..], ["denied batch-ended"; 2]);
    ended.says("May have happened: step 1.");

    rig.owner.resolve(&step_id(&batch, 0), true).assert_status(200);
    rig.bot.propose(REFUND, refund(9));
    assert_eq!(steps(&rig.bot.get(&batch.path()))[1..], ["denied batch-ended"; 2]);
    assert_eq!(rig.target.refunds(), [1, 9]);
}

#[test]
fn a_pending_batch_outlasts_a_crash_and_runs_under_split_roles() {
    let mut rig = escalating_kv();
    let path = rig.bot.propose_batch(&sets(&["a", "b"])).is(PENDING).path();
    rig.server.kill();
    rig.serve_again(&["--role", "gate"]);
    let _executor = rig.executor();
    rig.owner.approve_at(&path).is(EXECUTED);
    assert_eq!(rig.written(), ["/kv/a", "/kv/b"]);
}

#[test]
fn a_repeated_batch_is_the_same_batch_and_no_step_repeats_an_earlier_write() {
    let mut rig = Rig::start(|project, target| project.with_refunds(target).done());
    let keyed =
        |amounts| json!({ "steps": refunds(amounts), "reason": "r", "idempotency_key": "k" });
    let replies = at_once(0..6, |_| rig.bot.post("/v1/batches?wait=45", keyed(&[1, 2])));
    assert!(replies.iter().all(|reply| reply.path() == replies[0].path()));
    rig.bot.post("/v1/batches", keyed(&[1, 3])).assert_status(409);
    rig.bot.post("/v1/batches", keyed(&[1])).assert_status(409);

    let unkeyed = rig.bot.propose_batch(&refunds(&[4, 5])).is(EXECUTED).path();
    assert_eq!(rig.bot.propose_batch(&refunds(&[4, 5])).path(), unkeyed);
    rig.bot.propose_batch(&refunds(&[6, 5])).assert_status(409).assert_code("step-repeated");
    assert_eq!(rig.target.writes().len(), 4);
    rig.add_agent("other").get(&unkeyed).assert_status(404);
}

#[test]
fn a_batch_that_nobody_decides_expires_whole() {
    let rig = Rig::start(|project, target| {
        project.with_kv(target).escalate_all().set("timing", "pending", "1s").done()
    });
    let path = rig.bot.propose_batch(&sets(&["a", "b"])).path();
    let ended = rig.bot.await_end(&path).assert_state("denied");
    assert_eq!(ended["final"], true);
    assert_eq!(rig.target.writes(), []);
}

#[test]
fn a_batch_whose_last_step_has_happened_by_a_persons_word_is_not_partly_done() {
    let rig = Rig::start(|project, target| project.with_refunds(target).done());
    rig.target.on_next_write(Fault::StatusAfter(200)).on_next_write(Fault::StatusBefore(500));
    let batch = rig.bot.submit_batch(&refunds(&[1, 2]));
    let last = batch["steps"][1]["proposal_id"].as_str().unwrap();
    rig.bot.await_state(last, "unconfirmed");
    rig.owner.resolve(last, true).assert_status(200);
    rig.bot.get(&batch.path()).is("200 unconfirmed resolved-happened").says("No step is left");
    let shown = rig.server.run(&rig.owner_key, &["show", batch["batch_id"].as_str().unwrap()]);
    let (first, second) = shown.stdout.split_once("\nStep 2").unwrap();
    assert!(!first.contains("\nResolved") && second.contains("\nResolved"), "{shown}");
}

#[test]
fn show_names_the_rules_of_each_step() {
    let rule = r#"@id("large") @escalate("Large") forbid (principal, action, resource) when { context.params.amount > 100 };"#;
    let rig = Rig::start(|project, target| project.with_refunds(target).policy(rule).done());
    let batch = rig.bot.propose_batch(&refunds(&[1, 200])).is(PENDING);
    let shown = rig.server.run(&rig.owner_key, &["show", batch["batch_id"].as_str().unwrap()]);
    let rules = shown.stdout.lines().filter(|line| line.starts_with("Rules"));
    assert_eq!(Vec::from_iter(rules.map(|line| line.contains("large"))), [false, true], "{shown}");
}

#[test]
fn steps_are_proposed_over_mcp_and_by_the_command_and_decided_by_the_command() {
    let rig = escalating_kv();
    let asked = json!({ "steps": sets(&["a", "b"]), "reason": "Both" });
    let told = &rig.bot.call_tool("propose_action", asked)["structuredContent"];
    assert_eq!((&told["state"], told["steps"].as_array().unwrap().len()), (&json!("pending"), 2));
    let (id, hash) = (told["batch_id"].as_str().unwrap(), told["intent_hash"].as_str().unwrap());

    let person = |arguments: &[&str]| rig.server.run(&rig.owner_key, arguments);
    person(&["show", id]).prints("/kv/b");
    person(&["approve", id, "--intent-hash", hash, "--yes"]).ok();
    assert_eq!(rig.written(), ["/kv/a", "/kv/b"]);

    let steps = json!(sets(&["c", "d"])).to_string();
    let propose = ["propose", "--steps", &steps, "--reason", "Both", "--json"];
    assert_eq!(rig.server.run(&rig.bot_key, &propose).json()["state"], "pending");
}
