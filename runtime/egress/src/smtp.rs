//! Hands one mail to an SMTP server.
//!
//! Invariant (P4): a server takes a mail only with the end of its data, and for all its recipients
//! or none. A failure before that is a refusal; a lost answer to it leaves the fate unknown.

use std::{fmt::Display, time::Duration};

use lettre::{
    Address as MailAddress, Message,
    message::{
        Body, Mailbox,
        header::{ContentTransferEncoding, ContentType, MIME_VERSION_1_0},
    },
    transport::smtp::{
        Error,
        authentication::{Credentials as Login, Mechanism},
        client::{AsyncSmtpConnection, Certificate, CertificateStore, TlsParameters},
        commands::{Data, Mail as MailFrom, Rcpt},
        extension::{ClientId, MailParameter},
    },
};
use secrecy::{ExposeSecret, SecretString};
use tokio::time::timeout;
use writgate_core::{
    names::ConnectionName,
    plan::{Fate, Mail},
    text::excerpt,
    text::root_cause,
    value::Failure,
};

use crate::{
    Check,
    config::{AuthConfig, ConnectionConfig, EgressError, Table, Timeouts},
    credentials::{CredentialName, Credentials, Derived},
    failures,
    scrub::Scrubber,
    tls::{self, TlsFiles},
};

const GOODBYE: Duration = Duration::from_secs(1);

pub(crate) struct Smtp {
    name: ConnectionName,
    host: String,
    port: u16,
    security: Security,
    login: Option<(String, CredentialName)>,
    credentials: Credentials,
    tls: TlsFiles,
    tls_parameters: Derived<TlsParameters>,
    timeouts: Timeouts,
}

#[derive(Clone, Copy, PartialEq)]
enum Security {
    Tls,
    StartTls,
    Plaintext,
}

impl Smtp {
    pub(crate) fn new(
        name: &ConnectionName,
        config: &ConnectionConfig,
        credentials: &Credentials,
    ) -> Result<Self, EgressError> {
        let table = Table::new("connections", name);
        let url = &config.url.0;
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
        Ok(Self {
            name: name.clone(),
            host: config.url.host().into(),
            port: url.port().unwrap_or(port),
            security,
            login,
            credentials: credentials.clone(),
            tls: config.tls_files(&table)?,
            tls_parameters: Derived::default(),
            timeouts: config.timeouts(&table)?,
        })
    }

    /// `Err` only where nothing of the mail has left.
    pub(crate) async fn send(
        &self,
        mail: &Mail,
        id: &str,
        last_check: impl Check,
    ) -> Result<Fate, Failure> {
        let message = compose(mail, id)?;
        let (mut session, scrubber) = self.open().await?;
        last_check.await?;
        let describe = |error: &Error| match error.status() {
            Some(_) => failures::refused(&self.name, scrubber.excerpt(error.to_string())),
            None => failures::lost(&self.name, scrubber.excerpt(root_cause(error))),
        };
        let late = || failures::timeout(&self.name, self.timeouts.whole);
        let fate = match timeout(self.timeouts.whole, announce(&mut session, &message)).await {
            Err(_) => Fate::Refused(late()),
            Ok(Err(error)) => Fate::Refused(describe(&error)),
            Ok(Ok(())) => {
                match timeout(self.timeouts.whole, session.message(&message.formatted())).await {
                    Ok(Ok(_)) => Fate::Accepted,
                    Ok(Err(error)) if error.status().is_some() => Fate::Refused(describe(&error)),
                    Ok(Err(error)) => Fate::Unknown(describe(&error)),
                    Err(_) => Fate::Unknown(late()),
                }
            }
        };
        close(session).await;
        Ok(fate)
    }

    /// Logs in and leaves.
    pub(crate) async fn check(&self) -> Result<(), Failure> {
        close(self.open().await?.0).await;
        Ok(())
    }

    async fn open(&self) -> Result<(AsyncSmtpConnection, Scrubber), Failure> {
        let password = self.credentials.read_if_named(self.login.as_ref().map(|(_, name)| name))?;
        let scrubber = Scrubber::new(password.as_ref().map(ExposeSecret::expose_secret))?;
        let greeted = timeout(self.timeouts.whole, self.greet(password.as_ref(), &scrubber)).await;
        let session = greeted.map_err(|_| {
            failures::unreachable(&self.name, "the server did not answer in time")
        })??;
        Ok((session, scrubber))
    }

