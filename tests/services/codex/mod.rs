//! What the real Codex client passes on to its model, which a stand-in plays.

use std::{os::unix::fs::symlink, thread};

use crate::{
    harness::*,
    start::{Service, installed},
};

/// Codex has three ways to give tools to a model, and chooses by the model's name. Each comes with
/// the call by which that model asks for them.
fn ways() -> [(&'static str, Value); 3] {
    let search = json!({ "query": "propose_action check_proposal" });
    let script = r#"ALL_TOOLS.filter((it) => it.name.includes("writgate")).forEach((it) => text(it.description))"#;
    [
        ("unknown-model", json!([])),
        (
            "gpt-5.5",
            json!([{ "type": "tool_search_call", "execution": "client", "arguments": search }]),
        ),
        ("gpt-6.2-sol", json!([{ "type": "custom_tool_call", "name": "exec", "input": script }])),
    ]
}

/// One session of Codex, as its model saw it.
struct Session {
    /// Every text in Writgate's tools.
    given: String,
    tokens: u64,
    requests: Value,
}

impl Session {
    fn run_each(server: &Server, key: &str, ways: [(&str, Value); 3]) -> [Self; 3] {
        thread::scope(|scope| {
            let start = |(model, calls)| scope.spawn(move || Self::run(server, key, model, &calls));
            ways.map(start).map(|session| session.join().unwrap())
        })
    }

    /// The model makes these tool calls, one after the other.
    fn run(server: &Server, key: &str, model: &str, calls: &Value) -> Self {
        let (folder, codex) = (Service::new("codex"), installed("codex"));
        folder.write("session.mjs", include_str!("session.mjs"));
        symlink(codex.join("node_modules"), folder.path("node_modules")).unwrap();
        let mut node = folder.command(codex.join("bin/node"), "session.mjs");
        node.env("PATH", format!("{}/bin:/usr/sbin:/usr/bin:/sbin:/bin", codex.display()));
        node.env("WRITGATE_URL", server.agents_url()).env("WRITGATE_KEY", key);
        let report = Run::of(node.env("MODEL", model).env("CALLS", calls.to_string())).ok().json();
        let (given, tokens) = (texts(&report["given"]), report["tokens"].as_u64().unwrap());
        println!("{model} is given the tools in {tokens} tokens");
        Self { given, tokens, requests: report["requests"].clone() }
    }

    /// The result of the model's call with this number, from 1.
    fn result(&self, call: usize) -> Value {
        let output = &self.requests[call]["input"].as_array().unwrap().last().unwrap()["output"];
        let output = output.as_str().unwrap();
        serde_json::from_str(&output[output.find('{').unwrap()..]).unwrap()
    }
}

fn texts(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text}\n\n"),
        Value::Array(items) => items.iter().map(texts).collect(),
        Value::Object(fields) => fields.values().map(texts).collect(),
        _ => String::new(),
    }
}

/// Expects a line for each of the action's params, with its description, which has the unit, and its bounds.
#[track_caller]
fn assert_describes(given: &str, action: &Value) {
    let heading = format!("The params of {}:", action["name"].as_str().unwrap());
    let section = given.split("\n\n").find(|section| section.starts_with(&heading));
    let section = section.unwrap_or_else(|| panic!("no {heading:?} in {given}"));
    for (name, param) in action["params"]["properties"].as_object().unwrap() {
        let line = section.lines().find(|line| line.starts_with(&format!("- `{name}`")));
        let line = line.unwrap_or_else(|| panic!("no `{name}` in {section}"));
        let keywords = [
            "description",
            "enum",
            "minimum",
            "maximum",
            "minLength",
            "maxLength",
            "maxItems",
            "pattern",
        ];
        let facts = [param, &param["items"]].map(|part| keywords.map(|keyword| &part[keyword]));
        for fact in facts.iter().flatten().filter(|fact| !fact.is_null()) {
            let fact = fact.as_str().map_or_else(|| fact.to_string(), Into::into);
            assert!(line.contains(&fact), "{line} lacks {fact}");
        }
    }
}

#[test]
fn with_two_actions_or_twelve_the_model_is_given_each_ones_params_units_and_bounds() {
    let (project, target) = (Project::new(), Target::start());
    project.with_twelve_actions(&target).policy(&format!(
        r#"permit (principal == Agent::"twelve", action, resource);
           permit (principal == Agent::"two", action in [Action::"{DNS}", Action::"{REFUND}"], resource);"#
    ));
    let (keys, server) = (["two", "twelve"].map(|name| project.agent(name)), project.serve());
    for (key, count) in keys.iter().zip([2, 12]) {
        let actions = server.agent(key).get("/v1/actions")["actions"].as_array().unwrap().clone();
        assert_eq!(actions.len(), count);
        for session in Session::run_each(&server, key, ways()) {
            actions.iter().for_each(|action| assert_describes(&session.given, action));
        }
    }
}

#[test]
fn with_five_hundred_actions_the_list_is_short_and_one_call_gives_a_schema() {
    let (project, target) = (Project::new(), Target::start());
    project.with_twelve_actions(&target).with_zones(488).permit_all();
    // Names that share no beginning make the longest list.
    project.write("writgate.toml", project.read("writgate.toml").replace("\"zones.shop", "\"z"));
    let (bot, server) = (project.agent("bot"), project.serve());
    let call = |name: &str, arguments: Value| {
        let arguments = arguments.to_string();
        json!({ "type": "function_call", "namespace": "mcp__writgate", "name": name, "arguments": arguments })
    };
    let proposal =
        json!({ "action": REFUND, "params": refund(2000), "reason": "Broken", "wait_seconds": 45 });
    let mut ways = ways();
    ways[0].1 = json!([
        call("check_proposal", json!({ "find": "refund a charge" })),
        call("propose_action", proposal),
    ]);
    let sessions = Session::run_each(&server, &bot, ways);
    for Session { given, tokens, .. } in &sessions {
        assert!(*tokens < 4000, "{tokens}");
        assert!(given.contains("You have 500 actions") && given.contains("A few words"), "{given}");
    }

    let listed = server.agent(&bot).get(&format!("/v1/actions?q={REFUND}"));
    assert_eq!(sessions[0].result(1)["actions"][0], listed["actions"][0]);
    assert_eq!(sessions[0].result(2)["state"], "executed");
    assert_eq!(target.refunds(), [2000]);
}
