//! Finds the rules that permit an action, so that whoever adds or pins it can be told.

use serde::Serialize;

use crate::{
    Policies,
    rule::{Effect, Scope, action_groups, connection_of},
};

/// A `permit` whose scope covers an action. Its conditions may still hold for no proposal.
#[derive(Debug, Serialize)]
pub struct Permit {
    pub id: String,
    pub file: String,
    pub line: usize,
    /// It covers the action by its name, and not as one of a group or of all.
    pub names_it: bool,
}

impl Policies {
    pub fn permits_of(&self, action: &str, connection: &str) -> Vec<Permit> {
        let permits = self.rules.iter().filter(|rule| matches!(rule.effect, Effect::Permit));
        let covering = permits.filter_map(|rule| {
            let Scope { actions, target, .. } = &rule.scope;
            let lists = |wanted: &str| actions.iter().flatten().any(|name| name == wanted);
            let is_unnamed = actions.is_none() || action_groups(action).any(|group| lists(&group));
            let covers = (is_unnamed || lists(action))
                && target.as_deref().is_none_or(|target| connection_of(target) == connection);
            let (file, line) = rule.place.rsplit_once(':').unwrap_or((&rule.place, ""));
            let line = line.parse().unwrap_or_default();
            covers.then(|| Permit {
                id: rule.id.clone(),
                file: file.into(),
                line,
                names_it: !is_unnamed,
            })
        });
        covering.collect()
    }
}
