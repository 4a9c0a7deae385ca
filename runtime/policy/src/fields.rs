//! Refuses tests of a field that are well typed and can still never hold: a `has` of a field that
//! does not exist, or a comparison with a text that the field never has. In a `forbid`, either
//! would let through what the rule was written to stop.

use cedar_policy_core::ast::{BinaryOp, Expr, ExprKind, Literal, Pattern, PatternElem, Var};
use writgate_schema::{Record, Shape, TextBounds};

use crate::{
    context,
    errors::{RuleDiagnostics, suggest},
    rule::Path,
    vocabulary::{Action, Vocabulary},
};

pub(crate) fn check(
    clauses: &Expr,
    covered: &[&Action<'_>],
    vocabulary: &Vocabulary<'_>,
    diagnostics: &mut RuleDiagnostics<'_>,
) {
    let connections = covered.iter().map(|action| action.connection.to_owned()).collect();
    let connection = Shape::Enum(connections);
    let known =
        PossibleShapes { contexts: vocabulary.contexts_of(covered), connection, vocabulary };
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
            }
            _ => {}
        }
    }
}

/// The shapes that a rule can meet. A test is refused only if it fails for every one of them.
struct PossibleShapes<'a> {
    contexts: Vec<&'a Shape>,
    connection: Shape,
    vocabulary: &'a Vocabulary<'a>,
}

impl PossibleShapes<'_> {
    fn shapes(&self, path: &Path<'_>) -> Vec<&Shape> {
        match (path.root, path.names.as_slice()) {
            (Var::Resource, ["connection"]) => vec![&self.connection],
            (Var::Context, names) => (self.contexts.iter())
                .filter_map(|context| {
                    names.iter().try_fold(*context, |shape, name| {
                        let field =
                            record(shape)?.fields.iter().find(|field| field.name == *name)?;
                        Some(&field.shape)
                    })
                })
                .collect(),
            _ => Vec::new(),
        }
    }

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
            let records: Vec<_> = self.shapes(&path).into_iter().filter_map(record).collect();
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
        let Some(path) = Path::of(field) else { return };
        let shapes = self.shapes(&path);
        let items = match literal.expr_kind() {
            ExprKind::Set(items) => items.as_slice(),
            _ => std::slice::from_ref(literal),
        };
        for item in items {
            let ExprKind::Lit(Literal::String(text)) = item.expr_kind() else { continue };
            if let Some(remedy) = objection_of_all(&shapes, |shape| why_never(shape, text)) {
                let message = format!("`{path}` is never `{text}`");
                diagnostics.refuse(item.source_loc(), message, remedy);
            }
        }
    }

    fn check_like(
        &self,
        at: &Expr,
        field: &Expr,
        pattern: &Pattern,
        diagnostics: &mut RuleDiagnostics<'_>,
    ) {
        let Some(path) = Path::of(field) else { return };
        if let Some(remedy) =
            objection_of_all(&self.shapes(&path), |shape| why_never_like(shape, pattern))
        {
            diagnostics.refuse(
                at.source_loc(),
                format!("`{path}` is never like `{pattern}`"),
                remedy,
            );
        }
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
    shapes: &[&Shape],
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
