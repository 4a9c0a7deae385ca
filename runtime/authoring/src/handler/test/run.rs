//! Takes one proposal through typing, `inspect`, `plan`, `apply` and `observe`.
//!
//! The outcome comes from `core::outcome`, as an executor's does. No time passes: the settle time is
//! over once the script has nothing new to say.

use std::{collections::BTreeSet, sync::Arc};

use miette::{IntoDiagnostic, Result};
use writgate_core::{
    action::{ActionSpec, Binding},
    caps::{Caps, Timing},
    code::Code,
    outcome::{Delivery, Moment, Outcome, ReadLog, Reading},
    plan::{Plan, PlannedWrite},
    proposal::Kind,
    value::{Failure, Fields},
};
use writgate_sandbox::{Handler, PinnedAction};

use super::{
    file::{FinalState, Read, Script, proposal_id},
    script::{Target, Unscripted},
};

/// The host's codes for a handler that crashed, passed a limit or broke the contract.
const VIOLATIONS: [Code; 8] = [
    Code::HandlerTrapped,
    Code::HandlerMisbehaved,
    Code::HandlerCallLimit,
    Code::HandlerCpuLimit,
    Code::HandlerMemoryLimit,
    Code::HandlerSizeLimit,
    Code::InvalidFacts,
    Code::InvalidPlan,
];

pub(super) struct Harness {
    pub handler: Arc<Handler>,
    pub caps: Caps,
    spec: ActionSpec,
}

/// How far a proposal got.
#[derive(Default)]
pub(super) struct Trace {
    /// The params after typing, in their normal form.
    pub params: Option<Fields>,
    pub facts: Option<Fields>,
    pub plan: Option<Plan>,
    /// The writes that have left, with the ids at their placeholders.
    pub sent: Vec<PlannedWrite>,
    /// The faults that fail a case whatever its outcome, without duplicates.
    pub faults: Vec<Failure>,
    /// The keys of `after` that have answered a read.
    pub read_after: BTreeSet<Read>,
}

pub(super) struct Run {
    pub end: FinalState,
    pub cause: Option<Failure>,
    pub observed: Option<Fields>,
    pub trace: Trace,
}

impl Harness {
    pub(super) fn new(handler: Arc<Handler>, caps: Caps) -> Result<Self> {
        let spec = ActionSpec {
            name: "test".parse().into_diagnostic()?,
            connection: "test".parse().into_diagnostic()?,
            settings: Fields::new(),
            halt: false,
            binding: Binding { handler: handler.digest(), setup: handler.digest() },
            former_setups: Vec::new(),
        };
        Ok(Self { handler, caps, spec })
    }

    pub(super) async fn run(
        &self,
        settings: &Fields,
        sent: &Fields,
        script: &Arc<Script>,
        unscripted: Unscripted,
    ) -> Run {
        let schema = &self.handler.schema().params;
        let params = match schema.type_params(&sent.clone().into(), settings, &self.caps) {
            Ok(params) => params,
            Err(errors) => {
                let messages: Vec<_> = errors.iter().map(|error| error.message.as_str()).collect();
                let code = errors.first().map_or(Code::InvalidParams, |error| error.code.clone());
                let cause = Some(Failure::new(code, messages.join(" ")));
                return Run {
                    end: FinalState::Invalid,
                    cause,
                    observed: None,
                    trace: Trace::default(),
                };
            }
        };
        let spec = ActionSpec { settings: settings.clone(), ..self.spec.clone() };
        let routes = self.handler.manifest().routes.clone();
        let mut steps = Steps {
            action: PinnedAction { spec, handler: self.handler.clone() },
            target: Arc::new(Target::new(script.clone(), unscripted, routes)),
            trace: Trace::default(),
        };
        let (end, cause, observed) = match steps.run(&params).await.unwrap_or_else(Some) {
            None => (FinalState::Executed, None, steps.trace.facts.clone()),
            Some(Outcome::Executed(read)) => {
                (FinalState::Executed, None, Some(read.into_observed()))
            }
            Some(Outcome::Accepted(why)) => {
                (FinalState::Accepted, Some(Failure::new(Code::Accepted, why)), None)
            }
            Some(Outcome::Denied(cause)) => (FinalState::Denied, Some(cause), None),
            Some(Outcome::Failed { cause, observed }) => {
                (FinalState::Failed, Some(cause), observed)
            }
            Some(Outcome::Unconfirmed { cause, observed, .. }) => {
                (FinalState::Unconfirmed, Some(cause), observed)
            }
        };

        let Steps { target, mut trace, .. } = steps;
        let log = target.log();
        trace.params = Some(params);
        trace.read_after = log.asked[1].keys().cloned().collect();
        for fault in &log.faults {
            if !trace.faults.contains(fault) {
                trace.faults.push(fault.clone());
            }
        }
        Run { end, cause, observed, trace }
    }
}

