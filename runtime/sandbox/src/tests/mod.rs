//! Tests with the hostile guest, whose WIT lists what it can be told to do.

mod limits;
mod packing;
mod steps;
mod storage;

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value as Json, json};
use tokio::sync::watch;
use writgate_core::{
    action::{ActionSpec, Binding},
    budget::CallMemory,
    caps::Caps,
    code::Code,
    names::ProposalId,
    plan::{HttpRead, HttpReply, PlannedWrite, Sent, ToolCall, ToolResult},
    time::Timestamp,
    value::{Failure, Fields, NamedValues},
};

use crate::{Handler, Package, PinnedAction, Reads, Sandbox, Writes};

const HOSTILE: &[u8] = include_bytes!("../../../../handlers/dist/testing/hostile.wasm");
const STEPS: [&str; 4] = ["inspect", "plan", "apply", "observe"];

fn load(caps: &Caps) -> Arc<Handler> {
    Sandbox::new(caps, None).unwrap().load(&Package::open(HOSTILE, caps).unwrap()).unwrap()
}

fn pin(handler: &Arc<Handler>, name: &str, halt: bool) -> Arc<PinnedAction> {
    let spec = ActionSpec {
        name: name.parse().unwrap(),
        connection: "kv".parse().unwrap(),
        settings: Fields::new(),
        halt,
        binding: Binding { handler: handler.digest(), setup: handler.digest() },
        former_setups: Vec::new(),
    };
    Arc::new(PinnedAction { spec, handler: handler.clone() })
}

/// With the default caps, compiled once for all tests.
fn hostile() -> Arc<PinnedAction> {
    static HANDLER: LazyLock<Arc<Handler>> = LazyLock::new(|| load(&Caps::default()));
    pin(&HANDLER, "kv.set", false)
}

fn id() -> ProposalId {
    ProposalId::first_at(Timestamp::from_millis(0))
}

fn params(more: Json) -> Fields {
    let mut params: Fields =
        serde_json::from_value(json!({"key": "colour", "value": "blue"})).unwrap();
    params.extend(serde_json::from_value::<Fields>(more).unwrap());
    params
}

/// A key-value store, and the writes that are planned for it.
#[derive(Default)]
struct Target {
    values: Mutex<BTreeMap<String, String>>,
    unsent: Mutex<Vec<PlannedWrite>>,
    /// Every call that the sandbox passed on and that ran to its end.
    calls: Mutex<usize>,
    delay: Duration,
    /// The calls that have reached it, answered or not.
    begun: watch::Sender<usize>,
    /// While this is set, no call is answered.
    is_stalled: watch::Sender<bool>,
}

impl Target {
    async fn answer(&self) {
        self.begun.send_modify(|begun| *begun += 1);
        self.is_stalled.subscribe().wait_for(|is_stalled| !is_stalled).await.unwrap();
        tokio::time::sleep(self.delay).await;
        *self.calls.lock() += 1;
    }
}

#[async_trait]
impl Reads for Target {
    async fn http(&self, read: HttpRead, _: &CallMemory) -> Result<HttpReply, Failure> {
        let HttpRead::Request(request) = read else { panic!("{read:?}") };
        self.answer().await;
        let value = self.values.lock().get(&request.path[1]).cloned();
        let status = if value.is_some() { 200 } else { 404 };
        Ok(HttpReply { status, headers: Vec::new(), body: value.unwrap_or_default().into() })
    }

    async fn sql(
        &self,
        _: String,
        _: NamedValues,
        _: &CallMemory,
    ) -> Result<Vec<NamedValues>, Failure> {
        Err(Failure::new(Code::WrongConnection, "This is an HTTP target."))
    }

    async fn tool(&self, _: ToolCall, _: &CallMemory) -> Result<ToolResult, Failure> {
        Err(Failure::new(Code::WrongConnection, "This is an HTTP target."))
    }
}

#[async_trait]
impl Writes for Target {
    async fn send_next(&self, _: &CallMemory) -> Result<Option<Sent>, Failure> {
        self.answer().await;
        let Some(PlannedWrite::Http(put)) = self.unsent.lock().pop() else { return Ok(None) };
        self.values.lock().insert(put.path[1].clone(), put.body.unwrap().text().unwrap().into());
        Ok(Some(Sent::Http(HttpReply { status: 204, headers: Vec::new(), body: Vec::new() })))
    }
}

/// Runs one step, in which the guest is told to misbehave as `more` says.
async fn run(
    action: &PinnedAction,
    step: &str,
    more: Json,
    target: &Arc<Target>,
) -> Result<(), Failure> {
    let mut params = params(more);
    params.insert("step".into(), step.into());
    match step {
        "inspect" => action.inspect(id(), &params, target.clone()).await.map(drop),
        "plan" => action.plan(id(), &params, Some(&Fields::new())).await.map(drop),
        "apply" => action.apply(id(), &params, target.clone()).await.map(drop),
        _ => action.observe(id(), &params, None, target.clone()).await.map(drop),
    }
}

async fn failure(action: &PinnedAction, step: &str, more: Json) -> Failure {
    let context = format!("{more} in {step}");
    run(action, step, more, &Arc::default()).await.expect_err(&context)
}
