//! Keeps a flood of equal halts small, without refusing one (P9).
//!
//! Once enough of them are under way, one waits and later ones share it. Its write has not left, so
//! it leaves after each of them was asked for.

use writgate_core::{
    lifecycle::gate::Rules,
    proposal::{EQUAL_HALTS_AT_ONCE, Proposal, State},
    time::Timestamp,
};
use writgate_store::{Result, Transaction};

use super::is_stopped;
use crate::effects::supersede;

/// An equal halt whose grant is not spent, and which then stands for the new one too.
pub(super) fn stand_in_for(
    tx: &mut dyn Transaction,
    rules: &dyn Rules,
    new: &Proposal,
) -> Result<Option<Proposal>> {
    let ids = tx.equal_halts(new.record().fingerprint, EQUAL_HALTS_AT_ONCE)?;
    let (Some(&id), EQUAL_HALTS_AT_ONCE) = (ids.first(), ids.len()) else { return Ok(None) };
    let now = tx.now();
    let can_stand_in = |found: &Proposal| {
        let (its, ours) = (found.intent(), new.intent());
        // One that is about to expire would take the new halt with it.
        let has_time = |deadline: Timestamp| deadline.since(now) >= now.since(found.updated_at());
        found.state().is_before_run()
            && found.stage().due().is_some_and(has_time)
            && found.record().request.target == new.record().request.target
            && (&its.agent, &its.action, &its.binding, &its.params)
                == (&ours.agent, &ours.action, &ours.binding, &ours.params)
    };
    let Some(equal) = tx.load(id)?.filter(can_stand_in) else { return Ok(None) };
    if is_stopped(tx, rules, new)? {
        return Ok(None);
    }
    // One that is not granted yet supersedes when it is.
    if equal.state() == State::Approved {
        supersede(tx, rules, &equal)?;
    }
    Ok(Some(equal))
}
