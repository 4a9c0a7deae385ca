//! What a person does about an `unconfirmed` write: has it read again, or records what they found.

use super::{Context, Effect, Stepped, not_an_approver, refuse};
use crate::{
    code::Code,
    identity::Person,
    proposal::{Doubt, FollowUp, Kind, Proposal, Resolution, Stage, State},
    time::Timestamp,
};

/// What a person says that they found at the target.
pub struct Finding {
    pub happened: bool,
    pub note: Option<String>,
    /// The time of the resolution that it replaces. So nobody overrules one that they have not seen.
    pub corrects: Option<Timestamp>,
}

pub(super) fn recheck_asked(proposal: &mut Proposal, person: &Person, cx: &Context) -> Stepped {
    match proposal.stage() {
        Stage::Unconfirmed(Doubt { follow_up: FollowUp::Resolved(standing), .. }) => {
            already_resolved(standing)
        }
        Stage::Unconfirmed(_)
            if cx.rules.serves(proposal.intent()) && proposal.can_be_read_back(cx.keys) =>
        {
            proposal.recheck(&person.name, cx.now)?;
            Ok(Vec::new())
        }
        Stage::Unconfirmed(_) => {
            let message = "Its action has changed since, or its key was retired, so nothing can \
                           read it back. Look at the target yourself, and resolve it.";
            refuse(Code::ActionChanged, message)
        }
        _ => not_unconfirmed(proposal),
    }
}

/// It stays the person's finding, and is never `executed` (P4).
pub(super) fn resolved(
    proposal: &mut Proposal,
    person: &Person,
    Finding { happened, note, corrects }: Finding,
    cx: &Context,
) -> Stepped {
    let Stage::Unconfirmed(doubt) = proposal.stage() else { return not_unconfirmed(proposal) };
    let denied_at = match &doubt.follow_up {
        FollowUp::Resolved(standing) if corrects == Some(standing.at) => {
            corrects.filter(|_| !standing.happened)
        }
        FollowUp::Resolved(standing) => return already_resolved(standing),
        _ if corrects.is_some() => {
            let message = "Nobody has resolved it, so there is nothing to correct.";
            return refuse(Code::NotResolved, message);
        }
        _ => None,
    };
    // "It did not happen" lets the agent propose it again, so it is an approver's to say.
    let record = proposal.record();
    if !record.escalations.is_empty() && !record.may_be_decided_by(person) {
        return not_an_approver();
    }
    // A mistaken "it did not happen" invited the agent to ask again, which would now do it twice.
    let since = denied_at.filter(|_| happened && matches!(record.kind, Kind::Once { .. }));
    proposal.resolve(Resolution { person: person.name.clone(), happened, note, at: cx.now })?;
    Ok(Vec::from_iter(since.map(|since| Effect::DenyRepeats { since })))
}

fn not_unconfirmed(proposal: &Proposal) -> Stepped {
    refuse(Code::NotUnconfirmed, format!("It is {}, not {}.", proposal.state(), State::Unconfirmed))
}

fn already_resolved(Resolution { person, happened, at, .. }: &Resolution) -> Stepped {
    let finding = if *happened { "happened" } else { "did not happen" };
    let message = format!(
        "{person} has already resolved it, and says that it {finding}. If that is wrong, correct it: \
         on its page, with `writgate resolve --correct`, or by sending `corrects` as {at}."
    );
    refuse(Code::NotUnconfirmed, message)
}
