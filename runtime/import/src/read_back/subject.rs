//! The thing that a write is about, and the read that finds it.

use serde_json::{Value, json};

use super::{Context, NO_READ, Why, fact_text, wording::Spoken};
use crate::{
    description::{Kind, Node, Operation, Place},
    handler::{Address, Read, Reading, Reply},
    inputs::{Bound, Input, Inputs, Type},
    names::{access, among, is_plain, literal, template},
    reply::{Key, Payload, nest},
};

#[derive(Clone)]
pub(super) struct Subject<'a, 'd> {
    pub operation: &'a Operation<'d>,
    pub read: Read,
    /// `None` where the read answers with no body.
    pub payload: Option<Payload<'d>>,
    /// The thing's schema.
    pub node: Node<'d>,
    /// The expression for the thing.
    pub thing: String,
    pub exists: String,
    /// The inputs that say where to look, and so are passed on to the read.
    pub selectors: Vec<String>,
    pub spoken: Spoken,
    /// For an item of a list: what it has in it, in the cases.
    entry: Option<Value>,
}

impl<'a, 'd> Subject<'a, 'd> {
    /// For a read whose path starts like the write's.
    pub(super) fn at(
        context: &Context<'a, 'd>,
        read: &'a Operation<'d>,
        name: &str,
        inputs: &Inputs,
    ) -> Result<Self, Why> {
        Self::with(context, read, name, &inputs.path_values(context.operation), inputs)
    }

    pub(super) fn with(
        context: &Context<'a, 'd>,
        operation: &'a Operation<'d>,
        name: &str,
        values: &[Bound],
        inputs: &Inputs,
    ) -> Result<Self, Why> {
        let address = Address::of(operation, values).ok_or(NO_READ)?;
        let payload = context.payload(operation);
        let node = payload.as_ref().map(|it| it.node.clone()).unwrap_or_default();
        let is_json = payload.is_some() && !node.is_scalar() || operation.has_empty_reply;
        if !is_json {
            return Err("the GET that would show it does not answer in JSON".into());
        }
        let mut read = Read { name: name.into(), address, ..Read::default() };
        let list = payload.as_ref().filter(|payload| payload.is_list());
        read.pages = list.map(|payload| payload.pages(operation, context.schemas));
        let size = read.pages.as_ref().and_then(|pages| pages.size.clone());
        read.query.extend(size.map(|(name, size)| (name, size.into())));
        let mut selectors = Vec::new();
        for parameter in operation.parameters(Place::Query) {
            let is_selector = |input: &&Input| match &input.path[..] {
                [key] if parameter.name == "ref" => among(key, "ref branch"),
                // A filter of the same name would hide what the read is to find.
                [_] if list.is_some() && !parameter.is_required => false,
                [key] => key == parameter.name && input.place == Place::Query,
                _ => false,
            };
            match inputs.sent().find(|it| it.place != Place::Path && is_selector(it)) {
                Some(input)
                    if is_plain(parameter.name) && list.is_none() || parameter.is_required =>
                {
                    read.query.push((parameter.name.into(), inputs.bound(input).written()));
                    selectors.push(input.name().into());
                }
                None if parameter.is_required => {
                    return Err(
                        "the GET that would show it needs a value that the write lacks".into()
                    );
                }
                _ => {}
            }
        }
        if read.pages.as_ref().is_some_and(|pages| pages.is_incomplete) {
            return Err("the list that would show it has pages that cannot be followed".into());
        }
        let thing = match &payload {
            Some(payload) if list.is_none() => payload.within(name),
            _ => name.into(),
        };
        let exists = format!("{name} is not none");
        let spoken = Spoken::of(operation.stem(), values);
        Ok(Self { operation, read, payload, node, thing, exists, selectors, spoken, entry: None })
    }

    /// For a thing that has no GET of its own, and stands in the list one level up.
    pub(super) fn in_parent_list(context: &Context<'a, 'd>, inputs: &Inputs) -> Result<Self, Why> {
        let parameter = context.operation.key().ok_or(NO_READ)?;
        let read = context.parent_read().filter(|it| it.key().is_none()).ok_or(NO_READ)?;
        let spoken = Spoken::of(context.operation.stem(), &inputs.path_values(context.operation));
        let list = Self { spoken, ..Self::at(context, read, "list", inputs)? };
        let item = list.item(context).ok_or(NO_READ)?;
        let value = inputs.bound(inputs.in_path(parameter).ok_or(NO_READ)?);
        if item.kind == Kind::Text {
            // Such lists hold tags and the like, which targets often write in lower case.
            let exists = format!("{} | lower in list | map('lower')", value.expression);
            return Ok(Self { node: Node::default(), exists, entry: Some(value.sample), ..list });
        }
        let key = Key::of(&item, parameter, value.sample.is_number(), context.schemas);
        Ok(list.entry(item, &key.ok_or(NO_READ)?.path, &value))
    }

