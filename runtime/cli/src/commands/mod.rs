//! The commands. Each parses its arguments, calls a library and prints the result.

mod action;
mod audit;
mod backup;
mod check;
mod connection;
mod decide;
mod demo;
mod handler;
mod identities;
mod init;
mod key;
mod mcp;
mod notify;
mod pause;
mod policy;
mod proposals;
mod propose;
mod serve;
mod status;

use std::time::SystemTime;

use miette::{IntoDiagnostic, Result};
use writgate_core::time::{Period, Timestamp};
use writgate_problem::Exit;

use crate::context::Context;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Demo(demo::Demo),
    Init(init::Init),
    Check(check::Check),
    Serve(serve::Serve),

    /// Add a connection to a system that actions will change or read, or log it in
    #[command(subcommand)]
    Connection(connection::ConnectionCommand),
    /// Add an action that agents can propose
    #[command(subcommand)]
    Action(action::ActionCommand),
    /// Add, list and remove agents and their keys
    #[command(subcommand)]
    Agent(identities::AgentCommand),
    /// Add, list and remove the people who decide, and their keys
    #[command(subcommand)]
    Person(identities::PersonCommand),
    /// Add, list and remove the keys that read /metrics and nothing else
    #[command(subcommand)]
    Scraper(identities::ScraperCommand),
    /// Try the channels on which people are notified
    #[command(subcommand)]
    Notify(notify::NotifyCommand),

    /// Write, test, register and pin handlers
    #[command(subcommand)]
    Handler(handler::HandlerCommand),

    Propose(propose::Propose),
    Proposals(proposals::Proposals),
    Show(proposals::Show),
    Approve(decide::Approve),
    Deny(decide::Deny),
    Undo(decide::Undo),
    Recheck(decide::Recheck),
    Resolve(decide::Resolve),
    Mcp(mcp::Mcp),

    Status(status::Status),
    Pause(pause::Pause),
    Resume(pause::Resume),
    /// Test the policy, explain a decision, or replay history through another policy
    #[command(subcommand)]
    Policy(policy::PolicyCommand),
    /// Verify and export the audit log
    #[command(subcommand)]
    Audit(audit::AuditCommand),
    Backup(backup::Backup),
    Restore(backup::Restore),
    /// Replace the keys with which the roles sign
    #[command(subcommand)]
    Key(key::KeyCommand),

    /// Print the script that completes commands in a shell
    #[command(after_help = "\
Examples:
  writgate completions bash > ~/.local/share/bash-completion/completions/writgate
  writgate completions fish > ~/.config/fish/completions/writgate.fish")]
    Completions {
        shell: clap_complete::Shell,
    },
}

impl Command {
    /// A command that reports an outcome returns its own exit code. Any other succeeds or fails.
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Demo(command) => return command.run(context),
            Self::Init(command) => command.run(context),
            Self::Check(command) => block_on(command.run(context)),
            Self::Serve(command) => return command.run(context),

            Self::Connection(command) => block_on(command.run(context)),
            Self::Action(command) => block_on(command.run(context)),
            Self::Agent(command) => command.run(context),
            Self::Person(command) => command.run(context),
            Self::Scraper(command) => command.run(context),
            Self::Notify(command) => block_on(command.run(context)),

            Self::Handler(command) => return command.run(context),

            Self::Propose(command) => return command.run(context),
            Self::Proposals(command) => command.run(context),
            Self::Show(command) => return command.run(context),
            Self::Approve(command) => return command.run(context),
            Self::Deny(command) => command.run(context),
            Self::Undo(command) => return command.run(context),
            Self::Recheck(command) => return command.run(context),
            Self::Resolve(command) => return command.run(context),
            Self::Mcp(command) => command.run(context),

            Self::Status(command) => command.run(context),
            Self::Pause(command) => block_on(command.run(context)),
            Self::Resume(command) => block_on(command.run(context)),
            Self::Policy(command) => return block_on(command.run(context)),
            Self::Audit(command) => block_on(command.run(context)),
            Self::Backup(command) => block_on(command.run(context)),
            Self::Restore(command) => block_on(command.run(context)),
            Self::Key(command) => block_on(command.run(context)),

            Self::Completions { shell } => context.output.line(crate::completions(shell)),
        }?;
        Ok(Exit::Success)
    }
}

fn past_time(text: &str) -> Result<Timestamp, &'static str> {
    let ago = text.parse().map(|Period(ago)| Timestamp::from(SystemTime::now()) - ago);
    let time = ago.ok().or(text.parse().ok()).or(format!("{text}T00:00Z").parse().ok());
    time.ok_or("write it like 30d, 2030-01-31 or 2030-01-31T12:00:00Z")
}

/// Runs an async command to its end.
pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .into_diagnostic()?
        .block_on(work)
}
