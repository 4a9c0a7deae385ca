//! Builds requests, and turns replies into values or into failures that an agent can act on.

use serde::de::DeserializeOwned;

use crate::{
    Failure, Json, Reply, Request, Result, failure,
    host::{self, types::Method},
};

/// How much of a target's own explanation a failure repeats, in characters.
const MAX_EXPLANATION: usize = 300;

/// A path is its segments, not encoded: `&["v1", "charges", &id]`. A value stays one segment,
/// whatever it holds, unless its route has `**` there.
impl Request {
    pub fn get(path: &[&str]) -> Self {
        Self::new(Method::Get, path)
    }

    pub fn post(path: &[&str]) -> Self {
        Self::new(Method::Post, path)
    }

    pub fn put(path: &[&str]) -> Self {
        Self::new(Method::Put, path)
    }

    pub fn patch(path: &[&str]) -> Self {
        Self::new(Method::Patch, path)
    }

    pub fn delete(path: &[&str]) -> Self {
        Self::new(Method::Delete, path)
    }

    fn new(method: Method, path: &[&str]) -> Self {
        let path = path.iter().map(|segment| (*segment).to_owned()).collect();
        Self { method, path, query: Vec::new(), headers: Vec::new(), body: None }
    }

    pub fn query(mut self, name: &str, value: impl ToString) -> Self {
        self.query.push((name.to_owned(), value.to_string()));
        self
    }

    /// Sets a header from the host's allow-list, in place of an earlier one of that name.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
        self.headers.push((name.to_ascii_lowercase(), value.to_owned()));
        self
    }

    pub fn json(mut self, body: Json) -> Self {
        self.body = Some(body.to_string());
        self.header("content-type", "application/json")
    }

    pub fn form(mut self, fields: &[(&str, &str)]) -> Self {
        let mut form = form_urlencoded::Serializer::new(String::new());
        self.body = Some(form.extend_pairs(fields).finish());
        self.header("content-type", "application/x-www-form-urlencoded")
    }

    /// Sends a GET now, from `inspect` or `observe`. Any status is a reply.
    pub fn read(&self) -> Result<Reply> {
        host::http::read(self)
    }
}

