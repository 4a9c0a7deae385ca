//! A write that makes a new thing, which is read by the name in the params or by the id in the reply.

use serde_json::{Value, json};

use super::{
    Context, NO_READ, Why,
    subject::{Subject, merge},
    wording::Spoken,
};
use crate::{
    description::{Kind, Method, Node, Operation, Place, Segment},
    handler::Reading,
    inputs::{Bound, Giver, Input, Inputs, Text, Type, types::NAME_LENGTH},
    names::{access, among, last_word, letters, may_hold_slashes, singular, template},
    reply::{Key, Payload, nest},
};

const NO_ID: &str = "its reply does not give the id of what it creates";

/// Whether a target may store and show a field of a new thing without having acted on it. A
/// commit-ish is such a field: the thing keeps the name that was sent, and not what came of it.
fn is_echoed(input: &Input) -> bool {
    input.may_be_ignored || among(&last_word(input.name()), "commitish committish")
}

impl<'a, 'd> Context<'a, 'd> {
    /// The GET of one of the things that a POST to this path creates.
    pub(super) fn item_read(&self) -> Option<&'a Operation<'d>> {
        let operation = self.operation;
        if operation.key().is_some() {
            return None;
        }
        let below = [operation.stem(), &[Segment::Parameter("")]].concat();
        self.operations.at(Method::Get, &below).or_else(|| {
            let names = operation.path_names();
            let is_reachable = |read: &&Operation| {
                let mut needed = read.path_names().into_iter().rev().skip(1);
                matches!(read.stem(), [.., Segment::Literal(word), _] if *word == operation.last_literal())
                    && needed.all(|name| names.contains(&name))
            };
            let shared = |read: &&Operation| {
                read.segments.iter().zip(&operation.segments).take_while(|(a, b)| a == b).count()
            };
            self.operations.answering_like(operation).filter(is_reachable).max_by_key(shared)
        })
    }

    pub(super) fn creation(
        &self,
        read: &'a Operation<'d>,
        inputs: &mut Inputs,
    ) -> Result<Reading, Why> {
        let parameter = read.key().ok_or(NO_READ)?;
        let declared = read.parameter(Place::Path, parameter);
        let kind = declared.map(|it| self.schemas.node(&it.schema).kind).unwrap_or_default();
        let is_number = matches!(kind, Kind::Integer | Kind::Number);
        let (shown, replied) = (self.payload(read), self.payload(self.operation));
        let things = [&shown, &replied].into_iter().flatten().map(|payload| &payload.node);
        let thing = things.clone().find(|node| node.is_record()).or(things.clone().next());
        // At `/orders/{id}`, the thing may call it `order_id`.
        let longer = format!("{}_{parameter}", singular(self.operation.last_literal()));
        let key = [parameter, &longer]
            .into_iter()
            .find_map(|name| Key::of(thing?, name, is_number, self.schemas));
        let key = key.ok_or(NO_ID)?;
        if shown.as_ref().is_some_and(|it| it.is_list()) {
            return Err(NO_READ.into());
        }
        let reply = self.reply_with(&key, shown.as_ref());
        let named = self.name_in_params(&key, parameter, reply.is_none(), inputs);
        let inputs = &*inputs;
        let mut values = inputs.path_values(self.operation);
        if read.stem().len() != self.operation.stem().len() + 1
            || values.len() + 1 != read.path_names().len()
        {
            let names = read.path_names().into_iter().rev().skip(1).rev();
            values = names.filter_map(|name| Some(inputs.bound(inputs.in_path(name)?))).collect();
        }
        let id = Bound::new("id", if is_number { 42.into() } else { "new-id".into() });
        let last = named.map_or(id, |index| inputs.bound(&inputs.0[index]));
        let has_slashes = may_hold_slashes(parameter) && values.iter().all(|it| !it.has_slashes);
        values.push(Bound { has_slashes, ..last.clone() });
        let name = if named.is_some() { "current" } else { "created" };
        let mut subject = Subject::with(self, read, name, &values, inputs)?;
        if let Some(index) = named {
            return Ok(self.creation_at(subject, inputs, Some(&inputs.0[index])));
        }
        subject.allow_missing();
        let mut reading = by_id(reply, &key, &last.sample)?;
        let mut after = json!({});
        let has_key = subject.payload.is_some() && self.has(&subject.node, &key.path);
        if has_key {
            // A target that answers every read with 200 has not shown this thing.
            let shows = format!("{} | string == id", access(&subject.thing, &key.path));
            reading.expect_shown("exists", shows, true);
            after = nest(&key.path, last.sample);
        } else {
            reading.expect_shown("exists", subject.exists.clone(), true);
        }
        self.add_fields(&subject, inputs.changes(), inputs, after, &mut reading);
        reading.reads = vec![subject.read];
        Ok(reading)
    }

