//! Cedar's strict validation of one rule.
//!
//! Cedar's own validator checks every rule against every action, which at 1,000 rules and 200
//! actions takes longer than a start may. This checks a rule only where its answer can differ.

use std::collections::{BTreeSet, HashMap};

use cedar_policy_core::{
    ast::{ExprKind, Template, Var},
    validator::{
        ValidationError, ValidationMode, Validator, ValidatorSchema, confusable_string_checks,
        typecheck::{PolicyCheck, Typechecker},
        types::RequestEnv,
        validation_errors::AttributeAccess,
    },
};
use miette::Diagnostic;

use crate::{
    Principals,
    errors::{RuleDiagnostics, suggest},
    rule::id_of,
    vocabulary::Action,
};

pub(crate) struct Checker<'a> {
    schema: &'a ValidatorSchema,
    principals: &'a Principals,
    requests: HashMap<&'a str, RequestEnv<'a>>,
}

impl<'a> Checker<'a> {
    pub(crate) fn new(schema: &'a ValidatorSchema, principals: &'a Principals) -> Self {
        let requests = schema.unlinked_request_envs(ValidationMode::Strict);
        let requests = requests.filter_map(|env| Some((id_of(env.action_entity_uid()?), env)));
        Self { schema, principals, requests: requests.collect() }
    }

    pub(crate) fn check(
        &self,
        rule: &Template,
        covered: &[&Action<'_>],
        diagnostics: &mut RuleDiagnostics<'_>,
    ) {
        for error in Validator::validate_entity_types(self.schema, rule) {
            self.report(rule, &error, diagnostics);
        }
        let typechecker = Typechecker::new(self.schema, ValidationMode::Strict);
        let (mut can_match, mut failed) = (false, false);
        for request in distinct(rule, covered).filter_map(|action| self.requests.get(action.name)) {
            let errors = match typechecker.typecheck_by_single_request_env(rule, request) {
                PolicyCheck::Success(_) => {
                    can_match = true;
                    continue;
                }
                PolicyCheck::Irrelevant(errors, _) => errors,
                PolicyCheck::Fail(errors) => {
                    failed = true;
                    errors
                }
            };
            errors.iter().for_each(|error| self.report(rule, error, diagnostics));
        }
        // The type checker can fail without reporting an error, as when it runs short of stack.
        if failed && !diagnostics.has_errors() {
            diagnostics.refuse(
                None,
                "Cedar cannot check this rule".into(),
                "split it into simpler ones",
            );
        }
        if !can_match && !covered.is_empty() && diagnostics.is_clean() {
            diagnostics.warn(None, "this rule can never match");
        }
        for warning in confusable_string_checks(std::iter::once(rule)) {
            diagnostics.warn(None, &without_generated_id(rule, &warning.to_string()));
        }
    }

    fn report(
        &self,
        rule: &Template,
        error: &ValidationError,
        diagnostics: &mut RuleDiagnostics<'_>,
    ) {
        let span = error.labels().into_iter().flatten().next().map(|label| *label.inner());
        let remedy = self.remedy(error).or_else(|| error.help().map(|help| help.to_string()));
        let remedy = remedy.map(|remedy| without_generated_id(rule, &remedy));
        diagnostics.refuse_span(span, without_generated_id(rule, &error.to_string()), remedy);
    }

    /// A remedy in Writgate's terms, where that says more than Cedar's.
    fn remedy(&self, error: &ValidationError) -> Option<String> {
        match error {
            ValidationError::UnsafeAttributeAccess(error) => match &error.attribute_access {
                AttributeAccess::Context(..) => Some(
                    "only some of this rule's actions have it: name those in the rule's scope, or \
                     test for it with `has` first"
                        .into(),
                ),
                AttributeAccess::EntityLUB(_, names) => {
                    let known = self.principals.attributes.keys().map(String::as_str);
                    let hint = suggest(names.first()?, known);
                    Some(format!("agents have the `attributes` that the config gives them; {hint}"))
                }
                AttributeAccess::Other(_) => None,
            },
            ValidationError::UnsafeOptionalAttributeAccess(error) => {
                match &error.attribute_access {
                    AttributeAccess::EntityLUB(_, names) => Some(format!(
                        "not every agent has it: give it to all, or write `principal has {} && …` first",
                        names.first()?
                    )),
                    _ => None,
                }
            }
            _ => None,
        }
    }
}

/// One action for each way in which the rule's clauses can be typed.
fn distinct<'a>(
    rule: &Template,
    covered: &'a [&'a Action<'a>],
) -> impl Iterator<Item = &'a Action<'a>> {
    let reads = |variable| {
        let mut parts =
            rule.non_scope_constraints().into_iter().flat_map(|all| all.subexpressions());
        parts.any(|part| *part.expr_kind() == ExprKind::Var(variable))
    };
    let (reads_action, reads_context) = (reads(Var::Action), reads(Var::Context));
    let mut seen = BTreeSet::new();
    (covered.iter().copied())
        .filter(move |action| reads_action || seen.insert(reads_context.then_some(action.context)))
}

/// Cedar starts its messages with the id that its parser made up, which the operator never wrote.
fn without_generated_id(rule: &Template, message: &str) -> String {
    let lead = format!("for policy `{}`", rule.id());
    message.strip_prefix(&lead).unwrap_or(message).trim_start_matches([',', ':', ' ']).into()
}
