//! Exchanges a web identity's token for a role's keys, by `AssumeRoleWithWebIdentity`.

use std::time::Duration;

use reqwest::Client;

use super::{Keys, profile::Role};
use crate::{
    config::AwsConfig,
    http::auth::{NoToken, renewing},
};

pub(crate) async fn assume(
    client: &Client,
    config: &AwsConfig,
    role: &Role,
    token: &str,
) -> Result<(Keys, Duration), NoToken> {
    let form = [
        ("Action", "AssumeRoleWithWebIdentity"),
        ("Version", "2011-06-15"),
        ("RoleArn", &role.arn),
        ("RoleSessionName", &role.session_name),
        ("WebIdentityToken", token.trim()),
    ];
    let (status, body) = renewing::ask(client.post(config.sts_url()).form(&form)).await?;
    let reply = String::from_utf8_lossy(&body);
    let keys = element(&reply, "Credentials").filter(|_| status.is_success()).and_then(|given| {
        let get = |name| element(given, name);
        let keys =
            Keys::new(get("AccessKeyId")?, get("SecretAccessKey")?, Some(get("SessionToken")?))?;
        Some((keys, renewing::life_until(get("Expiration"))))
    });
    // Only the error's code: the rest of the reply might hold keys that no scrubber knows.
    keys.ok_or_else(|| NoToken::answered(status, element(&reply, "Code").unwrap_or("no keys")))
}

/// The elements that are read have no attributes, and no character that XML escapes.
fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = xml.split_once(&format!("<{name}>"))?;
    Some(rest.split_once(&format!("</{name}>"))?.0.trim())
}
