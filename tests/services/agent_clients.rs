//! The official MCP clients, the MCP conformance suite and schemathesis, against a running gate.

use std::{fs, os::unix::fs::symlink, path::Path, process::Command, thread};

use reqwest::Method;

use crate::{
    harness::*,
    start::{Oidc, Service, free_port, installed},
};

/// The conformance suite cannot send a key. This adds one, and leaves `Host` and `Origin` as they are.
const PROXY: &str = "
import http from 'node:http';
const { PORT, GATE, KEY } = process.env;
http.createServer((request, response) => {
  const headers = { ...request.headers, authorization: `Bearer ${KEY}` };
  request.pipe(http.request(GATE + request.url, { method: request.method, headers }, (reply) => {
    reply.pipe(response.writeHead(reply.statusCode, reply.headers));
  }));
}).listen(Number(PORT), '127.0.0.1');
";

/// A gate whose every refund needs `owner`, and a folder with the examples and their libraries.
struct Stage {
    server: Server,
    bot: String,
    owner: String,
    target: Target,
    folder: Service,
    _project: Project,
}

impl Stage {
    fn new(config: &str) -> Self {
        let (project, target) = (Project::new(), Target::start());
        project.with_refunds(&target).with_dns(&target).permit_all().escalate_all().config(config);
        let (bot, owner) = (project.agent("bot"), project.person("owner", &[]));
        let folder = Service::new("agent-clients");
        for language in ["python", "typescript"] {
            let examples =
                Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(language);
            for file in fs::read_dir(examples)
                .unwrap()
                .map(Result::unwrap)
                .filter(|file| file.path().is_file())
            {
                fs::copy(file.path(), folder.path(file.file_name().to_str().unwrap())).unwrap();
            }
        }
        symlink(installed("agent-clients").join("node_modules"), folder.path("node_modules"))
            .unwrap();
        Self { server: project.serve(), bot, owner, target, folder, _project: project }
    }

    fn command(&self, program: &str, arguments: &str) -> Command {
        let bin = installed("agent-clients").join("bin");
        let own = Path::new(env!("CARGO_BIN_EXE_writgate")).parent().unwrap();
        let mut command = self.folder.command(bin.join(program), arguments);
        command.env("PATH", format!("{}:{}:/usr/bin:/bin", own.display(), bin.display()));
        command.env("WRITGATE_URL", self.server.agents_url()).env("WRITGATE_KEY", &self.bot);
        command
    }

    /// Runs an example, approves what it proposes, and expects that refund to be made once.
    #[track_caller]
    fn follow(&self, program: &str, script: &str, option: &str) -> Run {
        let before = self.target.refunds();
        let amount = 100 + before.len() as u64;
        let mut command = self.command(program, &format!("{script} {CHARGE} {amount} {option}"));
        let (owner, example) =
            (self.server.person(&self.owner), thread::spawn(move || Run::of(&mut command)));
        eventually("the example has ended", || {
            let pending = owner.get("/v1/proposals?state=pending");
            if let Some(id) = pending["proposals"][0]["proposal_id"].as_str() {
                assert_eq!(self.target.refunds(), before);
                owner.approve(id).assert_state("executed");
            }
            example.is_finished()
        });
        let run = example.join().unwrap().ok();
        assert_eq!(self.target.refunds(), [before, vec![amount]].concat());
        run
    }

    /// Makes `copy` of an example, with these replacements.
    fn vary(&self, example: &str, copy: &str, replacements: &[(&str, &str)]) {
        let mut text = fs::read_to_string(self.folder.path(example)).unwrap();
        for (old, new) in replacements {
            assert!(text.contains(old), "{example} lacks {old}");
            text = text.replace(old, new);
        }
        self.folder.write(copy, text);
    }

    fn follow_over_both_transports(&self, program: &str, script: &str, revision: &str) {
        for option in ["", "--stdio"] {
            self.follow(program, script, option)
                .prints(&format!("MCP {revision}: propose_action, check_proposal"))
                .prints("PENDING. Nothing has happened")
                .prints("EXECUTED");
        }
    }
}

#[test]
fn the_python_client_follows_a_proposal_in_the_current_revision_and_the_one_before() {
    let stage = Stage::new("");
    stage.follow_over_both_transports("python", "mcp_agent.py", "2026-07-28");
    let legacy = [
        ("Client(bridge)", "Client(bridge, mode='legacy')"),
        ("Client(transport)", "Client(transport, mode='legacy')"),
    ];
    stage.vary("mcp_agent.py", "legacy.py", &legacy);
    stage.follow_over_both_transports("python", "legacy.py", "2025-11-25");
    let mut too_little = stage.command("python", &format!("mcp_agent.py {CHARGE} 0"));
    Run::of(&mut too_little).exits(1).prints("NOT TAKEN").prints("`amount`");
}

#[test]
fn the_typescript_clients_follow_a_proposal_in_the_current_revision_and_the_one_before() {
    let stage = Stage::new("");
    stage.follow_over_both_transports("node", "mcp-agent.ts", "2026-07-28");
    let first_major = [
        (
            r#"Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";"#,
            r#"Client } from "@modelcontextprotocol/sdk/client/index.js";
               import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";"#,
        ),
        ("@modelcontextprotocol/client/stdio", "@modelcontextprotocol/sdk/client/stdio.js"),
        ("client.getNegotiatedProtocolVersion()", "client.getServerVersion().name"),
    ];
    stage.vary("mcp-agent.ts", "first-major.ts", &first_major);
    stage.follow_over_both_transports("node", "first-major.ts", "writgate");
    for script in ["mcp-agent.ts", "first-major.ts"] {
        let mut too_little = stage.command("node", &format!("{script} {CHARGE} 0"));
        Run::of(&mut too_little).exits(1).prints("NOT TAKEN").prints("`amount`");
    }
}

