//! `writgate policy replay`: asks a candidate policy about the stored proposals.
//!
//! It holds one page of history and the totals, so its memory does not grow with the store.

use std::{collections::BTreeMap, fmt, path::PathBuf, str::FromStr, time::SystemTime};

use miette::Result;
use serde::Serialize;
use serde_json::{Value, json};
use writgate_core::{
    intent::IntentContent,
    names::{ActionName, AgentName, ProposalId},
    proposal::{Proposal, Stage, State},
    text::excerpt,
    time::{Period, Timestamp},
};
use writgate_policy::Policies;
use writgate_problem::{Exit, Problem};
use writgate_store::{Audience, Filter};

use super::{
    Project,
    decision::{Answer, Decision, was_asked},
};
use crate::{context::Context, table::Table};

const PAGE: usize = 200;
const LISTED: usize = 20;

/// List the stored decisions that a policy would change, and the escalation rate before and after
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate policy replay                    After an edit in the policies folder
  writgate policy replay candidate/ --since 30d
  writgate policy replay candidate/ --against policies/ --all

It only reads, and can run beside a server.")]
pub(crate) struct Replay {
    /// A folder or a file that holds the whole candidate policy [default: the project's]
    #[arg(value_name = "PATH")]
    candidate: Option<PathBuf>,

    /// Compare with these rules, not with what was decided at the time
    #[arg(long, value_name = "PATH")]
    against: Option<PathBuf>,
    /// Only proposals since then, like 30d or 2030-01-31T00:00:00Z
    #[arg(long, value_name = "WHEN")]
    since: Option<Since>,
    /// Only this agent's
    #[arg(long, value_name = "NAME")]
    agent: Option<AgentName>,
    /// Only this action's
    #[arg(long, value_name = "NAME")]
    action: Option<ActionName>,
    /// Print every change as it is found, not only the newest 20
    #[arg(long)]
    all: bool,
}

#[derive(Clone, Copy)]
struct Since(Timestamp);

impl FromStr for Since {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let ago = text.parse().map(|Period(ago)| Timestamp::from(SystemTime::now()) - ago);
        let time = ago.ok().or(text.parse().ok()).or(format!("{text}T00:00Z").parse().ok());
        time.map(Self).ok_or("write it like 30d, 2030-01-31 or 2030-01-31T12:00:00Z")
    }
}

impl Replay {
    pub(super) async fn run(self, context: &Context, project: &Project) -> Result<Exit> {
        let candidate = project.policies(context, self.candidate.as_ref())?;
        let baseline = self.against.as_ref().map(|path| project.policies(context, Some(path)));
        let judge = Judge { project, candidate, baseline: baseline.transpose()? };
        let store = project.history()?;
        let oldest = ProposalId::first_at(self.since.map_or_else(Timestamp::default, |it| it.0));
        let mut filter = Filter {
            audience: Audience::Everything,
            state: None,
            agent: self.agent.map(|name| name.to_string()),
            action: self.action.map(|name| name.to_string()),
            search: None,
            oldest_first: false,
            after: None,
            limit: PAGE,
        };
        let (mut totals, mut has_found_any) = (Totals::default(), false);
        loop {
            // A snapshot for each page: a long one would keep a server from trimming its journal.
            let asked = filter.clone();
            let page = store.scan(move |view| view.list(&asked)).await.map_err(Problem::from)?;
            for _ in page.untrusted.iter().filter(|id| **id >= oldest) {
                totals.skip("the stored row is not what was signed");
            }
            for proposal in page.proposals.iter().filter(|proposal| proposal.id() >= oldest) {
                has_found_any = true;
                match judge.replay(proposal, &mut totals) {
                    Some(change) if self.all => context.output.result(&change, &change)?,
                    Some(change) if totals.listed.len() < LISTED => totals.listed.push(change),
                    _ => {}
                }
            }
            filter.after = page.next.filter(|id| *id >= oldest);
            if filter.after.is_none() || context.output.reader_left() {
                break;
            }
        }
        if !has_found_any {
            context.output.warn("no stored proposal fits; check --agent, --action and --since");
        }
        if self.all && !context.output.json && totals.changed() > 0 {
            context.output.line("")?;
        }
        context.output.result(&totals.to_json(), &totals)?;
        Ok(Exit::Success)
    }
}

