//! What the user says about an import, beyond which operations.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::names::letters;

/// A field is named as the handler names it, or by its dotted path in the request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// The optional fields that the agent may give. `None` for all that are safe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields: Option<Vec<String>>,
    /// Fields whose value is a setting of the operator's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub setting: Vec<String>,
    /// Fields for which the agent picks from a list that is a setting of the operator's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub choice: Vec<String>,
    /// Fields that always have this value.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub fix: BTreeMap<String, String>,
    /// What a tool is imported as. `None` for what its server suggests.
    #[serde(rename = "as", skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Usage {
    Read,
    Write,
}

impl Options {
    /// Every field that is named.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().flatten().map(String::as_str).chain(self.narrowed())
    }

    /// The fields that the agent may not give as it likes.
    pub fn narrowed(&self) -> impl Iterator<Item = &str> {
        self.setting.iter().chain(&self.choice).chain(self.fix.keys()).map(String::as_str)
    }

    /// Without the fields that are not among `names`.
    pub fn only(mut self, names: &BTreeSet<String>) -> Self {
        let lists = self.fields.iter_mut().chain([&mut self.setting, &mut self.choice]);
        lists.for_each(|list| list.retain(|name| names.contains(name)));
        self.fix.retain(|name, _| names.contains(name));
        self
    }

    /// These options after `earlier` ones, which still hold for every field that these do not name.
    pub fn after(&self, earlier: &Self) -> Self {
        let is_kept = |name: &&String| self.narrowed().all(|named| letters(named) != letters(name));
        let list = |old: &[String], new: &[String]| {
            old.iter().filter(is_kept).chain(new).cloned().collect()
        };
        let fix = earlier.fix.iter().filter(|(name, _)| is_kept(name)).chain(&self.fix);
        Self {
            fields: self.fields.clone().or_else(|| earlier.fields.clone()),
            setting: list(&earlier.setting, &self.setting),
            choice: list(&earlier.choice, &self.choice),
            fix: fix.map(|(name, value)| (name.clone(), value.clone())).collect(),
            usage: self.usage.or(earlier.usage),
        }
    }
}
