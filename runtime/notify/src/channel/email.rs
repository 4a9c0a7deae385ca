//! Sends a message as plain-text mail.

use std::path::Path;

use lettre::{
    message::{
        Mailbox,
        header::{ContentType, HeaderName, HeaderValue, MIME_VERSION_1_0},
    },
    transport::smtp::{
        Error,
        authentication::{Credentials, DEFAULT_MECHANISMS},
        client::AsyncSmtpConnection,
        commands::{Data, Rcpt},
        extension::ClientId,
    },
};
use rustls::ClientConfig;
use secrecy::ExposeSecret;
use writgate_outbound::TableError;
use writgate_schema::mail::{check_ehlo_name, domain_of};
use writgate_tls::smtp::{self, ConnectError, Security};

use super::{ChannelConfig, SEND_TIMEOUT, Undelivered, secrets::SecretFile};
use crate::message::Message;

const MAX_BODY_BYTES: usize = 64 * 1024;

pub(crate) struct Email {
    host: String,
    port: u16,
    security: Security,
    ehlo_name: Option<String>,
    ca: Option<SecretFile>,
    login: Option<(String, SecretFile)>,
    from: Mailbox,
    to: Vec<Mailbox>,
}

fn mailbox(key: &'static str, text: &str) -> Result<Mailbox, TableError> {
    text.parse().map_err(|_| {
        TableError::new(
            key,
            format!("`{text}` is not one mail address, like \"Writgate <writgate@example.com>\""),
        )
    })
}

impl Email {
    pub(crate) fn new(config: &ChannelConfig, credentials: &Path) -> Result<Self, TableError> {
        let no_server = || {
            TableError::new(
                "url",
                "write `url = \"smtp://HOST:PORT\"` for STARTTLS or \"smtps://HOST:PORT\" for TLS",
            )
        };
        let url = config
            .url
            .as_ref()
            .filter(|url| matches!(url.path(), "" | "/"))
            .ok_or_else(no_server)?;
        let (security, port) = match (url.scheme(), config.plaintext == Some(true)) {
            ("smtps", false) => (Security::Tls, 465),
            ("smtp", false) => (Security::StartTls, 587),
            ("smtp", true) if config.ca.is_some() => {
                return Err(TableError::new("ca", "`ca` is of no use with `plaintext`"));
            }
            ("smtp", true) => (Security::Plaintext, 25),
            ("smtps", true) => {
                return Err(TableError::new(
                    "plaintext",
                    "smtps:// is TLS; use smtp:// for plaintext",
                ));
            }
            _ => return Err(no_server()),
        };
        let [password, ca] = config.files(credentials)?;
        if password.is_some() != config.username.is_some() {
            let key = if password.is_some() { "credential" } else { "username" };
            return Err(TableError::new(
                key,
                "a login needs both `username` and `credential`, the password's file",
            ));
        }
        let from = config
            .from
            .as_ref()
            .ok_or_else(|| TableError::new("from", "a mail needs `from`, its sender's address"))?;
        let to = config.to.as_ref().filter(|to| !to.is_empty());
        let to =
            to.ok_or_else(|| TableError::new("to", "a mail needs `to`, a list of addresses"))?;
        let ehlo_name = config.ehlo_name.as_deref().map(check_ehlo_name).transpose();
        Ok(Self {
            ehlo_name: ehlo_name.map_err(|remedy| TableError::new("ehlo_name", remedy))?,
            host: url.host_str().ok_or_else(no_server)?.trim_matches(['[', ']']).into(),
            port: url.port().unwrap_or(port),
            security,
            ca,
            login: config.username.clone().zip(password),
            from: mailbox("from", from)?,
            to: to.iter().map(|text| mailbox("to", text)).collect::<Result<_, _>>()?,
        })
    }

    pub(crate) fn check_files(&self) -> Result<(), Undelivered> {
        self.tls()?;
        self.login().map(drop)
    }

