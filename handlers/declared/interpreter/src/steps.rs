//! The five steps of the handler contract.

use minijinja::Value;
use serde_json::{Map, Value as Json, json};
use writgate_sdk::{
    Check, Observation, Plan, Receipt, Result, Reversal, fail, failure,
    host::{
        placeholders::{self, Placeholder},
        write::{Sent, send_next},
    },
    observed,
};

use crate::{
    abi::{self, Call},
    fit::fit,
    program::{self, Change, Effect, Expectation, Program, Template, Type, Undo},
    reads, requests,
    scope::{IdPlaces, Scope},
    tools, values,
};

/// Returns the scope, the params, and the second argument.
fn enter(call: &Call, second: Option<&Type>) -> (Scope, Value, Value) {
    let program = call.program;
    let scope = Scope::new(Box::new(move |scope, name| {
        let read = program.reads.iter().find(|read| read.name == name);
        read.map_or(Ok(Value::UNDEFINED), |read| reads::read(scope, read))
    }));
    let (params, second) = call.arguments(second);
    scope.set("params", params.clone());
    (scope, params, second)
}

fn change(program: &Program) -> Result<&Change> {
    program.change.as_ref().ok_or_else(|| failure!("handler-failed", "This action only reads"))
}

pub(crate) fn targets(call: Call) -> Result<Vec<String>> {
    targets_of(&enter(&call, None).0, change(call.program)?)
}

fn targets_of(scope: &Scope, change: &Change) -> Result<Vec<String>> {
    let mut targets = Vec::new();
    for template in &change.targets {
        let named = match scope.sent(template)? {
            Some(Json::Array(several)) => several,
            one => one.into_iter().collect(),
        };
        for target in named.iter().map(values::text) {
            if !targets.contains(&target) {
                targets.push(target);
            }
        }
    }
    Ok(targets)
}

pub(crate) fn inspect(call: Call) -> Result<Json> {
    let (scope, ..) = enter(&call, None);
    let fields = call.program.facts.iter().flat_map(Type::fields);
    let fact = |(field, template): (&program::Field, &Template)| {
        Ok((field.name.clone(), fit(&scope.value(template)?, &field.ty, &field.name)?))
    };
    let facts = fields.zip(&call.program.fact_values).map(fact).collect::<Result<Map<_, _>>>()?;
    // Looking into a list by name finds nothing, and an empty answer would say that nothing is there.
    let is_empty = |fact: &Json| fact.is_null() || *fact == json!([]) || *fact == json!({});
    let gave_list = |read: &&program::Read| {
        read.pages.is_none()
            && scope.known(&read.name).get_item_by_index(0).is_ok_and(|it| !it.is_undefined())
    };
    if let Some(read) = call.program.reads.iter().find(gave_list)
        && call.program.change.is_none()
        && facts.values().all(is_empty)
        && facts.values().any(Json::is_null)
    {
        fail!(
            "unexpected-reply",
            "The target answered `{}` with a list, and not with one thing",
            read.name
        );
    }
    Ok(facts.into())
}

pub(crate) fn plan(call: Call) -> Result<Plan> {
    let change = change(call.program)?;
    let (scope, _, facts) = enter(&call, call.program.facts.as_ref());
    scope.set("facts", facts);
    for refusal in &change.refusals {
        if scope.holds(Some(&refusal.when))? {
            fail!(&refusal.code, "{}", scope.sentence(&refusal.message)?);
        }
    }
    let mut plan = Plan::new(scope.sentence(&change.summary)?);
    plan.targets = targets_of(&scope, change)?;
    let (mut id_source, mut has_write) = (None, false);
    for write in &change.writes {
        if !scope.holds(write.when.as_ref())? {
            continue;
        }
        has_write = true;
        let (request, body) = match &write.effect {
            Effect::Http(request, body) => (request, body),
            Effect::Tool(call) => {
                tools::plan(&scope, call)?;
                continue;
            }
        };
        let index = plan.writes.len() as u32;
        let mut planned = requests::request(&scope, request)?;
        if let Some(body) = body {
            planned = requests::with_body(&scope, planned, body, index)?;
        }
        let (request, places) = planned;
        for place in places {
            let Some((from_write, (pointer, pattern))) = id_source.clone() else {
                fail!("no-id", "A write needs the id from one that was not planned");
            };
            placeholders::set(index, &Placeholder { place, from_write, pointer, pattern });
        }
        id_source = id_source.or_else(|| Some((index, write.id_source.clone()?)));
        plan = plan.write(request);
    }
    if !has_write {
        fail!("nothing-to-change", "These params ask for no change");
    }
    for expectation in &change.expectations {
        if let Some(check) = check(&scope, expectation)? {
            plan = plan.expect(&expectation.name, check);
        }
    }
    match &change.undo {
        Some(undo) => with_undo(plan, &scope, undo, &call.program.params),
        None => Ok(plan),
    }
}

fn with_undo(plan: Plan, scope: &Scope, undo: &Undo, own_params: &Type) -> Result<Plan> {
    if !scope.holds(undo.when.as_ref())? {
        return Ok(plan.no_undo("Not all that it changes can be put back"));
    }
    let mut params = scope.sent_entries(&undo.params, &mut IdPlaces::default())?;
    let emptied = params.iter().filter(|(_, value)| value.is_null()).map(|(name, _)| name.clone());
    let emptied = Vec::from_iter(emptied);
    if let Some(name) = emptied.first() {
        let clears = own_params.fields().iter().find(|it| it.clears && undo.handler.is_none());
        let Some(clears) = clears else {
            return Ok(plan.no_undo(&format!("`{name}` is not set now, and no param erases it")));
        };
        params.insert(clears.name.clone(), emptied.into());
    }
    let (handler, id_param) = (undo.handler.clone(), undo.id_param.clone());
    Ok(plan.undo(&Reversal { handler, id_param, ..Reversal::new(params.into()) }))
}

