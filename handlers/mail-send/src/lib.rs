//! Sends one plain-text mail. Nothing can read a recipient's inbox, so it is never `executed`.

use writgate_sdk::prelude::*;

handler!();

fn plan(Params { to, subject, body }: Params) -> Result<Plan> {
    let sender: String = setting("from")?;
    Ok(Plan::new(format!("Mail \"{subject}\" from {sender} to {to}")).target(&to).write(Mail {
        sender,
        recipients: vec![to],
        subject,
        body,
    }))
}

fn observe(_: Params, _: Option<Receipt>) -> Result<Observation> {
    Ok(Observation::CannotCheck("no read can show that a mail was delivered".into()))
}
