//! Asks one of the gate's own services for JSON: an issuer of tokens, or the advisor.
//!
//! Invariant: the credential goes only to the origin that the operator named, and into no message.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use reqwest::{Client, RequestBuilder, StatusCode};
use serde_json::Value;
use url::Url;
use writgate_core::{text::root_cause, time::Period};
use writgate_schema::json;
use writgate_tls::Roots;

use crate::{TableError, credential_path, http, secret_file};

const MAX_REPLY_BYTES: usize = 1 << 20;
const MAX_REPLY_NESTING: usize = 32;

pub struct Endpoint {
    pub url: Url,
    client: Client,
    credential: Option<PathBuf>,
    timeout: Duration,
}

/// The files in the credentials folder that an endpoint needs.
pub struct Secrets<'a> {
    pub folder: &'a Path,
    pub ca: Option<&'a str>,
    pub credential: Option<&'a str>,
}

impl Secrets<'_> {
    fn path(&self, key: &'static str, name: &str) -> Result<PathBuf, TableError> {
        let path = credential_path(self.folder, key, name)?;
        read(&path).map_err(|why| TableError::new(key, why))?;
        Ok(path)
    }
}

fn read(path: &Path) -> Result<String, String> {
    secret_file::read_token(path)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// Refuses plain HTTP: whoever could change a reply on its way could forge tokens, or silence the
/// advisor.
pub fn trusted_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text.trim()).map_err(|error| format!("this is not a URL: {error}"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("a URL cannot hold a password; name a `credential`".into());
    }
    if !http::is_protected(&url) {
        return Err("the URL must start with https://, unless it is on loopback".into());
    }
    Ok(url)
}

impl Endpoint {
    pub fn new(url: Url, secrets: &Secrets, timeout: Duration) -> Result<Self, TableError> {
        let ca = secrets.ca.map(|name| secrets.path("ca", name)).transpose()?;
        let ca = ca.as_deref().map(Roots::read).transpose();
        let client = http::client_for(&url, ca.map_err(|why| TableError::new("ca", why))?)
            .and_then(|client| client.timeout(timeout).build().map_err(|error| root_cause(&error)))
            .map_err(|why| TableError::new("url", why))?;
        let credential =
            secrets.credential.map(|name| secrets.path("credential", name)).transpose()?;
        Ok(Self { url, client, credential, timeout })
    }

    pub async fn get(&self, url: &Url) -> Result<Value, String> {
        self.send(self.client.get(url.clone()), url).await
    }

    pub async fn post(&self, body: &Value) -> Result<Value, String> {
        self.send(self.client.post(self.url.clone()).json(body), &self.url).await
    }

    async fn send(&self, mut request: RequestBuilder, to: &Url) -> Result<Value, String> {
        if let Some(path) = self.credential.as_ref().filter(|_| to.origin() == self.url.origin()) {
            request = request.bearer_auth(read(path)?);
        }
        let describe = |error: reqwest::Error| match error.is_timeout() {
            true => format!("it did not answer within {}", Period(self.timeout)),
            false => root_cause(&error.without_url()),
        };
        let response = request.send().await.map_err(describe)?;
        if response.status() != StatusCode::OK {
            return Err(format!("it answered HTTP {}", response.status().as_u16()));
        }
        let body = http::body_up_to(response, MAX_REPLY_BYTES).await.map_err(describe)?;
        let body =
            body.ok_or_else(|| format!("its reply is larger than {MAX_REPLY_BYTES} bytes"))?;
        json::parse(&body, MAX_REPLY_NESTING).map_err(|error| error.to_string())
    }
}
