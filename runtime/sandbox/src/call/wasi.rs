//! WASI with nothing in it, for the runtimes that import it whether or not they use it.
//!
//! There are clocks and random numbers, and no files, environment, sockets or name lookup.

use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView, p2::pipe::MemoryOutputPipe};
use writgate_core::text::excerpt;

use super::{Guest, returns::MESSAGE_CHARS};

pub(super) const MAX_HANDLES: usize = 1024;
const STDERR_BYTES: usize = 32 * 1024;
/// The most random bytes in one request. The CPU limit cannot interrupt the host while it makes them.
const RANDOM_BYTES: u64 = 64 * 1024;

pub(super) struct EmptyWasi {
    context: WasiCtx,
    table: ResourceTable,
    stderr: MemoryOutputPipe,
}

impl EmptyWasi {
    fn new() -> Box<Self> {
        let stderr = MemoryOutputPipe::new(STDERR_BYTES);
        let context = WasiCtx::builder()
            .stderr(stderr.clone())
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(RANDOM_BYTES)
            .build();
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        Box::new(Self { context, table, stderr })
    }

    /// The end of what the guest wrote to stderr, where runtimes report an uncaught error.
    pub(super) fn stderr_tail(&self) -> Option<String> {
        let written = self.stderr.contents();
        let tail = written.get(written.len().saturating_sub(MESSAGE_CHARS)..)?;
        let tail = String::from_utf8_lossy(tail);
        let words: Vec<_> = tail.split_whitespace().collect();
        (!words.is_empty()).then(|| excerpt(&words.join(" "), MESSAGE_CHARS))
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let wasi = self.wasi.get_or_insert_with(EmptyWasi::new);
        WasiCtxView { ctx: &mut wasi.context, table: &mut wasi.table }
    }
}
