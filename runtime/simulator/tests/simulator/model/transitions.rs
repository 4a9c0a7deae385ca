//! The small world's driver. Each action is one transaction, or one request to the target.

use std::{
    convert::identity,
    pin::pin,
    sync::mpsc,
    task::{Context as TaskContext, Poll, Waker},
    time::Duration,
};

use serde_json::json;
use writgate_core::{
    code::Code,
    grant::ReadPermit,
    intent::{INTENT_VERSION, Intent, IntentContent},
    keys::Role,
    lifecycle::{
        Queue, executor,
        gate::{self, Judgement, Rules, Shown},
        run::{Checks, Cleared, Delivered, Drift, DriftCheck, Ending, ReadBack, Undrifted},
    },
    names::ProposalId,
    outcome::Moment,
    pause::PauseScope,
    plan::Receipt,
    proposal::{
        Doubt, FollowUp, Kind, Proposal, Request, Stage, State as Public,
        samples::{NOW, Unchecked},
    },
    time::Timestamp,
    value::{Failure, Fields, Value},
};
use writgate_executor::stop_for;
use writgate_simulator::script::{COVER_STOP, DNS};
use writgate_store::{Result, Transaction};

use super::state::{HALT, Phase, Reply, Run, State};
use crate::{
    backend::Backend,
    config::{APPROVERS, Scripted, plan_of},
    memory::KEYS,
    target::{answered, read_back},
};

const NAME: &str = "www.example.com";
const EXECUTORS: [&str; 2] = ["first", "second"];
/// What each proposal's writes set the target to, in their order.
const VALUES: [&[&str]; 2] = [&["192.0.2.9", "192.0.2.1"], &["192.0.2.2"]];

/// The first number is that of the proposal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Propose(usize),
    Inspect(usize),
    Decide(usize),
    Approve(usize),
    /// By this executor.
    Start(usize, usize),
    /// The run's next step, unless that is to send.
    Run(usize),
    Send(usize, Reply),
    /// Its lease or its pause between rereads is over, and the other executor reads it back.
    Reread(usize),
    Expire(usize),
    /// Its run is lost. An executor with several runs crashes by this for each, one after the other.
    Crash(usize),
}

impl Action {
    /// The proposal, if Writgate takes this step without an agent, a person or bad luck.
    pub(super) fn own_step_of(self) -> Option<usize> {
        use Action::*;
        match self {
            Inspect(nth)
            | Decide(nth)
            | Start(nth, _)
            | Run(nth)
            | Send(nth, _)
            | Reread(nth)
            | Expire(nth) => Some(nth),
            Propose(_) | Approve(_) | Crash(_) => None,
        }
    }

    /// [`State::take_paused`] fails if another action does.
    pub(super) fn may_read_pause(self, state: &State) -> bool {
        use Action::*;
        match self {
            Propose(_) | Decide(_) | Approve(_) | Start(..) => true,
            Run(nth) => {
                state.runs[nth].as_ref().is_some_and(|run| matches!(run.phase, Phase::Undrifted))
            }
            Inspect(_) | Send(..) | Reread(_) | Expire(_) | Crash(_) => false,
        }
    }
}

/// Rereads between the first and the last change nothing, so time skips to just before the last.
fn next_due(proposal: &Proposal) -> (Queue, Timestamp) {
    let (queue, due) = Queue::of(proposal).unwrap();
    match proposal.stage() {
        Stage::Unconfirmed(Doubt { follow_up: FollowUp::Reread { until, .. }, .. }) => {
            (queue, due.max(*until - Duration::from_millis(1)))
        }
        _ => (queue, due),
    }
}

fn at_once<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut TaskContext::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => unreachable!("nothing in the model waits"),
    }
}

/// Reads the stops. The small world has no guard.
struct Stops<F>(F);

impl<F: FnMut() -> Option<Failure> + Send> Checks for Stops<F> {
    async fn stops(&mut self) -> Result<(), Failure> {
        self.0().map_or(Ok(()), Err)
    }

    async fn guards(&mut self, _: &ReadPermit) -> Result<bool, Failure> {
        Ok(false)
    }
}

