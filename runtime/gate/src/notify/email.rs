//! Sends a message as plain-text mail.

use std::path::Path;

use lettre::{
    AsyncSmtpTransport, AsyncTransport, Tokio1Executor,
    message::{
        Mailbox,
        header::{ContentType, HeaderName, HeaderValue, MIME_VERSION_1_0},
    },
    transport::smtp::{
        Error,
        authentication::Credentials,
        client::{Certificate, CertificateStore, Tls, TlsParameters},
    },
};
use secrecy::ExposeSecret;

use super::{
    channel::{ChannelConfig, Undelivered},
    message::Message,
    secrets::SecretFile,
};
use crate::TableError;

const MAX_BODY_BYTES: usize = 64 * 1024;

/// From the first byte, or after STARTTLS.
type Secure = fn(TlsParameters) -> Tls;

pub(super) struct Email {
    host: String,
    port: u16,
    /// `None` for plaintext.
    secure: Option<Secure>,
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
    pub(super) fn new(config: &ChannelConfig, credentials: &Path) -> Result<Self, TableError> {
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
        let (secure, port) = match (url.scheme(), config.plaintext == Some(true)) {
            ("smtps", false) => (Some(Tls::Wrapper as Secure), 465),
            ("smtp", false) => (Some(Tls::Required as Secure), 587),
            ("smtp", true) if config.ca.is_some() => {
                return Err(TableError::new("ca", "`ca` is of no use with `plaintext`"));
            }
            ("smtp", true) => (None, 25),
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
        Ok(Self {
            host: url.host_str().ok_or_else(no_server)?.trim_matches(['[', ']']).into(),
            port: url.port().unwrap_or(port),
            secure,
            ca,
            login: config.username.clone().zip(password),
            from: mailbox("from", from)?,
            to: to.iter().map(|text| mailbox("to", text)).collect::<Result<_, _>>()?,
        })
    }

    pub(super) fn check_files(&self) -> Result<(), Undelivered> {
        self.transport().map(drop)
    }

    pub(super) async fn send(&self, message: &Message) -> Result<(), Undelivered> {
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
        self.transport()?.send(mail).await.map(drop).map_err(describe)
    }

    fn transport(&self) -> Result<AsyncSmtpTransport<Tokio1Executor>, Undelivered> {
        let mut builder =
            AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&self.host).port(self.port);
        if let Some(secure) = self.secure {
            let mut tls = TlsParameters::builder(self.host.clone());
            if let Some(ca) = &self.ca {
                let pem = ca.read()?;
                let roots =
                    Some(pem.expose_secret()).filter(|pem| pem.contains("BEGIN CERTIFICATE"));
                let roots = roots.and_then(|pem| Certificate::from_pem(pem.as_bytes()).ok());
                let roots = roots.ok_or_else(|| ca.fault("must hold certificates in PEM form"))?;
                tls = tls.certificate_store(CertificateStore::None).add_root_certificate(roots);
            }
            builder = builder.tls(secure(tls.build_rustls().map_err(Undelivered::because)?));
        }
        if let Some((username, password)) = &self.login {
            builder = builder.credentials(Credentials::new(
                username.clone(),
                password.read()?.expose_secret().into(),
            ));
        }
        Ok(builder.build())
    }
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
