//! `[listen]`: the addresses of the two listeners.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::Path,
};

use serde::{Deserialize, Deserializer, de::Error};

use super::source::Source;
use crate::problem::Problem;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Listen {
    #[serde(deserialize_with = "address")]
    pub agents: SocketAddr,
    #[serde(deserialize_with = "address")]
    pub people: SocketAddr,
}

impl Default for Listen {
    fn default() -> Self {
        Self {
            agents: (Ipv4Addr::LOCALHOST, 8787).into(),
            people: (Ipv4Addr::LOCALHOST, 8788).into(),
        }
    }
}

impl Listen {
    /// From a config that may be broken elsewhere: the server may still run on its last good one.
    pub(crate) fn load_alone(config: &Path) -> Result<Self, Problem> {
        Source::read(config)?.parse_only("listen")
    }

    /// Where a client on this machine finds `listener`.
    pub(crate) fn url(mut listener: SocketAddr) -> String {
        match listener {
            _ if !listener.ip().is_unspecified() => {}
            SocketAddr::V4(_) => listener.set_ip(Ipv4Addr::LOCALHOST.into()),
            SocketAddr::V6(_) => listener.set_ip(Ipv6Addr::LOCALHOST.into()),
        }
        format!("http://{listener}")
    }

    pub(super) fn check(&self, source: &Source) -> Result<(), Problem> {
        if self.agents == self.people && self.agents.port() != 0 {
            let problem =
                source.problem(&["listen", "people"], "agents and people cannot share one address");
            return Err(problem.help(
                "give each listener its own port, so that no agent can reach the approvals",
            ));
        }
        Ok(())
    }
}

fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    let written = toml::Value::deserialize(deserializer)?;
    let parsed = written
        .as_str()
        .and_then(|text| text.trim().replace("localhost:", "127.0.0.1:").parse().ok());
    parsed.ok_or_else(|| {
        D::Error::custom(format!(
            "{written} is not an IP address and a port; write it like \"127.0.0.1:8787\""
        ))
    })
}