    /// The new thing has no GET of its own, and is looked for in this list.
    pub(super) fn creation_in(
        &self,
        list: Subject<'a, 'd>,
        inputs: &Inputs,
    ) -> Result<Reading, Why> {
        let item = list.item(self).ok_or(NO_READ)?;
        let key = Key::of(&item, "id", false, self.schemas).ok_or(NO_ID)?;
        let id = Bound::new("id", 42.into());
        let mut reading = by_id(self.reply_with(&key, None), &key, &id.sample)?;
        let mut subject = list.entry(item, &key.path, &id);
        // Without the id, a list that lacks it would seem to show that nothing was created.
        subject.read.when = Some("id is defined".into());
        reading.expect_shown("exists", subject.exists.clone(), true);
        self.add_fields(&subject, inputs.changes(), inputs, json!({}), &mut reading);
        // The reply may be about something else, such as the list's owner.
        if reading.expect.len() == 1 && inputs.changes().next().is_some() {
            return Err("the list at its path shows none of the fields that it sends".into());
        }
        reading.reads = vec![subject.read];
        Ok(reading)
    }

    /// The reply says nothing of the new thing, so it is looked for in this list by its name.
    pub(super) fn creation_by_name_in(
        &self,
        list: Subject<'a, 'd>,
        inputs: &mut Inputs,
    ) -> Option<Reading> {
        let is_creation = self.operation.has_201 || self.item_read().is_some();
        let item = list.item(self).filter(|_| is_creation && self.operation.key().is_none())?;
        let (key, index) = ["username", "name"].into_iter().find_map(|name| {
            let key = Key::of(&item, name, false, self.schemas)?;
            Some((key.clone(), self.name_in_params(&key, name, true, inputs)?))
        })?;
        let name = inputs.bound(&inputs.0[index]);
        let path = [self.operation.stem(), &[Segment::Parameter("")]].concat();
        let values = [inputs.path_values(self.operation), vec![name.clone()]].concat();
        let mut subject = list.entry(item, &key.path, &name);
        subject.spoken = Spoken::of(&path, &values);
        Some(self.creation_at(subject, inputs, Some(&inputs.0[index])))
    }

