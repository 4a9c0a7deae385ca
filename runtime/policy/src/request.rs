//! An intent as Cedar sees it: entities, a context, and the value of an expression in them.
//!
//! Values are built directly, never through Cedar's JSON, where a key like `__entity` has a meaning.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use cedar_policy_core::{
    ast::{
        self, Context, Eid, Entity, EntityType, EntityUID, EntityUIDEntry, Expr, Literal, Name,
        PartialValue, SlotEnv, Value, ValueKind,
    },
    entities::{Entities, NoEntitiesSchema, TCComputation},
    evaluator::{self, Evaluator},
    extensions::Extensions,
};
use jiff::tz::TimeZone;
use serde_json::Value as Json;
use writgate_core::{intent::IntentContent, time::Timestamp, value::Fields};

use crate::{
    context,
    rule::{Rule, action_groups, target_ancestors},
    vocabulary::{ACTION, AGENT, TARGET},
};

const LARGE_STACK: usize = 16 << 20;

/// Why a rule could not be evaluated. It can quote facts, so it is not for an agent to see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct EvaluationError(String);

impl EvaluationError {
    fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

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
        let name = |text| Name::parse_unqualified_name(text).map_err(EvaluationError::new);
        Ok(Self {
            agent: name(AGENT)?.into(),
            action: name(ACTION)?.into(),
            target: name(TARGET)?.into(),
            datetime: name("datetime")?,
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
    now: jiff::Timestamp,
}

impl Request {
    pub(crate) fn new(
        types: &Types,
        intent: &IntentContent,
        facts: Option<&Fields>,
        targets: &[String],
        now: Timestamp,
    ) -> Result<Self, EvaluationError> {
        let agent = uid(&types.agent, &intent.agent.name);
        let attributes = intent.agent.attributes.iter();
        let attributes = attributes.map(|(name, value)| (name.clone(), value.clone().into()));
        let action = uid(&types.action, &intent.action);
        let groups = action_groups(&intent.action).map(|group| uid(&types.action, &group));
        let mut entities = vec![
            entity(agent.clone(), members(&attributes.collect())?, HashSet::new()),
            entity(action.clone(), Vec::new(), groups.collect()),
        ];
        entities.extend(targets.iter().map(|target| {
            let (connection, id) = target.split_once('/').unwrap_or((target, ""));
            let ancestors = target_ancestors(target).map(|name| uid(&types.target, name));
            let attributes = vec![("connection", connection.into()), ("id", id.into())];
            entity(uid(&types.target, target), attributes, ancestors.collect())
        }));
        let entities = Entities::from_entities(
            entities,
            None::<&NoEntitiesSchema>,
            TCComputation::AssumeAlreadyComputed,
            Extensions::all_available(),
        )
        .map_err(EvaluationError::new)?;

        let instant =
            jiff::Timestamp::from_millisecond(now.millis()).map_err(EvaluationError::new)?;
        let mut context = BTreeMap::from([
            (context::PARAMS.into(), record(&intent.params)?),
            (context::NOW.into(), datetime(types, now)?),
            (context::CLOCK.into(), clock(instant, &TimeZone::UTC)?),
        ]);
        if let Some(facts) = facts {
            context.insert(context::FACTS.into(), record(facts)?);
        }
        let (context, target_type) = (Context::Value(Arc::new(context)), types.target.clone());
        Ok(Self { agent, action, target_type, entities, context, now: instant })
    }

    /// The value of `expr`, a part of `rule`, with `target` as the resource.
    pub(crate) fn value(
        &self,
        rule: &Rule,
        expr: &Expr,
        target: &str,
    ) -> Result<Value, EvaluationError> {
        let mut context = self.context.clone();
        if let (Some(zone), Context::Value(members)) = (&rule.zone, &mut context) {
            Arc::make_mut(members).insert(context::CLOCK.into(), clock(self.now, zone)?);
        }
        let request = ast::Request::new_unchecked(
            EntityUIDEntry::known(self.agent.clone(), None),
            EntityUIDEntry::known(self.action.clone(), None),
            EntityUIDEntry::known(uid(&self.target_type, target), None),
            Some(context),
        );
        let evaluator = Evaluator::new(request, &self.entities, Extensions::all_available());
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
    ) -> Result<bool, EvaluationError> {
        match self.value(rule, expr, target)?.value_kind() {
            ValueKind::Lit(Literal::Bool(holds)) => Ok(*holds),
            _ => Err(EvaluationError::new("the condition is neither true nor false")),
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

fn datetime(types: &Types, now: Timestamp) -> Result<Value, EvaluationError> {
    let parse = Extensions::all_available().func(&types.datetime).map_err(EvaluationError::new)?;
    match parse.call(&[now.to_string().into()]).map_err(EvaluationError::new)? {
        PartialValue::Value(value) => Ok(value),
        PartialValue::Residual(_) => Err(EvaluationError::new("the time is unknown")),
    }
}

fn clock(now: jiff::Timestamp, zone: &TimeZone) -> Result<Value, EvaluationError> {
    value(&context::clock(zone.to_datetime(now)))
}

fn record(fields: &Fields) -> Result<Value, EvaluationError> {
    Ok(Value::record(members(fields)?, None))
}

fn members(fields: &Fields) -> Result<Vec<(&str, Value)>, EvaluationError> {
    let present = fields.iter().filter(|(_, json)| !json.is_null());
    present.map(|(name, json)| Ok((name.as_str(), value(json)?))).collect()
}

fn value(json: &Json) -> Result<Value, EvaluationError> {
    let unfit = || EvaluationError::new(format!("Cedar has no value like `{json}`"));
    match json {
        Json::Bool(flag) => Ok((*flag).into()),
        Json::Number(number) => number.as_i64().map(Value::from).ok_or_else(unfit),
        Json::String(text) => Ok(text.as_str().into()),
        Json::Array(items) => {
            Ok(Value::set(items.iter().map(value).collect::<Result<Vec<_>, _>>()?, None))
        }
        Json::Object(fields) => record(fields),
        Json::Null => Err(unfit()),
    }
}
