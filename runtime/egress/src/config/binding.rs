//! The keys of a connection that say where a request goes, as whom, and with what in it.
//!
//! Invariant: stored proposals hold a digest of this list. So a listed key never changes its name or
//! form, and a new one is listed only where it is set. Every struct is taken apart in full: a new
//! field does not compile until it is listed, or left out with `_`.

use serde_json::{Value, json};
use writgate_core::digest::Digest;

use super::{
    AuthConfig, AwsConfig, ConnectionConfig, GithubAppConfig, Lane, OAuth2Config, StatementConfig,
};

impl ConnectionConfig {
    /// The settings that an action's proposals are bound to. `uses` picks the action's statements.
    pub fn binding(&self, lane: Lane, uses: impl Fn(&str) -> bool) -> Value {
        let Self {
            kind: _,
            url,
            command,
            environment,
            auth,
            read_url,
            read_auth,
            client_certificate,
            proxy,
            idempotency_header,
            headers,
            statements,
            // Not bound: each write is checked against the current ones just before it is sent.
            guards: _,
            protected: _,
            // Not bound: these change neither the request nor its target.
            timeout: _,
            connect_timeout: _,
            ca: _,
            client_key: _,
            proxy_auth: _,
            plaintext: _,
            ehlo_name: _,
            // Only `check --online` uses it.
            check_path: _,
        } = self;
        let is_read = lane == Lane::Read;
        let statements = statements.iter().filter(|(name, _)| uses(name));
        let statements: Value = statements.map(|(name, each)| (name, each.binding())).collect();
        let headers: Value =
            headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), &**value)).collect();
        without_unset(json!({
            "kind": self.kind(),
            "url": read_url.as_ref().filter(|_| is_read).or(url.as_ref()),
            "command": command,
            "credentials": environment,
            "auth": read_auth.as_ref().filter(|_| is_read).unwrap_or(auth).binding(),
            "client_certificate": client_certificate,
            "proxy": proxy,
            "idempotency_header": idempotency_header.as_ref().filter(|_| !is_read),
            "headers": headers,
            "statements": statements,
        }))
    }

    /// What a login in a browser is bound to: where its token goes, and what was agreed to.
    pub fn login_settings(&self) -> Option<Digest> {
        let terms = without_unset(self.auth.oauth_login()?.terms());
        let urls = self.url.iter().chain(&self.read_url);
        let origins = Vec::from_iter(urls.map(|url| url.0.origin().ascii_serialization()));
        Digest::of_json(&(origins, terms)).ok()
    }
}

impl AuthConfig {
    fn binding(&self) -> Value {
        without_unset(match self {
            Self::None {} => json!({}),
            Self::Header { name, prefix, credential } => json!({
                "kind": "header", "name": name.to_ascii_lowercase(), "prefix": prefix,
                "credential": credential,
            }),
            Self::Bearer { credential } => json!({ "kind": "bearer", "credential": credential }),
            Self::Basic { username, credential } => {
                json!({ "kind": "basic", "username": username, "credential": credential })
            }
            Self::Password { username, credential } => {
                json!({ "kind": "password", "username": username, "credential": credential })
            }
            Self::Oauth2(OAuth2Config {
                token_url,
                client_id,
                credential,
                scope,
                audience,
                resource,
                secret_in_body: _,
            }) => json!({
                "kind": "oauth2", "token_url": token_url, "client_id": client_id,
                "credential": credential, "scope": scope, "audience": audience, "resource": resource,
            }),
            Self::OauthLogin(login) => {
                json!({ "kind": "oauth-login", "terms": without_unset(login.terms()) })
            }
            Self::Personal(login) => {
                json!({ "kind": "personal", "terms": without_unset(login.terms()) })
            }
            Self::Aws(AwsConfig { region, service, credential, profile, sts_url }) => json!({
                "kind": "aws", "region": region, "service": service, "credential": credential,
                "profile": profile, "sts_url": sts_url,
            }),
            Self::GithubApp(GithubAppConfig {
                app_id,
                client_id,
                installation_id,
                credential,
                api_url,
                repositories,
                permissions,
            }) => json!({
                "kind": "github-app", "app_id": app_id, "client_id": client_id,
                "installation_id": installation_id, "credential": credential, "api_url": api_url,
                "repositories": repositories, "permissions": permissions,
            }),
        })
    }
}

impl StatementConfig {
    fn binding(&self) -> Value {
        let Self { sql, parameters, bind } = self;
        without_unset(json!({ "sql": sql, "parameters": parameters, "bind": bind }))
    }
}

/// Drops the keys that are null or an empty table, so that a key which nobody sets changes no digest.
fn without_unset(mut list: Value) -> Value {
    if let Value::Object(keys) = &mut list {
        keys.retain(|_, value| !value.is_null() && *value != json!({}));
    }
    list
}
