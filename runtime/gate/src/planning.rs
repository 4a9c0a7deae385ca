//! Has the handler plan a proposal, and policy judge the intent. Neither touches the store.

use std::sync::Arc;

use writgate_core::{
    code::Code,
    intent::{Intent, IntentContent},
    keys::Role,
    names::{AgentName, ProposalId},
    proposal::{Proposal, RequestRecord, Stage},
    ruling::Ruling,
    text::excerpt,
    value::{Failure, Fields},
};
use writgate_metrics::Phase;
use writgate_sandbox::PinnedAction;
use writgate_store::{Queue, Result, StoreError, Submitter};

use crate::{Gate, Setup, advisor::Advice, decision::planning_timed_out, submission::QUOTED_CHARS};

pub(crate) struct Judged {
    pub intent: Intent,
    /// Policy's alone.
    pub ruling: Ruling,
    pub advice: Advice,
}

/// Why a proposal never got as far as policy.
pub(crate) enum Unjudged {
    /// For a cause that says nothing of what its target showed.
    Stopped(Failure),
    /// The handler would not plan it, in words that may quote the facts.
    Refused(Failure),
}

pub(crate) type Judgement = Result<Judged, Unjudged>;

impl Gate {
    /// Empty where the handler cannot tell them without a read.
    pub(crate) async fn name_targets(
        &self,
        setup: &Setup,
        action: &PinnedAction,
        agent: &AgentName,
        params: &Fields,
    ) -> Result<Vec<String>, Failure> {
        let named =
            tokio::time::timeout(setup.timing.planning.0, action.targets(Some(agent), params))
                .await;
        named.map_err(|_| planning_timed_out())?
    }

    pub(crate) async fn plan(
        &self,
        setup: &Setup,
        action: &PinnedAction,
        proposal: &Proposal,
        facts: Option<&Fields>,
    ) -> Judgement {
        let asked = proposal.intent();
        let timer = writgate_metrics::time(Phase::Plan);
        // A guest's own limit does not count the time that it waits for its turn.
        let plan = action.plan(asked, &asked.params, facts);
        let plan = tokio::time::timeout(setup.timing.planning.0, plan).await;
        let plan = plan.map_err(|_| Unjudged::Stopped(planning_timed_out()))?;
        let plan = plan.map_err(Unjudged::Refused)?;
        drop(timer);
        let content = asked.planned(facts.cloned(), plan).map_err(Unjudged::Refused)?;
        let intent = Intent::seal(content).map_err(|error| {
            Unjudged::Refused(Failure::new(Code::InvalidPlan, error.to_string()))
        })?;
        Ok(self.judge(setup, intent, proposal.record()).await)
    }

    pub(crate) async fn judge(
        &self,
        setup: &Setup,
        intent: Intent,
        record: &RequestRecord,
    ) -> Judged {
        let timer = writgate_metrics::time(Phase::Policy);
        let ruling = setup.policies.decide(&intent, self.store.now());
        drop(timer);
        let advisor = setup.advisor_for(&intent, record.kind, &ruling);
        let advice = match advisor.filter(|_| check_target(record, &intent).is_ok()) {
            Some(advisor) => {
                let _connection = self.begin_advice(&intent.agent.name).await;
                Box::pin(advisor.review(&intent, &record.request)).await
            }
            None => Advice::NotAsked,
        };
        Judged { intent, ruling, advice }
    }

    /// Begins to plan the stored proposals whose facts have come.
    pub(crate) async fn plan_inspected(self: &Arc<Self>) -> Result<()> {
        let setup = self.setup();
        for appointment in self.store.read(|view| view.unclaimed(Queue::Inspected)).await? {
            // Another gate may still have the config that it was admitted under.
            let action = setup.actions.get(&appointment.action);
            let is_ours = action.is_some_and(|action| appointment.is_bound_to(&action.spec));
            let id = appointment.id;
            if is_ours && self.planning.lock().insert(id) {
                let (gate, setup) = (self.clone(), setup.clone());
                self.tasks.spawn(async move {
                    if let Err(error) = gate.plan_stored(setup, id).await {
                        tracing::error!(proposal_id = %id, %error, "a proposal cannot be planned");
                    }
                    gate.planning.lock().remove(&id);
                });
            }
        }
        Ok(())
    }

    async fn plan_stored(self: &Arc<Self>, setup: Arc<Setup>, id: ProposalId) -> Result<()> {
        let mut proposal = match self.store.read(move |view| view.load(id)).await {
            Ok(Some(proposal)) => proposal,
            Ok(None) | Err(StoreError::Untrusted { .. }) => {
                return self.store.write(move |tx| tx.load_to_act(id, Role::Gate).map(drop)).await;
            }
            Err(error) => return Err(error),
        };
        // Whatever is misplaced is put right when it is overdue.
        let Stage::Inspected { facts, .. } = proposal.stage() else { return Ok(()) };
        let Some(action) = setup.action_of(proposal.intent()) else { return Ok(()) };
        let judgement = match setup.check_unchanged(proposal.intent()) {
            Ok(()) => self.plan(&setup, action, &proposal, Some(facts)).await,
            Err(changed) => Err(Unjudged::Stopped(changed)),
        };
        let gate = self.clone();
        let decided = self.store.write_for(Submitter::from(&proposal), move |tx| {
            // Gates do not claim this work: it has no effect until one of them saves it.
            if tx.is_current(&proposal)? {
                gate.decide(tx, &mut proposal, judgement, &setup)?;
                gate.save(tx, &mut proposal)?;
            }
            Ok(())
        });
        decided.await
    }
}

/// An agent cannot know how a handler spells its targets, so any whole part of one will do.
pub(crate) fn check_target(record: &RequestRecord, intent: &IntentContent) -> Result<(), Failure> {
    let Some(named) = record.request.target.as_ref().filter(|_| intent.plan.is_some()) else {
        return Ok(());
    };
    let targets = intent.targets();
    let part = format!("/{}/", named.trim().trim_end_matches('.').to_lowercase());
    if targets.iter().any(|target| format!("/{}/", target.to_lowercase()).contains(&part)) {
        return Ok(());
    }
    let message = format!(
        "You named the target `{}`, and these params lead to `{}`. Correct whichever is wrong.",
        excerpt(named, QUOTED_CHARS),
        targets.join("`, `")
    );
    Err(Failure::new(Code::TargetMismatch, message))
}
