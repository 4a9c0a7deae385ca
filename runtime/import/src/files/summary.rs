//! The `summary` of `action.toml`: what is done, to which thing, and with which values.

use super::{
    Handler,
    toml::{line, string},
};
use crate::{
    inputs::{
        Giver, Input, Type,
        danger::{self, Danger},
        types::is_prose,
    },
    names::{among, literal, template},
};

/// A summary may have 4,000 characters, and a value in it 200. Further fields are only named.
const MOST_VALUES: usize = 10;
const FOREMOST: &str = "name title state status enabled active";

impl Handler<'_, '_> {
    pub(super) fn summary(&self) -> String {
        let place = self.address.template.trim_matches('/');
        let created = self.reading.created.as_ref().map(|name| format!("/{name}"));
        let created = created.unwrap_or_default().replace(" | lower }}", " }}");
        let start = format!("{}: {place}{created}", self.operation.summary);
        let is_said = |input: &Input| created.contains(&format!(".{} ", input.name()));
        let mut fields =
            Vec::from_iter(self.inputs.changes().filter(|it| !it.is_constant() && !is_said(it)));
        fields.sort_by_key(|it| {
            let is_foremost = it.member.is_risky || among(it.name(), FOREMOST);
            (!it.is_always_sent(), !is_foremost, is_prose(it.name()))
        });
        let further = fields.split_off(MOST_VALUES.min(fields.len()));
        let mut pieces = Vec::from_iter(fields.into_iter().map(|input| self.value_of(input)));
        if !further.is_empty() {
            let is_named = |it: &&Input| further.iter().all(|other| other.name() != it.name());
            let named = self.params().filter(is_named).map(Input::name).chain(["clear"]);
            let named = Vec::from_iter(named.map(literal));
            // An expression has a limit, so the shorter list is written.
            let (filter, names) = match further.len() < named.len() {
                true => ("select", further.iter().map(|input| literal(input.name())).collect()),
                false => ("reject", named),
            };
            let others = format!("params | {filter}('in', [{}])", names.join(", "));
            pieces.push(template(&format!("'; also ' ~ {others} | join(', ') if {others} | list")));
        }
        if pieces.is_empty() {
            return line("summary", start);
        }
        let lines = [start].into_iter().chain(pieces).map(|piece| {
            let quoted = string(&piece);
            format!("  {}\\\n", &quoted[1..quoted.len() - 1])
        });
        format!("summary = \"\"\"\\\n{}\"\"\"\n", String::from_iter(lines))
    }

    fn value_of(&self, input: &Input) -> String {
        let (name, member) = (input.name(), &input.member);
        let value = match input.giver {
            Giver::Agent => format!("params.{name}"),
            _ => self.inputs.bound(input).expression,
        };
        let is_secret = member.dangers().iter().any(|(_, it)| *it == Danger::Secret)
            || danger::by_name(name) == Some(Danger::Secret) && member.ty != Type::Flag;
        let is_encoded = member.ty.format() == Some("base64") || member.about.contains("ase64");
        // Agents read the summary too. They are not told a setting, nor a fixed URL or the like.
        let is_private = input.giver == Giver::Operator
            || input.giver != Giver::Agent && !member.dangers().is_empty();
        let written = match member.ty {
            _ if is_secret || is_encoded || is_private => None,
            // Quotes and escapes keep a text from reading as further fields.
            Type::Text(_) => Some(format!("{value} | pprint")),
            Type::Flag => Some(format!("{value} | lower")),
            _ => Some(value.clone()),
        };
        let said = match written {
            None if input.is_always_sent() => return format!("; with {name}"),
            None => format!("'; with {name}'"),
            Some(written) if input.is_always_sent() => {
                return format!("; {name} = {}", template(&written));
            }
            Some(written) => format!("'; {name} = ' ~ {written}"),
        };
        let cleared = format!("'; {name} is cleared' if {value} is none else ");
        let cleared = if input.is_clearable { &cleared } else { "" };
        template(&format!("{cleared}{said} if {value} is defined"))
    }
}
