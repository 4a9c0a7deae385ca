//! The `writgate` binary: reads the command line, runs one command, and reports how it ended.

mod commands;
mod context;
mod output;
mod server_options;
mod table;

use std::{path::PathBuf, process::ExitCode};

use clap::{CommandFactory, Parser};
use writgate_problem::{CommandCode, Exit, Problem};

use crate::{commands::Command, context::Context, output::Output};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const GETTING_STARTED: &str = "\
Examples:
  writgate demo                       See it work, with nothing to set up
  writgate init                       Lay out a new project in this folder
  writgate agent add support-bot      Print a new agent's key
  writgate check                      Load everything that `serve` would
  writgate proposals --state pending  List what waits for a person";

/// Lets AI agents propose actions that code, and people, decide on.
#[derive(Parser)]
#[command(name = "writgate", version, max_term_width = 100, after_help = GETTING_STARTED)]
#[command(after_long_help = format!("{GETTING_STARTED}\n\n{}", Exit::help()))]
struct Cli {
    /// The config file [default: writgate.toml]
    #[arg(
        long,
        global = true,
        env = "WRITGATE_CONFIG",
        value_name = "FILE",
        help_heading = "Global options"
    )]
    config: Option<PathBuf>,

    /// Write results and errors as JSON
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,

    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error)
            if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") =>
        {
            let message = error.render().to_string();
            let problem = Problem::bad_input(
                CommandCode::Usage,
                message.trim().trim_start_matches("error: "),
            );
            return Output { json: true }.fail(&problem.into()).into();
        }
        Err(error) => error.exit(),
    };
    let output = Output { json: cli.json };
    let context = Context { config: cli.config, output };
    cli.command.run(&context).unwrap_or_else(|report| output.fail(&report)).into()
}

fn completions(shell: clap_complete::Shell) -> String {
    // The generator panics where it cannot write, so it is not given stdout.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "writgate", &mut script);
    String::from_utf8_lossy(&script).trim_end().into()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_two_options_of_a_command_collide() {
        super::Cli::command().debug_assert();
    }
}
