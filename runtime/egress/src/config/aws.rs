//! The keys of `auth.kind = "aws"`.

use serde::{Deserialize, Serialize};

use super::{Address, EgressError, Table};
use crate::credentials::CredentialName;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AwsConfig {
    pub(crate) region: String,
    pub(crate) service: String,
    pub(crate) credential: CredentialName,
    pub(crate) profile: Option<String>,
    pub(crate) sts_url: Option<Address>,
}

impl AwsConfig {
    /// Both names stand in a header, and the region in the name of the host that is sent a token.
    pub(crate) fn check(&self, key: &Table) -> Result<(), EgressError> {
        for (name, text, example) in
            [("region", &self.region, "eu-west-1"), ("service", &self.service, "s3")]
        {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
            if text.is_empty() || !text.bytes().all(is_plain) {
                return Err(key.error(name, format!("write the {name}'s code, like \"{example}\"")));
            }
        }
        Ok(())
    }

    pub(crate) fn sts_url(&self) -> String {
        let Self { sts_url, region, .. } = self;
        let country = if region.starts_with("cn-") { ".cn" } else { "" };
        let regional = || format!("https://sts.{region}.amazonaws.com{country}/");
        sts_url.as_ref().map_or_else(regional, |url| url.0.to_string())
    }
}
