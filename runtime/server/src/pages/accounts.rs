//! The page on which a person links their own accounts, and unlinks them.

use std::time::Duration;

use askama::Template;
use axum::{
    extract::Path,
    http::{HeaderMap, Uri, header::REFRESH},
    response::IntoResponse,
};
use serde::{Deserialize, Serialize};
use writgate_core::{digest::Digest, link::Authorization, names::ConnectionName, text::excerpt};
use writgate_gate::{LinkState, LinkedAccount, Refusal};

use super::{
    cookies::CookieJar,
    error::Page,
    flash::Flash,
    frame::{Frame, redirect_with, render},
    input::Input,
    visitor::{PostedForm, Visitor},
};

const PAGE: &str = "/accounts";
const LINKING: &str = "linking 1";
const LINKING_LIFE: Duration = Duration::from_secs(15 * 60);

#[derive(Template)]
#[template(path = "accounts.html")]
struct AccountsPage {
    frame: Frame,
    accounts: Vec<LinkedAccount>,
    /// The provider's page, to which this one moves on.
    onwards: Option<String>,
}

/// What the browser keeps while it is at the provider. Without it, a link from someone else could
/// file their account under this person's name.
#[derive(Serialize, Deserialize)]
struct Linking {
    person: String,
    connection: ConnectionName,
    state: String,
    attempt: String,
}

fn cookie_of(state: &str) -> String {
    format!("writgate_link_{}", Digest::of(state).short())
}

async fn page(visitor: &Visitor, onwards: Option<String>) -> Page {
    let accounts = visitor.gate.accounts(&visitor.person).await?;
    render(&AccountsPage { frame: visitor.frame().await?, accounts, onwards })
}

pub(super) async fn show(visitor: Visitor) -> Page {
    page(&visitor, None).await
}

/// Answers with a page that moves on by itself: after a form, the content security policy stops a
/// redirect to another site.
pub(super) async fn link(headers: HeaderMap, PostedForm(visitor, form): PostedForm) -> Page {
    let (Visitor { gate, person, .. }, connection) = (&visitor, form.required("connection")?);
    let Authorization { url, state, attempt } = gate.begin_link(person, &connection).await?;
    let cookie = cookie_of(&state);
    let linking = Linking { person: person.name.clone(), connection, state, attempt };
    let sealed = gate.setup().login.seal(LINKING, linking, gate.now() + LINKING_LIFE);
    let refresh = [(REFRESH, format!("0; url={url}"))];
    let mut response = (refresh, page(&visitor, Some(url)).await?).into_response();
    let sealed = sealed.map_err(Refusal::from)?;
    CookieJar::new(gate, &headers).set(&mut response, &cookie, &sealed, LINKING_LIFE);
    Ok(response)
}

pub(super) async fn from_provider(
    Visitor { gate, person, .. }: Visitor,
    Path(connection): Path<String>,
    headers: HeaderMap,
    uri: Uri,
) -> Page {
    let (query, jar) = (Input::of_query(&uri), CookieJar::new(&gate, &headers));
    let (state, setup) = (query.text("state"), gate.setup());
    let cookie = cookie_of(state);
    let linking = jar.get(&cookie).and_then(|it| setup.login.open(LINKING, &it, gate.now()));
    let linking = linking.filter(|it: &Linking| {
        it.state == state && it.person == person.name && *it.connection == connection
    });
    let linked = match (linking, query.given("code")) {
        (None, _) => Err("It took too long, or began in another browser. Try again.".into()),
        (Some(_), None) => {
            let why = query.given("error_description").or(query.given("error")).unwrap_or_default();
            Err(format!("The provider refused: {}", excerpt(&why, 300)))
        }
        (Some(Linking { connection, attempt, .. }), Some(code)) => {
            let finished = gate.finish_link(&person, &connection, attempt, code).await;
            finished.map_err(|refusal| refusal.message)
        }
    };
    let flash = match linked {
        Ok(()) => Flash::notice(PAGE, format!("Your account for {connection} is linked.")),
        Err(why) => Flash::warning(PAGE, format!("The linking was not finished. {why}")),
    };
    let mut response = redirect_with(&gate, flash);
    jar.set(&mut response, &cookie, "", Duration::ZERO);
    Ok(response)
}

pub(super) async fn unlink(PostedForm(visitor, form): PostedForm) -> Page {
    let connection: ConnectionName = form.required("connection")?;
    visitor.gate.unlink(&visitor.person, &connection).await?;
    let notice = format!("Your account for {connection} is unlinked.");
    Ok(redirect_with(&visitor.gate, Flash::notice(PAGE, notice)))
}
