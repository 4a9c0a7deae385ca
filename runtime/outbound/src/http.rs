//! The HTTP client that every caller starts from. It follows no redirect, which could lead a secret
//! to another host.

use reqwest::{ClientBuilder, Response, redirect};
use rustls::ClientConfig;
use url::{Host, Url};
use writgate_tls::Roots;

/// A builder that takes no proxy from the environment.
pub fn client(tls: ClientConfig) -> ClientBuilder {
    with_environment_proxy(tls).no_proxy()
}

/// A builder for the service at `url`. It takes the environment's proxy, except on loopback.
pub fn client_for(url: &Url, ca: Option<Roots>) -> Result<ClientBuilder, String> {
    let tls = writgate_tls::Client::new(ca, url.scheme() != "http").config()?;
    Ok(if is_loopback(url) { client(tls) } else { with_environment_proxy(tls) })
}

fn with_environment_proxy(tls: ClientConfig) -> ClientBuilder {
    ClientBuilder::new()
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("writgate/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
}

/// The whole body, or `None` once it passes `max_bytes`.
pub async fn body_up_to(mut reply: Response, max_bytes: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = reply.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > max_bytes {
            return Ok(None);
        }
    }
    Ok(Some(body))
}

pub fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

/// Whether nobody on the network can read or change the traffic: it is HTTPS, or on loopback.
pub fn is_protected(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && is_loopback(url)
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}
