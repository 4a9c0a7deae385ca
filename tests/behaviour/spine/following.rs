//! An agent's list of its own proposals, and the stream of their changes.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader},
    process::Stdio,
    thread,
};

use reqwest::Method;

use super::{rig::*, shapes::in_each_shape};

/// Refunds above $50 need a person.
fn refunds(project: &Project, target: &Target) -> Arranged {
    let large = r#"@id("large") @escalate("It is large") forbid (principal, action, resource)
                   when { context.params.amount > 5000 };"#;
    project.with_refunds(target).policy(large).done()
}

fn ids(list: &Value) -> Vec<&str> {
    let proposals = list["proposals"].as_array().unwrap_or_else(|| panic!("{list}"));
    proposals.iter().map(|each| each["proposal_id"].as_str().unwrap()).collect()
}

/// Expects an entry to have the single answer, and beside it only what the agent sent and two times.
#[track_caller]
fn assert_is_answer(entry: &Value, agent: &Api) {
    let mut rest = entry.as_object().unwrap().clone();
    for field in ["action", "params", "idempotency_key", "session", "created_at", "updated_at"] {
        assert!(rest.remove(field).is_some(), "no {field} in {entry}");
    }
    assert_eq!(json!(rest), agent.show(entry["proposal_id"].as_str().unwrap()).json);
}

#[test]
fn an_agent_lists_its_own_by_state_and_in_pages() {
    let rig = Rig::start(refunds);
    let made = [100, 6000, 200, 7000, 8000].map(|amount| {
        let labels = json!({ "idempotency_key": format!("k{amount}"), "session": "chat" });
        rig.bot.propose_with(REFUND, refund_of(amount as usize, amount), labels).id()
    });
    rig.owner.deny(&made[4], "No");
    let newest_first: Vec<_> = made.iter().rev().collect();
    let all = rig.bot.get("/v1/proposals").assert_status(200);
    assert_eq!(ids(&all.json), newest_first);
    all["proposals"].as_array().unwrap().iter().for_each(|each| assert_is_answer(each, &rig.bot));
    let first = &all["proposals"][4];
    assert_eq!(
        json!([
            first["action"],
            first["params"]["amount"],
            first["idempotency_key"],
            first["session"]
        ]),
        json!([REFUND, 100, "k100", "chat"])
    );
    assert_eq!(ids(&rig.bot.get("/v1/proposals?state=pending").json), [&made[3], &made[1]]);

    let (mut pages, mut before) = (Vec::new(), Some(String::new()));
    while let Some(from) = before {
        let page = rig.bot.get(&format!("/v1/proposals?limit=2{from}"));
        before = page["next"].as_str().map(|next| format!("&before={next}"));
        pages.push(page.json);
    }
    assert_eq!((pages.len(), pages.iter().flat_map(ids).collect()), (3, ids(&all.json)));
    for (query, verdict) in [
        ("proposals?limit=201", "422 invalid-limit"),
        ("proposals?state=done", "400 bad-query"),
        ("proposals?agent=other", "400 bad-query"),
        ("changes?after=yesterday", "422 invalid-cursor"),
        ("changes?after=9000000000000000000", "422 invalid-cursor"),
    ] {
        rig.bot.get(&format!("/v1/{query}")).is(verdict);
    }
}

#[test]
fn a_stream_tells_of_each_new_proposal_decision_and_outcome() {
    in_each_shape(refunds, |rig| {
        rig.bot.propose(REFUND, refund(100)).is(EXECUTED);
        let mut changes = rig.bot.follow("");
        let id = rig.pending(REFUND, refund(6000));
        assert_eq!(changes.expect("proposal")["proposal_id"], id, "it begins with the next change");
        let mut changes = rig.bot.follow("");
        rig.target.on_next_write(Fault::HoldBefore);
        rig.vote(&id);
        changes.until(&id, "running");
        rig.target.await_held();
        rig.target.release();
        assert_is_answer(&changes.until(&id, "executed"), &rig.bot);

        let id = rig.pending(REFUND, refund(7000));
        changes.until(&id, "pending");
        rig.owner.deny(&id, "No.\n\nevent: proposal\ndata: {}");
        let denied = changes.expect("proposal");
        assert_eq!(denied["code"], "denied-by-person");
        assert_is_answer(&denied, &rig.bot);
    });
}

