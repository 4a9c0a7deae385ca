//! Takes a proposal in.
//!
//! A new proposal takes every step that needs no transaction before it is first stored. With an
//! executor in the same process, decision, grant and spend then share one commit. Nothing is
//! answered, and no write leaves, before that commit (P8).

mod attempt;
mod batch;
mod in_flight;
mod sampling;
mod shared_halts;
mod typed;

use std::{sync::Arc, time::Duration};

use futures_util::future::join;
use serde_json::Value;
use writgate_core::{
    audit::Logged,
    batch::Proposed,
    code::Code,
    identity::Agent,
    lifecycle::executor::Inspected,
    lifecycle::gate::{Context, Event, Judgement, Rules, receive, step, stop},
    names::AgentName,
    proposal::{Kind, Proposal, Stage, State},
    trace::TraceParent,
    value::Failure,
};
use writgate_store::{
    Follower, Interest, Read, Result, Snapshot, Step, Storage, StoreError, Transaction, Turn,
};

use self::attempt::{Attempt, RetryKey};
pub(crate) use self::{in_flight::Admissions, typed::Typed};
use crate::{
    Cause, Config, Gate, Inspection, Refusal,
    deciding::{GRACE, pause_of},
    effects::advance,
};

/// Where a proposal or a batch stands, for the agent that made it.
#[derive(Debug)]
pub struct Answer<T = Proposal> {
    pub proposal: T,
    /// Set where an earlier one answers for the request.
    pub duplicate: Option<Duplicate>,
}

impl<T: Into<Proposed>> Answer<T> {
    pub fn into_any(self) -> Answer<Proposed> {
        Answer { proposal: self.proposal.into(), duplicate: self.duplicate }
    }
}

#[derive(Clone, Debug)]
pub struct Duplicate {
    /// The entry that says so. `None` where the request was only counted.
    pub entry: Option<Logged>,
    /// It came with the proposal's own idempotency key, and so is that very request and not a
    /// second wish for the same thing.
    pub has_same_key: bool,
}

/// How far a new proposal got without a transaction.
enum Progress {
    /// It has ended, or waits for an executor.
    Waiting,
    /// This process is still reading its target.
    Inspecting(Inspection),
    /// The answer to a read action, which policy may no longer allow by now.
    Answered(Inspected),
    Judged(Judgement),
}

impl<S: Storage, C: Config> Gate<S, C> {
    /// Waits up to `wait` for an outcome, or for a person's turn.
    pub async fn propose(
        self: &Arc<Self>,
        agent: Agent,
        body: Value,
        turn: Option<&str>,
        parent: Option<TraceParent>,
        wait: Duration,
    ) -> Result<Answer, Refusal> {
        let setup = self.setup();
        let typed = Typed::read(&*setup, agent, body, turn, self.store.now());
        self.propose_typed(setup, typed.map(|typed| typed.under(parent)), wait).await
    }

    pub(crate) async fn propose_typed(
        self: &Arc<Self>,
        setup: Arc<C>,
        typed: Result<Typed, Box<(Attempt, Refusal)>>,
        wait: Duration,
    ) -> Result<Answer, Refusal> {
        let started = tokio::time::Instant::now();
        let (Answer { proposal, duplicate }, follower) = self.take(setup, typed).await?;
        // It is taken, so an agent with no wait left is told how it stands, and not refused.
        let Ok(_waiting) = self.begin_wait(&proposal.intent().agent.name) else {
            return Ok(Answer { proposal, duplicate });
        };
        let (follower, proposal) = match follower.filter(|_| duplicate.is_none()) {
            Some(follower) => (follower, proposal),
            None => self.follow_stored(proposal).await,
        };
        let is_planning = |proposal: &Proposal| wait < GRACE && proposal.state() == State::Planning;
        let proposal = self
            .wait_while((&follower, Interest::AnyChange), proposal, started + GRACE, is_planning)
            .await;
        let is_under_way = |proposal: &Proposal| proposal.state().is_under_way();
        let proposal = self
            .wait_while((&follower, Interest::Rest), proposal, started + wait, is_under_way)
            .await;
        Ok(Answer { proposal, duplicate })
    }

