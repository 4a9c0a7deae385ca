//! What one page leaves for the next: a notice, and what was typed into a form that was not taken.
//!
//! It travels in a signed cookie, so no link can put words on a page, and no note gets into a URL.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::response::Response;
use serde::{Deserialize, Serialize};
use writgate_gate::Gate;

use super::{cookies::CookieJar, input::Input};

const COOKIE: &str = "writgate_flash";
const PURPOSE: &str = "flash 1";
/// Long enough to log in at a provider.
const LIFE: Duration = Duration::from_secs(15 * 60);
/// Browsers drop a cookie of more than 4,096 bytes, its name included.
const MAX_SEALED_BYTES: usize = 4000;
const NOTES: [&str; 2] = ["note", "reason"];
const CHOICES: [&str; 2] = ["scope", "agent"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Flash {
    /// The path of the page that shows it.
    pub page: String,
    pub notice: Option<String>,
    pub is_warning: bool,
    fields: BTreeMap<String, String>,
}

/// Holds what was typed into the request's form, so that it can be given back if the form is refused.
#[derive(Clone, Default)]
pub(super) struct FormDraft(Arc<OnceLock<BTreeMap<String, String>>>);

impl FormDraft {
    pub(super) fn keep(&self, form: &Input) {
        let names = NOTES.into_iter().chain(CHOICES);
        self.0.get_or_init(|| {
            names.filter_map(|name| Some((name.into(), form.given(name)?))).collect()
        });
    }

    /// `None` where no form of ours was read.
    pub(super) fn for_page(&self, page: &str) -> Option<Flash> {
        Some(Flash { page: page.into(), fields: self.0.get()?.clone(), ..Flash::default() })
    }
}

impl Flash {
    /// A notice for the page at the path `to`, which may have a query.
    pub(super) fn notice(to: &str, text: String) -> Self {
        let page = to.split(['?', '#']).next().unwrap_or_default().into();
        Self { page, notice: Some(text), ..Self::default() }
    }

    pub(super) fn warning(to: &str, text: String) -> Self {
        Self { is_warning: true, ..Self::notice(to, text) }
    }

    /// Merges in an earlier flash for the same page that has not been shown yet.
    pub(super) fn merged_with(self, earlier: Option<Self>) -> Self {
        let Some(earlier) = earlier.filter(|earlier| earlier.page == self.page) else {
            return self;
        };
        let notices: Vec<_> = earlier.notice.into_iter().chain(self.notice).collect();
        Self { notice: Some(notices.join(" ")), fields: earlier.fields, ..self }
    }

    pub(super) fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    pub(super) fn note(&self) -> &str {
        NOTES.iter().find_map(|name| self.fields.get(*name)).map_or("", String::as_str)
    }

    pub(super) fn read(gate: &Gate, jar: &CookieJar) -> Option<Self> {
        gate.setup().login.open(PURPOSE, &jar.get(COOKIE)?, gate.now())
    }

    fn seal(&self, gate: &Gate) -> Option<String> {
        let sealed = gate.setup().login.seal(PURPOSE, self, gate.now() + LIFE).ok();
        sealed.filter(|sealed| sealed.len() <= MAX_SEALED_BYTES)
    }

    /// Whether it fits into a cookie. If it does not, [`Self::send`] leaves out the note.
    pub(super) fn fits(&self, gate: &Gate) -> bool {
        self.seal(gate).is_some()
    }

    pub(super) fn send(mut self, gate: &Gate, jar: &CookieJar, response: &mut Response) {
        let sealed = self.seal(gate).or_else(|| {
            self.fields.retain(|name, _| !NOTES.contains(&name.as_str()));
            self.seal(gate)
        });
        if let Some(sealed) = sealed {
            jar.set(response, COOKIE, &sealed, LIFE);
        }
    }

    pub(super) fn clear(jar: &CookieJar, response: &mut Response) {
        jar.set(response, COOKIE, "", Duration::ZERO);
    }
}
