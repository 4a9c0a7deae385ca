//! Redeems, refreshes and revokes tokens at a login's provider.

use std::time::Duration;

use reqwest::Client;
use serde::{Deserialize, Serialize};
use url::Url;

use super::super::{
    oauth2::{Application, Granted, NotGranted},
    renewing,
};

/// What is kept of a provider with each login, so that a refresh depends on no metadata.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Provider {
    pub(super) token_url: Url,
    pub(super) revocation_url: Option<Url>,
    pub(super) userinfo_url: Option<Url>,
    pub(super) client_id: String,
    /// Of a client that registered itself.
    pub(super) issued_secret: Option<String>,
    pub(super) secret_in_body: bool,
    pub(super) resource: Option<String>,
}

/// A provider, with the connection's way to reach it and to prove who asks.
pub(super) struct Caller<'a> {
    pub(super) provider: &'a Provider,
    pub(super) client: &'a Client,
    pub(super) timeout: Duration,
    pub(super) secret: Option<&'a str>,
    pub(super) secret_in_body: bool,
}

impl Caller<'_> {
    fn application(&self) -> Application<'_> {
        Application {
            id: &self.provider.client_id,
            secret: self.provider.issued_secret.as_deref().or(self.secret),
            secret_in_body: self.secret_in_body || self.provider.secret_in_body,
        }
    }

    async fn ask(&self, mut form: Vec<(&str, &str)>) -> Result<Granted, NotGranted> {
        form.extend(self.provider.resource.as_deref().map(|resource| ("resource", resource)));
        let request = self.client.post(self.provider.token_url.clone()).timeout(self.timeout);
        self.application().ask_for_tokens(request, form).await
    }

    pub(super) async fn redeem(
        &self,
        code: &str,
        verifier: &str,
        redirect_uri: &str,
    ) -> Result<Granted, NotGranted> {
        let grant = [("grant_type", "authorization_code"), ("code", code)];
        self.ask([grant, [("code_verifier", verifier), ("redirect_uri", redirect_uri)]].concat())
            .await
    }

    pub(super) async fn refresh(&self, token: &str) -> Result<Granted, NotGranted> {
        self.ask(vec![("grant_type", "refresh_token"), ("refresh_token", token)]).await
    }

    /// What the provider calls the token's account, where it tells.
    pub(super) async fn account(&self, access: &str) -> Option<String> {
        let request = self.client.get(self.provider.userinfo_url.clone()?).timeout(self.timeout);
        let reply = renewing::ask(request.bearer_auth(access)).await.ok();
        let (_, body) = reply.filter(|(status, _)| status.is_success())?;
        let info: serde_json::Value = serde_json::from_slice(&body).ok()?;
        ["preferred_username", "email", "sub"]
            .iter()
            .find_map(|claim| Some(info[claim].as_str()?.into()))
    }

    /// By RFC 7009. `false` where the provider has no such endpoint, or did not say yes.
    pub(super) async fn revoke(&self, token: &str) -> bool {
        let Some(url) = &self.provider.revocation_url else { return false };
        let request = self.client.post(url.clone()).timeout(self.timeout);
        let reply = self.application().sign(request, vec![("token", token)]).send().await;
        reply.is_ok_and(|reply| reply.status().is_success())
    }
}
