//! Lets a rule compare a decimal, a date or a time the way people write it: `price > 50`,
//! `price <= "49.99"`, `due < "2031-01-01"`. Each is rewritten into the calls that Cedar needs.

use std::sync::Arc;

use cedar_policy_core::{
    ast::{BinaryOp, Expr, ExprBuilder, ExprKind, Literal},
    expr_builder::ExprBuilder as _,
};
use writgate_schema::{Decimal, Format, Shape};

use crate::{
    decimal::{COMPARISONS, DECIMAL, LESS, LESS_OR_EQUAL},
    errors::RuleDiagnostics,
    shapes::PossibleShapes,
    values::{self, DATETIME, DURATION},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Evaluating,
    /// Cedar's type checker knows only its own `decimal`, so it is given stand-ins of that type.
    TypeChecking,
}

pub(crate) struct Rewriter<'a, 'd> {
    pub(crate) shapes: &'a PossibleShapes<'a>,
    pub(crate) purpose: Purpose,
    pub(crate) diagnostics: &'a mut RuleDiagnostics<'d>,
}

impl Rewriter<'_, '_> {
    pub(crate) fn rewrite(&mut self, expr: &Expr) -> Expr {
        use ExprKind::*;
        let kind = match expr.expr_kind() {
            BinaryApp { op, arg1, arg2 } => return self.binary(expr, *op, arg1, arg2),
            ExtensionFunctionApp { fn_name, args } => match (&*fn_name.to_string(), &args[..]) {
                (DECIMAL, [only]) if text(only).is_some() => {
                    return at(expr, self.operand(only, DECIMAL));
                }
                (method, _) => {
                    let is_comparison = COMPARISONS.iter().any(|(name, _)| *name == method);
                    let args = args.iter().map(|each| match is_comparison {
                        true => self.operand(each, DECIMAL),
                        false => self.rewrite(each),
                    });
                    ExtensionFunctionApp {
                        fn_name: fn_name.clone(),
                        args: Arc::new(args.collect()),
                    }
                }
            },
            If { test_expr, then_expr, else_expr } => If {
                test_expr: self.part(test_expr),
                then_expr: self.part(then_expr),
                else_expr: self.part(else_expr),
            },
            And { left, right } => And { left: self.part(left), right: self.part(right) },
            Or { left, right } => Or { left: self.part(left), right: self.part(right) },
            UnaryApp { op, arg } => UnaryApp { op: *op, arg: self.part(arg) },
            Set(items) => Set(Arc::new(items.iter().map(|item| self.rewrite(item)).collect())),
            Record(fields) => {
                let fields = fields.iter().map(|(name, field)| (name.clone(), self.rewrite(field)));
                Record(Arc::new(fields.collect()))
            }
            _ => return expr.clone(),
        };
        ExprBuilder::new().with_same_source_loc(expr).with_expr_kind(kind)
    }

    fn part(&mut self, expr: &Expr) -> Arc<Expr> {
        Arc::new(self.rewrite(expr))
    }

    fn binary(&mut self, whole: &Expr, op: BinaryOp, left: &Expr, right: &Expr) -> Expr {
        use BinaryOp::*;
        let compares = matches!(op, Eq | Less | LessEq | Contains | ContainsAll | ContainsAny);
        let type_name = compares.then(|| self.type_of(left).or_else(|| self.type_of(right)));
        let Some(type_name) = type_name.flatten() else {
            return at(whole, Expr::binary_app(op, self.rewrite(left), self.rewrite(right)));
        };
        let (left, right) = (self.operand(left, type_name), self.operand(right, type_name));
        let rewritten = match (op, type_name) {
            (Less, DECIMAL) => call(LESS, vec![left, right]),
            (LessEq, DECIMAL) => call(LESS_OR_EQUAL, vec![left, right]),
            _ => Expr::binary_app(op, left, right),
        };
        at(whole, rewritten)
    }

