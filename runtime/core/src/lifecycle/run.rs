//! One run, from its spent grant to its ending. Each state is a type that only the one before makes.
//!
//! Invariant (P2, P3, P5): the bytes come from the spent grant, but for the ids at its placeholders.
//! Each write is taken out of it once, and stops and guards are read anew before each. The host
//! alone says what became of a write (P4).

use crate::{
    code::Code,
    grant::{ReadPermit, SpentGrant},
    names::ProposalId,
    outcome::{Delivery, Moment, Outcome, Reading, could_leave},
    plan::{Fate, Filled, HttpReply, Ids, PlannedWrite, Receipt},
    proposal::{Denial, Kind, Proposal, Stage, State},
    time::Timestamp,
    value::{Failure, Fields},
};

const MAX_REPLANS: u32 = 3;

/// How a run or a reread ended. Only the steps of this module make one.
#[derive(Clone, Debug)]
pub struct Ending(pub(super) Box<End>);

#[derive(Clone, Debug)]
pub(super) enum End {
    Denied(Denial),
    /// Nothing was sent, and the gate must plan anew with these facts.
    Drifted(Fields),
    Concluded {
        outcome: Outcome,
        /// When the target asked to be read again.
        retry_at: Option<Timestamp>,
        delivery: Delivery,
        receipt: Option<Receipt>,
    },
}

impl From<End> for Ending {
    fn from(end: End) -> Self {
        Self(end.into())
    }
}

impl Ending {
    /// For a run whose proposal cannot be planned anew.
    pub(super) fn state(&self) -> State {
        match &*self.0 {
            End::Drifted(_) | End::Denied(_) => State::Denied,
            End::Concluded { outcome, .. } => match outcome {
                Outcome::Denied(_) => State::Denied,
                Outcome::Executed(_) => State::Executed,
                Outcome::Accepted(_) => State::Accepted,
                Outcome::Failed { .. } => State::Failed,
                Outcome::Unconfirmed { .. } => State::Unconfirmed,
            },
        }
    }

    /// Whether the target has shown or said that the write happened.
    pub fn shows_effect(&self) -> bool {
        matches!(self.state(), State::Executed | State::Accepted)
    }

    /// Whether it is `failed` because a read showed the target as it was.
    pub fn rests_on_old_values(&self) -> bool {
        matches!(*self.0, End::Concluded { outcome: Outcome::Failed { observed: Some(_), .. }, .. })
    }

    /// Old values show no failure where a write `in_doubt` on the same target can have landed after
    /// this one, and put them back (P4).
    pub fn allow_for(&mut self, in_doubt: &[Proposal]) {
        if let End::Concluded { outcome, .. } = &*self.0
            && let Outcome::Failed { observed: Some(observed), .. } = outcome
            && let Some(other) = in_doubt.iter().find(|other| {
                other.intent().plan.as_ref().is_some_and(|plan| could_leave(&plan.expect, observed))
            })
        {
            self.allow_for_write_of(other.id());
        }
    }

    /// The same for a write that is known to have come in between.
    pub fn allow_for_write_of(&mut self, other: ProposalId) {
        if let End::Concluded { outcome, .. } = &mut *self.0
            && let Outcome::Failed { cause, observed: Some(observed) } = outcome
        {
            let message = format!(
                "{} The write of the proposal {other} may have landed after it, and put the old \
                 value back.",
                cause.message
            );
            let cause = Failure { code: Code::Overwritten, message, ..cause.clone() };
            let observed = Some(observed.clone());
            *outcome = Outcome::Unconfirmed { cause, observed, reread_can_help: false };
        }
    }
}

/// Whether a run must read its facts again before its first write.
#[expect(clippy::large_enum_variant, reason = "it is matched at once, and never kept")]
pub enum Drift {
    NoReadNeeded(Undrifted),
    ReadNeeded(DriftCheck),
}

pub struct DriftCheck {
    grant: SpentGrant,
    proposal: Proposal,
}

impl SpentGrant {
    /// `is_fresh` where this executor read the facts a moment ago, and no run has touched the
    /// targets since.
    pub fn check_drift(self, proposal: &Proposal, is_fresh: bool) -> Drift {
        let record = proposal.record();
        // However quick a person was, what they approved is held against a read that follows their vote.
        let is_fresh = is_fresh && record.votes.is_empty();
        if self.permit.intent().facts.is_none() || record.kind == Kind::Halt || is_fresh {
            return Drift::NoReadNeeded(Undrifted::new(self, record.kind));
        }
        Drift::ReadNeeded(DriftCheck { grant: self, proposal: proposal.clone() })
    }
}

