//! A page of an agent's own proposals.
//!
//! The columns only say where to look: whose a proposal is, its signed intent decides (P7).

use writgate_core::{
    identity::Agent,
    names::ProposalId,
    proposal::{Proposal, State},
};

use crate::{
    Position, Result, StoreError, View,
    changes::subject_of,
    sql::{Cell, Row, params},
};

#[derive(Debug, Default)]
pub struct OwnPage {
    pub proposals: Vec<Proposal>,
    /// How many were left out for not being what a role signed. Whose they are is not known.
    pub untrusted: usize,
    pub next: Option<ProposalId>,
    /// Every change that the page does not show lies beyond this.
    pub position: Position,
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

    pub(crate) fn load_own(&mut self, agent: &Agent, id: ProposalId) -> Result<Option<Proposal>> {
        Ok(self.load(id)?.filter(|found| found.intent().agent.is_same_holder(agent)))
    }
}
