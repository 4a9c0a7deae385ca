//! A remote server behind oidc-provider, of which the config knows only the URL.

use std::{process::Command, thread};

use super::{import, listening, program};
use crate::{
    harness::*,
    start::{Oidc, Visitor, free_port},
};

#[test]
fn the_provider_is_found_a_client_registered_and_each_account_has_its_session() {
    let (port, pages_port, project) = (free_port(), free_port(), Project::new());
    let (provider, pages) =
        (Oidc::start("http://127.0.0.1/back"), format!("http://127.0.0.1:{pages_port}"));
    let script =
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/services/mcp_servers/behind_login.mjs");
    let mut node = Command::new(program("bin/node"));
    node.args([script, &port.to_string(), &provider.url]).env("NODE_PATH", program("node_modules"));
    let (_notes, url) = (listening(&mut node, port), format!("http://127.0.0.1:{port}"));
    let seen = || Api::new(&url, None).get("/seen").json;

    project
        .run(&["connection", "add", "tools", &format!("{url}/notes"), "--mcp", "--oauth-login"])
        .ok();
    let mut login = project.begin_login("tools");
    assert!(Visitor::new("operator").browse(login.url.as_str()).contains("close this page"));
    assert!(!login.end().unwrap().contains("no refresh token"));
    import(&project, &["page_someone"]);
    let bot = project.permit_all().agent("bot");
    let page = |agent: &Api, text: &str| agent.propose("page_someone", json!({ "text": text }));

    // This provider ends a login whose refresh token it sees twice.
    let servers = [project.serve(), project.serve()];
    let mut count = 0;
    eventually("the login has been refreshed several times", || {
        thread::scope(|scope| {
            for server in &servers {
                count += 1;
                let (agent, text) = (server.agent(&bot), count.to_string());
                scope.spawn(move || page(&agent, &text).assert_state("accepted"));
            }
        });
        seen()["tokens"].as_u64().unwrap() > 4
    });
    assert!(seen()["notes"][0].as_str().unwrap().starts_with("operator: "));
    drop(servers);

    let keys =
        ["ann", "bob"].map(|name| (name, project.person(&format!("{name}@example.com"), &[])));
    project
        .edit_config("oauth-login", "personal")
        .edit_config("people = \"127.0.0.1:0\"", &format!("people = \"127.0.0.1:{pages_port}\""))
        .edit_config("[listen]", &format!("public_url = \"{pages}\"\n[listen]"))
        .config(&format!(
            "[issuers.login]\nurl = \"{}\"\naudience = \"urn:writgate\"\n[agents.bot.actor]\nissuer = \"login\"",
            provider.url
        ));
    let server = project.serve();
    for (name, key) in keys {
        let mut visitor = Visitor::new(name);
        let agent = server.agent(&bot).acting_for(&provider.token_of(&mut visitor, "urn:writgate"));
        page(&agent, "hello").assert_state("denied").assert_code("not-linked");
        let accounts =
            visitor.submit(&format!("{pages}/login"), &[("key", &key), ("next", "/accounts")]);
        let token =
            accounts.split("name=\"token\" value=\"").nth(1).unwrap().split('"').next().unwrap();
        let linked = visitor.submit(
            &format!("{pages}/accounts/link"),
            &[("token", token), ("connection", "tools")],
        );
        assert!(linked.contains("is linked"), "{linked}");
        page(&agent, "hello").assert_state("accepted");
    }
    assert!(
        seen()["notes"].as_array().unwrap().ends_with(&["ann: hello".into(), "bob: hello".into()])
    );
}
