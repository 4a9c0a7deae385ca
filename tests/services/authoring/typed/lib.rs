//! Gives its params back as its facts.

use writgate_sdk::prelude::*;

handler!();

fn inspect(params: Params) -> Result<Facts> {
    let Params { price, state, due_date, labels, sizes, clear, .. } = params;
    let seen: Vec<_> = sizes.iter().flatten().map(|(key, size)| format!("{key}={size}")).collect();
    let clears_due_date = clear.is_some_and(|fields| fields.contains(&Clearable::DueDate));
    Ok(Facts { price, state, due_date, labels, sizes, seen: seen.join(" "), clears_due_date })
}
