//! Loads and saves proposals.
//!
//! Invariant (P7, P8): a proposal comes out only authenticated, and goes in only together with its
//! audit entries and all that follows from its stage: agenda, holds, grant and charges. The
//! columns `docket` and `docket_signature` hold its request record, and `packed` that and the intent.

use std::sync::Arc;

use writgate_core::{
    audit::{AuditId, Entry, Event, Logged, Subject},
    code::Code,
    keys::{Role, Signature},
    lifecycle::Filing,
    names::ProposalId,
    proposal::{Changes, Proposal, SealError, Sealed, SealedRecord, State},
};

use crate::{
    Lock, Result, Snapshot, StoreError, Tx, View,
    answers::Topic,
    changes::subject_of,
    history,
    packing::{pack, unpack},
    sql::{Row, params},
};

const REVISION: &str = "SELECT revision FROM proposals WHERE id = ?1";
const BY_KEY: &str = "SELECT id FROM proposals WHERE agent = ?1 AND idempotency_key = ?2";

/// A row of `proposals`, of which only `sealed` can be authenticated.
pub(crate) struct StoredProposal {
    pub(crate) sealed: Sealed,
    revision: i64,
    /// The key and the first id of the commit that has its latest entry.
    commit: Option<(u64, AuditId)>,
}

impl StoredProposal {
    fn read(row: &mut Row) -> Result<Self> {
        let mut record =
            SealedRecord { intent: row.text()?, record: row.text()?, signature: row.text()? };
        let (mut status, status_signature, revision) = (row.text()?, row.text()?, row.number()?);
        // Version 1 has no further columns.
        let is_latest = row.has_more();
        if is_latest && let Some(packed) = row.optional_bytes()? {
            let texts = unpack(&packed);
            let (intent, docket) = texts.split_once('\n').unwrap_or_default();
            (record.intent, record.record) = (intent.into(), docket.into());
        }
        if is_latest && let Some(packed) = row.optional_bytes()? {
            status = unpack(&packed);
        }
        let commit =
            if is_latest { row.optional_number()?.zip(row.optional_number()?) } else { None };
        Ok(Self { sealed: Sealed { record, status, status_signature }, revision, commit })
    }
}

