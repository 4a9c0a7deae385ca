//! The inbox, and the rows of which every list is made.

use std::collections::BTreeSet;

use askama::Template;
use axum::http::Uri;
use writgate_api::status::Pending;
use writgate_core::{
    code::Code,
    identity::Person,
    names::{AgentName, ProposalId},
    proposal::{Doubt, FollowUp, Proposal, Stage, State},
    text::{counted, excerpt},
    time::Timestamp,
};
use writgate_gate::{Counted, Refusal, Setup};
use writgate_store::{Filter, RESOLVED};

use super::{
    error::Page,
    flash::Flash,
    frame::{Frame, redirect_with, render, with_query},
    input::Input,
    queue::Queue,
    text::label,
    values::headline,
    visitor::{PostedForm, Visitor},
};

pub(super) const PAGE: usize = 50;
const MAX_MESSAGE_CHARS: usize = 200;

pub(super) struct Row {
    pub id: ProposalId,
    /// The path of its page.
    pub href: String,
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

impl Row {
    pub(super) fn of(proposal: &Proposal, person: &Person, setup: &Setup) -> Self {
        let (intent, record) = (proposal.intent(), proposal.record());
        let why = match proposal.stage() {
            _ if proposal.state() == State::Pending => {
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
        let place = intent.batch.map(|it| format!("step {} of {}", it.index + 1, it.steps));
        let undo = intent.undoes.as_ref().map(|_| "an undo".into());
        let why = Vec::from_iter(
            undo.into_iter().chain(place).chain(Some(why).filter(|it| !it.is_empty())),
        );
        Self {
            id: proposal.id(),
            href: format!("/proposals/{}", proposal.id()),
            state: if proposal.finding().is_some() { RESOLVED } else { proposal.state().as_str() },
            sentence,
            remark,
            agent: intent.agent.name.to_string(),
            action: intent.action.to_string(),
            created_at: record.created_at,
            why: why.join(" · "),
            standing,
        }
    }

    /// In the inbox, one step stands for its batch.
    pub(super) fn in_queue(
        proposal: &Proposal,
        person: &Person,
        setup: &Setup,
        queue: &Queue,
    ) -> Self {
        let row = Self::of(proposal, person, setup);
        let Some(place) = proposal.intent().batch else {
            return Self { href: queue.link(&row.href), ..row };
        };
        let reasons = Vec::from_iter(proposal.record().escalations.iter().map(|it| &*it.reason));
        Self {
            href: queue.link(&format!("/batches/{}", place.id)),
            sentence: format!("A batch of {}", counted(place.steps, "step")),
            remark: format!("Step {}: {}", place.index + 1, row.sentence),
            why: excerpt(&reasons.join(" · "), MAX_MESSAGE_CHARS),
            ..row
        }
    }
}

/// One page of a list.
pub(super) struct Listing {
    pub rows: Vec<Row>,
    /// The proposals that fail their signature check.
    pub tampered: Vec<ProposalId>,
    pub next: Option<ProposalId>,
}

impl Listing {
    pub(super) fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.tampered.is_empty()
    }

    /// With a `queue`, as the inbox shows it.
    pub(super) fn of(page: writgate_store::Page, visitor: &Visitor, queue: Option<&Queue>) -> Self {
        let (person, setup) = (&visitor.person, visitor.gate.setup());
        let rows = page.proposals.iter().map(|proposal| match queue {
            Some(queue) => Row::in_queue(proposal, person, &setup, queue),
            None => Row::of(proposal, person, &setup),
        });
        Self { rows: rows.collect(), tampered: page.untrusted, next: page.next }
    }

    /// `query` is what the next page shares with this one.
    pub(super) fn more(&self, path: &str, query: &[(&str, &str)]) -> Option<String> {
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
    query: Input,
    choices: [Choice; 2],
    is_filtered: bool,
    is_first_page: bool,
    is_guest: bool,
    has_unconfirmed: bool,
    max_note: usize,
}

pub(super) async fn inbox(visitor: Visitor, uri: Uri) -> Page {
    let (Visitor { gate, person, .. }, queue) = (&visitor, Queue::of(&uri));
    let after = queue.query.optional("after")?;
    let oldest = |audience| Filter { after, ..queue.filter(audience, PAGE) };
    let listing = Listing::of(gate.list(person, oldest).await?, &visitor, Some(&queue));
    let latest =
        |audience| Filter { state: Some(State::Unconfirmed), ..Filter::of(audience, PAGE) };
    let unconfirmed = gate.list(person, latest).await?.proposals;
    // Do not warn of `cannot-check`: a store from 0.1.0 can hold many such mails, and people stop
    // reading a warning that is always on.
    let is_worrying =
        |each: &Proposal| each.finding().is_none() && each.code() != Code::CannotCheck;
    render(&InboxPage {
        pending: gate.pending(person).await?,
        has_unconfirmed: unconfirmed.iter().any(is_worrying),
        frame: visitor.frame().await?,
        more: listing.more("/", &queue.pairs()),
        listing,
        counted: gate.count_to_decide(person).await?,
        is_first_page: after.is_none(),
        is_guest: person.is_guest,
        max_note: gate.setup().caps.reason_chars,
        choices: Choice::agent_and_action(&visitor, &queue.query).await?,
        is_filtered: queue.is_filtered(),
        query: queue.query,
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

/// A filter, and what it can be set to.
pub(super) struct Choice {
    pub name: &'static str,
    pub label: &'static str,
    pub options: BTreeSet<String>,
}

impl Choice {
    pub(super) async fn agent_and_action(
        visitor: &Visitor,
        query: &Input,
    ) -> Result<[Self; 2], Refusal> {
        let setup = visitor.gate.setup();
        let (agents, actions) = match setup.access.knows_names(&visitor.person) {
            true => (
                visitor.gate.agent_names().await?,
                setup.actions.keys().map(ToString::to_string).collect(),
            ),
            false => Default::default(),
        };
        // The selected value stays among the options, even if the config no longer has it.
        let choice = |name, label, known: Vec<String>| Self {
            name,
            label,
            options: known.into_iter().chain(query.given(name)).collect(),
        };
        Ok([choice("agent", "Agent", agents), choice("action", "Action", actions)])
    }
}
