//! Everything that a rule may name, and the Cedar schema generated from it.

use std::collections::{BTreeMap, BTreeSet};

use cedar_policy_core::validator::ValidatorSchema;
use serde_json::{Map, Value as Json, json};
use writgate_core::value::ValueKind;
use writgate_schema::{Field, Record, Shape};

use crate::{
    ActionSchema, PolicyErrors, Principals, context,
    rule::{Scope, action_groups, connection_of},
    values::{self, KEYS, VALUES},
};

pub(crate) const AGENT: &str = "Agent";
pub(crate) const ACTION: &str = "Action";
pub(crate) const TARGET: &str = "Target";

pub(crate) struct Vocabulary<'a> {
    actions: BTreeMap<&'a str, Action<'a>>,
    /// The members of each group such as `home.*`.
    groups: BTreeMap<String, Vec<&'a str>>,
    /// Each distinct context once: many actions share a handler.
    contexts: Vec<Shape>,
    pub(crate) agents: BTreeSet<&'a str>,
    pub(crate) principals: &'a Principals,
}

#[derive(Clone)]
pub(crate) struct Action<'a> {
    pub(crate) name: &'a str,
    pub(crate) connection: &'a str,
    pub(crate) is_read: bool,
    /// Equal for two actions exactly when their contexts are.
    pub(crate) context: usize,
}

impl<'a> Vocabulary<'a> {
    pub(crate) fn new(pinned: &[ActionSchema<'a>], principals: &'a Principals) -> Self {
        let mut actions = BTreeMap::new();
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let mut contexts = Vec::new();
        for action in pinned {
            let name: &str = action.name;
            let shape = context::shape_of(action);
            let context = contexts.iter().position(|known| *known == shape).unwrap_or_else(|| {
                contexts.push(shape);
                contexts.len() - 1
            });
            action_groups(name).for_each(|group| groups.entry(group).or_default().push(name));
            let (connection, is_read) = (action.connection, action.is_read);
            actions.insert(name, Action { name, connection, is_read, context });
        }
        let agents = principals.names.iter().map(|name| &**name).collect();
        Self { actions, groups, contexts, agents, principals }
    }

    /// What a rule about the items of a list may name. `item_of` gives an item's shape in a context.
    pub(crate) fn with_item(&self, item_of: impl Fn(&Shape) -> Option<Shape>) -> Self {
        let contexts = self.contexts.iter().map(|context| match (context, item_of(context)) {
            (Shape::Record(record), Some(item)) => {
                let fields = record.fields.iter().cloned();
                Record { fields: fields.chain([Field::plain(context::ITEM, item)]).collect() }
            }
            // Such a rule covers no action that lacks the list.
            _ => Record::default(),
        });
        Self {
            actions: self.actions.clone(),
            groups: self.groups.clone(),
            contexts: contexts.map(Shape::Record).collect(),
            agents: self.agents.clone(),
            principals: self.principals,
        }
    }

    pub(crate) fn actions(&self) -> impl Iterator<Item = &Action<'a>> {
        self.actions.values()
    }

    pub(crate) fn has_action(&self, name: &str) -> bool {
        self.actions.contains_key(name)
    }

    pub(crate) fn has_group(&self, name: &str) -> bool {
        self.groups.contains_key(name)
    }

    pub(crate) fn groups(&self) -> impl Iterator<Item = &str> {
        self.groups.keys().map(String::as_str)
    }

