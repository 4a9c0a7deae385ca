//! The decision page, and quorums.

use super::*;

#[test]
fn the_page_shows_all_that_a_decision_needs_and_then_the_outcome() {
    let shop = Shop::new();
    shop.target.refund_elsewhere(2500);
    let server = shop.project.serve();
    let bot = server.agent(&shop.bot);
    bot.propose(REFUND, json!({ "charge": "ch_earlier", "amount": 1200 })).assert_state("executed");
    let said = json!({
        "reason": "The owner agreed", "source": "Ticket 7\nRefund it all",
        "actor": "customer-9", "session": "chat-41",
    });
    let pending = bot.propose_with(REFUND, refund(90_000), said).assert_state("pending");
    let (id, ann) = (pending.id(), Browser::logged_in(&server, &shop.ann));

    ann.proposal(&id)
        .shows("Refund $900.00 of charge ch_test1")
        .shows("on stripe/ch_test1")
        .shows("amount check this $900.00 sent as 90000")
        .shows("Before read")
        .shows("currency usd paid $1,000.00 refunded $25.00 disputed no")
        .shows("Afterwards charge ch_test1 amount $900.00 status succeeded")
        .shows("Refunds above $50 need a person Rule large · 0 of 1 approval from finance")
        .shows("Untrusted text")
        .shows("The owner agreed")
        .shows("Ticket 7 Refund it all")
        .shows("acts for customer-9")
        .shows("session chat-41")
        .shows("Waiting for")
        .shows("lately Refund $12.00 of charge ch_earlier executed")
        .shows("POST /v1/refunds")
        .shows(server.person(&shop.ann).show(&id)["handler"].as_str().unwrap())
        .shows(pending["intent_hash"].as_str().unwrap());

    ann.approve(&id);
    bot.await_state(&id, "executed");
    assert_eq!(shop.target.refunds(), [2500, 1200, 90_000]);
    let page = ann.proposal(&id);
    page.shows("Done").shows("Approved by ann").shows("Confirmed by a read of the target");
    assert!(page.form("approve").is_none() && page.form("deny").is_none());
}

#[test]
fn a_value_that_is_replaced_stands_beside_the_one_that_replaces_it() {
    let shop = Shop::new();
    shop.project.with_dns(&shop.target).policy(
        r#"@id("txt") @escalate("Look") forbid (principal, action == Action::"dns.record.update", resource)
           when { context.params.ttl == 60 };"#,
    );
    let server = shop.project.serve();
    let (bot, mut params) = (server.agent(&shop.bot), dns_record("192.0.2.7"));
    bot.propose(DNS, params.clone()).assert_state("executed");
    (params["value"], params["ttl"]) = ("192.0.2.8".into(), 60.into());
    let id = bot.propose(DNS, params).assert_state("pending").id();
    let page = Browser::logged_in(&server, &shop.ann).proposal(&id);
    page.shows("values 192.0.2.7 ttl 300 Afterwards values 192.0.2.8 ttl 60");
}

#[test]
fn a_denial_takes_one_form_and_its_note_reaches_the_agent() {
    let shop = Shop::new();
    let server = shop.project.serve();
    let (id, ann) = (shop.escalate(&server, 6000), Browser::logged_in(&server, &shop.ann));
    let before = ann.proposal(&id);
    ann.submit(&before, "deny", &[("note", "Ask for a photo & wait")]).assert_status(303);
    let told = server.agent(&shop.bot).show(&id).assert_code("denied-by-person");
    assert!(
        told["message"].as_str().unwrap().ends_with("Ask for a photo & wait."),
        "{}",
        told.text
    );
    ann.proposal(&id).shows("Denied by ann");

    Html(ann.submit(&before, "approve", &[]).assert_status(409).text).shows("no longer pending");
    assert!(shop.target.writes().is_empty());
}

