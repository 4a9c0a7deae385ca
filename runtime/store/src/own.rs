//! An agent's own proposals: a page of them, or those that have changed since a position.
//!
//! Invariant: the one writer gives each change a position beyond all of its holder's earlier ones, in
//! the transaction that makes it. So a reader that has seen a position has seen every lower one.
//! The columns only say where to look: whose a proposal is, its signed intent decides (P7).

use std::{fmt, str::FromStr, time::Duration};

use writgate_core::{
    identity::Agent,
    names::ProposalId,
    proposal::{Proposal, State},
    time::Timestamp,
};

use crate::{
    Result, StoreError, View,
    sql::{Cell, Row, params},
};

/// PostgreSQL refuses an index entry of more than about 2,700 bytes.
const MAX_SUBJECT_CHARS: usize = 500;
/// How long a new signing key may take to reach every process.
const KEY_ARRIVES_WITHIN: Duration = Duration::from_secs(60);

/// A place among the changes to one holder's proposals.
///
/// It is no plain count: it is at least the time of the change, in microseconds. So positions go on
/// rising when retention has erased the latest, or the store was restored from a backup.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(i64);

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

/// What the `subject` column holds for this agent's proposals.
pub(crate) fn subject_of(agent: &Agent) -> String {
    let Some((issuer, subject)) = agent.token() else { return String::new() };
    format!("{subject} {issuer}").chars().take(MAX_SUBJECT_CHARS).collect()
}

#[derive(Debug, Default)]
pub struct OwnPage {
    pub proposals: Vec<Proposal>,
    /// How many were left out for not being what a role signed. Whose they are is not known.
    pub untrusted: usize,
    pub next: Option<ProposalId>,
    /// Every change that the page does not show lies beyond this.
    pub position: Position,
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
    /// Its signed intent is another holder's.
    Nothing,
}

impl View<'_> {
    /// The newest first. It reads at most `limit` index entries for each state, however long the history is.
    pub fn own_page(
        &mut self,
        agent: &Agent,
        state: Option<State>,
        before: Option<ProposalId>,
        limit: u32,
    ) -> Result<OwnPage> {
        let states = State::ALL.into_iter().filter(|each| state.is_none_or(|state| state == *each));
        // Only `proposals_by_holder` has this order. Asked for equal columns in the order of ids,
        // PostgreSQL may walk the whole table by its key instead.
        let walks = states.map(|state| {
            format!(
                "SELECT id FROM (SELECT subject, state, id FROM proposals
                   WHERE agent = ?1 AND (subject, state, id) < (?2, '{state}', ?3)
                   ORDER BY subject DESC, state DESC, id DESC LIMIT ?4) AS walk
                 WHERE subject = ?2 AND state = '{state}'"
            )
        });
        let sql = walks.collect::<Vec<_>>().join(" UNION ALL ") + " ORDER BY id DESC LIMIT ?4";
        // Ids are hexadecimal, so all sort before `g`.
        let before = before.map_or(Cell::from("g"), Cell::from);
        let one_more = limit.saturating_add(1);
        let mut ids: Vec<ProposalId> = self.rows(
            &sql,
            params![&*agent.name, subject_of(agent), before, one_more],
            Row::parsed,
        )?;
        let has_more = ids.len() > limit as usize;
        ids.truncate(limit as usize);
        let mut page = OwnPage {
            next: ids.last().copied().filter(|_| has_more),
            position: self.latest_position(agent)?,
            ..OwnPage::default()
        };
        for id in ids {
            match self.load_own(agent, id) {
                Ok(found) => page
                    .proposals
                    .extend(found.filter(|it| state.is_none_or(|state| state == it.state()))),
                Err(StoreError::Untrusted { .. }) => page.untrusted += 1,
                Err(error) => return Err(error),
            }
        }
        Ok(page)
    }

    pub fn latest_position(&mut self, agent: &Agent) -> Result<Position> {
        let sql = "SELECT changed FROM proposals WHERE agent = ?1 AND subject = ?2 ORDER BY changed DESC LIMIT 1";
        let latest = self.row(sql, params![&*agent.name, subject_of(agent)], Row::number)?;
        Ok(latest.map(Position).unwrap_or_default())
    }

    /// Whether the holder's next change will lie beyond `position`.
    pub fn has_reached(&mut self, agent: &Agent, position: Position) -> Result<bool> {
        Ok(position < Position::first_at(self.now) || position <= self.latest_position(agent)?)
    }

    /// The proposals whose last change lies beyond `after`, as they now stand, in the order of those changes.
    pub fn changes_after(
        &mut self,
        agent: &Agent,
        after: Position,
        limit: u32,
    ) -> Result<Vec<Change>> {
        let sql =
            "SELECT changed, id FROM proposals WHERE agent = ?1 AND subject = ?2 AND changed > ?3
                   ORDER BY changed LIMIT ?4";
        let rows =
            self.rows(sql, params![&*agent.name, subject_of(agent), after, limit], |row| {
                Ok((Position(row.number()?), row.text()?))
            })?;
        let (mut changes, recent) = (Vec::new(), Position::first_at(self.now - KEY_ARRIVES_WITHIN));
        for (position, id) in rows {
            let found = match id.parse().map(|id| self.load_own(agent, id)) {
                Ok(Ok(Some(proposal))) => Found::Own(Box::new(proposal)),
                Ok(Ok(None)) => Found::Nothing,
                // During a rotation this process gets the key in a moment. To go on would skip the change.
                Ok(Err(error)) if error.is_for_other_processes() && position > recent => break,
                Ok(Err(StoreError::Untrusted { .. })) | Err(_) => Found::Untrusted,
                Ok(Err(error)) => return Err(error),
            };
            changes.push(Change { position, found });
        }
        Ok(changes)
    }

    fn load_own(&mut self, agent: &Agent, id: ProposalId) -> Result<Option<Proposal>> {
        Ok(self.load(id)?.filter(|found| found.intent().agent.is_same_holder(agent)))
    }
}
