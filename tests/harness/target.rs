//! A target on loopback that keeps a ledger of what it receives, and misbehaves on demand.
//!
//! One [`Target`] plays PowerDNS, Stripe and Home Assistant at once: their paths do not overlap.

mod dns;
mod home;
mod stripe;
mod wire;

use std::{
    io::Write,
    net::{SocketAddr, TcpListener, TcpStream},
    sync::Arc,
    thread::{self, JoinHandle},
};

pub(crate) use home::{COVER, GUARD, LIGHT, OWNER};
use parking_lot::{Condvar, Mutex, MutexGuard};
pub(crate) use stripe::CHARGE;
pub(crate) use wire::{Request, Response};

use super::eventually;

/// The credential that a target accepts, as a bearer or as `X-API-Key`.
pub(crate) const TOKEN: &str = "test-only-7c1f9e4b2a6d8035";

/// What goes wrong with one request. "Before" and "after" are relative to its effect.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// Answers with this status, and changes nothing.
    StatusBefore(u16),
    /// Takes effect, and answers with this status all the same.
    StatusAfter(u16),
    /// Answers as if it had worked, and changes nothing.
    Ignore,
    /// Closes the connection without a reply.
    DropBefore,
    DropAfter,
    /// Takes effect, and closes the connection in the middle of the reply.
    CutReply,
    /// Waits for [`Target::release`], and then takes effect even if the sender is gone.
    HoldBefore,
    /// Takes effect, and keeps the reply until [`Target::release`].
    HoldAfter,
    /// Takes effect, but this many reads (or all until [`Target::release`]) show the state before.
    StaleReads(usize),
}

pub(crate) struct Target {
    address: SocketAddr,
    shared: Arc<Shared>,
    listener: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    released: Condvar,
}

type Answer = Arc<dyn Fn(&Request) -> Response + Send + Sync>;

#[derive(Default)]
struct State {
    /// `None` accepts any credential.
    token: Option<String>,
    ledger: Vec<Request>,
    routes: Vec<(String, Answer)>,
    faults: Vec<(Trigger, Fault)>,
    world: World,
    /// What reads show in place of `world`, and for how many more of them.
    stale: Option<(World, usize)>,
    held: usize,
    releases: usize,
    stopped: bool,
}

enum Trigger {
    Read,
    Write,
    Route(String),
}

#[derive(Clone, Default)]
struct World {
    dns: dns::Zone,
    stripe: stripe::Account,
    home: home::House,
}

