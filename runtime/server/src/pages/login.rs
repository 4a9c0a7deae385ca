//! Logging in with a key, a link or a provider, and logging out.

use std::{sync::Arc, time::Duration};

use askama::Template;
use axum::{
    Extension,
    extract::State,
    http::{HeaderMap, StatusCode, Uri, header::REFRESH},
    response::{IntoResponse, Redirect, Response},
};
use writgate_core::{code::Code, digest::Digest, text::excerpt};
use writgate_gate::{Cause, Gate, Refusal, Session};

use super::{
    cookies::CookieJar,
    error::{Page, PageError},
    flash::Flash,
    frame::{Frame, redirect, render, with_query},
    input::Input,
    oidc::{Attempt, Provider, SignedOn},
    visitor::{PostedForm, SESSION_COOKIE, Visitor},
};

const ATTEMPT: &str = "sign-on 1";
const ATTEMPT_LIFE: Duration = Duration::from_secs(15 * 60);
/// The longest `next` path. It must fit into the cookie of a sign-on attempt.
const MAX_NEXT_BYTES: usize = 1024;

#[derive(Template)]
#[template(path = "login.html")]
struct LoginPage {
    frame: Frame,
    next: String,
    sign_on: Option<String>,
    other_account: Option<String>,
    error: Option<String>,
}

impl LoginPage {
    fn new(gate: &Gate, next: &str) -> Self {
        let setup = gate.setup();
        // Link to `public_url`, since the provider redirects there and the cookie must be on that
        // host.
        let public_url = setup.public_url.as_ref().filter(|_| setup.login.oidc.is_some());
        let sign_on =
            public_url.map(|url| with_query(&format!("{url}/login/oidc"), &[("next", next)]));
        Self {
            frame: Frame::anonymous(gate),
            next: next.into(),
            sign_on,
            other_account: None,
            error: None,
        }
    }
}

pub(super) fn page(gate: &Gate, next: &str, flash: Flash) -> Page {
    render(&LoginPage {
        frame: Frame::anonymous(gate).with_flash(gate, flash),
        ..LoginPage::new(gate, next)
    })
}

fn refuse(gate: &Gate, next: &str, error: String) -> Page {
    let page = LoginPage { error: Some(error), ..LoginPage::new(gate, next) };
    Ok((StatusCode::FORBIDDEN, render(&page)?).into_response())
}

/// Where to go after logging in. It is never another site.
fn next_of(input: &Input) -> &str {
    let next = input.text("next");
    let is_own = next.starts_with('/')
        && !next.starts_with("//")
        && next.len() <= MAX_NEXT_BYTES
        && next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_own { next } else { "/" }
}

fn start_session(gate: &Gate, headers: &HeaderMap, session: &Session, next: &str) -> Response {
    let mut response = redirect(gate, next);
    CookieJar::new(gate, headers).set(&mut response, SESSION_COOKIE, &session.token, session.life);
    response
}

pub(super) async fn form(
    State(gate): State<Arc<Gate>>,
    visitor: Result<Visitor, PageError>,
    Extension(flash): Extension<Flash>,
    uri: Uri,
) -> Page {
    let query = Input::of_query(&uri);
    match visitor {
        Ok(_) if query.given("again").is_some() => sign_on_again(&gate, next_of(&query)),
        Ok(_) => Ok(redirect(&gate, next_of(&query))),
        Err(_) => page(&gate, next_of(&query), flash),
    }
}

/// A page that moves on by itself. A redirect would not do: after a form, the content security
/// policy stops one that leads to another site.
fn sign_on_again(gate: &Gate, next: &str) -> Page {
    let page = LoginPage::new(gate, next);
    let onwards = page.sign_on.as_ref().map(|url| [(REFRESH, format!("0; url={url}"))]);
    Ok((onwards, render(&page)?).into_response())
}

pub(super) async fn with_key(
    State(gate): State<Arc<Gate>>,
    headers: HeaderMap,
    form: Input,
) -> Page {
    let (key, next) = (form.text("key"), next_of(&form));
    let error = match gate.log_in_with_key(key).await {
        Ok(session) => return Ok(start_session(&gate, &headers, &session, next)),
        Err(refusal) if refusal.cause != Cause::Unauthenticated => return Err(refusal.into()),
        Err(_) if key.starts_with("wga_") => "That is an agent's key. A person's starts with wgp_.",
        Err(_) => "That key is unknown, or no longer valid.",
    };
    refuse(&gate, next, error.into())
}

