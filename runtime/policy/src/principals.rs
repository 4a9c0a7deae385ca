//! The agents, attributes and groups that rules may name.

use std::collections::{BTreeMap, BTreeSet};

use writgate_core::{identity::Agent, names::AgentName, text::visible, value::ValueKind};

#[derive(Clone, Debug, Default)]
pub struct Principals {
    pub names: Vec<AgentName>,
    pub attributes: BTreeMap<String, AttributeType>,
    /// The people's groups. `None` where not all are known, as when a login provider supplies them.
    pub groups: Option<BTreeSet<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AttributeType {
    pub kind: ValueKind,
    /// Every agent has it, so a rule may read it without `has`.
    pub required: bool,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the attribute `{}` is {kind} for agent `{agent}`, but {earlier_kind} for agent \
     `{earlier_agent}`; rules need one type, so give it the same for every agent",
    visible(.attribute)
)]
pub struct AttributeConflict {
    pub attribute: String,
    pub agent: AgentName,
    kind: ValueKind,
    earlier_agent: AgentName,
    earlier_kind: ValueKind,
}

impl Principals {
    /// Takes names and attribute types from the agents themselves, and leaves `groups` unknown.
    pub fn of<'a>(agents: impl IntoIterator<Item = &'a Agent>) -> Result<Self, AttributeConflict> {
        let mut names = Vec::new();
        let mut seen: BTreeMap<&String, (ValueKind, &AgentName, usize)> = BTreeMap::new();
        for agent in agents {
            names.push(agent.name.clone());
            for (attribute, value) in &agent.attributes {
                let Some(kind) = value.kind() else { continue };
                let (earlier_kind, earlier_agent, holders) =
                    seen.entry(attribute).or_insert((kind, &agent.name, 0));
                if kind != *earlier_kind {
                    return Err(AttributeConflict {
                        attribute: attribute.clone(),
                        agent: agent.name.clone(),
                        kind,
                        earlier_agent: earlier_agent.clone(),
                        earlier_kind: *earlier_kind,
                    });
                }
                *holders += 1;
            }
        }
        let attributes = seen
            .into_iter()
            .map(|(name, (kind, _, holders))| {
                (name.clone(), AttributeType { kind, required: holders == names.len() })
            })
            .collect();
        Ok(Self { names, attributes, groups: None })
    }
}
