//! How things stand: the stops, what waits, and whether people are asked about the right things.

mod in_force;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use writgate_api::in_force::Process;
use writgate_api::status::{
    ActionFigures, DayFigures, DayTotals, Figures, GuardFigures, GuardSetup, Oldest, OutdatedPin,
    Pending, RuleFigures, Sighting, Status, Stop, UnknownActions,
};
use writgate_core::{
    audit::AuditId, code::Code, identity::Person, proposal::State, time::Timestamp,
};
use writgate_notify::failing_channels;
use writgate_sandbox::{Actions, Superseded};
use writgate_store::{Audience, Day, FIGURE_DAYS, Figure, Filter, Lock, Result, Tally, Turn, View};

use crate::{Gate, Refusal, Setup};

/// An executor leaves a sign of life every 10 s.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
pub(crate) const MAX_PENDING_COUNTED: u32 = 10_000;
/// A rule is called a formality from this many decisions on, if this share of them were approvals.
const FORMALITY: (u64, f64) = (10, 0.95);
const LATEST_SHOWN: usize = 5;
/// Fewer new audit entries than this are counted by whoever asks, and are not worth a commit.
const WORTH_STORING: u64 = 256;
const COUNT_AGAIN: Duration = Duration::from_secs(1);
/// Leaves the machine to proposals while a long log is caught up on.
const CATCH_UP_PAUSE: Duration = Duration::from_millis(25);

impl Gate {
    pub async fn status(&self, person: &Person) -> Result<Status, Refusal> {
        let setup = self.setup();
        let (person, has_executor) = (person.clone(), self.executor.is_some());
        let own_process = self.own_process.get().cloned();
        let status = self.store.scan(move |view| {
            let (stopped, oversees) = (setup.writing.check().err(), setup.access.oversees(&person));
            let mut faults = Vec::new();
            if stopped.is_none() && !has_executor {
                faults.extend(missing_executor(view)?);
            }
            let mut in_force = None;
            if oversees {
                let (failing, own) = (failing_channels(view)?, own_process.map(|look| look()));
                let all = in_force.insert(in_force::in_force(view, &setup, own, &failing)?);
                faults.extend(failing.into_iter().map(failing_channel));
                faults.extend(ended_logins(view, &setup.actions)?);
                faults.extend(Process::warnings(&all.processes, view.now()));
            }
            Ok(Status {
                at: view.now(),
                stopped: stopped.map(|why| Stop { code: why.code, message: why.message }),
                faults,
                outdated_pins: if oversees { outdated_pins(&setup.actions) } else { vec![] },
                pauses: view.pauses()?,
                pending: pending(view, &setup, &person)?,
                in_force,
                figures: oversees.then(|| figures(view, &setup.guards)).transpose()?,
            })
        });
        Ok(status.await?)
    }

    /// `look` says what this process runs, and what its files say at that moment.
    pub fn describe_process_by(&self, look: impl Fn() -> Process + Send + Sync + 'static) {
        self.own_process.get_or_init(|| Arc::new(look));
    }

    pub async fn pending(&self, person: &Person) -> Result<Pending, Refusal> {
        let (setup, person) = (self.setup(), person.clone());
        Ok(self.store.scan(move |view| pending(view, &setup, &person)).await?)
    }

    /// Keeps the stored figures close behind the audit log.
    pub(crate) async fn follow_audit_log(&self) {
        let mut pause = COUNT_AGAIN;
        loop {
            tokio::time::sleep(pause).await;
            pause = match self.store_new_figures().await {
                Ok(true) => CATCH_UP_PAUSE,
                Ok(false) => COUNT_AGAIN,
                Err(error) => {
                    tracing::warn!(%error, "the status figures cannot be brought up to date");
                    COUNT_AGAIN * 30
                }
            };
        }
    }

