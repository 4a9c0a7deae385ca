//! `[listen]`: the addresses of the two listeners, and their TLS.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::Path,
};

use serde::{Deserialize, Deserializer, de::Error};
use url::{Host, Url};
use writgate_problem::Problem;
use writgate_server::{Sites, Tls};

use super::{Config, source::Source};
use crate::Holder;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Listen {
    #[serde(deserialize_with = "address")]
    pub agents: SocketAddr,
    #[serde(deserialize_with = "address")]
    pub people: SocketAddr,
    agents_tls: Option<TlsSetting>,
    people_tls: Option<TlsSetting>,
    mcp_hosts: Vec<HostName>,
    mcp_origins: Vec<Origin>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = r#"write { certificate = "FILE", key = "FILE" }, or "off""#
)]
enum TlsSetting {
    /// Files in the credentials folder.
    On {
        certificate: String,
        key: String,
    },
    Off(Off),
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Off {
    Off,
}

/// A host that MCP requests may name. The port is dropped: a proxy changes it, and it protects nothing.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
struct HostName(String);

impl TryFrom<String> for HostName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim();
        let url =
            Url::parse(&if text.contains("://") { text.into() } else { format!("http://{text}") });
        match url.as_ref().ok().and_then(Url::host) {
            Some(Host::Domain(name)) if !name.contains('*') => {
                Ok(Self(name.trim_end_matches('.').into()))
            }
            Some(Host::Domain(_)) | None => {
                Err("write each name in full, like \"writgate.example.com\"")
            }
            Some(address) => Ok(Self(address.to_string())),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
struct Origin(String);

impl TryFrom<String> for Origin {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match Url::parse(text.trim()) {
            Ok(url) if url.has_host() && !text.contains('*') => {
                Ok(Self(url[..url::Position::BeforePath].into()))
            }
            _ => Err("write each origin in full, like \"https://chat.example.com\""),
        }
    }
}

impl Default for Listen {
    fn default() -> Self {
        Self {
            agents: (Ipv4Addr::LOCALHOST, 8787).into(),
            people: (Ipv4Addr::LOCALHOST, 8788).into(),
            agents_tls: None,
            people_tls: None,
            mcp_hosts: Vec::new(),
            mcp_origins: Vec::new(),
        }
    }
}

impl Listen {
    /// Reads `[listen]` even from a broken config: the server may still run on the last good one.
    pub fn load_lenient(config: &Path) -> Result<Self, Problem> {
        Source::read(config)?.parse_only("listen")
    }

    pub fn address(&self, of: Holder) -> SocketAddr {
        match of {
            Holder::Agent => self.agents,
            Holder::Person | Holder::Scraper => self.people,
        }
    }

    fn tls(&self, of: Holder) -> Option<&TlsSetting> {
        match of {
            Holder::Agent => self.agents_tls.as_ref(),
            Holder::Person | Holder::Scraper => self.people_tls.as_ref(),
        }
    }

    pub(super) fn tls_keys(&self) -> impl Iterator<Item = &str> {
        [&self.agents_tls, &self.people_tls].into_iter().filter_map(|tls| match tls {
            Some(TlsSetting::On { key, .. }) => Some(key.as_str()),
            _ => None,
        })
    }

    pub(crate) fn has_tls(&self, of: Holder) -> bool {
        matches!(self.tls(of), Some(TlsSetting::On { .. }))
    }

    /// Where a client on this machine finds a listener that is bound to `address`.
    pub fn url(&self, of: Holder, mut address: SocketAddr) -> String {
        match address {
            _ if !address.ip().is_unspecified() => {}
            SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        }
        format!("{}://{address}", if self.has_tls(of) { "https" } else { "http" })
    }

    pub fn mcp_sites(&self) -> Sites {
        Sites {
            hosts: self.mcp_hosts.iter().map(|host| host.0.clone()).collect(),
            origins: self.mcp_origins.iter().map(|origin| origin.0.clone()).collect(),
            has_tls: self.has_tls(Holder::Agent),
        }
    }

    pub(super) fn check(&self, source: &Source) -> Result<(), Problem> {
        if self.agents == self.people && self.agents.port() != 0 {
            let problem =
                source.problem(&["listen", "people"], "agents and people cannot share one address");
            return Err(problem.help(
                "give each listener its own port, so that no agent can reach the approvals",
            ));
        }
        let is_exposed = |of: &Holder| {
            !self.address(*of).ip().to_canonical().is_loopback() && self.tls(*of).is_none()
        };
        Problem::all([Holder::Agent, Holder::Person].into_iter().filter(is_exposed).map(|of| {
            let (name, address) = (of.table(), self.address(of));
            let message = format!(
                "{address} is not on loopback, so keys would cross the network unencrypted"
            );
            source.problem(&["listen", name], message).help(format!(
                "set `{name}_tls = {{ certificate = \"FILE\", key = \"FILE\" }}`, \
                 or `{name}_tls = \"off\"` where a proxy or a mesh encrypts"
            ))
        }))
    }
}

impl Config {
    /// Opens the listener's certificate and key, if it has any.
    pub fn tls(&self, of: Holder) -> Result<Option<Tls>, Problem> {
        let Some(TlsSetting::On { certificate, key }) = self.tables.listen.tls(of) else {
            return Ok(None);
        };
        let [certificate, key] = [certificate, key].map(|name| self.paths.credentials.join(name));
        Tls::from_files(certificate, key)
            .map(Some)
            .map_err(|why| self.problem(&["listen", &format!("{}_tls", of.table())], why))
    }
}

fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    let written = toml::Value::deserialize(deserializer)?;
    let text = written.as_str().unwrap_or_default().trim().replace("localhost:", "127.0.0.1:");
    let help = "write it like \"127.0.0.1:8787\"";
    let error = |_| D::Error::custom(format!("{written} is not an IP address and a port; {help}"));
    text.parse().map_err(error)
}
