//! How a rule sees each kind of field: its Cedar type, and its values.
//!
//! Values are built directly, never through Cedar's JSON, where a key like `__entity` has a meaning.

use std::{
    collections::{BTreeMap, HashSet},
    sync::LazyLock,
};

use cedar_policy_core::{
    ast::{Eid, Entity, EntityUID, Extension, Name, PartialValue, Value},
    extensions::{Extensions, datetime, ipaddr},
};
use jiff::civil::{DateTime, Time};
use serde_json::Value as Json;
use writgate_core::value::Fields;
use writgate_schema::{Format, MapBounds, Record, Shape, TextBounds};

use crate::{decimal, errors::EvaluationError};

pub(crate) const DATETIME: &str = "datetime";
pub(crate) const DURATION: &str = "duration";
/// A map is an entity whose type's name starts with this, since only an entity has tags.
pub(crate) const MAP: &str = "Map_of_";
pub(crate) const KEYS: &str = "keys";
pub(crate) const VALUES: &str = "values";
/// The fields of a map's entry, as an item.
pub(crate) const KEY: &str = "key";
pub(crate) const VALUE: &str = "value";

/// The Cedar type of a shape that holds one value, by its name.
pub(crate) fn scalar_type(shape: &Shape) -> Option<&'static str> {
    Some(match shape {
        Shape::Flag => "Boolean",
        Shape::Integer { .. } => "Long",
        Shape::Decimal(_) => decimal::DECIMAL,
        Shape::Text(TextBounds { format: Some(Format::Date | Format::DateTime), .. }) => DATETIME,
        Shape::Text(TextBounds { format: Some(Format::Time), .. }) => DURATION,
        Shape::Text(_) | Shape::Enum(_) => "String",
        Shape::List { .. } | Shape::Map(_) | Shape::Clears(_) | Shape::Record(_) => return None,
    })
}

/// Whether values of this type are made by the Cedar function of the same name.
pub(crate) fn is_extension(type_name: &str) -> bool {
    [decimal::DECIMAL, DATETIME, DURATION].contains(&type_name)
}

pub(crate) fn map_type(map: &MapBounds) -> String {
    format!("{MAP}{}", scalar_type(&map.value).unwrap_or_default())
}

/// What Cedar's function for this type takes for a text in normal form. Its times count
/// milliseconds, so further digits are dropped.
pub(crate) fn argument(type_name: &str, normal: &str) -> Option<String> {
    match type_name {
        DATETIME => {
            let moment: DateTime = normal.trim_end_matches('Z').parse().ok()?;
            Some(format!("{moment:.3}Z"))
        }
        DURATION => {
            let time: Time = normal.parse().ok()?;
            let (hour, minute, second) = (time.hour(), time.minute(), time.second());
            Some(format!("{hour}h{minute}m{second}s{}ms", time.millisecond()))
        }
        _ => Some(normal.into()),
    }
}

/// The functions that rules are evaluated with.
pub(crate) fn extensions() -> Result<&'static Extensions<'static>, EvaluationError> {
    static PARTS: LazyLock<Option<[Extension; 3]>> =
        LazyLock::new(|| Some([ipaddr::extension(), datetime::extension(), decimal::extension()?]));
    static ALL: LazyLock<Option<Extensions<'static>>> =
        LazyLock::new(|| Extensions::specific_extensions(PARTS.as_ref()?).ok());
    ALL.as_ref().ok_or_else(|| EvaluationError::new("Cedar's functions cannot be set up"))
}

pub(crate) fn construct(function: &Name, argument: &str) -> Result<Value, EvaluationError> {
    let function = extensions()?.func(function).map_err(EvaluationError::new)?;
    match function.call(&[argument.into()]).map_err(EvaluationError::new)? {
        PartialValue::Value(value) => Ok(value),
        PartialValue::Residual(_) => Err(EvaluationError::new("a value is unknown")),
    }
}

