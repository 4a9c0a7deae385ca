//! An intent as Cedar sees it: entities, a context, and the value of an expression in them.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use cedar_policy_core::{
    ast::{
        self, Context, Eid, Entity, EntityType, EntityUID, EntityUIDEntry, Expr, Literal, Name,
        SlotEnv, Value, ValueKind,
    },
    entities::{Entities, NoEntitiesSchema, TCComputation},
    evaluator::{self, Evaluator},
    extensions::Extensions,
};
use jiff::tz::TimeZone;
use writgate_core::{intent::IntentContent, time::Timestamp, value::Fields};
use writgate_schema::Schema;

use crate::{
    context,
    errors::EvaluationError,
    items::reads_item,
    rule::{Items, Quantifier, Rule, Truth, action_groups, target_ancestors},
    values::{DATETIME, Values, construct, extensions, name},
    vocabulary::{ACTION, AGENT, TARGET},
};

const LARGE_STACK: usize = 16 << 20;

/// Names that every request needs, parsed once.
#[derive(Debug)]
pub(crate) struct Types {
    agent: EntityType,
    action: EntityType,
    target: EntityType,
    datetime: Name,
}

impl Types {
    pub(crate) fn new() -> Result<Self, EvaluationError> {
        Ok(Self {
            agent: name(AGENT)?.into(),
            action: name(ACTION)?.into(),
            target: name(TARGET)?.into(),
            datetime: name(DATETIME)?,
        })
    }
}

/// One intent at one time, for all of its targets.
pub(crate) struct Request {
    agent: EntityUID,
    action: EntityUID,
    target_type: EntityType,
    entities: Entities,
    context: Context,
    values: Values,
    now: jiff::Timestamp,
}

impl Request {
    pub(crate) fn new(
        types: &Types,
        schema: Option<&Schema>,
        intent: &IntentContent,
        facts: Option<&Fields>,
        targets: &[String],
        now: Timestamp,
    ) -> Result<Self, EvaluationError> {
        let instant =
            jiff::Timestamp::from_millisecond(now.millis()).map_err(EvaluationError::new)?;
        let mut values = Values::default();
        let mut context = BTreeMap::from([
            (context::PARAMS.into(), values.record(schema.map(|it| &it.params), &intent.params)?),
            (context::NOW.into(), construct(&types.datetime, &now.to_string())?),
            (context::CLOCK.into(), clock(instant, &TimeZone::UTC)?),
        ]);
        if let Some(facts) = facts {
            let record = schema.and_then(|it| it.facts.as_ref());
            context.insert(context::FACTS.into(), values.record(record, facts)?);
        }

        let agent = uid(&types.agent, &intent.agent.name);
        let attributes = intent.agent.attributes.iter();
        let attributes = attributes.map(|(name, value)| (name.clone(), value.clone().into()));
        let action = uid(&types.action, &intent.action);
        let groups = action_groups(&intent.action).map(|group| uid(&types.action, &group));
        let mut entities = vec![
            entity(agent.clone(), values.members(None, &attributes.collect())?, HashSet::new()),
            entity(action.clone(), Vec::new(), groups.collect()),
        ];
        entities.extend(targets.iter().map(|target| {
            let (connection, id) = target.split_once('/').unwrap_or((target, ""));
            let ancestors = target_ancestors(target).map(|name| uid(&types.target, name));
            let attributes = vec![("connection", connection.into()), ("id", id.into())];
            entity(uid(&types.target, target), attributes, ancestors.collect())
        }));
        entities.extend(values.maps.iter().map(|(uid, map)| map.entity(uid.clone())));
        let entities = Entities::from_entities(
            entities,
            None::<&NoEntitiesSchema>,
            TCComputation::AssumeAlreadyComputed,
            Extensions::all_available(),
        )
        .map_err(EvaluationError::new)?;

        let (context, target_type) = (Context::Value(Arc::new(context)), types.target.clone());
        Ok(Self { agent, action, target_type, entities, context, values, now: instant })
    }