#[test]
fn a_stream_resumes_after_a_stop_a_kill_and_a_restore() {
    let mut rig = Rig::start(refunds);
    let [early, late] = [6000, 7000].map(|amount| rig.pending(REFUND, refund(amount)));
    rig.project.run(&["backup", "copy.db"]).ok();
    let listed = rig.bot.get("/v1/proposals")["cursor"].as_str().unwrap().to_owned();
    rig.owner.deny(&early, "No");
    let mut changes = rig.bot.follow(&listed);
    assert_eq!(changes.expect("proposal")["proposal_id"], early);
    rig.server.stop();
    assert_eq!(changes.expect("end")["code"], "stopping");
    assert_eq!(changes.event(), None);

    rig.serve_again(&[]);
    rig.owner.approve(&late).assert_state("executed");
    rig.crash();
    // As a browser connects again: with its first URL, and the last id in the header.
    let again = rig.bot.request(Method::GET, &format!("/v1/changes?after={listed}"));
    let mut changes = Changes::open(again.header("last-event-id", &changes.cursor));
    let missed = changes.expect("proposal");
    assert_eq!(json!([missed["proposal_id"], missed["state"]]), json!([late, "executed"]));

    // The restored store has never had this cursor, and its two proposals are pending again.
    rig.server.stop();
    rig.project.run(&["restore", "--replace", "copy.db"]).ok();
    rig.serve_again(&[]);
    let mut changes = rig.bot.follow(&changes.cursor);
    changes.until(&early, "pending");
    changes.until(&late, "pending");
}

#[test]
fn a_reader_that_hops_between_gates_misses_no_outcome_of_a_busy_agent() {
    const PROPOSALS: usize = 60;
    let rig = Rig::gate(refunds);
    let (second, _executor) = (rig.project.serve_with(&["--role", "gate"]), rig.executor());
    let gates = [rig.bot.clone(), second.agent(&rig.bot_key)];
    let mut cursor = gates[0].follow("").cursor;
    let mut outcomes = BTreeMap::new();
    thread::scope(|scope| {
        for writer in 0..4 {
            let gate = &gates[writer % 2];
            scope.spawn(move || {
                for charge in (writer..PROPOSALS).step_by(4) {
                    gate.propose(REFUND, refund_of(charge, 100)).is(EXECUTED);
                }
            });
        }
        for gate in gates.iter().cycle() {
            let mut changes = gate.follow(&cursor);
            for _ in 0..3 {
                let proposal = changes.expect("proposal");
                if proposal["state"] == "executed" {
                    *outcomes.entry(proposal["params"]["charge"].to_string()).or_insert(0) += 1;
                }
                if outcomes.len() == PROPOSALS {
                    return;
                }
            }
            cursor = changes.cursor;
        }
    });
    assert!(outcomes.values().all(|times| *times == 1), "{outcomes:?}");
}

#[test]
fn a_list_and_a_stream_show_only_the_agents_own_whatever_the_columns_say() {
    let mut rig = Rig::start(refunds);
    let other = rig.add_agent("other");
    let theirs = other.propose(REFUND, refund(6000)).id();
    let [edited, honest] = [7000, 8000].map(|amount| rig.pending(REFUND, refund(amount)));
    assert_eq!(ids(&rig.bot.get("/v1/proposals").json), [&honest, &edited]);
    assert_eq!(ids(&other.get("/v1/proposals").json), [&theirs]);

    rig.project.unpack_proposals();
    rig.project.sql(&format!(
        "UPDATE proposals SET agent = 'bot' WHERE id = '{theirs}';
         UPDATE proposals SET status = replace(status, 'pending', 'approved') WHERE id = '{edited}';
         UPDATE proposals SET state = 'executed' WHERE id = '{honest}';
         UPDATE changes SET holder = (SELECT holder FROM changes ORDER BY position DESC LIMIT 1)"
    ));
    let listed = rig.bot.get("/v1/proposals");
    assert_eq!((ids(&listed.json), &listed["tampered"]), (vec![&*honest], &json!(1)));
    assert!(!listed.text.contains(&theirs) && !listed.text.contains(&edited), "{}", listed.text);
    assert_eq!(rig.bot.get("/v1/proposals?state=executed")["proposals"], json!([]));

    let mut changes = rig.bot.follow("0");
    assert!(!changes.expect("tampered").to_string().contains(&edited));
    let shown = changes.expect("proposal");
    assert_eq!(json!([shown["proposal_id"], shown["state"]]), json!([honest, "pending"]));
}

