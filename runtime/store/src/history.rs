//! Finds proposals for people, a page at a time.

mod search;

use std::collections::{BTreeMap, BTreeSet};

use writgate_core::{
    names::{BatchId, ProposalId},
    proposal::{Proposal, State},
    time::Timestamp,
};

use self::search::Search;
pub(crate) use self::search::{found_ids, words_of};
use crate::{
    Lock, Result, StoreError, View,
    sql::{Cell, Row, params},
};

/// How many proposals one page looks through, so that a search that finds little still answers quickly.
const MAX_SCANNED: u32 = 20_000;
const MAX_AGENTS_LISTED: usize = 500;
/// What lists call an `unconfirmed` write of which a person has said what they found.
pub const RESOLVED: &str = "resolved";
const UNESCALATED: &str = "";
const ANYONE: &str = "*";

/// Which proposals a person may see.
#[derive(Clone, Debug)]
pub enum Audience {
    Everything,
    Groups {
        /// What was escalated to these groups, or to anyone.
        groups: BTreeSet<String>,
        /// Also what no person had to decide.
        unescalated: bool,
    },
    /// Only what was escalated to one of these groups by name.
    Named(BTreeSet<String>),
}

impl Audience {
    pub fn includes(&self, proposal: &Proposal) -> bool {
        self.admits(&audience_of(proposal))
    }

    pub(crate) fn admits(&self, audience: &str) -> bool {
        let named = audience.strip_suffix(ANYONE);
        let names_one_of = |groups: &BTreeSet<String>| {
            named.unwrap_or(audience).lines().any(|group| groups.contains(group))
        };
        match self {
            Self::Everything => true,
            Self::Groups { unescalated, .. } if audience == UNESCALATED => *unescalated,
            Self::Groups { groups, .. } => named.is_some() || names_one_of(groups),
            Self::Named(groups) => names_one_of(groups),
        }
    }
}

/// Who may decide the proposal, as the `audience` column holds it: a line for each group, and then
/// [`ANYONE`] where a rule names none.
pub(crate) fn audience_of(proposal: &Proposal) -> String {
    let groups = || proposal.record().escalations.iter().map(|each| each.group.as_deref());
    let anyone = groups().any(|group| group.is_none()).then_some(ANYONE);
    groups().flatten().flat_map(|group| [group, "\n"]).chain(anyone).collect()
}

#[derive(Clone, Debug)]
pub struct Filter {
    pub audience: Audience,
    pub state: Option<State>,
    pub agent: Option<String>,
    pub action: Option<String>,
    /// Whether a person has said what they found.
    pub is_resolved: Option<bool>,
    /// Words that must all stand in the summary, targets, actor, session or reason, in any case.
    pub search: Option<String>,
    /// It was proposed then or later.
    pub since: Option<Timestamp>,
    /// It was proposed before then.
    pub until: Option<Timestamp>,
    /// Leaves out the steps of a batch after the first that fits.
    pub one_for_each_batch: bool,
    pub oldest_first: bool,
    /// The `next` of the page before.
    pub after: Option<ProposalId>,
    pub limit: usize,
}

impl Filter {
    /// The newest that the audience may see.
    pub fn of(audience: Audience, limit: usize) -> Self {
        let (state, agent, action, search, after) = Default::default();
        let (is_resolved, since, until, one_for_each_batch, oldest_first) = Default::default();
        Self {
            audience,
            state,
            agent,
            action,
            is_resolved,
            search,
            since,
            until,
            one_for_each_batch,
            oldest_first,
            after,
            limit,
        }
    }
}

#[derive(Debug, Default)]
pub struct Page {
    pub proposals: Vec<Proposal>,
    /// Those that matched but are not what a role signed, and so are not shown.
    pub untrusted: Vec<ProposalId>,
    /// Where to go on. A page can be short, even empty, and still have one.
    pub next: Option<ProposalId>,
}

/// How many proposals fit a filter, by their state or [`RESOLVED`]. Nothing of it is authenticated.
#[derive(Debug, Default)]
pub struct Counts {
    pub by_state: BTreeMap<String, u32>,
    /// Only the newest were looked through.
    pub is_partial: bool,
}

