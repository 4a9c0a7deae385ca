//! What `plan` hands to the host beside its result, since the types of that result cannot grow.

use std::collections::BTreeMap;

use writgate_core::{
    code::Code,
    plan::{Body, HttpRequest, MailHeaders, Placeholder, Plan, PlannedWrite, ToolCall},
    undo::Undo,
    value::Failure,
};

use super::misbehaved;

/// What belongs to one write is kept by the place of that write in the plan.
#[derive(Default)]
pub(crate) struct Additions {
    pub(super) mail_headers: BTreeMap<usize, MailHeaders>,
    pub(super) bodies: BTreeMap<usize, Body>,
    /// Of all the bodies and arguments that were handed over, even one that another has replaced.
    pub(super) body_bytes: usize,
    pub(super) placeholders: Vec<(usize, Placeholder)>,
    /// These follow the plan's own writes.
    pub(super) tool_calls: Vec<ToolCall>,
    pub(super) undo: Option<Undo>,
    pub(super) parts: Vec<String>,
}

impl Additions {
    pub(super) fn add_to(self, plan: &mut Plan) -> Result<(), Failure> {
        (plan.undo, plan.parts) = (self.undo, self.parts);
        let writes = &mut plan.writes;
        writes.extend(self.tool_calls.into_iter().map(PlannedWrite::Tool));
        for (index, headers) in self.mail_headers {
            let Some(PlannedWrite::Mail(mail)) = writes.get_mut(index) else {
                return Err(misbehaved(&format!(
                    "gave headers to write {index}, which is not a mail"
                )));
            };
            mail.headers = headers;
        }
        for (index, body) in self.bodies {
            match request(writes, index, "a body")? {
                HttpRequest { body: Some(_), .. } => {
                    return Err(misbehaved(&format!(
                        "gave a body to write {index}, which has one"
                    )));
                }
                request => request.set_body(body),
            }
        }
        // After the bodies, since a placeholder can stand in one.
        for (index, placeholder) in self.placeholders {
            request(writes, index, "a placeholder")?.add_placeholder(placeholder).map_err(
                |why| {
                    Failure::new(
                        Code::InvalidPlan,
                        format!("the handler's plan is not valid: {why}"),
                    )
                },
            )?;
        }
        Ok(())
    }
}

fn request<'a>(
    writes: &'a mut [PlannedWrite],
    index: usize,
    what: &str,
) -> Result<&'a mut HttpRequest, Failure> {
    match writes.get_mut(index) {
        Some(PlannedWrite::Http(request)) => Ok(request),
        _ => {
            Err(misbehaved(&format!("gave {what} to write {index}, which is not an HTTP request")))
        }
    }
}
