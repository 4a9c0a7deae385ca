//! The person for whom an agent acts, where a token of theirs has shown that.
//!
//! Invariant: it is read only from attributes that no config and no claim mapping can set. So it is
//! in every signed intent, and nothing that an agent says can pass for it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    digest::Digest,
    identity::{Agent, Person},
    value::{NamedValues, Value},
};

const NAME: &str = "actor_name";
const GROUPS: &str = "actor_groups";
const ISSUER: &str = "actor_issuer";
const SUBJECT: &str = "actor_subject";
pub const ATTRIBUTES: [&str; 4] = [NAME, GROUPS, ISSUER, SUBJECT];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Actor<'a> {
    /// Their name under `[people]`, or else their login.
    pub name: &'a str,
    pub issuer: &'a str,
    pub subject: &'a str,
}

/// Tells an actor among the people who vote, however they have logged in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Requester {
    pub name: String,
    pub account: Digest,
}

impl Actor<'_> {
    pub fn attributes(self, groups: BTreeSet<String>) -> NamedValues {
        let texts = [(NAME, self.name), (ISSUER, self.issuer), (SUBJECT, self.subject)];
        let texts = texts.map(|(name, text)| (name.into(), Value::Text(text.into())));
        texts.into_iter().chain([(GROUPS.into(), Value::Texts(Vec::from_iter(groups)))]).collect()
    }

    /// As in [`Person::account`]. It stays when their name changes.
    pub fn account(self) -> Digest {
        Digest::of_parts(&[self.issuer.as_bytes(), self.subject.as_bytes()])
    }

    pub fn as_requester(self) -> Requester {
        Requester { name: self.name.into(), account: self.account() }
    }
}

impl Requester {
    /// Case is ignored, since to take a second person for the first only asks for a third.
    pub fn is(&self, person: &Person) -> bool {
        self.name.eq_ignore_ascii_case(&person.name) || person.account == Some(self.account)
    }
}

impl Agent {
    pub fn actor(&self) -> Option<Actor<'_>> {
        match [NAME, ISSUER, SUBJECT].map(|name| self.attributes.get(name)) {
            [Some(Value::Text(name)), Some(Value::Text(issuer)), Some(Value::Text(subject))] => {
                Some(Actor { name, issuer, subject })
            }
            _ => None,
        }
    }

    pub fn actors_account(&self) -> Option<Digest> {
        self.actor().map(Actor::account)
    }

    pub fn without_actor(&self) -> Self {
        let mut agent = self.clone();
        agent.attributes.retain(|name, _| !ATTRIBUTES.contains(&name.as_str()));
        agent
    }
}