#[test]
fn the_official_client_finds_the_provider_and_logs_its_user_in() {
    let (port, redirect) = (free_port(), format!("http://127.0.0.1:{}/back", free_port()));
    let (provider, project, target) = (Oidc::start(&redirect), Project::new(), Target::start());
    project.with_refunds(&target).permit_all().escalate_all();
    project.edit_config("agents = \"127.0.0.1:0\"", &format!("agents = \"127.0.0.1:{port}\""));
    project.config(&format!(
        "[issuers.login]\nurl = \"{}\"\naudience = \"http://127.0.0.1:{port}/mcp\"\nscopes = [\"propose\"]\n\
         [agents.desktop]\njwt = {{ issuer = \"login\", subject = \"*\" }}\nactor = {{}}",
        provider.url
    ));
    let (owner, server) = (project.person("owner@example.com", &[]), project.serve());

    let (tools, folder) = (installed("agent-clients"), Service::new("login"));
    symlink(tools.join("node_modules"), folder.path("node_modules")).unwrap();
    folder.write("login.mjs", include_str!("login.mjs"));
    let arguments = format!("login.mjs {}/mcp {redirect} ann {CHARGE}", server.agents_url());
    let id = Run::of(&mut folder.command(tools.join("bin/node"), &arguments)).ok().stdout;
    let shown = server.person(&owner).approve(id.trim()).assert_state("executed");
    assert_eq!(shown["verified_actor"], "ann@example.com");
    // A true token of the same provider, for another service.
    let refused =
        server.agent(&provider.token("urn:another")).get("/v1/actions").assert_status(401);
    let challenges = Vec::from_iter(refused.headers.get_all("www-authenticate"));
    assert!(
        matches!(challenges[..], [only] if only.to_str().unwrap().contains("resource_metadata"))
    );
}

#[test]
fn the_official_clients_follow_and_cancel_tasks_in_both_revisions_and_over_both_transports() {
    let stage = Stage::new("");
    stage.folder.write("tasks.mjs", include_str!("tasks.mjs"));
    let ways = ["core http", "core stdio", "extension http", "extension stdio"];
    for (way, amount) in ways.into_iter().zip([100, 200, 300, 400]) {
        let mut client = stage.command("node", &format!("tasks.mjs {way} {CHARGE} {amount}"));
        client.env("PEOPLE_URL", stage.server.people_url()).env("PERSON_KEY", &stage.owner);
        Run::of(&mut client).ok();
    }
    assert_eq!(stage.target.refunds(), [100, 200, 300, 400]);
}

/// The suite's other scenarios need tools, prompts and resources of its own naming.
#[test]
fn the_conformance_scenarios_that_apply_pass() {
    let (mut stage, port) = (Stage::new(""), free_port());
    let mut proxy = stage.command("node", "--input-type=module --eval");
    proxy.arg(PROXY).env("PORT", port.to_string());
    stage.folder.spawn(proxy.env("GATE", stage.server.agents_url()).env("KEY", &stage.bot));
    let url = format!("http://127.0.0.1:{port}");
    stage.folder.await_answer(Api::new(&url, None).request(Method::GET, "/healthz"));
    for scenario in ["server-initialize", "ping", "tools-list", "dns-rebinding-protection"] {
        let arguments =
            format!("node_modules/.bin/conformance server --url {url}/mcp --scenario {scenario}");
        Run::of(&mut stage.command("node", &arguments)).ok().prints("SUCCESS").prints(" 0 failed");
    }
}

#[test]
fn both_listeners_answer_as_their_openapi_documents_say() {
    let stage = Stage::new("[caps]\nwait = \"1s\"");
    let (bot, owner) = (stage.server.agent(&stage.bot), stage.server.person(&stage.owner));
    let pending = |amount| bot.await_state(&bot.submit(REFUND, refund(amount)).id(), "pending");
    // The list then has every shape of proposal.
    let approve = |amount, state| {
        let shown = pending(amount);
        let approval = json!({ "intent_hash": shown["intent_hash"] });
        owner.post(&format!("/v1/proposals/{}/approve", shown.id()), approval).assert_status(200);
        owner.await_state(&shown.id(), state).id()
    };
    approve(1, "executed");
    stage.target.set_refund_status("pending");
    owner.resolve(&approve(2, "unconfirmed"), true).assert_status(200);

    let listeners =
        [(stage.server.agents_url(), &stage.bot), (stage.server.people_url(), &stage.owner)];
    for (amount, (url, key)) in (3..).zip(listeners) {
        // Half of the requests name a proposal that exists.
        let id = pending(amount).id();
        let config = format!(
            "[dictionaries.known]\nvalues = [\"{id}\"]\n\
             [parameters]\n\"path.id\" = {{ dictionary = \"known\", probability = 0.5 }}\n"
        );
        stage.folder.write(&format!("{amount}.toml"), config);
        // Those two checks do not fit: a request in a lenient form is taken on purpose, and what
        // `params` may hold depends on the action. The stream never ends, so it cannot be asked.
        let arguments = format!(
            "--config-file {amount}.toml run {url}/openapi.json --checks all --exclude-path /v1/changes
             --exclude-checks negative_data_rejection,positive_data_acceptance
             --max-examples 25 --seed 1 --request-timeout 60 --suppress-health-check all --no-color"
        );
        let mut schemathesis = stage.command("schemathesis", &arguments);
        let run =
            Run::of(schemathesis.args(["--header", &format!("Authorization: Bearer {key}")])).ok();
        println!("{}", run.stdout);
    }
}
