//! An agent's own proposals: their list, and the stream of their changes.

use std::{
    io::{BufRead, BufReader},
    ops::ControlFlow,
    time::Duration,
};

use reqwest::{StatusCode, blocking::Response};
use serde_json::Value;
use writgate_api::agents::{OwnListing, OwnProposal, OwnProposalList, Resumption};
use writgate_problem::{CommandCode, Exit, Problem};

use super::{Client, PAGE, parse};

const RECONNECT_AFTER: Duration = Duration::from_secs(1);

impl Client {
    /// Up to `wanted` proposals as one page, with the cursor from before the first was read.
    pub fn list_own(
        &self,
        mut query: OwnListing,
        wanted: usize,
    ) -> Result<OwnProposalList, Problem> {
        let page = |query: &OwnListing| {
            let request = self.http.get(self.url_of(&["proposals"])).query(query);
            let reply = self.send(request, Duration::ZERO)?;
            parse::<OwnProposalList>(&reply, "that is no list of proposals")
        };
        query.limit = Some(PAGE.min(wanted));
        let mut all = page(&query)?;
        while all.next.is_some() && all.proposals.len() < wanted {
            (query.before, query.limit) = (all.next, Some(PAGE.min(wanted - all.proposals.len())));
            let more = page(&query)?;
            all.proposals.extend(more.proposals);
            (all.next, all.tampered) = (more.next, all.tampered + more.tampered);
        }
        Ok(all)
    }

    /// Hands on each changed proposal with its cursor, until `changed` breaks or the key is refused.
    /// A stream that was open once is taken up again where it broke off, for as long as that takes.
    pub fn follow_own<T>(
        &self,
        after: Option<String>,
        mut changed: impl FnMut(OwnProposal, &str) -> ControlFlow<T>,
        warn: impl Fn(&str),
    ) -> Result<T, Problem> {
        let mut from = Resumption { after };
        let mut stream = self.open_stream(&from)?;
        loop {
            let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
            while let Some(Event { name, data, id }) = Event::read(&mut lines) {
                from.after = id.or(from.after);
                if name == "proposal" {
                    let proposal = parse(&data, "the stream has something that is no proposal")?;
                    let cursor = from.after.as_deref().unwrap_or_default();
                    if let ControlFlow::Break(result) = changed(proposal, cursor) {
                        return Ok(result);
                    }
                } else if name == "tampered" {
                    warn("a stored proposal is not what Writgate signed, and is left out");
                }
            }
            stream = self.reopen_stream(&from, &warn)?;
        }
    }

    fn reopen_stream(&self, from: &Resumption, warn: impl Fn(&str)) -> Result<Response, Problem> {
        let mut has_warned = false;
        loop {
            std::thread::sleep(RECONNECT_AFTER);
            match self.open_stream(from) {
                Err(problem) if problem.exit() == Exit::Unreachable => {
                    if !std::mem::replace(&mut has_warned, true) {
                        warn(&format!("{problem}; trying again"));
                    }
                }
                opened => return opened,
            }
        }
    }

    fn open_stream(&self, from: &Resumption) -> Result<Response, Problem> {
        let request = self.http.get(self.url_of(&["changes"])).query(from);
        let request = request.headers(self.current_credentials()?);
        // A request's own time-out would cover the whole stream. The client's is for each read.
        let reply = request.send().map_err(|error| self.unreachable(&error))?;
        let (status, kind) = (reply.status(), reply.headers().get("content-type"));
        if status == StatusCode::OK
            && kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
        {
            return Ok(reply);
        }
        self.read_reply(status, &reply.bytes().map_err(|error| self.unreachable(&error))?)?;
        let message = format!("{} answered {status}, and not with a stream", self.origin());
        Err(Problem::other(CommandCode::UnexpectedReply, message))
    }
}

/// A server-sent event, as Writgate writes them: its data is one line of JSON.
#[derive(Default)]
struct Event {
    name: String,
    data: Value,
    id: Option<String>,
}

impl Event {
    /// `None` where the stream ends before the event does.
    fn read(lines: &mut impl Iterator<Item = String>) -> Option<Self> {
        let mut event = Self::default();
        loop {
            let line = lines.next()?;
            match line.split_once(':').map(|(field, value)| (field, value.trim())) {
                _ if line.is_empty() => return Some(event),
                Some(("event", name)) => event.name = name.into(),
                Some(("data", json)) => event.data = serde_json::from_str(json).unwrap_or_default(),
                Some(("id", id)) => event.id = Some(id.into()),
                _ => {}
            }
        }
    }
}
