//! The reference servers, with handlers that are imported and not edited.

use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use super::*;

fn node_server(name: &str) -> [String; 2] {
    let script = format!("node_modules/@modelcontextprotocol/server-{name}/dist/index.js");
    [program("bin/node"), program(&script)]
}

/// Also returns an agent's key.
fn gated(keys: &str, tools: &[&str]) -> (Project, String) {
    let project = Project::new();
    project.config(&format!("[connections.tools]\nkind = \"mcp\"\n{keys}"));
    import(&project, tools);
    let bot = project.permit_all().agent("bot");
    (project, bot)
}

fn command(words: &[&[String]]) -> String {
    format!("command = {:?}", words.concat())
}

fn filesystem(folder: &TempDir) -> String {
    command(&[&node_server("filesystem"), &[folder.path().display().to_string()]])
}

#[test]
fn the_filesystem_servers_writes_have_their_true_outcomes() {
    let docs = TempDir::new().unwrap();
    let (project, bot) = gated(
        &filesystem(&docs),
        &["write_file", "create_directory", "move_file", "read_text_file"],
    );
    let listed = project.run(&["handler", "import", "--connection", "tools", "--list"]).ok();
    listed.prints("(confirmed by read_text_file)").says("its server's own claim");
    project.run(&["check", "--online"]).ok().prints("its tools are as they were pinned");
    let server = project.serve();
    let (agent, at) = (server.agent(&bot), |name: &str| docs.path().join(name));
    let write = |path: PathBuf, content| {
        agent.propose("write_file", json!({ "path": path, "content": content }))
    };

    for content in ["First", "Second \"ü\"\n\n  {{ 1 }}\n"] {
        write(at("a.txt"), content).assert_state("executed");
        assert_eq!(fs::read_to_string(at("a.txt")).unwrap(), content);
    }
    write(at("missing/a.txt"), "x").assert_state("failed").assert_code("tool-error");
    write(project.path("outside.txt"), "x").assert_state("denied").assert_code("tool-error");
    agent.propose("create_directory", json!({ "path": at("new") })).assert_state("executed");
    assert!(at("new").is_dir());
    agent
        .propose("move_file", json!({ "source": at("a.txt"), "destination": at("new/b.txt") }))
        .assert_state("accepted");
    agent
        .propose("move_file", json!({ "source": at("gone"), "destination": at("c") }))
        .assert_state("unconfirmed");
    let read = agent
        .propose("read_text_file", json!({ "path": at("new/b.txt") }))
        .assert_state("executed");
    assert_eq!(read["observed"]["text"], "Second \"ü\"\n\n  {{ 1 }}\n");
}

#[test]
fn a_filesystem_server_that_is_given_the_project_cannot_touch_it() {
    let project = Project::new();
    let served = command(&[&node_server("filesystem"), &[project.path("").display().to_string()]]);
    project.config(&format!("[connections.tools]\nkind = \"mcp\"\n{served}"));
    import(&project, &["write_file", "read_text_file"]);
    let bot = project.credential("secret", TOKEN).permit_all().agent("bot");
    let server = project.serve();
    let path = project.path("credentials/secret");
    server.agent(&bot).propose("read_text_file", json!({ "path": path })).assert_state("failed");
    let path = project.path("policies/all.cedar");
    let reply = server.agent(&bot).propose("write_file", json!({ "path": path, "content": "x" }));
    assert!(
        reply["message"].as_str().unwrap().contains("EACCES") && !path.exists(),
        "{}",
        reply.json
    );
}

#[test]
fn the_memory_servers_entities_and_relations_are_confirmed_by_its_graph() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("memory.jsonl");
    let with_file = ["env".into(), format!("MEMORY_FILE_PATH={}", file.display())];
    let tools = ["create_entities", "create_relations", "delete_relations", "delete_entities"];
    let (project, bot) = gated(&command(&[&with_file, &node_server("memory")]), &tools);
    let server = project.serve();
    let (agent, stored) = (server.agent(&bot), || fs::read_to_string(&file).unwrap());
    let entity =
        |name, kind| json!({ "name": name, "entity_type": kind, "observations": ["Is here"] });
    let relations =
        json!({ "relations": [{ "from": "Ada", "to": "Bob", "relation_type": "knows" }] });

    let both = json!({ "entities": [entity("Ada", "person"), entity("Bob", "person")] });
    agent.propose("create_entities", both).assert_state("executed");
    // The server says yes, and keeps the entity that has this name.
    agent
        .propose("create_entities", json!({ "entities": [entity("Ada", "ship")] }))
        .assert_state("unconfirmed");
    assert!(!stored().contains("ship"));
    agent.propose("create_relations", relations.clone()).assert_state("executed");
    assert!(stored().contains("knows"));
    agent.propose("delete_relations", relations).assert_state("executed");
    agent.propose("delete_entities", json!({ "entity_names": ["Ada"] })).assert_state("executed");
    agent.propose("delete_entities", json!({ "entity_names": ["Cy"] })).assert_code("not-there");
    assert!(stored().contains("Bob") && !stored().contains("Ada") && !stored().contains("knows"));
}

struct Repository(TempDir);

impl Repository {
    fn new() -> Self {
        let it = Self(TempDir::new().unwrap());
        it.git(&["init", "-b", "main"]);
        it.git(&["config", "user.name", "Test"]);
        it.git(&["config", "user.email", "test@example.com"]);
        it.git(&["commit", "--allow-empty", "-m", "First"]);
        it
    }

    fn git(&self, arguments: &[&str]) -> String {
        Run::of(Command::new("git").arg("-C").arg(self.0.path()).args(arguments)).ok().stdout
    }

