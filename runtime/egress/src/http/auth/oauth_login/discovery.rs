//! Finds a login's provider and registers with it, as the MCP specification describes: the target's
//! metadata (RFC 9728), the provider's (RFC 8414, or OpenID's), and a client (RFC 7591).

use reqwest::{
    Client, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
use url::Url;
use writgate_core::text::{excerpt, root_cause};

use super::{super::renewing::ask, provider::Provider};
use crate::config::OAuthLoginConfig;

const QUOTED_CHARS: usize = 200;
const OFFLINE: &str = "offline_access";
const BY_HAND: &str =
    "give `authorize_url`, `token_url` and `client_id` in the connection's `auth`";

/// All that a login begins with.
pub(super) struct Found {
    pub(super) authorize_url: Url,
    pub(super) scope: Option<String>,
    pub(super) provider: Provider,
}

#[derive(Deserialize)]
struct Resource {
    resource: String,
    authorization_servers: Vec<Url>,
    #[serde(default)]
    scopes_supported: Vec<String>,
}

#[derive(Deserialize)]
struct Metadata {
    issuer: Url,
    authorization_endpoint: Url,
    token_endpoint: Url,
    registration_endpoint: Option<Url>,
    revocation_endpoint: Option<Url>,
    userinfo_endpoint: Option<Url>,
    #[serde(default)]
    code_challenge_methods_supported: Vec<String>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
    #[serde(default)]
    scopes_supported: Vec<String>,
}

#[derive(Deserialize)]
struct Registered {
    client_id: String,
    client_secret: Option<String>,
    token_endpoint_auth_method: Option<String>,
}

pub(super) struct Discovery<'a> {
    pub(super) client: &'a Client,
    pub(super) config: &'a OAuthLoginConfig,
    pub(super) target: &'a Url,
    pub(super) is_mcp: bool,
}