    async fn greet(
        &self,
        password: Option<&SecretString>,
        scrubber: &Scrubber,
    ) -> Result<AsyncSmtpConnection, Failure> {
        let unreachable =
            |error: Error| failures::unreachable(&self.name, scrubber.excerpt(error.to_string()));
        let hello = ClientId::default();
        let tls = (self.security == Security::Tls).then(|| self.tls_parameters()).transpose()?;
        let server = (self.host.as_str(), self.port);
        let connect = AsyncSmtpConnection::connect_tokio1(
            server,
            Some(self.timeouts.connect),
            &hello,
            tls,
            None,
        );
        let mut session = connect.await.map_err(unreachable)?;
        if self.security == Security::StartTls {
            if !session.can_starttls() {
                let why = "the server does not offer STARTTLS; on a network that you trust, set `plaintext = true`";
                return Err(failures::unreachable(&self.name, why));
            }
            session.starttls(self.tls_parameters()?, &hello).await.map_err(unreachable)?;
        }
        if let Some(((username, _), password)) = self.login.as_ref().zip(password) {
            let login = Login::new(username.clone(), password.expose_secret().into());
            session.auth(&[Mechanism::Plain, Mechanism::Login], &login).await.map_err(|error| {
                match error.status() {
                    Some(_) => {
                        failures::login_refused(&self.name, scrubber.excerpt(error.to_string()))
                    }
                    None => unreachable(error),
                }
            })?;
        }
        Ok(session)
    }

    fn tls_parameters(&self) -> Result<TlsParameters, Failure> {
        let pems = self.tls.read(&self.credentials)?;
        let parameters = self.tls_parameters.get(pems.contents(), || {
            let mut builder = TlsParameters::builder(self.host.clone());
            for root in pems.roots()?.into_iter().flatten() {
                let root = Certificate::from_der(root.to_vec()).map_err(tls::invalid)?;
                builder =
                    builder.certificate_store(CertificateStore::None).add_root_certificate(root);
            }
            builder.build_rustls().map_err(tls::invalid)
        })?;
        Ok((*parameters).clone())
    }
}

/// Everything up to the mail's data. One refused recipient ends it.
async fn announce(session: &mut AsyncSmtpConnection, message: &Message) -> Result<(), Error> {
    let envelope = message.envelope();
    let is_ascii =
        envelope.to().iter().chain(envelope.from()).all(|address| address.to_string().is_ascii());
    let options = if is_ascii { vec![] } else { vec![MailParameter::SmtpUtfEight] };
    session.command(MailFrom::new(envelope.from().cloned(), options)).await?;
    for recipient in envelope.to() {
        session.command(Rcpt::new(recipient.clone(), vec![])).await?;
    }
    session.command(Data).await.map(drop)
}

/// The fate is settled by now, so it does not matter how the server takes leave.
async fn close(mut session: AsyncSmtpConnection) {
    timeout(GOODBYE, session.abort()).await.ok();
}

fn compose(mail: &Mail, id: &str) -> Result<Message, Failure> {
    let invalid =
        |why: &dyn Display| Failure::new("invalid-mail", format!("the mail cannot be sent: {why}"));
    let not_an_address =
        |text: &str| invalid(&format!("`{}` is not one mail address", excerpt(text, 100)));
    if [&mail.sender, &mail.subject]
        .into_iter()
        .chain(&mail.recipients)
        .any(|text| text.contains(char::is_control))
    {
        return Err(invalid(
            &"its subject or an address has a line break or another control character",
        ));
    }
    let sender: Mailbox = mail.sender.parse().map_err(|_| not_an_address(&mail.sender))?;
    let mut builder = Message::builder()
        .message_id(Some(format!("<{id}@{}>", sender.email.domain())))
        .from(sender)
        .subject(&mail.subject)
        .header(MIME_VERSION_1_0)
        .header(ContentType::TEXT_PLAIN);
    for recipient in &mail.recipients {
        builder = builder
            .to(recipient.parse::<MailAddress>().map_err(|_| not_an_address(recipient))?.into());
    }
    // Quoted-printable leaves no bare CR, which some servers would take for the end of a line.
    let body = Body::new_with_encoding(mail.body.clone(), ContentTransferEncoding::QuotedPrintable);
    builder
        .body(body.map_err(|_| invalid(&"its body cannot be encoded"))?)
        .map_err(|error| invalid(&error))
}
