//! Agents that prove who they are with a JWT from their platform, and hold no static key.
//!
//! Invariant: a token's issuer and subject become attributes that no config or claim can set, so
//! the subjects that share an agent's name stay apart in every intent.

mod actor;
mod issuer;
mod key_set;
mod rule;

use std::sync::Arc;

use serde_json::Value as Json;
use writgate_core::{
    identity::{Agent, TOKEN_ATTRIBUTES, account_digest},
    text::excerpt,
    value::Value,
};

pub use self::{
    actor::{ActorRule, Delegation},
    issuer::{Issuer, IssuerConfig},
    rule::JwtRule,
};

/// How much of a claim a refusal quotes.
const QUOTED_CHARS: usize = 100;

/// An agent, and the tokens that stand for it.
#[derive(Clone)]
pub struct Workload {
    /// With the attributes that the config gives it.
    pub agent: Agent,
    pub issuer: Arc<Issuer>,
    pub rule: JwtRule,
}

pub enum Rejection {
    /// Why, in words for the token's holder.
    Invalid(String),
    KeysUnavailable,
}

impl Rejection {
    fn invalid(why: impl Into<String>) -> Self {
        Self::Invalid(why.into())
    }
}

pub fn looks_like_jwt(key: &str) -> bool {
    key.bytes().filter(|byte| *byte == b'.').count() == 2
}

pub async fn authenticate(workloads: &[Workload], token: &str) -> Result<Agent, Rejection> {
    // Read before it is verified only to choose the keys that must verify it.
    let unverified: Json = jsonwebtoken::dangerous::insecure_decode_claims(token)
        .map_err(|_| Rejection::invalid("it is not a JWT"))?;
    let issuer = issuer_of(workloads, &unverified)?;
    let candidates = || workloads.iter().filter(|workload| workload.issuer.url() == issuer.url());
    let claims = issuer.verify(token).await?;
    let subject = claims["sub"].as_str().unwrap_or_default();

    let fits = candidates().filter_map(|each| Some((each.rule.fit(subject, &claims)?, each)));
    let fits: Vec<_> = fits.collect();
    let best = fits.iter().map(|(fit, _)| *fit).max();
    let mut chosen = fits.iter().filter(|(fit, _)| Some(*fit) == best);
    let quoted = || excerpt(subject, 2 * QUOTED_CHARS);
    match (chosen.next(), chosen.next()) {
        (Some((_, workload)), None) => workload.agent_of(subject, &claims),
        (None, _) => Err(Rejection::Invalid(format!(
            "no agent has the subject `{}` with these claims",
            quoted()
        ))),
        _ => Err(Rejection::Invalid(format!(
            "the subject `{}` fits several agents, and an operator must narrow them",
            quoted()
        ))),
    }
}

fn issuer_of<'a>(workloads: &'a [Workload], claims: &Json) -> Result<&'a Arc<Issuer>, Rejection> {
    let (named, subject) = (claims["iss"].as_str(), claims["sub"].as_str().unwrap_or_default());
    let issuers = || workloads.iter().map(|workload| &workload.issuer);
    let by_name = issuers().find(|issuer| !issuer.is_trust_domain() && Some(issuer.url()) == named);
    by_name.or_else(|| issuers().find(|issuer| issuer.is_trust_domain_of(subject))).ok_or_else(
        || {
            Rejection::Invalid(match named {
                Some(named) => {
                    format!(
                        "no agent takes tokens of the issuer `{}`",
                        excerpt(named, QUOTED_CHARS)
                    )
                }
                None => {
                    "it has no `iss`, and no issuer's `url` is the SPIFFE trust domain of its `sub`"
                        .into()
                }
            })
        },
    )
}

impl Workload {
    fn agent_of(&self, subject: &str, claims: &Json) -> Result<Agent, Rejection> {
        let mut agent = self.agent.clone();
        agent.attributes.extend(self.rule.attributes_of(claims).map_err(Rejection::Invalid)?);
        let proven = [self.issuer.url(), subject].map(|text| Value::Text(text.into()));
        agent.attributes.extend(TOKEN_ATTRIBUTES.map(String::from).into_iter().zip(proven));
        Ok(agent)
    }

    /// Whether a token could still make this agent. The token's other claims are not kept.
    pub(crate) fn could_produce(&self, agent: &Agent) -> bool {
        let Some((issuer, subject)) = agent.token() else { return false };
        let configured = agent.attributes.iter().filter(|(name, _)| {
            !self.rule.maps(name) && !TOKEN_ATTRIBUTES.contains(&name.as_str())
        });
        agent.name == self.agent.name
            && issuer == self.issuer.url()
            && self.rule.subject_fit(subject).is_some()
            && configured.eq(&self.agent.attributes)
            && self.rule.typed_attributes().keys().all(|name| agent.attributes.contains_key(name))
    }
}

/// The key that the agent sent, given what [`own_idempotency_key`] made of it.
pub fn sent_idempotency_key<'a>(agent: &Agent, stored: &'a str) -> &'a str {
    stored.strip_suffix(&own_idempotency_key(agent, String::new())).unwrap_or(stored)
}

/// Keeps one subject's or actor's idempotency keys from meeting another's under the same agent.
pub fn own_idempotency_key(agent: &Agent, key: String) -> String {
    let subject = agent.token().map(|(issuer, sub)| account_digest(issuer, sub));
    let holders = subject.into_iter().chain(agent.actors_account());
    holders.fold(key, |key, holder| format!("{key}@{}", holder.short()))
}
