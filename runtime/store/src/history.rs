//! Finds proposals for people, a page at a time.

use std::collections::BTreeSet;

use writgate_core::{
    names::ProposalId,
    proposal::{Proposal, State},
    time::Timestamp,
};

use crate::{
    Result, StoreError, View,
    sql::{Cell, Row, params},
};

/// How many proposals one page looks through, so that a search that finds little still answers quickly.
const MAX_SCANNED: u32 = 20_000;
const MAX_WORDS_CHARS: usize = 400;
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

/// What a search looks through.
pub(crate) fn words_of(proposal: &Proposal) -> String {
    let request = &proposal.record().request;
    let plan =
        proposal.intent().plan.iter().flat_map(|plan| plan.targets.iter().chain([&plan.summary]));
    let parts = request.actor.iter().chain(&request.session).chain(plan).chain([&request.reason]);
    // PostgreSQL's text cannot hold NUL.
    let characters = parts.flat_map(|part| part.chars().chain(['\n'])).filter(|c| *c != '\0');
    searchable(characters.take(MAX_WORDS_CHARS))
}

/// Without commas, so that `1500` finds `$1,500.00`.
fn searchable(text: impl Iterator<Item = char>) -> String {
    text.filter(|character| *character != ',').flat_map(char::to_lowercase).collect()
}

#[derive(Clone, Debug)]
pub struct Filter {
    pub audience: Audience,
    pub state: Option<State>,
    pub agent: Option<String>,
    pub action: Option<String>,
    /// Words that must all stand in the summary, targets, actor, session or reason, in any case.
    pub search: Option<String>,
    pub oldest_first: bool,
    /// The `next` of the page before.
    pub after: Option<ProposalId>,
    pub limit: usize,
}

impl Filter {
    /// The newest that the audience may see.
    pub fn of(audience: Audience, limit: usize) -> Self {
        let (state, agent, action, search, after) = Default::default();
        Self { audience, state, agent, action, search, oldest_first: false, after, limit }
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

impl View<'_> {
    pub fn list(&mut self, filter: &Filter) -> Result<Page> {
        let search = searchable(filter.search.as_deref().unwrap_or_default().chars());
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
                if !candidate.fits(filter, &search) {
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
                   AND queue IN ('inspecting', 'inspected', 'pending', 'approved')";
        let (agent, action) = (&*proposal.intent().agent.name, &*proposal.intent().action);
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
        let (beyond, order, start) =
            if filter.oldest_first { (">", "", "0") } else { ("<", "DESC", "g") };
        let sql = format!(
            "SELECT id, state, agent, action, audience, words FROM proposals
             WHERE {condition} AND id {beyond} ?1 ORDER BY id {order} LIMIT ?2"
        );
        let from = after.map_or(Cell::from(start), Cell::from);
        self.rows(&sql, &[from, limit.into(), value.replace('\0', " ").into()], Candidate::read)
    }
}

struct Candidate {
    id: ProposalId,
    state: String,
    agent: String,
    action: String,
    audience: String,
    words: String,
}

impl Candidate {
    fn read(row: &mut Row) -> Result<Self> {
        let (id, state, agent, action) = (row.parsed()?, row.text()?, row.text()?, row.text()?);
        Ok(Self { id, state, agent, action, audience: row.text()?, words: row.text()? })
    }

    fn fits(&self, filter: &Filter, search: &str) -> bool {
        filter.state.is_none_or(|state| state.as_str() == self.state)
            && filter.agent.as_ref().is_none_or(|agent| *agent == self.agent)
            && filter.action.as_ref().is_none_or(|action| *action == self.action)
            && filter.audience.admits(&self.audience)
            && search.split_whitespace().all(|word| self.words.contains(word))
    }
}