    /// Says whether there is more to count.
    async fn store_new_figures(&self) -> Result<bool> {
        let count = self.store.scan(|view| view.count_new_entries()).await?;
        let is_behind = count.is_behind;
        if count.entries() >= WORTH_STORING {
            self.store
                .write(Turn::ROUTINE.locking(Lock::Figures), move |tx| tx.add_to_figures(&count))
                .await?;
        }
        Ok(is_behind)
    }
}

pub fn outdated_pins(actions: &Actions) -> Vec<OutdatedPin> {
    let outdated = actions.iter().filter_map(|(action, pinned)| {
        let old = Superseded::of(&pinned.handler.digest())?;
        Some(OutdatedPin {
            action: action.to_string(),
            handler: old.name.into(),
            version: old.version.into(),
            corrections: old.corrections.iter().map(ToString::to_string).collect(),
        })
    });
    outdated.collect()
}

fn missing_executor(view: &mut View) -> Result<Option<Stop>> {
    let silence = match view.last_heartbeat()? {
        Some(at) if view.now().since(at) <= LONGEST_SILENCE => return Ok(None),
        Some(at) => format!("has been heard of since {at}"),
        None => "has been heard of yet".into(),
    };
    let message =
        format!("No executor that can write {silence}. Without one, no write is carried out.");
    Ok(Some(Stop { code: Code::NoExecutor, message }))
}

fn ended_logins(view: &mut View, actions: &Actions) -> Result<Vec<Stop>> {
    let mut refused = view.refused_logins()?;
    refused.retain(|name| actions.values().any(|action| action.spec.connection == *name));
    let faults = refused.iter().map(|name| {
        let message = format!(
            "The provider has ended the login of the connection `{name}`, so proposals that need it \
             are denied. Run `writgate connection login {name}`, or `logout` if it is no longer used."
        );
        Stop { code: Code::LoginNeeded, message }
    });
    Ok(faults.collect())
}

fn failing_channel((name, failures): (String, u32)) -> Stop {
    let tries = if failures == 1 { "try".into() } else { format!("{failures} tries") };
    let message = format!(
        "The last {tries} to notify through the channel `{name}` failed, so people may not hear of what waits. The log says why."
    );
    Stop { code: Code::ChannelFailing, message }
}

fn pending(view: &mut View, setup: &Setup, person: &Person) -> Result<Pending> {
    let audience = setup.access.audience(person);
    let (by_agent, more) = view.pending_by_agent(&audience, MAX_PENDING_COUNTED)?;
    // Only those who see the figures learn whether there are others.
    let partial = !setup.access.oversees(person)
        || view.pending_by_agent(&Audience::Everything, MAX_PENDING_COUNTED)?.0 != by_agent;
    let first =
        Filter { state: Some(State::Pending), oldest_first: true, ..Filter::of(audience, 1) };
    let oldest = view.list(&first)?.proposals.first().map(|proposal| {
        let created_at = proposal.record().created_at;
        let age_seconds = view.now().since(created_at).as_secs();
        Oldest { proposal_id: proposal.id(), created_at, age_seconds }
    });
    Ok(Pending { count: by_agent.values().sum(), more, partial, by_agent, oldest })
}

