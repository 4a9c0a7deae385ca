//! What people, and its agent, do with a pending proposal.
//!
//! Invariant (P2, P7): a vote counts only for the intent, and the reasons, that the person was shown.

use super::{
    Context, Effect, Rules, Stepped, deny, granting::Permitted, judging::decide, not_an_approver,
    refuse, stop,
};
use crate::{
    code::Code,
    digest::Digest,
    identity::Person,
    proposal::{Denial, Proposal, Stage, State, Vote},
    ruling::{Escalation, Ruling, Verdict, are_answered},
    value::Failure,
};

/// What a person had before them when they approved.
#[derive(Clone, Copy, Debug)]
pub struct Shown {
    pub intent_hash: Digest,
    /// The same intent comes back in a new round when there are new reasons to ask. Without
    /// it, a vote counts only while the intent has gained no reason since it was first shown.
    pub round: Option<u32>,
}

impl Shown {
    /// Whether the proposal can have gained a reason to ask that the person has not seen.
    pub fn may_lack_reasons_of(self, proposal: &Proposal) -> bool {
        self.round.is_none() && proposal.record().round > 1
    }
}

pub(super) fn approved(
    proposal: &mut Proposal,
    person: &Person,
    shown: Shown,
    reasons_shown: Option<Vec<Vec<Escalation>>>,
    pause: Option<Failure>,
    cx: &Context,
) -> Stepped {
    let refusal = cast(proposal, person, shown, reasons_shown, cx)?;
    match proposal.has_moved() && proposal.state() == State::Pending {
        true => decide_after_vote(proposal, pause, cx),
        false => Ok(refusal),
    }
}

pub(super) fn other_intent() -> Failure {
    let message = "This is not the plan that you were shown: its intent hash differs. Look at it \
                   again, and approve what you see.";
    Failure::new(Code::IntentChanged, message)
}

/// The vote was taken if the proposal has moved and is still pending. A second click changes nothing,
/// and is not refused.
pub(super) fn cast(
    proposal: &mut Proposal,
    person: &Person,
    shown: Shown,
    reasons_shown: Option<Vec<Vec<Escalation>>>,
    cx: &Context,
) -> Stepped {
    let record = proposal.record();
    if shown.intent_hash != proposal.intent().hash() {
        return Ok(vec![Effect::Refuse(other_intent())]);
    }
    let Stage::Pending { deadline } = *proposal.stage() else {
        let has_voted = record.votes.iter().any(|vote| vote.person.is(person));
        return if has_voted { Ok(Vec::new()) } else { not_pending(proposal) };
    };
    if shown.round.is_some_and(|round| round != record.round) {
        let message = "It has been escalated anew since you saw it. Look at it again.";
        return refuse(Code::EscalatedAnew, message);
    }
    if !record.may_be_decided_by(person) {
        return match record.is_own_request_of(person) {
            true => refuse(Code::NotAnApprover, "It is your own request, so others must approve."),
            false => not_an_approver(),
        };
    }
    let had_all_reasons = reasons_shown
        .is_some_and(|all| all.iter().all(|shown| are_answered(&record.escalations, shown)));
    if shown.may_lack_reasons_of(proposal) && !had_all_reasons {
        let message = format!(
            "A further reason to ask was added after this plan was first shown, so its hash does \
             not say what you saw. Look at it again, and approve it with `round` {}.",
            record.round
        );
        return refuse(Code::EscalatedAnew, message);
    }
    if cx.now >= deadline {
        return deny(proposal, Failure::nobody_decided(), cx);
    }
    if has_approved(proposal, person, cx.rules) {
        return Ok(Vec::new());
    }
    let escalations = record.escalations.clone();
    let listed_as = cx.rules.person(&person.name).cloned();
    let vote =
        Vote { person: person.clone(), listed_as, key_id: person.key_id.clone(), at: cx.now };
    proposal.vote(vote, |earlier| still_counts(earlier, &escalations, cx.rules))?;
    Ok(Vec::new())
}

