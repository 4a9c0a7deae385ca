//! Holds the stored proposals against a config and a policy that came after them.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;
use writgate_core::{
    grant::Ledger,
    keys::Role,
    names::{ActionName, AgentName, ProposalId},
    proposal::{Kind, Proposal, Stage},
    ruling::{Ruling, Verdict},
    value::Failure,
};
use writgate_identity::Identities;
use writgate_sandbox::Actions;
use writgate_store::{Appointment, Queue, Result, Tx, View};

use crate::{
    Gate, Setup,
    decision::{are_answered, lasting_escalations},
    expiry::ENDED_AT_ONCE,
};

const IDS_SHOWN: usize = 10;
const NOT_YET_RUNNING: [Queue; 4] =
    [Queue::Inspecting, Queue::Inspected, Queue::Pending, Queue::Approved];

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
    pub fn by(actions: &Actions, view: &mut View) -> Result<Vec<Self>> {
        let mut voided = BTreeMap::new();
        for queue in NOT_YET_RUNNING.into_iter().chain([Queue::Rereading]) {
            let outdated =
                view.all_in(queue)?.into_iter().filter(|each| !is_current(each, actions));
            for Appointment { id, action, .. } in outdated {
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
    pub fn by_agents(identities: &Identities, view: &mut View) -> Result<Vec<Self>> {
        let mut voided = BTreeMap::<_, Vec<_>>::new();
        for Appointment { id, action, .. } in view.all_in(Queue::Pending)? {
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

fn is_current(appointment: &Appointment, actions: &Actions) -> bool {
    actions.get(&appointment.action).is_some_and(|action| appointment.is_bound_to(&action.spec))
}

impl Gate {
    /// Nobody should be asked about, or be kept waiting for, what can no longer run, and nothing
    /// should run on a grant that today's policy would not give.
    pub(crate) async fn review_waiting(&self) -> Result<()> {
        let setup = self.setup();
        let found = self.store.scan(move |view| {
            let mut ids = Vec::new();
            for queue in NOT_YET_RUNNING {
                // The others have a decision ahead of them, which is made by the policy of its day.
                let may_be_granted = matches!(queue, Queue::Inspecting | Queue::Approved);
                let mut all = view.all_in(queue)?;
                all.retain(|each| may_be_granted || !is_current(each, &setup.actions));
                ids.extend(all.into_iter().map(|each| each.id));
            }
            Ok((Voided::by(&setup.actions, view)?, ids))
        });
        let (voided, ids) = found.await?;
        voided.iter().for_each(|voided| tracing::warn!("{voided}"));
        for some in ids.chunks(ENDED_AT_ONCE).map(<[_]>::to_vec) {
            let setup = self.setup();
            let review =
                move |tx: &mut Tx| some.into_iter().try_for_each(|id| setup.review(tx, id));
            self.store.write(review).await?;
        }
        Ok(())
    }
}

impl Setup {
    fn review(&self, tx: &mut Tx, id: ProposalId) -> Result<()> {
        let Some(mut proposal) = tx.load_to_act(id, Role::Gate)? else { return Ok(()) };
        let is_granted = match proposal.stage() {
            Stage::Inspecting { .. } => proposal.record().kind == Kind::Read,
            Stage::Inspected { .. } | Stage::Pending { .. } => false,
            Stage::Approved { .. } if tx.spent_at(proposal.grant_id())?.is_none() => true,
            _ => return Ok(()),
        };
        if self.action_of(proposal.intent()).is_none() {
            proposal.deny(Role::Gate, Failure::action_changed(), tx.now())?;
        } else if !is_granted || self.judge_again(tx, &mut proposal)? {
            return Ok(());
        }
        tx.save(&mut proposal)
    }

    /// Says whether a proposal's grant still stands. If not, it is denied or put to people, and the
    /// caller saves it.
    pub(crate) fn judge_again(&self, tx: &mut Tx, proposal: &mut Proposal) -> Result<bool> {
        let now = tx.now();
        let Ruling { verdict, rules } = match self.check_unchanged(proposal.intent()) {
            Ok(()) => self.policies.decide(proposal.intent(), now),
            Err(changed) => Ruling { verdict: Verdict::Block(changed), rules: Vec::new() },
        };
        let record = proposal.record();
        match verdict {
            Verdict::Allow => return Ok(true),
            Verdict::Escalate(needed)
                if !record.votes.is_empty() && are_answered(&needed, &record.escalations) =>
            {
                return Ok(true);
            }
            Verdict::Escalate(mut needed) => {
                needed.extend(lasting_escalations(record));
                proposal.open_round(proposal.intent().clone(), rules);
                proposal.escalate(needed, now + self.timing.pending.0, now)?;
            }
            Verdict::Block(cause) => proposal.deny(Role::Gate, cause, now)?,
        }
        Ok(false)
    }
}