/// Sends one of the manifest's documents now, from `inspect` or `observe`. `variables` is an object.
/// Any status is a reply, but a 2xx with GraphQL errors fails.
pub fn read_document(name: &str, path: &[&str], variables: &Json) -> Result<Reply> {
    let path: Vec<_> = path.iter().map(|segment| (*segment).to_owned()).collect();
    host::documents::read(name, &path, &variables.to_string())
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(other, _)| other.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    /// Fails unless the status is 2xx.
    pub fn check(&self) -> Result<()> {
        if (200..300).contains(&self.status) { Ok(()) } else { Err(self.failure()) }
    }

    /// The body of a 2xx reply.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        self.check()?;
        serde_json::from_slice(&self.body).map_err(|error| {
            failure!(
                "unexpected-reply",
                "The target's reply is not what its API documents: {error}"
            )
        })
    }

    /// Like [`json`](Self::json), but a 404 or 410 in JSON is `None`.
    ///
    /// Any other may be a proxy's, and fails. In `observe`, use `json` for what must exist.
    pub fn json_if_found<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.json_if_found_by(|_| true)
    }

    /// The same where `is_own` knows the service's "not found" from a gateway's, which is JSON too.
    pub fn json_if_found_by<T: DeserializeOwned>(
        &self,
        is_own: impl FnOnce(&Json) -> bool,
    ) -> Result<Option<T>> {
        if !matches!(self.status, 404 | 410) {
            return self.json().map(Some);
        }
        match serde_json::from_slice(&self.body) {
            Ok(body) if is_own(&body) => Ok(None),
            _ => Err(failure!(
                "unexpected-reply",
                "The reply (HTTP {}) is not the target's own \"not found\", and may be a proxy's; \
                 check the connection's URL",
                self.status
            )),
        }
    }

    fn failure(&self) -> Failure {
        let wait = self.header("retry-after");
        let explanation = self.explanation().map(|text| format!(": {text}")).unwrap_or_default();
        // Some services report a used-up quota as 403. GitHub's secondary limit may say so only in words.
        let throttled = wait.is_some()
            || self.header("x-ratelimit-remaining") == Some("0")
            || explanation.contains("rate limit");
        let status = if self.status == 403 && throttled { 429 } else { self.status };
        let (code, cause) = match status {
            300..=399 => ("target-redirected", "redirected the request, which is never followed"),
            401 => ("target-unauthorized", "did not accept the connection's credential"),
            403 => ("target-forbidden", "does not let the connection's credential do this"),
            404 | 410 => ("target-not-found", "has no such thing"),
            429 => ("target-throttled", "is limiting requests"),
            408 | 500.. => ("target-error", "could not handle the request"),
            _ => ("target-refused", "refused the request"),
        };
        let wait = match wait.map(str::parse::<u32>) {
            Some(Ok(seconds)) => format!("; it asks for a wait of {seconds} s"),
            _ => String::new(),
        };
        failure!(code, "The target {cause} (HTTP {}{wait}){explanation}", self.status)
    }

    /// The target's own words, from the places where JSON APIs put them.
    fn explanation(&self) -> Option<String> {
        let body: Json = serde_json::from_slice(&self.body).ok()?;
        let places = ["/error/message", "/error", "/message", "/errors/0/message", "/detail"];
        let text = places.iter().find_map(|place| body.pointer(place)?.as_str())?;
        Some(text.chars().take(MAX_EXPLANATION).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_becomes_a_failure_with_the_targets_own_words() {
        for (status, header, body, code, ending) in [
            (301, None, "", "target-redirected", "(HTTP 301)"),
            (401, None, "Unauthorized", "target-unauthorized", "(HTTP 401)"),
            (403, None, r#"{"errors":[{"message":"No"}]}"#, "target-forbidden", "403): No"),
            (403, Some(("x-ratelimit-remaining", "0")), "", "target-throttled", "403)"),
            (400, None, r#"{"error":{"message":"Too much"}}"#, "target-refused", ": Too much"),
            (422, None, r#"{"error":"Conflicts"}"#, "target-refused", ": Conflicts"),
            (429, Some(("retry-after", "7")), "", "target-throttled", "a wait of 7 s)"),
            (502, None, "<html>", "target-error", "(HTTP 502)"),
            (200, None, "<html>", "unexpected-reply", "line 1 column 1"),
        ] {
            let headers = header.iter().map(|&(a, b): &(&str, &str)| (a.into(), b.into()));
            let reply = Reply { status, headers: headers.collect(), body: body.into() };
            let failure = reply.json::<Json>().unwrap_err();
            assert_eq!(failure.code, code, "{status} {body}");
            assert!(failure.message.ends_with(ending), "{}", failure.message);
        }
    }

    #[test]
    fn only_the_services_own_words_say_that_a_thing_is_not_there() {
        for (body, in_json, its_own) in [
            ("<h1>Not Found</h1>", false, false),
            ("", false, false),
            (r#"{"message":"no Route matched"}"#, true, false),
            (r#"{"error":"Not Found"}"#, true, true),
        ] {
            let reply = Reply { status: 404, headers: Vec::new(), body: body.into() };
            assert_eq!(reply.json_if_found::<Json>() == Ok(None), in_json, "{body}");
            let found = reply.json_if_found_by::<Json>(|body| body["error"].is_string());
            assert_eq!(found == Ok(None), its_own, "{body}");
        }
    }

    #[test]
    fn a_form_value_cannot_add_a_field() {
        let request = Request::post(&["x"]).form(&[("a[b]", "1&c=2")]);
        assert_eq!(request.body.as_deref(), Some("a%5Bb%5D=1%26c%3D2"));
    }
}
