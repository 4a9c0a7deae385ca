//! The `auth` of a connection whose tokens come from a login in a browser.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Address, EgressError, Table};
use crate::credentials::CredentialName;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OAuthLoginConfig {
    /// Without it and the two URLs, the target is asked who its provider is.
    pub(crate) issuer: Option<Address>,
    pub(crate) authorize_url: Option<Address>,
    pub(crate) token_url: Option<Address>,
    /// Without it, each login registers a client of its own.
    pub(crate) client_id: Option<String>,
    /// The client's secret. A public client has none.
    pub(crate) credential: Option<CredentialName>,
    #[serde(default)]
    pub(crate) secret_in_body: bool,
    pub(crate) scope: Option<String>,
    pub(crate) audience: Option<String>,
    pub(crate) resource: Option<String>,
}

impl OAuthLoginConfig {
    pub(crate) fn check(&self, key: &Table) -> Result<(), EgressError> {
        match (&self.issuer, &self.authorize_url, &self.token_url) {
            (_, None, None) => {}
            (None, Some(_), Some(_)) if self.client_id.is_some() => {}
            (None, Some(_), Some(_)) => {
                return Err(key.error("authorize_url", "it needs a `client_id` beside it"));
            }
            _ => {
                return Err(
                    key.whole("give either `issuer`, or both `authorize_url` and `token_url`")
                );
            }
        }
        match (&self.client_id, &self.credential) {
            (None, Some(_)) => Err(key.error("credential", "it needs a `client_id` beside it")),
            _ => Ok(()),
        }
    }

    /// What someone agrees to when they log in. A stored login holds only while this stays the same.
    pub(crate) fn terms(&self) -> Value {
        let Self {
            issuer,
            authorize_url,
            token_url,
            client_id,
            scope,
            audience,
            resource,
            credential: _,
            secret_in_body: _,
        } = self;
        json!({
            "issuer": issuer, "authorize_url": authorize_url, "token_url": token_url,
            "client_id": client_id, "scope": scope, "audience": audience, "resource": resource,
        })
    }
}
