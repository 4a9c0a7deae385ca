//! Allow, escalate or block.
//!
//! Invariant (P5): `Allow` needs a matching `permit` for every target, and that every rule in scope
//! was evaluated. Cedar's own authorizer would skip a rule that fails, a `forbid` too.

use std::collections::{BTreeSet, HashMap};

use writgate_core::{
    code::Code,
    digest::Digest,
    identity::{Agent, ONE_PERSON},
    intent::IntentContent,
    names::{ActionName, ConnectionName},
    ruling::{Escalation, Ruling, Verdict},
    text::visible,
    time::Timestamp,
    value::Failure,
};
use writgate_schema::Schema;

use crate::{
    ActionSchema, PolicyErrors, PolicyFile, Principals,
    index::Index,
    load::read_rules,
    request::{Request, Types},
    rule::{Effect, Rule},
    vocabulary::Vocabulary,
};

#[derive(Debug)]
pub struct Policies {
    pub(crate) rules: Vec<Rule>,
    pub(crate) index: Index,
    actions: HashMap<ActionName, Pinned>,
    pub(crate) types: Types,
    warnings: Vec<String>,
    digest: Digest,
}

#[derive(Debug)]
struct Pinned {
    connection: ConnectionName,
    is_read: bool,
    schema: Schema,
}

