//! What this process has counted and timed, and what the store shows now, for Prometheus.
//!
//! Counters follow the audit entries that this process commits, so a sum over all processes counts
//! each once. Invariant: no label holds anything that an agent wrote.

use std::{
    sync::atomic::{AtomicU64, AtomicUsize, Ordering},
    time::{Duration, Instant},
};

use prometheus_client::{
    encoding::text::{encode_eof, encode_registry},
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};
use writgate_core::{
    audit::{Entry, Event},
    proposal::State,
    time::Timestamp,
};

use crate::{Audience, Result, Store, StoreError, Tx, View, sql::params};

/// A handler chooses its own codes, and may build one from a target's reply.
const MAX_OUTCOME_SERIES: usize = 2000;
const BUCKETS: [f64; 14] =
    [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0];

type Labels<const COUNT: usize> = [(&'static str, String); COUNT];
type Seconds = Gauge<f64, AtomicU64>;

/// A part of a proposal's way that is timed.
#[derive(Clone, Copy)]
pub enum Step {
    Inspect,
    Plan,
    Policy,
    Commit,
    Apply,
    Observe,
}

/// In the order of [`Step`].
const STEPS: [&str; 6] = ["inspect", "plan", "policy", "commit", "apply", "observe"];

/// Records the time from its making to its drop.
pub struct Timer<'a>(&'a Histogram, Instant);

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.0.observe(self.1.elapsed().as_secs_f64());
    }
}

/// What is kept of an audit entry until its transaction is on disk.
pub(crate) struct Happening {
    event: Event,
    action: String,
    code: String,
}

