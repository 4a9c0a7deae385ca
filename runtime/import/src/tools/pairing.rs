//! Suggests the read tool that confirms a write, from the names and schemas of the two.
//!
//! MCP says nothing of how tools relate. So where a guess could be wrong, the expectation has no fact
//! of its name: a read that misses the effect then gives `unconfirmed`, and never `failed`.

use serde_json::{Map, Value, json};
use writgate_schema::routes::Tool;

use super::Listed;
use crate::{
    description::{Kind, Node, Schemas},
    files::Confirmation,
    handler::{Expectation, Fact, Reading, Refusal},
    inputs::{Input, Inputs, Member, Type, constant},
    names::{access, among, is_plain, literal, singular, template, words},
};

const SETS: &str = "write set put save store update";
const CREATES: &str = "create add make";
const DELETES: &str = "delete remove";
const READS: &str = "read get list";
/// A tool with such a word describes a thing, and does not give its content.
const DESCRIBES: &str = "info stat metadata";
const CONTENTS: &str = "content contents text body value";
const FILES: &str = "file directory folder path";
/// A read with such an argument may give only a part of its list.
const PAGING: &str = "limit max page cursor offset count top first after skip size";
/// Beside an error, servers say with an empty answer or an `error` field that a thing is not there.
const EXISTS: &str = "current is not none and current.text not in ['', 'null'] \
    and current.data != {'result': none} and not current.data.error";
const FACT_LENGTH: usize = 60_000;
const MAX_READERS: usize = 500;

/// A tool's name, as in `git_create_branch` or `issue_delete`.
struct Phrase {
    verb: String,
    noun: String,
    describes: bool,
}

impl Phrase {
    fn of(name: &str) -> Self {
        let is_verb = |word: &str| [SETS, CREATES, DELETES, READS].iter().any(|it| among(word, it));
        let all = words(name);
        let noun = all.iter().rfind(|word| !is_verb(word) && !among(word, DESCRIBES));
        Self {
            verb: all.iter().find(|word| is_verb(word)).cloned().unwrap_or_default(),
            noun: noun.map(|noun| stem(noun)).unwrap_or_default(),
            describes: all.iter().any(|word| among(word, DESCRIBES)),
        }
    }
}

/// One spelling for a noun's singular and its plural.
fn stem(noun: &str) -> String {
    let noun = singular(noun);
    noun.strip_suffix('y').map_or_else(|| noun.trim_end_matches('e').into(), |it| format!("{it}i"))
}

/// A write and a read tool that can be called with the write's own values.
struct Pair<'a> {
    write: &'a Phrase,
    read: Phrase,
    inputs: &'a Inputs,
    tool: &'a Tool,
    arguments: Map<String, Value>,
    /// The read has an argument that the write lacks, and that was filled in from its schema.
    is_filled: bool,
    is_paged: bool,
    /// What the write sends and the read does not take.
    others: Vec<&'a Input>,
    schemas: Schemas<'a>,
    output: Node<'a>,
}

type Found = Option<(Reading, Confirmation)>;

pub(super) fn find(write: &Listed, inputs: &Inputs, all: &[Listed]) -> Found {
    let phrase = Phrase::of(&write.id);
    let readers = all.iter().filter(|it| it.claims_to_read && !it.is_outdated && it.id != write.id);
    let pairs: Vec<_> =
        readers.take(MAX_READERS).filter_map(|it| Pair::of(&phrase, inputs, it)).collect();
    [Pair::by_content, Pair::by_items, Pair::by_line, Pair::by_existence]
        .iter()
        .find_map(|rule| pairs.iter().find_map(rule))
}

impl<'a> Pair<'a> {
    fn of(write: &'a Phrase, inputs: &'a Inputs, reader: &'a Listed) -> Option<Self> {
        let schemas = Schemas::new(&reader.input);
        let taken = schemas.node(&reader.input.source());
        let (mut arguments, mut is_filled) = (Map::new(), false);
        for (name, source) in taken.properties.iter().filter(|(name, _)| is_plain(name)) {
            let is_required = taken.required.contains(name);
            let value = match inputs.sent().find(|input| input.path == [*name]) {
                Some(input) if is_required && input.is_always_sent() => {
                    inputs.bound(input).written()
                }
                _ if !is_required => continue,
                _ => {
                    is_filled = true;
                    constant(&widest_choice(&schemas.node(source))?)
                }
            };
            arguments.insert((*name).into(), value);
        }
        let is_paged =
            taken.properties.iter().flat_map(|(name, _)| words(name)).any(|it| among(&it, PAGING));
        let is_key =
            |input: &Input| matches!(&input.path[..], [name] if arguments.contains_key(name));
        let others = inputs.sent().filter(|it| !is_key(it) && !it.is_constant()).collect();
        let schemas = Schemas::new(&reader.output);
        let output = schemas.node(&reader.output.source());
        let (read, tool) = (Phrase::of(&reader.id), reader.pin.as_ref()?);
        let is_whole = arguments.len() == taken.required.len() && !reader.needs_task;
        is_whole.then_some(Self {
            write,
            read,
            inputs,
            tool,
            arguments,
            is_filled,
            is_paged,
            others,
            schemas,
            output,
        })
    }

