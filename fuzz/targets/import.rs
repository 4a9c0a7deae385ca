//! An OpenAPI description. Every handler that comes of it must build, or name a field to narrow.
#![no_main]

use std::{fs, path::PathBuf, sync::LazyLock};

use writgate_declared::{Contract, compile};
use writgate_fuzz::{Source, assert_shows_safely};
use writgate_import::{Catalog, Description, Importer, Options};

static WIT: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = std::env::temp_dir().join(format!("writgate-fuzz-{}", std::process::id()));
    fs::create_dir_all(&folder).unwrap();
    folder
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let description = match Description::parse(text) {
        Ok(description) => description,
        Err(error) => return assert_shows_safely(&error.to_string()),
    };
    let Ok(importer) = Importer::new(&description) else { return };
    for selected in importer.all() {
        let imported = importer.import(selected, &Options::default());
        let overview = &imported.overview;
        assert_shows_safely(&format!("{} {} {}", overview.id, overview.path, overview.summary));
        let [(_, manifest), (_, wit), (_, action), (_, cases)] = &imported.files[..] else {
            assert!(overview.outcome.is_none() && overview.why.is_some());
            continue;
        };
        imported.files.iter().for_each(|(_, text)| assert_shows_safely(text));
        cases.parse::<toml::Table>().unwrap();
        fs::write(WIT.join("action.wit"), wit).unwrap();
        let source = match Source::read(&WIT, manifest) {
            Ok(source) if overview.narrow.is_empty() => source,
            Err(error) if error.to_string().contains("must be narrowed") => continue,
            other => panic!("{:?}\n{manifest}\n{wit}", other.err()),
        };
        let (Source { manifest, schema, steps, .. }, (params, facts)) = (&source, source.types());
        let compiled = compile(action, &Contract { manifest, schema, params, facts, steps });
        assert!(compiled.is_ok(), "{:?}\n{action}", compiled.err());
    }
});
