//! A connection that an operator logs in with `writgate connection login`.

pub(crate) mod provider;

use std::thread;

use self::provider::{Provider, SECRETS, TOKENS, writers};
use crate::harness::*;

struct Shop {
    project: Project,
    target: Target,
    provider: Provider,
    bot: String,
}

impl Shop {
    fn new(token_life: Value) -> Self {
        let (project, target, provider) =
            (Project::new(), Target::start(), Provider::start(token_life));
        project.with_refunds(target.accept_any()).permit_all();
        project.edit_config("kind = \"bearer\"", &provider.auth("oauth-login"));
        let bot = project.agent("bot");
        Self { project, target, provider, bot }
    }

    fn logged_in(token_life: Value) -> Self {
        let shop = Self::new(token_life);
        shop.provider.log_in(&shop.project, "stripe", "shop");
        shop
    }

    fn refund(&self, server: &Server, amount: u64) -> Reply {
        server.agent(&self.bot).propose(REFUND, refund(amount))
    }
}

#[test]
fn a_login_serves_a_running_executor_until_the_logout_and_is_stored_only_sealed() {
    let shop = Shop::new(json!(3600));
    let Shop { project, provider, target, .. } = &shop;
    project.run(&["check"]).exits(2).says("token_key");
    let mut login = project.begin_login("stripe");
    let server = project.serve();
    let denied = shop.refund(&server, 100).assert_state("denied").assert_code("login-needed");
    assert!(denied.text.contains("writgate connection login stripe"), "{}", denied.text);

    let back = provider.agree(&login.url, "shop").to_string();
    let forged = back.replace("state=", "state=x");
    Api::new(&forged, None).get("").assert_status(400);
    login.paste(&forged).paste(&format!(" {back}\r")).end().unwrap();
    project.run(&["connection", "logins"]).ok().prints("linked").prints("  shop");
    let redeemed = provider.server.writes().pop().unwrap();
    assert!(redeemed.header("authorization").unwrap().starts_with("Basic "));
    for amount in [100, 200] {
        shop.refund(&server, amount).assert_state("executed");
    }
    assert_eq!(writers(target), ["shop.1", "shop.1"]);
    let all = project.store_text() + &server.log();
    let verifier = redeemed.field("code_verifier").unwrap();
    assert!(SECRETS.iter().chain([&&*verifier]).all(|secret| !all.contains(secret)));

    // The token was given for this target alone.
    let other = Target::start();
    project.edit_config(&target.url(), &other.accept_any().url());
    project.run(&["check", "--online"]).exits(1).prints("connection login stripe");
    project.edit_config(&other.url(), &target.url());
    assert_eq!(other.requests(), []);

    project.run(&["connection", "logout", "stripe"]).ok().prints("has revoked");
    assert!(
        provider.server.writes().pop().unwrap().field("token").unwrap().starts_with(SECRETS[1])
    );
    shop.refund(&server, 300).assert_state("denied").assert_code("login-needed");
    assert_eq!(["linked", "unlinked"].map(|event| project.count_entries(event)), [1, 1]);
}

#[test]
fn a_login_under_earlier_settings_is_revoked_without_another_providers_secret() {
    let Shop { project, provider, .. } = &Shop::logged_in(json!(3600));
    let log_out = || {
        project.run(&["connection", "logout", "stripe"]).ok().prints("has revoked");
        let request = provider.server.writes().pop().unwrap();
        assert!(
            request.is("POST /revoke") && request.field("token").unwrap().starts_with(SECRETS[1])
        );
        request.header("authorization").is_some()
    };
    project.edit_config("client_id =", "scope = \"refunds\", client_id =");
    assert!(log_out());

    provider.log_in(project, "stripe", "shop");
    project.edit_config(&provider.server.url(), &Provider::start(json!(3600)).server.url());
    assert!(!log_out());
}

#[test]
fn a_provider_that_refuses_or_cannot_be_trusted_is_named_and_nothing_is_stored() {
    let Shop { project, provider, .. } = &Shop::new(json!(3600));
    let mut login = project.begin_login("stripe");
    let back =
        provider.agree(&login.url, "shop").to_string().replace("code=", "error=access_denied&x=");
    assert!(login.paste(&back).end().unwrap_err().contains("access_denied"));

    let url = provider.server.url();
    for (issuer, methods, fault) in [
        (&*url, json!(["plain"]), "PKCE"),
        ("https://other.example.com", json!(["S256"]), "calls itself"),
    ] {
        let metadata = json!({
            "issuer": issuer, "authorization_endpoint": url, "token_endpoint": url,
            "code_challenge_methods_supported": methods,
        });
        provider.server.route("GET /.well-known/*", move |_| Response::json(metadata.clone()));
        project.run(&["connection", "login", "stripe", "--port", "0"]).exits(1).says(fault);
    }
    assert_eq!(project.sql_value("SELECT count(*) FROM logins"), "0");
}

