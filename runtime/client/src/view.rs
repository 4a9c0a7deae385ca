//! A proposal as the server shows it, put into words for a terminal.
//!
//! Invariant: every text that came from the server passes through `visible`, and one that may have
//! several lines is set off, so that it cannot pose as a line of ours.

use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use writgate_api::{agents::Answer, people::View};
use writgate_core::{
    batch::AnyId,
    observation::Check,
    plan::{Body, Data, PlannedWrite},
    proposal::{Proposal, State},
    text::{visible, visible_lines},
    value::Fields,
};
use writgate_problem::{CommandCode, Exit, Problem};

const LABEL_WIDTH: usize = 10;

/// The server's reply about one proposal or batch.
pub struct ProposalReply {
    pub id: AnyId,
    pub answer: Answer,
    /// `None` in a reply to an agent, which is shown less than a person.
    pub view: Option<View>,
    /// Of a batch.
    steps: Vec<Self>,
    /// The whole reply, as `--json` prints it.
    pub json: Value,
}

impl ProposalReply {
    pub fn parse(json: Value) -> Result<Self, Problem> {
        let what = "the server's answer is not a proposal";
        let answer: Answer = parse(&json, what)?;
        let id = answer.id().ok_or_else(|| Problem::other(CommandCode::UnexpectedReply, what))?;
        let view = json.get("params").map(|_| parse(&json, what)).transpose()?;
        let steps = json["steps"].as_array().into_iter().flatten().cloned().map(Self::parse);
        Ok(Self { id, answer, view, steps: steps.collect::<Result<_, _>>()?, json })
    }

    /// Without what only a config and a store can tell, such as whether it can be undone.
    pub fn of_proven(proposal: &Proposal) -> Result<Self, Problem> {
        let mut proven = Self::parse(json!(View::of(proposal)))?;
        if let Some(fields) = proven.json.as_object_mut() {
            fields.retain(|name, _| !["cannot_undo", "risk"].contains(&name.as_str()));
        }
        Ok(proven)
    }

    /// `None` in a reply to an agent.
    pub fn round(&self) -> Option<u32> {
        self.steps.first().unwrap_or(self).view.as_ref().map(|view| view.round)
    }

    pub fn exit(&self) -> Exit {
        match self.answer.state {
            State::Executed => Exit::Success,
            State::Accepted => Exit::Accepted,
            State::Denied => Exit::Denied,
            State::Failed => Exit::Failed,
            State::Unconfirmed => Exit::Unconfirmed,
            State::Planning | State::Pending | State::Approved | State::Running => {
                Exit::NoOutcomeYet
            }
        }
    }

    pub fn has_no_outcome(&self) -> bool {
        self.exit() == Exit::NoOutcomeYet
    }

    /// Where the proposal stands, without what it is about.
    pub fn brief(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            let sheet = &mut Sheet(f);
            self.outcome(sheet)?;
            self.step_lines(sheet)
        })
    }

    fn step_lines(&self, sheet: &mut Sheet) -> fmt::Result {
        (1..).zip(&self.steps).try_for_each(|(number, Self { id, answer, view, .. })| {
            let summary = view.as_ref().and_then(|view| view.summary.as_deref());
            let line =
                format!("{id}  {:11}  {}", answer.state.as_str(), summary.unwrap_or_default());
            sheet.line(&format!("Step {number}"), line.trim_end())
        })
    }

    /// All that a person must see of a batch before they approve it.
    fn steps_in_full(&self, first: &View, sheet: &mut Sheet) -> fmt::Result {
        for (number, step) in (1..).zip(&self.steps) {
            writeln!(sheet.0)?;
            sheet.line(
                &format!("Step {number}"),
                format_args!("{}, {}", step.id, step.answer.state),
            )?;
            let Some(view) = &step.view else { continue };
            sheet.lines("Warning", &view.contradiction)?;
            step.judged_request(view, sheet)?;
            let own = view.escalations.iter().filter(|each| view.rules.contains(&each.rule));
            sheet.lines("Asks", own.map(|each| &each.reason))?;
            run(view, sheet)?;
        }
        writeln!(sheet.0)?;
        decision(first, sheet)
    }

    fn judged_request(&self, view: &View, sheet: &mut Sheet) -> fmt::Result {
        request(view, sheet)?;
        if self.json.get("cannot_undo").is_some() {
            undo(view, sheet)?;
        }
        sheet.line("Rules", view.rules.join(", "))
    }

    fn outcome(&self, sheet: &mut Sheet) -> fmt::Result {
        let Answer { state, code, duplicate, message, observed, .. } = &self.answer;
        sheet.lines("Proposal", self.answer.proposal_id)?;
        sheet.lines("Batch", self.answer.batch_id)?;
        sheet.lines("Undoes", self.answer.undoes)?;
        let code = Some(code.as_str()).filter(|code| *code != state.as_str());
        let duplicate = duplicate.then_some("a duplicate of an earlier proposal");
        let state: Vec<_> = [Some(state.as_str()), code, duplicate].into_iter().flatten().collect();
        sheet.line("State", state.join(", "))?;
        sheet.line("Message", message)?;
        sheet.lines("Warning", self.view.iter().flat_map(|view| &view.contradiction))?;
        sheet.lines("Details", self.view.iter().flat_map(|view| &view.private))?;
        sheet.fields("Observed", observed.as_ref(), &[])
    }
}

