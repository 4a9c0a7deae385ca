//! What this process has counted and timed, and what the store shows now, for Prometheus.
//!
//! Counters follow the audit entries that this process commits, so a sum over all processes counts
//! each once. Invariant: no label holds anything that an agent wrote.

use std::{
    fmt,
    sync::{
        LazyLock,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use prometheus_client::{
    encoding::text::{encode_eof, encode_registry},
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};
use writgate_core::{audit::Event, code::Code};
use writgate_store::{CommitReport, CountedEntry, Gauges};

/// A handler chooses its own codes, and may build one from a target's reply, so they need a cap.
const MAX_OUTCOME_SERIES: usize = 2000;
const BUCKETS: [f64; 14] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0];

type Labels<const COUNT: usize> = [(&'static str, String); COUNT];
type Seconds = Gauge<f64, AtomicU64>;

/// A timed part of the work on a proposal.
#[derive(Clone, Copy)]
pub enum Phase {
    Inspect,
    Plan,
    Policy,
    Commit,
    Apply,
    Observe,
}

/// In the order of [`Phase`].
const PHASES: [&str; 6] = ["inspect", "plan", "policy", "commit", "apply", "observe"];

/// Records the time from its creation to its drop.
pub struct Timer(Phase, Instant);

impl Drop for Timer {
    fn drop(&mut self) {
        METRICS.observe(self.0, self.1.elapsed());
    }
}

/// Times the phase until the result is dropped.
pub fn time(phase: Phase) -> Timer {
    Timer(phase, Instant::now())
}

pub fn count_notification(channel: &str, result: &'static str) {
    let labels = [("channel", channel.into()), ("result", result.into())];
    METRICS.notifications.get_or_create(&labels).inc();
}

/// The observer to give to the store.
pub fn count_commit(report: CommitReport) {
    match report {
        CommitReport::Took(time) => METRICS.observe(Phase::Commit, time),
        CommitReport::Stored(entry) => METRICS.count(entry),
        CommitReport::Failed => _ = METRICS.failed_commits.inc(),
    }
}

static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

struct Metrics {
    registry: Registry,
    proposals: Family<Labels<1>, Counter>,
    escalations: Family<Labels<1>, Counter>,
    outcomes: Family<Labels<3>, Counter>,
    outcome_series: AtomicUsize,
    refusals: Family<Labels<1>, Counter>,
    notifications: Family<Labels<2>, Counter>,
    // These have no labels, so that they start at 0 and an alert sees their first increase.
    unknown_actions: Counter,
    replayed_grants: Counter,
    invalid_grants: Counter,
    guard_refusals: Counter,
    unconfirmed_runs: Counter,
    tampered: Counter,
    failed_commits: Counter,
    phases: [Histogram; PHASES.len()],
}

fn add<M: prometheus_client::registry::Metric + Clone + Default>(
    registry: &mut Registry,
    name: &str,
    help: &str,
) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    fn new() -> Self {
        let mut registry = Registry::with_prefix("writgate");
        let all = &mut registry;
        let by_phase =
            Family::<Labels<1>, Histogram>::new_with_constructor(|| Histogram::new(BUCKETS));
        all.register("stage_duration_seconds", "Time spent in each stage", by_phase.clone());
        Self {
            proposals: add(all, "proposals", "Proposals that were taken"),
            escalations: add(all, "escalations", "Proposals that were put before people"),
            outcomes: add(all, "outcomes", "Outcomes, by action, state and code"),
            outcome_series: AtomicUsize::new(0),
            refusals: add(all, "refusals", "Attempts that became no proposal"),
            notifications: add(all, "notifications", "Tries to send a notification"),
            unknown_actions: add(
                all,
                "unknown_actions",
                "Attempts at an action that the agent lacks",
            ),
            replayed_grants: add(
                all,
                "replayed_grants",
                "Grants that turned up again after their spend",
            ),
            invalid_grants: add(all, "invalid_grants", "Grants that were forged or void"),
            guard_refusals: add(all, "guard_refusals", "Proposals that a guard stopped"),
            unconfirmed_runs: add(all, "unconfirmed_runs", "Runs that ended unconfirmed"),
            tampered: add(all, "tampered", "Stored proposals that are not what a role signed"),
            failed_commits: add(all, "failed_commits", "Transactions that the store did not take"),
            phases: PHASES.map(|phase| by_phase.get_or_create_owned(&[("stage", phase.into())])),
            registry,
        }
    }

    fn observe(&self, phase: Phase, time: Duration) {
        self.phases[phase as usize].observe(time.as_secs_f64());
    }

    fn count(&self, CountedEntry { event, action, code }: CountedEntry) {
        let alarm = match (event, &code) {
            (Event::Refused, Some(Code::UnknownAction)) => Some(&self.unknown_actions),
            (Event::GrantRefused, Some(Code::GrantSpent)) => Some(&self.replayed_grants),
            (Event::GrantRefused, _) => Some(&self.invalid_grants),
            (Event::Unconfirmed, _) => Some(&self.unconfirmed_runs),
            (Event::Tampered, _) => Some(&self.tampered),
            (Event::Denied, Some(code)) if code.is_guard_refusal() => Some(&self.guard_refusals),
            _ => None,
        };
        if let Some(alarm) = alarm {
            alarm.inc();
        }
        let code = code.map(|code| code.to_string()).unwrap_or_default();
        match event {
            Event::Proposed => self.proposals.get_or_create(&[("action", action)]).inc(),
            Event::Escalated => self.escalations.get_or_create(&[("action", action)]).inc(),
            // No label for the action: in a refusal, the agent chose that name.
            Event::Refused => self.refusals.get_or_create(&[("code", code)]).inc(),
            Event::GrantRefused | Event::Tampered => 0,
            _ => {
                let mut labels =
                    [("action", action), ("state", event.as_str().into()), ("code", code)];
                let is_new = self.outcomes.get(&labels).is_none();
                if is_new
                    && self.outcome_series.fetch_add(1, Ordering::Relaxed) >= MAX_OUTCOME_SERIES
                {
                    labels[2].1 = "other".into();
                }
                self.outcomes.get_or_create(&labels).inc()
            }
        };
    }
}

/// The OpenMetrics text. `gauges` is `None` if the store cannot be read, which leaves the counters.
pub fn render(gauges: Option<Gauges>) -> Result<String, fmt::Error> {
    let mut present = Registry::with_prefix("writgate");
    if let Some(gauges) = &gauges {
        add_gauges(&mut present, gauges);
    }
    add::<Gauge>(&mut present, "store_up", "Whether the store can be read")
        .set(gauges.is_some().into());
    let mut text = String::new();
    encode_registry(&mut text, &METRICS.registry)?;
    encode_registry(&mut text, &present)?;
    encode_eof(&mut text).map(|()| text)
}

fn add_gauges(all: &mut Registry, gauges: &Gauges) {
    let sizes: Family<Labels<1>, Gauge> = add(all, "open_proposals", "Unfinished proposals");
    for (state, size) in &gauges.open_proposals {
        sizes.get_or_create(&[("state", state.as_str().into())]).set(*size);
    }
    add::<Seconds>(all, "oldest_pending_age_seconds", "Age of the oldest pending proposal, or 0")
        .set(gauges.oldest_pending_age.as_secs_f64());
    add::<Gauge>(all, "pauses", "Pauses that hold").set(gauges.pauses as i64);
    let help = "Time since an executor of this kind was last heard of";
    let ages: Family<Labels<1>, Seconds> = add(all, "executor_heartbeat_age_seconds", help);
    for (kind, age) in &gauges.heartbeat_ages {
        ages.get_or_create(&[("kind", kind.to_string())]).set(age.as_secs_f64());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_beyond_the_limit_share_one_series() {
        let metrics = Metrics::new();
        for code in (0..MAX_OUTCOME_SERIES + 50).chain([0]) {
            metrics.count(CountedEntry {
                event: Event::Failed,
                action: "a".into(),
                code: Some(Code::parse(&code.to_string())),
            });
        }
        let count = |code: &str| {
            let labels =
                [("action", "a".into()), ("state", "failed".into()), ("code", code.into())];
            metrics.outcomes.get_or_create(&labels).get()
        };
        assert_eq!((count("2000"), count("0"), count("other")), (0, 2, 50));
    }
}
