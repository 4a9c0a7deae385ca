//! Types the steps of a batch. Each is read as the proposal that it would be alone.

use serde_json::{Map, Value};
use writgate_core::{
    batch::MAX_STEPS,
    code::Code,
    identity::Agent,
    proposal::Kind,
    text::{QUOTED_CHARS, excerpt},
    time::Timestamp,
};
use writgate_schema::{FieldError, is_placeholder};

use crate::{
    Cause, Config, Refusal,
    admission::{
        attempt::{Attempt, RetryKey},
        typed::Typed,
    },
    form::{is_spelling_of, take_field},
};

/// The others belong to the batch.
const STEP_FIELDS: [&str; 4] = ["action", "params", "target", "reason"];
/// Only the first step keeps these, so that they are stored once.
const FIRST_ONLY: [&str; 2] = ["source", "idempotency_key"];
const MOST_ERRORS: usize = 20;

pub(super) struct Refused {
    pub attempt: Attempt,
    /// Empty where no earlier batch can answer for it.
    pub keys: Vec<RetryKey>,
    pub refusal: Refusal,
}

pub(super) fn read(
    setup: &impl Config,
    agent: &Agent,
    body: Value,
    turn: Option<&str>,
    arrived: Timestamp,
) -> Result<Vec<Typed>, Box<Refused>> {
    let mut attempt = Attempt::untyped(&agent.name, &body);
    attempt.params = body.get("steps").cloned().unwrap_or_default();
    let bodies = match bodies(body, setup.caps().nesting) {
        Ok(bodies) => bodies,
        Err(refusal) => return Err(Refused { attempt, keys: Vec::new(), refusal }.into()),
    };
    let (mut steps, mut keys, mut refusals) = (Vec::new(), Vec::new(), Vec::new());
    for (index, body) in bodies.into_iter().enumerate() {
        match Typed::read(setup, agent.clone(), body, turn, arrived) {
            Ok(typed) => {
                keys.push(typed.retry_key());
                refusals.extend(not_a_write(&typed).map(|refusal| (index, None, refusal)));
                steps.push(typed);
            }
            Err(refused) => {
                let (Attempt { retry_key, action, .. }, refusal) = *refused;
                keys.push(retry_key);
                refusals.push((index, action, refusal));
            }
        }
    }
    // An unknown action is a signal, so no other mistake hides it.
    let whole = refusals.iter().position(|(.., it)| it.cause == Cause::Denied);
    let refusal = match whole.or(refusals.iter().position(|(.., it)| it.fields.is_empty())) {
        _ if refusals.is_empty() => return Ok(steps),
        Some(first) => {
            let (index, action, refusal) = refusals.swap_remove(first);
            attempt.action = action;
            Refusal { message: format!("Step {}: {}", index + 1, refusal.message), ..refusal }
        }
        None => merged(refusals.into_iter().map(|(index, _, refusal)| (index, refusal))),
    };
    let keys = keys.into_iter().collect::<Option<_>>().unwrap_or_default();
    Err(Refused { attempt, keys, refusal }.into())
}

fn not_a_write(typed: &Typed) -> Option<Refusal> {
    let (action, why) = match typed.submission.kind {
        Kind::Read => (&typed.submission.action, "only reads"),
        Kind::Halt => (&typed.submission.action, "is a halt, which must wait for nothing"),
        Kind::Repeatable | Kind::Once { .. } => return None,
    };
    let message = format!("`{action}` {why}, so it cannot be in a batch. Propose it by itself.");
    Some(Refusal::new(Cause::Invalid, Code::NotAStep, message))
}

