//! Tells from a field's name, format and description that it holds something general or secret.

use serde::Serialize;

use crate::{
    description::{Kind, Node},
    names::{among, letters, singular, words},
};

/// Why an agent may not be given a field as it stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum Danger {
    Url,
    Host,
    Command,
    Query,
    Secret,
    FreeForm,
}

impl Danger {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Url => "it holds a URL",
            Self::Host => "it holds a host",
            Self::Command => "it holds a command or a program",
            Self::Query => "it holds a query",
            Self::Secret => "it holds a secret",
            Self::FreeForm => "the description does not say what it may hold",
        }
    }
}

const URLS: &str = "url uri href link endpoint webhook callback website homepage blog redirect \
    origin addr upstream dsn proxy";
const HOSTS: &str = "host hostname domain fqdn server nameserver ip ipv4 ipv6 cidr cname sockaddr";
const COMMANDS: &str = "command cmd script exec arg argv shell entrypoint image cmdline program";
const QUERIES: &str =
    "query q sql jql cql graphql promql expression expr filter selector statement";
const SECRETS: &str = "password passwd passphrase pwd secret token credential authorization jwt psk \
    cvc cvv otp apikey cookie";
/// Before `key`, these make it a secret.
const SECRET_KEYS: &str =
    "api private secret access signing encryption license client auth shared stream";
/// After a word such as `url`, these say only how it is written.
const SPELLINGS: &str =
    "template pattern string text value override prefix base64 list conf header range";
/// Maps that hold whatever the target can be set up with.
const CONFIGS: &str = "config configuration setting option env environment header parameter param";

const OPENING_WORDS: usize = 6;
const AFTER_SUBJECT: &str = "of for to in that which with from used";

/// `within` names what the field stands in: its parents, and the resource.
pub(crate) fn of(name: &str, node: &Node, within: &[&str]) -> Option<Danger> {
    let is_text = matches!(node.kind, Kind::Text | Kind::Any);
    if !is_text || !node.choices.is_empty() {
        return None;
    }
    let by_format = node.formats.iter().find_map(|format| match *format {
        "uri" | "url" | "uri-reference" | "uri-template" | "iri" => Some(Danger::Url),
        "hostname" | "idn-hostname" | "ipv4" | "ipv6" => Some(Danger::Host),
        "password" => Some(Danger::Secret),
        _ => None,
    });
    if by_format.is_none() && ["date", "date-time", "uuid"].iter().any(|it| node.has_format(it)) {
        return None;
    }
    let example = node.example.and_then(|example| example.as_str()).unwrap_or_default();
    let is_url = example.starts_with("http://") || example.starts_with("https://");
    (by_name(name).or(by_format).or(is_url.then_some(Danger::Url)))
        .or_else(|| by_description(node.description))
        .or_else(|| by_place(name, within))
}

pub(crate) fn of_map(name: &str, within: &[&str]) -> Option<Danger> {
    let is_config = words(name).last().is_some_and(|word| among(singular(word), CONFIGS));
    // A map that is called a selector or a filter holds labels, and no query text.
    let named = by_name(name).filter(|danger| *danger != Danger::Query);
    named.or(by_place(name, within)).or(is_config.then_some(Danger::FreeForm))
}

pub(crate) fn by_name(name: &str) -> Option<Danger> {
    let all = words(name);
    let mut rest = all.iter().rev().map(|word| singular(word));
    let last = rest.by_ref().find(|word| !among(word, SPELLINGS))?;
    let before = rest.next().unwrap_or_default();
    Some(match last {
        // A cursor only says where a list goes on.
        "token" if among(before, "page next continuation sync idempotency") => return None,
        "key" if among(before, SECRET_KEYS) => Danger::Secret,
        "name" if among(before, "host domain server dns") => Danger::Host,
        "address" if among(before, "ip ipv4 ipv6 host server remote") => Danger::Host,
        _ if among(last, SECRETS) => Danger::Secret,
        _ if among(last, URLS) => Danger::Url,
        _ if among(last, HOSTS) => Danger::Host,
        _ if among(last, COMMANDS) => Danger::Command,
        _ if among(last, QUERIES) => Danger::Query,
        _ if letters(name).ends_with("url") => Danger::Url,
        _ => return None,
    })
}

/// Only the first words say what the field is. Later ones may say anything about it.
fn by_description(description: &str) -> Option<Danger> {
    let sentence = description.split(['.', ',', ':', '(']).next().unwrap_or_default();
    let opening = sentence.split_whitespace().take(OPENING_WORDS + 1).map(letters);
    let subject = Vec::from_iter(opening.take_while(|word| !among(word, AFTER_SUBJECT)));
    let named = subject.iter().take(OPENING_WORDS).find_map(|word| match singular(word) {
        "url" | "uri" => Some(Danger::Url),
        "hostname" | "fqdn" | "ip" | "cidr" => Some(Danger::Host),
        "sql" => Some(Danger::Query),
        "shell" => Some(Danger::Command),
        "password" | "passphrase" => Some(Danger::Secret),
        _ => None,
    });
    // A short subject, such as "The private key", is as good as a name.
    let whole = || by_name(&subject.join(" ")).filter(|_| subject.len() <= 3);
    named.or_else(|| whole().filter(|danger| matches!(danger, Danger::Secret | Danger::Command)))
}

/// The `value` of a secret is one, and the `content` of a hook or a script is a program.
fn by_place(name: &str, within: &[&str]) -> Option<Danger> {
    let last = words(name).pop()?;
    if !among(&last, "data value content body text source code key") {
        return None;
    }
    within.iter().find_map(|parent| match by_name(parent) {
        Some(Danger::Secret) => Some(Danger::Secret),
        _ if among(singular(&letters(parent)), "hook script command exec") => Some(Danger::Command),
        _ => None,
    })
}

/// Whether the approver should be shown the field prominently.
pub(crate) fn is_risky(name: &str) -> bool {
    let risky = "admin force permission role privileged amount visibility private public scope";
    words(name).iter().any(|word| among(singular(word), risky))
}
