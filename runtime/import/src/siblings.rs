//! Keeps a value in a path from naming another operation, which a route's `*` would cover too.

use std::collections::BTreeSet;

use crate::{
    description::{Operation, Operations, Segment},
    handler::Refusal,
    inputs::{Giver, Inputs, Type},
    names::{literal, template},
};

pub(crate) fn refusals(
    operations: &Operations,
    operation: &Operation,
    inputs: &Inputs,
) -> Vec<Refusal> {
    let own = operation.stem();
    let refusal = |(at, segment): (usize, &Segment)| {
        let Segment::Parameter(name) = segment else { return None };
        let input = inputs.in_path(name).filter(|input| input.giver == Giver::Agent)?;
        let Type::Text(text) = &input.member.ty else { return None };
        let rest = &own[at + 1..];
        let word = |other: &Operation| {
            let theirs = &other.stem()[at..];
            let (middle, end) = theirs.split_at(theirs.len().checked_sub(rest.len())?);
            let is_covered = |(ours, theirs): (&Segment, &Segment)| {
                ours == theirs || !matches!(ours, Segment::Literal(_))
            };
            let fits =
                rest.iter().zip(end).all(is_covered) && (middle.len() == 1 || input.has_slashes);
            middle.iter().filter(|_| fits).find_map(|segment| match segment {
                Segment::Literal(word) => Some(literal(&word.to_ascii_lowercase())),
                _ => None,
            })
        };
        let others = operations.under(operation.method, &own[..at]);
        let words: BTreeSet<_> =
            others.filter(|_| text.choices.is_empty()).filter_map(word).collect();
        let list = format!("[{}]", Vec::from_iter(words.iter().map(String::as_str)).join(", "));
        let value = format!("params.{}", input.name());
        let when = if input.has_slashes {
            format!("{value} | lower | split('/') | select('in', {list}) | list")
        } else {
            format!("{value} | lower in {list}")
        };
        let message = format!("In this path, {} would name another operation", template(&value));
        (!words.is_empty()).then_some(Refusal { when, code: "another-operation", message })
    };
    own.iter().enumerate().filter_map(refusal).collect()
}
