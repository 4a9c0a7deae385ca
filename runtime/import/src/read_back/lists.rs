//! A write to a path whose GET is a list: it adds to the list, replaces it, or takes from it.

use serde_json::json;

use super::{Context, Why, fact_texts, subject::Subject};
use crate::{
    description::{Method, Operation, Place},
    handler::Reading,
    inputs::{Giver, Input, Inputs, Type},
};

const UNCLEAR: &str = "the description does not say how its fields show in the list at its path";

impl<'a, 'd> Context<'a, 'd> {
    pub(super) fn list_change(
        &self,
        read: &'a Operation<'d>,
        inputs: &mut Inputs,
    ) -> Result<Reading, Why> {
        let list = Subject::at(self, read, "list", inputs)?;
        let method = self.operation.method;
        if method == Method::Post {
            match self.creation_in(list.clone(), inputs) {
                Err(_) if the_list(inputs).is_some() => {}
                Err(why) => return self.creation_by_name_in(list, inputs).ok_or(why),
                derived => return derived,
            }
        }
        let Some(index) = the_list(inputs) else {
            let has_fields = inputs.changes().any(|input| input.place == Place::Body);
            let is_clearing =
                method == Method::Delete && !has_fields && self.operation.key().is_none();
            return if is_clearing { self.clearing(list, inputs) } else { Err(UNCLEAR.into()) };
        };
        let input = &inputs.0[index];
        let value = inputs.bound(input);
        let mut reading = Reading { is_repeatable: method != Method::Post, ..Reading::default() };
        let others =
            inputs.changes().filter(|it| it.name() != input.name() && !list.is_selector(it));
        reading.cannot_show(others, |_| true)?;
        let (empty, name) = (json!([]), input.name());
        let full = if input.member.ty.inner().is_scalar() {
            let (texts, full) =
                self.texts("list", &list.node, input, &value.sample).ok_or(UNCLEAR)?;
            if method == Method::Put {
                let fact = reading.fact(name, fact_texts(), false, texts);
                reading.expect_fact(fact, value.written());
            } else {
                let (fact, filter, code, message) = what_is_left(method)?;
                let given = &value.expression;
                let left = format!("{given} | {filter}('in', {texts} | list) | list");
                let fact = reading.fact(fact, fact_texts(), false, left);
                reading.refuse(format!("not facts.{fact}"), code, message.into());
                reading.expect_fact(fact, empty.clone());
                if method == Method::Post {
                    // A target may store `ACME` as `acme`, and has then not left the list as it was.
                    let [given, held] = [given, &texts].map(|it| format!("{it} | map('lower')"));
                    let left = format!("{given} | reject('in', {held} | list) | list");
                    let fact = reading.fact("missing_in_any_case", fact_texts(), false, left);
                    reading.expect_fact(fact, empty.clone());
                }
            }
            full
        } else {
            let item = list.item(self).filter(|item| self.has_all(item, &input.member.ty));
            let (item, given) = (item.ok_or(UNCLEAR)?, &value.expression);
            let held = format!("list | only({given})");
            if method == Method::Put {
                reading.expect_shown(name, held, value.written());
            } else {
                // With a field that the list lacks, no item would ever be found in it.
                let is_shown = |name: &str| item.properties.iter().any(|(key, _)| *key == name);
                if !input.member.ty.members().iter().all(|member| is_shown(&member.api_name)) {
                    return Err(UNCLEAR.into());
                }
                let (fact, filter, code, message) = what_is_left(method)?;
                let left = format!("{given} | {filter}('in', {held}) | list | length");
                let fact = reading.fact(fact, Type::any_integer(), false, left.clone());
                reading.refuse(format!("not facts.{fact}"), code, message.into());
                // The target may store an item otherwise, so an unchanged count is no failure.
                reading.expect_shown(&format!("still_{fact}"), left, 0);
            }
            value.sample
        };
        let (before, after) = if method == Method::Delete { (full, empty) } else { (empty, full) };
        reading.script.before = vec![list.answer(Some(before))];
        reading.script.after = vec![list.answer(Some(after))];
        reading.reads = vec![list.read];
        inputs.0[index].member.is_optional = false;
        Ok(reading)
    }

    fn clearing(&self, list: Subject<'a, 'd>, inputs: &Inputs) -> Result<Reading, Why> {
        let mut reading = Reading { is_repeatable: true, ..Reading::default() };
        reading.cannot_show(inputs.changes().filter(|input| !list.is_selector(input)), |_| true)?;
        reading.fact("count", Type::any_integer(), false, "list | length".into());
        reading.refuse("facts.count == 0".into(), "not-found", "The list is already empty".into());
        // It may delete only some, such as the caller's own.
        reading.expect_shown("remaining", "list | length".into(), 0);
        reading.script.before = vec![list.answer(Some(json!([{}])))];
        reading.script.after = vec![list.answer(Some(json!([])))];
        reading.script.refused = Some((reading.script.after.clone(), "not-found"));
        reading.reads = vec![list.read];
        Ok(reading)
    }
}

/// For the given items that a write has yet to add or take away: the name of their fact, the filter
/// that finds them, and the code and message of the refusal where there are none.
fn what_is_left(
    method: Method,
) -> Result<(&'static str, &'static str, &'static str, &'static str), Why> {
    match method {
        Method::Delete => Ok(("present", "select", "not-found", "None of these is in the list")),
        Method::Post => {
            Ok(("missing", "reject", "already-exists", "All of these are already in the list"))
        }
        _ => Err(UNCLEAR.into()),
    }
}

/// The body's one list, if that is what the request is about.
fn the_list(inputs: &Inputs) -> Option<usize> {
    let is_list = |input: &Input| matches!(input.member.ty, Type::List(..));
    let in_body = || inputs.0.iter().enumerate().filter(|(_, it)| it.place == Place::Body);
    let mut lists = in_body().filter(|(_, it)| is_list(it) && it.is_sent() && it.path.len() <= 1);
    let (index, list) = lists.next().filter(|_| lists.next().is_none())?;
    let is_main = list.needed_from == 0 || in_body().count() == 1;
    (is_main && !matches!(list.giver, Giver::SameAs(_))).then_some(index)
}
