//! Finds the rules that permit an action without naming it, so that whoever pins it can be warned.

use crate::{
    Policies,
    rule::{Effect, Scope, action_groups, connection_of},
};

impl Policies {
    /// The `permit`s whose scope covers the action as one of a group, or of all.
    pub fn unnamed_permits(&self, action: &str, connection: &str) -> Vec<&str> {
        let covers = |Scope { actions, target, .. }: &Scope| {
            let is_named = |group| actions.iter().flatten().any(|name| *name == group);
            (actions.is_none() || action_groups(action).any(is_named))
                && target.as_deref().is_none_or(|target| connection_of(target) == connection)
        };
        let permits = self.rules.iter().filter(|rule| matches!(rule.effect, Effect::Permit));
        permits.filter(|rule| covers(&rule.scope)).map(|rule| rule.id.as_str()).collect()
    }
}
