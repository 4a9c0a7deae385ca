//! Asks a candidate policy about the stored proposals.
//!
//! It holds one page of history and the totals, so its memory does not grow with the store.

use std::{collections::BTreeMap, fmt, path::Path};

use miette::Result;
use serde::Serialize;
use serde_json::{Value, json};
use writgate_core::{
    intent::IntentContent,
    names::{ActionName, AgentName, ProposalId},
    proposal::{Proposal, Stage, State},
    text::excerpt,
    time::Timestamp,
};
use writgate_policy::Policies;
use writgate_problem::{Problem, Warn};
use writgate_store::{Audience, Filter, Store};

use super::{
    NEEDS_READ, Project,
    decision::{Answer, Decision, was_asked},
    load_policies,
};

const PAGE: usize = 200;

/// Which stored proposals to replay.
pub struct Selection {
    pub since: Option<Timestamp>,
    pub agent: Option<AgentName>,
    pub action: Option<ActionName>,
}

pub struct Replay<'a> {
    /// Its policy is the candidate.
    project: &'a Project<'a>,
    /// The rules to compare with. `None` compares with what was decided at the time.
    baseline: Option<Policies>,
    store: Store,
    oldest: ProposalId,
    next_page: Option<Filter>,
}

impl<'a> Replay<'a> {
    pub fn new(
        project: &'a Project,
        against: Option<&Path>,
        only: Selection,
        warn: Warn,
    ) -> Result<Self> {
        let Project { config, actions, .. } = project;
        let baseline =
            against.map(|path| load_policies(config, actions, Some(path), warn)).transpose()?;
        let next_page = Some(Filter {
            agent: only.agent.map(|name| name.to_string()),
            action: only.action.map(|name| name.to_string()),
            ..Filter::of(Audience::Everything, PAGE)
        });
        let store = config.store()?.open_existing()?;
        let oldest = ProposalId::first_at(only.since.unwrap_or_default());
        Ok(Self { project, baseline, store, oldest, next_page })
    }

    /// The changes in the next page of history, the newest first, or `None` at the end.
    pub async fn next_page(&mut self, totals: &mut Totals) -> Result<Option<Vec<Change>>, Problem> {
        let Some(filter) = self.next_page.clone() else { return Ok(None) };
        // A snapshot for each page: a long one would keep a server from trimming its journal.
        let mut page = self.store.scan(move |view| view.list(&filter)).await?;
        let after = page.next.filter(|id| *id >= self.oldest);
        self.next_page = after.and(self.next_page.take()).map(|rest| Filter { after, ..rest });
        for _ in page.untrusted.iter().filter(|id| **id >= self.oldest) {
            totals.skip("the stored row is not what was signed");
        }
        page.proposals.retain(|proposal| proposal.id() >= self.oldest);
        totals.has_found_any |= !page.proposals.is_empty();
        Ok(Some(page.proposals.iter().filter_map(|each| self.replay(each, totals)).collect()))
    }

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
        let after = self.project.policies.decide_stored(&intent, at).ok_or(NEEDS_READ);
        let after = Decision::of(&after.map_err(|why| totals.skip(why)).ok()?);
        totals.before.count(before.answer);
        totals.after.count(after.answer);
        if after.has_same_effect(&before) {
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
pub struct Change {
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
pub struct Answers {
    pub allow: u64,
    pub escalate: u64,
    pub block: u64,
}

impl Answers {
    fn count(&mut self, answer: Answer) {
        *match answer {
            Answer::Allow => &mut self.allow,
            Answer::Escalate => &mut self.escalate,
            Answer::Block => &mut self.block,
        } += 1;
    }

    pub fn total(&self) -> u64 {
        self.allow + self.escalate + self.block
    }

    pub fn escalation_rate(&self) -> f64 {
        self.escalate as f64 / self.total().max(1) as f64
    }
}

#[derive(Default)]
pub struct Totals {
    pub before: Answers,
    pub after: Answers,
    /// How often each kind of change occurs. There are only as many as the rules can make.
    pub kinds: BTreeMap<(ActionName, Decision, Decision), u64>,
    pub has_found_any: bool,
    pub denied_now_allowed: u64,
    pub skipped: BTreeMap<&'static str, u64>,
}

impl Totals {
    fn skip(&mut self, why: &'static str) {
        *self.skipped.entry(why).or_default() += 1;
    }

    pub fn changed(&self) -> u64 {
        self.kinds.values().sum()
    }

    pub fn to_json(&self, newest: &[Change]) -> Value {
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
            "newest": newest,
            "skipped": self.skipped,
        })
    }
}
