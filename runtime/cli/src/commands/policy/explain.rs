//! `writgate policy explain`: says which rules decide a proposal, and why.

use std::{path::PathBuf, time::SystemTime};

use miette::Result;
use serde_json::json;
use writgate_core::{
    intent::IntentContent,
    names::{AgentName, ProposalId},
    ruling::{Ruling, Verdict},
    text::{excerpt, visible},
    time::Timestamp,
    value::Fields,
};
use writgate_policy::{Explanation, Finding, Outcome};
use writgate_problem::{Exit, Problem};

use super::{
    Project,
    decision::{
        Decision, {self},
    },
    replay::NEEDS_READ,
    supposing::{Obstacle, Planner, Supposition},
};
use crate::{commands::propose, context::Context};

const VALUE_CHARS: usize = 200;

/// Say which rules decide a proposal, and why
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate policy explain 019b5d2c-7f00-7a31-8c55-3f1e9a7b2c40
  writgate policy explain mail.send to=a@example.com subject=Hi body=Hello --agent support-bot
  writgate policy explain billing.refund.issue charge=ch_1 amount=9000 --agent support-bot \\
      --facts currency=usd paid=10000 refunded=0 disputed=false

Nothing is proposed and no target is read.")]
pub(crate) struct Explain {
    /// A stored proposal's id, or an action
    #[arg(value_name = "ID|ACTION")]
    subject: String,
    /// The action's params, as for `propose`
    params: Vec<String>,

    /// Who proposes the action
    #[arg(long, value_name = "NAME")]
    agent: Option<AgentName>,
    /// What `inspect` would find, written like params
    #[arg(long, num_args = 1..)]
    facts: Vec<String>,
    /// When it is decided [default: when the stored one was proposed, or now]
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
    /// A folder or a file of rules to ask, in place of the project's
    #[arg(long, value_name = "PATH")]
    policy: Option<PathBuf>,
}

impl Explain {
    pub(super) async fn run(self, context: &Context, project: &Project) -> Result<Exit> {
        let policies = project.policies(context, self.policy.as_ref())?;
        let (intent, at, recorded) = match self.subject.parse() {
            Ok(id) => self.stored(project, id).await?,
            Err(_) => {
                let at = self.at.unwrap_or_else(|| SystemTime::now().into());
                (self.supposed(project, at).await?, at, None)
            }
        };
        if policies.decide_stored(&intent, at).is_none() {
            let message = format!("these rules cannot judge {}: {NEEDS_READ}", intent.proposal_id);
            Err(Problem::bad_input("not-comparable", message)
                .help("give its action and params in place of the id, with --agent and --facts"))?;
        }
        let explanation = policies.explain(&intent, at);
        let decision = Decision::of(&explanation.ruling);
        let summary = intent.plan.as_ref().map(|plan| &plan.summary);

        let mut lines = vec![format!("{} proposes {} at {at}", intent.agent.name, intent.action)];
        lines.extend(summary.cloned());
        lines.push(String::new());
        lines.extend(findings(&explanation));
        lines.push(String::new());
        lines.extend(conclusion(&explanation.ruling));
        if let Some(then) = &recorded {
            lines.push(format!("At the time, policy answered {then}, by {}.", then.rule_names()));
        }
        let text: String = lines.iter().map(|line| format!("{}\n", visible(line))).collect();
        let reasons = conclusion(&explanation.ruling);
        let report = json!({
            "agent": intent.agent.name, "action": intent.action, "at": at, "summary": summary,
            "decision": decision, "reasons": reasons, "recorded": recorded,
            "findings": explanation.findings,
        });
        context.output.result(&report, text)?;
        Ok(Exit::Success)
    }

