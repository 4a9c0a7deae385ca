//! `writgate demo`: tells a short story through the real server, in a temporary folder.

mod payments;
mod screen;
mod stage;
mod story;

use std::{env, os::unix::process::CommandExt, process::Command};

use miette::{IntoDiagnostic, Result};

use self::{screen::Screen, stage::Stage};
use super::Context;
use crate::{exit::Exit, output::Output};

/// It wins over any config's `credentials`, and the demo must open no real secret.
const CREDENTIALS_DIRECTORY: &str = "CREDENTIALS_DIRECTORY";

/// See it work: an agent, a prompt injection, and a stand-in for a payment service
#[derive(clap::Args)]
#[command(after_help = "\
It needs no config and no network, works in a temporary folder, and leaves nothing behind.
Every answer that it shows is the server's own. It exits with 1 if one differs from the story.

Examples:
  writgate demo
  writgate demo --json")]
pub(crate) struct Demo {}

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
        let mut screen = Screen::open(output)?;
        let mut stage = Stage::build().await?;
        // Ctrl-C must not leave the folder behind.
        let told = tokio::select! {
            told = story::tell(&mut stage, &mut screen) => told.and_then(|()| screen.close()).map(|()| Exit::Success),
            _ = tokio::signal::ctrl_c() => Ok(Exit::Error),
        };
        stage.take_down().await;
        told
    }
}