struct Steps {
    action: PinnedAction,
    target: Arc<Target>,
    trace: Trace,
}

impl Steps {
    /// Returns `Err` if the proposal ended before its target was read back, and `None` for a read
    /// action whose facts are its answer.
    async fn run(&mut self, params: &Fields) -> Result<Option<Outcome>, Outcome> {
        let (id, handler) = (proposal_id(), self.action.handler.clone());
        let named = self
            .record_violation(self.action.targets(None, params).await)
            .map_err(Outcome::Denied)?;
        if handler.schema().facts.is_some() {
            let facts =
                self.record_violation(self.action.inspect(id, params, self.target.clone()).await);
            self.trace.facts = facts.clone().ok();
            match (facts, handler.is_read()) {
                (Ok(_), true) => return Ok(None),
                (Err(cause), true) => return Err(Outcome::Failed { cause, observed: None }),
                (facts, false) => drop(facts.map_err(Outcome::Denied)?),
            }
        }
        let plan = self.action.plan(id, params, self.trace.facts.as_ref()).await;
        let plan = plan.and_then(|plan| plan.check_has_targets(&named).map(|()| plan));
        let plan = self.record_violation(plan).map_err(Outcome::Denied)?;
        self.trace.plan = Some(plan.clone());

        self.target.log().planned = plan.writes.clone();
        let applied =
            self.record_violation(self.action.apply(id, params, self.target.clone()).await);
        self.trace.sent = self.target.log().sent.clone();
        let fates = self.target.log().fates.clone();
        let delivery = Delivery::of(&plan.writes, &fates, applied.clone().err())?;
        let receipt = applied.ok();
        let kind = match handler.manifest().repeatable {
            true => Kind::Repeatable,
            false => Kind::Once { remembered_for: Timing::default().duplicates },
        };
        loop {
            {
                let mut log = self.target.log();
                (log.reads, log.has_more) = (ReadLog::default(), false);
            }
            let seen = self.action.observe(id, params, receipt.as_ref(), self.target.clone()).await;
            let seen = self.record_violation(seen);
            let log = self.target.log();
            let settled = !log.has_more || handler.manifest().settle.is_zero();
            let moment = if settled { Moment::Settled } else { Moment::Settling };
            let names = handler.schema().fact_names();
            let facts = self.trace.facts.as_ref().map(|facts| (&names[..], facts));
            let reading = Reading::of(&plan.expect, facts, seen, &log.reads);
            if let Some(outcome) = delivery.conclude(reading, kind, moment) {
                return Ok(Some(outcome));
            }
        }
    }

    /// Notes a step that crashed or broke the contract: that fails the case, whatever its outcome.
    fn record_violation<T>(&self, result: Result<T, Failure>) -> Result<T, Failure> {
        result.inspect_err(|failure| {
            if VIOLATIONS.contains(&failure.code) {
                self.target.log().faults.push(failure.clone());
            }
        })
    }
}
