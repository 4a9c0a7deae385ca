//! Takes an operation's parameters and body apart into inputs, and leaves out those that are not safe.

use std::collections::{HashMap, HashSet};

use super::{
    Giver, Input, Inputs, Member, Text, Type,
    danger::{self, Danger},
    types::{NAME_LENGTH, Typing, USUAL_DEPTH, is_outdated, is_set_by_target, scalar},
};
use crate::{
    description::{
        Encoding, Kind, Method, Node, Operation, Parameter, Place, Schemas, Segment, description_of,
    },
    names::{among, is_plain, last_word, letters, may_hold_slashes, snake},
    options::Options,
};

const MAX_DEPTH: usize = 12;
const MAX_INPUTS: usize = 2000;
/// They change what a request means or how it is answered, and not the thing.
const CONTROLS: &str = "dryrun validateonly pretty expand fields select fieldmanager fieldvalidation \
    watch callback sudo alt prettyprint allowwatchbookmarks sendinitialevents timeoutseconds \
    resourceversionmatch managedfields method httpmethod";
/// A header of this name says which version of the API is meant, and a handler may set it.
const VERSION_HEADERS: &str = "accept-version api-version x-api-version intercom-version if-match \
    notion-version odata-version square-version stripe-version x-github-api-version x-ms-version";

pub(crate) struct Request<'a, 'd> {
    pub operation: &'a Operation<'d>,
    pub schemas: &'a Schemas<'d>,
    pub options: &'a Options,
    /// What a read of the same path shows, for an update whose body is not described.
    pub resource: Option<&'a Node<'d>>,
}

struct Collector<'a, 'd> {
    operation: &'a Operation<'d>,
    typing: Typing<'a, 'd>,
    is_update: bool,
    inputs: Vec<Input>,
}

pub(crate) fn collect(request: &Request) -> Result<Inputs, String> {
    let Request { operation, schemas, options, resource } = *request;
    let is_named = |path: &[&str]| {
        options.names().any(|name| {
            let named: Vec<_> = name.split('.').map(letters).collect();
            // A path may start anywhere, such as at the list that holds the field.
            (0..path.len()).any(|start| {
                let tail = &path[start..];
                (start == 0 || tail.len() > 1 || named.len() > 1)
                    && tail.len() <= named.len()
                    && tail.iter().zip(&named).all(|(key, name)| letters(key) == *name)
            })
        })
    };
    let literals = operation.stem().iter().rev().filter_map(|segment| match segment {
        Segment::Literal(word) => Some(*word),
        _ => None,
    });
    let typing = Typing { schemas, resource: literals.take(2).collect(), is_named: &is_named };
    let is_update = resource.is_some();
    let mut collector = Collector { operation, typing, is_update, inputs: Vec::new() };
    for name in operation.path_names() {
        collector.path_parameter(name)?;
    }
    collector.allow_slashes();
    if operation.method != Method::Get {
        collector.body(resource)?;
    }
    for parameter in &operation.parameters {
        collector.parameter(parameter)?;
    }
    let mut inputs = collector.inputs;
    if inputs.len() >= MAX_INPUTS {
        return Err(format!("its request has more than the limit of {MAX_INPUTS} fields"));
    }
    tie_to_path(operation, &mut inputs);
    name(&mut inputs);
    Ok(Inputs(inputs))
}

