//! Holds the target's ledger, the answers, the store and the audit log against the promises.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::from_value;
use writgate_core::{
    audit::{Event, Subject},
    batch::Place,
    code::Code,
    names::ProposalId,
    proposal::State,
    value::Fields,
};

use crate::{
    record::{Answer, Halt, Record, Tick, Write},
    script::{
        AGENTS, CHANGES_PER_NAME, COVER_STOP, Deed, HOUSEHOLD, STATE_GET, Wish, refund_budget,
    },
};

const OUTCOMES: [Event; 4] = [Event::Executed, Event::Denied, Event::Failed, Event::Unconfirmed];

/// What the checker needs of an audit entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Audited {
    pub event: Event,
    pub subject: Subject,
    /// An agent gives its wish's number as the reason.
    wish: Option<usize>,
    place: Option<Place>,
    /// An undo has the wish whose value it brings back.
    undoes: Option<ProposalId>,
}

impl Audited {
    pub fn new(event: Event, subject: Subject, detail: &Fields) -> Self {
        let wish =
            detail.get("reason").and_then(|reason| reason.as_str()?.lines().last()?.parse().ok());
        let place = detail.get("batch").and_then(|it| from_value(it.clone()).ok());
        let undoes = detail.get("undoes").and_then(|it| it.as_str()?.parse().ok());
        Self { event, subject, wish, place, undoes }
    }
}

/// What the store holds when a run is over.
#[derive(Debug, PartialEq, Eq)]
pub struct Stored {
    /// From its first entry on.
    pub audit: Vec<Audited>,
    pub states: BTreeMap<ProposalId, State>,
}

struct Checker<'a> {
    wishes: &'a [Wish],
    record: &'a Record,
    stored: &'a Stored,
    /// Each proposal's entries, oldest first.
    timelines: HashMap<ProposalId, Vec<&'a Audited>>,
    violations: Vec<String>,
}

macro_rules! require {
    ($checker:expr, $holds:expr, $($violation:tt)*) => {
        if !$holds {
            $checker.violations.push(format!($($violation)*));
        }
    };
}

/// Adds every violation to the record, under its promise's number, and counts the outcomes.
pub fn check(wishes: &[Wish], record: &mut Record, stored: &Stored) {
    let mut checker =
        Checker { wishes, record, stored, timelines: HashMap::new(), violations: Vec::new() };
    for entry in &stored.audit {
        if let Some(id) = entry.subject.proposal_id {
            checker.timelines.entry(id).or_default().push(entry);
        }
        let is_alarm = matches!(entry.event, Event::Tampered | Event::GrantRefused);
        require!(checker, !is_alarm, "P7: a false alarm: {entry:?}");
    }
    record.writes.iter().enumerate().for_each(|(nth, write)| checker.check_write(nth, write));
    checker.check_series();
    stored.states.iter().for_each(|(&id, &state)| checker.check_outcome(id, state));
    record.answers.iter().for_each(|answer| checker.check_answer(answer));
    record.denials.iter().for_each(|&(wish, asked)| checker.check_denial(wish, asked));

    let writes_with = |fits: fn(&Audited) -> bool| {
        let proposed =
            record.writes.iter().filter_map(|it| checker.last(it.proposal, &[Event::Proposed]));
        proposed.filter(|it| fits(it)).count()
    };
    let mut counts = BTreeMap::from([
        ("proposals".to_owned(), stored.states.len()),
        ("writes".into(), record.writes.len()),
        ("halts".into(), record.halts.len()),
        ("writes of later steps".into(), writes_with(|it| it.place.is_some_and(|it| it.index > 0))),
        ("writes that undo".into(), writes_with(|it| it.undoes.is_some())),
    ]);
    for (&id, state) in &stored.states {
        *counts.entry(format!("ended {state}")).or_default() += 1;
        let code = checker.last(id, &OUTCOMES).and_then(|entry| entry.subject.code.as_ref());
        if let Some(code) = code.filter(|code| **code != Code::Executed) {
            *counts.entry(format!("ended {state}: {code}")).or_default() += 1;
        }
    }
    let violations = checker.violations;
    record.violations.extend(violations);
    record.counts.extend(counts.into_iter().filter(|(_, count)| *count > 0));
}

