//! `writgate handler`: what authors and operators do with handlers.

mod author;
mod import;
mod pins;
mod registry;

use miette::Result;
use writgate_problem::Exit;

use super::block_on;
use crate::context::Context;

#[derive(clap::Subcommand)]
pub(crate) enum HandlerCommand {
    New(author::New),
    Import(import::Import),
    Build(author::Build),
    Pack(author::Pack),
    Test(author::Test),
    Register(registry::Register),
    Inspect(registry::Inspect),
    List(registry::List),
    Pin(pins::Pin),
    Unpin(pins::Unpin),
    Upgrade(pins::Upgrade),
}

impl HandlerCommand {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::New(command) => command.run(context),
            Self::Import(command) => command.run(context),
            Self::Build(command) => command.run(context),
            Self::Pack(command) => command.run(context),
            Self::Test(command) => return block_on(command.run(context)),
            Self::Register(command) => command.run(context),
            Self::Inspect(command) => command.run(context),
            Self::List(command) => command.run(context),
            Self::Pin(command) => block_on(command.run(context)),
            Self::Unpin(command) => block_on(command.run(context)),
            Self::Upgrade(command) => block_on(command.run(context)),
        }?;
        Ok(Exit::Success)
    }
}
