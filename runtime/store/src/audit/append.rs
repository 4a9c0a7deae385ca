//! Adds entries to the audit log. They are signed and stored when the transaction ends.

use std::collections::BTreeSet;

use writgate_core::audit::{Draft, Entry, Head, Logged, Salt, Single};

use crate::{Result, Tx, sql::params, tx::Log};

const SALTS_AT_ONCE: usize = 16;

impl Log {
    fn salt(&mut self) -> Result<Salt> {
        if self.salts.is_empty() {
            self.salts.resize(SALTS_AT_ONCE, Salt::default());
            getrandom::fill(self.salts.as_flattened_mut()).inspect_err(|_| self.salts.clear())?;
        }
        Ok(self.salts.pop().unwrap_or_default())
    }
}

impl Tx<'_> {
    pub fn audit(&mut self, entry: &Entry) -> Result<Logged> {
        let (now, keys, salt) = (self.now, self.keys(), self.log()?.salt()?);
        self.count_after_commit(entry)?;
        let logged = if self.is_latest() {
            let log = self.log()?;
            log.events.insert(entry.event.as_str());
            log.draft.add(entry, now, salt, keys)?
        } else {
            let Single { id, link, detail, signature } =
                Single::after(self.audit_end()?, entry, now, salt, keys)?;
            let sql = "INSERT INTO audit (id, event, link, signature, detail) VALUES (?1, ?2, ?3, ?4, ?5)";
            self.execute(sql, params![id, entry.event.as_str(), link, signature, detail])?;
            Logged::At(id)
        };
        (self.has_changed, self.notices.audit_grew) = (true, true);
        Ok(logged)
    }

    /// Where the log ended when this transaction first needed it.
    pub(crate) fn seen_end(&mut self) -> Result<Head> {
        Ok(self.log()?.draft.header().after)
    }

    pub(crate) fn log(&mut self) -> Result<&mut Log> {
        let log = match self.log.take() {
            Some(log) => log,
            None => {
                let shared = self.commit.clone().map(|commit| (self.writer, commit));
                let draft = Draft::new(self.audit_end()?, shared);
                Log { draft, events: BTreeSet::new(), salts: Vec::new() }
            }
        };
        Ok(self.log.insert(log))
    }
}
