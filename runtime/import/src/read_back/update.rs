//! A write to a thing's own path: it changes the thing's fields, renames it, or makes it be there.

use serde_json::json;

use super::{Context, Why, empty_edit, is_selecting, subject::Subject};
use crate::{
    description::{Kind, Method, Place, Segment},
    handler::Reading,
    inputs::{Bound, Giver, Input, Inputs, Type, types::NAME_LENGTH},
    names::{access, among, letters, snake, template, words},
    reply::Key,
};

/// Fields that say which version of a thing the write is meant for.
const PRECONDITIONS: &str = "sha etag version revision resourceversion lockversion generation";

impl<'a, 'd> Context<'a, 'd> {
    pub(super) fn update(
        &self,
        mut subject: Subject<'a, 'd>,
        inputs: &mut Inputs,
    ) -> Result<Reading, Why> {
        let method = self.operation.method;
        let verb = words(&self.operation.summary).into_iter().next().unwrap_or_default();
        let has_other_update = self.has_sibling(Method::Put) || self.has_sibling(Method::Patch);
        let says_creation = self.operation.has_201 || among(&verb, "create creates add adds");
        let is_creation = self.operation.key().is_some() && has_other_update && says_creation;
        let is_check = subject.payload.is_none();
        if method == Method::Post && (is_creation || is_check && subject.operation.has_404) {
            return Ok(self.creation_at(subject, inputs, None));
        }
        if let Some(index) = self.new_name(&subject, inputs) {
            return self.rename(subject, index, inputs);
        }
        let mut reading = Reading { is_repeatable: true, ..Reading::default() };
        let can_be_deleted = self.has_sibling(Method::Delete);
        let may_create = method != Method::Patch
            && (subject.operation.has_404 || self.operation.key().is_some())
            && (method == Method::Put || self.operation.key().is_none());
        if may_create {
            subject.allow_missing();
        }
        let is_forked = may_create && subject.follow_fork(inputs, &mut reading);
        let others = inputs.changes().filter(|input| input.is_always_sent()).count() > 1;
        let is_precondition = |it: &Input| {
            others
                && among(&letters(it.name()), PRECONDITIONS)
                && (it.name() == "sha" && inputs.changes().any(|it| it.name() == "content")
                    || it.name() != "sha" && it.member.about.contains("current"))
        };
        let fields = inputs.changes().filter(|input| !is_precondition(input));
        // Such a POST may add a thing elsewhere, and leave what is read here as it was.
        let may_add = method == Method::Post && self.operation.key().is_none() && says_creation;

        let compared = self.compare(&subject, fields, inputs, !may_add, &mut reading);
        if compared.count == 0 {
            let is_membership = may_create && (can_be_deleted || is_check) && method == Method::Put;
            return match self.switch(&subject) {
                Some(flag) => self.switched(subject, flag, true, inputs),
                None if is_membership => self.presence(subject, &compared.unshown, inputs),
                None => Err(reading.cannot_show(compared.unshown, |_| true).err().unwrap_or_else(
                    || "the read of its path shows none of the fields that it sends".into(),
                )),
            };
        }
        reading.undo =
            self.undo(&subject, inputs, &compared.known, may_create).filter(|_| !is_forked);
        reading.cannot_show(compared.unshown, is_selecting)?;
        // Another POST may do its work with no field at all.
        let is_edit = method != Method::Post
            || self.operation.key().is_some()
            || among(verb.trim_end_matches('s'), "update edit set change modify");
        match empty_edit::is_empty(inputs, &subject.selectors).filter(|_| is_edit) {
            Some(is_empty) if may_create => {
                let exists = subject.add_existence(&mut reading);
                reading.refuse_empty_edit(format!("facts.{exists} and {is_empty}"));
                reading.expect_fact(exists, template(&format!("true if {is_empty}")));
            }
            Some(is_empty) => reading.refuse_empty_edit(is_empty),
            None => {}
        }
        if subject.node.is_opaque() {
            let note =
                "The description does not say what the read shows. These are the request's names.";
            reading.notes.push(note.into());
        }
        if is_forked {
            // The new branch is not there yet, so the approver is shown the thing on the old one.
            let mut base = Subject::at(self, subject.operation, "base", inputs)?;
            base.allow_missing();
            base.add_identity(self, &mut reading);
            reading.reads.push(base.read);
        } else {
            subject.add_identity(self, &mut reading);
        }
        if !reading.facts.is_empty() {
            reading.script.before = vec![subject.answer(Some(json!({})))];
        }
        reading.script.after = vec![subject.answer(Some(compared.after))];
        reading.reads.push(subject.read);
        Ok(reading)
    }

