//! Shares waiting work out among the executors of a PostgreSQL store.
//!
//! All of them are woken for the same proposals. Without a claim, each would load them and wait for
//! their locks, only to find that another had been first. A claim only saves work and decides
//! nothing: the spend, under the proposal's lock, does (P3).

use std::{collections::HashSet, time::Duration};

use writgate_core::names::ProposalId;

use crate::{
    Result, Store, View,
    sql::{Cell, Row},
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

/// A proposal that a node would take up.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub id: ProposalId,
    /// The node has just inspected it, under a claim that need not be made again.
    pub is_own: bool,
}

impl Store {
    pub(crate) async fn claim_and_read<T: Send + 'static>(
        &self,
        node: &str,
        wanted: Vec<Wanted>,
        job: impl FnOnce(&mut View, Vec<ProposalId>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let all = Vec::from_iter(wanted.iter().map(|it| it.id));
        // On one machine, losing the race costs less than a claim would.
        if self.shared.engine.is_local() {
            return self.read(|view| job(view, all)).await;
        }
        let node = node.to_owned();
        let claim = move |view: &mut View| {
            let others =
                Vec::from_iter(wanted.iter().filter(|it| !it.is_own).map(|it| it.id.to_string()));
            let values: [Cell; _] = [
                node.into(),
                (view.now + CLAIM_LASTS).into(),
                others.join(" ").into(),
                view.now.into(),
            ];
            let claim = (!others.is_empty()).then(|| (CLAIM, values.into()));
            // What another node gets is read in vain, which costs less than a second round trip.
            let mut claimed = view.load_ahead_after(claim, &all)?;
            let claimed: HashSet<ProposalId> =
                claimed.iter_mut().map(Row::parsed).collect::<Result<_>>()?;
            let ours = wanted.iter().filter(|it| it.is_own || claimed.contains(&it.id));
            job(view, ours.map(|it| it.id).collect())
        };
        self.blocking(Priority::Urgent, |shared| shared.read_each(claim)).await
    }
}
