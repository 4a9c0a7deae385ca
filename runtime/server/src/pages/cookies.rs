//! Reads and sets the pages' cookies.

use std::time::Duration;

use axum::{
    http::{HeaderMap, HeaderValue, header},
    response::Response,
};
use cookie::{Cookie, SameSite};
use writgate_gate::Gate;

use crate::request::header_text;

/// A browser accepts a cookie with this prefix only over HTTPS, and not from a sibling host.
const HOST_PREFIX: &str = "__Host-";

/// The cookies of one request.
pub(super) struct CookieJar<'a> {
    headers: &'a HeaderMap,
    /// `None` where the config does not say whether people come by HTTPS.
    is_https: Option<bool>,
}

impl<'a> CookieJar<'a> {
    pub(super) fn new(gate: &Gate, headers: &'a HeaderMap) -> Self {
        Self { headers, is_https: gate.setup().public_url.as_ref().map(|url| url.is_https()) }
    }

    pub(super) fn get(&self, name: &str) -> Option<String> {
        let plain = || self.find(name).filter(|_| self.is_https != Some(true));
        self.find(&format!("{HOST_PREFIX}{name}")).or_else(plain)
    }

    fn find(&self, name: &str) -> Option<String> {
        // Other programs on this host may have set cookies that are not ASCII.
        let lines = self.headers.get_all(header::COOKIE).iter();
        let lines = lines.map(|line| String::from_utf8_lossy(line.as_bytes()));
        let mut cookies = lines.flat_map(Cookie::split_parse).flatten();
        cookies.find(|cookie| cookie.name() == name).map(|cookie| cookie.value().to_owned())
    }

    /// Sets a cookie. A `life` of zero removes it.
    pub(super) fn set(&self, response: &mut Response, name: &str, value: &str, life: Duration) {
        let came_by_https =
            header_text(self.headers, "origin").is_some_and(|it| it.starts_with("https:"));
        // A GET has no `Origin`, and must still replace the cookie that a form was answered with.
        let was_secure = self.find(&format!("{HOST_PREFIX}{name}")).is_some();
        let is_secure = self.is_https == Some(true) || came_by_https || was_secure;
        let name = format!("{}{name}", if is_secure { HOST_PREFIX } else { "" });
        let cookie = Cookie::build((name, value))
            .path("/")
            .secure(is_secure)
            .http_only(true)
            // Not `Strict`: a link in a mail, and the way back from the provider, must carry it.
            .same_site(SameSite::Lax)
            .max_age(life.try_into().unwrap_or(cookie::time::Duration::MAX));
        if let Ok(line) = HeaderValue::try_from(cookie.to_string()) {
            response.headers_mut().append(header::SET_COOKIE, line);
        }
    }
}