    /// The part of the write's reply that has the key. `shown` is what the thing's own GET gives.
    fn reply_with(&self, key: &Key<'d>, shown: Option<&Payload<'d>>) -> Option<Payload<'d>> {
        let reply = self.payload(self.operation)?;
        let part = shown.and_then(|shown| reply.part_like(shown, self.schemas));
        [reply].into_iter().chain(part).find(|it| self.has(&it.node, &key.path))
    }

    /// Whether a thing has this field, or may have, since nothing is said of it.
    fn has(&self, thing: &Node<'d>, path: &[&str]) -> bool {
        let inner = |node: Node<'d>, key: &&str| {
            self.schemas.property(&node, key).filter(|it| it.0 == *key).map(|(_, inner)| inner)
        };
        thing.is_opaque() || path.iter().try_fold(thing.clone(), inner).is_some()
    }

    /// The params say where the new thing will be, so it is read before as well.
    pub(super) fn creation_at(
        &self,
        mut subject: Subject<'a, 'd>,
        inputs: &Inputs,
        name: Option<&Input>,
    ) -> Reading {
        subject.allow_missing();
        let mut reading = Reading::default();
        subject.follow_fork(inputs, &mut reading);
        let exists = subject.add_existence(&mut reading);
        reading.refuse(format!("facts.{exists}"), "already-exists", subject.is_there_already(self));
        if subject.is_entry() && name.is_some() {
            // A list may be late, or spell the name otherwise, so it cannot show a failure.
            reading.expect_shown("listed", subject.exists.clone(), true);
        } else {
            reading.expect_fact(exists, true);
        }
        reading.created =
            name.map(|input| template(&format!("{} | lower", inputs.bound(input).expression)));
        let others = inputs.changes().filter(|it| name.is_none_or(|name| name.name() != it.name()));
        self.add_fields(&subject, others, inputs, json!({}), &mut reading);
        reading.script.before = vec![subject.answer(None)];
        reading.script.refused = Some((reading.script.after.clone(), "already-exists"));
        reading.reads = vec![subject.read];
        reading
    }

    fn add_fields<'i>(
        &self,
        subject: &Subject<'a, 'd>,
        fields: impl Iterator<Item = &'i Input>,
        inputs: &Inputs,
        mut after: Value,
        reading: &mut Reading,
    ) {
        let (echoed, fields): (Vec<_>, Vec<_>) =
            fields.partition(|input| is_echoed(input) && !subject.is_selector(input));
        let compared = self.compare(subject, fields.into_iter(), inputs, false, reading);
        let mut thing = compared.after;
        merge(&mut thing, after.take());
        reading.script.after = vec![subject.answer(Some(thing))];
        reading.leave_unchecked(compared.unshown.into_iter().chain(echoed));
    }

    /// The input that is the new thing's name in its path. It becomes required. With
    /// `is_needed`, nothing else could find the thing, so an optional one is taken too.
    fn name_in_params(
        &self,
        key: &Key<'d>,
        parameter: &str,
        is_needed: bool,
        inputs: &mut Inputs,
    ) -> Option<usize> {
        let last = key.path.last().filter(|_| key.is_name)?;
        let is_text = |input: &Input| {
            let is_plain = |text: &Text| text.format.is_none_or(|it| it == "email");
            input.place == Place::Body && matches!(&input.member.ty, Type::Text(it) if is_plain(it))
        };
        let is_required = |input: &Input| is_text(input) && input.is_always_sent();
        let is_exact = |input: &Input| {
            let may_be_optional = is_needed || key.path.len() > 1;
            input.path == key.path && (is_required(input) || is_text(input) && may_be_optional)
        };
        let is_alike = |input: &Input| {
            let name = letters(&input.member.api_name);
            let own = format!("{}{}", letters(parameter), letters(last));
            is_required(input) && (name.ends_with(&own) || name == letters(parameter))
        };
        let index =
            inputs.0.iter().position(is_exact).or_else(|| inputs.0.iter().position(is_alike))?;
        let input = &mut inputs.0[index];
        if !input.is_sent() {
            input.giver = Giver::Agent;
        }
        input.member.is_optional = false;
        if let Type::Text(text) = &mut input.member.ty {
            text.max = text.max.min(NAME_LENGTH.max(text.min));
        }
        Some(index)
    }
}

fn by_id(reply: Option<Payload>, key: &Key, sample: &Value) -> Result<Reading, Why> {
    let reply = reply.ok_or(NO_ID)?;
    let id = Some(access(&reply.within("reply"), &key.path));
    let mut reading = Reading { id, ..Reading::default() };
    reading.script.reply = Some(reply.wrap(nest(&key.path, sample.clone())));
    Ok(reading)
}