    pub(super) fn item(&self, context: &Context<'a, 'd>) -> Option<Node<'d>> {
        self.payload.as_ref().filter(|it| it.is_list()).map(|it| it.item(context.schemas))
    }

    /// The item of this list whose `key` has this value.
    pub(super) fn entry(self, item: Node<'d>, key: &[&str], value: &Bound) -> Self {
        let found = format!("list | find({}, {})", literal(&key.join(".")), value.expression);
        let (thing, exists) = (format!("({found})"), format!("{found} is not none"));
        Self { node: item, thing, exists, entry: Some(nest(key, value.sample.clone())), ..self }
    }

    pub(super) fn is_entry(&self) -> bool {
        self.entry.is_some()
    }

    /// A 404 is then an answer. That of a list would not say that its item is gone.
    pub(super) fn allow_missing(&mut self) {
        self.read.may_be_missing = !self.is_entry();
    }

    pub(super) fn is_selector(&self, input: &Input) -> bool {
        self.selectors.iter().any(|name| name == input.name())
    }

    /// The input that sends the write to a new branch, away from the one that the read looks at.
    pub(super) fn fork<'i>(&self, inputs: &'i Inputs) -> Option<&'i Input> {
        self.operation.parameter(Place::Query, "ref").filter(|_| !self.is_entry())?;
        inputs.changes().find(|input| among(input.name(), "new_branch new_ref"))
    }

    /// Makes the read look at the new branch, where one is given. Says whether there can be one.
    pub(super) fn follow_fork(&mut self, inputs: &Inputs, reading: &mut Reading) -> bool {
        let Some(fork) = self.fork(inputs) else { return false };
        let mut branch = inputs.bound(fork).expression;
        let is_base = |it: &&Input| self.is_selector(it) && among(it.name(), "ref branch");
        if let Some(base) = inputs.changes().find(is_base) {
            let old = inputs.bound(base).expression;
            // No read shows from where the new branch was made.
            let both = format!("{branch} is defined and {old} is defined");
            let is_always = fork.is_always_sent() && base.is_always_sent();
            reading.unchecked_when.push((base.name().into(), (!is_always).then_some(both)));
            branch = format!("{branch} if {branch} is defined else {old}");
        }
        self.read.query.retain(|(name, _)| name != "ref");
        self.read.query.push(("ref".into(), template(&branch).into()));
        self.selectors.push(fork.name().into());
        true
    }

    /// The read's path and its answer, in the cases. `None` for a thing that is not there.
    pub(super) fn answer(&self, thing: Option<Value>) -> (String, Reply) {
        let reply = match (&self.payload, &self.entry, thing) {
            (Some(payload), Some(_), None) => Reply::Json(payload.wrap(json!([]))),
            (Some(payload), Some(entry), Some(mut thing)) => {
                merge(&mut thing, entry.clone());
                Reply::Json(payload.wrap(json!([thing])))
            }
            (_, _, None) => Reply::NotFound,
            (Some(payload), None, Some(thing)) => Reply::Json(payload.wrap(thing)),
            (None, _, Some(_)) => Reply::Empty,
        };
        (self.read.address.sample.clone(), reply)
    }

    /// Adds the fact `exists`, and returns its name.
    pub(super) fn add_existence(&self, reading: &mut Reading) -> String {
        reading.fact("exists", Type::Flag, false, self.exists.clone())
    }

    /// Adds what tells the approver which thing this is, and would tell that it has been replaced.
    pub(super) fn add_identity(&self, context: &Context<'a, 'd>, reading: &mut Reading) {
        for name in ["title", "name", "state", "sha"] {
            self.add_text(context, name, name, reading);
        }
        self.add_text(context, "commit", "commit.id", reading);
        self.add_text(context, "uid", "metadata.uid", reading);
    }

    /// Adds a fact, if the thing has a text at one of these paths and the name is free.
    pub(super) fn add_text(
        &self,
        context: &Context<'a, 'd>,
        name: &str,
        paths: &str,
        reading: &mut Reading,
    ) {
        if let Some(text) = self.text_at(context, paths).filter(|_| reading.fresh(name) == name) {
            reading.fact(name, fact_text(), true, text);
        }
    }

    /// The expression for the first text that the thing has at one of these dotted paths.
    pub(super) fn text_at(&self, context: &Context<'a, 'd>, paths: &str) -> Option<String> {
        paths.split_whitespace().find_map(|path| {
            let (mut keys, mut node) = (Vec::new(), self.node.clone());
            for key in path.split('.') {
                let (key, inner) = context.schemas.property(&node, key)?;
                keys.push(key);
                node = inner;
            }
            (node.kind == Kind::Text).then(|| access(&self.thing, &keys))
        })
    }

    /// For a write that would make it be there.
    pub(super) fn is_there_already(&self, context: &Context) -> String {
        match self.payload.is_none() && self.operation.key().is_none() {
            true => self.spoken.is_done(&context.operation.summary),
            false => self.spoken.exists(),
        }
    }
}

/// Adds `more` to an object, at any depth.
pub(super) fn merge(into: &mut Value, more: Value) {
    match (into, more) {
        (Value::Object(into), Value::Object(more)) => {
            more.into_iter()
                .for_each(|(key, it)| merge(into.entry(key).or_insert(Value::Null), it));
        }
        (into, more) => *into = more,
    }
}
