//! Shares waiting work out among the executors of a PostgreSQL store.
//!
//! All of them are woken for the same proposals. Without a claim, each would queue for the writers'
//! lock only to find that another had been first. A claim only saves work and decides nothing: the
//! spend, under that lock, does (P3).

use std::{collections::HashSet, time::Duration};

use writgate_core::{lifecycle::Queue, names::ProposalId};

use crate::{
    Result, Store, WorkItem,
    sql::{Row, params},
    turns::Priority,
};

/// How long work waits for an executor that claimed it and died.
const CLAIM_LASTS: Duration = Duration::from_secs(1);

/// The statement waits for no lock and for no disk. A halt is never kept from anyone who could run it (P9).
const CLAIM: &str = "
    UPDATE agenda SET claimed_by = ?1, claimed_in = queue, claimed_until = ?2 WHERE proposal_id IN (
        SELECT proposal_id FROM agenda WHERE queue = ?3 AND proposal_id = ANY (string_to_array(?4, ' '))
          AND (claimed_until <= ?5 OR claimed_by = ?1 OR claimed_in <> queue OR kind = 'halt')
        FOR UPDATE SKIP LOCKED)
    RETURNING proposal_id, set_config('synchronous_commit', 'off', true)";

impl Store {
    pub(crate) async fn claim_among_nodes(
        &self,
        queue: Queue,
        node: &str,
        mut wanted: Vec<WorkItem>,
    ) -> Result<Vec<WorkItem>> {
        // On one machine, losing the race costs less than a claim would.
        if wanted.is_empty() || self.shared.engine.is_local() {
            return Ok(wanted);
        }
        let ids = wanted.iter().map(|each| each.id.to_string()).collect::<Vec<_>>().join(" ");
        let node = node.to_owned();
        let claimed = self.blocking(Priority::Urgent, move |shared| {
            let now = (shared.clock)();
            let values = params![node, now + CLAIM_LASTS, queue, ids, now];
            shared.with_connection(|connection| connection.query_alone(CLAIM, values))
        });
        let claimed: HashSet<ProposalId> =
            claimed.await?.iter_mut().map(Row::parsed).collect::<Result<_>>()?;
        wanted.retain(|each| claimed.contains(&each.id));
        Ok(wanted)
    }
}
