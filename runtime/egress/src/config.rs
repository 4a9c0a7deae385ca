//! A `[connections.NAME]` table, and errors that point at a key of the config.
//!
//! The table is one flat struct and not an enum by `kind`: serde buffers a tagged enum, and the
//! line of a misspelt key would be lost.

mod auth;
mod aws;
mod binding;
mod github_app;
mod oauth_login;

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use url::Url;
use writgate_core::{
    text::{did_you_mean, visible},
    time::Period,
    value::ValueKind,
};
use writgate_schema::manifest::ConnectionKind;

pub(crate) use self::{
    auth::{AuthConfig, OAuth2Config},
    aws::AwsConfig,
    github_app::GithubAppConfig,
    oauth_login::OAuthLoginConfig,
};
use crate::{
    credentials::{CredentialName, TOKEN_KEY},
    tls::TlsFiles,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {message}", .table.join("."))]
pub struct EgressError {
    /// The path of the key at fault, or of its table where the key is missing.
    pub table: Vec<String>,
    pub message: String,
}

/// The place in the config that is being checked.
#[derive(Clone)]
pub(crate) struct Table(Vec<String>);

impl Table {
    pub(crate) fn new(section: &str, name: &str) -> Self {
        Self(vec![section.into(), name.into()])
    }

    pub(crate) fn within(&self, key: &str) -> Self {
        Self([self.0.as_slice(), &[key.into()]].concat())
    }

    /// An error about the table itself, not one of its keys.
    pub(crate) fn whole(&self, message: impl Into<String>) -> EgressError {
        EgressError { table: self.0.clone(), message: message.into() }
    }

    pub(crate) fn error(&self, key: &str, message: impl Into<String>) -> EgressError {
        self.within(key).whole(message)
    }

    pub(crate) fn unknown<'a>(
        &self,
        key: &str,
        what: &str,
        typed: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> EgressError {
        let remedy = did_you_mean(typed, known)
            .unwrap_or_else(|| format!("add a [{what}s.NAME] table for it"));
        self.error(key, format!("there is no {what} `{}`; {remedy}", visible(typed)))
    }

    /// Refuses the first of the keys that is set, which `what` would otherwise ignore.
    pub(crate) fn refuse(&self, what: &str, keys: &[(&str, bool)]) -> Result<(), EgressError> {
        match keys.iter().find(|(_, is_set)| *is_set) {
            Some((key, _)) => Err(self.error(key, format!("{what} takes no `{key}`; remove it"))),
            None => Ok(()),
        }
    }

    pub(crate) fn period(
        &self,
        key: &str,
        given: Option<Period>,
        default: Duration,
    ) -> Result<Duration, EgressError> {
        match given.map_or(default, |period| period.0) {
            time if time < Duration::from_millis(1) || time > Duration::from_secs(3600) => {
                Err(self.error(key, format!("`{key}` must be from 1ms to 1h")))
            }
            time => Ok(time),
        }
    }
}

/// It holds the names of credentials and never their values, so it can be hashed and shown.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConnectionConfig {
    kind: ConnectionKind,
    pub(crate) url: Option<Address>,
    /// Of an MCP server, in place of `url`.
    #[serde(default, deserialize_with = "words", skip_serializing_if = "Option::is_none")]
    pub(crate) command: Option<Vec<String>>,
    /// The command's variables, each with the credential that it holds.
    #[serde(default, rename = "credentials", skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) environment: BTreeMap<String, CredentialName>,
    #[serde(default)]
    pub(crate) auth: AuthConfig,
    pub(crate) read_url: Option<Address>,
    pub(crate) read_auth: Option<AuthConfig>,
    #[serde(default)]
    guards: Vec<String>,
    #[serde(default)]
    pub(crate) protected: Vec<String>,
    timeout: Option<Period>,
    connect_timeout: Option<Period>,
    pub(crate) ca: Option<CredentialName>,
    pub(crate) client_certificate: Option<CredentialName>,
    client_key: Option<CredentialName>,
    pub(crate) proxy: Option<Address>,
    pub(crate) proxy_auth: Option<AuthConfig>,
    pub(crate) idempotency_header: Option<String>,
    #[serde(default)]
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) check_path: Option<String>,
    pub(crate) ehlo_name: Option<String>,
    #[serde(default)]
    pub(crate) plaintext: bool,
    #[serde(default)]
    pub(crate) statements: BTreeMap<String, StatementConfig>,
}

