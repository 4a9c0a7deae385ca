//! Reads what a rule's annotations say: its name, whether it escalates, and to whom.
//!
//! Cedar ignores annotations, so a misspelt `@escalate` would otherwise pass unnoticed.

use cedar_policy_core::ast::{self, Annotation, Template};
use jiff::tz::TimeZone;
use writgate_core::{identity::ONE_PERSON, ruling::Escalation, text::visible};

use crate::{
    Principals,
    errors::{RuleDiagnostics, suggest},
    rule::Effect,
};

const KNOWN: [&str; 9] =
    ["id", "escalate", "approvers", "quorum", "actor", "reason", "timezone", "any", "all"];
const MAX_QUORUM: u32 = 100;

pub(crate) fn find<'a>(rule: &'a Template, name: &str) -> Option<&'a Annotation> {
    rule.annotations().find(|(key, _)| key.as_ref() == name).map(|(_, annotation)| annotation)
}

pub(crate) fn refuse_unknown(rule: &Template, diagnostics: &mut RuleDiagnostics<'_>) {
    for (key, annotation) in rule.annotations().filter(|(key, _)| !KNOWN.contains(&key.as_ref())) {
        let message = format!("`@{key}` is not an annotation that Writgate knows");
        diagnostics.refuse(annotation.loc.as_ref(), message, suggest(key.as_ref(), KNOWN));
    }
}

pub(crate) fn id(rule: &Template, diagnostics: &mut RuleDiagnostics<'_>) -> Option<String> {
    let annotation = find(rule, "id")?;
    let id = annotation.val.trim();
    let fault = if id.is_empty() {
        "is empty"
    } else if visible(id) != id {
        "holds a control or invisible character"
    } else if id == "advisor" || id.starts_with("limit:") {
        // Votes are counted for each escalation by this name, so no two sources may share one.
        "is kept for escalations that come from limits and the advisor"
    } else {
        return Some(id.into());
    };
    let remedy = r#"give the rule a name of its own, like `@id("large-refunds")`"#;
    diagnostics.refuse(annotation.loc.as_ref(), format!("this `@id` {fault}"), remedy);
    None
}

pub(crate) fn effect(
    rule: &Template,
    id: &str,
    principals: &Principals,
    diagnostics: &mut RuleDiagnostics<'_>,
) -> Effect {
    let mut refuse = |names: &[&str], fault: &str, remedy: &str| {
        for (name, annotation) in names.iter().filter_map(|name| Some((name, find(rule, name)?))) {
            diagnostics.refuse(annotation.loc.as_ref(), format!("`@{name}` {fault}"), remedy);
        }
    };
    match (rule.effect(), text(rule, "escalate")) {
        (ast::Effect::Permit, _) => {
            refuse(
                &["escalate", "approvers", "quorum", "actor"],
                "cannot stand on a `permit`: an escalation never widens access",
                "keep the `permit`, and add a `forbid` with `@escalate` for the cases that need \
                 a person",
            );
            refuse(&["reason"], "cannot stand on a `permit`", "use a `//` comment");
            Effect::Permit
        }
        (ast::Effect::Forbid, None) => {
            refuse(
                &["approvers", "quorum", "actor"],
                "needs `@escalate`: nobody can approve what a plain `forbid` blocks",
                r#"add `@escalate("why a person must decide")`, or remove it"#,
            );
            let reason = text(rule, "reason").filter(|reason| !reason.is_empty());
            Effect::Forbid { reason: reason.map(String::from) }
        }
        (ast::Effect::Forbid, Some(reason)) => {
            refuse(
                &["reason"],
                "is for a plain `forbid`",
                r#"an escalation gives its reason as `@escalate("…")`"#,
            );
            let reason = match reason {
                "" => format!("The rule `{id}` needs a person"),
                given => given.into(),
            };
            let asked = Escalation::of_one(id, reason, None);
            let actor_may_approve = match text(rule, "actor") {
                None => false,
                Some("may-approve") => true,
                Some("confirms") => {
                    let remedy = "write a second rule for the approval of others";
                    refuse(
                        &["approvers", "quorum"],
                        "does not go with `@actor(\"confirms\")`",
                        remedy,
                    );
                    return Effect::Confirm(asked);
                }
                Some(_) => {
                    let remedy = r#"write `@actor("confirms")` to ask that person, or `@actor("may-approve")` to let their vote count"#;
                    refuse(&["actor"], "has a value that Writgate does not know", remedy);
                    false
                }
            };
            Effect::Escalate(Escalation {
                group: group(rule, principals, diagnostics),
                quorum: quorum(rule, diagnostics),
                actor_may_approve,
                ..asked
            })
        }
    }
}

fn text<'a>(rule: &'a Template, name: &str) -> Option<&'a str> {
    find(rule, name).map(|annotation| annotation.val.trim())
}

fn group(
    rule: &Template,
    principals: &Principals,
    diagnostics: &mut RuleDiagnostics<'_>,
) -> Option<String> {
    let annotation = find(rule, "approvers")?;
    let (at, group) = (annotation.loc.as_ref(), annotation.val.trim());
    if group.is_empty() {
        let remedy = r#"write `@approvers("finance")`, or leave it out to let anyone decide"#;
        diagnostics.refuse(at, "`@approvers` names no group".into(), remedy);
    } else if let Some(known) = principals.groups.as_ref().filter(|known| !known.contains(group))
        && !group.starts_with(ONE_PERSON)
    {
        let hint = suggest(group, known.iter().map(String::as_str));
        diagnostics
            .warn(at, &format!("no person is in a group `{group}`, so nobody can approve; {hint}"));
    }
    Some(group.into())
}

fn quorum(rule: &Template, diagnostics: &mut RuleDiagnostics<'_>) -> u32 {
    let Some(annotation) = find(rule, "quorum") else { return 1 };
    let given = annotation.val.trim();
    given.parse().ok().filter(|quorum| (1..=MAX_QUORUM).contains(quorum)).unwrap_or_else(|| {
        diagnostics.refuse(
            annotation.loc.as_ref(),
            format!("the quorum `{given}` is not a whole number from 1 to {MAX_QUORUM}"),
            r#"say how many people must approve, like `@quorum("2")`"#,
        );
        MAX_QUORUM
    })
}

pub(crate) fn zone(rule: &Template, diagnostics: &mut RuleDiagnostics<'_>) -> Option<TimeZone> {
    let annotation = find(rule, "timezone")?;
    let name = annotation.val.trim();
    let zone = TimeZone::get(name).ok();
    if zone.is_none() {
        let known: Vec<_> = jiff::tz::db().available().map(|zone| zone.to_string()).collect();
        let remedy = if known.is_empty() {
            "this machine has no time zone database: install `tzdata`".into()
        } else {
            suggest(name, known.iter().map(String::as_str))
        };
        diagnostics.refuse(annotation.loc.as_ref(), format!("`{name}` is not a time zone"), remedy);
    }
    zone
}
