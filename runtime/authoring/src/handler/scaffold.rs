//! Writes a working handler, with its language's SDK, into a new folder.

use std::{collections::BTreeMap, fs, io, path::Path};

use miette::Result;
use writgate_config::files::{self, Readers};
use writgate_problem::{CommandCode, FileResult, Problem};
use writgate_sandbox::HOST_WIT;
use writgate_schema::manifest::Manifest;

use super::language::Language;

/// Paths under `handlers/`, and their content. A name ends in `.in` where Cargo or Git would
/// otherwise act on the file in this repository.
static TEMPLATES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/scaffold.rs"));
/// The versions that the SDK is tested with. Cargo drops the entries that a handler does not need.
const CARGO_LOCK: &str = include_str!("../../../../handlers/Cargo.lock");
/// Stands for the handler's name in the templates.
const PLACEHOLDER: &str = "new-handler";

/// Returns the handler's name, which is the last part of `folder`. Without a language, it is declared.
pub fn create(folder: &Path, language: Option<Language>) -> Result<String, Problem> {
    let name = name_of(folder)?;
    require_empty(folder)?;
    for (file, content) in scaffold(language, &name) {
        let path = folder.join(file);
        files::create_folder(files::folder_of(&path), Readers::Anyone)?;
        files::create(&path, content.as_bytes(), Readers::Anyone)?;
    }
    Ok(name)
}

fn name_of(folder: &Path) -> Result<String, Problem> {
    let whole = std::path::absolute(folder).or_cannot("use", folder)?;
    let name = whole.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Manifest::check_name(&name)
        .map_err(|message| Problem::bad_input(CommandCode::BadName, message))?;
    Ok(name)
}

fn require_empty(folder: &Path) -> Result<(), Problem> {
    match fs::read_dir(folder).map(|mut entries| entries.next().is_none()) {
        Ok(true) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() != io::ErrorKind::NotADirectory => {
            Err(Problem::file("read the folder", folder, &error))
        }
        _ => Err(Problem::already_exists(folder).help("choose another name, or an empty folder")),
    }
}

/// Each file's path in the handler's folder, and its content.
fn scaffold(language: Option<Language>, name: &str) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    let mut copy = |from: &str, to: &str| {
        for (path, content) in TEMPLATES {
            if let Some(path) = path.strip_prefix(from) {
                let path = format!("{to}{}", path.trim_end_matches(".in"));
                files.insert(path, content.replace(PLACEHOLDER, name));
            }
        }
    };
    copy("scaffold/common/", "");
    copy(&format!("scaffold/{}/", language.map_or("declared", Language::name)), "");
    if language == Some(Language::Rust) {
        copy("sdk/", "sdk/");
        files.insert("Cargo.lock".into(), CARGO_LOCK.into());
        // In the repository this is a link, which not every checkout keeps.
        files.insert("sdk/wit/host.wit".into(), HOST_WIT.into());
    } else if language.is_some() {
        files.insert("wit/deps/host.wit".into(), HOST_WIT.into());
    }
    files
}
