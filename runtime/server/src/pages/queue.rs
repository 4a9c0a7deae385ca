//! The part of the inbox that a person is working off. Its filter goes with them from page to page.

use axum::http::Uri;
use writgate_core::{names::ProposalId, proposal::State};
use writgate_gate::Refusal;
use writgate_store::{Audience, Filter};

use super::{frame::with_query, input::Input, lists::Row, visitor::Visitor};

/// How many are looked through for one that waits for this person.
const LOOKED_AHEAD: usize = 50;

pub(super) struct Queue {
    pub query: Input,
}

impl Queue {
    pub(super) fn of(uri: &Uri) -> Self {
        Self { query: Input::of_query(uri) }
    }

    pub(super) fn pairs(&self) -> [(&str, &str); 2] {
        ["agent", "action"].map(|name| (name, self.query.text(name)))
    }

    pub(super) fn is_filtered(&self) -> bool {
        self.pairs().iter().any(|(_, value)| !value.is_empty())
    }

    pub(super) fn link(&self, path: &str) -> String {
        with_query(path, &self.pairs())
    }

    pub(super) fn filter(&self, audience: Audience, limit: usize) -> Filter {
        Filter {
            state: Some(State::Pending),
            agent: self.query.given("agent"),
            action: self.query.given("action"),
            oldest_first: true,
            one_for_each_batch: true,
            ..Filter::of(audience, limit)
        }
    }

    /// The first after `current` that waits for this person, or else the first before it.
    pub(super) async fn next(
        &self,
        visitor: &Visitor,
        current: ProposalId,
    ) -> Result<Option<Row>, Refusal> {
        let (Visitor { gate, person, .. }, setup) = (visitor, visitor.gate.setup());
        for after in [Some(current), None] {
            let filter = |audience| Filter { after, ..self.filter(audience, LOOKED_AHEAD) };
            let page = gate.list(person, filter).await?;
            let mut rows = page.proposals.iter().map(|it| Row::in_queue(it, person, &setup, self));
            if let Some(row) = rows.find(|row| row.standing.is_none()) {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }
}
