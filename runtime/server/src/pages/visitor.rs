//! Who is asking for a page, and whether a form is one of ours.

use std::sync::Arc;

use axum::{
    extract::{FromRequest, FromRequestParts, Request},
    http::{HeaderMap, Uri, request::Parts},
    response::Response,
};
use writgate_core::{code::Code, digest::Digest, identity::Person, time::Timestamp};
use writgate_gate::{Cause, Gate, Refusal};

use super::{
    cookies::CookieJar,
    error::PageError,
    flash::{Flash, FormDraft},
    frame::{Frame, redirect, with_query},
    input::Input,
};
use crate::request;

/// pages.js sends this header when it polls a page. A poll must not use up a notice that nobody would
/// see.
pub(super) const POLLING_HEADER: &str = "writgate-following";
pub(super) const SESSION_COOKIE: &str = "writgate_session";

/// A person who is logged in. Anyone else is sent to the login page.
pub(super) struct Visitor {
    pub gate: Arc<Gate>,
    pub person: Person,
    /// `None` where a script reads a page with a person's key.
    pub session: Option<String>,
    /// When their provider last vouched for them. `None` for a key.
    signed_on_at: Option<Timestamp>,
    /// The page's own script asks, and no person.
    is_polling: bool,
    flash: Flash,
}

impl FromRequestParts<Arc<Gate>> for Visitor {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, gate: &Arc<Gate>) -> Result<Self, PageError> {
        let flash = parts.extensions.get::<Flash>().cloned().unwrap_or_default();
        if let Some(visitor) = Self::in_session(gate, &parts.headers).await? {
            return Ok(Self { flash, ..visitor });
        }
        let key = request::bearer(&parts.headers).ok_or_else(|| {
            Refusal::new(Cause::Unauthenticated, Code::Unauthenticated, "Log in.")
        })?;
        Ok(Self {
            gate: gate.clone(),
            person: gate.authenticate_person(Some(key))?,
            session: None,
            signed_on_at: None,
            is_polling: false,
            flash,
        })
    }
}

impl Visitor {
    pub(super) async fn in_session(
        gate: &Arc<Gate>,
        headers: &HeaderMap,
    ) -> Result<Option<Self>, Refusal> {
        let Some(token) = CookieJar::new(gate, headers).get(SESSION_COOKIE) else {
            return Ok(None);
        };
        let (person, gate) = (gate.person_in_session(&token).await?, gate.clone());
        Ok(person.map(|(person, signed_on_at)| Self {
            gate,
            person,
            session: Some(token),
            signed_on_at,
            is_polling: headers.contains_key(POLLING_HEADER),
            flash: Flash::default(),
        }))
    }

    /// Whether more than `1 / parts` of the time has passed for which their provider's word holds.
    fn has_used_up(&self, parts: u32) -> bool {
        let life = self.gate.setup().login.oidc.as_ref().map(|oidc| oidc.recheck.0);
        self.signed_on_at
            .zip(life)
            .is_some_and(|(at, life)| self.gate.now().since(at) > life / parts)
    }

    /// Someone who was removed at their provider must soon be unable to approve or resume.
    pub(super) fn must_sign_on_again(&self) -> bool {
        self.has_used_up(1)
    }

    pub(super) fn approver(&self) -> Result<&Person, Refusal> {
        match self.must_sign_on_again() {
            true => Err(Refusal::new(Cause::Unauthenticated, Code::Unauthenticated, "Log in.")),
            false => Ok(&self.person),
        }
    }

    /// Before a page with an approve button, so that at least half of that time is left to read it.
    pub(super) fn detour_to_provider(&self, may_approve: bool, uri: &Uri) -> Option<Response> {
        let is_due = may_approve && !self.is_polling && self.has_used_up(2);
        let next = uri.path_and_query().filter(|_| is_due)?.as_str();
        Some(self.to_provider(next))
    }

    /// Has their provider vouch for them anew, and then leads to the page `next`.
    pub(super) fn to_provider(&self, next: &str) -> Response {
        redirect(&self.gate, &with_query("/login", &[("next", next), ("again", "1")]))
    }

    fn form_token(&self) -> Option<String> {
        Some(Digest::of_parts(&[b"form token", self.session.as_ref()?.as_bytes()]).hex())
    }

    pub(super) async fn frame(&self) -> Result<Frame, Refusal> {
        Ok(Frame {
            person: self.person.name.clone(),
            oversees: self.gate.setup().access.oversees(&self.person),
            token: self.form_token().unwrap_or_default(),
            stopped: self.gate.setup().writing.check().err(),
            pauses: self.gate.pauses().await?,
            flash: self.flash.clone(),
            ..Frame::anonymous(&self.gate)
        })
    }
}

/// A posted form whose CSRF token belongs to the visitor's session.
pub(super) struct PostedForm(pub Visitor, pub Input);

impl FromRequest<Arc<Gate>> for PostedForm {
    type Rejection = PageError;

    async fn from_request(request: Request, gate: &Arc<Gate>) -> Result<Self, PageError> {
        let (mut parts, body) = request.into_parts();
        let visitor = Visitor::from_request_parts(&mut parts, gate).await;
        let draft = parts.extensions.get::<FormDraft>().cloned().unwrap_or_default();
        // Check the origin before keeping the draft: otherwise another site could prefill a note.
        let form = Input::from_request(Request::from_parts(parts, body), gate).await?;
        draft.keep(&form);
        let visitor = visitor?;
        // Compare digests, so that the timing reveals nothing of the token.
        if visitor.form_token().map(Digest::of) != Some(Digest::of(form.text("token"))) {
            let message =
                "Nothing was done: that form belongs to another login. Open the page again.";
            return Err(Refusal::new(Cause::Forbidden, Code::StaleForm, message).into());
        }
        Ok(Self(visitor, form))
    }
}
