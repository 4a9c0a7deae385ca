//! `[access]`, and the proposals that it lets a person see.

use std::{collections::BTreeSet, time::Duration};

use serde::Deserialize;
use writgate_core::{
    identity::Person,
    names::ProposalId,
    proposal::{Proposal, State},
    time::Period,
};
use writgate_store::{Audience, AuditRecord, Counts, Filter, Page, Result};

use crate::{Gate, Refusal};

/// How many `unconfirmed` proposals are looked through for those that someone may not see.
const MAX_UNCONFIRMED_SCANNED: usize = 400;
/// How many of a proposal's targets, and how many proposals for each, a later write is sought in.
const MAX_SEARCHED: (usize, usize) = (4, 20);

/// The config's `[access]`. A right for which it names no group is everyone's, except a guest's.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Access {
    /// The groups that see every proposal. Once there are any, others see only what they may decide.
    pub auditors: Option<BTreeSet<String>>,
    /// The groups that may resume. Anyone may pause.
    pub operators: Option<BTreeSet<String>>,
    /// How long a login lasts.
    pub session: Option<Period>,
}

fn is_in(groups: Option<&BTreeSet<String>>, person: &Person) -> bool {
    groups.is_some_and(|groups| !groups.is_disjoint(&person.groups))
}

/// For a right that is everyone's until the config names groups for it.
fn holds(right: Option<&BTreeSet<String>>, person: &Person) -> bool {
    is_in(right, person) || right.is_none() && !person.is_guest
}

/// The proposals that the person may decide and, if `unescalated`, those that nobody had to.
pub(crate) fn decided_by(person: &Person, unescalated: bool) -> Audience {
    let groups = person.all_groups();
    if person.is_guest { Audience::Named(groups) } else { Audience::Groups { groups, unescalated } }
}

impl Access {
    pub fn audience(&self, person: &Person) -> Audience {
        if is_in(self.auditors.as_ref(), person) {
            return Audience::Everything;
        }
        decided_by(person, self.auditors.is_none())
    }

    /// Whether they see the figures, which tell of every agent's proposals.
    pub fn oversees(&self, person: &Person) -> bool {
        holds(self.auditors.as_ref(), person) || is_in(self.operators.as_ref(), person)
    }

    /// Whether they are shown the names of the config's agents, actions and connections.
    pub fn knows_names(&self, person: &Person) -> bool {
        !person.is_guest || self.oversees(person)
    }

    pub fn may_resume(&self, person: &Person) -> bool {
        holds(self.operators.as_ref(), person)
    }
}

/// How many proposals of some kind exist that a person may not see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unseen {
    Nothing,
    AtLeast(usize),
    /// They may not know, or there was too much to look through.
    Unknown,
}

/// A write of Writgate's own to a proposal's target, after that proposal had read it.
pub struct LaterWrite {
    pub state: State,
    /// `None` where the person may not see it.
    pub id: Option<ProposalId>,
}

impl Gate {
    pub async fn show(
        &self,
        person: &Person,
        id: ProposalId,
        wait: Duration,
    ) -> Result<Proposal, Refusal> {
        let audience = self.setup.load().access.audience(person);
        let found = self.store.read(move |view| view.load(id)).await?;
        let proposal =
            found.filter(|it| audience.includes(it)).ok_or_else(Refusal::no_such_proposal)?;
        Ok(self.await_change(proposal, wait).await)
    }

    /// The audit entries of a proposal that [`Self::show`] gave. One that is missing or changed is left out.
    pub async fn timeline(&self, proposal: &Proposal) -> Result<Vec<AuditRecord>, Refusal> {
        let proposal = proposal.clone();
        Ok(self.store.scan(move |view| view.timeline(&proposal)).await?)
    }

    /// The entries of its runs that ended after a person's finding, which [`Self::timeline`] lacks.
    pub async fn late_ends(&self, proposal: &Proposal) -> Result<Vec<AuditRecord>, Refusal> {
        // Pages poll while a proposal is open.
        if !proposal.may_have_late_ends() {
            return Ok(Vec::new());
        }
        let proposal = proposal.clone();
        Ok(self.store.scan(move |view| view.late_ends(&proposal)).await?)
    }

