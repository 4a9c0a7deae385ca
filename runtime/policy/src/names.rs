//! Checks the agents, actions and targets that a rule names.

use cedar_policy_core::ast::{BinaryOp, EntityUID, Expr, ExprKind, Literal, Template, Var};
use writgate_core::text::did_you_mean;

use crate::{
    errors::{RuleDiagnostics, suggest},
    rule::{Rule, connection_of, id_of},
    vocabulary::{ACTION, AGENT, Action, TARGET, Vocabulary},
};

pub(crate) fn check(
    rule: &Rule,
    parsed: &Template,
    covered: &[&Action<'_>],
    vocabulary: &Vocabulary<'_>,
    diagnostics: &mut RuleDiagnostics<'_>,
) {
    for (variable, expected, constraint) in [
        ("principal", AGENT, parsed.principal_constraint().as_inner()),
        ("resource", TARGET, parsed.resource_constraint().as_inner()),
    ] {
        for found in constraint.iter_entity_type_names().filter(|ty| ty.to_string() != expected) {
            let message = format!("`{variable}` is never of type `{found}`");
            diagnostics.refuse(found.loc(), message, format!("write `{expected}`"));
        }
    }
    for expr in rule.condition.subexpressions() {
        if let Some(uid) = entity(expr) {
            check_exists(uid, vocabulary, diagnostics);
        }
    }
    for expr in rule.condition.subexpressions() {
        if let ExprKind::BinaryApp { op: BinaryOp::Eq, arg1, arg2 } = expr.expr_kind() {
            for (one, other) in [(arg1, arg2), (arg2, arg1)] {
                if let (ExprKind::Var(variable), Some(uid)) = (one.expr_kind(), entity(other))
                    && !diagnostics.has_errors()
                {
                    check_can_equal(*variable, uid, covered, vocabulary, diagnostics);
                }
            }
        }
    }
    if rule.scope.target.is_some() && covered.is_empty() && !diagnostics.has_errors() {
        diagnostics.refuse(
            parsed.resource_constraint().as_inner().get_euid().and_then(|uid| uid.loc()),
            "this never matches: none of the rule's actions has such a target".into(),
            "a write's targets are `CONNECTION/ID`, and a read's only target is `CONNECTION`",
        );
    }
}

fn entity(expr: &Expr) -> Option<&EntityUID> {
    match expr.expr_kind() {
        ExprKind::Lit(Literal::EntityUID(uid)) => Some(uid),
        _ => None,
    }
}

fn check_exists(
    uid: &EntityUID,
    vocabulary: &Vocabulary<'_>,
    diagnostics: &mut RuleDiagnostics<'_>,
) {
    let id = id_of(uid);
    match uid.entity_type().to_string().as_str() {
        // Only a warning, so that removing an agent never keeps the gate from starting.
        AGENT if !vocabulary.agents.contains(id) => {
            let hint = suggest(id, vocabulary.agents.iter().copied());
            diagnostics.warn(uid.loc(), &format!("no agent is named `{id}`; {hint}"));
        }
        ACTION if id.contains('*') && !vocabulary.has_group(id) => {
            let message = format!("`{id}` is not a group of pinned actions");
            diagnostics.refuse(uid.loc(), message, suggest(id, vocabulary.groups()));
        }
        ACTION if !id.contains('*') && !vocabulary.has_action(id) => {
            let pin =
                format!("pin it with `writgate handler pin {id} HANDLER`, or remove the rule");
            let remedy = match did_you_mean(id, vocabulary.actions().map(|action| action.name)) {
                Some(question) => format!("{question} If not, {pin}"),
                None => pin,
            };
            diagnostics.refuse(uid.loc(), format!("the action `{id}` is not pinned"), remedy);
        }
        TARGET => {
            let connection = connection_of(id);
            let known = || vocabulary.actions().map(|action| action.connection);
            if !known().any(|name| name == connection) {
                let message = format!("no pinned action uses a connection `{connection}`");
                let remedy =
                    format!("a target is `CONNECTION/ID`; {}", suggest(connection, known()));
                diagnostics.refuse(uid.loc(), message, remedy);
            } else if id.ends_with(['/', '*']) {
                diagnostics.refuse(
                    uid.loc(),
                    format!("`{id}` is taken as written: a target's name is not a pattern"),
                    format!(
                        r#"write `resource in Target::"{}"`, or use `resource.id like "…"`"#,
                        id.trim_end_matches(['/', '*'])
                    ),
                );
            }
        }
        _ => {}
    }
}

/// Catches `==` where only `in` can match.
fn check_can_equal(
    variable: Var,
    uid: &EntityUID,
    covered: &[&Action<'_>],
    vocabulary: &Vocabulary<'_>,
    diagnostics: &mut RuleDiagnostics<'_>,
) {
    let id = id_of(uid);
    let why = match variable {
        Var::Action if vocabulary.has_group(id) => "it is a group of actions",
        Var::Resource
            if connection_of(id) == id && covered.iter().all(|action| !action.is_read) =>
        {
            "a write's targets lie under its connection"
        }
        _ => return,
    };
    let message = format!("`{variable}` never equals `{uid}`: {why}");
    diagnostics.refuse(uid.loc(), message, format!("write `{variable} in {uid}`"));
}