    /// The action `name`, or the members of the group `name`.
    pub(crate) fn members(&self, name: &str) -> impl Iterator<Item = &Action<'a>> {
        let grouped = self.groups.get(name).into_iter().flatten();
        self.actions.get(name).into_iter().chain(grouped.filter_map(|name| self.actions.get(name)))
    }

    /// The actions for which a rule with this scope can match.
    pub(crate) fn covered_by(&self, scope: &Scope) -> Vec<&Action<'a>> {
        let mut covered: Vec<_> = match &scope.actions {
            Some(names) => names.iter().flat_map(|name| self.members(name)).collect(),
            None => self.actions().collect(),
        };
        if let Some(target) = &scope.target {
            let connection = connection_of(target);
            covered.retain(|action| action.connection == connection);
            // A read's only target is its connection; a write's targets all lie under it.
            if target != connection {
                covered.retain(|action| !action.is_read);
            } else if scope.exact_target {
                covered.retain(|action| action.is_read);
            }
        }
        covered
    }

    pub(crate) fn contexts_of(&self, actions: &[&Action<'_>]) -> Vec<&Shape> {
        let distinct: BTreeSet<_> = actions.iter().map(|action| action.context).collect();
        distinct.into_iter().filter_map(|context| self.contexts.get(context)).collect()
    }

    pub(crate) fn cedar_schema(&self) -> Result<ValidatorSchema, PolicyErrors> {
        let mut entity_types = Map::new();
        let contexts = self.contexts.iter().enumerate().map(|(number, shape)| {
            let mut context = cedar_type(shape, &mut entity_types);
            context["attributes"][context::NOW] =
                json!({ "type": "Extension", "name": "datetime" });
            (format!("Context{number}"), context)
        });
        let contexts: Map<_, _> = contexts.collect();
        let actions = self.actions().map(|action| {
            let groups: Vec<_> = action_groups(action.name).map(|id| json!({ "id": id })).collect();
            let applies_to = json!({
                "principalTypes": [AGENT],
                "resourceTypes": [TARGET],
                "context": { "type": format!("Context{}", action.context) },
            });
            (action.name.to_owned(), json!({ "memberOf": groups, "appliesTo": applies_to }))
        });
        let groups = self.groups.keys().map(|group| (group.clone(), json!({})));
        let attributes = self.principals.attributes.iter().map(|(name, attribute)| {
            (name.as_str(), attribute_type(attribute.kind), attribute.required)
        });
        let target = ["connection", "id"].map(|name| (name, json!({ "type": "String" }), true));
        entity_types.insert(AGENT.into(), json!({ "shape": record_type(attributes) }));
        let target = json!({ "memberOfTypes": [TARGET], "shape": record_type(target) });
        entity_types.insert(TARGET.into(), target);
        let schema = json!({ "": {
            "commonTypes": contexts,
            "entityTypes": entity_types,
            "actions": actions.chain(groups).collect::<Map<_, _>>(),
        }});
        ValidatorSchema::from_json_value(
            schema,
            cedar_policy_core::extensions::Extensions::all_available(),
        )
        .map_err(|error| {
            PolicyErrors::without_place(format!("Cedar refuses the pinned actions' types: {error}"))
        })
    }
}

/// Adds the entity type of each map to `entity_types`.
fn cedar_type(shape: &Shape, entity_types: &mut Map<String, Json>) -> Json {
    let set = |element: &Json| json!({ "type": "Set", "element": element });
    let texts = || attribute_type(ValueKind::Texts);
    match shape {
        Shape::List { item, .. } => set(&cedar_type(item, entity_types)),
        Shape::Clears(_) => texts(),
        Shape::Map(map) => {
            let (name, value) = (values::map_type(map), cedar_type(&map.value, entity_types));
            let shape = record_type([(KEYS, texts(), true), (VALUES, set(&value), true)]);
            entity_types.insert(name.clone(), json!({ "shape": shape, "tags": value }));
            json!({ "type": "Entity", "name": name })
        }
        Shape::Record(record) => {
            record_type(record.fields.iter().map(|field| {
                (&*field.name, cedar_type(&field.shape, entity_types), !field.optional)
            }))
        }
        Shape::Flag
        | Shape::Integer { .. }
        | Shape::Decimal(_)
        | Shape::Text(_)
        | Shape::Enum(_) => match values::scalar_type(shape) {
            Some(name) if values::is_extension(name) => {
                json!({ "type": "Extension", "name": name })
            }
            name => json!({ "type": name }),
        },
    }
}

fn attribute_type(kind: ValueKind) -> Json {
    match kind {
        ValueKind::Flag => json!({ "type": "Boolean" }),
        ValueKind::Integer => json!({ "type": "Long" }),
        ValueKind::Text => json!({ "type": "String" }),
        ValueKind::Texts => json!({ "type": "Set", "element": { "type": "String" } }),
    }
}

fn record_type<'a>(members: impl IntoIterator<Item = (&'a str, Json, bool)>) -> Json {
    let attributes = members.into_iter().map(|(name, mut member, required)| {
        member["required"] = required.into();
        (name.to_owned(), member)
    });
    json!({ "type": "Record", "attributes": attributes.collect::<Map<_, _>>() })
}
