//! The lists of proposals: what waits, what is in doubt, and all that has been.

use std::{collections::BTreeSet, time::Duration};

use askama::Template;
use axum::http::Uri;
use writgate_api::status::Pending;
use writgate_core::{
    code::Code,
    identity::Person,
    names::{AgentName, ProposalId},
    proposal::{Doubt, FollowUp, Proposal, Stage, State},
    text::excerpt,
    time::Timestamp,
};
use writgate_gate::{Counted, Refusal, Setup, Unseen};
use writgate_store::Filter;

use super::{
    error::Page,
    flash::Flash,
    frame::{Frame, redirect, redirect_with, render, with_query},
    input::{Input, invalid},
    text::label,
    values::headline,
    visitor::{PostedForm, Visitor},
};

const PAGE: usize = 50;
/// How many pages of `unconfirmed` proposals are looked through for those that nobody has resolved.
const MAX_PAGES_SEARCHED: usize = 8;
const MAX_MESSAGE_CHARS: usize = 200;
const DAY: Duration = Duration::from_secs(86_400);

pub(super) struct Row {
    pub id: ProposalId,
    /// Its state, or `resolved`.
    pub state: &'static str,
    pub sentence: String,
    pub remark: String,
    pub agent: String,
    pub action: String,
    pub created_at: Timestamp,
    /// Why it waits, or why it ended as it did.
    pub why: String,
    /// Where it stands for the person who is looking.
    pub standing: Option<&'static str>,
}

fn is_resolved(proposal: &Proposal) -> bool {
    matches!(proposal.stage(), Stage::Unconfirmed(Doubt { follow_up: FollowUp::Resolved(_), .. }))
}

impl Row {
    pub(super) fn of(proposal: &Proposal, person: &Person, setup: &Setup) -> Self {
        let (intent, record) = (proposal.intent(), proposal.record());
        let why = match proposal.stage() {
            Stage::Pending { .. } => {
                let reasons: Vec<_> = record.escalations.iter().map(|each| &*each.reason).collect();
                reasons.join(" · ")
            }
            Stage::Denied(denial) => match &denial.person {
                Some(person) => format!("by {person}"),
                None => label(proposal.code().as_str()),
            },
            Stage::Unconfirmed(Doubt { follow_up: FollowUp::Resolved(finding), .. }) => {
                let verb = if finding.happened { "happened" } else { "did not happen" };
                format!("{} says that it {verb}", finding.person)
            }
            Stage::Unconfirmed(doubt) => excerpt(&doubt.cause.message, MAX_MESSAGE_CHARS),
            Stage::Accepted { .. } => "the target took it; no read can confirm it".into(),
            Stage::Failed { .. } => label(proposal.code().as_str()),
            _ if record.votes.is_empty() => String::new(),
            _ => format!("approved by {}", record.approvers().join(", ")),
        };
        let standing = match proposal.state() {
            State::Pending if !record.may_be_decided_by(person) => Some("Others decide"),
            State::Pending if setup.has_approved(proposal, person) => Some("You approved"),
            _ => None,
        };
        let (sentence, remark) = headline(proposal);
        Self {
            id: proposal.id(),
            state: if is_resolved(proposal) { "resolved" } else { proposal.state().as_str() },
            sentence,
            remark,
            agent: intent.agent.name.to_string(),
            action: intent.action.to_string(),
            created_at: record.created_at,
            why,
            standing,
        }
    }
}

/// One page of a list.
#[derive(Default)]
struct Listing {
    rows: Vec<Row>,
    /// The proposals that fail their signature check.
    tampered: Vec<ProposalId>,
    next: Option<ProposalId>,
}

impl Listing {
    fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.tampered.is_empty()
    }

    fn add(&mut self, page: writgate_store::Page, Visitor { gate, person, .. }: &Visitor) {
        let setup = gate.setup();
        self.rows.extend(page.proposals.iter().map(|proposal| Row::of(proposal, person, &setup)));
        self.tampered.extend(page.untrusted);
        self.next = page.next;
    }

    /// `query` is what the next page shares with this one.
    fn more(&self, path: &str, query: &[(&str, &str)]) -> Option<String> {
        let after = self.next?.to_string();
        Some(with_query(path, &[query, &[("after", after.as_str())]].concat()))
    }
}

#[derive(Template)]
#[template(path = "inbox.html")]
struct InboxPage {
    frame: Frame,
    listing: Listing,
    more: Option<String>,
    pending: Pending,
    counted: Counted,
    is_first_page: bool,
    is_guest: bool,
    has_unconfirmed: bool,
    max_note: usize,
}

pub(super) async fn inbox(visitor: Visitor, uri: Uri) -> Page {
    let (Visitor { gate, person, .. }, query) = (&visitor, Input::of_query(&uri));
    let (state, after) = (Some(State::Pending), query.optional("after")?);
    let oldest =
        |audience| Filter { state, oldest_first: true, after, ..Filter::of(audience, PAGE) };
    let mut listing = Listing::default();
    listing.add(gate.list(person, oldest).await?, &visitor);
    let latest =
        |audience| Filter { state: Some(State::Unconfirmed), ..Filter::of(audience, PAGE) };
    let unconfirmed = gate.list(person, latest).await?.proposals;
    // Do not warn of `cannot-check`: a store from 0.1.0 can hold many such mails, and people stop
    // reading a warning that is always on.
    let is_worrying = |each: &Proposal| !is_resolved(each) && each.code() != Code::CannotCheck;
    render(&InboxPage {
        pending: gate.pending(person).await?,
        has_unconfirmed: unconfirmed.iter().any(is_worrying),
        frame: visitor.frame().await?,
        more: listing.more("/", &[]),
        listing,
        counted: gate.count_to_decide(person).await?,
        is_first_page: after.is_none(),
        is_guest: person.is_guest,
        max_note: gate.setup().caps.reason_chars,
    })
}

