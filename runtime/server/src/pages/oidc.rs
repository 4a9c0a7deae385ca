//! OpenID Connect's code flow, with PKCE.
//!
//! Nothing is kept between logins, so a provider's new keys hold at once, and one that is down does
//! not keep a gate from starting.

use std::{error::Error, fmt::Display, io, time::Duration};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use jsonwebtoken::{
    AlgorithmFamily, DecodingKey, Header, Validation,
    jwk::{Jwk, PublicKeyUse},
};
use reqwest::{RequestBuilder, StatusCode, header::ACCEPT};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use url::{Url, form_urlencoded};
use writgate_core::{code::Code, digest::Digest, text::excerpt};
use writgate_gate::{Cause, Refusal, Setup};
use writgate_identity::{Account, Claims, Oidc};
use writgate_outbound::{http, secret_file};
use writgate_tls::Roots;

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 1 << 20;

/// What the browser keeps for us while it is at the provider.
#[derive(Serialize, Deserialize)]
pub(super) struct Attempt {
    pub state: String,
    pub next: String,
    nonce: String,
    verifier: String,
}

pub(super) struct SignedOn {
    pub account: Account,
    /// Why the account may lack groups that its holder has.
    pub caveat: Option<String>,
}

/// What a provider publishes of itself.
#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    authorization_endpoint: Url,
    token_endpoint: Url,
    jwks_uri: Url,
    userinfo_endpoint: Option<Url>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
    id_token_signing_alg_values_supported: Option<Vec<Value>>,
    prompt_values_supported: Option<Vec<Value>>,
}

impl Metadata {
    fn check(self, config: &Oidc) -> io::Result<Self> {
        if self.issuer != config.issuer {
            let why = format!("it calls itself `{}`; `issuer` must be exactly that", self.issuer);
            return Err(io::Error::other(why));
        }
        // Passwords, the client secret and the keys that prove a login all travel to or from these.
        let endpoints = [&self.authorization_endpoint, &self.token_endpoint, &self.jwks_uri];
        if let Some(url) = endpoints
            .into_iter()
            .chain(&self.userinfo_endpoint)
            .find(|url| !http::is_protected(url))
        {
            return Err(io::Error::other(format!(
                "its endpoint {url} is neither HTTPS nor on loopback; behind a proxy, tell the provider its public URL"
            )));
        }
        Ok(self)
    }
}

#[derive(Deserialize)]
struct Tokens {
    access_token: String,
    id_token: Option<String>,
}

pub(super) struct Provider<'a> {
    config: &'a Oidc,
    metadata: Metadata,
    secret: Option<String>,
    callback: String,
    http: reqwest::Client,
}

/// The cause can name hosts and files, so it goes to the log and not to a stranger.
fn failed<E: Error>(step: &'static str) -> impl FnOnce(E) -> Refusal {
    move |error| {
        let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        let cause = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        tracing::warn!(cause = excerpt(&cause, 1000), "single sign-on cannot {step}");
        let message = format!("Single sign-on failed: Writgate cannot {step}. Its log says why.");
        Refusal::new(Cause::Unavailable, Code::SignOnFailed, message)
    }
}

fn refused(message: impl Display) -> Refusal {
    Refusal::new(Cause::Forbidden, Code::SignOnRefused, message)
}

struct Reply {
    status: StatusCode,
    body: Vec<u8>,
}

impl Reply {
    async fn to(request: RequestBuilder) -> io::Result<Self> {
        let reply = request.header(ACCEPT, "application/json").send().await;
        let reply = reply.map_err(io::Error::other)?;
        let status = reply.status();
        let body = http::body_up_to(reply, MAX_REPLY_BYTES).await.map_err(io::Error::other)?;
        Ok(Self {
            status,
            body: body.ok_or_else(|| io::Error::other("the reply is larger than 1 MiB"))?,
        })
    }

    fn json<T: DeserializeOwned>(&self) -> io::Result<T> {
        if !self.status.is_success() {
            let (status, words) = (self.status, String::from_utf8_lossy(&self.body));
            return Err(io::Error::other(format!("it answered HTTP {status}: {words}")));
        }
        serde_json::from_slice(&self.body).map_err(io::Error::other)
    }

    fn refuses_the_client(&self) -> bool {
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        self.status == StatusCode::UNAUTHORIZED || body["error"] == "invalid_client"
    }
}

async fn fetch<T: DeserializeOwned>(request: RequestBuilder) -> io::Result<T> {
    Reply::to(request).await?.json()
}

