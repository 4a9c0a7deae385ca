//! Plays a payment service, a DNS server, a shutter and a guard. It misbehaves as the seed says, and
//! keeps the ledger.

use std::{collections::HashMap, future::pending, net::Ipv4Addr, sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::time::{Instant, sleep};
use writgate_core::{
    action::ActionSpec,
    budget::CallMemory,
    code::Code,
    grant::{GrantId, ReadPermit},
    intent::Intent,
    lifecycle::run::{Cleared, ReadBack},
    names::ProposalId,
    observation::Observation,
    outcome::{ReadLog, Reading},
    plan::{Fate, HttpReply, PlannedWrite, Receipt, Sent},
    value::{Failure, Fields, Value},
};
use writgate_executor::{Action, Inspection, StopCheck};
use writgate_sandbox::Writes;
use writgate_simulator::{
    faults::*,
    script::{COVER_STOP, DNS, Deed, REFUND, STATE_GET},
};
use writgate_store::Clock;

use crate::{
    config::{deed_of, place_of},
    process::Process,
    world::World,
};

/// The connection's `timeout`.
const TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Target {
    /// For each charge and name: what took effect, by which proposal, and from when reads show it.
    effects: HashMap<String, Vec<(Deed, ProposalId, Instant)>>,
    /// For a charge or name, what a proxy answers to its reads, and until when.
    outages: HashMap<String, (u16, Instant)>,
}

impl Target {
    fn visible(&self, place: &str) -> impl DoubleEndedIterator<Item = (&Deed, ProposalId)> {
        let effects = self.effects.get(place).into_iter().flatten();
        effects.filter(|(.., from)| *from <= Instant::now()).map(|(deed, by, _)| (deed, *by))
    }
}

fn value_of(deed: &Deed) -> Value {
    match deed {
        Deed::Refund { amount, .. } => Value::Integer(*amount as i64),
        Deed::Record { address, .. } => Value::Text(address.to_string()),
    }
}

/// The host's comparison of one observed value with the plan. The only fact is called `value`.
pub(crate) fn read_back(intent: &Intent, seen: Result<Value, Failure>, log: &ReadLog) -> ReadBack {
    let expect = &intent.plan.as_ref().unwrap().expect;
    let observed = seen.map(|value| Observation::Values([(expect[0].name.clone(), value)].into()));
    let facts = intent.facts.as_ref().map(|facts| (&["value"][..], facts));
    ReadBack { reading: Reading::of(expect, facts, observed, log), retry_at: None }
}

pub(crate) fn answered(status: u16) -> ReadLog {
    let (mut log, reply) =
        (ReadLog::default(), HttpReply { status, headers: Vec::new(), body: Vec::new() });
    log.note_http(&reply, Default::default());
    log
}

pub(crate) struct ScriptedAction {
    pub spec: ActionSpec,
    pub process: Process,
}

impl ScriptedAction {
    fn world(&self) -> &Arc<World> {
        self.process.world()
    }

    /// One request, of which `look` gives the reply unless it is spoilt.
    async fn read<T>(
        &self,
        boundary: &str,
        place: &str,
        look: impl FnOnce(&Target) -> T,
    ) -> (Result<T, Failure>, ReadLog) {
        self.process.reach(boundary).await;
        let outage = self.world().target.lock().outages.get(place).copied();
        let fault = match outage.filter(|(_, until)| Instant::now() < *until) {
            Some((status, _)) => Fault::StatusBefore(status),
            None => self.world().fault("read", &READ_FAULTS),
        };
        let (lost, mut log) =
            (Failure::new(Code::TargetError, "No usable reply."), ReadLog::default());
        match fault {
            Fault::None => {
                let seen = look(&self.world().target.lock());
                self.world().delay().await;
                return (Ok(seen), answered(200));
            }
            Fault::StatusBefore(status) => return (Err(lost), answered(status)),
            Fault::LateReply => sleep(TIMEOUT).await,
            _ => {}
        }
        log.note_failure(&lost);
        (Err(lost), log)
    }

    fn halt(&self, proposal: ProposalId) -> Fault {
        if self.world().has_faults() && self.world().roll(LOST_HALT) == 0 {
            return Fault::LostBefore;
        }
        self.world().record.lock().halt_arrives(proposal);
        Fault::None
    }

    fn write(&self, proposal: ProposalId, deed: Deed) -> Fault {
        let (world, fault) = (self.world().clone(), self.world().fault("write", &WRITE_FAULTS));
        let entry = world.record.lock().write_arrives(proposal, deed.clone());
        world.record.lock().writes[entry].fault = fault;
        // The request has left, so it takes effect whether or not its sender lives on.
        self.process.survives("during a write, before its effect");
        match fault {
            Fault::LateEffect => drop(tokio::spawn(async move {
                sleep(LATE).await;
                take_effect(&world, entry, fault);
            })),
            _ if fault.takes_effect() => take_effect(&world, entry, fault),
            _ => {}
        }
        fault
    }
}

fn take_effect(world: &World, entry: usize, fault: Fault) {
    let (target, now) = (&mut *world.target.lock(), Instant::now());
    let write = &mut world.record.lock().writes[entry];
    write.took_effect = true;
    let (place, from) =
        (write.deed.place(), if fault == Fault::StaleReads { now + STALE_FOR } else { now });
    let effects = target.effects.entry(place.into()).or_default();
    effects.push((write.deed.clone(), write.proposal, from));
    match (fault, &write.deed) {
        (Fault::ReadsAnswered(status), deed) => {
            let down_for = PROXY_DOWN_FOR[usize::from(matches!(deed, Deed::Record { .. }))];
            target.outages.insert(place.into(), (status, now + down_for));
        }
        (Fault::Overwritten, &Deed::Record { ttl, .. }) => {
            // Numbered, so that it is never what the name held before.
            let address = Ipv4Addr::from_bits(OUTSIDERS_ADDRESS.to_bits() + entry as u32);
            effects.push((Deed::Record { name: place.into(), address, ttl }, write.proposal, now));
        }
        _ => {}
    }
}

#[async_trait]
impl Action for ScriptedAction {
    fn spec(&self) -> &ActionSpec {
        &self.spec
    }

    fn is_read(&self) -> bool {
        *self.spec.name == *STATE_GET
    }

    fn settle(&self) -> Duration {
        Duration::from_secs(if *self.spec.name == *REFUND { 5 } else { 2 })
    }

    async fn inspect(&self, permit: &ReadPermit, _: &Clock) -> Inspection {
        let place = place_of(&permit.intent().params);
        let look = |target: &Target| match &*self.spec.name {
            REFUND => Value::Integer(target.visible(place).count() as i64),
            _ => target
                .visible(place)
                .last()
                .map_or(Value::Text(String::new()), |(deed, _)| value_of(deed)),
        };
        let (seen, _) = self.read("during a read", place, look).await;
        let facts = seen.map(|value| Fields::from_iter([("value".into(), value.into())]));
        Inspection { facts, has_heard: true }
    }

    /// Like a hostile handler, it asks for more writes than it has planned.
    async fn apply(&self, _: &Intent, writes: Arc<dyn Writes>) -> Result<Receipt, Failure> {
        let memory = CallMemory::unshared();
        let first = writes.send_next(&memory).await;
        let _ = writes.send_next(&memory).await;
        first.map(|_| Receipt::default())
    }

    async fn check_guards(&self, permit: &ReadPermit) -> Result<bool, Failure> {
        let (record, id) = (&self.world().record, permit.intent().proposal_id);
        let look = |_: &Target| {
            let record = &mut *record.lock();
            let (now, is_on) = (record.tick(), record.guard_is_on());
            record.checked_after.insert(id, now);
            record.guard_passes += usize::from(is_on && *self.spec.name != *COVER_STOP);
            is_on
        };
        match self.read("during a guard's read", "", look).await.0 {
            Ok(true) => Ok(true),
            Ok(false) => Err(Failure::new(Code::GuardOff, "The guard is off.")),
            Err(_) => Err(Failure::new(Code::GuardUnreachable, "The guard cannot be read.")),
        }
    }

    async fn send(&self, write: Cleared, _: &CallMemory, _: StopCheck<'_>) -> (Fate, Option<Sent>) {
        if !self.process.survives("just before a write") {
            return pending().await;
        }
        let proposal = write.permit().intent().proposal_id;
        let is_spent = self.world().command(|tx| {
            let rounds = 1..=tx.load(proposal)?.map_or(0, |stored| stored.record().round);
            rounds
                .map(|round| tx.spent_at(GrantId { proposal, round }))
                .try_fold(false, |any, at| Ok(any || at?.is_some()))
        });
        if !is_spent {
            let violation = format!("P3: {proposal} was sent, and no spend of its grant is stored");
            self.world().record.lock().violations.push(violation);
        }
        let PlannedWrite::Http(request) = write.write() else {
            panic!("no handler here plans that")
        };
        let fault = match deed_of(
            &serde_json::from_slice(&request.body.as_ref().unwrap().bytes()).unwrap(),
        ) {
            Some(deed) => self.write(proposal, deed),
            None => self.halt(proposal),
        };
        self.process.reach("during a write, after its effect").await;
        let failure = |code| Failure::new(code, "The write met trouble.");
        match fault {
            Fault::StatusBefore(status) | Fault::StatusAfter(status) => {
                (Fate::of_status(status, failure), None)
            }
            Fault::LostBefore | Fault::LostAfter => (Fate::Unknown(failure(Code::ReplyLost)), None),
            Fault::LateEffect | Fault::LateReply => {
                sleep(TIMEOUT).await;
                (Fate::Unknown(failure(Code::TargetTimeout)), None)
            }
            Fault::CutReply => (Fate::Accepted, None),
            Fault::None
            | Fault::Ignored
            | Fault::StaleReads
            | Fault::ReadsAnswered(_)
            | Fault::Overwritten => (
                Fate::Accepted,
                Some(Sent::Http(HttpReply { status: 200, headers: Vec::new(), body: Vec::new() })),
            ),
        }
    }

    async fn observe(&self, permit: &ReadPermit, _: Option<&Receipt>, _: &Clock) -> ReadBack {
        let (intent, place) = (permit.intent(), place_of(&permit.intent().params));
        let look = |target: &Target| {
            let shown = match &*self.spec.name {
                REFUND => target.visible(place).find(|(_, by)| *by == intent.proposal_id),
                DNS => target.visible(place).last(),
                _ => return Value::Flag(true),
            };
            self.world().record.lock().shown.extend(shown.map(|(deed, _)| deed.wish()));
            let nothing =
                if *self.spec.name == *DNS { Value::Text(String::new()) } else { Value::Nothing };
            shown.map_or(nothing, |(deed, _)| value_of(deed))
        };
        let (seen, log) = self.read("during a read", place, look).await;
        read_back(intent, seen, &log)
    }
}