    fn gated(&self, tools: &[&str]) -> (Project, String) {
        let fixed = format!("repo_path={}", self.0.path().display());
        gated(&command(&[&[program("bin/mcp-server-git")]]), &[tools, &["--fix", &fixed]].concat())
    }
}

#[test]
fn the_git_servers_branch_is_confirmed_by_its_list_of_branches() {
    let repository = Repository::new();
    let (project, bot) = repository.gated(&["git_create_branch", "git_status"]);
    let server = project.serve();
    let create = |params| server.agent(&bot).propose("git_create_branch", params);
    create(json!({ "branch_name": "fix/login" })).assert_state("executed");
    create(json!({ "branch_name": "c++" })).assert_state("executed");
    create(json!({ "branch_name": "main" })).assert_code("already-there");
    create(json!({ "branch_name": "fix" })).assert_state("failed");
    // No read shows where it starts.
    create(json!({ "branch_name": "next", "base_branch": "fix/login" })).assert_state("accepted");
    assert_eq!(
        repository.git(&["branch", "--format=%(refname:short)"]),
        "c++\nfix/login\nmain\nnext\n"
    );
    let status = server.agent(&bot).propose("git_status", json!({})).assert_state("executed");
    assert!(status["observed"]["text"].as_str().unwrap().contains("On branch main"));
}

#[test]
fn the_manuals_few_lines_confirm_a_checkout() {
    let (repository, project) = (Repository::new(), Project::new());
    repository.git(&["branch", "next"]);
    project.config(&format!(
        "[connections.tools]\nkind = \"mcp\"\n{}",
        command(&[&[program("bin/mcp-server-git")]])
    ));
    let import = ["--json", "handler", "import", "--connection", "tools"];
    project.run(&[&import[..], &["git_checkout"]].concat()).ok();
    let listed = project.run(&[&import[..], &["git_status", "--list"]].concat()).ok().json();
    let blocks = code_blocks(include_str!("../../../docs/guides/mcp-servers.md"), "toml");
    let route =
        format!("read = [\"TOOL {}\"]\n", listed["operations"][0]["path"].as_str().unwrap());
    for (file, lines) in [("handler.toml", &*route), ("action.toml", blocks.last().unwrap())] {
        let file = format!("handlers/git-checkout/{file}");
        project.write(&file, project.read(&file) + lines);
    }
    let built = project.run(&["--json", "handler", "build", "handlers/git-checkout"]).ok().json();
    project.register(built["file"].as_str().unwrap().as_ref());
    project.config("[actions.checkout]\nconnection = \"tools\"").pin("checkout", "git-checkout");
    let bot = project.permit_all().agent("bot");
    let params = json!({ "repo_path": repository.0.path(), "branch_name": "next" });
    project.serve().agent(&bot).propose("checkout", params).assert_state("executed");
    assert_eq!(repository.git(&["branch", "--show-current"]), "next\n");
}

#[test]
fn a_git_server_that_is_killed_in_the_middle_of_a_commit_is_not_asked_again() {
    let repository = Repository::new();
    let (hook, reached) = (
        repository.0.path().join(".git/hooks/post-commit"),
        repository.0.path().join(".git/reached"),
    );
    fs::write(
        &hook,
        format!("#!/bin/sh\necho $PPID >{0}.new && mv {0}.new {0}\nsleep 600\n", reached.display()),
    )
    .unwrap();
    fs::set_permissions(&hook, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    fs::write(repository.0.path().join("a"), "a").unwrap();
    repository.git(&["add", "a"]);
    let (project, bot) = repository.gated(&["git_commit", "git_status"]);
    let server = project.serve();
    let (agent, params) = (server.agent(&bot), json!({ "message": "Second" }));
    let id = agent.submit("git_commit", params.clone()).id();
    let pid =
        eventually_some("the hook runs", || fs::read_to_string(&reached).ok()?.trim().parse().ok());
    kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();

    agent.await_state(&id, "unconfirmed").assert_code("reply-lost");
    assert_eq!(agent.propose("git_commit", params).id(), id);
    agent.propose("git_status", json!({})).assert_state("executed");
    assert_eq!(repository.git(&["log", "--format=%s"]), "Second\nFirst\n");
}

#[test]
fn a_server_over_http_is_gated_across_its_restart_and_a_kill_in_the_middle_of_a_call() {
    let (port, [node, script]) = (free_port(), node_server("everything"));
    // It has no setting for its address.
    let on_loopback = "data:text/javascript,import n from 'node:net'; const l = n.Server.prototype.listen; \
                       n.Server.prototype.listen = function (p, ...r) { return l.call(this, +p, '127.0.0.1', ...r) }";
    let start = || {
        let mut command = Command::new(&node);
        listening(
            command
                .args(["--import", on_loopback, &script, "streamableHttp"])
                .env("PORT", port.to_string()),
            port,
        )
    };
    let (remote, slow) = (start(), "trigger-long-running-operation");
    let (project, bot) = gated(&format!("url = \"http://127.0.0.1:{port}/mcp\""), &["echo"]);
    import(&project, &[slow, "--as", "write"]);
    let server = project.serve();
    let agent = server.agent(&bot);
    let echo = || agent.propose("echo", json!({ "message": "Hello" })).assert_state("executed");
    assert_eq!(echo()["observed"]["text"], "Echo: Hello");
    agent.propose(slow, json!({ "duration": 0, "steps": 1 })).assert_state("accepted");

    let posts = || remote.log().matches("POST request").count();
    let before = posts();
    let id = agent.submit(slow, json!({ "duration": 600, "steps": 1 })).id();
    eventually("the list and the call have arrived", || posts() == before + 2);
    drop(remote);
    agent.await_state(&id, "unconfirmed");
    let _remote = start();
    assert_eq!(echo()["observed"]["text"], "Echo: Hello");
}
