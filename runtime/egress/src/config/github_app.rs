//! The keys of `auth.kind = "github-app"`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use url::Url;

use super::{Address, EgressError, Table};
use crate::credentials::CredentialName;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GithubAppConfig {
    pub(crate) app_id: Option<u64>,
    pub(crate) client_id: Option<String>,
    pub(crate) installation_id: u64,
    pub(crate) credential: CredentialName,
    pub(crate) api_url: Option<Address>,
    /// With these two, a token may do less than the installation.
    pub(crate) repositories: Option<Vec<String>>,
    pub(crate) permissions: Option<BTreeMap<String, String>>,
}

impl GithubAppConfig {
    pub(crate) fn check(&self, key: &Table) -> Result<(), EgressError> {
        if self.app_id.is_some() == self.client_id.is_some() {
            return Err(key.whole("name the app by one of `app_id` and `client_id`"));
        }
        let empty = [
            ("repositories", self.repositories.as_ref().is_some_and(Vec::is_empty)),
            ("permissions", self.permissions.as_ref().is_some_and(BTreeMap::is_empty)),
        ];
        // GitHub may take an empty list for no limit at all.
        match empty.into_iter().find(|(_, is_empty)| *is_empty) {
            Some((name, _)) => {
                Err(key.error(name, "it is empty; for all that the installation has, leave it out"))
            }
            None => Ok(()),
        }
    }

    /// Without `api_url`, the API is on the host of the connection's `url`, which may lead deeper.
    pub(crate) fn token_url(&self, url: &Url) -> String {
        // GitHub Enterprise Server has REST under /api/v3, and GraphQL under /api.
        let is_server = url.path_segments().and_then(|mut path| path.next()) == Some("api");
        let root = if is_server { "/api/v3" } else { "" };
        let beside = || format!("{}{root}", url.origin().ascii_serialization());
        let api = self.api_url.as_ref().map_or_else(beside, Address::to_string);
        format!("{api}/app/installations/{}/access_tokens", self.installation_id)
    }
}
