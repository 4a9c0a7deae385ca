//! Plays Stripe, PowerDNS and a guard, misbehaves as the seed says, and keeps the ledger.

use std::{
    collections::HashMap,
    io::Write as _,
    net::{Ipv4Addr, TcpListener, TcpStream},
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    thread,
    time::Instant,
};

use parking_lot::Mutex;
use writgate_simulator::{faults::*, script::Deed};

use super::{Run, cluster::Victim, household};
use crate::harness::{Request, Response, TOKEN, Value, json};

/// What took effect, by which proposal, and from when reads show it.
type Effect = (Deed, String, Instant);

pub(super) struct Target {
    listener: TcpListener,
    /// For each charge and name.
    effects: Mutex<HashMap<String, Vec<Effect>>>,
    /// For a charge or name, what a proxy answers to its reads, and until when.
    outages: Mutex<HashMap<String, (u16, Instant)>>,
    reads: AtomicUsize,
}

impl Target {
    pub(super) fn bind() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        Self {
            listener,
            effects: Mutex::default(),
            outages: Mutex::default(),
            reads: AtomicUsize::new(0),
        }
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}", self.listener.local_addr().unwrap())
    }

    pub(super) fn serve(&self, run: &Run) {
        thread::scope(|scope| {
            scope.spawn(|| {
                run.wake_at_end(|| drop(TcpStream::connect(self.listener.local_addr().unwrap())))
            });
            for mut stream in self.listener.incoming().flatten().take_while(|_| run.goes_on()) {
                scope.spawn(move || {
                    let Some(request) = Request::read(&mut stream) else { return };
                    assert_eq!(request.credential(), Some(TOKEN));
                    let _ = stream.write_all(&self.reply(run, &request));
                });
            }
        });
    }

    fn reply(&self, run: &Run, request: &Request) -> Vec<u8> {
        if let Some(reply) = household::reply(run, request).or_else(|| self.proxy_reply(request)) {
            return reply;
        }
        let (fault, response) =
            if request.is_read() { self.read(run, request) } else { self.write(run, request) };
        if fault != Fault::None {
            run.count(format!(
                "fault in a {}: {fault:?}",
                if request.is_read() { "read" } else { "write" }
            ));
        }
        let mut bytes = response.bytes();
        match fault {
            // It quotes the credential, as real services do, and that must get no further (P1).
            Fault::StatusBefore(status) | Fault::StatusAfter(status) => {
                bytes = Response::error(status, &format!("Trouble with the key {TOKEN}")).bytes();
            }
            Fault::LostBefore | Fault::LostAfter => bytes.clear(),
            Fault::CutReply => bytes.truncate(bytes.len() - response.body.len() / 2 - 3),
            Fault::LateReply => thread::sleep(LATE),
            _ => {}
        }
        bytes
    }

    fn proxy_reply(&self, request: &Request) -> Option<Vec<u8>> {
        let place = request.field("rrset_name").or(request.field("charge"));
        let place = place.as_deref().or(request.path.rsplit('/').next())?.split("-for-").next()?;
        let (status, until) = *self.outages.lock().get(place.trim_end_matches('.'))?;
        let page = Response::new(status, "<h1>No route</h1>").header("content-type", "text/html");
        (request.is_read() && Instant::now() < until).then(|| page.bytes())
    }

    fn read(&self, run: &Run, request: &Request) -> (Fault, Response) {
        let fault = run.fault("read", self.reads.fetch_add(1, SeqCst), &READ_FAULTS);
        if request.path == "/flag" {
            run.crash_at("during a guard's read", Victim::Executor);
            let record = &mut *run.record.lock();
            let is_on = record.guard_is_on();
            record.guard_passes += usize::from(is_on);
            return (fault, Response::json(json!({ "on": is_on })));
        }
        run.crash_at("during a read", Victim::Executor);
        let visible = |place: &str| {
            let mut effects = self.effects.lock().get(place).cloned().unwrap_or_default();
            effects.retain(|(.., from)| *from <= Instant::now());
            effects
        };
        let show = |deed: &Deed, proposal: &str| {
            run.record.lock().shown.insert(deed.wish());
            describe(deed, proposal)
        };
        let body = match request.path.split('/').collect::<Vec<_>>()[1..] {
            ["v1", "charges", charge] => {
                let amounts = visible(charge)
                    .into_iter()
                    .map(|(deed, ..)| describe(&deed, "")["amount"].as_u64());
                json!({ "amount": 999_999_999, "amount_refunded": amounts.flatten().sum::<u64>(), "currency": "usd" })
            }
            ["v1", "refunds"] => {
                let refunds = visible(&request.field("charge").unwrap());
                json!({ "data": refunds.iter().map(|(deed, proposal, _)| show(deed, proposal)).collect::<Vec<_>>() })
            }
            ["v1", "refunds", id] => {
                let (charge, proposal) = id.split_once("-for-").unwrap();
                let found = visible(charge).into_iter().find(|(_, by, _)| by == proposal);
                let Some((deed, ..)) = found else {
                    return (fault, Response::error(404, "No such refund"));
                };
                show(&deed, proposal)
            }
            [.., "zones"] => json!([]),
            // The whole zone is read only before a write, so it is no evidence of one.
            _ if request.field("rrset_name").is_none() => {
                let places: Vec<_> = self.effects.lock().keys().cloned().collect();
                let latest = places.iter().filter_map(|place| visible(place).pop());
                let records = latest.filter(|(deed, ..)| matches!(deed, Deed::Record { .. }));
                json!({ "rrsets": Vec::from_iter(records.map(|(deed, ..)| describe(&deed, ""))) })
            }
            _ => {
                let latest =
                    visible(request.field("rrset_name").unwrap().trim_end_matches('.')).pop();
                json!({ "rrsets": Vec::from_iter(latest.map(|(deed, ..)| show(&deed, ""))) })
            }
        };
        (fault, Response::json(body))
    }

    fn write(&self, run: &Run, request: &Request) -> (Fault, Response) {
        let (deed, proposal) = (deed_of(request), proposal_of(request));
        let fault = run.fault("write", deed.wish(), &WRITE_FAULTS);
        let entry = run.record.lock().write_arrives(proposal.parse().unwrap(), deed.clone());
        run.crash_at("during a write, before its effect", Victim::Executor);
        if fault == Fault::LateEffect {
            thread::sleep(LATE);
        }
        if fault.takes_effect() {
            let (Deed::Refund { charge: place, .. } | Deed::Record { name: place, .. }) = &deed;
            let (mut effects, now) = (self.effects.lock(), Instant::now());
            let from = if fault == Fault::StaleReads { now + STALE_FOR } else { now };
            effects.entry(place.clone()).or_default().push((deed.clone(), proposal.clone(), from));
            match (fault, &deed) {
                (Fault::ReadsAnswered(status), _) => {
                    let down_for = PROXY_DOWN_FOR[usize::from(matches!(deed, Deed::Record { .. }))];
                    self.outages.lock().insert(place.clone(), (status, now + down_for));
                }
                (Fault::Overwritten, Deed::Record { name, ttl, .. }) => {
                    // Numbered, so that it is never what the name held before.
                    let address = Ipv4Addr::from_bits(OUTSIDERS_ADDRESS.to_bits() + entry as u32);
                    let theirs = Deed::Record { name: name.clone(), address, ttl: *ttl };
                    effects.entry(name.clone()).or_default().push((theirs, String::new(), now));
                }
                _ => {}
            }
            run.record.lock().writes[entry].took_effect = true;
        }
        run.crash_at("during a write, after its effect", Victim::Executor);
        run.record.lock().writes[entry].fault = fault;
        (fault, Response::json(describe(&deed, &proposal)))
    }
}

