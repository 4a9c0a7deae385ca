//! What models really send: a form with one meaning is the clean form, and all else is refused by name.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use reqwest::Method;

use super::rig::*;

const CLEAN: &str =
    r#"{"zone":"example.com","name":"www.example.com","type":"A","value":"192.0.2.1","ttl":300}"#;

/// As text, since a JSON value could not hold `3e2` or a key twice.
fn send(rig: &Rig, action: &str, params: &str) -> Reply {
    let body = format!(r#"{{"action":"{action}","reason":"A test","params":{params}}}"#);
    rig.bot.post("/v1/proposals?wait=45", body)
}

fn everything(project: &Project, target: &Target) -> Arranged {
    project.with_dns(target).with_refunds(target).with_home(target).escalate_all().done()
}

#[test]
fn a_form_with_one_meaning_is_the_same_proposal_as_the_clean_form() {
    let rig = Rig::start(everything);
    let clean = send(&rig, DNS, CLEAN).assert_state("pending").id();
    let forms = [
        ("300", "\"300\""),
        ("300", "300.0"),
        ("300", "3e2"),
        ("\"A\"", "\"a\""),
        ("www.example.com", "WWW.Example.com."),
        ("\"ttl\"", "\"TTL\""),
        (CLEAN, &json!(CLEAN).to_string()),
    ];
    for (old, new) in forms {
        assert_eq!(send(&rig, DNS, &CLEAN.replace(old, new)).id(), clean, "{new}");
    }
    let clean = rig.pending(LIGHT_SET, light(true));
    for form in [r#"{"room":"hall","on":"true"}"#, r#"{"on":true,"room":"hall","device":null}"#] {
        assert_eq!(send(&rig, LIGHT_SET, form).id(), clean, "{form}");
    }
}

#[test]
fn a_request_is_read_however_it_was_saved_or_spelt() {
    let rig = Rig::start(everything);
    let clean = json!({ "action": REFUND, "params": refund(100), "reason": "A test", "idempotency_key": "7" });
    let (id, text) = (rig.bot.post("/v1/proposals", &clean).id(), format!("{clean:#}"));
    for form in [
        format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")),
        text.replace("idempotency_key", "idempotency-key"),
        text.replace("idempotency_key", "idempotencyKey"),
        text.replace("\"7\"", "7"),
        with(clean.clone(), json!({ "source": null, "actor": "", "target": null })).to_string(),
    ] {
        // `curl -d` calls it a form.
        let request = rig.bot.request(Method::POST, "/v1/proposals").body(form.clone());
        let reply = Reply::to(request.header("content-type", "application/x-www-form-urlencoded"));
        assert_eq!(reply.id(), id, "{form}");
    }
}

#[test]
fn bad_params_are_refused_with_the_field_its_bound_and_an_example() {
    let rig = Rig::start(everything);
    let amount = |amount| format!(r#"{{"charge":"ch_1","amount":{amount}}}"#);
    for (action, params, field, said) in [
        (REFUND, amount("49.99"), "amount", "2000 is $20.00"),
        (REFUND, amount(r#""$50""#), "amount", "2000 is $20.00"),
        (REFUND, amount(r#""5,000""#), "amount", "2000 is $20.00"),
        (REFUND, amount("1000001"), "amount", "out of range"),
        (REFUND, amount("-1"), "amount", "out of range"),
        (REFUND, amount(r#"100,"Amount":900000"#), "amount", "stands twice"),
        (REFUND, amount(r#"100,"tenant":"other""#), "tenant", "`charge`"),
        (REFUND, r#"{"charge":"ch_1","amuont":100}"#.into(), "amuont", "did you mean `amount`"),
        (REFUND, r#"{"charge":"../balance","amount":100}"#.into(), "charge", "ch_"),
        (LIGHT_SET, r#"{"room":"hall","on":"maybe"}"#.into(), "on", "true"),
        (LIGHT_SET, r#"{"room":"all","on":true}"#.into(), "room", "hall"),
        (DNS, CLEAN.replace("\"example.com", "\"example.org"), "zone", "example.com"),
        (DNS, r#""{\"zone\":\"example.com\",""#.into(), "params", "malformed"),
        (DNS, "null".into(), "params", "not an object"),
        (DNS, "[]".into(), "params", "not an object"),
    ] {
        let reply = send(&rig, action, &params).is("422 invalid-params").says(said);
        let mut fields = reply["fields"].as_array().unwrap().iter();
        let named = fields.find(|each| each["field"] == field).expect(&reply.text);
        assert!(named["bound"].is_string(), "{}", reply.text);
        assert!(named["code"] == "unknown-field" || !named["example"].is_null(), "{}", reply.text);
    }
    assert_eq!(rig.target.requests(), []);
}

#[test]
fn a_request_that_is_no_proposal_is_refused_with_its_cause() {
    let rig = Rig::start(everything);
    let clean = json!({ "action": REFUND, "params": refund(100), "reason": "A test" });
    let changed = |fields| with(clean.clone(), fields).to_string();
    for (body, verdict, said) in [
        (String::new(), "400 malformed-json", "line 1"),
        ("{\n'action': 1}".into(), "400 malformed-json", "line 2"),
        (format!("{clean}{clean}"), "400 malformed-json", "trailing"),
        (format!("[{clean}]"), "400 not-an-object", "`action`"),
        (
            clean.to_string().replace(":100", ":100,\"amount\":900000"),
            "422 duplicate-key",
            "`amount`",
        ),
        ("{}".into(), "422 invalid-request", "`action` is missing"),
        (changed(json!({ "reason": " " })), "422 invalid-request", "`reason` is missing"),
        (changed(json!({ "reason": ["a"] })), "422 invalid-request", "`reason` is not a text"),
        (changed(json!({ "sorce": "x" })), "422 invalid-request", "`source`"),
        (changed(json!({ "turn": "a\0" })), "422 invalid-request", "U+0000"),
        (changed(json!({ "turn": "1", "Turn": "2" })), "422 invalid-request", "stands twice"),
    ] {
        rig.bot.post("/v1/proposals", body).is(verdict).says(said);
    }
    for wait in ["-1", "soon", "inf", "1e99"] {
        rig.bot.post(&format!("/v1/proposals?wait={wait}"), &clean).is("422 invalid-wait");
    }
    rig.bot.show("not-an-id").is("404 not-found");
    rig.bot.get("/v1/proposal").is("404 no-such-route");
    rig.bot.post("/v1/actions", &clean).is("405 wrong-method");
    Api::new(rig.server.agents_url(), None).post("/v1/proposals", &clean).is("401 unauthenticated");
    assert_eq!(rig.owner.get("/v1/proposals")["proposals"], json!([]));
}

#[test]
fn an_action_that_does_not_exist_and_one_out_of_scope_answer_alike() {
    let rig = Rig::start(|project, target| {
        let only_dns =
            r#"@id("dns") permit (principal, action == Action::"dns.record.update", resource);"#;
        project.with_dns(target).with_refunds(target).write("policies/rules.cedar", only_dns).done()
    });
    let answers =
        ["shell.exec", "constructor", "__proto__", REFUND, "billing.refund.isue"].map(|action| {
            let reply = rig.bot.propose(action, refund(100)).is("403 denied unknown-action");
            reply["message"].as_str().unwrap().replace(action, "ACTION")
        });
    assert!(answers.iter().all(|answer| *answer == answers[0]), "{answers:#?}");
    rig.bot.propose("dns.record.updat", json!({})).says("Did you mean `dns.record.update`?");
    let signals = rig.audit().into_iter().filter(|entry| entry["code"] == "unknown-action");
    assert_eq!(signals.count(), 6);
    assert_eq!(rig.target.requests(), []);
}

#[test]
fn the_command_line_says_that_an_unknown_action_is_denied() {
    let project = Project::new();
    let (bot, server) = (project.agent("bot"), project.serve());
    let propose = ["propose", "shell.exec", "cmd=ls", "--reason", "r"];
    server.run(&bot, &propose).exits(3).says("You have no action `shell.exec`");
}

const PLACEHOLDERS: [&str; 8] =
    ["", " ", "null", "NULL", "None", "undefined", "N/A", "<not_provided>"];

#[test]
fn a_placeholder_in_params_is_left_out_where_that_is_safe_and_refused_elsewhere() {
    let rig = Rig::start(everything);
    let clean = rig.pending(LIGHT_SET, light(true));
    let reads = rig.target.requests().len();
    for placeholder in PLACEHOLDERS {
        let reply = rig.bot.propose(LIGHT_SET, with(light(true), json!({ "device": placeholder })));
        let reply = reply.is("422 invalid-params").says("Leave the field out");
        let field = &reply["fields"][0];
        assert_eq!([&field["field"], &field["code"]], ["device", "placeholder"], "{placeholder}");
    }
    assert_eq!(rig.target.requests().len(), reads);
    for placeholder in PLACEHOLDERS {
        let params = with(light(true), json!({ "brightness": placeholder }));
        assert_eq!(rig.bot.propose(LIGHT_SET, params).id(), clean, "{placeholder}");
    }
    let propose = ["propose", LIGHT_SET, "room=hall", "on=true", "--reason", "r"];
    rig.server.run(&rig.bot_key, &[&propose[..], &["brightness="]].concat()).prints(&clean);
    rig.server.run(&rig.bot_key, &[&propose[..], &["device="]].concat()).exits(2).says("`device`");
}

#[test]
fn a_placeholder_in_a_field_of_the_request_is_left_out() {
    let rig = Rig::start(everything);
    let fields = ["source", "session", "turn", "actor", "target", "idempotency_key"];
    let mut amounts = 1..;
    for text in PLACEHOLDERS {
        // Were the text a key, each further refund would be refused for having other params.
        let mut body = || {
            let mut body = json!({ "action": REFUND, "reason": "A test", "agent_id": text });
            body["params"] = refund(amounts.next().unwrap());
            fields.iter().for_each(|field| body[field] = text.into());
            body
        };
        let over_http = rig.bot.post("/v1/proposals?wait=undefined", body()).id();
        let call = with(body(), json!({ "wait_seconds": text }));
        let over_mcp = rig.bot.call_tool("propose_action", call)["structuredContent"].clone();
        let mut command = rig.server.command(&rig.bot_key, &["propose", "--json", REFUND]);
        command.arg(body()["params"].to_string()).args(["--reason", "A test"]);
        command.args(fields.map(|field| format!("--{}={text}", field.replace('_', "-"))));
        let by_command = Run::of(&mut command).exits(6).json();
        for id in
            [json!(over_http), over_mcp["proposal_id"].clone(), by_command["proposal_id"].clone()]
        {
            let shown = rig.owner.await_state(id.as_str().expect(text), "pending");
            assert!(fields.iter().all(|field| shown[*field].is_null()), "{}", shown.text);
        }
    }
}

#[test]
fn a_character_that_was_cut_in_two_is_mended_in_prose_and_named_elsewhere() {
    let rig = Rig::start(everything);
    let spliced = |text: String, flaw: &[u8]| {
        text.split("FLAW").map(str::as_bytes).collect::<Vec<_>>().join(flaw)
    };
    let over_http = |body: &Value, flaw: &[u8]| {
        let request = rig.bot.request(Method::POST, "/v1/proposals");
        Reply::to(request.body(spliced(body.to_string(), flaw)))
    };
    let over_mcp = |body: &Value, flaw: &[u8]| {
        let members = format!(r#""name":"propose_action","arguments":{body},"#);
        let message = spliced(mcp_message(1, "tools/call", &members), flaw);
        Reply::to(rig.bot.tool_request("propose_action", "{}").body(message))
    };
    let mut amounts = 1..;
    let mut prose = || {
        let params = refund(amounts.next().unwrap());
        json!({ "action": REFUND, "params": params, "reason": "ThanksFLAW", "source": "\\ud83d 😀FLAW" })
    };
    let assert_mended = |id: &Value| {
        let shown = rig.owner.show(id.as_str().unwrap());
        assert_eq!([&shown["reason"], &shown["source"]], ["Thanks\u{fffd}", "\\ud83d 😀\u{fffd}"]);
    };
    for flaw in [&br"\ud83d"[..], br"\uDE00", b"\xF0\x9F\x98", b"\xC3"] {
        assert_mended(&over_http(&prose(), flaw)["proposal_id"]);
        assert_mended(&over_mcp(&prose(), flaw)["result"]["structuredContent"]["proposal_id"]);
        for (fields, named) in [
            (json!({ "params": { "charge": "ch_FLAW", "amount": 1 } }), "`params.charge`"),
            (json!({ "idempotency_key": "FLAW" }), "`idempotency_key`"),
        ] {
            let body = with(prose(), fields);
            over_http(&body, flaw).is("400 malformed-json").says(named);
            let result = over_mcp(&body, flaw);
            assert!(result["result"]["content"].to_string().contains(named), "{}", result.text);
        }
    }
    assert_mended(&over_http(&prose(), br"\u00")["proposal_id"]);
    for flaw in [&b"\\"[..], b"\n", b"\""] {
        over_http(&prose(), flaw).is("400 malformed-json").says("`reason`");
    }

    rig.project.write("cut.txt", b"\\ud83d \xF0\x9F\x98\x80\xE2\x82");
    let mut command = rig.server.command(&rig.bot_key, &["propose", "--json", REFUND]);
    command
        .arg(prose()["params"].to_string())
        .arg("--source-file")
        .arg(rig.project.path("cut.txt"));
    command.arg("--reason").arg(OsStr::from_bytes(b"Thanks\xE2\x82"));
    assert_mended(&Run::of(&mut command).exits(6).json()["proposal_id"]);
}
