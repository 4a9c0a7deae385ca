//! The forms of an `unconfirmed` proposal: read it again, or record and correct a finding.

use std::time::Duration;

use askama::Template;
use axum::extract::Path;
use writgate_core::{
    code::Code,
    lifecycle::gate::Finding,
    outcome::sentence,
    proposal::{Doubt, FollowUp, Stage},
    time::Timestamp,
};
use writgate_gate::{Cause, Refusal};

use super::{
    OUTCOME_WAIT,
    decision::redirect_to_proposal,
    error::Page,
    flash::Flash,
    frame::{Frame, redirect_with, render},
    lists::Row,
    text::in_utc,
    visitor::PostedForm,
};
use crate::request::proposal_id;

#[derive(Template)]
#[template(path = "confirm.html")]
struct ConfirmPage {
    frame: Frame,
    row: Row,
    /// Why Writgate could not confirm it.
    cause: String,
    is_reread: bool,
    is_partly_sent: bool,
    note: String,
    corrects: Option<Timestamp>,
    max_note: usize,
}

pub(super) async fn recheck(Path(id): Path<String>, PostedForm(visitor, _): PostedForm) -> Page {
    let id = proposal_id(&id)?;
    let proposal = visitor.gate.recheck(&visitor.person, id, OUTCOME_WAIT).await?;
    let Stage::Unconfirmed(Doubt { follow_up, observed, .. }) = proposal.stage() else {
        return redirect_to_proposal(&visitor, id);
    };
    let at = proposal.updated_at();
    let found = match observed {
        Some(_) => "What the target showed stands below.",
        None => "It showed nothing that could be compared; why stands below.",
    };
    let notice = match follow_up {
        FollowUp::Resolved(_) => return redirect_to_proposal(&visitor, id),
        FollowUp::Reread { at: due, .. } if *due <= at => {
            format!("A further read was asked for at {}. Its result will stand here.", in_utc(at))
        }
        _ => format!("A further read, tried at {}, did not settle it. {found}", in_utc(at)),
    };
    Ok(redirect_with(&visitor.gate, Flash::notice(&format!("/proposals/{id}"), notice)))
}

pub(super) async fn resolve(Path(id): Path<String>, PostedForm(visitor, form): PostedForm) -> Page {
    let (id, gate, person) = (proposal_id(&id)?, &visitor.gate, &visitor.person);
    let (happened, corrects): (bool, _) = (form.required("happened")?, form.optional("corrects")?);
    // Ask for confirmation: after "it did not happen" the agent may repeat the write, so a mistake
    // can pay twice.
    if !happened && form.given("confirmed").is_none() {
        let (proposal, setup) = (gate.show(person, id, Duration::ZERO).await?, gate.setup());
        let Stage::Unconfirmed(Doubt { cause, follow_up, .. }) = proposal.stage() else {
            let message = format!("Nothing was recorded: it is {} now.", proposal.state());
            return Err(Refusal::new(Cause::Conflict, Code::NotUnconfirmed, message).into());
        };
        return render(&ConfirmPage {
            frame: visitor.frame().await?,
            row: Row::of(&proposal, person, &setup),
            cause: sentence(&cause.message),
            is_reread: matches!(follow_up, FollowUp::Reread { .. }),
            is_partly_sent: cause.code == Code::PartlySent,
            note: form.text("note").into(),
            corrects,
            max_note: setup.caps.reason_chars,
        });
    }
    gate.resolve(person, id, Finding { happened, note: form.given("note"), corrects }).await?;
    redirect_to_proposal(&visitor, id)
}
