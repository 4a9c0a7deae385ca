//! Gives a WIT `string` its bounds, as a text or as a decimal.

use writgate_core::{text::excerpt, value::Fields};

use super::{check_setting, needless, unbounded};
use crate::{
    Format, OneOf, Shape, TextBounds,
    annotations::{Annotations, Mistake},
    typing::Strictness,
};

/// The `@max-length` that `@one-of-setting` implies.
const MAX_CHOICE_LENGTH: usize = 256;

/// `settings` are the manifest's settings that hold texts.
pub(super) fn shape(bounds: &mut Annotations, settings: &[&str]) -> Result<Shape, Mistake> {
    let Some(decimal) = bounds.decimal.take() else {
        return text(bounds, settings).map(Shape::Text);
    };
    let for_texts = [
        ("min-length", bounds.min_length.take().is_some()),
        ("max-length", bounds.max_length.take().is_some()),
        ("pattern", bounds.pattern.take().is_some()),
        ("format", bounds.format.take().is_some()),
        ("one-of", bounds.one_of.take().is_some()),
        ("one-of-setting", bounds.one_of_setting.take().is_some()),
        ("example", bounds.example.take().is_some()),
    ];
    match for_texts.into_iter().find(|(_, is_given)| *is_given) {
        Some((name, _)) => Err(needless(name, "decimal")),
        None => Ok(Shape::Decimal(decimal)),
    }
}

fn text(bounds: &mut Annotations, settings: &[&str]) -> Result<TextBounds, Mistake> {
    let takes_empty = bounds.min_length == Some(0);
    let min_length = bounds.min_length.take().unwrap_or(0);
    let stated = bounds.max_length.take();
    let (pattern, format) = (bounds.pattern.take(), bounds.format.take());
    let (fixed, setting) = (bounds.one_of.take(), bounds.one_of_setting.take());
    let example = bounds.example.take();

    check_setting(setting.as_deref(), settings, "holds texts")?;
    let (one_of, longest_choice) = match (fixed, setting) {
        (Some(_), Some(_)) => return Err(needless("one-of", "one-of-setting")),
        (Some(fixed), None) => {
            let longest = fixed.iter().map(|choice| choice.chars().count()).max();
            (Some(OneOf::Fixed(fixed)), longest)
        }
        (None, Some(name)) => (Some(OneOf::Setting(name)), Some(MAX_CHOICE_LENGTH)),
        (None, None) => (None, None),
    };
    let max_length = [stated, format.and_then(Format::max_length)]
        .into_iter()
        .flatten()
        .min()
        .or(longest_choice)
        .ok_or_else(|| {
            let bound = match (format, &pattern) {
                (Some(_), _) => "`@max-length(N)`, which this `@format` does not imply,",
                (None, Some(_)) => "`@max-length(N)`, which `@pattern` does not imply,",
                (None, None) => "`@max-length(N)`, `@format` or `@one-of`",
            };
            unbounded("a string", bound)
        })?;
    if min_length > max_length {
        return Err(Mistake::new(
            format!("`@min-length({min_length})` is above the maximum length of {max_length}"),
            "lower the one or raise the other",
        ));
    }
    let bounds =
        TextBounds { min_length, takes_empty, max_length, pattern, format, one_of, example };
    check_choices(&bounds)?;
    let Some(example) = &bounds.example else { return Ok(bounds) };
    match bounds.admit(example, &Fields::new(), Strictness::Exact) {
        Ok(normal) if normal == *example => Ok(bounds),
        // Agents are shown it beside the lengths and the pattern, which hold of the normal form.
        Ok(normal) => Err(Mistake::new(
            "the `@example` is not in normal form",
            format!("write `@example({normal})`"),
        )),
        Err(_) => Err(Mistake::new(
            "the `@example` is not a value that the field takes",
            "write one within its bounds; with `@one-of-setting`, remove it",
        )),
    }
}

/// A choice that the other bounds refuse would never be offered, and nobody would be told.
fn check_choices(bounds: &TextBounds) -> Result<(), Mistake> {
    let Some(OneOf::Fixed(choices)) = &bounds.one_of else { return Ok(()) };
    let others = TextBounds { one_of: None, ..bounds.clone() };
    let admit = |choice: &str| others.admit(choice, &Fields::new(), Strictness::Exact).ok();
    match choices.iter().find(|choice| admit(choice).as_ref() != Some(*choice)) {
        None => Ok(()),
        Some(choice) => Err(Mistake::new(
            format!("the choice `{}` is outside the field's other bounds", excerpt(choice, 60)),
            "write it within them and in normal form, or remove them: `@one-of` needs no other",
        )),
    }
}
