//! The schemas of actions' params, with all else that a model must know in their descriptions.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use writgate_api::agents::{Action, ActionKind};

/// One schema a handler, so that the list grows with the kinds of action more than with their number.
pub(super) fn of(actions: &[Action]) -> Vec<Value> {
    let mut groups: Vec<Vec<&Action>> = Vec::new();
    for action in actions {
        let is_alike =
            |other: &Action| (other.handler, other.kind) == (action.handler, action.kind);
        match groups.iter_mut().find(|group| is_alike(group[0])) {
            Some(group) => group.push(action),
            None => groups.push(vec![action]),
        }
    }
    groups.iter().map(|group| variant(group)).collect()
}

fn variant(actions: &[&Action]) -> Value {
    let mut choices = vec![Vec::new(); actions.len()];
    let schemas: Vec<_> = actions.iter().map(|action| &action.params).collect();
    let mut schema = shared_schema(&schemas, "", &mut choices);

    let mut notes: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (action, choices) in actions.iter().zip(choices) {
        let limits = action.limits.iter().map(|limit| format!("Limit: {}.", limit.description));
        let settings =
            action.settings.iter().map(|(name, value)| format!("The {name} is {value}."));
        for note in choices.into_iter().chain(settings).chain(limits) {
            notes.entry(note).or_default().push(action.name);
        }
    }
    let names: Vec<_> = actions.iter().map(|action| action.name).collect();
    let kind = match actions[0].kind {
        ActionKind::Read => " It only reads; the answer is in `observed`.",
        ActionKind::Set => "",
        ActionKind::Once => " Each one has an effect of its own, so never repeat one to be sure.",
        ActionKind::Halt => " It is a halt: never limited or queued.",
    };
    let mut description = format!(
        "The params of {}: {}.{kind}",
        names.join(", "),
        actions[0].description.trim_end_matches('.')
    );
    for (note, holders) in notes {
        description += &match holders == names {
            true => format!("\n{note}"),
            false => format!("\nFor {}: {note}", holders.join(", ")),
        };
    }
    schema["description"] = description.into();
    schema
}

/// What one handler's schemas share. They differ only in a text's choices or a number's maximum,
/// which go to `choices`.
fn shared_schema(schemas: &[&Value], path: &str, choices: &mut [Vec<String>]) -> Value {
    let mut shared = schemas[0].clone();
    if schemas.iter().all(|schema| **schema == shared) {
        return shared;
    }
    if let Some(properties) = shared.get_mut("properties").and_then(Value::as_object_mut) {
        for (name, property) in properties {
            let inner: Vec<_> = schemas.iter().map(|schema| &schema["properties"][name]).collect();
            let path = format!("{path}.{name}");
            *property = shared_schema(&inner, path.trim_start_matches('.'), choices);
        }
    } else if let Some(items) = shared.get_mut("items") {
        let inner: Vec<_> = schemas.iter().map(|schema| &schema["items"]).collect();
        *items = shared_schema(&inner, &format!("{path}[]"), choices);
    } else if let Some(values) = shared.get_mut("additionalProperties") {
        let inner: Vec<_> = schemas.iter().map(|schema| &schema["additionalProperties"]).collect();
        *values = shared_schema(&inner, &format!("{path}.*"), choices);
    } else if let Some(maximum) = shared.get_mut("maximum") {
        for (schema, choices) in schemas.iter().zip(choices) {
            choices.push(format!("`{path}` is at most {}.", schema["maximum"]));
        }
        *maximum = schemas.iter().filter_map(|schema| schema["maximum"].as_i64()).max().into();
    } else {
        for (schema, choices) in schemas.iter().zip(choices) {
            choices.push(match schema.get("enum") {
                Some(allowed) => format!("`{path}` is one of {allowed}."),
                None => format!("`{path}` has no choices."),
            });
        }
        let with_choices = schemas.iter().find(|schema| schema.get("enum").is_some());
        let own =
            with_choices.and_then(|schema| schema["description"].as_str()).unwrap_or_default();
        let description = format!("{own} Its choices are listed by action.");
        shared = json!({ "type": "string", "description": description.trim_start() });
    }
    shared
}
