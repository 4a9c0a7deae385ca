//! An update is undone by the same update, with the values that its facts hold.

use super::{Context, subject::Subject};
use crate::{
    description::Method,
    handler::Undo,
    inputs::{Giver, Input, Inputs, Type},
};

impl<'a, 'd> Context<'a, 'd> {
    /// `known` are the fields that have a fact. `None` where no proposal could be put back whole.
    pub(super) fn undo(
        &self,
        subject: &Subject<'a, 'd>,
        inputs: &Inputs,
        known: &[(&Input, String)],
        may_create: bool,
    ) -> Option<Undo> {
        let (mut undo, mut restores) = (Undo::default(), false);
        let is_change = |it: &Input| {
            !subject.is_selector(it) && inputs.changes().any(|each| each.name() == it.name())
        };
        for input in inputs.sent().filter(|input| !input.is_constant()) {
            let (name, is_param) = (input.name(), input.giver == Giver::Agent);
            let param = format!("params.{name}");
            let fact = known.iter().find(|(each, _)| each.name() == name).map(|(_, fact)| fact);
            let is_whole = match input.member.ty {
                // A key that it adds would stay.
                Type::Map(..) => self.operation.method == Method::Put && !may_create,
                // Of a thing that is not there yet, a list is empty and not missing.
                Type::List(..) => !may_create,
                _ => true,
            };
            match fact.filter(|_| is_whole && is_param) {
                _ if !is_change(input) => {
                    undo.params.extend(is_param.then(|| (name.into(), param)))
                }
                Some(fact) => {
                    restores = true;
                    // Erasing fields would not take back the creation of the thing.
                    let was_there = format!(
                        "({param} is undefined or facts.{fact} | default(none) is not none)"
                    );
                    undo.conditions.extend(may_create.then_some(was_there));
                    undo.params.push((
                        name.into(),
                        format!("facts.{fact} | default(none) if {param} is defined"),
                    ));
                }
                None if input.is_always_sent() => return None,
                None => undo.conditions.push(format!("{param} is undefined")),
            }
        }
        restores.then_some(undo)
    }
}
