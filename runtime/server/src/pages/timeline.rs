//! A proposal's audit entries as sentences.

use writgate_core::{audit::Event, code::Code, proposal::Kind, time::Timestamp};
use writgate_store::AuditRecord;

use super::text::{in_utc, label};

pub(super) struct TimelineEntry {
    pub at: Timestamp,
    pub clock: String,
    pub audit_id: u64,
    pub event: &'static str,
    pub sentence: String,
}

impl TimelineEntry {
    pub(super) fn all(records: &[AuditRecord], kind: Kind) -> Vec<Self> {
        let steps = records.iter().enumerate();
        steps.map(|(index, record)| Self::of(record, &records[..index], kind)).collect()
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
            Event::Granted => {
                format!("Granted on the approval of {}", subject.approvers.join(", "))
            }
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
            other => label(other.as_str()),
        };
        let (at, event) = (link.at, link.event.as_str());
        Self { at, clock: in_utc(at), audit_id: link.id, event, sentence }
    }
}
