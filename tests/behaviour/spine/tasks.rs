//! A proposal as an MCP task: in revision 2025-11-25, and in the extension of later ones.

use std::thread;

use reqwest::Method;

use super::rig::*;

const INVALID_PARAMS: i64 = -32602;

fn escalated(project: &Project, target: &Target) -> Arranged {
    project.with_refunds(target).escalate_all().done()
}

fn send(agent: &Api, revision: &str, method: &str, params: Value) -> Reply {
    let name = params["name"].as_str().or(params["taskId"].as_str()).unwrap_or_default();
    let request = agent.request(Method::POST, "/mcp").header("mcp-protocol-version", revision);
    let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    Reply::to(request.header("mcp-method", method).header("mcp-name", name).json(&message))
}

fn core(agent: &Api, method: &str, params: Value) -> Reply {
    send(agent, "2025-11-25", method, params)
}

fn extension(agent: &Api, method: &str, params: Value) -> Reply {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": { "name": "test", "version": "1" },
        "io.modelcontextprotocol/clientCapabilities": {
            "extensions": { "io.modelcontextprotocol/tasks": {} },
            "elicitation": { "form": {} },
        },
    });
    send(agent, "2026-07-28", method, with(params, json!({ "_meta": meta })))
}

fn call(amount: u64) -> Value {
    let arguments = json!({ "action": REFUND, "params": refund(amount), "reason": "A test" });
    json!({ "name": "propose_action", "arguments": arguments })
}

fn as_task(amount: u64) -> Value {
    with(call(amount), json!({ "task": {} }))
}

fn task(id: &str) -> Value {
    json!({ "taskId": id })
}

/// Makes a task, and returns its id once its proposal waits for a person.
#[track_caller]
fn pending_task(rig: &Rig, amount: u64) -> String {
    let created = core(&rig.bot, "tools/call", as_task(amount));
    assert_eq!(created["result"]["task"]["status"], "working", "{}", created.text);
    rig.bot.await_state(created["result"]["task"]["taskId"].as_str().unwrap(), "pending").id()
}

#[test]
fn a_task_outlasts_a_kill_and_its_result_waits_for_the_decision() {
    let mut rig = Rig::start(escalated);
    let [approved, denied] = [100, 200].map(|amount| pending_task(&rig, amount));
    rig.crash();
    let result = thread::scope(|scope| {
        let waiting = scope.spawn(|| core(&rig.bot, "tasks/result", task(&approved)));
        let shown = core(&rig.bot, "tasks/get", task(&approved));
        assert!(shown["result"]["statusMessage"].as_str().unwrap().starts_with("PENDING."));
        rig.owner.approve(&approved);
        waiting.join().unwrap()["result"].clone()
    });
    assert_eq!(result["structuredContent"]["state"], "executed", "{result}");
    assert_eq!(result["_meta"]["io.modelcontextprotocol/related-task"], task(&approved));

    rig.owner.deny(&denied, "Ask for a photo");
    let result = core(&rig.bot, "tasks/result", task(&denied));
    assert!(result["result"]["isError"] == true && result.text.contains("Ask for a photo"));
    let tasks = core(&rig.bot, "tasks/list", json!({}))["result"]["tasks"].clone();
    assert_eq!(json!([tasks[0]["taskId"], tasks[1]["taskId"]]), json!([denied, approved]));
    assert!(tasks[0]["statusMessage"].as_str().unwrap().starts_with("DENIED."), "{tasks}");

    // The same refund once more is told as a repeat, also by way of a task.
    let again = core(&rig.bot, "tools/call", as_task(100))["result"]["task"].clone();
    let result = core(&rig.bot, "tasks/result", task(again["taskId"].as_str().unwrap()));
    assert!(result.text.contains("EXECUTED EARLIER."), "{}", result.text);
    assert_eq!(rig.target.refunds(), [100]);
}

