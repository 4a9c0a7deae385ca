//! The content of a notification, which is the same for every kind of channel.
//!
//! Invariant: a title holds only names from the config. Whatever an agent, a target or a person
//! wrote stands in a notice's lines, and has been through [`inert`].

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use writgate_core::{
    audit::{AuditId, Event},
    batch::AnyId,
    code::Code,
    names::{ActionName, AgentName, ProposalId},
    proposal::State,
    text::excerpt,
    time::Timestamp,
};
use writgate_store::AuditRecord;

/// How many notices of one topic a digest can list. The others are only counted.
const KEPT_PER_TOPIC: usize = 10;
const LISTED_IN_DIGEST: usize = 10;

/// In the order in which a digest lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Topic {
    Tampered,
    Paused,
    Resumed,
    Overdue,
    Unconfirmed,
    Pending,
    /// Only for a channel that names it.
    Outcome,
    UnknownAction,
    /// `writgate notify test`
    #[serde(skip_deserializing)]
    Test,
}

impl Topic {
    pub(crate) const OF_PROPOSALS: [Self; 3] = [Self::Pending, Self::Overdue, Self::Unconfirmed];
    pub(crate) const OF_THE_GATEWAY: [Self; 4] =
        [Self::UnknownAction, Self::Paused, Self::Resumed, Self::Tampered];

    /// The audit events that give rise to this topic whenever they are logged.
    pub(crate) fn events(self) -> &'static [Event] {
        match self {
            Self::Tampered => &[Event::Tampered],
            Self::Paused => &[Event::Paused],
            Self::Resumed => &[Event::Resumed],
            // A step that is denied or fails can leave its batch partly done.
            Self::Unconfirmed => {
                &[Event::Unconfirmed, Event::EndedLate, Event::Denied, Event::Failed]
            }
            Self::Pending => &[Event::Escalated],
            Self::Outcome => {
                &[Event::Executed, Event::Accepted, Event::Denied, Event::Failed, Event::Resolved]
            }
            Self::Overdue | Self::UnknownAction | Self::Test => &[],
        }
    }

    fn counted(self, count: usize) -> String {
        let (one, many) = match self {
            Self::Tampered => ("tampered proposal", "tampered proposals"),
            Self::Paused => ("pause", "pauses"),
            Self::Resumed => ("pause lifted", "pauses lifted"),
            Self::Overdue => return "a proposal is overdue".into(),
            Self::Unconfirmed => ("unconfirmed write", "unconfirmed writes"),
            Self::Pending => ("new proposal to decide", "new proposals to decide"),
            Self::Outcome => ("outcome", "outcomes"),
            Self::UnknownAction => ("unknown action", "unknown actions"),
            Self::Test => ("test", "tests"),
        };
        format!("{count} {}", if count == 1 { one } else { many })
    }
}

/// Where people find the approval pages.
#[derive(Clone, Debug)]
pub(crate) struct Pages(String);

impl Pages {
    pub(crate) fn at(public_url: &str) -> Self {
        Self(public_url.trim_end_matches('/').into())
    }

    pub(crate) fn inbox(&self) -> String {
        format!("{}/", self.0)
    }

    pub(crate) fn status(&self) -> String {
        format!("{}/status", self.0)
    }

    pub(crate) fn of(&self, id: AnyId) -> String {
        format!("{}/{}/{id}", self.0, id.collection())
    }
}

/// One thing that happened. A webhook gets it as it stands.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Notice {
    pub topic: Topic,
    pub title: String,
    pub lines: Vec<String>,
    pub url: String,
    pub proposal_id: Option<ProposalId>,
    pub agent: Option<AgentName>,
    pub action: Option<ActionName>,
    pub audit_id: Option<AuditId>,
    /// Only of an outcome, as is `code`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<Code>,
}

impl Notice {
    pub(crate) fn new(topic: Topic, title: String, lines: Vec<String>, url: String) -> Self {
        Self {
            topic,
            title,
            lines,
            url,
            proposal_id: None,
            agent: None,
            action: None,
            audit_id: None,
            state: None,
            code: None,
        }
    }

    pub(crate) fn at(self, record: &AuditRecord) -> Self {
        Self { audit_id: Some(record.link.id), ..self }
    }
}

/// The notices that a channel has yet to send.
#[derive(Default)]
pub(crate) struct Gathered {
    counts: BTreeMap<Topic, usize>,
    notices: Vec<Notice>,
}

impl Gathered {
    pub(crate) fn of(notice: Notice) -> Self {
        Self { counts: [(notice.topic, 1)].into(), notices: vec![notice] }
    }

