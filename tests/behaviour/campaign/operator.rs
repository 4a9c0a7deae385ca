//! An operator, and bad luck: pauses, guard flips, reloads, re-pins, changes between a
//! proposal and its retry, a full disk and a jumping clock.

use std::{fs, sync::atomic::Ordering::SeqCst, thread};

use writgate_simulator::{
    faults::{CLOCK_JUMPS, DISK_FULL_FOR, EVENT_EVERY, EVENTS, Event, STOP_FOR},
    record::Change,
    script::AGENTS,
};

use super::{Run, agents::retry_what_was_sent, commits::Commits};
use crate::harness::{COVER_STOP, DNS, REFUND, STATE_GET, component};

const POLICY: &str = "policies/rules.cedar";

pub(super) fn meddle(run: &Run, commits: &Commits) {
    let project = &run.cluster.project;
    let (mut clock, mut latest_clock, mut repins) = (0, 0, 0);
    for nth in 0..run.script.wishes.len() / EVENT_EVERY {
        run.await_progress(nth * EVENT_EVERY + run.dice.roll("when", nth, EVENT_EVERY));
        let event = run.dice.pick("event", nth, &EVENTS);
        run.count(format!("event: {event:?}"));
        match event {
            Event::Pause | Event::PauseAgent => {
                let agent = matches!(event, Event::PauseAgent).then_some(nth % AGENTS.len());
                let scope = agent.map_or(Vec::new(), |agent| vec!["--agent", AGENTS[agent]]);
                project.run(&[&["pause"], &scope[..]].concat()).ok();
                hold(run, "pause", agent);
                project.run(&[&["resume"], &scope[..]].concat()).ok();
            }
            Event::GuardOff => hold(run, "guard", None),
            Event::Reload => run.cluster.reload(),
            Event::NewSettings => change(run, DNS, || {
                project.edit_config("zones = [", &format!("zones = [\"zone{nth}.example\", "));
            }),
            Event::Repin => change(run, REFUND, || {
                repins += 1;
                // An empty custom section with a one-letter name: the same code under another digest.
                let sections = [0, 2, 1, b'x'].repeat(repins);
                let original = fs::read(component("stripe-refund")).unwrap();
                let bytes = [original, sections].concat();
                project.write("next.wasm", &bytes).register(&project.path("next.wasm"));
                project.pin(REFUND, &writgate_core::digest::Digest::of(bytes).to_string());
            }),
            Event::NewAttributes => {
                for agent in AGENTS {
                    let table = format!("[agents.{agent}]\n");
                    project.edit_config(&table, &format!("{table}attributes.mark{nth} = true\n"));
                }
                run.cluster.reload();
                retry_what_was_sent(run);
            }
            Event::PermitRemoved => {
                let whole = project.read(POLICY);
                let others = [DNS, STATE_GET, COVER_STOP].map(|name| format!("Action::\"{name}\""));
                let narrow = format!("permit (principal, action in [{}],", others.join(", "));
                project.write(POLICY, whole.replace("permit (principal, action,", &narrow));
                run.cluster.reload();
                retry_what_was_sent(run);
                project.write(POLICY, whole);
                run.cluster.reload();
            }
            Event::FullDisk => {
                run.record.lock().disk_is_full = true;
                thread::sleep(DISK_FULL_FOR);
                run.record.lock().disk_is_full = false;
            }
            Event::FailingReads => commits.order("fail-reads 5"),
            Event::ClockForward | Event::ClockBack => {
                let jump = run.dice.pick("jump", nth, &CLOCK_JUMPS);
                clock += if matches!(event, Event::ClockForward) { jump } else { -jump };
                latest_clock = clock.max(latest_clock);
                commits.set_clock(clock);
            }
        }
    }
    run.await_progress(run.script.wishes.len());
    // Or the deadlines that were set before a jump back would be an hour away.
    commits.set_clock(latest_clock);
}

/// The target reads the guard's state from this very record.
fn hold(run: &Run, what: &'static str, agent: Option<usize>) {
    run.record.lock().begin_stop(what, agent);
    run.await_progress(run.progress.load(SeqCst) + STOP_FOR);
    run.record.lock().end_stop();
}

fn change(run: &Run, action: &'static str, edit: impl FnOnce()) {
    let began = run.record.lock().tick();
    edit();
    run.cluster.reload();
    let done = run.record.lock().tick();
    run.record.lock().changes.push(Change { action, began, done });
    retry_what_was_sent(run);
}
