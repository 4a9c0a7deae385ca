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
    names::ProposalId,
    outcome::{Delivery, Moment, Outcome, ReadLog, Reading},
    plan::Plan,
    proposal::Kind,
    time::Timestamp,
    value::{Failure, Fields},
};
use writgate_sandbox::{Handler, PinnedAction};

use super::{
    file::{End, Read},
    script::{Script, Target, Unscripted},
};

/// The host's codes for a handler that crashed, passed a limit or broke the contract.
const BREACHES: [Code; 8] = [
    Code::HandlerTrapped,
    Code::HandlerMisbehaved,
    Code::HandlerCallLimit,
    Code::HandlerCpuLimit,
    Code::HandlerMemoryLimit,
    Code::HandlerSizeLimit,
    Code::InvalidFacts,
    Code::InvalidPlan,
];

/// The same in every run, so that reports are too.
pub(super) fn proposal_id() -> ProposalId {
    ProposalId::new(Timestamp::from_millis(1_800_000_000_000), 0, [0x5a; 10])
}

pub(super) struct Bench {
    pub handler: Arc<Handler>,
    pub caps: Caps,
    spec: ActionSpec,
}

/// How far a proposal got.
#[derive(Default)]
pub(super) struct Trace {
    /// In their normal form.
    pub params: Option<Fields>,
    pub facts: Option<Fields>,
    pub plan: Option<Plan>,
    /// What is wrong whatever the outcome, each once.
    pub faults: Vec<Failure>,
    /// The keys of `after` that have answered a read.
    pub read_after: BTreeSet<Read>,
}

pub(super) struct Run {
    pub end: End,
    pub cause: Option<Failure>,
    pub observed: Option<Fields>,
    pub trace: Trace,
}

impl Bench {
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
                return Run { end: End::Invalid, cause, observed: None, trace: Trace::default() };
            }
        };
        let spec = ActionSpec { settings: settings.clone(), ..self.spec.clone() };
        let routes = self.handler.manifest().routes.clone();
        let mut life = Life {
            action: PinnedAction { spec, handler: self.handler.clone() },
            target: Arc::new(Target::new(script.clone(), unscripted, routes)),
            trace: Trace::default(),
        };
        let (Ok(outcome) | Err(outcome)) = life.live(&params).await;
        let (end, cause, observed) = match outcome {
            Outcome::Executed { observed } => (End::Executed, None, Some(observed)),
            Outcome::Accepted(why) => {
                (End::Accepted, Some(Failure::new(Code::Accepted, why)), None)
            }
            Outcome::Denied(cause) => (End::Denied, Some(cause), None),
            Outcome::Failed { cause, observed } => (End::Failed, Some(cause), observed),
            Outcome::Unconfirmed { cause, observed, .. } => {
                (End::Unconfirmed, Some(cause), observed)
            }
        };

        let Life { target, mut trace, .. } = life;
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

struct Life {
    action: PinnedAction,
    target: Arc<Target>,
    trace: Trace,
}

impl Life {
    /// `Err` is an outcome that came early.
    async fn live(&mut self, params: &Fields) -> Result<Outcome, Outcome> {
        let (id, handler) = (proposal_id(), self.action.handler.clone());
        let named = self.noted(self.action.targets(None, params).await).map_err(Outcome::Denied)?;
        if handler.schema().facts.is_some() {
            let facts = self.noted(self.action.inspect(id, params, self.target.clone()).await);
            self.trace.facts = facts.clone().ok();
            match (facts, handler.is_read()) {
                (Ok(observed), true) => return Ok(Outcome::Executed { observed }),
                (Err(cause), true) => return Err(Outcome::Failed { cause, observed: None }),
                (facts, false) => drop(facts.map_err(Outcome::Denied)?),
            }
        }
        let plan = self.action.plan(id, params, self.trace.facts.as_ref()).await;
        let plan = plan.and_then(|plan| plan.check_has_targets(&named).map(|()| plan));
        let plan = self.noted(plan).map_err(Outcome::Denied)?;
        self.trace.plan = Some(plan.clone());

        self.target.log().planned = plan.writes.clone();
        let applied = self.noted(self.action.apply(id, params, self.target.clone()).await);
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
            let seen = self.noted(seen);
            let log = self.target.log();
            let settled = !log.has_more || handler.manifest().settle.is_zero();
            let moment = if settled { Moment::Settled } else { Moment::Settling };
            let facts = handler.schema().facts.as_ref().zip(self.trace.facts.as_ref());
            let reading = Reading::of(&plan.expect, facts, seen, &log.reads);
            if let Some(outcome) = delivery.conclude(reading, kind, moment) {
                return Ok(outcome);
            }
        }
    }

    /// A breach in one step counts even where the outcome does not show it.
    fn noted<T>(&self, result: Result<T, Failure>) -> Result<T, Failure> {
        result.inspect_err(|failure| {
            if BREACHES.contains(&failure.code) {
                self.target.log().faults.push(failure.clone());
            }
        })
    }
}
