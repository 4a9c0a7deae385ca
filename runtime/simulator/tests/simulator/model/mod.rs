//! Checks every state of a small world, over the real steps and the in-memory store: two writes and a
//! halt for one target, two executors, and pauses and crashes anywhere.
//!
//! The first write has two parts, and policy allows it. The second needs a person. Any deadline or
//! lease can run out at any moment, and the target can answer each write in five ways.
//!
//! Three things keep it small. Each step that reads the pause is taken once inside a pause and once
//! outside, so the pause is no part of a state. Each run can crash alone, which covers the crash of
//! an executor with several. And states that differ only in what no later step reads count as one;
//! a 64-bit hash tells the others apart.

mod state;
mod transitions;

use std::{
    collections::{BTreeSet, HashMap},
    thread,
    time::{Duration, Instant},
};

use stateright::{Checker, Model, Property};
use writgate_core::proposal::State as Public;

use self::{
    state::{HALT, Phase, Reply, State},
    transitions::Action,
};
use crate::config::{Files, Scripted};

/// The first decision, three after drift, and one after an approved grant has expired.
const MOST_ROUNDS: u32 = 5;

struct SmallWorld {
    rules: Scripted,
    /// Which of the three are proposed.
    proposals: &'static [usize],
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Step {
    action: Action,
    is_paused: bool,
}

impl Model for SmallWorld {
    type State = State;
    type Action = Step;

    fn init_states(&self) -> Vec<State> {
        vec![State::default()]
    }

    fn actions(&self, state: &State, steps: &mut Vec<Step>) {
        let mut actions = state.own_actions();
        for &nth in self.proposals {
            match state.proposal(nth).map(|proposal| proposal.state()) {
                None => actions.push(Action::Propose(nth)),
                Some(Public::Pending) if !state.has_voted => actions.push(Action::Approve(nth)),
                Some(_) => {}
            }
            actions.extend(state.runs[nth].as_ref().map(|_| Action::Crash(nth)));
        }
        for action in actions {
            steps.push(Step { action, is_paused: false });
            steps.extend(action.may_read_pause(state).then_some(Step { action, is_paused: true }));
        }
    }

    fn next_state(&self, state: &State, Step { action, is_paused }: Step) -> Option<State> {
        let mut next = state.clone();
        next.take_paused(action, is_paused, &self.rules);
        next.summarise();
        if action
            .own_step_of()
            .is_some_and(|nth| next != *state && next.progress(nth) <= state.progress(nth))
        {
            next.has_circled = true;
            next.summarise();
        }
        Some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        type Holds = fn(&SmallWorld, &State) -> bool;
        let always: [(&str, Holds); 8] = [
            ("P3: a write leaves at most once", |_, it| it.all_pass(0)),
            ("P3: only under a stored spend, and one run at a time", |_, it| {
                !it.has_unlocked_write
            }),
            ("P4: executed took effect, and a read showed it", |_, it| it.all_pass(1)),
            ("P4: denied was not sent, and will not be", |_, it| it.all_pass(2)),
            ("P4: failed took no effect", |_, it| it.all_pass(3)),
            ("P5: no write is cleared after a pause or a halt", |_, it| !it.has_passed_a_stop),
            ("nothing stays stuck: Writgate can go on by itself", |world, it| {
                let can_go_on = |is_paused| {
                    let steps =
                        it.own_actions().into_iter().map(|action| Step { action, is_paused });
                    steps.filter_map(|step| world.next_state(it, step)).any(|next| next != *it)
                };
                // A run always has a next phase.
                let has_run = it.runs.iter().any(Option::is_some);
                has_run || it.is_at_rest() || can_go_on(false) && can_go_on(true)
            }),
            ("nothing stays stuck: every path ends", |_, it| {
                !it.has_circled
                    && it.store.proposals.values().all(|it| it.record().round <= MOST_ROUNDS)
            }),
        ];
        // Without these, a world in which nothing happens would pass.
        let sometimes: [(&str, Holds); 4] = [
            ("a run reads its write back", |_, it| it.was_shown[0] && it.runs[0].is_some()),
            ("both parts of a write have left", |_, it| {
                it.runs[0].as_ref().is_some_and(|run| run.replies.len() == 2)
            }),
            ("a run outlives its lease", |_, it| {
                it.all_in(Public::Unconfirmed).any(|nth| it.runs[nth].is_some())
            }),
            ("both executors have a run", |_, it| {
                [0, 1].iter().all(|each| it.runs.iter().flatten().any(|run| run.executor == *each))
            }),
        ];
        let always = always.map(|(name, holds)| Property::always(name, holds));
        always
            .into_iter()
            .chain(sometimes.map(|(name, holds)| Property::sometimes(name, holds)))
            .collect()
    }
}

impl State {
    fn all_pass(&self, check: usize) -> bool {
        (0..=HALT).all(|nth| self.outcome_checks(nth)[check])
    }

