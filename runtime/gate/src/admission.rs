//! Takes a proposal in.
//!
//! With an executor in the same process, a proposal is inspected, planned and judged before it is
//! first stored, so that decision, grant and spend share one commit. Nothing is answered, and no
//! write leaves, before that commit (P8).

mod attempt;
mod in_flight;
mod typed;

use std::{sync::Arc, time::Duration};

use futures_util::future::join;
use serde_json::Value;
use writgate_core::{
    audit::AuditId,
    code::Code,
    grant::Scope,
    identity::Agent,
    keys::Role,
    names::AgentName,
    proposal::{Kind, Proposal, Stage, State},
    ruling::Verdict,
    value::{Failure, Fields},
};
use writgate_sandbox::PinnedAction;
use writgate_store::{Colocated, Follower, Result, StoreError, Submitter, Tx};

pub(crate) use self::in_flight::Admissions;
use self::{
    attempt::{Attempt, Repeat},
    in_flight::Place,
    typed::Typed,
};
use crate::{
    Cause, Gate, Refusal, Setup,
    advisor::Advice,
    decision::{mint, supersede},
    planning::{Judged, Judgement, Unjudged},
};

/// How long a request is held for its first decision, even without `wait`.
const GRACE: Duration = Duration::from_millis(500);

/// Where a proposal stands, for the agent that made it.
#[derive(Debug)]
pub struct Answer {
    pub proposal: Proposal,
    /// Set where an earlier proposal answers for the request.
    pub duplicate: Option<Duplicate>,
}

#[derive(Clone, Copy, Debug)]
pub struct Duplicate {
    /// The entry that says so. `None` where the request was only counted.
    pub audit_id: Option<AuditId>,
}

/// What is stored with a new proposal.
enum First {
    /// It is stored as it stands: ended, or waiting for an executor.
    AsItStands,
    /// This process is still reading its target.
    BeingInspected,
    /// The answer to a read action, which policy may no longer allow by now.
    Read(Result<Fields, Failure>),
    Decision(Judgement),
}

impl Gate {
    /// Waits up to `wait` for an outcome, or for a person's turn.
    pub async fn propose(
        self: &Arc<Self>,
        agent: Agent,
        body: Value,
        turn: Option<&str>,
        wait: Duration,
    ) -> Result<Answer, Refusal> {
        let started = tokio::time::Instant::now();
        let (Answer { proposal, duplicate }, follower) = self.take(agent, body, turn).await?;
        // It is taken, so an agent with no wait left is told how it stands, and not refused.
        let Ok(_waiting) = self.begin_wait(&proposal.intent().agent.name) else {
            return Ok(Answer { proposal, duplicate });
        };
        let (mut follower, proposal) = match follower.filter(|_| duplicate.is_none()) {
            Some(follower) => (follower, proposal),
            None => self.follow_stored(proposal).await,
        };
        let is_planning = |proposal: &Proposal| proposal.state() == State::Planning;
        let proposal = self.wait_while(&mut follower, proposal, started + GRACE, is_planning).await;
        let is_under_way = |proposal: &Proposal| proposal.state().is_under_way();
        let proposal = self.wait_while(&mut follower, proposal, started + wait, is_under_way).await;
        Ok(Answer { proposal, duplicate })
    }

    /// Returns once the request is on record. The follower is that of a new proposal.
    async fn take(
        self: &Arc<Self>,
        agent: Agent,
        body: Value,
        turn: Option<&str>,
    ) -> Result<(Answer, Option<Follower>), Refusal> {
        let setup = self.setup();
        let typed = match Typed::read(&setup, agent, body, turn, self.store.now()) {
            Ok(typed) => typed,
            Err(refused) => return Ok((self.turn_away(refused.0, refused.1).await?, None)),
        };
        let max = if typed.kind == Kind::Halt { u32::MAX } else { setup.caps.runs_per_agent };
        let lane = (typed.agent.name.clone(), typed.kind == Kind::Read);
        let Some(admission) = self.admissions.begin(lane, max) else {
            return Ok((self.turn_away(typed.into_attempt(), too_many_runs(max)).await?, None));
        };
        let halting = match typed.kind {
            Kind::Halt => Some(self.begin_halt(&typed.agent.name).await),
            _ => None,
        };
        // A task of its own, so that an agent that hangs up cannot leave a read off the record.
        let gate = self.clone();
        let admitted = self.tasks.spawn(async move {
            let _held = (admission, halting);
            gate.admit(setup, typed).await
        });
        let lost = |error| StoreError::Unavailable(format!("an admission was lost: {error}"));
        let (answer, follower) = admitted.await.map_err(lost)?;
        Ok((answer?, follower))
    }

    /// Refuses the attempt, unless it repeats an earlier proposal. No target is read.
    async fn turn_away(
        self: &Arc<Self>,
        attempt: Attempt,
        refusal: Refusal,
    ) -> Result<Answer, Refusal> {
        let (gate, submitter) = (self.clone(), Submitter::from(&attempt.agent));
        self.store.write_for(submitter, move |tx| attempt.turn_away(&gate, tx, refusal)).await?
    }

