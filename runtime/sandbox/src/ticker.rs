//! Advances the engine's epoch, which interrupts running guests. It sleeps while none runs.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread::{self, Thread},
    time::Duration,
};

use wasmtime::Engine;

/// About the longest that a guest keeps a worker thread to itself.
pub(crate) const TICK: Duration = Duration::from_millis(4);

pub(crate) struct Ticker {
    running: Arc<AtomicUsize>,
    thread: Unparker,
}

/// Wakes the ticker's thread when dropped. `running` is dropped first, so the thread then ends.
struct Unparker(Thread);

/// The epoch advances while one of these exists.
pub(crate) struct TickerHandle<'a>(&'a AtomicUsize);

impl Ticker {
    pub(crate) fn start(engine: &Engine) -> io::Result<Self> {
        let running = Arc::new(AtomicUsize::new(0));
        let (engine, watched) = (engine.clone(), Arc::downgrade(&running));
        let thread = thread::Builder::new().name("guest-ticker".into()).spawn(move || {
            while let Some(guests) = watched.upgrade().map(|count| count.load(Ordering::Acquire)) {
                if guests == 0 {
                    thread::park();
                }
                thread::sleep(TICK);
                engine.increment_epoch();
            }
        })?;
        Ok(Self { running, thread: Unparker(thread.thread().clone()) })
    }

    pub(crate) fn tick(&self) -> TickerHandle<'_> {
        self.running.fetch_add(1, Ordering::Release);
        // This is a system call only where the thread is parked, so at most once a tick.
        self.thread.0.unpark();
        TickerHandle(&self.running)
    }
}

impl Drop for TickerHandle<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Release);
    }
}

impl Drop for Unparker {
    fn drop(&mut self) {
        self.0.unpark();
    }
}
