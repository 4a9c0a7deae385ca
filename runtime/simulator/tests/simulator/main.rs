//! The deterministic simulator: the real lifecycle and the real drivers of both roles in one thread,
//! on an in-memory store, a virtual clock and scripted targets. docs/testing.md describes it.
//!
//! One seed fixes everything, the interleaving too, so a failure replays exactly.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod actors;
mod backend;
mod config;
mod contract;
mod memory;
mod model;
mod process;
mod target;
mod world;

use std::{
    collections::BTreeMap,
    env,
    panic::catch_unwind,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    thread,
};

use parking_lot::Mutex;
use writgate_core::{audit::Head, names::ProposalId, proposal::samples};
use writgate_simulator::{
    checker::{self, Audited, Stored},
    faults::{EVENTS, Fault, READ_FAULTS, WRITE_FAULTS},
    record::Record,
};
use writgate_store::{Audience, Filter, Opening, Store, StoreError, Verdict, system_clock};

use crate::{
    memory::Memory,
    world::{Plan, World},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What a run leaves behind, checked.
struct Report {
    record: Record,
    stored: Stored,
    /// How many effects the processes had.
    effects: usize,
}

impl Report {
    /// With each violation: the entries of the proposal that it names, and all writes to its target.
    fn explain_violations(&self) {
        for violation in self.record.violations.iter().take(5) {
            eprintln!("{violation}");
            let is_named = |id: ProposalId| violation.contains(&id.to_string());
            for (number, entry) in (1..).zip(&self.stored.audit) {
                if entry.subject.proposal_id.is_some_and(is_named) {
                    eprintln!("  entry {number}: {:?} {:?}", entry.event, entry.subject.code);
                }
            }
            let writes = &self.record.writes;
            let place = writes.iter().find(|it| is_named(it.proposal)).map(|it| it.deed.place());
            for write in writes.iter().filter(|it| Some(it.deed.place()) == place) {
                eprintln!("  {write:?}");
            }
        }
    }
}

fn sqlite() -> (tempfile::TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    (folder, Store::sqlite(&path, Opening::Create, samples::keys(), system_clock()).unwrap())
}

fn play<B: backend::Backend + 'static>(
    plan: Plan,
    store: B,
    read: impl FnOnce(&B) -> Stored,
) -> Report {
    let store = std::sync::Arc::new(Mutex::new(store));
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let world = runtime.unwrap().block_on(async {
        let world = World::new(plan, store.clone());
        actors::act(&world).await;
        world
    });
    let (mut record, stored) = (world.end(), read(&store.lock()));
    checker::check(&world.script.wishes, &mut record, &stored);
    Report { record, stored, effects: world.effects.load(SeqCst) }
}

fn in_memory(plan: Plan) -> Report {
    play(plan, Memory::default(), |store| {
        let audit =
            store.audit.iter().map(|it| Audited::new(it.event, it.subject.clone(), &it.detail));
        let states = store.proposals.iter().map(|(id, proposal)| (*id, proposal.state()));
        Stored { audit: audit.collect(), states: states.collect() }
    })
}