    /// Puts a request that could not be handed to [`Self::propose`] into the audit log.
    pub async fn refuse(
        self: &Arc<Self>,
        agent: &AgentName,
        body: &Value,
        refusal: Refusal,
    ) -> Refusal {
        let (gate, attempt) = (self.clone(), Attempt::untyped(agent, body));
        let record = move |tx: &mut Tx| attempt.record_refusal(&gate, tx, refusal);
        self.store.write_for(agent.into(), record).await.unwrap_or_else(Refusal::from)
    }

    async fn admit(
        self: &Arc<Self>,
        setup: Arc<Setup>,
        typed: Typed,
    ) -> (Result<Answer, Refusal>, Option<Follower>) {
        let action = typed.action.clone();
        let (named, refused) =
            match self.name_targets(&setup, &action, &typed.agent.name, &typed.params).await {
                Ok(named) => (named, None),
                Err(cause) => (Vec::new(), Some(cause)),
            };
        // Its id says where it stands in line, so it gets one only now that it can line up.
        let id = self.ids.next(self.store.now()).map_err(StoreError::from);
        let proposal = match id.and_then(|id| typed.into_proposal(id, named)) {
            Ok(proposal) => proposal,
            Err(error) => return (Err(error.into()), None),
        };
        let (place, follower) =
            (self.admissions.line_up(&proposal), self.store.follow(proposal.id()));
        let answer = self.inspect_and_file(setup, &action, proposal, place, refused).await;
        (answer, Some(follower))
    }

    /// `refused` is what the handler said in place of naming its targets.
    async fn inspect_and_file(
        self: &Arc<Self>,
        setup: Arc<Setup>,
        action: &PinnedAction,
        mut proposal: Proposal,
        place: Place,
        refused: Option<Failure>,
    ) -> Result<Answer, Refusal> {
        if let Some(judgement) = self.prepare(&setup, action, &mut proposal, refused).await? {
            return self.file(setup, proposal, place, First::Decision(judgement)).await;
        }
        let executor = self.executor_for(&setup, &proposal).await;
        let Some(mut inspection) = executor.and_then(|executor| executor.inspect(&proposal)) else {
            return self.file(setup, proposal, place, First::AsItStands).await;
        };
        let Ok(facts) = tokio::time::timeout(GRACE, &mut inspection).await else {
            let answer = self.file(setup, proposal, place, First::BeingInspected).await?;
            if answer.duplicate.is_none() && answer.proposal.state() == State::Planning {
                let (store, proposal) = (self.store.clone(), answer.proposal.clone());
                self.tasks.spawn(async move {
                    store.record_inspection(proposal, inspection.await).await
                });
            }
            return Ok(answer);
        };
        if proposal.record().kind == Kind::Read {
            return self.file(setup, proposal, place, First::Read(facts)).await;
        }
        proposal.inspected(facts, self.store.now()).map_err(StoreError::from)?;
        let first = match proposal.stage() {
            Stage::Inspected { facts, .. } => {
                First::Decision(self.plan(&setup, action, &proposal, Some(facts)).await)
            }
            _ => First::AsItStands,
        };
        self.file(setup, proposal, place, first).await
    }

    /// The executor of this process, if it may read the target before the proposal is stored. Where
    /// a stop forbids that or cannot be read, the transaction that stores the proposal decides.
    async fn executor_for(
        &self,
        setup: &Arc<Setup>,
        proposal: &Proposal,
    ) -> Option<Arc<dyn Colocated>> {
        let (executor, kind) = (self.executor.clone()?, proposal.record().kind);
        if self.is_near_a_cap(proposal) {
            return None;
        }
        if kind == Kind::Read {
            return Some(executor);
        }
        let (setup, proposal) = (setup.clone(), proposal.clone());
        let stop = self.store.read_for(kind, move |view| setup.stop_for(view, &proposal)).await;
        matches!(stop, Ok(None)).then_some(executor)
    }

    /// Judges a proposal that needs no read for that. Any other gets its `read` grant.
    async fn prepare(
        &self,
        setup: &Arc<Setup>,
        action: &PinnedAction,
        proposal: &mut Proposal,
        refused: Option<Failure>,
    ) -> Result<Option<Judgement>> {
        let (now, keys) = (self.store.now(), self.store.keys());
        let expires = now + setup.timing.planning.0;
        if action.handler.is_read() {
            let judged = self.judge(setup, proposal.intent().clone(), proposal.record()).await;
            // The advisor can take seconds, in which another policy may have been loaded.
            if judged.ruling.verdict != Verdict::Allow
                || matches!(judged.advice, Advice::Objected(_))
                || !Arc::ptr_eq(setup, &self.setup())
            {
                return Ok(Some(Ok(judged)));
            }
            proposal.open_round(judged.intent, judged.ruling.rules);
            proposal.grant(mint(proposal, Scope::Read, expires, &keys)?, now)?;
            return Ok(None);
        }
        if let Err(stop) = setup.writing.check() {
            return Ok(Some(Err(Unjudged::Stopped(stop))));
        }
        if let Some(cause) = refused {
            return Ok(Some(Err(Unjudged::Stopped(cause))));
        }
        if action.handler.schema().facts.is_none() {
            return Ok(Some(self.plan(setup, action, proposal, None).await));
        }
        let mut outlook = setup.policies.outlook(proposal.intent(), None, now);
        let cover = outlook.cover.take();
        if let Some(ruling) = outlook.into_block() {
            let intent = proposal.intent().clone();
            return Ok(Some(Ok(Judged { intent, ruling, advice: Advice::NotAsked })));
        }
        proposal.set_cover(cover);
        proposal.ask_for_facts(mint(proposal, Scope::Read, expires, &keys)?, now)?;
        Ok(None)
    }

