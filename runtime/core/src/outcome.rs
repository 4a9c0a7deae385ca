//! Turns what became of a plan's writes, and what a read showed, into an outcome.
//!
//! Invariant (P4): only a fresh read that matches the plan gives `executed`, and a write whose fate
//! is unknown never gives `denied`, nor `failed` unless the target itself says that it rejected it.

use serde::{Deserialize, Serialize};

use crate::{
    observation::{Comparison, Expectation, Observation, compare},
    plan::{Fate, PlannedWrite},
    value::{Failure, Fields, NamedValues},
};

/// What became of a plan that may have had an effect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Delivery {
    Accepted,
    /// Its only write was answered with 429.
    Throttled(Failure),
    Unknown(Failure),
    /// Some writes left and others never will, so no read can make it `executed`.
    Partial(Failure),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Executed { observed: Fields },
    Denied(Failure),
    Failed { cause: Failure, observed: Option<Fields> },
    Unconfirmed { cause: Failure, observed: Option<Fields>, reread_can_help: bool },
}

impl Delivery {
    pub fn after_crash() -> Self {
        Self::Unknown(Failure::executor_lost())
    }

    /// `fates` has one entry for each write that was tried, in order; only the last can be other
    /// than accepted. `apply_failure` explains a handler that stopped early. Where nothing can have
    /// had an effect, the outcome is known without a read.
    pub fn of(
        writes: &[PlannedWrite],
        fates: &[Fate],
        apply_failure: Option<Failure>,
    ) -> Result<Self, Outcome> {
        let accepted = fates.iter().take_while(|fate| **fate == Fate::Accepted).count();
        if accepted >= writes.len() {
            return Ok(Self::Accepted);
        }
        let stop = fates.get(accepted).cloned().unwrap_or_else(|| {
            let silent = || {
                Failure::new(
                    "handler-misbehaved",
                    "The handler did not send all that it had planned.",
                )
            };
            Fate::NotSent(apply_failure.unwrap_or_else(silent))
        });
        let (first, last) = (accepted == 0, accepted + 1 == writes.len());
        match stop {
            Fate::NotSent(cause) if first => Err(Outcome::Denied(cause)),
            Fate::Refused(cause) if first => Err(Outcome::Failed { cause, observed: None }),
            Fate::Throttled(cause) if first && last => Ok(Self::Throttled(cause)),
            Fate::Throttled(cause) | Fate::Unknown(cause) if last => Ok(Self::Unknown(cause)),
            stop => Ok(Self::Partial(account(writes, accepted, stop))),
        }
    }

    /// The outcome that this reading allows, or `None` to read again before the settle time ends.
    pub fn conclude(&self, reading: Reading, settled: bool) -> Option<Outcome> {
        let doubt = |cause, observed, reread_can_help| Outcome::Unconfirmed {
            cause,
            observed,
            reread_can_help,
        };
        // Why the write itself is in doubt comes first; what the read showed is added to it.
        let cause = |code: &str, read: String| match self {
            Self::Accepted => {
                Failure::new(code, format!("The target accepted it, but {}", sentence(&read)))
            }
            Self::Throttled(why) | Self::Unknown(why) | Self::Partial(why) => Failure::new(
                &why.code,
                format!("{} Afterwards, {}", sentence(&why.message), sentence(&read)),
            ),
        };
        Some(match (self, reading) {
            (Self::Partial(why), Reading::Matches(seen) | Reading::Differs(seen, _)) => {
                doubt(why.clone(), Some(seen), false)
            }
            (Self::Partial(why), _) => doubt(why.clone(), None, false),
            (_, Reading::Matches(observed)) => Outcome::Executed { observed },
            (_, Reading::Rejected(why)) => Outcome::Failed {
                cause: Failure::new(
                    "target-rejected",
                    format!("The target rejected it: {}", sentence(&why)),
                ),
                observed: None,
            },
            (_, Reading::CannotCheck(why)) => {
                doubt(cause("cannot-check", format!("no read can confirm it: {why}")), None, false)
            }
            _ if !settled => return None,
            (_, Reading::Differs(seen, how)) => {
                let cause = cause("read-back-differs", format!("a read shows that {how}"));
                match self {
                    // A write that got no answer can still land later.
                    Self::Unknown(_) => doubt(cause, Some(seen), true),
                    _ => Outcome::Failed { cause, observed: Some(seen) },
                }
            }
            (_, Reading::NotYet(why)) => {
                doubt(cause("not-yet", format!("it has not finished: {why}")), None, true)
            }
            (_, Reading::Unreadable(why)) => doubt(
                cause("read-back-failed", format!("reading it back failed: {why}")),
                None,
                true,
            ),
        })
    }
}

