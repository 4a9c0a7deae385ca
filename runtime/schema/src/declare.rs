//! Gives a WIT record the bounds in its doc comments.
//!
//! Invariant: every string, list and integer of a declared record is bounded, and no annotation
//! goes unused.

mod clears;
mod text;

use std::collections::BTreeMap;

use writgate_core::{
    text::{excerpt, suggest},
    value::MAX_INTEGER,
};

use super::{
    Declared, DeclaredField, Field, MapBounds, Record, Shape, TextBounds,
    annotations::{Annotations, Mistake},
};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{}`: {message}; {remedy}", .field.join("."))]
pub struct SchemaError {
    /// The WIT names from the record down to the field at fault.
    pub field: Vec<String>,
    pub message: String,
    pub remedy: String,
}

/// The manifest's settings that annotations may name.
#[derive(Clone, Copy)]
pub struct SettingNames<'a> {
    /// For `@one-of-setting`.
    pub texts: &'a [&'a str],
    /// For `@max-setting`.
    pub integers: &'a [&'a str],
}

impl Record {
    /// Applies the bounds in the fields' doc comments, and reports every mistake in them.
    pub fn declare(
        fields: &[DeclaredField],
        settings: SettingNames<'_>,
    ) -> Result<Self, Vec<SchemaError>> {
        let mut declaring = Declaring { settings, path: Vec::new(), errors: Vec::new() };
        let record = declaring.record(fields);
        if declaring.errors.is_empty() { Ok(record) } else { Err(declaring.errors) }
    }
}

struct Declaring<'a> {
    settings: SettingNames<'a>,
    path: Vec<String>,
    errors: Vec<SchemaError>,
}

impl Declaring<'_> {
    fn report(&mut self, Mistake { message, remedy }: Mistake) {
        self.errors.push(SchemaError { field: self.path.clone(), message, remedy });
    }

    fn record(&mut self, declared: &[DeclaredField]) -> Record {
        let mut names = Names::default();
        let mut fields = Vec::new();
        for field in declared {
            let wit_name = field.wit_name.trim_start_matches('%');
            self.path.push(wit_name.into());
            if let Err(collision) = names.add(wit_name) {
                self.report(collision);
            }
            let is_clears = |field: &Field| matches!(field.shape, Shape::Clears(_));
            match self.field(wit_name, field, declared) {
                Ok(field) if is_clears(&field) && fields.iter().any(is_clears) => {
                    let message = "another field of this record has `@clears` too";
                    self.report(Mistake::new(message, "name all that can be cleared in one enum"));
                }
                Ok(field) => fields.push(field),
                Err(mistakes) => mistakes.into_iter().for_each(|mistake| self.report(mistake)),
            }
            self.path.pop();
        }
        Record { fields }
    }

    fn field(
        &mut self,
        wit_name: &str,
        field: &DeclaredField,
        record: &[DeclaredField],
    ) -> Result<Field, Vec<Mistake>> {
        let mut bounds = Annotations::parse(&field.docs)?;
        let (optional, declared) = match &field.declared {
            Declared::Option(inner) => (true, &**inner),
            other => (false, other),
        };
        let shape = match bounds.clears {
            true => clears::shape(field, record),
            false => self.shape(declared, &mut bounds),
        };
        let mut mistakes: Vec<_> = match &shape {
            Ok(Shape::Clears(_)) => bounds.unused().map(|it| needless(it.0, "clears")).collect(),
            _ => bounds.unused().map(misplaced).collect(),
        };
        match shape {
            Ok(shape) if mistakes.is_empty() => Ok(Field {
                name: json_name(wit_name),
                wit_name: wit_name.into(),
                description: bounds.description,
                optional,
                risk: bounds.risk,
                shape,
            }),
            Ok(_) => Err(mistakes),
            // No bound fits such a type, so to list them would only bury the cause.
            Err(mistake) if !takes_bounds(declared) => Err(vec![mistake]),
            Err(mistake) => {
                mistakes.push(mistake);
                Err(mistakes)
            }
        }
    }

    fn shape(&mut self, declared: &Declared, bounds: &mut Annotations) -> Result<Shape, Mistake> {
        match declared {
            Declared::Bool => Ok(Shape::Flag),
            Declared::Integer { min, max } => {
                let (range, max_setting) = (bounds.range.take(), bounds.max_setting.take());
                check_setting(max_setting.as_deref(), self.settings.integers, "is an integer")?;
                let (min, max) = integer(range, *min, *max)?;
                Ok(Shape::Integer { min, max, max_setting })
            }
            Declared::String => text::shape(bounds, self.settings.texts),
            Declared::Enum(cases) => {
                let mut names = Names::default();
                cases.iter().try_for_each(|case| names.add(case))?;
                Ok(Shape::Enum(cases.clone()))
            }
            Declared::List(item) => self.list(item, bounds),
            Declared::Map(value) => self.map(value, bounds),
            Declared::Record(fields) => Ok(Shape::Record(self.record(fields))),
            Declared::Option(_) => Err(Mistake::new(
                "an `option` cannot stand inside a list or another `option`",
                "make only the field itself optional",
            )),
            Declared::Unsupported(name) if matches!(&**name, "f32" | "f64") => Err(Mistake::new(
                format!("`{name}` is a float, which cannot be compared or hashed exactly"),
                "use a `string` with `@decimal(MIN, MAX, PLACES)`, or an integer in the smallest unit, \
                 such as cents",
            )),
            Declared::Unsupported(name) => Err(Mistake::new(
                format!("params and facts cannot hold a `{name}`"),
                "use `bool`, an integer, `string`, an enum, a list, a record or an `option` of one; \
                 a map is a `list<tuple<string, T>>`",
            )),
        }
    }

    fn list(&mut self, item: &Declared, bounds: &mut Annotations) -> Result<Shape, Mistake> {
        if is_list(item) {
            return Err(Mistake::new(
                "a list of lists has no place for the inner list's bounds",
                "put the inner list in a record",
            ));
        }
        let max_items = bounds.max_items.take();
        let item = Box::new(self.shape(item, bounds)?);
        Ok(Shape::List { item, max_items: item_count(max_items, "a list")? })
    }

    fn map(&mut self, value: &Declared, bounds: &mut Annotations) -> Result<Shape, Mistake> {
        if !is_scalar(value) {
            return Err(Mistake::new(
                "a map's values must be strings, integers, `bool`s or an enum's cases",
                "for other values, use a list of records",
            ));
        }
        let (max_items, max_length) = (bounds.max_items.take(), bounds.key_max_length.take());
        let pattern = bounds.key_pattern.take();
        let value = Box::new(self.shape(value, bounds)?);
        let max_length = (max_length.filter(|length| *length > 0))
            .ok_or_else(|| unbounded("a map's key", "`@key-max-length(N)`, with at least 1,"))?;
        let key = TextBounds { min_length: 1, max_length, pattern, ..TextBounds::default() };
        Ok(Shape::Map(MapBounds { key, value, max_items: item_count(max_items, "a map")? }))
    }
}

fn json_name(wit_name: &str) -> String {
    wit_name.to_ascii_lowercase().replace('-', "_")
}

fn is_list(declared: &Declared) -> bool {
    matches!(declared, Declared::List(_) | Declared::Map(_))
}

fn is_scalar(declared: &Declared) -> bool {
    use Declared::{Bool, Enum, Integer, String};
    matches!(declared, Bool | Integer { .. } | String | Enum(_))
}

fn item_count(max_items: Option<usize>, kind: &str) -> Result<usize, Mistake> {
    match max_items {
        None => Err(unbounded(kind, "`@max-items(N)`")),
        Some(0) => Err(Mistake::new("`@max-items(0)` allows no item", "allow at least one")),
        Some(max_items) => Ok(max_items),
    }
}

fn check_setting(name: Option<&str>, known: &[&str], kind: &str) -> Result<(), Mistake> {
    let Some(name) = name.filter(|name| !known.contains(name)) else { return Ok(()) };
    Err(Mistake::new(
        format!("the manifest has no setting `{}` that {kind}", excerpt(name, 60)),
        match known {
            [] => "declare it under `[settings]` in `handler.toml`".into(),
            known => suggest(name, known),
        },
    ))
}

fn takes_bounds(declared: &Declared) -> bool {
    match declared {
        Declared::Unsupported(_) | Declared::Option(_) => false,
        Declared::List(item) => !is_list(item) && takes_bounds(item),
        Declared::Map(value) => is_scalar(value),
        _ => true,
    }
}

fn integer(
    range: Option<(i128, i128)>,
    lowest: i128,
    highest: i128,
) -> Result<(i64, i64), Mistake> {
    let (min, max) = range.ok_or_else(|| unbounded("an integer", "`@range(MIN, MAX)`"))?;
    let refuse = |problem: &str, remedy: &str| {
        Err(Mistake::new(format!("`@range({min}, {max})` {problem}"), remedy))
    };
    if min > max {
        return refuse("is empty", "put the lower bound first");
    }
    if min < lowest || max > highest {
        let problem = format!("goes beyond the field's type, which holds {lowest} to {highest}");
        return refuse(&problem, "narrow the range or use a wider type");
    }
    match (i64::try_from(min), i64::try_from(max)) {
        (Ok(min), Ok(max)) if min >= -MAX_INTEGER && max <= MAX_INTEGER => Ok((min, max)),
        _ => refuse(
            &format!("goes beyond ±2^53 ({MAX_INTEGER}), past which JSON is not exact"),
            "narrow the range, or make a large id a string",
        ),
    }
}

fn unbounded(kind: &str, bound: &str) -> Mistake {
    Mistake::new(format!("{kind} needs a bound"), format!("add {bound} to the field's doc comment"))
}

fn needless(name: &str, beside: &str) -> Mistake {
    Mistake::new(format!("`@{name}` has no meaning beside `@{beside}`"), "remove one of them")
}

fn misplaced((name, fits): (&str, &str)) -> Mistake {
    Mistake::new(
        format!("`@{name}` does not fit this field's type"),
        format!("remove it, or put it on {fits}"),
    )
}

/// The names of one record or enum. Agents may vary case and separators, so those tell none apart.
#[derive(Default)]
struct Names<'a>(BTreeMap<String, &'a str>);

impl<'a> Names<'a> {
    fn add(&mut self, name: &'a str) -> Result<(), Mistake> {
        match self.0.insert(name.to_ascii_lowercase().replace(['-', '_'], ""), name) {
            None => Ok(()),
            Some(other) => Err(Mistake::new(
                format!(
                    "`{name}` collides with `{other}`: they differ at most in case and hyphens"
                ),
                "rename one of them",
            )),
        }
    }
}
