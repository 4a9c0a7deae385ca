//! Reads from the files all that a process's roles need, at its start and at a reload.

use std::{
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use miette::Result;
use parking_lot::Mutex;
use writgate_config::{Config, ConfigDigests, RevokedKeys};
use writgate_core::{
    caps::Caps,
    digest::Digest,
    keys::{Keyring, Role},
    pause::Writing,
};
use writgate_egress::Egress;
use writgate_sandbox::Sandbox;
use writgate_store::Store;

use crate::descriptors::MaxConnections;

/// How a process was started. A reload changes none of it.
#[derive(Clone, Default)]
pub struct Options {
    pub config: PathBuf,
    /// `None` runs both.
    pub role: Option<Role>,
    pub reads_only: bool,
    /// An address that serves only metrics and health.
    pub metrics: Option<SocketAddr>,
}

/// All that a start or a reload reads from files. It takes effect whole or not at all.
pub(crate) struct Loaded {
    pub(crate) config: Config,
    pub(crate) keys: Keyring,
    pub(crate) reused: Reused,
    pub(crate) load: Load,
    pub(crate) gate: Option<writgate_gate::Setup>,
    pub(crate) executor: Option<writgate_executor::Setup>,
    /// Of an executor that links people's accounts.
    pub(crate) linking: Option<Egress>,
}

/// What one load has read.
#[derive(Clone)]
pub(crate) struct Load {
    pub config: ConfigDigests,
    /// A gate's policy, and its folder.
    pub policy: Option<(Digest, PathBuf)>,
    /// `None` for a process that only reads.
    pub enabled: Option<bool>,
}

/// What a reload takes over from the running process.
#[derive(Clone)]
pub(crate) struct Reused {
    /// The sandbox and the caps that it was made with. A reload that changes the caps makes a new one.
    sandbox: (Caps, Sandbox),
    pub(crate) revoked: Arc<RevokedKeys>,
    /// Those that this process listens on, whatever the config says by now.
    pub(crate) ports: Arc<OnceLock<Vec<u16>>>,
    /// It is opened after the first load.
    pub(crate) store: Arc<OnceLock<Store>>,
}

impl Options {
    fn has(&self, role: Role) -> bool {
        self.role.is_none_or(|only| only == role)
    }

    /// Names the cache folder. An executor that only reads may run as a third user, so it has its own.
    pub(crate) fn service(&self) -> Option<&'static str> {
        match self.role? {
            Role::Executor if self.reads_only => Some("reader"),
            role => Some(role.as_str()),
        }
    }

    pub(crate) fn max_connections(&self, caps: &Caps) -> MaxConnections {
        MaxConnections::of(caps, self.has(Role::Executor))
    }

    /// Blocks while it compiles handlers.
    pub(crate) fn load(&self, reused: Option<Reused>) -> Result<Loaded> {
        let ports = reused.as_ref().map(|reused| reused.ports.clone()).unwrap_or_default();
        let store = reused.as_ref().map(|reused| reused.store.clone()).unwrap_or_default();
        let (running, revoked) = reused.map(|reused| (reused.sandbox, reused.revoked)).unzip();
        let revoked = revoked.unwrap_or_default();
        let config = Config::load_for(&self.config, self.role)?;
        let (caps, timing) = (config.tables.caps, config.tables.timing);
        let sandbox = match running {
            Some((its_caps, sandbox)) if its_caps == caps => sandbox,
            _ => config.sandbox_of(self.service())?,
        };
        let actions = config.actions(&sandbox)?;
        writgate_gate::outdated_pins(&actions).iter().for_each(|pin| tracing::warn!("{pin}"));
        let writing = match (self.reads_only, config.tables.enabled) {
            (true, _) => Writing::ReadsOnly,
            (_, false) => Writing::Disabled,
            _ => Writing::Enabled,
        };
        let gate = self.has(Role::Gate).then(|| -> Result<_> {
            let policies = config.policies(&actions)?;
            policies.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
            let (login, warning) = config.login()?;
            warning.iter().for_each(|warning| tracing::warn!("{warning}"));
            let mut watch = config.watch_identities(revoked.clone())?;
            let identities = watch.identities();
            // Not an error: a channel that is out of order must not keep the gate from starting.
            if let Err(problem) = config.check_channel_files() {
                tracing::warn!("notifications wait until this is mended: {problem}");
            }
            Ok(writgate_gate::Setup {
                policies: Arc::new(policies),
                advisor: config.advisor(&actions)?,
                limits: config.limits(&actions)?,
                actions: actions.clone(),
                identities,
                identity_source: Arc::new(Mutex::new(watch)),
                access: config.tables.access.clone(),
                login: Arc::new(login),
                personal: config.personal_connections(store.clone()),
                guards: config.guard_setups(),
                channels: config.tables.notify.iter().map(|it| it.name().into()).collect(),
                public_url: config.tables.public_url.clone(),
                caps: Caps { connections: self.max_connections(&caps).agents, ..caps },
                timing,
                writing,
            })
        });
        let gate = gate.transpose()?;
        let mut confinement = config.confinement();
        confinement.bound_ports = ports.clone();
        let egress = self
            .has(Role::Executor)
            .then(|| config.egress_with(&confinement, store.clone()))
            .transpose()?;
        let executor = egress.as_ref().map(|egress| writgate_executor::Setup {
            actions: writgate_executor::pinned_actions(&actions, egress),
            caps,
            timing,
            writing,
        });
        for (name, _) in config.tables.actions.iter().filter(|(_, action)| action.pin.is_none()) {
            tracing::warn!("the action `{name}` has no pin and is not served");
        }
        if let Err(stop) = writing.check() {
            tracing::warn!(code = stop.code.as_str(), "{stop}");
        }
        let policy = gate.as_ref().map(|it| (it.policies.digest(), config.paths.policies.clone()));
        let enabled = (!self.reads_only).then_some(config.tables.enabled);
        Ok(Loaded {
            load: Load { config: config.digests()?, policy, enabled },
            keys: config.paths.keyring_for(self.role)?,
            config,
            reused: Reused { sandbox: (caps, sandbox), revoked, ports, store },
            linking: egress.filter(|_| !self.reads_only),
            gate,
            executor,
        })
    }
}
