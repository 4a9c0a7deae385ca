//! Finds the batches that have steps left to run.

use writgate_core::names::BatchId;

use crate::{Result, View};

/// A batch as the agenda has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenBatch {
    pub id: BatchId,
    pub steps: usize,
    /// An executor has one of its steps. Otherwise it waits for a gate.
    pub is_at_work: bool,
}

impl View<'_> {
    pub fn open_batches(&mut self) -> Result<Vec<OpenBatch>> {
        let sql = "SELECT batch, max(batch_steps),
                       count(CASE WHEN queue IN ('inspecting', 'approved', 'running') THEN 1 END)
                   FROM agenda WHERE batch IS NOT NULL AND queue <> 'remembered' AND queue <> 'rereading'
                   GROUP BY batch
                   HAVING count(CASE WHEN queue = 'pending' THEN 1 END) = 0 OR count(*) < max(batch_steps)
                   ORDER BY batch";
        self.rows(sql, &[], |row| {
            let (id, steps) = (row.parsed()?, row.number()?);
            Ok(OpenBatch { id, steps, is_at_work: row.number::<u32>()? > 0 })
        })
    }
}
