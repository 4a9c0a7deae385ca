//! Evaluates templates, with the names that a step has.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use minijinja::{
    ErrorKind, UndefinedBehavior,
    value::{Object, Value},
};
use serde_json::Value as Json;
use writgate_sdk::{Failure, Result, failure, host};

use crate::{
    expressions,
    program::{Entries, Template},
    values,
};

/// What stands for [`Template::Id`] until the host fills it in.
pub(crate) const ID_STAND_IN: &str = "id";
/// Of one value in a summary or a message. The approver is shown it whole among the params.
const QUOTED_CHARS: usize = 200;

/// A target may leave out any part of its reply, so looking into what is undefined gives undefined.
const LENIENT: UndefinedBehavior = UndefinedBehavior::Chainable;
/// For what is sent. There, `params.title | trim` must not turn a title that was left out into `""`.
const STRICT: UndefinedBehavior = UndefinedBehavior::SemiStrict;

/// Gives the value of a name that is not set: a read, which is made when it is first needed.
pub(crate) type Resolve = dyn Fn(&Scope, &str) -> Result<Value> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Scope(Arc<Names>);

struct Names {
    values: Mutex<BTreeMap<String, Value>>,
    resolve: Box<Resolve>,
    /// MiniJinja gives a lookup no way to fail, so a read's failure waits here for the expression's end.
    failure: Mutex<Option<Failure>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl fmt::Debug for Names {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("names")
    }
}

impl Object for Names {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        let known = locked(&self.values).get(name).cloned();
        if known.is_some() || locked(&self.failure).is_some() {
            return known;
        }
        let scope = Scope(self.clone());
        let value = match name {
            "proposal" => Ok(writgate_sdk::proposal_id().into()),
            "settings" => Ok(serde_json::from_str(&host::context::settings()).unwrap_or_default()),
            _ => (self.resolve)(&scope, name),
        };
        let value = value.map_err(|failure| *locked(&self.failure) = Some(failure)).ok()?;
        scope.set(name, value.clone());
        // Otherwise it would hide a function such as `range`.
        Some(value).filter(|value| !value.is_undefined())
    }
}

impl Scope {
    pub(crate) fn new(resolve: Box<Resolve>) -> Self {
        Self(Arc::new(Names { values: Mutex::default(), resolve, failure: Mutex::default() }))
    }

    pub(crate) fn set(&self, name: &str, value: Value) {
        locked(&self.0.values).insert(name.into(), value);
    }

    /// Makes no read.
    pub(crate) fn known(&self, name: &str) -> Value {
        locked(&self.0.values).get(name).cloned().unwrap_or_default()
    }

    /// `None` where the expression needs a value that is undefined.
    fn evaluate(&self, behavior: UndefinedBehavior, source: &str) -> Result<Option<Value>> {
        let names = Value::from_dyn_object(self.0.clone());
        let value = expressions::evaluate(source, behavior, &names);
        match (locked(&self.0.failure).take(), value) {
            (Some(failure), _) => Err(failure),
            (_, Err(error)) if error.kind() == ErrorKind::UndefinedError => Ok(None),
            (_, Err(error)) => {
                let cause = error.detail().map_or_else(|| error.kind().to_string(), Into::into);
                Err(failure!("expression-failed", "The handler's `{source}` failed: {cause}"))
            }
            (_, Ok(value)) => Ok(Some(value)),
        }
    }

    /// For a condition, or for a value that comes from the target.
    pub(crate) fn value(&self, template: &Template) -> Result<Value> {
        Ok(match template {
            Template::Constant(json) => minijinja::value::Serde(json).into(),
            Template::Expression(source) => self.evaluate(LENIENT, source)?.unwrap_or_default(),
            Template::Text(_) => self.sentence_of(template, usize::MAX)?.into(),
            Template::List(items) => {
                items.iter().map(|item| self.value(item)).collect::<Result<Vec<_>>>()?.into()
            }
            Template::Table(entries) => {
                let entries = entries.iter().map(|(key, item)| Ok((key, self.value(item)?)));
                Value::from_pairs(entries.collect::<Result<Vec<_>>>()?)
            }
            Template::Id => Value::UNDEFINED,
        })
    }