impl<'d> Collector<'_, 'd> {
    fn node_of(&self, parameter: &Parameter<'d>) -> Node<'d> {
        let node = self.typing.schemas.node(&parameter.schema);
        let own = Some(description_of(parameter.written)).filter(|text| !text.is_empty());
        let description = own.unwrap_or(node.description);
        let is_deprecated = parameter.written["deprecated"] == true;
        Node { description, is_deprecated, is_read_only: false, ..node }
    }

    fn path_parameter(&mut self, name: &'d str) -> Result<(), String> {
        if !is_plain(name) {
            return Err("a parameter in its path has a name that cannot be written".into());
        }
        if self.inputs.iter().any(|input| input.path == [name]) {
            return Ok(());
        }
        let parameter = self.operation.parameter(Place::Path, name);
        let node = parameter.map(|it| self.node_of(it)).unwrap_or_default();
        let kind = if node.kind == Kind::Number { Kind::Integer } else { node.kind };
        let mut ty = scalar("name", &Node { kind, formats: Vec::new(), ..node.clone() });
        if let Type::Text(text) = &mut ty {
            text.max = text.max.min(NAME_LENGTH);
            text.choices.retain(|choice| !choice.contains('/') && !choice.starts_with('.'));
            text.pattern.take_if(|(_, it)| it.len() > text.max || it.contains(['/', '.', ':']));
        }
        // Any other name in a path only says which of the target's own things is meant.
        let is_passed_on = last_word(name) == "path" && self.typing.resource.contains(&"proxy");
        let is_url = among(&last_word(name), "url uri") || is_passed_on;
        let is_url = is_url && matches!(ty, Type::Text(_));
        let danger = is_url.then_some(Danger::Url);
        let member = Member { danger, ..Member::new(name, node.description, false, ty) };
        let is_marked = parameter.is_some_and(|it| it.written["x-multi-segment"] == true);
        let has_slashes = is_marked || may_hold_slashes(name);
        self.inputs.push(Input { has_slashes, ..Input::new(member, Place::Path, &[name]) });
        Ok(())
    }

    /// A route can have one such segment.
    fn allow_slashes(&mut self) {
        let mut is_taken = false;
        for input in self.inputs.iter_mut().rev() {
            let segment = Segment::Parameter(&input.member.api_name);
            let is_alone = self.operation.segments.iter().filter(|it| **it == segment).count() == 1;
            let is_free = matches!(&input.member.ty, Type::Text(text) if text.choices.is_empty());
            input.has_slashes &= is_alone && is_free && !is_taken;
            is_taken |= input.has_slashes;
        }
    }

    fn parameter(&mut self, parameter: &Parameter<'d>) -> Result<(), String> {
        let Parameter { name, place, is_required, written, .. } = *parameter;
        let is_version = among(&name.to_ascii_lowercase(), VERSION_HEADERS);
        let is_in_body = self.inputs.iter().any(|it| it.place == Place::Body && it.path == [name]);
        match place {
            Place::Path => return Ok(()),
            Place::Header if !(is_required && is_version) => return Ok(()),
            Place::Query if is_in_body && !is_required => return Ok(()),
            _ => {}
        }
        let first = self.inputs.len();
        let node = self.node_of(parameter);
        // A parameter is text on the wire, whatever the description leaves unsaid.
        let kind = if node.kind == Kind::Any { Kind::Text } else { node.kind };
        self.field(place, &[name], &Node { kind, ..node }, usize::from(!is_required))?;
        let style = written["collectionFormat"].as_str().or(written["style"].as_str());
        let separator = match style {
            Some("multi" | "deepObject") => None,
            Some("ssv" | "spaceDelimited") => Some(' '),
            Some("pipes" | "pipeDelimited") => Some('|'),
            _ => (written["explode"] == false || written["type"] == "array").then_some(','),
        };
        for input in &mut self.inputs[first..] {
            let is_list = matches!(&input.member.ty, Type::List(item, _) if item.is_scalar());
            input.separator = separator.filter(|_| is_list);
            // A longer one would pass the limit of a URL.
            if let (Place::Query | Place::Header, Type::Text(text)) =
                (place, input.member.ty.inner_mut())
            {
                text.max = text.max.min(NAME_LENGTH.max(text.min));
            }
        }
        Ok(())
    }

    fn body(&mut self, resource: Option<&Node<'d>>) -> Result<(), String> {
        let Some(body) = &self.operation.body else { return Ok(()) };
        let mut node = self.typing.schemas.node(&body.schema);
        if node.is_unresolved {
            return Err("a `$ref` in its body leads out of the description or to nothing".into());
        }
        let is_raw = matches!(body.encoding, Encoding::Text | Encoding::Bytes);
        let is_patch = matches!(self.operation.method, Method::Patch | Method::Put);
        if let Some(resource) = resource.filter(|it| is_patch && node.is_opaque() && it.is_record())
            && node.values.is_none()
        {
            node = Node { required: HashSet::new(), ..resource.clone() };
        }
        let member = if is_raw {
            let format = (body.encoding == Encoding::Bytes).then_some("base64");
            let ty = Type::Text(Text { min: 1, max: 60_000, format, ..Text::default() });
            let is_program =
                ["script", "sql", "graphql"].iter().any(|it| body.media_type.contains(it));
            let text = Node { kind: Kind::Text, ..Node::default() };
            let danger = danger::of("content", &text, &self.typing.resource);
            let danger = danger.or(is_program.then_some(Danger::Command));
            Member { danger, ..Member::new("content", node.description, false, ty) }
        } else if !node.properties.is_empty() {
            return self.object(Place::Body, &[], &node, 0);
        } else if node.is_opaque() && node.values.is_none() {
            // Descriptions give an empty schema to requests that have no body, and to those they know nothing of.
            let needs_body = is_patch && body.is_required && node.kind == Kind::Object;
            if !needs_body {
                return Ok(());
            }
            self.typing.member(&["body"], &node, false).0
        } else if body.encoding == Encoding::Multipart {
            return Err("the parts of its body are not described".into());
        } else {
            let name = Some(self.operation.last_literal()).filter(|name| is_plain(name));
            let name = name.filter(|_| node.kind == Kind::List).unwrap_or("value");
            self.typing.member(&[name], &node, false).0
        };
        self.inputs.push(Input::new(member, Place::Body, &[]));
        Ok(())
    }

    fn object(
        &mut self,
        place: Place,
        path: &[&str],
        node: &Node<'d>,
        needed_from: usize,
    ) -> Result<(), String> {
        // Where a `spec` says what is wanted, the `status` beside it is the target's to write.
        let has_spec = node.properties.iter().any(|(name, _)| *name == "spec");
        let is_status = self.operation.last_literal() == "status";
        for (name, source) in &node.properties {
            let is_required = node.required.contains(name);
            let child = self.typing.schemas.node(source);
            let is_theirs = has_spec && *name == if is_status { "spec" } else { "status" };
            if is_theirs && !is_required || is_set_by_target(&child) {
                continue;
            }
            let path = [path, &[name]].concat();
            self.field(place, &path, &child, if is_required { needed_from } else { path.len() })?;
        }
        Ok(())
    }

    fn field(
        &mut self,
        place: Place,
        path: &[&str],
        node: &Node<'d>,
        needed_from: usize,
    ) -> Result<(), String> {
        let (name, is_optional) = (path.last().copied().unwrap_or_default(), needed_from > 0);
        if !is_plain(name) || self.inputs.len() >= MAX_INPUTS {
            let is_fatal = !is_optional && !is_plain(name);
            let why = "a required field has a name that cannot be written";
            return if is_fatal { Err(why.into()) } else { Ok(()) };
        }
        let is_deep = path.len() >= USUAL_DEPTH && is_optional && !(self.typing.is_named)(path);
        let encoding = self.operation.body.as_ref().map(|body| body.encoding);
        let is_part = place == Place::Body && encoding == Some(Encoding::Multipart);
        if node.is_record() && !is_deep && path.len() < MAX_DEPTH && !is_part {
            let first = self.inputs.len();
            self.object(place, path, node, needed_from)?;
            if is_optional && (is_outdated(node) || among(&letters(name), CONTROLS)) {
                let inner = self.inputs[first..].iter_mut();
                inner.for_each(|input| input.giver = Giver::Nobody("it is deprecated"));
            }
            return Ok(());
        }
        let unknown = Node::default();
        let typed = if node.is_record() && !is_part { &unknown } else { node };
        let (member, is_partial) = self.typing.member(path, typed, is_optional);
        let is_type_mark = path.len() == 1 && among(name, "apiVersion kind") && {
            let body = self.operation.body.as_ref().map(|it| self.typing.schemas.node(&it.schema));
            let has = |it: Node| it.properties.iter().any(|(name, _)| *name == "apiVersion");
            body.is_some_and(|body| body.is_opaque() || has(body)) && node.choices.is_empty()
        };
        let giver = match (&node.choices[..], member.dangers().first()) {
            ([only], _) if !is_optional && node.is_scalar() => Giver::Fixed((*only).clone()),
            _ if !is_optional => Giver::Agent,
            _ if is_deep && (node.is_record() || path.len() > USUAL_DEPTH) => {
                Giver::Nobody("it is nested deeply")
            }
            (_, Some((_, danger))) => Giver::Nobody(danger.as_str()),
            _ if is_outdated(node) => Giver::Nobody("it is deprecated"),
            _ if among(&letters(name), CONTROLS) && name != "method" || is_type_mark => {
                Giver::Nobody("it steers the request, and is no part of the thing")
            }
            // The list would replace one whose items have more in them.
            _ if is_partial && self.is_update => Giver::Nobody("its items hold unsafe fields"),
            _ => Giver::Agent,
        };
        self.inputs.push(Input {
            giver,
            needed_from,
            is_clearable: self.is_update && node.is_nullable && member.ty.is_scalar() && !is_part,
            is_file: is_part && node.has_format("binary"),
            may_be_ignored: is_optional && may_be_ignored(node.description),
            ..Input::new(member, place, path)
        });
        Ok(())
    }
}

