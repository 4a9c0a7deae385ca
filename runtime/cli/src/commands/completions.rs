//! `writgate completions`

use clap::CommandFactory;
use miette::Result;

use crate::{Cli, context::Context};

/// Print the script that completes commands in a shell
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate completions bash > ~/.local/share/bash-completion/completions/writgate
  writgate completions fish > ~/.config/fish/completions/writgate.fish")]
pub(crate) struct Completions {
    shell: clap_complete::Shell,
}

impl Completions {
    pub(crate) fn run(self, context: &Context) -> Result<()> {
        // The generator panics where it cannot write, so it is not given stdout.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "writgate", &mut script);
        context.output.line(String::from_utf8_lossy(&script).trim_end())
    }
}
