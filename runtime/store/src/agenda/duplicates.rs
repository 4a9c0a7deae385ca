//! Finds the proposal that a request without an idempotency key repeats.

use writgate_core::{digest::Digest, intent::Intent, names::ProposalId, proposal::Proposal};

use crate::{
    Lock, Result, Tx, View,
    answers::Topic,
    sql::{Row, params},
};

/// What the migration to version 2 of the store puts in place of a fingerprint of the old form.
const OUTDATED: &str = "outdated";

/// A state that was asked for is no duplicate once a later proposal may set the same target. One
/// that holds its targets has taken the earlier one's fingerprint away; any other is still being planned.
const FIND: &str = "
    SELECT proposal_id, fingerprint FROM (
        SELECT * FROM agenda WHERE fingerprint IN (?1, ?2, ?4)
        UNION ALL SELECT * FROM agenda WHERE as_sent IN (?1, ?2)) AS same
    WHERE (queue <> 'remembered' OR due > ?3) AND kind <> 'halt' AND (kind = 'once' OR NOT EXISTS (
        SELECT 1 FROM agenda AS later
        WHERE later.agent = same.agent AND later.queue IN ('inspecting', 'inspected')
          AND later.action = same.action AND later.proposal_id > same.proposal_id
          AND NOT EXISTS (SELECT 1 FROM holds WHERE holds.proposal_id = later.proposal_id)))
    ORDER BY fingerprint <> ?4, proposal_id DESC LIMIT 1";

impl View<'_> {
    /// Whether a quick look shows that no proposal has one of these fingerprints.
    pub(crate) fn is_known_to_be_new(&mut self, fingerprints: [Digest; 2]) -> Result<bool> {
        let sql = "SELECT 1 FROM agenda WHERE fingerprint IN (?1, ?2, ?3)
                   UNION ALL SELECT 1 FROM agenda WHERE as_sent IN (?1, ?2) LIMIT 1";
        let [one, other] = fingerprints.map(|each| each.short());
        let topics = [Topic::Fingerprint(&one), Topic::Fingerprint(&other)];
        let values = params![&one, &other, OUTDATED];
        // Where asking costs no round trip, this is much quicker than the search.
        Ok(self.is_known_empty(&topics, sql, values)?
            || !self.connection().has_round_trips() && !self.exists(sql, values)?)
    }
}

impl Tx<'_> {
    pub fn find_duplicate(
        &mut self,
        agent: &str,
        fingerprints: [Digest; 2],
    ) -> Result<Option<Proposal>> {
        self.lock(|| [Lock::Agent(agent.into())])?;
        if self.is_known_to_be_new(fingerprints)? {
            return Ok(None);
        }
        let mut found = self.candidate(fingerprints)?;
        if found.as_ref().is_some_and(|(_, fingerprint)| fingerprint == OUTDATED) {
            self.renew_fingerprints()?;
            found = self.candidate(fingerprints)?;
        }
        let Some((id, _)) = found else { return Ok(None) };
        Ok(self.load(id)?.filter(|found| found.asks_for(fingerprints)))
    }

    fn candidate(&mut self, [one, other]: [Digest; 2]) -> Result<Option<(ProposalId, String)>> {
        let now = self.now;
        self.row(FIND, params![one.short(), other.short(), now, OUTDATED], |row| {
            Ok((row.parsed()?, row.text()?))
        })
    }

    /// The intents are not authenticated here: a fingerprint only says where to look.
    fn renew_fingerprints(&mut self) -> Result<()> {
        self.lock(|| [Lock::Housekeeping])?;
        let sql = "SELECT proposal_id FROM agenda WHERE fingerprint = ?1";
        for id in self.rows(sql, params![OUTDATED], Row::parsed)? {
            let intent = self
                .stored_proposal(id)?
                .and_then(|row| Intent::parse(row.sealed.record.intent).ok());
            let fingerprint = intent.map(|intent| intent.fingerprint().short());
            let sql = "UPDATE agenda SET fingerprint = ?2 WHERE proposal_id = ?1";
            self.execute(sql, params![id, fingerprint])?;
        }
        Ok(())
    }
}
