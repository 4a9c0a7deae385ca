//! Turns what became of a plan's writes, and what a read showed, into an outcome.
//!
//! Invariant (P4): an agent repeats what it is told, and proposes again what it is told has failed.
//! So `executed` needs a read that shows the write, `failed` needs evidence that nothing changed,
//! and whatever lacks its evidence is `unconfirmed`.

mod read_log;
mod reading;

use serde::{Deserialize, Serialize};

pub(crate) use self::reading::{fact, snake_case};
pub use self::{
    read_log::ReadLog,
    reading::{Reading, Seen, could_leave},
};
use crate::{
    action::Kind,
    code::Code,
    names::ProposalId,
    plan::{Fate, PlannedWrite},
    value::{Failure, Fields},
};

/// What became of a plan that may have had an effect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Delivery {
    Accepted,
    /// Accepted, and some of it only for later. However long it does not show, it can still land.
    Deferred,
    /// Its only write got an answer that is nearly always a refusal: see [`Fate::Declined`].
    #[serde(rename = "throttled")]
    Declined(Failure),
    Unknown(Failure),
    /// Some writes left and others never will, so no read can make it `executed`.
    Partial(Failure),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Executed(Confirmed),
    /// The target took every write. The text says why no read can show more.
    Accepted(String),
    Denied(Failure),
    Failed {
        cause: Failure,
        observed: Option<Fields>,
    },
    Unconfirmed {
        cause: Failure,
        observed: Option<Fields>,
        reread_can_help: bool,
    },
}

/// What a read showed, where the host has found that it shows the plan. Only [`Delivery::conclude`]
/// makes one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Confirmed(Fields);

impl Confirmed {
    pub fn into_observed(self) -> Fields {
        self.0
    }
}

/// When a read-back was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// The target still has time to show the write.
    Settling,
    /// That time has just ended, and the run has had the target to itself throughout.
    Settled,
    /// It still has time, but has asked not to be read again within that.
    CutShort,
    /// After the run, so others may have written since. `later_run` is one that is known to.
    Afterwards { later_run: Option<ProposalId> },
}

