//! The formats of text, each with one normal form, so that no spelling slips past a rule.

mod calendar;
mod mailbox;

use std::net::IpAddr;

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD},
};
use derive_more::Display;
use idna::AsciiDenyList;
use serde::Deserialize;
use strum::IntoStaticStr;

pub use self::mailbox::Mailbox;

/// Longer than any spelling of a valid value. It bounds the work that IDNA is given.
const MAX_INPUT_BYTES: usize = 2048;
const MAX_LABEL_LENGTH: usize = 63;
const MAX_MAILBOX_LENGTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Display, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Format {
    #[display("a DNS name")]
    DnsName,
    #[display("an e-mail address")]
    Email,
    #[display("an IP address")]
    Ip,
    /// A mail address, which may have a name before it.
    #[display("an e-mail address, alone or as `Name <address>`")]
    Mailbox,
    #[display("a date as YYYY-MM-DD")]
    Date,
    /// A time of day, in no zone.
    #[display("a time of day as HH:MM:SS")]
    Time,
    /// An instant. Its normal form is in UTC.
    #[display("a date and time with `Z` or an offset (RFC 3339)")]
    DateTime,
    #[display("bytes in base64")]
    Base64,
}

impl Format {
    pub(super) const ALL: [Self; 8] = [
        Self::DnsName,
        Self::Email,
        Self::Ip,
        Self::Mailbox,
        Self::Date,
        Self::Time,
        Self::DateTime,
        Self::Base64,
    ];

    /// As `@format` and a manifest spell it.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The normal form, or `None` if the text is not of this format.
    pub fn normalise(self, text: &str) -> Option<String> {
        let text = text.trim();
        if self.max_length().is_some() && text.len() > MAX_INPUT_BYTES {
            return None;
        }
        let normal = match self {
            Self::DnsName => dns_name(text)?,
            Self::Email => email(text)?,
            Self::Ip => text.parse::<IpAddr>().ok()?.to_canonical().to_string(),
            Self::Mailbox => {
                let Mailbox { name, address } = Mailbox::parse(text)?;
                Mailbox { name, address: Self::Email.normalise(&address)? }.to_string()
            }
            Self::Date => calendar::date(text)?.to_string(),
            Self::Time => calendar::time(text)?.to_string(),
            Self::DateTime => calendar::date_time(text)?,
            Self::Base64 => base64(text)?,
        };
        self.max_length().is_none_or(|longest| normal.len() <= longest).then_some(normal)
    }

    /// Why a text that has no normal form has none, as a clause that follows it.
    pub(super) fn objection(self, text: &str) -> String {
        match self {
            Self::DateTime if calendar::lacks_offset(text.trim()) => {
                "which is another moment in each time zone: give the time, and end it with `Z` for \
                 UTC or with an offset such as `+02:00`"
                    .into()
            }
            _ => format!("which is not {self}"),
        }
    }

    /// The length of the longest normal form, if there is one.
    pub(super) fn max_length(self) -> Option<usize> {
        Some(match self {
            Self::DnsName => 253,
            Self::Email => 254,
            Self::Ip => 39,
            Self::Mailbox => 512,
            Self::Date => 10,
            Self::Time => 18,
            Self::DateTime => 30,
            Self::Base64 => return None,
        })
    }

    pub(super) fn examples(self) -> &'static [&'static str] {
        match self {
            Self::DnsName => &["www.example.com", "example.com", "a.test"],
            Self::Email => &["name@example.com", "a@b.test"],
            Self::Ip => &["192.0.2.1", "2001:db8::1"],
            Self::Mailbox => &["Name <name@example.com>", "a@b.test"],
            Self::Date => &["2030-01-31"],
            Self::Time => &["09:30:00"],
            Self::DateTime => &["2030-01-31T09:30:00Z"],
            Self::Base64 => &["ZXhhbXBsZQ==", "YQ=="],
        }
    }
}

/// Takes either alphabet, with or without padding, and lines as `base64` and PEM break them.
fn base64(text: &str) -> Option<String> {
    let standard = text.replace(['\r', '\n'], "").replace('-', "+").replace('_', "/");
    let bytes = STANDARD.decode(&standard).or_else(|_| STANDARD_NO_PAD.decode(&standard));
    Some(STANDARD.encode(bytes.ok()?))
}

fn dns_name(text: &str) -> Option<String> {
    // IDNA comes first, since it maps other scripts' full stops to the dot.
    let ascii = idna::domain_to_ascii_cow(text.as_bytes(), AsciiDenyList::EMPTY).ok()?;
    let name = ascii.strip_suffix('.').unwrap_or(&ascii);
    let mut labels = name.strip_prefix("*.").unwrap_or(name).split('.');
    // What ends in a number is an IP address in the wrong field.
    let ends_in_number = name.rsplit('.').next()?.bytes().all(|byte| byte.is_ascii_digit());
    (labels.all(is_label) && !ends_in_number).then(|| name.to_owned())
}

fn is_label(label: &str) -> bool {
    (1..=MAX_LABEL_LENGTH).contains(&label.len())
        && !label.starts_with('-')
        && !label.ends_with('-')
        && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

fn email(text: &str) -> Option<String> {
    let (mailbox, domain) = text.split_once('@')?;
    let domain = dns_name(domain).filter(|domain| !domain.contains(['*', '_']))?;
    // RFC 5322's atoms, less `%` and `!`, with which a relay can be told to pass mail on to
    // another domain than the one that policy saw.
    let is_atom = |atom: &str| {
        !atom.is_empty()
            && atom.chars().all(|c| c.is_ascii_alphanumeric() || "#$&'*+-/=?^_`{|}~".contains(c))
    };
    // Mail systems ignore the mailbox's case, so a rule about `ceo@` has to cover `CEO@`.
    (mailbox.len() <= MAX_MAILBOX_LENGTH && mailbox.split('.').all(is_atom))
        .then(|| format!("{}@{domain}", mailbox.to_ascii_lowercase()))
}
