//! Posts a message to Slack, ntfy or a webhook. It follows no redirect.

use std::{path::Path, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::{
    Proxy, RequestBuilder,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use secrecy::ExposeSecret;
use sha2::Sha256;
use url::Url;
use writgate_core::text::root_cause;
use writgate_outbound::{
    TableError,
    http::{self, is_http},
};
use writgate_tls::Roots;

use super::{ChannelConfig, Kind, Undelivered, payloads, secrets::SecretFile};
use crate::message::Message;

/// The least that Standard Webhooks allows.
const MIN_SECRET_BYTES: usize = 24;

enum Receiver {
    /// Its URL is the secret.
    Slack {
        url: SecretFile,
    },
    Ntfy {
        server: Url,
        topic: String,
        token: Option<SecretFile>,
    },
    Webhook {
        url: Url,
        secret: SecretFile,
    },
}

pub(crate) struct Http {
    receiver: Receiver,
    ca: Option<SecretFile>,
    proxy: Option<Url>,
}

impl Http {
    pub(crate) fn new(config: &ChannelConfig, credentials: &Path) -> Result<Self, TableError> {
        let [credential, ca] = config.files(credentials)?;
        let url = config.url.clone().filter(is_http);
        let receiver = match config.kind {
            Kind::Slack => {
                let where_to = "put the incoming webhook's URL into a file in the credentials folder, and name that as `credential`";
                if config.url.is_some() {
                    return Err(TableError::new(
                        "url",
                        format!("a Slack URL is a secret; {where_to}"),
                    ));
                }
                Receiver::Slack {
                    url: credential.ok_or_else(|| TableError::new("credential", where_to))?,
                }
            }
            Kind::Ntfy => {
                let parts = url.as_ref().and_then(|url| {
                    let (base, topic) = url.path().trim_end_matches('/').rsplit_once('/')?;
                    Some((url.join(&format!("{base}/")).ok()?, topic.to_owned()))
                });
                let (server, topic) = parts.ok_or_else(|| {
                    TableError::new(
                        "url",
                        "write the topic's `url`, like \"https://ntfy.example.com/approvals\"",
                    )
                })?;
                Receiver::Ntfy { server, topic, token: credential }
            }
            _ => Receiver::Webhook {
                url: url.ok_or_else(|| {
                    TableError::new("url", "a webhook needs an http:// or https:// `url`")
                })?,
                secret: credential.ok_or_else(|| {
                    TableError::new(
                        "credential",
                        "a webhook needs `credential`, the file with the secret that signs",
                    )
                })?,
            },
        };
        if !config.proxy.as_ref().is_none_or(is_http) {
            return Err(TableError::new(
                "proxy",
                "write it like \"http://proxy.example.com:3128\"",
            ));
        }
        Ok(Self { receiver, ca, proxy: config.proxy.clone() })
    }

    pub(crate) fn check_files(&self) -> Result<(), Undelivered> {
        match &self.receiver {
            Receiver::Slack { url } => slack_url(url).map(drop),
            Receiver::Ntfy { token, .. } => {
                token.iter().try_for_each(|token| token.read().map(drop))
            }
            Receiver::Webhook { secret, .. } => signer(secret).map(drop),
        }?;
        self.roots().map(drop)
    }

    pub(crate) async fn send(&self, message: &Message) -> Result<(), Undelivered> {
        let request = match &self.receiver {
            Receiver::Slack { url } => self.post(slack_url(url)?)?.json(&payloads::slack(message)),
            Receiver::Ntfy { server, topic, token } => {
                let token = token.as_ref().map(SecretFile::read).transpose()?;
                let request = self.post(server.clone())?.json(&payloads::ntfy(message, topic));
                token.iter().fold(request, |request, token| {
                    request.bearer_auth(token.expose_secret().trim())
                })
            }
            Receiver::Webhook { url, secret } => {
                let (id, at) = (format!("msg_{}", message.id.simple()), message.at.millis() / 1000);
                let body = payloads::webhook(message).to_string();
                let signature =
                    signer(secret)?.chain_update(format!("{id}.{at}.{body}")).finalize();
                (self.post(url.clone())?.header(CONTENT_TYPE, "application/json"))
                    .header("webhook-id", id)
                    .header("webhook-timestamp", at)
                    .header(
                        "webhook-signature",
                        format!("v1,{}", BASE64.encode(signature.into_bytes())),
                    )
                    .body(body)
            }
        };
        let reply = request.send().await.map_err(describe)?;
        if reply.status().is_success() {
            return Ok(());
        }
        let asked = reply
            .headers()
            .get(RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.trim().parse().ok());
        Err(Undelivered {
            why: format!("the receiver answered {}", reply.status()),
            retry_after: asked.map(Duration::from_secs),
            refuses_content: matches!(reply.status().as_u16(), 400 | 413 | 422),
            reached_some: false,
        })
    }

    /// Messages are few, so each gets a client that has the files as they are now.
    fn post(&self, url: Url) -> Result<RequestBuilder, Undelivered> {
        let uses_tls = self.proxy.iter().chain([&url]).any(|url| url.scheme() == "https");
        let tls = writgate_tls::Client::new(self.roots()?, uses_tls).config();
        let mut client = http::client(tls.map_err(Undelivered::because)?);
        if let Some(proxy) = &self.proxy {
            client = client.proxy(Proxy::all(proxy.clone()).map_err(describe)?);
        }
        Ok(client.build().map_err(describe)?.post(url))
    }

    fn roots(&self) -> Result<Option<Roots>, Undelivered> {
        self.ca.as_ref().map(SecretFile::roots).transpose()
    }
}

fn slack_url(file: &SecretFile) -> Result<Url, Undelivered> {
    let url = file.read()?.expose_secret().parse().ok().filter(is_http);
    url.ok_or_else(|| {
        file.fault("must hold an incoming webhook's URL, like https://hooks.slack.com/services/…")
    })
}

/// Standard Webhooks' libraries take a secret in base64, with or without `whsec_`.
fn signer(file: &SecretFile) -> Result<Hmac<Sha256>, Undelivered> {
    let secret = file.read()?;
    let key = BASE64.decode(secret.expose_secret().trim().trim_start_matches("whsec_")).ok();
    let signer = key
        .filter(|key| key.len() >= MIN_SECRET_BYTES)
        .and_then(|key| Hmac::<Sha256>::new_from_slice(&key).ok());
    signer.ok_or_else(|| {
        file.fault(
            "must hold 24 or more random bytes in base64, as `openssl rand -base64 32` prints",
        )
    })
}

fn describe(error: reqwest::Error) -> Undelivered {
    Undelivered::because(root_cause(&error.without_url()))
}
