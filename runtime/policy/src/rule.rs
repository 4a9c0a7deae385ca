//! One rule, ready to evaluate.

use cedar_policy_core::ast::{
    ActionConstraint, EntityUID, Expr, ExprKind, PrincipalOrResourceConstraint, Template, Var,
};
use jiff::tz::TimeZone;
use writgate_core::ruling::Escalation;

#[derive(Debug)]
pub(crate) struct Rule {
    /// Its `@id`, or else its place.
    pub(crate) id: String,
    /// `FILE:LINE`.
    pub(crate) place: String,
    pub(crate) effect: Effect,
    /// The zone of `context.clock`, where that is not UTC.
    pub(crate) zone: Option<TimeZone>,
    pub(crate) scope: Scope,
    /// Scope and clauses as one expression.
    pub(crate) condition: Expr,
    /// The `when` and `unless` clauses alone.
    pub(crate) clauses: Option<Expr>,
}

#[derive(Debug)]
pub(crate) enum Effect {
    Permit,
    Escalate(Escalation),
    Forbid { reason: Option<String> },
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