    pub(crate) async fn send(&self, message: &Message) -> Result<(), Undelivered> {
        // It keeps out-of-office replies away (RFC 3834).
        let automatic = HeaderValue::new(
            HeaderName::new_from_ascii_str("Auto-Submitted"),
            "auto-generated".into(),
        );
        let mail = lettre::Message::builder()
            .message_id(Some(format!("<{}@{}>", message.id, self.from.email.domain())))
            .from(self.from.clone())
            .subject(format!("[Writgate] {}", message.title))
            .header(MIME_VERSION_1_0)
            .header(ContentType::TEXT_PLAIN)
            .raw_header(automatic);
        let mail = self.to.iter().cloned().fold(mail, |mail, to| mail.to(to));
        let mail = mail.body(message.text(MAX_BODY_BYTES)).map_err(Undelivered::because)?;
        let mut session = self.open().await?;
        let refused = hand_over(&mut session, &mail).await?;
        smtp::close(session).await;
        if refused.is_empty() {
            return Ok(());
        }
        let why = format!("the mail server refused {}; the others have it", refused.join(", "));
        Err(Undelivered { reached_some: true, ..Undelivered::because(why) })
    }

    fn tls(&self) -> Result<ClientConfig, Undelivered> {
        let ca = self.ca.as_ref().map(SecretFile::roots).transpose()?;
        let client = writgate_tls::Client::new(ca, self.security != Security::Plaintext);
        client.config().map_err(Undelivered::because)
    }

    fn login(&self) -> Result<Option<Credentials>, Undelivered> {
        let Some((username, password)) = &self.login else { return Ok(None) };
        Ok(Some(Credentials::new(username.clone(), password.read()?.expose_secret().into())))
    }

    async fn open(&self) -> Result<AsyncSmtpConnection, Undelivered> {
        let (tls, login) = (self.tls()?, self.login()?);
        // Relays can refuse a greeting from `[127.0.0.1]`, and take a domain that they send mail for.
        let name = self.ehlo_name.clone().or_else(|| domain_of(self.from.email.as_ref()));
        let hello = name.map(ClientId::Domain).unwrap_or_default();
        let server = (self.host.as_str(), self.port);
        let opened = smtp::connect(server, self.security, tls.into(), &hello, SEND_TIMEOUT).await;
        let mut session = opened.map_err(|error| match error {
            ConnectError::Smtp(error) => describe(error),
            ConnectError::Transport(why) => Undelivered::because(why),
        })?;
        if let Some(login) = login {
            session.auth(DEFAULT_MECHANISMS, &login).await.map_err(describe)?;
        }
        Ok(session)
    }
}

/// Sends it to the recipients that the server takes, and returns the others with the server's codes.
async fn hand_over(
    session: &mut AsyncSmtpConnection,
    mail: &lettre::Message,
) -> Result<Vec<String>, Undelivered> {
    let to = mail.envelope().to();
    session.command(smtp::mail_from(mail.envelope())).await.map_err(describe)?;
    let mut refused = Vec::new();
    for address in to {
        let Err(error) = session.command(Rcpt::new(address.clone(), vec![])).await else {
            continue;
        };
        match error.status() {
            Some(code) if refused.len() + 1 < to.len() => {
                refused.push(format!("{address} ({code})"))
            }
            _ => return Err(describe(error)),
        }
    }
    session.command(Data).await.map_err(describe)?;
    session.message(&mail.formatted()).await.map_err(describe)?;
    Ok(refused)
}

/// A server's own words could repeat the password, so only its code is kept.
fn describe(error: Error) -> Undelivered {
    let Some(code) = error.status().map(u16::from) else {
        return Undelivered::because(match error.is_response() {
            true => "the mail server's answer is not SMTP".into(),
            false => error.to_string(),
        });
    };
    let meaning = match code {
        530 | 534 | 535 => "it wants another login",
        550 | 551 | 553 => "it refuses the sender, a recipient or the mail",
        400..500 => "it cannot take mail now",
        _ => "it refuses the mail",
    };
    let why = format!("the mail server answered {code}: {meaning}");
    Undelivered { refuses_content: matches!(code, 550 | 552 | 554), ..Undelivered::because(why) }
}
