//! How a write is reversed: by a new proposal, which people must approve.
//!
//! Invariant: an undo is a proposal of an action that the operator has set up, with params inside that
//! action's bounds. So it can do nothing that an agent could not propose.

use std::collections::BTreeMap;

pub use crate::reversal::{Reversal, Undo, Undoing};
use crate::{
    code::Code,
    identity::Person,
    names::ProposalId,
    observation::Expectation,
    outcome::{fact, sentence, snake_case},
    proposal::{Kind, Proposal, State},
    ruling::Escalation,
    value::{Failure, Fields},
};

/// The rule under which people are asked about every undo. No policy rule can have this id.
pub const RULE: &str = "undo:asked";

/// For each write that is wholly undone, the last proposal of its undo.
pub type Undone = BTreeMap<ProposalId, ProposalId>;

pub fn impossible(why: impl AsRef<str>) -> Failure {
    Failure::new(Code::CannotUndo, sentence(why.as_ref()))
}

impl Undo {
    pub fn needs_receipt(&self) -> bool {
        matches!(self, Self::By(all) if all.iter().any(|each| each.id_param.is_some()))
    }
}

impl Proposal {
    /// What would reverse it once it is executed, or why nothing will.
    pub fn reversals(&self) -> Result<&[Reversal], Failure> {
        match (self.intent().plan.as_ref().and_then(|plan| plan.undo.as_ref()), self.record().kind)
        {
            (_, Kind::Read) => Err(impossible("It only reads")),
            (Some(Undo::By(reversals)), _) => Ok(reversals),
            (Some(Undo::RuledOut(why)), _) => Err(impossible(why)),
            (None, _) => Err(impossible("Its handler knows no way to reverse it")),
        }
    }

    /// The write that it has reversed, if it is an undo and executed.
    pub fn has_undone(&self) -> Option<ProposalId> {
        Some(self.intent().undoes.as_ref().filter(|_| self.state() == State::Executed)?.proposal)
    }

    /// Only what a read has shown can be known to be still there.
    pub fn check_is_executed(&self) -> Result<(), Failure> {
        match self.state() {
            State::Executed => Ok(()),
            other => {
                Err(impossible(format!("Only an executed write can be undone, and it is {other}")))
            }
        }
    }
}

impl Reversal {
    /// With the id of what the write created.
    pub fn params_after(&self, first: &Proposal) -> Result<Fields, Failure> {
        let mut params = self.params.clone();
        if let Some(name) = &self.id_param {
            let id = first.receipt().and_then(|receipt| receipt.id.clone());
            let id = id.ok_or_else(|| impossible("The target gave no id for what it created"))?;
            params.insert(snake_case(name), id.into());
        }
        Ok(params)
    }
}

impl Undoing {
    /// `facts` are the names of the facts of the action that reverses `first`.
    pub fn of(
        first: &Proposal,
        reversal: &Reversal,
        facts: &[String],
        person: Option<&Person>,
    ) -> Result<Self, Failure> {
        let planned = first.intent().plan.iter().flat_map(|plan| &plan.expect);
        let expected = planned.filter(|_| reversal.unchanged.is_empty()).chain(&reversal.unchanged);
        let unchanged = expected.filter(|each| facts.contains(&snake_case(&each.name)));
        let unchanged = Vec::from_iter(unchanged.cloned());
        if unchanged.is_empty() {
            return Err(impossible("No read could tell whether its target has changed since"));
        }
        let asked = |group, quorum| Escalation {
            quorum,
            ..Escalation::of_one(RULE, "It undoes an earlier write", group)
        };
        let mut escalations: Vec<Escalation> = Vec::new();
        for earlier in &first.record().escalations {
            match escalations.iter_mut().find(|each| each.group == earlier.group) {
                Some(same) => same.quorum = same.quorum.max(earlier.quorum),
                None => escalations.push(asked(earlier.group.clone(), earlier.quorum)),
            }
        }
        if escalations.is_empty() {
            escalations.push(asked(None, 1));
        }
        let person = person.map(|person| person.name.clone());
        Ok(Self { proposal: first.id(), person, unchanged, escalations })
    }

    pub(crate) fn escalations(&self) -> &[Escalation] {
        &self.escalations
    }

    /// Holds the undo's facts against what the first write left.
    pub(crate) fn check_unchanged(&self, facts: Option<&Fields>) -> Result<(), Failure> {
        let differences =
            self.unchanged.iter().filter_map(|Expectation { name, check }| {
                match facts.and_then(|facts| fact(facts, &snake_case(name))) {
                    Some(value) if check.holds_for(&value) => None,
                    Some(value) => Some(format!("`{name}` is {value}, not {check}")),
                    None => Some(format!("`{name}` cannot be compared")),
                }
            });
        let differences = Vec::from_iter(differences).join("; ");
        if differences.is_empty() {
            return Ok(());
        }
        let message = format!(
            "The target has changed since the proposal {}, so undoing that could destroy later \
             work: {differences}.",
            self.proposal
        );
        Err(Failure::new(Code::ChangedSince, message))
    }
}