fn words<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Vec<String>>, D::Error> {
    let remedy = r#"write a list of words, like ["mcp-server-filesystem", "/srv/docs"]"#;
    Vec::deserialize(from).map(Some).map_err(|_| serde::de::Error::custom(remedy))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StatementConfig {
    pub(crate) sql: String,
    #[serde(default)]
    pub(crate) parameters: BTreeMap<String, ValueKind>,
    /// Parameter to attribute. Such a parameter is text unless `parameters` says otherwise.
    #[serde(default)]
    pub(crate) bind: BTreeMap<String, String>,
}

/// Which of a connection's addresses and credentials a read uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// A read action: `read_url` and `read_auth`, where they are set.
    Read,
    /// Every step of a write action, and its guards: `url` and `auth`.
    Write,
}

#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    pub(crate) connect: Duration,
    /// The config's `timeout`, for a whole request.
    pub(crate) whole: Duration,
}

impl ConnectionConfig {
    pub fn kind(&self) -> ConnectionKind {
        self.kind
    }

    pub(crate) fn url(&self, table: &Table) -> Result<&Address, EgressError> {
        self.url.as_ref().ok_or_else(|| match self.kind {
            ConnectionKind::Mcp => table.whole("an mcp connection needs a `command` or a `url`"),
            _ => table.whole("missing field `url`"),
        })
    }

    pub fn host(&self) -> Option<&str> {
        self.url.as_ref().map(Address::host)
    }

    pub fn statements(&self) -> impl Iterator<Item = &str> + Clone {
        self.statements.keys().map(String::as_str)
    }

    pub fn guards(&self) -> &[String] {
        &self.guards
    }

    /// Every file of the credentials folder that it uses, certificates too.
    pub fn credentials(&self) -> Vec<&str> {
        let certificates = [&self.ca, &self.client_certificate];
        self.secrets()
            .chain(certificates.into_iter().flatten().map(CredentialName::as_str))
            .collect()
    }

