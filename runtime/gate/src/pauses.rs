//! The pause flag, as a person sets and lifts it.

use std::collections::BTreeSet;

use writgate_core::{
    identity::Person,
    keys::Role,
    pause::{Pause, PauseScope},
    text::suggest,
};

use crate::{Cause, Gate, Refusal};

impl Gate {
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
