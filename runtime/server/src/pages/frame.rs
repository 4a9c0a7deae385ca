//! What every page has around it: navigation, the stops, assets, security headers and errors.

use std::sync::{Arc, LazyLock};

use askama::Template;
use axum::{
    extract::{Path, Request, State},
    http::{HeaderValue, Method, StatusCode, header},
    middleware::Next,
    response::{Html, IntoResponse, Redirect, Response},
};
use url::form_urlencoded;
use writgate_core::{digest::Digest, pause::Pause, time::Timestamp, value::Failure};
use writgate_gate::{Cause, Gate, Refusal};

use super::text::{Ago, Quoted};
use crate::wire::Refused;

/// Name, type and content.
const ASSETS: [(&str, &str, &str); 3] = [
    ("pages.css", "text/css; charset=utf-8", include_str!("assets/pages.css")),
    ("pages.js", "text/javascript; charset=utf-8", include_str!("assets/pages.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// It stands in the assets' URLs, so that browsers can keep them for good.
static ASSETS_VERSION: LazyLock<String> =
    LazyLock::new(|| Digest::of_parts(&ASSETS.map(|(.., content)| content.as_bytes())).short());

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

pub(super) struct Frame {
    /// What stands before every path.
    pub root: String,
    pub now: Timestamp,
    /// Empty before a login.
    pub person: String,
    /// Goes into every form, and shows that the form is ours.
    pub token: String,
    pub stopped: Option<Failure>,
    pub pauses: Vec<Pause>,
}

impl Frame {
    pub(super) fn bare(gate: &Gate) -> Self {
        let (person, token, stopped, pauses) = Default::default();
        Self { root: root(gate), now: gate.now(), person, token, stopped, pauses }
    }

    pub(super) fn asset(&self, name: &str) -> String {
        format!("{}/assets/{name}?v={}", self.root, *ASSETS_VERSION)
    }

    pub(super) fn ago(&self, at: &Timestamp) -> Ago {
        Ago { at: *at, now: self.now }
    }

    pub(super) fn quoted(&self, text: &str) -> Quoted {
        Quoted::value(text)
    }
}

pub(super) fn root(gate: &Gate) -> String {
    gate.setup().public_url.as_ref().map(|url| url.prefix().into()).unwrap_or_default()
}

/// Leaves out what has no value.
pub(super) fn with_query(path: &str, pairs: &[(&str, &str)]) -> String {
    let given = pairs.iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}

pub(super) fn go_to(gate: &Gate, path: &str) -> Response {
    Redirect::to(&format!("{}{path}", root(gate))).into_response()
}

pub(super) type Page = Result<Response, Trouble>;

pub(super) fn render(page: &impl Template) -> Page {
    let html = page.render().map_err(|error| {
        tracing::error!(%error, "a page cannot be rendered");
        Refusal::new(Cause::Unavailable, "page-failed", "This page cannot be shown.")
    });
    Ok(Html(html?).into_response())
}

/// A refusal, which [`finish`] turns into a page.
#[derive(Clone)]
pub(super) struct Trouble {
    status: StatusCode,
    message: String,
}

impl From<Refusal> for Trouble {
    fn from(refusal: Refusal) -> Self {
        Self { message: refusal.message.clone(), status: Refused(refusal).into_response().status() }
    }
}

impl IntoResponse for Trouble {
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}

#[derive(Template)]
#[template(path = "trouble.html")]
struct TroublePage {
    frame: Frame,
    title: &'static str,
    message: String,
    back: String,
}

pub(super) async fn finish(
    State(gate): State<Arc<Gate>>,
    request: Request,
    next: Next,
) -> Response {
    let (is_form, uri) = (request.method() == Method::POST, request.uri().clone());
    let mut response = next.run(request).await;
    if let Some(Trouble { status, message }) = response.extensions_mut().remove() {
        // A form posts to a path just below the page that it stands on.
        let form_page = uri.path().rsplit_once('/').map(|(page, _)| page);
        let back = form_page.filter(|page| is_form && !page.is_empty()).unwrap_or("/");
        response = if status == StatusCode::UNAUTHORIZED {
            let asked = uri.path_and_query().map(|asked| asked.as_str()).filter(|_| !is_form);
            let next = Some(asked.unwrap_or(back)).filter(|next| *next != "/");
            go_to(&gate, &with_query("/login", &[("next", next.unwrap_or_default())]))
        } else {
            let title = match status {
                StatusCode::NOT_FOUND => "Not found",
                StatusCode::CONFLICT => "It has changed meanwhile",
                StatusCode::FORBIDDEN => "Not allowed",
                _ => "That did not work",
            };
            let page = TroublePage { frame: Frame::bare(&gate), title, message, back: back.into() };
            (status, render(&page)).into_response()
        };
    }
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub(super) async fn asset(Path(name): Path<String>) -> Page {
    let found = ASSETS.into_iter().find(|(known, ..)| *known == name);
    let (_, kind, content) = found
        .ok_or_else(|| Refusal::new(Cause::NotFound, "not-found", "There is no such file."))?;
    let headers =
        [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=31536000, immutable")];
    Ok((headers, content).into_response())
}