/// Says exactly which writes left.
fn account(writes: &[PlannedWrite], accepted: usize, stop: Fate) -> Failure {
    let (verdict, why) = match stop {
        Fate::Accepted => ("was accepted", None),
        Fate::NotSent(why) => ("was not sent", Some(why)),
        Fate::Refused(why) => ("was sent and refused", Some(why)),
        Fate::Throttled(why) | Fate::Unknown(why) => {
            ("was sent, with an unknown result", Some(why))
        }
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
        "partly-sent",
        format!("Only part of the plan was carried out: {lines}.{}", why.unwrap_or_default()),
    )
}

/// Ends the text as a sentence, so that another can follow it.
pub fn sentence(text: &str) -> String {
    let text = text.trim_end();
    if text.ends_with(['.', '?', '!']) { text.into() } else { format!("{text}.") }
}

/// One call of `observe`, as the host judges it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reading {
    Matches(Fields),
    Differs(Fields, String),
    NotYet(String),
    Rejected(String),
    CannotCheck(String),
    Unreadable(String),
}

impl Reading {
    /// `had_good_read` is whether the target answered a read during that call: see [`is_good_read`].
    pub fn of(
        expect: &[Expectation],
        observed: Result<Observation, Failure>,
        had_good_read: bool,
    ) -> Self {
        match observed {
            Err(failure) => Self::Unreadable(failure.message),
            Ok(Observation::CannotCheck(why)) => Self::CannotCheck(why),
            Ok(_) if !had_good_read => {
                Self::Unreadable("the handler reported without a good read of the target".into())
            }
            Ok(Observation::NotYet(why)) => Self::NotYet(why),
            Ok(Observation::Rejected(why)) => Self::Rejected(why),
            Ok(Observation::Values(values)) => match compare(expect, &values) {
                Comparison::Matches => Self::Matches(fields(values)),
                Comparison::Differs(how) => Self::Differs(fields(values), how),
                Comparison::Incomplete(why) => Self::Unreadable(why),
            },
        }
    }
}

/// Whether a reply with this status says anything of the target's state. "Not there" does.
pub fn is_good_read(status: u16) -> bool {
    matches!(status, 200..=299 | 404 | 410)
}