impl Policies {
    pub fn load(
        files: &[PolicyFile],
        actions: &[ActionSchema<'_>],
        principals: &Principals,
    ) -> Result<Self, PolicyErrors> {
        let vocabulary = Vocabulary::new(actions, principals);
        let (rules, warnings) = read_rules(files, &vocabulary)?;
        let actions = actions.iter().map(|action| {
            let pinned = Pinned {
                connection: action.connection.clone(),
                is_read: action.is_read,
                schema: action.schema.clone(),
            };
            (action.name.clone(), pinned)
        });
        Ok(Self {
            index: Index::new(&rules, &vocabulary),
            actions: actions.collect(),
            types: Types::new().map_err(|error| PolicyErrors::without_place(error.to_string()))?,
            rules,
            warnings,
            digest: PolicyFile::digest(files),
        })
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Each rule's id, place, effect in words, and text.
    pub fn rules(&self) -> impl Iterator<Item = [String; 4]> {
        self.rules.iter().map(|rule| {
            let effect = match &rule.effect {
                Effect::Permit => "permit".into(),
                Effect::Forbid { .. } => "forbid".into(),
                Effect::Confirm(_) => "escalate to the verified actor".into(),
                Effect::Escalate(it) => format!("escalate to {}", it.approvers()),
            };
            [rule.id.clone(), rule.place.clone(), effect, rule.text.clone()]
        })
    }

    /// Likely mistakes that do not keep the gate from starting, each as `FILE:LINE: message`.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Every rule's name, in the order of files and lines.
    pub fn rule_ids(&self) -> impl ExactSizeIterator<Item = &str> {
        self.rules.iter().map(|rule| rule.id.as_str())
    }

    /// Whether the action is pinned and some `permit`'s scope covers it for this agent. The
    /// `when` and `unless` clauses are not looked at.
    pub fn in_scope(&self, agent: &Agent, action: &str) -> bool {
        self.actions.contains_key(action) && self.index.has_permit(action, &agent.name)
    }

    /// The strictest answer over the intent's targets. A read action has no plan: it is decided on
    /// its connection, without facts.
    pub fn decide(&self, intent: &IntentContent, now: Timestamp) -> Ruling {
        let (request, targets) = match self.request(intent, now) {
            Ok(prepared) => prepared,
            Err(failure) => return Ruling { verdict: Verdict::Block(failure), rules: Vec::new() },
        };
        let (mut matched, mut failed) = (BTreeSet::new(), BTreeSet::new());
        let mut not_permitted = None;
        for target in &targets {
            let mut permitted = false;
            for position in self.index.covering(&intent.action, &intent.agent.name, target) {
                let rule = &self.rules[position];
                match request.matches(rule, &rule.condition, target) {
                    Ok(true) => {
                        permitted |= matches!(rule.effect, Effect::Permit);
                        matched.insert(position);
                    }
                    Ok(false) => {}
                    Err(_) => drop(failed.insert(position)),
                }
            }
            if !permitted {
                not_permitted.get_or_insert(target.as_str());
            }
        }
        self.conclude(intent, matched, failed, not_permitted)
    }

    /// Combines the results of the rules into a ruling. `matched` and `failed` are indexes into
    /// `rules`.
    pub(crate) fn conclude(
        &self,
        intent: &IntentContent,
        matched: BTreeSet<usize>,
        failed: BTreeSet<usize>,
        not_permitted: Option<&str>,
    ) -> Ruling {
        let rules = |positions: BTreeSet<usize>| positions.into_iter().map(|at| &self.rules[at]);
        let (matched, failed): (Vec<_>, Vec<_>) =
            (rules(matched).collect(), rules(failed).collect());
        errored(&failed)
            .or_else(|| forbidden(&matched))
            .or_else(|| not_permitted.map(|target| unpermitted(intent, target)))
            .or_else(|| escalated(&matched, &intent.agent))
            .unwrap_or_else(|| ruling(Verdict::Allow, &matched))
    }

    pub(crate) fn schema_of(&self, action: &ActionName) -> Option<&Schema> {
        self.actions.get(action).map(|pinned| &pinned.schema)
    }

    pub(crate) fn is_unplanned_write(&self, intent: &IntentContent) -> bool {
        intent.plan.is_none() && self.actions.get(&intent.action).is_some_and(|it| !it.is_read)
    }

    /// The intent as Cedar sees it, and its targets: at least one.
    pub(crate) fn request(
        &self,
        intent: &IntentContent,
        now: Timestamp,
    ) -> Result<(Request, Vec<String>), Failure> {
        let action = &intent.action;
        let Some(pinned) = self.actions.get(action) else {
            return Err(Failure::new(
                Code::NotPermitted,
                format!("The action `{action}` is not pinned."),
            ));
        };
        let undecidable = |why: &str| {
            Failure::new(Code::PolicyError, format!("Policy cannot decide on `{action}`: {why}."))
        };
        // Rules were checked against the pinned connection and kind of action, and no other.
        if pinned.connection != intent.connection {
            return Err(undecidable("it was planned for another connection"));
        }
        let targets = match (&intent.plan, pinned.is_read) {
            (None, true) => vec![intent.connection.to_string()],
            (Some(_), true) => return Err(undecidable("it is a read, but a write was planned")),
            (Some(_), false) => intent.targets(),
            (None, false) => Vec::new(),
        };
        if targets.is_empty() {
            return Err(undecidable("it has no planned target"));
        }
        let facts = intent.facts.as_ref().filter(|_| intent.plan.is_some());
        let request = Request::new(&self.types, Some(&pinned.schema), intent, facts, &targets, now)
            .map_err(|_| undecidable("it holds a value that no rule can read"))?;
        Ok((request, targets))
    }
}

fn ruling(verdict: Verdict, rules: &[&Rule]) -> Ruling {
    Ruling { verdict, rules: rules.iter().map(|rule| rule.id.clone()).collect() }
}

fn errored(failed: &[&Rule]) -> Option<Ruling> {
    let message = format!(
        "The rule `{}` could not be evaluated, so policy blocks this. An operator must mend it.",
        failed.first()?.id
    );
    Some(ruling(Verdict::Block(Failure::new(Code::PolicyError, message)), failed))
}

fn forbidden(matched: &[&Rule]) -> Option<Ruling> {
    let (forbids, reasons): (Vec<_>, Vec<_>) = (matched.iter())
        .filter_map(|rule| match &rule.effect {
            Effect::Forbid { reason } => Some((*rule, reason.as_deref())),
            _ => None,
        })
        .unzip();
    let first = forbids.first()?;
    let message = match reasons.into_iter().flatten().collect::<Vec<_>>().as_slice() {
        [] => format!("The rule `{}` forbids this.", first.id),
        reasons => reasons.join("; "),
    };
    Some(ruling(Verdict::Block(Failure::new(Code::Forbidden, message)), &forbids))
}

fn unpermitted(intent: &IntentContent, target: &str) -> Ruling {
    let message = format!(
        "No rule permits `{}` this `{}` on `{}`.",
        intent.agent.name,
        intent.action,
        visible(target)
    );
    ruling(Verdict::Block(Failure::new(Code::NotPermitted, message)), &[])
}

fn escalated(matched: &[&Rule], agent: &Agent) -> Option<Ruling> {
    let group = agent.actor().map(|actor| format!("{ONE_PERSON}{}", actor.login));
    let unanswerable = matched.iter().find(|rule| matches!(rule.effect, Effect::Confirm(_)));
    if let Some(rule) = unanswerable.filter(|_| group.is_none()) {
        let message = format!(
            "The rule `{}` asks the person for whom this is done, and no token of theirs came with it.",
            rule.id
        );
        return Some(ruling(Verdict::Block(Failure::new(Code::Forbidden, message)), &[rule]));
    }
    let (rules, escalations): (Vec<_>, Vec<_>) = (matched.iter())
        .filter_map(|rule| match &rule.effect {
            Effect::Escalate(escalation) => Some((*rule, escalation.clone())),
            Effect::Confirm(it) => Some((*rule, Escalation { group: group.clone(), ..it.clone() })),
            _ => None,
        })
        .unzip();
    (!rules.is_empty()).then(|| ruling(Verdict::Escalate(escalations), &rules))
}
