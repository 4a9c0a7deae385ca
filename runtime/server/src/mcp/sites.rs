//! Keeps web pages away from `/mcp`, as the MCP specification asks.
//!
//! A page can reach a local server under its own name by rebinding that name. The request then
//! carries that name in `Host` and `Origin`.

use std::net::IpAddr;

use axum::http::{
    HeaderMap, Uri,
    header::{
        ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_REQUEST_HEADERS,
        HOST, ORIGIN, VARY,
    },
    uri::Authority,
};
use writgate_core::{code::Code, text::excerpt};
use writgate_gate::{Cause, Refusal};

/// Under which names the agents' listener is reached, and from which pages.
#[derive(Default)]
pub struct Sites {
    /// Without ports. Addresses and `localhost` need no entry: nobody can rebind them.
    pub hosts: Vec<String>,
    /// As a browser writes them. Pages on loopback need no entry.
    pub origins: Vec<String>,
    /// A browser refuses a certificate for a rebound name, so any name will do.
    pub has_tls: bool,
}

impl Sites {
    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let refuse = |code, header: &str, sent: &str, setting: &str| {
            let message = format!(
                "The {header} `{}` is not allowed. An operator can list it in `{setting}` under [listen].",
                excerpt(sent, 100)
            );
            Err(Refusal::new(Cause::Forbidden, code, message))
        };
        let host = headers.get(HOST).map(|host| String::from_utf8_lossy(host.as_bytes()));
        let host = host.unwrap_or_default();
        if !host.parse().is_ok_and(|host: Authority| self.allows_host(host.host())) {
            return refuse(Code::HostNotAllowed, "Host", &host, "mcp_hosts");
        }
        for origin in headers.get_all(ORIGIN) {
            let origin = String::from_utf8_lossy(origin.as_bytes());
            if !self.allows_origin(&origin) {
                return refuse(Code::OriginNotAllowed, "Origin", &origin, "mcp_origins");
            }
        }
        Ok(())
    }

    /// What lets a page on an allowed origin send a request, and read the reply. The key comes in
    /// a header and never in a cookie, so the page can do only what its own key may.
    pub(crate) fn cors_headers(&self, request: &HeaderMap) -> HeaderMap {
        let Some(origin) = request.get(ORIGIN).filter(|_| self.check(request).is_ok()) else {
            return HeaderMap::new();
        };
        let asked = request.get(ACCESS_CONTROL_REQUEST_HEADERS);
        let allowed = asked.map(|names| (ACCESS_CONTROL_ALLOW_HEADERS, names.clone()));
        [(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone()), (VARY, ORIGIN.into())]
            .into_iter()
            .chain(allowed)
            .collect()
    }

    fn allows_host(&self, host: &str) -> bool {
        let is_host = |name: &str| name.eq_ignore_ascii_case(host.trim_end_matches('.'));
        self.has_tls
            || address(host).is_some()
            || is_host("localhost")
            || self.hosts.iter().any(|listed| is_host(listed))
    }

    fn allows_origin(&self, origin: &str) -> bool {
        let is_loopback =
            |host: &str| host == "localhost" || address(host).is_some_and(|ip| ip.is_loopback());
        self.origins.iter().any(|listed| listed.eq_ignore_ascii_case(origin))
            || origin.parse().is_ok_and(|origin: Uri| origin.host().is_some_and(is_loopback))
    }
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_start_matches('[').trim_end_matches(']').parse().ok()
}