#[test]
fn a_task_is_cancelled_only_if_nothing_can_be_sent_for_it() {
    let rig = Rig::start(|project, target| escalated(project.set("caps", "wait", "200ms"), target));
    let create = |amount| pending_task(&rig, amount);
    let [first, second, running] = [100, 200, 300].map(create);
    assert_eq!(core(&rig.bot, "tasks/cancel", task(&first))["result"]["status"], "cancelled");
    assert_eq!(core(&rig.bot, "tasks/cancel", task(&first))["error"]["code"], INVALID_PARAMS);
    assert!(extension(&rig.bot, "tasks/cancel", task(&second))["result"].is_object());
    for id in [&first, &second] {
        assert_eq!(extension(&rig.bot, "tasks/get", task(id))["result"]["status"], "cancelled");
        rig.bot.show(id).is("200 denied withdrawn");
        rig.vote(id).is("409 not-pending");
    }

    rig.target.set_refund_status("pending");
    rig.target.on_next_write(Fault::HoldBefore);
    rig.vote(&running);
    rig.target.await_held();
    for speak in [core, extension] {
        assert_eq!(
            speak(&rig.bot, "tasks/cancel", task(&running))["error"]["data"]["code"],
            "not-pending"
        );
        assert_eq!(speak(&rig.bot, "tasks/get", task(&running))["result"]["status"], "working");
    }
    rig.target.release();
    let doubt = &core(&rig.bot, "tasks/result", task(&running))["result"]["structuredContent"];
    assert_eq!(json!([doubt["state"], doubt["executed"]]), json!(["unconfirmed", false]));
}

#[test]
fn nothing_that_a_client_sends_about_a_task_approves_it_or_reaches_anothers() {
    let mut rig = Rig::start(escalated);
    let (id, other) = (pending_task(&rig, 100), rig.add_agent("other"));
    let yes = json!({ "action": "accept", "content": { "approve": true } });
    let claims =
        json!({ "taskId": id, "status": "completed", "inputResponses": { "approval": yes } });
    let nobodys = task("019b5d2c-7f00-7a31-8c55-3f1e9a7b2c40");
    for speak in [core, extension] {
        for method in ["tasks/update", "tasks/approve", "notifications/tasks/status", "tasks/get"] {
            speak(&rig.bot, method, claims.clone());
        }
        speak(&rig.bot, "tools/call", with(as_task(100), claims.clone()));
        assert_eq!(speak(&rig.bot, "tasks/get", task(&id))["result"]["status"], "working");
        for method in ["tasks/get", "tasks/cancel"] {
            let refused = speak(&other, method, task(&id));
            assert_eq!(refused["error"]["code"], INVALID_PARAMS, "{}", refused.text);
            assert_eq!(refused.text, speak(&other, method, nobodys.clone()).text);
        }
    }
    assert_eq!(core(&other, "tasks/result", task(&id))["error"]["code"], INVALID_PARAMS);
    assert_eq!(core(&other, "tasks/list", json!({}))["result"], json!({ "tasks": [] }));
    assert_eq!(rig.owner.show(&id).assert_state("pending")["votes"], json!([]));
    assert_eq!(rig.target.writes(), []);
}

#[test]
fn a_wait_for_a_result_counts_as_a_wait_and_ends_with_its_key() {
    let rig =
        Rig::start(|project, target| escalated(project.set("caps", "waits_per_agent", 1), target));
    let id = pending_task(&rig, 100);
    let wait = || core(&rig.bot, "tasks/result", task(&id))["error"]["data"]["code"].clone();
    thread::scope(|scope| {
        let both = [scope.spawn(wait), scope.spawn(wait)];
        eventually("one is refused", || both.iter().any(|each| each.is_finished()));
        rig.project.run(&["agent", "remove", "bot"]).ok();
        let mut codes = both.map(|each| each.join().unwrap().to_string());
        codes.sort();
        assert_eq!(codes, [r#""too-many-waits""#, r#""unauthenticated""#]);
    });
}

#[test]
fn only_a_client_that_asks_gets_a_task_and_a_refusal_makes_none() {
    let rig = Rig::start(escalated);
    let id = rig.pending(REFUND, refund(100));
    for plain in [
        core(&rig.bot, "tools/call", call(100)),
        send(&rig.bot, "2025-06-18", "tools/call", as_task(100)),
    ] {
        assert_eq!(plain["result"]["structuredContent"]["proposal_id"], id, "{}", plain.text);
    }
    let created = extension(&rig.bot, "tools/call", call(200));
    assert_eq!(created["result"]["resultType"], "task", "{}", created.text);

    let refused = core(&rig.bot, "tools/call", as_task(0));
    assert_eq!(refused["error"]["code"], INVALID_PARAMS);
    assert!(refused["error"]["message"].as_str().unwrap().contains("`amount`"), "{}", refused.text);
    assert_eq!(extension(&rig.bot, "tools/call", call(0))["result"]["isError"], true);
    for (method, params) in [
        ("tasks/get", json!({})),
        ("tasks/get", json!([7])),
        ("tasks/result", json!({ "taskId": 7 })),
        ("tasks/list", json!({ "cursor": "next" })),
    ] {
        assert_eq!(core(&rig.bot, method, params)["error"]["code"], INVALID_PARAMS, "{method}");
    }
}
