//! `writgate handler new`, `build`, `pack` and `test`: the commands for a handler's author.

use std::path::PathBuf;

use miette::Result;
use serde_json::json;
use writgate_authoring::handler::{
    Language, Packed, {self},
};
use writgate_core::caps::Caps;
use writgate_problem::Exit;

use crate::context::Context;

/// Start a handler: a small working one, with its WIT, manifest, steps and test cases
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate handler new flag-set
  writgate handler new handlers/flag-set --lang python")]
pub(crate) struct New {
    /// The folder to create. Its last part names the handler
    #[arg(value_name = "NAME")]
    folder: PathBuf,

    /// Write it in a language, with its SDK [default: a declared handler, which needs no compiler]
    #[arg(long, alias = "language", ignore_case = true)]
    lang: Option<LanguageName>,
}

#[derive(Clone, clap::ValueEnum)]
enum LanguageName {
    #[value(alias = "rs")]
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "ts")]
    Typescript,
}

impl New {
    pub(crate) fn run(self, context: &Context) -> Result<()> {
        let lang = self.lang.map(|name| match name {
            LanguageName::Rust => Language::Rust,
            LanguageName::Python => Language::Python,
            LanguageName::Typescript => Language::Typescript,
        });
        let (name, folder) = (handler::create(&self.folder, lang)?, self.folder);
        let parts = [
            ("wit/action.wit", "what an agent may ask for, with its bounds"),
            ("handler.toml", "the routes that it may use, and its settings"),
            (lang.map_or(handler::DECLARATION, Language::source), "its steps"),
            ("cases.toml", "its tests"),
        ];
        let parts = parts.map(|(file, job)| format!("\n  {file:16}{job}")).concat();
        context.output.result(
            &json!({ "name": name, "folder": folder.to_string_lossy(), "language": lang.map(Language::name) }),
            format_args!("Created the handler {name} in {}:{parts}", folder.display()),
        )?;
        context.output.note(format_args!(
            "Next, in that folder:{}\n  writgate handler build\n  writgate handler test",
            lang.map(|lang| format!("\n  {}", lang.install())).unwrap_or_default()
        ));
        Ok(())
    }
}

/// Build a handler that `handler new` or `handler import` wrote, and pack it into NAME.wasm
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
    pub(crate) fn run(self, context: &Context) -> Result<()> {
        let announce = |source: &str| context.output.note(format_args!("Compiling {source}"));
        print_packed(context, &handler::build(&self.folder, self.output, announce)?)
    }
}

/// Join a compiled module or component with its WIT and manifest, into one file to register
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate handler pack target/wasm32-wasip2/release/flag_set.wasm
  writgate handler pack app.wasm --dir handlers/flag-set --output flag-set.wasm")]
pub(crate) struct Pack {
    /// What the compiler wrote
    #[arg(value_name = "FILE")]
    code: PathBuf,

    /// The handler's folder, with `handler.toml` and `wit/`
    #[arg(long, default_value = ".", value_name = "DIR")]
    dir: PathBuf,

    /// Where to write it [default: NAME.wasm in the handler's folder]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Pack {
    pub(crate) fn run(self, context: &Context) -> Result<()> {
        print_packed(context, &handler::pack(&self.code, &self.dir, self.output)?)
    }
}

fn print_packed(context: &Context, packed: &Packed) -> Result<()> {
    let Packed { name, version, digest, file } = packed;
    context.output.result(packed, format_args!("Packed {name} {version} into {file}\n{digest}"))
}

/// Run a handler's cases in the sandbox, with no server or credential
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate handler test
  writgate handler test handlers/flag-set --only 'lost reply'
  writgate handler test --shipped stripe-refund --cases our-refunds.toml

Unasked, it also tries the edges of each bound, and a target that accepts the write and changes nothing.")]
pub(crate) struct Test {
    /// The handler's folder
    #[arg(default_value = ".", value_name = "DIR")]
    folder: PathBuf,

    /// The packed handler [default: NAME.wasm in its folder]
    #[arg(long, value_name = "FILE")]
    component: Option<PathBuf>,

    /// Test a handler that is built into this binary
    #[arg(long, value_name = "NAME", conflicts_with = "component")]
    shipped: Option<String>,

    /// The cases [default: cases.toml in its folder]
    #[arg(long, value_name = "FILE")]
    cases: Option<PathBuf>,

    /// Run only the cases whose name holds this text, and nothing unasked
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
}

impl Test {
    pub(crate) async fn run(self, context: &Context) -> Result<Exit> {
        // In a project, the handler meets that project's caps, and is compiled only once.
        let (caps, cache) = match context.has_config().then(|| context.config()).transpose()? {
            Some(config) => (config.tables.caps, config.paths.cache_of(None)),
            None => (Caps::default(), None),
        };
        let package = match (&self.shipped, &self.component) {
            (Some(name), _) => handler::open_shipped(name, &caps),
            (_, Some(file)) => handler::open(file, &caps),
            _ => handler::open(&handler::last_build(&self.folder, &context.warn())?, &caps),
        }?;
        let cases = self.cases.unwrap_or_else(|| self.folder.join("cases.toml"));
        let results = handler::test(&package, &cases, self.only.as_deref(), caps, cache).await?;
        context.output.case_results(&package.manifest.name, &results)
    }
}
