//! What a person may see, and the pause flag that they may set.

use std::{collections::BTreeSet, time::Duration};

use serde::Deserialize;
use writgate_core::{
    identity::Person,
    keys::Role,
    names::ProposalId,
    pause::{Pause, PauseScope},
    proposal::Proposal,
    text::suggest,
    time::Period,
};
use writgate_store::{Audience, Filter, Page, Record, Result, View};

use crate::{Cause, Gate, Refusal};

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

    pub async fn pauses(&self) -> Result<Vec<Pause>, Refusal> {
        Ok(self.store.read(|view| view.pauses()).await?)
    }

    pub async fn pause(
        &self,
        person: &Person,
        scope: PauseScope,
        reason: Option<String>,
    ) -> Result<(), Refusal> {
        self.check_scope(&scope)?;
        let reason = self.check_note(reason)?;
        let by = person.name.clone();
        let pause =
            self.store.write_urgently(move |tx| tx.pause(scope, &by, reason, Role::Gate)).await?;
        tracing::warn!(person = pause.by, "paused {}", pause.scope);
        Ok(())
    }

    pub async fn resume(&self, person: &Person, scope: PauseScope) -> Result<(), Refusal> {
        if !self.setup.load().access.may_resume(person) {
            let message = "Only the groups under `operators` in [access] may resume.";
            return Err(Refusal::new(Cause::Forbidden, "not-an-operator", message));
        }
        let (by, lifted) = (person.name.clone(), scope.clone());
        if !self.store.write_urgently(move |tx| tx.resume(&lifted, &by, Role::Gate)).await? {
            let message =
                format!("There is no pause of just {scope}. Each pause is lifted by itself.");
            return Err(Refusal::new(Cause::Conflict, "not-paused", message));
        }
        tracing::warn!(person = person.name, "resumed {scope}");
        Ok(())
    }

    /// A pause of a misspelt name would be believed, and stop nothing.
    fn check_scope(&self, scope: &PauseScope) -> Result<(), Refusal> {
        let setup = self.setup.load();
        let specs = || setup.actions.values().map(|action| &action.spec);
        let (what, name, known): (_, &str, BTreeSet<&str>) = match scope {
            PauseScope::Everything => return Ok(()),
            PauseScope::Agent(name) => {
                ("agent", name, setup.agents.members().map(|agent| &*agent.name).collect())
            }
            PauseScope::Action(name) => ("action", name, specs().map(|spec| &*spec.name).collect()),
            PauseScope::Connection(name) => {
                ("connection", name, specs().map(|spec| &*spec.connection).collect())
            }
        };
        if known.contains(name) {
            return Ok(());
        }
        let hint = suggest(name, &Vec::from_iter(known));
        let message = format!("Nothing was paused: there is no {what} `{name}`; {hint}");
        Err(Refusal::new(Cause::Invalid, "unknown-name", message))
    }
}