impl Target {
    pub(crate) fn start() -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    pub(crate) fn on(listener: TcpListener) -> Self {
        let (address, shared) = (listener.local_addr().unwrap(), Arc::<Shared>::default());
        shared.state.lock().token = Some(TOKEN.into());
        let serving = shared.clone();
        let listener = thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if serving.state.lock().stopped {
                    return;
                }
                let serving = serving.clone();
                thread::spawn(move || serving.serve(stream));
            }
        });
        Self { address, shared, listener: Mutex::new(Some(listener)) }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Every request that arrived whole, in order, also those that were refused or are held.
    pub(crate) fn requests(&self) -> Vec<Request> {
        self.state().ledger.clone()
    }

    pub(crate) fn reads(&self) -> Vec<Request> {
        self.requests().into_iter().filter(Request::is_read).collect()
    }

    pub(crate) fn writes(&self) -> Vec<Request> {
        self.requests().into_iter().filter(|request| !request.is_read()).collect()
    }

    #[track_caller]
    pub(crate) fn await_writes(&self, count: usize) {
        eventually(&format!("the target has {count} writes"), || self.writes().len() >= count);
    }

    /// From now on, any other credential is answered with 401.
    pub(crate) fn accept_only(&self, token: &str) -> &Self {
        self.state().token = Some(token.into());
        self
    }

    /// For a credential that the test cannot know ahead, or that is no bearer token.
    pub(crate) fn accept_any(&self) -> &Self {
        self.state().token = None;
        self
    }

    /// Answers `route`, such as `GET /flag` or `POST /things/*`, in place of earlier routes and of
    /// the built-in services. `*` stands for the rest of the path. Credential and faults still apply.
    pub(crate) fn route(
        &self,
        route: &str,
        answer: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> &Self {
        self.state().routes.push((route.into(), Arc::new(answer)));
        self
    }

    /// Faults queue up: each serves one request.
    pub(crate) fn on_next_write(&self, fault: Fault) -> &Self {
        self.state().faults.push((Trigger::Write, fault));
        self
    }

    pub(crate) fn on_next_read(&self, fault: Fault) -> &Self {
        self.state().faults.push((Trigger::Read, fault));
        self
    }

    /// For the next request to one route, such as `GET /v1/refunds/*`.
    pub(crate) fn on_next(&self, route: &str, fault: Fault) -> &Self {
        self.state().faults.push((Trigger::Route(route.into()), fault));
        self
    }

    /// Waits until a request stands at a `HoldBefore` or a `HoldAfter`.
    #[track_caller]
    pub(crate) fn await_held(&self) {
        eventually("the target holds a request", || self.state().held > 0);
    }

    /// Lets the requests go on that are held now, and ends stale reads.
    pub(crate) fn release(&self) {
        let mut state = self.state();
        state.releases += 1;
        state.held = 0;
        state.stale = None;
        self.shared.released.notify_all();
    }

    /// Closes the port, so that connections are refused. The ledger stays.
    pub(crate) fn stop(&self) {
        let Some(listener) = self.listener.lock().take() else { return };
        self.state().stopped = true;
        self.release();
        // Only a connection wakes a thread that waits for one.
        let _ = TcpStream::connect(self.address);
        let _ = listener.join();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock()
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Shared {
    fn serve(&self, mut stream: TcpStream) {
        if let Some(request) = Request::read(&mut stream) {
            let _ = stream.write_all(&self.reply(&request));
        }
    }

    /// The bytes to send before the connection is closed.
    fn reply(&self, request: &Request) -> Vec<u8> {
        let mut state = self.state.lock();
        state.ledger.push(request.clone());
        if state.token.is_some() && request.credential() != state.token.as_deref() {
            return Response::error(401, "Wrong credential").bytes();
        }
        let (fault, releases) = (state.take_fault(request), state.releases);
        match fault {
            Some(Fault::StatusBefore(status)) => return Response::error(status, "A fault").bytes(),
            Some(Fault::DropBefore) => return Vec::new(),
            Some(Fault::HoldBefore) => self.hold(&mut state, releases),
            Some(Fault::StaleReads(reads)) => state.stale = Some((state.world.clone(), reads)),
            _ => {}
        }
        let route = state.routes.iter().rfind(|(route, _)| request.is(route));
        let response = match route.map(|(_, answer)| answer.clone()) {
            // A test's own route may take its time, or use the target.
            Some(answer) => MutexGuard::unlocked(&mut state, || answer(request)),
            None if fault == Some(Fault::Ignore) => state.world.clone().answer(request),
            None => state.world_for(request).answer(request),
        };
        let mut bytes = response.bytes();
        match fault {
            Some(Fault::StatusAfter(status)) => bytes = Response::error(status, "A fault").bytes(),
            Some(Fault::DropAfter) => bytes.clear(),
            Some(Fault::CutReply) => bytes.truncate(bytes.len() - response.body.len() / 2 - 3),
            Some(Fault::HoldAfter) => self.hold(&mut state, releases),
            _ => {}
        }
        bytes
    }

    /// `releases` is their count when the request arrived: one that came while its route ran is for it too.
    fn hold(&self, state: &mut MutexGuard<'_, State>, releases: usize) {
        state.held += usize::from(state.releases == releases);
        self.released.wait_while(state, |state| state.releases == releases && !state.stopped);
    }
}

impl State {
    fn take_fault(&mut self, request: &Request) -> Option<Fault> {
        let index = self.faults.iter().position(|(trigger, _)| match trigger {
            Trigger::Read => request.is_read(),
            Trigger::Write => !request.is_read(),
            Trigger::Route(route) => request.is(route),
        })?;
        Some(self.faults.remove(index).1)
    }

    fn world_for(&mut self, request: &Request) -> &mut World {
        match &mut self.stale {
            Some((before, reads)) if request.is_read() && *reads > 0 => {
                *reads -= 1;
                before
            }
            _ => &mut self.world,
        }
    }
}

impl World {
    fn answer(&mut self, request: &Request) -> Response {
        (self.dns.answer(request))
            .or_else(|| self.stripe.answer(request))
            .or_else(|| self.home.answer(request))
            .unwrap_or_else(|| Response::error(404, "Not found"))
    }
}
