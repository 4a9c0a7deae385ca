//! A proposal as the server shows it, put into words for a terminal.
//!
//! Invariant: every text that came from the server passes through `visible`, and one that may have
//! several lines is set off, so that it cannot pose as a line of ours.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;
use writgate_core::{
    digest::Digest,
    names::ProposalId,
    observation::Check,
    plan::{Plan, PlannedWrite},
    ruling::Escalation,
    text::{visible, visible_lines},
};
use writgate_problem::{Exit, Problem};

const LABEL_WIDTH: usize = 10;

/// An agent is shown less than a person, so most of it is optional.
#[derive(Deserialize)]
pub struct View {
    pub proposal_id: ProposalId,
    pub state: String,
    pub intent_hash: Option<Digest>,
    pub round: Option<u32>,
    plan: Option<Plan>,
    #[serde(default)]
    escalations: Vec<Escalation>,
    /// The whole reply, as `--json` prints it.
    #[serde(skip)]
    pub json: Value,
}

impl View {
    pub fn parse(json: Value) -> Result<Self, Problem> {
        let view = Self::deserialize(&json).map_err(|error| {
            Problem::new(
                Exit::Error,
                "unexpected-reply",
                format!("the server's answer is not a proposal: {error}"),
            )
        })?;
        Ok(Self { json, ..view })
    }

    pub fn exit(&self) -> Exit {
        match self.state.as_str() {
            "executed" => Exit::Success,
            "accepted" => Exit::Accepted,
            "denied" => Exit::Denied,
            "failed" => Exit::Failed,
            "unconfirmed" => Exit::Unconfirmed,
            _ => Exit::NoOutcomeYet,
        }
    }

    pub fn has_no_outcome(&self) -> bool {
        self.exit() == Exit::NoOutcomeYet
    }

    /// It goes on without anyone's doing.
    pub fn is_under_way(&self) -> bool {
        self.has_no_outcome() && self.state != "pending"
    }

    /// A field's text, or nothing. It is not yet safe to print.
    pub fn text(&self, field: &str) -> &str {
        self.json[field].as_str().unwrap_or_default()
    }

    /// Where the proposal stands, without what it is about.
    pub fn brief(&self) -> impl fmt::Display {
        fmt::from_fn(|f| self.outcome(&mut Sheet(f)))
    }

    fn outcome(&self, sheet: &mut Sheet) -> fmt::Result {
        sheet.line("Proposal", self.proposal_id)?;
        let code = Some(self.text("code")).filter(|code| !code.is_empty() && *code != self.state);
        let duplicate =
            (self.json["duplicate"] == true).then_some("a duplicate of an earlier proposal");
        let state: Vec<_> =
            [Some(self.state.as_str()), code, duplicate].into_iter().flatten().collect();
        sheet.line("State", state.join(", "))?;
        sheet.line("Message", self.text("message"))?;
        sheet.line("Details", self.text("private"))?;
        sheet.fields("Observed", &self.json["observed"], &[])
    }

    fn request(&self, sheet: &mut Sheet) -> fmt::Result {
        for (label, field) in [("Agent", "agent"), ("Action", "action"), ("Summary", "summary")] {
            sheet.line(label, self.text(field))?;
        }
        let risks = texts(&self.json["risk"]);
        sheet.fields("Params", &self.json["params"], &risks)?;
        sheet.fields("Facts", &self.json["facts"], &risks)?;
        sheet.lines("Targets", texts(&self.json["targets"]))?;
        if let Some(plan) = &self.plan {
            plan.writes.iter().try_for_each(|write| sheet.write(write))?;
            sheet.lines(
                "Expects",
                plan.expect.iter().map(|each| format!("{} {}", each.name, in_words(&each.check))),
            )?;
        }
        Ok(())
    }

    fn decision(&self, sheet: &mut Sheet) -> fmt::Result {
        sheet.line("Rules", texts(&self.json["rules"]).join(", "))?;
        let needs = self.escalations.iter().map(|each| {
            format!(
                "{} (needs {} of {})",
                each.reason,
                each.quorum,
                each.group.as_deref().unwrap_or("anyone")
            )
        });
        sheet.lines("Escalated", needs)?;
        let votes = self.json["votes"].as_array().into_iter().flatten();
        sheet.lines(
            "Approved",
            votes.map(|vote| format!("by {} at {}", plain(&vote["person"]), plain(&vote["at"]))),
        )?;
        sheet.fields("Resolved", &self.json["resolution"], &[])?;
        for (label, field) in [
            ("Created", "created_at"),
            ("Expires", "expires_at"),
            ("Handler", "handler"),
            ("Intent", "intent_hash"),
        ] {
            sheet.line(label, self.text(field))?;
        }
        Ok(())
    }

    fn claims(&self, sheet: &mut Sheet) -> fmt::Result {
        if self.text("reason").is_empty() && self.text("source").is_empty() {
            return Ok(());
        }
        writeln!(sheet.0, "\nWhat the agent says, which nobody has checked:")?;
        sheet.quote("Reason", self.text("reason"))?;
        for (label, field) in [("Actor", "actor"), ("Session", "session"), ("Turn", "turn")] {
            sheet.line(label, self.text(field))?;
        }
        sheet.quote("Source", self.text("source"))
    }
}

/// All that the server showed.
impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sheet = &mut Sheet(f);
        self.outcome(sheet)?;
        self.request(sheet)?;
        self.decision(sheet)?;
        self.claims(sheet)
    }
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

    fn fields(&mut self, label: &str, fields: &Value, risks: &[&str]) -> fmt::Result {
        // The mark stands first, where no value can imitate it.
        let mark = |name: &str| if risks.contains(&name) { "[risk] " } else { "" };
        let fields = fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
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
                self.quote("  body", request.body.as_deref().unwrap_or_default())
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

fn texts(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

fn plain(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn in_words(check: &Check) -> String {
    match check {
        Check::Equals(value) => format!("is {value}"),
        Check::Between(low, high) => format!("is from {low} to {high}"),
        Check::OneOf(values) => {
            format!(
                "is one of {}",
                values.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
            )
        }
        Check::Contains(text) => format!("contains {}", Value::from(text.as_str())),
        Check::Absent => "is absent".into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
        });
        for field in ["code", "message", "summary", "reason", "source", "actor", "session", "turn"]
        {
            json[field] = hostile.into();
        }
        let shown = View::parse(json).unwrap().to_string();
        assert!(!shown.contains(['\u{1b}', '\u{202e}', '\u{200b}', '\u{e0041}', '\r']), "{shown}");
        assert_eq!(shown.lines().filter(|line| line.starts_with("State")).count(), 1, "{shown}");
    }
}