fn may_be_ignored(description: &str) -> bool {
    let text = description.to_ascii_lowercase();
    let says =
        |verb| ["if", "when", "unless"].iter().any(|it| text.contains(&format!("{verb} {it} ")));
    ["unused", "ignored", "not used", "only used", "no effect"].into_iter().any(says)
}

/// A body that names its own place must name the one in the path.
fn tie_to_path(operation: &Operation, inputs: &mut [Input]) {
    let in_path = inputs.iter().take_while(|input| input.place == Place::Path).count();
    let (in_path, others) = inputs.split_at_mut(in_path);
    for input in others.iter_mut().filter(|input| input.member.ty.is_scalar()) {
        let name = letters(&input.member.api_name);
        let is_own_id = |it: &Input| {
            input.path == ["id"]
                && operation.key() == Some(&it.member.api_name)
                && among(&last_word(it.name()), "id identifier uuid")
        };
        let same = in_path.iter().position(|it| letters(it.name()) == name || is_own_id(it));
        let is_address = match &input.path[..] {
            [parent, _] => among(parent, "metadata meta"),
            [_] => among(&last_word(&input.member.api_name), "id identifier uuid"),
            _ => false,
        };
        if let Some(index) = same.filter(|_| is_address) {
            let is_needed = input.needed_from == 0 || operation.method == Method::Put;
            input.giver = if is_needed { Giver::SameAs(index) } else { Giver::Nobody("") };
        }
    }
}