    /// The value of `expr`, a part of `rule`, with `target` as the resource and `item` as
    /// `context.item`.
    pub(crate) fn value(
        &self,
        rule: &Rule,
        expr: &Expr,
        target: &str,
        item: Option<&Value>,
    ) -> Result<Value, EvaluationError> {
        let mut context = self.context.clone();
        if let (Some(zone), Context::Value(members)) = (&rule.zone, &mut context) {
            Arc::make_mut(members).insert(context::CLOCK.into(), clock(self.now, zone)?);
        }
        if let (Some(item), Context::Value(members)) = (item, &mut context) {
            Arc::make_mut(members).insert(context::ITEM.into(), item.clone());
        }
        let request = ast::Request::new_unchecked(
            EntityUIDEntry::known(self.agent.clone(), None),
            EntityUIDEntry::known(self.action.clone(), None),
            EntityUIDEntry::known(uid(&self.target_type, target), None),
            Some(context),
        );
        let evaluator = Evaluator::new(request, &self.entities, extensions()?);
        let evaluate = || evaluator.interpret(expr, &SlotEnv::new()).map_err(Box::new);
        let value = match evaluate() {
            // Grow the stack if need be: a rule that loaded must evaluate, however large this build's
            // frames are.
            Err(error) if matches!(*error, evaluator::EvaluationError::RecursionLimit(_)) => {
                stacker::grow(LARGE_STACK, evaluate)
            }
            value => value,
        };
        value.map_err(EvaluationError::new)
    }

    pub(crate) fn holds(
        &self,
        rule: &Rule,
        expr: &Expr,
        target: &str,
        item: Option<&Value>,
    ) -> Result<bool, EvaluationError> {
        match self.value(rule, expr, target, item)?.value_kind() {
            ValueKind::Lit(Literal::Bool(holds)) => Ok(*holds),
            _ => Err(EvaluationError::new("the condition is neither true nor false")),
        }
    }

    /// Whether `expr`, which has all of the rule's clauses, holds: for any or all of its items, if
    /// it has such an annotation.
    pub(crate) fn matches(
        &self,
        rule: &Rule,
        expr: &Expr,
        target: &str,
    ) -> Result<bool, EvaluationError> {
        let Some(about) = &rule.items else { return self.holds(rule, expr, target, None) };
        // Every item is asked, so that one which fails blocks wherever it stands.
        let items = self.items(about);
        let answers = items.iter().map(|item| self.holds(rule, expr, target, Some(item)));
        let answers = answers.collect::<Result<Vec<_>, _>>()?;
        match about.quantifier {
            Quantifier::Any => Ok(answers.contains(&true)),
            Quantifier::All if !answers.is_empty() => Ok(!answers.contains(&false)),
            // An empty list must not set aside what the rule asks of the agent or of other fields.
            Quantifier::All => {
                let without_item = |part: &Expr| {
                    (!reads_item(part))
                        .then(|| self.holds(rule, part, target, None).map(Into::into))
                };
                Ok(Truth::of(expr, &without_item)? != Truth::No)
            }
        }
    }

    /// A list that is left out has none.
    pub(crate) fn items(&self, about: &Items) -> Vec<Value> {
        let mut found = Vec::new();
        if let (Context::Value(members), [name, rest @ ..]) = (&self.context, &about.path[..])
            && let Some(member) = members.get(name.as_str())
        {
            self.gather(member, rest, &mut found);
        }
        found
    }

    fn gather(&self, within: &Value, path: &[String], found: &mut Vec<Value>) {
        match (within.value_kind(), path) {
            (ValueKind::Set(items), []) => found.extend(items.iter().cloned()),
            (ValueKind::Lit(Literal::EntityUID(uid)), []) => {
                found
                    .extend(self.values.maps.get(&**uid).into_iter().flat_map(|map| map.entries()));
            }
            (ValueKind::Set(items), _) => items.iter().for_each(|it| self.gather(it, path, found)),
            (ValueKind::Record(fields), [name, rest @ ..]) => {
                fields.get(name.as_str()).into_iter().for_each(|it| self.gather(it, rest, found));
            }
            _ => {}
        }
    }
}

fn uid(entity_type: &EntityType, id: &str) -> EntityUID {
    EntityUID::from_components(entity_type.clone(), Eid::new(id), None)
}

fn entity(uid: EntityUID, attributes: Vec<(&str, Value)>, ancestors: HashSet<EntityUID>) -> Entity {
    let attributes = attributes.into_iter().map(|(name, value)| (name.into(), value.into()));
    Entity::new_with_attr_partial_value(uid, attributes, HashSet::new(), ancestors, [])
}

fn clock(now: jiff::Timestamp, zone: &TimeZone) -> Result<Value, EvaluationError> {
    Values::default().value(None, &context::clock(zone.to_datetime(now)))
}
