//! The pause flag, as a person sets and lifts it.

use std::collections::BTreeSet;

use writgate_core::{
    audit::AuditId,
    code::Code,
    identity::Person,
    keys::Role,
    pause::{Pause, PauseScope},
    text::suggest,
};
use writgate_store::{Lock, Turn};

use crate::{Cause, Gate, Refusal, Setup};

impl Gate {
    pub async fn pauses(&self) -> Result<Vec<Pause>, Refusal> {
        Ok(self.store.read(|view| view.pauses()).await?)
    }

    /// Gives the pause as it now holds, which may be someone else's with this one added.
    pub async fn pause(
        &self,
        person: &Person,
        scope: PauseScope,
        reason: Option<String>,
    ) -> Result<Pause, Refusal> {
        self.check_scope(person, &scope)?;
        let reason = self.check_note(reason)?;
        let by = person.name.clone();
        let pause = self
            .store
            .write(Turn::URGENT.locking(Lock::Pauses), move |tx| {
                tx.pause(scope, &by, reason, Role::Gate)
            })
            .await?;
        tracing::warn!(person = person.name, "paused {}", pause.scope);
        Ok(pause)
    }

    /// `seen` is the `audit_id` of the pause that the person means to lift.
    pub async fn resume(
        &self,
        person: &Person,
        scope: PauseScope,
        seen: Option<AuditId>,
    ) -> Result<(), Refusal> {
        if !self.setup.load().access.may_resume(person) {
            let message = "Only the groups under `operators` in [access] may resume, or where it \
                           names none, the people whom the config names.";
            return Err(Refusal::new(Cause::Forbidden, Code::NotAnOperator, message));
        }
        let (by, lifted) = (person.name.clone(), scope.clone());
        let resumed = self.store.write(Turn::URGENT.locking(Lock::Pauses), move |tx| {
            if let Some(seen) = seen
                && let Some(newer) =
                    tx.pause_of(&lifted)?.filter(|pause| pause.audit_id.id().unwrap_or(0) != seen)
            {
                return Ok(Err(paused_again(&newer)));
            }
            Ok(Ok(tx.resume(&lifted, &by, Role::Gate)?))
        });
        if !resumed.await?? {
            let message =
                format!("There is no pause of just {scope}. Each pause is lifted by itself.");
            return Err(Refusal::new(Cause::Conflict, Code::NotPaused, message));
        }
        tracing::warn!(person = person.name, "resumed {scope}");
        Ok(())
    }

    /// A pause of a misspelt name would be believed, and stop nothing.
    fn check_scope(&self, person: &Person, scope: &PauseScope) -> Result<(), Refusal> {
        let Some((kind, name)) = scope.kind_and_name() else { return Ok(()) };
        let setup = self.setup();
        let pausable = setup.pausable();
        let of_kind = pausable.iter().filter(|(each, _)| *each == kind);
        let known: Vec<&str> = of_kind.flat_map(|(_, names)| names).map(String::as_str).collect();
        if known.contains(&name) {
            return Ok(());
        }
        let hint = match setup.access.knows_names(person) {
            true if kind == "action" && setup.actions.contains_key(name) => {
                let message =
                    format!("Nothing was paused: `{name}` only reads, and a pause stops writes.");
                return Err(Refusal::new(Cause::Invalid, Code::UnknownName, message));
            }
            true => suggest(name, &known),
            false => "check its spelling".into(),
        };
        let message = format!("Nothing was paused: there is no {kind} `{name}`; {hint}");
        Err(Refusal::new(Cause::Invalid, Code::UnknownName, message))
    }
}

fn paused_again(pause: &Pause) -> Refusal {
    let latest = pause.repeats.last();
    let (by, reason) = latest.map_or((&pause.by, &pause.reason), |it| (&it.by, &it.reason));
    let reason = reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    let message = format!(
        "Nothing was resumed: since you looked, {by} has paused {} again{reason}.",
        pause.scope
    );
    Refusal::new(Cause::Conflict, Code::PauseChanged, message)
}

impl Setup {
    /// The names that a pause can have, under the kinds of [`PauseScope::kind_and_name`].
    pub fn pausable(&self) -> [(&'static str, BTreeSet<String>); 3] {
        let specs = || self.actions.values().map(|action| &action.spec);
        // No pause holds a read action, so offering one would promise a stop that does not come.
        let writes = self.actions.values().filter(|action| !action.handler.is_read());
        [
            (
                "agent",
                self.identities.agents.members().map(|agent| agent.name.to_string()).collect(),
            ),
            ("action", writes.map(|action| action.spec.name.to_string()).collect()),
            ("connection", specs().map(|spec| spec.connection.to_string()).collect()),
        ]
    }
}
