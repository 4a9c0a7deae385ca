//! Says which rules decide a proposal, and why.

use std::fmt;

use serde::Serialize;
use serde_json::json;
use writgate_core::{
    code::Code,
    intent::IntentContent,
    names::{ActionName, AgentName, ProposalId},
    ruling::{Ruling, Verdict},
    text::{excerpt, visible},
    time::Timestamp,
};
use writgate_policy::{Explanation, Finding, Outcome};
use writgate_problem::{CommandCode, Exit, Problem};

use super::{
    NEEDS_READ, Project,
    decision::{self, Decision},
    hypothetical::{Hypothetical, NoIntent, Planner},
};

const VALUE_CHARS: usize = 200;

#[derive(Serialize)]
pub struct Explained {
    agent: AgentName,
    action: ActionName,
    at: Timestamp,
    summary: Option<String>,
    decision: Decision,
    reasons: Vec<String>,
    /// For a stored proposal, what policy answered at the time.
    recorded: Option<Decision>,
    findings: Vec<Finding>,
}

impl Project<'_> {
    /// Without `at`, it is decided at the time when it was proposed.
    pub async fn explain_stored(
        &self,
        id: ProposalId,
        at: Option<Timestamp>,
    ) -> Result<Explained, Problem> {
        let found = self.config.store()?.open_existing()?.read(move |view| view.load(id)).await?;
        let proposal = found.ok_or_else(|| {
            Problem::bad_input(Code::NotFound, format!("the store has no proposal {id}"))
        })?;
        if !decision::was_asked(&proposal) {
            let (state, code) = (proposal.state(), proposal.code());
            let message = format!("policy has not been asked about {id}: it is {state} ({code})");
            Err(Problem::bad_input(CommandCode::NotDecided, message).help(proposal.message()))?;
        }
        let intent = self.as_of_today(proposal.intent()).map_err(|why| {
            Problem::bad_input(
                CommandCode::NotComparable,
                format!("today's policy cannot judge {id}: {why}"),
            )
        })?;
        let at = at.unwrap_or(proposal.record().created_at);
        self.explain_intent(intent, at, Decision::recorded(&proposal))
    }

    pub async fn explain(&self, proposal: Hypothetical<'_>) -> Result<Explained, Problem> {
        let at = proposal.at;
        let intent = Planner::new(self)?.intent(proposal).await.map_err(|error| match error {
            NoIntent::Mistake("facts", message) => {
                Problem::bad_input(CommandCode::BadFacts, message)
                    .help("no target is read; say what it would show with --facts NAME=VALUE…")
            }
            NoIntent::Mistake("agent", message) => {
                Problem::bad_input(CommandCode::BadAgent, message)
            }
            NoIntent::Mistake("action", message) => {
                Problem::bad_input(CommandCode::BadAction, message)
            }
            NoIntent::Mistake(_, message) => Problem::bad_input(CommandCode::BadParams, message),

            NoIntent::Refused(why) => Problem::new(
                Exit::Denied,
                why.code.clone(),
                format!("the handler refuses it before policy is asked: {why}"),
            ),
        })?;
        self.explain_intent(intent, at, None)
    }

    fn explain_intent(
        &self,
        intent: IntentContent,
        at: Timestamp,
        recorded: Option<Decision>,
    ) -> Result<Explained, Problem> {
        if self.policies.decide_stored(&intent, at).is_none() {
            let message = format!("these rules cannot judge {}: {NEEDS_READ}", intent.proposal_id);
            Err(Problem::bad_input(CommandCode::NotComparable, message)
                .help("give its action and params in place of the id, with --agent and --facts"))?;
        }
        let Explanation { ruling, findings } = self.policies.explain(&intent, at);
        let (decision, reasons) = (Decision::of(&ruling), conclusion(&ruling));
        let (agent, action) = (intent.agent.name, intent.action);
        let summary = intent.plan.map(|plan| plan.summary);
        Ok(Explained { agent, action, at, summary, decision, reasons, recorded, findings })
    }
}

impl fmt::Display for Explained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![format!("{} proposes {} at {}", self.agent, self.action, self.at)];
        lines.extend(self.summary.clone());
        lines.push(String::new());
        lines.extend(describe(&self.findings));
        lines.push(String::new());
        lines.extend(self.reasons.clone());
        if let Some(then) = &self.recorded {
            lines.push(format!("At the time, policy answered {then}, by {}.", then.rule_names()));
        }
        lines.iter().try_for_each(|line| writeln!(f, "{}", visible(line)))
    }
}

/// For each target, what each rule made of it and which values it read.
pub(super) fn describe(findings: &[Finding]) -> Vec<String> {
    let mut lines = Vec::new();
    for about_one in findings.chunk_by(|a, b| a.target == b.target) {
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
            .map(|it| format!("escalate to {} ({}): {}", it.approvers(), it.rule, it.reason))
            .collect(),
    }
}
