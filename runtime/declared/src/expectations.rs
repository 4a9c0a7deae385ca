//! `[expect]`.

use crate::{
    Checked, Fact,
    expressions::{Names, Uses},
    node::{Node, choices},
    program::{Check, Expectation, Template},
};

const CHECKS: [&str; 5] = ["equals", "contains", "one_of", "between", "absent"];

pub(crate) fn one(
    name: &str,
    node: &Node,
    names: &Names,
    facts: &[Fact],
    has_id: bool,
) -> Checked<Expectation> {
    let (shows, (key, expected)) = match node.table() {
        Ok(table) => {
            table.only(&[CHECKS.as_slice(), &["shows"]].concat())?;
            let remedy = format!("add one of: {}", CHECKS.join(", "));
            let check = table.one_of(&CHECKS)?;
            (table.get("shows"), check.ok_or_else(|| node.mistake("this checks nothing", remedy))?)
        }
        Err(_) => (None, ("equals", node.clone())),
    };
    let fact = facts.iter().find(|fact| fact.name == name);
    let (shows, uses) = match (&shows, fact) {
        (Some(shows), _) => names.in_read().template(shows)?,
        (None, Some(fact)) => (fact.value.clone(), fact.uses),
        (None, None) if name == "unchecked" => {
            let remedy = "in TOML, `unchecked` must stand above the first [table]";
            return Err(node.mistake("this stands in [expect]", remedy));
        }
        (None, None) => {
            let known: Vec<_> = facts.iter().map(|fact| fact.name.as_str()).collect();
            let remedy = format!(
                "{}; or say what to read, like: {name} = {{ shows = \"{{{{ READ.{name} }}}}\", equals = … }}",
                choices(name, &known)
            );
            return Err(node.mistake(format_args!("there is no fact `{name}`"), remedy));
        }
    };
    if !uses.read {
        let message = "this check reads nothing from the target, so it could not fail";
        return Err(node.mistake(message, "take the value from a [read.NAME]"));
    }
    if uses.id && !has_id {
        let remedy = "add `id = \"{{ reply.id }}\"` to the write that creates it";
        return Err(node.mistake("this needs an `id`, and no write has one", remedy));
    }
    let (template, Uses { facts: uses_facts, .. }) = names.in_plan().template(&expected)?;
    let check = match (key, template) {
        ("equals", template) => Check::Equals(template),
        ("contains", template) => Check::Contains(template),
        ("absent", _) if expected.flag()? => Check::Absent,
        ("one_of", template @ (Template::List(_) | Template::Expression(_))) => {
            Check::OneOf(template)
        }
        ("between", Template::List(ends)) if ends.len() == 2 => {
            Check::Between(Template::List(ends))
        }
        _ => {
            let remedy = "write `absent = true`, `one_of = [A, B]` or `between = [LOW, HIGH]`";
            return Err(expected.mistake("this is not what the check takes", remedy));
        }
    };
    Ok(Expectation { name: name.into(), shows, ty: names.fact(name).cloned(), check, uses_facts })
}
