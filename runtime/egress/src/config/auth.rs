//! A connection's `auth`: how it logs in.

use serde::{Deserialize, Serialize};

use super::{Address, AwsConfig, GithubAppConfig, OAuthLoginConfig};
use crate::credentials::CredentialName;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) enum AuthConfig {
    // With braces, serde refuses further keys here too.
    None {},
    Header {
        name: String,
        /// Stands before the secret, as in `Authorization: token SECRET`.
        #[serde(default)]
        prefix: String,
        credential: CredentialName,
    },
    Bearer {
        credential: CredentialName,
    },
    Basic {
        username: String,
        credential: CredentialName,
    },
    Oauth2(OAuth2Config),
    OauthLogin(OAuthLoginConfig),
    Personal(OAuthLoginConfig),
    Aws(AwsConfig),
    GithubApp(GithubAppConfig),
    Password {
        username: Option<String>,
        credential: CredentialName,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OAuth2Config {
    pub(crate) token_url: Address,
    pub(crate) client_id: String,
    pub(crate) credential: CredentialName,
    /// Sends id and secret as form fields, for a server that does not take HTTP Basic.
    #[serde(default)]
    pub(crate) secret_in_body: bool,
    pub(crate) scope: Option<String>,
    pub(crate) audience: Option<String>,
    pub(crate) resource: Option<String>,
}

impl Default for AuthConfig {
    fn default() -> Self {
        Self::None {}
    }
}

impl AuthConfig {
    pub(crate) fn oauth_login(&self) -> Option<&OAuthLoginConfig> {
        match self {
            Self::OauthLogin(login) | Self::Personal(login) => Some(login),
            _ => None,
        }
    }

    pub(crate) fn credential(&self) -> Option<&CredentialName> {
        match self {
            Self::None {} => None,
            Self::OauthLogin(login) | Self::Personal(login) => login.credential.as_ref(),
            Self::Header { credential, .. }
            | Self::Bearer { credential }
            | Self::Basic { credential, .. }
            | Self::Password { credential, .. }
            | Self::Aws(AwsConfig { credential, .. })
            | Self::GithubApp(GithubAppConfig { credential, .. })
            | Self::Oauth2(OAuth2Config { credential, .. }) => Some(credential),
        }
    }
}
