//! Takes a proposal in.
//!
//! With an executor in the same process, a proposal is inspected, planned and judged before it is
//! first stored, so that decision, grant and spend share one commit. Nothing is answered, and no
//! write leaves, before that commit (P8).

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::Value;
use writgate_core::{
    audit::{AuditId, Entry, Event, Subject},
    digest::Digest,
    grant::Scope,
    identity::Agent,
    intent::{INTENT_VERSION, Intent, IntentContent},
    keys::Role,
    names::AgentName,
    proposal::{Kind, Proposal, Stage, State},
    ruling::Verdict,
    text::excerpt,
};
use writgate_sandbox::PinnedAction;
use writgate_store::{Result, StoreError, Tx};

use crate::{
    Cause, Gate, Refusal, Setup,
    advisor::Advice,
    decision::{TOO_MANY_PENDING, mint},
    planning::Judgement,
    submission::{QUOTED_CHARS, Submission},
    workload::own_idempotency_key,
};

/// How long a request is held for its first decision, even without `wait`.
const GRACE: Duration = Duration::from_millis(500);

/// Where a proposal stands, for the agent that made it.
#[derive(Debug)]
pub struct Answer {
    pub proposal: Proposal,
    /// Where an earlier proposal answers for the request, the entry that says so.
    pub duplicate: Option<AuditId>,
}

/// An agent, and whether these are its reads. Reads are counted apart, so that writes that pile up
/// behind a stop leave room for them (P9).
type Lane = (AgentName, bool);

/// How many proposals in each lane are on their way to the store.
#[derive(Clone, Default)]
pub(crate) struct Admissions(Arc<Mutex<HashMap<Lane, u32>>>);

struct Admission(Admissions, Lane);

impl Admissions {
    fn begin(&self, lane: Lane, max: u32) -> Option<Admission> {
        let mut counts = self.0.lock();
        let count = counts.entry(lane.clone()).or_default();
        (*count < max).then(|| {
            *count += 1;
            Admission(self.clone(), lane)
        })
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        let mut counts = self.0.0.lock();
        match counts.get_mut(&self.1) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(counts.remove(&self.1)),
        }
    }
}