impl Delivery {
    /// `fates` has one entry for each write that was tried, in order; only the last can be other
    /// than accepted. `apply_failure` explains a handler that stopped early. Where nothing can have
    /// had an effect, the outcome is known without a read.
    #[expect(
        clippy::result_large_err,
        reason = "the outcome is the run's result, and is not passed up"
    )]
    pub fn of(
        writes: &[PlannedWrite],
        fates: &[Fate],
        apply_failure: Option<Failure>,
    ) -> Result<Self, Outcome> {
        let accepted = fates.iter().take_while(|fate| fate.failure().is_none()).count();
        if accepted >= writes.len() {
            return Ok(if fates.contains(&Fate::Deferred) {
                Self::Deferred
            } else {
                Self::Accepted
            });
        }
        let stop = fates.get(accepted).cloned().unwrap_or_else(|| {
            let silent = || {
                Failure::new(
                    Code::HandlerMisbehaved,
                    "The handler did not send all that it had planned.",
                )
            };
            Fate::NotSent(apply_failure.unwrap_or_else(silent))
        });
        let (first, last) = (accepted == 0, accepted + 1 == writes.len());
        match stop {
            Fate::NotSent(cause) if first => Err(Outcome::Denied(cause)),
            Fate::Refused(cause) if first => Err(Outcome::Failed { cause, observed: None }),
            Fate::Declined(cause) if first && last => Ok(Self::Declined(cause)),
            Fate::Declined(cause) | Fate::Unknown(cause) if last => Ok(Self::Unknown(cause)),
            stop => Ok(Self::Partial(partly_sent(writes, accepted, stop))),
        }
    }

    /// The outcome that this reading allows, or `None` to read again while the target settles.
    pub fn conclude(&self, reading: Reading, kind: Kind, moment: Moment) -> Option<Outcome> {
        Some(match (self, reading) {
            (Self::Partial(why), Reading::Values(seen)) => {
                unconfirmed(why.clone(), Some(seen.observed), false)
            }
            (Self::Partial(why), _) => unconfirmed(why.clone(), None, false),
            (_, Reading::Values(seen)) => return self.conclude_from_values(seen, kind, moment),
            (_, Reading::Rejected(why)) => {
                let message = format!("The target rejected it: {}", sentence(&why));
                Outcome::Failed {
                    cause: Failure::new(Code::TargetRejected, message),
                    observed: None,
                }
            }
            (Self::Accepted | Self::Deferred, Reading::CannotCheck(why)) => Outcome::Accepted(why),
            (_, Reading::CannotCheck(why)) => {
                let read = format!("no read can confirm it: {why}");
                unconfirmed(self.cause(Code::CannotCheck, &read), None, false)
            }
            _ if moment == Moment::Settling => return None,
            (_, Reading::NotYet(why)) => unconfirmed(
                self.cause(Code::NotYet, &format!("it has not finished: {why}")),
                None,
                true,
            ),
            (_, Reading::Unreadable(Failure { message, private, .. })) => {
                let read = format!("reading it back failed: {message}");
                unconfirmed(
                    Failure { private, ..self.cause(Code::ReadBackFailed, &read) },
                    None,
                    true,
                )
            }
        })
    }

    /// For a write that the target refused outright, with `refusal`. It has failed, unless one read shows
    /// otherwise: a target also refuses the second copy of a write that a proxy has sent twice, and
    /// many keep the fields before the one that they refuse.
    pub fn conclude_refused(refusal: &Failure, reading: Reading, kind: Kind) -> Outcome {
        // A halt's target moves by itself.
        let has_changed = matches!(&reading, Reading::Values(seen) if seen.differs_from_facts)
            && kind != Kind::Halt;
        match Self::Declined(refusal.clone()).conclude(reading, kind, Moment::Settled) {
            Some(executed @ Outcome::Executed(_)) => executed,
            Some(in_doubt @ Outcome::Unconfirmed { .. }) if has_changed => in_doubt,
            _ => Outcome::Failed { cause: refusal.clone(), observed: None },
        }
    }

    fn conclude_from_values(&self, seen: Seen, kind: Kind, moment: Moment) -> Option<Outcome> {
        let later_run = match moment {
            Moment::Afterwards { later_run } => later_run,
            Moment::Settling | Moment::Settled | Moment::CutShort => None,
        };
        // A handler finds what it created by the proposal's id or by the receipt, so no other
        // proposal's write can be mistaken for it.
        let is_own_creation = matches!(kind, Kind::Once { .. }) && seen.has_value_without_fact;
        let is_accepted = matches!(self, Self::Accepted | Self::Deferred);
        let overwritten = |id| {
            let read = format!(
                "the later proposal {id} ran on the same target, so no read can tell what this one did"
            );
            Failure { code: Code::Overwritten, ..self.cause(Code::Overwritten, &read) }
        };

        let Some(difference) = &seen.difference else {
            if let Some(why) = seen.unchecked {
                return Some(match is_accepted {
                    true => Outcome::Accepted(why),
                    false => {
                        unconfirmed(self.cause(Code::CannotCheck, &why), Some(seen.observed), false)
                    }
                });
            }
            // A change is no evidence for a halt, since its target also comes to rest by itself.
            let has_moved = seen.plan_changes_a_fact && kind != Kind::Halt && later_run.is_none();
            if is_accepted || (has_moved || is_own_creation) && !seen.rests_on_absence {
                return Some(Outcome::Executed(Confirmed(seen.observed)));
            }
            let read = "a read shows what was planned, but could show that without this write";
            let cause = later_run.map_or_else(|| self.cause(Code::CannotCheck, read), overwritten);
            return Some(unconfirmed(cause, Some(seen.observed), false));
        };
        if moment == Moment::Settling {
            return None;
        }
        if let Some(id) = later_run.filter(|_| !is_own_creation) {
            return Some(unconfirmed(overwritten(id), Some(seen.observed), false));
        }
        let changed_nothing = seen.is_as_it_was
            // The part that no read shows may have been carried out, also before a refusal.
            && seen.unchecked.is_none()
            && (!seen.rests_on_absence || seen.rests_on_tool_error && !is_accepted)
            && match self {
                // The target said yes, so only a read of the old values shows a failure, and only
                // while nobody else can have put them back. What is not found may be listed late.
                Self::Accepted => seen.has_fact && moment == Moment::Settled,
                // Afterwards, an old value may have been put back. What was to be created is still missing.
                Self::Declined(_) => match moment {
                    Moment::Afterwards { .. } => seen.has_value_without_fact,
                    _ => moment == Moment::Settled,
                },
                // A write that got no answer, or was put off, can still land.
                Self::Deferred | Self::Unknown(_) | Self::Partial(_) => false,
            };
        let unchecked = seen.unchecked.map(|why| format!("; {why}")).unwrap_or_default();
        let read = format!("a read shows that {difference}{unchecked}");
        let cause = self.cause(Code::ReadBackDiffers, &read);
        Some(match changed_nothing {
            true => Outcome::Failed { cause, observed: Some(seen.observed) },
            false => unconfirmed(cause, Some(seen.observed), true),
        })
    }

    /// Why the write itself is in doubt comes first, and keeps its code. What was `read` follows.
    fn cause(&self, code_if_accepted: Code, read: &str) -> Failure {
        let read = sentence(read);
        match self {
            Self::Accepted | Self::Deferred => {
                Failure::new(code_if_accepted, format!("The target accepted it, but {read}"))
            }
            Self::Declined(why) | Self::Unknown(why) | Self::Partial(why) => Failure {
                message: format!("{} Afterwards, {read}", sentence(&why.message)),
                ..why.clone()
            },
        }
    }
}

fn unconfirmed(cause: Failure, observed: Option<Fields>, reread_can_help: bool) -> Outcome {
    Outcome::Unconfirmed { cause, observed, reread_can_help }
}

/// Says exactly which writes left.
fn partly_sent(writes: &[PlannedWrite], accepted: usize, stop: Fate) -> Failure {
    let (verdict, why) = match stop {
        Fate::Accepted | Fate::Deferred => ("was accepted", None),
        Fate::NotSent(why) => ("was not sent", Some(why)),
        Fate::Refused(why) => ("was sent and refused", Some(why)),
        Fate::Declined(why) | Fate::Unknown(why) => ("was sent, with an unknown result", Some(why)),
    };
    let lines = writes.iter().enumerate().map(|(index, write)| {
        let fate = match index.cmp(&accepted) {
            std::cmp::Ordering::Less => "was sent and accepted",
            std::cmp::Ordering::Equal => verdict,
            std::cmp::Ordering::Greater => "was not sent",
        };
        format!("write {} of {} ({write}) {fate}", index + 1, writes.len())
    });
    let lines = lines.collect::<Vec<_>>().join("; ");
    let why = why.map(|why| format!(" It stopped on `{}`: {}", why.code, sentence(&why.message)));
    Failure::new(
        Code::PartlySent,
        format!("Only part of the plan was carried out: {lines}.{}", why.unwrap_or_default()),
    )
}

/// Ends the text as a sentence, so that another can follow it.
pub fn sentence(text: &str) -> String {
    let text = text.trim_end();
    if text.ends_with(['.', '?', '!']) { text.into() } else { format!("{text}.") }
}

#[cfg(test)]
mod tests;
