//! A ruling, reduced to what can be compared between two policies, or with the record.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};
use writgate_core::{
    proposal::{Proposal, Stage},
    ruling::ADVISOR,
    ruling::{Escalation, Ruling, Verdict},
};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Answer {
    Allow,
    Escalate,
    Block,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Decision {
    pub answer: Answer,
    /// Who must approve, each like `2 of finance` or `1 of anyone`.
    pub approvers: BTreeSet<String>,
    pub rules: BTreeSet<String>,
}

impl Decision {
    pub(super) fn of(Ruling { verdict, rules }: &Ruling) -> Self {
        match verdict {
            Verdict::Allow => Self::new(Answer::Allow, [], rules),
            Verdict::Escalate(escalations) => Self::new(Answer::Escalate, escalations, rules),
            Verdict::Block(_) => Self::new(Answer::Block, [], rules),
        }
    }

    /// What policy answered at the time, if it was asked and the record tells.
    pub(super) fn recorded(proposal: &Proposal) -> Option<Self> {
        let record = proposal.record();
        // Limits and the advisor escalate too, under names that are no rule's.
        let rules: Vec<_> = record.rules.iter().filter(|rule| *rule != ADVISOR).cloned().collect();
        let by_rules = record.escalations.iter().filter(|each| rules.contains(&each.rule));
        let answer = match proposal.stage() {
            _ if !was_asked(proposal) => return None,
            _ if by_rules.clone().next().is_some() => Answer::Escalate,
            _ if record.grant.is_some() || !record.escalations.is_empty() => Answer::Allow,
            Stage::Denied(denial) if denial.cause.code.is_policy_block() => Answer::Block,
            // A pause, a limit or a cap refused what policy had either allowed or escalated.
            _ => return None,
        };
        Some(Self::new(answer, by_rules, &rules))
    }

    fn new<'a>(
        answer: Answer,
        escalations: impl IntoIterator<Item = &'a Escalation>,
        rules: &[String],
    ) -> Self {
        let approvers = escalations.into_iter().map(Escalation::approvers).collect();
        Self { answer, approvers, rules: rules.iter().cloned().collect() }
    }

    /// Ignores the rules' names, so that renaming a rule does not count as a change.
    pub(super) fn has_same_effect(&self, other: &Self) -> bool {
        (self.answer, &self.approvers) == (other.answer, &other.approvers)
    }

    pub fn rule_names(&self) -> String {
        match self.rules.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
            [] => "no rule".into(),
            rules => rules.join(", "),
        }
    }
}

/// `allow`, or `escalate to 2 of finance`.
impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.answer)?;
        let mut approvers = self.approvers.iter().enumerate();
        approvers
            .try_for_each(|(at, who)| write!(f, " {} {who}", if at == 0 { "to" } else { "and" }))
    }
}

pub(super) fn was_asked(proposal: &Proposal) -> bool {
    proposal.record().round > 0
}
