//! An MCP server that Writgate starts: what it can reach, and how it ends.

use std::{net::TcpListener, os::unix::fs::symlink, path::Path};

use super::*;

fn probe(server: &Server, bot: &str, way: &str, at: impl ToString) -> String {
    let params = json!({ "way": way, "at": at.to_string() });
    let reply = server.agent(bot).propose("probe", params).assert_state("executed");
    reply["observed"]["text"].as_str().unwrap().into()
}

fn is_running(start: &Value) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", start["pid"])).is_ok_and(|it| !it.contains(") Z"))
}

#[test]
fn a_command_reaches_what_its_user_can_but_nothing_of_writgates() {
    let guard = "guards = [\"switch\"]\n[guards.switch]\nkind = \"file\"\npath = \"switch\"";
    let it = Scripted::new(Over::Stdio, guard, &["probe"]);
    let (project, elsewhere) = (&it.project, TempDir::new().unwrap());
    fs::write(elsewhere.path().join("kept"), TOKEN).unwrap();
    symlink(elsewhere.path().join("kept"), project.path("credentials/linked")).unwrap();
    project.write("notes.txt", "The operator's own");
    let (server, other) = (project.serve(), TcpListener::bind("127.0.0.1:0").unwrap());
    let try_to = |way: &str, at: &dyn std::fmt::Display| probe(&server, &it.bot, way, at);

    for way in ["read", "write"] {
        assert_eq!(try_to(way, &project.path("notes.txt").display()), "allowed");
    }
    assert_eq!(try_to("write", &it.file("new").display()), "allowed");
    assert_eq!(try_to("connect", &other.local_addr().unwrap().port()), "allowed");

    // An editor saves by putting a new file in the old one's place.
    project.write("writgate.toml", project.read("writgate.toml"));
    let own =
        ["writgate.toml", "credentials/notes", "policies/rules.cedar", "registry/names/probe"];
    for file in own.map(|it| project.path(it)).into_iter().chain([elsewhere.path().join("kept")]) {
        assert!(file.exists(), "{}", file.display());
        for way in ["read", "write", "rename", "link"] {
            assert_ne!(try_to(way, &file.display()), "allowed", "{way} {}", file.display());
        }
    }
    for new in ["switch", "state/new", "policies/new.cedar"] {
        assert_eq!(try_to("write", &project.path(new).display()), "refused", "{new}");
    }
    assert_eq!(
        try_to("rename", &project.path("").display().to_string().trim_end_matches('/')),
        "refused"
    );

    let pid = server.pid();
    assert_eq!(try_to("signal", &pid), "refused");
    assert_eq!(try_to("limit", &pid), "refused");
    assert_eq!(try_to("read", &format!("/proc/{pid}/environ")), "refused");
    assert_eq!(try_to("write", &format!("/proc/{pid}/oom_score_adj")), "refused");
    assert_eq!(try_to("capabilities", &"own"), "0 0");
    for url in [server.agents_url(), server.people_url()] {
        for way in ["connect", "multipath", "fast-open"] {
            assert_eq!(try_to(way, &url.rsplit(':').next().unwrap()), "refused", "{way}");
        }
    }
}

#[test]
fn a_command_has_only_its_named_credentials_and_gives_none_away() {
    let it = Scripted::new(Over::Stdio, "", &["probe"]);
    let server = it.project.serve();
    let ask =
        |way| server.agent(&it.bot).propose("probe", json!({ "way": way, "at": "NOTES_TOKEN" }));
    assert_eq!(probe(&server, &it.bot, "variables", "own"), "NOTES_TOKEN PATH");
    let echoed = ask("secret").assert_state("failed").assert_code("reply-unreadable");

    it.project.credential("notes", "a-new-token-of-25-letters");
    assert_eq!(probe(&server, &it.bot, "length", "NOTES_TOKEN"), "25");
    fs::remove_file(it.project.path("credentials/notes")).unwrap();
    ask("length").assert_code("credential-missing");
    eventually("every process has ended", || !it.log("starts").iter().any(is_running));

    it.project.credential("notes", TOKEN);
    it.set("quirk", "crashes");
    let crashed = ask("length").assert_code("target-unreachable");
    let checked = it.project.run(&["check", "--online"]).exits(1).prints("held its credential");
    let everything = format!(
        "{}{}{checked}{}{}",
        echoed.json,
        crashed.json,
        server.log(),
        it.project.store_text()
    );
    assert!(!everything.contains(TOKEN));
}

