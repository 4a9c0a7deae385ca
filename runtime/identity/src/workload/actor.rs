//! `[agents.NAME.actor]`: which token shows for whom an agent acts.
//!
//! Invariant: the token is verified and dropped. Only its issuer, subject, name and groups go on.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value as Json;
use writgate_core::{actor::Actor, identity::Agent, value::NamedValues};

use super::{Issuer, Rejection, looks_like_jwt};
use crate::{
    Identities,
    claims::{Claims, Naming},
    sign_on::{email, groups},
};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ActorRule {
    /// The name of one of the config's `[issuers]`. Without it, the agent's own token names the user.
    pub issuer: Option<String>,
    #[serde(default)]
    required: bool,
    #[serde(default = "email")]
    pub name_claim: String,
    #[serde(default = "groups")]
    groups_claim: String,
    #[serde(default)]
    trust_email: bool,
}

/// An agent's rule, with the issuer of the tokens that it takes.
#[derive(Clone)]
pub struct Delegation {
    pub rule: ActorRule,
    pub issuer: Arc<Issuer>,
}

impl ActorRule {
    fn takes_own_token(&self) -> bool {
        self.issuer.is_none()
    }

    /// Whether no request of the agent passes without an actor.
    pub fn is_required(&self) -> bool {
        self.required || self.takes_own_token()
    }

    /// With a value of each one's type, for policy to be checked against.
    pub fn typed_attributes() -> NamedValues {
        Actor::default().attributes(Default::default())
    }
}

impl Delegation {
    fn attributes_of(&self, claims: Json, known: &Identities) -> Result<NamedValues, String> {
        let ActorRule { name_claim, groups_claim, trust_email, .. } = &self.rule;
        let (issuer, trust_email) = (self.issuer.url(), *trust_email);
        let naming =
            Naming { table: "the agent's `actor`", issuer, name_claim, groups_claim, trust_email };
        let account = Claims::new(naming, claims).account()?;
        let login = naming.fold(&account.login);
        let spellings = [&login, &login.to_ascii_lowercase()];
        let listed = spellings.into_iter().find_map(|it| known.logins.get_key_value(it));
        if listed.is_none() && known.people.named(&login).is_some() {
            return Err(format!("`{login}` is the name of a person who has other logins"));
        }
        let (login, name) = listed.unwrap_or((&login, &login));
        Ok(Actor { name, login, issuer, subject: &account.subject }.attributes(account.groups))
    }
}

impl Identities {
    /// `own` is what authenticated the agent, and `passed` the user's token beside it.
    pub async fn with_actor(
        &self,
        mut agent: Agent,
        own: &str,
        passed: Option<&str>,
    ) -> Result<Agent, Rejection> {
        let delegation = self.delegations.get(&agent.name);
        let (delegation, token) = match (delegation, passed) {
            (Some(it), None) if it.rule.takes_own_token() => (it, own),
            (Some(it), Some(token)) if !it.rule.takes_own_token() => (it, token),
            (Some(it), None) if it.rule.is_required() => {
                return Err(Rejection::invalid("this agent must send one, as `Writgate-Actor`"));
            }
            (_, None) => return Ok(agent),
            // To drop it would carry the request out in nobody's name, which its sender does not expect.
            (_, Some(_)) => {
                return Err(Rejection::invalid("this agent is not set up to pass one on"));
            }
        };
        if !looks_like_jwt(token) {
            return Err(Rejection::invalid("it is empty, or not a JWT"));
        }
        let claims = delegation.issuer.verify(token).await?;
        let attributes = delegation.attributes_of(claims, self);
        let reason = |why: String| Rejection::invalid(why.trim_end_matches('.'));
        agent.attributes.extend(attributes.map_err(reason)?);
        Ok(agent)
    }

    /// Whether today's config would take this agent with this actor, or without one.
    pub(crate) fn takes_actor_of(&self, agent: &Agent) -> bool {
        match (self.delegations.get(&agent.name), agent.actor()) {
            (Some(delegation), Some(actor)) => delegation.issuer.url() == actor.issuer,
            (Some(delegation), None) => !delegation.rule.is_required(),
            (None, actor) => actor.is_none(),
        }
    }

    /// The issuers at which a client can log its user in, to get the token that it sends as an agent.
    pub fn login_issuers(&self) -> impl Iterator<Item = &Issuer> {
        let all = self.delegations.values().filter(|each| each.rule.takes_own_token());
        all.map(|each| &*each.issuer)
    }
}
