//! Applies what the user said about the fields.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;
use writgate_core::text::excerpt;

use super::{Giver, Input, Inputs, Member, Text, Type, danger::Danger, types::NAME_LENGTH};
use crate::{description::Place, names::letters, options::Options};

/// More optional fields than this help no agent. The nested ones are the first to go.
const MOST_OPTIONAL: usize = 60;

/// Adds to `used` the names among the options that this operation has.
pub(crate) fn narrow(
    inputs: &mut Inputs,
    options: &Options,
    used: &mut BTreeSet<String>,
) -> Result<(), String> {
    let inputs = &mut inputs.0;
    if options.fields.is_some() {
        let optional =
            inputs.iter_mut().filter(|it| it.giver == Giver::Agent && it.needed_from > 0);
        optional.for_each(|input| input.giver = Giver::Nobody("`--fields` does not name it"));
    }
    used.extend(options.names().filter(|name| !find(inputs, name).is_empty()).map(Into::into));
    for name in options.names() {
        for (index, inner) in find(inputs, name) {
            apply(&mut inputs[index], &inner, name, options)?;
        }
    }
    keep_objects_whole(inputs);
    let mut optional: Vec<_> = (inputs.iter_mut())
        .filter(|input| input.giver == Giver::Agent && input.needed_from > 0 && !input.is_named)
        .collect();
    optional.sort_by_key(|input| input.path.len());
    for input in optional.into_iter().skip(MOST_OPTIONAL) {
        input.giver = Giver::Nobody("there are too many optional fields");
    }
    keep_objects_whole(inputs);
    Ok(())
}

/// Each input that `name` means, with the keys that lead on into its records.
fn find(inputs: &[Input], name: &str) -> Vec<(usize, Vec<String>)> {
    let keys: Vec<_> = name.split('.').map(letters).collect();
    let all = || inputs.iter().enumerate().filter(|(_, it)| !matches!(it.giver, Giver::SameAs(_)));
    let path = |input: &Input| Vec::from_iter(input.path.iter().map(|key| letters(key)));
    let whole = all().find(|(_, input)| letters(input.name()) == letters(name));
    let inside = |(index, input): (usize, &Input)| {
        let rest = keys.strip_prefix(&path(input)[..]).filter(|_| !input.path.is_empty());
        let rest = rest.or_else(|| keys.strip_prefix(&[letters(input.name())]))?;
        let mut member = input.member.clone();
        descend(&mut member, rest).map(|_| (index, rest.to_vec()))
    };
    match whole.map(|(index, _)| (index, Vec::new())).or_else(|| all().find_map(inside)) {
        Some(one) => vec![one],
        // An object stands for those of its fields that are safe.
        None => (all().filter(|(_, it)| path(it).starts_with(&keys)))
            .filter(|(_, input)| input.member.dangers().is_empty())
            .map(|(index, _)| (index, Vec::new()))
            .collect(),
    }
}

fn descend<'m>(member: &'m mut Member, keys: &[String]) -> Option<&'m mut Member> {
    let Some((key, rest)) = keys.split_first() else { return Some(member) };
    let Type::Record(members) = member.ty.inner_mut() else { return None };
    descend(members.iter_mut().find(|inner| letters(&inner.name) == *key)?, rest)
}

