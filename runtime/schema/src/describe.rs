//! Puts a shape and its bounds into words, for agents, operators and approvers.

use writgate_core::{text::visible, value::Fields};

use super::{DecimalBounds, MapBounds, OneOf, Record, Shape, TextBounds, highest};

const MAX_CHOICES_SHOWN: usize = 25;

impl Shape {
    /// Such as "a whole number from 1 to 1000000". With `settings`, choices are named.
    pub fn describe(&self, settings: Option<&Fields>) -> String {
        match self {
            Self::Flag => "true or false".into(),
            Self::Integer { min, max, max_setting } => match (max_setting.as_deref(), settings) {
                (Some(name), None) => {
                    format!("a whole number from {min} to the operator's `{name}`, at most {max}")
                }
                (name, settings) => {
                    let max = settings.map_or(*max, |settings| highest(*max, name, settings));
                    format!("a whole number from {min} to {max}")
                }
            },
            Self::Decimal(DecimalBounds { min, max, places }) => match places {
                0 => format!("a number from {min} to {max} with no decimal places"),
                _ => {
                    let places = count(*places as usize, "decimal place");
                    format!("a number from {min} to {max} with at most {places}")
                }
            },
            Self::Text(bounds) => bounds.describe(settings),
            Self::Enum(cases) => one_of(cases, settings),
            Self::List { item, max_items } => {
                format!(
                    "a list of at most {}, each {}",
                    count(*max_items, "item"),
                    item.describe(settings)
                )
            }
            Self::Map(map) => {
                format!("{}, and each value {}", map.describe_keys(), map.value.describe(settings))
            }
            Self::Clears(clearable) => {
                let names: Vec<_> = clearable.iter().map(|field| &field.name).collect();
                format!("a list of the fields to erase, each {}", one_of(&names, settings))
            }
            Self::Record(record) => record.describe(),
        }
    }
}

impl MapBounds {
    pub(super) fn describe_keys(&self) -> String {
        let keys = count(self.max_items, "key");
        format!("an object with at most {keys}, each {}", self.key.describe(None))
    }
}

impl Record {
    pub(super) fn describe(&self) -> String {
        let fields = self.fields.iter().map(|field| {
            format!("`{}`{}", field.name, if field.optional { " (optional)" } else { "" })
        });
        match fields.collect::<Vec<_>>().as_slice() {
            [] => "an object with no fields".into(),
            fields => format!("an object with {}", fields.join(", ")),
        }
    }
}

impl TextBounds {
    pub(super) fn describe(&self, settings: Option<&Fields>) -> String {
        match &self.one_of {
            Some(OneOf::Fixed(choices)) => return one_of(choices, settings),
            Some(OneOf::Setting(name)) => {
                return match settings.and_then(|settings| self.choices(settings)) {
                    Some(choices) if !choices.is_empty() => one_of(&choices, settings),
                    Some(_) => format!("one of the operator's `{name}`, of which there are none"),
                    None => format!("one of the operator's `{name}`"),
                };
            }
            None => {}
        }
        let Self { min_length: min, max_length: max, .. } = *self;
        let kind = self.format.map_or("a text".into(), |format| format.to_string());
        let longest = count(max, "character");
        let length = match min {
            0 if self.format.is_some_and(|format| format.max_length() == Some(max)) => {
                String::new()
            }
            0 => format!(" of at most {longest}"),
            _ if min == max => format!(" of exactly {longest}"),
            _ => format!(" of {min} to {longest}"),
        };
        match &self.pattern {
            Some(pattern) => format!("{kind}{length} that matches `{}`", visible(&pattern.source)),
            None => format!("{kind}{length}"),
        }
    }
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Without settings the reader is a reviewer, to whom an upgrade must show every new choice.
fn one_of(choices: &[impl AsRef<str>], settings: Option<&Fields>) -> String {
    let shown = choices.iter().take(settings.map_or(usize::MAX, |_| MAX_CHOICES_SHOWN));
    let shown: Vec<_> = shown.map(|choice| format!("\"{}\"", visible(choice.as_ref()))).collect();
    match choices.len() - shown.len() {
        0 => format!("one of {}", shown.join(", ")),
        more => format!("one of {} and {more} more", shown.join(", ")),
    }
}
