//! Refuses tests of a field that are well typed and can still never hold: a `has` of a field that
//! does not exist, or a comparison with a text that the field never has. In a `forbid`, either
//! would let through what the rule was written to stop.

use std::borrow::Cow;

use cedar_policy_core::ast::{BinaryOp, Expr, ExprKind, Literal, Pattern, PatternElem, Var};
use writgate_schema::{Format, OneOf, Record, Shape, TextBounds};

use crate::{
    context,
    decimal::DECIMAL,
    errors::{RuleDiagnostics, suggest},
    rule::Path,
    shapes::PossibleShapes,
    values::{self, KEYS, VALUES},
};

/// A test is refused only if it fails for every one of the `known` shapes.
pub(crate) fn check(
    clauses: &Expr,
    known: &PossibleShapes<'_>,
    diagnostics: &mut RuleDiagnostics<'_>,
) {
    for expr in clauses.subexpressions() {
        match expr.expr_kind() {
            ExprKind::GetAttr { expr: parent, attr } => {
                known.check_field(expr, parent, &[attr], diagnostics);
            }
            ExprKind::HasAttr { expr: parent, attr } => {
                known.check_has(expr, parent, &[attr], diagnostics);
            }
            ExprKind::ExtHasAttr { expr: parent, attrs } => {
                let names: Vec<_> = attrs.iter().map(|name| name.as_str()).collect();
                known.check_has(expr, parent, &names, diagnostics);
            }
            ExprKind::Like { expr: field, pattern } => {
                known.check_like(expr, field, pattern, diagnostics)
            }
            ExprKind::BinaryApp {
                op:
                    BinaryOp::Eq | BinaryOp::Contains | BinaryOp::ContainsAll | BinaryOp::ContainsAny,
                arg1,
                arg2,
            } => {
                known.check_texts(arg1, arg2, diagnostics);
                known.check_texts(arg2, arg1, diagnostics);
                known.check_whole_item(arg1, arg2, diagnostics);
            }
            ExprKind::BinaryApp {
                op: BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul,
                arg1,
                arg2,
            } => {
                for operand in [arg1, arg2] {
                    known.check_arithmetic(operand, diagnostics);
                }
            }
            ExprKind::BinaryApp { op: BinaryOp::HasTag, arg1, arg2 } => {
                known.check_texts(arg1, arg2, diagnostics);
            }
            _ => {}
        }
    }
}

impl PossibleShapes<'_> {
    fn check_has(
        &self,
        at: &Expr,
        parent: &Expr,
        names: &[&str],
        diagnostics: &mut RuleDiagnostics<'_>,
    ) {
        let attributes = &self.vocabulary.principals.attributes;
        if let (ExprKind::Var(Var::Principal), [name, ..]) = (parent.expr_kind(), names)
            && !attributes.contains_key(*name)
        {
            let hint = suggest(name, attributes.keys().map(String::as_str));
            diagnostics
                .warn(at.source_loc(), &format!("no agent has an attribute `{name}`; {hint}"));
        }
        self.check_field(at, parent, names, diagnostics);
    }

    fn check_field(
        &self,
        at: &Expr,
        parent: &Expr,
        names: &[&str],
        diagnostics: &mut RuleDiagnostics<'_>,
    ) {
        let Some(mut path) = Path::of(parent) else { return };
        for name in names {
            let shapes = self.at(&path);
            if let Some(remedy) =
                objection_of_all(&shapes, |shape| why_no_field(shape, &path, name))
            {
                return diagnostics.refuse(
                    at.source_loc(),
                    format!("`{path}` has no `{name}`"),
                    remedy,
                );
            }
            let records: Vec<_> = shapes.iter().filter_map(|shape| record(shape)).collect();
            let fields = records.iter().flat_map(|record| &record.fields);
            let mut known: Vec<_> = fields.map(|field| field.name.as_str()).collect();
            match (path.root, path.names.is_empty()) {
                (Var::Context, true) => known.push(context::NOW),
                (Var::Resource, true) => known.extend(["connection", "id"]),
                _ if records.is_empty() => return,
                _ => {}
            }
            if !known.contains(name) {
                let remedy = if path.names.is_empty() && *name == context::FACTS {
                    "only a write action whose handler inspects has facts; a read action is \
                     decided before it reads"
                        .into()
                } else if path.names.is_empty() && *name == context::ITEM {
                    r#"name its list before the rule, like `@any("context.facts.records")`"#.into()
                } else {
                    suggest(name, known)
                };
                return diagnostics.refuse(
                    at.source_loc(),
                    format!("`{path}` has no `{name}`"),
                    remedy,
                );
            }
            path.names.push(name);
        }
    }

    fn check_texts(&self, field: &Expr, literal: &Expr, diagnostics: &mut RuleDiagnostics<'_>) {
        let shapes = self.of(field);
        let items = match literal.expr_kind() {
            ExprKind::Set(items) => items.as_slice(),
            _ => std::slice::from_ref(literal),
        };
        for item in items {
            let ExprKind::Lit(Literal::String(text)) = item.expr_kind() else { continue };
            if let Some(remedy) = objection_of_all(&shapes, |shape| why_never(shape, text)) {
                let message = match shapes.first().map(|shape| &**shape) {
                    Some(Shape::Map(_)) => {
                        format!("`{}` never has the key `{text}`", name_of(field))
                    }
                    _ => format!("`{}` is never `{text}`", name_of(field)),
                };
                diagnostics.refuse(item.source_loc(), message, remedy);
            }
        }
    }

    /// `records.contains({ type: "MX" })` reads as a search, but Cedar compares whole records.
    fn check_whole_item(&self, list: &Expr, item: &Expr, diagnostics: &mut RuleDiagnostics<'_>) {
        let ExprKind::Record(given) = item.expr_kind() else { return };
        let is_partial = |shape: &Shape| {
            let Shape::List { item, .. } = shape else { return None };
            let remedy = ask_each_item(&name_of(list), given.keys().next()?);
            (record(item)?.fields.len() > given.len()).then_some(remedy)
        };
        if let Some(remedy) = objection_of_all(&self.of(list), is_partial) {
            let message = "an item equals a record only if all of its fields are given".into();
            diagnostics.refuse(item.source_loc(), message, remedy);
        }
    }

    fn check_arithmetic(&self, operand: &Expr, diagnostics: &mut RuleDiagnostics<'_>) {
        let objection = |shape: &Shape| match values::scalar_type(shape)? {
            DECIMAL => {
                Some("a rule can only compare it, with a number or with another field".into())
            }
            values::DATETIME => Some(r#"move a time with `.offset(duration("7d"))`"#.into()),
            _ => None,
        };
        if let Some(remedy) = objection_of_all(&self.of(operand), objection) {
            let message = format!("Cedar has no arithmetic for `{}`", name_of(operand));
            diagnostics.refuse(operand.source_loc(), message, remedy);
        }
    }

    fn check_like(
        &self,
        at: &Expr,
        field: &Expr,
        pattern: &Pattern,
        diagnostics: &mut RuleDiagnostics<'_>,
    ) {
        if let Some(remedy) =
            objection_of_all(&self.of(field), |shape| why_never_like(shape, pattern))
        {
            diagnostics.refuse(
                at.source_loc(),
                format!("`{}` is never like `{pattern}`", name_of(field)),
                remedy,
            );
        }
    }
}