    /// The extension type of an expression or of its items, where it is the same for every action.
    fn type_of(&self, expr: &Expr) -> Option<&'static str> {
        if matches!(expr.expr_kind(), ExprKind::ExtensionFunctionApp { fn_name, .. } if fn_name.to_string() == DECIMAL)
        {
            return Some(DECIMAL);
        }
        let shapes = self.shapes.of(expr);
        let mut types = shapes.iter().map(|shape| match &**shape {
            Shape::List { item, .. } => values::scalar_type(item),
            shape => values::scalar_type(shape),
        });
        let first = types.next()??;
        (values::is_extension(first) && types.all(|other| other == Some(first))).then_some(first)
    }

    /// One side of a comparison, as a value of this type where it is written as something else.
    fn operand(&mut self, expr: &Expr, type_name: &str) -> Expr {
        let stand_in = || call(DECIMAL, vec![Expr::val("0.0")]);
        let is_checking = self.purpose == Purpose::TypeChecking;
        let rewritten = match (expr.expr_kind(), text(expr)) {
            (ExprKind::Set(items), _) => Expr::set(
                items.iter().map(|item| self.operand(item, type_name)).collect::<Vec<_>>(),
            ),
            (_, Some(text)) => match argument(type_name, text) {
                Ok(_) if is_checking && type_name == DECIMAL => stand_in(),
                Ok(argument) => call(type_name, vec![Expr::val(argument)]),
                Err((message, remedy)) => {
                    self.diagnostics.refuse(expr.source_loc(), message, remedy);
                    // One of the right type, so that the mistake is reported once.
                    let any = if type_name == DURATION { "0s" } else { "2000-01-01" };
                    call(type_name, vec![Expr::val(if type_name == DECIMAL { "0.0" } else { any })])
                }
            },
            (ExprKind::If { test_expr, then_expr, else_expr }, _) => Expr::ite(
                self.rewrite(test_expr),
                self.operand(then_expr, type_name),
                self.operand(else_expr, type_name),
            ),
            _ if type_name != DECIMAL || self.type_of(expr).is_some() => return self.rewrite(expr),
            // Anything else must be a whole number, which the `<` makes the type checker demand.
            _ if is_checking => {
                Expr::ite(Expr::less(self.rewrite(expr), Expr::val(0)), stand_in(), stand_in())
            }
            _ => call(DECIMAL, vec![self.rewrite(expr)]),
        };
        at(expr, rewritten)
    }
}

fn text(expr: &Expr) -> Option<&str> {
    match expr.expr_kind() {
        ExprKind::Lit(Literal::String(text)) => Some(text),
        _ => None,
    }
}

/// What this type's function is given for a text in a rule, or else the mistake and its remedy.
fn argument(type_name: &str, text: &str) -> Result<String, (String, &'static str)> {
    let (normal, kind, remedy) = match type_name {
        DATETIME => (
            Format::Date.normalise(text).or_else(|| Format::DateTime.normalise(text)),
            "a date, or a date and time with its offset",
            r#"write it like `"2030-01-31"` or `"2030-01-31T09:30:00Z"`"#,
        ),
        DURATION => (Format::Time.normalise(text), "a time of day", r#"write it like `"09:30"`"#),
        _ => (
            text.parse::<Decimal>().ok().map(|decimal| decimal.to_string()),
            "a decimal",
            r#"write it like `"49.99"`, with at most 20 digits before the point and 18 after it"#,
        ),
    };
    (normal.and_then(|normal| values::argument(type_name, &normal)))
        .ok_or_else(|| (format!("`{text}` is not {kind}"), remedy))
}

fn call(function: &str, arguments: Vec<Expr>) -> Expr {
    match values::name(function) {
        Ok(name) => Expr::call_extension_fn(name, arguments),
        // The names are constants. An empty record in a call's place fails the type check.
        Err(_) => Expr::record_arc(Arc::default()),
    }
}

fn at(original: &Expr, rewritten: Expr) -> Expr {
    rewritten.with_maybe_source_loc(original.source_loc().cloned())
}
