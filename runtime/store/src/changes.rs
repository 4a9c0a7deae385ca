//! Which of an agent's proposals have changed since a position.
//!
//! Invariant: each change gets a position beyond all of its holder's earlier ones, as its transaction
//! commits. So a reader that has seen a position has seen every lower one. The rows only say where
//! to look: whose a proposal is, its signed intent decides (P7).

use std::{fmt, str::FromStr, time::Duration};

use writgate_core::{
    digest::Digest, identity::Agent, names::ProposalId, proposal::Proposal, time::Timestamp,
};

use crate::{
    Result, StoreError, Tx, View,
    sql::{Cell, ChangeItem, Row, params},
};

/// PostgreSQL refuses an index entry of more than about 2,700 bytes.
const MAX_SUBJECT_CHARS: usize = 500;
/// How long a new signing key may take to reach every process.
const KEY_ARRIVES_WITHIN: Duration = Duration::from_secs(60);
const ERASED_AT_ONCE: u32 = 1000;

/// A place among the changes to one holder's proposals.
///
/// It is no plain count: it is at least the time of the change, in microseconds. So positions go on
/// rising when retention has erased the latest, or the store was restored from a backup.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub(crate) i64);

impl Position {
    pub(crate) fn first_at(time: Timestamp) -> Self {
        Self(time.millis().saturating_mul(1000))
    }
}

impl From<Position> for Cell<'_> {
    fn from(position: Position) -> Self {
        Self::Integer(position.0)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Position {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

#[derive(Debug)]
pub struct Change {
    pub position: Position,
    pub found: Found,
}

#[derive(Debug)]
pub enum Found {
    Own(Box<Proposal>),
    Untrusted,
    /// It has changed again since, or is erased, or its signed intent is another holder's.
    Nothing,
}

/// What the `subject` column holds for this agent's proposals.
pub(crate) fn subject_of(agent: &Agent) -> String {
    let actor = agent.actors_account().map(|account| format!("{account} "));
    let token = agent.token().map(|(issuer, subject)| format!("{subject} {issuer}"));
    String::from_iter(actor.into_iter().chain(token)).chars().take(MAX_SUBJECT_CHARS).collect()
}

/// A digest, since the row can outlive a retention that erases the holder's name.
fn holder_of(agent: &Agent) -> String {
    Digest::of_parts(&[agent.name.as_bytes(), subject_of(agent).as_bytes()]).short()
}

/// It rises with each change that is news for the agent. A move with no audit entry, such as a
/// reread that shows nothing new, is none, unless it was the last.
fn mark_of(proposal: &Proposal) -> u16 {
    let mark = 2 * proposal.timeline().len() + usize::from(proposal.stage().is_final());
    mark.try_into().unwrap_or(u16::MAX)
}

impl View<'_> {
    pub fn latest_position(&mut self, agent: &Agent) -> Result<Position> {
        let sql = "SELECT position FROM changes WHERE holder = ?1 ORDER BY position DESC LIMIT 1";
        Ok(self.row(sql, params![holder_of(agent)], Row::number)?.map(Position).unwrap_or_default())
    }

    /// Whether the holder's next change will lie beyond `position`.
    pub fn has_reached(&mut self, agent: &Agent, position: Position) -> Result<bool> {
        Ok(position <= Position::first_at(self.now) || position <= self.latest_position(agent)?)
    }

    /// The proposals whose last change lies beyond `after`, as they now stand, in the order of those changes.
    pub fn changes_after(
        &mut self,
        agent: &Agent,
        after: Position,
        limit: u32,
    ) -> Result<Vec<Change>> {
        let sql = "SELECT position, proposals FROM changes WHERE holder = ?1 AND position > ?2
                   ORDER BY position LIMIT ?3";
        let rows: Vec<(i64, Vec<u8>)> =
            self.rows(sql, params![holder_of(agent), after, limit], |row| {
                Ok((row.number()?, row.optional_bytes()?.unwrap_or_default()))
            })?;
        let items = rows.iter().flat_map(|(last, items)| {
            // An emptied row counts as one item that cannot be read, so that a reader gets past it.
            let count = items.len().div_ceil(size_of::<ChangeItem>()).max(1);
            let items = items.chunks(size_of::<ChangeItem>()).map(parse_item).chain([None]);
            (last.saturating_sub(count as i64 - 1)..=*last).map(Position).zip(items)
        });
        let items = items.filter(|(position, _)| *position > after).take(limit as usize);
        let items = Vec::from_iter(items);
        self.load_ahead(&Vec::from_iter(items.iter().filter_map(|(_, item)| Some((*item)?.0))))?;

        let (mut changes, recent) = (Vec::new(), Position::first_at(self.now - KEY_ARRIVES_WITHIN));
        for (position, item) in items {
            let found = match item.map(|(id, mark)| (self.load_own(agent, id), mark)) {
                Some((Ok(Some(own)), mark)) if mark_of(&own) <= mark => Found::Own(Box::new(own)),
                Some((Ok(_), _)) => Found::Nothing,
                // During a rotation this process gets the key in a moment. To go on would skip the change.
                Some((Err(error), _)) if error.is_for_other_processes() && position > recent => {
                    break;
                }
                Some((Err(StoreError::Untrusted { .. }), _)) | None => Found::Untrusted,
                Some((Err(error), _)) => return Err(error),
            };
            changes.push(Change { position, found });
        }
        Ok(changes)
    }
}

fn parse_item(item: &[u8]) -> Option<(ProposalId, u16)> {
    let [id @ .., high, low] = ChangeItem::try_from(item).ok()?;
    Some((ProposalId::from_bytes(id), u16::from_be_bytes([high, low])))
}

impl Tx<'_> {
    pub(crate) fn note_change(&mut self, proposal: &Proposal) {
        let mut item = ChangeItem::default();
        let [id @ .., high, low] = &mut item;
        (*id, [*high, *low]) = (proposal.id().to_bytes(), mark_of(proposal).to_be_bytes());
        self.news.entry(holder_of(&proposal.intent().agent)).or_default().push(item);
    }

    /// Removes some changes from before every proposal that is kept, and says whether there may be more.
    pub(crate) fn erase_changes(&mut self, cutoff: Timestamp) -> Result<bool> {
        let oldest = self.row("SELECT id FROM proposals ORDER BY id LIMIT 1", &[], Row::parsed)?;
        let before = oldest.map_or(cutoff, |oldest: ProposalId| cutoff.min(oldest.made_at()));
        let sql = "DELETE FROM changes WHERE (holder, position) IN (
                       SELECT holder, position FROM changes WHERE position < ?1 LIMIT ?2)";
        self.changes(sql, params![Position::first_at(before), ERASED_AT_ONCE])
    }
}