impl Run {
    #[expect(clippy::result_large_err, reason = "it is not passed up")]
    fn drift(&self) -> Result<DriftCheck, Undrifted> {
        let (handed_out, spent) = mpsc::channel();
        let spend = self.proposal.verified_grant(&KEYS).unwrap().spend(&mut Unchecked, NOW);
        spend
            .unwrap()
            .unwrap()
            .after_commit(&mut Unchecked, move |it| handed_out.send(it).unwrap());
        match spent.recv().unwrap().check_drift(&self.proposal, false) {
            Drift::ReadNeeded(check) => Ok(check),
            Drift::NoReadNeeded(writes) => Err(writes),
        }
    }

    /// Takes the run's steps again, up to its last reply.
    fn writes(&self) -> Undrifted {
        let facts = self.proposal.intent().facts.clone().unwrap_or_default();
        let mut writes =
            self.drift().map_or_else(|writes| writes, |it| it.compare(Ok(facts)).unwrap());
        for reply in &self.replies {
            clear(&mut writes, || None).unwrap();
            writes.record(reply.fate());
        }
        writes
    }
}

fn clear(
    writes: &mut Undrifted,
    stop: impl FnMut() -> Option<Failure> + Send,
) -> Result<Option<Cleared>, Failure> {
    at_once(writes.clear_next(&mut Stops(stop)))
}

impl State {
    /// The clock moves on only with each proposal, which is enough to order them and the halt.
    fn now(&self) -> Timestamp {
        NOW + Duration::from_millis(self.ids.iter().flatten().count() as u64)
    }

    fn transact<T>(
        &mut self,
        now: Timestamp,
        job: impl FnOnce(&mut dyn Transaction) -> Result<T>,
    ) -> T {
        <dyn Backend>::run(&mut self.store, now, job).unwrap()
    }

    /// Loads the proposal, and saves what `job` makes of it.
    fn change<T>(
        &mut self,
        nth: usize,
        now: Timestamp,
        job: impl FnOnce(&mut dyn Transaction, &mut Proposal) -> Result<T>,
    ) -> T {
        let mut proposal = self.proposal(nth).unwrap().clone();
        self.transact(now, |tx| {
            job(tx, &mut proposal).and_then(|it| tx.save(&mut proposal).map(|()| it))
        })
    }

    fn facts(&self) -> Result<Fields, Failure> {
        Ok(Fields::from_iter([("value".into(), self.value.into())]))
    }

    fn read_back(&mut self, nth: usize, intent: &Intent) -> ReadBack {
        // An earlier read counts only where an outcome, recorded or not, already rests on it.
        self.was_shown[nth] &= self.rests_on_a_read(nth);
        let seen = if nth == HALT { Value::Flag(true) } else { Value::Text(self.value.into()) };
        self.was_shown[nth] |= nth == HALT || VALUES[nth].last() == Some(&self.value);
        read_back(intent, Ok(seen), &answered(200))
    }

    /// A pause can begin and end between any two steps, and shows only in a step that reads it. So
    /// it is enough to take such a step once inside a pause, and once outside.
    pub(super) fn take_paused(&mut self, action: Action, is_paused: bool, rules: &Scripted) {
        let (may_read_pause, all) = (action.may_read_pause(self), PauseScope::Everything);
        if is_paused {
            self.transact(self.now(), |tx| tx.pause(all.clone(), "ann", None, Role::Gate));
        }
        (self.is_paused, self.store.was_pause_read) = (is_paused, false);
        self.take(action, rules);
        assert!(may_read_pause || !self.store.was_pause_read, "{action:?} reads the pause");
        if std::mem::take(&mut self.is_paused) {
            self.transact(self.now(), |tx| tx.resume(&all, "ann", Role::Gate));
        }
        // No step here reads the log, and each state is a copy.
        self.store.audit.clear();
    }

