//! `[agents]` and `[people]`: who may propose and who may decide.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    str::FromStr,
};

use serde::Deserialize;
use writgate_core::{
    actor,
    identity::{Agent, KeyHash, Person, Roster, TOKEN_ATTRIBUTES},
    names::AgentName,
    text::visible,
    value::NamedValues,
};
use writgate_identity::{
    Logins,
    workload::{ActorRule, JwtRule},
};
use writgate_problem::Problem;

use super::{Config, Holder, Tables, source::Source};

const MAX_LABEL_CHARS: usize = 200;

/// The tables that list key holders. Parsing ignores the rest of the config.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct IdentityTables {
    pub agents: BTreeMap<AgentName, AgentTable>,
    pub people: BTreeMap<Label, PersonTable>,
    pub scrapers: BTreeMap<Label, ScraperTable>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AgentTable {
    #[serde(default)]
    pub keys: Vec<KeyHash>,
    #[serde(default)]
    pub attributes: NamedValues,
    pub jwt: Option<JwtRule>,
    pub actor: Option<ActorRule>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PersonTable {
    #[serde(default)]
    pub keys: Vec<KeyHash>,
    #[serde(default)]
    pub groups: BTreeSet<Label>,
    /// What single sign-on calls them, where that is not their name here.
    pub logins: Option<Vec<Label>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScraperTable {
    #[serde(default)]
    pub keys: Vec<KeyHash>,
}

/// The name of a person or a group. Login providers choose these too, so nearly any text will do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, derive_more::Display)]
#[serde(try_from = "String")]
pub struct Label(pub String);

impl TryFrom<String> for Label {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if (1..=MAX_LABEL_CHARS).contains(&text.chars().count()) && visible(&text) == text.trim() {
            return Ok(Self(text));
        }
        Err(format!(
            "`{}` cannot name a person or a group: use 1 to {MAX_LABEL_CHARS} visible characters, with no space at either end",
            visible(&text)
        ))
    }
}

impl FromStr for Label {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.to_owned().try_into()
    }
}

impl AgentTable {
    pub(super) fn agent(&self, name: &AgentName) -> Agent {
        Agent { name: name.clone(), attributes: self.attributes.clone() }
    }

    /// The agent for type-checking policy: each attribute from a token has a value of its type.
    pub(super) fn as_policy_sees(&self, name: &AgentName) -> Agent {
        let mut agent = self.agent(name);
        agent.attributes.extend(self.jwt.iter().flat_map(JwtRule::typed_attributes));
        agent.attributes.extend(self.actor.iter().flat_map(|_| ActorRule::typed_attributes()));
        agent
    }

    pub(super) fn check(
        &self,
        name: &str,
        issuers: &[&str],
        source: &Source,
    ) -> Result<(), Problem> {
        let at = |keys: &[&str], message: String| {
            source.problem(&[&["agents", name], keys].concat(), message)
        };
        let is_mapped =
            |attribute: &str| self.jwt.as_ref().is_some_and(|rule| rule.maps(attribute));
        let is_set =
            |attribute: &&str| self.attributes.contains_key(*attribute) || is_mapped(attribute);
        if let Some(reserved) = TOKEN_ATTRIBUTES.into_iter().chain(actor::ATTRIBUTES).find(is_set) {
            let message = format!("only a verified token sets `{reserved}`; choose another name");
            return Err(at(&["attributes", reserved], message));
        }
        let check_issuer = |table, issuer: &str| match issuers.contains(&issuer) {
            true => Ok(()),
            false => Err(at(&[table, "issuer"], format!("there is no [issuers.{issuer}]"))
                .suggest(issuer, issuers.iter().copied(), "add that table")),
        };
        match self.actor.as_ref().map(|rule| &rule.issuer) {
            Some(Some(issuer)) => check_issuer("actor", issuer)?,
            Some(None) if self.jwt.is_none() => {
                let problem = at(&["actor"], "name the `issuer` of the users' tokens".into());
                return Err(
                    problem.help("only an agent with `jwt` can name the user in its own token")
                );
            }
            _ => {}
        }
        let Some(rule) = &self.jwt else { return Ok(()) };
        if let Some(twice) = self.attributes.keys().find(|attribute| is_mapped(attribute)) {
            let message = format!("`{twice}` is also read from a claim; keep one of the two");
            return Err(at(&["attributes", twice], message));
        }
        if !self.keys.is_empty() {
            let problem = at(&["keys"], "an agent has keys or `jwt`, not both".into());
            return Err(problem.help("add another agent for the key"));
        }
        check_issuer("jwt", &rule.issuer)?;
        if rule.lacks_subject() {
            return Err(at(&["jwt", "subject"], "name the subject, the token's `sub`".into()));
        }
        Ok(())
    }
}

pub(super) fn agents(tables: &BTreeMap<AgentName, AgentTable>) -> Roster<Agent> {
    let mut roster = Roster::default();
    for (name, table) in tables {
        roster.add(name, table.agent(name), &table.keys);
    }
    roster
}

pub(super) fn people(tables: &BTreeMap<Label, PersonTable>, logins: &Logins) -> Roster<Person> {
    let mut own = BTreeMap::<_, BTreeSet<_>>::new();
    for (login, name) in logins {
        own.entry(name).or_default().insert(login.clone());
    }
    let mut roster = Roster::default();
    for (Label(name), table) in tables {
        let groups = table.groups.iter().map(Label::to_string).collect();
        let person = Person {
            name: name.clone(),
            groups,
            logins: own.remove(name).unwrap_or_default(),
            account: None,
            is_guest: false,
            login: None,
            key_id: None,
        };
        roster.add(name, person, &table.keys);
    }
    roster
}

impl Config {
    pub fn identity_tables(&self) -> IdentityTables {
        let Tables { agents, people, scrapers, .. } = &self.tables;
        IdentityTables {
            agents: agents.clone(),
            people: people.clone(),
            scrapers: scrapers.clone(),
        }
    }
}

impl IdentityTables {
    /// Every agent, person and scraper, with their keys.
    pub fn holders(&self) -> impl Iterator<Item = (Holder, &str, &[KeyHash])> {
        let agents = self.agents.iter().map(|(name, it)| (Holder::Agent, &**name, &*it.keys));
        let people = self.people.iter().map(|(name, it)| (Holder::Person, &*name.0, &*it.keys));
        let scrapers =
            self.scrapers.iter().map(|(name, it)| (Holder::Scraper, &*name.0, &*it.keys));
        agents.chain(people).chain(scrapers)
    }

    /// A key says who is asking, so it has one holder. An agent with a person's key could approve (P6).
    pub(super) fn check_keys(&self, source: &Source) -> Result<(), Problem> {
        let mut holders = HashMap::new();
        for (holder, name, keys) in self.holders() {
            let table = holder.table();
            for (index, key) in keys.iter().enumerate() {
                if let Some((other_table, other)) = holders.insert(key.hash, (table, name)) {
                    let message =
                        format!("this key is already listed under [{other_table}.{other}]");
                    let problem =
                        source.problem(&[table, name, "keys", &index.to_string()], message);
                    return Err(problem.help(
                    "remove it here; `writgate agent rotate` or `person rotate` makes a new key",
                ));
                }
            }
        }
        Ok(())
    }
}
