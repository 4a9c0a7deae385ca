//! Who is asking for a page, and whether a form is one of ours.

use std::sync::Arc;

use axum::{
    extract::{FromRequest, FromRequestParts, Request},
    http::{HeaderMap, request::Parts},
};
use writgate_core::{code::Code, digest::Digest, identity::Person};
use writgate_gate::{Cause, Gate, Refusal};

use super::{
    cookies::CookieJar,
    error::PageError,
    flash::{Flash, FormDraft},
    frame::Frame,
    input::Input,
};
use crate::request;

pub(super) const SESSION_COOKIE: &str = "writgate_session";

/// A person who is logged in. Anyone else is sent to the login page.
pub(super) struct Visitor {
    pub gate: Arc<Gate>,
    pub person: Person,
    /// `None` where a script reads a page with a person's key.
    pub session: Option<String>,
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
        Ok(person.map(|person| Self {
            gate,
            person,
            session: Some(token),
            flash: Flash::default(),
        }))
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
