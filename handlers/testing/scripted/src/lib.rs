//! A handler for tests, which passes on to the host whatever its script says, right or wrong.
//!
//! | Key | Holds |
//! |---|---|
//! | `read` | For facts and read-back: `path`, and `query`, or `document` and `variables` |
//! | `target` | The plan's one target |
//! | `expect` | The body that this read must give afterwards |
//! | `writes` | Each has `method` and `path`, and may have `query`, `type`, `body`, `bytes`, `parts` and `fill` |
//! | `misplaced` | `STEP FUNCTION`: a call in a step that may not make it |
//!
//! `apply` keeps asking for writes whatever it is told, so only the host can hold one back.

use writgate_sdk::{host, prelude::*};

handler!(apply);

fn inspect(params: Params) -> Result<Facts> {
    Ok(Facts { shown: read(&script(&params, "inspect")?["read"])? })
}

fn plan(params: Params, _: Facts) -> Result<Plan> {
    let script = script(&params, "plan")?;
    let mut plan = Plan::new("Run a script").target(script["target"].as_str().unwrap_or("it"));
    for write in items(&script["writes"]) {
        plan = match (&write["bytes"], &write["parts"]) {
            (Json::Null, Json::Null) => plan.write(request(write)),
            (bytes, Json::Null) => plan.write_bytes(request(write), &data(bytes)),
            (_, parts) => plan.write_parts(request(write), &Vec::from_iter(items(parts).map(part))),
        };
        plan = items(&write["fill"]).fold(plan, |plan, each| plan.fill(&placeholder(each)));
    }
    Ok(match script["expect"].as_str() {
        Some(body) => plan.expect("shown", equals(body)),
        None => plan,
    })
}

fn apply(params: Params) -> Result<Receipt> {
    items(&script(&params, "apply")?["writes"]).for_each(|_| drop(send_all()));
    Ok(Receipt { id: None })
}

fn observe(params: Params, _: Option<Receipt>) -> Result<Observation> {
    Ok(match read(&script(&params, "observe")?["read"])? {
        Some(body) => observed([("shown", body.into())]),
        None => Observation::CannotCheck("the script has no read".into()),
    })
}

fn script(params: &Params, step: &str) -> Result<Json> {
    let script: Json = params.script.parse().map_err(|why| failure!("bad-script", "{why}"))?;
    match text(&script["misplaced"]).strip_prefix(step) {
        Some(" set-bytes") => host::bodies::set_bytes(9, b"x"),
        Some(" set-parts") => host::bodies::set_parts(9, &[]),
        Some(" set") => host::placeholders::set(9, &placeholder(&json!({ "segment": 0 }))),
        Some(" read") => drop(read_document("issue", &["graphql"], &json!({}))),
        _ => {}
    }
    Ok(script)
}

fn read(read: &Json) -> Result<Option<String>> {
    let reply = match read["document"].as_str() {
        _ if read.is_null() => return Ok(None),
        Some(name) => read_document(name, &path(read), &read["variables"])?,
        None => request(read).read()?,
    };
    Ok(Some(String::from_utf8_lossy(&reply.body).into_owned()))
}

fn request(written: &Json) -> Request {
    let method = match text(&written["method"]) {
        "POST" => Request::post,
        "PUT" => Request::put,
        "DELETE" => Request::delete,
        _ => Request::get,
    };
    let mut request = items(&written["query"]).fold(method(&path(written)), |request, pair| {
        request.query(text(&pair[0]), text(&pair[1]))
    });
    request.body = written["body"].as_str().map(Into::into);
    written["type"].as_str().into_iter().fold(request, |it, kind| it.header("content-type", kind))
}

fn part(part: &Json) -> Part {
    match part["file"].as_str() {
        Some(file) => {
            Part::file(text(&part["name"]), file, text(&part["type"]), data(&part["data"]))
        }
        None => Part::field(text(&part["name"]), text(&part["data"])),
    }
}

fn placeholder(written: &Json) -> Placeholder {
    let number = |value: &Json| value.as_u64().unwrap_or_default() as u32;
    let named = |key: &str| written[key].as_str().map(String::from);
    let place = (named("query").map(Place::Query))
        .or(named("json").map(Place::Json))
        .or(named("form").map(Place::Form))
        .unwrap_or(Place::Segment(number(&written["segment"])));
    let pointer = written["pointer"].as_str().unwrap_or("/id");
    let pattern = written["pattern"].as_str().unwrap_or("(?s).*");
    Placeholder::new(place, number(&written["from"]), pointer, pattern)
}

/// A list of bytes, a text, or how many zero bytes.
fn data(value: &Json) -> Vec<u8> {
    match value {
        Json::String(text) => text.clone().into(),
        Json::Number(count) => vec![0; count.as_u64().unwrap_or_default() as usize],
        bytes => items(bytes).map(|byte| byte.as_u64().unwrap_or_default() as u8).collect(),
    }
}

fn path(request: &Json) -> Vec<&str> {
    items(&request["path"]).map(text).collect()
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}