impl View<'_> {
    pub fn load(&mut self, id: ProposalId) -> Result<Option<Proposal>> {
        let keys = self.keys();
        self.load_by(id, |sealed| Proposal::open(id, sealed, keys))
    }

    /// `None` also for a proposal that was tampered with. The role that next acts on it reports that.
    pub fn load_if_trusted(&mut self, id: ProposalId) -> Result<Option<Proposal>> {
        (self as &mut dyn Snapshot).load_if_trusted(id)
    }

    /// What [`Self::load`] refused for its retired key, ended and not yet saved.
    pub(crate) fn load_retired(&mut self, id: ProposalId) -> Result<Option<Proposal>> {
        let (keys, now) = (self.keys(), self.now);
        self.load_by(id, |sealed| Proposal::open_retired(id, sealed, keys, now))
    }

    fn load_by(
        &mut self,
        id: ProposalId,
        open: impl FnOnce(Sealed) -> Result<Proposal, SealError>,
    ) -> Result<Option<Proposal>> {
        let Some(StoredProposal { sealed, revision, commit }) = self.stored_proposal(id)? else {
            return Ok(None);
        };
        let opened =
            open(sealed).and_then(|proposal| match i64::from(proposal.revision()) == revision {
                true => Ok(proposal),
                // With an edited revision it could never be saved again, and would hold up its queue.
                false => Err(SealError::OtherRevision),
            });
        let mut proposal =
            opened.map_err(|why| StoreError::Untrusted { id, why: Arc::new(why) })?;
        if let Some(Logged::InCommit(latest, _)) = proposal.latest_entry_mut() {
            match (commit, &self.commit) {
                (Some((key, first_id)), _) if key == latest.key() => latest.place_at(first_id),
                // An earlier job of this transaction has saved it.
                (_, Some(own)) if own == latest => latest.clone_from(own),
                _ => {}
            }
        }
        Ok(Some(proposal))
    }

    pub(crate) fn stored_proposal(&mut self, id: ProposalId) -> Result<Option<StoredProposal>> {
        let sql = if self.is_latest() {
            "SELECT intent, docket, docket_signature, status, status_signature, revision, packed,
                 packed_status, commit_key,
                 (SELECT first_id FROM audit_blocks WHERE audit_blocks.commit_key = proposals.commit_key)
             FROM proposals WHERE id = ?1"
        } else {
            "SELECT intent, docket, docket_signature, status, status_signature, revision
             FROM proposals WHERE id = ?1"
        };
        self.row_on(&[Topic::Proposal(id)], sql, params![id], StoredProposal::read)
    }

    pub fn is_current(&mut self, proposal: &Proposal) -> Result<bool> {
        Ok(self.revision_of(proposal.id())? == Some(proposal.revision().into()))
    }

    pub(crate) fn revision_of(&mut self, id: ProposalId) -> Result<Option<i64>> {
        self.lock(|| [Lock::Proposal(id)])?;
        self.row_on(&[Topic::Proposal(id)], REVISION, params![id], Row::number)
    }

    /// Whether what was read ahead shows that a save will meet no conflict.
    fn is_known_to_fit(&mut self, proposal: &Proposal, previous: u32) -> Result<bool> {
        let (id, agent) = (proposal.id(), &*proposal.intent().agent.name);
        let Some(mut rows) = self.known(&[Topic::Proposal(id)], REVISION, params![id])? else {
            return Ok(false);
        };
        match (rows.first_mut(), &proposal.record().request.idempotency_key) {
            (Some(row), _) => Ok(previous > 0 && row.number::<i64>()? == i64::from(previous)),
            (None, _) if previous > 0 => Ok(false),
            (None, None) => Ok(true),
            (None, Some(key)) => {
                self.is_known_empty(&[Topic::IdempotencyKey(key)], BY_KEY, params![agent, key])
            }
        }
    }

    pub fn unfinished_signed_with(&mut self, key_ids: &[String]) -> Result<Vec<ProposalId>> {
        let sql = "SELECT id, docket_signature, status_signature FROM agenda JOIN proposals ON id = proposal_id
                   WHERE queue <> 'remembered'";
        let signatures: Vec<(ProposalId, [Signature; 2])> =
            self.rows(sql, &[], |row| Ok((row.parsed()?, [row.parsed()?, row.parsed()?])))?;
        let is_theirs = |signature: &Signature| key_ids.iter().any(|id| id == signature.key_id());
        let theirs = signatures.iter().filter(|(_, both)| both.iter().any(is_theirs));
        Ok(theirs.map(|(id, _)| *id).collect())
    }

    pub fn find_by_key(&mut self, agent: &str, idempotency_key: &str) -> Result<Option<Proposal>> {
        self.lock(|| [Lock::Agent(agent.into())])?;
        let (topic, values) =
            (Topic::IdempotencyKey(idempotency_key), params![agent, idempotency_key]);
        let Some(id) = self.row_on(&[topic], BY_KEY, values, Row::parsed)? else {
            return Ok(None);
        };
        Ok(self.load(id)?.filter(|found| {
            *found.intent().agent.name == *agent
                && found.record().request.idempotency_key.as_deref() == Some(idempotency_key)
        }))
    }
}

