//! The seeded fault campaign: the real binary, with random agents, approvers and operators, against
//! a target that keeps a ledger. `tests/campaign` runs it at length; docs/testing.md describes it.
//!
//! A seed fixes every proposal, decision and fault. It does not fix how the operating system
//! interleaves the processes, which is the simulator's part. This shows what only real processes,
//! sockets, handlers and databases can.

mod agents;
mod approvers;
mod cluster;
mod commits;
mod household;
mod operator;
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
use writgate_core::audit::Link;
use writgate_simulator::{
    checker::{self, Audited, Stored},
    dice::Dice,
    record::Record,
    script::{self, AGENTS_AT_ONCE, Script},
};

use self::cluster::Cluster;
use crate::harness::{TOKEN, Value, eventually};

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
        self.record.lock().count(what);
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
            (0..AGENTS_AT_ONCE).for_each(|_| drop(scope.spawn(|| agents::propose(run))));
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
    let violations = check(run);
    assert!(violations.is_empty(), "{} violations:\n{}", violations.len(), violations.join("\n"));
    std::mem::take(&mut run.record.lock().counts)
}

/// The checker's violations, and those that only the real binary's logs can show.
fn check(run: &Run) -> Vec<String> {
    let (project, record) = (&run.cluster.project, &mut *run.record.lock());
    // It prints only what verifies, and fails at the first entry that does not (P8).
    let export = project.run(&["audit", "export"]).ok().stdout;
    let audit = export.lines().map(|line| {
        let (link, entry): (Link, Value) =
            (serde_json::from_str(line).unwrap(), serde_json::from_str(line).unwrap());
        let detail = entry["detail"].as_object().cloned().unwrap_or_default();
        Audited::new(link.event, link.heading.subject, &detail)
    });
    let rows = project.sql("SELECT id, state FROM proposals");
    let states = rows.iter().map(|row| (row[0].parse().unwrap(), row[1].parse().unwrap()));
    checker::check(
        &run.script.wishes,
        record,
        &Stored { audit: audit.collect(), states: states.collect() },
    );

    let logs = run.cluster.logs.lock();
    if logs.contains(TOKEN) || export.contains(TOKEN) {
        record.violations.push("P1: the credential is in a log".into());
    }
    let alarms = logs.lines().filter(|line| line.contains("panicked") || line.contains("half-way"));
    record.violations.extend(alarms.map(|line| format!("a process logged: {line}")));
    std::mem::take(&mut record.violations)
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
