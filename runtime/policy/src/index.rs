//! Finds the rules whose scope covers a request, in a time that does not grow with the other rules.
//!
//! Invariant: a rule is left out only where its scope is false. Cedar tests the scope first, so
//! such a rule could neither match nor fail.

use std::collections::HashMap;

use crate::{
    rule::{Effect, Rule, target_ancestors},
    vocabulary::Vocabulary,
};

#[derive(Debug, Default)]
pub(crate) struct Index {
    /// Rules' positions, by action, then agent, then target.
    rules: ByName<ByName<ByName<Vec<usize>>>>,
    /// Whether some `permit`'s scope covers them, by action, then agent.
    permits: ByName<ByName<bool>>,
}

impl Index {
    pub(crate) fn new(rules: &[Rule], vocabulary: &Vocabulary<'_>) -> Self {
        let mut index = Self::default();
        for (position, rule) in rules.iter().enumerate() {
            let (agent, target) = (rule.scope.agent.as_deref(), rule.scope.target.as_deref());
            let actions = match (&rule.scope.actions, target) {
                (None, None) => vec![None],
                _ => (vocabulary.covered_by(&rule.scope).iter())
                    .map(|action| Some(action.name))
                    .collect(),
            };
            for action in actions {
                index.rules.entry(action).entry(agent).entry(target).push(position);
                *index.permits.entry(action).entry(agent) |= matches!(rule.effect, Effect::Permit);
            }
        }
        index
    }

    /// Positions in ascending order, each once.
    pub(crate) fn covering(&self, action: &str, agent: &str, target: &str) -> Vec<usize> {
        let mut found = Vec::new();
        for by_target in self.rules.covering(action).flat_map(|by_agent| by_agent.covering(agent)) {
            found.extend(by_target.covering(target).flatten());
            let above = target_ancestors(target).filter_map(|name| by_target.named.get(name));
            found.extend(above.flatten());
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// Like `covering`, for a request whose target is not known yet.
    pub(crate) fn covering_any_target(&self, action: &str, agent: &str) -> Vec<usize> {
        let by_target = self.rules.covering(action).flat_map(|by_agent| by_agent.covering(agent));
        let lists = by_target.flat_map(|keyed| keyed.named.values().chain([&keyed.any]));
        let mut found: Vec<_> = lists.flatten().copied().collect();
        found.sort_unstable();
        found.dedup();
        found
    }

    pub(crate) fn has_permit(&self, action: &str, agent: &str) -> bool {
        (self.permits.covering(action))
            .flat_map(|by_agent| by_agent.covering(agent))
            .any(|permitted| *permitted)
    }
}

/// One value for each name, and one for the rules that cover any name.
#[derive(Debug, Default)]
struct ByName<T> {
    named: HashMap<String, T>,
    any: T,
}

impl<T: Default> ByName<T> {
    fn entry(&mut self, name: Option<&str>) -> &mut T {
        match name {
            Some(name) => self.named.entry(name.into()).or_default(),
            None => &mut self.any,
        }
    }

    fn covering(&self, name: &str) -> impl Iterator<Item = &T> + use<'_, T> {
        self.named.get(name).into_iter().chain([&self.any])
    }
}
