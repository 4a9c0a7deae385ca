//! One rule, ready to evaluate.

use cedar_policy_core::ast::{
    ActionConstraint, EntityUID, Expr, ExprKind, PrincipalOrResourceConstraint, Template, UnaryOp,
    Var,
};
use jiff::tz::TimeZone;
use writgate_core::ruling::Escalation;

#[derive(Debug)]
pub(crate) struct Rule {
    /// Its `@id`, or else its place.
    pub(crate) id: String,
    /// `FILE:LINE`.
    pub(crate) place: String,
    /// As it is written.
    pub(crate) text: String,
    pub(crate) effect: Effect,
    /// The zone of `context.clock`, where that is not UTC.
    pub(crate) zone: Option<TimeZone>,
    pub(crate) scope: Scope,
    pub(crate) items: Option<Items>,
    /// Scope and clauses as one expression.
    pub(crate) condition: Expr,
    /// The `when` and `unless` clauses alone.
    pub(crate) clauses: Option<Expr>,
}

#[derive(Debug)]
pub(crate) enum Effect {
    Permit,
    Escalate(Escalation),
    /// Asks the verified actor, and blocks where there is none.
    Confirm(Escalation),
    Forbid {
        reason: Option<String>,
    },
}

/// What `@any` or `@all` says.
#[derive(Debug)]
pub(crate) struct Items {
    pub(crate) quantifier: Quantifier,
    /// The names that lead from `context` to the list or map.
    pub(crate) path: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Quantifier {
    Any,
    All,
}

impl std::fmt::Display for Items {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "context.{}", self.path.join("."))
    }
}

/// Three-valued logic. The order makes `and` the minimum of two values, and `or` the maximum.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Truth {
    No,
    Maybe,
    Yes,
}

impl Truth {
    /// The truth of `expr`, from that of each part which `decide` has an answer for.
    pub(crate) fn of<E>(
        expr: &Expr,
        decide: &impl Fn(&Expr) -> Option<Result<Self, E>>,
    ) -> Result<Self, E> {
        if let Some(truth) = decide(expr) {
            return truth;
        }
        let of = |part: &Expr| Self::of(part, decide);
        Ok(match expr.expr_kind() {
            ExprKind::And { left, right } => match of(left)? {
                Self::No => Self::No,
                left => left.min(of(right)?),
            },
            ExprKind::Or { left, right } => match of(left)? {
                Self::Yes => Self::Yes,
                left => left.max(of(right)?),
            },
            ExprKind::UnaryApp { op: UnaryOp::Not, arg } => match of(arg)? {
                Self::No => Self::Yes,
                Self::Maybe => Self::Maybe,
                Self::Yes => Self::No,
            },
            ExprKind::If { test_expr, then_expr, else_expr } => match of(test_expr)? {
                Self::Yes => of(then_expr)?,
                Self::No => of(else_expr)?,
                Self::Maybe => match (of(then_expr)?, of(else_expr)?) {
                    (then, otherwise) if then == otherwise => then,
                    _ => Self::Maybe,
                },
            },
            _ => Self::Maybe,
        })
    }
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

/// The agent, actions and target that a rule's head names. `None` matches anything.
#[derive(Debug)]
pub(crate) struct Scope {
    pub(crate) agent: Option<String>,
    /// Actions, and groups of them.
    pub(crate) actions: Option<Vec<String>>,
    /// A target, or an ancestor of the targets that it covers.
    pub(crate) target: Option<String>,
    /// The head says `resource ==`, so nothing under the target is covered.
    pub(crate) exact_target: bool,
}

impl Scope {
    pub(crate) fn of(rule: &Template) -> Self {
        let named = |constraint: &PrincipalOrResourceConstraint| {
            constraint.get_euid().map(|uid| id_of(uid).to_owned())
        };
        let resource = rule.resource_constraint().as_inner();
        let actions = match rule.action_constraint() {
            ActionConstraint::Any => None,
            some => Some(some.iter_euids().map(|uid| id_of(uid).to_owned()).collect()),
        };
        Self {
            agent: named(rule.principal_constraint().as_inner()),
            actions,
            target: named(resource),
            exact_target: matches!(resource, PrincipalOrResourceConstraint::Eq(_)),
        }
    }
}

pub(crate) fn id_of(uid: &EntityUID) -> &str {
    uid.eid().as_ref()
}

/// `home.*` and `home.light.*` for `home.light.set`. No action's own name has a `*`.
pub(crate) fn action_groups(action: &str) -> impl Iterator<Item = String> {
    prefixes(action, '.').map(|prefix| format!("{prefix}.*"))
}

/// `dns` and `dns/example.com` for `dns/example.com/www`.
pub(crate) fn target_ancestors(target: &str) -> impl Iterator<Item = &str> {
    prefixes(target, '/')
}

pub(crate) fn connection_of(target: &str) -> &str {
    target_ancestors(target).next().unwrap_or(target)
}

fn prefixes(name: &str, separator: char) -> impl Iterator<Item = &str> {
    name.match_indices(separator).filter_map(|(end, _)| name.get(..end))
}

/// A chain of attributes that starts at a variable, like `context.params.amount`.
pub(crate) struct Path<'a> {
    pub(crate) root: Var,
    pub(crate) names: Vec<&'a str>,
}

impl<'a> Path<'a> {
    pub(crate) fn of(expr: &'a Expr) -> Option<Self> {
        match expr.expr_kind() {
            ExprKind::Var(root) => Some(Self { root: *root, names: Vec::new() }),
            ExprKind::GetAttr { expr, attr } => {
                let mut path = Self::of(expr)?;
                path.names.push(attr);
                Some(path)
            }
            _ => None,
        }
    }
}

impl std::fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.root)?;
        self.names.iter().try_for_each(|name| write!(f, ".{name}"))
    }
}
