//! OpenID Connect's code flow, with PKCE.
//!
//! Nothing is kept between logins, so a provider's new keys hold at once, and one that is down does
//! not keep a gate from starting.

use std::{collections::BTreeSet, error::Error, fmt::Display, io, time::Duration};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use openidconnect::{
    AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, TokenResponse,
    core::{CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreProviderMetadata},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;
use writgate_core::text::{excerpt, visible};
use writgate_gate::{Account, Cause, Oidc, Refusal, Setup};

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 1 << 20;
const MAX_LOGIN_CHARS: usize = 200;

/// What the browser keeps for us while it is at the provider.
#[derive(Serialize, Deserialize)]
pub(super) struct Attempt {
    pub state: String,
    pub next: String,
    nonce: Nonce,
    verifier: String,
}

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

pub(super) struct Provider<'a> {
    config: &'a Oidc,
    client: Client,
    http: reqwest::Client,
}

/// The cause can name hosts and files, so it goes to the log and not to a stranger.
fn failed<E: Error>(step: &'static str) -> impl FnOnce(E) -> Refusal {
    move |error| {
        let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        let cause = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        tracing::warn!(cause = excerpt(&cause, 1000), "single sign-on cannot {step}");
        let message = format!("Single sign-on failed: Writgate cannot {step}. Its log says why.");
        Refusal::new(Cause::Unavailable, "sign-on-failed", message)
    }
}

fn refused(message: impl Display) -> Refusal {
    Refusal::new(Cause::Forbidden, "sign-on-refused", message)
}

async fn send(http: reqwest::Client, request: HttpRequest) -> io::Result<HttpResponse> {
    let request = request.try_into().map_err(io::Error::other)?;
    let reply = http.execute(request).await.map_err(io::Error::other)?;
    let mut response = HttpResponse::new(Vec::new());
    (*response.status_mut(), *response.headers_mut()) = (reply.status(), reply.headers().clone());
    *response.body_mut() = body_of(reply).await?;
    Ok(response)
}

async fn body_of(mut reply: reqwest::Response) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = reply.chunk().await.map_err(io::Error::other)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_REPLY_BYTES {
            return Err(io::Error::other("the reply is larger than 1 MiB"));
        }
    }
    Ok(body)
}

