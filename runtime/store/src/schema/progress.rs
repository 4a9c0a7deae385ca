//! Says how far a migration has come, since one statement can take minutes in a large store.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    time::{Duration, Instant},
};

use super::{Dialect, Version};

const TELL_EVERY: Duration = Duration::from_secs(2);

impl Dialect {
    /// Has `run` take a store from one version to another, and record that. The caller does it in
    /// one transaction, so that a crash leaves the store at one of the two.
    pub(crate) fn migrate<E>(
        self,
        from: Version,
        to: Version,
        mut run: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<(), E> {
        let steps = self.steps(from, to);
        if from == 0 {
            return steps.iter().try_for_each(|(sql, _)| run(sql));
        }
        tracing::info!("migrating the store from version {from} to {to}");
        let (began, (tell, told)) = (Instant::now(), mpsc::channel());
        let count = steps.len();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let (mut step, mut due) = ((0, ""), began + TELL_EVERY);
                loop {
                    match told.recv_timeout(due.saturating_duration_since(Instant::now())) {
                        Ok(next) => step = next,
                        Err(RecvTimeoutError::Disconnected) => return,
                        Err(RecvTimeoutError::Timeout) => {
                            let ((number, about), seconds) = (step, began.elapsed().as_secs());
                            tracing::info!(
                                seconds,
                                "migrating the store: step {number} of {count}, {about}"
                            );
                            due += TELL_EVERY;
                        }
                    }
                }
            });
            steps.iter().zip(1..).try_for_each(move |((sql, about), number)| {
                let _ = tell.send((number, *about));
                run(sql)
            })
        })
    }
}