fn on_sqlite(plan: Plan) -> Report {
    let (_folder, store) = sqlite();
    play(plan, store, |store| {
        let (mut audit, all) = (Vec::new(), Filter::of(Audience::Everything, usize::MAX));
        let walk = store.walk_audit(Head::of_empty_log(), |record| {
            audit.push(Audited::new(
                record.link.event,
                record.link.heading.subject,
                &record.detail,
            ));
            Ok::<_, StoreError>(())
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        assert!(matches!(runtime.block_on(walk).unwrap(), Verdict::Whole(_)));
        let page = runtime.block_on(store.scan(move |view| view.list(&all))).unwrap();
        Stored { audit, states: page.proposals.iter().map(|it| (it.id(), it.state())).collect() }
    })
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[test]
fn the_promises_hold_for_every_seed() {
    let (first, runs) = (setting("SIMULATOR_SEED", 1), setting("SIMULATOR_RUNS", 15));
    let (next, totals, failed) = (
        AtomicU64::new(first),
        Mutex::new(BTreeMap::<String, usize>::new()),
        Mutex::new(Vec::new()),
    );
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, SeqCst));
        for seed in seeds.take_while(|seed| *seed < first + runs) {
            let report = catch_unwind(|| in_memory(Plan::of(seed, 500))).ok();
            report.iter().for_each(Report::explain_violations);
            let record = report.map(|report| report.record);
            let Some(record) = record.filter(|record| record.violations.is_empty()) else {
                eprintln!("Seed {seed} failed. To replay it: tests/simulate {seed} 1");
                failed.lock().push(seed);
                continue;
            };
            let mut totals = totals.lock();
            record
                .counts
                .into_iter()
                .for_each(|(what, count)| *totals.entry(what).or_default() += count);
        }
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(work))));
    let totals = totals.into_inner();
    totals.iter().for_each(|(what, count)| println!("{count:>9} {what}"));
    assert_eq!(failed.into_inner(), [0; 0], "these seeds failed");

    // A replay of one seed need not meet everything.
    if runs >= 15 {
        let faults = |of: &'static str, all: &'static [(usize, Fault)]| {
            all[1..].iter().map(move |(_, fault)| format!("fault in a {of}: {fault:?}"))
        };
        let events = EVENTS.iter().map(|(_, event)| format!("event: {event:?}"));
        let ends = ["executed", "denied", "failed", "unconfirmed"].map(|it| format!("ended {it}"));
        let needed =
            faults("write", &WRITE_FAULTS).chain(faults("read", &READ_FAULTS)).chain(events);
        for needed in needed.chain(ends).chain(["crashes".into(), "halts".into()]) {
            assert!(totals.contains_key(&needed), "no run had `{needed}`");
        }
    }
}

/// In this seed, a run outlives its lease, and an undo puts the old value back before it reads.
#[test]
fn a_late_run_does_not_take_a_value_that_was_put_back_for_its_own_failure() {
    assert_eq!(in_memory(Plan::of(394, 500)).record.violations, [""; 0]);
}

#[test]
fn the_promises_hold_wherever_a_process_crashes() {
    for seed in 0..world::LAYOUTS.len() as u64 {
        let plan = Plan { crashes: 0, ..Plan::of(seed, 4) };
        let effects = in_memory(plan).effects;
        assert!(effects > 40, "seed {seed} has only {effects} effects");
        for effect in 0..effects {
            let Report { record, .. } = in_memory(Plan { crash_at_effect: Some(effect), ..plan });
            assert_eq!(record.violations, [""; 0], "seed {seed}, with a crash at effect {effect}");
            assert_eq!(record.counts["crashes"], 1);
        }
    }
}

#[test]
fn a_seed_replays_exactly_and_gives_the_same_history_on_a_real_store() {
    for seed in 0..world::LAYOUTS.len() as u64 {
        let plan = Plan::of(seed, 120);
        let first = in_memory(plan);
        for (store, again) in [("memory", in_memory(plan)), ("SQLite", on_sqlite(plan))] {
            for (id, pair) in (1..).zip(first.stored.audit.iter().zip(&again.stored.audit)) {
                assert_eq!(pair.0, pair.1, "seed {seed}, entry {id}, on {store}");
            }
            assert_eq!(first.stored.states, again.stored.states, "seed {seed}, on {store}");
            assert_eq!(first.effects, again.effects, "seed {seed}, on {store}");
            assert_eq!(again.record.violations, [""; 0], "seed {seed}, on {store}");
        }
    }
}

#[test]
fn the_in_memory_store_keeps_the_contract() {
    contract::hold(|test| test(&mut Memory::default()));
}

#[test]
fn sqlite_keeps_the_contract() {
    contract::hold(|test| test(&mut sqlite().1));
}
