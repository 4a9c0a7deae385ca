//! A proposal's audit entries as sentences.

use serde::Deserialize;
use writgate_core::{
    audit::Event,
    code::Code,
    plan::Exchange,
    proposal::{Kind, State},
    time::Timestamp,
};
use writgate_store::AuditRecord;

use super::text::{in_utc, label};

pub(super) struct TimelineEntry {
    pub at: Timestamp,
    pub clock: String,
    pub audit_id: u64,
    pub event: &'static str,
    pub sentence: String,
    /// Which policy decided, or with which login and groups someone voted.
    pub basis: Option<String>,
    /// The requests to the target that led to it.
    pub requests: Vec<Exchange>,
}

impl TimelineEntry {
    pub(super) fn all(records: &[AuditRecord], kind: Kind) -> Vec<Self> {
        let steps = records.iter().enumerate();
        steps.map(|(index, record)| Self::of(record, &records[..index], kind)).collect()
    }

    /// Of the first step's entries, those that are about the whole.
    pub(super) fn of_batch(records: &[AuditRecord]) -> Vec<Self> {
        let is_of_whole =
            |it: &Self| ["proposed", "escalated", "voted", "granted"].contains(&it.event);
        let all = Self::all(records, Kind::Repeatable).into_iter().filter(is_of_whole);
        all.map(|entry| Self { requests: Vec::new(), ..entry }).collect()
    }

    fn of(record: &AuditRecord, earlier: &[AuditRecord], kind: Kind) -> Self {
        let follows = |event| earlier.iter().any(|each| each.link.event == event);
        let (link, subject) = (&record.link, &record.link.subject);
        let person = subject.person.as_deref().unwrap_or_default();
        let code = subject.code.as_ref().map_or("", Code::as_str);
        let rules = subject.rules.join(", ");
        let has_voted = earlier.iter().any(|each| {
            each.link.event == Event::Voted && each.link.subject.person == subject.person
        });
        let finding = if subject.code == Some(Code::ResolvedHappened) {
            "it happened"
        } else {
            "it did not happen"
        };
        let sentence = match link.event {
            Event::Proposed if subject.person.is_some() => format!("Asked for by {person}"),
            Event::Proposed => {
                format!("Proposed by {}", subject.agent.as_deref().unwrap_or_default())
            }
            Event::Escalated if follows(Event::Voted) => {
                "Sent to people anew; the approvals so far no longer count".into()
            }
            Event::Escalated => "Sent to people".into(),
            Event::Voted if has_voted => format!("Approved again by {person}"),
            Event::Voted => format!("Approved by {person}"),
            Event::Granted if subject.approvers.is_empty() => {
                format!("Allowed by policy ({rules})")
            }
            Event::Granted => "Granted, with every approval that it needs".into(),
            Event::Spent => "Grant spent by an executor".into(),
            Event::Filled => "An id from the target's reply was put into the next write".into(),
            Event::Drifted => "The target had changed, so that plan was dropped".into(),
            Event::Executed if kind == Kind::Read => "The target was read".into(),
            Event::Executed => "Confirmed by a read of the target".into(),
            Event::Denied if subject.person.is_some() => format!("Denied by {person}"),
            Event::Denied => format!("Denied: {}", label(code)),
            Event::Accepted => "Accepted by the target".into(),
            Event::Failed => format!("Failed: {}", label(code)),
            Event::Unconfirmed => format!("Unconfirmed: {}", label(code)),
            Event::Recheck => format!("Recheck asked for by {person}"),
            Event::Resolved if follows(Event::Resolved) => {
                format!("Corrected by {person}: {finding}")
            }
            Event::Resolved => format!("Resolved by {person}: {finding}"),
            Event::EndedLate if let Some(state) = State::of_late_end(record) => {
                format!("Its run came back, and ended {state}")
            }
            other => label(other.as_str()),
        };
        let (at, event) = (link.at, link.event.as_str());
        let requests = record.detail.get("requests").and_then(|all| Vec::deserialize(all).ok());
        let (basis, requests) = (basis(record), requests.unwrap_or_default());
        Self { at, clock: in_utc(at), audit_id: link.id, event, sentence, basis, requests }
    }
}

fn basis(record: &AuditRecord) -> Option<String> {
    if let Some(policy) = record.link.subject.policy {
        return Some(format!("policy {}", policy.abbreviated()));
    }
    let groups = Vec::<String>::deserialize(record.detail.get("groups")?).ok()?;
    let login = record.detail.get("login").and_then(|login| login.as_str()).unwrap_or_default();
    let by = if login.starts_with("key") { "a key" } else { "single sign-on" };
    Some(if groups.is_empty() {
        format!("with {by}")
    } else {
        format!("with {by}, in {}", groups.join(", "))
    })
}