fn client(config: &Oidc) -> io::Result<reqwest::Client> {
    let issuer = Url::parse(&config.issuer).map_err(io::Error::other)?;
    let ca = config.ca.as_deref().map(Roots::read).transpose().map_err(io::Error::other)?;
    let client = http::client_for(&issuer, ca).map_err(io::Error::other)?;
    client.timeout(TIMEOUT).build().map_err(io::Error::other)
}

fn random_text() -> Result<String, Refusal> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(failed("make a random number"))?;
    Ok(BASE64.encode(bytes))
}

impl<'a> Provider<'a> {
    pub(super) async fn discover(setup: &'a Setup) -> Result<Self, Refusal> {
        let configured = setup.login.oidc.as_ref().zip(setup.public_url.as_ref());
        let (config, public_url) =
            configured.ok_or_else(|| refused("Single sign-on is not set up."))?;
        let http = client(config).map_err(failed("make an HTTP client"))?;
        let issuer = config.issuer.trim_end_matches('/');
        let metadata = fetch(http.get(format!("{issuer}/.well-known/openid-configuration"))).await;
        let metadata = metadata.and_then(|metadata: Metadata| metadata.check(config));
        let metadata = metadata.map_err(failed("read the provider's configuration"))?;
        let secret = config.client_secret.as_deref().map(secret_file::read_token).transpose();
        let secret = secret.map_err(failed("read its client secret"))?;
        let callback = format!("{public_url}/login/callback");
        Ok(Self { config, metadata, secret, callback, http })
    }