#[test]
fn nodes_that_refresh_at_once_never_send_a_refresh_token_twice() {
    // Each token is over at once, so every request wants a refresh.
    let shop = Shop::logged_in(json!(0));
    let mut servers = [shop.project.serve(), shop.project.serve()];
    thread::scope(|scope| {
        for (amount, server) in (1..=6).zip(servers.iter().cycle()) {
            let shop = &shop;
            scope.spawn(move || shop.refund(server, amount).assert_state("executed"));
        }
    });
    servers.iter_mut().for_each(Server::kill);
    shop.refund(&shop.project.serve(), 7).assert_state("executed");
    let mut sent = Vec::from_iter(shop.provider.server.writes().iter().map(|it| it.body.clone()));
    let count = sent.len();
    sent.sort();
    sent.dedup();
    assert!(sent.len() == count && count > 7, "{count} requests, {} distinct", sent.len());
}

#[test]
fn a_refresh_that_fails_or_is_cut_off_loses_the_login_only_if_the_provider_has_rotated() {
    let shop = Shop::logged_in(json!(0));
    let (Shop { project, provider, .. }, mut server) = (&shop, shop.project.serve());
    for fault in [Fault::StatusBefore(503), Fault::DropBefore] {
        provider.server.on_next(TOKENS, fault);
        shop.refund(&server, 1).assert_state("denied").assert_code("token-unavailable");
    }
    shop.refund(&server, 1).assert_state("executed");

    provider.server.on_next(TOKENS, Fault::HoldAfter);
    thread::scope(|scope| {
        let request = server.agent(&shop.bot).request(reqwest::Method::POST, "/v1/proposals");
        let body = json!({ "action": REFUND, "params": refund(2), "reason": "A test" });
        scope.spawn(move || drop(request.json(&body).send()));
        provider.server.await_held();
        server.kill();
    });
    provider.server.release();
    assert_ne!(project.sql_value("SELECT leased_until FROM logins"), "0");
    project.sql("UPDATE logins SET leased_until = 1");
    let (owner, server) = (project.person("owner", &[]), project.serve());
    let faults = || server.person(&owner).get("/v1/status")["faults"].clone();
    assert_eq!(faults(), json!([]));
    for amount in [3, 4] {
        shop.refund(&server, amount).assert_state("denied").assert_code("login-needed");
    }
    assert_eq!(project.count_entries("refresh-refused"), 1);
    assert_eq!(faults()[0]["code"], "login-needed");
    provider.log_in(project, "stripe", "shop");
    assert_eq!(faults(), json!([]));
    shop.refund(&server, 3).assert_state("executed");
    assert!(!shop.target.refunds().contains(&4));
}

#[test]
fn a_refused_token_is_replaced_and_no_reply_may_hold_an_old_one_or_a_refresh_token() {
    let shop = Shop::logged_in(Value::Null);
    let (Shop { project, target, .. }, server) = (&shop, shop.project.serve());
    target.on_next_write(Fault::StatusBefore(401));
    shop.refund(&server, 1).assert_state("failed");
    shop.refund(&server, 2).assert_state("executed");
    assert_eq!(writers(target), ["shop.1", "shop.2"]);

    // A new first line replaces the key, and the old one still opens what it sealed.
    project.credential(
        "token_key",
        &format!("{}\n{}", "n".repeat(40), project.read("credentials/token_key")),
    );
    for secret in [format!("{}.shop.0.1", SECRETS[0]), format!("{}.shop.0.2", SECRETS[1])] {
        target.route("GET /*", move |_| Response::json(json!({ "log": secret })));
        shop.refund(&server, 3).assert_state("denied").assert_code("reply-unreadable");
    }
}

#[test]
fn connection_add_writes_a_login_and_check_finds_mistakes_in_one() {
    let project = Project::new();
    let add = ["connection", "add", "notes", "https://notes.example.com/mcp/", "--mcp"];
    project.run(&[&add[..], &["--personal"]].concat()).exits(2).says("public_url");
    project.run(&[&add[..], &["--oauth-login"]].concat()).ok().says("connection login notes");
    let table = "kind = \"mcp\"\nurl = \"https://notes.example.com/mcp/\"\nauth = { kind = \"oauth-login\" }";
    assert!(project.read("writgate.toml").contains(table));
    project.run(&["check"]).ok();
    let config = project.read("writgate.toml");
    for (keys, fault) in [
        ("token_url = \"https://a.example.com\"", "both `authorize_url` and `token_url`"),
        ("credential = \"secret\"", "`client_id`"),
        ("issuer = \"ftp://a.example.com\"", "https://"),
    ] {
        project.write(
            "writgate.toml",
            config.replace("\"oauth-login\"", &format!("\"oauth-login\", {keys}")),
        );
        project.run(&["check"]).exits(2).says(fault);
    }
}