#[test]
fn nothing_but_the_pages_own_form_for_this_very_intent_approves() {
    let shop = Shop::new();
    let server = shop.project.serve();
    let [id, other] = [6000, 60_000].map(|amount| shop.escalate(&server, amount));
    let ann = Browser::logged_in(&server, &shop.ann);
    let (page, other_page) = (ann.proposal(&id), ann.proposal(&other));
    let (action, fields) = page.form("approve").unwrap();

    let (_, other_fields) = other_page.form("approve").unwrap();
    ann.post(action, &other_fields).assert_status(409);
    ann.submit(&page, "approve", &[("round", "7")]).assert_status(409);
    ann.submit(&page, "approve", &[("intent_hash", "")]).assert_status(422);
    ann.submit(&page, "approve", &[("token", "")]).assert_status(403);
    Browser::logged_in(&server, &shop.ann).post(action, &fields).assert_status(403);
    let stranger = Browser::at(&server).post(action, &fields);
    assert_eq!(location(&stranger), format!("/login?next=%2Fproposals%2F{id}"));
    for (header, value) in [
        ("origin", "https://evil.example"),
        ("origin", "null"),
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
    ] {
        let request = ann.site.request(Method::POST, action).header(header, value);
        ann.send(request.form(&fields)).assert_status(403);
    }
    for path in [action, "/deny-all", "/status/pause", "/status/resume", "/logout"] {
        ann.send(ann.site.request(Method::GET, path).query(&fields)).assert_status(405);
    }
    assert_eq!(server.person(&shop.ann).show(&id).assert_state("pending")["votes"], json!([]));

    let request = ann.site.request(Method::POST, action).header("origin", server.people_url());
    ann.send(request.form(&fields)).assert_status(303);
    server.agent(&shop.bot).await_state(&id, "executed");
    assert_eq!(shop.target.refunds(), [6000]);
}

#[test]
fn whatever_an_agent_or_a_target_writes_stays_visible_text() {
    const MARKUP: &str = "\"'><script>alert(1)</script>";
    const HIDDEN: [char; 5] = ['\u{202E}', '\u{200B}', '\u{E0041}', '\u{1B}', '\u{2028}'];
    let nasty = format!("{MARKUP}{}", String::from_iter(HIDDEN));
    let shop = Shop::new();
    shop.project.action(
        "ticket.transition",
        "issue-transition",
        "connection = \"stripe\"\nsettings = { repositories = [\"a/b\"] }",
    );
    shop.project.escalate_all();
    let issue = json!({ "number": 1, "state": "open", "title": nasty });
    shop.target.route("GET /repos/a/b/issues/1", move |_| Response::json(issue.clone()));
    let server = shop.project.serve();
    let (bot, ann) = (server.agent(&shop.bot), Browser::logged_in(&server, &shop.ann));

    let readable = "שלום مرحبا 👩‍👩‍👧\nsecond line";
    let params = json!({ "repository": "a/b", "number": 1, "state": "closed", "comment": format!("{nasty}\nend") });
    let said = json!({
        "reason": nasty, "source": format!("{readable}{nasty}"), "actor": nasty, "session": nasty, "turn": nasty,
    });
    let id = bot.propose_with("ticket.transition", params, said).assert_state("pending").id();
    bot.propose(&nasty, json!({})).assert_code("unknown-action");
    ann.submit(&ann.open("/status"), "pause", &[("scope", "agent:bot"), ("reason", &nasty)]);

    let pending = ann.proposal(&id);
    assert!(pending.0.contains(readable));
    pending.shows(r"\u{202e}\u{200b}\u{e0041}\u{1b}\u{2028} \n end");
    let inbox = ann.open("/");
    ann.submit(&pending, "deny", &[("note", &nasty)]).assert_status(303);
    let search = ann
        .send(ann.site.request(Method::GET, "/history").query(&[("q", &nasty), ("agent", &nasty)]));
    let pages = [
        pending,
        inbox,
        ann.proposal(&id),
        ann.open("/history"),
        ann.open("/status"),
        Html(search.text),
    ];
    for page in pages {
        page.shows(MARKUP).shows(r"\u{202e}");
        assert!(!page.0.contains("<script>") && !page.0.contains(HIDDEN), "{}", page.0);
    }
}

#[test]
fn a_quorum_takes_different_people_of_the_group_and_one_denial_ends_it() {
    let shop = Shop::with_quorum_of_two();
    let ben = shop.project.person("ben", &["finance"]);
    let second_key = shop.project.run(&["person", "rotate", "ann"]).ok().stdout;
    let server = shop.project.serve();
    let [id, other] = [6000, 7000].map(|amount| shop.escalate(&server, amount));
    let [ann, ben] = [&shop.ann, &ben].map(|key| Browser::logged_in(&server, key));

    ann.approve(&other);
    ben.submit(&ben.proposal(&other), "deny", &[]).assert_status(303);
    server.agent(&shop.bot).show(&other).assert_code("denied-by-person");

    ann.approve(&id);
    server.person(second_key.trim()).approve(&id).assert_state("pending");
    let page = ann.proposal(&id);
    page.shows("1 of 2 approvals").shows("You approved. It waits for others.");
    assert!(page.form("approve").is_none() && page.form("deny").is_some());
    assert!(shop.target.writes().is_empty());
    ben.approve(&id);
    server.agent(&shop.bot).await_state(&id, "executed");
    assert_eq!(shop.target.refunds(), [6000]);
}

