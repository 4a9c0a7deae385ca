//! The shapes that the parts of a rule can have, over all the actions that it covers.

use std::borrow::Cow;

use cedar_policy_core::ast::{BinaryOp, Expr, ExprKind, Var};
use writgate_schema::Shape;

use crate::{
    rule::Path,
    values::{KEYS, VALUES},
    vocabulary::{Action, Vocabulary},
};

pub(crate) struct PossibleShapes<'a> {
    contexts: Vec<&'a Shape>,
    connection: Shape,
    pub(crate) vocabulary: &'a Vocabulary<'a>,
}

impl<'a> PossibleShapes<'a> {
    pub(crate) fn new(covered: &[&Action<'_>], vocabulary: &'a Vocabulary<'a>) -> Self {
        let connections = covered.iter().map(|action| action.connection.to_owned()).collect();
        let connection = Shape::Enum(connections);
        Self { contexts: vocabulary.contexts_of(covered), connection, vocabulary }
    }

    pub(crate) fn at(&self, path: &Path<'_>) -> Vec<Cow<'_, Shape>> {
        match (path.root, path.names.as_slice()) {
            (Var::Resource, ["connection"]) => vec![Cow::Borrowed(&self.connection)],
            (Var::Context, names) => {
                self.contexts.iter().filter_map(|context| below(context, names)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Of a field, or of a map's value under some key. Of any other expression, none is known.
    pub(crate) fn of(&self, expr: &Expr) -> Vec<Cow<'_, Shape>> {
        match expr.expr_kind() {
            ExprKind::BinaryApp { op: BinaryOp::GetTag, arg1, .. } => (self.of(arg1).iter())
                .filter_map(|shape| match &**shape {
                    Shape::Map(map) => Some(Cow::Owned((*map.value).clone())),
                    _ => None,
                })
                .collect(),
            _ => Path::of(expr).map(|path| self.at(&path)).unwrap_or_default(),
        }
    }
}

fn below<'s>(shape: &'s Shape, names: &[&str]) -> Option<Cow<'s, Shape>> {
    let list = |item, max_items| Some(Cow::Owned(Shape::List { item: Box::new(item), max_items }));
    match (shape, names) {
        (_, []) => Some(Cow::Borrowed(shape)),
        (Shape::Record(record), [name, rest @ ..]) => below(&record.field(name)?.shape, rest),
        (Shape::Map(map), [KEYS]) => list(Shape::Text(map.key.clone()), map.max_items),
        (Shape::Map(map), [VALUES]) => list((*map.value).clone(), map.max_items),
        _ => None,
    }
}
