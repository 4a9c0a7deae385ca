//! Explains how each rule evaluated for an intent.

use std::collections::BTreeMap;

use cedar_policy_core::ast::{Expr, ExprKind, ValueKind};
use serde::Serialize;
use writgate_core::{intent::IntentContent, ruling::Ruling, time::Timestamp};

use crate::{
    Policies,
    outlook::{Partial, Truth},
    request::{EvaluationError, Request},
    rule::{Effect, Path, Rule, action_groups},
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
    let outcome = match outcome(request, rule, target) {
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
            let value = request.value(rule, expr, target).ok()?;
            let is_leaf = !matches!(value.value_kind(), ValueKind::Record(_));
            is_leaf.then(|| (path.to_string(), value.to_string()))
        })
        .collect();
    let effect = match rule.effect {
        Effect::Permit => "permit",
        Effect::Escalate(_) => "escalate",
        Effect::Forbid { .. } => "forbid",
    };
    let (rule, place) = (rule.id.clone(), rule.place.clone());
    Finding { target: target.into(), rule, place, effect, outcome, values }
}

fn outcome(request: &Request, rule: &Rule, target: &str) -> Result<Outcome, EvaluationError> {
    if request.holds(rule, &rule.condition, target)? {
        return Ok(Outcome::Matched);
    }
    let clauses = rule.clauses.as_ref().map(conjuncts).unwrap_or_default();
    // The condition is the scope followed by the clauses.
    let parts = conjuncts(&rule.condition);
    for (position, part) in parts.iter().enumerate() {
        if !request.holds(rule, part, target)? {
            if position + clauses.len() < parts.len() {
                break;
            }
            let written = part.source_loc().and_then(|loc| loc.snippet());
            let written = written.map_or_else(|| part.to_string(), String::from);
            let condition = written.lines().map(str::trim).collect::<Vec<_>>().join(" ");
            return Ok(Outcome::Unmet { condition });
        }
    }
    Ok(Outcome::OtherTarget)
}

fn conjuncts(expr: &Expr) -> Vec<&Expr> {
    match expr.expr_kind() {
        ExprKind::And { left, right } => [conjuncts(left), conjuncts(right)].concat(),
        _ => vec![expr],
    }
}
