//! A handler for tests, with two mistakes that `writgate handler test` must find unasked.

use writgate_sdk::prelude::*;

handler!();

fn plan(Params { text }: Params) -> Result<Plan> {
    // The first: this cuts by bytes, and so panics within a character.
    let start = &text[..text.len().min(20)];
    Ok(Plan::new(format!("Set the note to {start}"))
        .target("note")
        .write(Request::put(&["note"]).json(json!(text)))
        .expect("text", equals(text)))
}

fn observe(params: Params, _: Option<Receipt>) -> Result<Observation> {
    Request::get(&["note"]).read()?;
    // The second: this reports what was proposed, not what was read.
    Ok(observed([("text", params.text.into())]))
}
