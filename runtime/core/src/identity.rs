//! Who proposes and who decides.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use crate::{
    digest::Digest,
    names::AgentName,
    time::Timestamp,
    value::{NamedValues, Value},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agent {
    pub name: AgentName,
    pub attributes: NamedValues,
}

/// Stands for one subject of one issuer. Stored votes and idempotency keys hold it, so it cannot change.
pub fn account_digest(issuer: &str, subject: &str) -> Digest {
    Digest::of_parts(&[issuer.as_bytes(), subject.as_bytes()])
}

/// The attributes that only a verified token sets: its issuer and its subject.
pub const TOKEN_ATTRIBUTES: [&str; 2] = ["jwt_issuer", "jwt_subject"];

impl Agent {
    /// Issuer and subject, which tell apart the holders of tokens that share an agent's name.
    pub fn token(&self) -> Option<(&str, &str)> {
        match TOKEN_ATTRIBUTES.map(|name| self.attributes.get(name)) {
            [Some(Value::Text(issuer)), Some(Value::Text(subject))] => Some((issuer, subject)),
            _ => None,
        }
    }

    /// Whether two requests come from one holder: the same agent, with the same subject and actor.
    pub fn is_same_holder(&self, other: &Self) -> bool {
        self.name == other.name
            && self.token() == other.token()
            && self.actors_account() == other.actors_account()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Person {
    /// The same however they logged in, so that they count once towards a quorum.
    pub name: String,
    pub groups: BTreeSet<String>,
    /// What providers call them, by which they are known as an actor. Empty where no agent has one.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub logins: BTreeSet<String>,
    /// Stands for their account at the login provider, which stays when their name there changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<Digest>,
    /// Only the domain of their address let them in. What the config leaves to everyone is not
    /// theirs: they have just what is given to one of their groups by name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_guest: bool,
    /// How they proved who they are, for the audit log. An entry of the config has none.
    #[serde(skip)]
    pub login: Option<String>,
    /// The short hash of their key, if they proved it with one.
    #[serde(skip)]
    pub key_id: Option<String>,
}

/// With a name or a login after it, a group that holds just that person. No login provider can fill it.
pub const ONE_PERSON: &str = "person:";

impl Person {
    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        [&self.name].into_iter().chain(&self.logins)
    }

    pub fn is_in(&self, group: &str) -> bool {
        match group.strip_prefix(ONE_PERSON) {
            Some(wanted) => self.names().any(|name| name == wanted),
            None => self.groups.contains(group),
        }
    }

    /// Each group that they are [in](Self::is_in).
    pub fn all_groups(&self) -> BTreeSet<String> {
        let given = self.groups.iter().filter(|group| !group.starts_with(ONE_PERSON)).cloned();
        given.chain(self.names().map(|name| format!("{ONE_PERSON}{name}"))).collect()
    }

    pub fn is(&self, other: &Self) -> bool {
        self.name == other.name || self.account.is_some() && self.account == other.account
    }
}

/// A static key. It has 256 random bits, so a plain hash is enough to keep in its place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyHash {
    pub hash: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
}

/// The agents, or the people, of a config, found by name or by key.
#[derive(Clone, Debug)]
pub struct Roster<T> {
    by_name: BTreeMap<String, T>,
    by_key: HashMap<Digest, (String, Option<Timestamp>)>,
}

impl<T> Default for Roster<T> {
    fn default() -> Self {
        Self { by_name: BTreeMap::new(), by_key: HashMap::new() }
    }
}

impl<T> Roster<T> {
    pub fn add(&mut self, name: &str, member: T, keys: &[KeyHash]) {
        self.by_name.insert(name.into(), member);
        self.by_key.extend(keys.iter().map(|key| (key.hash, (name.into(), key.expires))));
    }

    pub fn named(&self, name: &str) -> Option<&T> {
        self.by_name.get(name)
    }

    pub fn holder_of(&self, key: &str, now: Timestamp) -> Option<&T> {
        self.holder_of_hash(&Digest::of(key), now)
    }

    pub fn holder_of_hash(&self, hash: &Digest, now: Timestamp) -> Option<&T> {
        let (name, expires) = self.by_key.get(hash)?;
        self.named(name).filter(|_| expires.is_none_or(|expires| now < expires))
    }

    /// Whether they still list that key, expired or not.
    pub fn has_key(&self, name: &str, key_id: &str) -> bool {
        self.by_key.iter().any(|(hash, (holder, _))| holder == name && hash.short() == key_id)
    }

    pub fn members(&self) -> impl Iterator<Item = &T> {
        self.by_name.values()
    }
}
