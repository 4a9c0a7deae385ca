//! Every transition of a proposal. Nothing here does I/O, reads a clock or draws a random number.
//!
//! A driver reads what an event needs from the store, calls its role's `step`, carries out the
//! effects that come back, and saves the proposal if it has moved. One process, split roles, the
//! simulator and the model check all drive these same steps. Outside this crate, nothing else can
//! move a proposal.
//!
//! Each check that is passed gives a type which the next step demands:
//!
//! | Type | Shows that |
//! |---|---|
//! | [`gate::Ruled`] | policy has judged this very intent |
//! | [`gate::Permitted`] | policy does not block it, and no stop holds it |
//! | [`Grant`](crate::grant::Grant) | limits have room, and every approval that it needs was given |
//! | [`VerifiedGrant`](crate::grant::VerifiedGrant) | the gate signed the grant for this intent |
//! | [`SpentGrant`](crate::grant::SpentGrant) | the one spend of the grant is on disk |
//! | [`run::Undrifted`] | the facts are still those that were decided on |
//! | [`run::Cleared`] | stops and guards were read just now, for one write |
//! | [`run::Delivered`] | the host has seen what became of each write |
//! | [`Confirmed`](crate::outcome::Confirmed) | a read shows the plan |

pub mod executor;
mod filing;
pub mod gate;
mod restore;
pub mod run;

pub use self::{
    filing::{ENTRY_BYTES, Filing, LockState, Queue},
    restore::after_restore,
};
use crate::{keys::SignatureError, proposal::IllegalMove};

/// A fault of the driver or of its keys. What a person or an agent may not do is no error.
#[derive(Debug, thiserror::Error)]
pub enum StepError {
    #[error(transparent)]
    IllegalMove(#[from] IllegalMove),
    #[error(transparent)]
    Signature(#[from] SignatureError),
}
