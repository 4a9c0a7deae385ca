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
    flash::Flash,
    text::{Ago, Lines, Quoted},
    trouble::Trouble,
};

/// Name, type and content.
const ASSETS: [(&str, &str, &str); 3] = [
    ("pages.css", "text/css; charset=utf-8", include_str!("assets/pages.css")),
    ("pages.js", "text/javascript; charset=utf-8", include_str!("assets/pages.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// It stands in the assets' URLs, so that browsers can keep them for good.
static ASSETS_VERSION: LazyLock<String> =
    LazyLock::new(|| Digest::of_parts(&ASSETS.map(|(.., content)| content.as_bytes())).short());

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
    pub flash: Flash,
    /// The note in `flash` will not reach its form again.
    pub is_note_too_long: bool,
}

impl Frame {
    pub(super) fn bare(gate: &Gate) -> Self {
        let (person, token, stopped, pauses, flash, is_note_too_long) = Default::default();
        let (root, now) = (root(gate), gate.now());
        Self { root, now, person, token, stopped, pauses, flash, is_note_too_long }
    }

    /// For a page that stands between a form and its next try.
    pub(super) fn showing(self, gate: &Gate, flash: Flash) -> Self {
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

    pub(super) fn typed(&self, text: &str) -> Lines {
        Lines(text.into())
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

/// Goes to the page of a notice.
pub(super) fn go_with(gate: &Gate, flash: Flash) -> Response {
    let mut response = go_to(gate, &flash.page);
    response.extensions_mut().insert(flash);
    response
}

pub(super) type Page = Result<Response, Trouble>;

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