fn figures(view: &mut View, guards: &[GuardSetup]) -> Result<Figures> {
    let count = view.figures()?;
    // Proposed and escalated for each day; approved, denied and expired.
    let mut actions = BTreeMap::<String, BTreeMap<Day, [u64; 2]>>::new();
    let mut rules = BTreeMap::<String, [u64; 3]>::new();
    let [mut unknown, mut refused] = [(); 2].map(|()| BTreeMap::<String, Vec<Tally>>::new());
    let mut waits = BTreeMap::<Day, [u64; 2]>::new();
    for ((day, figure), tally) in count.tallies {
        match figure {
            Figure::Waited => waits.entry(day).or_default()[0] = tally.total,
            Figure::WaitedSeconds => waits.entry(day).or_default()[1] = tally.total,
            Figure::Proposed { action } => {
                actions.entry(action).or_default().entry(day).or_default()[0] = tally.total;
            }
            Figure::Escalated { action } => {
                actions.entry(action).or_default().entry(day).or_default()[1] = tally.total;
            }
            Figure::Approved { rule } => rules.entry(rule).or_default()[0] += tally.total,
            Figure::Denied { rule } => rules.entry(rule).or_default()[1] += tally.total,
            Figure::Expired { rule } => rules.entry(rule).or_default()[2] += tally.total,
            Figure::UnknownAction { agent, .. } => unknown.entry(agent).or_default().push(tally),
            Figure::GuardRefused { guard, .. } => refused.entry(guard).or_default().push(tally),
        }
    }
    let now = view.now();
    let daily = Day::all_kept(now).map(|day| {
        let total =
            |index: usize| actions.values().filter_map(|days| Some(days.get(&day)?[index])).sum();
        let (escalated, [waited, seconds]): (u64, _) =
            (total(1), waits.get(&day).copied().unwrap_or_default());
        DayTotals {
            day: day.start(),
            proposed: escalated.max(total(0)),
            escalated,
            mean_wait_seconds: seconds.checked_div(waited),
        }
    });
    let mut figures = Figures {
        daily: daily.collect(),
        days: FIGURE_DAYS,
        behind: count.is_behind,
        actions: actions.into_iter().map(|(name, days)| action_figures(name, &days, now)).collect(),
        rules: rules.into_iter().map(rule_figures).collect(),
        unknown_actions: Vec::new(),
        guards: Vec::new(),
    };
    figures.actions.sort_by(|a, b| b.escalation_rate.total_cmp(&a.escalation_rate));
    figures.rules.sort_by_key(|rule| !rule.nearly_always_approved);
    for (agent, tallies) in unknown {
        let (count, latest) = sightings(view, &tallies)?;
        figures.unknown_actions.push(UnknownActions { agent, count, latest });
    }
    for guard in guards {
        let (refusals, latest) = sightings(view, &refused.remove(&guard.name).unwrap_or_default())?;
        figures.guards.push(GuardFigures { guard: guard.clone(), refusals, latest });
    }
    Ok(figures)
}

fn action_figures(action: String, days: &BTreeMap<Day, [u64; 2]>, now: Timestamp) -> ActionFigures {
    let daily = Day::all_kept(now).map(|day| {
        let [proposed, escalated] = days.get(&day).copied().unwrap_or_default();
        // One that was proposed just before midnight can be stored just after it.
        DayFigures { day: day.start(), proposed: proposed.max(escalated), escalated }
    });
    let daily: Vec<_> = daily.collect();
    let proposed: u64 = daily.iter().map(|day| day.proposed).sum();
    let escalated: u64 = daily.iter().map(|day| day.escalated).sum();
    let escalation_rate = escalated as f64 / proposed.max(1) as f64;
    ActionFigures { action, proposed, escalated, escalation_rate, daily }
}

fn rule_figures((rule, [approved, denied, expired]): (String, [u64; 3])) -> RuleFigures {
    let (decided, (least, share)) = (approved + denied, FORMALITY);
    let nearly_always_approved = decided >= least && approved as f64 >= decided as f64 * share;
    RuleFigures { rule, approved, denied, expired, nearly_always_approved }
}

/// The tallies' total, and their newest entries as the audit log vouches for them.
fn sightings(view: &mut View, tallies: &[Tally]) -> Result<(u64, Vec<Sighting>)> {
    let mut ids: Vec<AuditId> = tallies.iter().map(|tally| tally.latest).collect();
    ids.sort_unstable();
    let mut latest = Vec::new();
    for id in ids.into_iter().rev().take(LATEST_SHOWN) {
        latest.extend(view.audit_record(id)?.map(|record| Sighting {
            at: record.link.at,
            proposal_id: record.link.subject.proposal_id,
            message: record.message().unwrap_or_default().into(),
            action: record.link.heading.subject.action.unwrap_or_default(),
        }));
    }
    Ok((tallies.iter().map(|tally| tally.total).sum(), latest))
}