    fn take(&mut self, action: Action, rules: &Scripted) {
        let (now, timing) = (self.now(), rules.timing());
        let as_executor = |tx: &mut dyn Transaction, proposal: &mut _, event, node| {
            writgate_executor::advance(tx, proposal, event, (node, timing))
        };
        match action {
            Action::Propose(nth) => self.propose(nth, rules),
            Action::Inspect(nth) => {
                let inspected = executor::Event::Inspected(self.facts());
                self.change(nth, now, |tx, it| as_executor(tx, it, inspected, EXECUTORS[0]));
            }
            Action::Decide(nth) => self.decide(nth, rules),
            Action::Approve(nth) => {
                self.has_voted = true;
                self.change(nth, now, |tx, it| {
                    let shown =
                        Shown { intent_hash: it.intent().hash(), round: Some(it.record().round) };
                    let (person, pause) = (&APPROVERS[0], tx.pause_refusal(it.intent())?);
                    let approved =
                        gate::Event::Approved { person, shown, reasons_shown: None, pause };
                    writgate_gate::advance(tx, rules, it, approved)
                });
            }
            Action::Start(nth, executor) => {
                let spend = self.change(nth, now, |tx, it| {
                    let event = match stop_for(tx, it)? {
                        _ if tx.must_wait(it)? => return Ok(None),
                        Some(stop) => {
                            executor::Event::Stopped { stop, spent_at: tx.spent_at(it.grant_id())? }
                        }
                        None => executor::Event::Ready,
                    };
                    as_executor(tx, it, event, EXECUTORS[executor])
                });
                let proposal = self.store.proposals[&self.ids[nth].unwrap()].clone();
                self.runs[nth] = spend.map(|_| Run {
                    executor,
                    proposal,
                    replies: Vec::new(),
                    phase: Phase::Spent,
                });
                self.skip_ahead(nth, rules);
            }
            Action::Run(nth) => {
                let run = self.runs[nth].take().unwrap();
                if let Phase::Ended(ending, _) = run.phase {
                    return self.change(nth, now, |tx, it| {
                        let event = match tx.is_current(&run.proposal)? {
                            true => executor::Event::Ended(ending),
                            false => executor::Event::EndedLate(run.proposal.grant_id(), ending),
                        };
                        as_executor(tx, it, event, EXECUTORS[run.executor]).map(drop)
                    });
                }
                self.runs[nth] = Some(Run { phase: self.next_phase(nth, &run, rules), ..run });
            }
            Action::Send(nth, reply) => {
                let mut run = self.runs[nth].take().unwrap();
                let index = clear(&mut run.writes(), || None).unwrap().unwrap().index();
                self.sent[nth][index] += 1;
                if matches!(reply, Reply::Done | Reply::LostAfter) {
                    self.took_effect[nth] = true;
                    self.value = VALUES.get(nth).map_or(self.value, |values| values[index]);
                }
                run.replies.push(reply);
                self.runs[nth] = Some(Run { phase: Phase::Undrifted, ..run });
                self.skip_ahead(nth, rules);
            }
            Action::Reread(nth) => {
                let proposal = self.proposal(nth).unwrap().clone();
                let (queue, due) = next_due(&proposal);
                let read = self.read_back(nth, proposal.intent());
                self.change(nth, due, |tx, it| {
                    assert!(tx.take_over(it.id(), queue, Some("rereader"), due)?);
                    let later_run = tx.last_runs(it)?.into_iter().find(|id| *id != it.id());
                    let moment = Moment::Afterwards { later_run };
                    let ending =
                        Delivered::of_earlier_run(it).conclude(read, moment, false).unwrap();
                    as_executor(tx, it, executor::Event::Ended(ending), "rereader")
                });
            }
            Action::Expire(nth) => {
                let (id, (queue, due)) =
                    (self.ids[nth].unwrap(), next_due(self.proposal(nth).unwrap()));
                // Past the further lease that executors get, and past the time for rereads.
                let late = due + timing.lease.0 + timing.reread.0;
                self.transact(late, |tx| writgate_gate::expire(tx, rules, queue, id));
            }
            Action::Crash(nth) => self.runs[nth] = None,
        }
    }

    /// A halt has no facts to drift, and its read-back always shows the same. No other step can
    /// affect those two or notice them, so each is taken together with the step before it.
    fn skip_ahead(&mut self, nth: usize, rules: &Scripted) {
        if nth == HALT && self.runs[nth].is_some() {
            self.take(Action::Run(nth), rules);
        }
    }

