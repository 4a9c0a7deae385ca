//! `[[notify]]`: one place that messages go to, and what it is told of.

mod email;
mod http;
mod payloads;
mod secrets;

use std::{collections::BTreeSet, fmt, path::Path, time::Duration};

use serde::Deserialize;
use url::Url;
use uuid::Uuid;
use writgate_core::{
    limits,
    time::{Period, Timestamp},
};
use writgate_outbound::TableError;
use writgate_store::Audience;

use self::{email::Email, http::Http, secrets::SecretFile};
use crate::message::{Gathered, Message, Notice, Pages, Topic};

pub(crate) const SEND_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
enum Kind {
    Email,
    Slack,
    Ntfy,
    Webhook,
}

/// The table as it is written.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChannelConfig {
    kind: Kind,
    name: Option<String>,
    on: Option<BTreeSet<Topic>>,
    pub groups: Option<BTreeSet<String>>,
    pub actions: Option<Vec<String>>,
    overdue_after: Option<Period>,
    digest_every: Option<Period>,
    url: Option<Url>,
    credential: Option<String>,
    ca: Option<String>,
    proxy: Option<Url>,
    username: Option<String>,
    from: Option<String>,
    ehlo_name: Option<String>,
    to: Option<Vec<String>>,
    plaintext: Option<bool>,
}

/// Why a message did not arrive. It holds no secret, and so no URL and no reply's text.
#[derive(Debug, Default, thiserror::Error)]
#[error("{why}")]
pub struct Undelivered {
    pub(crate) why: String,
    pub(crate) retry_after: Option<Duration>,
    /// The same message would be refused again.
    pub(crate) refuses_content: bool,
    /// Other recipients have it, so it must not be sent again.
    pub(crate) reached_some: bool,
}

impl Undelivered {
    pub(crate) fn because(why: impl fmt::Display) -> Self {
        Self { why: why.to_string(), ..Self::default() }
    }
}

enum Transport {
    Email(Email),
    Http(Http),
}

pub struct Channel {
    name: String,
    transport: Transport,
    actions: Option<Vec<String>>,
    pub(crate) topics: BTreeSet<Topic>,
    pub(crate) audience: Audience,
    pub(crate) overdue_after: Duration,
    pub(crate) digest_every: Duration,
    pub(crate) pages: Pages,
}

impl ChannelConfig {
    /// The store knows a channel by this.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(self.kind.into())
    }

    /// The name of its file in the gate's credentials folder.
    pub fn secret(&self) -> Option<&str> {
        self.credential.as_deref()
    }

    fn files(&self, folder: &Path) -> Result<[Option<SecretFile>; 2], TableError> {
        let file = |key, name: &Option<String>| {
            name.as_ref().map(|name| SecretFile::new(folder, key, name)).transpose()
        };
        Ok([file("credential", &self.credential)?, file("ca", &self.ca)?])
    }

    fn check(&self) -> Result<(), TableError> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
        if !(1..=100).contains(&self.name().len()) || !self.name().bytes().all(is_plain) {
            return Err(TableError::new(
                "name",
                "use 1 to 100 ASCII letters, digits, `.`, `-` or `_`",
            ));
        }
        let is_email = self.kind == Kind::Email;
        let misplaced = [
            ("username", !is_email && self.username.is_some()),
            ("ehlo_name", !is_email && self.ehlo_name.is_some()),
            ("from", !is_email && self.from.is_some()),
            ("to", !is_email && self.to.is_some()),
            ("plaintext", !is_email && self.plaintext.is_some()),
            ("proxy", is_email && self.proxy.is_some()),
        ];
        let empty = [
            ("on", self.on.as_ref().is_some_and(BTreeSet::is_empty)),
            ("groups", self.groups.as_ref().is_some_and(BTreeSet::is_empty)),
            ("actions", self.actions.as_ref().is_some_and(Vec::is_empty)),
            ("overdue_after", self.overdue_after.is_some_and(|period| period.0.is_zero())),
            ("digest_every", self.digest_every.is_some_and(|period| period.0.is_zero())),
        ];
        let has_login =
            |url: &Option<Url>| url.as_ref().is_some_and(|url| url.authority().contains('@'));
        let logins = [("url", has_login(&self.url)), ("proxy", has_login(&self.proxy))];
        [
            (&misplaced[..], "does not belong to this `kind` of channel"),
            (&empty[..], "cannot be empty or zero; remove the line to get the default"),
            (&logins[..], "cannot hold a user or a password, since the config holds no secret"),
        ]
        .into_iter()
        .find_map(|(keys, why)| {
            keys.iter()
                .find(|(_, is_wrong)| *is_wrong)
                .map(|(key, _)| TableError::new(key, format!("`{key}` {why}")))
        })
        .map_or(Ok(()), Err)
    }
}

impl Channel {
    /// It opens no file in `credentials` until it sends.
    pub fn new(
        config: &ChannelConfig,
        credentials: &Path,
        public_url: &str,
    ) -> Result<Self, TableError> {
        config.check()?;
        let transport = match config.kind {
            Kind::Email => Transport::Email(Email::new(config, credentials)?),
            Kind::Slack | Kind::Ntfy | Kind::Webhook => {
                Transport::Http(Http::new(config, credentials)?)
            }
        };
        let is_narrowed = config.groups.is_some() || config.actions.is_some();
        let usual = Topic::OF_PROPOSALS
            .into_iter()
            .chain(Topic::OF_THE_GATEWAY.into_iter().filter(|_| !is_narrowed));
        Ok(Self {
            name: config.name().into(),
            transport,
            actions: config.actions.clone(),
            topics: config.on.clone().unwrap_or_else(|| usual.collect()),
            audience: (config.groups.clone()).map_or(Audience::Everything, |groups| {
                Audience::Groups { groups, unescalated: false }
            }),
            overdue_after: config.overdue_after.unwrap_or(Period::seconds(30 * 60)).0,
            digest_every: config.digest_every.unwrap_or(Period::seconds(60)).0,
            pages: Pages::at(public_url),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether its files are there, and hold what they should.
    pub fn check_files(&self) -> Result<(), Undelivered> {
        match &self.transport {
            Transport::Email(email) => email.check_files(),
            Transport::Http(http) => http.check_files(),
        }
    }

    pub async fn send_test(&self, now: Timestamp) -> Result<(), Undelivered> {
        let lines = vec![format!("The channel {} works. Nothing needs doing.", self.name)];
        let notice =
            Notice::new(Topic::Test, "A test from Writgate".into(), lines, self.pages.inbox());
        self.send(&Message::new(Uuid::now_v7(), now, &self.pages, Gathered::of(notice))).await
    }

    pub(crate) fn covers(&self, action: &str) -> bool {
        self.actions
            .as_ref()
            .is_none_or(|patterns| patterns.iter().any(|pattern| limits::matches(pattern, action)))
    }

    pub(crate) async fn send(&self, message: &Message) -> Result<(), Undelivered> {
        let send = async {
            match &self.transport {
                Transport::Email(email) => email.send(message).await,
                Transport::Http(http) => http.send(message).await,
            }
        };
        let late = |_| {
            Undelivered::because(format_args!(
                "there was no answer within {}",
                Period(SEND_TIMEOUT)
            ))
        };
        tokio::time::timeout(SEND_TIMEOUT, send).await.map_err(late)?
    }
}
