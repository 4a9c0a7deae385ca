//! Who may enter by single sign-on, and which person they then are.
//!
//! Invariant: a login that belongs to someone under `[people]` is that person, so that they count
//! once towards a quorum.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use serde::Deserialize;
use writgate_core::{
    identity::{Person, account_digest},
    time::Period,
};

use crate::{
    Identities,
    claims::{Account, Naming},
};

const GOOGLE: &str = "https://accounts.google.com";

/// The name under `[people]` of each login that has one, by its folded spelling.
pub type Logins = BTreeMap<String, String>;

/// The config's `[oidc]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Oidc {
    pub issuer: String,
    pub client_id: String,
    /// A file in the credentials folder. A public client has none.
    pub client_secret: Option<PathBuf>,
    /// A file in the credentials folder, with the only certificates to trust for the provider.
    pub ca: Option<PathBuf>,
    /// Asked for beside `openid`.
    #[serde(default = "email_scope")]
    pub scopes: Vec<String>,
    #[serde(default = "email")]
    pub name_claim: String,
    #[serde(default = "groups")]
    pub groups_claim: String,
    /// For a provider that vouches for every address, and sends no `email_verified`.
    #[serde(default)]
    pub trust_email: bool,
    #[serde(default)]
    pub allow: Allow,
    /// How lately the provider must have vouched for someone who approves or resumes.
    #[serde(default = "five_minutes")]
    pub recheck: Period,
}

fn five_minutes() -> Period {
    Period::seconds(300)
}

pub(crate) fn email() -> String {
    "email".into()
}

fn email_scope() -> Vec<String> {
    vec![email()]
}

pub(crate) fn groups() -> String {
    "groups".into()
}

/// Who may enter beside those under `[people]`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Allow {
    people: Vec<String>,
    domains: Vec<String>,
    groups: BTreeSet<String>,
}

impl Oidc {
    pub fn is_google(&self) -> bool {
        self.issuer == GOOGLE
    }

    pub fn naming(&self) -> Naming<'_> {
        let Self { issuer, name_claim, groups_claim, trust_email, .. } = self;
        Naming { table: "[oidc]", issuer, name_claim, groups_claim, trust_email: *trust_email }
    }

    pub fn fold(&self, login: &str) -> String {
        self.naming().fold(login)
    }

    /// Whether `allow` names someone, by their login or by a group.
    pub fn names(&self, person: &Person) -> bool {
        let Allow { people, groups, .. } = &self.allow;
        people.iter().any(|login| self.fold(login) == person.name)
            || !groups.is_disjoint(&person.groups)
    }

    pub fn has_domain_of(&self, login: &str) -> bool {
        login.rsplit_once('@').is_some_and(|(_, domain)| self.has_domain(domain))
    }

    fn has_domain(&self, domain: &str) -> bool {
        let mut allowed = self.allow.domains.iter();
        allowed.any(|each| each.trim_start_matches('@').eq_ignore_ascii_case(domain))
    }

    /// Anyone who has once had an address can keep a private Google account under it, which Google
    /// goes on calling verified. Only `hd` shows that the domain's owner manages the account.
    pub fn admits_by_domain(&self, account: &Account) -> bool {
        let is_managed = match &account.hosted_domain {
            Some(domain) => self.has_domain(domain),
            None => !self.is_google(),
        };
        is_managed && self.has_domain_of(&account.login)
    }

    /// Their name under `[people]`, if they are listed.
    pub(crate) fn listed_name<'a>(
        &self,
        known: &'a Identities,
        account: &Account,
    ) -> Option<&'a String> {
        known.logins.get(&self.fold(&account.login))
    }

    /// `None` where today's config does not let them in.
    pub(crate) fn person_with(&self, known: &Identities, account: &Account) -> Option<Person> {
        if self.issuer != account.issuer {
            return None;
        }
        let (login, groups) = (self.fold(&account.login), account.groups.clone());
        let mut person = Person {
            name: login,
            groups,
            logins: BTreeSet::new(),
            account: Some(account_digest(&account.issuer, &account.subject)),
            is_guest: false,
            login: None,
            key_id: None,
        };
        let Some(name) = self.listed_name(known, account) else {
            // An unlisted login must not pass as the listed person who happens to have that name.
            let is_free = known.people.named(&person.name).is_none();
            person.is_guest = !self.names(&person);
            let may_enter = !person.is_guest || self.admits_by_domain(account);
            return (is_free && may_enter).then_some(person);
        };
        let listed = known.people.named(name)?;
        person.groups.extend(listed.groups.iter().cloned());
        Some(Person { name: name.clone(), logins: listed.logins.clone(), ..person })
    }
}
