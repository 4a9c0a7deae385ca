//! What a collector is sent, and that Writgate does without one.

use std::collections::BTreeSet;

use reqwest::Method;

use crate::harness::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const SPAN: &str = "00f067aa0ba902b7";
const PARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
const COLLECTORS_KEY: &str = "test-only-collector-51d0";

fn collector() -> Target {
    let collector = Target::start();
    collector.accept_only(COLLECTORS_KEY).route("POST /v1/traces", |_| Response::json(json!({})));
    collector
}

fn serve(project: &Project, collector: &Target, options: &[&str], more: &[(&str, &str)]) -> Server {
    let mut serve = project.command(&[&["serve", "--json"], options].concat());
    serve.env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url());
    serve.env("OTEL_EXPORTER_OTLP_HEADERS", format!("Authorization=Bearer%20{COLLECTORS_KEY}"));
    Server::start(serve.env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json").envs(more.iter().copied()))
}

fn refunds(target: &Target) -> (Project, String) {
    let project = Project::new();
    project.with_refunds(target).permit_all();
    let bot = project.agent("bot");
    (project, bot)
}

fn proposal(amount: u64) -> Value {
    json!({ "action": REFUND, "params": refund(amount), "reason": "A test" })
}

fn post_under(api: &Api, path: &str, parent: &str, body: Value) -> Reply {
    let request = api.request(Method::POST, &format!("{path}?wait=45"));
    Reply::to(request.header("traceparent", parent).json(&body))
}

/// In the order of their export. Each has its attributes and its resource's as further fields.
fn spans(collector: &Target) -> Vec<Value> {
    let list = |value: &Value| value.as_array().unwrap().clone();
    let mut spans = Vec::new();
    for request in collector.requests() {
        assert_eq!(request.credential(), Some(COLLECTORS_KEY));
        let sent = &request.json()["resourceSpans"][0];
        for mut span in list(&sent["scopeSpans"][0]["spans"]) {
            for each in [list(&span["attributes"]), list(&sent["resource"]["attributes"])].concat()
            {
                let value = each["value"].as_object().unwrap().values().next().unwrap();
                span[each["key"].as_str().unwrap()] = value.clone();
            }
            spans.push(span);
        }
    }
    spans
}

/// The span of a whole proposal, and its children.
fn tree(spans: &[Value], id: &str) -> (Value, Vec<Value>) {
    let own = spans.iter().filter(|span| span["writgate.proposal_id"] == id).cloned();
    let (mut roots, children): (Vec<_>, Vec<_>) = own.partition(|span| span["kind"] == 2);
    assert_eq!(roots.len(), 1, "{spans:#?}");
    let root = roots.remove(0);
    for child in &children {
        assert_eq!(
            [&child["traceId"], &child["parentSpanId"]],
            [&root["traceId"], &root["spanId"]]
        );
    }
    (root, children)
}

fn texts<'a>(spans: &'a [Value], field: &str) -> Vec<&'a str> {
    spans.iter().map(|span| span[field].as_str().unwrap()).collect()
}

