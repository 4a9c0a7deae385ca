//! `writgate mcp`.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use crate::{harness::*, mcp::proposal};

struct Bridge(Child, BufReader<ChildStdout>);

impl Bridge {
    fn start(command: &mut Command) -> Self {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self(child, output)
    }

    fn send(&mut self, line: &str) -> &mut Self {
        write!(self.0.stdin.as_ref().unwrap(), "{line}\r\n").unwrap();
        self
    }

    fn call(&mut self, id: u32, arguments: impl ToString) -> &mut Self {
        let members = format!(r#""name":"propose_action","arguments":{},"#, arguments.to_string());
        self.send(&mcp_message(id, "tools/call", &members))
    }

    /// Null once the bridge has ended.
    fn receive(&mut self) -> Value {
        let mut line = String::new();
        self.1.read_line(&mut line).unwrap();
        if line.is_empty() { Value::Null } else { serde_json::from_str(&line).unwrap() }
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn the_bridge_passes_on_bytes_and_a_slow_call_holds_up_no_other() {
    let (project, target) = (Project::new(), Target::start());
    project.with_refunds(&target).permit_all();
    let (bot, server) = (project.agent("bot"), project.serve());
    let mut bridge = Bridge::start(&mut server.command(&bot, &["mcp"]));

    target.on_next_write(Fault::HoldBefore);
    bridge.send("").call(1, proposal(REFUND, refund(100)));
    target.await_held();
    let twice = bridge.call(2, r#"{"params":{"amount":1,"amount":2}}"#).receive();
    assert_eq!(twice["id"], 2);
    assert_eq!(twice["result"]["structuredContent"]["code"], "duplicate-key");
    assert_eq!(bridge.send("not JSON").receive()["error"]["code"], -32700);
    let huge = bridge.call(3, json!({ "reason": "x".repeat(300_000) })).receive();
    assert!(huge["id"] == 3 && huge.to_string().contains("request_bytes"), "{huge}");

    // What it has taken is answered even after its input has ended.
    drop(bridge.0.stdin.take());
    target.release();
    assert_eq!(bridge.receive()["result"]["structuredContent"]["state"], "executed");
    assert_eq!(bridge.receive(), Value::Null);
    assert!(bridge.0.wait().unwrap().success());
}

#[test]
fn the_bridge_follows_its_key_file_and_says_when_a_call_did_not_get_through() {
    let project = Project::new();
    let (bot, owner) = (project.agent("bot"), project.person("owner", &[]));
    let mut server = project.serve();
    server.run(&owner, &["mcp"]).exits(8).says("needs an agent's key");

    project.write("agent.key", "wga_wrong\n");
    let mut command = server.command(&bot, &["mcp"]);
    command.env("WRITGATE_KEY_FILE", project.path("agent.key"));
    let mut bridge =
        Bridge::start(command.env("WRITGATE_URL", format!("{}/mcp", server.agents_url())));
    let list = mcp_message(1, "tools/list", "");
    assert!(bridge.send(&list).receive()["error"]["message"].to_string().contains("valid key"));
    project.write("agent.key", &bot);
    assert_eq!(bridge.send(&list).receive()["result"]["tools"], server.agent(&bot).tools());

    server.kill();
    let result = &bridge.call(2, proposal(REFUND, refund(100))).receive()["result"];
    assert_eq!(
        (&result["isError"], &result["structuredContent"]["executed"]),
        (&json!(true), &json!(false))
    );
}
