//! Asks an OAuth 2 token endpoint (RFC 6749) for tokens.

use std::time::Duration;

use reqwest::{Client, RequestBuilder, StatusCode, header::ACCEPT};
use secrecy::SecretString;
use serde_json::Value as Json;
use url::form_urlencoded::byte_serialize;

use super::{
    NoToken,
    renewing::{self, DEFAULT_LIFE},
};
use crate::config::OAuth2Config;

/// How servers say that a refresh token is dead: the RFC, Gitea, GitHub and Slack.
const DEAD_TOKEN: [&str; 4] =
    ["invalid_grant", "unauthorized_client", "bad_refresh_token", "invalid_refresh_token"];

/// The OAuth client as which Writgate asks.
pub(super) struct Application<'a> {
    pub(super) id: &'a str,
    pub(super) secret: Option<&'a str>,
    pub(super) secret_in_body: bool,
}

pub(super) struct Granted {
    pub(super) access: String,
    pub(super) refresh: Option<String>,
    pub(super) life: Option<Duration>,
}

/// Its words may hold a secret that was sent.
#[derive(derive_more::Display)]
pub(super) enum NotGranted {
    #[display("{_0}")]
    NoReply(String),
    /// Only the error's code: the rest of the reply might hold a token that no scrubber knows.
    #[display("HTTP {}, {_1}", _0.as_u16())]
    Refused(StatusCode, String),
}

impl NotGranted {
    pub(super) fn is_final(&self) -> bool {
        matches!(self, Self::Refused(_, error) if DEAD_TOKEN.contains(&error.as_str()))
    }
}

impl<'a> Application<'a> {
    pub(super) fn sign(
        &self,
        request: RequestBuilder,
        mut form: Vec<(&'a str, &'a str)>,
    ) -> RequestBuilder {
        let request = request.header(ACCEPT, "application/json");
        match self.secret {
            Some(secret) if !self.secret_in_body => {
                // Section 2.3.1 has both form-encoded first.
                let encode = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
                request.basic_auth(encode(self.id), Some(encode(secret))).form(&form)
            }
            secret => {
                form.push(("client_id", self.id));
                form.extend(secret.map(|secret| ("client_secret", secret)));
                request.form(&form)
            }
        }
    }

    pub(super) async fn ask_for_tokens(
        &self,
        request: RequestBuilder,
        form: Vec<(&'a str, &'a str)>,
    ) -> Result<Granted, NotGranted> {
        let reply = renewing::ask(self.sign(request, form)).await;
        let (status, body) = reply.map_err(NotGranted::NoReply)?;
        let reply: Json = serde_json::from_slice(&body).unwrap_or_default();
        let text = |name| reply[name].as_str().filter(|text| !text.is_empty()).map(String::from);
        let Some(access) = text("access_token").filter(|_| status.is_success()) else {
            let error = text("error").unwrap_or_else(|| "no `access_token`".into());
            return Err(NotGranted::Refused(status, error));
        };
        // Some servers send the number as a string.
        let seconds = reply["expires_in"].to_string().trim_matches('"').parse().ok();
        Ok(Granted {
            access,
            refresh: text("refresh_token"),
            life: seconds.map(Duration::from_secs),
        })
    }
}

/// By the client credentials grant.
pub(super) async fn fetch(
    client: &Client,
    config: &OAuth2Config,
    secret: &str,
) -> Result<(SecretString, Duration), NoToken> {
    let OAuth2Config { token_url, client_id, secret_in_body, scope, audience, resource, .. } =
        config;
    let mut form = vec![("grant_type", "client_credentials")];
    for (name, value) in [("scope", scope), ("audience", audience), ("resource", resource)] {
        form.extend(value.as_deref().map(|value| (name, value)));
    }
    let application =
        Application { id: client_id, secret: Some(secret), secret_in_body: *secret_in_body };
    let granted = application.ask_for_tokens(client.post(token_url.0.clone()), form).await;
    let Granted { access, life, .. } = granted.map_err(|why| why.to_string())?;
    Ok((access.into(), life.unwrap_or(DEFAULT_LIFE)))
}
