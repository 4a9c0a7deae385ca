//! Runs around every page: turns a refusal into an error page, carries the flash cookie, and adds the
//! security headers.
//!
//! Invariant: a form that is not taken says so, and gives back what was typed into it.

use std::sync::Arc;

use askama::Template;
use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, Uri},
    middleware::Next,
    response::{IntoResponse, Response},
};
use writgate_core::code::Code;
use writgate_gate::{Cause, Gate, Refusal};

use super::{
    cookies::CookieJar,
    error::PageError,
    flash::{Flash, FormDraft},
    frame::{Frame, redirect, render, with_query},
    login,
    visitor::{POLLING_HEADER, Visitor},
};
use crate::{request::header_text, wire};

const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    // With `no-referrer`, a browser would send `Origin: null` with our own forms.
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage<'a> {
    frame: Frame,
    title: &'static str,
    message: String,
    back: &'a str,
}

impl PageError {
    fn into_page(self, gate: &Gate, frame: Frame, flash: Flash, back: &str) -> Response {
        let title = match self.status {
            StatusCode::NOT_FOUND => "Not found",
            StatusCode::CONFLICT if self.code == Code::CannotUndo => "Not undone",
            StatusCode::CONFLICT => "It has changed meanwhile",
            StatusCode::FORBIDDEN => "Not allowed",
            _ => "That did not work",
        };
        let frame = frame.with_flash(gate, flash);
        (self.status, render(&ErrorPage { frame, title, message: self.message, back }))
            .into_response()
    }

    fn respond_to_get(self, gate: &Gate, frame: Frame, flash: Flash, uri: &Uri) -> Response {
        match self.status {
            StatusCode::UNAUTHORIZED => {
                to_login(gate, uri.path_and_query().map_or("/", |asked| asked.as_str()))
            }
            _ => self.into_page(gate, frame, flash, "/"),
        }
    }

    fn respond_to_post(self, gate: &Gate, frame: Frame, draft: &FormDraft, uri: &Uri) -> Response {
        // A form posts to a path just below the page that it stands on.
        let (page, verb) = uri.path().rsplit_once('/').unwrap_or_default();
        let page = if page.is_empty() { "/" } else { page };
        let Some(mut kept) = draft.for_page(page).filter(|_| verb != "logout") else {
            return match self.status {
                StatusCode::UNAUTHORIZED => to_login(gate, page),
                _ => self.into_page(gate, frame, Flash::default(), page),
            };
        };
        let mut response = if self.status == StatusCode::UNAUTHORIZED {
            (kept.notice, kept.is_warning) = (Some(not_done_notice(verb)), true);
            // A note too long for the cookie would be lost in a redirect, so show the login page with
            // it now.
            match kept.fits(gate) {
                true => to_login(gate, page),
                false => {
                    (StatusCode::FORBIDDEN, login::page(gate, page, kept.clone())).into_response()
                }
            }
        } else {
            self.into_page(gate, frame, kept.clone(), page)
        };
        response.extensions_mut().insert(kept);
        response
    }
}

fn to_login(gate: &Gate, next: &str) -> Response {
    redirect(gate, &with_query("/login", &[("next", if next == "/" { "" } else { next })]))
}

fn not_done_notice(verb: &str) -> String {
    let what = match verb {
        "approve" => "approval was not recorded",
        "deny" | "deny-all" => "denial was not recorded",
        "resolve" => "finding was not recorded",
        "undo" => "request to undo was not taken",
        "unlink" => "account was not unlinked",
        "pause" => "pause was not set",
        "resume" => "request to resume was not taken",
        _ => "request was not taken",
    };
    format!(
        "Nothing was done: your login had ended, so your {what}. It is not sent again by itself."
    )
}

/// A handler finds the [`Flash`] for its page among the request's extensions, and leaves one for
/// the next page among the response's.
pub(super) async fn finish(
    State(gate): State<Arc<Gate>>,
    mut request: Request,
    next: Next,
) -> Response {
    let (is_form, uri) = (request.method() == Method::POST, request.uri().clone());
    let (headers, draft) = (request.headers().clone(), FormDraft::default());
    let jar = CookieJar::new(&gate, &headers);
    let flash =
        Flash::read(&gate, &jar).filter(|_| !is_form && !headers.contains_key(POLLING_HEADER));
    let has_arrived = flash.as_ref().is_some_and(|flash| flash.page == uri.path());
    let flash = flash.filter(|_| has_arrived || uri.path() == "/login").unwrap_or_default();
    request.extensions_mut().insert(flash.clone());
    request.extensions_mut().insert(draft.clone());

    let mut response = next.run(request).await;
    response = match response.extensions_mut().remove::<PageError>() {
        Some(error) => {
            let frame = frame_for(&gate, &headers).await;
            match is_form {
                true => error.respond_to_post(&gate, frame, &draft, &uri),
                false => error.respond_to_get(&gate, frame, flash, &uri),
            }
        }
        None => response,
    };
    match response.extensions_mut().remove::<Flash>() {
        Some(flash) => flash.send(&gate, &jar, &mut response),
        None if has_arrived && !response.status().is_redirection() => {
            Flash::clear(&jar, &mut response)
        }
        None => {}
    }
    with_security_headers(response)
}

fn with_security_headers(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// With the navigation, for someone who is logged in.
async fn frame_for(gate: &Arc<Gate>, headers: &HeaderMap) -> Frame {
    let framed = async { Visitor::in_session(gate, headers).await.ok()??.frame().await.ok() };
    framed.await.unwrap_or_else(|| Frame::anonymous(gate))
}

/// A browser gets a page, and a program the API's error.
pub(crate) async fn no_such_page(
    State(gate): State<Arc<Gate>>,
    headers: HeaderMap,
    uri: Uri,
) -> Response {
    let wants_page = header_text(&headers, "accept").is_some_and(|it| it.contains("text/html"));
    if !wants_page || uri.path().starts_with("/v1/") {
        return wire::no_such_route().await.into_response();
    }
    let error =
        PageError::from(Refusal::new(Cause::NotFound, Code::NotFound, "There is no such page."));
    let frame = frame_for(&gate, &headers).await;
    with_security_headers(error.into_page(&gate, frame, Flash::default(), "/"))
}