fn apply(input: &mut Input, inner: &[String], name: &str, options: &Options) -> Result<(), String> {
    let refuse = |why: &str| Err(format!("`{}` {why}", excerpt(name, 100)));
    let has = |list: &[String]| list.iter().any(|each| each == name);
    let (fixed, is_setting) = (options.fix.get(name), has(&options.setting));
    if usize::from(fixed.is_some()) + usize::from(is_setting) + usize::from(has(&options.choice))
        > 1
    {
        return refuse("can only be one of fixed, a setting and a choice");
    }
    input.is_named = true;
    if !input.is_sent() {
        input.giver = Giver::Agent;
    }
    let setting = [std::slice::from_ref(&input.member.name), inner].concat().join("_");
    let Some(member) = descend(&mut input.member, inner) else { return Ok(()) };
    let is_free_form = member.danger == Some(Danger::FreeForm);
    if has(&options.choice) {
        let setting = Some(setting);
        match member.ty.inner_mut() {
            Type::Text(text) if !is_free_form => {
                *text = Text { setting, max: text.max.max(NAME_LENGTH), ..Text::default() };
            }
            _ => return refuse("is not a text, so it cannot be a choice; fix it instead"),
        }
        member.danger = None;
    } else if (fixed.is_some() || is_setting) && !inner.is_empty() {
        return refuse("stands in a list's items, so it can only be a choice");
    } else if let Some(text) = fixed {
        let Some(value) = value(text, member) else {
            return refuse(&format!("cannot be `{}`: {}", excerpt(text, 100), wanted(&member.ty)));
        };
        let is_segment = |it: &str| !it.trim_matches('.').is_empty() && !it.contains('\\');
        let is_one = input.has_slashes || !text.contains('/');
        if input.place == Place::Path && !(is_one && text.split('/').all(is_segment)) {
            return refuse("stands in the path, so its value must be one segment");
        }
        input.giver = Giver::Fixed(value);
    } else if is_setting {
        let is_text = |ty: &Type| matches!(ty, Type::Text(_));
        let fits = match &member.ty {
            Type::List(item, _) => is_text(item),
            ty => is_text(ty) || matches!(ty, Type::Flag | Type::Integer { .. }),
        };
        if !fits || is_free_form {
            return refuse("is of a type that a setting cannot have; fix it instead");
        }
        input.giver = Giver::Operator;
    }
    Ok(())
}

fn value(text: &str, member: &Member) -> Option<Value> {
    let json = serde_json::from_str::<Value>(text).ok();
    match &member.ty {
        Type::Text(_) if member.danger == Some(Danger::FreeForm) => json.or(Some(text.into())),
        Type::Text(Text { choices, .. }) => {
            (choices.is_empty() || choices.iter().any(|it| it == text)).then(|| text.into())
        }
        Type::Flag => text.to_ascii_lowercase().parse::<bool>().ok().map(Into::into),
        Type::Integer { min, max } => {
            json.filter(|it| it.as_i64().is_some_and(|whole| (*min..=*max).contains(&whole)))
        }
        Type::Decimal { .. } => json.filter(Value::is_number),
        Type::List(item, _) => json.filter(Value::is_array).or_else(|| {
            let item = Member { ty: (**item).clone(), danger: None, ..member.clone() };
            text.split(',').map(|each| value(each.trim(), &item)).collect()
        }),
        Type::Map(..) | Type::Record(_) => json.filter(Value::is_object),
    }
}

fn wanted(ty: &Type) -> String {
    match ty {
        Type::Text(Text { choices, .. }) => {
            format!("it is one of {}", excerpt(&choices.join(", "), 200))
        }
        Type::Flag => "it is true or false".into(),
        Type::Integer { min, max } => format!("it is a whole number from {min} to {max}"),
        Type::Decimal { .. } => "it is a number".into(),
        Type::List(..) => "it is a list, in JSON or with commas".into(),
        Type::Map(..) | Type::Record(_) => "it is an object, in JSON".into(),
    }
}

/// An optional object is sent with all that it requires, or not at all.
fn keep_objects_whole(inputs: &mut [Input]) {
    let object = |input: &Input| input.path[..input.needed_from.min(input.path.len())].to_vec();
    let is_needed = |input: &Input| (1..input.path.len()).contains(&input.needed_from);
    let parents =
        |input: &Input| Vec::from_iter((1..input.path.len()).map(|n| input.path[..n].to_vec()));
    let asked: HashSet<_> = inputs.iter().filter(|it| it.is_named).flat_map(parents).collect();
    let mut broken = HashSet::new();
    for input in inputs.iter_mut().filter(|input| is_needed(input) && !input.is_sent()) {
        if asked.contains(&object(input)) {
            (input.giver, input.is_named) = (Giver::Agent, true);
        } else {
            broken.insert(object(input));
        }
    }
    for input in inputs.iter_mut().filter(|input| input.giver == Giver::Agent) {
        if parents(input).iter().any(|parent| broken.contains(parent)) {
            input.giver = Giver::Nobody("a field that must go with it is left out");
        }
    }
}
