//! `writgate handler build`: runs the language's own compiler, and packs what it wrote.

mod compilers;
mod tools;
mod unused_steps;

use std::path::PathBuf;

use miette::Result;
use writgate_problem::{Exit, Problem};

use self::tools::Tools;
use super::{language::Language, pack};
use crate::context::Context;

/// Compile a handler that `handler new` started, and pack it into NAME.wasm
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate handler build
  writgate handler build handlers/flag-set --output dist/flag-set.wasm")]
pub(crate) struct Build {
    /// The handler's folder
    #[arg(default_value = ".", value_name = "DIR")]
    folder: PathBuf,

    /// Where to write it [default: NAME.wasm in the handler's folder]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Build {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let Self { folder, output } = self;
        let (manifest, wit) = (pack::read_manifest(&folder)?, folder.join("wit"));
        // First, because a compiler takes longer and knows nothing of bounds.
        let (schema, steps) =
            writgate_sandbox::check_source(&wit, &manifest).map_err(Problem::from)?;
        let language = Language::of(&folder).ok_or_else(|| {
            let sources = "src/lib.rs, src/handler.py or src/handler.ts";
            Problem::bad_input("unknown-language", format!("{} has no {sources}", folder.display()))
                .help("compile it with its own tools, then run `writgate handler pack FILE`")
        })?;
        if language != Language::Rust {
            writgate_sandbox::check_world_imports(&wit, &manifest).map_err(Problem::from)?;
        }

        unused_steps::check(&folder, language, &steps)?;

        let tools = Tools::in_folder(&folder, language)?;
        context.output.note(format_args!("Compiling {}", language.source()));
        let code = match language {
            Language::Rust => compilers::rust(&tools),
            Language::Python => compilers::python(&tools),
            Language::Typescript => compilers::typescript(&tools, &schema, &steps),
        };
        pack::pack(context, &code?, &folder, output)
    }
}