/// Names each mistake once, with the step that has it.
fn merged(refusals: impl Iterator<Item = (usize, Refusal)>) -> Refusal {
    let (mut code, mut errors) = (Code::InvalidRequest, Vec::<FieldError>::new());
    for (index, refusal) in refusals {
        let has_bad_params = refusal.code == Code::InvalidParams;
        for mut error in refusal.fields {
            let is_of_step = error.field != "reason" && STEP_FIELDS.contains(&&*error.field);
            if has_bad_params || is_of_step {
                error.field = format!("steps[{index}].{}", error.field);
                error.message = format!("Step {}: {}", index + 1, error.message);
            }
            if errors.len() < MOST_ERRORS && errors.iter().all(|it| it.message != error.message) {
                errors.push(error);
            }
        }
        code = if has_bad_params { Code::InvalidParams } else { code };
    }
    Refusal::invalid(code, errors)
}

fn mistake(field: &str, code: Code, fault: &str, bound: &str) -> Refusal {
    let message = format!("`{field}` {fault}. It must be {bound}.");
    let (field, bound) = (field.into(), bound.into());
    Refusal::invalid(
        Code::InvalidRequest,
        vec![FieldError { field, code, message, bound, example: None }],
    )
}

/// Models fill in every field that they are offered.
fn is_left_out(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty() || is_placeholder(text),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}

/// For each step, the body of a proposal.
fn bodies(body: Value, nesting: usize) -> Result<Vec<Value>, Refusal> {
    let Value::Object(mut shared) = body else {
        let message = "The request must be a JSON object with `steps` and `reason`.";
        return Err(Refusal::new(Cause::Malformed, Code::NotAnObject, message));
    };
    let bound = format!("a list of 1 to {MAX_STEPS} objects, each with `action` and `params`");
    let steps = match take_field(&mut shared, "steps") {
        Some(Value::String(text)) => writgate_schema::json::parse(text.as_bytes(), nesting).ok(),
        steps => steps,
    };
    let steps = match steps {
        Some(Value::Array(steps)) if steps.len() > MAX_STEPS => {
            let fault = format!("has {} items", steps.len());
            return Err(mistake("steps", Code::TooManyItems, &fault, &bound));
        }
        Some(Value::Array(steps)) if !steps.is_empty() => steps,
        Some(Value::Object(step)) if !step.is_empty() => vec![step.into()],
        _ => return Err(mistake("steps", Code::MissingField, "has no step", &bound)),
    };
    for field in ["action", "params", "target"] {
        if take_field(&mut shared, field).is_some_and(|value| !is_left_out(&value)) {
            return Err(mistake(
                field,
                Code::UnknownField,
                "stands beside `steps`",
                "inside a step",
            ));
        }
    }
    let mut bodies = Vec::new();
    for (index, step) in steps.into_iter().enumerate() {
        let place = format!("steps[{index}]");
        let Value::Object(step) = step else {
            let bound = "an object with `action` and `params`";
            return Err(mistake(&place, Code::WrongType, "is not an object", bound));
        };
        bodies.push(with_shared(step, &shared, &place)?.into());
        FIRST_ONLY.iter().for_each(|field| drop(take_field(&mut shared, field)));
    }
    Ok(bodies)
}

fn with_shared(
    mut step: Map<String, Value>,
    shared: &Map<String, Value>,
    place: &str,
) -> Result<Map<String, Value>, Refusal> {
    step.retain(|_, value| !is_left_out(value));
    let is_known = |name: &&String| STEP_FIELDS.iter().any(|field| is_spelling_of(field, name));
    if let Some(name) = step.keys().find(|name| !is_known(name)) {
        let field = format!("{place}.{}", excerpt(name, QUOTED_CHARS));
        let bound =
            "put inside `params` if it is the action's, or beside `steps` if it is the batch's";
        return Err(mistake(&field, Code::UnknownField, "is not a field of a step", bound));
    }
    let mut body = shared.clone();
    // A step's own reason follows the batch's.
    if let Some(own) = take_field(&mut step, "reason") {
        let reason = match (take_field(&mut body, "reason"), own) {
            (Some(Value::String(all)), Value::String(own)) if all != own => {
                format!("{all}\n{own}").into()
            }
            (_, own) => own,
        };
        body.insert("reason".into(), reason);
    }
    body.extend(step);
    Ok(body)
}
