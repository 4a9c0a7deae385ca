//! What policy can say of a write while its targets or its facts are not known.
//!
//! Invariant: this never allows. It blocks only what [`Policies::decide`] would block whatever a
//! read shows, and it says whether the agent may hear what a read shows.

use std::{collections::BTreeSet, convert::Infallible};

use cedar_policy_core::ast::{Expr, ExprKind, Var};
use writgate_core::{
    code::Code,
    intent::IntentContent,
    ruling::{Outlook, Ruling, Verdict},
    time::Timestamp,
    value::{Failure, Fields},
};

use crate::{
    Policies, context,
    items::reads_item,
    request::Request,
    rule::{Effect, Quantifier, Rule, Truth, connection_of},
};

/// Keeps the answer short where many rules may apply.
const MAX_RULES_NAMED: usize = 3;

/// One target of a request of which parts may be unknown.
pub(crate) struct Partial<'a> {
    request: &'a Request,
    /// The connection, where the targets are not known.
    target: &'a str,
    knows_target: bool,
    knows_facts: bool,
}

impl Policies {
    /// Evaluates the rules with `facts` in place of the intent's own. If the intent has no targets
    /// yet, they count as unknown.
    pub fn outlook(
        &self,
        intent: &IntentContent,
        facts: Option<&Fields>,
        now: Timestamp,
    ) -> Outlook {
        let (action, agent) = (&intent.action, &intent.agent.name);
        let Some((request, targets)) = self.partial_request(intent, facts, now) else {
            return Outlook { ruling: None, mask: Some(mask(Code::NotPermitted, [])) };
        };
        let [mut matched, mut failed, mut undecided] = [(); 3].map(|()| BTreeSet::new());
        let (mut not_permitted, mut are_all_permitted) = (None, true);
        for target in &targets {
            let partial = Partial::new(&request, target, facts.is_some());
            let covering = match partial.knows_target {
                true => self.index.covering(action, agent, target),
                false => self.index.covering_any_target(action, agent),
            };
            let mut permitted = Truth::No;
            for position in covering {
                let rule = &self.rules[position];
                let Some(holds) = partial.rule_holds(rule) else {
                    failed.insert(position);
                    continue;
                };
                if matches!(rule.effect, Effect::Permit) {
                    permitted = permitted.max(holds);
                }
                match holds {
                    Truth::Yes => _ = matched.insert(position),
                    Truth::Maybe => _ = undecided.insert(position),
                    Truth::No => {}
                }
            }
            are_all_permitted &= permitted == Truth::Yes;
            if permitted == Truth::No {
                not_permitted.get_or_insert(target.as_str());
            }
        }

        let possible = matched.union(&undecided).map(|&position| &self.rules[position]);
        let hiding: Vec<_> = possible.filter(|rule| hides_targets(rule)).collect();
        let mask = match (are_all_permitted, hiding.is_empty()) {
            (true, true) => None,
            (true, false) => Some(mask(Code::Forbidden, hiding)),
            (false, _) => Some(mask(Code::NotPermitted, hiding)),
        };
        let is_decided = are_all_permitted
            && undecided.iter().all(|&at| matches!(self.rules[at].effect, Effect::Permit));
        let ruling = self.conclude(intent, matched, failed, not_permitted);
        let is_certain = is_decided || matches!(ruling.verdict, Verdict::Block(_));
        Outlook { ruling: is_certain.then_some(ruling), mask }
    }

    /// [`Self::decide`] for a stored intent, which may have been blocked before its read. `None`
    /// where these rules need that read for their answer.
    pub fn decide_stored(&self, intent: &IntentContent, now: Timestamp) -> Option<Ruling> {
        match self.is_unplanned_write(intent) {
            true => self.outlook(intent, None, now).ruling,
            false => Some(self.decide(intent, now)),
        }
    }

    /// The request of an intent without a plan, and its targets, or else its connection.
    pub(crate) fn partial_request(
        &self,
        intent: &IntentContent,
        facts: Option<&Fields>,
        now: Timestamp,
    ) -> Option<(Request, Vec<String>)> {
        let mut targets = intent.targets();
        if targets.is_empty() {
            targets.push(intent.connection.to_string());
        }
        let schema = self.schema_of(&intent.action);
        Some((Request::new(&self.types, schema, intent, facts, &targets, now).ok()?, targets))
    }
}

impl<'a> Partial<'a> {
    pub(crate) fn new(request: &'a Request, target: &'a str, knows_facts: bool) -> Self {
        Self { request, target, knows_target: connection_of(target) != target, knows_facts }
    }