/// Each gets the API's name for it, with as many of its parents' as it takes to be the only one.
fn name(inputs: &mut [Input]) {
    let candidate = |input: &Input, keys: usize| match input.path.len() {
        0 => input.member.name.clone(),
        length => snake(&input.path[length.saturating_sub(keys)..].join("_")),
    };
    let mut rivals = HashMap::<_, usize>::new();
    for input in inputs.iter() {
        for keys in 1..=input.path.len() {
            *rivals.entry(letters(&candidate(input, keys))).or_default() += 1;
        }
    }
    let mut order: Vec<_> = (0..inputs.len()).collect();
    order.sort_by_key(|index| inputs[*index].path.len().max(1));
    let mut taken = HashSet::new();
    for index in order {
        let input = &inputs[index];
        let is_telling = |name: &String| !among(name, "id type enabled value mode key url");
        let short = (1..input.path.len()).map(|keys| candidate(input, keys)).filter(is_telling);
        let short = short.filter(|name| rivals.get(&letters(name)) == Some(&1));
        // What stands in `metadata` or `spec` is the thing's own.
        let is_own = input.path.len() == 2 && among(&input.path[0], "metadata meta spec");
        let whole = candidate(input, MAX_DEPTH);
        let name = (is_own.then(|| candidate(input, 1)).into_iter().chain(short))
            .chain([whole.clone(), format!("new_{whole}")])
            .chain((2..).map(|number| format!("{whole}{number}")))
            .find(|name| taken.insert(letters(name)));
        inputs[index].member.name = name.unwrap_or(whole);
    }
}
