//! Tries each credential, connection and guard without writing, for `writgate check --online`.

use std::collections::BTreeSet;

use futures_util::future::{join, join_all};
use serde::Serialize;
use writgate_core::{code::Code, value::Failure};
use writgate_schema::routes::Tool;

use crate::{
    Egress, Lane, Verdict,
    config::{Address, ConnectionConfig},
    http::Http,
    transport::Transport,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// Such as "connection `dns`".
    pub subject: String,
    pub verdict: Verdict,
    pub message: String,
}

impl Finding {
    fn new(subject: String, outcome: Result<(Verdict, String), Failure>) -> Self {
        let (verdict, message) = outcome.unwrap_or_else(|it| (Verdict::Error, it.for_people()));
        Self { subject, verdict, message }
    }
}

impl Egress {
    /// One finding or more for each credential, connection and guard. Nothing is written.
    pub async fn check_online(&self) -> Vec<Finding> {
        let mut findings = self.check_credentials();
        let mut lanes = Vec::new();
        for ((name, config), connection) in self.configs.iter().zip(self.connections.values()) {
            let subject = format!("connection `{name}`");
            if sends_secret_unencrypted(config) {
                let message = "its credential crosses the network unencrypted; use TLS".into();
                findings.push(Finding {
                    subject: subject.clone(),
                    verdict: Verdict::Warning,
                    message,
                });
            }
            let (transport, is_personal) = (&connection.transport, config.is_personal());
            lanes.push(check_lane(subject.clone(), transport, Lane::Write, is_personal));
            if config.read_url.is_some() || config.read_auth.is_some() {
                lanes.push(check_lane(
                    format!("{subject}, for read actions"),
                    transport,
                    Lane::Read,
                    is_personal,
                ));
            }
        }
        let guards = self.guards.iter().map(|(name, guard)| async move {
            let outcome = match guard.check().await {
                Ok(()) => Ok((Verdict::Ok, "it is on".into())),
                // The guard can be read, and holds writes back as it should.
                Err(failure)
                    if matches!(failure.code, Code::GuardOff | Code::GuardNotSetByPerson) =>
                {
                    Ok((Verdict::Warning, failure.message))
                }
                Err(failure) => Err(failure),
            };
            let account = if outcome.is_ok() { guard.check_account().await } else { None };
            let account = account.map(|(verdict, message)| Ok((verdict, message.into())));
            [outcome]
                .into_iter()
                .chain(account)
                .map(move |each| Finding::new(format!("guard `{name}`"), each))
        });
        let (lanes, guards) = join(join_all(lanes), join_all(guards)).await;
        findings.extend(lanes.into_iter().chain(guards.into_iter().flatten()));
        findings
    }

    /// Whether the connection's server still has these tools as they were pinned. `None` where there is
    /// nothing to say, or no more than [`Self::check_online`] says of the connection.
    pub async fn check_tools(
        &self,
        action: &str,
        connection: &str,
        pinned: &[Tool],
    ) -> Option<Finding> {
        let Transport::Mcp(mcp) = &self.connections.get(connection)?.transport else { return None };
        let checked = mcp.check_pins(&mcp.tools().await.ok()?, pinned);
        let outcome = checked.map(|()| (Verdict::Ok, "its tools are as they were pinned".into()));
        Some(Finding::new(format!("action `{action}`"), outcome))
    }

    fn check_credentials(&self) -> Vec<Finding> {
        let secrets: BTreeSet<_> =
            self.configs.values().flat_map(ConnectionConfig::secrets).collect();
        let files: BTreeSet<_> =
            self.configs.values().flat_map(ConnectionConfig::credentials).collect();
        let check = |name| {
            let outcome = self.credentials.check(name).map(|()| {
                if secrets.contains(name) && self.credentials.is_exposed(name) {
                    (
                        Verdict::Warning,
                        "other users can read its file; run `chmod 600` on it".into(),
                    )
                } else {
                    (Verdict::Ok, "its file can be read".into())
                }
            });
            Finding::new(format!("credential `{name}`"), outcome)
        };
        files.into_iter().map(check).collect()
    }
}

async fn check_lane(
    subject: String,
    transport: &Transport,
    lane: Lane,
    is_personal: bool,
) -> Finding {
    let logged_in = |()| (Verdict::Ok, "it accepted the login".into());
    let outcome = match transport {
        Transport::Http(http) => check_http(http, lane).await,
        Transport::Postgres(postgres) => postgres.check(lane).await.map(logged_in),
        Transport::Mcp(mcp) => {
            mcp.tools().await.map(|tools| (Verdict::Ok, format!("it lists {} tools", tools.len())))
        }
        Transport::Smtp(smtp) => {
            smtp.check().await.map(|()| (Verdict::Ok, "it opened a session".into()))
        }
    };
    let outcome = outcome.or_else(|failure| match failure.code {
        Code::LoginNeeded if is_personal => {
            Ok((Verdict::Ok, "each person links their own account, so it was not tried".into()))
        }
        _ => Err(failure),
    });
    Finding::new(subject, outcome)
}

async fn check_http(http: &Http, lane: Lane) -> Result<(Verdict, String), Failure> {
    let path = http.check_path.as_deref();
    let status = http.get(lane, path.unwrap_or("/")).await?.status;
    let answer = format!("GET {} answered HTTP {status}", path.unwrap_or("/"));
    // Many APIs show their root to anyone, or to nobody, so it says little about a credential.
    let remedy = "to try the credential, set `check_path` to a route that needs it";
    Ok(match (status, path) {
        (200..=299, Some(_)) => (Verdict::Ok, answer),
        (401, _) | (403, Some(_)) => {
            (Verdict::Error, format!("{answer}: the credential was not accepted"))
        }
        (500.., _) | (_, Some(_)) => (Verdict::Error, answer),
        (_, None) => (Verdict::Warning, format!("{answer}; {remedy}")),
    })
}

fn sends_secret_unencrypted(config: &ConnectionConfig) -> bool {
    let is_open = |url: &Address| {
        let is_local = url.host() == "localhost"
            || url.host().parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
        !is_local
            && (config.plaintext
                || url.0.scheme() == "http"
                || url.0.query() == Some("sslmode=disable"))
    };
    config.secrets().next().is_some() && config.read_url.iter().chain(&config.url).any(is_open)
}
