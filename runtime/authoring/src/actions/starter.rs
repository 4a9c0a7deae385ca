//! The first rule for a new action: it may be proposed, and a person decides every time.
//!
//! Names need no escaping here, since they have only letters, digits and `.-_@`.

use std::collections::BTreeSet;

use writgate_config::Config;
use writgate_policy::Policies;

use super::NewAction;

/// An escalation widens nothing, so it comes with a `permit`. That is for every agent only where no
/// agent is meant and no rule says yet who may propose the action.
pub(super) fn rule(config: &Config, new: &NewAction, policies: Option<&Policies>) -> String {
    let (action, all) = (&new.name, &config.tables.agents);
    let mut taken: BTreeSet<String> =
        policies.iter().flat_map(|it| it.rule_ids()).map(Into::into).collect();
    let mut id = |ending: &str| {
        let first = format!("{action}-{ending}");
        let later = (2..).map(|count| format!("{first}-{count}"));
        let mut ids = std::iter::once(first.clone()).chain(later);
        ids.find(|id| taken.insert(id.clone())).unwrap_or_default()
    };
    let rest = format!(r#"action == Action::"{action}", resource"#);
    let agents: BTreeSet<_> = match all.len() {
        1 if new.agents.is_empty() => all.keys().collect(),
        _ => new.agents.iter().collect(),
    };
    let is_covered = policies.is_some_and(|it| !it.permits_of(action, &new.connection).is_empty());

    let mut text = String::new();
    for agent in &agents {
        let id = id(&format!("for-{agent}"));
        text += &format!("@id(\"{id}\")\npermit (principal == Agent::\"{agent}\", {rest});\n\n");
    }
    if agents.is_empty() && !is_covered {
        text += "// For one agent only, write `principal == Agent::\"NAME\"`.\n";
        text += &format!("@id(\"{}\")\npermit (principal, {rest});\n\n", id("for-every-agent"));
    }
    let id = id("needs-a-person");
    text + &format!(
        "@id(\"{id}\") @escalate(\"A person decides each {action}\")\nforbid (principal, {rest});\n"
    )
}
