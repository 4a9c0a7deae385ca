//! Times the requests to a target, for a proposal's timeline. Nothing is decided on them.

use std::{cell::RefCell, time::Instant};

use writgate_core::{plan::Exchange, text::excerpt};

/// A target that is polled while it settles can be asked far more often.
const MOST_KEPT: usize = 50;
const REQUEST_CHARS: usize = 200;

tokio::task_local! {
    static NOTED: RefCell<(Vec<Exchange>, u32)>;
}

/// Also gives the requests that `work` has made.
pub(crate) async fn noting<T>(work: impl Future<Output = T>) -> (T, Vec<Exchange>) {
    let noted = async {
        let result = work.await;
        let (mut all, further) = NOTED.with(RefCell::take);
        if let Some(last) = all.last_mut().filter(|_| further > 0) {
            (last.request, last.reply) =
                (format!("{} further requests", further + 1), String::new());
        }
        (result, all)
    };
    NOTED.scope(RefCell::default(), noted).await
}

/// A request on its way. One that is dropped, as at a time-out, is noted without a reply.
pub(crate) struct Timed {
    request: String,
    reply: String,
    started: Instant,
}

impl Timed {
    pub(crate) fn begin(request: &str) -> Self {
        let (request, reply) = (excerpt(request, REQUEST_CHARS), "no reply".into());
        Self { request, reply, started: Instant::now() }
    }

    pub(crate) fn end(mut self, reply: impl ToString) {
        self.reply = reply.to_string();
    }
}

impl Drop for Timed {
    fn drop(&mut self) {
        let ms = u32::try_from(self.started.elapsed().as_millis()).unwrap_or(u32::MAX);
        let (request, reply) = (std::mem::take(&mut self.request), std::mem::take(&mut self.reply));
        let _ = NOTED.try_with(|noted| {
            let (all, further) = &mut *noted.borrow_mut();
            match all.get_mut(MOST_KEPT - 1) {
                Some(last) => (last.ms, *further) = (last.ms.saturating_add(ms), *further + 1),
                None => all.push(Exchange { request, reply, ms }),
            }
        });
    }
}