#[test]
fn a_list_and_a_stream_keep_back_what_policy_keeps_from_the_agent() {
    let rig = Rig::start(|project, target| {
        let rule = r#"@reason("Not yours") forbid (principal, action, resource) unless { resource.id == "mine" };"#;
        project.with_kv(target).policy(rule).done()
    });
    let refusing = json!({ "mode": "fail", "step": "plan", "text": "secret-words" });
    let id = rig.bot.propose(KV, with(kv("theirs", "1"), refusing)).is("403 denied forbidden").id();
    assert!(rig.owner.show(&id)["private"].to_string().contains("secret-words"));
    assert_is_answer(&rig.bot.get("/v1/proposals")["proposals"][0], &rig.bot);
    assert_is_answer(&rig.bot.follow("0").expect("proposal"), &rig.bot);
}

#[test]
fn a_stream_holds_a_wait_and_ends_with_its_key() {
    let rig =
        Rig::start(|project, target| refunds(project.set("caps", "waits_per_agent", 2), target));
    let id = rig.bot.await_state(&rig.bot.submit(REFUND, refund(6000)).id(), "pending").id();
    let (mut kept, dropped) = (rig.bot.follow(""), rig.bot.follow(""));
    rig.bot.get("/v1/changes").is("429 too-many-waits");
    let poll = format!("/v1/proposals/{id}?wait=0.01");
    rig.bot.get(&poll).is("429 too-many-waits");
    drop(dropped);
    eventually("the closed stream has given its wait back", || rig.bot.get(&poll).status == 200);

    let keys = rig.project.run(&["agent", "list", "--json"]).ok().json();
    let key = keys["agents"][0]["keys"][0]["id"].as_str().unwrap();
    rig.project.run(&["agent", "revoke", "bot", key]).ok();
    rig.owner.deny(&id, "After the revocation");
    assert_eq!(kept.expect("end")["code"], "unauthenticated");
    assert_eq!(kept.event(), None);
}

#[test]
fn the_command_lists_an_agents_own_and_follows_them_over_a_restart() {
    let mut rig = Rig::start(refunds);
    let [first, second] = [6000, 7000].map(|amount| rig.pending(REFUND, refund(amount)));
    let run = |arguments: &[&str]| rig.server.run(&rig.bot_key, arguments);
    run(&["proposals", "--limit", "1"]).ok().prints(&second).says(&format!("--before {second}"));
    run(&["proposals", "--agent", "bot"]).exits(8).says("needs a person's key");
    run(&["proposals", "--follow", "--after", "x"]).exits(2).says("no such cursor");
    let listed = run(&["proposals", "--all", "--json"]).ok().json();
    assert_eq!(ids(&listed), [&second, &first]);

    let follow = ["proposals", "--follow", "--json", "--after", listed["cursor"].as_str().unwrap()];
    let mut command = rig.server.command(&rig.bot_key, &follow);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut next = || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap();
    rig.owner.deny(&first, "No");
    assert_eq!(next()["proposal_id"], first);

    let address = rig.server.agents_url().replace("http://", "");
    rig.project.edit_config("127.0.0.1:0", &address);
    rig.crash();
    rig.owner.deny(&second, "No");
    assert_eq!(next()["proposal_id"], second);
    rig.project.run(&["agent", "remove", "bot"]).ok();
    assert_eq!(child.wait().unwrap().code(), Some(8));
}
