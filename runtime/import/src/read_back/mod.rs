//! Derives what a read must show after a write.
//!
//! Invariant: each expectation is one that a target which ignores the write fails, unless the target was
//! already as the params ask. Where it is not sure that "as it was" means "not done", an expectation
//! has no fact of its name, so the worst outcome is `unconfirmed` and never a false `failed`.

mod compare;
mod creation;
mod deletion;
mod empty_edit;
mod lists;
mod parents;
mod state;
mod subject;
mod undo;
mod update;
mod wording;

use self::subject::Subject;
use crate::{
    description::{Method, Node, Operation, Operations, Schemas, Segment},
    handler::{Expectation, Fact, Reading, Refusal},
    inputs::{Input, Inputs, Member, Type, types::is_prose},
    names::{among, last_word, letters, singular},
    reply::Payload,
};

/// A text that the target holds may be this long. Facts are never cut, so a longer one stops the write.
const FACT_LENGTH: usize = 1_000_000;
const FACT_ITEMS: usize = 10_000;

/// Why no read can show a write.
pub(crate) type Why = String;

pub(crate) struct Context<'a, 'd> {
    pub operations: &'a Operations<'d>,
    pub operation: &'a Operation<'d>,
    pub schemas: &'a Schemas<'d>,
}

impl<'a, 'd> Context<'a, 'd> {
    /// The GET of the write's own path. Some APIs spell that with `ref` where the write has `refs`.
    fn own_read(&self) -> Option<&'a Operation<'d>> {
        let path = self.operation.stem();
        self.operations.at(Method::Get, path).or_else(|| {
            let [start @ .., Segment::Literal(word), key @ Segment::Parameter(_)] = path else {
                return None;
            };
            let path = [start, &[Segment::Literal(singular(word)), key.clone()]].concat();
            self.operations.at(Method::Get, &path)
        })
    }

    fn parent_read(&self) -> Option<&'a Operation<'d>> {
        self.operations.at(Method::Get, self.operation.stem().split_last()?.1)
    }

    fn has_sibling(&self, method: Method) -> bool {
        self.operations.at(method, self.operation.stem()).is_some()
    }

    fn payload(&self, operation: &Operation<'d>) -> Option<Payload<'d>> {
        Payload::of(operation, self.schemas)
    }

    /// The thing that the write changes in place, if it is an update.
    pub(crate) fn resource(&self) -> Option<Node<'d>> {
        let Operation { method, .. } = self.operation;
        let payload = self.payload(self.own_read()?).filter(|payload| !payload.is_list());
        let is_update = matches!(method, Method::Put | Method::Patch)
            || *method == Method::Post && self.operation.key().is_some();
        payload.filter(|_| is_update).map(|payload| payload.node)
    }

    /// May change which inputs are sent, and which are required.
    pub(crate) fn derive(&self, inputs: &mut Inputs) -> Result<Reading, Why> {
        let own = self.own_read();
        let is_list = own.and_then(|read| self.payload(read)).is_some_and(|it| it.is_list());
        let method = self.operation.method;
        if method == Method::Post
            && let Some(item) = self.item_read()
        {
            match self.creation(item, inputs) {
                Err(_) if own.is_some() => {}
                derived => return derived,
            }
        }
        let subject = match own {
            Some(read) if is_list => return self.list_change(read, inputs),
            Some(read) => Subject::at(self, read, "current", inputs)?,
            None if self.operation.key().is_some() => Subject::in_parent_list(self, inputs)?,
            None => return self.change_of_state(inputs),
        };
        match method {
            Method::Delete => self.deletion(subject, inputs),
            _ => self.update(subject, inputs),
        }
    }
}

const NO_READ: &str = "the description has no GET that shows what it changes";

impl Reading {
    /// `name`, or one like it that no fact or expectation has yet.
    fn fresh(&self, name: &str) -> String {
        let facts = self.facts.iter().map(|fact| &fact.member.name);
        let taken: Vec<_> = facts.chain(self.expect.iter().map(|it| &it.name)).collect();
        let mut name = name.to_owned();
        while taken.iter().any(|it| letters(it) == letters(&name)) {
            name += "_now";
        }
        name
    }

    /// Returns the name that it got.
    fn fact(&mut self, name: &str, ty: Type, is_optional: bool, value: String) -> String {
        let name = self.fresh(name);
        self.facts.push(Fact { member: Member::new(&name, "", is_optional, ty), value });
        name
    }

    fn expect_fact(&mut self, name: String, equals: impl Into<serde_json::Value>) {
        self.expect.push(Expectation { name, shows: None, check: "equals", value: equals.into() });
    }

    fn expect_shown(&mut self, name: &str, shows: String, equals: impl Into<serde_json::Value>) {
        let (name, shows) = (self.fresh(name), Some(shows));
        self.expect.push(Expectation { name, shows, check: "equals", value: equals.into() });
    }

    fn refuse(&mut self, when: String, code: &'static str, message: String) {
        self.refusals.push(Refusal { when, code, message });
    }

    /// A proposal whose request has one of these fields ends `accepted` at best.
    fn leave_unchecked<'i>(&mut self, inputs: impl IntoIterator<Item = &'i Input>) {
        for input in inputs.into_iter().filter(|input| !input.is_constant()) {
            match input.is_always_sent() {
                true => self.unchecked_when.push((input.name().into(), None)),
                false => self.unchecked.push(input.name().into()),
            }
        }
    }

    /// The same, but fails where every request has a field that casts doubt on the read itself.
    fn cannot_show<'i>(
        &mut self,
        inputs: impl IntoIterator<Item = &'i Input>,
        casts_doubt: fn(&Input) -> bool,
    ) -> Result<(), Why> {
        for input in inputs.into_iter().filter(|input| !input.is_constant()) {
            if input.is_always_sent() && casts_doubt(input) {
                return Err(format!("no read shows `{}`", input.name()));
            }
            self.leave_unchecked([input]);
        }
        Ok(())
    }

    /// Why no proposal can end `executed`, although a read shows a part of the write.
    pub(crate) fn never_shown(&self) -> Option<Why> {
        let always = self.unchecked_when.iter().filter(|(_, condition)| condition.is_none());
        let names = Vec::from_iter(always.map(|(name, _)| name.as_str()));
        (!names.is_empty()).then(|| format!("no read shows `{}`", names.join("`, `")))
    }
}

/// Whether a field may say which thing is meant, as a branch does of a file. A read that lacks it
/// could look at another.
fn is_selecting(input: &Input) -> bool {
    let is_free = matches!(input.member.ty.inner(), Type::Text(text) if text.choices.is_empty());
    let is_id = among(&last_word(input.name()), "id ids");
    let says_how = among(&last_word(input.name()), "sha etag version policy mode strategy");
    (is_free || is_id) && !is_prose(input.name()) && !says_how && input.path.len() <= 1
}

fn fact_text() -> Type {
    Type::text(FACT_LENGTH)
}

fn fact_texts() -> Type {
    Type::List(Box::new(fact_text()), FACT_ITEMS)
}