impl Run {
    fn fault(&self, purpose: &str, nth: usize, faults: &[(usize, Fault)]) -> Fault {
        if self.has_faults() { self.dice.pick(purpose, nth, faults) } else { Fault::None }
    }
}

pub(super) fn proposal_of(write: &Request) -> String {
    write.header("idempotency-key").unwrap().rsplit_once('-').unwrap().0.to_owned()
}

fn deed_of(request: &Request) -> Deed {
    if request.is("POST /v1/refunds") {
        let amount = request.field("amount").unwrap().parse().unwrap();
        return Deed::Refund { charge: request.field("charge").unwrap(), amount };
    }
    let set = &request.json()["rrsets"][0];
    Deed::Record {
        name: set["name"].as_str().unwrap().trim_end_matches('.').into(),
        address: set["records"][0]["content"].as_str().unwrap().parse().unwrap(),
        ttl: set["ttl"].as_u64().unwrap() as usize,
    }
}

fn describe(deed: &Deed, proposal: &str) -> Value {
    match deed {
        Deed::Refund { charge, amount } => json!({
            "id": format!("{charge}-for-{proposal}"), "charge": charge, "amount": amount, "status": "succeeded",
            "metadata": { "writgate_proposal": proposal },
        }),
        Deed::Record { name, address, ttl } => {
            json!({ "name": format!("{name}."), "type": "A", "ttl": ttl, "records": [{ "content": address }] })
        }
    }
}