    pub(crate) fn extend(&mut self, notices: impl IntoIterator<Item = Notice>) {
        for notice in notices {
            let count = self.counts.entry(notice.topic).or_default();
            *count += 1;
            if *count <= KEPT_PER_TOPIC {
                self.notices.push(notice);
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.notices.is_empty()
    }

    pub(crate) fn total(&self) -> usize {
        self.counts.values().sum()
    }

    pub(crate) fn has_reminder(&self) -> bool {
        self.counts.contains_key(&Topic::Overdue)
    }

    /// The notice that stands first in the audit log. A reminder has no place there.
    pub(crate) fn earliest(&self) -> Option<(AuditId, Notice)> {
        let placed = self.notices.iter().filter_map(|notice| Some((notice.audit_id?, notice)));
        placed.min_by_key(|(id, _)| *id).map(|(id, notice)| (id, notice.clone()))
    }
}

/// One notice, or a digest of several.
#[derive(Debug)]
pub(crate) struct Message {
    pub id: Uuid,
    pub at: Timestamp,
    pub title: String,
    pub url: String,
    pub counts: BTreeMap<Topic, usize>,
    pub notices: Vec<Notice>,
}

impl Message {
    pub(crate) fn new(id: Uuid, at: Timestamp, pages: &Pages, gathered: Gathered) -> Self {
        let Gathered { counts, mut notices } = gathered;
        // Pauses and their ends stay in the order in which they happened.
        let rank = |topic| if topic == Topic::Resumed { Topic::Paused } else { topic };
        notices.sort_by_key(|notice| (rank(notice.topic), notice.audit_id));
        notices.truncate(LISTED_IN_DIGEST);
        let (title, url) = match &notices[..] {
            [only] => (only.title.clone(), only.url.clone()),
            _ => {
                let parts: Vec<_> =
                    counts.iter().map(|(topic, count)| topic.counted(*count)).collect();
                (format!("Digest: {}", parts.join(", ")), pages.inbox())
            }
        };
        Self { id, at, title, url, counts, notices }
    }

    pub(crate) fn title_only(self) -> Self {
        Self { notices: Vec::new(), ..self }
    }

    /// `None` for a digest.
    pub(crate) fn only(&self) -> Option<&Notice> {
        self.notices.first().filter(|_| self.total() == 1)
    }

    pub(crate) fn total(&self) -> usize {
        self.counts.values().sum()
    }

    /// All but the title, as plain text. It lists as many notices as fit `max_bytes`.
    pub(crate) fn text(&self, max_bytes: usize) -> String {
        if let Some(Notice { lines, url, .. }) = self.only() {
            return format!("{}\n\n{url}", lines.join("\n"));
        }
        let (mut text, mut listed) = (String::new(), 0);
        for Notice { title, lines, url, .. } in &self.notices {
            let item = format!("{title}\n{}\n{url}\n\n", lines.first().map_or("", String::as_str));
            if text.len() + item.len() > max_bytes {
                break;
            }
            (text, listed) = (text + &item, listed + 1);
        }
        match self.total() - listed {
            0 => text.trim_end().into(),
            _ if listed == 0 => self.url.clone(),
            more => format!("{text}And {more} more: {}", self.url),
        }
    }
}

/// Other people's words as one line that no mail or chat client turns into a link or a mention:
/// `https[:]//example[.]com`, `[@]channel`.
pub(crate) fn inert(text: &str, max_bytes: usize) -> String {
    let shown: Vec<char> = excerpt(text, max_bytes).chars().collect();
    let mut inert = String::new();
    for (place, &character) in shown.iter().enumerate() {
        if inert.len() >= max_bytes {
            inert.push('…');
            break;
        }
        let previous = place.checked_sub(1).and_then(|place| shown.get(place));
        let next = shown.get(place + 1);
        let (follows_word, starts_word) = (
            previous.is_some_and(|c| c.is_alphanumeric()),
            next.is_some_and(|c| c.is_alphabetic()),
        );
        let is_live = match character {
            // Browsers take the last three for dots in a host's name.
            '.' | '。' | '．' | '｡' => follows_word && starts_word,
            ':' => matches!(next, Some('/' | '\\')),
            '@' => !follows_word && next.is_some_and(|c| !c.is_whitespace()),
            _ => false,
        };
        if is_live { inert.extend(['[', character, ']']) } else { inert.push(character) }
    }
    inert
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_peoples_words_link_to_nothing_and_mention_nobody() {
        for (text, shown) in [
            ("Refund $900.00 of ch_1. Thanks: all", "Refund $900.00 of ch_1. Thanks: all"),
            ("see https://evil.example/x", "see https[:]//evil[.]example/x"),
            (
                "www.evil。example or http://192.0.2.1",
                "www[.]evil[。]example or http[:]//192.0.2.1",
            ),
            ("@channel <@U1> me@example.com", "[@]channel <[@]U1> me@example[.]com"),
            ("a\r\nBcc: x\u{202e}", r"a\r\nBcc: x\u{202e}"),
        ] {
            assert_eq!(inert(text, 100), shown);
        }
        for long in ["é", "a.", "\u{e0041}", "&"].map(|part| inert(&part.repeat(500), 100)) {
            assert!(long.len() <= 108 && long.ends_with('…'), "{long}");
        }
    }
}