pub(super) const NEEDS_READ: &str =
    "it was blocked before its target was read, and the answer now depends on that read";

impl Project {
    /// A stored intent as today's rules can read it, or why they cannot.
    pub(super) fn as_of_today(
        &self,
        stored: &IntentContent,
    ) -> Result<IntentContent, &'static str> {
        let (spec, package) =
            self.actions.get(&stored.action).ok_or("its action is no longer pinned")?;
        if spec.connection != stored.connection {
            return Err("its action has another connection now");
        }
        if spec.binding.handler != stored.binding.handler {
            let schema = &package.schema;
            let facts_fit = match (&schema.facts, &stored.facts) {
                _ if package.is_read() => stored.plan.is_none(),
                (Some(record), Some(facts)) => {
                    record.check_facts(facts.clone(), &spec.settings).is_ok()
                }
                (Some(_), None) => stored.plan.is_none(),
                (record, _) => record.is_none() && stored.plan.is_some(),
            };
            if !facts_fit
                || schema.params.check_facts(stored.params.clone(), &spec.settings).is_err()
            {
                return Err("its params or facts do not fit the handler that is pinned now");
            }
        }
        let mut intent = stored.clone();
        // A new rule may read an attribute that the agent was given only later.
        if let Some(today) = self.config.tables.agents.get(&stored.agent.name) {
            for (name, value) in &today.attributes {
                intent.agent.attributes.entry(name.clone()).or_insert_with(|| value.clone());
            }
        }
        Ok(intent)
    }
}

struct Judge<'a> {
    project: &'a Project,
    candidate: Policies,
    baseline: Option<Policies>,
}

impl Judge<'_> {
    fn before(&self, proposal: &Proposal) -> Result<(IntentContent, Decision), &'static str> {
        if !was_asked(proposal) {
            return Err("policy was never asked");
        }
        let intent = self.project.as_of_today(proposal.intent())?;
        let decision = match &self.baseline {
            Some(rules) => {
                Decision::of(&rules.decide_stored(&intent, proposal.record().created_at).ok_or(NEEDS_READ)?)
            }
            None => Decision::recorded(proposal)
                .ok_or("a pause, limit or cap refused it, and policy's answer was not kept (--against includes these)")?,
        };
        Ok((intent, decision))
    }

    fn replay(&self, proposal: &Proposal, totals: &mut Totals) -> Option<Change> {
        let (intent, before) = self.before(proposal).map_err(|why| totals.skip(why)).ok()?;
        let at = proposal.record().created_at;
        let after = self.candidate.decide_stored(&intent, at).ok_or(NEEDS_READ);
        let after = Decision::of(&after.map_err(|why| totals.skip(why)).ok()?);
        totals.before.count(before.answer);
        totals.after.count(after.answer);
        if after.has_the_effect_of(&before) {
            return None;
        }
        let denied_by = match proposal.stage() {
            Stage::Denied(denial) => denial.person.clone(),
            _ => None,
        };
        totals.denied_now_allowed +=
            u64::from(denied_by.is_some() && after.answer == Answer::Allow);
        *totals.kinds.entry((intent.action.clone(), before.clone(), after.clone())).or_default() +=
            1;
        Some(Change {
            proposal_id: proposal.id(),
            at,
            agent: intent.agent.name,
            action: intent.action,
            summary: intent.plan.map(|plan| plan.summary),
            state: proposal.state(),
            denied_by,
            before,
            after,
        })
    }
}

