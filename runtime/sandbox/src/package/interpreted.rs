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
use wasmparser::Payload;
use wit_component::{ComponentEncoder, LibraryInfo, StringEncoding, embed_component_metadata};
use wit_parser::{
    Resolve, WorldId,
    abi::{AbiVariant, WasmType},
};

use super::{
    PackError,
    contract::{Action, HostPackage},
    sections, shared,
};

const INTERPRETER: &[u8] = include_bytes!("../../../../handlers/dist/declared/interpreter.wasm");
/// wit-component's name for the main module, in the imports of another.
const MAIN: &str = "__main_module__";

pub(super) fn component(
    resolve: &Resolve,
    world: WorldId,
    program: &[u8],
) -> Result<Vec<u8>, PackError> {
    let action = Action::exported_by(resolve, world)?;
    let host = HostPackage::get()?;
    let (mut interpreter, mut exports) = (interpreter()?, exports(resolve, &action, program));
    // A read action may not import `write`. Under that name, the small module takes the host's place.
    let write = host.resolve.packages[host.id].name.interface_id("write");
    let name = if action.is_read { &write } else { "exports" };
    let library = LibraryInfo { instantiate_after_shims: false, arguments: Vec::new() };
    let utf8 = StringEncoding::UTF8;
    (host.resolve.select_world(&[host.id], None))
        .and_then(|imports| {
            embed_component_metadata(&mut interpreter, &host.resolve, imports, utf8)
        })
        .and_then(|()| embed_component_metadata(&mut exports, resolve, world, utf8))
        .and_then(|()| ComponentEncoder::default().module(&interpreter))
        .and_then(|encoder| encoder.library(name, &exports, library)?.encode())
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
    if action.is_read {
        let mut trap = Function::new([]);
        trap.instructions().unreachable().end();
        export("send-next", add_type(&[I32], &[]), &trap);
    }

    let mut data = DataSection::new();
    data.passive(program.iter().copied());
    let mut module = Module::new();
    module.section(&types).section(&imports).section(&functions).section(&exports);
    module.section(&DataCountSection { count: 1 }).section(&code).section(&data);
    module.finish()
}
