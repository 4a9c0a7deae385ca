//! Stands on both sides of every commit of every process, through the store's `faults` feature.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::{UnixListener, UnixStream},
    path::PathBuf,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    thread,
};

use parking_lot::Mutex;
use tempfile::TempDir;
use writgate_simulator::faults::UNLUCKY_COMMIT;

use super::{Run, cluster::Victim};

pub(super) struct Commits {
    folder: TempDir,
    listener: UnixListener,
    /// The clock's offset in milliseconds, and the processes that take orders.
    orders: Mutex<(i64, Vec<UnixStream>)>,
    seen: AtomicUsize,
}

impl Commits {
    pub(super) fn bind() -> Self {
        let folder = TempDir::new().unwrap();
        let listener = UnixListener::bind(folder.path().join("faults")).unwrap();
        Self { folder, listener, orders: Mutex::default(), seen: AtomicUsize::new(0) }
    }

    pub(super) fn path(&self) -> PathBuf {
        self.folder.path().join("faults")
    }

    pub(super) fn set_clock(&self, offset_millis: i64) {
        self.orders.lock().0 = offset_millis;
        self.order(&format!("clock {offset_millis}"));
    }

    pub(super) fn order(&self, order: &str) {
        self.orders.lock().1.retain_mut(|process| writeln!(process, "{order}").is_ok());
    }

    pub(super) fn serve(&self, run: &Run) {
        thread::scope(|scope| {
            scope.spawn(|| run.wake_at_end(|| drop(UnixStream::connect(self.path()))));
            for stream in self.listener.incoming().flatten().take_while(|_| run.goes_on()) {
                scope.spawn(move || self.attend(run, stream));
            }
        });
    }

    fn attend(&self, run: &Run, mut stream: UnixStream) {
        for line in BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok) {
            if line == "orders" {
                let (offset, processes) = &mut *self.orders.lock();
                let _ = writeln!(stream, "clock {offset}");
                return processes.push(stream);
            }
            let _ = stream.write_all(format!("{}\n", self.verdict(run, &line)).as_bytes());
        }
    }

    /// `line` is `before` or `after`, the process, and `PROPOSAL=STEP` for each one that is saved.
    fn verdict(&self, run: &Run, line: &str) -> &'static str {
        let mut words = line.split(' ');
        let (side, process) = (words.next().unwrap(), words.next().unwrap().parse().unwrap());
        for (proposal, step) in words.filter_map(|word| word.split_once('=')) {
            if side == "before" {
                run.record.lock().before_commit(proposal.parse().unwrap(), step == "running");
            }
            run.crash_at(&format!("{side} the commit of {step}"), Victim::Process(process));
        }
        let is_unlucky = run.has_faults()
            && run.dice.roll("commit", self.seen.fetch_add(1, SeqCst), UNLUCKY_COMMIT) == 0;
        let verdict = match side {
            "before" if run.record.lock().disk_is_full => "the disk is full",
            "before" if is_unlucky => "a commit fails",
            "after" if is_unlucky => "a commit's answer is lost",
            _ => return "go",
        };
        run.count(format!("fault in the store: {verdict}"));
        verdict
    }
}
