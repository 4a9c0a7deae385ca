//! What an agent is told of a proposal: a code, and a message that it can repeat truthfully.
//!
//! Invariant (P4): only `executed` reads as success.

use super::{Denial, Doubt, FollowUp, HeldFor, Kind, Proposal, Resolution, Stage};
use crate::{
    code::Code,
    outcome::{Delivery, sentence},
    value::{CUT, Fields},
};

impl Proposal {
    pub fn code(&self) -> Code {
        match self.stage() {
            Stage::Pending { .. } | Stage::Held { until: HeldFor::People, .. } => {
                Code::NeedsApproval
            }
            Stage::Held { until: HeldFor::Plans, .. } => Code::Planning,
            Stage::Unconfirmed(Doubt { follow_up: FollowUp::Resolved(resolution), .. }) => {
                if resolution.happened {
                    Code::ResolvedHappened
                } else {
                    Code::ResolvedDidNotHappen
                }
            }
            Stage::Denied(denial) => denial.cause.code.clone(),
            Stage::Failed { cause, .. } | Stage::Unconfirmed(Doubt { cause, .. }) => {
                cause.code.clone()
            }
            Stage::Admitted | Stage::Inspecting { .. } | Stage::Inspected { .. } => Code::Planning,
            Stage::Approved { .. } | Stage::Held { until: HeldFor::Turn, .. } => Code::Approved,
            Stage::Running { .. } => Code::Running,
            Stage::Executed { .. } => Code::Executed,
            Stage::Accepted { .. } => Code::Accepted,
        }
    }

    /// What people are told beside [`Self::message`]. It never goes to an agent.
    pub fn private_message(&self) -> Option<&str> {
        match self.stage() {
            Stage::Denied(Denial { cause, .. })
            | Stage::Failed { cause, .. }
            | Stage::Unconfirmed(Doubt { cause, .. }) => cause.private.as_deref(),
            _ => None,
        }
    }

    /// What the target showed.
    pub fn observed(&self) -> Option<&Fields> {
        match self.stage() {
            Stage::Executed { observed } => Some(observed),
            Stage::Denied(denial) => denial.observed.as_ref(),
            Stage::Failed { observed, .. } | Stage::Unconfirmed(Doubt { observed, .. }) => {
                observed.as_ref()
            }
            _ => None,
        }
    }

    pub fn message(&self) -> String {
        const CHECK_AGAIN: &str = "Check this proposal again by its id; do not propose it again.";
        let is_read = self.record.kind == Kind::Read;
        match self.stage() {
            Stage::Inspecting { .. } => {
                format!(
                    "Nothing has been done yet: it waits for an executor to read the target. {CHECK_AGAIN}"
                )
            }
            Stage::Admitted
            | Stage::Inspected { .. }
            | Stage::Held { until: HeldFor::Plans, .. } => {
                format!("Nothing has been done yet: it is being planned. {CHECK_AGAIN}")
            }
            Stage::Pending { deadline } => {
                let reasons = self.record.reasons_to_ask();
                format!(
                    "Nothing has been done: it waits for a person to decide, until {deadline}. {reasons} {CHECK_AGAIN}"
                )
            }
            Stage::Approved { .. } => {
                format!(
                    "Nothing has been done yet: it is allowed, and waits for its turn at an executor. {CHECK_AGAIN}"
                )
            }
            Stage::Held { until: HeldFor::People, .. } => {
                format!(
                    "Nothing has been done: its batch waits for a person to decide. {CHECK_AGAIN}"
                )
            }
            Stage::Held { until: HeldFor::Turn, .. } => {
                format!(
                    "Nothing has been done yet: it waits for the steps before it. {CHECK_AGAIN}"
                )
            }
            Stage::Running { .. } => {
                format!("It is being carried out, and is not confirmed yet. {CHECK_AGAIN}")
            }
            Stage::Executed { observed } => match &self.intent.plan {
                Some(plan) => format!(
                    "Done, and confirmed by reading the target back: {}",
                    sentence(&plan.summary)
                ),
                None => format!(
                    "The target was read; `observed` is what it showed.{} Nothing was changed.",
                    what_was_cut(observed).unwrap_or_default()
                ),
            },
            Stage::Accepted { why } => {
                let summary = self.intent.plan.as_ref().map_or("", |plan| &plan.summary);
                format!(
                    "The target accepted it: {} It cannot be confirmed: {} Do not repeat it.",
                    sentence(summary),
                    sentence(why)
                )
            }
            Stage::Denied(denial) => {
                format!("Nothing was done. {}", own_sentence(&denial.cause.message))
            }
            Stage::Failed { cause, .. } if is_read => {
                format!("The read failed. {}", own_sentence(&cause.message))
            }
            Stage::Failed { cause, .. } => {
                format!("It did not succeed. {}", own_sentence(&cause.message))
            }
            Stage::Unconfirmed(doubt) => doubt_message(doubt, self.record.kind),
        }
    }
}

fn what_was_cut(observed: &Fields) -> Option<String> {
    const MAX_NAMED: usize = 5;
    let cut = observed.get(CUT)?.as_array()?;
    let named = cut.iter().take(MAX_NAMED).filter_map(|name| Some(format!("`{}`", name.as_str()?)));
    let named = named.collect::<Vec<_>>().join(", ");
    let more = if cut.len() > MAX_NAMED {
        format!(", and more that `{CUT}` lists")
    } else {
        String::new()
    };
    Some(format!(
        " It is not complete: what was too long is cut short or left out, in {named}{more}."
    ))
}

fn doubt_message(doubt: &Doubt, kind: Kind) -> String {
    // Whatever a halt was to stop may still be moving, and a second one does no harm.
    let is_halt = kind == Kind::Halt;
    let next = match &doubt.follow_up {
        FollowUp::Reread { .. } => {
            "Writgate keeps reading the target, unless an operator has changed the action; check \
             this proposal again later."
        }
        FollowUp::None => "A person can check the target and resolve it.",
        FollowUp::Resolved(Resolution { person, happened, note, .. }) => {
            let finding = match happened {
                true if is_halt => "happened",
                true => "happened, so do not repeat it",
                false => "did not happen",
            };
            let note = note.as_ref().map(|note| format!(" Their note: {note}")).unwrap_or_default();
            // What the target has accepted stays true, whatever the finding says of the whole.
            let known = match &doubt.delivery {
                Delivery::Partial(cause) => format!("{} ", own_sentence(&cause.message)),
                _ => String::new(),
            };
            return format!(
                "Writgate could not confirm it. {known}{person} checked, and says that it {finding}.{note}"
            );
        }
    };
    let advice = if is_halt { "it is a halt, and safe to repeat" } else { "do not repeat it" };
    format!(
        "It may have happened, but is not confirmed: {advice}. {} {next}",
        own_sentence(&doubt.cause.message)
    )
}

/// Causes are often written to follow a colon; here they stand alone.
fn own_sentence(text: &str) -> String {
    let mut text = sentence(text);
    let first_word = text.split(' ').next().unwrap_or_default();
    // Any other first word may be a name, such as `www` or `ch_1`, and keeps its case.
    if ["a", "an", "it", "its", "no", "the", "there", "this"].contains(&first_word)
        && let Some(first) = text.get_mut(..1)
    {
        first.make_ascii_uppercase();
    }
    text
}
