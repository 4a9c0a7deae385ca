//! Makes a request of what was planned, and logs it in.

use std::sync::Arc;

use reqwest::{
    Request,
    header::{self, HeaderName, HeaderValue},
};
use writgate_core::{
    code::Code,
    plan::{HttpRequest, Method},
    value::Failure,
};

use super::{
    Account, Http, Socket,
    auth::{Auth, Login},
};
use crate::{Lane, scrub::Scrubber};

/// A request with its credential, and the secrets that its reply may not hold.
pub(super) struct Prepared {
    pub(super) client: Arc<reqwest::Client>,
    pub(super) request: Request,
    pub(super) secrets: Secrets,
}

pub(super) struct Secrets {
    pub(super) login: Arc<Login>,
    scrubbers: Vec<Arc<Scrubber>>,
}

impl Secrets {
    pub(super) fn are_in(&self, bytes: &[u8]) -> bool {
        self.scrubbers.iter().any(|each| each.finds_secret(bytes))
    }
}

impl Http {
    pub(super) async fn prepare(
        &self,
        lane: Lane,
        account: &Account,
        socket: Socket,
        target: &str,
        planned: &HttpRequest,
        write_id: Option<&str>,
    ) -> Result<Prepared, Failure> {
        let base = self.read_url.as_ref().filter(|_| lane == Lane::Read).unwrap_or(&self.url);
        let method = match planned.method {
            Method::Get => reqwest::Method::GET,
            Method::Head => reqwest::Method::HEAD,
            Method::Post => reqwest::Method::POST,
            Method::Put => reqwest::Method::PUT,
            Method::Patch => reqwest::Method::PATCH,
            Method::Delete => reqwest::Method::DELETE,
        };
        let mut request = Request::new(method, base.join(target)?);
        for (name, value) in &planned.headers {
            let name = HeaderName::try_from(name).map_err(bad_header)?;
            request.headers_mut().append(name, HeaderValue::from_str(value).map_err(bad_header)?);
        }
        for (name, value) in &self.fixed_headers {
            request.headers_mut().entry(name).or_insert_with(|| value.clone());
        }
        if let Some((name, id)) = self.idempotency_header.as_ref().zip(write_id) {
            request.headers_mut().insert(name, HeaderValue::from_str(id).map_err(bad_header)?);
        }
        let body = planned.body.as_ref().map(|body| body.bytes().into_owned());
        let body = body.filter(|body| !body.is_empty());
        if body.is_none() && matches!(planned.method, Method::Post | Method::Put | Method::Patch) {
            // Without it some servers answer 411.
            request.headers_mut().insert(header::CONTENT_LENGTH, 0.into());
        }
        *request.body_mut() = body.map(Into::into);

        let (client, proxy_scrubber) = self.clients.current(socket)?;
        let login = self.auth_of(lane).login(&client, account, self.clients.timeouts.whole).await?;
        let signature_scrubber = login.add_to(&mut request)?;
        // A target that keeps a log of requests can show another lane's or person's secret.
        let mut scrubbers = self.auth.scrubbers();
        scrubbers.extend(self.read_auth.iter().flat_map(Auth::scrubbers));
        scrubbers.retain(|each| !Arc::ptr_eq(each, &login.scrubber));
        scrubbers.push(login.scrubber.clone());
        scrubbers.extend(signature_scrubber.into_iter().chain(proxy_scrubber));
        Ok(Prepared { client, request, secrets: Secrets { login, scrubbers } })
    }
}

fn bad_header(_: impl std::error::Error) -> Failure {
    Failure::new(
        Code::HeaderNotAllowed,
        "a header of the request has a character that HTTP does not allow",
    )
}