    /// Returns once the request is on record. The follower is that of a new proposal.
    async fn take(
        self: &Arc<Self>,
        setup: Arc<C>,
        typed: Result<Typed, Box<(Attempt, Refusal)>>,
    ) -> Result<(Answer, Option<Follower>), Refusal> {
        let typed = match typed {
            Ok(typed) => typed,
            Err(refused) => return Ok((self.turn_away(refused.0, refused.1).await?, None)),
        };
        let (agent, kind) = (&typed.agent.name, typed.submission.kind);
        let max = if kind == Kind::Halt { u32::MAX } else { setup.caps().runs_per_agent };
        let Some(admission) = self.admissions.begin((agent.clone(), kind == Kind::Read), max)
        else {
            return Ok((self.turn_away(typed.attempt(), too_many_runs(max)).await?, None));
        };
        let halting = match kind {
            Kind::Halt => Some(self.budgets.begin_halt(agent).await),
            _ => None,
        };
        // A task of its own, so that an agent that hangs up cannot leave a read off the record.
        let gate = self.clone();
        let admitted = self.tasks.spawn(async move {
            let _held = (admission, halting);
            gate.admit(setup, typed).await
        });
        let lost = |error| StoreError::Unavailable(format!("an admission was lost: {error}"));
        let (answer, follower) = admitted.await.map_err(lost)??;
        Ok((answer, Some(follower)))
    }

    /// Refuses the attempt, unless it repeats an earlier proposal. No target is read.
    async fn turn_away(
        self: &Arc<Self>,
        attempt: Attempt,
        refusal: Refusal,
    ) -> Result<Answer, Refusal> {
        let (gate, turn) = (self.clone(), Turn::of_agent(&attempt.agent));
        let answered = self.store.transact(turn, move |tx| {
            let retry = attempt.retry_key.as_ref().map(|key| key.find(tx, &attempt.agent));
            gate.record_answer(tx, &attempt, retry.transpose()?.flatten().unwrap_or(Err(refusal)))
        });
        answered.await?
    }

    /// Puts a request that could not be handed to [`Self::propose`] into the audit log.
    pub async fn refuse(
        self: &Arc<Self>,
        agent: &AgentName,
        body: &Value,
        refusal: Refusal,
    ) -> Refusal {
        let (gate, attempt) = (self.clone(), Attempt::untyped(agent, body));
        let record = move |tx: &mut dyn Transaction| gate.record_refusal(tx, &attempt, refusal);
        self.store.transact(Turn::of_agent(agent), record).await.unwrap_or_else(Refusal::from)
    }

    async fn admit(
        self: &Arc<Self>,
        setup: Arc<C>,
        typed: Typed,
    ) -> Result<(Answer, Follower), Refusal> {
        let (named, needs_facts) =
            (self.name_targets(&setup, &typed).await, typed.submission.needs_facts);
        // Its id says where it stands in line, so it gets one only now that it can line up.
        let (id, parent) = (self.store.new_id()?, typed.parent);
        let mut proposal = typed.into_proposal(id, None, named.clone().unwrap_or_default())?;
        self.sample(&mut proposal, parent);
        let (place, follower) =
            (self.admissions.line_up(&proposal), self.store.wakers().follow(id));
        let progress = self.prepare(&setup, &mut proposal, named.map(drop), needs_facts).await?;

        place.turn().await;
        let (gate, queued) = (self.clone(), place.queued());
        let turn = match &progress {
            Progress::Judged(judgement) => {
                let steps = &[Step::Admit, Step::Decide, Step::Spend];
                self.turn_to_decide(steps, &proposal, judgement, &setup)
            }
            _ => Turn::to_take(&[Step::Admit], &proposal),
        };
        let stored = self.store.transact(turn, move |tx| {
            drop(place);
            gate.store_new(tx, &setup, proposal, progress)
        });
        Ok((join(stored, async { queued.cancel() }).await.0??, follower))
    }

    async fn name_targets(&self, setup: &C, typed: &Typed) -> Result<Vec<String>, Failure> {
        let asked = &typed.submission;
        // A guest's own limit does not count the time that it waits for its turn.
        let naming = setup.targets(&asked.action, &typed.agent.name, &asked.params);
        let named = tokio::time::timeout(setup.timing().planning.0, naming).await;
        named.unwrap_or_else(|_| Err(Failure::planning_timed_out()))
    }

    /// Takes the steps that need no transaction.
    async fn prepare(
        &self,
        setup: &Arc<C>,
        proposal: &mut Proposal,
        named: Result<(), Failure>,
        needs_facts: bool,
    ) -> Result<Progress> {
        let keys = &self.store.keys();
        let context = || Context { now: self.store.now(), keys, rules: &**setup };
        if let Some(judgement) = receive(proposal, named, needs_facts, &context())? {
            return Ok(Progress::Judged(judgement));
        }
        let is_read = proposal.record().kind == Kind::Read;
        loop {
            match proposal.stage() {
                Stage::Admitted | Stage::Inspected { .. } => {
                    let judgement = self.judge(setup, proposal, &proposal.record().request).await;
                    // The advisor can take seconds, in which another policy may have been loaded.
                    if !(is_read && judgement.allows() && Arc::ptr_eq(setup, &self.setup())) {
                        return Ok(Progress::Judged(judgement));
                    }
                    let judged = Event::Judged { judgement, is_outdated: false, pause: None };
                    step(proposal, judged, &context())?;
                }
                Stage::Inspecting { .. } if self.may_inspect_first(setup, proposal).await => {
                    let local =
                        self.executor.as_ref().and_then(|it| Some((it, it.inspect(proposal)?)));
                    let Some((executor, mut inspection)) = local else { break };
                    match tokio::time::timeout(GRACE, &mut inspection).await {
                        Ok(answer) if is_read => return Ok(Progress::Answered(answer)),
                        Ok(facts) => executor.inspected(proposal, facts)?,
                        Err(_) => return Ok(Progress::Inspecting(inspection)),
                    }
                }
                _ => break,
            }
        }
        Ok(Progress::Waiting)
    }

