//! Gets the tokens of a GitHub App's installation, for a JWT that the app's key signs.

use std::time::Duration;

use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use reqwest::{Client, header::ACCEPT};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value as Json, json};
use writgate_core::{code::Code, value::Failure};

use super::{NoToken, renewing};
use crate::{config::GithubAppConfig, scrub::Scrubber};

/// GitHub refuses a JWT from its future, or one that ends more than ten minutes from its own now.
const CLOCK_DRIFT_SECONDS: u64 = 60;
const JWT_LIFE_SECONDS: u64 = 600;

pub(super) struct App {
    pub(super) config: GithubAppConfig,
    pub(super) token_url: String,
}

pub(super) struct Installation {
    pub(super) token: SecretString,
    /// It can get further tokens while it lasts, so replies are searched for it too.
    pub(super) jwt: SecretString,
}

impl App {
    pub(super) async fn fetch(
        &self,
        client: &Client,
        key: &SecretString,
    ) -> Result<(Installation, Duration), NoToken> {
        let jwt = jwt(&self.config, key)?;
        let GithubAppConfig { repositories, permissions, .. } = &self.config;
        let limits = [("repositories", json!(repositories)), ("permissions", json!(permissions))];
        let limits: Json = limits.into_iter().filter(|(_, limit)| !limit.is_null()).collect();
        let request = client.post(&self.token_url).header(ACCEPT, "application/vnd.github+json");
        let (status, body) =
            renewing::ask(request.bearer_auth(jwt.expose_secret()).json(&limits)).await?;
        let reply: Json = serde_json::from_slice(&body).unwrap_or_default();
        match reply["token"].as_str() {
            Some(token) if status.is_success() && !token.is_empty() => {
                let life = renewing::life_until(reply["expires_at"].as_str());
                Ok((Installation { token: token.into(), jwt }, life))
            }
            // Only the message: the rest of the reply might hold a token that no scrubber knows.
            _ => {
                let message = reply["message"].as_str().unwrap_or("no `token`");
                let secrets = [&jwt, key].map(ExposeSecret::expose_secret);
                Err(NoToken::answered(status, &Scrubber::new(secrets)?.excerpt(message)))
            }
        }
    }
}

pub(super) fn jwt(config: &GithubAppConfig, key: &SecretString) -> Result<SecretString, Failure> {
    let issued = get_current_timestamp().saturating_sub(CLOCK_DRIFT_SECONDS);
    let issuer = config.app_id.map_or_else(|| json!(config.client_id), Json::from);
    let claims = json!({ "iss": issuer, "iat": issued, "exp": issued + JWT_LIFE_SECONDS });
    let signed = EncodingKey::from_rsa_pem(key.expose_secret().as_bytes())
        .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &key));
    // The library's error might quote the key.
    signed.map(Into::into).map_err(|_| {
        let message = format!(
            "the credential `{}` must hold the app's private key, as the PEM file that GitHub gives",
            config.credential.as_str()
        );
        Failure::new(Code::CredentialInvalid, message)
    })
}
