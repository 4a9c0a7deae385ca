//! The seeded fault campaign: the real binary, with random agents, approvers and operators, against
//! a target that keeps a ledger. `tests/campaign` runs it at length; docs/testing.md describes it.
//!
//! A seed fixes every proposal, decision and fault. It does not fix how the operating system
//! interleaves the processes, so a failure that needs a rare race may take a few replays.

mod agents;
mod approvers;
mod checker;
mod cluster;
mod commits;
mod dice;
mod household;
mod operator;
mod record;
mod script;
mod target;

use std::{
    collections::BTreeMap,
    env,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst},
    thread,
    time::Duration,
};

use parking_lot::Mutex;

use self::{cluster::Cluster, dice::Dice, record::Record, script::Script};
use crate::harness::eventually;

const AGENT_THREADS: usize = 8;
/// How often a thread that waits for another looks again.
const TICK: Duration = Duration::from_millis(25);

/// What all of one run's threads share.
struct Run {
    dice: Dice,
    script: Script,
    cluster: Cluster,
    record: Mutex<Record>,
    /// How many of the script's proposals have been begun. Faults are timed by it.
    progress: AtomicUsize,
    /// No further fault is injected, so that everything can come to rest.
    is_calm: AtomicBool,
    is_over: AtomicBool,
}

impl Run {
    fn count(&self, what: impl Into<String>) {
        *self.record.lock().counts.entry(what.into()).or_default() += 1;
    }

    fn has_faults(&self) -> bool {
        !self.is_calm.load(SeqCst)
    }

    fn goes_on(&self) -> bool {
        !self.is_over.load(SeqCst)
    }

    fn await_progress(&self, wishes: usize) {
        while self.progress.load(SeqCst) < wishes.min(self.script.wishes.len()) && self.goes_on() {
            thread::sleep(TICK / 5);
        }
    }

    /// Only a connection wakes a thread that waits for one.
    fn wake_at_end(&self, connect: impl Fn()) {
        while self.goes_on() {
            thread::sleep(TICK);
        }
        connect();
    }
}

/// Ends the run when its thread ends, by a panic too, so that the other threads do not wait for ever.
struct EndsRun<'a>(&'a Run);

impl Drop for EndsRun<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
    }
}

/// One run. Returns what happened in it, counted.
fn play(seed: u64, proposals: usize, crashes: usize) -> BTreeMap<String, usize> {
    let dice = Dice(seed);
    let (target, commits) = (target::Target::bind(), commits::Commits::bind());
    let run = &Run {
        script: Script::new(dice, proposals, crashes),
        cluster: Cluster::new(dice, proposals, &target.url(), commits.path()),
        dice,
        record: Mutex::default(),
        progress: AtomicUsize::new(0),
        is_calm: AtomicBool::new(false),
        is_over: AtomicBool::new(false),
    };
    thread::scope(|scope| {
        let _ends = EndsRun(run);
        scope.spawn(|| (EndsRun(run), target.serve(run)));
        scope.spawn(|| (EndsRun(run), commits.serve(run)));
        scope.spawn(|| (EndsRun(run), run.cluster.supervise(run)));
        for person in 0..script::PEOPLE.len() {
            scope.spawn(move || (EndsRun(run), approvers::decide(run, person)));
        }
        thread::scope(|scope| {
            (0..AGENT_THREADS).for_each(|_| drop(scope.spawn(|| agents::propose(run))));
            scope.spawn(|| household::read_and_halt(run));
            operator::meddle(run, &commits);
        });
        run.is_calm.store(true, SeqCst);
        // Nothing may be stuck (P8): with the faults over, every proposal becomes final by itself.
        eventually("every proposal is final", || {
            let open = "SELECT count(*) FROM agenda WHERE queue <> 'remembered'";
            !run.goes_on() || run.cluster.project.sql_value(open) == "0"
        });
        run.cluster.stop();
    });
    let violations = checker::check(run);
    assert!(violations.is_empty(), "{} violations:\n{}", violations.len(), violations.join("\n"));
    std::mem::take(&mut run.record.lock().counts)
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[test]
fn the_promises_hold_through_seeded_crashes_and_faults() {
    let (first, runs) = (setting("CAMPAIGN_SEED", 1), setting("CAMPAIGN_RUNS", 3));
    let proposals = setting("CAMPAIGN_PROPOSALS", 150) as usize;
    let crashes = setting("CAMPAIGN_CRASHES", 4) as usize;
    let (next, totals, failed) =
        (AtomicU64::new(first), Mutex::new(BTreeMap::new()), Mutex::new(Vec::new()));
    let work = || {
        for seed in std::iter::repeat_with(|| next.fetch_add(1, SeqCst))
            .take_while(|seed| *seed < first + runs)
        {
            let Ok(counts) = catch_unwind(AssertUnwindSafe(|| play(seed, proposals, crashes)))
            else {
                eprintln!(
                    "Seed {seed} failed. To replay it: tests/campaign {seed} 1 {proposals} {crashes}"
                );
                failed.lock().push(seed);
                continue;
            };
            for (what, count) in counts {
                *totals.lock().entry(what).or_insert(0) += count;
            }
        }
    };
    // A run mostly waits for leases and settle times, so several share the cores.
    thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(work))));
    let totals = totals.into_inner();
    totals.iter().for_each(|(what, count)| println!("{count:>8} {what}"));
    assert_eq!(failed.into_inner(), [0; 0], "these seeds failed");
    for needed in ["crashes", "ended executed", "ended denied", "writes", "halts"] {
        assert!(totals.contains_key(needed), "the campaign had no {needed}, so it shows nothing");
    }
}
