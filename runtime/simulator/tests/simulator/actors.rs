//! The agents, the approvers and the operator, who do what those of the campaign do.

use std::{
    collections::HashSet,
    ops::Range,
    slice,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use serde_json::json;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};
use writgate_core::{
    batch::Batch,
    code::Code,
    keys::Role,
    lifecycle::{Queue, gate::Shown},
    pause::PauseScope,
    proposal::{Proposal, State},
};
use writgate_gate::{Asker, Cause, Gate, Refusal, UndoRequest};
use writgate_simulator::{
    faults::{CLOCK_JUMPS, DISK_FULL_FOR, EVENT_EVERY, EVENTS, Event, STOP_FOR},
    record::{Answer, Change},
    script::*,
};

use crate::{
    config::{APPROVERS, Scripted, wish_before},
    process::Process,
    world::World,
};

const TICK: Duration = Duration::from_millis(25);
const WAIT: Duration = Duration::from_millis(500);
/// In virtual time. With the faults over, every proposal must become final within this.
const PATIENCE: Duration = Duration::from_secs(120);

/// Returns once every wish has been proposed, and all has come to rest.
pub(crate) async fn act(world: &Arc<World>) {
    for person in 0..PEOPLE.len() {
        tokio::spawn(world.clone().decide(person));
    }
    let mut agents = JoinSet::new();
    (0..AGENTS_AT_ONCE).for_each(|_| drop(agents.spawn(world.clone().propose_wishes())));
    agents.spawn(world.clone().read_and_halt());
    let latest_clock = world.meddle().await;
    agents.join_all().await;
    // Or the deadlines that were set before a jump back would be an hour away.
    world.clock_offset.store(latest_clock, SeqCst);
    world.is_calm.store(true, SeqCst);

    let deadline = Instant::now() + PATIENCE;
    let queues = [&Queue::BEFORE_RUN[..], &[Queue::Running, Queue::Rereading]].concat();
    let open = || queues.iter().find_map(|queue| world.command(|tx| tx.all_in(*queue)).pop());
    while let Some(item) = open() {
        if Instant::now() > deadline {
            return world.record.lock().violations.push(format!("stuck: {}", item.id));
        }
        sleep(TICK * 10).await;
    }
    // A write that is still on its way can yet prove an outcome wrong.
    sleep(Duration::from_secs(3)).await;
}

type SimulatedGate = Arc<Gate<Process, Scripted>>;

impl World {
    /// Asks any gate, again and again until one takes the request, as a well-behaved client does.
    async fn ask<F>(&self, request: impl Fn(SimulatedGate) -> F) -> Result<Proposal, Refusal>
    where
        F: Future<Output = Result<(Proposal, Option<u64>), Refusal>>,
    {
        let deadline = Instant::now() + PATIENCE;
        loop {
            assert!(Instant::now() < deadline, "no gate takes a request");
            let mut gates = self.nodes();
            gates.retain(|node| node.gate.is_some());
            if let Some(node) = gates.get(self.roll(gates.len().max(1))) {
                node.process.survives("as a proposal is sent");
                tokio::select! {
                    biased;
                    () = node.process.crashed() => {}
                    answer = request(node.gate.clone().unwrap()) => match answer {
                        Ok((proposal, audit_id)) => {
                            let audit_id = audit_id.or(proposal.audit_id());
                            let answer = Answer { proposal: proposal.id(), state: proposal.state(), audit_id };
                            self.record.lock().answers.push(answer);
                            return Ok(proposal);
                        }
                        Err(refusal) if matches!(refusal.cause, Cause::Busy | Cause::Unavailable) => {}
                        Err(refusal) => return Err(refusal),
                    }
                }
            }
            sleep(TICK).await;
        }
    }

    async fn propose(
        &self,
        agent: usize,
        body: &serde_json::Value,
        wait: Duration,
    ) -> Result<Proposal, Refusal> {
        self.ask(|gate| async move {
            let answer =
                gate.propose(gate.setup().agent(agent), body.clone(), None, None, wait).await?;
            Ok((answer.proposal, answer.duplicate.and_then(|duplicate| duplicate.entry?.id())))
        })
        .await
    }

    async fn ask_for(&self, wish: &Wish) -> Option<Proposal> {
        let (asked, wait) =
            (self.record.lock().tick(), if wish.waits { WAIT } else { Duration::ZERO });
        let answer = self.propose(wish.agent, &wish.request(), wait).await;
        let is_denied = match &answer {
            Ok(proposal) => proposal.state() == State::Denied,
            Err(refusal) if refusal.cause == Cause::Denied => true,
            Err(refusal) => panic!("wish {} got {refusal:?}", wish.number),
        };
        self.record.lock().denials.extend(is_denied.then_some((wish.number, asked)));
        answer.ok()
    }

