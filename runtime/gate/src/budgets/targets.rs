//! Keeps one agent's backlog on a target from outlasting the grant of another agent's write.
//!
//! Writes to a target keep their order, so the other's cannot go first. The backlog gives way instead.

use writgate_core::{code::Code, grant::Ledger, keys::Role, proposal::Stage, value::Failure};
use writgate_store::{Result, Tx};

use crate::Gate;

impl Gate {
    /// Denies the crowding writes that have waited for a third of their grant's life.
    pub(crate) async fn clear_crowded_targets(&self) -> Result<()> {
        let left = self.setup().timing.allowed_grant.0 * 2 / 3;
        let ids = self.store.scan(move |view| view.crowding_writes(view.now() + left)).await?;
        if ids.is_empty() {
            return Ok(());
        }
        let deny = move |tx: &mut Tx| {
            for id in ids {
                let Some(mut write) = tx.load_to_act(id, Role::Gate)? else { continue };
                // What a person approved is not the agent's backlog.
                if matches!(write.stage(), Stage::Approved { .. })
                    && write.record().votes.is_empty()
                    && tx.spent_at(write.grant_id())?.is_none()
                {
                    let message = "It waited behind your own earlier writes to this target, and gave way to \
                                   another agent's. Send fewer at once, and propose it again if it is still right.";
                    write.deny(Role::Gate, Failure::new(Code::TargetBusy, message), tx.now())?;
                    tx.save(&mut write)?;
                }
            }
            Ok(())
        };
        self.store.write(deny).await
    }
}