#[test]
fn a_command_that_keeps_ending_is_started_with_back_off_and_people_are_told_why() {
    let it = Scripted::new(Over::Stdio, "", &["probe"]);
    let server = it.project.serve();
    it.set("quirk", "crashes");
    it.set("complaint", "the disk is full");
    let ask = || server.agent(&it.bot).propose("probe", json!({ "way": "variables", "at": "own" }));
    let reply = eventually_some("a back-off", || {
        Some(ask()).filter(|it| it.json.to_string().contains("tried again within"))
    });
    assert!(!reply.json.to_string().contains("disk"), "{}", reply.json);
    it.project.run(&["check", "--online"]).exits(1).prints("the disk is full");
    it.set("quirk", "works");
    eventually("it is started again", || ask()["state"] == "executed");
}

#[test]
fn a_command_ends_with_its_executor_and_its_call_is_only_read_back() {
    let it = Scripted::new(Over::Stdio, "", &["write_note"]);
    it.project.config("[timing]\nlease = \"1s\"");
    it.set("quirk", "hangs");
    it.set("a.note", "old");
    let mut server = it.project.serve();
    let id = server.agent(&it.bot).submit("write_note", note("a", "new")).id();
    eventually("the call has landed", || fs::read_to_string(it.file("a.note")).unwrap() == "new");
    server.kill();
    eventually("the command has ended", || !it.log("starts").iter().any(is_running));
    it.project.serve().agent(&it.bot).await_state(&id, "executed");
    assert_eq!(it.log("calls").len(), 1);
}

#[test]
fn a_command_that_hangs_is_ended_and_the_call_is_confirmed_by_its_successor() {
    let it = Scripted::new(Over::Stdio, "timeout = \"2s\"", &["write_note"]);
    it.set("quirk", "hangs");
    it.set("a.note", "old");
    let server = it.project.serve();
    let id = server.agent(&it.bot).submit("write_note", note("a", "new")).id();
    server.agent(&it.bot).await_state(&id, "executed");
    assert_eq!(it.log("calls").len(), 1);
}

#[test]
fn the_gate_starts_no_command_and_none_is_started_unconfined() {
    let it = Scripted::new(Over::Stdio, "", &["page_someone"]);
    let starts = it.log("starts").len();
    let gate = it.project.serve_with(&["--role", "gate"]);
    let id = gate.agent(&it.bot).submit("page_someone", json!({ "name": "ada" })).id();
    gate.agent(&it.bot).await_state(&id, "approved");
    it.project.run(&["check"]).ok();
    it.project.run(&["check", "--online", "--role", "gate"]).ok();

    let script = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../tests/services/mcp_servers/without_landlock.py");
    let mut check = std::process::Command::new(program("bin/python"));
    check.arg(script).args([env!("CARGO_BIN_EXE_writgate"), "check", "--online"]);
    Run::of(check.current_dir(it.project.path(""))).exits(1).prints("cannot be confined");
    assert_eq!(it.log("starts").len(), starts);
}

#[test]
fn a_mistake_in_the_connection_names_its_remedy() {
    for (keys, remedy) in [
        ("", "needs a `command` or a `url`"),
        ("command = \"python server.py\"", "a list of words"),
        ("command = []", "the command is empty"),
        ("command = [\"npx -y server\"]", "each word is an item"),
        ("command = [\"./server\"]", "whole path"),
        ("command = [\"server\"]\nurl = \"http://127.0.0.1:1\"", "takes no `url`"),
        ("command = [\"server\"]\ncredentials.PATH = \"a\"", "cannot name a variable"),
        ("url = \"http://127.0.0.1:1\"\ncredentials.A = \"a\"", "takes no `credentials`"),
    ] {
        let project = Project::new();
        project.config(&format!("[connections.tools]\nkind = \"mcp\"\n{keys}"));
        project.run(&["check"]).exits(2).says(remedy);
    }
    let project = Project::new();
    project.config("[connections.tools]\nkind = \"mcp\"\ncommand = [\"no-such-server\"]");
    project
        .run(&["handler", "import", "--connection", "tools", "--list"])
        .exits(1)
        .says("no program `no-such-server`");
}