    /// Its first wish speaks for a batch.
    async fn ask_for_batch(&self, wish: &Wish, wishes: Range<usize>) {
        if wishes.start != wish.number {
            return;
        }
        let (body, wait) =
            (&self.script.batch_request(wishes), if wish.waits { WAIT } else { Duration::ZERO });
        let asked = self.ask(|gate| async move {
            let agent = gate.setup().agent(wish.agent);
            let mut batch =
                gate.propose_batch(agent.clone(), body.clone(), None, None, wait).await?.proposal;
            if wish.withdraws && batch.state() == State::Pending {
                batch = gate.withdraw_batch(&agent, batch.id()).await.unwrap_or(batch);
            }
            self.record.lock().answers.extend(batch.steps().iter().map(|step| Answer {
                proposal: step.id(),
                state: step.state(),
                audit_id: step.audit_id(),
            }));
            Ok((batch.first().clone(), None))
        });
        if let Err(refusal) = asked.await {
            assert!(
                matches!(refusal.code, Code::UnknownAction | Code::StepRepeated),
                "{refusal:?}"
            );
        }
    }

    /// Its reason is the wish whose value comes back.
    async fn ask_to_undo(&self, wish: &Wish, first: &Proposal) {
        let Some(earlier) = wish_before(first.intent(), first.intent().facts.as_ref()) else {
            return;
        };
        let asked = self.ask(|gate| async move {
            let request =
                UndoRequest { reason: Some(earlier.to_string()), ..UndoRequest::default() };
            let agent = gate.setup().agent(wish.agent);
            let undo = gate.undo(Asker::Agent(&agent), first.id().into(), request, WAIT).await?;
            Ok((undo.proposal.first().clone(), None))
        });
        if let Err(refusal) = asked.await {
            assert_eq!(refusal.code, Code::CannotUndo, "{refusal:?}");
        }
    }

    async fn propose_wishes(self: Arc<Self>) {
        while let Some(wish) = self.script.wishes.get(self.progress.fetch_add(1, SeqCst)) {
            self.has_progressed.notify_waiters();
            for _ in 0..=wish.repeats {
                if let Some(wishes) = &wish.batch {
                    self.ask_for_batch(wish, wishes.clone()).await;
                    continue;
                }
                let Some(proposal) = self.ask_for(wish).await else { continue };
                let id = proposal.id();
                if proposal.state() == State::Executed && wish.regrets {
                    self.ask_to_undo(wish, &proposal).await;
                } else if wish.withdraws {
                    let withdraw = |gate: SimulatedGate| async move {
                        Ok((gate.withdraw(gate.setup().agent(wish.agent), id).await?, None))
                    };
                    let _ = self.ask(withdraw).await;
                }
            }
        }
        self.has_progressed.notify_waiters();
    }

    async fn await_progress(&self, wishes: usize) {
        while self.progress.load(SeqCst) < wishes.min(self.plan.wishes) {
            self.has_progressed.notified().await;
        }
    }

    /// Now and then the halt is for a name that others set, and so supersedes their writes.
    async fn read_and_halt(self: Arc<Self>) {
        loop {
            let next = self.progress.load(SeqCst) + HOUSEHOLD_EVERY;
            let room = self.pick("room", &[(2, "hall"), (1, "host0.example.com")]);
            for action in [STATE_GET, COVER_STOP] {
                let request =
                    json!({ "action": action, "params": { "room": room }, "reason": "Wind" });
                self.propose(HOUSEHOLD, &request, WAIT).await.unwrap();
            }
            self.await_progress(next).await;
            if self.progress.load(SeqCst) >= self.plan.wishes {
                return;
            }
        }
    }

