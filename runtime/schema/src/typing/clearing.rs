//! Reads a `@clears` field. Its normal form lists each field once, in the order of its enum.

use serde_json::Value;
use writgate_core::value::Fields;

use super::{Fault, Typing, not_a_choice};
use crate::{Clearable, Field, Record};

impl Typing<'_> {
    pub(super) fn cleared<'c>(
        &self,
        clearable: &'c [Clearable],
        sent: &Value,
    ) -> Result<Vec<&'c str>, Fault> {
        let unwrapped = self.unwrap_json(sent, '[')?;
        let items = match &*unwrapped {
            Value::Array(items) => items.as_slice(),
            lone @ Value::String(_) if self.is_lenient() => std::slice::from_ref(lone),
            _ => return Err(Fault::wrong_type("a list")),
        };
        let names = clearable.iter().map(|field| field.name.as_str());
        let meant = items.iter().map(|item| {
            let text = item.as_str().ok_or_else(|| Fault::wrong_type("a list of fields' names"))?;
            let name = names.clone().find(|name| self.names(text, name));
            name.ok_or_else(|| not_a_choice(text, names.clone()))
        });
        let meant = meant.collect::<Result<Vec<_>, _>>()?;
        Ok(names.filter(|name| meant.contains(name)).collect())
    }

    /// What `sent` says about clearing the fields of `record`.
    pub(super) fn clearing<'r>(&self, record: &'r Record, sent: &Fields) -> Option<Clearing<'r>> {
        let (by, clearable) = record.clears()?;
        let sent = sent.iter().find(|(key, _)| self.names(key, &by.name));
        // A mistake in the list is reported when its own field is typed.
        let cleared = sent.and_then(|(_, sent)| self.cleared(clearable, sent).ok());
        Some(Clearing { by: &by.name, clearable, cleared: cleared.unwrap_or_default() })
    }
}

pub(super) struct Clearing<'r> {
    /// The name of the `@clears` field.
    pub by: &'r str,
    clearable: &'r [Clearable],
    cleared: Vec<&'r str>,
}

impl Clearing<'_> {
    pub(super) fn is_cleared(&self, field: &Field) -> bool {
        self.cleared.contains(&&*field.name)
    }

    /// What an agent must send to clear this field, if it can be cleared.
    pub(super) fn how_to_clear(&self, field: &Field) -> Option<String> {
        let Clearable { name, .. } = self.clearable.iter().find(|it| it.name == field.name)?;
        Some(format!("`\"{}\": [\"{name}\"]`", self.by))
    }
}
