//! Asks a policy what it would decide: for test cases, for one proposal, or for the stored history.

mod decision;
mod explain;
mod hypothetical;
mod replay;
mod test;

use std::{collections::BTreeMap, fs, path::Path, sync::Arc};

use miette::Result;
use writgate_config::{Config, packaged_schema, policy_files};
use writgate_core::{action::ActionSpec, intent::IntentContent, names::ActionName};
use writgate_policy::{Policies, PolicyFile};
use writgate_problem::{CommandCode, FileResult, Problem, Warn};
use writgate_sandbox::Package;

pub use self::{
    decision::Decision,
    explain::Explained,
    hypothetical::Hypothetical,
    replay::{Change, Replay, Selection, Totals},
    test::{TEST_SUFFIX, Tested},
};

const NEEDS_READ: &str =
    "it was blocked before its target was read, and the answer now depends on that read";

/// The config, its pinned actions, and the policy to ask. No handler is compiled yet.
pub struct Project<'a> {
    config: &'a Config,
    actions: Pinned,
    pub policies: Policies,
}

type Pinned = BTreeMap<ActionName, (ActionSpec, Arc<Package>)>;

impl<'a> Project<'a> {
    /// `rules` is a folder or a file to take in place of the project's policies.
    pub fn load(config: &'a Config, rules: Option<&Path>, warn: Warn) -> Result<Self> {
        Self::with(config, config.packages()?, rules, warn)
    }

    pub(crate) fn with(
        config: &'a Config,
        pinned: Vec<(ActionSpec, Arc<Package>)>,
        rules: Option<&Path>,
        warn: Warn,
    ) -> Result<Self> {
        let actions = pinned.into_iter().map(|action| (action.0.name.clone(), action)).collect();
        Ok(Self { config, policies: load_policies(config, &actions, rules, warn)?, actions })
    }

    /// A stored intent as today's rules can read it, or why they cannot.
    fn as_of_today(&self, stored: &IntentContent) -> Result<IntentContent, &'static str> {
        let (spec, package) =
            self.actions.get(&stored.action).ok_or("its action is no longer pinned")?;
        if spec.connection != stored.connection {
            return Err("its action has another connection now");
        }
        if spec.binding.handler != stored.binding.handler {
            let schema = &package.schema;
            let facts_fit = match (&schema.facts, &stored.facts) {
                _ if package.is_read() => stored.plan.is_none(),
                (Some(record), Some(facts)) => {
                    record.check_facts(facts.clone(), &spec.settings).is_ok()
                }
                (Some(_), None) => stored.plan.is_none(),
                (record, _) => record.is_none() && stored.plan.is_some(),
            };
            if !facts_fit
                || schema.params.check_facts(stored.params.clone(), &spec.settings).is_err()
            {
                return Err("its params or facts do not fit the handler that is pinned now");
            }
        }
        let mut intent = stored.clone();
        // A new rule may read an attribute that the agent was given only later.
        if let Some(today) = self.config.tables.agents.get(&stored.agent.name) {
            for (name, value) in &today.attributes {
                intent.agent.attributes.entry(name.clone()).or_insert_with(|| value.clone());
            }
        }
        Ok(intent)
    }
}

fn single(path: &Path) -> Result<PolicyFile, Problem> {
    let text = fs::read_to_string(path).or_cannot("read", path)?;
    Ok(PolicyFile { name: path.display().to_string(), text })
}

/// Checks the rules as `serve` checks them.
fn load_policies(
    config: &Config,
    actions: &Pinned,
    given: Option<&Path>,
    warn: Warn,
) -> Result<Policies> {
    let path = given.unwrap_or(&config.paths.policies);
    let files = if path.is_file() { vec![single(path)?] } else { policy_files(path)? };
    if given.is_some() && files.is_empty() {
        let message = format!("{} holds no *.cedar file", path.display());
        Err(Problem::bad_input(CommandCode::NoPolicy, message))?;
    }
    let schemas: Vec<_> =
        actions.values().map(|(spec, package)| packaged_schema(spec, package)).collect();
    let policies = Policies::load(&files, &schemas, &config.principals()?)?;
    policies.warnings().iter().cloned().for_each(warn);
    Ok(policies)
}