    /// Why a finding cannot be right, where a run has ended against it.
    pub async fn contradiction(&self, proposal: &Proposal) -> Result<Option<String>, Refusal> {
        Ok(proposal.contradiction_in(&self.late_ends(proposal).await?))
    }

    /// The unconfirmed writes that nobody has resolved, and that the person may not see.
    pub async fn unseen_unconfirmed(&self, person: &Person) -> Result<Unseen, Refusal> {
        let setup = self.setup();
        let audience = setup.access.audience(person);
        if matches!(audience, Audience::Everything) {
            return Ok(Unseen::Nothing);
        } else if !setup.access.oversees(person) {
            return Ok(Unseen::Unknown);
        }
        let state = Some(State::Unconfirmed);
        let filter = Filter { state, ..Filter::of(Audience::Everything, MAX_UNCONFIRMED_SCANNED) };
        let page = self.store.scan(move |view| view.list(&filter)).await?;
        let unseen = page
            .proposals
            .iter()
            .filter(|each| each.finding().is_none() && !audience.includes(each));
        Ok(match unseen.count() {
            0 if page.next.is_none() && page.untrusted.is_empty() => Unseen::Nothing,
            0 => Unseen::Unknown,
            count => Unseen::AtLeast(count),
        })
    }

    /// The latest write that may have changed what `proposal` had read by the time of the entry
    /// `read`. `None` proves nothing: it looks only so far.
    pub async fn later_write(
        &self,
        person: &Person,
        proposal: &Proposal,
        read: &AuditRecord,
    ) -> Result<Option<LaterWrite>, Refusal> {
        let (audience, proposal) = (self.setup.load().access.audience(person), proposal.clone());
        let (read_id, read_at) = (read.link.id, read.link.at);
        let found = self.store.scan(move |view| {
            if !view.touched_since(&proposal, read_id)? {
                return Ok(None);
            }
            let (intent, targets) = (proposal.intent(), proposal.intent().targets());
            for target in intent.plan.iter().flat_map(|plan| &plan.targets).take(MAX_SEARCHED.0) {
                let search = Some(target.clone());
                let filter = Filter { search, ..Filter::of(Audience::Everything, MAX_SEARCHED.1) };
                let later = view.list(&filter)?.proposals.into_iter().find(|other| {
                    other.id() != proposal.id()
                        && other.spent_at().is_some_and(|at| at > read_at)
                        && !matches!(other.state(), State::Denied | State::Failed)
                        && other.intent().targets().iter().any(|each| targets.contains(each))
                });
                if later.is_some() {
                    return Ok(later);
                }
            }
            Ok(None)
        });
        Ok(found.await?.map(|later| LaterWrite {
            state: later.state(),
            id: audience.includes(&later).then(|| later.id()),
        }))
    }

    pub async fn count_proposals(
        &self,
        person: &Person,
        filter: impl FnOnce(Audience) -> Filter,
    ) -> Result<Counts, Refusal> {
        let filter = filter(self.setup.load().access.audience(person));
        Ok(self.store.scan(move |view| view.count(&filter)).await?)
    }

    /// Those of the config, and those that it no longer has and that have proposals.
    pub async fn agent_names(&self) -> Result<Vec<String>, Refusal> {
        let mut names = self.store.scan(|view| view.agents()).await?;
        names.extend(self.setup().identities.agents.members().map(|agent| agent.name.to_string()));
        Ok(names)
    }

    /// `filter` is given what the person may see, and narrows it.
    pub async fn list(
        &self,
        person: &Person,
        filter: impl FnOnce(Audience) -> Filter,
    ) -> Result<Page, Refusal> {
        let filter = filter(self.setup.load().access.audience(person));
        Ok(self.store.scan(move |view| view.list(&filter)).await?)
    }
}
