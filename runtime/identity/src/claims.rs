//! Reads an account from what a provider says. It looks at no claim that it does not need, since
//! providers give the others whatever types they like.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use writgate_core::text::visible;

const MAX_LOGIN_CHARS: usize = 200;
/// Zitadel gives roles as the keys of an object, in claims whose names start so.
const ZITADEL: &str = "urn:zitadel:";

/// What the provider said of someone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Account {
    pub issuer: String,
    pub subject: String,
    /// The value of the name claim.
    pub login: String,
    pub groups: BTreeSet<String>,
    /// Google's `hd`: the domain of the organisation that manages the account.
    #[serde(default)]
    pub hosted_domain: Option<String>,
}

/// Which of an issuer's claims name a person and their groups.
#[derive(Clone, Copy)]
pub struct Naming<'a> {
    /// Where an operator sets these.
    pub table: &'static str,
    pub issuer: &'a str,
    pub name_claim: &'a str,
    pub groups_claim: &'a str,
    pub trust_email: bool,
}

impl Naming<'_> {
    pub fn names_by_email(self) -> bool {
        self.name_claim == "email"
    }

    /// The one spelling of a login. Only ASCII is folded: the Kelvin sign must not become a `k`.
    pub fn fold(self, login: &str) -> String {
        if self.name_claim == "sub" { login.into() } else { login.to_ascii_lowercase() }
    }
}

pub struct Claims<'a> {
    config: Naming<'a>,
    token: Value,
    /// Null where there is none.
    user_info: Value,
}

/// A name may have dots of its own, or be a path such as `realm_access.roles`.
fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    let nested = || name.split('.').try_fold(claims, |claims, part| claims.get(part));
    claims.get(name).or_else(nested).filter(|value| !value.is_null())
}

impl<'a> Claims<'a> {
    /// `token` has the claims of a verified token.
    pub fn new(config: Naming<'a>, token: Value) -> Self {
        Self { config, token, user_info: Value::Null }
    }

    /// What is said of another subject is not taken (OpenID Connect Core, 5.3.2).
    pub fn add(&mut self, user_info: Value) {
        if user_info["sub"] == self.token["sub"] {
            self.user_info = user_info;
        }
    }

    fn get(&self, name: &str) -> Option<&Value> {
        claim(&self.token, name).or_else(|| claim(&self.user_info, name))
    }

    /// Whether the user info could add something that matters.
    pub fn is_incomplete(&self) -> bool {
        let Naming { name_claim, groups_claim, trust_email, .. } = self.config;
        let needs_proof = self.config.names_by_email() && !trust_email;
        self.get(name_claim).is_none()
            || self.get(groups_claim).is_none()
            || needs_proof && self.get("email_verified").is_none()
    }

    pub fn account(&self) -> Result<Account, String> {
        let Naming { name_claim, table, .. } = self.config;
        let is_name = |login: &&str| {
            (1..=MAX_LOGIN_CHARS).contains(&login.chars().count()) && visible(login) == login.trim()
        };
        let login = self.get(name_claim).and_then(Value::as_str).filter(is_name).ok_or_else(|| {
            format!(
                "The provider gave no usable `{name_claim}`. An operator must check the scopes that are asked for, and `name_claim` in {table}."
            )
        })?;
        if self.config.names_by_email() {
            self.check_address(login)?;
        }
        Ok(Account {
            issuer: self.config.issuer.into(),
            subject: self.token["sub"].as_str().unwrap_or_default().into(),
            login: login.into(),
            groups: self.groups(),
            hosted_domain: self.get("hd").and_then(Value::as_str).map(Into::into),
        })
    }

    /// Where anyone can type any address into their profile, an address alone proves nothing.
    fn check_address(&self, address: &str) -> Result<(), String> {
        let table = self.config.table;
        let sources = [&self.token, &self.user_info].into_iter();
        let mut of_this_address = sources.filter(|claims| claims["email"] == address);
        match of_this_address.find_map(|claims| claim(claims, "email_verified")) {
            Some(Value::Bool(true)) => Ok(()),
            Some(Value::String(text)) if text.eq_ignore_ascii_case("true") => Ok(()),
            Some(_) => Err(format!("The provider has not verified the address {address}.")),
            None if self.config.trust_email => Ok(()),
            None => Err(format!(
                "The provider does not say whether it has verified the address {address}. If nobody can \
                 choose their own address there, an operator can set `trust_email` in {table}."
            )),
        }
    }

    fn groups(&self) -> BTreeSet<String> {
        let name = self.config.groups_claim;
        match self.get(name) {
            Some(Value::Array(groups)) => {
                groups.iter().filter_map(Value::as_str).map(Into::into).collect()
            }
            Some(Value::String(group)) => [group.clone()].into(),
            Some(Value::Object(roles)) if name.starts_with(ZITADEL) => {
                roles.keys().cloned().collect()
            }
            _ => BTreeSet::new(),
        }
    }

    /// Past 200 groups, Entra sends a pointer to its own API in their place.
    pub fn caveat(&self) -> Option<String> {
        let name = self.config.groups_claim;
        let is_left_out = |claims: &Value| {
            !claims["_claim_names"][name].is_null()
                || name == "groups" && claims["hasgroups"] == true
        };
        if self.get(name).is_some() || ![&self.token, &self.user_info].into_iter().any(is_left_out)
        {
            return None;
        }
        let caveat = format!(
            "The provider left your groups out: in place of `{name}` it only says where they are (`_claim_names`), \
             as Microsoft Entra does for someone in more than 200 groups. An operator can have it send only the \
             groups that are assigned to this application, use app roles with `groups_claim = \"roles\"`, or give \
             you your groups under [people]."
        );
        tracing::warn!(subject = self.token["sub"].as_str(), "{caveat}");
        Some(caveat)
    }
}
