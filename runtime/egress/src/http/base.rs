//! Joins a checked path to a connection's URL, without changing a byte of it.

use url::Url;
use writgate_core::{code::Code, value::Failure};

use super::require_http;
use crate::config::{Address, EgressError, Table};

/// The URL that every route stands under.
pub(super) struct Base {
    /// Without a trailing slash.
    text: String,
    pub(super) origin: url::Origin,
}

impl Base {
    pub(super) fn new(address: &Address, key: &Table) -> Result<Self, EgressError> {
        require_http(address, key)?;
        if address.0.query().is_some() {
            return Err(
                key.whole("the URL may not have a `?` part, since routes are appended to it")
            );
        }
        Ok(Self { text: address.to_string(), origin: address.0.origin() })
    }

    pub(super) fn join(&self, target: &str) -> Result<Url, Failure> {
        let text = format!("{}{target}", self.text);
        // Parsing resolves `..` and re-encodes, after which the URL would not be what was checked.
        let is_unchanged =
            |url: &Url| target.starts_with('/') && url.as_str() == text && url.fragment().is_none();
        let url = Url::parse(&text).ok().filter(is_unchanged);
        url.ok_or_else(|| {
            Failure::new(
                Code::InvalidPath,
                "the request's path would change on its way to the target",
            )
        })
    }
}
