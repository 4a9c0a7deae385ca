//! A `handler.toml`.
#![no_main]

use writgate_fuzz::{assert_shows_safely, settings};
use writgate_schema::manifest::Manifest;

libfuzzer_sys::fuzz_target!(|text: &str| {
    match Manifest::parse(text) {
        Ok(manifest) => {
            assert_shows_safely(&format!(
                "{} {} {}",
                manifest.name, manifest.version, manifest.description
            ));
            let mut given = settings();
            given.retain(|name, _| manifest.settings.contains_key(name));
            if let Ok(checked) = manifest.check_settings(&given) {
                assert_eq!(manifest.check_settings(&checked).ok(), Some(checked));
            }
        }
        Err(error) => {
            assert_shows_safely(&error.message);
            assert!(error.span.is_none_or(|span| span.end <= text.len()));
        }
    }
});
