//! Joins compiled code with its WIT and manifest into one file, and opens such files.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::Serialize;
use writgate_core::{caps::Caps, digest::Digest};
use writgate_problem::{CommandCode, FileResult, Problem, Warn};
use writgate_sandbox::Package;
use writgate_schema::manifest::Manifest;

#[derive(Serialize)]
pub struct Packed {
    pub name: String,
    pub version: String,
    pub digest: Digest,
    pub file: String,
}

pub(super) fn read_manifest(folder: &Path) -> Result<String, Problem> {
    let path = folder.join("handler.toml");
    fs::read_to_string(&path).map_err(|error| {
        let problem = Problem::file("read", &path, &error);
        match path.is_file() {
            true => problem,
            false => problem.help(
                "run this in a handler's folder, or name one; `writgate handler new` makes one",
            ),
        }
    })
}

pub fn pack(code: &Path, folder: &Path, output: Option<PathBuf>) -> Result<Packed, Problem> {
    let manifest = read_manifest(folder)?;
    let package = writgate_sandbox::pack(&read_component(code)?, &folder.join("wit"), &manifest)?;
    save(package, folder, output)
}

pub(super) fn save(
    package: Package,
    folder: &Path,
    output: Option<PathBuf>,
) -> Result<Packed, Problem> {
    let file = output.unwrap_or_else(|| folder.join(format!("{}.wasm", package.manifest.name)));
    fs::write(&file, package.bytes()).or_cannot("write", &file)?;
    let (Package { manifest, digest, .. }, file) = (package, file.to_string_lossy().into());
    Ok(Packed { name: manifest.name, version: manifest.version, digest, file })
}

pub fn open(path: &Path, caps: &Caps) -> Result<Package, Problem> {
    Ok(Package::open(read_component(path)?, caps)?)
}

fn read_component(path: &Path) -> Result<Vec<u8>, Problem> {
    fs::read(path).map_err(|error| {
        Problem::file("read", path, &error)
            .help("name a `.wasm` file, such as the one that `writgate handler build` writes")
    })
}

pub fn open_shipped(name: &str, caps: &Caps) -> Result<Package, Problem> {
    let mut names = Vec::new();
    for bytes in writgate_sandbox::shipped() {
        let package = Package::open(bytes, caps)?;
        if package.manifest.name == name {
            return Ok(package);
        }
        names.push(package.manifest.name);
    }
    let problem =
        Problem::bad_input(CommandCode::UnknownHandler, format!("no handler `{name}` is shipped"));
    let all = format!("these are: {}", names.join(", "));
    Err(problem.suggest(name, names.iter().map(String::as_str), all))
}

/// The file that `handler build` wrote in `folder`.
pub fn last_build(folder: &Path, warn: Warn) -> Result<PathBuf, Problem> {
    let text = read_manifest(folder)?;
    let manifest = Manifest::parse(&text).map_err(|error| {
        let span = error.span.clone().unwrap_or_default();
        Problem::bad_input(CommandCode::BadHandler, error).at(
            &folder.join("handler.toml"),
            &text,
            span,
        )
    })?;
    let file = folder.join(format!("{}.wasm", manifest.name));
    if let Some(source) = source_newer_than(&file, folder) {
        let source = source.display();
        warn(format!("{source} has changed since the last build; run `writgate handler build`"));
    }
    Ok(file)
}

fn source_newer_than(built: &Path, folder: &Path) -> Option<PathBuf> {
    let changed = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    let built = changed(built)?;
    let is_source = |path: &Path| {
        let extension = path.extension().unwrap_or_default();
        path.ends_with("handler.toml")
            || path.ends_with(writgate_declared::FILE)
            || ["rs", "py", "ts", "js", "wit"].iter().any(|it| extension == *it)
    };
    let entries = ["", "src", "wit"].into_iter().flat_map(|inner| fs::read_dir(folder.join(inner)));
    let mut paths = entries.flatten().flatten().map(|entry| entry.path());
    paths.find(|path| is_source(path) && changed(path) > Some(built))
}
