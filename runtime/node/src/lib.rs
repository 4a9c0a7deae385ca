//! One running Writgate process: its roles and listeners, from start to a clean stop.

mod descriptors;
mod loading;
mod local_executor;
mod reporting;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use miette::Result;
use tokio::task::JoinHandle;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use writgate_config::{Config, Holder, Listen, OffLines, ServerLock, StoreTable};
use writgate_core::pause::Writing;
use writgate_egress::Egress;
use writgate_executor::Executor;
use writgate_gate::Gate;
use writgate_notify::Notifier;
use writgate_problem::{CommandCode, Problem};
use writgate_server::{Listener, Monitor};
use writgate_store::Store;
use writgate_traces::Exporter;

pub use crate::{loading::Options, local_executor::local_executor};
use crate::{
    loading::{Loaded, Reused},
    reporting::Reporter,
};

/// How long runs get to finish. With the listeners' time, it stays under the 30 s that Kubernetes
/// gives by default. A run that is cut off is read back by the next executor.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);

/// A store that is away must not keep a process from ending.
const SIGN_OFF_TIMEOUT: Duration = Duration::from_secs(1);

/// A role, and the task that does its background work.
struct Running<T> {
    role: Arc<T>,
    task: JoinHandle<()>,
}

fn serve_links(egress: Option<Egress>, store: &Store) -> Option<AbortOnDropHandle<()>> {
    Some(AbortOnDropHandle::new(tokio::spawn(egress?.serve_links(store.clone()))))
}

pub struct Node {
    options: Options,
    listen: Listen,
    store_table: StoreTable,
    off_lines: OffLines,
    reused: Reused,
    store: Store,
    reporter: Arc<Reporter>,
    _server_lock: ServerLock,
    gate: Option<Running<Gate>>,
    executor: Option<Running<Executor>>,
    notifier: Option<Running<Notifier>>,
    linking: Option<AbortOnDropHandle<()>>,
    traces: Option<Exporter>,
    pub metrics_address: Option<SocketAddr>,
    listeners: Vec<JoinHandle<()>>,
    closing: CancellationToken,
    /// The addresses of the agents' listener and the people's. An executor has neither.
    addresses: Option<[SocketAddr; 2]>,
}

impl Node {
    /// Blocks while it compiles handlers.
    pub async fn start(options: Options) -> Result<Self> {
        let Loaded { config, keys, reused, load, gate, executor, linking } = options.load(None)?;
        let listen = config.tables.listen.clone();
        // Bind first, so that a second server on the same ports fails before it touches the store.
        let listeners = match gate {
            Some(_) => Some([bind(&config, Holder::Agent)?, bind(&config, Holder::Person)?]),
            None => None,
        };
        let for_metrics = options.metrics.map(bind_for_metrics).transpose()?;
        let bound = listeners.iter().flatten().chain(&for_metrics);
        reused.ports.get_or_init(|| bound.map(|listener| listener.address().port()).collect());
        let (store, serving) = config.store()?.open_to_serve(keys)?;
        reused.store.get_or_init(|| store.clone());
        store.observe_commits(writgate_metrics::count_commit);
        let traces = Exporter::from_environment();
        traces.iter().for_each(|traces| store.observe_saves(traces.observer()));
        reused.revoked.take_stored(store.revoked_keys_blocking().map_err(Problem::from)?);
        let mut scrapers = config.watch_scrapers(reused.revoked.clone())?;
        // So that the audit log has the rules and the keys before the first thing that is done under them.
        let reporter = Reporter::new(store.clone(), &options, load).map_err(Problem::from)?;
        reporter.publish().await;
        if gate.is_some() {
            scrapers.scrapers();
            // What fails here is tried again in a moment.
            let _ = reused.revoked.record(&store).await;
        }
        let executor = executor.map(|setup| Executor::new(store.clone(), setup));
        let executor = executor.transpose().map_err(Problem::from)?;
        let local = executor.clone().map(local_executor);
        let gate = gate.map(|setup| Gate::new(store.clone(), setup, local));
        if let Some((gate, traces)) = gate.as_ref().zip(traces.as_ref()) {
            gate.trace_by(traces.sampler);
        }

        let addresses = listeners.as_ref().map(|both| both.each_ref().map(Listener::address));
        let closing = CancellationToken::new();
        tokio::spawn(closing.clone().run_until_cancelled_owned(reporter.clone().run()));
        if let Some((gate, reporter)) = gate.as_ref().zip(Some(reporter.clone())) {
            gate.describe_process_by(move || reporter.look());
        }
        let revoking = reused.revoked.clone().follow_store(store.clone(), gate.is_some());
        tokio::spawn(closing.clone().run_until_cancelled_owned(revoking));
        if let Some((retention, gate)) = config.store()?.retention.zip(gate.clone()) {
            let erasing =
                store.clone().enforce_retention(retention, move || gate.setup().longest_window());
            tokio::spawn(closing.clone().run_until_cancelled_owned(erasing));
        }
        let channels = addresses.map(|[_, people]| config.channels(Some(people))).transpose()?;
        let notifier = channels.map(|channels| Notifier::new(store.clone(), channels));
        let monitor = Monitor::new(store.clone(), move || scrapers.scrapers(), gate.clone());
        let metrics_address = for_metrics.as_ref().map(Listener::address);
        let max = options.max_connections(&config.tables.caps);
        let for_metrics = for_metrics.map(|listener| (listener, (monitor.router(), max.metrics)));
        let routers = gate.iter().flat_map(|gate| {
            [
                writgate_server::agents_router(gate.clone(), listen.mcp_sites())
                    .merge(monitor.readiness()),
                writgate_server::people_router(gate.clone()).merge(monitor.readiness_and_metrics()),
            ]
        });
        let routers = routers.zip([max.agents, max.people]);
        let listeners = listeners.into_iter().flatten().zip(routers).chain(for_metrics);
        let listeners = listeners.map(|(listener, (router, max))| {
            tokio::spawn(listener.serve(router, max, closing.clone()))
        });
        Ok(Self {
            listeners: listeners.collect(),
            gate: gate.map(|role| Running { task: tokio::spawn(role.clone().run()), role }),
            executor: executor.map(|role| Running { task: tokio::spawn(role.clone().run()), role }),
            notifier: notifier.map(|role| Running { task: tokio::spawn(role.clone().run()), role }),
            linking: serve_links(linking, &store),
            traces,
            metrics_address,
            options,
            listen,
            store_table: config.tables.store.clone(),
            off_lines: config.off_lines(),
            reused,
            store,
            reporter,
            _server_lock: serving,
            closing,
            addresses,
        })
    }

