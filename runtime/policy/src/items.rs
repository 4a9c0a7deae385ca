//! Rules about the items of a list or a map. Cedar has no loops, so a rule with `@any` or `@all` is
//! asked once for each item, which it reads as `context.item`.

use cedar_policy_core::ast::{Expr, ExprKind, Template, Var};
use writgate_schema::{Field, Record, Shape};

use crate::{
    annotations, context,
    errors::{RuleDiagnostics, suggest},
    rule::{Items, Quantifier},
    values::{KEY, VALUE},
    vocabulary::{Action, Vocabulary},
};

/// `Err` once a mistake is reported: the rule's clauses cannot be checked without its list.
pub(crate) fn read(
    rule: &Template,
    covered: &[&Action<'_>],
    vocabulary: &Vocabulary<'_>,
    diagnostics: &mut RuleDiagnostics<'_>,
) -> Result<Option<Items>, ()> {
    let (quantifier, annotation) = match ["any", "all"].map(|name| annotations::find(rule, name)) {
        [None, None] => return Ok(None),
        [Some(any), None] => (Quantifier::Any, any),
        [None, Some(all)] => (Quantifier::All, all),
        [Some(_), Some(all)] => {
            let message = "a rule cannot have both `@any` and `@all`".into();
            diagnostics.refuse(all.loc.as_ref(), message, "write a rule for each list");
            return Err(());
        }
    };
    let written = annotation.val.trim();
    let path = written.strip_prefix("context.").unwrap_or(written).split('.');
    let items = Items { quantifier, path: path.map(Into::into).collect() };
    let mut refuse = |message: String, remedy: String| {
        diagnostics.refuse(annotation.loc.as_ref(), message, remedy);
        Err(())
    };
    let has_it = |action: &&&Action<'_>| {
        vocabulary.contexts_of(&[**action]).iter().all(|it| shape(it, &items.path).is_some())
    };
    if let Some(without) = covered.iter().find(|action| !has_it(action)) {
        let mut lists = Vec::new();
        for context in vocabulary.contexts_of(&[*without]) {
            lists_in(context, "context", &mut lists);
        }
        let remedy = match covered.iter().any(|action| has_it(&action)) {
            true => "name only the actions that have it in the rule's scope".into(),
            false => suggest(written, lists.iter().map(String::as_str)),
        };
        return refuse(format!("`{}` has no list or map `{written}`", without.name), remedy);
    }
    if !rule.non_scope_constraints().is_some_and(reads_item) {
        let message = format!("this rule is about the items of `{items}`, but reads none");
        return refuse(message, "test `context.item` in its `when` or `unless`".into());
    }
    Ok(Some(items))
}

pub(crate) fn reads_item(expr: &Expr) -> bool {
    let is_context = |expr: &Expr| *expr.expr_kind() == ExprKind::Var(Var::Context);
    expr.subexpressions().any(|part| match part.expr_kind() {
        ExprKind::GetAttr { expr, attr } | ExprKind::HasAttr { expr, attr } => {
            is_context(expr) && attr == context::ITEM
        }
        ExprKind::ExtHasAttr { expr, attrs } => is_context(expr) && attrs.head == context::ITEM,
        _ => false,
    })
}

fn lists_in(shape: &Shape, path: &str, found: &mut Vec<String>) {
    match shape {
        Shape::Record(record) => {
            for field in &record.fields {
                lists_in(&field.shape, &format!("{path}.{}", field.name), found);
            }
        }
        Shape::List { item, .. } => {
            found.push(path.into());
            lists_in(item, path, found);
        }
        Shape::Map(_) | Shape::Clears(_) => found.push(path.into()),
        _ => {}
    }
}

/// The shape of an item of the list or map at `path`, which may lead through other lists.
pub(crate) fn shape(within: &Shape, path: &[String]) -> Option<Shape> {
    match (within, path) {
        (Shape::List { item, .. }, []) => Some((**item).clone()),
        (Shape::Clears(fields), []) => {
            Some(Shape::Enum(fields.iter().map(|field| field.name.clone()).collect()))
        }
        (Shape::Map(map), []) => {
            let key = Field::plain(KEY, Shape::Text(map.key.clone()));
            let fields = vec![key, Field::plain(VALUE, (*map.value).clone())];
            Some(Shape::Record(Record { fields }))
        }
        (Shape::List { item, .. }, _) => shape(item, path),
        (Shape::Record(record), [name, rest @ ..]) => shape(&record.field(name)?.shape, rest),
        _ => None,
    }
}
