//! What every page has around it: navigation, the stops, notices and assets.

use std::sync::LazyLock;

use askama::Template;
use axum::{
    extract::Path,
    http::header,
    response::{Html, IntoResponse, Redirect, Response},
};
use url::form_urlencoded;
use writgate_core::{code::Code, digest::Digest, pause::Pause, time::Timestamp, value::Failure};
use writgate_gate::{Cause, Gate, Refusal};

use super::{
    error::Page,
    flash::Flash,
    text::{Ago, Lines, Quoted, Told},
};

/// Name, type and content.
const ASSETS: [(&str, &str, &str); 3] = [
    ("pages.css", "text/css; charset=utf-8", include_str!("assets/pages.css")),
    ("pages.js", "text/javascript; charset=utf-8", include_str!("assets/pages.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// A digest of the assets. It is part of their URLs, so that browsers can cache them forever.
static ASSETS_VERSION: LazyLock<String> =
    LazyLock::new(|| Digest::of_parts(&ASSETS.map(|(.., content)| content.as_bytes())).short());

pub(super) struct Frame {
    /// The path prefix of `public_url`, which every link starts with.
    pub root: String,
    pub now: Timestamp,
    /// Empty before a login.
    pub person: String,
    /// They may see what is in force.
    pub oversees: bool,
    /// Some connection takes people's own accounts.
    pub has_accounts: bool,
    /// The CSRF token that every form carries.
    pub token: String,
    pub stopped: Option<Failure>,
    pub pauses: Vec<Pause>,
    pub flash: Flash,
    /// The note in `flash` does not fit into the cookie, so its form will not get it back.
    pub is_note_too_long: bool,
}

impl Frame {
    pub(super) fn anonymous(gate: &Gate) -> Self {
        let (person, oversees, token, stopped, pauses, flash, is_note_too_long) =
            Default::default();
        let (root, now) = (root(gate), gate.now());
        let has_accounts = !gate.setup().personal.by_name.is_empty();
        Self {
            root,
            now,
            person,
            oversees,
            has_accounts,
            token,
            stopped,
            pauses,
            flash,
            is_note_too_long,
        }
    }

    /// For an error or login page that interrupts a form.
    pub(super) fn with_flash(self, gate: &Gate, flash: Flash) -> Self {
        Self { is_note_too_long: !flash.note().is_empty() && !flash.fits(gate), flash, ..self }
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

    pub(super) fn told(&self, message: &str) -> Told {
        Told::of(message)
    }

    pub(super) fn typed(&self, text: &str) -> Lines {
        Lines(text.into())
    }
}

pub(super) fn root(gate: &Gate) -> String {
    gate.setup().public_url.as_ref().map(|url| url.prefix().into()).unwrap_or_default()
}

/// Appends a query, without the pairs whose value is empty.
pub(super) fn with_query(path: &str, pairs: &[(&str, &str)]) -> String {
    let given = pairs.iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}

pub(super) fn redirect(gate: &Gate, path: &str) -> Response {
    Redirect::to(&format!("{}{path}", root(gate))).into_response()
}

/// Redirects to the page that shows this flash.
pub(super) fn redirect_with(gate: &Gate, flash: Flash) -> Response {
    let mut response = redirect(gate, &flash.page);
    response.extensions_mut().insert(flash);
    response
}

pub(super) fn render(page: &impl Template) -> Page {
    let html = page.render().map_err(|error| {
        tracing::error!(%error, "a page cannot be rendered");
        Refusal::new(Cause::Unavailable, Code::PageFailed, "This page cannot be shown.")
    });
    Ok(Html(html?).into_response())
}

pub(super) async fn asset(Path(name): Path<String>) -> Page {
    let found = ASSETS.into_iter().find(|(known, ..)| *known == name);
    let (_, kind, content) = found
        .ok_or_else(|| Refusal::new(Cause::NotFound, Code::NotFound, "There is no such file."))?;
    let headers =
        [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=31536000, immutable")];
    Ok((headers, content).into_response())
}
