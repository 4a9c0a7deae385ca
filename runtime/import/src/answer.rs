//! Derives a read action: which of a reply's fields the agent is given.

use std::{collections::HashSet, mem};

use serde_json::json;

use crate::{
    description::{Kind, Node, Operation, Place, Schemas},
    handler::{Address, Fact, Read, Reading, Reply, Script},
    inputs::{
        Giver, Inputs, Member, Type,
        danger::{self, Danger},
        types::is_outdated,
    },
    names::{access, among, is_plain, last_word, letters, snake},
    reply::{Payload, item_of},
};

/// Of one record, by its depth.
const MOST_FIELDS: [usize; 3] = [24, 12, 6];
/// How many of one record's fields are looked at.
const MOST_CANDIDATES: usize = 500;
/// A longer list or text is cut, and the answer says so.
const MOST_ITEMS: usize = 100;
const MOST_INNER_ITEMS: usize = 20;
const TEXT_LENGTH: usize = 20_000;
const LISTED_TEXT_LENGTH: usize = 1000;
/// What says which thing another one refers to.
const IDENTITY: &str = "id number name login title key slug sha";
const FOREMOST: &str = "id number name login title key slug sha state status type body description \
    metadata spec data labels user namespace createdat updatedat";

pub(crate) fn derive<'d>(
    operation: &Operation<'d>,
    schemas: &Schemas<'d>,
    address: Address,
    inputs: &mut Inputs,
) -> Result<Reading, String> {
    let mut read = Read { name: "answer".into(), address, ..Read::default() };
    let mut choosing =
        Choosing { schemas, resource: operation.last_literal(), surplus: Vec::new() };
    let (facts, reply, shown);
    match Payload::of(operation, schemas) {
        None if operation.has_empty_reply && operation.has_404 => {
            read.may_be_missing = true;
            let member = Member::new("exists", "", false, Type::Flag);
            facts = vec![Fact { member, value: "answer is not none".into() }];
            (reply, shown) = (Reply::Empty, json!({ "exists": true }));
        }
        Some(payload) if payload.is_list() => {
            let item = payload.item(schemas);
            let ty = choosing.single("item", &item, 0, LISTED_TEXT_LENGTH).ok_or(UNDESCRIBED)?;
            let member = Member::new("items", "", false, Type::List(Box::new(ty), MOST_ITEMS));
            let pages = payload.pages(operation, schemas);
            let paging = [pages.next.as_ref().map(|it| &it.0), pages.size.as_ref().map(|it| &it.0)];
            inputs.0.retain(|it| it.place != Place::Query || !paging.contains(&it.path.first()));
            read.query.extend(pages.size.clone().map(|(name, size)| (name, size.into())));
            read.stop_after = pages.next.as_ref().map(|_| MOST_ITEMS);
            read.pages = Some(pages);
            reply = Reply::Json(payload.wrap(member.ty.sample("items", |it| &it.api_name)));
            shown = json!({ "items": member.ty.sample("items", |it| &it.name) });
            facts = vec![Fact { member, value: "answer".into() }];
        }
        Some(payload) => {
            let members = choosing.members(&payload.node, 0, TEXT_LENGTH);
            let first = Type::Record(vec![members.first().ok_or(UNDESCRIBED)?.clone()]);
            reply = Reply::Json(payload.wrap(first.sample("", |it| &it.api_name)));
            shown = first.sample("", |it| &it.name);
            let thing = payload.within("answer");
            let fact = |member: Member| Fact { value: access(&thing, &[&member.api_name]), member };
            facts = members.into_iter().map(fact).collect();
        }
        None => return Err("the description has no JSON reply for it".into()),
    }
    // A stream would never end.
    for input in inputs.0.iter_mut().filter(|it| among(it.name(), "watch follow stream")) {
        if input.member.is_optional && !input.is_named {
            input.giver = Giver::Nobody("it asks for a stream");
        }
    }
    let before = vec![(read.address.sample.clone(), reply)];
    let script = Script { before, facts: Some(shown), ..Script::default() };
    Ok(Reading {
        reads: vec![read],
        facts,
        surplus: choosing.surplus,
        script,
        ..Reading::default()
    })
}