/// What is stored with a new proposal.
enum First {
    /// It is stored as it stands: ended, or waiting for an executor.
    AsItStands,
    /// This process is still reading its target.
    BeingInspected,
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
        let (setup, name) = (self.setup(), agent.name.clone());
        let started = tokio::time::Instant::now();
        let begin = || {
            let submission = Submission::read(&setup, &agent, &body, turn)?;
            let action = submission.action.clone();
            let max = if action.spec.halt { u32::MAX } else { setup.caps.runs_per_agent };
            let lane = (name.clone(), action.handler.is_read());
            let admission = self.admissions.begin(lane, max).ok_or_else(|| too_many_runs(max))?;
            Ok((action, admission, self.new_proposal(&setup, agent.clone(), submission)?))
        };
        let (action, admission, proposal) = match begin() {
            Ok(begun) => begun,
            Err(refusal) => {
                let refusal = self.unless_it_was_taken(&agent, &body, refusal).await?;
                return Err(self.refuse(&name, &body, refusal).await);
            }
        };
        let follower = self.store.follow(proposal.id());
        // A task of its own, so that an agent that hangs up cannot leave a read off the record.
        let gate = self.clone();
        let admitted = self.tasks.spawn(async move {
            let _admission = admission;
            match gate.admit(setup, &action, proposal).await {
                Ok(Ok(answer)) => Ok(answer),
                Ok(Err(refusal)) => Err(gate.refuse(&name, &body, refusal).await),
                Err(error) => Err(error.into()),
            }
        });
        let lost = |error| StoreError::Unavailable(format!("an admission was lost: {error}"));
        let Answer { proposal, duplicate } = admitted.await.map_err(lost)??;
        let (mut follower, proposal) = match duplicate {
            None => (follower, proposal),
            Some(_) => self.follow_stored(proposal).await,
        };
        let is_planning = |proposal: &Proposal| proposal.state() == State::Planning;
        let proposal = self.wait_while(&mut follower, proposal, started + GRACE, is_planning).await;
        let is_under_way = |proposal: &Proposal| proposal.state().is_under_way();
        let proposal = self.wait_while(&mut follower, proposal, started + wait, is_under_way).await;
        Ok(Answer { proposal, duplicate })
    }

    /// An action can be taken away between a proposal and its retry. The retry must not be told
    /// `denied`, since the first may have been executed (P4).
    async fn unless_it_was_taken(
        &self,
        agent: &Agent,
        body: &Value,
        refusal: Refusal,
    ) -> Result<Refusal> {
        let key = body["idempotency_key"].as_str().filter(|_| refusal.code == "unknown-action");
        let Some(key) = key else { return Ok(refusal) };
        let (name, key) = (agent.name.clone(), own_idempotency_key(agent, key.into()));
        let earlier = self.store.read(move |view| view.find_by_key(&name, &key)).await?;
        let earlier = earlier.filter(|earlier| body["action"] == *earlier.intent().action);
        Ok(earlier.map_or(refusal, |earlier| {
            let message = format!(
                "You can no longer propose this action. This `idempotency_key` belongs to the proposal {}, which is {}.",
                earlier.id(),
                earlier.state()
            );
            Refusal::new(Cause::Conflict, "idempotency-key-reused", message)
        }))
    }

    /// Puts an attempt that became no proposal into the audit log. `body` is whatever was sent.
    pub async fn refuse(&self, agent: &AgentName, body: &Value, refusal: Refusal) -> Refusal {
        let quote = |field: &str| body[field].as_str().map(|text| excerpt(text, QUOTED_CHARS));
        let subject = Subject {
            agent: Some(agent.clone()),
            actor: quote("actor"),
            action: quote("action"),
            code: Some(refusal.code.into()),
            ..Subject::default()
        };
        let mut entry = Entry::new(Role::Gate, Event::Refused, subject);
        for field in ["params", "reason", "source", "session", "turn"] {
            entry = entry.with(field, &body[field]);
        }
        let entry = entry.with("message", &refusal.message);
        tracing::info!(
            agent = &**agent,
            action = entry.subject.action,
            code = refusal.code,
            "refused"
        );
        match self.store.write(move |tx| tx.audit(&entry)).await {
            Ok(id) => Refusal { audit_id: Some(id), ..refusal },
            Err(error) => error.into(),
        }
    }

    fn new_proposal(
        &self,
        setup: &Setup,
        agent: Agent,
        submission: Submission,
    ) -> Result<Proposal> {
        let Submission { action, params, mut request } = submission;
        let PinnedAction { spec, handler } = &*action;
        let kind = match (handler.is_read(), spec.halt, handler.manifest().repeatable) {
            (true, ..) => Kind::Read,
            (_, true, _) => Kind::Halt,
            (.., true) => Kind::Repeatable,
            _ => Kind::Once { remembered_for: setup.timing.duplicates },
        };
        if kind == Kind::Halt {
            // A second "stop" may be for a second movement, whatever key it carries (P9).
            request.idempotency_key = None;
        }
        // Typing leaves params in the schema's order, so equal requests give equal bytes.
        let fingerprint = Digest::of(serde_json::to_vec(&(&agent, &spec.name, &params))?);
        let now = self.store.now();
        let intent = Intent::seal(IntentContent {
            version: INTENT_VERSION,
            proposal_id: self.ids.next(now)?,
            agent,
            action: spec.name.clone(),
            connection: spec.connection.clone(),
            binding: spec.binding,
            params,
            facts: None,
            plan: None,
        });
        let intent = intent.map_err(|error| StoreError::Invalid(error.to_string()))?;
        Ok(Proposal::admit(intent, kind, request, fingerprint, now))
    }

    async fn admit(
        self: &Arc<Self>,
        setup: Arc<Setup>,
        action: &PinnedAction,
        mut proposal: Proposal,
    ) -> Result<Result<Answer, Refusal>> {
        if let Some(judgement) = self.prepare(&setup, action, &mut proposal).await? {
            return self.file(setup, proposal, First::Decision(judgement)).await;
        }
        let inspection = self.executor.clone().and_then(|executor| executor.inspect(&proposal));
        let Some(mut inspection) = inspection else {
            return self.file(setup, proposal, First::AsItStands).await;
        };
        let Ok(facts) = tokio::time::timeout(GRACE, &mut inspection).await else {
            let answer = self.file(setup, proposal, First::BeingInspected).await?;
            if let Ok(Answer { proposal, duplicate: None }) = &answer
                && !proposal.stage().is_final()
            {
                let (store, proposal) = (self.store.clone(), proposal.clone());
                self.tasks.spawn(async move {
                    store.record_inspection(proposal, inspection.await).await
                });
            }
            return Ok(answer);
        };
        proposal.inspected(facts, self.store.now())?;
        let first = match proposal.stage() {
            Stage::Inspected { facts, .. } => {
                First::Decision(self.plan(&setup, action, &proposal, Some(facts)).await)
            }
            _ => First::AsItStands,
        };
        self.file(setup, proposal, first).await
    }

    /// Judges a proposal that needs no read for that. Any other gets its `read` grant.
    async fn prepare(
        &self,
        setup: &Setup,
        action: &PinnedAction,
        proposal: &mut Proposal,
    ) -> Result<Option<Judgement>> {
        let (now, keys) = (self.store.now(), self.store.keys());
        let expires = now + setup.timing.planning.0;
        if action.handler.is_read() {
            let judged = self.judge(setup, proposal.intent().clone(), proposal.docket()).await;
            if judged.ruling.verdict != Verdict::Allow
                || matches!(judged.advice, Advice::Objected(_))
            {
                return Ok(Some(Ok(judged)));
            }
            proposal.open_round(judged.intent, judged.ruling.rules);
            proposal.grant(mint(proposal, Scope::Read, expires, &keys)?, now)?;
        } else if let Err(stop) = setup.writing.check() {
            return Ok(Some(Err(stop)));
        } else if action.handler.schema().facts.is_none() {
            return Ok(Some(self.plan(setup, action, proposal, None).await));
        } else {
            proposal.ask_for_facts(mint(proposal, Scope::Read, expires, &keys)?, now)?;
        }
        Ok(None)
    }

    /// Stores a new proposal, unless an earlier one answers for it or its agent is past a cap.
    async fn file(
        self: &Arc<Self>,
        setup: Arc<Setup>,
        mut proposal: Proposal,
        first: First,
    ) -> Result<Result<Answer, Refusal>> {
        let (gate, kind) = (self.clone(), proposal.docket().kind);
        let filed = self.store.write_for(kind, move |tx| {
            if let Some(answer) = answer_with_earlier(tx, &proposal)? {
                return Ok(answer);
            }
            let max = setup.caps.runs_per_agent;
            let is_capped = kind != Kind::Halt && !proposal.stage().is_final();
            if is_capped && tx.runs_of(&proposal.intent().agent.name, kind)? >= max {
                return Ok(Err(too_many_runs(max)));
            }
            let is_claimed = matches!(first, First::BeingInspected);
            match first {
                First::Decision(judgement) => gate.decide(tx, &mut proposal, judgement, &setup)?,
                _ if kind == Kind::Read || proposal.stage().is_final() => {}
                // It may wait long for an executor, and must not run on resume.
                _ => {
                    if let Some(paused) = tx.pause_refusal(proposal.intent())? {
                        proposal.deny(Role::Gate, paused, tx.now())?;
                    }
                }
            }
            if let Stage::Denied(denial) = proposal.stage()
                && denial.cause.code == TOO_MANY_PENDING
            {
                return Ok(Err(Refusal::new(Cause::Busy, TOO_MANY_PENDING, &denial.cause)));
            }
            gate.save(tx, &mut proposal)?;
            if let Some(executor) = gate.executor.as_ref().filter(|_| is_claimed) {
                tx.claim_inspection(proposal.id(), executor.node(), setup.timing.lease.0)?;
            }
            Ok(Ok(Answer { proposal, duplicate: None }))
        });
        filed.await
    }
}