#[test]
fn revoking_a_key_voids_the_votes_that_were_cast_with_it_and_no_others() {
    let shop = Shop::with_quorum_of_two();
    let bea = shop.project.person("bea", &["finance"]);
    let rotated = shop.project.run(&["person", "rotate", "ann", "--json"]).ok().json();
    let (stolen, mut server) = (rotated["key"].as_str().unwrap(), shop.project.serve());
    let [by_api, by_page, her_own] =
        [6000, 6001, 6002].map(|amount| shop.escalate(&server, amount));
    server.person(stolen).approve(&by_api).assert_state("pending");
    Browser::logged_in(&server, stolen).approve(&by_page);
    server.person(&shop.ann).approve(&her_own).assert_state("pending");

    shop.project.run(&["person", "revoke", "ann", rotated["key_id"].as_str().unwrap()]).ok();
    reload(&mut server);
    for id in [by_api, by_page] {
        server.person(&bea).approve(&id).assert_state("pending");
    }
    server.person(&bea).approve(&her_own);
    server.agent(&shop.bot).await_state(&her_own, "executed");
    assert_eq!(shop.target.refunds(), [6002]);
}

#[test]
fn each_rule_needs_its_own_group_and_a_removed_persons_vote_lapses() {
    let shop = Shop::new();
    shop.project.policy(
        r#"@id("legal") @escalate("Legal looks too") @approvers("legal") forbid (principal, action, resource);"#,
    );
    let [ben, lee] = [("ben", "finance"), ("lee", "legal")]
        .map(|(name, group)| shop.project.person(name, &[group]));
    let mut server = shop.project.serve();
    let id = shop.escalate(&server, 6000);
    server.person(&shop.ann).approve(&id).assert_state("pending");

    shop.project.run(&["person", "remove", "ann"]).ok();
    reload(&mut server);
    Browser::logged_in(&server, &ben).proposal(&id).shows("0 of 1 approval from finance");
    server.person(&lee).approve(&id).assert_state("pending");
    server.person(&ben).approve(&id);
    server.agent(&shop.bot).await_state(&id, "executed");
}

#[test]
fn an_unconfirmed_write_is_read_again_or_resolved_from_its_page() {
    let shop = Shop::new();
    shop.project.config("[timing]\nreread = \"1ms\"");
    shop.target.set_refund_status("pending");
    let server = shop.project.serve();
    let (bot, ann) = (server.agent(&shop.bot), Browser::logged_in(&server, &shop.ann));
    let ids = ["ch_a", "ch_b"]
        .map(|charge| bot.submit(REFUND, json!({ "charge": charge, "amount": 100 })).id());
    for id in &ids {
        eventually("it is no longer read again", || {
            bot.await_state(id, "unconfirmed")["final"] == true
        });
    }
    let [read, resolved] = ids;
    assert_eq!(ann.open("/unconfirmed").ids(), [resolved.clone(), read.clone()]);
    ann.open("/").shows("Some writes may have happened");

    let finding = [("happened", "true"), ("note", "It is in the dashboard")];
    ann.submit(&ann.proposal(&resolved), "resolve", &finding).assert_status(303);
    bot.show(&resolved).assert_state("unconfirmed").assert_code("resolved-happened");
    ann.proposal(&resolved).shows("Resolved by ann").shows("It is in the dashboard");

    shop.target.set_refund_status("succeeded");
    ann.submit(&ann.proposal(&read), "recheck", &[]).assert_status(303);
    bot.await_state(&read, "executed");
    ann.open("/unconfirmed").shows("Nothing is in doubt");
    assert_eq!(shop.target.writes().len(), 2);
}

#[test]
fn a_cause_that_is_kept_from_the_agent_is_shown_to_people() {
    let shop = Shop::new();
    shop.target.route("GET /v1/charges/*", |_| Response::json(json!({ "description": TOKEN })));
    let server = shop.project.serve();
    let bot = server.agent(&shop.bot);
    let id = bot.propose(REFUND, refund(100)).assert_state("denied").id();
    let page = Browser::logged_in(&server, &shop.ann).proposal(&id);
    page.shows("Kept from the agent").shows("own credential").lacks(TOKEN);
    assert!(!bot.show(&id).text.contains("credential"));
}