const UNDESCRIBED: &str = "the description names no field of its reply that can be shown";

struct Choosing<'a, 'd> {
    schemas: &'a Schemas<'d>,
    resource: &'d str,
    /// The paths of the fields that the type chosen last had no room for.
    surplus: Vec<String>,
}

impl<'d> Choosing<'_, 'd> {
    fn members(&mut self, node: &Node<'d>, depth: usize, length: usize) -> Vec<Member> {
        let Some(most) = MOST_FIELDS.get(depth) else { return Vec::new() };
        // Of another thing that this one refers to, it is enough to say which.
        let is_reference = depth > 0 && self.schemas.property(node, "id").is_some();
        let (mut members, mut seen) = (Vec::new(), HashSet::new());
        for (name, source) in node.properties.iter().take(MOST_CANDIDATES) {
            let is_link = among(&last_word(name), "url href link links")
                && !among(&snake(name), "html_url web_url");
            if !is_plain(name) || is_link || is_reference && !among(&letters(name), IDENTITY) {
                continue;
            }
            let child = self.schemas.node(source);
            if child.is_write_only || is_outdated(&child) || !seen.insert(letters(&snake(name))) {
                continue;
            }
            let ty = self.field(name, &child, depth, length);
            let within = mem::take(&mut self.surplus);
            members.extend(ty.map(|ty| (Member::new(name, "", true, ty), within)));
        }
        let rank = |member: &Member| match member.ty {
            _ if among(&letters(&member.name), FOREMOST) => 0,
            Type::Text(_) | Type::Integer { .. } => 1,
            _ => 2,
        };
        let mut ranked: Vec<_> = members.into_iter().enumerate().collect();
        ranked.sort_by_key(|(_, (member, _))| rank(member));
        let dropped = ranked.split_off(ranked.len().min(*most));
        self.surplus.extend(dropped.into_iter().map(|(_, (member, _))| member.api_name));
        let unseen = node.properties.iter().skip(MOST_CANDIDATES).map(|(name, _)| *name);
        self.surplus
            .extend(unseen.filter(|name| !is_reference && is_plain(name)).map(String::from));
        ranked.sort_by_key(|(place, _)| *place);
        for (_, (member, within)) in &ranked {
            self.surplus.extend(within.iter().map(|path| format!("{}.{path}", member.api_name)));
        }
        ranked.into_iter().map(|(_, (member, _))| member).collect()
    }

    fn field(&mut self, name: &str, node: &Node<'d>, depth: usize, length: usize) -> Option<Type> {
        let text = Node { kind: Kind::Text, formats: node.formats.clone(), ..Node::default() };
        let is_secret = danger::of(name, &text, &[self.resource]) == Some(Danger::Secret);
        match (node.kind, &node.values) {
            _ if is_secret && node.kind != Kind::Flag || name == "managedFields" => None,
            (Kind::List, _) => {
                let item = item_of(node, self.schemas);
                let is_deep = depth > 0 && item.is_record();
                let item = self.single(name, &item, depth + 1 + usize::from(is_deep), length)?;
                Some(Type::List(Box::new(item), MOST_INNER_ITEMS))
            }
            (Kind::Object, Some(values)) if node.properties.is_empty() => {
                // Tools keep whole copies of a thing in its annotations, and those of a secret too.
                let is_copy = name == "annotations";
                let is_text = self.schemas.node(values).kind == Kind::Text && !is_copy;
                is_text.then(|| Type::Map(Box::new(Type::text(length)), 10 * MOST_ITEMS))
            }
            _ => self.single(name, node, depth + 1, length),
        }
    }

    fn single(&mut self, name: &str, node: &Node<'d>, depth: usize, length: usize) -> Option<Type> {
        match node.kind {
            Kind::Flag => Some(Type::Flag),
            Kind::Integer => Some(Type::any_integer()),
            Kind::Number => Some(Type::text(100)),
            Kind::Text
                if name != "item" || danger::by_name(self.resource) != Some(Danger::Secret) =>
            {
                Some(Type::text(length))
            }
            Kind::Object => Some(self.members(node, depth, length))
                .filter(|members| !members.is_empty())
                .map(Type::Record),
            _ => None,
        }
    }
}