impl DriftCheck {
    /// `Err` is how the run ends, with nothing sent.
    pub fn compare(self, read: Result<Fields, Failure>) -> Result<Undrifted, Ending> {
        let (new, record) = (read.map_err(|why| End::Denied(why.into()))?, self.proposal.record());
        if self.grant.permit.intent().facts.as_ref() == Some(&new) {
            return Ok(Undrifted::new(self.grant, record.kind));
        }
        let why = if !record.votes.is_empty() {
            "The target is no longer as it was shown to the person who approved"
        } else if self.proposal.intent().batch.is_some() {
            "The target is no longer as it was when the batch was planned"
        } else if record.replans >= MAX_REPLANS {
            "The target kept changing while it was being planned"
        } else {
            return Err(End::Drifted(new).into());
        };
        Err(End::Denied(drift_denial(why, &self.proposal, new)).into())
    }
}

pub(super) fn drift_denial(why: &str, proposal: &Proposal, new: Fields) -> Denial {
    let shown = match proposal.record().mask {
        Some(_) => "only people are shown how",
        None => "`observed` has the old facts and the new",
    };
    let message = format!("{why}; {shown}. Propose it again if it is still right.");
    let old = proposal.intent().facts.clone().unwrap_or_default();
    let both = [("old".into(), old.into()), ("new".into(), new.into())];
    let cause = Failure::new(Code::Drift, message);
    Denial { observed: Some(both.into_iter().collect()), ..cause.into() }
}

/// What is read before a write. Any error refuses it, also one that only says "cannot tell" (P5).
pub trait Checks: Send {
    /// The config, the lease, pauses and halts.
    fn stops(&mut self) -> impl Future<Output = Result<(), Failure>> + Send;

    /// The connection's guards and protected targets. `false` where it has none.
    fn guards(&mut self, permit: &ReadPermit)
    -> impl Future<Output = Result<bool, Failure>> + Send;
}

/// The writes of a plan whose facts still hold. Not `Clone`, so each can be taken out once.
#[derive(Debug)]
pub struct Undrifted {
    permit: ReadPermit,
    kind: Kind,
    /// One for each write that was taken out.
    fates: Vec<Fate>,
    /// The last of those was cleared, and its fate is not recorded yet.
    is_sending: bool,
    ids: Ids,
}

/// One write, for which stops and guards were read just now. Sending consumes it.
#[derive(Debug)]
pub struct Cleared {
    permit: ReadPermit,
    index: usize,
    write: PlannedWrite,
}

impl Undrifted {
    fn new(grant: SpentGrant, kind: Kind) -> Self {
        Self {
            permit: grant.permit,
            kind,
            fates: Vec::new(),
            is_sending: false,
            ids: Ids::default(),
        }
    }

    /// `None` once the whole plan has left. After a write that was not accepted, no other follows.
    pub async fn clear_next(
        &mut self,
        checks: &mut impl Checks,
    ) -> Result<Option<Cleared>, Failure> {
        if let Some(stop) = self.fates.last().and_then(Fate::failure) {
            return Err(stop.clone());
        }
        let index = self.fates.len();
        let Some(write) = self.permit.intent().writes().get(index).cloned() else {
            return Ok(None);
        };
        let write = self.ids.fill(index, write);
        let write = write.inspect_err(|why| self.fates.push(Fate::NotSent(why.clone())))?;
        let checked = async {
            checks.stops().await?;
            // A guard can take seconds to answer, and a pause that comes meanwhile must hold.
            if checks.guards(&self.permit).await? { checks.stops().await } else { Ok(()) }
        };
        if let Err(refusal) = checked.await {
            self.fates.push(Fate::NotSent(refusal.clone()));
            return Err(refusal);
        }
        // This stays on record if the handler's call is dropped while the write is on its way.
        let message = "The handler was stopped while a write was on its way.";
        self.fates.push(Fate::Unknown(Failure::new(Code::ReplyLost, message)));
        self.is_sending = true;
        Ok(Some(Cleared { permit: self.permit.clone(), index, write }))
    }

    /// Records what became of the write that was cleared last.
    pub fn record(&mut self, fate: Fate) {
        if let Some(last) = self.fates.last_mut().filter(|_| self.is_sending) {
            (*last, self.is_sending) = (fate, false);
        }
    }

    /// Keeps what later writes need from the reply to the write that was recorded last.
    pub fn take_ids(&mut self, reply: &HttpReply) {
        if let Some(index) = self.fates.len().checked_sub(1) {
            self.ids.take(self.permit.intent().writes(), index, reply);
        }
    }