impl View<'_> {
    pub fn count(&mut self, filter: &Filter) -> Result<Counts> {
        let search = Search::of(filter.search.as_deref().unwrap_or_default());
        let candidates = self.candidates(filter, None, MAX_SCANNED)?;
        let mut counts =
            Counts { is_partial: candidates.len() == MAX_SCANNED as usize, ..Counts::default() };
        for candidate in candidates.into_iter().filter(|it| it.fits(filter, &search)) {
            let state = if candidate.is_resolved { RESOLVED.into() } else { candidate.state };
            *counts.by_state.entry(state).or_default() += 1;
        }
        Ok(counts)
    }

    /// Every agent that has a proposal, also one that the config no longer has.
    pub fn agents(&mut self) -> Result<Vec<String>> {
        let (sql, mut all) =
            ("SELECT min(agent) FROM proposals WHERE agent > ?1", Vec::<String>::new());
        while all.len() < MAX_AGENTS_LISTED {
            let last = all.last().cloned().unwrap_or_default();
            let Some(next) = self.row(sql, params![&last], Row::optional_text)?.flatten() else {
                break;
            };
            all.push(next);
        }
        Ok(all)
    }

    pub fn list(&mut self, filter: &Filter) -> Result<Page> {
        let search = Search::of(filter.search.as_deref().unwrap_or_default());
        // The page before may have ended with a step.
        let mut listed_batch = filter.after.map(BatchId::new);
        let (mut page, mut scanned) = (Page { next: filter.after, ..Page::default() }, 0);
        let mut batch =
            u32::try_from(filter.limit).unwrap_or(MAX_SCANNED).clamp(1, MAX_SCANNED) + 1;
        while scanned < MAX_SCANNED {
            let candidates = self.candidates(filter, page.next, batch)?;
            for candidate in &candidates {
                if page.proposals.len() + page.untrusted.len() >= filter.limit {
                    return Ok(page);
                }
                page.next = Some(candidate.id);
                if !candidate.fits(filter, &search)
                    || filter.one_for_each_batch
                        && listed_batch.replace(BatchId::new(candidate.id))
                            == Some(BatchId::new(candidate.id))
                {
                    continue;
                }
                match self.load(candidate.id) {
                    Ok(found) => {
                        page.proposals.extend(found.filter(|found| filter.audience.includes(found)))
                    }
                    Err(StoreError::Untrusted { id, .. }) => page.untrusted.push(id),
                    Err(error) => return Err(error),
                }
            }
            if candidates.len() < batch as usize {
                return Ok(Page { next: None, ..page });
            }
            scanned += batch;
            batch = (batch * 4).min(MAX_SCANNED / 4);
        }
        Ok(page)
    }

    pub fn waiting_like(
        &mut self,
        proposal: &Proposal,
        since: Timestamp,
    ) -> Result<Vec<ProposalId>> {
        let sql =
            "SELECT proposal_id FROM agenda WHERE agent = ?1 AND action = ?2 AND proposal_id >= ?3
                   AND queue IN ('inspecting', 'inspected', 'pending', 'batched', 'approved')";
        let (agent, action) = (&*proposal.intent().agent.name, &*proposal.intent().action);
        // So that a repeat which is being admitted is either listed, or finds the first.
        self.lock(|| [Lock::Agent(agent.into())])?;
        self.rows(sql, params![agent, action, ProposalId::first_at(since)], Row::parsed)
    }

    /// Walks one index. The other conditions are tested afterwards, which is what bounds the work.
    fn candidates(
        &mut self,
        filter: &Filter,
        after: Option<ProposalId>,
        limit: u32,
    ) -> Result<Vec<Candidate>> {
        let (condition, value) = match (filter.state, &filter.agent, &filter.action) {
            // Nearly everything is executed, so that index narrows least.
            (Some(state), ..) if state != State::Executed => ("state = ?3", state.as_str()),
            (_, Some(agent), _) => ("agent = ?3", agent.as_str()),
            (.., Some(action)) => ("action = ?3", action.as_str()),
            _ => ("?3 = ''", ""),
        };
        let id_at = |time: Option<Timestamp>| time.map(ProposalId::first_at);
        let (mut low, mut high) = (id_at(filter.since), id_at(filter.until));
        match filter.oldest_first {
            true => low = low.max(after),
            false => high = [high, after].into_iter().flatten().min(),
        }
        let order = if filter.oldest_first { "" } else { "DESC" };
        let sql = format!(
            "SELECT id, state, agent, action, audience, words,
                 CASE WHEN state = 'unconfirmed' AND status LIKE '%\"follow_up\":{{\"resolved\":%' THEN 1 ELSE 0 END
             FROM proposals WHERE {condition} AND id > ?1 AND id < ?4 ORDER BY id {order} LIMIT ?2"
        );
        let (low, high) = (low.map_or("0".into(), Cell::from), high.map_or("g".into(), Cell::from));
        self.rows(
            &sql,
            &[low, limit.into(), value.replace('\0', " ").into(), high],
            Candidate::read,
        )
    }
}

struct Candidate {
    id: ProposalId,
    state: String,
    agent: String,
    action: String,
    audience: String,
    words: String,
    is_resolved: bool,
}

impl Candidate {
    fn read(row: &mut Row) -> Result<Self> {
        let (id, state, agent, action) = (row.parsed()?, row.text()?, row.text()?, row.text()?);
        let (audience, words, is_resolved) = (row.text()?, row.text()?, row.number::<u32>()? == 1);
        Ok(Self { id, state, agent, action, audience, words, is_resolved })
    }

    fn fits(&self, filter: &Filter, search: &Search) -> bool {
        filter.state.is_none_or(|state| state.as_str() == self.state)
            && filter.agent.as_ref().is_none_or(|agent| *agent == self.agent)
            && filter.action.as_ref().is_none_or(|action| *action == self.action)
            && filter.audience.admits(&self.audience)
            && filter.is_resolved.is_none_or(|wanted| wanted == self.is_resolved)
            && search.finds(&self.words, [&self.agent, &self.action])
    }
}
