//! `writgate handler test`, and through it every shipped handler.

use std::{fs, path::Path};

use crate::harness::{Project, Run, component, json};

const HANDLERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../handlers");

/// One case for the hostile handler, which behaves unless its params say otherwise.
const SET_A_KEY: &str = r#"format = 1

[[case]]
name = "a key is set"
params = { key = "a", value = "new" }
before."GET /kv/a".body = "old"
after."GET /kv/a".body = "new"
write = [{ request = "PUT /kv/a", body = "new" }]
expect = { state = "executed", facts.value = "old" }
"#;

fn run_cases(project: &Project, handler: &str, cases: &str, options: &[&str]) -> Run {
    project.write("cases.toml", cases);
    let mut command = project.command(&["handler", "test", "--component"]);
    Run::of(command.arg(component(handler)).args(options))
}

fn run_edited(project: &Project, old: &str, new: &str) -> Run {
    assert!(SET_A_KEY.contains(old), "{old}");
    run_cases(project, "testing/hostile", &SET_A_KEY.replace(old, new), &["--only", "key"])
}

#[test]
fn every_shipped_handler_passes_its_cases() {
    let project = Project::empty();
    let shipped = project.run(&["init", "--json"]).ok().json()["handlers"].clone();
    assert_eq!(shipped.as_array().unwrap().len(), 20);
    let project = Project::new();
    for name in shipped.as_array().unwrap().iter().map(|name| name.as_str().unwrap()) {
        project
            .run(&["handler", "test", &format!("{HANDLERS}/{name}"), "--shipped", name])
            .ok()
            .prints("ok    the edges of the bounds break nothing");
    }
}

#[test]
fn a_built_handler_is_tested_in_its_folder_with_no_project() {
    let folder = Project::empty();
    for file in ["handler.toml", "cases.toml"] {
        folder.write(file, fs::read(Path::new(HANDLERS).join("mail-send").join(file)).unwrap());
    }
    folder.run(&["handler", "test"]).exits(2).says("mail-send.wasm").says("handler build");
    folder.write("mail-send.wasm", fs::read(component("mail-send")).unwrap());
    let report = folder.run(&["handler", "test", "--json"]).ok().json();
    assert_eq!((&report["passed"], &report["failed"]), (&json!(7), &json!(0)));

    let earlier = std::time::UNIX_EPOCH;
    fs::File::open(folder.path("mail-send.wasm")).unwrap().set_modified(earlier).unwrap();
    folder.run(&["handler", "test"]).ok().says("handler.toml has changed since the last build");
}

