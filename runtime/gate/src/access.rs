//! `[access]`, and the proposals that it lets a person see.

use std::{collections::BTreeSet, time::Duration};

use serde::Deserialize;
use writgate_core::{identity::Person, names::ProposalId, proposal::Proposal, time::Period};
use writgate_store::{Audience, Filter, Page, Record, Result, View};

use crate::{Gate, Refusal};

/// The config's `[access]`.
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

impl Access {
    pub fn audience(&self, person: &Person) -> Audience {
        match &self.auditors {
            Some(auditors) if !auditors.is_disjoint(&person.groups) => Audience::Everything,
            auditors => {
                Audience::Groups { groups: person.groups.clone(), unescalated: auditors.is_none() }
            }
        }
    }

    /// Whether they see the figures, which tell of every agent's proposals.
    pub(crate) fn oversees(&self, person: &Person) -> bool {
        let is_in = |groups: &BTreeSet<String>| !groups.is_disjoint(&person.groups);
        self.auditors.as_ref().is_none_or(is_in) || self.operators.as_ref().is_some_and(is_in)
    }

    pub fn may_resume(&self, person: &Person) -> bool {
        self.operators.as_ref().is_none_or(|operators| !operators.is_disjoint(&person.groups))
    }
}

pub(crate) fn load_visible(
    view: &mut View,
    audience: &Audience,
    id: ProposalId,
) -> Result<Result<Proposal, Refusal>> {
    let visible = view.load(id)?.filter(|proposal| audience.includes(proposal));
    Ok(visible.ok_or_else(Refusal::no_such_proposal))
}

impl Gate {
    pub async fn show(
        &self,
        person: &Person,
        id: ProposalId,
        wait: Duration,
    ) -> Result<Proposal, Refusal> {
        let audience = self.setup.load().access.audience(person);
        let proposal = self.store.read(move |view| load_visible(view, &audience, id)).await??;
        Ok(self.await_change(proposal, wait).await)
    }

    /// Of a proposal that [`Self::show`] gave. An entry that is missing or changed is left out.
    pub async fn timeline(&self, proposal: &Proposal) -> Result<Vec<Record>, Refusal> {
        let proposal = proposal.clone();
        Ok(self.store.scan(move |view| view.timeline(&proposal)).await?)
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
