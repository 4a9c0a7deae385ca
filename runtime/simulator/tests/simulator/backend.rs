//! A store whose transactions run at once, on the caller's thread and at the caller's time.

use writgate_core::{audit::AuditId, time::Timestamp};
use writgate_store::{Notices, Result, Store, Transaction};

pub(crate) type Job<'a> = &'a mut dyn FnMut(&mut dyn Transaction) -> Result<()>;

pub(crate) trait Backend: Send {
    /// Rolls back unless `job` and then `before_commit` succeed. Gives the audit log's last id.
    fn commit(
        &mut self,
        now: Timestamp,
        job: Job,
        before_commit: &mut dyn FnMut(&Notices) -> Result<()>,
    ) -> Result<(AuditId, Notices)>;
}

impl dyn Backend + '_ {
    /// One transaction, and what it leaves to do after its commit.
    pub(crate) fn run<T>(
        &mut self,
        now: Timestamp,
        job: impl FnOnce(&mut dyn Transaction) -> Result<T>,
    ) -> Result<T> {
        let (mut job, mut result) = (Some(job), None);
        let mut once = |tx: &mut dyn Transaction| {
            result = Some(job.take().unwrap()(tx)?);
            Ok(())
        };
        let (_, notices) = self.commit(now, &mut once, &mut |_| Ok(()))?;
        notices.actions.into_iter().for_each(|action| action());
        Ok(result.unwrap())
    }
}

impl Backend for Store {
    fn commit(
        &mut self,
        now: Timestamp,
        job: Job,
        before_commit: &mut dyn FnMut(&Notices) -> Result<()>,
    ) -> Result<(AuditId, Notices)> {
        self.transact_at(now, job, before_commit).map(|((), id, notices)| (id, notices))
    }
}
