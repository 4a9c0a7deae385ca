//! Shares waiting work out among the executors of a PostgreSQL store.
//!
//! All of them are woken for the same proposals. Without a claim, each would load them and wait for
//! their locks, only to find that another had been first. A claim only saves work and decides
//! nothing: the spend, under the proposal's lock, does (P3).

use std::{collections::HashSet, time::Duration};

use writgate_core::names::ProposalId;

use crate::{
    Result, Storage, Store,
    sql::{Row, params},
    writer::Priority,
};

/// How long work waits for an executor that claimed it and died. Mostly a proposal is approved within
/// that time, and so is run by the executor that has just read its facts.
const CLAIM_LASTS: Duration = Duration::from_secs(1);

/// The statement waits for no lock and for no disk. A halt is never kept from anyone who could run it (P9).
const CLAIM: &str = "
    UPDATE agenda SET claimed_by = ?1, claimed_until = ?2 WHERE proposal_id = ANY (ARRAY(
        SELECT proposal_id FROM agenda WHERE proposal_id = ANY (string_to_array(?3, ' '))
          AND (claimed_until <= ?4 OR claimed_by = ?1 OR kind = 'halt')
        FOR UPDATE SKIP LOCKED))
    RETURNING proposal_id, set_config('synchronous_commit', 'off', true)";

impl Store {
    pub(crate) async fn claim_among_nodes(
        &self,
        node: &str,
        mut wanted: Vec<ProposalId>,
    ) -> Result<Vec<ProposalId>> {
        // On one machine, losing the race costs less than a claim would.
        if wanted.is_empty() || !self.has_claims() {
            return Ok(wanted);
        }
        let ids = wanted.iter().map(ProposalId::to_string).collect::<Vec<_>>().join(" ");
        let node = node.to_owned();
        let claimed = self.blocking(Priority::Urgent, move |shared| {
            let now = (shared.clock)();
            let values = params![node, now + CLAIM_LASTS, ids, now];
            shared.with_connection(|connection| connection.query_alone(CLAIM, values))
        });
        let claimed: HashSet<ProposalId> =
            claimed.await?.iter_mut().map(Row::parsed).collect::<Result<_>>()?;
        wanted.retain(|id| claimed.contains(id));
        Ok(wanted)
    }
}
