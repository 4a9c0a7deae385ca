//! The part of the inbox that a person is working off. Its filter goes with them from page to page.

use axum::http::Uri;
use writgate_core::proposal::State;
use writgate_store::{Audience, Filter};

use super::{frame::with_query, input::Input};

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
}