/// Looks for the proposal that this request repeats, and records the repeat.
fn answer_with_earlier(tx: &mut Tx, new: &Proposal) -> Result<Option<Result<Answer, Refusal>>> {
    let docket = new.docket();
    let earlier = match (&docket.request.idempotency_key, docket.kind) {
        (Some(key), _) => tx.find_by_key(&new.intent().agent.name, key)?,
        (None, Kind::Read | Kind::Halt) => None,
        (None, _) => tx.find_duplicate(new)?,
    };
    let Some(earlier) = earlier else { return Ok(None) };
    if earlier.docket().fingerprint != docket.fingerprint {
        let message = format!(
            "This `idempotency_key` belongs to the proposal {}, which has another action or other params. \
             Use a new key for a new proposal.",
            earlier.id()
        );
        return Ok(Some(Err(Refusal::new(Cause::Conflict, "idempotency-key-reused", message))));
    }
    let mut entry = earlier.entry(Role::Gate, Event::Duplicate);
    entry.subject.actor.clone_from(&docket.request.actor);
    let entry = entry.with("reason", &docket.request.reason).with("source", &docket.request.source);
    Ok(Some(Ok(Answer { duplicate: Some(tx.audit(&entry)?), proposal: earlier })))
}

fn too_many_runs(max: u32) -> Refusal {
    let message = format!(
        "You have {max} unfinished runs, which is your cap (`runs_per_agent`). \
         Nothing was taken; propose it again when some have ended."
    );
    Refusal::new(Cause::Busy, "too-many-runs", message)
}
