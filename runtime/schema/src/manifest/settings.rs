//! The settings that a handler declares, and the check of an operator's values against them.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toml::Spanned;
use writgate_core::{
    text::{excerpt, suggest, visible},
    value::{Fields, MAX_INTEGER},
};

use super::{Manifest, ManifestError, checked_description};
use crate::{Format, Pattern};

#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub kind: SettingType,
    pub description: String,
    /// In normal form. A setting without one is required.
    pub default: Option<Value>,
    /// Applies to a text, a list's items and the items of a map's values, as `pattern` does.
    pub format: Option<Format>,
    pub pattern: Option<Pattern>,
    /// Agents are told its value.
    pub shown: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
pub enum SettingType {
    #[display("a text")]
    Text,
    #[display("a whole number")]
    Integer,
    #[display("true or false")]
    Flag,
    /// Of texts.
    #[display("a list of texts")]
    List,
    /// From a name to a list of texts.
    #[display("a table of names, each with a text or a list of texts")]
    Map,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct SettingError {
    pub setting: String,
    /// Complete in itself: it names the setting.
    pub message: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenSetting {
    #[serde(rename = "type")]
    kind: Spanned<SettingType>,
    description: Spanned<String>,
    default: Option<Spanned<Value>>,
    format: Option<Format>,
    pattern: Option<Pattern>,
    #[serde(default)]
    shown: bool,
}

impl WrittenSetting {
    pub(super) fn checked(self) -> Result<Setting, ManifestError> {
        let Self { kind, description, default, format, pattern, shown } = self;
        let holds_no_text = matches!(kind.get_ref(), SettingType::Integer | SettingType::Flag);
        if holds_no_text && (format.is_some() || pattern.is_some()) {
            let message = "`format` and `pattern` fit only a text, a list or a map; remove them";
            return Err(ManifestError::at(&kind, message.into()));
        }
        let description = checked_description(&description)?;
        let setting =
            Setting { kind: kind.into_inner(), description, default: None, format, pattern, shown };
        let default = default.map(|written| {
            setting
                .normalise(written.get_ref())
                .map_err(|fault| ManifestError::at(&written, format!("in the default, {fault}")))
        });
        Ok(Setting { default: default.transpose()?, ..setting })
    }
}

impl Manifest {
    /// An operator's settings in normal form, in the order of their names, with defaults filled in.
    pub fn check_settings(&self, given: &Fields) -> Result<Fields, Vec<SettingError>> {
        let known: Vec<_> = self.settings.keys().map(String::as_str).collect();
        let mut errors = Vec::new();
        for name in given.keys().filter(|name| !self.settings.contains_key(*name)) {
            let (handler, typed) = (&self.name, excerpt(name, 64));
            let message =
                format!("`{handler}` has no setting `{typed}`; {}", suggest(name, &known));
            errors.push(SettingError { setting: name.clone(), message });
        }
        let mut checked = Fields::new();
        for (name, setting) in &self.settings {
            let value = match given.get(name) {
                Some(value) => setting
                    .normalise(value)
                    .map_err(|fault| format!("in the setting `{name}`, {fault}")),
                None => setting.default.clone().ok_or_else(|| {
                    let Setting { kind, description, .. } = setting;
                    format!("`{}` needs the setting `{name}` ({kind}): {description}", self.name)
                }),
            };
            match value {
                Ok(value) => _ = checked.insert(name.clone(), value),
                Err(message) => errors.push(SettingError { setting: name.clone(), message }),
            }
        }
        if errors.is_empty() { Ok(checked) } else { Err(errors) }
    }
}

impl Setting {
    fn normalise(&self, value: &Value) -> Result<Value, String> {
        match (self.kind, value) {
            (SettingType::Text, _) => self.text(value),
            (SettingType::List, _) => self.texts(value),
            (SettingType::Flag, Value::Bool(_)) => Ok(value.clone()),
            (SettingType::Integer, Value::Number(number)) if !number.is_f64() => number
                .as_i64()
                .filter(|integer| (-MAX_INTEGER..=MAX_INTEGER).contains(integer))
                .map(Value::from)
                .ok_or_else(|| is_not(value, "within ±2^53")),
            (SettingType::Map, Value::Object(entries)) => {
                let entries = entries.iter().map(|(key, items)| match self.texts(items) {
                    Ok(items) => Ok((key.clone(), items)),
                    Err(fault) => Err(format!("under `{}`, {fault}", excerpt(key, 64))),
                });
                entries.collect::<Result<Fields, _>>().map(Value::from)
            }
            (kind, _) => Err(is_not(value, kind)),
        }
    }

    /// A single text counts as a list of one, and an item that stands twice counts once.
    fn texts(&self, value: &Value) -> Result<Value, String> {
        let items = match value {
            Value::Array(items) => items.as_slice(),
            Value::String(_) => std::slice::from_ref(value),
            _ => return Err(is_not(value, SettingType::List)),
        };
        let mut texts = items.iter().map(|item| self.text(item)).collect::<Result<Vec<_>, _>>()?;
        let mut seen = std::collections::HashSet::new();
        texts.retain(|text| seen.insert(text.clone()));
        Ok(texts.into())
    }

    fn text(&self, value: &Value) -> Result<Value, String> {
        let text = value.as_str().ok_or_else(|| is_not(value, "a text; put it in quotes"))?;
        let normal = match self.format {
            Some(format) => format.normalise(text).ok_or_else(|| is_not(value, format))?,
            None => text.to_owned(),
        };
        match self.pattern.as_ref().filter(|pattern| !pattern.matches(&normal)) {
            Some(pattern) => {
                Err(is_not(value, format!("of the form `{}`", visible(&pattern.source))))
            }
            None => Ok(normal.into()),
        }
    }
}

fn is_not(value: &Value, expected: impl fmt::Display) -> String {
    format!("{} is not {expected}", excerpt(&value.to_string(), 80))
}