    /// Approves, denies or ignores what is pending, and rechecks what is unconfirmed.
    async fn decide(self: Arc<Self>, person: usize) {
        let (who, mut seen) = (&APPROVERS[person], HashSet::new());
        for queue in
            [Queue::Pending, Queue::Pending, Queue::Pending, Queue::Rereading].into_iter().cycle()
        {
            for item in self.command(|tx| tx.all_in(queue)) {
                let proposal = self.command(|tx| tx.load(item.id)).unwrap();
                let (id, state, record) = (item.id, proposal.state(), proposal.record());
                let Ok(wish) = record.request.reason.lines().last().unwrap().parse() else {
                    continue;
                };
                let is_new = seen.insert((id, state, record.round));
                let Some(verb) = verb(self.dice, person, state, wish).filter(|_| is_new) else {
                    continue;
                };
                let place = proposal.intent().batch.filter(|_| verb != Verb::Recheck);
                let batch = place.and_then(|place| self.command(|tx| tx.load_batch(place.id)));
                if verb == Verb::Approve {
                    let record = &mut *self.record.lock();
                    let (steps, at) = (
                        batch.as_ref().map_or(slice::from_ref(&proposal), Batch::steps),
                        record.tick(),
                    );
                    record.votes.extend(steps.iter().map(|step| (step.id(), person, at)));
                }
                let hash = batch.and_then(|batch| batch.intent_hash());
                let shown =
                    Shown { intent_hash: hash.unwrap_or(proposal.intent().hash()), round: None };
                let act = |gate: SimulatedGate| async move {
                    let (first, now) = (|batch: Batch| batch.first().clone(), Duration::ZERO);
                    let acted = match (verb, place) {
                        (Verb::Approve, Some(it)) => {
                            gate.approve_batch(who, it.id, shown, now).await.map(first)
                        }
                        (Verb::Deny, Some(it)) => {
                            gate.deny_batch(who, it.id, None).await.map(first)
                        }
                        (Verb::Approve, None) => gate.approve(who, id, shown, now).await,
                        (Verb::Deny, None) => gate.deny(who, id, None).await,
                        (Verb::Recheck, _) => gate.recheck(who, id, now).await,
                    };
                    Ok((acted?, None))
                };
                let _ = self.ask(act).await;
            }
            sleep(TICK * 4).await;
        }
    }

    /// Gives the furthest that the clock has been set forward.
    async fn meddle(&self) -> i64 {
        let mut latest_clock = 0;
        for nth in 0..self.plan.wishes / EVENT_EVERY {
            self.await_progress(nth * EVENT_EVERY + self.roll(EVENT_EVERY)).await;
            let event = self.pick("event", &EVENTS);
            self.count(format!("event: {event:?}"));
            match event {
                Event::Pause | Event::PauseAgent => {
                    let agent = matches!(event, Event::PauseAgent).then_some(nth % AGENTS.len());
                    let name = agent.map(|agent| AGENTS[agent].parse().unwrap());
                    let scope = name.map_or(PauseScope::Everything, PauseScope::Agent);
                    self.command(|tx| tx.pause(scope.clone(), "operator", None, Role::Gate));
                    self.hold("pause", agent).await;
                    self.command(|tx| tx.resume(&scope, "operator", Role::Gate));
                }
                Event::GuardOff => self.hold("guard", None).await,
                Event::Reload => self.reload().await,
                Event::NewSettings | Event::Repin => {
                    let action = if matches!(event, Event::Repin) { REFUND } else { DNS };
                    let began = self.record.lock().tick();
                    *self.files.lock().changes.entry(action).or_default() += 1;
                    self.reload().await;
                    let done = self.record.lock().tick();
                    self.record.lock().changes.push(Change { action, began, done });
                    self.retry_what_was_sent().await;
                }
                Event::NewAttributes => {
                    self.files.lock().attributes += 1;
                    self.reload().await;
                    self.retry_what_was_sent().await;
                }
                Event::PermitRemoved => {
                    self.files.lock().lacks_permit_for_refunds = true;
                    self.reload().await;
                    self.retry_what_was_sent().await;
                    self.files.lock().lacks_permit_for_refunds = false;
                    self.reload().await;
                }
                Event::FullDisk => {
                    self.record.lock().disk_is_full = true;
                    sleep(DISK_FULL_FOR).await;
                    self.record.lock().disk_is_full = false;
                }
                Event::FailingReads => self.reads_to_fail.store(5, SeqCst),
                Event::ClockForward | Event::ClockBack => {
                    let jump = self.pick("jump", &CLOCK_JUMPS);
                    let jump = if matches!(event, Event::ClockForward) { jump } else { -jump };
                    latest_clock =
                        latest_clock.max(self.clock_offset.fetch_add(jump, SeqCst) + jump);
                }
            }
        }
        latest_clock
    }

    /// The target reads the guard's state from the record.
    async fn hold(&self, what: &'static str, agent: Option<usize>) {
        self.record.lock().begin_stop(what, agent);
        self.await_progress(self.progress.load(SeqCst) + STOP_FOR).await;
        self.record.lock().end_stop();
    }

    /// One process after another, so that they differ for a while.
    async fn reload(&self) {
        for node in self.nodes() {
            self.delay().await;
            let setup = Scripted::load(&node.process);
            node.executor.inspect(|executor| executor.reload(setup.for_executor()));
            node.gate.map(|gate| gate.reload(setup)).unwrap_or_default();
        }
    }

    async fn retry_what_was_sent(&self) {
        let wishes = self.script.to_retry(&self.record.lock());
        for wish in wishes {
            self.count("retries after a change");
            self.ask_for(wish).await;
        }
    }
}
