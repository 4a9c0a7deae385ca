//! The pause flags.
//!
//! Invariant (P5): they are read from the store each time, and one that cannot be read is an error,
//! which refuses.

use writgate_core::{
    audit::{Entry, Event, Logged, Subject},
    intent::IntentContent,
    keys::Role,
    pause::{Pause, PauseScope, Repeat},
    value::Failure,
};

use crate::{Lock, Result, Tx, View, sql::params};

impl View<'_> {
    pub fn pauses(&mut self) -> Result<Vec<Pause>> {
        let mut rows = self.rows_on(&[], "SELECT pause FROM pauses ORDER BY scope", &[])?;
        let pauses = rows.iter_mut().map(|row| {
            let mut pause: Pause = serde_json::from_str(&row.text()?)?;
            match (&mut pause.audit_id, &self.commit) {
                (Logged::InCommit(its, _), Some(own)) if its == own => its.clone_from(own),
                (entry, _) => drop(self.id_of(entry)?),
            }
            Ok(pause)
        });
        pauses.collect()
    }

    pub fn pause_of(&mut self, scope: &PauseScope) -> Result<Option<Pause>> {
        self.lock(|| [Lock::Pauses])?;
        Ok(self.pauses()?.into_iter().find(|pause| pause.scope == *scope))
    }

    pub fn pause_refusal(&mut self, intent: &IntentContent) -> Result<Option<Failure>> {
        Ok(self.pauses()?.iter().find_map(|pause| pause.refusal(intent)))
    }
}

impl Tx<'_> {
    pub fn pause(
        &mut self,
        scope: PauseScope,
        by: &str,
        reason: Option<String>,
        role: Role,
    ) -> Result<Pause> {
        self.lock(|| [Lock::Pauses])?;
        let audit_id =
            self.audit(&entry(role, Event::Paused, &scope, by).with("reason", &reason))?;
        let (by, at) = (by.to_owned(), self.now);
        // A flag that cannot be read must not keep anyone from pausing, so it is replaced.
        let sql = "SELECT pause FROM pauses WHERE scope = ?1";
        let stored = self.row(sql, params![serde_json::to_string(&scope)?], |row| row.text())?;
        let standing = stored.and_then(|text| serde_json::from_str::<Pause>(&text).ok());
        let pause = match standing.filter(|pause| pause.scope == scope) {
            Some(mut pause) => {
                pause.repeat(Repeat { by, at, reason });
                Pause { audit_id, ..pause }
            }
            None => Pause { scope, by, at, reason, repeats: Vec::new(), audit_id },
        };
        let sql = "INSERT INTO pauses (scope, pause) VALUES (?1, ?2) ON CONFLICT (scope) DO UPDATE SET pause = ?2";
        // Its entry may have no id yet.
        let mut stored = serde_json::to_value(&pause)?;
        stored["audit_id"] = serde_json::to_value(&pause.audit_id)?;
        self.execute(sql, params![serde_json::to_string(&pause.scope)?, stored.to_string()])?;
        Ok(pause)
    }

    pub fn resume(&mut self, scope: &PauseScope, by: &str, role: Role) -> Result<bool> {
        self.lock(|| [Lock::Pauses])?;
        let was_paused = self.changes(
            "DELETE FROM pauses WHERE scope = ?1",
            params![serde_json::to_string(scope)?],
        )?;
        if was_paused {
            self.audit(&entry(role, Event::Resumed, scope, by))?;
        }
        Ok(was_paused)
    }
}

fn entry(role: Role, event: Event, scope: &PauseScope, by: &str) -> Entry {
    Entry::new(role, event, Subject { person: Some(by.into()), ..Subject::default() })
        .with("scope", scope)
}