    /// True where there is no condition.
    pub(crate) fn holds(&self, condition: Option<&Template>) -> Result<bool> {
        condition.map_or(Ok(true), |condition| Ok(self.value(condition)?.is_true()))
    }

    /// For people to read. What is undefined is empty, and a long value is cut.
    pub(crate) fn sentence(&self, template: &Template) -> Result<String> {
        self.sentence_of(template, QUOTED_CHARS)
    }

    fn sentence_of(&self, template: &Template, most_chars: usize) -> Result<String> {
        match template {
            Template::Constant(json) => Ok(values::text(json)),
            Template::Text(pieces) => {
                pieces.iter().map(|piece| self.sentence_of(piece, most_chars)).collect()
            }
            _ => {
                let mut text = match values::json(&self.value(template)?)? {
                    Some(Json::Array(items)) => {
                        items.iter().map(values::text).collect::<Vec<_>>().join(", ")
                    }
                    other => values::text(&other.unwrap_or_default()),
                };
                if let Some((end, _)) = text.char_indices().nth(most_chars) {
                    text.replace_range(end.., "…");
                }
                Ok(text)
            }
        }
    }

    /// For a value that is sent or expected. `None` where it needs one that was left out.
    pub(crate) fn sent(&self, template: &Template) -> Result<Option<Json>> {
        self.sent_at(template, &mut IdPlaces::default())
    }

    pub(crate) fn sent_text(&self, template: &Template) -> Result<Option<String>> {
        Ok(self.sent(template)?.as_ref().map(values::text))
    }

    pub(crate) fn sent_at(&self, template: &Template, ids: &mut IdPlaces) -> Result<Option<Json>> {
        Ok(match template {
            Template::Constant(json) => Some(json.clone()),
            Template::Expression(source) => {
                values::json(&self.evaluate(STRICT, source)?.unwrap_or_default())?
            }
            Template::Text(pieces) => {
                let pieces = pieces.iter().map(|piece| self.piece(piece));
                pieces.collect::<Result<Option<String>>>()?.map(Json::from)
            }
            Template::List(templates) => {
                let mut items = Vec::new();
                for template in templates {
                    items.extend(self.sent_under(items.len().to_string(), template, ids)?);
                }
                (items.is_empty() == templates.is_empty()).then_some(Json::Array(items))
            }
            Template::Table(templates) => {
                let entries = self.sent_entries(templates, ids)?;
                (entries.is_empty() == templates.is_empty()).then_some(Json::Object(entries))
            }
            Template::Id => {
                ids.found.push(ids.keys.clone());
                Some(ID_STAND_IN.into())
            }
        })
    }

    pub(crate) fn sent_entries(
        &self,
        templates: &Entries,
        ids: &mut IdPlaces,
    ) -> Result<serde_json::Map<String, Json>> {
        let mut entries = serde_json::Map::new();
        for (key, template) in templates {
            entries
                .extend(self.sent_under(key.clone(), template, ids)?.map(|it| (key.clone(), it)));
        }
        Ok(entries)
    }

    fn sent_under(&self, key: String, it: &Template, ids: &mut IdPlaces) -> Result<Option<Json>> {
        ids.keys.push(key);
        let value = self.sent_at(it, ids);
        ids.keys.pop();
        value
    }

    fn piece(&self, piece: &Template) -> Result<Option<String>> {
        match (self.sent_text(piece)?, piece) {
            // An `if` without an `else` is undefined too, but MiniJinja lets that one become `""`.
            (None, Template::Expression(source)) => {
                Ok(self.evaluate(STRICT, &format!("({source}) | string"))?.map(|_| String::new()))
            }
            (text, _) => Ok(text),
        }
    }
}

/// Where [`Template::Id`] stands in a value, each as the keys that lead to it.
#[derive(Default)]
pub(crate) struct IdPlaces {
    pub(crate) found: Vec<Vec<String>>,
    keys: Vec<String>,
}