#[derive(Serialize)]
struct Change {
    proposal_id: ProposalId,
    at: Timestamp,
    agent: AgentName,
    action: ActionName,
    summary: Option<String>,
    state: State,
    /// The person who denied it.
    denied_by: Option<String>,
    before: Decision,
    after: Decision,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { proposal_id, agent, state, before, after, .. } = self;
        let what = excerpt(self.summary.as_deref().unwrap_or(&self.action), 120);
        let by = self.denied_by.as_ref().map(|person| format!(" by {}", excerpt(person, 60)));
        let (before, after, by) = (before.answer, after.answer, by.unwrap_or_default());
        write!(f, "{proposal_id}  {before:>8} → {after:<8}  {agent}: {what} [{state}{by}]")
    }
}

#[derive(Default, Serialize)]
struct Answers {
    allow: u64,
    escalate: u64,
    block: u64,
}

impl Answers {
    fn count(&mut self, answer: Answer) {
        *match answer {
            Answer::Allow => &mut self.allow,
            Answer::Escalate => &mut self.escalate,
            Answer::Block => &mut self.block,
        } += 1;
    }

    fn total(&self) -> u64 {
        self.allow + self.escalate + self.block
    }

    fn escalation_rate(&self) -> f64 {
        self.escalate as f64 / self.total().max(1) as f64
    }
}

#[derive(Default)]
struct Totals {
    before: Answers,
    after: Answers,
    /// How often each kind of change occurs. There are only as many as the rules can make.
    kinds: BTreeMap<(ActionName, Decision, Decision), u64>,
    listed: Vec<Change>,
    denied_now_allowed: u64,
    skipped: BTreeMap<&'static str, u64>,
}

impl Totals {
    fn skip(&mut self, why: &'static str) {
        *self.skipped.entry(why).or_default() += 1;
    }

    fn changed(&self) -> u64 {
        self.kinds.values().sum()
    }

    fn to_json(&self) -> Value {
        let kinds = self.kinds.iter().map(|((action, before, after), count)| {
            json!({ "action": action, "before": before, "after": after, "count": count })
        });
        json!({
            "replayed": self.after.total(),
            "changed": self.changed(),
            "before": self.before,
            "after": self.after,
            "escalation_rate": {
                "before": self.before.escalation_rate(), "after": self.after.escalation_rate(),
            },
            "denied_now_allowed": self.denied_now_allowed,
            "kinds": kinds.collect::<Vec<_>>(),
            "newest": self.listed,
            "skipped": self.skipped,
        })
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.listed.iter().try_for_each(|change| writeln!(f, "{change}"))?;
        match self.changed() - self.listed.len() as u64 {
            _ if self.listed.is_empty() => {}
            0 => writeln!(f)?,
            more => writeln!(f, "… and {more} more; --all lists them\n")?,
        }
        if !self.kinds.is_empty() {
            let mut kinds = Table::new(["CHANGES", "ACTION", "BEFORE", "AFTER"]);
            for ((action, before, after), count) in &self.kinds {
                let [before, after] =
                    [before, after].map(|it| format!("{it} ({})", it.rule_names()));
                kinds.row([count, action, &before, &after]);
            }
            writeln!(f, "{kinds}")?;
        }
        let mut answers = Table::new(["", "ALLOW", "ESCALATE", "BLOCK", "ESCALATION RATE"]);
        for (name, it) in [("before", &self.before), ("after", &self.after)] {
            let rate = format!("{:.1}%", 100.0 * it.escalation_rate());
            answers.row([&name, &it.allow, &it.escalate, &it.block, &rate]);
        }
        writeln!(
            f,
            "{answers}\n{} of {} decisions would change.",
            self.changed(),
            self.after.total()
        )?;
        if self.denied_now_allowed > 0 {
            writeln!(f, "{} that a person denied would be allowed.", self.denied_now_allowed)?;
        }
        self.skipped.iter().try_for_each(|(why, count)| writeln!(f, "{count} left out: {why}."))
    }
}
