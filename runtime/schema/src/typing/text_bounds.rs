//! Brings a text into its normal form, and checks that against its bounds.

use std::borrow::Cow;

use serde_json::Value;
use writgate_core::{
    code::Code,
    text::{nearest, visible},
    value::Fields,
};

use super::{Fault, Strictness};
use crate::{OneOf, TextBounds};

impl TextBounds {
    pub(crate) fn admit(
        &self,
        text: &str,
        settings: &Fields,
        strictness: Strictness,
    ) -> Result<String, Fault> {
        let mut normal = match self.format {
            Some(format) => format
                .normalise(text)
                .ok_or_else(|| Fault::new(Code::WrongFormat, format.objection(text)))?,
            None => text.to_owned(),
        };
        if self.one_of.is_some() && !self.listed(settings).any(|choice| choice == normal) {
            normal = self.choose(&normal, settings, strictness)?;
        }
        self.check(&normal)?;
        Ok(normal)
    }

    /// The only values allowed under these settings, each once and in normal form.
    ///
    /// `None` where the text has no such bound.
    pub fn choices<'a>(&'a self, settings: &'a Fields) -> Option<Vec<Cow<'a, str>>> {
        self.one_of.as_ref()?;
        let normal = |choice: &'a str| match self.format {
            Some(format) => format.normalise(choice).map(Cow::Owned),
            None => Some(Cow::Borrowed(choice)),
        };
        let mut seen = std::collections::HashSet::new();
        let choices = self.listed(settings).filter_map(normal);
        Some(choices.filter(|each| self.check(each).is_ok() && seen.insert(each.clone())).collect())
    }

    /// The fixed choices, or the setting's items or keys, as they stand.
    fn listed<'a>(&'a self, settings: &'a Fields) -> impl Iterator<Item = &'a str> {
        let (fixed, setting) = match &self.one_of {
            Some(OneOf::Fixed(choices)) => (choices.as_slice(), None),
            Some(OneOf::Setting(name)) => (&[][..], settings.get(name)),
            None => (&[][..], None),
        };
        let keys = setting.and_then(Value::as_object).into_iter().flat_map(|map| map.keys());
        let items = setting.and_then(Value::as_array).into_iter().flatten();
        fixed
            .iter()
            .chain(keys)
            .map(String::as_str)
            .chain(items.chain(setting).filter_map(Value::as_str))
    }

    /// The one choice that a text means, where it is not listed letter for letter.
    fn choose(
        &self,
        text: &str,
        settings: &Fields,
        strictness: Strictness,
    ) -> Result<String, Fault> {
        let choices = self.choices(settings).unwrap_or_default();
        let folded = text.trim().to_lowercase();
        let mut meant = choices.iter().filter(|choice| match strictness {
            Strictness::Exact => *choice == text,
            Strictness::Lenient { .. } => choice.to_lowercase() == folded,
        });
        match (meant.next(), meant.next()) {
            (Some(choice), None) => Ok(choice.to_string()),
            (Some(one), Some(other)) => Err(Fault::new(
                Code::AmbiguousChoice,
                format!("which could mean \"{}\" or \"{}\"", visible(one), visible(other)),
            )),
            (None, _) => Err(not_a_choice(text, choices.iter().map(|choice| &**choice))),
        }
    }

    fn check(&self, normal: &str) -> Result<(), Fault> {
        // The length comes first: it is what bounds the pattern's work.
        let length = normal.chars().count();
        if length > self.max_length {
            return Err(Fault::new(
                Code::TooLong,
                format!("which is too long at {length} characters"),
            ));
        }
        if length < self.min_length {
            return Err(Fault::new(Code::TooShort, "which is too short"));
        }
        if self.pattern.as_ref().is_some_and(|pattern| !pattern.matches(normal)) {
            return Err(Fault::new(Code::PatternMismatch, "which does not match the pattern"));
        }
        Ok(())
    }
}

pub(super) fn not_a_choice<'a>(text: &str, choices: impl Iterator<Item = &'a str>) -> Fault {
    let hint = nearest(text, choices)
        .map(|choice| format!(" (the nearest is \"{}\")", visible(choice)))
        .unwrap_or_default();
    Fault::new(Code::NotAChoice, format!("which is not one of the choices{hint}"))
}
