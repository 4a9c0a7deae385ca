//! `[agents]` and `[people]`: who may propose and who may decide.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    str::FromStr,
};

use serde::Deserialize;
use writgate_core::{
    identity::{Agent, KeyHash, Person, Roster},
    text::visible,
    value::NamedValues,
};

use super::Config;
use crate::problem::Problem;

const MAX_LABEL_CHARS: usize = 200;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AgentTable {
    #[serde(default)]
    pub keys: Vec<KeyHash>,
    #[serde(default)]
    pub attributes: NamedValues,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PersonTable {
    #[serde(default)]
    pub keys: Vec<KeyHash>,
    #[serde(default)]
    pub groups: BTreeSet<Label>,
    /// What single sign-on calls them, where that is not their name here.
    pub logins: Option<Vec<Label>>,
}

/// The name of a person or a group. Login providers choose these too, so nearly any text will do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Label(pub String);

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

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Config {
    pub(crate) fn agents(&self) -> Roster<Agent> {
        let mut roster = Roster::default();
        for (name, table) in &self.tables.agents {
            roster.add(
                name,
                Agent { name: name.clone(), attributes: table.attributes.clone() },
                &table.keys,
            );
        }
        roster
    }

    pub(crate) fn people(&self) -> Roster<Person> {
        let mut roster = Roster::default();
        for (Label(name), table) in &self.tables.people {
            let groups = table.groups.iter().map(Label::to_string).collect();
            roster.add(name, Person { name: name.clone(), groups, account: None }, &table.keys);
        }
        roster
    }

    /// A key says who is asking, so it has one holder. An agent with a person's key could approve (P6).
    pub(super) fn check_keys(&self) -> Result<(), Problem> {
        let agents =
            self.tables.agents.iter().map(|(name, table)| ("agents", &**name, &table.keys));
        let people =
            self.tables.people.iter().map(|(name, table)| ("people", name.0.as_str(), &table.keys));
        let mut holders = HashMap::new();
        for (table, name, keys) in agents.chain(people) {
            for (index, key) in keys.iter().enumerate() {
                if let Some((other_table, other)) = holders.insert(key.hash, (table, name)) {
                    let message =
                        format!("this key is already listed under [{other_table}.{other}]");
                    let problem = self.problem(&[table, name, "keys", &index.to_string()], message);
                    return Err(problem.help("remove it here; `writgate agent rotate` or `person rotate` makes a new key"));
                }
            }
        }
        Ok(())
    }
}