    /// Whether an executor in this process may read the target before the proposal is stored. Where
    /// a stop forbids that or cannot be read, the transaction that stores the proposal decides.
    async fn may_inspect_first(&self, setup: &Arc<C>, proposal: &Proposal) -> bool {
        if self.executor.is_none() || self.budgets.is_near_a_cap(proposal) {
            return false;
        }
        let (setup, read, proposal) = (setup.clone(), Read::on_way_of(proposal), proposal.clone());
        proposal.record().kind == Kind::Read || {
            let stopped = self.store.query(read, move |view| is_stopped(view, &*setup, &proposal));
            matches!(stopped.await, Ok(false))
        }
    }

    /// Stores a new proposal, unless an earlier one answers for it or its agent is past a cap.
    fn store_new(
        &self,
        tx: &mut dyn Transaction,
        setup: &Arc<C>,
        mut proposal: Proposal,
        progress: Progress,
    ) -> Result<Result<Answer, Refusal>> {
        if let Some(answer) = self.answer_without_storing(tx, setup, &proposal)? {
            return self.record_answer(tx, &Attempt::of_proposal(&proposal), answer);
        }
        let mut inspection = None;
        if let Progress::Judged(judgement) = progress {
            self.decide(tx, &mut proposal, judgement, setup)?;
        } else {
            let (today, pause) = (self.setup(), pause_of(tx, &proposal)?);
            let is_outdated = !Arc::ptr_eq(&today, setup);
            advance(tx, &*today, &mut proposal, Event::Queued { is_outdated, pause })?;
            match (&self.executor, progress) {
                _ if !matches!(proposal.stage(), Stage::Inspecting { .. }) => {}
                (Some(it), Progress::Answered(answer)) => it.inspected(&mut proposal, answer)?,
                (Some(it), Progress::Inspecting(begun)) => inspection = Some((it, begun)),
                _ => {}
            }
        }
        if let Err(only_counted) = self.trim_denial_to_budget(tx, &mut proposal)? {
            return Ok(Err(only_counted));
        }
        self.start_or_save(tx, &mut proposal)?;
        if let Some((executor, inspection)) = inspection {
            executor.record_inspection(tx, proposal.clone(), inspection)?;
        }
        Ok(Ok(Answer { proposal, duplicate: None }))
    }

    /// However far this process got with the new proposal, the answer is the one that a gate alone
    /// would give.
    fn answer_without_storing(
        &self,
        tx: &mut dyn Transaction,
        setup: &C,
        new: &Proposal,
    ) -> Result<Option<Result<Proposal, Refusal>>> {
        let (agent, kind) = (&new.intent().agent.name, new.record().kind);
        if kind == Kind::Halt {
            return Ok(shared_halts::stand_in_for(tx, setup, new)?.map(Ok));
        }
        let earlier = RetryKey::of_proposal(new).map(|key| key.find(tx, agent));
        if let Some(earlier) = earlier.transpose()?.flatten() {
            return Ok(Some(earlier));
        }
        let max = setup.caps().runs_per_agent;
        let refusal = match self.budgets.has_no_run_left(tx, agent, kind, max)? {
            true => too_many_runs(max),
            false => match self.check_denial_budget(tx, new)? {
                Ok(()) => return Ok(None),
                Err(refusal) => refusal,
            },
        };
        // A stop is the cause that the agent is told.
        Ok((!is_stopped(tx, setup, new)?).then_some(Err(refusal)))
    }
}

fn is_stopped(view: &mut dyn Snapshot, rules: &dyn Rules, proposal: &Proposal) -> Result<bool> {
    Ok(stop(proposal, pause_of(view, proposal)?, rules).is_some())
}

fn too_many_runs(max: u32) -> Refusal {
    let message = format!(
        "You have {max} unfinished runs, which is your cap (`runs_per_agent`). \
         Nothing was taken; propose it again when some have ended."
    );
    Refusal::new(Cause::Busy, Code::TooManyRuns, message)
}