    /// Those of them that must stay private.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let names = self.logins().chain(&self.proxy_auth).filter_map(AuthConfig::credential);
        let names = names.chain(&self.client_key).chain(self.environment.values());
        names.map(CredentialName::as_str).chain(self.has_oauth_login().then_some(TOKEN_KEY))
    }

    /// Whether its tokens come from a login in a browser.
    pub fn has_oauth_login(&self) -> bool {
        self.auth.oauth_login().is_some()
    }

    /// Whether a proposal uses the account of its actor, and no other.
    pub fn is_personal(&self) -> bool {
        matches!(self.auth, AuthConfig::Personal(_))
    }

    pub fn is_personal_on(&self, lane: Lane) -> bool {
        self.is_personal() && (lane == Lane::Write || self.read_auth.is_none())
    }

    /// `auth`, and `read_auth` where it is set.
    pub(crate) fn logins(&self) -> impl Iterator<Item = &AuthConfig> {
        [&self.auth].into_iter().chain(&self.read_auth)
    }

    /// Refuses the keys that belong to another kind of connection.
    pub(crate) fn check_keys(&self, table: &Table) -> Result<(), EgressError> {
        let http = [
            ("proxy", self.proxy.is_some()),
            ("proxy_auth", self.proxy_auth.is_some()),
            ("idempotency_header", self.idempotency_header.is_some()),
            ("headers", !self.headers.is_empty()),
            ("check_path", self.check_path.is_some()),
        ];
        let statements = ("statements", !self.statements.is_empty());
        let ehlo_name = ("ehlo_name", self.ehlo_name.is_some());
        let of_command =
            [("command", self.command.is_some()), ("credentials", !self.environment.is_empty())];
        if self.read_auth.as_ref().and_then(AuthConfig::oauth_login).is_some() {
            return Err(table.error("read_auth", "only `auth` can be a login in a browser"));
        }
        if self.kind != ConnectionKind::Mcp {
            table.refuse("only an mcp connection has a command, so this one", &of_command)?;
        }
        match self.kind {
            ConnectionKind::Mcp => {
                let others = [
                    statements,
                    ehlo_name,
                    ("plaintext", self.plaintext),
                    ("idempotency_header", self.idempotency_header.is_some()),
                    ("check_path", self.check_path.is_some()),
                    ("read_url", self.read_url.is_some()),
                    ("read_auth", self.read_auth.is_some()),
                ];
                table.refuse("an mcp connection", &others)?;
                if self.command.is_none() {
                    return table
                        .refuse("a connection that logs in with `auth`, at a `url`,", &of_command);
                }
                let of_url = [
                    ("url", self.url.is_some()),
                    ("auth", !matches!(self.auth, AuthConfig::None {})),
                    ("connect_timeout", self.connect_timeout.is_some()),
                    ("ca", self.ca.is_some()),
                    ("client_certificate", self.client_certificate.is_some()),
                    ("client_key", self.client_key.is_some()),
                ];
                table.refuse(
                    "a `command`, which gets its secrets as `credentials`,",
                    &[&of_url[..], &http].concat(),
                )
            }
            ConnectionKind::Http => table.refuse(
                "an http connection",
                &[statements, ehlo_name, ("plaintext", self.plaintext)],
            ),
            ConnectionKind::Postgres => {
                table.refuse("a postgres connection", &[&http[..], &[ehlo_name]].concat())
            }
            ConnectionKind::Smtp => {
                let others = [
                    statements,
                    ("read_url", self.read_url.is_some()),
                    ("read_auth", self.read_auth.is_some()),
                    ("client_certificate", self.client_certificate.is_some()),
                ];
                table.refuse("an smtp connection", &[&http[..], &others].concat())
            }
        }
    }

    pub(crate) fn timeouts(&self, table: &Table) -> Result<Timeouts, EgressError> {
        let whole = table.period("timeout", self.timeout, DEFAULT_TIMEOUT)?;
        let connect = table.period(
            "connect_timeout",
            self.connect_timeout,
            DEFAULT_CONNECT_TIMEOUT.min(whole / 2),
        )?;
        // Only the connect time-out proves that nothing was sent, so it has to pass first.
        if connect >= whole {
            let message = format!(
                "`connect_timeout` must be shorter than `timeout`, which is {}",
                Period(whole)
            );
            return Err(table.error("connect_timeout", message));
        }
        Ok(Timeouts { connect, whole })
    }

    pub(crate) fn tls_files(&self, table: &Table) -> Result<TlsFiles, EgressError> {
        let identity = match (&self.client_certificate, &self.client_key) {
            (Some(certificate), Some(key)) => Some((certificate.clone(), key.clone())),
            (None, None) => None,
            (Some(_), None) => {
                return Err(table.error("client_certificate", "it needs a `client_key` beside it"));
            }
            (None, Some(_)) => {
                return Err(table.error("client_key", "it needs a `client_certificate` beside it"));
            }
        };
        Ok(TlsFiles { ca: self.ca.clone(), identity })
    }
}

/// A URL with a host and no password. Its errors never quote it, since it might hold one.
///
/// It is written without a trailing slash, so that one makes no difference to an action's digest.
#[derive(Clone, Debug, Deserialize, derive_more::Display)]
#[serde(try_from = "String")]
#[display("{}", _0.as_str().trim_end_matches('/'))]
pub(crate) struct Address(pub(crate) Url);

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let example = "write it like \"https://api.example.com\"";
        let url =
            Url::parse(&text).map_err(|error| format!("this is not a URL ({error}); {example}"))?;
        if url.host().is_none() {
            return Err(format!("the URL needs a scheme and a host; {example}"));
        }
        if url.password().is_some()
            || !(url.username().is_empty() || url.scheme().starts_with("postgres"))
        {
            return Err("a URL may not hold a login; put the secret in a credential file and name that in `auth`".into());
        }
        if url.fragment().is_some() {
            return Err("the URL may not have a `#` part".into());
        }
        Ok(Self(url))
    }
}

impl Address {
    /// Without the brackets of an IPv6 address.
    pub(crate) fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default().trim_matches(['[', ']'])
    }
}

impl Serialize for Address {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