    async fn file(
        self: &Arc<Self>,
        setup: Arc<Setup>,
        proposal: Proposal,
        place: Place,
        first: First,
    ) -> Result<Answer, Refusal> {
        place.turn().await;
        let (gate, queued) = (self.clone(), place.queued());
        let filed = self.store.write_for(Submitter::from(&proposal), move |tx| {
            drop(place);
            gate.store_new(tx, &setup, proposal, first)
        });
        join(filed, async { queued.cancel() }).await.0?
    }

    /// Stores a new proposal, unless an earlier one answers for it or its agent is past a cap.
    fn store_new(
        &self,
        tx: &mut Tx,
        setup: &Arc<Setup>,
        mut proposal: Proposal,
        first: First,
    ) -> Result<Result<Answer, Refusal>> {
        if let Some(answer) = self.answer_without_storing(tx, setup, &proposal)? {
            return Attempt::of_proposal(&proposal).answer(self, tx, answer);
        }
        let (kind, is_claimed) = (proposal.record().kind, matches!(first, First::BeingInspected));
        match first {
            First::Decision(judgement) => self.decide(tx, &mut proposal, judgement, setup)?,
            first if kind == Kind::Read => {
                let today = self.setup();
                let stands = Arc::ptr_eq(&today, setup) || today.judge_again(tx, &mut proposal)?;
                if let (true, First::Read(result)) = (stands, first) {
                    proposal.inspected(result, tx.now())?;
                }
            }
            _ if proposal.stage().is_final() => {}
            // Otherwise one that waits for an executor would run as soon as the pause is lifted.
            _ => {
                if let Some(paused) = tx.pause_refusal(proposal.intent())? {
                    proposal.deny(Role::Gate, paused, tx.now())?;
                }
            }
        }
        if let Err(only_counted) = self.fit_denial(tx, &mut proposal)? {
            return Ok(Err(only_counted));
        }
        self.save(tx, &mut proposal)?;
        if let Some(executor) = self.executor.as_ref().filter(|_| is_claimed) {
            tx.claim_inspection(proposal.id(), executor.node(), setup.timing.lease.0)?;
        }
        Ok(Ok(Answer { proposal, duplicate: None }))
    }

    /// However far this process got with the new proposal, the answer is the one that a gate alone
    /// would give.
    fn answer_without_storing(
        &self,
        tx: &mut Tx,
        setup: &Setup,
        new: &Proposal,
    ) -> Result<Option<Result<Proposal, Refusal>>> {
        let (agent, kind) = (&new.intent().agent.name, new.record().kind);
        if kind == Kind::Halt {
            return Ok(share_halt(tx, setup, new)?.map(Ok));
        }
        let earlier = Repeat::of_proposal(new).map(|repeat| repeat.find(tx, agent));
        if let Some(earlier) = earlier.transpose()?.flatten() {
            return Ok(Some(earlier));
        }
        let max = setup.caps.runs_per_agent;
        let refusal = match self.has_no_run_left(tx, agent, kind, max)? {
            true => too_many_runs(max),
            false => match self.room_for_denial(tx, new)? {
                Ok(()) => return Ok(None),
                Err(refusal) => refusal,
            },
        };
        // A stop is the cause that the agent is told.
        Ok(setup.stop_for(tx, new)?.is_none().then_some(Err(refusal)))
    }
}

/// An equal halt whose write has not left, and which then stands for the new one too.
fn share_halt(tx: &mut Tx, setup: &Setup, new: &Proposal) -> Result<Option<Proposal>> {
    let Some(equal) = tx.halt_to_share(new)? else { return Ok(None) };
    if setup.stop_for(tx, new)?.is_some() {
        return Ok(None);
    }
    // One that is not granted yet supersedes when it is.
    if equal.state() == State::Approved {
        supersede(tx, &equal)?;
    }
    Ok(Some(equal))
}

fn too_many_runs(max: u32) -> Refusal {
    let message = format!(
        "You have {max} unfinished runs, which is your cap (`runs_per_agent`). \
         Nothing was taken; propose it again when some have ended."
    );
    Refusal::new(Cause::Busy, Code::TooManyRuns, message)
}
