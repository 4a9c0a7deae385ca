//! What packing and opening accept, and what they say of the rest.

use std::fs;

use wasm_encoder::{ComponentSection, CustomSection};

use super::*;
use crate::{HOST_WIT, Source, pack, shipped};

const WIT: &str = include_str!("../../../../handlers/testing/hostile/wit/action.wit");
const WASI: &str = include_str!("../../../../handlers/testing/hostile/wit/deps/wasi.wit");
const MANIFEST: &str = include_str!("../../../../handlers/testing/hostile/handler.toml");

fn wit_dir(wit: &str) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("deps")).unwrap();
    fs::write(dir.path().join("deps/wasi.wit"), WASI).unwrap();
    fs::write(dir.path().join("action.wit"), wit).unwrap();
    dir
}

fn line_of(text: &str, part: &str) -> usize {
    text.lines().position(|line| line.contains(part)).unwrap() + 1
}

#[test]
fn every_shipped_handler_opens_and_links() {
    let sandbox = Sandbox::new(&Caps::default(), None).unwrap();
    assert!(shipped().count() >= 2);
    for bytes in shipped() {
        sandbox.load(&Package::open(bytes, &Caps::default()).unwrap()).unwrap();
    }
}

#[test]
fn packing_again_in_another_folder_gives_the_same_bytes() {
    assert!(pack(HOSTILE, wit_dir(WIT).path(), MANIFEST).unwrap().bytes() == HOSTILE);
}

#[test]
fn line_ends_a_bom_and_a_copy_of_the_host_package_change_no_bound() {
    for line_end in ["\r\n", "\r"] {
        let dir = wit_dir(&format!("\u{feff}{}", WIT.replace('\n', line_end)));
        fs::write(dir.path().join("deps/host.wit"), HOST_WIT).unwrap();
        let packed = pack(HOSTILE, dir.path(), MANIFEST).unwrap().bytes().into_owned();
        assert_eq!(
            &Package::open(packed, &Caps::default()).unwrap().schema,
            hostile().handler.schema()
        );
    }
}

#[test]
fn a_fault_in_the_wit_is_named_with_its_file_line_and_remedy() {
    for (right, wrong, line, said) in [
        ("/// @min-length(1) @max-length(64)", "///", "key: string", "@max-length"),
        ("@range(1, 10)", "@rnage(1, 10)", "writes: option", "@range"),
        ("writes: option<u8>", "writes: f64", "writes: f64", "f64"),
        ("writes: option<u8>", "writes: option<u9>", "writes: option", "u9"),
        ("key: string,", "key string,", "key string", "expected"),
        ("observe: func", "obsreve: func", "obsreve", "did you mean `observe`?"),
        ("observe: func", "// observe: func", "interface action", "has no `observe`"),
        (", facts: facts)", ")", "plan: func", "(params: params, facts: facts)"),
        ("result<receipt, failure>", "receipt", "apply: func", "result<receipt, failure>"),
        (
            "result<facts, failure>",
            "result<bool, failure>",
            "inspect: func",
            "result<facts, failure>",
        ),
        ("export action;", "", "world handler", "`export action;`"),
    ] {
        let wit = WIT.replace(right, wrong);
        let error = Source::read(wit_dir(&wit).path(), MANIFEST).expect_err(wrong).to_string();
        let place = format!("action.wit:{}:", line_of(&wit, line));
        assert!(error.contains(&place) && error.contains(said), "{wrong}: {error}");
    }
}

#[test]
fn a_manifest_that_is_wrong_or_does_not_fit_the_component_is_refused() {
    let postgres = MANIFEST
        .replace("\"http\"", "\"postgres\"")
        .replace("GET /kv/*", "SQL get")
        .replace("PUT /kv/*", "SQL set");
    for (manifest, said) in [
        (
            MANIFEST.replace("settle", "setle"),
            format!("handler.toml:{}:", line_of(MANIFEST, "settle")),
        ),
        (MANIFEST.replace("\"PUT /kv/*\"", ""), "no write route".into()),
        (postgres, "imports `writgate:host/http@1.1.0`, but".into()),
    ] {
        let error =
            pack(HOSTILE, wit_dir(WIT).path(), &manifest).map(drop).unwrap_err().to_string();
        assert!(error.contains(&said), "{error}");
    }
}

#[test]
fn a_component_that_was_compiled_from_other_wit_is_refused() {
    let dir = wit_dir(&WIT.replace("writes: option<u8>", "writes: option<u16>"));
    let error = pack(HOSTILE, dir.path(), MANIFEST).map(drop).unwrap_err();
    assert!(error.to_string().contains("compile it again"), "{error}");
}

#[test]
fn a_file_that_is_not_a_whole_known_handler_is_refused_with_the_reason() {
    let with_section = |name: &str| {
        let mut bytes = HOSTILE.to_vec();
        CustomSection { name: name.into(), data: MANIFEST.as_bytes().into() }
            .append_to_component(&mut bytes);
        bytes
    };
    let renamed = |from: &str, to: &str| {
        let mut bytes = HOSTILE.to_vec();
        while let Some(at) = bytes.windows(from.len()).position(|window| window == from.as_bytes())
        {
            bytes[at..][..to.len()].copy_from_slice(to.as_bytes());
        }
        bytes
    };
    for (bytes, said) in [
        (Vec::new(), "not a whole WebAssembly file"),
        (HOSTILE[..HOSTILE.len() / 2].to_vec(), "not a whole WebAssembly file"),
        (wasm_encoder::Module::new().finish(), "has not been packed"),
        (wasm_encoder::Component::new().finish(), "has not been packed"),
        (with_section("writgate:manifest@1"), "appears twice"),
        (with_section("writgate:manifest@2"), "upgrade Writgate"),
        (renamed("wasi:cli/", "acme:cli/"), "which the host does not provide"),
        (renamed("host/log@1.1.0", "host/log@1.2.0"), "upgrade Writgate"),
        (renamed("send-next", "send-this"), "is not as this Writgate's"),
    ] {
        let error = Package::open(bytes, &Caps::default()).expect_err(said);
        assert!(error.to_string().contains(said), "{said}: {error}");
    }
    let small = Caps { component_bytes: 1000, ..Caps::default() };
    assert!(Package::open(HOSTILE, &small).unwrap_err().to_string().contains("`component_bytes`"));
}