#[test]
fn a_trace_continues_the_agents_from_http_and_mcp_and_a_bad_parent_is_ignored() {
    let (target, collector) = (Target::start(), collector());
    let (project, bot) = refunds(&target);
    let mut server = serve(&project, &collector, &[], &[]);
    let bot = server.agent(&bot);
    let by_http = |parent: &str, amount| {
        post_under(&bot, "/v1/proposals", parent, proposal(amount)).assert_state("executed").id()
    };
    let by_mcp = |meta: Value, header: &str, amount| {
        let members = format!(r#""name":"propose_action","arguments":{},"#, proposal(amount));
        let mut message: Value = mcp_message(1, "tools/call", &members).parse().unwrap();
        message["params"]["_meta"]["traceparent"] = meta;
        let request = bot.tool_request("propose_action", "{}").header("traceparent", header);
        let reply = Reply::to(request.body(message.to_string()));
        let answer = &reply["result"]["structuredContent"];
        assert_eq!(answer["state"], "executed", "{}", reply.text);
        answer["proposal_id"].as_str().unwrap().to_owned()
    };
    let continued = [
        by_http(PARENT, 101),
        by_mcp(json!(PARENT), &PARENT.replace("4b", "77"), 102),
        by_mcp(json!(7), PARENT, 103),
    ];
    let begun = [by_http("00-nonsense", 104), by_mcp(json!("nonsense"), "", 105)];
    let unsampled = by_http(&PARENT.replace("-01", "-00"), 106);
    server.stop();

    let spans = spans(&collector);
    for id in continued {
        let (root, stages) = tree(&spans, &id);
        assert_eq!([&root["traceId"], &root["parentSpanId"]], [TRACE, SPAN]);
        assert_eq!(root["name"], format!("proposal {REFUND}"));
        let said = ["writgate.agent", "writgate.state", "writgate.code", "service.name"];
        assert_eq!(said.map(|key| &root[key]), ["bot", "executed", "executed", "writgate"]);
        assert_eq!(
            texts(&stages, "name"),
            ["planning", "reading", "planning", "queued", "running", "reading back"]
        );
    }
    for id in begun {
        let (root, _) = tree(&spans, &id);
        assert_eq!(root["traceId"], id.replace('-', ""));
        assert_eq!(root["parentSpanId"], Value::Null);
    }
    assert!(!texts(&spans, "writgate.proposal_id").contains(&&*unsampled));
    assert_eq!(BTreeSet::from_iter(texts(&spans, "spanId")).len(), spans.len());
}

#[test]
fn one_trace_crosses_the_roles_a_restart_and_the_wait_for_two_people() {
    let (project, target, collector) = (Project::split(), Target::start(), collector());
    project.with_refunds(&target).permit_all();
    project.policy(
        r#"@id("two") @escalate("Two") @quorum("2") forbid (principal, action, resource);"#,
    );
    let (bot, people) = (project.agent("bot"), ["ann", "bob"].map(|it| project.person(it, &[])));
    let start =
        |role| serve(&project, &collector, &["--role", role], &[("OTEL_SERVICE_NAME", role)]);
    let (mut gate, mut executor) = (start("gate"), start("executor"));
    let pending = post_under(&gate.agent(&bot), "/v1/proposals", PARENT, proposal(100));
    let id = pending.assert_state("pending").id();
    gate.person(&people[0]).approve(&id).assert_state("pending");
    gate.stop();
    let mut gate = start("gate");
    gate.person(&people[1]).approve(&id);
    gate.agent(&bot).await_state(&id, "executed");
    gate.stop();
    executor.stop();

    let (root, mut stages) = tree(&spans(&collector), &id);
    assert_eq!([&root["traceId"], &root["parentSpanId"]], [TRACE, SPAN]);
    let mut exported =
        Vec::from_iter(texts(&stages, "service.name").into_iter().zip(texts(&stages, "name")));
    exported.sort();
    let by_executor = ["queued", "reading", "reading back", "running"].map(|it| ("executor", it));
    let by_gate = ["planning", "planning", "waiting for people"].map(|it| ("gate", it));
    assert_eq!(exported, [&by_executor[..], &by_gate].concat());
    // The stages fill the whole, with no gap and no overlap.
    let (start, end) = ("startTimeUnixNano", "endTimeUnixNano");
    stages.sort_by_key(|span| [start, end].map(|time| span[time].to_string()));
    assert_eq!(
        [texts(&stages, start), vec![root[end].as_str().unwrap()]].concat(),
        [vec![root[start].as_str().unwrap()], texts(&stages, end)].concat()
    );
}

#[test]
fn the_steps_of_a_batch_share_a_trace_and_a_write_in_doubt_is_an_error() {
    let (target, collector) = (Target::start(), collector());
    let project = Project::new();
    project.with_refunds(&target).with_dns(&target).permit_all();
    let (bot, owner) = (project.agent("bot"), project.person("owner", &[]));
    let mut server = serve(&project, &collector, &[], &[]);
    let bot = server.agent(&bot);
    let steps = [
        json!({ "action": REFUND, "params": refund(100) }),
        json!({ "action": DNS, "params": dns_record("192.0.2.7") }),
    ];
    let batch = bot.propose_batch(&steps).assert_state("executed");
    target.set_refund_status("pending");
    let unsure = bot.propose(REFUND, refund(200)).assert_state("unconfirmed").id();
    target.set_refund_status("succeeded");
    server.person(&owner).recheck(&unsure);
    bot.await_state(&unsure, "executed");
    server.stop();

    let spans = spans(&collector);
    let [first, second] =
        [0, 1].map(|step| tree(&spans, batch["steps"][step]["proposal_id"].as_str().unwrap()).0);
    assert_eq!(
        [&second["traceId"], &second["parentSpanId"]],
        [&first["traceId"], &first["spanId"]]
    );
    assert_eq!([&first["parentSpanId"], &first["status"]], [&Value::Null; 2]);
    assert_eq!(second["writgate.batch_id"], batch["batch_id"]);
    assert_eq!(second["writgate.step"], 2);

    let (root, stages) = tree(&spans, &unsure);
    assert_eq!(root["writgate.state"], "unconfirmed");
    assert_eq!(root["status"]["code"], 2);
    let last = stages.last().unwrap();
    assert_eq!([&last["name"], &last["writgate.state"]], ["reading again", "executed"]);
}

#[test]
fn no_exported_byte_holds_a_text_of_an_agent_a_person_or_a_target() {
    let (target, collector) = (Target::start(), collector());
    let (project, bot) = refunds(&target);
    project.escalate_all();
    let person = project.person("private-person", &[]);
    // An empty variable counts as not set, so this is protobuf.
    let mut server = serve(&project, &collector, &[], &[("OTEL_EXPORTER_OTLP_PROTOCOL", "")]);
    let said = ["reason", "source", "session", "turn", "actor", "idempotency_key"];
    let ids = [100, 200].map(|amount| {
        let mut body = proposal(amount);
        said.iter().for_each(|field| body[field] = json!(format!("private-{field}-{amount}")));
        post_under(&server.agent(&bot), "/v1/proposals", PARENT, body).assert_state("pending").id()
    });
    server.person(&person).deny(&ids[0], "private-note");
    server.person(&person).approve(&ids[1]);
    let done = server.agent(&bot).await_state(&ids[1], "executed");
    server.stop();

    let requests = collector.requests();
    assert_eq!(requests[0].header("content-type"), Some("application/x-protobuf"));
    let sent = Vec::from_iter(requests.into_iter().flat_map(|request| request.bytes));
    let has = |bytes: &[u8]| sent.windows(bytes.len()).any(|window| window == bytes);
    // Fields 1 and 4 of a span, each after its tag and length.
    assert!(has(&hex::decode(format!("0a10{TRACE}")).unwrap()));
    assert!(has(&hex::decode(format!("2208{SPAN}")).unwrap()));
    for public in [&ids[0], &ids[1], "denied", "executed", "waiting for people"] {
        assert!(has(public.as_bytes()), "{public}");
    }
    let message = done["message"].as_str().unwrap();
    for secret in ["private", CHARGE, "amount", TOKEN, COLLECTORS_KEY, &bot, &person, message] {
        assert!(!has(secret.as_bytes()), "{secret}");
    }
}

#[test]
fn a_collector_that_is_busy_hangs_or_is_gone_holds_up_no_proposal_and_no_stop() {
    let (target, collector) = (Target::start(), collector());
    let (project, bot) = refunds(&target);
    let mut server = serve(&project, &collector, &[], &[("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")]);
    collector.on_next_write(Fault::StatusBefore(503)).on_next_write(Fault::HoldBefore);
    server.agent(&bot).propose(REFUND, refund(100)).assert_state("executed");
    collector.await_held();
    assert_eq!(collector.requests()[0].bytes, collector.requests()[1].bytes);
    server.agent(&bot).propose(REFUND, refund(200)).assert_state("executed");
    server.stop();
    assert!(server.log().contains("has not taken the last spans"));

    let mut server = serve(&project, &collector, &[], &[]);
    collector.stop();
    server.agent(&bot).propose(REFUND, refund(300)).assert_state("executed");
    server.await_log("the collector takes no spans");
    server.stop();
    assert!(!server.log().contains(COLLECTORS_KEY));
}

#[test]
fn while_tracing_is_off_or_wrongly_set_nothing_is_sent_or_stored() {
    let (target, collector) = (Target::start(), collector());
    let (project, bot) = refunds(&target);
    let mut amounts = 100..;
    let mut log_with = |variable: &[(&str, &str)]| {
        let mut server = serve(&project, &collector, &[], variable);
        let body = proposal(amounts.next().unwrap());
        post_under(&server.agent(&bot), "/v1/proposals", PARENT, body).assert_state("executed");
        server.stop();
        server.log()
    };
    for (name, value, is_mistake) in [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "", false),
        ("OTEL_SDK_DISABLED", "TRUE", false),
        ("OTEL_TRACES_EXPORTER", "none", false),
        ("OTEL_TRACES_SAMPLER", "always_off", false),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "grpc", true),
        ("OTEL_EXPORTER_OTLP_HEADERS", COLLECTORS_KEY, true),
    ] {
        let log = log_with(&[(name, value)]);
        assert_eq!(log.contains(&format!("no traces are exported: {name}")), is_mistake, "{log}");
        assert!(!log.contains(COLLECTORS_KEY));
    }
    assert_eq!(collector.requests(), []);
    assert!(!project.store_text().contains("\"trace\""));

    let endpoint = format!("{}/own/path", collector.url());
    log_with(&[
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &endpoint),
        ("OTEL_RESOURCE_ATTRIBUTES", "region=eu%2C1"),
    ]);
    assert_eq!(collector.requests()[0].path, "/own/path");
    assert_eq!(spans(&collector)[0]["region"], "eu,1");
    assert!(project.store_text().contains(&format!(r#""trace":{{"parent":"{PARENT}"}}"#)));
}
