//! Finds the writes with which one agent keeps another from a target that they share.

use writgate_core::{names::ProposalId, time::Timestamp};

use crate::{
    Result, View,
    sql::{Row, params},
};

const AT_ONCE: u32 = 128;

impl View<'_> {
    pub fn crowding_writes(
        &mut self,
        expiring_by: Timestamp,
        kept: u32,
    ) -> Result<Vec<ProposalId>> {
        let sql = "
            WITH line AS (
                SELECT target, holds.proposal_id, agent, queue, due,
                       row_number() OVER (PARTITION BY target, agent ORDER BY holds.proposal_id) AS place,
                       max(holds.proposal_id) OVER (PARTITION BY target, agent) AS agents_last
                FROM holds JOIN agenda ON agenda.proposal_id = holds.proposal_id WHERE grip > 0),
            lasts AS (SELECT DISTINCT target, agent, agents_last FROM line)
            SELECT DISTINCT line.proposal_id FROM line JOIN lasts ON lasts.target = line.target
            WHERE queue = 'approved' AND due <= ?1 AND place > ?2
              AND lasts.agent <> line.agent AND lasts.agents_last > line.proposal_id
            ORDER BY line.proposal_id LIMIT ?3";
        // Mostly nothing has waited for that long.
        if !self.exists(
            "SELECT 1 FROM agenda WHERE queue = 'approved' AND due <= ?1 LIMIT 1",
            params![expiring_by],
        )? {
            return Ok(Vec::new());
        }
        self.rows(sql, params![expiring_by, kept, AT_ONCE], Row::parsed)
    }
}
