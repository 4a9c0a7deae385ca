//! The wasmtime engine, its pool of instances and its linker, which all handlers share.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use wasmtime::{
    Config, Enabled, Engine, Module, PoolingAllocationConfig,
    component::{Component, Linker},
};
use writgate_core::{caps::Caps, digest::Digest, text::visible};

use crate::{
    Handler, Package,
    cache::{Cache, Compiled},
    call::{self, Guest},
    package::{Code, Split},
    resources::{CORE_INSTANCES, MEMORIES, Resources, TABLE_ELEMENTS, TABLES},
    shared_code::SharedCode,
    slots::max_instances,
};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;
const WASM_PAGE: usize = 64 * KIB;

#[derive(Clone)]
pub struct Sandbox {
    resources: Arc<Resources>,
    linker: Arc<Linker<Guest>>,
    cache: Option<Arc<Cache>>,
    shared: Arc<Mutex<BTreeMap<Digest, Arc<SharedCode>>>>,
}

#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    #[error(
        "the sandbox cannot start ({0}); lower `guest_memory_bytes` or `instances` under [caps], or lift the process's limit on virtual memory"
    )]
    Start(String),
    #[error("the handler `{name}` cannot be loaded: {}", visible(.cause))]
    Load { name: String, cause: String },
}

impl Sandbox {
    /// Without `cache_dir`, every load compiles.
    pub fn new(caps: &Caps, cache_dir: Option<PathBuf>) -> Result<Self, SandboxError> {
        let start = || -> wasmtime::Result<Self> {
            let engine = Engine::new(&config(caps))?;
            Ok(Self {
                resources: Arc::new(Resources::new(caps, &engine)?),
                linker: Arc::new(call::linker(&engine)?),
                cache: cache_dir.and_then(|dir| Cache::open(dir, &engine)).map(Arc::new),
                shared: Arc::default(),
            })
        };
        start().map_err(|error| SandboxError::Start(format!("{error:#}")))
    }

    /// Blocks while it compiles, which takes seconds for a large component that is not cached.
    pub fn load(&self, package: &Package) -> Result<Arc<Handler>, SandboxError> {
        let load = || {
            let linked = match &package.code {
                Code::Whole(wasm) => self
                    .linker
                    .instantiate_pre(&self.compiled::<Component>(&package.digest, wasm)?)?,
                Code::Split(split) => {
                    let shared = self.shared_code(split)?;
                    let wasm = shared.importing(split);
                    shared.linker.instantiate_pre(&self.compiled(&Digest::of(&wasm), &wasm)?)?
                }
            };
            Handler::new(self.resources.clone(), linked, package)
        };
        load().map(Arc::new).map_err(|error| SandboxError::Load {
            name: package.manifest.name.clone(),
            cause: format!("{error:#}"),
        })
    }

    fn shared_code(&self, Split { module, .. }: &Split) -> wasmtime::Result<Arc<SharedCode>> {
        // Held while it compiles, so that loads at the same time wait for one compilation.
        let mut known = self.shared.lock();
        if let Some(shared) = known.get(&module.digest) {
            return Ok(shared.clone());
        }
        let compiled: Module = self.compiled(&module.digest, &module.bytes)?;
        let shared = Arc::new(SharedCode::new(&compiled, &self.linker)?);
        known.insert(module.digest, shared.clone());
        Ok(shared)
    }

    fn compiled<T: Compiled>(&self, digest: &Digest, wasm: &[u8]) -> wasmtime::Result<T> {
        let cache = self.cache.as_ref();
        if let Some(compiled) = cache.and_then(|cache| cache.get(digest)) {
            return Ok(compiled);
        }
        let compiled = T::compile(self.linker.engine(), wasm)?;
        if let Some(cache) = cache {
            cache.put(digest, &compiled);
        }
        Ok(compiled)
    }
}

fn config(caps: &Caps) -> Config {
    let memory = caps.guest_memory_bytes.min(u32::MAX as usize).next_multiple_of(WASM_PAGE);
    let total = u32::try_from(max_instances(caps)).unwrap_or(u32::MAX);
    let mut pool = PoolingAllocationConfig::new();
    // Each total is enough for the largest component in every slot, so a call that has a slot runs.
    pool.total_component_instances(total)
        .total_stacks(total)
        .max_memories_per_component(MEMORIES)
        .total_memories(total.saturating_mul(MEMORIES))
        .max_memory_size(memory)
        .max_tables_per_module(TABLES)
        .max_tables_per_component(TABLES)
        .total_tables(total.saturating_mul(TABLES))
        .table_elements(TABLE_ELEMENTS)
        .max_core_instances_per_component(CORE_INSTANCES)
        .total_core_instances(total.saturating_mul(CORE_INSTANCES))
        .max_core_instance_size(4 * MIB)
        .max_component_instance_size(8 * MIB)
        // Wiping a small guest's pages in place is quicker than giving them back and faulting them in.
        .linear_memory_keep_resident(256 * KIB)
        .table_keep_resident(16 * KIB)
        .pagemap_scan(Enabled::Auto)
        .max_unused_warm_slots(32);

    let mut config = Config::new();
    config
        .allocation_strategy(pool)
        // Reserving the usual 4 GiB for each slot would spare guests their bounds checks, but needs
        // more address space than small ARM machines have.
        .memory_reservation(memory as u64)
        .memory_may_move(false)
        .epoch_interruption(true)
        // A failure reports the guest's own panic message, and never a backtrace.
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false);
    config
}
