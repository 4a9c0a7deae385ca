//! Makes a component of the interpreter and a declared handler's program.
//!
//! The interpreter is the main module, byte for byte the same in every such component. Beside it
//! stands a small module with the handler's own exports, each of which hands the interpreter the
//! program and its arguments.

use wasm_encoder::{
    CodeSection, CustomSection, DataCountSection, DataSection, EntityType, ExportKind,
    ExportSection, Function, FunctionSection, ImportSection, MemoryType, Module, RawSection,
    TypeSection, ValType,
};
use wasmparser::{Payload, TypeRef};
use wit_component::{ComponentEncoder, LibraryInfo, StringEncoding, embed_component_metadata};
use wit_parser::{
    Resolve, WorldId,
    abi::{AbiVariant, WasmType},
};
use writgate_schema::manifest::ConnectionKind;

use super::{
    PackError,
    contract::{Action, HostPackage},
    imports::why_unusable,
    sections, shared,
};

const INTERPRETER: &[u8] = include_bytes!("../../../../handlers/dist/declared/interpreter.wasm");
/// wit-component's name for the main module, in the imports of another.
const MAIN: &str = "__main_module__";

pub(super) fn component(
    resolve: &Resolve,
    world: WorldId,
    connection: ConnectionKind,
    program: &[u8],
) -> Result<Vec<u8>, PackError> {
    let action = Action::exported_by(resolve, world)?;
    let host = HostPackage::get()?;
    let (mut interpreter, mut exports) = (interpreter()?, exports(resolve, &action, program));
    let package = &host.resolve.packages[host.id];
    let unusable = package.interfaces.keys();
    let unusable = unusable.filter(|name| why_unusable(name, connection, action.is_read).is_some());
    let stand_ins = unusable.map(|name| stand_in(package.name.interface_id(name)));
    let stand_ins = stand_ins.filter_map(Result::transpose).collect::<Result<Vec<_>, _>>()?;
    let library = || LibraryInfo { instantiate_after_shims: false, arguments: Vec::new() };
    let utf8 = StringEncoding::UTF8;
    (host.resolve.select_world(&[host.id], None))
        .and_then(|imports| {
            embed_component_metadata(&mut interpreter, &host.resolve, imports, utf8)
        })
        .and_then(|()| embed_component_metadata(&mut exports, resolve, world, utf8))
        .and_then(|()| ComponentEncoder::default().module(&interpreter))
        .and_then(|encoder| encoder.library("exports", &exports, library()))
        .and_then(|encoder| {
            stand_ins
                .iter()
                .try_fold(encoder, |it, (name, module)| it.library(name, module, library()))
        })
        .and_then(|mut encoder| encoder.encode())
        .map_err(|error| {
            PackError::new(
                format_args!("the interpreter does not fit the handler's world ({error:#})"),
                "export only `action` from it",
            )
        })
}

/// Marked as shared, and without the world that it was compiled for, which is no handler's.
fn interpreter() -> Result<Vec<u8>, PackError> {
    let mut module = Module::new();
    module.section(&CustomSection { name: shared::MARK.into(), data: [].as_slice().into() });
    for payload in sections::outermost(INTERPRETER)? {
        let section =
            payload.as_section().filter(|_| !matches!(payload, Payload::CustomSection(_)));
        if let Some((id, range)) = section {
            module.section(&RawSection { id, data: &INTERPRETER[range] });
        }
    }
    Ok(module.finish())
}

/// A module that takes the host's place for an interface that the handler may not import, and whose
/// functions its program never reaches. `None` if the interpreter has no use for the interface either.
fn stand_in(interface: String) -> Result<Option<(String, Vec<u8>)>, PackError> {
    let (mut types, mut exports) = (TypeSection::new(), ExportSection::new());
    let (mut functions, mut code) = (FunctionSection::new(), CodeSection::new());
    let mut trap = Function::new([]);
    trap.instructions().unreachable().end();
    let mut signatures = Vec::new();
    for payload in sections::outermost(INTERPRETER)? {
        match payload {
            Payload::TypeSection(all) => {
                signatures.extend(all.into_iter_err_on_gc_types().flatten())
            }
            Payload::ImportSection(imports) => {
                for import in imports.into_imports().flatten().filter(|it| it.module == interface) {
                    let TypeRef::Func(index) = import.ty else { continue };
                    let Some(signature) = signatures.get(index as usize) else { continue };
                    // The host's functions take and give only pointers and lengths.
                    let words = |types: &[_]| vec![ValType::I32; types.len()];
                    types.ty().function(words(signature.params()), words(signature.results()));
                    exports.export(import.name, ExportKind::Func, functions.len());
                    functions.function(functions.len());
                    code.function(&trap);
                }
            }
            _ => {}
        }
    }
    let mut module = Module::new();
    module.section(&types).section(&functions).section(&exports).section(&code);
    Ok((!functions.is_empty()).then(|| (interface, module.finish())))
}

fn exports(resolve: &Resolve, action: &Action, program: &[u8]) -> Vec<u8> {
    use ValType::{I32, I64};
    let mut types = TypeSection::new();
    let mut add_type = |params: &[ValType], results: &[ValType]| {
        types.ty().function(params.iter().copied(), results.iter().copied());
        types.len() - 1
    };

    let mut imports = ImportSection::new();
    let mut import = |name: &str, ty: u32| {
        imports.import(MAIN, name, EntityType::Function(ty));
        imports.len() - 1
    };
    let realloc = import("cabi_realloc", add_type(&[I32; 4], &[I32]));
    let room_for_program = import("program", add_type(&[I32], &[I32]));
    let argument = import("argument", add_type(&[I64], &[]));
    let steps: Vec<_> =
        action.functions().map(|step| (step, import(&step.name, add_type(&[], &[I32])))).collect();
    let first_own = imports.len();
    let memory = MemoryType {
        minimum: 0,
        maximum: None,
        memory64: false,
        shared: false,
        page_size_log2: None,
    };
    imports.import("env", "memory", memory);

    let mut exports = ExportSection::new();
    exports.export("cabi_realloc", ExportKind::Func, realloc);
    let (mut functions, mut code) = (FunctionSection::new(), CodeSection::new());
    let mut export = |name: &str, ty: u32, body: &Function| {
        exports.export(name, ExportKind::Func, first_own + functions.len());
        functions.function(ty);
        code.function(body);
    };
    let length = program.len() as i32;
    for (step, interpreted) in steps {
        // Params and facts have no floats.
        let params = resolve.wasm_signature(AbiVariant::GuestExport, step).params.into_iter();
        let params: Vec<_> = params.map(|ty| if ty == WasmType::I64 { I64 } else { I32 }).collect();
        let mut body = Function::new([]);
        let mut run = body.instructions();
        run.i32_const(length)
            .call(room_for_program)
            .i32_const(0)
            .i32_const(length)
            .memory_init(0, 0);
        for (index, ty) in (0..).zip(&params) {
            run.local_get(index);
            if *ty == I32 {
                run.i64_extend_i32_u();
            }
            run.call(argument);
        }
        run.call(interpreted).end();
        export(&format!("{}#{}", action.export_name, step.name), add_type(&params, &[I32]), &body);
    }

    let mut data = DataSection::new();
    data.passive(program.iter().copied());
    let mut module = Module::new();
    module.section(&types).section(&imports).section(&functions).section(&exports);
    module.section(&DataCountSection { count: 1 }).section(&code).section(&data);
    module.finish()
}
