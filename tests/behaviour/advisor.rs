//! The advisor can send a proposal to a person, and do nothing else.

use crate::harness::*;

const ROUTE: &str = "POST /advice";

/// `lines` are further keys of `[advisor]`.
pub(crate) fn advise(project: &Project, advisor: &Target, lines: &str) {
    let url = advisor.url();
    project.credential("advisor_token", TOKEN);
    project.config(&format!(
        "[advisor]\nurl = \"{url}/advice\"\ncredential = \"advisor_token\"\n{lines}"
    ));
}

fn answer(advisor: &Target, status: u16, body: &'static str) {
    advisor.route(ROUTE, move |_| Response::new(status, body));
}

#[test]
fn only_a_clear_no_need_lets_a_proposal_pass() {
    let (project, target, advisor) = (Project::new(), Target::start(), Target::start());
    project.with_refunds(&target).permit_all();
    advise(&project, &advisor, "timeout = \"15s\"");
    let (bot, server) = (project.agent_with("bot", &["tenant=acme"]), project.serve());
    let bot = server.agent(&bot);

    answer(&advisor, 200, r#"{"escalate":false,"score":0.1}"#);
    bot.propose_with(REFUND, refund(100), json!({ "source": "Please refund" }))
        .assert_state("executed");
    let asked = advisor.writes()[0].json();
    assert_eq!(
        json!([asked["agent"], asked["attributes"]["tenant"], asked["params"], asked["source"]]),
        json!(["bot", "acme", refund(100), "Please refund"])
    );

    answer(&advisor, 200, r#"{"escalate":true,"reason":"Looks\ninjected"}"#);
    let pending = bot.propose(REFUND, refund(101)).assert_state("pending");
    let message = pending["message"].as_str().unwrap();
    assert!(message.contains("injected") && !message.contains('\n'), "{message}");

    for (amount, (status, body)) in (200..).zip([
        (200, ""),
        (200, "fine"),
        (200, "false"),
        (200, r#"{"verdict":"allow"}"#),
        (200, r#"{"escalate":"false"}"#),
        (200, r#"{"escalate":true,"escalate":false}"#),
        (302, r#"{"escalate":false}"#),
        (500, r#"{"escalate":false}"#),
    ]) {
        answer(&advisor, status, body);
        let reply = bot.propose(REFUND, refund(amount)).assert_state("pending");
        assert!(reply.text.contains("no usable answer"), "{body}: {}", reply.text);
    }
    advisor.stop();
    bot.propose(REFUND, refund(300)).assert_state("pending");
    assert_eq!(target.refunds(), [100]);
}

#[test]
fn it_is_not_asked_about_a_block_an_escalation_or_a_halt() {
    let (project, target, advisor) = (Project::new(), Target::start(), Target::start());
    project.with_refunds(&target).with_home(&target).permit_all().policy(&format!(
        r#"forbid (principal, action == Action::"{REFUND}", resource) when {{ context.params.amount == 1 }};
           @escalate("Two") forbid (principal, action == Action::"{REFUND}", resource) when {{ context.params.amount == 2 }};"#
    ));
    advise(&project, &advisor, "timeout = \"15s\"");
    answer(&advisor, 200, r#"{"escalate":false}"#);
    let (bot, server) = (project.agent("bot"), project.serve());
    let bot = server.agent(&bot);
    bot.propose(REFUND, refund(1)).assert_state("denied");
    bot.propose(REFUND, refund(2)).assert_state("pending");
    bot.propose(COVER_STOP, json!({ "room": "hall" })).assert_state("executed");
    assert_eq!(advisor.requests(), []);
    bot.propose(STATE_GET, json!({ "room": "hall" })).assert_state("executed");
    assert_eq!(advisor.requests().len(), 1);
}

#[test]
fn its_objection_outlasts_a_new_round() {
    let (project, target, advisor) = (Project::new(), Target::start(), Target::start());
    project.with_refunds(&target).permit_all();
    let (security, finance) =
        (project.person("sec", &["security"]), project.person("fin", &["finance"]));
    advise(&project, &advisor, "approvers = \"security\"");
    answer(&advisor, 200, r#"{"escalate":true}"#);
    let (bot, mut server) = (project.agent("bot"), project.serve());
    let id = server.agent(&bot).propose(REFUND, refund(100)).assert_state("pending").id();

    project.policy(r#"@id("new") @escalate("New") @approvers("finance") forbid (principal, action, resource);"#);
    server.signal(Signal::HUP);
    server.await_log("reloaded");
    let anew = server.person(&security).approve(&id).assert_state("pending");
    assert_eq!(
        json!([anew["escalations"][0]["rule"], anew["escalations"][1]["rule"]]),
        json!(["new", "advisor"])
    );
    server.person(&finance).approve(&id).assert_state("pending");
    assert_eq!(target.writes().len(), 0);
    server.person(&security).approve(&id).assert_state("executed");
}

#[test]
fn a_reload_while_it_is_asked_neither_loses_its_objection_nor_makes_one() {
    for (advice, state) in
        [(r#"{"escalate":true}"#, "pending"), (r#"{"escalate":false}"#, "executed")]
    {
        let (project, target, advisor) = (Project::new(), Target::start(), Target::start());
        project.with_refunds(&target).permit_all();
        advise(&project, &advisor, "timeout = \"15s\"");
        answer(&advisor, 200, advice);
        let (bot, mut server) = (project.agent("bot"), project.serve());
        let bot = server.agent(&bot);
        advisor.on_next_write(Fault::HoldBefore);
        std::thread::scope(|scope| {
            scope.spawn(|| bot.propose(REFUND, refund(100)).assert_state(state));
            advisor.await_held();
            server.signal(Signal::HUP);
            server.await_log("reloaded");
            advisor.release();
        });
        project.run(&["policy", "replay"]).ok();
    }
}

#[test]
fn no_service_of_the_gate_may_be_sent_a_targets_credential_or_a_signing_key() {
    for secret in ["stripe_token", "signing_key"] {
        for table in [
            "[[notify]]\nkind = \"ntfy\"\nurl = \"https://ntfy.example.com/a\"\ncredential",
            "[oidc]\nissuer = \"https://id.example.com\"\nclient_id = \"a\"\nclient_secret",
        ] {
            let project = Project::new();
            project
                .connection("stripe", "http://127.0.0.1:1")
                .config(&format!("{table} = \"{secret}\""));
            project.run(&["check"]).exits(2).says("secret of its own");
        }
    }
}

#[test]
fn an_advisor_that_would_not_work_as_written_is_refused_at_load() {
    for (lines, complaint) in [
        ("url = \"http://advisor.example.com\"", "https://"),
        ("url = \"http://127.0.0.1:1\"\nactions = [\"biling.*\"]", "matches no pinned action"),
        ("url = \"http://127.0.0.1:1\"\napprovers = \"nobody\"", "nobody is in the group"),
        ("url = \"http://127.0.0.1:1\"\ntimeout = \"1h\"", "at most"),
        ("url = \"http://127.0.0.1:1\"\ncredential = \"stripe_token\"", "secret of its own"),
        ("url = \"http://127.0.0.1:1\"\ncredential = \"./stripe_token\"", "without a path"),
    ] {
        let project = Project::new();
        project.connection("stripe", "http://127.0.0.1:1").config(&format!("[advisor]\n{lines}"));
        let error = project.run(&["check", "--json"]).exits(2).error();
        assert!(error.to_string().contains(complaint), "{error}");
    }
}