/// By today's policy, identity and pin.
fn decide_after_vote(proposal: &mut Proposal, pause: Option<Failure>, cx: &Context) -> Stepped {
    if let Err(changed) = cx.rules.check_unchanged(proposal.intent()) {
        return deny(proposal, changed, cx);
    }
    let Ruling { verdict, mut rules } = decide(cx.rules, proposal.intent(), cx.now);
    let mut escalations = match verdict {
        Verdict::Block(cause) => return deny(proposal, cause, cx),
        _ if !proposal.record().has_quorum() => return Ok(Vec::new()),
        Verdict::Allow => Vec::new(),
        Verdict::Escalate(escalations) => escalations,
    };
    for objection in proposal.record().advisors_objection() {
        rules.push(objection.rule.clone());
        escalations.push(objection);
    }
    match stop(proposal, pause, cx.rules) {
        Some(stop) => deny(proposal, stop, cx),
        None => Ok(vec![Effect::Check(Permitted::new(proposal, escalations, Some(rules), cx))]),
    }
}

/// One denial ends it, whatever votes it has. The agent is given the note.
pub(super) fn denied(
    proposal: &mut Proposal,
    person: &Person,
    note: Option<String>,
    cx: &Context,
) -> Stepped {
    let record = proposal.record();
    match proposal.stage() {
        Stage::Pending { .. }
            if record.may_be_decided_by(person) || record.is_own_request_of(person) =>
        {
            let note = note.map(|note| format!(" Their note: {note}")).unwrap_or_default();
            let cause = Failure::new(Code::DeniedByPerson, format!("A person denied it.{note}"));
            deny(proposal, Denial { person: Some(person.name.clone()), ..cause.into() }, cx)
        }
        Stage::Pending { .. } => not_an_approver(),
        Stage::Denied(denial) if denial.person.as_ref() == Some(&person.name) => Ok(Vec::new()),
        _ => not_pending(proposal),
    }
}

pub(super) fn withdrawn(proposal: &mut Proposal, cx: &Context) -> Stepped {
    match proposal.state() {
        State::Pending => {
            deny(proposal, Failure::new(Code::Withdrawn, "The agent withdrew it."), cx)
        }
        _ if proposal.code() == Code::Withdrawn => Ok(Vec::new()),
        state => {
            let standing = proposal.message();
            let message = format!(
                "Only a pending proposal can be withdrawn, and this one is {state}. {standing}"
            );
            refuse(Code::NotPending, message)
        }
    }
}

fn not_pending(proposal: &Proposal) -> Stepped {
    let message = format!("It is {}, no longer pending. {}", proposal.state(), proposal.message());
    refuse(Code::NotPending, message)
}

/// While the proposal is pending, the votes that the next one would be added to. Afterwards, all.
pub fn standing_votes<'a>(proposal: &'a Proposal, rules: &dyn Rules) -> Vec<&'a Vote> {
    let record = proposal.record();
    let counts = |vote: &&Vote| {
        proposal.state() != State::Pending || still_counts(vote, &record.escalations, rules)
    };
    record.votes.iter().filter(counts).collect()
}

/// Whether a vote of theirs stands, and answers every rule that a new one would.
pub fn has_approved(proposal: &Proposal, person: &Person, rules: &dyn Rules) -> bool {
    let escalations = &proposal.record().escalations;
    standing_votes(proposal, rules).iter().any(|vote| {
        let mut theirs = escalations.iter().filter(|each| each.may_be_decided_by(person));
        vote.person.is(person) && theirs.all(|each| each.may_be_decided_by(&vote.person))
    })
}

/// A vote lapses when the voter's entry in the config changes, or loses the key that it was cast with.
fn still_counts(vote: &Vote, escalations: &[Escalation], rules: &dyn Rules) -> bool {
    if vote.key_id.as_ref().is_some_and(|key_id| !rules.has_key(&vote.person.name, key_id)) {
        return false;
    }
    match (rules.person(&vote.person.name), vote.listed_as.as_ref()) {
        (None, None) => rules.counts_signed_on(vote, escalations),
        (listed, listed_then) => listed == listed_then,
    }
}
