//! Finds the thing, or the list of things, in a reply, and how a list is paged.

use serde_json::Value;

use crate::{
    description::{Kind, Node, Operation, Place, Schemas, Source},
    handler::Pages,
    names::{access, among, is_plain, last_word, letters, may_hold_slashes},
};

/// What stands beside any list, to count or page it.
const PAGING: &str = "total totalcount totalsize count hasmore incompleteresults next previous \
    nextpage nextpagetoken nexttoken nextcursor cursor pagination paging links meta ok success \
    page perpage limit offset repositoryselection responsemetadata";
/// What stands beside a payload that has a general name, such as `result`.
const WRAPPING: &str = "errors messages resultinfo status code message error included requestid";
/// The same, but a thing can have these too, so they count only beside a list.
const LIST_WRAPPING: &str = "object url kind apiversion metadata etag";
const PAYLOADS: &str = "result results data items value values";
const PAGE_SIZE: i64 = 50;

/// The payload of a reply.
#[derive(Clone)]
pub(crate) struct Payload<'d> {
    /// The keys that lead to it.
    pub envelope: Vec<&'d str>,
    pub node: Node<'d>,
    whole: Node<'d>,
}

impl<'d> Payload<'d> {
    pub(crate) fn of(operation: &Operation<'d>, schemas: &Schemas<'d>) -> Option<Self> {
        let whole = schemas.node(&Source::Written(operation.reply?));
        let mut payload = Self { envelope: Vec::new(), node: whole.clone(), whole };
        while payload.envelope.len() < 2
            && let Some((key, inner)) = Self::unwrap(&payload.node, schemas)
        {
            payload.envelope.push(key);
            payload.node = inner;
        }
        Some(payload)
    }

    /// What an envelope holds, and its key. `None` for anything that is no envelope.
    fn unwrap(whole: &Node<'d>, schemas: &Schemas<'d>) -> Option<(&'d str, Node<'d>)> {
        let names = || whole.properties.iter().map(|(name, _)| letters(name));
        whole.properties.iter().take(16).find_map(|(key, source)| {
            let own = letters(key);
            let has_only = |lists: &[&str]| {
                names().all(|name| name == own || lists.iter().any(|list| among(&name, list)))
            };
            let is_general = among(&own, PAYLOADS);
            let could_be = has_only(&[PAGING, WRAPPING, LIST_WRAPPING]) && is_plain(key);
            if !could_be || among(&own, PAGING) || among(&own, WRAPPING) {
                return None;
            }
            let node = schemas.node(source);
            let is_payload = match node.kind {
                Kind::List => is_general || has_only(&[PAGING]),
                _ if among(&own, "result data") => has_only(&[PAGING, WRAPPING]),
                _ => node.is_record() && whole.properties.len() == 1,
            };
            // A shared envelope allows a text as well, and says nothing more of its payload.
            let kind = match node.kind {
                Kind::Text if node.properties.is_empty() => Kind::Any,
                Kind::Text => Kind::Object,
                kind => kind,
            };
            is_payload.then_some((*key, Node { kind, ..node }))
        })
    }

    /// The part of this reply that stands under the same key as another reply's whole payload.
    pub(crate) fn part_like(&self, other: &Self, schemas: &Schemas<'d>) -> Option<Self> {
        let (key, node) = schemas.property(&self.whole, other.envelope.first()?)?;
        Some(Self { envelope: vec![key], node, whole: self.whole.clone() })
    }

    pub(crate) fn is_list(&self) -> bool {
        self.node.kind == Kind::List
    }

    /// The expression for it, where `body` is that for the reply.
    pub(crate) fn within(&self, body: &str) -> String {
        access(body, self.envelope.as_slice())
    }

    /// A reply that holds this payload.
    pub(crate) fn wrap(&self, payload: Value) -> Value {
        nest(self.envelope.as_slice(), payload)
    }

