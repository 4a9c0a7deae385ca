//! `writgate handler pack`: joins compiled code with its WIT and manifest.

use std::{
    fs,
    path::{Path, PathBuf},
};

use miette::Result;
use serde_json::json;
use writgate_core::caps::Caps;
use writgate_problem::{Exit, Problem};
use writgate_sandbox::Package;

use super::read_component;
use crate::context::Context;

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
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        pack(context, &self.code, &self.dir, self.output)
    }
}

pub(super) fn read_manifest(folder: &Path) -> Result<String, Problem> {
    let path = folder.join("handler.toml");
    fs::read_to_string(&path).map_err(|error| {
        Problem::file("read", &path, &error)
            .help("run this in a handler's folder, or name one; `writgate handler new` makes one")
    })
}

pub(super) fn pack(
    context: &Context,
    code: &Path,
    folder: &Path,
    output: Option<PathBuf>,
) -> Result<Exit> {
    let manifest = read_manifest(folder)?;
    let packed = writgate_sandbox::pack(&read_component(code)?, &folder.join("wit"), &manifest);
    let any_size = Caps { component_bytes: usize::MAX, ..Caps::default() };
    let package =
        packed.and_then(|bytes| Package::open(bytes, &any_size)).map_err(Problem::from)?;
    let Package { manifest, digest, .. } = &package;
    let file = output.unwrap_or_else(|| folder.join(format!("{}.wasm", manifest.name)));
    fs::write(&file, package.bytes()).map_err(|error| Problem::file("write", &file, &error))?;
    context.output.result(
        &json!({
            "name": manifest.name, "version": manifest.version, "digest": digest,
            "file": file.to_string_lossy(),
        }),
        format_args!(
            "Packed {} {} into {}\n{digest}",
            manifest.name,
            manifest.version,
            file.display()
        ),
    )?;
    Ok(Exit::Success)
}
