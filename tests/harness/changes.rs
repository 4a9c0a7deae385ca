//! Reads an agent's stream of changes.

use std::{
    io::{BufRead, BufReader, Lines},
    time::Instant,
};

use reqwest::{
    Method,
    blocking::{RequestBuilder, Response},
};
use serde_json::Value;

use super::{Api, PATIENCE};

pub(crate) struct Changes {
    lines: Lines<BufReader<Response>>,
    /// The last `id` that came.
    pub cursor: String,
}

impl Api {
    /// Returns once the stream is ready. An empty `after` follows from now.
    #[track_caller]
    pub(crate) fn follow(&self, after: &str) -> Changes {
        Changes::open(self.request(Method::GET, &format!("/v1/changes?after={after}")))
    }
}

impl Changes {
    #[track_caller]
    pub(crate) fn open(request: RequestBuilder) -> Self {
        let response = request.send().unwrap();
        assert_eq!(response.status(), 200, "{}", response.text().unwrap());
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        let mut changes = Self { lines: BufReader::new(response).lines(), cursor: String::new() };
        assert_eq!(changes.expect("ready")["cursor"], changes.cursor);
        changes
    }

    /// The next event's name and data. `None` once the stream has closed.
    #[track_caller]
    pub(crate) fn event(&mut self) -> Option<(String, Value)> {
        let (started, mut name, mut data, mut id) = (Instant::now(), None, Value::Null, None);
        loop {
            assert!(started.elapsed() < PATIENCE, "gave up waiting for an event");
            let line = self.lines.next()?.ok()?;
            match line.split_once(": ") {
                Some(("event", text)) => name = Some(text.to_owned()),
                Some(("data", text)) => data = serde_json::from_str(text).unwrap(),
                Some(("id", text)) => id = Some(text.to_owned()),
                None if line.is_empty() && name.is_some() => {
                    self.cursor = id.unwrap_or_else(|| self.cursor.clone());
                    return Some((name?, data));
                }
                _ => {}
            }
        }
    }

    /// The data of the next event, which must have this name.
    #[track_caller]
    pub(crate) fn expect(&mut self, name: &str) -> Value {
        let (found, data) = self.event().expect("the stream has closed");
        assert_eq!(found, name, "{data}");
        data
    }

    /// Passes over the events that come before this one.
    #[track_caller]
    pub(crate) fn until(&mut self, id: &str, state: &str) -> Value {
        loop {
            let proposal = self.expect("proposal");
            if proposal["proposal_id"] == id && proposal["state"] == state {
                return proposal;
            }
        }
    }
}