    /// What Writgate does without an agent, a person or bad luck.
    fn own_actions(&self) -> Vec<Action> {
        let mut actions = Vec::new();
        for nth in 0..=HALT {
            match self.runs[nth].as_ref().map(|run| &run.phase) {
                Some(Phase::Cleared) => {
                    // No read can show that a halt was ignored: its target comes to rest anyway.
                    let replies =
                        Reply::ALL.into_iter().filter(|it| nth != HALT || *it != Reply::Ignored);
                    actions.extend(replies.map(|reply| Action::Send(nth, reply)));
                }
                Some(_) => actions.push(Action::Run(nth)),
                None => {}
            }
            let Some(proposal) = self.proposal(nth).filter(|it| !it.stage().is_final()) else {
                continue;
            };
            match proposal.state() {
                Public::Planning if proposal.new_facts().is_some() => {
                    actions.push(Action::Decide(nth))
                }
                Public::Planning => actions.push(Action::Inspect(nth)),
                // Executors without a run are alike, so it is enough to try one of them.
                Public::Approved if self.runs.iter().all(Option::is_none) => {
                    actions.push(Action::Start(nth, 0))
                }
                Public::Approved => {
                    let is_first_busy = self.runs.iter().flatten().any(|run| run.executor == 0);
                    // Both should lead to one state, of which the check goes on with the first.
                    let executors = if is_first_busy { [1, 0] } else { [0, 1] };
                    actions.extend(executors.map(|executor| Action::Start(nth, executor)))
                }
                Public::Running | Public::Unconfirmed => actions.push(Action::Reread(nth)),
                _ => {}
            }
            actions.push(Action::Expire(nth));
        }
        actions
    }
}

impl SmallWorld {
    fn of(proposals: &'static [usize]) -> Self {
        Self { rules: Scripted::new(Files::default(), 1000), proposals }
    }
}

fn check(proposals: &'static [usize]) {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let checker = SmallWorld::of(proposals).checker().threads(cores);
    let checking = checker.finish_when(stateright::HasDiscoveries::AnyFailures).spawn_dfs();
    let mut reported = Instant::now();
    while !checking.is_done() {
        thread::sleep(Duration::from_millis(50));
        if reported.elapsed() > Duration::from_secs(30) {
            println!("{} states so far", checking.unique_state_count());
            reported = Instant::now();
        }
    }
    let checked = checking.join();
    println!("{} states, {} steps deep", checked.unique_state_count(), checked.max_depth());
    for property in checked.model().properties() {
        if let Some(path) = checked.discovery(property.name).filter(|_| property.name.contains(':'))
        {
            panic!("{} does not hold after {:?}", property.name, path.into_actions());
        }
    }
    checked.assert_properties();
}

#[test]
fn the_promises_hold_in_every_state_of_two_proposals() {
    check(&[0, HALT]);
    check(&[0, 1]);
}

#[test]
#[ignore = "it takes minutes; `tests/simulate model` runs it"]
fn the_promises_hold_in_every_state_of_the_small_world() {
    check(&[0, 1, HALT]);
}

/// The check visits only one of the states that have the same summary. So wherever a step leads to a
/// known summary, the new state must have the same successors as the one that was visited.
#[test]
#[ignore = "it takes minutes; `tests/simulate model` runs it"]
fn states_of_the_small_world_that_count_as_one_have_the_same_successors() {
    for proposals in [&[0, HALT], &[1, HALT], &[0, 1]] {
        let (world, mut visited) = (SmallWorld::of(proposals), HashMap::new());
        let mut open = world.next_states(&State::default());
        while let Some(state) = open.pop() {
            let next = world.next_states(&state);
            let summaries: BTreeSet<_> = next.iter().map(|it| it.summary).collect();
            let (first, known) = visited.entry(state.summary).or_insert_with(|| {
                open.extend(next);
                (state.clone(), summaries.clone())
            });
            assert!(*known == summaries, "these count as one:\n{first:?}\n{state:?}");
        }
        println!(
            "{} states of {proposals:?} stand for all that are merged with them",
            visited.len()
        );
    }
}
