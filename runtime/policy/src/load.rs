//! Turns policy files into checked rules, and reports every mistake at once.

use std::collections::{HashMap, hash_map::Entry};

use cedar_policy_core::{
    ast::{Expr, Template},
    parser::{err::ParseError, parse_policyset_and_also_return_policy_text},
    validator::ValidatorSchema,
};
use miette::Diagnostic;
use writgate_core::text::copying_artefact;

use crate::{
    PolicyError, PolicyErrors, PolicyFile, annotations,
    comparisons::{Purpose, Rewriter},
    errors::{RuleDiagnostics, Source},
    fields, items, names,
    rule::{Rule, Scope},
    shapes::PossibleShapes,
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
    let mut reader =
        Reader { vocabulary, checker, with_items: HashMap::new(), places: HashMap::new() };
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
    } else if before.strip_suffix('.').is_some_and(|it| it.ends_with(|c: char| c.is_ascii_digit()))
        && token.starts_with(|c: char| c.is_ascii_digit())
    {
        Some(
            r#"a number with a fraction stands in quotes: `context.params.price > "49.99"`"#.into(),
        )
    } else if message.contains("invalid token") {
        copying_artefact(&source.text, span.offset())
    } else {
        let expected = label.as_ref().and_then(|label| label.label()).map(String::from);
        fault.help().map(|help| help.to_string()).or(expected)
    };
    source.error(span, message, remedy)
}

fn with_clauses(rule: &Template, clauses: Option<Expr>) -> Template {
    Template::new_shared(
        rule.id().clone(),
        rule.loc().cloned(),
        rule.annotations_arc().clone(),
        rule.effect(),
        rule.principal_constraint().clone(),
        rule.action_constraint().clone(),
        rule.resource_constraint().clone(),
        clauses.map(Into::into),
    )
}

struct Reader<'a> {
    vocabulary: &'a Vocabulary<'a>,
    checker: Checker<'a>,
    /// For the rules about the items of a list, by its path.
    with_items: HashMap<Vec<String>, (Vocabulary<'a>, ValidatorSchema)>,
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
        let effect = annotations::effect(parsed, &id, self.vocabulary.principals, diagnostics);
        let (zone, scope) = (annotations::zone(parsed, diagnostics), Scope::of(parsed));
        let covered = self.vocabulary.covered_by(&scope);
        let items = items::read(parsed, &covered, self.vocabulary, diagnostics).ok()?;

        let own_checker;
        let (vocabulary, checker) = match &items {
            None => (self.vocabulary, &self.checker),
            Some(items) => {
                let (vocabulary, schema) = &*match self.with_items.entry(items.path.clone()) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(slot) => {
                        let vocabulary =
                            self.vocabulary.with_item(|it| items::shape(it, &items.path));
                        let schema = vocabulary.cedar_schema().inspect_err(|_| {
                            let message =
                                format!("Cedar refuses the type of the items of `{items}`");
                            diagnostics.refuse_span(None, message, None);
                        });
                        slot.insert((vocabulary, schema.ok()?))
                    }
                };
                own_checker = Checker::new(schema, vocabulary.principals);
                (vocabulary, &own_checker)
            }
        };
        let shapes = PossibleShapes::new(&covered, vocabulary);
        let [evaluated, checked] = [Purpose::Evaluating, Purpose::TypeChecking].map(|purpose| {
            let mut rewriter = Rewriter { shapes: &shapes, purpose, diagnostics };
            with_clauses(parsed, parsed.non_scope_constraints().map(|it| rewriter.rewrite(it)))
        });
        let (condition, clauses) =
            (evaluated.condition(), evaluated.non_scope_constraints().cloned());
        let text = parsed.loc().and_then(|loc| loc.snippet()).unwrap_or_default().into();
        let rule = Rule { id, place, text, effect, zone, scope, items, condition, clauses };

        names::check(&rule, parsed, &covered, vocabulary, diagnostics);
        if let Some(clauses) = parsed.non_scope_constraints().filter(|_| !covered.is_empty()) {
            fields::check(clauses, &shapes, diagnostics);
        }
        checker.check(&checked, &covered, diagnostics);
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
