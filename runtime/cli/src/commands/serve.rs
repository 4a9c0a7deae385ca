//! `writgate serve`: runs a node until a signal stops it.

use std::{
    io::{
        IsTerminal, {self},
    },
    net::SocketAddr,
};

use miette::{IntoDiagnostic, Result};
use rustix::process::{Resource, getrlimit, setrlimit};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;
use writgate_core::keys::Role;
use writgate_node::{Node, Options};
use writgate_problem::{CommandCode, Exit, Problem, render};

use crate::{context::Context, output::Output};

/// Run the gate, the executor, or both
#[derive(clap::Args)]
#[command(after_help = "\
Signals:
  SIGHUP   Loads config, pins, policy and keys anew, as one. If any is wrong, the old ones stay.
  SIGTERM  Takes no further request, and gives the runs that have begun 20 s to finish. One that is
           cut off is read back after the next start. A second signal stops at once.

It creates the store the first time, and migrates an older one.
Agents, people and their keys follow the config file without a signal.
Logs go to stderr, as JSON under --json. When it is ready, it prints its addresses on stdout.

Examples:
  writgate serve
  writgate --config /etc/writgate/writgate.toml --json serve --role executor")]
pub(crate) struct Serve {
    /// Run only this role [default: both, in one process]
    #[arg(long)]
    role: Option<RoleName>,
    /// Serve read actions, and send no write
    #[arg(long)]
    reads_only: bool,
    /// Also serve /metrics, /readyz and /healthz there, without TLS. An executor has no other listener
    #[arg(long, env = "WRITGATE_METRICS", value_name = "IP:PORT")]
    metrics: Option<SocketAddr>,
    /// What to log: error, warn, info or debug, or a filter such as `warn,handler=debug`
    #[arg(long, env = "WRITGATE_LOG", default_value = "info", value_name = "LEVEL")]
    log: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum RoleName {
    /// Meets agents and people, decides and signs. It opens no target's credential
    Gate,
    /// Holds the credentials and carries out what was granted. It listens for no agent
    Executor,
}

impl From<RoleName> for Role {
    fn from(name: RoleName) -> Self {
        match name {
            RoleName::Gate => Self::Gate,
            RoleName::Executor => Self::Executor,
        }
    }
}

impl Serve {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        start_logging(&self.log, context.output)?;
        allow_many_connections();
        let options = Options {
            config: context.config_path().into(),
            role: self.role.map(Role::from),
            reads_only: self.reads_only,
            metrics: self.metrics,
        };
        let runtime = tokio::runtime::Runtime::new().into_diagnostic()?;
        let served = runtime.block_on(serve(options, context.output));
        // A run that outlasted the drain must not hold the process.
        runtime.shutdown_background();
        served
    }
}

async fn serve(options: Options, output: Output) -> Result<Exit> {
    // Listen before loading, so that a signal during the start is queued and does not kill the process.
    let listen_for = |kind| signal(kind).into_diagnostic();
    let mut hangup = listen_for(SignalKind::hangup())?;
    let mut terminate = listen_for(SignalKind::terminate())?;
    let mut interrupt = listen_for(SignalKind::interrupt())?;
    let mut stop_signal = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };

    let mut node = Node::start(options).await?;
    announce(&node, output)?;
    loop {
        tokio::select! {
            () = stop_signal() => break,
            _ = hangup.recv() => match node.reload().await {
                Ok(()) => tracing::info!("reloaded"),
                Err(report) => tracing::error!("not reloaded; the old config stays\n{}", render(report.as_ref())),
            },
        }
    }
    tracing::info!("stopping");
    tokio::select! {
        () = node.stop() => Ok(Exit::Success),
        () = stop_signal() => Ok(Exit::Error),
    }
}

fn announce(node: &Node, output: Output) -> Result<()> {
    let metrics = node.metrics_address.map(|address| format!("http://{address}"));
    let (agents, people) = node.urls().map(|[agents, people]| (agents, people)).unzip();
    let text = match agents.as_ref().zip(people.as_ref()) {
        Some((agents, people)) => format!("Agents: {agents}\nPeople: {people}"),
        None => "The executor is ready.".into(),
    };
    output.result(&json!({ "agents": agents, "people": people, "metrics": metrics }), text)
}

fn start_logging(filter: &str, output: Output) -> Result<(), Problem> {
    // rmcp logs every request as a new session, so quieten it. A later `rmcp=` in the filter wins.
    let filter = EnvFilter::try_new(format!("rmcp=error,{filter}")).map_err(|error| {
        Problem::bad_input(CommandCode::Usage, format!("--log: {error}"))
            .help("write error, warn, info or debug")
    })?;
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
    // A full disk must not turn a log line into a panic.
    let logs = logs.log_internal_errors(false);
    if output.json {
        logs.json().flatten_event(true).init();
    } else {
        logs.with_target(false).with_ansi(io::stderr().is_terminal()).init();
    }
    Ok(())
}

/// The usual soft limit of 1,024 descriptors would let idle clients lock everyone else out.
fn allow_many_connections() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    if let Err(error) = setrlimit(Resource::Nofile, limit) {
        tracing::debug!(%error, "the limit on open files stays as it is");
    }
}