    /// The next write's place in the plan and the ids that it will carry, if it has any and may leave.
    pub fn next_ids(&self) -> Option<(usize, Vec<Filled<'_>>)> {
        let (index, may_leave) = (self.fates.len(), self.fates.last()?.failure().is_none());
        Some((index, self.ids.of_write(index))).filter(|(_, ids)| may_leave && !ids.is_empty())
    }

    /// `applied` is what the handler returned. `Err` is how the run ends where no read is needed.
    pub fn finish(&self, applied: Result<Receipt, Failure>) -> Result<Delivered, Ending> {
        let (writes, kind) = (self.permit.intent().writes(), self.kind);
        // Whoever finishes a plan by hand needs the ids that its writes have.
        let filled = writes.iter().enumerate().map(|(index, write)| {
            self.ids.fill(index, write.clone()).unwrap_or_else(|_| write.clone())
        });
        match Delivery::of(&Vec::from_iter(filled), &self.fates, applied.as_ref().err().cloned()) {
            Ok(delivery) => Ok(Delivered { kind, delivery, receipt: applied.ok(), refusal: None }),
            // One read may still show that it happened.
            Err(Outcome::Failed { cause, .. })
                if matches!(writes, [PlannedWrite::Http(_) | PlannedWrite::Tool(_)]) =>
            {
                let delivery = Delivery::Declined(cause.clone());
                Ok(Delivered { kind, delivery, receipt: None, refusal: Some(cause) })
            }
            Err(outcome) => {
                let delivery = Delivery::Accepted;
                Err(End::Concluded { outcome, retry_at: None, delivery, receipt: None }.into())
            }
        }
    }
}

impl Cleared {
    /// For reading the guards again, where getting ready to send takes a while.
    pub fn permit(&self) -> &ReadPermit {
        &self.permit
    }

    /// Its place in the plan, from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    pub fn write(&self) -> &PlannedWrite {
        &self.write
    }
}

/// A plan that may have had an effect, and that only a read can say more of.
#[derive(Clone, Debug)]
pub struct Delivered {
    kind: Kind,
    delivery: Delivery,
    receipt: Option<Receipt>,
    /// The target refused its only write, which fails unless one read shows a change.
    refusal: Option<Failure>,
}

/// One read of the target, compared with the plan by the host.
#[derive(Clone, Debug)]
pub struct ReadBack {
    pub reading: Reading,
    /// When the target asked to be read again.
    pub retry_at: Option<Timestamp>,
}

impl Delivered {
    /// For a reread: what the store still knows of a run that is over or has crashed.
    pub fn of_earlier_run(proposal: &Proposal) -> Self {
        let (delivery, receipt) = match proposal.stage() {
            Stage::Unconfirmed(doubt) => (doubt.delivery.clone(), doubt.receipt.clone()),
            _ => (Delivery::Unknown(Failure::executor_lost()), None),
        };
        Self { kind: proposal.record().kind, delivery, receipt, refusal: None }
    }

    pub fn receipt(&self) -> Option<&Receipt> {
        self.receipt.as_ref()
    }

    /// `None` to read again while the target settles. `is_halted` where a halt has come since.
    pub fn conclude(&self, read: ReadBack, moment: Moment, is_halted: bool) -> Option<Ending> {
        let outcome = match &self.refusal {
            Some(refusal) => Delivery::conclude_refused(refusal, read.reading, self.kind),
            None => {
                let outcome = self.delivery.conclude(read.reading, self.kind, moment)?;
                if is_halted { stopped_by_halt(outcome) } else { outcome }
            }
        };
        let (delivery, receipt) = (self.delivery.clone(), self.receipt.clone());
        Some(End::Concluded { outcome, retry_at: read.retry_at, delivery, receipt }.into())
    }
}

/// The target is where the halt left it, so no later read will show the plan.
fn stopped_by_halt(outcome: Outcome) -> Outcome {
    let superseded = |cause: Failure| Failure {
        code: Code::Superseded,
        message: format!("A halt stopped it on its way. {}", cause.message),
        ..cause
    };
    match outcome {
        Outcome::Failed { cause, observed } => {
            Outcome::Failed { cause: superseded(cause), observed }
        }
        Outcome::Unconfirmed { cause, observed: observed @ Some(_), .. } => {
            Outcome::Unconfirmed { cause: superseded(cause), observed, reread_can_help: false }
        }
        other => other,
    }
}
