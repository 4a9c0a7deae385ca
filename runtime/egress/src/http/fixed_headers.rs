//! The headers that an operator has every request of a connection carry.

use reqwest::header::{HeaderMap, HeaderValue};

use super::{auth::AWS_HEADERS, header_name};
use crate::config::{AuthConfig, ConnectionConfig, EgressError, Table};

/// A secret here would stand in the config, and no reply would be searched for it (P1).
const FOR_SECRETS: [&str; 5] =
    ["authorization", "proxy-authorization", "cookie", "x-api-key", "api-key"];

/// With these, what the target does would not be what routes and people saw (P2), or a reply could
/// come in a form in which an echoed secret is not found (P1).
const FOR_THE_HOST: [&str; 16] = [
    "host",
    "connection",
    "upgrade",
    "expect",
    "te",
    "content-length",
    "content-encoding",
    "transfer-encoding",
    "accept-encoding",
    "range",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
    "x-forwarded-host",
];

pub(super) fn of(config: &ConnectionConfig, table: &Table) -> Result<HeaderMap, EgressError> {
    let logins = config.logins().flat_map(|auth| match auth {
        AuthConfig::Header { name, .. } => vec![name.as_str()],
        AuthConfig::Aws(_) => AWS_HEADERS.into(),
        _ => Vec::new(),
    });
    let logins: Vec<_> = logins.collect();
    let mut headers = HeaderMap::new();
    for (written, value) in &config.headers {
        let key = table.within("headers").within(written);
        let name = header_name(written, &key)?;
        let is_it = |other: &str| other.eq_ignore_ascii_case(written);
        if FOR_SECRETS.contains(&name.as_str()) || logins.iter().copied().any(is_it) {
            return Err(key
                .whole("this header carries a login; set it with `auth`, from a credential file"));
        }
        if FOR_THE_HOST.contains(&name.as_str())
            || config.idempotency_header.as_deref().is_some_and(is_it)
        {
            return Err(key.whole(
                "this header would change what a request does or how it is sent; remove it",
            ));
        }
        let value = HeaderValue::from_str(value.trim())
            .map_err(|_| key.whole("a header's value must be one line of printable text"))?;
        if headers.insert(name, value).is_some() {
            return Err(key.whole("this header stands twice, in two spellings; remove one"));
        }
    }
    Ok(headers)
}
