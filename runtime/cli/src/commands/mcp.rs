//! `writgate mcp`: carries MCP between stdio and a gate's `/mcp`.

use std::{
    io::{
        BufRead, Read, Write, {self},
    },
    thread,
};

use miette::{IntoDiagnostic, Result};
use writgate_client::McpBridge;
use writgate_config::Holder;

use crate::{context::Context, server_options::ServerOptions};

/// Far above any gate's `request_bytes`. Of a longer line, the rest is dropped.
const MAX_LINE_BYTES: u64 = 8 << 20;
/// Past this many unanswered messages, the next one is read when the oldest has its answer.
const MAX_IN_FLIGHT: usize = 256;

/// Serve MCP on stdin and stdout, for a client that starts its servers as commands
#[derive(clap::Args)]
#[command(
    after_help = r#"It passes every call on to a running gate, and reads the key's and the actor's
files anew for each. In the client's list of servers:

  "writgate": {
    "command": "writgate",
    "args": ["mcp"],
    "env": { "WRITGATE_URL": "http://127.0.0.1:8787", "WRITGATE_KEY_FILE": "/path/to/agent.key" }
  }"#
)]
pub(crate) struct Mcp {
    #[command(flatten)]
    server: ServerOptions,
}

impl Mcp {
    pub(crate) fn run(self, context: &Context) -> Result<()> {
        let client = self.server.connect(context, Some(Holder::Agent))?;
        let bridge = McpBridge::new(client);
        let forward = |line| {
            if let Some(reply) = bridge.forward(line, |problem| context.output.warn(problem)) {
                // A client that has left closes stdin too, which ends the bridge.
                let _ = writeln!(io::stdout().lock(), "{reply}");
            }
        };
        // The scope ends when every message that was read has its answer.
        thread::scope(|scope| {
            let mut input = io::stdin().lock();
            let mut in_flight: Vec<thread::ScopedJoinHandle<()>> = Vec::new();
            while let Some(line) = next_line(&mut input).into_diagnostic()? {
                in_flight.retain(|message| !message.is_finished());
                if in_flight.len() >= MAX_IN_FLIGHT {
                    let _ = in_flight.remove(0).join();
                }
                if !line.trim_ascii().is_empty() {
                    in_flight.push(scope.spawn(move || forward(line)));
                }
            }
            Ok(())
        })
    }
}

fn next_line(input: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    input.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
    if line.len() as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
    }
    Ok(Some(line).filter(|line| !line.is_empty()))
}