/// Reads a reply as one of the API's types. `otherwise` begins the error's message.
pub fn parse<T: DeserializeOwned>(json: &Value, otherwise: &str) -> Result<T, Problem> {
    T::deserialize(json).map_err(|error| {
        Problem::other(CommandCode::UnexpectedReply, format!("{otherwise}: {error}"))
    })
}

/// All that the server showed.
impl fmt::Display for ProposalReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sheet = &mut Sheet(f);
        self.outcome(sheet)?;
        let first = self.steps.first().and_then(|step| step.view.as_ref());
        match (&self.view, first) {
            (Some(view), _) => {
                self.judged_request(view, sheet)?;
                decision(view, sheet)?;
                run(view, sheet)?;
            }
            (None, Some(first)) => self.steps_in_full(first, sheet)?,
            (None, None) => self.step_lines(sheet)?,
        }
        sheet.lines("Intent", self.answer.intent_hash)?;
        self.view.as_ref().or(first).map_or(Ok(()), |view| claims(view, sheet))
    }
}

fn request(view: &View, sheet: &mut Sheet) -> fmt::Result {
    sheet.line("Agent", &view.agent)?;
    sheet.lines("For", view.verified_actor.as_ref().map(|name| format!("{name} (verified)")))?;
    sheet.line("Action", &view.action)?;
    sheet.lines("Summary", &view.summary)?;
    sheet.fields("Params", Some(&view.params), &view.risk)?;
    sheet.fields("Facts", view.facts.as_ref(), &view.risk)?;
    sheet.lines("Targets", &view.targets)?;
    let Some(plan) = &view.plan else { return Ok(()) };
    plan.writes.iter().try_for_each(|write| sheet.write(write))?;
    let expects = plan.expect.iter().map(|each| format!("{} {}", each.name, in_words(&each.check)));
    sheet.lines("Expects", expects)
}

fn undo(view: &View, sheet: &mut Sheet) -> fmt::Result {
    match (view.answer.undone_by, &view.cannot_undo) {
        _ if view.plan.is_none() => Ok(()),
        (Some(undo), _) => sheet.line("Undo", format_args!("The proposal {undo} has undone it.")),
        _ if view.answer.is_final && view.answer.state != State::Executed => Ok(()),
        (None, Some(why)) => sheet.line("Undo", format_args!("It cannot be undone. {why}")),
        (None, None) if view.answer.state == State::Executed => {
            sheet.line("Undo", "It can be undone, with an approval of its own.")
        }
        (None, None) => sheet
            .line("Undo", "Once it is executed, it can be undone, with an approval of its own."),
    }
}

fn decision(view: &View, sheet: &mut Sheet) -> fmt::Result {
    let needs = view.escalations.iter().map(|each| {
        let others = each.not_by.as_ref().map(|actor| format!(", other than {}", actor.login));
        format!("{} (needs {}{})", each.reason, each.approvers(), others.unwrap_or_default())
    });
    sheet.lines("Escalated", needs)?;
    let votes = view.votes.iter().map(|vote| format!("by {} at {}", vote.person, vote.at));
    sheet.lines("Approved", votes)?;
    sheet.line("Created", view.created_at)?;
    sheet.lines("Expires", view.expires_at)
}

fn run(view: &View, sheet: &mut Sheet) -> fmt::Result {
    sheet.fields("Resolved", json!(view.resolution).as_object(), &[])?;
    sheet.line("Handler", view.handler)
}

fn claims(View { request, asked_for_by, .. }: &View, sheet: &mut Sheet) -> fmt::Result {
    match asked_for_by {
        Some(person) => writeln!(sheet.0, "\nWhy {} asks for this undo:", visible(person))?,
        None => writeln!(sheet.0, "\nWhat the agent says, which nobody has checked:")?,
    }
    sheet.quote("Reason", &request.reason)?;
    sheet.lines("Actor", &request.actor)?;
    sheet.lines("Session", &request.session)?;
    sheet.lines("Turn", &request.turn)?;
    sheet.quote("Source", request.source.as_deref().unwrap_or_default())
}

/// Labels on the left and their values on the right. What is empty is left out.
struct Sheet<'a, 'f>(&'a mut fmt::Formatter<'f>);

impl Sheet<'_, '_> {
    fn line(&mut self, label: &str, value: impl fmt::Display) -> fmt::Result {
        match value.to_string().as_str() {
            "" => Ok(()),
            value => writeln!(self.0, "{label:LABEL_WIDTH$} {}", visible(value)),
        }
    }

