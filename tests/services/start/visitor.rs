//! A person's browser, as far as oidc-provider's pages need one.

use std::collections::BTreeMap;

use reqwest::Method;
use url::Url;

use crate::harness::{Api, Reply};

pub(crate) struct Visitor {
    login: String,
    cookies: BTreeMap<String, String>,
}

impl Visitor {
    pub(crate) fn new(login: &str) -> Self {
        Self { login: login.into(), cookies: BTreeMap::new() }
    }

    pub(crate) fn browse(&mut self, url: &str) -> String {
        self.submit(url, &[])
    }

    /// Goes wherever that leads, and agrees to what the provider asks. Gives the last page, or the
    /// last address if it has no port, since nothing listens there.
    pub(crate) fn submit(&mut self, url: &str, form: &[(&str, &str)]) -> String {
        if Url::parse(url).unwrap().port().is_none() {
            return url.into();
        }
        let site = Api::new(url, None);
        let request = match form {
            [] => site.request(Method::GET, ""),
            form => site.request(Method::POST, "").form(form),
        };
        let reply = Reply::to(
            request.header("cookie", Vec::from_iter(self.cookies.values().cloned()).join("; ")),
        );
        for line in reply.headers.get_all("set-cookie") {
            let pair = line.to_str().unwrap().split(';').next().unwrap();
            self.cookies.insert(pair.split('=').next().unwrap().into(), pair.into());
        }
        if let Some(next) = reply.headers.get("location").or(reply.headers.get("refresh")) {
            let next = next.to_str().unwrap().trim_start_matches("0; url=");
            return self.browse(Url::parse(url).unwrap().join(next).unwrap().as_str());
        }
        let Some((_, rest)) = reply.text.split_once("name=\"prompt\" value=\"") else {
            return reply.text;
        };
        let (prompt, login) = (rest.split('"').next().unwrap(), self.login.clone());
        self.submit(url, &[("prompt", prompt), ("login", &login), ("password", "any")])
    }
}