    /// Where to send the browser. With `asks_anew`, the provider does not use the account that it remembers.
    pub(super) fn begin(&self, next: &str, asks_anew: bool) -> Result<(Url, Attempt), Refusal> {
        let (state, nonce, verifier) = (random_text()?, random_text()?, random_text()?);
        let further = self.config.scopes.iter().filter(|scope| *scope != "openid");
        let scopes: Vec<_> = ["openid"].into_iter().chain(further.map(String::as_str)).collect();
        let mut url = self.metadata.authorization_endpoint.clone();
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.config.client_id),
            ("redirect_uri", &self.callback),
            ("scope", &scopes.join(" ")),
            ("state", &state),
            ("nonce", &nonce),
            ("code_challenge", &BASE64.encode(Digest::of(&verifier).as_bytes())),
            ("code_challenge_method", "S256"),
        ]);
        if asks_anew {
            // Some providers refuse `select_account`. Google has only that, and does not list it.
            let mut offered = self.metadata.prompt_values_supported.iter().flatten();
            let can_select = offered.any(|prompt| prompt == "select_account")
                || url.host_str() == Some("accounts.google.com");
            url.query_pairs_mut()
                .append_pair("prompt", if can_select { "select_account" } else { "login" });
        }
        Ok((url, Attempt { state, next: next.into(), nonce, verifier }))
    }

    pub(super) async fn finish(
        &self,
        code: String,
        attempt: &Attempt,
    ) -> Result<SignedOn, Refusal> {
        let tokens = self.redeem(&code, attempt).await;
        let tokens = tokens.map_err(failed("redeem the provider's code"))?;
        let token = tokens.id_token.ok_or_else(|| refused("The provider sent no ID token."))?;
        let verified = self.verify_id_token(&token, attempt).await;
        let mut claims =
            Claims::new(self.config.naming(), verified.map_err(failed("verify the ID token"))?);
        // In this flow, many providers give all but `sub` only at their user info endpoint.
        if claims.is_incomplete()
            && let Some(url) = &self.metadata.userinfo_endpoint
        {
            let info = self.user_info(url, &tokens.access_token).await;
            claims.add(info.map_err(failed("read the user info"))?);
        }
        Ok(SignedOn { account: claims.account().map_err(refused)?, caveat: claims.caveat() })
    }

    async fn redeem(&self, code: &str, attempt: &Attempt) -> io::Result<Tokens> {
        let id = self.config.client_id.as_str();
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &self.callback),
            ("code_verifier", &attempt.verifier),
        ];
        let request = || self.http.post(self.metadata.token_endpoint.clone());
        let methods = self.metadata.token_endpoint_auth_methods_supported.as_ref();
        let takes = |method: &str| methods.is_none_or(|all| all.iter().any(|each| each == method));
        if let Some(secret) = self.secret.as_deref().filter(|_| takes("client_secret_basic")) {
            // RFC 6749, 2.3.1 has both form-encoded before they are joined.
            let encoded =
                |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
            let basic = request().basic_auth(encoded(id), Some(encoded(secret)));
            let reply = Reply::to(basic.form(&form)).await?;
            // A provider lists the methods of all its clients, and may hold this one to the other.
            if !(reply.refuses_the_client() && takes("client_secret_post")) {
                return reply.json();
            }
        }
        form.push(("client_id", id));
        form.extend(self.secret.as_deref().map(|secret| ("client_secret", secret)));
        fetch(request().form(&form)).await
    }

    /// Null where the provider does not let this token read it, as AD FS does by default.
    async fn user_info(&self, url: &Url, access_token: &str) -> io::Result<Value> {
        let reply = Reply::to(self.http.get(url.clone()).bearer_auth(access_token)).await?;
        if matches!(reply.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            let status = reply.status.as_u16();
            tracing::warn!(
                status,
                "the provider refuses its user info, so only the ID token counts"
            );
            return Ok(Value::Null);
        }
        let text = String::from_utf8_lossy(&reply.body);
        // A client can be registered to get it signed (OpenID Connect Core, 5.3.2).
        if reply.status.is_success() && jsonwebtoken::decode_header(text.trim()).is_ok() {
            return self.verify(text.trim(), &["sub"]).await;
        }
        reply.json()
    }

    /// The claims of an ID token that this provider made for this very login (Core, 3.1.3.7).
    async fn verify_id_token(&self, token: &str, attempt: &Attempt) -> io::Result<Value> {
        let algorithm = json!(jsonwebtoken::decode_header(token).map_err(io::Error::other)?.alg);
        let listed = self.metadata.id_token_signing_alg_values_supported.as_ref();
        if listed.is_some_and(|listed| !listed.contains(&algorithm)) {
            return Err(io::Error::other(format!("the provider does not sign with {algorithm}")));
        }
        let claims = self.verify(token, &["exp", "iss", "aud", "sub"]).await?;
        // The library also takes a list of issuers, and does not look at `iat`.
        if !claims["iss"].is_string() || !claims["iat"].is_number() {
            return Err(io::Error::other("it lacks a single `iss`, or an `iat`"));
        }
        if claims["nonce"] != attempt.nonce {
            return Err(io::Error::other("it was issued for another login"));
        }
        if claims["sub"].as_str().is_none_or(str::is_empty) {
            return Err(io::Error::other("its `sub` names nobody"));
        }
        let is_shared = claims["aud"].as_array().is_some_and(|audiences| audiences.len() > 1);
        if (is_shared || !claims["azp"].is_null()) && claims["azp"] != self.config.client_id {
            return Err(io::Error::other("its `azp` does not name this client"));
        }
        Ok(claims)
    }

    async fn verify(&self, token: &str, required: &[&str]) -> io::Result<Value> {
        let header = jsonwebtoken::decode_header(token).map_err(io::Error::other)?;
        if header.crit.is_some() {
            return Err(io::Error::other("it has a `crit` header"));
        }
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(required);
        validation.validate_nbf = true;
        // Google documents both spellings of its name.
        let alias = self.config.issuer.strip_prefix("https://").filter(|_| self.config.is_google());
        let issuers: Vec<_> = [self.config.issuer.as_str()].into_iter().chain(alias).collect();
        validation.set_issuer(&issuers);
        validation.set_audience(&[&self.config.client_id]);
        let mut verified = Err(io::Error::other("the provider has no key that may have signed it"));
        for key in self.keys_for(&header).await? {
            verified =
                jsonwebtoken::decode::<Value>(token, &key, &validation).map_err(io::Error::other);
            if verified.is_ok() {
                break;
            }
        }
        Ok(verified?.claims)
    }

    /// A published key never serves as an HMAC secret, or anyone could sign with it.
    async fn keys_for(&self, header: &Header) -> io::Result<Vec<DecodingKey>> {
        let family = header.alg.family();
        if family == AlgorithmFamily::Hmac {
            let key = self.secret.iter().map(|secret| DecodingKey::from_secret(secret.as_bytes()));
            return key.collect::<Result<_, _>>().map_err(io::Error::other);
        }
        let set: Value = fetch(self.http.get(self.metadata.jwks_uri.clone())).await?;
        let listed = set["keys"].as_array().into_iter().flatten();
        let keys = listed
            .filter_map(|listed| Jwk::deserialize(listed).ok())
            .filter(|Jwk { common, .. }| {
                matches!(common.public_key_use, None | Some(PublicKeyUse::Signature))
                    && (header.kid.is_none()
                        || common.key_id.is_none()
                        || common.key_id == header.kid)
            })
            .filter_map(|jwk| DecodingKey::from_jwk(&jwk).ok());
        Ok(keys.filter(|key| key.family() == family).collect())
    }
}
