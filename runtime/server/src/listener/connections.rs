//! Caps a listener's connections. When it is full, it evicts those of the agent or address that has
//! the most.
//!
//! Invariant: a full listener makes room for each newcomer. It closes an idle connection if it has
//! one, and cuts a request off only where none has ended for a while.

use std::{
    collections::HashMap,
    net::IpAddr,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use axum::http::Extensions;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use parking_lot::Mutex;
use tokio::sync::Notify;
use writgate_core::names::AgentName;

/// The time that a connection gets to send its request, however full the listener is.
const SHORTEST_IDLE: Duration = Duration::from_millis(100);
/// The idle time allowed to an owner that does not have the most connections. It is enough for a
/// distant client's TLS handshake.
const USUAL_IDLE: Duration = Duration::from_secs(2);
/// How long a newcomer waits before a request is cut off for it.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const RECHECK_INTERVAL: Duration = Duration::from_millis(20);

pub(super) struct Connections {
    max: usize,
    /// Keyed by the order in which they were accepted.
    open: Mutex<HashMap<u64, Connection>>,
    /// The length of `open`, kept apart so that responses can read it without the lock.
    count: AtomicUsize,
    one_closed: Notify,
}

/// One open connection. Each request on it carries a clone as an extension.
#[derive(Clone)]
pub(crate) struct Connection(Arc<(Mutex<Usage>, Notify)>);

#[derive(Clone)]
struct Usage {
    owner: Owner,
    /// A request has arrived whole, and has no answer yet.
    is_busy: bool,
    since: Instant,
    is_cut_off: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Owner {
    Address(IpAddr),
    Agent(AgentName),
}

/// A connection counts as open while this lives.
pub(super) struct OpenConnection {
    pub connection: Connection,
    all: Arc<Connections>,
    number: u64,
}

impl Connections {
    pub(super) fn new(max: usize) -> Arc<Self> {
        Arc::new(Self {
            max: max.max(1),
            open: Mutex::default(),
            count: AtomicUsize::new(0),
            one_closed: Notify::new(),
        })
    }

    /// Returns once there is room for the connection with this number.
    pub(super) async fn admit(self: &Arc<Self>, number: u64, peer: IpAddr) -> OpenConnection {
        let began = Instant::now();
        while self.count.load(Ordering::Relaxed) >= self.max {
            self.close_one(began.elapsed() >= LONGEST_WAIT);
            let _ = tokio::time::timeout(RECHECK_INTERVAL, self.one_closed.notified()).await;
        }
        let owner = Owner::Address(peer);
        let usage = Usage { owner, is_busy: false, since: Instant::now(), is_cut_off: false };
        let connection = Connection(Arc::new((Mutex::new(usage), Notify::new())));
        self.open.lock().insert(number, connection.clone());
        self.count.fetch_add(1, Ordering::Relaxed);
        OpenConnection { connection, all: self.clone(), number }
    }

    /// While this holds, the listener turns keep-alive off, so that clients which are never idle take
    /// turns with new ones.
    pub(super) fn is_nearly_full(&self) -> bool {
        self.count.load(Ordering::Relaxed) >= self.max - self.max / 8
    }

    /// Asks one connection to close: an idle one of whoever has the most, or else one that has long
    /// been idle, or else, if need be, the oldest request of whoever has the most.
    fn close_one(&self, even_if_busy: bool) {
        let open = self.open.lock();
        let mut all: Vec<_> = open.values().map(|each| (each.0.0.lock().clone(), each)).collect();
        all.sort_unstable_by_key(|(usage, _)| usage.since);
        let mut counts = HashMap::new();
        all.iter().for_each(|(usage, _)| *counts.entry(&usage.owner).or_insert(0) += 1);
        let most = counts.values().max();
        let has_most = |usage: &Usage| counts.get(&usage.owner) == most;
        let is_idle = |usage: &Usage, time| !usage.is_busy && usage.since.elapsed() >= time;
        let oldest = |fits: &dyn Fn(&Usage) -> bool| all.iter().find(|(usage, _)| fits(usage));
        let chosen = oldest(&|usage| has_most(usage) && is_idle(usage, SHORTEST_IDLE))
            .or_else(|| oldest(&|usage| is_idle(usage, USUAL_IDLE)))
            .or_else(|| oldest(&|usage| even_if_busy && has_most(usage) && usage.is_busy));
        if let Some((usage, Connection(chosen))) = chosen {
            chosen.0.lock().is_cut_off = usage.is_busy;
            chosen.1.notify_one();
        }
    }
}

impl Drop for OpenConnection {
    fn drop(&mut self) {
        self.all.open.lock().remove(&self.number);
        self.all.count.fetch_sub(1, Ordering::Relaxed);
        self.all.one_closed.notify_one();
    }
}

impl Connection {
    /// From now on, the request's connection counts as the agent's and not as its address's.
    pub(crate) fn assign(request: &Extensions, agent: &AgentName) {
        if let Some(connection) = request.get::<Self>() {
            connection.0.0.lock().owner = Owner::Agent(agent.clone());
        }
    }

    pub(super) fn set_busy(&self, is_busy: bool) {
        let mut usage = self.0.0.lock();
        (usage.is_busy, usage.since) = (is_busy, Instant::now());
    }

    /// Returns when the connection must close. One that was chosen as idle stays open if a request
    /// has arrived since.
    pub(super) async fn evicted(&self) {
        loop {
            self.0.1.notified().await;
            let usage = self.0.0.lock();
            if usage.is_cut_off || !usage.is_busy {
                return;
            }
        }
    }

    /// A connection counts as idle until its request's body is complete, so that a slow body can be
    /// evicted.
    pub(super) fn track_body(&self, body: Incoming) -> TrackedBody {
        self.set_busy(body.is_end_stream());
        TrackedBody { body, connection: self.clone() }
    }
}

/// A request's body, which marks its connection as busy when it ends.
pub(super) struct TrackedBody {
    body: Incoming,
    connection: Connection,
}

impl Body for TrackedBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        if frame.is_none() || self.body.is_end_stream() {
            self.connection.set_busy(true);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_newcomer_in_its_handshake_outlasts_the_requests_of_whoever_has_the_most() {
        let (connections, peer) = (Connections::new(4), IpAddr::from([127, 0, 0, 1]));
        let mut open = Vec::new();
        for number in 0..4 {
            let admitted = connections.admit(number, peer).await;
            let mut usage = admitted.connection.0.0.lock();
            usage.since -= 2 * SHORTEST_IDLE;
            if number > 0 {
                (usage.owner, usage.is_busy) = (Owner::Agent("hog".parse().unwrap()), true);
            }
            drop(usage);
            open.push(admitted);
        }
        connections.close_one(true);
        let cut_off = open.iter().map(|each| each.connection.0.0.lock().is_cut_off);
        assert_eq!(cut_off.collect::<Vec<_>>(), [false, true, false, false]);
    }
}
