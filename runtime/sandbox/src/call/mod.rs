//! One call of one step, in an instance that is made for it and ends with it.

mod additions;
mod host;
mod memory;
mod meter;
pub(crate) mod records;
pub(crate) mod returns;
mod wasi;

use std::sync::Arc;

use async_trait::async_trait;
use wasmtime::{
    Engine, Store, Trap,
    component::{ComponentExportIndex, HasSelf, InstancePre, Linker, Val},
};
use writgate_core::{
    action::ActionSpec,
    budget::CallMemory,
    code::Code,
    names::{ActionName, ProposalId},
    plan::{HttpRead, HttpReply, Sent, ToolCall, ToolResult},
    text::excerpt,
    value::{Failure, Fields, NamedValues},
};

use self::{additions::Additions, memory::MemoryBudget, meter::Meter, wasi::EmptyWasi};
use crate::{Caller, resources::Resources, slots::Work};

/// The most that a guest can pass to the host at once, measured in host memory.
pub(crate) const MAX_TRANSFER_BYTES: usize = 2 * 1024 * 1024;
/// The same for a read action, whose answer is cut down to [`MAX_TRANSFER_BYTES`] as soon as it is here.
const MAX_UNCUT_BYTES: usize = 16 * 1024 * 1024;

/// How `inspect` and `observe` read the target. Replies are counted against `memory`.
#[async_trait]
pub trait Reads: Send + Sync {
    async fn http(&self, read: HttpRead, memory: &CallMemory) -> Result<HttpReply, Failure>;
    async fn sql(
        &self,
        statement: String,
        arguments: NamedValues,
        memory: &CallMemory,
    ) -> Result<Vec<NamedValues>, Failure>;
    async fn tool(&self, call: ToolCall, memory: &CallMemory) -> Result<ToolResult, Failure>;
}

/// How `apply` sends the plan's writes. The guest supplies no bytes (P2).
#[async_trait]
pub trait Writes: Send + Sync {
    /// `None` once all of the plan's writes have left.
    async fn send_next(&self, memory: &CallMemory) -> Result<Option<Sent>, Failure>;
}

/// The function of a handler to call, with the only I/O that it may do.
#[derive(strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum HandlerStep {
    Targets,
    Inspect(Arc<dyn Reads>),
    Plan,
    Apply(Arc<dyn Writes>),
    Observe(Arc<dyn Reads>),
}

impl HandlerStep {
    pub(crate) fn name(&self) -> &'static str {
        self.into()
    }
}

/// All that the host holds for one instance.
pub(crate) struct Guest {
    step: HandlerStep,
    action: ActionName,
    proposal: ProposalId,
    settings: Fields,
    host_calls: u32,
    max_host_calls: u32,
    max_transfer_bytes: usize,
    has_read: bool,
    additions: Additions,
    panic_message: Option<String>,
    meter: Arc<Meter>,
    memory: MemoryBudget,
    /// Made on first use, since most guests import none of it.
    wasi: Option<Box<EmptyWasi>>,
}

pub(crate) fn linker(engine: &Engine) -> wasmtime::Result<Linker<Guest>> {
    let mut linker = Linker::new(engine);
    host::Imports::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    Ok(linker)
}

pub(crate) struct Call<'a> {
    pub(crate) resources: &'a Resources,
    pub(crate) linked: &'a InstancePre<Guest>,
    pub(crate) function: &'a ComponentExportIndex,
    pub(crate) action: &'a ActionSpec,
    pub(crate) work: Work,
    pub(crate) caller: Caller,
}

pub(crate) struct Returned {
    /// The `ok` side of the step's result.
    pub(crate) value: Val,
    /// At least one read was answered.
    pub(crate) has_read: bool,
    pub(crate) additions: Additions,
}

impl Call<'_> {
    pub(crate) async fn run(
        self,
        step: HandlerStep,
        arguments: &[Val],
    ) -> Result<Returned, Failure> {
        let Self { resources, linked, function, action, work, caller } = self;
        let Caller { proposal, agent } = caller;
        let max_transfer_bytes =
            if matches!(work, Work::Reading) { MAX_UNCUT_BYTES } else { MAX_TRANSFER_BYTES };
        let _slot = resources.slots.take(&agent, action, work).await;
        let shared_memory = resources.memory_for(agent, action);
        let long_runs = (!action.halt).then(|| resources.long_runs.clone());
        let meter = Arc::new(Meter::start(resources.caps.guest_cpu, long_runs));
        let guest = Guest {
            step,
            action: action.name.clone(),
            proposal,
            settings: action.settings.clone(),
            host_calls: 0,
            max_host_calls: resources.caps.host_calls,
            max_transfer_bytes,
            has_read: false,
            additions: Additions::default(),
            panic_message: None,
            meter: meter.clone(),
            memory: MemoryBudget::new(
                resources.caps.guest_memory_bytes,
                shared_memory,
                meter.clone(),
            ),
            wasi: None,
        };
        let mut store = Store::new(linked.engine(), guest);
        store.limiter_async(|guest| &mut guest.memory);
        store.set_hostcall_fuel(max_transfer_bytes);
        store.set_max_component_handles(wasi::MAX_HANDLES);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|store| store.data().meter.on_tick());

        let mut results = [Val::Bool(false)];
        let call = async {
            let instance = linked.instantiate_async(&mut store).await?;
            let function = instance.get_func(&mut store, function);
            let function = function.ok_or_else(|| misbehaved("does not export the step"))?;
            function.call_async(&mut store, arguments, &mut results).await
        };
        if let Err(error) = meter.watch(&resources.ticker, call).await {
            return Err(store.data().explain(&error));
        }
        let [result] = results;
        let Guest { has_read, additions, .. } = store.into_data();
        Ok(Returned { value: returns::ok(result)?, has_read, additions })
    }
}

impl Guest {
    /// Why the instance was ended.
    fn explain(&self, error: &wasmtime::Error) -> Failure {
        if let Some(failure) = error.downcast_ref::<Failure>() {
            return failure.clone();
        }
        let cause = error.root_cause().to_string();
        // wasmtime does not export this error's type.
        if cause.contains("fuel allocated for hostcalls") {
            return returns::too_large("what it handed to the host", self.max_transfer_bytes);
        }
        let reported = self.panic_message.clone().or_else(|| self.wasi.as_ref()?.stderr_tail());
        let cause = match (error.downcast_ref::<Trap>(), reported) {
            (Some(Trap::StackOverflow), _) => "its stack overflowed".into(),
            (_, Some(reported)) => reported,
            (_, None) => excerpt(&cause, returns::MESSAGE_CHARS),
        };
        let step = self.step.name();
        Failure::new(Code::HandlerTrapped, format!("The handler crashed in `{step}`: {cause}"))
    }
}

pub(crate) fn misbehaved(how: &str) -> Failure {
    Failure::new(Code::HandlerMisbehaved, format!("The handler {how}."))
}