impl<'a> Checker<'a> {
    fn last(&self, id: ProposalId, events: &[Event]) -> Option<&'a Audited> {
        self.timelines.get(&id)?.iter().copied().rfind(|entry| events.contains(&entry.event))
    }

    fn wish_of(&self, id: ProposalId) -> Option<&'a Wish> {
        self.wishes.get(self.last(id, &[Event::Proposed])?.wish?)
    }

    fn undone_by(&self, id: ProposalId) -> Option<ProposalId> {
        self.last(id, &[Event::Proposed])?.undoes
    }

    /// Alone, for the write that it undoes, and with the other steps of its batch.
    fn votes_needed(&self, id: ProposalId) -> Option<usize> {
        let own = |id| {
            let for_undo =
                self.undone_by(id).map_or(Some(0), |first| Some(self.votes_needed(first)?.max(1)));
            Some(self.wish_of(id)?.deed.votes_needed()?.max(for_undo?))
        };
        match self.last(id, &[Event::Proposed])?.place {
            Some(place) => (0..place.steps)
                .try_fold(0, |most, index| Some(own(place.id.step(index))?.max(most))),
            None => own(id),
        }
    }

    /// A step is granted only after the one before it is executed, and an undo only after its write.
    fn check_order(&mut self, id: ProposalId, granted: &Audited) {
        let place = self.last(id, &[Event::Proposed]).and_then(|entry| entry.place);
        let before = place.filter(|it| it.index > 0).map(|it| it.id.step(it.index - 1));
        let position =
            |entry: &Audited| self.stored.audit.iter().position(|it| std::ptr::eq(it, entry));
        for earlier in before.into_iter().chain(self.undone_by(id)) {
            let executed = self.last(earlier, &[Event::Executed]).and_then(position);
            let is_in_order = executed.is_some() && executed < position(granted);
            require!(self, is_in_order, "P3: {id} was granted before {earlier} was executed");
        }
    }

    /// Nothing was sent without a decision, other than was decided, or after a stop.
    fn check_write(&mut self, nth: usize, write: &Write) {
        let (id, record, sent) = (write.proposal, self.record, &write.deed);
        let (granted, spend) = (self.last(id, &[Event::Granted]), self.last(id, &[Event::Spent]));
        let (Some(wish), Some(granted), Some(spend), Some(checked_after)) =
            (self.wish_of(id), granted, spend, write.checked_after)
        else {
            return require!(self, false, "P1: {id} was sent without a recorded grant and spend");
        };
        let is_same_intent = granted.subject.intent_hash == spend.subject.intent_hash;
        require!(self, is_same_intent, "P2: {id} ran another intent than was granted");
        require!(self, *sent == wish.deed, "P2: {id} asked for {:?} and sent {sent:?}", wish.deed);

        let votes = record.votes.iter().filter(|(on, _, at)| *on == id && *at < checked_after);
        let voters = votes.map(|(_, person, _)| person).collect::<BTreeSet<_>>().len();
        let (counted, needed) =
            (voters.min(granted.subject.approvers.len()), self.votes_needed(id));
        self.check_order(id, granted);
        let is_decided = needed.is_some_and(|needed| needed <= counted);
        require!(self, is_decided, "P7: {id} was sent with {counted} votes, and needed {needed:?}");

        let has_own_read = nth < write.guard_passes_before;
        require!(self, has_own_read, "P5: {id} was sent without a guard's read of its own");
        let agent = AGENTS.iter().position(|it| granted.subject.agent.as_deref() == Some(it));
        self.check_stops(id, agent.unwrap_or(wish.agent), checked_after, write.arrived);
        for change in record.changes.iter().filter(|change| change.action == sent.action()) {
            let is_outdated = record.first_seen[&id] < change.began && change.done < checked_after;
            require!(self, !is_outdated, "P2: {id} ran after its action had changed");
        }
    }

    fn check_stops(&mut self, id: ProposalId, agent: usize, checked_after: Tick, arrived: Tick) {
        for stop in self.record.stops.iter().filter(|stop| stop.agent.is_none_or(|it| it == agent))
        {
            let is_within = stop.began < checked_after && stop.ended.is_none_or(|at| arrived < at);
            require!(self, !is_within, "P5: {id} was sent past the {}", stop.what);
        }
    }

    /// No stop ends a read, and no limit a read or a halt. A halt is a write like any other.
    fn check_household(&mut self, id: ProposalId, state: State, outcome: &Subject) {
        let code = outcome.code.clone().unwrap_or(Code::Executed);
        require!(self, code != Code::LimitExceeded, "P9: {id} was limited");
        if outcome.action.as_deref() == Some(STATE_GET) {
            let is_stopped = code == Code::Paused || code.is_guard_refusal();
            return require!(self, !is_stopped, "P9: the read {id} ended as {code}");
        }
        let last = self.last(id, &[Event::Duplicate, Event::Spent]).map(|entry| entry.event);
        let is_late = last == Some(Event::Duplicate) && self.last(id, &[Event::Spent]).is_some();
        require!(self, !is_late, "P9: {id} stood in for a halt after its own had left");
        let sent: Vec<_> = self.record.halts.iter().filter(|halt| halt.proposal == id).collect();
        match (state, sent.as_slice()) {
            (State::Denied | State::Unconfirmed, []) => {}
            (
                State::Executed | State::Unconfirmed,
                [Halt { checked_after: Some(checked_after), arrived, .. }],
            ) => self.check_stops(id, HOUSEHOLD, *checked_after, *arrived),
            _ => {
                require!(self, false, "P3, P4: {id} is {state}, and was sent {} times", sent.len())
            }
        }
    }

    /// Nothing was sent twice, or past a limit.
    fn check_series(&mut self) {
        let mut totals = HashMap::new();
        for Write { proposal, deed, .. } in &self.record.writes {
            let wish = &self.wishes[deed.wish()];
            let mut counts = vec![(format!("P3: the writes of {proposal}"), 1, 1)];
            if wish.is_done_once() && self.undone_by(*proposal).is_none() {
                counts.push((format!("P3: the writes for wish {}", wish.number), 1, 1));
            }
            counts.push(match deed {
                Deed::Refund { amount, .. } => {
                    let what = format!("limit: the refunds of agent {}", wish.agent);
                    (what, *amount, refund_budget(self.wishes.len()))
                }
                Deed::Record { name, .. } => {
                    (format!("limit: the changes to {name}"), 1, CHANGES_PER_NAME)
                }
            });
            for (what, amount, max) in counts {
                let total: &mut usize = totals.entry(what.clone()).or_default();
                *total += amount;
                require!(
                    self,
                    *total <= max,
                    "{what} come to {total}, over {max}, with {proposal}"
                );
            }
        }
    }

    /// No `executed` is false, no `denied` was sent, and no `failed` has happened or still may.
    fn check_outcome(&mut self, id: ProposalId, state: State) {
        let Some(outcome) =
            self.last(id, &OUTCOMES).filter(|it| it.event.as_str() == state.as_str())
        else {
            return require!(self, false, "P8: {id} is {state}, which is not its audited outcome");
        };
        if matches!(outcome.subject.action.as_deref(), Some(STATE_GET | COVER_STOP)) {
            return self.check_household(id, state, &outcome.subject);
        }
        let Some(wish) = self.wish_of(id) else {
            return require!(self, false, "P8: {id} is not audited");
        };
        let writes = &self.record.writes;
        let write = writes.iter().find(|write| write.proposal == id);
        match state {
            State::Executed => {
                let has_happened = writes.iter().any(|it| it.took_effect && it.deed == wish.deed);
                require!(self, has_happened, "P4: {id} is executed, and never took effect");
                let was_shown = self.record.shown.contains(&wish.number);
                require!(self, was_shown, "P4: {id} is executed, and no read showed it");
            }
            State::Denied => require!(self, write.is_none(), "P4: {id} is denied, and was sent"),
            State::Failed => {
                let has_happened = write.is_some_and(|write| write.took_effect);
                require!(self, !has_happened, "P4: {id} is failed, and took effect");
                let is_known = write.is_some_and(|write| write.fault.is_answered());
                require!(self, is_known, "P4: {id} is failed, and the target never said so");
            }
            _ => {}
        }
    }

    /// No request is told `denied` if one that it repeats has been sent.
    fn check_denial(&mut self, wish: usize, asked: Tick) {
        let was_sent = |write: &Write| write.arrived < asked && write.deed.wish() == wish;
        let is_untrue = self.wishes[wish].is_done_once() && self.record.writes.iter().any(was_sent);
        require!(self, !is_untrue, "P4: wish {wish} was sent, and its retry was denied");
    }

    /// Nothing that was acknowledged is lost or taken back.
    fn check_answer(&mut self, answer: &Answer) {
        let (id, told) = (answer.proposal, answer.state);
        let Some(&state) = self.stored.states.get(&id) else {
            return require!(self, false, "P8: {id} was acknowledged, and is lost");
        };
        let is_settled = matches!(told, State::Executed | State::Denied | State::Failed);
        require!(self, !is_settled || state == told, "P8: {id} was told {told}, and is {state}");
        let entry = answer.audit_id.and_then(|number| self.stored.audit.get(number as usize - 1));
        let is_kept = entry.is_some_and(|entry| entry.subject.proposal_id == Some(id));
        require!(self, is_kept, "P8: the entry that {answer:?} names is lost");
    }
}
