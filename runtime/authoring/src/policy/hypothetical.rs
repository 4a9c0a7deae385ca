//! Makes the intent of a proposal that is only described, as in a test case.
//!
//! Params are typed and the pinned handler plans, so policy sees the normal forms and the targets
//! that it would see for a real proposal. Only the facts are taken on trust, since no target is read.

use std::{collections::BTreeMap, sync::Arc};

use writgate_core::{
    action::ActionSpec,
    digest::Digest,
    identity::Agent,
    intent::{INTENT_VERSION, IntentContent},
    names::{AgentName, ProposalId},
    text::did_you_mean,
    time::Timestamp,
    value::{Failure, Fields, NamedValues},
};
use writgate_problem::Problem;
use writgate_sandbox::{Handler, Package, PinnedAction, Sandbox};
use writgate_schema::{FieldError, Record};

use super::Project;

pub struct Hypothetical<'a> {
    pub agent: &'a AgentName,
    /// These override the agent's configured attributes of the same names.
    pub attributes: Option<&'a NamedValues>,
    pub action: &'a str,
    pub params: Fields,
    pub facts: Fields,
    pub at: Timestamp,
}

/// Why policy cannot be asked.
pub(super) enum NoIntent {
    /// In this part of the proposal: `agent`, `action`, `params` or `facts`.
    Mistake(&'static str, String),
    /// The handler does not plan it.
    Refused(Failure),
}

pub(super) struct Planner<'a> {
    project: &'a Project<'a>,
    sandbox: Sandbox,
    compiled: BTreeMap<Digest, Arc<Handler>>,
}

impl<'a> Planner<'a> {
    pub(super) fn new(project: &'a Project<'a>) -> Result<Self, Problem> {
        Ok(Self { project, sandbox: project.config.sandbox()?, compiled: BTreeMap::new() })
    }

    pub(super) async fn intent(&mut self, it: Hypothetical<'_>) -> Result<IntentContent, NoIntent> {
        let Project { config, actions, .. } = self.project;
        let agent = self.agent(it.agent, it.attributes)?;
        let Some((spec, package)) = actions.get(it.action) else {
            let hint = did_you_mean(it.action, actions.keys().map(|name| &**name))
                .unwrap_or_else(|| "`writgate check` lists those that are".into());
            let message = format!("no action `{}` is pinned; {hint}", it.action);
            return Err(NoIntent::Mistake("action", message));
        };
        let typed = |part, record: &Record, given: Fields| {
            let typed = record.type_params(&given.into(), &spec.settings, &config.tables.caps);
            typed.map_err(|errors| NoIntent::Mistake(part, describe(part, &errors)))
        };
        let params = typed("params", &package.schema.params, it.params)?;
        let facts = match package.schema.facts.as_ref().filter(|_| !package.is_read()) {
            Some(record) => Some(typed("facts", record, it.facts)?),
            None if it.facts.is_empty() => None,
            None => {
                let message = format!("`{}` is decided without facts; give none", spec.name);
                return Err(NoIntent::Mistake("facts", message));
            }
        };
        let proposal_id = ProposalId::first_at(it.at);
        let (named_targets, plan) = match package.is_read() {
            true => (Vec::new(), None),
            false => {
                let action = self.compile(spec, package)?;
                let named = action.targets(None, &params).await.map_err(NoIntent::Refused)?;
                let plan = action.plan(proposal_id, &params, facts.as_ref()).await;
                let plan = plan.map_err(NoIntent::Refused)?;
                plan.check_has_targets(&named).map_err(NoIntent::Refused)?;
                (named, Some(plan))
            }
        };
        Ok(IntentContent {
            version: INTENT_VERSION,
            proposal_id,
            batch: None,
            undoes: None,
            agent,
            action: spec.name.clone(),
            connection: spec.connection.clone(),
            binding: spec.binding,
            params,
            named_targets,
            facts,
            plan,
        })
    }

    /// An unknown name needs attributes, so that a misspelt one does not pass as "blocked".
    fn agent(&self, name: &AgentName, given: Option<&NamedValues>) -> Result<Agent, NoIntent> {
        let agents = &self.project.config.tables.agents;
        let configured = agents.get(name).map(|table| &table.attributes);
        if configured.or(given).is_none() {
            let hint = did_you_mean(name, agents.keys().map(|name| &**name))
                .unwrap_or_else(|| "`writgate agent list` shows them".into());
            return Err(NoIntent::Mistake("agent", format!("no agent is named `{name}`; {hint}")));
        }
        let attributes = configured.into_iter().chain(given).flat_map(Clone::clone).collect();
        Ok(Agent { name: name.clone(), attributes }.with_imagined_actor())
    }

    fn compile(&mut self, spec: &ActionSpec, package: &Package) -> Result<PinnedAction, NoIntent> {
        let handler = match self.compiled.get(&package.digest) {
            Some(handler) => handler.clone(),
            None => (self.sandbox.load(package))
                .map_err(|error| NoIntent::Mistake("action", error.to_string()))?,
        };
        self.compiled.insert(package.digest, handler.clone());
        Ok(PinnedAction { spec: spec.clone(), handler })
    }
}

fn describe(part: &str, errors: &[FieldError]) -> String {
    let lines: String = errors.iter().map(|error| format!("\n{error}")).collect();
    format!("the {part} do not fit the pinned handler:{lines}")
}
