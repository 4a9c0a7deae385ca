//! `writgate handler`: what authors and operators do with handlers.

mod build;
mod inspect;
mod language;
mod list;
mod new;
mod pack;
mod pin;
mod profile;
mod register;
mod test;
mod upgrade;
mod waiting;

use std::{fs, path::Path};

use miette::Result;
use writgate_problem::{Exit, Problem};

use crate::context::Context;

#[derive(clap::Subcommand)]
pub(crate) enum HandlerCommand {
    New(new::New),
    Build(build::Build),
    Pack(pack::Pack),
    Test(test::Test),
    Register(register::Register),
    Inspect(inspect::Inspect),
    List(list::List),
    Pin(pin::Pin),
    Unpin(pin::Unpin),
    Upgrade(upgrade::Upgrade),
}

impl HandlerCommand {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::New(command) => command.run(context),
            Self::Build(command) => command.run(context),
            Self::Pack(command) => command.run(context),
            Self::Test(command) => command.run(context),
            Self::Register(command) => command.run(context),
            Self::Inspect(command) => command.run(context),
            Self::List(command) => command.run(context),
            Self::Pin(command) => command.run(context),
            Self::Unpin(command) => command.run(context),
            Self::Upgrade(command) => command.run(context),
        }
    }
}

fn read_component(path: &Path) -> Result<Vec<u8>, Problem> {
    fs::read(path).map_err(|error| {
        Problem::file("read", path, &error)
            .help("name a `.wasm` file, such as the one that `writgate handler build` writes")
    })
}
