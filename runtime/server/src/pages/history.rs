//! The lists of what has been: all proposals, and those that are in doubt.

use std::time::Duration;

use askama::Template;
use axum::http::Uri;
use writgate_core::{batch::AnyId, proposal::State, time::Timestamp};
use writgate_gate::{Refusal, Unseen};
use writgate_store::{Audience, Counts, Filter, RESOLVED};

use super::{
    error::Page,
    frame::{Frame, redirect, render, with_query},
    input::{Input, invalid},
    lists::{Choice, Listing, PAGE},
    text::with_thousands,
    visitor::Visitor,
};

const DAY: Duration = Duration::from_secs(86_400);
const KEPT: [&str; 6] = ["q", "state", "agent", "action", "since", "until"];

/// A state, how many of the list have it, and the link that shows only those.
struct Tab {
    name: &'static str,
    count: String,
    href: String,
    is_current: bool,
}

/// One page of a list that the query has narrowed.
struct Found {
    listing: Listing,
    more: Option<String>,
    /// The search stopped to answer quickly, and not because the page is full.
    is_cut_short: bool,
    tabs: Vec<Tab>,
    counts: Counts,
}

fn day(query: &Input, name: &str) -> Result<Option<Timestamp>, Refusal> {
    let start = query.given(name).map(|day| format!("{day}T00:00:00Z").parse());
    start.transpose().map_err(|_| invalid(name, "write a day like 2030-01-31"))
}

/// `within` is the only state that the list has, if any. `shown` is what is shown of it at first.
async fn find(
    visitor: &Visitor,
    (path, query): (&str, &Input),
    within: Option<State>,
    shown: &str,
) -> Result<Found, Refusal> {
    let Visitor { gate, person, .. } = visitor;
    let chosen = query.given("state").unwrap_or(shown.into()).to_lowercase();
    let (state, is_resolved) = match &*chosen {
        "" => (None, None),
        RESOLVED => (Some(State::Unconfirmed), Some(true)),
        other => (Some(other.parse().map_err(|why| invalid("state", why))?), Some(false)),
    };
    let (since, until, after) =
        (day(query, "since")?, day(query, "until")?, query.optional("after")?);
    let any_state = |audience: Audience| Filter {
        state: within,
        agent: query.given("agent"),
        action: query.given("action"),
        search: query.given("q"),
        since,
        until: until.map(|day| day + DAY),
        ..Filter::of(audience, PAGE)
    };
    let filter =
        |audience| Filter { state: within.or(state), is_resolved, after, ..any_state(audience) };
    let (listing, counts) = (
        Listing::of(gate.list(person, filter).await?, visitor, None),
        gate.count_proposals(person, any_state).await?,
    );
    let link = |state: &str| {
        let pairs = KEPT.map(|name| (name, if name == "state" { state } else { query.text(name) }));
        with_query(path, &pairs)
    };
    let tab = |name, value: &str, count: u32| Tab {
        name,
        count: with_thousands(&count.into()) + if counts.is_partial { "+" } else { "" },
        href: link(value),
        is_current: value == chosen,
    };
    let states = State::ALL.into_iter().filter(|it| within.is_none_or(|only| only == *it));
    let states = states.map(State::as_str).chain([RESOLVED]);
    let tabs = states.map(|name| tab(name, name, counts.by_state.get(name).copied().unwrap_or(0)));
    let all = within.is_none().then(|| tab("all", "", counts.by_state.values().sum()));
    Ok(Found {
        more: listing.more(path, &KEPT.map(|name| (name, query.text(name)))),
        is_cut_short: listing.next.is_some() && listing.rows.len() + listing.tampered.len() < PAGE,
        tabs: all.into_iter().chain(tabs).collect(),
        listing,
        counts,
    })
}

#[derive(Template)]
#[template(path = "history.html")]
struct HistoryPage {
    frame: Frame,
    found: Found,
    query: Input,
    choices: [Choice; 2],
}

pub(super) async fn history(visitor: Visitor, uri: Uri) -> Page {
    let query = Input::of_query(&uri);
    if let Ok(id) = query.text("q").parse::<AnyId>() {
        return Ok(redirect(&visitor.gate, &format!("/{}/{id}", id.collection())));
    }
    let found = find(&visitor, ("/history", &query), None, "").await?;
    let choices = Choice::agent_and_action(&visitor, &query).await?;
    render(&HistoryPage { frame: visitor.frame().await?, found, query, choices })
}

#[derive(Template)]
#[template(path = "unconfirmed.html")]
struct UnconfirmedPage {
    frame: Frame,
    found: Found,
    query: Input,
    choices: [Choice; 2],
    is_filtered: bool,
    unseen: Unseen,
}

pub(super) async fn unconfirmed(visitor: Visitor, uri: Uri) -> Page {
    let (query, state) = (Input::of_query(&uri), State::Unconfirmed);
    render(&UnconfirmedPage {
        found: find(&visitor, ("/unconfirmed", &query), Some(state), state.as_str()).await?,
        choices: Choice::agent_and_action(&visitor, &query).await?,
        is_filtered: KEPT.iter().any(|name| !["", state.as_str()].contains(&query.text(name))),
        unseen: visitor.gate.unseen_unconfirmed(&visitor.person).await?,
        frame: visitor.frame().await?,
        query,
    })
}