    /// Where a client on this machine finds the agents' listener and the people's.
    pub fn urls(&self) -> Option<[String; 2]> {
        let [agents, people] = self.addresses?;
        Some([self.listen.url(Holder::Agent, agents), self.listen.url(Holder::Person, people)])
    }

    /// After an error, everything runs on as it was, except that `enabled = false` holds (P5).
    pub async fn reload(&mut self) -> Result<()> {
        let reloaded = self.reload_whole().await;
        if reloaded.is_err() && self.off_lines.have_grown_in(&self.options.config) {
            self.disable_writes();
        }
        if let Err(problem) = &reloaded {
            self.reporter.failed(&writgate_problem::in_one_line(problem.as_ref()));
        }
        self.reporter.publish().await;
        reloaded
    }

    fn disable_writes(&self) {
        if self.options.reads_only {
            return;
        }
        self.reporter.disabled();
        let writing = Writing::Disabled;
        if let Some(Running { role, .. }) = &self.executor {
            role.reload(writgate_executor::Setup { writing, ..(*role.setup()).clone() });
        }
        if let Some(Running { role, .. }) = &self.gate {
            role.reload(writgate_gate::Setup { writing, ..(*role.setup()).clone() });
        }
        tracing::warn!(
            "the config says `enabled = false`, so writes stop although it is not loaded"
        );
    }

    async fn reload_whole(&mut self) -> Result<()> {
        let (options, reused) = (self.options.clone(), self.reused.clone());
        let loaded = tokio::task::spawn_blocking(move || options.load(Some(reused))).await;
        let loaded = loaded.map_err(|error| Problem::other(CommandCode::Reload, error))??;
        if loaded.config.tables.listen != self.listen {
            tracing::warn!("[listen] has changed, which takes a restart");
        }
        if loaded.config.tables.store != self.store_table {
            tracing::warn!("[store] has changed, which takes a restart");
        }
        if let Some((notifier, [_, people])) = self.notifier.as_ref().zip(self.addresses) {
            notifier.role.reload(loaded.config.channels(Some(people))?);
        }
        (self.reused, self.off_lines) = (loaded.reused, loaded.config.off_lines());
        self.reporter.loaded(loaded.load, "reload");
        self.store.set_keys(loaded.keys);
        self.linking = serve_links(loaded.linking, &self.store);
        // The executor first, so that it knows every action that the gate goes on to grant.
        if let Some((executor, setup)) = self.executor.as_ref().zip(loaded.executor) {
            executor.role.reload(setup);
        }
        if let Some((gate, setup)) = self.gate.as_ref().zip(loaded.gate) {
            gate.role.reload(setup);
        }
        Ok(())
    }

    /// Takes no further request, and finishes what it has taken.
    pub async fn stop(self) {
        self.closing.cancel();
        drop(self.linking);
        self.gate.iter().for_each(|gate| gate.role.close());
        self.notifier.iter().for_each(|notifier| notifier.role.drain());
        for listener in self.listeners {
            let _ = listener.await;
        }
        let drain = async {
            if let Some(Running { role, task }) = self.gate {
                role.drain();
                let _ = task.await;
            }
            if let Some(Running { role, task }) = self.executor {
                role.drain();
                let _ = task.await;
            }
            if let Some(notifier) = self.notifier {
                let _ = notifier.task.await;
            }
            let _ = tokio::time::timeout(SIGN_OFF_TIMEOUT, self.reporter.sign_off()).await;
        };
        if tokio::time::timeout(DRAIN_TIMEOUT, drain).await.is_err() {
            tracing::warn!("some runs have not finished; the next executor will read them back");
        }
        if let Some(traces) = self.traces {
            traces.stop().await;
        }
    }
}

fn bind_for_metrics(address: SocketAddr) -> Result<Listener, Problem> {
    Listener::bind(address, None).map_err(|error| {
        Problem::bad_input(
            CommandCode::Usage,
            format!("--metrics: cannot listen on {address}: {error}"),
        )
        .help("give each process an address of its own")
    })
}

fn bind(config: &Config, of: Holder) -> Result<Listener, Problem> {
    let (name, address) = (of.table(), config.tables.listen.address(of));
    Listener::bind(address, config.tls(of)?).map_err(|error| {
        config
            .problem(&["listen", name], format!("cannot listen on {address}: {error}"))
            .help("stop what listens there, or choose another address")
    })
}
