//! A write whose path ends in a verb, such as `…/void`, and whose thing has a state of that name.

use serde_json::json;

use super::{Context, NO_READ, Why, fact_text, is_selecting, subject::Subject};
use crate::{
    description::{Kind, Method},
    handler::Reading,
    inputs::Inputs,
    names::{access, letters, literal, snake},
};

/// A verb, and the one that it undoes.
const OPPOSITES: [(&str, &str); 5] = [
    ("disable", "enable"),
    ("enable", "disable"),
    ("resume", "pause"),
    ("restore", "archive"),
    ("reopen", "close"),
];

impl<'a, 'd> Context<'a, 'd> {
    pub(super) fn change_of_state(&self, inputs: &Inputs) -> Result<Reading, Why> {
        let read = self.parent_read().filter(|read| read.key().is_some()).ok_or(NO_READ)?;
        let subject = Subject::at(self, read, "current", inputs).map_err(|_| NO_READ)?;
        let verb = letters(self.operation.last_literal());
        let is_delete = self.operation.method == Method::Delete;
        let opposite = OPPOSITES.iter().find(|(it, _)| *it == verb).map(|(_, opposite)| *opposite);
        let opposite = opposite.or(verb.strip_prefix("un"));
        for (verb, is_on) in [(Some(&*verb), !is_delete), (opposite, is_delete)] {
            let names = verb.into_iter().flat_map(participles);
            let mut flags = (names.flat_map(|name| [format!("is_{name}"), name]))
                .filter_map(|name| self.schemas.property(&subject.node, &name));
            if let Some((flag, _)) = flags.find(|(_, node)| node.kind == Kind::Flag) {
                return self.switched(subject, flag, is_on, inputs);
            }
        }
        let names = [participles(&verb), vec![verb]].concat();
        let states = ["status", "state"].into_iter().filter(|_| !is_delete);
        let state = states.filter_map(|it| self.schemas.property(&subject.node, it)).find_map(
            |(key, node)| {
                let mut choices = node.choices.iter().filter_map(|choice| choice.as_str());
                Some((key, choices.find(|choice| names.contains(&choice.to_ascii_lowercase()))?))
            },
        );
        let (key, state) = state.ok_or(NO_READ)?;
        let mut reading = Reading::default();
        let fields = inputs.changes().filter(|input| !subject.is_selector(input));
        reading.cannot_show(fields, is_selecting)?;
        let field = access(&subject.thing, &[key]);
        let fact = reading.fact(&snake(key), fact_text(), true, field.clone());
        let message = format!("Its {fact} is already {state}");
        reading.refuse(format!("facts.{fact} == {}", literal(state)), "already-in-state", message);
        // The target may take its time, so the old state does not show that the write has failed.
        reading.expect_shown(&format!("new_{fact}"), field, state);
        subject.add_identity(self, &mut reading);
        reading.script.before = vec![subject.answer(Some(json!({ key: "other" })))];
        reading.script.after = vec![subject.answer(Some(json!({ key: state })))];
        reading.script.refused = Some((reading.script.after.clone(), "already-in-state"));
        reading.reads = vec![subject.read];
        Ok(reading)
    }
}

/// `closed`, `voided`, `stopped`, `paid`.
fn participles(verb: &str) -> Vec<String> {
    let Some(last) = verb.chars().last() else { return Vec::new() };
    let after_y = verb.strip_suffix('y').map(|stem| [format!("{stem}id"), format!("{stem}ied")]);
    let regular = [format!("{verb}d"), format!("{verb}ed"), format!("{verb}{last}ed")];
    regular.into_iter().chain(after_y.into_iter().flatten()).collect()
}
