//! Dates and times in the notation of RFC 3339, and the near misses that have one meaning.

use std::sync::LazyLock;

use jiff::{
    SignedDuration,
    civil::{Date, Time},
};
use regex::Regex;
use writgate_core::text::fixed_regex;

/// `2030-01-31`. The order of day and month is certain only where the year comes first.
pub(super) fn date(text: &str) -> Option<Date> {
    static DATE: LazyLock<Regex> =
        LazyLock::new(|| fixed_regex(r"\A([0-9]{4})[-/]([0-9]{1,2})[-/]([0-9]{1,2})\z"));
    let (_, [year, month, day]) = DATE.captures(text)?.extract();
    Date::new(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?).ok()
}

/// `09:30`, `9:30:00` or `09:30:00.25`. A leap second is refused, since jiff would move it.
pub(super) fn time(text: &str) -> Option<Time> {
    static TIME: LazyLock<Regex> =
        LazyLock::new(|| fixed_regex(r"\A([0-9]{1,2})(:[0-9]{2}(?::[0-5][0-9](?:\.[0-9]+)?)?)\z"));
    let (_, [hour, rest]) = TIME.captures(text)?.extract();
    format!("{hour:0>2}{rest}").parse().ok()
}

/// The instant in UTC. It is worked out on the calendar, since jiff's `Timestamp` ends a day before
/// `9999-12-31T23:59:59Z`, which many APIs use for "never".
pub(super) fn date_time(text: &str) -> Option<String> {
    static PARTS: LazyLock<Regex> = LazyLock::new(|| {
        fixed_regex(concat!(
            r"\A([0-9/-]+)[Tt ]([0-9:.]+) ?",
            r"(?:[Zz]|UTC|([+-])([01][0-9]|2[0-3])(?::?([0-5][0-9]))?)\z"
        ))
    });
    let parts = PARTS.captures(text)?;
    let part = |number| parts.get(number).map_or("0", |part| part.as_str());
    let minutes = part(4).parse::<i64>().ok()? * 60 + part(5).parse::<i64>().ok()?;
    let offset = SignedDuration::from_mins(if part(3) == "-" { -minutes } else { minutes });
    let utc = date(part(1))?.to_datetime(time(part(2))?).checked_sub(offset).ok()?;
    (utc.year() >= 0).then(|| format!("{utc}Z"))
}

/// A date, with or without a time, that does not say in which zone.
pub(super) fn lacks_offset(text: &str) -> bool {
    let (day, clock) = text.split_once(['T', 't', ' ']).unwrap_or((text, "00:00"));
    date(day).is_some() && time(clock).is_some()
}
