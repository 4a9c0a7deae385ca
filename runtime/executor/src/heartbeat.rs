//! Leaves a sign of life in the store, so that a gate's metrics can show that no executor runs.

use std::{convert::Infallible, time::Duration};

use writgate_core::pause::Writing;

use crate::Executor;

const EVERY: Duration = Duration::from_secs(10);

impl Executor {
    pub(crate) async fn beat(&self) -> Infallible {
        loop {
            let can_write = self.setup.load().writing != Writing::ReadsOnly;
            // The store logs its own faults, and a missed beat is what the metric is for.
            let _ = self.store.write(move |tx| tx.beat(can_write)).await;
            tokio::time::sleep(EVERY).await;
        }
    }
}
