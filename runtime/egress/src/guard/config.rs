//! A `[guards.NAME]` table. Whatever could let a guard pass unread is refused at load.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use writgate_core::{names::ConnectionName, text::excerpt, time::Period};

use super::{Guard, HomeAssistant, JsonSwitch, Source};
use crate::{
    config::{EgressError, Table},
    http::Http,
    transport::Transport,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GuardConfig {
    kind: Kind,
    connection: Option<String>,
    entity: Option<String>,
    path: Option<String>,
    pointer: Option<String>,
    on: Option<Json>,
    changed_by: Option<String>,
    people: Option<Vec<String>>,
    timeout: Option<Period>,
    #[serde(skip)]
    config_dir: PathBuf,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    HomeAssistant,
    Http,
    File,
}

type Transports = BTreeMap<ConnectionName, Transport>;

impl Guard {
    pub(crate) fn new(
        name: &str,
        config: &GuardConfig,
        transports: &Transports,
    ) -> Result<Self, EgressError> {
        let table = Table::new("guards", name);
        let (source, id) = match config.kind {
            Kind::HomeAssistant => config.home_assistant(&table, transports)?,
            Kind::Http => config.json_switch(&table, transports)?,
            Kind::File => config.file(&table)?,
        };
        Ok(Self {
            name: name.into(),
            timeout: table.period("timeout", config.timeout, DEFAULT_TIMEOUT)?,
            source,
            id,
        })
    }
}

impl GuardConfig {
    /// Says where a file guard's relative path starts: in the config file's folder.
    pub fn start_paths_at(&mut self, dir: &Path) {
        self.config_dir = dir.into();
    }

    /// The file that a file guard reads.
    pub fn own_file(&self) -> Option<std::path::PathBuf> {
        let path = self.path.as_ref().filter(|_| matches!(self.kind, Kind::File))?;
        Some(self.config_dir.join(path))
    }

    fn home_assistant(
        &self,
        table: &Table,
        transports: &Transports,
    ) -> Result<(Source, String), EgressError> {
        table.refuse("a home-assistant guard", &[("path", self.path.is_some())])?;
        table.refuse("a home-assistant guard", &self.json_keys())?;
        let http = self.http(table, transports)?;
        let entity = required(table, "entity", &self.entity)?.trim().to_ascii_lowercase();
        let is_word = |word: &str| {
            !word.is_empty() && word.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
        };
        if !entity.split_once('.').is_some_and(|(domain, id)| is_word(domain) && is_word(id)) {
            return Err(table
                .error("entity", "write one entity's id, like \"input_boolean.agent_may_act\""));
        }
        let people = self.people(table, &http)?;
        let is_id =
            |id: &&String| id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        if let Some(other) = people.iter().find(|person| !is_id(person)) {
            let message = format!(
                "`{}` is not a user's id; Home Assistant shows its 32 hex digits under Settings, People, Users",
                excerpt(other, 60)
            );
            return Err(table.error("people", message));
        }
        Ok((Source::HomeAssistant(HomeAssistant { http, entity: entity.clone(), people }), entity))
    }

    fn json_switch(
        &self,
        table: &Table,
        transports: &Transports,
    ) -> Result<(Source, String), EgressError> {
        table.refuse("an http guard", &[("entity", self.entity.is_some())])?;
        let http = self.http(table, transports)?;
        let path = http.own_path(required(table, "path", &self.path)?, &table.within("path"))?;
        let pointer = |key, pointer| match required(table, key, pointer)? {
            pointer if pointer.is_empty() || pointer.starts_with('/') => Ok(pointer.to_owned()),
            _ => Err(table.error(key, "write a JSON pointer, like \"/flag/enabled\"")),
        };
        if !matches!(self.on, None | Some(Json::Bool(_) | Json::Number(_) | Json::String(_))) {
            return Err(table.error("on", "`on` is one text, number, true or false"));
        }
        let changed_by = match (&self.changed_by, &self.people) {
            (None, None) => None,
            _ => Some((pointer("changed_by", &self.changed_by)?, self.people(table, &http)?)),
        };
        let route = path.split('?').next().unwrap_or_default().trim_end_matches('/');
        if route.is_empty() {
            return Err(table.error(
                "path",
                "the guard needs a path of its own, which writes can be kept from",
            ));
        }
        let id = percent_decode_str(route).decode_utf8_lossy().into_owned();
        let pointer = pointer("pointer", &self.pointer)?;
        Ok((Source::Http(JsonSwitch { http, path, pointer, on: self.on.clone(), changed_by }), id))
    }

    fn file(&self, table: &Table) -> Result<(Source, String), EgressError> {
        let others = [
            ("connection", self.connection.is_some()),
            ("entity", self.entity.is_some()),
            ("people", self.people.is_some()),
        ];
        table.refuse("a file guard", &[others, self.json_keys()].concat())?;
        let path = std::path::absolute(self.config_dir.join(required(table, "path", &self.path)?))
            .map_err(|error| table.error("path", error.to_string()))?;
        let id = path.to_string_lossy().into_owned();
        Ok((Source::File(path), id))
    }

    fn json_keys(&self) -> [(&str, bool); 3] {
        [
            ("pointer", self.pointer.is_some()),
            ("on", self.on.is_some()),
            ("changed_by", self.changed_by.is_some()),
        ]
    }

    fn http(&self, table: &Table, transports: &Transports) -> Result<Arc<Http>, EgressError> {
        let name = required(table, "connection", &self.connection)?;
        match transports.get(name) {
            Some(Transport::Http(http)) => Ok(http.clone()),
            Some(_) => {
                Err(table.error("connection", format!("`{name}` is not an http connection")))
            }
            None => Err(table.unknown(
                "connection",
                "connection",
                name,
                transports.keys().map(|name| &**name),
            )),
        }
    }

    fn people(&self, table: &Table, http: &Http) -> Result<Vec<String>, EgressError> {
        let remedy = "list the user ids whose \"on\" counts";
        let people = self
            .people
            .as_ref()
            .ok_or_else(|| table.whole(format!("the guard needs `people`; {remedy}")))?;
        let people: Vec<_> = people.iter().map(|person| person.trim().to_owned()).collect();
        if people.is_empty() || people.iter().any(String::is_empty) {
            return Err(
                table.error("people", format!("`people` is empty or has an empty item; {remedy}"))
            );
        }
        match http.account() {
            Some(own) if people.iter().any(|person| person.eq_ignore_ascii_case(own)) => {
                Err(table
                    .error("people", format!("`{own}` is the gateway's own account; remove it")))
            }
            _ => Ok(people),
        }
    }
}

fn required<'a>(
    table: &Table,
    key: &str,
    value: &'a Option<String>,
) -> Result<&'a str, EgressError> {
    value.as_deref().ok_or_else(|| table.whole(format!("this guard needs `{key}`")))
}
