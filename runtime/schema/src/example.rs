//! Makes up values that lie inside a shape's bounds.
//!
//! Invariant: an example is always accepted as it stands. Where none is found, there is none.

use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::Value;
use writgate_core::value::Fields;

use super::{
    Pattern, Record, Shape, TextBounds, highest, placeholder::is_placeholder, typing::Strictness,
};

/// A longer example would teach nothing.
const MAX_LENGTH: usize = 1000;
/// How many of an alternation's branches are tried.
const BRANCHES: usize = 4;

impl Record {
    /// A value for each required field that has an example.
    pub fn example(&self, settings: &Fields) -> Fields {
        let required = self.fields.iter().filter(|field| !field.optional);
        required
            .filter_map(|field| Some((field.name.clone(), field.shape.example(settings)?)))
            .collect()
    }
}

impl Shape {
    /// A value inside the bounds, if one is found.
    pub fn example(&self, settings: &Fields) -> Option<Value> {
        match self {
            Self::Flag => Some(true.into()),
            Self::Integer { min, max, max_setting } => {
                let max = highest(*max, max_setting.as_deref(), settings);
                (*min <= max).then(|| 1.clamp(*min, max).into())
            }
            Self::Decimal(bounds) => Some(bounds.example().to_string().into()),
            Self::Text(bounds) => bounds.example(settings).map(Value::from),
            Self::Enum(cases) => cases.first().map(|case| case.as_str().into()),
            Self::List { item, .. } => Some(item.example(settings).into_iter().collect()),
            Self::Map(map) => {
                let entry = map.key.example(settings).zip(map.value.example(settings));
                Some(entry.into_iter().collect())
            }
            Self::Clears(fields) => Some(fields.iter().take(1).map(|it| &*it.name).collect()),
            Self::Record(record) => {
                let example = record.example(settings);
                let required = record.fields.iter().filter(|field| !field.optional).count();
                (example.len() == required).then(|| example.into())
            }
        }
    }
}

impl TextBounds {
    pub(super) fn example(&self, settings: &Fields) -> Option<String> {
        if self.example.is_some() {
            return self.example.clone();
        }
        if let Some(choices) = self.choices(settings) {
            return choices.first().map(ToString::to_string);
        }
        if self.min_length > MAX_LENGTH {
            return None;
        }
        let word = "example";
        let length = word.len().max(self.min_length).min(self.max_length);
        let formatted = self.format.iter().flat_map(|format| format.examples());
        formatted
            .map(ToString::to_string)
            .chain([word.chars().cycle().take(length).collect()])
            .chain(self.pattern.iter().flat_map(|pattern| samples(pattern, self.min_length)))
            .filter_map(|candidate| self.admit(&candidate, settings, Strictness::Exact).ok())
            // An optional field would refuse such a text, as in `<aaaaaa>`.
            .find(|text| !is_placeholder(text) || self.spells_out(text))
    }
}

/// Texts that are likely to match and to be at least `min_length` long.
pub(super) fn samples(pattern: &Pattern, min_length: usize) -> Vec<String> {
    let Ok(tree) = regex_syntax::parse(pattern.compiled_source()) else {
        return Vec::new();
    };
    let sample = |branch, spare| {
        let mut sampler = Sampler { text: Vec::new(), branch, spare };
        sampler.write(&tree);
        String::from_iter(sampler.text)
    };
    (0..BRANCHES)
        .flat_map(|branch| {
            let missing = min_length.saturating_sub(sample(branch, 0).chars().count());
            // A few characters more than the fewest look more like a real value.
            [sample(branch, missing.max(5)), sample(branch, missing)]
        })
        .collect()
}

struct Sampler {
    text: Vec<char>,
    branch: usize,
    /// How many characters are still to be added by repeating more often than is required.
    spare: usize,
}

impl Sampler {
    fn write(&mut self, node: &Hir) {
        match node.kind() {
            HirKind::Empty | HirKind::Look(_) => {}
            HirKind::Literal(literal) => {
                self.text.extend(String::from_utf8_lossy(&literal.0).chars())
            }
            HirKind::Class(Class::Unicode(class)) => self.pick(class),
            HirKind::Class(Class::Bytes(class)) => {
                class.to_unicode_class().iter().for_each(|class| self.pick(class));
            }
            HirKind::Capture(group) => self.write(&group.sub),
            HirKind::Concat(parts) => parts.iter().for_each(|part| self.write(part)),
            HirKind::Alternation(branches) => {
                branches
                    .get(self.branch)
                    .or(branches.last())
                    .into_iter()
                    .for_each(|b| self.write(b));
            }
            HirKind::Repetition(repetition) => {
                for round in 0..repetition.max.unwrap_or(u32::MAX) {
                    let required = round < repetition.min;
                    if !required && self.spare == 0 || self.text.len() > MAX_LENGTH {
                        break;
                    }
                    let (before, spare) = (self.text.len(), self.spare);
                    self.write(&repetition.sub);
                    match self.text.len() - before {
                        0 => break,
                        added if !required => self.spare = spare.saturating_sub(added),
                        _ => {}
                    }
                }
            }
        }
    }

    fn pick(&mut self, class: &regex_syntax::hir::ClassUnicode) {
        let holds = |c: &char| class.iter().any(|range| (range.start()..=range.end()).contains(c));
        let readable = "a1A".chars().chain('!'..='~').find(holds);
        self.text.extend(readable.or_else(|| class.iter().next().map(|range| range.start())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Declared, DeclaredField, SettingNames};

    #[test]
    fn a_made_up_example_is_no_placeholder() {
        let (docs, declared) =
            ("@max-length(99) @pattern(<[a-z]+>|[a-z]+@[a-z]+)".into(), Declared::String);
        let field = DeclaredField { wit_name: "x".into(), docs, declared };
        let record = Record::declare(&[field], SettingNames { texts: &[], integers: &[] }).unwrap();
        assert_eq!(record.example(&Fields::new())["x"], "aaaaaa@a");
    }
}
