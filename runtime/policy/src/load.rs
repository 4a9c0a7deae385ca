//! Turns policy files into checked rules, and reports every mistake at once.

use std::collections::HashMap;

use cedar_policy_core::{
    ast::Template,
    parser::{err::ParseError, parse_policyset_and_also_return_policy_text},
};
use miette::Diagnostic;
use writgate_core::text::copying_artefact;

use crate::{
    PolicyError, PolicyErrors, PolicyFile, annotations,
    errors::{RuleDiagnostics, Source},
    fields, names,
    rule::{Rule, Scope},
    typecheck::Checker,
    vocabulary::Vocabulary,
};

/// Cedar checks and evaluates by recursion, so a rule's depth must fit a thread's stack.
const MAX_DEPTH: usize = 128;

/// The rules in the order of files and lines, and the warnings.
pub(crate) fn read_rules(
    files: &[PolicyFile],
    vocabulary: &Vocabulary<'_>,
) -> Result<(Vec<Rule>, Vec<String>), PolicyErrors> {
    let schema = vocabulary.cedar_schema()?;
    let checker = Checker::new(&schema, vocabulary.principals);
    let mut reader = Reader { vocabulary, checker, places: HashMap::new() };
    let (mut rules, mut errors, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    for file in files {
        let source = Source::new(file);
        let set = match parse_policyset_and_also_return_policy_text(&source.text, Some(MAX_DEPTH)) {
            Ok((_, set)) => set,
            Err(faults) => {
                errors.extend(faults.iter().map(|fault| syntax_error(&source, fault)));
                continue;
            }
        };
        let mut parsed: Vec<_> = set.all_templates().collect();
        parsed.sort_by_key(|rule| rule.loc().map(|loc| loc.start()));
        for parsed in parsed {
            let span = parsed.loc().map_or((0, 0).into(), |loc| loc.span);
            let mut diagnostics = RuleDiagnostics::new(&source, span);
            rules.extend(reader.read(parsed, source.place(span.offset()), &mut diagnostics));
            let (more_errors, more_warnings) = diagnostics.finish();
            errors.extend(more_errors);
            warnings.extend(more_warnings);
        }
    }
    PolicyErrors::unless_empty(errors)?;
    Ok((rules, warnings))
}

fn syntax_error(source: &Source<'_>, fault: &ParseError) -> PolicyError {
    let label = fault.labels().into_iter().flatten().next();
    let span = label.as_ref().map_or((0, 0).into(), |label| *label.inner());
    let (before, rest) = source.text.split_at_checked(span.offset()).unwrap_or_default();
    let token = rest.get(..span.len()).unwrap_or_default();
    let message = fault.to_string();
    let line = before.rsplit('\n').next().unwrap_or_default();
    let remedy = if message.contains("reserved") {
        Some(format!(
            r#"for a field with this name, write `context.params["{token}"]` or `has "{token}"`"#
        ))
    } else if line.ends_with("@quorum(") {
        Some(format!(r#"an annotation's value is quoted: `@quorum("{token}")`"#))
    } else if message.contains("invalid token") {
        copying_artefact(&source.text, span.offset())
    } else {
        let expected = label.as_ref().and_then(|label| label.label()).map(String::from);
        fault.help().map(|help| help.to_string()).or(expected)
    };
    source.error(span, message, remedy)
}

struct Reader<'a> {
    vocabulary: &'a Vocabulary<'a>,
    checker: Checker<'a>,
    /// Where each rule's id was first used.
    places: HashMap<String, String>,
}

impl Reader<'_> {
    fn read(
        &mut self,
        parsed: &Template,
        place: String,
        diagnostics: &mut RuleDiagnostics<'_>,
    ) -> Option<Rule> {
        if let Some(slot) = parsed.slots().next() {
            diagnostics.refuse(
                slot.loc.as_ref(),
                format!("`{}` makes this a template, and nothing links templates", slot.id),
                r#"name the agent or target in the rule, like `principal == Agent::"bot"`"#,
            );
            return None;
        }
        annotations::refuse_unknown(parsed, diagnostics);
        let id = self.unique_id(parsed, &place, diagnostics);
        let rule = Rule {
            effect: annotations::effect(parsed, &id, self.vocabulary.principals, diagnostics),
            zone: annotations::zone(parsed, diagnostics),
            scope: Scope::of(parsed),
            condition: parsed.condition(),
            clauses: parsed.non_scope_constraints().cloned(),
            id,
            place,
        };
        let covered = self.vocabulary.covered_by(&rule.scope);
        names::check(&rule, parsed, &covered, self.vocabulary, diagnostics);
        if let Some(clauses) = rule.clauses.as_ref().filter(|_| !covered.is_empty()) {
            fields::check(clauses, &covered, self.vocabulary, diagnostics);
        }
        self.checker.check(parsed, &covered, diagnostics);
        Some(rule)
    }

    fn unique_id(
        &mut self,
        parsed: &Template,
        place: &str,
        diagnostics: &mut RuleDiagnostics<'_>,
    ) -> String {
        let id = annotations::id(parsed, diagnostics).unwrap_or_else(|| {
            // Several rules can share a line.
            let mut later = (2..).map(|count| format!("{place}#{count}"));
            let mut id = place.to_owned();
            while self.places.contains_key(&id) {
                id = later.next().unwrap_or_default();
            }
            id
        });
        match self.places.get(&id) {
            Some(first) => diagnostics.refuse(
                annotations::find(parsed, "id").and_then(|annotation| annotation.loc.as_ref()),
                format!("the rule at {first} is already named `{id}`"),
                "rename one: decisions and votes are recorded under a rule's name",
            ),
            None => drop(self.places.insert(id.clone(), place.into())),
        }
        id
    }
}
