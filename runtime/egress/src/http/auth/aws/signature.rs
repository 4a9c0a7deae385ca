//! Signs a request by AWS Signature Version 4.
//!
//! Invariant: the signature covers the method, URL, headers and body of the request as it stands, so
//! nothing may be changed afterwards.
//!
//! The `aws-sigv4` crate is not used: it brings eleven packages into the code that sees secrets.

use std::{collections::BTreeMap, time::SystemTime};

use hmac::{Hmac, KeyInit, Mac};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use reqwest::{
    Request,
    header::{AUTHORIZATION, HeaderValue},
};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use url::{Position, Url};

use super::Keys;

pub(super) const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const DATE: &str = "x-amz-date";
const BODY_HASH: &str = "x-amz-content-sha256";
const SESSION_TOKEN: &str = "x-amz-security-token";
/// The headers that signing sets, beside `Authorization`.
pub(crate) const HEADERS: [&str; 3] = [DATE, BODY_HASH, SESSION_TOKEN];

const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');
/// The services whose paths are objects' keys.
const LIKE_S3: [&str; 4] = ["s3", "s3-object-lambda", "s3-outposts", "s3express"];

pub(crate) struct Signer {
    pub(crate) keys: Keys,
    pub(crate) region: String,
    pub(crate) service: String,
}

impl Signer {
    /// Adds the headers, and gives the signature. `None` where the request cannot be signed.
    pub(crate) fn sign(&self, request: &mut Request, now: SystemTime) -> Option<SecretString> {
        let time = jiff::Timestamp::try_from(now).ok()?.strftime("%Y%m%dT%H%M%SZ").to_string();
        let body_hash = hash(request.body().map_or(Some(&[][..]), |body| body.as_bytes())?);
        let headers = request.headers_mut();
        headers.insert(DATE, time.parse().ok()?);
        // S3 and a few others demand it, and the rest take it like any signed header.
        headers.insert(BODY_HASH, body_hash.parse().ok()?);
        if let Some(token) = &self.keys.session_token {
            headers.insert(SESSION_TOKEN, sensitive(token.expose_secret())?);
        }
        let (covered, signature) = self.signature(request, &time, &body_hash)?;
        let login = format!("{ALGORITHM} {covered}, Signature={signature}");
        request.headers_mut().insert(AUTHORIZATION, sensitive(&login)?);
        Some(signature.into())
    }

    /// What `Authorization` says of the key and the signed headers, and the signature.
    fn signature(&self, request: &Request, time: &str, body: &str) -> Option<(String, String)> {
        let (method, url, headers) = (request.method(), request.url(), canonical_headers(request));
        let names = Vec::from_iter(headers.keys().copied()).join(";");
        let lines: String = headers.iter().map(|(name, text)| format!("{name}:{text}\n")).collect();
        let (path, query) = (canonical_path(url, &self.service), canonical_query(url));
        let canonical = format!("{method}\n{path}\n{query}\n{lines}\n{names}\n{body}");

        let parts = [time.get(..8)?, &self.region, &self.service, "aws4_request"];
        let scope = parts.join("/");
        let to_sign = format!("{ALGORITHM}\n{time}\n{scope}\n{}", hash(canonical.as_bytes()));
        let secret = format!("AWS4{}", self.keys.secret.expose_secret()).into_bytes();
        let signature = parts.into_iter().chain([&*to_sign]).try_fold(secret, |key, text| {
            let mac = Hmac::<Sha256>::new_from_slice(&key).ok()?;
            Some(mac.chain_update(text).finalize().into_bytes().to_vec())
        })?;
        let id = self.keys.id.expose_secret();
        Some((format!("Credential={id}/{scope}, SignedHeaders={names}"), hex::encode(signature)))
    }
}

fn canonical_path(url: &Url, service: &str) -> String {
    let path: Vec<u8> = if LIKE_S3.contains(&service) {
        // S3 encodes the key once. A route leaves `:` and `@` as they are, so the URL will not do.
        percent_decode_str(url.path()).collect()
    } else {
        // The others encode what arrives a second time, without its empty segments.
        let mut path = url.path().as_bytes().to_vec();
        path.dedup_by(|one, other| (*one, *other) == (b'/', b'/'));
        path
    };
    percent_encode(&path, IN_PATH).to_string()
}

