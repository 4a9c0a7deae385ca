//! Daily counts for the status page, taken from the audit log after the fact.
//!
//! Saving a proposal does no work for them. They are not signed, and nothing is decided on them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use writgate_core::{
    audit::{AuditId, Event},
    code::Code,
    digest::Digest,
    names::ProposalId,
    proposal::Proposal,
    time::Timestamp,
};

use crate::{
    Audience, Lock, Result, Tx, View,
    sql::{Row, params},
};

/// How many days are kept, today included.
pub const FIGURE_DAYS: u32 = 30;
const DAY_MILLIS: i64 = 86_400_000;
/// The most audit entries that one count reads.
const MAX_COUNTED: u64 = 4096;
/// An agent can make up any number of names, so each day keeps at most this many of them.
const UNKNOWN_NAMES_KEPT: u8 = 64;

/// A day in UTC, counted from 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Day(u32);

impl Day {
    fn of(time: Timestamp) -> Self {
        Self((time.millis() / DAY_MILLIS).try_into().unwrap_or(0))
    }

    fn oldest_kept(now: Timestamp) -> Self {
        Self(Self::of(now).0.saturating_sub(FIGURE_DAYS - 1))
    }

    /// The days that are kept, oldest first.
    pub fn all_kept(now: Timestamp) -> impl Iterator<Item = Self> {
        (Self::oldest_kept(now).0..=Self::of(now).0).map(Self)
    }

