//! All that one run shares: the seed's script, the store, the target, the clock and the processes.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};
use writgate_core::{proposal::samples, time::Timestamp};
use writgate_executor::Executor;
use writgate_gate::Gate;
use writgate_node::local_executor;
use writgate_simulator::{dice::Dice, faults::Fault, record::Record, script::Script};
use writgate_store::{Result, Transaction};

use crate::{
    backend::Backend,
    config::{Files, Scripted},
    process::Process,
    target::Target,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Roles {
    Both,
    Gate,
    Executor,
}

pub(crate) const LAYOUTS: [&[Roles]; 5] = [
    &[Roles::Both],
    &[Roles::Gate, Roles::Executor],
    &[Roles::Both, Roles::Gate, Roles::Executor],
    &[Roles::Gate, Roles::Gate, Roles::Executor, Roles::Executor],
    &[Roles::Both, Roles::Both],
];

/// How long a call to the store, a handler or the target takes, in milliseconds. The longest is a
/// stall that outlasts a lease.
const DELAYS: [(usize, u64); 6] = [(3000, 0), (1500, 1), (400, 4), (80, 30), (8, 600), (2, 2500)];

#[derive(Clone, Copy)]
pub(crate) struct Plan {
    pub seed: u64,
    pub wishes: usize,
    /// At the script's boundaries. About as many again come at effects that the seed picks.
    pub crashes: usize,
    pub crash_at_effect: Option<usize>,
}

impl Plan {
    pub(crate) fn of(seed: u64, wishes: usize) -> Self {
        Self { seed, wishes, crashes: wishes.div_ceil(70), crash_at_effect: None }
    }
}

#[derive(Clone)]
pub(crate) struct Node {
    pub process: Process,
    pub gate: Option<Arc<Gate<Process, Scripted>>>,
    pub executor: Option<Arc<Executor<Process>>>,
}

pub(crate) struct World {
    pub plan: Plan,
    pub dice: Dice,
    pub script: Script,
    pub store: Arc<Mutex<dyn Backend>>,
    pub target: Mutex<Target>,
    pub record: Mutex<Record>,
    /// The config as it is on disk, which a process loads at a start or a reload.
    pub files: Mutex<Files>,
    /// `None` while that process is down.
    nodes: Mutex<Vec<Option<Node>>>,
    started: Instant,
    pub clock_offset: AtomicI64,
    pub reads_to_fail: AtomicUsize,
    /// How many of the script's wishes have been begun. Faults are timed by it.
    pub progress: AtomicUsize,
    pub has_progressed: Notify,
    /// No further fault is injected, so that everything can come to rest.
    pub is_calm: AtomicBool,
    pub effects: AtomicUsize,
    draws: AtomicUsize,
}

impl World {
    pub(crate) fn new(plan: Plan, store: Arc<Mutex<dyn Backend>>) -> Arc<Self> {
        let (dice, layout) = (Dice(plan.seed), LAYOUTS[plan.seed as usize % LAYOUTS.len()]);
        let world = Arc::new(Self {
            plan,
            dice,
            script: Script::new(dice, plan.wishes, plan.crashes).with_batches(dice),
            store,
            target: Mutex::default(),
            record: Mutex::default(),
            files: Mutex::default(),
            nodes: Mutex::new(vec![None; layout.len()]),
            started: Instant::now(),
            clock_offset: AtomicI64::new(0),
            reads_to_fail: AtomicUsize::new(0),
            progress: AtomicUsize::new(0),
            has_progressed: Notify::new(),
            is_calm: AtomicBool::new(false),
            effects: AtomicUsize::new(0),
            draws: AtomicUsize::new(0),
        });
        for (slot, roles) in layout.iter().enumerate() {
            tokio::spawn(world.clone().supervise(slot, *roles));
        }
        world
    }

    /// Starts a process, and another some time after each crash.
    async fn supervise(self: Arc<Self>, slot: usize, roles: Roles) {
        loop {
            let process = Process::start(&self);
            let executor = (roles != Roles::Gate).then(|| {
                Executor::new(process.clone(), Scripted::load(&process).for_executor()).unwrap()
            });
            let gate = (roles != Roles::Executor).then(|| {
                Gate::new(
                    process.clone(),
                    Scripted::load(&process),
                    executor.clone().map(local_executor),
                )
            });
            if let Some(executor) = executor.clone() {
                process.spawn(executor.run());
            }
            if let Some(gate) = gate.clone() {
                process.spawn(gate.work(|_| ()));
            }
            self.nodes.lock()[slot] = Some(Node { process: process.clone(), gate, executor });
            process.crashed().await;
            self.nodes.lock()[slot] = None;
            let down_for = self.pick("restart", &[(6, 20), (3, 700), (1, 5000)]);
            tokio::time::sleep(Duration::from_millis(down_for)).await;
        }
    }

    pub(crate) fn nodes(&self) -> Vec<Node> {
        self.nodes.lock().iter().flatten().filter(|node| node.process.is_alive()).cloned().collect()
    }

    pub(crate) fn now(&self) -> Timestamp {
        let now = samples::NOW + self.started.elapsed();
        Timestamp::from_millis(now.millis() + self.clock_offset.load(SeqCst))
    }

    /// A transaction from outside any process, as a command makes one.
    pub(crate) fn command<T>(&self, job: impl FnOnce(&mut dyn Transaction) -> Result<T>) -> T {
        <dyn Backend>::run(&mut *self.store.lock(), self.now(), job).unwrap()
    }

    /// The next of the seed's numbers. One thread draws them all, so their order is fixed.
    pub(crate) fn roll(&self, sides: usize) -> usize {
        self.dice.roll("", self.draws.fetch_add(1, SeqCst), sides)
    }

    pub(crate) fn pick<T: Copy>(&self, purpose: &str, choices: &[(usize, T)]) -> T {
        self.dice.pick(purpose, self.draws.fetch_add(1, SeqCst), choices)
    }

    pub(crate) fn has_faults(&self) -> bool {
        !self.is_calm.load(SeqCst)
    }

    /// `of` is `read` or `write`.
    pub(crate) fn fault(&self, of: &str, faults: &[(usize, Fault)]) -> Fault {
        let fault = if self.has_faults() { self.pick(of, faults) } else { Fault::None };
        if fault != Fault::None {
            self.count(format!("fault in a {of}: {fault:?}"));
        }
        fault
    }

    pub(crate) fn count(&self, what: impl Into<String>) {
        self.record.lock().count(what);
    }

    /// Lets other tasks go first, for as long as the seed says.
    pub(crate) async fn delay(&self) {
        match self.pick("", &DELAYS) {
            0 => tokio::task::yield_now().await,
            millis => tokio::time::sleep(Duration::from_millis(millis)).await,
        }
    }

    /// Gives up the record, and the processes, which would otherwise keep this world alive.
    pub(crate) fn end(&self) -> Record {
        self.nodes.lock().clear();
        std::mem::take(&mut self.record.lock())
    }
}