fn name_of(field: &Expr) -> String {
    Path::of(field).map_or_else(|| field.to_string(), |path| path.to_string())
}

fn ask_each_item(list: &str, field: &str) -> String {
    format!(
        r#"to ask about its items, put `@any("{list}")` before the rule, and test `context.item.{field}`"#
    )
}

/// A list or a map has no fields of its own, though a rule may well be written as if it had.
fn why_no_field(shape: &Shape, path: &Path<'_>, name: &str) -> Option<String> {
    match shape {
        Shape::List { item, .. } if record(item).is_some() => {
            Some(ask_each_item(&path.to_string(), name))
        }
        Shape::Map(_) if ![KEYS, VALUES].contains(&name) => Some(format!(
            r#"it is a map: write `{path}.hasTag("{name}")`, and then `{path}.getTag("{name}")`"#
        )),
        _ => None,
    }
}

fn record(shape: &Shape) -> Option<&Record> {
    match shape {
        Shape::Record(record) => Some(record),
        _ => None,
    }
}

/// The first reason why the test cannot hold, if there is one for every shape.
fn objection_of_all(
    shapes: &[Cow<'_, Shape>],
    objection: impl Fn(&Shape) -> Option<String>,
) -> Option<String> {
    let objections: Option<Vec<_>> = shapes.iter().map(|shape| objection(shape)).collect();
    objections?.into_iter().next()
}

fn why_never(shape: &Shape, text: &str) -> Option<String> {
    match shape {
        Shape::List { item, .. } => why_never(item, text),
        Shape::Enum(cases) if !cases.iter().any(|case| case == text) => {
            Some(suggest(text, cases.iter().map(String::as_str)))
        }
        Shape::Clears(fields) if !fields.iter().any(|field| field.name == text) => {
            Some(suggest(text, fields.iter().map(|field| field.name.as_str())))
        }
        Shape::Map(map) => {
            let pattern = map.key.pattern.as_ref().filter(|pattern| !pattern.matches(text))?;
            Some(format!("its keys match `{pattern}`"))
        }
        // A date or a time is not compared as a text.
        Shape::Text(_) if values::scalar_type(shape).is_some_and(values::is_extension) => None,
        Shape::Text(TextBounds { one_of: Some(OneOf::Fixed(choices)), .. }) => {
            why_never(&Shape::Enum(choices.clone()), text)
        }
        Shape::Text(TextBounds { format: Some(format), .. }) => match format.normalise(text) {
            Some(normal) if normal == text => None,
            Some(normal) => Some(format!("rules see the normal form; write `{normal}`")),
            None => Some(format!("it is always {format}; for a part of one, use `like`")),
        },
        _ => None,
    }
}

fn why_never_like(shape: &Shape, pattern: &Pattern) -> Option<String> {
    match shape {
        Shape::Enum(cases) if !cases.iter().any(|case| pattern.wildcard_match(case)) => {
            Some(suggest(&pattern.to_string(), cases.iter().map(String::as_str)))
        }
        _ if values::scalar_type(shape).is_some_and(values::is_extension) => {
            Some("it is not a text to a rule: compare it with `<`, `>` or `==`".into())
        }
        Shape::Text(TextBounds { one_of: Some(OneOf::Fixed(choices)), .. }) => {
            why_never_like(&Shape::Enum(choices.clone()), pattern)
        }
        Shape::Text(TextBounds { format: Some(Format::Base64), .. }) => None,
        Shape::Text(TextBounds { format: Some(_), .. }) if !can_match_a_normal_form(pattern) => Some(
            "rules see the normal form: in lower case, with no final dot, and with `xn--` labels \
             in place of other scripts"
                .into(),
        ),
        _ => None,
    }
}

fn can_match_a_normal_form(pattern: &Pattern) -> bool {
    let is_possible = |element: &PatternElem| match element {
        PatternElem::Char(each) => each.is_ascii_graphic() && !each.is_ascii_uppercase(),
        PatternElem::Wildcard => true,
    };
    pattern.iter().all(is_possible) && pattern.iter().last() != Some(&PatternElem::Char('.'))
}