fn fields(values: NamedValues) -> Fields {
    values.into_iter().map(|(name, value)| (name.replace('-', "_"), value.into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{observation::Check, proposal::samples, value::Value};

    fn why() -> Failure {
        Failure::new("why", "Because")
    }

    fn state(outcome: Option<Outcome>) -> &'static str {
        match outcome {
            None => "again",
            Some(Outcome::Executed { .. }) => "executed",
            Some(Outcome::Denied(_)) => "denied",
            Some(Outcome::Failed { .. }) => "failed",
            Some(Outcome::Unconfirmed { reread_can_help: true, .. }) => "reread",
            Some(Outcome::Unconfirmed { .. }) => "unconfirmed",
        }
    }

    #[test]
    fn only_a_plan_of_which_nothing_left_is_denied() {
        use Fate::*;
        for (planned, fates, expected) in [
            (1, vec![], "denied"),
            (1, vec![NotSent(why())], "denied"),
            (1, vec![Refused(why())], "failed"),
            (2, vec![Refused(why())], "failed"),
            (1, vec![Accepted], "accepted"),
            (1, vec![Throttled(why())], "throttled"),
            (1, vec![Unknown(why())], "unknown"),
            (2, vec![Accepted, Accepted], "accepted"),
            (2, vec![Accepted, Unknown(why())], "unknown"),
            (2, vec![Accepted, Throttled(why())], "unknown"),
            (2, vec![Accepted], "partial"),
            (2, vec![Accepted, NotSent(why())], "partial"),
            (2, vec![Accepted, Refused(why())], "partial"),
            (2, vec![Unknown(why())], "partial"),
            (2, vec![Throttled(why())], "partial"),
        ] {
            let found = match Delivery::of(&vec![samples::write(); planned], &fates, None) {
                Ok(Delivery::Accepted) => "accepted",
                Ok(Delivery::Throttled(_)) => "throttled",
                Ok(Delivery::Unknown(_)) => "unknown",
                Ok(Delivery::Partial(_)) => "partial",
                Err(outcome) => state(Some(outcome)),
            };
            assert_eq!(found, expected, "{planned} planned, {fates:?}");
        }
    }

    #[test]
    fn a_plan_stopped_half_way_says_which_writes_left() {
        let fates = [Fate::Accepted, Fate::NotSent(Failure::new("guard-off", "The guard is off"))];
        let Ok(Delivery::Partial(cause)) = Delivery::of(&vec![samples::write(); 3], &fates, None)
        else {
            panic!()
        };
        assert_eq!(
            cause.message,
            "Only part of the plan was carried out: write 1 of 3 (PUT /a) was sent and accepted; \
             write 2 of 3 (PUT /a) was not sent; write 3 of 3 (PUT /a) was not sent. \
             It stopped on `guard-off`: The guard is off."
        );
    }

    #[test]
    fn a_write_of_unknown_fate_is_never_called_failed_for_what_a_read_lacks() {
        let deliveries = [
            Delivery::Accepted,
            Delivery::Throttled(why()),
            Delivery::Unknown(why()),
            Delivery::Partial(why()),
        ];
        let differs = Reading::Differs(Fields::new(), "x".into());
        for (reading, settled, expected) in [
            (
                Reading::Matches(Fields::new()),
                false,
                ["executed", "executed", "executed", "unconfirmed"],
            ),
            (differs.clone(), false, ["again", "again", "again", "unconfirmed"]),
            (differs, true, ["failed", "failed", "reread", "unconfirmed"]),
            (Reading::NotYet("x".into()), false, ["again", "again", "again", "unconfirmed"]),
            (Reading::NotYet("x".into()), true, ["reread", "reread", "reread", "unconfirmed"]),
            (Reading::Unreadable("x".into()), true, ["reread", "reread", "reread", "unconfirmed"]),
            (Reading::Rejected("x".into()), false, ["failed", "failed", "failed", "unconfirmed"]),
            (Reading::CannotCheck("x".into()), false, ["unconfirmed"; 4]),
        ] {
            let found = deliveries
                .each_ref()
                .map(|delivery| state(delivery.conclude(reading.clone(), settled)));
            assert_eq!(found, expected, "{reading:?}, settled: {settled}");
        }
    }

    #[test]
    fn an_observation_counts_only_after_a_good_read() {
        let expect = [Expectation { name: "on".into(), check: Check::Equals(Value::Flag(true)) }];
        let values = Observation::Values([("on".into(), Value::Flag(true))].into());
        assert!(matches!(Reading::of(&expect, Ok(values.clone()), true), Reading::Matches(_)));
        for claim in [values, Observation::Rejected("no".into())] {
            assert!(matches!(Reading::of(&expect, Ok(claim), false), Reading::Unreadable(_)));
        }
        assert_eq!(
            [200, 404, 302, 401, 429, 500].map(is_good_read),
            [true, true, false, false, false, false]
        );
    }

    #[test]
    fn a_partial_plan_keeps_what_a_read_showed() {
        let seen = Fields::from_iter([("on".into(), true.into())]);
        for (reading, observed) in [
            (Reading::Matches(seen.clone()), Some(seen.clone())),
            (Reading::Differs(seen.clone(), "x".into()), Some(seen)),
            (Reading::NotYet("x".into()), None),
        ] {
            assert_eq!(
                Delivery::Partial(why()).conclude(reading, true),
                Some(Outcome::Unconfirmed { cause: why(), observed, reread_can_help: false })
            );
        }
    }

    #[test]
    fn observed_values_are_named_as_params_are() {
        let values = Observation::Values([("is-on".into(), Value::Flag(true))].into());
        let expect =
            [Expectation { name: "is-on".into(), check: Check::Equals(Value::Flag(true)) }];
        assert_eq!(
            Reading::of(&expect, Ok(values), true),
            Reading::Matches(Fields::from_iter([("is_on".into(), true.into())]))
        );
    }
}
