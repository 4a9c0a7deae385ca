//! The role that meets agents and people. It drives the lifecycle's steps for a gate: admit, plan,
//! decide, grant and expire.
//!
//! Invariant (P1): it holds no target's credential, and depends on no code that could read one.

mod access;
mod accounts;
mod admission;
mod advisor;
mod agenda;
mod agents;
mod approvals;
mod batches;
mod budgets;
mod config;
mod deciding;
mod effects;
mod following;
mod form;
mod identity;
mod local_executor;
mod pauses;
mod public_url;
mod refusal;
mod sessions;
mod setup;
mod status;
mod undo;
mod voided;
mod waiting;

use std::{
    collections::HashSet,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64},
    },
};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use writgate_api::in_force::Process;
use writgate_core::{names::ProposalId, trace::Sampler};
use writgate_store::{Storage, Store};

pub use crate::{
    access::{Access, LaterWrite, Unseen},
    accounts::{Link, LinkState, LinkedAccount, PersonalConnection, PersonalConnections},
    admission::{Answer, Duplicate},
    advisor::{Advisor, AdvisorConfig},
    agenda::expire,
    approvals::Counted,
    budgets::MemoryReservation,
    config::{Config, Submission},
    effects::advance,
    following::Following,
    identity::Credentials,
    local_executor::{Inspection, LocalExecutor},
    public_url::PublicUrl,
    refusal::{Cause, Refusal},
    sessions::Session,
    setup::Setup,
    status::outdated_pins,
    undo::{
        Asker, UndoRequest, can_be_undone, may_ask_to_undo, may_still_stand, of_step, to_reverse,
    },
    voided::Voided,
};
use crate::{admission::Admissions, budgets::Budgets, identity::Watch};

/// The methods that drive the lifecycle work with any store and config, so that the simulator runs
/// them too. Logins, lists and the status need the real ones.
pub struct Gate<S = Store, C = Setup> {
    store: S,
    setup: ArcSwap<C>,
    executor: Option<Box<dyn LocalExecutor>>,
    watch: Watch,
    admissions: Admissions,
    budgets: Budgets,
    /// The stored proposals that this gate is planning now. A batch stands there by its first step.
    planning: Mutex<HashSet<ProposalId>>,
    /// Some batch was under way at the last look, so a wake-up may be for it.
    has_batches: AtomicBool,
    /// Requests without a valid key that are not yet in the audit log.
    unauthenticated: AtomicU64,
    own_process: OnceLock<Arc<dyn Fn() -> Process + Send + Sync>>,
    sampler: OnceLock<Sampler>,
    reloaded: Notify,
    tasks: TaskTracker,
    closing: CancellationToken,
    draining: CancellationToken,
}

impl<S: Storage, C: Config> Gate<S, C> {
    pub fn new(store: S, setup: C, executor: Option<Box<dyn LocalExecutor>>) -> Arc<Self> {
        let gate = Self {
            store,
            budgets: Budgets::new(setup.caps()),
            setup: ArcSwap::from_pointee(setup),
            executor,
            watch: Watch::default(),
            admissions: Admissions::default(),
            planning: Mutex::default(),
            has_batches: AtomicBool::new(false),
            unauthenticated: AtomicU64::new(0),
            own_process: OnceLock::new(),
            sampler: OnceLock::new(),
            reloaded: Notify::new(),
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
            draining: CancellationToken::new(),
        };
        // The config may have changed while no gate ran.
        gate.reloaded.notify_one();
        Arc::new(gate)
    }

    pub fn setup(&self) -> Arc<C> {
        self.setup.load_full()
    }

    pub fn reload(&self, setup: C) {
        self.replace_setup(setup);
        self.reloaded.notify_one();
    }
}

impl Gate {
    /// Plans and expires stored proposals until [`Self::drain`], and returns once all that it had
    /// begun is recorded.
    pub async fn run(self: Arc<Self>) {
        let agenda = self.clone().work(Self::follow_identities);
        let work = async { tokio::join!(agenda, self.follow_audit_log()) };
        self.draining.run_until_cancelled(work).await;
        self.tasks.close();
        self.tasks.wait().await;
        if let Err(error) = self.audit_unauthenticated().await.and(self.audit_counted(true).await) {
            tracing::error!(%error, "the last requests that were only counted cannot be recorded");
        }
    }

    /// Lets those who wait for an outcome go, since the listeners are closing.
    pub fn close(&self) {
        self.closing.cancel();
    }

    pub fn is_closing(&self) -> bool {
        self.closing.is_cancelled()
    }

    pub fn drain(&self) {
        self.draining.cancel();
    }
}
