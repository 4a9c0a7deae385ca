//! Counts a guest's own time, and ends it at its limit.
//!
//! The clock runs while the guest computes or sleeps. It stands while the guest waits for a target
//! or for its turn. A guest is ended only while the clock runs, so never in the middle of a read or write.

use std::{
    future::poll_fn,
    pin::pin,
    sync::Arc,
    task::Poll,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmtime::UpdateDeadline;
use writgate_core::{code::Code, time::Period, value::Failure};

use crate::ticker::{TICK, Ticker};

/// A guest that has computed for this long needs a permit to go on, which leaves cores for others.
const LONG_RUN: Duration = Duration::from_millis(20);

pub(super) struct Meter {
    limit: Period,
    /// `None` for a halt, which needs no permit.
    long_runs: Option<Arc<Semaphore>>,
    clock: Mutex<Clock>,
}

struct Clock {
    spent: Duration,
    running_since: Option<Instant>,
    permit: Option<OwnedSemaphorePermit>,
}

impl Meter {
    pub(super) fn start(limit: Period, long_runs: Option<Arc<Semaphore>>) -> Self {
        let clock =
            Clock { spent: Duration::ZERO, running_since: Some(Instant::now()), permit: None };
        Self { limit, long_runs, clock: Mutex::new(clock) }
    }

    /// Stops the guest's clock while it awaits something outside its control.
    pub(super) async fn excluding<T>(&self, wait: impl Future<Output = T>) -> T {
        self.stop();
        let done = wait.await;
        self.clock.lock().running_since = Some(Instant::now());
        done
    }

    fn stop(&self) {
        let mut clock = self.clock.lock();
        let ran = clock.running_since.take().map(|since| since.elapsed());
        clock.spent += ran.unwrap_or_default();
        clock.permit = None;
    }

    /// Runs on the guest's stack, when it notices that the epoch has advanced.
    pub(super) fn on_tick(self: &Arc<Self>) -> wasmtime::Result<UpdateDeadline> {
        let clock = self.clock.lock();
        let ran = clock.running_since.map(|since| since.elapsed()).unwrap_or_default();
        let spent = clock.spent + ran;
        if spent >= self.limit.0 {
            return Err(self.exceeded());
        }
        // The guest has hardly run since it started or last waited, so it need not yield yet.
        if ran < TICK / 4 {
            return Ok(UpdateDeadline::Continue(1));
        }
        let meter = self.clone();
        let pause = async move {
            let next_permit = async {
                tokio::task::yield_now().await;
                meter.long_runs.clone().filter(|_| spent >= LONG_RUN)?.acquire_owned().await.ok()
            };
            let permit = meter.excluding(next_permit).await;
            meter.clock.lock().permit = permit;
        };
        Ok(UpdateDeadline::YieldCustom(1, Box::pin(pause)))
    }

    /// Drives a call. No tick reaches a guest that sleeps in WASI, so a timer ends that one.
    pub(super) async fn watch(
        &self,
        ticker: &Ticker,
        call: impl Future<Output = wasmtime::Result<()>>,
    ) -> wasmtime::Result<()> {
        let mut call = pin!(call);
        let mut timer = pin!(None);
        poll_fn(|context| {
            let ticking = ticker.tick();
            if let Poll::Ready(result) = call.as_mut().poll(context) {
                return Poll::Ready(result);
            }
            drop(ticking);
            let mut clock = self.clock.lock();
            clock.permit = None;
            let Some(since) = clock.running_since else { return Poll::Pending };
            let left = self.limit.0.saturating_sub(clock.spent + since.elapsed());
            timer.set(Some(tokio::time::sleep(left)));
            match timer.as_mut().as_pin_mut().map(|timer| timer.poll(context)) {
                Some(Poll::Pending) if !left.is_zero() => Poll::Pending,
                _ => Poll::Ready(Err(self.exceeded())),
            }
        })
        .await
    }

    fn exceeded(&self) -> wasmtime::Error {
        let message =
            format!("The handler was stopped at its limit of {} (`guest_cpu`).", self.limit);
        Failure::new(Code::HandlerCpuLimit, message).into()
    }
}
