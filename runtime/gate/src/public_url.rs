//! Where people find the pages.

use serde::Deserialize;
use url::Url;

/// The config's `public_url`. It displays without a trailing slash, so that a path can follow.
#[derive(Clone, Debug, Deserialize, derive_more::Display)]
#[serde(try_from = "String")]
#[display("{}{}", self.origin(), self.prefix())]
pub struct PublicUrl(Url);

impl TryFrom<String> for PublicUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && (url.username(), url.password()) == ("", None)
                && (url.query(), url.fragment()) == (None, None)
                && !url.path().starts_with("//")
        };
        Url::parse(&text).ok().filter(is_plain).map(Self).ok_or(
            "write the address at which people open the pages, like \"https://writgate.example.com\"",
        )
    }
}

impl PublicUrl {
    /// As a browser writes it in `Origin`.
    pub fn origin(&self) -> String {
        self.0.origin().ascii_serialization()
    }

    /// What a proxy puts before every path. Mostly it is empty.
    pub fn prefix(&self) -> &str {
        self.0.path().trim_end_matches('/')
    }

    pub fn is_https(&self) -> bool {
        self.0.scheme() == "https"
    }
}
