//! The interpreter of declared handlers, made into a module that imports nothing.
//!
//! It can call all of the host's functions, and one handler needs few of them. Each import costs
//! time in every instance, and most would be refused for the handler's kind of connection. So it
//! calls them through slots in its table, of which the handler's own module fills those that it needs.

use wasm_encoder::{
    CustomSection, Encode, ExportKind, Function, Module, RawSection, RefType, TableSection,
    TableType,
};
use wasmparser::{BinaryReader, BinaryReaderError, FuncType, Payload, TypeRef};

use super::shared;

const COMPILED: &[u8] = include_bytes!("../../../../handlers/dist/declared/interpreter.wasm");
pub(super) const TABLE: &str = "table";

pub(super) struct Interpreter {
    /// Marked as shared, and without the world that it was compiled for, which is no handler's.
    pub(super) module: Vec<u8>,
    pub(super) slots: Vec<Slot>,
}

/// The place in the table for one of the host's functions.
pub(super) struct Slot {
    /// Such as `writgate:host/http@1.1.0`.
    pub(super) interface: &'static str,
    pub(super) function: &'static str,
    pub(super) signature: FuncType,
    pub(super) index: u32,
    type_index: u32,
}

impl Interpreter {
    /// Each import becomes a function with the same index, so no other code changes.
    pub(super) fn get() -> Result<Self, BinaryReaderError> {
        let (mut module, mut signatures, mut slots) =
            (Module::new(), Vec::new(), Vec::<Slot>::new());
        module.section(&CustomSection { name: shared::MARK.into(), data: [].as_slice().into() });
        for payload in wasmparser::Parser::new(0).parse_all(COMPILED) {
            let payload = payload?;
            let Some((id, range)) = payload.as_section() else { continue };
            let (mut added, mut count) = (Vec::new(), 0);
            match payload {
                Payload::CustomSection(_) => continue,
                Payload::TypeSection(types) => {
                    signatures = types.into_iter_err_on_gc_types().collect::<Result<_, _>>()?;
                }
                Payload::ImportSection(imports) => {
                    for import in imports.into_imports() {
                        let import = import?;
                        let TypeRef::Func(type_index) = import.ty else { continue };
                        let (interface, function) = (import.module, import.name);
                        let signature = signatures.get(type_index as usize).cloned();
                        slots.extend(signature.map(|signature| Slot {
                            interface,
                            function,
                            signature,
                            index: 0,
                            type_index,
                        }));
                    }
                    continue;
                }
                Payload::TableSection(tables) => {
                    let used = tables.into_iter().next().transpose()?.map_or(0, |it| it.ty.initial);
                    slots
                        .iter_mut()
                        .zip(used as u32..)
                        .for_each(|(slot, index)| slot.index = index);
                    module.section(TableSection::new().table(table(used + slots.len() as u64)));
                    continue;
                }
                Payload::FunctionSection(_) => {
                    slots.iter().for_each(|slot| slot.type_index.encode(&mut added));
                    count = slots.len();
                }
                Payload::CodeSectionStart { .. } => {
                    slots.iter().for_each(|slot| slot.forwarder().encode(&mut added));
                    count = slots.len();
                }
                Payload::ExportSection(_) => {
                    TABLE.encode(&mut added);
                    ExportKind::Table.encode(&mut added);
                    0_u32.encode(&mut added);
                    count = 1;
                }
                _ => {}
            }
            module.section(&RawSection { id, data: &preceded(&COMPILED[range], count, &added)? });
        }
        Ok(Self { module: module.finish(), slots })
    }
}

pub(super) fn table(minimum: u64) -> TableType {
    TableType {
        element_type: RefType::FUNCREF,
        table64: false,
        minimum,
        maximum: None,
        shared: false,
    }
}

impl Slot {
    fn forwarder(&self) -> Function {
        let mut body = Function::new([]);
        let mut run = body.instructions();
        for parameter in 0..self.signature.params().len() as u32 {
            run.local_get(parameter);
        }
        run.i32_const(self.index.cast_signed()).call_indirect(0, self.type_index).end();
        body
    }
}

/// A section, which starts with the count of its items, with `count` more before them.
fn preceded(section: &[u8], count: usize, items: &[u8]) -> Result<Vec<u8>, BinaryReaderError> {
    let (mut reader, mut whole) = (BinaryReader::new(section, 0), Vec::new());
    (reader.read_var_u32()? as usize + count).encode(&mut whole);
    whole.extend([items, reader.read_bytes(reader.bytes_remaining())?].concat());
    Ok(whole)
}
