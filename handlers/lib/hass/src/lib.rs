//! What the Home Assistant handlers share: the entities that a room stands for, and their states.
//!
//! Invariant: a service call names only entity ids that the operator listed, of the service's own
//! domain. So `all`, an area, a scene or a guard cannot be expressed.

mod entity;
mod reach;

use std::collections::BTreeMap;

use writgate_sdk::prelude::*;

pub use self::{
    entity::{CoverFeature, Entity, MISSING, read},
    reach::Reach,
};

/// Each costs a read, and a step may make only so many.
const MAX_ENTITIES: usize = 64;

/// The entity ids that the operator listed for a room, sorted.
pub fn room(name: &str) -> Result<Vec<String>> {
    let mut rooms: BTreeMap<String, Vec<String>> = setting("rooms")?;
    let mut ids = rooms.remove(name).unwrap_or_default();
    ids.sort();
    ids.dedup();
    if ids.len() > MAX_ENTITIES {
        fail!("invalid-setting", "The room {name} lists more than {MAX_ENTITIES} entities");
    }
    Ok(ids)
}

/// The room's entities of one domain, or the one that `device` names, with or without its domain.
pub fn select(domain: &str, room_name: &str, device: Option<&str>) -> Result<Vec<String>> {
    let prefix = format!("{domain}.");
    let mut ids = room(room_name)?;
    ids.retain(|id| id.starts_with(&prefix));
    if ids.is_empty() {
        fail!("no-such-device", "The room {room_name} has no {domain}");
    }
    let Some(device) = device else { return Ok(ids) };
    let id = format!("{prefix}{}", device.strip_prefix(&prefix).unwrap_or(device));
    if !ids.contains(&id) {
        fail!("no-such-device", "The room {room_name} has no {id}; it has {}", ids.join(", "));
    }
    Ok(vec![id])
}

/// A plan whose targets are entity ids, so that locks, limits and halts meet across handlers.
/// The members of groups are targets too, so that no group leads round a rule or a protected name.
pub fn plan(mut summary: String, ids: &[String], members: &[String], assumed: &[String]) -> Plan {
    let count = |names: &[String]| match names.len() {
        ..=5 => names.join(", "),
        many => format!("{many} devices"),
    };
    if !members.is_empty() {
        summary += &format!(", which includes {}", count(members));
    }
    if !assumed.is_empty() {
        summary += &format!("; Home Assistant only assumes the state of {}", count(assumed));
    }
    ids.iter().chain(members).fold(Plan::new(summary), Plan::target)
}

pub fn call(domain: &str, service: &str, ids: &[String], mut data: Json) -> Request {
    data["entity_id"] = json!(ids);
    Request::post(&["api", "services", domain, service]).json(data)
}

/// The name under which one entity's value is observed: `position` where it is the only one that
/// the call names, and otherwise `cover.hall.position`.
pub fn value_name(value: &str, id: &str, named: &[String]) -> String {
    if named == [id] { value.to_owned() } else { format!("{id}.{value}") }
}

pub fn ids_where<'a>(
    entities: impl IntoIterator<Item = &'a Entity>,
    test: impl Fn(&Entity) -> bool,
) -> Vec<String> {
    entities.into_iter().filter(|entity| test(entity)).map(|entity| entity.id.clone()).collect()
}

/// For a fact that most houses have no use for, so that their pages and policy tests go without it.
pub fn if_any<T>(items: Vec<T>) -> Option<Vec<T>> {
    Some(items).filter(|items| !items.is_empty())
}

/// Adds what reverses the plan, or says why nothing does.
pub fn with_undo(plan: Plan, reversals: Result<Vec<Reversal>, &str>) -> Plan {
    match reversals {
        Ok(all) => all.iter().fold(plan, Plan::undo),
        Err(why) => plan.no_undo(why),
    }
}
