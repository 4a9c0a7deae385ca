//! Keeps an edit that names no field from being sent.

use super::{Context, Why};
use crate::{
    description::{Method, Place},
    handler::Reading,
    inputs::{Giver, Input, Inputs},
    names::literal,
    options::Options,
};

const CODE: &str = "nothing-to-change";
const MESSAGE: &str = "No field to change was given; give at least one";

impl Context<'_, '_> {
    /// Where every field of an edit is left out, one that must be narrowed is offered.
    pub(crate) fn offer_a_field(&self, inputs: &mut Inputs, options: &Options) -> Result<(), Why> {
        let method = self.operation.method;
        let is_edit = self.is_patch_of_item() || method != Method::Put && self.resource().is_some();
        let has_fields = inputs.0.iter().any(|input| input.place == Place::Body);
        if !is_edit || !has_fields || inputs.changes().next().is_some() {
            return Ok(());
        }
        let is_unsafe = |it: &&mut Input| !it.is_sent() && !it.member.dangers().is_empty();
        let input = inputs.0.iter_mut().find(is_unsafe).filter(|_| options.fields.is_none());
        let why = "it would be an edit with no field; name one with --fields";
        input.ok_or(why)?.giver = Giver::Agent;
        Ok(())
    }

    fn is_patch_of_item(&self) -> bool {
        self.operation.method == Method::Patch && self.operation.key().is_some()
    }

    /// For a write that has no read. Only its method and its path say that it is an edit.
    pub(crate) fn refuse_empty_patch(&self, inputs: &Inputs, reading: &mut Reading) {
        let field = inputs.changes().find(|input| input.place == Place::Body);
        if let Some(field) = field.filter(|_| self.is_patch_of_item())
            && let Some(is_empty) = is_empty(inputs, &[])
        {
            reading.refuse_empty_edit(is_empty);
            reading.script.given.push(field.name().into());
        }
    }
}

impl Reading {
    pub(super) fn refuse_empty_edit(&mut self, when: String) {
        self.refuse(when, CODE, MESSAGE.into());
    }
}

/// The condition that no field was given. `None` where every request has one.
pub(super) fn is_empty(inputs: &Inputs, selectors: &[String]) -> Option<String> {
    let is_field = |input: &Input| {
        matches!(input.place, Place::Body | Place::Query)
            && selectors.iter().all(|name| name != input.name())
    };
    if inputs.changes().any(|input| is_field(input) && input.is_always_sent()) {
        return None;
    }
    let params = || inputs.0.iter().filter(|input| input.giver == Giver::Agent);
    // A field that is cleared has a key of its own beside `clear`.
    let clear = params().all(|input| input.name() != "clear").then_some("clear");
    let others = params().filter(|input| !is_field(input)).map(Input::name).chain(clear);
    let others = Vec::from_iter(others.map(literal)).join(", ");
    Some(format!("not (params | reject('in', [{others}]) | list)"))
}
