//! A running gate follows the keys in its config, without a signal. No test here waits for that.

use crate::harness::*;

fn revoke_oldest(project: &Project, kind: &str, table: &str, name: &str) {
    let listed = project.run(&[kind, "list", "--json"]).ok().json();
    project.run(&[kind, "revoke", name, listed[table][0]["keys"][0]["id"].as_str().unwrap()]).ok();
}

#[test]
fn a_key_works_from_the_command_that_adds_it_to_the_one_that_takes_it_back() {
    let project = Project::new();
    let server = project.serve();
    for (kind, table, url, path) in [
        ("agent", "agents", server.agents_url(), "/v1/actions"),
        ("person", "people", server.people_url(), "/v1/proposals"),
    ] {
        let new_key = |verb| project.run(&[kind, verb, "it"]).ok().stdout.trim().to_owned();
        let status = |key: &String| Api::new(url, Some(key)).get(path).status;
        let old = new_key("add");
        assert_eq!(status(&old), 200);
        let new = new_key("rotate");
        assert_eq!([&old, &new].map(status), [200, 200]);
        revoke_oldest(&project, kind, table, "it");
        assert_eq!([&old, &new].map(status), [401, 200]);
        project.run(&[kind, "remove", "it"]).ok();
        assert_eq!([&old, &new].map(status), [401, 401]);
    }
}

#[test]
fn nothing_else_in_a_half_edited_project_takes_effect_or_stands_in_the_way() {
    let (project, target) = (Project::new(), Target::start());
    project.with_refunds(&target).permit_all();
    let (bot, leaked, server) = (project.agent("bot"), project.agent("leaked"), project.serve());

    project.policy("forbid (principal, action, resource) when {").config("[conections.x]");
    project.edit_config("currency = \"usd\"", "currency = \"eur\"");
    project.run(&["agent", "remove", "leaked"]).ok();
    server.agent(&leaked).get("/v1/actions").assert_status(401);
    server.agent(&bot).propose(REFUND, refund(100)).assert_state("executed");
}

#[test]
fn a_broken_file_can_only_take_keys_away() {
    let project = Project::new();
    let (bot, leaked, server) = (project.agent("bot"), project.agent("leaked"), project.serve());
    let hash = |key: &str| writgate_core::digest::Digest::of(key).to_string();

    project.config("this is not TOML").edit_config(&hash(&leaked), &hash("wga_new"));
    server.await_log("no new one is taken");
    let status = |key: &str| server.agent(key).get("/v1/actions").status;
    eventually("the key that left is refused", || status(&leaked) == 401);
    assert_eq!([&bot, "wga_new"].map(status), [200, 401]);
    project.edit_config("this is not TOML", "");
    eventually("the new key is taken", || status("wga_new") == 200);
}

#[test]
fn an_attribute_of_another_type_than_policy_knows_waits_for_a_reload() {
    let project = Project::new();
    let (bot, server) = (project.agent_with("bot", &["tier:=2"]), project.serve());
    project.edit_config("tier = 2", "tier = \"2\"");
    server.await_log("is not served until a reload");
    eventually("it is refused", || server.agent(&bot).get("/v1/actions").status == 401);
}