pub(super) async fn deny_all(PostedForm(visitor, form): PostedForm) -> Page {
    let agent: AgentName = form.required("agent")?;
    let (count, through) = (form.required("count")?, form.required("through")?);
    let Visitor { gate, person, .. } = &visitor;
    let denied = gate.deny_all(person, &agent, (count, through), form.given("note")).await?;
    let notice = match count - denied {
        0 => format!(
            "You denied {denied} proposal{} from {agent}.",
            if denied == 1 { "" } else { "s" }
        ),
        rest => format!(
            "You denied {denied} of the {count} proposals from {agent}. The other {rest} had ended or changed meanwhile."
        ),
    };
    Ok(redirect_with(gate, Flash::notice("/", notice)))
}

async fn unresolved(visitor: &Visitor, after: Option<ProposalId>) -> Result<Listing, Refusal> {
    let mut listing = Listing { next: after, ..Listing::default() };
    for _ in 0..MAX_PAGES_SEARCHED {
        let (state, after) = (Some(State::Unconfirmed), listing.next);
        let newest = |audience| Filter { state, after, ..Filter::of(audience, PAGE) };
        let mut page = visitor.gate.list(&visitor.person, newest).await?;
        page.proposals.retain(|proposal| !is_resolved(proposal));
        listing.add(page, visitor);
        if listing.next.is_none() || listing.rows.len() >= PAGE {
            break;
        }
    }
    Ok(listing)
}

#[derive(Template)]
#[template(path = "unconfirmed.html")]
struct UnconfirmedPage {
    frame: Frame,
    listing: Listing,
    more: Option<String>,
    is_first_page: bool,
    unseen: Unseen,
}

pub(super) async fn unconfirmed(visitor: Visitor, uri: Uri) -> Page {
    let after = Input::of_query(&uri).optional("after")?;
    let listing = unresolved(&visitor, after).await?;
    let more = listing.more("/unconfirmed", &[]);
    let unseen = visitor.gate.unseen_unconfirmed(&visitor.person).await?;
    let (frame, is_first_page) = (visitor.frame().await?, after.is_none());
    render(&UnconfirmedPage { frame, listing, more, is_first_page, unseen })
}

#[derive(Template)]
#[template(path = "history.html")]
struct HistoryPage {
    frame: Frame,
    listing: Listing,
    more: Option<String>,
    /// The search stopped to answer quickly, and not because the page is full.
    is_cut_short: bool,
    query: Input,
    choices: [Choice; 3],
}

/// A filter, and what it can be set to.
struct Choice {
    name: &'static str,
    label: &'static str,
    options: BTreeSet<String>,
}

pub(super) async fn history(visitor: Visitor, uri: Uri) -> Page {
    let (Visitor { gate, person, .. }, query) = (&visitor, Input::of_query(&uri));
    if let Ok(id) = query.text("q").parse::<ProposalId>() {
        return Ok(redirect(gate, &format!("/proposals/{id}")));
    }
    let (state, after) = (query.optional("state")?, start_of(&query)?);
    let filter = |audience| Filter {
        state,
        agent: query.given("agent"),
        action: query.given("action"),
        search: query.given("q"),
        after,
        ..Filter::of(audience, PAGE)
    };
    let mut listing = Listing::default();
    listing.add(gate.list(person, filter).await?, &visitor);

    let setup = gate.setup();
    // Keep the selected value among the options, even if the config no longer has it.
    let choice = |name: &'static str, label, known: Vec<String>| Choice {
        name,
        label,
        options: (known
            .into_iter()
            .filter(|_| name == "state" || setup.access.knows_names(person)))
        .chain(query.given(name))
        .collect(),
    };
    let choices = [
        choice("state", "State", State::ALL.map(|state| state.to_string()).into()),
        choice(
            "agent",
            "Agent",
            setup.identities.agents.members().map(|it| it.name.to_string()).collect(),
        ),
        choice("action", "Action", setup.actions.keys().map(ToString::to_string).collect()),
    ];
    let kept = ["q", "state", "agent", "action", "until"].map(|name| (name, query.text(name)));
    render(&HistoryPage {
        frame: visitor.frame().await?,
        more: listing.more("/history", &kept),
        is_cut_short: listing.next.is_some() && listing.rows.len() + listing.tampered.len() < PAGE,
        listing,
        choices,
        query,
    })
}

/// Where the page before ended, or else the end of the day `until`.
fn start_of(query: &Input) -> Result<Option<ProposalId>, Refusal> {
    let Some(day) = query.given("until").filter(|_| query.text("after").is_empty()) else {
        return query.optional("after");
    };
    let start: Result<Timestamp, _> = format!("{day}T00:00:00Z").parse();
    let start = start.map_err(|_| invalid("until", "write a day like 2030-01-31"))?;
    Ok(Some(ProposalId::first_at(start + DAY)))
}