#[test]
fn mistakes_that_no_case_shows_are_found_unasked() {
    let cases = r#"format = 1
[[case]]
name = "the note is set"
params.text = "Hello"
before."GET /note".json = "Old"
after."GET /note".json = "Hello"
expect.state = "executed"
"#;
    let project = Project::new();
    run_cases(&project, "testing/careless", cases, &[])
        .exits(1)
        .prints("ok    the note is set")
        .prints("with `text` outside ASCII")
        .prints("crashed in `plan`: panicked at testing/careless/src/lib.rs:9:")
        .prints("is not a char boundary")
        .prints("FAIL  a target that accepts the write and changes nothing is not called executed")
        .prints(r#"without its `after`, "the note is set" (cases.toml:3) is still executed"#)
        .prints("careless: 1 passed, 2 failed");

    // Nor can the second be dodged by scripting no change.
    let unchanged = cases.replace("after.", "# after.").replace("Old", "Hello");
    run_cases(&project, "testing/careless", &unchanged, &[])
        .exits(1)
        .prints("this needs a case that is executed, with the change in `after`");
}

#[test]
fn a_case_fails_on_each_thing_that_it_gives_and_says_how() {
    let project = Project::new();
    run_edited(&project, "a key is set", "a key is set").ok();
    for (old, new, says) in [
        (
            r#"facts.value = "old""#,
            r#"facts.value = "x""#,
            r#"facts.value: expected "x", found "old""#,
        ),
        (r#"facts.value = "old""#, r#"targets = ["b"]"#, r#"targets[0]: expected "b", found "a""#),
        (r#"facts.value = "old""#, r#"message = "gone""#, r#"message: expected it to hold "gone""#),
        (
            r#"facts.value = "old""#,
            "observed = {}",
            r#"observed.value: expected nothing, found "new""#,
        ),
        ("PUT /kv/a", "PUT /kv/b", r#"write 1: request: expected "PUT /kv/b", found "PUT /kv/a""#),
        (r#""new" }]"#, r#""new" }, {}]"#, "writes: expected 2, found 1; PUT /kv/a"),
        (
            r#""new" }]"#,
            r#""new", reply.status = 403 }]"#,
            r#"expected "executed", found "failed""#,
        ),
        (r#"after."GET /kv/a""#, r#"after."GET /kv/b""#, r#"never read "GET /kv/b""#),
        (
            r#"before."GET /kv/a""#,
            r#"before."GET /kv/b""#,
            r#"read "GET /kv/a", which `before` has no"#,
        ),
        (r#"key = "a""#, r#"key = """#, "`key` is \"\", which is too short"),
        (r#"key = "a""#, r#"key = "a", mode = "leave-routes""#, "outside the read routes"),
        (r#"key = "a""#, r#"key = "a", mode = "skip-read""#, "without having read the target"),
        (r#"key = "a""#, r#"key = "a", mode = "panic", step = "apply", text = "Oops""#, "Oops"),
    ] {
        run_edited(&project, old, new)
            .exits(1)
            .prints("FAIL  a key is set (cases.toml:4)")
            .prints(says);
    }
}

#[test]
fn a_mistake_in_the_cases_is_shown_at_its_line() {
    let project = Project::new();
    for (old, new, line, says) in [
        ("format = 1", "format = 2", 1, "reads format 1"),
        ("expect =", "expected =", 9, "did you mean `expect`?"),
        (r#"state = "executed""#, r#"state = "execued""#, 9, "did you mean `executed`?"),
        (r#".body = "old""#, r#".bodi = "old""#, 6, "did you mean `body`?"),
        (r#".body = "old""#, " = []", 6, "a list of replies"),
        (r#".body = "old""#, ".rows = []", 6, "a reply over http has no `rows`"),
        (r#".body = "old""#, " = { lost = true, status = 200 }", 6, "both `lost` and `status`"),
        (r#"before."GET"#, r#"before."PUT"#, 6, "is not a read"),
        ("params =", "settings.zones = 1\nparams =", 5, "has no setting `zones`"),
    ] {
        assert!(SET_A_KEY.contains(old), "{old}");
        let run = run_cases(&project, "testing/hostile", &SET_A_KEY.replace(old, new), &["--json"]);
        let error = run.exits(2).says(says).error();
        assert_eq!((&error["code"], &error["line"]), (&json!("bad-cases"), &json!(line)), "{new}");
    }
    run_edited(&project, "a key is set", "another name").exits(2).says("no case was run");
    let windows = format!("\u{feff}{}", SET_A_KEY.replace('\n', "\r\n"));
    run_cases(&project, "testing/hostile", &windows, &["--only", "key"]).ok();
}

#[test]
fn a_case_states_bytes_parts_and_the_id_that_the_host_fills_in() {
    const CASES: &str = r#"format = 1
[[case]]
name = "an upload"
params.script = '''{"writes": [
    {"method": "POST", "path": ["things"], "bytes": [255, 0]},
    {"method": "POST", "path": ["things", "x", "labels"], "fill": [{"segment": 1}],
     "parts": [{"name": "a", "data": "hi"}, {"name": "b", "file": "b.png", "type": "image/png", "data": [255]}]}]}'''
expect.state = "accepted"
[[case.write]]
base64 = "/wA="
reply.json = { id = 7 }
[[case.write]]
request = "POST /things/7/labels"
parts = [{ name = "a", text = "hi" }, { name = "b", file_name = "b.png", content_type = "image/png", base64 = "/w==" }]
"#;
    let project = Project::new();
    let run = |old, new| {
        run_cases(&project, "testing/scripted", &CASES.replace(old, new), &["--only", "upload"])
    };
    run("text = \"hi\"", "base64 = \"aGk=\"").ok();
    run("/wA=", "/wE=").exits(1).prints("write 1: base64");
    run("text = \"hi\"", "text = \"ho\"").exits(1).prints("write 2: parts");
    run("id = 7", "id = 8").exits(1).prints("POST /things/8/labels");
    run("id = 7", "id = '..'").exits(1).prints("`invalid-path`");
    run("id = 7", "errors = [{ message = 'No' }]").exits(1).prints("`graphql-error`");
}
