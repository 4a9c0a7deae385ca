//! Puts a shape and its bounds into words, for agents, operators and approvers.

use writgate_core::{text::visible, value::Fields};

use super::{Record, Shape, TextBounds, highest};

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
            Self::Text(bounds) => bounds.describe(settings),
            Self::Enum(cases) => one_of(cases),
            Self::List { item, max_items } => {
                format!(
                    "a list of at most {}, each {}",
                    count(*max_items, "item"),
                    item.describe(settings)
                )
            }
            Self::Record(record) => record.describe(),
        }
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
        if let Some(setting) = &self.one_of_setting {
            return match settings.and_then(|settings| self.choices(settings)) {
                Some(choices) if !choices.is_empty() => one_of(&choices),
                Some(_) => format!("one of the operator's `{setting}`, of which there are none"),
                None => format!("one of the operator's `{setting}`"),
            };
        }
        let Self { min_length: min, max_length: max, .. } = *self;
        let kind = self.format.map_or("a text".into(), |format| format.to_string());
        let longest = count(max, "character");
        let length = match min {
            0 if self.format.is_some_and(|format| format.max_length() == max) => String::new(),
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

fn one_of(choices: &[impl AsRef<str>]) -> String {
    let shown = choices.iter().take(MAX_CHOICES_SHOWN);
    let shown: Vec<_> = shown.map(|choice| format!("\"{}\"", visible(choice.as_ref()))).collect();
    match choices.len() - shown.len() {
        0 => format!("one of {}", shown.join(", ")),
        more => format!("one of {} and {more} more", shown.join(", ")),
    }
}
