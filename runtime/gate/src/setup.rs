//! The config as a real gate has it loaded.

mod submission;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::Value;
use writgate_api::status::GuardSetup;
use writgate_core::{
    action::ActionSpec,
    caps::{Caps, Timing},
    digest::Digest,
    identity::{Agent, Person},
    intent::{Intent, IntentContent},
    lifecycle::gate::{self, Advice, Rules},
    limits::Limit,
    names::{ActionName, AgentName},
    pause::Writing,
    plan::Plan,
    proposal::{Proposal, Request, Vote},
    ruling::{Escalation, Outlook, Ruling},
    time::Timestamp,
    value::{Failure, Fields},
};
use writgate_identity::{Identities, IdentitySource, Login};
use writgate_policy::Policies;
use writgate_sandbox::{Actions, PinnedAction};
use writgate_store::Audience;

use crate::{Access, Advisor, Config, PersonalConnections, PublicUrl, Refusal, Submission};

/// What a gate takes from the config, the pins and the policy. A reload replaces it whole.
#[derive(Clone)]
pub struct Setup {
    pub actions: Actions,
    pub policies: Arc<Policies>,
    pub advisor: Option<Arc<Advisor>>,
    pub limits: Vec<Limit>,
    pub identities: Identities,
    /// Replaces `identities` between reloads.
    pub identity_source: Arc<Mutex<dyn IdentitySource>>,
    pub access: Access,
    pub login: Arc<Login>,
    pub personal: PersonalConnections,
    pub guards: Vec<GuardSetup>,
    /// The names of the channels on which people are notified.
    pub channels: Vec<String>,
    pub public_url: Option<PublicUrl>,
    pub caps: Caps,
    pub timing: Timing,
    pub writing: Writing,
}

impl Setup {
    /// The intent's action, if it is still pinned and set up as it was.
    pub fn action_of(&self, intent: &IntentContent) -> Option<&Arc<PinnedAction>> {
        self.actions.get(&intent.action).filter(|action| action.spec.has_binding(&intent.binding))
    }

    /// The actions that some `permit` has in scope for the agent. It can learn of no others.
    pub fn actions_for(&self, agent: &Agent) -> impl Iterator<Item = &Arc<PinnedAction>> {
        self.actions.values().filter(|action| self.policies.in_scope(agent, &action.spec.name))
    }

    pub fn standing_votes<'a>(&self, proposal: &'a Proposal) -> Vec<&'a Vote> {
        gate::standing_votes(proposal, self)
    }

    pub fn has_approved(&self, proposal: &Proposal, person: &Person) -> bool {
        gate::has_approved(proposal, person, self)
    }

    /// How far back its limits look.
    pub fn longest_window(&self) -> Duration {
        self.limits.iter().map(|limit| limit.window.0).max().unwrap_or_default()
    }
}

impl Rules for Setup {
    fn caps(&self) -> &Caps {
        &self.caps
    }

    fn timing(&self) -> &Timing {
        &self.timing
    }

    fn writing(&self) -> Writing {
        self.writing
    }

    fn limits(&self) -> &[Limit] {
        &self.limits
    }

    fn action(&self, name: &str) -> Option<&ActionSpec> {
        self.actions.get(name).map(|action| &action.spec)
    }

    fn has_agent(&self, agent: &Agent) -> bool {
        self.identities.has_agent(agent)
    }

    fn person(&self, name: &str) -> Option<&Person> {
        self.identities.people.named(name)
    }

    fn has_key(&self, person: &str, key_id: &str) -> bool {
        self.identities.people.has_key(person, key_id)
    }

    /// The vote lapses when they may no longer sign on. Where a rule names no group, it also lapses
    /// when they have become a guest.
    fn counts_signed_on(&self, vote: &Vote, escalations: &[Escalation]) -> bool {
        self.login.oidc.as_ref().is_some_and(|oidc| {
            let counts_for_a_guest =
                vote.person.is_guest || escalations.iter().all(|each| each.group.is_some());
            oidc.names(&vote.person) || counts_for_a_guest && oidc.has_domain_of(&vote.person.name)
        })
    }

    fn policy_digest(&self) -> Digest {
        self.policies.digest()
    }

    fn decide(&self, intent: &IntentContent, now: Timestamp) -> Ruling {
        self.policies.decide(intent, now)
    }

    fn outlook(&self, intent: &IntentContent, facts: Option<&Fields>, now: Timestamp) -> Outlook {
        self.policies.outlook(intent, facts, now)
    }

    fn advisor_escalation(&self, action: &str, reason: &str) -> Option<Escalation> {
        self.advisor.as_ref().filter(|it| it.covers(action)).map(|it| it.escalation(reason))
    }
}

impl Config for Setup {
    fn read_request(
        &self,
        agent: &Agent,
        body: &Value,
        turn: Option<&str>,
    ) -> Result<Submission, Refusal> {
        submission::read(self, agent, body, turn)
    }

    fn reversing_actions(
        &self,
        intent: &Intent,
        handler: Option<&str>,
    ) -> Vec<(ActionName, Vec<String>)> {
        let with_facts = |action: &Arc<PinnedAction>| {
            let facts = action.handler.schema().fact_names().into_iter().map(Into::into);
            (action.spec.name.clone(), facts.collect())
        };
        let Some(handler) = handler else {
            return self.action_of(intent).map(with_facts).into_iter().collect();
        };
        let fitting = self.actions_for(&intent.agent).filter(|action| {
            action.spec.connection == intent.connection && action.handler.manifest().name == handler
        });
        fitting.map(with_facts).collect()
    }

    fn audience(&self, person: &Person) -> Audience {
        self.access.audience(person)
    }

    async fn targets(
        &self,
        action: &str,
        agent: &AgentName,
        params: &Fields,
    ) -> Result<Vec<String>, Failure> {
        let action = self.actions.get(action).ok_or_else(Failure::action_changed)?;
        action.targets(Some(agent), params).await
    }

    async fn plan(&self, intent: &Intent, facts: Option<&Fields>) -> Result<Plan, Failure> {
        let action = self.action_of(intent).ok_or_else(Failure::action_changed)?;
        // Its executor has checked that already, if it has read facts.
        if facts.is_none() {
            self.personal.check_link(intent, self.public_url.as_ref()).await?;
        }
        action.plan(intent, &intent.params, facts).await
    }

    async fn advise(&self, intent: &Intent, request: &Request) -> Advice {
        let Some(advisor) = &self.advisor else { return Advice::NotAsked };
        advisor.review(intent, request).await
    }
}