    fn lines(
        &mut self,
        mut label: &str,
        values: impl IntoIterator<Item = impl fmt::Display>,
    ) -> fmt::Result {
        values.into_iter().try_for_each(|value| self.line(std::mem::take(&mut label), value))
    }

    fn fields(&mut self, label: &str, fields: Option<&Fields>, risks: &[String]) -> fmt::Result {
        // The mark stands first, where no value can imitate it.
        let mark = |name| if risks.contains(name) { "[risk] " } else { "" };
        let fields = fields.into_iter().flatten().filter(|(_, value)| !value.is_null());
        self.lines(label, fields.map(|(name, value)| format!("{}{name} = {value}", mark(name))))
    }

    fn quote(&mut self, mut label: &str, text: &str) -> fmt::Result {
        let text = text.replace("\r\n", "\n");
        visible_lines(&text).lines().try_for_each(|line| {
            writeln!(self.0, "{:LABEL_WIDTH$} | {line}", std::mem::take(&mut label))
        })
    }

    fn write(&mut self, write: &PlannedWrite) -> fmt::Result {
        self.line("Write", write)?;
        match write {
            PlannedWrite::Http(request) => {
                self.lines(
                    "  query",
                    request.query.iter().map(|(name, value)| format!("{name}={value}")),
                )?;
                self.lines(
                    "  headers",
                    request.headers.iter().map(|(name, value)| format!("{name}: {value}")),
                )?;
                match &request.body {
                    None => {}
                    Some(Body::Whole(Data::Text(text))) => self.quote("  body", text)?,
                    Some(Body::Whole(bytes)) => self.line("  binary", bytes.measures())?,
                    Some(Body::Parts { parts, .. }) => parts.iter().try_for_each(|part| {
                        self.line("  part", part.heading())?;
                        self.quote("", part.data.text().unwrap_or_default())
                    })?,
                }
                self.lines("  fills", &request.placeholders)
            }
            PlannedWrite::Sql(statements) => statements.iter().try_for_each(|statement| {
                self.line(
                    "  runs",
                    format_args!("{}, on exactly {} row(s)", statement.name, statement.rows),
                )?;
                self.lines(
                    "  with",
                    statement.arguments.iter().map(|(name, value)| format!("{name} = {value}")),
                )
            }),
            PlannedWrite::Tool(call) => self.quote("  with", &call.arguments),
            PlannedWrite::Mail(mail) => {
                self.line("  from", &mail.sender)?;
                for (name, value) in mail.headers.shown() {
                    self.line(&format!("  {name}"), value)?;
                }
                self.line("  subject", &mail.subject)?;
                self.quote("  body", &mail.body)
            }
        }
    }
}

fn in_words(check: &Check) -> String {
    match check {
        Check::Equals(value) => format!("is {value}"),
        Check::Between(low, high) => format!("is from {low} to {high}"),
        Check::OneOf(values) => {
            let values: Vec<_> = values.iter().map(ToString::to_string).collect();
            format!("is one of {}", values.join(", "))
        }
        Check::Contains(text) => format!("contains {}", Value::from(text.as_str())),
        Check::Absent => "is absent".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_of_an_agent_or_a_target_can_hide_or_pose_as_a_line() {
        let hostile = "x\u{1b}[2K\u{202e}\u{200b}\u{e0041}\r\nState      executed";
        let http = json!({ "method": "POST", "path": [hostile], "query": [[hostile, hostile]], "body": hostile });
        let mail = json!({ "sender": hostile, "recipients": [hostile], "subject": hostile, "body": hostile });
        let mut json = json!({
            "proposal_id": "019b5d2c-7f00-7a31-8c55-3f1e9a7b2c40", "state": "pending", "targets": [hostile],
            "params": { hostile: hostile }, "facts": { "a": [hostile] }, "observed": { "a": hostile },
            "plan": { "summary": hostile, "targets": [], "writes": [{ "http": http }, { "mail": mail }],
                      "expect": [{ "name": hostile, "check": { "contains": hostile } }] },
            "final": false, "attributes": {}, "handler": format!("sha256:{:064}", 0), "round": 1,
            "created_at": "2030-01-31T12:00:00Z", "updated_at": "2030-01-31T12:00:00Z",
            "risk": [hostile], "rules": [hostile], "escalations": [], "votes": [],
        });
        let claims = ["reason", "source", "actor", "session", "turn"];
        for field in ["code", "message", "agent", "action", "summary"].into_iter().chain(claims) {
            json[field] = hostile.into();
        }
        let shown = ProposalReply::parse(json).unwrap().to_string();
        assert!(!shown.contains(['\u{1b}', '\u{202e}', '\u{200b}', '\u{e0041}', '\r']), "{shown}");
        assert_eq!(shown.lines().filter(|line| line.starts_with("State")).count(), 1, "{shown}");
    }
}
