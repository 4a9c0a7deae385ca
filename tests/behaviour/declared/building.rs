//! `handler new` and `handler build`, with no tool installed.

use std::fs;

use super::Folder;
use crate::harness::*;

fn scaffold() -> Project {
    let project = Project::empty();
    project.run(&["handler", "new", "flag-set"]).ok().prints("action.toml");
    project
}

fn build(project: &Project) -> Run {
    Run::of(project.command(&["handler", "build", "flag-set", "--json"]).env("PATH", "/none"))
}

#[test]
fn a_new_handler_builds_with_nothing_installed_to_the_same_bytes_and_passes_its_cases() {
    let (first, second) = (scaffold(), scaffold());
    let digest = build(&first).ok().json()["digest"].clone();
    // As an editor on Windows saves it.
    let text = second.read("flag-set/action.toml");
    second.write("flag-set/action.toml", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    assert_eq!(build(&second).ok().json()["digest"], digest);
    second.write("flag-set/action.toml", text.replace("has no flag", "lacks"));
    assert_ne!(build(&second).ok().json()["digest"], digest);
    first
        .run(&["handler", "test", "flag-set"])
        .ok()
        .prints("changes nothing is not called executed");
}

#[test]
fn a_mistake_is_shown_with_its_line_and_remedy() {
    let project = scaffold();
    let text = project.read("flag-set/action.toml");
    let (body, expected) =
        ("{ percent = \"{{ params.percent }}\" }", "\npercent = \"{{ params.percent }}\"");
    for (old, new, remedy) in [
        ("format = 1", "format = 2", "`format = 1`"),
        ("may_be_missing", "maybe_missing", "did you mean `may_be_missing`?"),
        ("may_be_missing = true", "may_be_missing = \"yes\"", "true or false"),
        ("may_be_missing = true", "next = { page = 2 }", "needs `items`"),
        ("may_be_missing = true", "headers = { authorization = \"x\" }", "connection's `headers`"),
        ("{{ flag.percent }}", "{{ flags.percent }}", "did you mean `flag`?"),
        ("{{ flag.percent }}", "{{ facts.percent }}", "name the read itself"),
        ("{{ flag.percent }}", "{{ flag.percent | lowre }}", "no filter `lowre`"),
        ("{{ flag.percent }}", "{{ flag.name.lower() }}", "value | lower"),
        ("{{ flag.percent }}", "{{ flag.percent", "end it with `}}`"),
        ("{{ flag.percent }}", "{% if flag %}1{% endif %}", "if CONDITION else"),
        ("percent = \"{{ flag", "percnt = \"{{ flag", "did you mean `percent`?"),
        ("facts.percent is undefined", "facts.percent == null", "write `none`"),
        ("facts.percent is undefined", "facts.percent && true", "write `and`"),
        ("facts.percent is undefined", "flag is none", "put the value into [facts]"),
        ("{{ facts.percent is undefined }}", "{{ facts.percent }} > 1", "always counts as true"),
        ("has no flag {{ params.flag", "has no flag {{ params.flg", "did you mean `flag`?"),
        ("has no flag {{ params.flag", "has no flag {{ environment", "`params.environment`"),
        ("has no flag {{ params.flag", "has no flag {{ settings.team", "[settings.team]"),
        ("[\"{{ params.environment }}", "[\"{{ facts.percent }}", "remove `targets` from the WIT"),
        (
            "PUT /environments/",
            "POST /environments/",
            "add \"POST /environments/*/flags/*\" to `write`",
        ),
        ("PUT /environments/", "GET /environments/", "POST or PUT"),
        ("PUT /environments/", "PUT https://example.com/", "under the connection's URL"),
        ("PUT /environments/", "PUT /environments?x=1/", "`query = "),
        (
            "PUT /environments/{{ params.environment }}",
            "PUT /environments/{environment}",
            "two braces",
        ),
        (body, "'{\"percent\": {{ params.percent }}}'", "never spliced"),
        (body, "{ percent = {{ params.percent }} }", "in quotes"),
        (body, "{ percent = \"{{ id }}\" }", "only after a write"),
        ("json = {", "id = \"{{ reply.id }}\"\njson = {", "`apply: func"),
        ("json = {", "summary = \"x\"\njson = {", "above the first [table]"),
        (expected, "\npercent = \"{ params.percent }\"", "two braces"),
        (expected, "\nunchecked = [\"flag\"]", "above the first [table]"),
        (expected, "\nshare = 1", "shows = "),
        (expected, "\nshare = { shows = \"{{ params.percent }}\", equals = 1 }", "could not fail"),
        (expected, "\npercent = { shows = \"{{ flag.percent }}\" }", "equals, contains"),
    ] {
        let line = text[..text.find(old).unwrap() + old.len()].lines().count();
        project.write("flag-set/action.toml", text.replacen(old, new, 1));
        let run = project.run(&["handler", "build", "flag-set"]).exits(2);
        run.says(&format!("action.toml:{line}:")).says(remedy);
    }
    assert!(!project.path("flag-set/flag-set.wasm").exists());
}

#[test]
fn steps_that_would_be_ignored_are_refused() {
    let project = scaffold();
    project.write("flag-set/src/lib.rs", "");
    project
        .run(&["handler", "build", "flag-set"])
        .exits(2)
        .says("has both action.toml and src/lib.rs");
}

#[test]
fn the_manuals_example_builds() {
    let page = fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../docs/guides/declared-handlers.md"
    ));
    let (page, project) = (page.unwrap(), Project::empty());
    let folder = Folder {
        params: "/// @max-length(99)\nrepo: string,\n/// @range(1, 99)\nindex: u32,\n/// @max-length(99)\ntitle: string",
        facts: "/// @max-length(99)\ntitle: string,\nlocked: bool",
        routes: "read = ['GET /repos/*/*/issues/*']\nwrite = ['PATCH /repos/*/*/issues/*']\n\
                 [settings.owner]\ntype = 'text'\ndescription = 'Whose'",
        action: code_blocks(&page, "toml")[0],
        types: "",
    };
    folder.write(&project, "rename");
    project.run(&["handler", "build", "rename"]).ok().prints("sha256:");
}
