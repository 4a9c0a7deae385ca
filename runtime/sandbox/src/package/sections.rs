//! The two custom sections that make a component a handler. Their names carry the format's number.

use wasm_encoder::{Component, CustomSection, RawSection};
use wasmparser::{Parser, Payload};

use super::PackError;

const PREFIX: &str = "writgate:";
const MANIFEST: &str = "writgate:manifest@1";
const WIT: &str = "writgate:wit@1";

/// Returns the manifest and the packed WIT.
pub(super) fn read(component: &[u8]) -> Result<(&str, &str), PackError> {
    let unpacked = || {
        PackError::new(
            "this WebAssembly file has not been packed with a manifest and bounds",
            "run `writgate handler build` or `writgate handler pack` on it",
        )
    };
    if Parser::is_core_wasm(component) {
        return Err(unpacked());
    }
    let (mut manifest, mut wit) = (None, None);
    for payload in outermost(component)? {
        let Payload::CustomSection(section) = payload else { continue };
        let found = match section.name() {
            MANIFEST => &mut manifest,
            WIT => &mut wit,
            other if other.starts_with(PREFIX) => {
                return Err(PackError::new(
                    format_args!(
                        "it was packed in a format that this version does not know (`{other}`)"
                    ),
                    "upgrade Writgate, or pack it again with this version",
                ));
            }
            _ => continue,
        };
        let damaged = |how| {
            PackError::new(format_args!("the section `{}` {how}", section.name()), "pack it again")
        };
        let text = str::from_utf8(section.data()).map_err(|_| damaged("is not text"))?;
        if found.replace(text).is_some() {
            return Err(damaged("appears twice"));
        }
    }
    manifest.zip(wit).ok_or_else(unpacked)
}

/// Adds the sections, in place of any from an earlier packing.
pub(super) fn write(component: &[u8], manifest: &str, wit: &str) -> Result<Vec<u8>, PackError> {
    let mut packed = Component::new();
    for payload in outermost(component)? {
        if matches!(&payload, Payload::CustomSection(custom) if custom.name().starts_with(PREFIX)) {
            continue;
        }
        if let Some((id, range)) = payload.as_section() {
            let data = component.get(range).ok_or_else(|| not_wasm("it is cut short"))?;
            packed.section(&RawSection { id, data });
        }
    }
    for (name, text) in [(MANIFEST, manifest), (WIT, wit)] {
        packed.section(&CustomSection { name: name.into(), data: text.as_bytes().into() });
    }
    Ok(packed.finish())
}

/// The sections of a module or component, without those of whatever is nested in it.
pub(super) fn outermost(wasm: &[u8]) -> Result<Vec<Payload<'_>>, PackError> {
    if !Parser::is_component(wasm) && !Parser::is_core_wasm(wasm) {
        return Err(not_wasm("it does not start like one"));
    }
    let mut depth = 0_u32;
    let mut sections = Vec::new();
    for payload in Parser::new(0).parse_all(wasm) {
        match payload.map_err(not_wasm)? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            section if depth == 1 => sections.push(section),
            _ => {}
        }
    }
    Ok(sections)
}

fn not_wasm(cause: impl std::fmt::Display) -> PackError {
    PackError::new(
        format_args!("this is not a whole WebAssembly file ({cause})"),
        "name the `.wasm` file that the build wrote",
    )
}