    /// A list's items. Where one may be a text or an object with a name, APIs give the object.
    pub(crate) fn item(&self, schemas: &Schemas<'d>) -> Node<'d> {
        item_of(&self.node, schemas)
    }

    pub(crate) fn pages(&self, operation: &Operation<'d>, schemas: &Schemas<'d>) -> Pages {
        let parameter = |names: &str| {
            let mut all = operation.parameters(Place::Query);
            all.find(|it| is_plain(it.name) && among(&letters(it.name), names))
        };
        let size = parameter("perpage pagesize limit maxresults size top").map(|it| {
            let node = schemas.node(&it.schema);
            let size = node.maximum.map_or(PAGE_SIZE, |max| PAGE_SIZE.min(max as i64));
            (it.name.to_owned(), size.max(node.minimum.unwrap_or(1.0) as i64))
        });
        let items = self.within("reply");
        let numbered = parameter("page pagenumber pageno").and_then(|it| {
            let node = schemas.node(&it.schema);
            let is_from_zero = node.default.is_some_and(|first| *first == 0);
            let next = if is_from_zero { "page" } else { "page + 1" };
            matches!(node.kind, Kind::Integer | Kind::Number).then(|| (it.name.into(), next.into()))
        });
        let cursors = "cursor pagetoken nexttoken nextcursor continue continuationtoken after page";
        let by_cursor = || Some((parameter(cursors)?.name.into(), self.cursor(schemas)?));
        let by_last = || {
            let (more, _) = schemas.property(&self.whole, "has_more")?;
            let next = format!("({items} | last).id if {}", access("reply", &[more]));
            Some((parameter("startingafter")?.name.into(), next))
        };
        let by_offset = || {
            let name = parameter("offset skip startat")?.name;
            let (echo, _) = schemas.property(&self.whole, name)?;
            Some((name.into(), format!("{} + {items} | length", access("reply", &[echo]))))
        };
        let next = numbered.or_else(by_cursor).or_else(by_last).or_else(by_offset);
        let is_incomplete = next.is_none() && size.is_some();
        Pages { items, size: size.filter(|_| next.is_some()), next, is_incomplete }
    }

    /// The expression for where the next page starts.
    fn cursor(&self, schemas: &Schemas<'d>) -> Option<String> {
        let names = "next_cursor next_page_token next_token continuation_token continue cursor after \
            next_page";
        let find = |node: &Node<'d>| {
            let mut found = names.split_whitespace().filter_map(|it| schemas.property(node, it));
            found.find(|(_, node)| node.kind == Kind::Text).map(|(key, _)| key)
        };
        let parents = "metadata meta result_info pagination paging response_metadata cursors";
        let nested = || {
            parents.split_whitespace().find_map(|name| {
                let (parent, node) = schemas.property(&self.whole, name)?;
                Some(access("reply", &[parent, find(&node)?]))
            })
        };
        find(&self.whole).map(|key| access("reply", &[key])).or_else(nested)
    }
}

pub(crate) fn item_of<'d>(list: &Node<'d>, schemas: &Schemas<'d>) -> Node<'d> {
    let item = schemas.node(&list.items);
    let has_name = item.kind == Kind::Text && schemas.property(&item, "name").is_some();
    let is_expandable = schemas.property(&item, "object").is_some();
    Node { kind: if has_name && !is_expandable { Kind::Object } else { item.kind }, ..item }
}

pub(crate) fn nest(keys: &[impl AsRef<str>], value: Value) -> Value {
    keys.iter().rev().fold(value, |value, key| Value::from_iter([(key.as_ref(), value)]))
}

/// The field of a thing that a parameter in a path stands for.
#[derive(Clone)]
pub(crate) struct Key<'d> {
    pub path: Vec<&'d str>,
    /// People choose it. Otherwise the target does.
    pub is_name: bool,
}

impl<'d> Key<'d> {
    pub(crate) fn of(
        thing: &Node<'d>,
        parameter: &str,
        is_number: bool,
        schemas: &Schemas<'d>,
    ) -> Option<Self> {
        let last = last_word(parameter);
        let is_id = among(&last, "id identifier uuid guid uid pk sid");
        if thing.is_opaque() {
            return is_id.then(|| Self { path: vec!["id"], is_name: false });
        }
        let first = |names: &[&str], is_name: bool| {
            names.iter().find_map(|name| {
                let (key, node) = schemas.property(thing, name)?;
                let fits =
                    matches!(node.kind, Kind::Text | Kind::Any) || !is_name && node.is_scalar();
                fits.then(|| Self { path: vec![key], is_name })
            })
        };
        let nested = || {
            let (parent, metadata) = schemas.property(thing, "metadata")?;
            let (key, _) = schemas.property(&metadata, "name")?;
            Some(Self { path: vec![parent, key], is_name: true })
        };
        let has_text_id = schemas.property(thing, "id").is_some_and(|it| it.1.kind == Kind::Text);
        let is_name =
            last.ends_with("name") || among(&last, "slug key") || may_hold_slashes(parameter);
        if is_id {
            first(&["id", parameter, "uuid", "uid", "identifier", "tag", "sid"], false)
        } else if among(&last, "index number iid sha") {
            first(&[parameter, &last, "number", "iid"], false)
        } else if is_number || has_text_id && !is_name {
            first(&["id"], false)
        } else {
            let named = format!("{parameter}_name");
            let user = if last.ends_with("name") && last != "username" { "name" } else { "login" };
            let names = [parameter, &named, &last, user, "username", "slug", "name"];
            first(&names, true).or_else(nested)
        }
    }
}