fn canonical_query(url: &Url) -> String {
    let encode = |text: &str| percent_encode(text.as_bytes(), IN_QUERY).to_string();
    let mut pairs: Vec<_> =
        url.query_pairs().map(|(name, value)| (encode(&name), encode(&value))).collect();
    pairs.sort();
    Vec::from_iter(pairs.iter().map(|(name, value)| format!("{name}={value}"))).join("&")
}

fn canonical_headers(request: &Request) -> BTreeMap<&str, String> {
    let trimmed = |value: &HeaderValue| {
        Vec::from_iter(String::from_utf8_lossy(value.as_bytes()).split_ascii_whitespace()).join(" ")
    };
    let headers = request.headers();
    let values = |name| Vec::from_iter(headers.get_all(name).iter().map(trimmed)).join(",");
    // The client adds this one as it sends, with the port unless that is the scheme's own.
    let host = ("host", request.url()[Position::BeforeHost..Position::AfterPort].to_owned());
    headers.keys().map(|name| (name.as_str(), values(name))).chain([host]).collect()
}

fn hash(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// The expected signatures are those of AWS's own test suite for signers.
#[cfg(test)]
mod tests {
    use std::time::Duration;

    use reqwest::Method;

    use super::*;

    const TIME: &str = "20150830T123600Z";

    fn signer() -> Signer {
        let keys = Keys::new("AKIDEXAMPLE", "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY", None);
        Signer { keys: keys.unwrap(), region: "us-east-1".into(), service: "service".into() }
    }

    fn url(target: &str) -> Url {
        format!("https://example.amazonaws.com:443{target}").parse().unwrap()
    }

    fn request(method: Method, target: &str, headers: &[(&'static str, &str)]) -> Request {
        let mut request = Request::new(method, url(target));
        for (name, value) in headers {
            request.headers_mut().append(*name, value.parse().unwrap());
        }
        request
    }

    #[test]
    fn a_body_is_signed_as_aws_signs_it() {
        let form = ("content-type", "application/x-www-form-urlencoded");
        let mut post = request(Method::POST, "/", &[form, ("content-length", "13"), (DATE, "1")]);
        *post.body_mut() = Some("Param1=value1".into());
        signer().sign(&mut post, SystemTime::UNIX_EPOCH + Duration::from_secs(1_440_938_160));
        assert_eq!(
            post.headers()[AUTHORIZATION],
            "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/us-east-1/service/aws4_request, \
             SignedHeaders=content-length;content-type;host;x-amz-content-sha256;x-amz-date, \
             Signature=d3875051da38690788ef43de4db0d8f280229d82040bfac253562e56c3f20e0b"
        );
    }

    #[test]
    fn queries_paths_and_headers_are_signed_as_aws_signs_them() {
        let spaces = [(DATE, TIME), ("my-header1", " value1"), ("my-header2", " \"a   b   c\"")];
        for (target, headers, expected) in [
            (
                "/?Param-3=Value3&Param=Value2&%E1%88%B4=Value1",
                &[(DATE, TIME)][..],
                "371d3713e185cc334048618a97f809c9ffe339c62934c032af5a0e595648fcac",
            ),
            (
                "//example//",
                &[(DATE, TIME)],
                "9a624bd73a37c9a373b5312afbebe7a714a789de108f0bdfe846570885f57e84",
            ),
            ("/", &spaces, "acc3ed3afb60bb290fc8d2dd0098b9911fcaa05412b367055dee359757a9c736"),
        ] {
            let get = request(Method::GET, target, headers);
            assert_eq!(signer().signature(&get, TIME, &hash(b"")).unwrap().1, expected, "{target}");
        }
    }

    #[test]
    fn a_path_is_encoded_once_for_s3_and_twice_for_the_others() {
        let url = url("/a%20b//c:d@%C3%A9");
        assert_eq!(canonical_path(&url, "s3"), "/a%20b//c%3Ad%40%C3%A9");
        assert_eq!(canonical_path(&url, "lambda"), "/a%2520b/c%3Ad%40%25C3%25A9");
    }
}
