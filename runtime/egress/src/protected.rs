//! Refuses a plan that names a guard or a protected target (P6).
//!
//! A target decodes what it is sent, so every value is searched as it stands and again under each
//! layer of JSON escapes and percent-encoding, without regard to case.

use std::{borrow::Cow, sync::LazyLock};

use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use writgate_core::{
    code::Code,
    plan::{Body, Data, Plan, PlannedWrite},
    text::{fixed_regex, visible},
    value::{Failure, Value},
};

const MAX_LAYERS: usize = 16;

static ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r#"(?:\\u[0-9a-fA-F]{4})+|\\[\\/"bfnrt]"#));

pub(crate) struct Protected {
    /// Case-folded.
    names: Vec<String>,
}

impl Protected {
    pub(crate) fn new<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        Self { names: names.map(|name| fold(name.trim())).collect() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub(crate) fn check_plan(&self, plan: &Plan) -> Result<(), Failure> {
        if self.is_empty() {
            return Ok(());
        }
        plan.targets.iter().try_for_each(|target| self.check(target))?;
        plan.writes.iter().try_for_each(|write| self.check_write(write))
    }

    pub(crate) fn check_write(&self, write: &PlannedWrite) -> Result<(), Failure> {
        if self.is_empty() {
            return Ok(());
        }
        values(write).iter().try_for_each(|value| self.check(value))
    }

    fn check(&self, value: &str) -> Result<(), Failure> {
        let refusal = |message: String| Err(Failure::new(Code::ProtectedTarget, message));
        let mut text = value.to_owned();
        for _ in 0..MAX_LAYERS {
            let unescaped = ESCAPE.replace_all(&text, unescape);
            let decoded = percent_decode_str(&unescaped).decode_utf8_lossy();
            let is_plain = decoded == text;
            let layers: &[&str] = if is_plain { &[&text] } else { &[&text, &unescaped] };
            for layer in layers.iter().map(|layer| fold(layer)) {
                if let Some(name) = self.names.iter().find(|name| names(&layer, name)) {
                    let name = visible(name);
                    return refusal(format!(
                        "the write names `{name}`, which is a guard or a protected target"
                    ));
                }
            }
            if is_plain {
                return Ok(());
            }
            text = decoded.into_owned();
        }
        refusal(format!(
            "the write has a value under more than {MAX_LAYERS} layers of escapes, which could hide a guard"
        ))
    }
}

fn values(write: &PlannedWrite) -> Vec<Cow<'_, str>> {
    match write {
        PlannedWrite::Http(request) => {
            let pairs = request
                .query
                .iter()
                .chain(&request.headers)
                .flat_map(|(name, value)| [name, value]);
            let path = format!("/{}", request.path.join("/"));
            let body = request.body.iter().flat_map(|body| match body {
                Body::Whole(data) => readings(data),
                Body::Parts { parts, .. } => {
                    let labels = parts.iter().flat_map(|part| part.labels().map(Cow::from));
                    labels.chain(parts.iter().flat_map(|part| readings(&part.data))).collect()
                }
            });
            pairs.map(Cow::from).chain(body).chain([path.into()]).collect()
        }
        PlannedWrite::Sql(statements) => {
            let arguments = statements.iter().flat_map(|statement| statement.arguments.values());
            let texts = arguments.flat_map(|argument| match argument {
                Value::Text(text) => vec![text.into()],
                Value::Texts(texts) => texts.iter().map(Cow::from).collect(),
                Value::Integer(integer) => vec![integer.to_string().into()],
                Value::Nothing | Value::Flag(_) => vec![],
            });
            texts.collect()
        }
        PlannedWrite::Tool(call) => vec![call.name.as_str().into(), call.arguments.as_str().into()],
        PlannedWrite::Mail(mail) => [&mail.sender, &mail.subject, &mail.body]
            .into_iter()
            .chain(&mail.recipients)
            .chain(mail.headers.values())
            .map(Cow::from)
            .collect(),
    }
}

/// As UTF-8, and without the zero bytes that UTF-16 and UTF-32 put between the letters of a name.
fn readings(data: &Data) -> Vec<Cow<'_, str>> {
    let text = String::from_utf8_lossy(data.bytes());
    let wide = text.contains('\0').then(|| text.replace('\0', "").into());
    [text].into_iter().chain(wide).collect()
}

fn unescape(escape: &Captures) -> String {
    match &escape[0] {
        r"\\" => r"\".into(),
        r"\/" => "/".into(),
        r#"\""# => "\"".into(),
        units if units.starts_with(r"\u") => {
            let units: Vec<_> =
                units.split(r"\u").filter_map(|unit| u16::from_str_radix(unit, 16).ok()).collect();
            String::from_utf16_lossy(&units)
        }
        _control => " ".into(),
    }
}

/// By way of upper case, so that `ſ` counts as `s`. In a form, `+` is a space.
fn fold(text: &str) -> String {
    text.to_uppercase().to_lowercase().replace('+', " ")
}

/// Whether `name` stands in `text` other than as part of a longer id.
fn names(text: &str, name: &str) -> bool {
    let is_of_id =
        |c: char| c.is_ascii_alphanumeric() || c == '_' || (c == '-' && name.contains('-'));
    let mut from = 0;
    while let Some(start) = text[from..].find(name).map(|found| from + found) {
        let runs_on = (name.starts_with(is_of_id) && text[..start].ends_with(is_of_id))
            || (name.ends_with(is_of_id) && text[start + name.len()..].starts_with(is_of_id));
        if !runs_on {
            return true;
        }
        from = text.ceil_char_boundary(start + 1);
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_under_any_encoding_and_not_inside_a_longer_id() {
        let protected = Protected::new(
            ["Input_Boolean.may_act", "/flags/agent-writes", "front door"].into_iter(),
        );
        for (value, is_refused) in [
            (r#"{"entity_id":"input_boolean.may_act"}"#, true),
            (r#"{"entity_id":"light.a, INPUT_BOOLEAN.May_Act"}"#, true),
            (r#"{"entity_id":"\u0069nput_boolean\u002Emay_act"}"#, true),
            (r#"{"entity_id":"light.a,\ninput_boolean.may_act"}"#, true),
            (r#"{"data":"{\"id\":\"\\u0069nput_boolean.may_act\"}"}"#, true),
            ("{{ states.input_boolean.may_act.state }}", true),
            ("entity_id=light.a%2Cinput%5fboolean%2Emay_act", true),
            ("a=%2569nput_boolean.may_act", true),
            ("data=%22%5Cu0069nput_boolean.may_act%22", true),
            ("input_boolean.may_act_2 input_boolean.may_act", true),
            ("lock=Front+Door", true),
            (r#""\/flags\/agent-writes""#, true),
            ("/api/flags/agent-writes/toggle", true),
            ("/flagſ/agent-writes", true),
            (&format!("%{}41", "25".repeat(MAX_LAYERS)), true),
            (r#"{"entity_id":"input_boolean.may_act_2"}"#, false),
            ("my_input_boolean.may_act", false),
            ("/flags/agent-writes-2", false),
            (r"100% of C:\new é", false),
        ] {
            assert_eq!(protected.check(value).is_err(), is_refused, "{value}");
        }
    }
}
