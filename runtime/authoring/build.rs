//! Lists the files that `writgate handler new` writes, so that the binary embeds them.

use std::{
    env,
    error::Error,
    fmt::Write,
    fs,
    path::{Path, PathBuf},
};

const HANDLERS: &str = "../../handlers";
/// What tools leave beside the sources.
const LEFTOVERS: [&str; 4] = ["target", "build", "node_modules", "__pycache__"];

fn main() -> Result<(), Box<dyn Error>> {
    let mut list = String::new();
    for folder in ["scaffold", "sdk"] {
        println!("cargo::rerun-if-changed={HANDLERS}/{folder}");
        add_files(folder, &mut list)?;
    }
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("scaffold.rs"), format!("&[{list}]"))?)
}

fn add_files(folder: &str, list: &mut String) -> Result<(), Box<dyn Error>> {
    for entry in fs::read_dir(Path::new(HANDLERS).join(folder))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with('.') && !name.ends_with(".in") || LEFTOVERS.contains(&&*name) {
            continue;
        }
        let path = format!("{folder}/{name}");
        if entry.file_type()?.is_dir() {
            add_files(&path, list)?;
        } else {
            let source = format!("/{HANDLERS}/{path}");
            let content =
                format!(r#"include_str!(concat!(env!("CARGO_MANIFEST_DIR"), {source:?}))"#);
            writeln!(list, "({path:?}, {content}),")?;
        }
    }
    Ok(())
}
