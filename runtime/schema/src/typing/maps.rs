//! Reads what was sent as a map. Its normal form is an object whose keys are sorted.

use std::collections::BTreeMap;

use serde_json::Value;
use writgate_core::{code::Code, text::excerpt, value::Fields};

use super::{EXCERPT_CHARS, Fault, Place, Slot, Typing};
use crate::MapBounds;

impl Typing<'_> {
    pub(super) fn map(
        &mut self,
        slot: Slot<'_>,
        bounds: &MapBounds,
        sent: &Value,
    ) -> Result<Fields, Fault> {
        let object = self.unwrap_json(sent, '{')?;
        let unwrapped = self.unwrap_json(&object, '[')?;
        let entries = entries(&unwrapped).ok_or_else(|| Fault::wrong_type("an object"))?;
        if entries.len() > bounds.max_items {
            let clause = format!("which has {} entries", entries.len());
            return Err(Fault::new(Code::TooManyItems, clause));
        }
        let mut typed = BTreeMap::new();
        for (key, sent) in entries {
            let about_key = |Fault { code, clause }| {
                let key = excerpt(key, EXCERPT_CHARS);
                Fault::new(code, format!("has the key \"{key}\", {clause}"))
            };
            if let Err(fault) = bounds.key.admit(key, self.settings, self.strictness) {
                self.report(slot, None, about_key(fault));
                continue;
            }
            let place = Place::Key(slot.place, key);
            let value = self.value(Slot { shape: &bounds.value, place: &place, ..slot }, sent);
            if typed.insert(key, value).is_some() {
                let twice = Fault::new(Code::DuplicateKey, "which stands twice");
                self.report(slot, None, about_key(twice));
            }
        }
        Ok(typed.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect())
    }
}

/// A guest gives a list of pairs, and models also write `[{"key": …, "value": …}]`.
fn entries(sent: &Value) -> Option<Vec<(&str, &Value)>> {
    fn entry(pair: &Value) -> Option<(&str, &Value)> {
        let (key, value) = match pair {
            Value::Array(pair) if pair.len() == 2 => (pair.first()?, pair.last()?),
            Value::Object(pair) if pair.len() == 2 => (pair.get("key")?, pair.get("value")?),
            _ => return None,
        };
        Some((key.as_str()?, value))
    }
    match sent {
        Value::Object(map) => Some(map.iter().map(|(key, value)| (&**key, value)).collect()),
        Value::Array(pairs) => pairs.iter().map(entry).collect(),
        _ => None,
    }
}