/// Makes one request's values, and keeps the maps among them.
#[derive(Default)]
pub(crate) struct Values {
    pub(crate) maps: BTreeMap<EntityUID, Map>,
}

pub(crate) struct Map(BTreeMap<String, Value>);

impl Map {
    pub(crate) fn entity(&self, uid: EntityUID) -> Entity {
        let keys = Value::set(self.0.keys().map(|key| key.as_str().into()), None);
        let values = Value::set(self.0.values().cloned(), None);
        let attributes = [(KEYS.into(), keys.into()), (VALUES.into(), values.into())];
        let tags = self.0.iter().map(|(key, value)| (key.into(), value.clone().into()));
        Entity::new_with_attr_partial_value(uid, attributes, HashSet::new(), HashSet::new(), tags)
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = Value> {
        self.0.iter().map(|(key, value)| {
            Value::record([(KEY, key.as_str().into()), (VALUE, value.clone())], None)
        })
    }
}

impl Values {
    pub(crate) fn record(
        &mut self,
        record: Option<&Record>,
        fields: &Fields,
    ) -> Result<Value, EvaluationError> {
        Ok(Value::record(self.members(record, fields)?, None))
    }

    pub(crate) fn members<'f>(
        &mut self,
        record: Option<&Record>,
        fields: &'f Fields,
    ) -> Result<Vec<(&'f str, Value)>, EvaluationError> {
        let present = fields.iter().filter(|(_, json)| !json.is_null());
        let shape = |name: &str| Some(&record?.field(name)?.shape);
        present.map(|(name, json)| Ok((name.as_str(), self.value(shape(name), json)?))).collect()
    }

    /// Without a shape, a value has the type that JSON gives it.
    pub(crate) fn value(
        &mut self,
        shape: Option<&Shape>,
        json: &Json,
    ) -> Result<Value, EvaluationError> {
        let unfit = || EvaluationError::new(format!("Cedar has no value like `{json}`"));
        match (json, shape) {
            (Json::Bool(flag), _) => Ok((*flag).into()),
            (Json::Number(number), _) => number.as_i64().map(Value::from).ok_or_else(unfit),
            (Json::String(text), _) => match shape.and_then(scalar_type) {
                Some(type_name) if is_extension(type_name) => {
                    construct(&name(type_name)?, &argument(type_name, text).ok_or_else(unfit)?)
                }
                _ => Ok(text.as_str().into()),
            },
            (Json::Array(items), _) => {
                let item = match shape {
                    Some(Shape::List { item, .. }) => Some(&**item),
                    _ => None,
                };
                let items = items.iter().map(|json| self.value(item, json));
                Ok(Value::set(items.collect::<Result<Vec<_>, _>>()?, None))
            }
            (Json::Object(entries), Some(Shape::Map(map))) => self.map(map, entries),
            (Json::Object(fields), Some(Shape::Record(record))) => {
                self.record(Some(record), fields)
            }
            (Json::Object(fields), _) => self.record(None, fields),
            (Json::Null, _) => Err(unfit()),
        }
    }

    fn map(&mut self, map: &MapBounds, entries: &Fields) -> Result<Value, EvaluationError> {
        // Its id is its content, so that `==` compares two maps by their entries.
        let sorted: BTreeMap<_, _> = entries.iter().collect();
        let id = Eid::new(serde_json::to_string(&sorted).map_err(EvaluationError::new)?);
        let uid = EntityUID::from_components(name(&map_type(map))?.into(), id, None);
        let values = (entries.iter())
            .map(|(key, json)| Ok((key.clone(), self.value(Some(&map.value), json)?)))
            .collect::<Result<_, EvaluationError>>()?;
        self.maps.insert(uid.clone(), Map(values));
        Ok(uid.into())
    }
}

pub(crate) fn name(text: &str) -> Result<Name, EvaluationError> {
    Name::parse_unqualified_name(text).map_err(EvaluationError::new)
}