fn is_given(params: &Value, path: &str) -> bool {
    let given = path.split('.').try_fold(params.clone(), |value, key| value.get_attr(key));
    given.is_ok_and(|value| !value.is_undefined())
}

/// `None` where the expected value was left out.
fn check(scope: &Scope, expectation: &Expectation) -> Result<Option<Check>> {
    let Expectation { name, ty, .. } = expectation;
    let comparable = |json: &Json| {
        let Some(ty) = ty else { return Ok(values::comparable(json)) };
        // A field that is cleared is expected to be empty, whatever its type says.
        let ty = if json.is_null() { &Type::Optional(Box::new(ty.clone())) } else { ty };
        let fitted = fit(&minijinja::value::Serde(json).into(), ty, name).map_err(|_| {
            failure!("expression-failed", "What is expected of `{name}` is not of the fact's type")
        });
        Ok(values::comparable(&fitted?))
    };
    let (program::Check::Equals(template)
    | program::Check::Contains(template)
    | program::Check::OneOf(template)
    | program::Check::Between(template)) = &expectation.check
    else {
        return Ok(Some(Check::Absent));
    };
    let Some(value) = scope.sent(template)? else { return Ok(None) };
    let items = value.as_array().map(Vec::as_slice).unwrap_or_default();
    Ok(Some(match (&expectation.check, items) {
        (program::Check::Equals(_), _) => Check::Equals(comparable(&value)?),
        // Every text contains the empty one, so that check could not fail.
        (program::Check::Contains(_), _) if values::text(&value).is_empty() => return Ok(None),
        (program::Check::Contains(_), _) => Check::Contains(values::text(&value)),
        (program::Check::OneOf(_), _) => {
            Check::OneOf(items.iter().map(comparable).collect::<Result<_>>()?)
        }
        (_, [low, high]) if let Some(range) = low.as_i64().zip(high.as_i64()) => {
            Check::Between(range)
        }
        _ => fail!("expression-failed", "`between` of `{name}` needs two whole numbers"),
    }))
}

pub(crate) fn apply(call: Call) -> Result<Receipt> {
    let (scope, ..) = enter(&call, None);
    // The build allows no condition on the facts up to the write with the id, so these are the plan's.
    let mut writes = change(call.program)?.writes.iter();
    let mut receipt = Receipt { id: None };
    let has_tools = writes.clone().any(|write| matches!(write.effect, Effect::Tool(_)));
    while let Some(body) = if has_tools { tools::call_next()? } else { next_reply()? } {
        let write = writes.find(|write| scope.holds(write.when.as_ref()).unwrap_or(false));
        if let Some(id) = write.and_then(|write| write.id.as_ref()) {
            scope.set("reply", body);
            receipt.id = scope.sent_text(id).ok().flatten().filter(|id| !id.is_empty());
            writes = [].iter();
        }
    }
    Ok(receipt)
}

fn next_reply() -> Result<Option<Value>> {
    let Some(Sent::Http(reply)) = send_next()? else { return Ok(None) };
    reply.check()?;
    // A reply without the id is no reason to hold back the plan's other writes.
    Ok(Some(reads::body(&reply).unwrap_or_default()))
}

pub(crate) fn observe(call: Call) -> Result<Observation> {
    let change = change(call.program)?;
    let (scope, params, receipt) = enter(&call, Some(&abi::receipt()));
    let mut unchecked: Vec<_> =
        change.unchecked.iter().filter(|path| is_given(&params, path)).cloned().collect();
    let id = receipt.get_attr("id").unwrap_or_default();
    scope.set("id", id.clone());
    let mut seen = Vec::new();
    for expectation in &change.expectations {
        let check = if expectation.uses_facts { None } else { check(&scope, expectation)? };
        if check.is_none() && !expectation.uses_facts {
            continue;
        }
        let Expectation { name, shows, ty, .. } = expectation;
        let shown = scope.value(shows)?;
        let json = match ty {
            Some(ty) => fit(&shown, ty, name)?,
            None => values::json(&shown)?.unwrap_or_default(),
        };
        let value = values::comparable(&json);
        // A field that the reply lacks may be misspelt here, so it does not show that nothing changed.
        // Where the whole thing is missing, the host weighs that absence.
        let is_missing = call.program.reads.iter().any(|read| scope.known(&read.name).is_none());
        if shown.is_undefined()
            && !is_missing
            && check.is_some_and(|check| !holds_of_nothing(&check))
        {
            unchecked.push(name.clone());
        }
        seen.push((name.as_str(), value));
    }
    for (name, condition) in &change.unchecked_when {
        if scope.holds(Some(condition))? {
            unchecked.push(name.clone());
        }
    }
    if seen.is_empty() {
        return Ok(Observation::CannotCheck(match unchecked.first() {
            Some(param) => format!("no read shows `{param}`"),
            None => "the handler names no read that shows it".into(),
        }));
    }
    if !unchecked.is_empty() {
        seen.push(("_unchecked", unchecked.into()));
    }
    if let Some(id) = id.as_str().filter(|_| seen.iter().all(|(name, _)| *name != "id")) {
        seen.push(("id", id.into()));
    }
    Ok(observed(seen))
}

fn holds_of_nothing(check: &Check) -> bool {
    use writgate_sdk::Value::{Nothing, Texts};
    let is_nothing = |value: &_| *value == Nothing || *value == Texts(Vec::new());
    match check {
        Check::Absent => true,
        Check::Equals(value) => is_nothing(value),
        Check::OneOf(values) => values.iter().any(is_nothing),
        Check::Between(_) | Check::Contains(_) => false,
    }
}
