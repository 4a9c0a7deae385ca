//! How each language becomes WebAssembly. Each function returns the file that its compiler wrote.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::{Value, json};
use writgate_core::value::Fields;
use writgate_problem::{CommandCode, FileResult, Problem};
use writgate_schema::{Record, Schema};

use super::Toolchain;

const RUST_TARGET: &str = "wasm32-unknown-unknown";

pub(super) fn rust(tools: &Toolchain) -> Result<PathBuf, Problem> {
    let ask = ["--print", "target-libdir", "--target", RUST_TARGET];
    if !Path::new(tools.read(&mut tools.command("rustc", &ask))?.trim()).is_dir() {
        return Err(tools.missing(RUST_TARGET));
    }
    let flags = format!("target.{RUST_TARGET}.rustflags={}", json!(hide_cargo_home()));
    let mut cargo = tools.command("cargo", &["build", "--release", "--target", RUST_TARGET]);
    cargo.args(["--message-format", "json-render-diagnostics", "--config", &flags]);
    let messages = tools.read(&mut cargo)?;

    let manifest = tools.folder.join("Cargo.toml");
    let messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let mut files = messages
        .filter(|message| message["manifest_path"].as_str() == manifest.to_str())
        .filter_map(|message| Vec::<PathBuf>::deserialize(&message["filenames"]).ok())
        .flatten();
    files.find(|file| file.extension().is_some_and(|ending| ending == "wasm")).ok_or_else(|| {
        Problem::bad_input(CommandCode::BuildFailed, "cargo wrote no `.wasm` file")
            .help("put `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml")
    })
}

/// Panic messages contain libraries' paths. These flags keep the author's home out of the component.
fn hide_cargo_home() -> Vec<String> {
    let home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let home = home.or_else(|| Some(env::home_dir()?.join(".cargo")));
    home.iter().map(|home| format!("--remap-path-prefix={}=cargo", home.display())).collect()
}

pub(super) fn python(tools: &Toolchain) -> Result<PathBuf, Problem> {
    let build = tools.fresh_build_folder()?;
    let componentize = |arguments: &[&str]| {
        let mut command = tools.command("componentize-py", &["--quiet", "--wit-path", "wit"]);
        // This is where it looks for the libraries that the handler imports.
        let own_environment = tools.folder.join(".venv");
        if own_environment.is_dir() {
            command.env("VIRTUAL_ENV", own_environment);
        }
        tools.run(command.args(arguments))
    };
    // The SDK's types need all of the host's interfaces, whichever the handler imports. With no
    // version, this is the one under `wit/deps`, which an earlier Writgate may have written.
    let worlds = ["--world", "handler", "--world", "writgate:host/imports"];
    componentize(&[&worlds[..], &["bindings", "build/types"]].concat())?;
    let paths = ["--python-path", "src", "--python-path", "sdk"];
    let output = ["--output", "build/component.wasm"];
    componentize(&[&["componentize", "writgate_exports"], &paths[..], &output].concat())?;
    Ok(build.join("component.wasm"))
}

pub(super) fn typescript(
    tools: &Toolchain,
    schema: &Schema,
    steps: &[String],
) -> Result<PathBuf, Problem> {
    let build = tools.fresh_build_folder()?;
    // Look for Node first: `jco` and `tsc` are Node scripts.
    tools.read(&mut tools.command("node", &["--version"]))?;
    // The SDK's types need all of the host's interfaces, whichever the handler imports.
    for wit in ["wit/deps/host.wit", "wit"] {
        let arguments = ["guest-types", wit, "--quiet", "--out-dir", "build/types"];
        tools.run(&mut tools.command("jco", &arguments))?;
    }
    keep_comments_open(&build.join("types/interfaces"))?;
    tools.run(&mut tools.command("tsc", &[]))?;
    let bounds = |record: &Record| record.json_schema(&Fields::new());
    let (params, facts) = (bounds(&schema.params), schema.facts.as_ref().map(bounds));
    let schemas = json!({ "params": params, "facts": facts, "steps": steps });
    tools.run(&mut tools.command("node", &["sdk/compile.js", &schemas.to_string()]))?;
    Ok(build.join("component.wasm"))
}

/// `jco` copies doc comments as they stand, so a `*/` in a choice or a pattern would end one early.
fn keep_comments_open(folder: &Path) -> Result<(), Problem> {
    for entry in fs::read_dir(folder).or_cannot("read", folder)? {
        let path = entry.or_cannot("read", folder)?.path();
        let written = fs::read_to_string(&path).or_cannot("read", &path)?;
        let lines =
            written.split_inclusive('\n').map(|line| match line.trim_start().starts_with("* ") {
                true => line.replace("*/", r"*\/"),
                false => line.into(),
            });
        fs::write(&path, lines.collect::<String>()).or_cannot("write", &path)?;
    }
    Ok(())
}
