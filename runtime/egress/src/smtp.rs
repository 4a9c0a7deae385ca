//! Opens a session with an SMTP server, for one mail or for a check.

mod dialogue;
mod message;

use std::sync::Arc;

use lettre::transport::smtp::{
    Error,
    authentication::{Credentials as Login, Mechanism},
    client::AsyncSmtpConnection,
    extension::ClientId,
};
use rustls::ClientConfig;
use secrecy::{ExposeSecret, SecretString};
use writgate_core::{
    names::ConnectionName,
    plan::{Fate, Mail},
    value::Failure,
};
use writgate_schema::mail::{check_ehlo_name, domain_of};
use writgate_tls::smtp::{self, ConnectError, Security};

use self::dialogue::Dialogue;
use crate::{
    Check,
    config::{AuthConfig, ConnectionConfig, EgressError, Table, Timeouts},
    credentials::{Cached, CredentialName, Credentials},
    deadline::timeout,
    failures,
    scrub::Scrubber,
    tls::TlsFiles,
};

/// Used by `check --online`, which has no sender, if the config names no domain either.
const FALLBACK_EHLO_NAME: &str = "writgate.invalid";

pub(crate) struct Smtp {
    name: ConnectionName,
    host: String,
    port: u16,
    security: Security,
    ehlo_name: Option<String>,
    login: Option<(String, CredentialName)>,
    credentials: Credentials,
    tls: TlsFiles,
    tls_config: Cached<ClientConfig>,
    timeouts: Timeouts,
}

impl Smtp {
    pub(crate) fn new(
        name: &ConnectionName,
        config: &ConnectionConfig,
        credentials: &Credentials,
    ) -> Result<Self, EgressError> {
        let table = Table::new("connections", name);
        let address = config.url(&table)?;
        let url = &address.0;
        let is_bare = matches!(url.path(), "" | "/") && url.query().is_none();
        let (security, port) = match (url.scheme(), config.plaintext) {
            ("smtps", true) => {
                return Err(table.error("plaintext", "smtps:// is TLS; use smtp:// for plaintext"));
            }
            ("smtps", false) if is_bare => (Security::Tls, 465),
            ("smtp", false) if is_bare => (Security::StartTls, 587),
            ("smtp", true) if is_bare => (Security::Plaintext, 25),
            _ => {
                return Err(table.error(
                    "url",
                    "write \"smtp://HOST:PORT\" for STARTTLS or \"smtps://HOST:PORT\" for TLS",
                ));
            }
        };
        table
            .refuse("a plaintext connection", &[("ca", config.plaintext && config.ca.is_some())])?;
        let login = match &config.auth {
            AuthConfig::None {} => None,
            AuthConfig::Password { username: Some(username), credential } => {
                Some((username.clone(), credential.clone()))
            }
            _ => {
                let message = "write `{ kind = \"password\", username = \"…\", credential = \"…\" }`, or leave `auth` out";
                return Err(table.error("auth", message));
            }
        };
        let ehlo_name = config.ehlo_name.as_deref().map(check_ehlo_name).transpose();
        Ok(Self {
            name: name.clone(),
            ehlo_name: ehlo_name.map_err(|remedy| table.error("ehlo_name", remedy))?,
            host: address.host().into(),
            port: url.port().unwrap_or(port),
            security,
            login,
            credentials: credentials.clone(),
            tls: config.tls_files(&table)?,
            tls_config: Cached::default(),
            timeouts: config.timeouts(&table)?,
        })
    }

    /// `Err` only where no session was opened.
    pub(crate) async fn send(
        &self,
        mail: &Mail,
        id: &str,
        last_check: impl Check,
    ) -> Result<Fate, Failure> {
        let message = message::compose(mail, id)?;
        let sender = message.envelope().from().map(ToString::to_string);
        let (session, scrubber) = self.open(sender.as_deref()).await?;
        let mut dialogue = Dialogue { smtp: self, session, scrubber };
        let fate = dialogue.hand_over(message.envelope(), &message.formatted(), last_check).await;
        smtp::close(dialogue.session).await;
        Ok(fate.err().unwrap_or(Fate::Accepted))
    }

    /// Logs in and leaves.
    pub(crate) async fn check(&self) -> Result<(), Failure> {
        smtp::close(self.open(None).await?.0).await;
        Ok(())
    }

    /// Relays refuse a greeting from `localhost` or from a name without a dot, which is all that
    /// many machines know of themselves. Most accept a domain that they send mail for.
    fn hello(&self, sender: Option<&str>) -> ClientId {
        let username = self.login.as_ref().map(|(username, _)| username.as_str());
        let own_domain = || sender.into_iter().chain(username).find_map(domain_of);
        let name = self.ehlo_name.clone().or_else(own_domain);
        ClientId::Domain(name.unwrap_or_else(|| FALLBACK_EHLO_NAME.into()))
    }

    async fn open(&self, sender: Option<&str>) -> Result<(AsyncSmtpConnection, Scrubber), Failure> {
        let password = self.credentials.read_if_named(self.login.as_ref().map(|(_, name)| name))?;
        let scrubber = Scrubber::new(password.as_ref().map(ExposeSecret::expose_secret))?;
        let greet = self.greet(self.hello(sender), password.as_ref(), &scrubber);
        let greeted = timeout(self.timeouts.whole, greet).await;
        let session = greeted.map_err(|_| {
            failures::unreachable(&self.name, "the server did not answer in time")
        })??;
        Ok((session, scrubber))
    }

    async fn greet(
        &self,
        hello: ClientId,
        password: Option<&SecretString>,
        scrubber: &Scrubber,
    ) -> Result<AsyncSmtpConnection, Failure> {
        let unreachable =
            |error: Error| failures::unreachable(&self.name, scrubber.excerpt(error.to_string()));
        let (server, tls) = ((self.host.as_str(), self.port), self.tls_config()?);
        let opened = smtp::connect(server, self.security, tls, &hello, self.timeouts.connect).await;
        let mut session = opened.map_err(|error| match error {
            ConnectError::Smtp(error) => unreachable(error),
            ConnectError::Transport(why) => {
                failures::unreachable(&self.name, scrubber.excerpt(why))
            }
        })?;
        if let Some(((username, _), password)) = self.login.as_ref().zip(password) {
            let login = Login::new(username.clone(), password.expose_secret().into());
            session.auth(&[Mechanism::Plain, Mechanism::Login], &login).await.map_err(|error| {
                // A 4xx says that the server cannot check a password now, not that it is wrong.
                match error.is_permanent() {
                    true => {
                        failures::login_refused(&self.name, scrubber.excerpt(error.to_string()))
                    }
                    false => unreachable(error),
                }
            })?;
        }
        Ok(session)
    }

    fn tls_config(&self) -> Result<Arc<ClientConfig>, Failure> {
        let pems = self.tls.read(&self.credentials)?;
        let uses_tls = self.security != Security::Plaintext;
        self.tls_config.get(pems.contents(), || pems.client_config(uses_tls, None))
    }
}