impl<'a> Provider<'a> {
    pub(super) async fn discover(setup: &'a Setup) -> Result<Self, Refusal> {
        let configured = setup.login.oidc.as_ref().zip(setup.public_url.as_ref());
        let (config, public_url) =
            configured.ok_or_else(|| refused("Single sign-on is not set up."))?;
        let mut http =
            reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(TIMEOUT);
        if config.issuer.starts_with("http:") {
            // It is on loopback, and must work where no root certificates are installed.
            http = http.no_proxy().tls_certs_only([]);
        }
        let http = http.build().map_err(failed("make an HTTP client"))?;
        let issuer = IssuerUrl::new(config.issuer.clone()).map_err(failed("use `issuer`"))?;
        let fetch = |request| send(http.clone(), request);
        let metadata = CoreProviderMetadata::discover_async(issuer, &fetch).await;
        let metadata = metadata.map_err(failed("read the provider's configuration"))?;
        let takes_basic = metadata
            .token_endpoint_auth_methods_supported()
            .is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let secret = match &config.client_secret {
            Some(path) => {
                let text = tokio::fs::read_to_string(path).await;
                let text = text.map_err(failed("read its client secret"))?;
                Some(ClientSecret::new(text.trim_start_matches('\u{feff}').trim().into()))
            }
            None => None,
        };
        let callback = RedirectUrl::new(format!("{public_url}/login/callback"));
        let id = ClientId::new(config.client_id.clone());
        let client = CoreClient::from_provider_metadata(metadata, id, secret)
            .set_redirect_uri(callback.map_err(failed("use `public_url`"))?)
            .set_auth_type(if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody });
        Ok(Self { config, client, http })
    }

    /// Where to send the browser.
    pub(super) fn begin(&self, next: &str) -> (Url, Attempt) {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let scopes = self.config.scopes.iter().filter(|scope| *scope != "openid");
        let flow = CoreAuthenticationFlow::AuthorizationCode;
        let (url, state, nonce) = self
            .client
            .authorize_url(flow, CsrfToken::new_random, Nonce::new_random)
            .add_scopes(scopes.cloned().map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        let (state, verifier) = (state.into_secret(), verifier.into_secret());
        (url, Attempt { state, next: next.into(), nonce, verifier })
    }

    pub(super) async fn finish(&self, code: String, attempt: &Attempt) -> Result<Account, Refusal> {
        let fetch = |request| send(self.http.clone(), request);
        let exchange = self.client.exchange_code(AuthorizationCode::new(code));
        let tokens = exchange
            .map_err(failed("find the token endpoint"))?
            .set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier.clone()))
            .request_async(&fetch)
            .await
            .map_err(failed("redeem the provider's code"))?;
        let token = tokens.id_token().ok_or_else(|| refused("The provider sent no ID token."))?;
        let verified = token.claims(&self.client.id_token_verifier(), &attempt.nonce);
        let subject = verified.map_err(failed("verify the ID token"))?.subject().to_string();

        // The library keeps only the standard claims, so the verified token is read once more.
        let payload = token.to_string().split('.').nth(1).and_then(|it| BASE64.decode(it).ok());
        let payload = serde_json::from_slice(&payload.unwrap_or_default());
        let mut sources: Vec<Value> = vec![payload.map_err(failed("read the ID token"))?];
        let Oidc { name_claim, groups_claim, .. } = self.config;
        // In this flow, many providers give all but `sub` only at their user info endpoint.
        if [name_claim, groups_claim].iter().any(|name| claim(&sources[0], name).is_none())
            && let Some(url) = self.client.user_info_url()
        {
            let info = self.user_info(url.url(), tokens.access_token().secret()).await;
            let info = info.map_err(failed("read the user info"))?;
            sources.extend(Some(info).filter(|info| info["sub"] == subject));
        }
        account(self.config, subject, &sources)
    }

    async fn user_info(&self, url: &Url, access_token: &str) -> io::Result<Value> {
        let request = self.http.get(url.clone()).bearer_auth(access_token);
        let reply = request.send().await.and_then(reqwest::Response::error_for_status);
        let body = body_of(reply.map_err(io::Error::other)?).await?;
        serde_json::from_slice(&body).map_err(io::Error::other)
    }
}

/// A name may have dots of its own, or be a path such as `realm_access.roles`.
fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    let nested = || name.split('.').try_fold(claims, |claims, part| claims.get(part));
    claims.get(name).or_else(nested).filter(|value| !value.is_null())
}

fn account(config: &Oidc, subject: String, sources: &[Value]) -> Result<Account, Refusal> {
    let name_claim = &config.name_claim;
    let is_name = |login: &&str| {
        (1..=MAX_LOGIN_CHARS).contains(&login.chars().count()) && visible(login) == login.trim()
    };
    let login = sources.iter().find_map(|claims| claim(claims, name_claim)?.as_str());
    let login = login.filter(is_name).ok_or_else(|| {
        refused(format!(
            "The provider gave no usable `{name_claim}`. An operator must check `scopes` and `name_claim` in [oidc]."
        ))
    })?;
    // Where anyone can type any address into their profile, an address alone proves nothing.
    let with_address = sources.iter().filter(|claims| claims["email"] == login);
    let verified = with_address.filter_map(|claims| claim(claims, "email_verified")).next();
    let is_verified = verified.map_or(config.trust_email, |it| *it == true || *it == "true");
    if config.names_by_email() && !is_verified {
        return Err(refused(format!("The provider has not verified the address {login}.")));
    }
    let groups = match sources.iter().find_map(|claims| claim(claims, &config.groups_claim)) {
        Some(Value::Array(groups)) => {
            groups.iter().filter_map(Value::as_str).map(Into::into).collect()
        }
        Some(Value::String(group)) => [group.clone()].into(),
        _ => BTreeSet::new(),
    };
    Ok(Account { issuer: config.issuer.clone(), subject, login: login.into(), groups })
}