    fn propose(&mut self, nth: usize, rules: &Scripted) {
        let (action, kind, params) = match VALUES.get(nth) {
            Some(values) => (
                DNS,
                Kind::Repeatable,
                json!({ "name": NAME, "value": values.last(), "ttl": 300 + 7200 * nth }),
            ),
            None => (COVER_STOP, Kind::Halt, json!({ "room": NAME })),
        };
        let (spec, now) = (rules.action(action).unwrap(), self.now() + Duration::from_millis(1));
        let intent = Intent::seal(IntentContent {
            version: INTENT_VERSION,
            proposal_id: ProposalId::first_at(now),
            agent: rules.agent(nth),
            action: spec.name.clone(),
            connection: spec.connection.clone(),
            binding: spec.binding,
            params: params.as_object().unwrap().clone(),
            named_targets: vec![NAME.into()],
            facts: None,
            plan: None,
            batch: None,
            undoes: None,
        });
        let intent = intent.unwrap();
        let mut proposal =
            Proposal::admit(intent.clone(), kind, Request::default(), intent.fingerprint(), now);
        self.ids[nth] = Some(proposal.id());
        // The halt's handler needs no facts, so it is decided in the transaction that stores it.
        gate::receive(
            &mut proposal,
            Ok(()),
            nth != HALT,
            &gate::Context { now, keys: &KEYS, rules },
        )
        .unwrap();
        self.transact(now, |tx| {
            let pause = tx.pause_refusal(&intent)?;
            let event = match nth {
                HALT => judged(&proposal, nth, pause, rules, now),
                _ => gate::Event::Queued { is_outdated: false, pause },
            };
            writgate_gate::advance(tx, rules, &mut proposal, event)?;
            tx.save(&mut proposal)
        });
        if nth == HALT && proposal.state() == Public::Approved {
            self.is_halted = [self.ids[0].is_some(), self.ids[1].is_some(), false];
        }
    }

    fn decide(&mut self, nth: usize, rules: &Scripted) {
        let now = self.now();
        self.change(nth, now, |tx, it| {
            let event = judged(it, nth, tx.pause_refusal(it.intent())?, rules, now);
            writgate_gate::advance(tx, rules, it, event)
        });
    }

    fn next_phase(&mut self, nth: usize, run: &Run, rules: &Scripted) -> Phase {
        let (proposal, now, node) = (&*run.proposal, self.now(), EXECUTORS[run.executor]);
        let ended = |ending: Ending| {
            let (mut ended, event) = (proposal.clone(), executor::Event::Ended(ending.clone()));
            let cx = executor::Context { now, keys: &KEYS, timing: rules.timing(), node };
            executor::step(&mut ended, event, &cx).unwrap();
            Phase::Ended(ending, ended.stage().clone().into())
        };
        match run.phase {
            Phase::Spent => match run.drift().map(|check| check.compare(self.facts())) {
                Ok(Err(ending)) => ended(ending),
                _ => Phase::Undrifted,
            },
            Phase::Undrifted => {
                let mut writes = run.writes();
                let stop = || {
                    self.transact(now, |tx| match tx.is_leased_to(proposal.id(), node)? {
                        true => stop_for(tx, proposal),
                        false => Ok(Some(Failure::new(Code::LeaseLost, ""))),
                    })
                };
                let applied = clear(&mut writes, stop);
                if !matches!(applied, Ok(Some(_))) {
                    let delivered = writes.finish(applied.map(|_| Receipt::default()));
                    return ended(delivered.map_or_else(identity, |delivered| {
                        let read = self.read_back(nth, proposal.intent());
                        delivered.conclude(read, Moment::Settled, self.is_halted[nth]).unwrap()
                    }));
                }
                let is_spent = self.transact(now, |tx| tx.spent_at(proposal.grant_id())).is_some();
                self.has_passed_a_stop |= self.is_paused || self.is_halted[nth];
                let is_shared = self.all_in(Public::Running).any(|other| {
                    nth != HALT && other != HALT && other != nth && !self.is_halted[other]
                });
                self.has_unlocked_write |= !is_spent || is_shared;
                Phase::Cleared
            }
            Phase::Cleared | Phase::Ended(..) => unreachable!("these have actions of their own"),
        }
    }
}

fn judged(
    it: &Proposal,
    nth: usize,
    pause: Option<Failure>,
    rules: &Scripted,
    now: Timestamp,
) -> gate::Event<'static> {
    let mut plan = plan_of(&it.intent().params);
    plan.writes = vec![plan.writes[0].clone(); VALUES.get(nth).map_or(1, |values| values.len())];
    gate::Event::Judged {
        judgement: Judgement::of(it, Some(plan), rules, now),
        is_outdated: false,
        pause,
    }
}
