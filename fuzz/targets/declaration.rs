//! An `action.toml`, with the WIT and manifest of the handler that `handler new` writes.
#![no_main]

use std::{path::Path, sync::LazyLock};

use writgate_declared::{Contract, Mistakes, compile};
use writgate_fuzz::Source;

static SCAFFOLD: LazyLock<Source> = LazyLock::new(|| {
    let wit = concat!(env!("CARGO_MANIFEST_DIR"), "/../handlers/scaffold/declared/wit");
    Source::read(Path::new(wit), include_str!("../../handlers/scaffold/common/handler.toml"))
        .unwrap()
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (Source { manifest, schema, steps, .. }, (params, facts)) = (&*SCAFFOLD, SCAFFOLD.types());
    match compile(text, &Contract { manifest, schema, params, facts, steps }) {
        Ok(compiled) => assert_eq!(compiled.programs.len(), steps.len()),
        Err(Mistakes { first, further }) => {
            for mistake in further.into_iter().chain([first]) {
                assert!(
                    mistake.span.end <= text.len() && !mistake.remedy.is_empty(),
                    "{mistake:?}"
                );
            }
        }
    }
});
