//! Lists the components in `handlers/dist`, for `shipped()` to embed.

use std::{env, error::Error, fmt::Write, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../../handlers/dist");
    let mut names = Vec::new();
    for entry in fs::read_dir("../../handlers/dist")? {
        names.extend(entry?.file_name().into_string().ok().filter(|name| name.ends_with(".wasm")));
    }
    names.sort();
    let mut list = String::new();
    for name in names {
        let path = format!("/../../handlers/dist/{name}");
        writeln!(list, r#"include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), {path:?})),"#)?;
    }
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("shipped.rs"), format!("&[{list}]"))?)
}
