//! The person for whom an agent acts, where a token of theirs has shown that.
//!
//! Invariant: it is read only from attributes that no config and no claim mapping can set. So it is
//! in every signed intent, and nothing that an agent says can pass for it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    digest::Digest,
    identity::{Agent, Person, account_digest},
    value::{NamedValues, Value},
};

const NAME: &str = "actor_name";
const LOGIN: &str = "actor_login";
const GROUPS: &str = "actor_groups";
const ISSUER: &str = "actor_issuer";
const SUBJECT: &str = "actor_subject";
pub const ATTRIBUTES: [&str; 5] = [NAME, LOGIN, GROUPS, ISSUER, SUBJECT];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Actor<'a> {
    /// Their name under `[people]`, or else their login.
    pub name: &'a str,
    /// What their provider calls them. It stays when they are listed or renamed here.
    pub login: &'a str,
    pub issuer: &'a str,
    pub subject: &'a str,
}

/// Tells an actor among the people who vote, however they have logged in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Requester {
    pub login: String,
    pub account: Digest,
}

impl Actor<'_> {
    pub fn attributes(self, groups: BTreeSet<String>) -> NamedValues {
        let texts = [
            (NAME, self.name),
            (LOGIN, self.login),
            (ISSUER, self.issuer),
            (SUBJECT, self.subject),
        ];
        let texts = texts.map(|(name, text)| (name.into(), Value::Text(text.into())));
        texts.into_iter().chain([(GROUPS.into(), Value::Texts(Vec::from_iter(groups)))]).collect()
    }

    /// As in [`Person::account`]. It stays when their name changes.
    pub fn account(self) -> Digest {
        account_digest(self.issuer, self.subject)
    }

    pub fn as_requester(self) -> Requester {
        Requester { login: self.login.into(), account: self.account() }
    }
}

impl Requester {
    /// Case is ignored, since to take a second person for the first only asks for a third.
    pub fn is(&self, person: &Person) -> bool {
        person.names().any(|name| name.eq_ignore_ascii_case(&self.login))
            || person.account == Some(self.account)
    }
}

impl Agent {
    pub fn actor(&self) -> Option<Actor<'_>> {
        let text = |name| match self.attributes.get(name) {
            Some(Value::Text(text)) => Some(text.as_str()),
            _ => None,
        };
        Some(Actor {
            name: text(NAME)?,
            login: text(LOGIN)?,
            issuer: text(ISSUER)?,
            subject: text(SUBJECT)?,
        })
    }

    /// For a request that is only imagined, where `actor_name` alone says that it has an actor.
    pub fn with_imagined_actor(mut self) -> Self {
        if let Some(Value::Text(name)) = self.attributes.get(NAME) {
            let imagined = Actor { name, login: name, issuer: "", subject: name };
            let mut attributes = imagined.attributes(BTreeSet::new());
            attributes.append(&mut self.attributes);
            self.attributes = attributes;
        }
        self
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