impl Tx<'_> {
    pub fn save(&mut self, proposal: &mut Proposal) -> Result<()> {
        if !proposal.has_moved() {
            return Ok(());
        }
        let (id, previous) = (proposal.id(), proposal.revision());
        self.lock(|| {
            Lock::all_of(proposal).chain((previous == 0).then(|| Lock::agent_of(proposal)))
        })?;
        let next = self.log()?.draft.next();
        let changes = proposal.seal(&next, self.keys())?;
        self.write_row(proposal, previous, &changes)?;
        for entry in &changes.entries {
            self.audit(entry)?;
        }
        if !changes.entries.is_empty() || proposal.stage().is_final() {
            self.note_change(proposal);
        }
        let filing =
            Filing { proposal, is_new: previous == 0, is_rewritten: changes.record.is_some() };
        if filing.node().is_some() {
            self.record_run(proposal)?;
        }
        if proposal.stage().can_still_land() {
            self.record_doubt(proposal)?;
        } else if changes.was_in_doubt {
            self.forget_doubt(proposal)?;
        }
        self.file(filing)?;
        if filing.voids_grants() {
            self.void_grants(proposal.grant_id())?;
            self.return_charges(id)?;
        }
        if filing.is_sent_halt() {
            self.note_halt_sent(id)?;
        }
        if changes.entries.iter().any(|entry| entry.event == Event::Recheck) {
            self.mark_asked_for(id)?;
        }
        if let Some((bytes, delays_writes)) = filing.denial_bytes() {
            self.count_bytes(&proposal.intent().agent.name, bytes, delays_writes)?;
        }
        if let Some(write) = proposal.has_undone() {
            self.note_undone(write, proposal.id())?;
        }
        self.notices.saved.push(proposal.clone());
        Ok(())
    }

    fn file(&mut self, filing: Filing) -> Result<()> {
        let now = self.now;
        self.notices.add(filing, now);
        self.update_agenda(filing)?;
        let never_held = filing.is_new && filing.proposal.stage().is_final();
        if never_held { Ok(()) } else { self.update_holds(filing) }
    }

    fn write_row(&mut self, proposal: &Proposal, previous: u32, changes: &Changes) -> Result<()> {
        let (id, Changes { status, status_signature, record, .. }) = (proposal.id(), changes);
        let (revision, state) = (proposal.revision(), proposal.state().as_str());
        let commit_key = match proposal.timeline().last() {
            Some(Logged::InCommit(commit, _)) => Some(commit.key()),
            _ => None,
        };
        // The history looks into the text of an unconfirmed one.
        let packed_status =
            (proposal.state() != State::Unconfirmed).then(|| pack(status)).transpose()?;
        let status = if packed_status.is_some() { "" } else { status };
        let mut row =
            params![id, revision, state, status, packed_status, status_signature, commit_key]
                .to_vec();
        if let Some(SealedRecord { intent, record, signature }) = record {
            let (audience, words) = (history::audience_of(proposal), history::words_of(proposal));
            let packed = pack(&[intent, "\n", record].concat())?;
            row.extend([audience.into(), words.into(), packed.into(), signature.into()]);
        }
        let (intent, key) = (proposal.intent(), proposal.record().request.idempotency_key.as_ref());
        let sql = if previous == 0 {
            let (agent, action) = (&*intent.agent.name, &*intent.action);
            row.extend([agent.into(), action.into(), key.into(), subject_of(&intent.agent).into()]);
            "INSERT INTO proposals (id, revision, state, status, packed_status, status_signature, commit_key,
                 audience, words, packed, docket_signature, agent, action, idempotency_key, subject, intent, docket)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, '', '') ON CONFLICT DO NOTHING"
        } else if record.is_some() {
            "UPDATE proposals SET revision = ?2, state = ?3, status = ?4, packed_status = ?5, status_signature = ?6,
                 commit_key = ?7, audience = ?8, words = ?9, packed = ?10, docket_signature = ?11, intent = '', docket = ''
             WHERE id = ?1 AND revision + 1 = ?2"
        } else if history::found_ids(proposal).next().is_some() {
            row.push(history::words_of(proposal).into());
            "UPDATE proposals SET revision = ?2, state = ?3, status = ?4, packed_status = ?5, status_signature = ?6,
                 commit_key = ?7, words = ?8
             WHERE id = ?1 AND revision + 1 = ?2"
        } else {
            "UPDATE proposals SET revision = ?2, state = ?3, status = ?4, packed_status = ?5, status_signature = ?6,
                 commit_key = ?7
             WHERE id = ?1 AND revision + 1 = ?2"
        };
        let key = key.filter(|_| previous == 0).map(|key| Topic::IdempotencyKey(key));
        let topics = Vec::from_iter(key.into_iter().chain([Topic::Proposal(id)]));
        let fits = self.is_known_to_fit(proposal, previous)?;
        if self.changes_on(&topics, fits, sql, &row)? { Ok(()) } else { Err(StoreError::Conflict) }
    }

    pub fn load_to_act(&mut self, id: ProposalId, role: Role) -> Result<Option<Proposal>> {
        self.lock(|| [Lock::Proposal(id)])?;
        let loaded = match self.load(id) {
            Err(error) if error.is_of_retired_key() => match self.load_retired(id) {
                Ok(Some(mut ended)) if role == Role::Gate => {
                    return self.save(&mut ended).map(|()| None);
                }
                Ok(Some(_)) => return Ok(None),
                missing_or_untrusted => missing_or_untrusted,
            },
            loaded => loaded,
        };
        let why = match loaded {
            Ok(Some(proposal)) => return Ok(Some(proposal)),
            Ok(None) => "it is missing".to_owned(),
            Err(error) if error.is_for_other_processes() => {
                tracing::warn!(proposal_id = %id, %error, "a proposal is left to other processes");
                return Ok(None);
            }
            Err(StoreError::Untrusted { why, .. }) => why.to_string(),
            Err(error) => return Err(error),
        };
        if self.forget(id)? {
            tracing::error!(proposal_id = %id, %why, "a stored proposal was tampered with");
            let subject = Subject {
                proposal_id: Some(id),
                code: Some(Code::StoreTampered),
                ..Subject::default()
            };
            self.audit(&Entry::new(role, Event::Tampered, subject).with("message", why))?;
        }
        Ok(None)
    }

    pub fn refile(&mut self, proposal: &Proposal) -> Result<()> {
        self.lock(|| Lock::all_of(proposal))?;
        self.file(Filing { proposal, is_new: false, is_rewritten: false })
    }

    fn forget(&mut self, id: ProposalId) -> Result<bool> {
        self.changes("DELETE FROM holds WHERE proposal_id = ?1", params![id])?;
        self.changes("DELETE FROM agenda WHERE proposal_id = ?1", params![id])
    }
}
