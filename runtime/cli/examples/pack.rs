//! Packs one guest for `handlers/build`, which cannot wait for a binary that embeds its results.

use std::{env, fs, path::PathBuf};

use anyhow::Context;

fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = env::args_os().skip(1).map(PathBuf::from).collect();
    let [module, folder, output] = arguments.as_slice() else {
        anyhow::bail!("usage: pack MODULE HANDLER_FOLDER OUTPUT");
    };
    let manifest = fs::read_to_string(folder.join("handler.toml")).context("handler.toml")?;
    let packed = writgate_sandbox::pack(&fs::read(module)?, &folder.join("wit"), &manifest);
    Ok(fs::write(output, packed.with_context(|| folder.display().to_string())?)?)
}
