//! What the DNS handlers share: one normal form for a record's value, and the check of its name.

mod txt;

use std::net::{Ipv4Addr, Ipv6Addr};

use writgate_sdk::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    A,
    Aaaa,
    Cname,
    Txt,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::A => "A",
            Self::Aaaa => "AAAA",
            Self::Cname => "CNAME",
            Self::Txt => "TXT",
        }
    }

    /// The normal form of a value that an agent proposed.
    pub fn normalise(self, value: &str) -> Result<String> {
        let (normal, wanted) = match self {
            Self::A => (address::<Ipv4Addr>(value), "an IPv4 address, such as 192.0.2.1"),
            Self::Aaaa => (address::<Ipv6Addr>(value), "an IPv6 address, such as 2001:db8::1"),
            Self::Cname => (host(value), "a host name in ASCII, such as web.example.com"),
            // Such quotes may be zone-file syntax or part of the text, and a wrong guess would
            // publish a broken record.
            Self::Txt => (
                Some(value.to_owned()).filter(|_| !txt::is_quoted(value.trim())),
                "the text itself, without quotes around it",
            ),
        };
        let kind = self.as_str();
        normal.ok_or_else(|| failure!("invalid-value", "For type {kind}, `value` must be {wanted}"))
    }

    /// A normal value as a zone file writes it.
    pub fn to_content(self, value: &str) -> String {
        match self {
            Self::A | Self::Aaaa => value.to_owned(),
            Self::Cname => format!("{value}."),
            Self::Txt => txt::quote(value),
        }
    }

    /// The normal form of what a server holds. What has none is kept as it is.
    pub fn to_value(self, content: &str) -> String {
        let normal = match self {
            Self::Txt => txt::unquote(content),
            _ => self.normalise(content).ok(),
        };
        normal.unwrap_or_else(|| content.to_owned())
    }
}

fn address<T: std::str::FromStr + ToString>(value: &str) -> Option<String> {
    value.trim().parse::<T>().ok().map(|address| address.to_string())
}

fn host(value: &str) -> Option<String> {
    let value = value.trim();
    let name = value.strip_suffix('.').unwrap_or(value).to_ascii_lowercase();
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let is_address = name.parse::<Ipv4Addr>().is_ok();
    (name.len() <= 253 && name.split('.').all(is_label) && !is_address).then_some(name)
}

/// Fails unless `zone` is the closest of the operator's zones around `name`.
///
/// A record filed under a parent zone is never served, and would pass the rules about its own zone.
pub fn check_zone(name: &str, zone: &str) -> Result<()> {
    if !is_within(name, zone) {
        fail!(
            "name-outside-zone",
            "{name} is not in the zone {zone}; give the full name, such as www.{zone}"
        );
    }
    let zones: Vec<String> = setting("zones")?;
    match zones.iter().filter(|other| is_within(name, other)).max_by_key(|other| other.len()) {
        Some(closest) if closest != zone => {
            fail!("name-outside-zone", "{name} belongs to the zone {closest}, not to {zone}")
        }
        _ => Ok(()),
    }
}

fn is_within(name: &str, zone: &str) -> bool {
    name.strip_suffix(zone).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// Says what the write does, and above all what it removes.
pub fn summary(name: &str, kind: Kind, value: &str, ttl: &str, present: &[String]) -> String {
    let short = |value: &str| {
        let start: String = value.chars().take(80).collect();
        let start = if start.len() < value.len() { start + "…" } else { start };
        if kind == Kind::Txt { format!("\"{start}\"") } else { start }
    };
    let record = format!("{} record of {name}", kind.as_str());
    let new = format!("{} (TTL {ttl})", short(value));
    match present {
        [] => format!("Create the {record} with {new}"),
        [old] if old == value => format!("Keep the {record} at {new}"),
        [old] => format!("Change the {record} from {} to {new}", short(old)),
        all => format!("Replace all {} values of the {record} with {new}", all.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_has_one_normal_form_or_is_refused() {
        for (kind, value, normal) in [
            (Kind::A, " 192.0.2.1\n", Some("192.0.2.1")),
            (Kind::A, "192.0.2.010", None),
            (Kind::A, "2001:db8::1", None),
            (Kind::Aaaa, "2001:DB8:0:0:0:0:0:1", Some("2001:db8::1")),
            (Kind::Aaaa, "192.0.2.1", None),
            (Kind::Cname, "Web.Example.NET.", Some("web.example.net")),
            (Kind::Cname, "https://example.net", None),
            (Kind::Cname, "a..example.net", None),
            (Kind::Cname, "192.0.2.1", None),
            (Kind::Txt, " say \"hi\"", Some(" say \"hi\"")),
            (Kind::Txt, "\"v=spf1 -all\"", None),
        ] {
            assert_eq!(kind.normalise(value).ok().as_deref(), normal, "{value}");
        }
    }

    #[test]
    fn a_zone_ends_at_a_label() {
        for (name, within) in
            [("example.com", true), ("a.b.example.com", true), ("badexample.com", false)]
        {
            assert_eq!(is_within(name, "example.com"), within, "{name}");
        }
    }
}
