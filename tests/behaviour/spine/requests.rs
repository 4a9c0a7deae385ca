//! What models really send: a form with one meaning is the clean form, and all else is refused by name.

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
        (REFUND, amount("49.99"), "amount", "smallest unit"),
        (REFUND, amount(r#""$50""#), "amount", "smallest unit"),
        (REFUND, amount(r#""5,000""#), "amount", "smallest unit"),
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
    for wait in ["-1", "soon", "NaN", "1e99"] {
        rig.bot.post(&format!("/v1/proposals?wait={wait}"), &clean).is("422 invalid-wait");
    }
    rig.bot.show("not-an-id").is("404 not-found");
    rig.bot.get("/v1/proposal").is("404 no-such-route");
    rig.bot.get("/v1/proposals").is("405 wrong-method");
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