    /// `write_file` by `read_text_file`: the read gives back what was written.
    fn by_content(&self) -> Found {
        let is_set = among(&self.write.verb, SETS);
        let is_alike = self.read.noun == self.write.noun && among(&self.read.verb, "read get");
        if !is_set
            || !is_alike
            || self.read.describes
            || self.is_filled
            || self.arguments.is_empty()
        {
            return None;
        }
        // SDKs wrap any text in one field, so only "read" says that it is the content and nothing else.
        if self.output.properties.len() <= 1 && self.read.verb != "read" {
            return None;
        }
        let (mut reading, mut shown, mut after) = (Reading::default(), Vec::new(), json!({}));
        for input in &self.others {
            let ty = match &input.member.ty {
                Type::Text(text) if text.format.is_none() => Type::text(FACT_LENGTH),
                Type::Integer { .. } => Type::any_integer(),
                Type::Flag => Type::Flag,
                _ => continue,
            };
            let ([name], value) = (&input.path[..], self.inputs.bound(input)) else { continue };
            let expression = match self.schemas.property(&self.output, name) {
                Some((key, node)) if node.is_scalar() => {
                    after["json"][key] = value.sample.clone();
                    access("current.data", &[key])
                }
                None if self.is_plain_text() && among(name, CONTENTS) && shown.is_empty() => {
                    after["body"] = value.sample.clone();
                    "current.text".into()
                }
                _ => continue,
            };
            reading.facts.push(fact(input.name(), true, ty, expression));
            reading.expect.push(Expectation::equal(input.name(), None, value.written()));
            reading.script.given.push(input.name().into());
            shown.push(*input);
        }
        // Any other argument, such as a comment, may add something each time.
        reading.is_repeatable = shown.len() == self.others.len();
        let replies = [json!({ "error": "not found" }), after];
        self.found(reading, &shown, true, replies).filter(|_| !shown.is_empty())
    }

    /// `create_entities` by `read_graph`: the read has a list with the items that the write names.
    fn by_items(&self) -> Found {
        let creates = self.creates().filter(|_| !self.is_paged)?;
        let input = self
            .others
            .iter()
            .find(|it| matches!(it.member.ty, Type::List(..)) && it.is_always_sent())?;
        let is_noun = |name: &str| words(name).last().is_some_and(|it| stem(it) == self.write.noun);
        let (key, list) =
            self.output.properties.iter().find(|(name, _)| is_plain(name) && is_noun(name))?;
        let item = self.schemas.node(&self.schemas.node(list).items);
        let (sent, listed) = (self.inputs.bound(input), access("current.data", &[key]));
        let (listed, with_them) = match input.member.ty.inner() {
            Type::Record(members) => {
                let has =
                    |it: &Member| item.properties.iter().any(|(name, _)| *name == it.api_name);
                members.iter().all(has).then_some(())?;
                (format!("{listed} | only({})", sent.expression), sent.sample.clone())
            }
            Type::Text(_) if !creates => {
                let (field, _) =
                    self.schemas.property(&item, singular(words(input.name()).last()?))?;
                (
                    format!("{listed} | pluck({})", literal(field)),
                    json!([{ field: sent.sample[0] }]),
                )
            }
            _ => return None,
        };
        let count = format!("{} | select('in', {listed}) | list | length", sent.expression);
        let all = format!("{} | length", sent.without_renames());
        let mut reading = Reading::default();
        if creates {
            reading.facts.push(fact("already_there", false, Type::any_integer(), count.clone()));
            reading.refusals.push(already_there(format!("facts.already_there == {all}")));
            reading.expect.push(Expectation::equal("present", Some(count), template(&all).into()));
        } else {
            reading.facts.push(fact("present", false, Type::any_integer(), count));
            reading.refusals.push(not_there("facts.present == 0".into()));
            reading.expect.push(Expectation::equal("present", None, 0.into()));
        }
        let replies = [json!({ "json": { *key: [] } }), json!({ "json": { *key: with_them } })];
        self.found(reading, &[input], false, in_order(creates, replies)).filter(|_| !self.is_filled)
    }