    async fn stored(
        &self,
        project: &Project,
        id: ProposalId,
    ) -> Result<(IntentContent, Timestamp, Option<Decision>)> {
        if self.agent.is_some() || !self.params.is_empty() || !self.facts.is_empty() {
            Err(Problem::bad_input(
                "usage",
                "a stored proposal has its own agent, params and facts",
            )
            .help("give its id alone, or an action in place of the id"))?;
        }
        let found =
            project.history()?.read(move |view| view.load(id)).await.map_err(Problem::from)?;
        let proposal = found.ok_or_else(|| {
            Problem::bad_input("not-found", format!("the store has no proposal {id}"))
        })?;
        if !decision::was_asked(&proposal) {
            let (state, code) = (proposal.state(), proposal.code());
            let message = format!("policy has not been asked about {id}: it is {state} ({code})");
            Err(Problem::bad_input("not-decided", message).help(proposal.message()))?;
        }
        let intent = project.as_of_today(proposal.intent()).map_err(|why| {
            Problem::bad_input("not-comparable", format!("today's policy cannot judge {id}: {why}"))
        })?;
        Ok((intent, self.at.unwrap_or(proposal.record().created_at), Decision::recorded(&proposal)))
    }

    async fn supposed(&self, project: &Project, at: Timestamp) -> Result<IntentContent, Problem> {
        let agent = self.agent.as_ref().ok_or_else(|| {
            let subject = excerpt(&self.subject, 100);
            Problem::bad_input("usage", format!("`{subject}` is not a proposal's id"))
                .help("for an action, say who proposes it with --agent NAME")
        })?;
        let supposition = Supposition {
            agent,
            attributes: None,
            action: &self.subject,
            params: fields(&self.params)?,
            facts: fields(&self.facts)?,
            at,
        };
        Planner::new(project)?.intent(supposition).await.map_err(|obstacle| match obstacle {
            Obstacle::Mistake("facts", message) => Problem::bad_input("bad-facts", message)
                .help("no target is read; say what it would show with --facts NAME=VALUE…"),
            Obstacle::Mistake(part, message) => Problem::bad_input(&format!("bad-{part}"), message),
            Obstacle::Refused(why) => Problem::new(
                Exit::Denied,
                why.code.as_str(),
                format!("the handler refuses it before policy is asked: {why}"),
            ),
        })
    }
}

fn fields(arguments: &[String]) -> Result<Fields, Problem> {
    serde_json::from_value(propose::params(arguments)?)
        .map_err(|_| Problem::bad_input("usage", "params and facts are each one JSON object"))
}

/// For each target, what each rule made of it and which values it read.
pub(super) fn findings(explanation: &Explanation) -> Vec<String> {
    let mut lines = Vec::new();
    for about_one in explanation.findings.chunk_by(|a, b| a.target == b.target) {
        lines.extend(about_one.first().map(|it| format!("Target::{}", json!(it.target))));
        for Finding { rule, place, effect, outcome, values, .. } in about_one {
            let (mark, detail) = match outcome {
                Outcome::Matched => ("matches", None),
                Outcome::OtherTarget => ("no match", Some("it is about another target".into())),
                Outcome::Unmet { condition } => ("no match", Some(format!("not met: {condition}"))),
                Outcome::Undecided => ("unknown", Some("it was blocked before its read".into())),
                Outcome::Failed { error } => ("ERROR", Some(error.clone())),
            };
            let place = if rule.starts_with(place) { String::new() } else { format!(" ({place})") };
            lines.push(format!("  {mark:<10}{effect:<10}{rule}{place}"));
            let values = values
                .iter()
                .map(|(path, value)| format!("{path} is {}", excerpt(value, VALUE_CHARS)));
            lines.extend(detail.into_iter().chain(values).map(|line| format!("{:22}{line}", "")));
        }
    }
    if lines.is_empty() {
        lines.push("No rule is about this agent and this action.".into());
    }
    lines
}

fn conclusion(ruling: &Ruling) -> Vec<String> {
    match &ruling.verdict {
        Verdict::Allow => vec![format!("allow: permitted by {}", ruling.rules.join(", "))],
        Verdict::Block(why) => vec![format!("block ({}): {why}", why.code)],
        Verdict::Escalate(escalations) => (escalations.iter())
            .map(|it| {
                format!("escalate to {} ({}): {}", decision::approvers(it), it.rule, it.reason)
            })
            .collect(),
    }
}
