//! Who is asking for a page, and whether a form is one of ours.

use std::{collections::HashMap, fmt::Display, str::FromStr, sync::Arc, time::Duration};

use axum::{
    extract::{FromRequest, FromRequestParts, Request},
    http::{HeaderMap, HeaderValue, Uri, header, request::Parts},
    response::Response,
};
use cookie::{Cookie, SameSite};
use url::form_urlencoded;
use writgate_core::{code::Code, digest::Digest, identity::Person};
use writgate_gate::{Cause, Gate, Refusal};

use super::{
    flash::{Flash, Typed},
    frame::Frame,
    trouble::Trouble,
};
use crate::request;

pub(super) const SESSION_COOKIE: &str = "writgate_session";
/// A browser takes such a cookie only over HTTPS, and from no other host of the same site.
const HOST_PREFIX: &str = "__Host-";

/// The cookies of one request.
pub(super) struct Jar<'a> {
    headers: &'a HeaderMap,
    /// `None` where the config does not say whether people come by HTTPS.
    is_https: Option<bool>,
}

impl<'a> Jar<'a> {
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

    /// A life of zero removes it.
    pub(super) fn set(&self, response: &mut Response, name: &str, value: &str, life: Duration) {
        let came_by_https = text(self.headers, "origin").is_some_and(|it| it.starts_with("https:"));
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

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// A person who is logged in. Anyone else is sent to the login page.
pub(super) struct Visitor {
    pub gate: Arc<Gate>,
    pub person: Person,
    /// `None` where a script reads a page with a person's key.
    pub session: Option<String>,
    flash: Flash,
}

impl FromRequestParts<Arc<Gate>> for Visitor {
    type Rejection = Trouble;

    async fn from_request_parts(parts: &mut Parts, gate: &Arc<Gate>) -> Result<Self, Trouble> {
        let session = Jar::new(gate, &parts.headers).get(SESSION_COOKIE);
        let flash = parts.extensions.get::<Flash>().cloned().unwrap_or_default();
        if let Some(token) = &session
            && let Some(person) = gate.person_in_session(token).await?
        {
            return Ok(Self { gate: gate.clone(), person, session, flash });
        }
        let key = request::bearer(&parts.headers).ok_or_else(|| {
            Refusal::new(Cause::Unauthenticated, Code::Unauthenticated, "Log in.")
        })?;
        Ok(Self {
            gate: gate.clone(),
            person: gate.authenticate_person(Some(key))?,
            session: None,
            flash,
        })
    }
}

impl Visitor {
    fn form_token(&self) -> Option<String> {
        Some(Digest::of_parts(&[b"form token", self.session.as_ref()?.as_bytes()]).hex())
    }

    pub(super) async fn frame(&self) -> Result<Frame, Refusal> {
        Ok(Frame {
            person: self.person.name.clone(),
            token: self.form_token().unwrap_or_default(),
            stopped: self.gate.setup().writing.check().err(),
            pauses: self.gate.pauses().await?,
            flash: self.flash.clone(),
            ..Frame::bare(&self.gate)
        })
    }
}

/// The fields of a form or a query. One that was left blank counts as absent.
pub(super) struct Input(HashMap<String, String>);

impl Input {
    fn parse(bytes: &[u8]) -> Self {
        Self(form_urlencoded::parse(bytes).into_owned().collect())
    }

    pub(super) fn of_query(uri: &Uri) -> Self {
        Self::parse(uri.query().unwrap_or_default().as_bytes())
    }

    pub(super) fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", |text| text.trim())
    }

    pub(super) fn given(&self, name: &str) -> Option<String> {
        Some(self.text(name)).filter(|text| !text.is_empty()).map(Into::into)
    }

    pub(super) fn optional<T: FromStr<Err: Display>>(
        &self,
        name: &str,
    ) -> Result<Option<T>, Refusal> {
        self.given(name).map(|text| text.parse().map_err(|why| invalid(name, why))).transpose()
    }

    pub(super) fn required<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T, Refusal> {
        self.optional(name)?.ok_or_else(|| invalid(name, "it is missing"))
    }
}

pub(super) fn invalid(name: &str, why: impl Display) -> Refusal {
    Refusal::new(Cause::Invalid, Code::InvalidRequest, format!("`{name}` cannot be used: {why}."))
}

/// A form that no other site has sent.
impl FromRequest<Arc<Gate>> for Input {
    type Rejection = Trouble;

    async fn from_request(request: Request, gate: &Arc<Gate>) -> Result<Self, Trouble> {
        let (parts, body) = request.into_parts();
        let (setup, headers) = (gate.setup(), &parts.headers);
        let is_own = match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
            (Some(site), _) => matches!(site, "same-origin" | "none"),
            // Over plain HTTP to another machine, browsers send only this.
            (None, Some(origin)) => {
                setup.public_url.as_ref().is_some_and(|url| url.origin() == origin)
                    || origin
                        .split_once("://")
                        .is_some_and(|(_, at)| text(headers, "host") == Some(at))
            }
            (None, None) => true,
        };
        if !is_own {
            let message = "Nothing was done: that form came from another site. \
                           Behind a proxy, set `public_url` to the address in your browser.";
            return Err(Refusal::new(Cause::Forbidden, Code::CrossSite, message).into());
        }
        Ok(Self::parse(&request::bytes(body, &setup.caps).await?))
    }
}

/// A form that was shown in this very session.
pub(super) struct Posted(pub Visitor, pub Input);

impl FromRequest<Arc<Gate>> for Posted {
    type Rejection = Trouble;

    async fn from_request(request: Request, gate: &Arc<Gate>) -> Result<Self, Trouble> {
        let (mut parts, body) = request.into_parts();
        let visitor = Visitor::from_request_parts(&mut parts, gate).await;
        let typed = parts.extensions.get::<Typed>().cloned().unwrap_or_default();
        // Only a form from our own site leaves a note, or another could put words into one.
        let form = Input::from_request(Request::from_parts(parts, body), gate).await?;
        typed.keep(&form);
        let visitor = visitor?;
        // As digests, so that the time this takes says nothing of the token.
        if visitor.form_token().map(Digest::of) != Some(Digest::of(form.text("token"))) {
            let message =
                "Nothing was done: that form belongs to another login. Open the page again.";
            return Err(Refusal::new(Cause::Forbidden, Code::StaleForm, message).into());
        }
        Ok(Self(visitor, form))
    }
}
