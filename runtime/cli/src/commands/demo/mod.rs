//! `writgate demo`: tells a short story through the real server, in a temporary folder.

mod terminal;

use std::{env, os::unix::process::CommandExt, process::Command};

use futures_util::future::select_all;
use miette::{IntoDiagnostic, Result};
use tokio::signal::unix::{SignalKind, signal};
use writgate_demo::Project;
use writgate_problem::Exit;

use self::terminal::Terminal;
use crate::{context::Context, output::Output};

/// This variable overrides any config's `credentials`, and the demo must open no real secret.
const CREDENTIALS_DIRECTORY: &str = "CREDENTIALS_DIRECTORY";

/// See it work: an agent, a prompt injection, and a stand-in for a payment service
#[derive(clap::Args)]
#[command(after_help = "\
It needs no config and no network, works in a temporary folder, and leaves nothing behind.
Every answer that it shows is the server's own. It exits with 1 if one differs from the story.

Examples:
  writgate demo
  writgate demo --serve
  writgate demo --json")]
pub(crate) struct Demo {
    /// Keep running with a few pending proposals, and print a link to the approval pages
    #[arg(long)]
    serve: bool,
}

impl Demo {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        if env::var_os(CREDENTIALS_DIRECTORY).is_some() {
            let mut again = Command::new(env::current_exe().into_diagnostic()?);
            again.args(env::args_os().skip(1)).env_remove(CREDENTIALS_DIRECTORY);
            return Err(again.exec()).into_diagnostic();
        }
        tokio::runtime::Runtime::new().into_diagnostic()?.block_on(self.play(context.output))
    }

    async fn play(self, output: Output) -> Result<Exit> {
        let mut screen = Terminal::open(output)?;
        // Catch these signals, so that the temporary folder is removed however the demo is stopped.
        let mut signals = Vec::new();
        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            signals.push(signal(kind).into_diagnostic()?);
        }
        let mut stop = select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv())));
        let mut project = Project::start().await?;
        let told = tokio::select! {
            told = self.tell(&mut project, &mut screen) => told.map(|()| Exit::Success),
            _ = &mut stop => Ok(Exit::Error),
        };
        if self.serve && matches!(told, Ok(Exit::Success)) {
            stop.await;
        }
        project.stop().await;
        told
    }

    async fn tell(&self, project: &mut Project, screen: &mut Terminal) -> Result<()> {
        writgate_demo::tell(project, screen).await?;
        if self.serve {
            screen.invite(&writgate_demo::invite(project).await?)
        } else {
            screen.close()
        }
    }
}
