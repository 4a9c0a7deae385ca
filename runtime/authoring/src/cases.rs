//! What `handler test` and `policy test` share: a file of cases, and their results.

use std::{fmt, fs, path::Path};

use miette::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toml::Spanned;
use writgate_config::Source;
use writgate_core::{
    text::{excerpt, visible},
    value::Fields,
};
use writgate_problem::{CommandCode, FileResult, Problem};

const FORMAT: i64 = 1;
/// How much of a value a difference shows.
const SHOWN_CHARS: usize = 160;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct File<Defaults: Default, Case> {
    #[serde(rename = "format")]
    _format: i64,
    #[serde(default)]
    pub defaults: Defaults,
    #[serde(default = "Vec::new")]
    pub case: Vec<Case>,
}

/// Reads a file of cases, and refuses one whose `format` this version does not know.
pub(crate) fn read(path: &Path) -> Result<Source, Problem> {
    #[derive(Deserialize)]
    struct Head {
        format: Option<Value>,
    }
    let saved = fs::read_to_string(path).or_cannot("read", path)?;
    let source = Source::with_code(path, &saved, CommandCode::BadCases);
    match source.parse::<Head>()?.format {
        Some(format) if format == FORMAT => Ok(source),
        Some(Value::String(_)) => {
            Err(source.problem(&["format"], "write the format's number without quotes"))
        }
        Some(other) => Err(source.problem(
            &["format"],
            format!("the cases have format {other}, and this Writgate reads format {FORMAT}"),
        )),
        None => Err(source
            .problem(&[], "the cases name no format")
            .help(format!("start the file with `format = {FORMAT}`"))),
    }
}

/// `FILE:LINE`
pub(crate) fn place<T>(source: &Source, value: &Spanned<T>) -> String {
    let before = source.text.get(..value.span().start).unwrap_or_default();
    let file = source.path.strip_prefix(".").unwrap_or(&source.path);
    format!("{}:{}", file.display(), before.matches('\n').count() + 1)
}

/// A case's own entries, and the defaults for those that it does not give.
pub(crate) fn with_defaults(defaults: &Fields, own: &Fields) -> Fields {
    defaults.iter().chain(own).map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// The result of one case. It has passed if nothing differs.
#[derive(Serialize)]
pub struct CaseResult {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    pub differences: Vec<String>,
}

impl CaseResult {
    pub fn passed(&self) -> bool {
        self.differences.is_empty()
    }
}

impl fmt::Display for CaseResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<6}{}", if self.passed() { "ok" } else { "FAIL" }, visible(&self.name))?;
        if let Some(place) = self.place.as_ref().filter(|_| !self.passed() || self.name.is_empty())
        {
            write!(f, " ({})", visible(place))?;
        }
        self.differences.iter().try_for_each(|line| write!(f, "\n      {}", visible(line)))
    }
}

/// One line for each place at which two values differ. TOML has no null, so null counts as absent.
pub(crate) fn differences(path: &str, expected: &Value, found: &Value) -> Vec<String> {
    match (expected, found) {
        (Value::Object(ours), Value::Object(theirs)) => {
            let names = ours.keys().chain(theirs.keys().filter(|name| !ours.contains_key(*name)));
            let within =
                |name| differences(&format!("{path}.{name}"), &expected[name], &found[name]);
            names.flat_map(within).collect()
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            let pairs = ours.iter().zip(theirs).enumerate();
            pairs.flat_map(|(at, (a, b))| differences(&format!("{path}[{at}]"), a, b)).collect()
        }
        _ if expected == found => Vec::new(),
        _ => {
            let [expected, found] = [expected, found].map(|value| match value {
                Value::Null => "nothing".into(),
                value => value.to_string(),
            });
            // Of long values, the part where they begin to differ.
            let same = expected.chars().zip(found.chars()).take_while(|(a, b)| a == b).count();
            let skipped = if same > SHOWN_CHARS / 2 { same - SHOWN_CHARS / 4 } else { 0 };
            let [expected, found] = [expected, found].map(|text| {
                let rest = excerpt(&String::from_iter(text.chars().skip(skipped)), SHOWN_CHARS);
                if skipped == 0 { rest } else { format!("…{rest}") }
            });
            vec![format!("{path}: expected {expected}, found {found}")]
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_difference_names_its_place_and_shows_where_it_begins() {
        let long = |end: &str| json!("a".repeat(500) + end);
        let tail = "a".repeat(40);
        for (expected, found, lines) in [
            (json!({"a": 1}), json!({"a": 1, "b": null}), vec![]),
            (
                json!({"a": [{"b": 1}], "c": true}),
                json!({"a": [{"b": "1"}], "d": 2}),
                vec![
                    r#"x.a[0].b: expected 1, found "1""#.to_owned(),
                    "x.c: expected true, found nothing".into(),
                    "x.d: expected nothing, found 2".into(),
                ],
            ),
            (json!([1]), json!([1, 2]), vec!["x: expected [1], found [1,2]".into()]),
            (long("b"), long("c"), vec![format!(r#"x: expected …{tail}b", found …{tail}c""#)]),
        ] {
            assert_eq!(differences("x", &expected, &found), lines);
        }
    }
}