    pub fn start(self) -> Timestamp {
        Timestamp::from_millis(i64::from(self.0) * DAY_MILLIS)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Figure {
    Proposed {
        action: String,
    },
    /// Once for a proposal, on the day that it was proposed.
    Escalated {
        action: String,
    },
    Approved {
        rule: String,
    },
    Denied {
        rule: String,
    },
    /// Nobody decided it in time.
    Expired {
        rule: String,
    },
    /// People decided it, or it expired. Beside `WaitedSeconds`, this gives the mean.
    Waited,
    WaitedSeconds,
    UnknownAction {
        agent: String,
        slot: u8,
    },
    GuardRefused {
        guard: String,
        code: String,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub total: u64,
    /// The last entry that was counted.
    pub latest: AuditId,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.total = self.total.saturating_add(other.total);
        self.latest = self.latest.max(other.latest);
    }
}

/// What a stretch of the audit log adds up to.
#[derive(Debug, Default)]
pub struct Count {
    pub tallies: BTreeMap<(Day, Figure), Tally>,
    /// The log goes on beyond the stretch.
    pub is_behind: bool,
    after: AuditId,
    through: AuditId,
}

impl Count {
    /// How many entries the stretch has.
    pub fn entries(&self) -> u64 {
        self.through - self.after
    }

    fn add(&mut self, at: Timestamp, figure: Figure, latest: AuditId) {
        self.add_many(at, figure, Tally { total: 1, latest });
    }

    fn add_many(&mut self, at: Timestamp, figure: Figure, tally: Tally) {
        self.tallies.entry((Day::of(at), figure)).or_default().add(tally);
    }
}

/// The part of an entry that is counted.
#[derive(Deserialize)]
struct Counted {
    at: Timestamp,
    event: Event,
    proposal_id: Option<ProposalId>,
    agent: Option<String>,
    action: Option<String>,
    code: Option<Code>,
    person: Option<String>,
    #[serde(default)]
    approvers: Vec<String>,
}

impl View<'_> {
    /// The stored figures of the days that are kept, and what the log has added since.
    pub fn figures(&mut self) -> Result<Count> {
        let (mut count, oldest) = (self.count_new_entries()?, Day::oldest_kept(self.now));
        let sql = "SELECT day, figure, total, latest FROM figures WHERE day >= ?1";
        let stored = self.rows(sql, params![oldest.0], |row| {
            let key = (Day(row.number()?), serde_json::from_str(&row.text()?)?);
            Ok((key, Tally { total: row.number()?, latest: row.number()? }))
        })?;
        stored
            .into_iter()
            .for_each(|(key, tally)| count.tallies.entry(key).or_default().add(tally));
        count.tallies.retain(|(day, _), _| *day >= oldest);
        Ok(count)
    }

    /// Counts the next stretch that the stored figures do not have.
    pub fn count_new_entries(&mut self) -> Result<Count> {
        let after = self.counted_through()?;
        let last = self.audit_end()?.id.max(after);
        let through = last.min(after + MAX_COUNTED);
        let mut count = Count { after, through, is_behind: through < last, ..Count::default() };
        use Event::*;
        let (events, mut from) =
            ([Proposed, Escalated, Granted, Denied, Unconfirmed, Refused], after);
        while from < through {
            let (page, wanted) = (self.audit_page(&events, from, through)?, from + 1..=through);
            from = page.last().map_or(through, |last| last.end().id);
            for stored in page.into_iter().map(|row| row.unpack()) {
                for (id, text) in stored.unverified(&events).filter(|(id, _)| wanted.contains(id)) {
                    // One that cannot be read is for `audit verify` to report.
                    if let Ok(entry) = serde_json::from_str(text) {
                        self.count_entry(id, entry, &mut count)?;
                    }
                }
            }
        }
        Ok(count)
    }

    fn counted_through(&mut self) -> Result<AuditId> {
        Ok(self.row("SELECT audit_id FROM figures_through", &[], Row::number)?.unwrap_or(0))
    }

    fn count_entry(&mut self, id: AuditId, entry: Counted, count: &mut Count) -> Result<()> {
        let Counted { at, event, proposal_id, agent, action, code, person, approvers } = entry;
        let action = action.unwrap_or_default();
        match event {
            Event::Proposed => count.add(at, Figure::Proposed { action }, id),
            Event::Escalated => {
                if let Some(proposal_id) = proposal_id
                    && let Some(proposal) = self.load_if_trusted(proposal_id)?
                    && !self.was_escalated_before(&proposal, id)?
                {
                    count.add(proposal.record().created_at, Figure::Escalated { action }, id);
                }
            }
            Event::Granted if !approvers.is_empty() => {
                self.count_wait(count, proposal_id, (at, id), |rule| Figure::Approved { rule })?;
            }
            Event::Denied if person.is_some() => {
                self.count_wait(count, proposal_id, (at, id), |rule| Figure::Denied { rule })?;
            }
            Event::Denied if code == Some(Code::Expired) => {
                self.count_wait(count, proposal_id, (at, id), |rule| Figure::Expired { rule })?;
            }
            Event::Denied | Event::Unconfirmed
                if let Some(code) = &code
                    && (code.is_guard_refusal() || *code == Code::PartlySent) =>
            {
                let record = self.audit_record(id)?;
                if let Some(guard) = record.as_ref().and_then(|it| guard_named_in(it.message()?)) {
                    count.add(
                        at,
                        Figure::GuardRefused { guard: guard.into(), code: code.to_string() },
                        id,
                    );
                }
            }
            Event::Refused if code == Some(Code::UnknownAction) => {
                let slot = Digest::of(action).as_bytes()[0] % UNKNOWN_NAMES_KEPT;
                count.add(at, Figure::UnknownAction { agent: agent.unwrap_or_default(), slot }, id);
            }
            _ => {}
        }
        Ok(())
    }

    /// For the entry that ends a proposal's wait for people.
    fn count_wait(
        &mut self,
        count: &mut Count,
        proposal: Option<ProposalId>,
        (at, latest): (Timestamp, AuditId),
        of_rule: fn(String) -> Figure,
    ) -> Result<()> {
        // People decide a batch once.
        let is_first = |it: &Proposal| it.intent().batch.is_none_or(|place| place.index == 0);
        let Some(id) = proposal else { return Ok(()) };
        let Some(proposal) = self.load_if_trusted(id)?.filter(is_first) else { return Ok(()) };
        let rules = proposal.record().escalations.iter().map(|each| each.rule.clone());
        BTreeSet::from_iter(rules)
            .into_iter()
            .for_each(|rule| count.add(at, of_rule(rule), latest));
        let total = at.since(proposal.record().created_at).as_secs();
        count.add(at, Figure::Waited, latest);
        count.add_many(at, Figure::WaitedSeconds, Tally { total, latest });
        Ok(())
    }

    fn was_escalated_before(&mut self, proposal: &Proposal, id: AuditId) -> Result<bool> {
        let mut earlier = self.timeline(proposal)?.into_iter().map(|record| record.link);
        Ok(earlier.any(|link| link.id < id && link.event == Event::Escalated))
    }

    /// When an executor that can write was last heard of.
    pub fn last_heartbeat(&mut self) -> Result<Option<Timestamp>> {
        self.row("SELECT at FROM heartbeats WHERE kind = 'writing'", &[], |row| row.time())
    }

    /// How many of the `max` oldest pending proposals each agent has before this audience, and
    /// whether there may be more.
    pub fn pending_by_agent(
        &mut self,
        audience: &Audience,
        max: u32,
    ) -> Result<(BTreeMap<String, u32>, bool)> {
        let sql = "SELECT agent, audience, count(*) FROM (
                       SELECT proposals.agent, audience FROM agenda JOIN proposals ON id = proposal_id
                       WHERE queue = 'pending' ORDER BY proposal_id LIMIT ?1
                   ) AS oldest GROUP BY agent, audience";
        let groups: Vec<(_, _, u32)> =
            self.rows(sql, params![max], |row| Ok((row.text()?, row.text()?, row.number()?)))?;
        let (mut by_agent, mut seen) = (BTreeMap::new(), 0);
        for (agent, deciders, count) in groups {
            seen += count;
            if audience.admits(&deciders) {
                *by_agent.entry(agent).or_default() += count;
            }
        }
        Ok((by_agent, seen >= max))
    }
}

/// Every refusal by a guard says "the guard `NAME`".
fn guard_named_in(message: &str) -> Option<&str> {
    let (_, rest) = message.split_once("he guard `")?;
    Some(rest.split_once('`')?.0)
}

impl Tx<'_> {
    /// Stores what [`View::count_new_entries`] gave, unless another gate was quicker.
    pub fn add_to_figures(&mut self, count: &Count) -> Result<()> {
        self.lock(|| [Lock::Figures])?;
        if self.counted_through()? != count.after {
            return Ok(());
        }
        for ((day, figure), tally) in &count.tallies {
            let sql = "INSERT INTO figures (day, figure, total, latest) VALUES (?1, ?2, ?3, ?4)
                       ON CONFLICT (day, figure) DO UPDATE SET total = figures.total + ?3, latest = ?4";
            let figure = serde_json::to_string(figure)?;
            self.execute(sql, params![day.0, figure, tally.total, tally.latest])?;
        }
        self.execute("DELETE FROM figures WHERE day < ?1", params![Day::oldest_kept(self.now).0])?;
        self.execute("DELETE FROM figures_through", &[])?;
        self.execute("INSERT INTO figures_through (audit_id) VALUES (?1)", params![count.through])
    }
}