pub struct Metrics {
    registry: Registry,
    proposals: Family<Labels<1>, Counter>,
    escalations: Family<Labels<1>, Counter>,
    outcomes: Family<Labels<3>, Counter>,
    outcome_series: AtomicUsize,
    refusals: Family<Labels<1>, Counter>,
    notifications: Family<Labels<2>, Counter>,
    // These have no labels, so that they start at 0 and an alert sees their first step.
    unknown_actions: Counter,
    replayed_grants: Counter,
    invalid_grants: Counter,
    guard_refusals: Counter,
    unconfirmed_runs: Counter,
    tampered: Counter,
    pub(crate) failed_commits: Counter,
    steps: [Histogram; STEPS.len()],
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
    pub(crate) fn new() -> Self {
        let mut registry = Registry::with_prefix("writgate");
        let all = &mut registry;
        let by_step =
            Family::<Labels<1>, Histogram>::new_with_constructor(|| Histogram::new(BUCKETS));
        all.register("stage_duration_seconds", "Time spent in each stage", by_step.clone());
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
            steps: STEPS.map(|step| by_step.get_or_create_owned(&[("stage", step.into())])),
            registry,
        }
    }

    pub fn time(&self, step: Step) -> Timer<'_> {
        Timer(&self.steps[step as usize], Instant::now())
    }

    pub fn count_notification(&self, channel: &str, result: &'static str) {
        self.notifications
            .get_or_create(&[("channel", channel.into()), ("result", result.into())])
            .inc();
    }

    pub(crate) fn count(&self, Happening { event, action, code }: Happening) {
        let alarm = match (event, code.as_str()) {
            (Event::Refused, "unknown-action") => Some(&self.unknown_actions),
            (Event::GrantRefused, "grant-spent") => Some(&self.replayed_grants),
            (Event::GrantRefused, _) => Some(&self.invalid_grants),
            (Event::Unconfirmed, _) => Some(&self.unconfirmed_runs),
            (Event::Tampered, _) => Some(&self.tampered),
            (Event::Denied, code) if code.starts_with("guard-") => Some(&self.guard_refusals),
            _ => None,
        };
        if let Some(alarm) = alarm {
            alarm.inc();
        }
        match event {
            Event::Proposed => self.proposals.get_or_create(&[("action", action)]).inc(),
            Event::Escalated => self.escalations.get_or_create(&[("action", action)]).inc(),
            // Its action is whatever the agent asked for.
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

impl Tx<'_> {
    /// Must run before the agenda is brought up to date with the entry's proposal.
    pub(crate) fn count_after_commit(
        &mut self,
        Entry { event, subject, .. }: &Entry,
    ) -> Result<()> {
        use Event::*;
        let is_counted = match event {
            // A reread that sees something new leaves a further entry for the same run.
            Unconfirmed => !self.exists(
                "SELECT 1 FROM agenda WHERE proposal_id = ?1 AND queue = 'rereading'",
                params![subject.proposal_id],
            )?,
            Proposed | Escalated | Refused | Executed | Accepted | Denied | Failed
            | GrantRefused | Tampered => true,
            _ => false,
        };
        if is_counted {
            let [action, code] =
                [&subject.action, &subject.code].map(|text| text.clone().unwrap_or_default());
            self.happenings.push(Happening { event: *event, action, code });
        }
        Ok(())
    }

    /// Says that an executor which writes, or one which only reads, is alive.
    pub fn beat(&mut self, can_write: bool) -> Result<()> {
        let sql = "INSERT INTO heartbeats (kind, at) VALUES (?1, ?2) ON CONFLICT (kind) DO UPDATE SET at = ?2";
        self.execute(sql, params![if can_write { "writing" } else { "reading" }, self.now])
    }
}

impl View<'_> {
    /// The same in every process.
    fn measure(&mut self, all: &mut Registry) -> Result<()> {
        let sizes: Family<Labels<1>, Gauge> = add(all, "open_proposals", "Unfinished proposals");
        let in_state = |queues| format!("SELECT count(*) FROM agenda WHERE queue IN ({queues})");
        for (state, queues) in [
            (State::Planning, "'inspecting', 'inspected'"),
            (State::Pending, "'pending'"),
            (State::Approved, "'approved'"),
            (State::Running, "'running'"),
            (State::Unconfirmed, "'rereading'"),
        ] {
            let size = self.row(&in_state(queues), &[], |row| row.number())?.unwrap_or(0);
            sizes.get_or_create(&[("state", state.as_str().into())]).set(size);
        }
        let now = self.now;
        let oldest = self.oldest_pending(&Audience::Everything, |_| true)?;
        let waited = oldest.map_or(Duration::ZERO, |oldest| now.since(oldest.record().created_at));
        add::<Seconds>(
            all,
            "oldest_pending_age_seconds",
            "Age of the oldest pending proposal, or 0",
        )
        .set(waited.as_secs_f64());
        add::<Gauge>(all, "pauses", "Pauses that hold").set(self.pauses()?.len() as i64);

        let help = "Time since an executor of this kind was last heard of";
        let silences: Family<Labels<1>, Seconds> = add(all, "executor_heartbeat_age_seconds", help);
        for kind in ["writing", "reading"] {
            let sql = "SELECT at FROM heartbeats WHERE kind = ?1";
            let at: Option<Timestamp> = self.row(sql, params![kind], |row| row.time())?;
            if let Some(at) = at {
                silences.get_or_create(&[("kind", kind.into())]).set(now.since(at).as_secs_f64());
            }
        }
        Ok(())
    }
}

impl Store {
    pub fn metrics(&self) -> &Metrics {
        &self.shared.metrics
    }

    /// In the OpenMetrics text format. Without the store it still has this process's counters.
    pub async fn report_metrics(&self) -> Result<String> {
        let measured = self.scan(|view| {
            let mut present = Registry::with_prefix("writgate");
            view.measure(&mut present).map(|()| present)
        });
        let measured = measured.await;
        let is_up = measured.is_ok();
        let mut present = measured.unwrap_or_else(|_| Registry::with_prefix("writgate"));
        add::<Gauge>(&mut present, "store_up", "Whether the store can be read").set(is_up.into());
        let mut text = String::new();
        [&self.metrics().registry, &present]
            .into_iter()
            .try_for_each(|registry| encode_registry(&mut text, registry))
            .and_then(|()| encode_eof(&mut text))
            .map_err(|error| StoreError::Invalid(error.to_string()))?;
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_beyond_the_limit_share_one_series() {
        let metrics = Metrics::new();
        for code in (0..MAX_OUTCOME_SERIES + 50).chain([0]) {
            metrics.count(Happening {
                event: Event::Failed,
                action: "a".into(),
                code: code.to_string(),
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
