//! What the Home Assistant handlers share: the entities that a room stands for, and their states.
//!
//! Invariant: a service call names only entity ids that the operator listed, of the service's own
//! domain. So `all`, an area, a scene or a guard cannot be expressed.

use std::collections::BTreeMap;

use serde::Deserialize;
use writgate_sdk::prelude::*;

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
pub fn plan(summary: String, ids: &[String]) -> Plan {
    ids.iter().fold(Plan::new(summary), Plan::target)
}

pub fn call(domain: &str, service: &str, ids: &[String], mut data: Json) -> Request {
    data["entity_id"] = json!(ids);
    Request::post(&["api", "services", domain, service]).json(data)
}

/// The name under which one entity's value is observed: `position`, or among several
/// `cover.hall.position`.
pub fn value_name(value: &str, id: &str, among: &[String]) -> String {
    if among.len() == 1 { value.to_owned() } else { format!("{id}.{value}") }
}

#[derive(Deserialize)]
pub struct Entity {
    #[serde(skip)]
    pub id: String,
    pub state: String,
    #[serde(default)]
    attributes: Json,
}

/// Bits of a cover's `supported_features`.
#[derive(Clone, Copy)]
pub enum CoverFeature {
    SetPosition = 4,
    Stop = 8,
}

/// The state of an entity that Home Assistant does not have.
const MISSING: &str = "missing";

pub fn read(id: &str) -> Result<Entity> {
    let found = Request::get(&["api", "states", id]).read()?.json_if_found()?;
    let (state, attributes) = match found {
        Some(Entity { state, attributes, .. }) => (state, attributes),
        None => (MISSING.to_owned(), Json::Null),
    };
    Ok(Entity { id: id.to_owned(), state, attributes })
}

pub fn read_all(ids: &[String]) -> Result<Vec<Entity>> {
    ids.iter().map(|id| read(id)).collect()
}

/// Fails for an entity that a call would not reach: Home Assistant answers 200 and skips it.
pub fn read_reachable(ids: &[String]) -> Result<Vec<Entity>> {
    let entities = read_all(ids)?;
    let remedy = if ids.len() > 1 { "; name one of the room's others as `device`" } else { "" };
    for Entity { id, state, .. } in &entities {
        match state.as_str() {
            MISSING => fail!("device-not-found", "Home Assistant has no entity {id}{remedy}"),
            "unavailable" => fail!("device-unavailable", "{id} is unavailable{remedy}"),
            _ => {}
        }
    }
    Ok(entities)
}

/// An entity that is out of touch may or may not have obeyed, so nothing can be concluded yet.
pub fn out_of_touch<'a>(entities: impl IntoIterator<Item = &'a Entity>) -> Option<Observation> {
    let is_silent = |entity: &&Entity| matches!(entity.state.as_str(), "unavailable" | "unknown");
    let silent = entities.into_iter().find(is_silent)?;
    Some(Observation::NotYet(format!("{} is {}", silent.id, silent.state)))
}

pub fn ids_where(entities: &[Entity], test: impl Fn(&Entity) -> bool) -> Vec<String> {
    entities.iter().filter(|entity| test(entity)).map(|entity| entity.id.clone()).collect()
}

impl Entity {
    pub fn text(&self, attribute: &str) -> Option<&str> {
        self.attributes[attribute].as_str()
    }

    /// In percent. Home Assistant keeps it in 255ths.
    pub fn brightness(&self) -> Option<u8> {
        Some(percent(self.attributes["brightness"].as_f64()? * 100.0 / 255.0))
    }

    pub fn is_dimmable(&self) -> bool {
        let modes = self.attributes["supported_color_modes"].as_array();
        modes.is_some_and(|modes| modes.iter().any(|mode| mode != "onoff" && mode != "unknown"))
    }

    /// A cover's, from 0 (closed) to 100. One that reports none is at an end while it rests.
    pub fn position(&self) -> Option<u8> {
        match (self.attributes["current_position"].as_f64(), self.state.as_str()) {
            _ if !self.id.starts_with("cover.") => None,
            (Some(position), _) => Some(percent(position)),
            (None, "closed") => Some(0),
            (None, "open") => Some(100),
            (None, _) => None,
        }
    }

    pub fn is_moving(&self) -> bool {
        matches!(self.state.as_str(), "opening" | "closing")
    }

    /// Only where it says so: an entity that lists no features may have any.
    pub fn lacks(&self, feature: CoverFeature) -> bool {
        let features = self.attributes["supported_features"].as_u64();
        features.is_some_and(|bits| bits & feature as u64 == 0)
    }
}

fn percent(value: f64) -> u8 {
    value.round().clamp(0.0, 100.0) as u8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_brightness_reads_back_as_the_percentage_that_was_set() {
        for set in 1..=100_u8 {
            let stored = (f64::from(set) * 255.0 / 100.0).round_ties_even();
            let attributes = json!({ "brightness": stored });
            let light = Entity { id: "light.a".into(), state: "on".into(), attributes };
            assert_eq!(light.brightness(), Some(set));
        }
    }
}
