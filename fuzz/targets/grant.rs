//! A grant as the store holds it: any text, and a real one with bytes flipped. Key files too.
#![no_main]

use std::sync::LazyLock;

use writgate_core::{
    grant::Grant,
    keys::{Key, Keyring},
    proposal::{Kind, Proposal, samples},
};

static REAL: LazyLock<(Proposal, Keyring)> = LazyLock::new(|| {
    (samples::approved(Kind::Repeatable, serde_json::json!({}), &["a"]), samples::keys())
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (proposal, keys) = &*REAL;
    let real = proposal.record().grant.as_ref().unwrap().to_string();
    let flips = bytes.iter().chain(std::iter::repeat(&0));
    let flipped: Vec<u8> = real.bytes().zip(flips).map(|(byte, flip)| byte ^ flip).collect();
    for text in [bytes, &flipped].map(String::from_utf8_lossy) {
        let _ = Key::parse_file(&text);
        if let Ok(grant) = text.parse::<Grant>() {
            assert_eq!(grant.to_string(), text);
            assert_eq!(grant.verify(proposal.intent(), keys).is_ok(), text == real);
        }
    }
});