    /// `git_create_branch` by `git_branch`: the read lists names, one to a line.
    fn by_line(&self) -> Found {
        let creates = self.creates().filter(|_| !self.is_paged)?;
        let is_list = self.read.noun == self.write.noun && ["", "list"].contains(&&*self.read.verb);
        let is_name = |input: &&&Input| {
            let is_word = |word: &String| word == "name" || stem(word) == self.write.noun;
            input.is_always_sent() && words(input.name()).iter().all(is_word)
        };
        let input = self.others.iter().find(is_name).filter(|_| is_list && self.is_plain_text())?;
        let name = self.inputs.bound(input);
        // Lists put a mark before some names, as git does before the branch that is checked out.
        let lines =
            ["", "'* ' ~ ", "'+ ' ~ ", "'- ' ~ "].map(|mark| format!("{mark}{}", name.expression));
        let listed = format!(
            "[{}] | select('in', current.text | lines | map('trim') | list) | list | length > 0",
            lines.join(", ")
        );
        let mut reading = Reading::default();
        if creates {
            reading.facts.push(fact("already_there", false, Type::Flag, listed.clone()));
            reading.refusals.push(already_there("facts.already_there".into()));
            reading.expect.push(Expectation::equal("listed", Some(listed), true.into()));
        } else {
            reading.facts.push(fact("listed", false, Type::Flag, listed));
            reading.refusals.push(not_there("not facts.listed".into()));
            reading.expect.push(Expectation::equal("listed", None, false.into()));
        }
        let replies = [json!({ "body": "" }), json!({ "body": name.sample.as_str()? })];
        self.found(reading, &[input], false, in_order(creates, replies))
    }

    /// `create_directory` by `get_file_info`: the read is an error while the thing is not there.
    fn by_existence(&self) -> Found {
        let creates = self.creates()?;
        let is_file = |noun: &str| FILES.split(' ').any(|it| stem(it) == noun);
        let is_alike = self.read.noun == self.write.noun
            || self.read.describes && is_file(&self.read.noun) && is_file(&self.write.noun);
        if !is_alike
            || !among(&self.read.verb, "read get")
            || self.is_filled
            || self.arguments.is_empty()
        {
            return None;
        }
        let reading = Reading {
            facts: vec![fact("exists", false, Type::Flag, EXISTS.into())],
            refusals: vec![match creates {
                true => already_there("facts.exists".into()),
                false => not_there("not facts.exists".into()),
            }],
            expect: vec![match creates {
                true => Expectation::equal("exists", None, true.into()),
                // The read may have yet another way to say that the thing is gone.
                false => Expectation::equal("is_there", Some(EXISTS.into()), false.into()),
            }],
            ..Reading::default()
        };
        let replies = [json!({ "error": "not found" }), json!({ "body": "It is there." })];
        self.found(reading, &[], true, in_order(creates, replies))
    }

    /// `false` for a deletion, and `None` for any other write.
    fn creates(&self) -> Option<bool> {
        let verb = &self.write.verb;
        (among(verb, CREATES) || among(verb, DELETES)).then(|| among(verb, CREATES))
    }

    fn is_plain_text(&self) -> bool {
        let is_text = |(_, source): &(&str, _)| self.schemas.node(source).kind == Kind::Text;
        self.output.properties.len() <= 1 && self.output.properties.iter().all(is_text)
    }

    /// `None` where every call has a part that the read does not show.
    fn found(
        &self,
        mut reading: Reading,
        shown: &[&Input],
        may_be_missing: bool,
        replies: [Value; 2],
    ) -> Found {
        for input in self.others.iter().filter(|it| shown.iter().all(|shown| shown.path != it.path))
        {
            if input.is_always_sent() {
                return None;
            }
            reading.unchecked.push(input.name().into());
        }
        let ([before, after], arguments) = (replies, self.arguments.clone());
        Some((
            reading,
            Confirmation { tool: self.tool.clone(), arguments, may_be_missing, before, after },
        ))
    }
}

/// For an argument that only says which kind of things to list.
fn widest_choice(node: &Node) -> Option<Value> {
    let is_offered = |word: &&str| {
        node.choices.iter().any(|choice| *choice == word)
            || node.choices.is_empty() && node.description.contains(&format!("'{word}'"))
    };
    ["all", "local"].into_iter().find(is_offered).map(Value::from)
}

fn in_order(creates: bool, [without, with]: [Value; 2]) -> [Value; 2] {
    if creates { [without, with] } else { [with, without] }
}

fn fact(name: &str, is_optional: bool, ty: Type, value: String) -> Fact {
    Fact { member: Member::new(name, "", is_optional, ty), value }
}

fn already_there(when: String) -> Refusal {
    Refusal {
        when,
        code: "already-there",
        message: "What this would create is there already".into(),
    }
}

fn not_there(when: String) -> Refusal {
    Refusal { when, code: "not-there", message: "What this would remove is not there".into() }
}
