//! What the executor's steps need of an action. `pinned` has the real one, and the simulator its own.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use writgate_core::{
    action::ActionSpec,
    budget::CallMemory,
    grant::ReadPermit,
    intent::Intent,
    lifecycle::run::{Cleared, ReadBack},
    plan::{Fate, Receipt, Sent},
    value::{Failure, Fields},
};
use writgate_sandbox::Writes;
use writgate_store::Clock;

/// Says whether a write may still leave, for when getting ready to send it has taken a while.
pub type StopCheck<'a> = &'a (dyn Fn() -> BoxFuture<'a, Result<(), Failure>> + Sync);

pub struct Inspection {
    pub facts: Result<Fields, Failure>,
    /// Whether the handler was told anything that can depend on what the target holds.
    pub has_heard: bool,
}

/// A handler together with the connection that the same config gave it.
#[async_trait]
pub trait Action: Send + Sync {
    fn spec(&self) -> &ActionSpec;

    fn is_read(&self) -> bool;

    /// How long the target may take to show a write.
    fn settle(&self) -> Duration;

    async fn inspect(&self, permit: &ReadPermit, clock: &Clock) -> Inspection;

    /// Lets the handler ask `writes` for each of the plan's writes.
    async fn apply(&self, intent: &Intent, writes: Arc<dyn Writes>) -> Result<Receipt, Failure>;

    /// `false` where the connection has neither guards nor protected targets.
    async fn check_guards(&self, permit: &ReadPermit) -> Result<bool, Failure>;

    /// Sends the write once. The second value is there when a whole reply came back.
    async fn send(
        &self,
        write: Cleared,
        memory: &CallMemory,
        stops: StopCheck<'_>,
    ) -> (Fate, Option<Sent>);

    /// One call of the handler's `observe`, compared with the plan by the host (P4).
    async fn observe(
        &self,
        permit: &ReadPermit,
        receipt: Option<&Receipt>,
        clock: &Clock,
    ) -> ReadBack;
}
