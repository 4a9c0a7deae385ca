//! How things stand: the stops, what waits, and whether people are asked about the right things.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use writgate_core::{
    audit::AuditId,
    code::Code,
    identity::Person,
    names::{ConnectionName, ProposalId},
    pause::Pause,
    proposal::State,
    time::Timestamp,
    value::{Failure, Fields},
};
use writgate_notify::failing_channels;
use writgate_sandbox::OutdatedPin;
use writgate_store::{Audience, Day, FIGURE_DAYS, Figure, Filter, Result, Tally, View};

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

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub at: Timestamp,
    /// Why this gate grants no write, where its config or its command line says so.
    pub stopped: Option<Failure>,
    /// What does not work now, although nobody has stopped it.
    #[serde(default)]
    pub faults: Vec<Failure>,
    /// Empty for a person who sees only what their groups decide.
    #[serde(default)]
    pub outdated_pins: Vec<OutdatedPin>,
    pub pauses: Vec<Pause>,
    pub pending: Pending,
    /// Null for a person who sees only what their groups decide.
    pub figures: Option<Figures>,
}

/// The pending proposals that a person may see.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pending {
    pub count: u32,
    /// There are too many to count, and `count` is the least.
    pub more: bool,
    /// Others may be pending, which this person may not see.
    #[serde(default)]
    pub partial: bool,
    pub by_agent: BTreeMap<String, u32>,
    pub oldest: Option<Oldest>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Oldest {
    pub proposal_id: ProposalId,
    pub created_at: Timestamp,
    pub age_seconds: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Figures {
    /// How many days they cover, today included.
    pub days: u32,
    /// The newest audit entries are not counted yet.
    pub behind: bool,
    pub actions: Vec<ActionFigures>,
    pub rules: Vec<RuleFigures>,
    pub unknown_actions: Vec<UnknownActions>,
    pub guards: Vec<GuardFigures>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ActionFigures {
    pub action: String,
    pub proposed: u64,
    pub escalated: u64,
    /// From 0 to 1.
    pub escalation_rate: f64,
    /// Oldest first.
    pub daily: Vec<DayFigures>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DayFigures {
    pub day: Timestamp,
    pub proposed: u64,
    pub escalated: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RuleFigures {
    pub rule: String,
    pub approved: u64,
    pub denied: u64,
    /// Nobody decided them in time.
    #[serde(default)]
    pub expired: u64,
    pub nearly_always_approved: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UnknownActions {
    pub agent: String,
    pub count: u64,
    /// Some of the names that it asked for, newest first.
    pub latest: Vec<Sighting>,
}

/// A guard as the config has it. Only an executor can read one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GuardSetup {
    pub name: String,
    /// Those whose writes it guards.
    pub connections: Vec<ConnectionName>,
    pub config: Fields,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GuardFigures {
    #[serde(flatten)]
    pub guard: GuardSetup,
    pub refusals: u64,
    /// The last refusal of each kind and day, newest first.
    pub latest: Vec<Sighting>,
}

/// One audit entry behind a count.
#[derive(Debug, Serialize, Deserialize)]
pub struct Sighting {
    pub at: Timestamp,
    pub proposal_id: Option<ProposalId>,
    pub action: String,
    pub message: String,
}

impl Gate {
    pub async fn status(&self, person: &Person) -> Result<Status, Refusal> {
        let setup = self.setup();
        let (person, has_executor) = (person.clone(), self.executor.is_some());
        let status = self.store.scan(move |view| {
            let (stopped, oversees) = (setup.writing.check().err(), setup.access.oversees(&person));
            let mut faults = Vec::new();
            if stopped.is_none() && !has_executor {
                faults.extend(missing_executor(view)?);
            }
            if oversees {
                faults.extend(failing_channels(view)?.into_iter().map(failing_channel));
            }
            Ok(Status {
                at: view.now(),
                stopped,
                faults,
                outdated_pins: if oversees { OutdatedPin::all_in(&setup.actions) } else { vec![] },
                pauses: view.pauses()?,
                pending: pending(view, &setup, &person)?,
                figures: oversees.then(|| figures(view, &setup.guards)).transpose()?,
            })
        });
        Ok(status.await?)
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
            self.store.write(move |tx| tx.add_to_figures(&count)).await?;
        }
        Ok(is_behind)
    }
}

impl Status {
    pub fn lacks_executor(&self) -> bool {
        self.faults.iter().any(|fault| fault.code == Code::NoExecutor)
    }
}

fn missing_executor(view: &mut View) -> Result<Option<Failure>> {
    let silence = match view.last_heartbeat()? {
        Some(at) if view.now().since(at) <= LONGEST_SILENCE => return Ok(None),
        Some(at) => format!("has been heard of since {at}"),
        None => "has been heard of yet".into(),
    };
    let message =
        format!("No executor that can write {silence}. Without one, no write is carried out.");
    Ok(Some(Failure::new(Code::NoExecutor, message)))
}

fn failing_channel((name, failures): (String, u32)) -> Failure {
    let tries = if failures == 1 { "try".into() } else { format!("{failures} tries") };
    let message = format!(
        "The last {tries} to notify through the channel `{name}` failed, so people may not hear of what waits. The log says why."
    );
    Failure::new(Code::ChannelFailing, message)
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
    for ((day, figure), tally) in count.tallies {
        match figure {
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
    let mut figures = Figures {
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
            action: record.link.subject.action.unwrap_or_default(),
        }));
    }
    Ok((tallies.iter().map(|tally| tally.total).sum(), latest))
}
