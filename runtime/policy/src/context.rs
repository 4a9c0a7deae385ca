//! The shape of `context`, as the checks at load see it.

use jiff::civil::{DateTime, Weekday};
use serde_json::json;
use writgate_schema::{Field, Record, Shape};

use crate::ActionSchema;

/// The one member of `context` that no [`Shape`] can describe: a Cedar `datetime`.
pub(crate) const NOW: &str = "now";
pub(crate) const CLOCK: &str = "clock";
pub(crate) const PARAMS: &str = "params";
pub(crate) const FACTS: &str = "facts";
/// Only a rule with `@any` or `@all` has it.
pub(crate) const ITEM: &str = "item";

/// All of an action's `context` but [`NOW`].
pub(crate) fn shape_of(action: &ActionSchema<'_>) -> Shape {
    let mut fields = vec![
        Field::plain(PARAMS, Shape::Record(action.schema.params.clone())),
        Field::plain(CLOCK, clock_shape()),
    ];
    // A read action is decided before it reads.
    if let Some(facts) = action.schema.facts.as_ref().filter(|_| !action.is_read) {
        fields.push(Field::plain(FACTS, Shape::Record(facts.clone())));
    }
    Shape::Record(Record { fields })
}

fn clock_shape() -> Shape {
    let weekdays = Weekday::Monday.cycle_forward().take(7).map(|day| weekday_name(day).into());
    let fields = vec![
        Field::plain("month", Shape::integer(1, 12)),
        Field::plain("day", Shape::integer(1, 31)),
        Field::plain("weekday", Shape::Enum(weekdays.collect())),
        Field::plain("hour", Shape::integer(0, 23)),
        Field::plain("minute", Shape::integer(0, 59)),
    ];
    Shape::Record(Record { fields })
}

/// `context.clock`. Cedar's `datetime` knows neither weekdays nor daylight saving time.
pub(crate) fn clock(time: DateTime) -> serde_json::Value {
    json!({
        "month": time.month(),
        "day": time.day(),
        "weekday": weekday_name(time.weekday()),
        "hour": time.hour(),
        "minute": time.minute(),
    })
}

fn weekday_name(day: Weekday) -> &'static str {
    match day {
        Weekday::Monday => "monday",
        Weekday::Tuesday => "tuesday",
        Weekday::Wednesday => "wednesday",
        Weekday::Thursday => "thursday",
        Weekday::Friday => "friday",
        Weekday::Saturday => "saturday",
        Weekday::Sunday => "sunday",
    }
}