    /// `None` where the rule cannot be evaluated, whatever the unknown parts are.
    pub(crate) fn rule_holds(&self, rule: &Rule) -> Option<Truth> {
        let (scope, rest) = match &rule.scope.target {
            _ if self.knows_target => (Truth::Yes, Some(&rule.condition)),
            None => (Truth::Yes, rule.clauses.as_ref()),
            Some(named) if connection_of(named) != self.target => return Some(Truth::No),
            Some(named) if named != self.target => (Truth::Maybe, rule.clauses.as_ref()),
            // A write's target is never the connection itself.
            Some(_) if rule.scope.exact_target => return Some(Truth::No),
            Some(_) => (Truth::Yes, rule.clauses.as_ref()),
        };
        let Some(rest) = rest else { return Some(scope) };
        let knows_items = self.knows_facts || !has_items_of_facts(rule);
        if scope == Truth::Yes && knows_items && self.knows_all_of(rest) {
            return self.request.matches(rule, rest, self.target).ok().map(Into::into);
        }
        // Even what holds of every item does not match where the list turns out to be empty.
        let is_any = rule.items.as_ref().is_some_and(|it| it.quantifier == Quantifier::Any);
        let at_most = if is_any { Truth::Maybe } else { scope };
        let Ok(holds) = Truth::of(rest, &|part| self.known(rule, part).map(Ok::<_, Infallible>));
        Some(holds.min(at_most))
    }

    fn known(&self, rule: &Rule, part: &Expr) -> Option<Truth> {
        // A part that fails counts as unknown, since Cedar may short-circuit before it gets there.
        (self.knows_all_of(part) && !reads_item(part)).then(|| {
            self.request.holds(rule, part, self.target, None).map_or(Truth::Maybe, Into::into)
        })
    }

    fn knows_all_of(&self, expr: &Expr) -> bool {
        (self.knows_facts || !reads_facts(expr)) && (self.knows_target || !reads_target(expr))
    }
}

/// Whether the agent must learn nothing about the targets that this rule forbids. The exception is a
/// rule with a `@reason` that tests only facts, such as "this charge is disputed": its author chose
/// to tell the agent about the target.
fn hides_targets(rule: &Rule) -> bool {
    let is_about_facts_alone = |clauses: &Expr| {
        (reads_facts(clauses) || has_items_of_facts(rule))
            && !reads_target(clauses)
            && !reads(clauses, Var::Principal, |_| true)
    };
    match &rule.effect {
        Effect::Forbid { reason: Some(_) } => {
            !rule.clauses.as_ref().is_some_and(is_about_facts_alone)
        }
        Effect::Forbid { reason: None } => true,
        Effect::Permit | Effect::Escalate(_) | Effect::Confirm(_) => false,
    }
}

fn has_items_of_facts(rule: &Rule) -> bool {
    rule.items.as_ref().and_then(|items| items.path.first()).is_some_and(|it| it == context::FACTS)
}

fn reads_facts(expr: &Expr) -> bool {
    reads(expr, Var::Context, |attribute| attribute == context::FACTS)
}

fn reads_target(expr: &Expr) -> bool {
    reads(expr, Var::Resource, |attribute| attribute != "connection")
}

/// Whether `expr` uses the variable other than to get an attribute that does not count.
fn reads(expr: &Expr, variable: Var, counts: impl Fn(&str) -> bool) -> bool {
    let is_variable =
        |expr: &Expr| matches!(expr.expr_kind(), ExprKind::Var(it) if *it == variable);
    let does_not_count = |expr: &Expr| match expr.expr_kind() {
        ExprKind::GetAttr { expr, attr } => is_variable(expr) && !counts(attr),
        _ => false,
    };
    let uses = expr.subexpressions().filter(|part| is_variable(part)).count();
    uses > expr.subexpressions().filter(|part| does_not_count(part)).count()
}

fn mask<'a>(code: Code, rules: impl IntoIterator<Item = &'a Rule>) -> Failure {
    let mut sentences = vec![
        "Policy does not allow this, or its target stands in the way. Only people are told which, \
         since policy keeps some targets from you."
            .to_owned(),
    ];
    for rule in rules.into_iter().take(MAX_RULES_NAMED) {
        sentences.push(match &rule.effect {
            Effect::Forbid { reason: Some(reason) } => {
                format!("A rule that may apply says: \"{reason}\".")
            }
            _ => format!("The rule `{}` may apply.", rule.id),
        });
    }
    sentences.dedup();
    Failure::new(code, sentences.join(" "))
}
