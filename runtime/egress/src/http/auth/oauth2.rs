//! Access tokens by the client credentials grant (RFC 6749, section 4.4).

use std::time::Duration;

use reqwest::{Client, header::ACCEPT};
use secrecy::SecretString;
use serde_json::Value as Json;
use url::form_urlencoded::byte_serialize;

use super::{
    NoToken,
    renewing::{self, DEFAULT_LIFE},
};
use crate::config::OAuth2Config;

pub(super) async fn fetch(
    client: &Client,
    config: &OAuth2Config,
    secret: &str,
) -> Result<(SecretString, Duration), NoToken> {
    let OAuth2Config { token_url, client_id, secret_in_body, scope, audience, resource, .. } =
        config;
    let mut form = vec![("grant_type", "client_credentials")];
    for (name, value) in [("scope", scope), ("audience", audience), ("resource", resource)] {
        form.extend(value.as_deref().map(|value| (name, value)));
    }
    let mut request = client.post(token_url.0.clone()).header(ACCEPT, "application/json");
    if *secret_in_body {
        form.extend([("client_id", client_id.as_str()), ("client_secret", secret)]);
    } else {
        // Section 2.3.1 has both form-encoded first.
        let encode = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
        request = request.basic_auth(encode(client_id), Some(encode(secret)));
    }
    let (status, body) = renewing::ask(request.form(&form)).await?;
    let reply: Json = serde_json::from_slice(&body).unwrap_or_default();
    match reply["access_token"].as_str() {
        Some(token) if status.is_success() && !token.is_empty() => {
            // Some servers send the number as a string.
            let seconds = reply["expires_in"].to_string().trim_matches('"').parse();
            Ok((token.into(), seconds.map_or(DEFAULT_LIFE, Duration::from_secs)))
        }
        // Only the error's code: the rest of the reply might hold a token that no scrubber knows.
        _ => Err(NoToken::answered(status, reply["error"].as_str().unwrap_or("no `access_token`"))),
    }
}
