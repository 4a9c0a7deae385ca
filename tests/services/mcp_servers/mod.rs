//! Writgate in front of MCP servers: real ones, and `scripted.py`, which misbehaves on request.

mod commands;
mod logins;
mod outcomes;
mod real;

use std::{fs, path::PathBuf};

use tempfile::TempDir;

use crate::{
    harness::*,
    start::{Service, free_port, installed},
};

fn program(name: &str) -> String {
    installed("mcp-servers").join(name).display().to_string()
}

/// Imports these tools of the connection `tools`, and adds each as an action of the same name.
fn import(project: &Project, arguments: &[&str]) {
    let command = [&["--json", "handler", "import", "--connection", "tools"], arguments].concat();
    for handler in project.run(&command).ok().json()["handlers"].as_array().unwrap() {
        let (id, folder) = (handler["id"].as_str().unwrap(), handler["folder"].as_str().unwrap());
        project.run(&["action", "add", id, "--handler", folder, "--connection", "tools"]).ok();
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Over {
    Stdio,
    Http,
}

/// A project whose connection `tools` leads to `scripted.py`.
struct Scripted {
    project: Project,
    bot: String,
    folder: TempDir,
    _remote: Option<Service>,
}

impl Scripted {
    /// `lines` end the connection's table.
    fn new(over: Over, lines: &str, tools: &[&str]) -> Self {
        let (project, folder) = (Project::new(), TempDir::new().unwrap());
        fs::write(folder.path().join("token"), TOKEN).unwrap();
        let script =
            concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/services/mcp_servers/scripted.py");
        let command = [program("bin/python"), script.into(), folder.path().display().to_string()];
        let (keys, remote) = match over {
            Over::Stdio => {
                (format!("command = {command:?}\ncredentials.NOTES_TOKEN = \"notes\""), None)
            }
            Over::Http => {
                let port = free_port();
                let url = format!("url = \"http://127.0.0.1:{port}/mcp/?team=1\"");
                let auth = "auth = { kind = \"bearer\", credential = \"notes\" }";
                let mut server = std::process::Command::new(&command[0]);
                (
                    format!("{url}\n{auth}"),
                    Some(listening(server.args(&command[1..]).arg(port.to_string()), port)),
                )
            }
        };
        project.credential("notes", TOKEN);
        project.config(&format!("[connections.tools]\nkind = \"mcp\"\n{keys}\n{lines}"));
        import(&project, tools);
        let bot = project.permit_all().agent("bot");
        Self { project, bot, folder, _remote: remote }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn set(&self, name: &str, value: &str) {
        fs::write(self.file(name), value).unwrap();
    }

    fn log(&self, name: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.file(name)).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}

fn listening(command: &mut std::process::Command, port: u16) -> Service {
    let mut service = Service::new("mcp");
    service.spawn(command);
    eventually("the server listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    service
}

fn note(name: &str, content: &str) -> Value {
    json!({ "name": name, "content": content })
}