    /// The write makes a thing be there, such as a star or a membership.
    fn presence(
        &self,
        subject: Subject<'a, 'd>,
        fields: &[&Input],
        inputs: &Inputs,
    ) -> Result<Reading, Why> {
        let mut reading = Reading { is_repeatable: true, ..Reading::default() };
        let exists = subject.add_existence(&mut reading);
        reading.expect_fact(exists.clone(), true);
        reading.script.before = vec![subject.answer(None)];
        reading.script.after = vec![subject.answer(Some(json!({})))];
        reading.reads.push(subject.read.clone());
        for input in fields {
            if !self.read_apart(input, inputs, &mut reading) {
                reading.cannot_show([*input], is_selecting)?;
            }
        }
        // With nothing else to show, `exists` would hold whatever the target did.
        if !fields.iter().any(|input| input.is_always_sent()) {
            let bare = fields.iter().map(|it| format!(" and params.{} is undefined", it.name()));
            let when = format!("facts.{exists}{}", String::from_iter(bare));
            reading.refuse(when, "already-exists", subject.is_there_already(self));
        }
        Ok(reading)
    }

    /// Expects a field that has a read of its own, one level down, as `…/permission` is.
    fn read_apart(&self, input: &Input, inputs: &Inputs, reading: &mut Reading) -> bool {
        let [name] = &input.path[..] else { return false };
        let path = [self.operation.stem(), &[Segment::Literal(name)]].concat();
        let read = self.operations.at(Method::Get, &path);
        let name = format!("its_{}", input.name());
        let Some(Ok(subject)) = read.map(|read| Subject::at(self, read, &name, inputs)) else {
            return false;
        };
        // The read may have words of its own for the same values.
        let shown =
            self.schemas.property(&subject.node, input.name()).map(|(_, node)| node.choices);
        let Type::Text(text) = &input.member.ty else { return false };
        let is_known = |it: &String| {
            shown.as_ref().is_some_and(|all| all.is_empty() || all.iter().any(|each| *each == it))
        };
        if text.choices.is_empty() || !text.choices.iter().all(is_known) {
            return false;
        }
        let given = reading.script.given.len();
        let compared = self.compare(&subject, [input].into_iter(), inputs, false, reading);
        if input.is_always_sent() || reading.script.given.len() > given {
            reading.script.after.push(subject.answer(Some(compared.after)));
        }
        reading.reads.extend((compared.count > 0).then_some(subject.read));
        compared.count > 0
    }

    /// The input that gives the thing another path. One that nobody asked for is not sent.
    fn new_name(&self, subject: &Subject<'a, 'd>, inputs: &mut Inputs) -> Option<usize> {
        let parameter = self.operation.key()?;
        let in_path =
            inputs.0.iter().position(|it| it.place == Place::Path && it.path == [parameter])?;
        let is_number = !matches!(inputs.0[in_path].member.ty, Type::Text(_));
        let key =
            Key::of(&subject.node, parameter, is_number, self.schemas).filter(|it| it.is_name)?;
        let [key] = key.path[..] else { return None };
        let renames = |input: &Input| {
            let name = letters(&input.member.api_name);
            let name = name.strip_prefix("new").unwrap_or(&name);
            input.place == Place::Body
                && input.path.len() == 1
                && input.is_sent()
                && matches!(input.member.ty, Type::Text(_))
                && (name == letters(key) || name == "name" && key == "slug")
        };
        let index = inputs.0.iter().position(renames)?;
        let is_alone = inputs.changes().count() == 1;
        let input = &mut inputs.0[index];
        let is_same_field = letters(&input.member.api_name).ends_with(&letters(key));
        if input.is_named || is_alone {
            return Some(index).filter(|_| is_same_field && !subject.is_entry());
        }
        if input.member.is_optional {
            input.giver = Giver::Nobody("it would rename the thing");
        } else if is_same_field {
            input.giver = Giver::SameAs(in_path);
        }
        None
    }

