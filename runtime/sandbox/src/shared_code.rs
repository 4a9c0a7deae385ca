//! Turns a component's shared module into an import, so that its compiled code can be linked in.

use wasm_encoder::{
    ComponentImportSection, ComponentSection, ComponentTypeRef, CoreTypeSection, EntityType,
    GlobalType, MemoryType, ModuleType, RefType, TableType, ValType,
};
use wasmtime::{ExternType, Module, Result, bail, component::Linker};

use crate::{call::Guest, package::Split};

/// The host package has no such name, so no handler that opens can import it itself.
const IMPORT: &str = "shared-module";

/// One compiled module, ready for every component that holds it.
pub(crate) struct SharedCode {
    pub(crate) linker: Linker<Guest>,
    /// The sections that import it.
    import: Vec<u8>,
}

impl SharedCode {
    pub(crate) fn new(module: &Module, host: &Linker<Guest>) -> Result<Self> {
        module.initialize_copy_on_write_image()?;
        let mut linker = host.clone();
        linker.root().module(IMPORT, module)?;

        let mut ty = ModuleType::new();
        for import in module.imports() {
            let entity = entity(import.ty(), &mut ty)?;
            ty.import(import.module(), import.name(), entity);
        }
        for export in module.exports() {
            let entity = entity(export.ty(), &mut ty)?;
            ty.export(export.name(), entity);
        }
        let (mut types, mut imports) = (CoreTypeSection::new(), ComponentImportSection::new());
        types.ty().module(&ty);
        imports.import(IMPORT, ComponentTypeRef::Module(0));
        let mut import = Vec::new();
        types.append_to_component(&mut import);
        imports.append_to_component(&mut import);
        Ok(Self { linker, import })
    }

    /// The import takes the module's index, so the rest of the component means what it did.
    pub(crate) fn importing(&self, component: &Split) -> Vec<u8> {
        component.with(&self.import)
    }
}

fn entity(ty: ExternType, module: &mut ModuleType) -> Result<EntityType> {
    Ok(match ty {
        ExternType::Func(function) => {
            let params = function.params().map(|ty| number(&ty)).collect::<Result<Vec<_>>>()?;
            let results = function.results().map(|ty| number(&ty)).collect::<Result<Vec<_>>>()?;
            module.ty().function(params, results);
            EntityType::Function(module.type_count() - 1)
        }
        ExternType::Memory(memory) => EntityType::Memory(MemoryType {
            minimum: memory.minimum(),
            maximum: memory.maximum(),
            memory64: memory.is_64(),
            shared: memory.is_shared(),
            page_size_log2: None,
        }),
        ExternType::Global(global) => EntityType::Global(GlobalType {
            val_type: number(global.content())?,
            mutable: global.mutability().is_var(),
            shared: false,
        }),
        ExternType::Table(table)
            if table.element().is_nullable() && table.element().heap_type().is_func() =>
        {
            EntityType::Table(TableType {
                element_type: RefType::FUNCREF,
                table64: table.is_64(),
                minimum: table.minimum(),
                maximum: table.maximum(),
                shared: false,
            })
        }
        _ => bail!(
            "a shared module can import and export only functions, their tables, memories and globals"
        ),
    })
}

fn number(ty: &wasmtime::ValType) -> Result<ValType> {
    Ok(match ty {
        wasmtime::ValType::I32 => ValType::I32,
        wasmtime::ValType::I64 => ValType::I64,
        wasmtime::ValType::F32 => ValType::F32,
        wasmtime::ValType::F64 => ValType::F64,
        _ => bail!("a shared module can import and export only numbers"),
    })
}
