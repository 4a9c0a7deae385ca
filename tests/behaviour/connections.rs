//! What `check` makes of connections and guards, as the manual writes them and with mistakes.

use crate::{github_app, harness::*};

const CONNECTIONS: &str = include_str!("../../docs/reference/connections.md");
const GUARDS: &str = include_str!("../../docs/reference/guards.md");

/// A project with all the TOML of a page, and the credentials that it names.
fn project_of(page: &str) -> Project {
    let project = Project::new();
    for block in code_blocks(page, "toml") {
        project.config(block);
        for key in ["credential", "ca", "client_certificate", "client_key"] {
            for rest in block.split(&format!("{key} = \"")).skip(1) {
                project.credential(rest.split('"').next().unwrap(), TOKEN);
            }
        }
    }
    project
}

#[test]
fn the_manuals_examples_load() {
    let project = project_of(CONNECTIONS);
    project.credential("github_app.pem", &github_app::KEY.serialize_pem());
    for file in code_blocks(CONNECTIONS, "ini") {
        project.credential("aws", file);
        assert_eq!(project.run(&["check", "--json"]).ok().json()["connections"], 5);
    }
    assert_eq!(project_of(GUARDS).run(&["check", "--json"]).ok().json()["guards"], 3);
}

#[test]
fn a_guard_that_is_misconfigured_fails_the_check_at_its_line() {
    let project = project_of(GUARDS);
    let clean = project.read("writgate.toml");
    // What is replaced, by what, words on the line that is blamed, and what the error must say.
    for (old, new, blamed, says) in [
        (r#""house", "#, r#""huose", "#, "huose", "did you mean `house`"),
        (r#""house", "#, "", "[guards.house]", "would stop nothing"),
        ("\"home-assistant\"", "\"homeassistant\"", "homeassistant", "`home-assistant`"),
        ("connection = \"home\"", "connection = \"hmoe\"", "hmoe", "`home`"),
        ("\"input_boolean.agent_may_act\"", "\"all\"", "\"all\"", "one entity's id"),
        ("people = [\"3f", "# [\"3f", "[guards.house]", "needs `people`"),
        ("people = [\"3f", "people = [] # ", "people = []", "is empty"),
        ("people = [\"3f", "poeple = [\"3f", "poeple", "`people`"),
        ("\"/enabled\"", "\"enabled\"", "\"enabled\"", "JSON pointer"),
        ("changed_by = ", "# ", "[guards.agent-writes]", "needs `changed_by`"),
        ("kind = \"file\"", "kind = \"file\"\ntimeout = \"0s\"", "0s", "from 1ms"),
    ] {
        project.write("writgate.toml", &clean).edit_config(old, new);
        let run = project.run(&["check", "--json"]).exits(2).says(says);
        let line = project.read("writgate.toml").lines().position(|line| line.contains(blamed));
        assert_eq!(run.error()["line"], line.unwrap() + 1, "{run}");
    }
}