impl Discovery<'_> {
    pub(super) async fn find(&self, redirect_uri: &str) -> Result<Found, String> {
        let config = self.config;
        let of_mcp = self.is_mcp.then(|| self.target.to_string());
        let found = |authorize_url: &Url, token_url: &Url| Found {
            authorize_url: authorize_url.clone(),
            scope: config.scope.clone(),
            provider: Provider {
                token_url: token_url.clone(),
                revocation_url: None,
                userinfo_url: None,
                client_id: config.client_id.clone().unwrap_or_default(),
                issued_secret: None,
                secret_in_body: false,
                resource: config.resource.clone().or(of_mcp.clone()),
            },
        };
        if let Some((authorize, token)) =
            config.authorize_url.as_ref().zip(config.token_url.as_ref())
        {
            return Ok(found(&authorize.0, &token.0));
        }
        let resource = match config.issuer {
            Some(_) => None,
            None => self.resource().await?,
        };
        let metadata = match (&config.issuer, &resource) {
            (Some(issuer), _) => self.metadata(&issuer.0).await?,
            (_, Some(Resource { authorization_servers, .. })) => {
                let issuer = authorization_servers.first().ok_or("the target names no provider")?;
                self.metadata(no_weaker(issuer, self.target)?).await?
            }
            // Gitea and GitLab are their own providers, and so are MCP servers of 2025-03-26.
            (None, None) => self.metadata(&at_path(self.target, "")).await?,
        };

        let mut found = found(&metadata.authorization_endpoint, &metadata.token_endpoint);
        let (provider, methods) =
            (&mut found.provider, &metadata.token_endpoint_auth_methods_supported);
        provider.revocation_url.clone_from(&metadata.revocation_endpoint);
        provider.userinfo_url.clone_from(&metadata.userinfo_endpoint);
        provider.secret_in_body =
            methods.as_ref().is_some_and(|all| !all.iter().any(|it| it == "client_secret_basic"));
        if let Some(Resource { resource, scopes_supported: mut scopes, .. }) = resource {
            provider.resource = config.resource.clone().or(Some(resource));
            let is_offline = |scope: &String| scope == OFFLINE;
            // Without that scope, many providers give no refresh token.
            if !scopes.is_empty() && !scopes.iter().any(is_offline) {
                scopes.extend(metadata.scopes_supported.iter().find(|it| is_offline(it)).cloned());
            }
            found.scope = found.scope.or(Some(scopes.join(" ")).filter(|it| !it.is_empty()));
        }
        if config.client_id.is_none() {
            let client = self.register(&metadata, redirect_uri).await?;
            let method = client.token_endpoint_auth_method.as_deref();
            provider.client_id = client.client_id;
            provider.issued_secret = client.client_secret.filter(|_| method != Some("none"));
            provider.secret_in_body =
                method.map_or(provider.secret_in_body, |it| it.ends_with("post"));
        }
        Ok(found)
    }

    /// What the target says of its provider, if anything.
    async fn resource(&self) -> Result<Option<Resource>, String> {
        let (target, challenge) = (self.target, self.challenge().await?);
        let well_known =
            |path: &str| at_path(target, &format!("/.well-known/oauth-protected-resource{path}"));
        let urls = match parameter(&challenge, "resource_metadata").and_then(|it| it.parse().ok()) {
            Some(url) => vec![no_weaker(&url, target)?.clone()],
            None => vec![well_known(target.path().trim_end_matches('/')), well_known("")],
        };
        let Some(mut resource) = self.first_of::<Resource>(urls).await? else { return Ok(None) };
        // Otherwise a target could have itself sent the tokens that are meant for another.
        let with_slash = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
        let is_own = Url::parse(&resource.resource).is_ok_and(|named| {
            named.origin() == target.origin() && with_slash(target).starts_with(&with_slash(&named))
        });
        if !is_own {
            let named = excerpt(&resource.resource, QUOTED_CHARS);
            return Err(format!("the target's metadata is that of `{named}`, and not of {target}"));
        }
        if let Some(scope) = parameter(&challenge, "scope") {
            resource.scopes_supported = scope.split_whitespace().map(Into::into).collect();
        }
        Ok(Some(resource))
    }

    /// The `WWW-Authenticate` with which the target answers a request without a token.
    async fn challenge(&self) -> Result<String, String> {
        let request = match self.is_mcp {
            true => (self.client.post(self.target.clone()))
                .header(ACCEPT, "application/json, text/event-stream")
                .header(CONTENT_TYPE, "application/json")
                .body(r#"{"jsonrpc":"2.0","id":0,"method":"ping"}"#),
            false => self.client.get(self.target.clone()),
        };
        let reply =
            request.send().await.map_err(|error| unreachable(self.target, root_cause(&error)))?;
        let lines = reply.headers().get_all(WWW_AUTHENTICATE).iter();
        Ok(Vec::from_iter(lines.filter_map(|line| line.to_str().ok())).join(", "))
    }

    async fn metadata(&self, issuer: &Url) -> Result<Metadata, String> {
        let path = issuer.path().trim_end_matches('/');
        let mut urls = Vec::from(
            [
                format!("/.well-known/oauth-authorization-server{path}"),
                format!("/.well-known/openid-configuration{path}"),
                format!("{path}/.well-known/openid-configuration"),
            ]
            .map(|path| at_path(issuer, &path)),
        );
        urls.dedup();
        let metadata: Metadata = self.first_of(urls).await?.ok_or_else(|| {
            format!(
                "{issuer} publishes no OAuth metadata; name the provider as `issuer`, or {BY_HAND}"
            )
        })?;
        if metadata.issuer.as_str().trim_end_matches('/') != issuer.as_str().trim_end_matches('/') {
            let named = excerpt(metadata.issuer.as_str(), QUOTED_CHARS);
            return Err(format!(
                "the provider at {issuer} calls itself {named}; give that as `issuer`"
            ));
        }
        if !metadata.code_challenge_methods_supported.iter().any(|method| method == "S256") {
            return Err(format!(
                "{issuer} does not say that it checks PKCE; if it does, {BY_HAND}"
            ));
        }
        let further = [
            &metadata.registration_endpoint,
            &metadata.revocation_endpoint,
            &metadata.userinfo_endpoint,
        ];
        for url in further
            .into_iter()
            .flatten()
            .chain([&metadata.authorization_endpoint, &metadata.token_endpoint])
        {
            no_weaker(url, issuer)?;
        }
        Ok(metadata)
    }

    async fn first_of<T: DeserializeOwned>(&self, urls: Vec<Url>) -> Result<Option<T>, String> {
        for url in urls {
            let reply = ask(self.client.get(url.clone()).header(ACCEPT, "application/json")).await;
            match reply.map_err(|why| unreachable(&url, why))? {
                (StatusCode::OK, body) if let Ok(found) = serde_json::from_slice(&body) => {
                    return Ok(Some(found));
                }
                (status, _) if status.is_server_error() => {
                    return Err(format!("{url} answered HTTP {}", status.as_u16()));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    async fn register(
        &self,
        metadata: &Metadata,
        redirect_uri: &str,
    ) -> Result<Registered, String> {
        let by_hand = format!(
            "register an application there that returns to {redirect_uri}, and give its `client_id`"
        );
        let url = metadata.registration_endpoint.as_ref();
        let url =
            url.ok_or_else(|| format!("{} registers no clients; {by_hand}", metadata.issuer))?;
        let is_native = Url::parse(redirect_uri).is_ok_and(|uri| uri.scheme() == "http");
        let client = json!({
            "client_name": "Writgate",
            "application_type": if is_native { "native" } else { "web" },
            "redirect_uris": [redirect_uri],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": "none",
        });
        let reply = ask(self.client.post(url.clone()).json(&client)).await;
        let (status, body) = reply.map_err(|why| unreachable(url, why))?;
        let registered = serde_json::from_slice(&body).ok().filter(|_| status.is_success());
        registered.ok_or_else(|| format!("{url} answered HTTP {}; {by_hand}", status.as_u16()))
    }
}

fn unreachable(url: &Url, why: String) -> String {
    format!("{} cannot be reached: {why}", url.origin().ascii_serialization())
}

fn at_path(url: &Url, path: &str) -> Url {
    let mut url = url.clone();
    url.set_path(path);
    url.set_query(None);
    url
}

/// Refuses an address that is not HTTPS, unless the one that named it is plain HTTP too.
fn no_weaker<'a>(url: &'a Url, named_by: &Url) -> Result<&'a Url, String> {
    if url.scheme() == "https" || url.scheme() == named_by.scheme() {
        return Ok(url);
    }
    Err(format!("{named_by} names {}, which is not HTTPS", excerpt(url.as_str(), QUOTED_CHARS)))
}

/// A parameter of a challenge. Neither a URL nor a scope holds a quotation mark.
fn parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    let starts = [format!(" {name}="), format!(",{name}=")];
    let (_, rest) = starts.iter().find_map(|start| challenge.split_once(start))?;
    match rest.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => rest.split([',', ' ']).next(),
    }
}