    fn rename(
        &self,
        old: Subject<'a, 'd>,
        index: usize,
        inputs: &mut Inputs,
    ) -> Result<Reading, Why> {
        let input = &mut inputs.0[index];
        input.member.is_optional = false;
        input.is_clearable = false;
        if let Type::Text(text) = &mut input.member.ty {
            text.max = text.max.min(NAME_LENGTH.max(text.min));
        }
        let (inputs, input) = (&*inputs, &inputs.0[index]);
        let mut values = inputs.path_values(self.operation);
        let has_slashes = values.pop().is_some_and(|value| value.has_slashes);
        values.push(Bound { has_slashes, ..inputs.bound(input) });
        let mut new = Subject::with(self, old.operation, "renamed", &values, inputs)?;
        new.allow_missing();
        let mut reading = Reading::default();
        let renamed = reading.fact("renamed", Type::Flag, false, new.exists.clone());
        let message = format!("The name {} is taken", template(&inputs.bound(input).expression));
        reading.refuse(format!("facts.{renamed}"), "already-exists", message);
        reading.expect_fact(renamed, true);
        old.add_identity(self, &mut reading);
        let others = inputs.changes().filter(|other| other.name() != input.name());
        let compared = self.compare(&new, others, inputs, false, &mut reading);
        reading.cannot_show(compared.unshown, is_selecting)?;
        reading.script.before = vec![new.answer(None)];
        reading.script.after = vec![new.answer(Some(compared.after))];
        if reading.facts.len() > 1 {
            reading.script.before.push(old.answer(Some(json!({}))));
            reading.reads.push(old.read);
        }
        reading.reads.push(new.read);
        Ok(reading)
    }

    /// The flag of a thing that is switched on by a write without fields, and off by a DELETE.
    pub(super) fn switch(&self, subject: &Subject<'a, 'd>) -> Option<&'d str> {
        let has_on = [Method::Post, Method::Put].into_iter().any(|it| self.has_sibling(it));
        let is_pair = has_on && self.has_sibling(Method::Delete) && self.operation.key().is_none();
        let is_small = subject.node.properties.len() <= 3 && self.operation.method != Method::Patch;
        let flag = self.schemas.property(&subject.node, "enabled").filter(|_| is_pair && is_small);
        flag.filter(|(_, node)| node.kind == Kind::Flag).map(|(key, _)| key)
    }

    /// The write sets this flag of the subject, and has no field that says so.
    pub(super) fn switched(
        &self,
        subject: Subject<'a, 'd>,
        flag: &str,
        is_on: bool,
        inputs: &Inputs,
    ) -> Result<Reading, Why> {
        let mut reading = Reading { is_repeatable: true, ..Reading::default() };
        let fields = inputs.changes().filter(|input| !subject.is_selector(input));
        reading.cannot_show(fields, is_selecting)?;
        let name = snake(flag);
        let name = reading.fact(&name, Type::Flag, true, access(&subject.thing, &[flag]));
        let message = format!(
            "It is {} {}",
            if is_on { "already" } else { "not" },
            name.trim_start_matches("is_").replace('_', " ")
        );
        reading.refuse(format!("facts.{name} == {is_on}"), "already-in-state", message);
        reading.expect_fact(name, is_on);
        subject.add_identity(self, &mut reading);
        let state = |is_on: bool| vec![subject.answer(Some(json!({ flag: is_on })))];
        (reading.script.before, reading.script.after) = (state(!is_on), state(is_on));
        reading.script.refused = Some((state(is_on), "already-in-state"));
        reading.reads = vec![subject.read];
        Ok(reading)
    }
}
