//! The custom sections: any bytes as a file, and any packed WIT on a real component.
#![no_main]

use wasm_encoder::{ComponentSection, CustomSection};
use wasmparser::{Parser, Payload};
use writgate_core::caps::Caps;
use writgate_fuzz::{Package, SHIPPED, check_record};

const WIT: &str = "writgate:wit@1";

/// The component, with `wit` in place of its last section.
fn repacked(component: &[u8], wit: &[u8]) -> Vec<u8> {
    let ends = Parser::new(0).parse_all(component).filter_map(|payload| match payload.unwrap() {
        Payload::CustomSection(section) if section.name() != WIT => Some(section.range().end),
        _ => None,
    });
    let mut bytes = component[..ends.last().unwrap()].to_vec();
    CustomSection { name: WIT.into(), data: wit.into() }.append_to_component(&mut bytes);
    bytes
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let refunds = SHIPPED.iter().find(|handler| handler.manifest.name == "stripe-refund").unwrap();
    let file =
        if bytes.starts_with(b"{") { repacked(&refunds.bytes(), bytes) } else { bytes.to_vec() };
    if let Ok(package) = Package::open(file, &Caps::default()) {
        check_record(&package.schema.params);
    }
});