pub(super) async fn with_link(
    State(gate): State<Arc<Gate>>,
    visitor: Result<Visitor, PageError>,
    headers: HeaderMap,
    uri: Uri,
) -> Page {
    let query = Input::of_query(&uri);
    match gate.log_in_with_ticket(query.text("ticket")).await {
        Ok(session) => Ok(start_session(&gate, &headers, &session, next_of(&query))),
        // A person who is logged in already may open the same link again.
        Err(_) if visitor.is_ok() => Ok(redirect(&gate, next_of(&query))),
        Err(refusal) => refuse(&gate, next_of(&query), refusal.message),
    }
}

/// The cookie's name differs for each attempt, so that logins in two tabs do not overwrite each
/// other.
fn attempt_cookie(state: &str) -> String {
    format!("writgate_login_{}", Digest::of(state).short())
}

pub(super) async fn to_provider(
    State(gate): State<Arc<Gate>>,
    headers: HeaderMap,
    uri: Uri,
) -> Page {
    let (setup, query) = (gate.setup(), Input::of_query(&uri));
    let next = next_of(&query);
    let (url, attempt) = match Provider::discover(&setup)
        .await
        .and_then(|it| it.begin(next, query.given("account").is_some()))
    {
        Ok(begun) => begun,
        Err(refusal) => return refuse(&gate, next, refusal.message),
    };
    let sealed = setup.login.seal(ATTEMPT, &attempt, gate.now() + ATTEMPT_LIFE);
    let (name, sealed) = (attempt_cookie(&attempt.state), sealed.map_err(Refusal::from)?);
    let mut response = Redirect::to(url.as_str()).into_response();
    CookieJar::new(&gate, &headers).set(&mut response, &name, &sealed, ATTEMPT_LIFE);
    Ok(response)
}

pub(super) async fn from_provider(
    State(gate): State<Arc<Gate>>,
    headers: HeaderMap,
    uri: Uri,
) -> Page {
    let (setup, query, jar) =
        (gate.setup(), Input::of_query(&uri), CookieJar::new(&gate, &headers));
    let state = query.text("state");
    let cookie = attempt_cookie(state);
    let attempt =
        jar.get(&cookie).and_then(|sealed| setup.login.open(ATTEMPT, &sealed, gate.now()));
    let Some(attempt) = attempt.filter(|attempt: &Attempt| attempt.state == state) else {
        let error = "This login took too long, or began in another browser. Try again.";
        return refuse(&gate, "/", error.into());
    };
    let logged_in = async {
        let Some(code) = query.given("code") else {
            let why = query.given("error_description").or(query.given("error")).unwrap_or_default();
            let message = format!("The login provider refused: {}", excerpt(&why, 300));
            return Err(Refusal::new(Cause::Forbidden, Code::SignOnRefused, message));
        };
        let SignedOn { account, caveat } =
            Provider::discover(&setup).await?.finish(code, &attempt).await?;
        match (gate.log_in_with_account(account).await, caveat) {
            (Err(refusal), Some(caveat)) if refusal.cause == Cause::Forbidden => {
                Err(Refusal { message: format!("{} {caveat}", refusal.message), ..refusal })
            }
            (session, caveat) => Ok((session?, caveat)),
        }
    };
    let mut response = match logged_in.await {
        Ok((session, caveat)) => {
            // Its cookie is replaced, so a logout could no longer end it.
            if let Some(earlier) = jar.get(SESSION_COOKIE) {
                gate.log_out(&earlier).await?;
            }
            let mut response = start_session(&gate, &headers, &session, &attempt.next);
            if let Some(caveat) = caveat {
                let earlier = Flash::read(&gate, &jar);
                response
                    .extensions_mut()
                    .insert(Flash::warning(&attempt.next, caveat).merged_with(earlier));
            }
            response
        }
        Err(refusal) => {
            let page = LoginPage::new(&gate, &attempt.next);
            // The provider would otherwise send the same account again, without asking.
            let other_account = page.sign_on.as_ref().map(|url| format!("{url}&account=other"));
            let page = LoginPage { error: Some(refusal.message), other_account, ..page };
            (StatusCode::FORBIDDEN, render(&page)?).into_response()
        }
    };
    jar.set(&mut response, &cookie, "", Duration::ZERO);
    Ok(response)
}

pub(super) async fn log_out(headers: HeaderMap, PostedForm(visitor, _): PostedForm) -> Page {
    let Visitor { gate, session, .. } = visitor;
    gate.log_out(&session.unwrap_or_default()).await?;
    let mut response = redirect(&gate, "/login");
    CookieJar::new(&gate, &headers).set(&mut response, SESSION_COOKIE, "", Duration::ZERO);
    Ok(response)
}
