//! Explains how each rule evaluated for an intent.

use std::collections::{BTreeMap, BTreeSet};

use cedar_policy_core::ast::{Expr, ExprKind, Literal, Value, ValueKind};
use serde::Serialize;
use writgate_core::{intent::IntentContent, ruling::Ruling, time::Timestamp};

use crate::{
    Policies,
    errors::EvaluationError,
    items::reads_item,
    outlook::Partial,
    request::Request,
    rule::{Effect, Path, Quantifier, Rule, Truth, action_groups, id_of},
    values::MAP,
};

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub ruling: Ruling,
    /// For each target, every rule about this action that is not for another agent.
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub target: String,
    pub rule: String,
    /// `FILE:LINE`.
    pub place: String,
    /// `permit`, `escalate` or `forbid`.
    pub effect: &'static str,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The values that its clauses read, by path, as Cedar writes them.
    pub values: BTreeMap<String, String>,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case", tag = "outcome")]
pub enum Outcome {
    Matched,
    /// Its scope names another target.
    OtherTarget,
    /// Holds the source text of the first condition that is false.
    Unmet {
        condition: String,
    },
    /// It depends on a read that was never made.
    Undecided,
    Failed {
        error: String,
    },
}

impl Policies {
    /// The ruling is [`Policies::decide`]'s own, so an explanation cannot disagree with it.
    pub fn explain(&self, intent: &IntentContent, now: Timestamp) -> Explanation {
        let is_unplanned_write = self.is_unplanned_write(intent);
        let request = match is_unplanned_write {
            true => self.partial_request(intent, None, now),
            false => self.request(intent, now).ok(),
        };
        let mut findings = Vec::new();
        if let Some((request, targets)) = request {
            let rules: Vec<_> = self.rules.iter().filter(|rule| concerns(rule, intent)).collect();
            for target in &targets {
                findings.extend(
                    rules.iter().map(|rule| finding(&request, rule, target, is_unplanned_write)),
                );
            }
        }
        let ruling = self.decide_stored(intent, now).unwrap_or_else(|| self.decide(intent, now));
        Explanation { ruling, findings }
    }
}

fn concerns(rule: &Rule, intent: &IntentContent) -> bool {
    let mut names = action_groups(&intent.action).chain([intent.action.to_string()]);
    rule.scope.agent.as_deref().is_none_or(|agent| *agent == *intent.agent.name)
        && rule.scope.actions.as_ref().is_none_or(|named| names.any(|name| named.contains(&name)))
}

fn finding(request: &Request, rule: &Rule, target: &str, is_unplanned_write: bool) -> Finding {
    let items = telling_items(request, rule, target);
    let outcome = match outcome(request, rule, target, items.first()) {
        _ if is_unplanned_write
            && Partial::new(request, target, false).rule_holds(rule) == Some(Truth::Maybe) =>
        {
            Outcome::Undecided
        }
        Ok(outcome) => outcome,
        Err(error) => Outcome::Failed { error: error.to_string() },
    };
    let values = (rule.clauses.iter().flat_map(Expr::subexpressions))
        .filter(|_| outcome != Outcome::OtherTarget)
        .filter_map(|expr| {
            let path = Path::of(expr).filter(|path| !path.names.is_empty())?;
            let asked: Vec<_> =
                if reads_item(expr) { items.iter().map(Some).collect() } else { vec![None] };
            let values = asked
                .into_iter()
                .filter_map(|item| shown(&request.value(rule, expr, target, item).ok()?));
            let values = Vec::from_iter(values.collect::<BTreeSet<_>>());
            (!values.is_empty()).then(|| (path.to_string(), values.join(" or ")))
        })
        .collect();
    let effect = match rule.effect {
        Effect::Permit => "permit",
        Effect::Escalate(_) | Effect::Confirm(_) => "escalate",
        Effect::Forbid { .. } => "forbid",
    };
    let (rule, place) = (rule.id.clone(), rule.place.clone());
    Finding { target: target.into(), rule, place, effect, outcome, values }
}

/// `None` for a record, whose fields are shown one by one.
fn shown(value: &Value) -> Option<String> {
    match value.value_kind() {
        ValueKind::Record(_) => None,
        ValueKind::Lit(Literal::EntityUID(uid))
            if uid.entity_type().to_string().starts_with(MAP) =>
        {
            Some(id_of(uid).into())
        }
        _ => Some(value.to_string()),
    }
}

/// The first item that settles the rule's answer, or all of them where no single one does.
fn telling_items(request: &Request, rule: &Rule, target: &str) -> Vec<Value> {
    let Some(about) = &rule.items else { return Vec::new() };
    let items = request.items(about);
    let settles = |item: &&Value| {
        let holds = request.holds(rule, &rule.condition, target, Some(item));
        holds.ok() != Some(about.quantifier == Quantifier::All)
    };
    items.iter().find(settles).cloned().map_or(items, |item| vec![item])
}

fn outcome(
    request: &Request,
    rule: &Rule,
    target: &str,
    item: Option<&Value>,
) -> Result<Outcome, EvaluationError> {
    if request.matches(rule, &rule.condition, target)? {
        return Ok(Outcome::Matched);
    }
    let clauses = rule.clauses.as_ref().map(conjuncts).unwrap_or_default();
    // With `@any`, each item may fail at another part, so those parts are named together.
    let has_one_item = item.is_some()
        && rule.items.as_ref().is_some_and(|about| about.quantifier == Quantifier::All);
    let mut about_items = Vec::new();
    // The condition is the scope followed by the clauses.
    let parts = conjuncts(&rule.condition);
    for (position, part) in parts.iter().enumerate() {
        if !has_one_item && reads_item(part) {
            about_items.push(written(part));
            continue;
        }
        match request.holds(rule, part, target, item) {
            Ok(true) => {}
            Ok(false) if position + clauses.len() < parts.len() => return Ok(Outcome::OtherTarget),
            Ok(false) => return Ok(Outcome::Unmet { condition: written(part) }),
            // The rule itself stopped at an earlier part, and never came here.
            Err(_) => break,
        }
    }
    Ok(rule.items.as_ref().map_or(Outcome::OtherTarget, |about| {
        let which = if about.quantifier == Quantifier::Any { "any item" } else { "all items" };
        let condition = format!("{}, for {which} of {about}", about_items.join(" && "));
        Outcome::Unmet { condition }
    }))
}

fn written(part: &Expr) -> String {
    let written = part.source_loc().and_then(|loc| loc.snippet());
    let written = written.map_or_else(|| part.to_string(), String::from);
    written.lines().map(str::trim).collect::<Vec<_>>().join(" ")
}

fn conjuncts(expr: &Expr) -> Vec<&Expr> {
    match expr.expr_kind() {
        ExprKind::And { left, right } => [conjuncts(left), conjuncts(right)].concat(),
        _ => vec![expr],
    }
}
