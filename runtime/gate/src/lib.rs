//! The role that meets agents and people: it admits proposals, plans them, decides, and signs grants.
//!
//! Invariant (P1): it holds no target's credential, and depends on no code that could read one.

mod access;
mod admission;
mod advisor;
mod agents;
mod approvals;
mod budgets;
mod decision;
mod expiry;
mod identity;
mod ids;
mod limits;
mod pauses;
mod planning;
mod public_url;
mod refusal;
mod review;
mod sessions;
mod status;
mod submission;
mod waiting;

use std::{
    collections::HashSet,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use writgate_api::status::GuardSetup;
use writgate_core::{
    caps::{Caps, Timing},
    identity::Agent,
    intent::IntentContent,
    keys::Role,
    limits::Limit,
    names::ProposalId,
    pause::Writing,
};
use writgate_identity::{Identities, IdentitySource, Login};
use writgate_policy::Policies;
use writgate_sandbox::{Actions, PinnedAction};
use writgate_store::{Colocated, Store};

pub use crate::{
    access::{Access, LaterWrite, Unseen},
    admission::{Answer, Duplicate},
    advisor::{ADVISOR, Advisor, AdvisorConfig},
    approvals::{Counted, Finding, Shown},
    budgets::RequestRoom,
    public_url::PublicUrl,
    refusal::{Cause, Refusal},
    review::Voided,
    sessions::Session,
    status::outdated_pins,
};
use crate::{admission::Admissions, budgets::Budgets, identity::Watch, ids::Ids};

/// How long the agenda goes unread when no wake-up comes.
const LOOK_AGAIN: Duration = Duration::from_millis(250);
const HOUSEKEEPING: Duration = Duration::from_secs(5);

/// What a gate takes from the config, the pins and the policy. A reload replaces it whole.
#[derive(Clone)]
pub struct Setup {
    pub actions: Actions,
    pub policies: Arc<Policies>,
    pub advisor: Option<Arc<Advisor>>,
    pub limits: Vec<Limit>,
    pub identities: Identities,
    /// Replaces `identities` between reloads.
    pub identity_source: Arc<Mutex<dyn IdentitySource>>,
    pub access: Access,
    pub login: Arc<Login>,
    pub guards: Vec<GuardSetup>,
    pub public_url: Option<PublicUrl>,
    pub caps: Caps,
    pub timing: Timing,
    pub writing: Writing,
}

impl Setup {
    /// The intent's action, if it is still pinned and set up as it was.
    pub fn action_of(&self, intent: &IntentContent) -> Option<&Arc<PinnedAction>> {
        self.actions.get(&intent.action).filter(|action| action.spec.has_binding(&intent.binding))
    }

    /// The actions that some `permit` has in scope for the agent. It can learn of no others.
    pub fn actions_for(&self, agent: &Agent) -> impl Iterator<Item = &Arc<PinnedAction>> {
        self.actions.values().filter(|action| self.policies.in_scope(agent, &action.spec.name))
    }
}

pub struct Gate {
    store: Store,
    setup: ArcSwap<Setup>,
    /// The executor of this process, if it has one.
    executor: Option<Arc<dyn Colocated>>,
    watch: Watch,
    ids: Ids,
    admissions: Admissions,
    budgets: Budgets,
    /// The stored proposals that this gate is planning now.
    planning: Mutex<HashSet<ProposalId>>,
    /// Requests without a valid key that are not yet in the audit log.
    unauthenticated: AtomicU64,
    reloaded: Notify,
    tasks: TaskTracker,
    closing: CancellationToken,
    draining: CancellationToken,
}

impl Gate {
    pub fn new(store: Store, setup: Setup, executor: Option<Arc<dyn Colocated>>) -> Arc<Self> {
        let gate = Self {
            store,
            budgets: Budgets::new(&setup.caps),
            setup: ArcSwap::from_pointee(setup),
            executor,
            watch: Watch::default(),
            ids: Ids::default(),
            admissions: Admissions::default(),
            planning: Mutex::default(),
            unauthenticated: AtomicU64::new(0),
            reloaded: Notify::new(),
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
            draining: CancellationToken::new(),
        };
        // The config may have changed while no gate ran.
        gate.reloaded.notify_one();
        Arc::new(gate)
    }

    pub fn setup(&self) -> Arc<Setup> {
        self.setup.load_full()
    }

    pub fn reload(&self, setup: Setup) {
        self.replace_setup(setup);
        self.reloaded.notify_one();
    }

    /// Plans and expires stored proposals until [`Self::drain`], and returns once all that it had
    /// begun is recorded.
    pub async fn run(self: Arc<Self>) {
        let work = async {
            tokio::join!(self.follow_agenda(), self.follow_reloads(), self.follow_audit_log())
        };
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

    pub fn drain(&self) {
        self.draining.cancel();
    }

    async fn follow_agenda(self: &Arc<Self>) {
        let mut next_housekeeping = Instant::now();
        loop {
            let look = async {
                self.follow_identities();
                self.plan_inspected().await?;
                self.expire_overdue().await?;
                self.clear_crowded_targets().await?;
                if Instant::now() >= next_housekeeping {
                    self.audit_unauthenticated().await?;
                    self.audit_counted(false).await?;
                    let has_more = self.store.write(|tx| tx.tidy()).await?;
                    next_housekeeping =
                        Instant::now() + if has_more { Duration::ZERO } else { HOUSEKEEPING };
                }
                Ok(())
            };
            let looked: writgate_store::Result<()> = look.await;
            if let Err(error) = looked {
                tracing::error!(%error, "the gate cannot look for work");
                tokio::time::sleep(LOOK_AGAIN).await;
            }
            let _ = tokio::time::timeout(LOOK_AGAIN, self.store.work_for(Role::Gate)).await;
        }
    }

    async fn follow_reloads(&self) {
        loop {
            self.reloaded.notified().await;
            // Approving checks the pin again, so one that is missed here still never runs.
            if let Err(error) = self.end_retired().await.and(self.review_waiting().await) {
                tracing::error!(%error, "proposals whose key or action has changed cannot be ended");
            }
        }
    }
}
