//! Reads forms and queries, and refuses a form that another site sent.

use std::{collections::HashMap, fmt::Display, str::FromStr, sync::Arc};

use axum::{
    extract::{FromRequest, Request},
    http::Uri,
};
use url::form_urlencoded;
use writgate_core::code::Code;
use writgate_gate::{Cause, Gate, Refusal};

use super::error::PageError;
use crate::request::{self, header_text};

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
    type Rejection = PageError;

    async fn from_request(request: Request, gate: &Arc<Gate>) -> Result<Self, PageError> {
        let (parts, body) = request.into_parts();
        let (setup, headers) = (gate.setup(), &parts.headers);
        let is_own = match (header_text(headers, "sec-fetch-site"), header_text(headers, "origin"))
        {
            (Some(site), _) => matches!(site, "same-origin" | "none"),
            // Over plain HTTP to another machine, browsers send `Origin` but no `Sec-Fetch-Site`.
            (None, Some(origin)) => {
                setup.public_url.as_ref().is_some_and(|url| url.origin() == origin)
                    || origin
                        .split_once("://")
                        .is_some_and(|(_, at)| header_text(headers, "host") == Some(at))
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
