//! Lists the unfinished proposals that a changed config would end.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;
use writgate_core::{
    action::ActionSpec,
    lifecycle::Queue,
    names::{ActionName, AgentName, ProposalId},
};
use writgate_identity::Identities;
use writgate_store::{Result, Snapshot, WorkItem};

const IDS_SHOWN: usize = 10;

/// The unfinished proposals of an action that, or whose agent, is no longer what they were bound to.
#[derive(Debug, Serialize)]
pub struct Voided {
    pub action: ActionName,
    /// Set where it is the agent that has changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentName>,
    /// They end `denied`.
    pub waiting: Vec<ProposalId>,
    /// They stay `unconfirmed`, and nothing reads them back.
    pub unconfirmed: Vec<ProposalId>,
}

impl Voided {
    /// What serving these actions voids.
    pub fn by<'a>(
        action: impl Fn(&str) -> Option<&'a ActionSpec>,
        view: &mut dyn Snapshot,
    ) -> Result<Vec<Self>> {
        let mut voided = BTreeMap::new();
        for queue in Queue::BEFORE_RUN.into_iter().chain([Queue::Rereading]) {
            let outdated = view
                .all_in(queue)?
                .into_iter()
                .filter(|each| !action(&each.action).is_some_and(|spec| each.is_bound_to(spec)));
            for WorkItem { id, action, .. } in outdated {
                let of_action = voided.entry(action.clone()).or_insert_with(|| Self {
                    action,
                    agent: None,
                    waiting: Vec::new(),
                    unconfirmed: Vec::new(),
                });
                match queue {
                    Queue::Rereading => of_action.unconfirmed.push(id),
                    _ => of_action.waiting.push(id),
                }
            }
        }
        Ok(voided.into_values().collect())
    }

    /// The pending proposals that an approval would deny with these agents.
    pub fn by_agents(identities: &Identities, view: &mut dyn Snapshot) -> Result<Vec<Self>> {
        let mut voided = BTreeMap::<_, Vec<_>>::new();
        for WorkItem { id, action, .. } in view.all_in(Queue::Pending)? {
            let Some(proposal) = view.load(id)? else { continue };
            let agent = &proposal.intent().agent;
            if !identities.has_agent(agent) {
                voided.entry((action, agent.name.clone())).or_default().push(id);
            }
        }
        let of_agent = |((action, agent), waiting)| Self {
            action,
            agent: Some(agent),
            waiting,
            unconfirmed: Vec::new(),
        };
        Ok(voided.into_iter().map(of_agent).collect())
    }
}

impl fmt::Display for Voided {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.agent {
            Some(agent) => write!(f, "the agent `{agent}` is gone, or its attributes changed")?,
            None => write!(f, "the pin, settings or connection of `{}` changed", self.action)?,
        }
        let lists = [
            (&self.waiting, "waiting proposals that this config denies"),
            (&self.unconfirmed, "unconfirmed writes that this config cannot read back"),
        ];
        for (ids, what) in lists.into_iter().filter(|(ids, _)| !ids.is_empty()) {
            let shown: Vec<_> = ids.iter().take(IDS_SHOWN).map(ToString::to_string).collect();
            write!(f, "; {what}: {}", shown.join(", "))?;
            if ids.len() > IDS_SHOWN {
                write!(f, " and {} more", ids.len() - IDS_SHOWN)?;
            }
        }
        Ok(())
    }
}
