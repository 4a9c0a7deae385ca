//! What keeps a flood of halts small, without refusing one (P9).
//!
//! An agent runs only so many halts at once, and the rest wait here. Of equal halts only one waits,
//! and later ones share it: its write has not left, so it leaves after each of them was asked for.

use std::collections::{HashMap, HashSet};

use writgate_core::{
    names::ProposalId,
    proposal::{Kind, Proposal, Stage},
};

use crate::{
    Appointment, Queue, Result, Tx, View,
    sql::{Row, params},
};

/// More than one, since repeating a halt is the remedy for one that hangs or was lost.
const EQUAL_AT_ONCE: usize = 8;

/// An agent's halts of one action that have begun.
#[derive(Default)]
struct Begun {
    all: usize,
    /// Those that are not just being read back. In the agenda, they have a fingerprint.
    on_their_way: usize,
}

impl Begun {
    /// A read-back holds up no halt until there are so many that they would crowd one out.
    fn leaves_room(&self, max: usize, equal: usize) -> bool {
        self.on_their_way < max && equal < EQUAL_AT_ONCE && self.all < max.saturating_mul(4)
    }
}

impl View<'_> {
    /// Whether the proposal is a halt whose agent runs `max` of that action, or enough equal ones.
    pub fn is_surplus_halt(&mut self, proposal: &Proposal, max: usize) -> Result<bool> {
        if proposal.record().kind != Kind::Halt {
            return Ok(false);
        }
        let sql = "SELECT count(*), count(fingerprint), count(CASE WHEN fingerprint = ?3 THEN 1 END) FROM agenda
                   WHERE agent = ?1 AND queue = 'running' AND kind = 'halt' AND action = ?2";
        let (intent, fingerprint) = (proposal.intent(), proposal.record().fingerprint.short());
        let values = params![&*intent.agent.name, &*intent.action, fingerprint];
        let running = self.row(sql, values, |row| {
            Ok((Begun { all: row.number()?, on_their_way: row.number()? }, row.number()?))
        })?;
        Ok(running.is_some_and(|(begun, equal)| !begun.leaves_room(max, equal)))
    }

    /// The same for all halts that wait in `queue`, which is `Inspecting` or `Approved`, if those
    /// before them were begun.
    fn surplus_halts(&mut self, queue: Queue, max: usize) -> Result<HashSet<ProposalId>> {
        let begun = if queue == Queue::Approved { Queue::Running } else { queue };
        let sql = "SELECT proposal_id, agent, action, fingerprint FROM agenda
                   WHERE queue IN (?1, ?2) AND kind = 'halt' ORDER BY node IS NULL, proposal_id";
        let halts = self.rows(sql, params![queue.as_str(), begun.as_str()], |row| {
            Ok((row.parsed::<ProposalId>()?, (row.text()?, row.text()?), row.optional_text()?))
        })?;
        let (mut of_action, mut equal) = (HashMap::new(), HashMap::new());
        let mut surplus = HashSet::new();
        for (id, lane, fingerprint) in halts {
            let begun: &mut Begun = of_action.entry(lane).or_default();
            let Some(fingerprint) = fingerprint else {
                begun.all += 1;
                continue;
            };
            let same = equal.entry(fingerprint).or_insert(0);
            if begun.leaves_room(max, *same) {
                begun.all += 1;
                begun.on_their_way += 1;
                *same += 1;
            } else {
                surplus.insert(id);
            }
        }
        Ok(surplus)
    }

    /// Those of the appointments in `queue` that are no surplus halts.
    pub fn without_surplus_halts(
        &mut self,
        queue: Queue,
        max: usize,
        mut appointments: Vec<Appointment>,
    ) -> Result<Vec<Appointment>> {
        if !appointments.is_empty() {
            let surplus = self.surplus_halts(queue, max)?;
            appointments.retain(|each| !surplus.contains(&each.id));
        }
        Ok(appointments)
    }

    /// An equal halt whose grant is not spent, where enough of them are under way already.
    pub fn halt_to_share(&mut self, new: &Proposal) -> Result<Option<Proposal>> {
        let fingerprint = new.record().fingerprint;
        let sql = "SELECT proposal_id FROM agenda
                   WHERE fingerprint = ?1 AND kind = 'halt'
                   ORDER BY queue = 'running', proposal_id DESC LIMIT ?2";
        let values = params![fingerprint.short(), EQUAL_AT_ONCE as u32];
        let equal: Vec<ProposalId> = self.rows(sql, values, Row::parsed)?;
        let (Some(&id), EQUAL_AT_ONCE) = (equal.first(), equal.len()) else { return Ok(None) };
        let now = self.now;
        Ok(self.load(id)?.filter(|found| {
            let (its, ours) = (found.intent(), new.intent());
            let (Stage::Inspecting { deadline }
            | Stage::Inspected { deadline, .. }
            | Stage::Pending { deadline }
            | Stage::Approved { deadline }) = found.stage()
            else {
                return false;
            };
            // One that is about to expire would take the new halt with it.
            deadline.since(now) >= now.since(found.updated_at())
                && found.record().request.target == new.record().request.target
                && (&its.agent, &its.action, &its.binding, &its.params)
                    == (&ours.agent, &ours.action, &ours.binding, &ours.params)
        }))
    }
}

impl Tx<'_> {
    /// For a stored halt that has moved on, which may have made room for one that waits.
    pub(crate) fn note_halt_moved(&mut self, halt: &Proposal) -> Result<()> {
        self.news.work_for_executor |= !matches!(halt.stage(), Stage::Running { .. });
        if matches!(halt.stage(), Stage::Unconfirmed(_)) {
            self.note_halt_sent(halt.id())
        } else {
            Ok(())
        }
    }

    /// For a halt of which only the read-back is left.
    pub fn note_halt_sent(&mut self, id: ProposalId) -> Result<()> {
        self.news.work_for_executor = true;
        self.execute("UPDATE agenda SET fingerprint = NULL WHERE proposal_id = ?1", params![id])
    }
}
