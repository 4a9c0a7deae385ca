//! Makes a component of the interpreter and a declared handler's program.
//!
//! The interpreter is the main module, byte for byte the same in every such component. Beside it
//! stands a small module with the handler's own exports, each of which hands the interpreter the
//! step's program and arguments. That module also has the imports.

use std::collections::BTreeMap;

use wasm_encoder::{
    CodeSection, ConstExpr, DataCountSection, DataSection, ElementSection, Elements, EntityType,
    ExportKind, ExportSection, Function, FunctionSection, ImportSection, MemoryType, Module,
    TypeSection, ValType,
};
use wit_component::{ComponentEncoder, LibraryInfo, StringEncoding, embed_component_metadata};
use wit_parser::{
    Resolve, WorldId,
    abi::{AbiVariant, WasmType},
};

use super::{
    PackError,
    contract::{Action, HostPackage},
    interpreter::{self, Interpreter, Slot},
};

/// wit-component's name for the main module, in the imports of another.
const MAIN: &str = "__main_module__";

/// By the name of each step, the program that it runs.
pub(super) type Programs = BTreeMap<String, Vec<u8>>;

/// `interfaces` are those of the host that the programs use, such as `http`.
pub(super) fn component(
    resolve: &Resolve,
    world: WorldId,
    programs: &Programs,
    interfaces: &[&str],
) -> Result<Vec<u8>, PackError> {
    let (action, host) = (Action::exported_by(resolve, world)?, HostPackage::get()?);
    let encode = || {
        let Interpreter { mut module, mut slots } = Interpreter::get()?;
        let package = &host.resolve.packages[host.id].name;
        slots.retain(|slot| interfaces.iter().any(|it| package.interface_id(it) == slot.interface));
        let mut exports = exports(resolve, &action, programs, &slots);
        let (imports, utf8) = (host.resolve.select_world(&[host.id], None)?, StringEncoding::UTF8);
        embed_component_metadata(&mut module, &host.resolve, imports, utf8)?;
        embed_component_metadata(&mut exports, &host.resolve, imports, utf8)?;
        embed_component_metadata(&mut exports, resolve, world, utf8)?;
        let library = LibraryInfo { instantiate_after_shims: false, arguments: Vec::new() };
        ComponentEncoder::default().module(&module)?.library("exports", &exports, library)?.encode()
    };
    encode().map_err(|error| {
        PackError::new(
            format_args!("the interpreter does not fit the handler's world ({error:#})"),
            "export only `action` from it",
        )
    })
}

fn exports(resolve: &Resolve, action: &Action, programs: &Programs, slots: &[Slot]) -> Vec<u8> {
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
    let mut elements = ElementSection::new();
    for Slot { interface, function, signature, index, .. } in slots {
        // The host's functions take only pointers, lengths and small numbers.
        let words = |types: &[_]| vec![I32; types.len()];
        let ty = add_type(&words(signature.params()), &words(signature.results()));
        let (place, imported) = (ConstExpr::i32_const(index.cast_signed()), [imports.len()]);
        elements.active(None, &place, Elements::Functions(imported.as_slice().into()));
        imports.import(interface, function, EntityType::Function(ty));
    }
    let first_own = imports.len();
    imports.import(MAIN, interpreter::TABLE, interpreter::table(0));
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
    let mut data = DataSection::new();
    for (step, interpreted) in steps {
        let program = programs.get(&step.name).map_or(&[][..], Vec::as_slice);
        let (length, segment) = (program.len() as i32, data.len());
        data.passive(program.iter().copied());
        // Params and facts have no floats.
        let params = resolve.wasm_signature(AbiVariant::GuestExport, step).params.into_iter();
        let params: Vec<_> = params.map(|ty| if ty == WasmType::I64 { I64 } else { I32 }).collect();
        let mut body = Function::new([]);
        let mut run = body.instructions();
        run.i32_const(length)
            .call(room_for_program)
            .i32_const(0)
            .i32_const(length)
            .memory_init(0, segment);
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

    let mut module = Module::new();
    module.section(&types).section(&imports).section(&functions).section(&exports);
    module
        .section(&elements)
        .section(&DataCountSection { count: data.len() })
        .section(&code)
        .section(&data);
    module.finish()
}
