//! The gate's transitions: from a typed request to a grant or a denial, and what people, time and a
//! changed config do to a proposal.

pub mod batch;
mod expiry;
mod findings;
mod granting;
mod judging;
mod masking;
mod review;
mod votes;

pub use self::{
    findings::Finding,
    granting::{Conditions, Permitted, charges_of},
    judging::{Advice, Judgement, Ruled, receive},
    votes::{Shown, has_approved, standing_votes},
};
use super::{Queue, StepError};
use crate::{
    action::ActionSpec,
    audit::Entry,
    caps::{Caps, Timing},
    code::Code,
    digest::Digest,
    identity::{Agent, Person},
    intent::IntentContent,
    keys::{Keyring, Role},
    limits::{Charge, Limit},
    pause::Writing,
    proposal::{Denial, Kind, Proposal, Vote},
    ruling::{Escalation, Outlook, Ruling},
    time::Timestamp,
    value::{Failure, Fields},
};

/// One loaded config with its policy. It never changes, and answers from memory.
pub trait Rules {
    fn caps(&self) -> &Caps;
    fn timing(&self) -> &Timing;
    fn writing(&self) -> Writing;
    fn limits(&self) -> &[Limit];
    fn action(&self, name: &str) -> Option<&ActionSpec>;
    /// Whether the config has this agent, with these attributes.
    fn has_agent(&self, agent: &Agent) -> bool;
    fn person(&self, name: &str) -> Option<&Person>;
    fn has_key(&self, person: &str, key_id: &str) -> bool;
    /// Whether the vote of someone who signed on, and whom the config does not list, still counts.
    fn counts_signed_on(&self, vote: &Vote, escalations: &[Escalation]) -> bool;
    /// Stands for the policy that [`Self::decide`] asks.
    fn policy_digest(&self) -> Digest;
    fn decide(&self, intent: &IntentContent, now: Timestamp) -> Ruling;
    fn outlook(&self, intent: &IntentContent, facts: Option<&Fields>, now: Timestamp) -> Outlook;
    /// The advisor's escalation with this reason. `None` where no advisor covers the action.
    fn advisor_escalation(&self, action: &str, reason: &str) -> Option<Escalation>;

    /// Whether the intent's action is still pinned and set up as it was.
    fn serves(&self, intent: &IntentContent) -> bool {
        self.action(&intent.action).is_some_and(|action| action.has_binding(&intent.binding))
    }

    /// Whether the agent and the action are still what the intent says they were.
    fn check_unchanged(&self, intent: &IntentContent) -> Result<(), Failure> {
        if !self.has_agent(&intent.agent) {
            let message =
                "The agent was removed, or its attributes changed, after it proposed this.";
            return Err(Failure::new(Code::AgentChanged, message));
        }
        if self.serves(intent) { Ok(()) } else { Err(Failure::action_changed()) }
    }
}

pub struct Context<'a> {
    pub now: Timestamp,
    pub keys: &'a Keyring,
    /// Those in force now.
    pub rules: &'a dyn Rules,
}

/// Each carries all that its transition needs from the store. `pause` is the refusal of a pause that
/// covers the proposal, `spent_at` is when its grant was spent, and `is_outdated` says that a reload
/// has come since the driver began with it.
pub enum Event<'a> {
    Judged {
        judgement: Judgement,
        is_outdated: bool,
        pause: Option<Failure>,
    },
    /// The answer to [`Effect::Check`].
    Checked(Permitted, Conditions),
    /// It is about to be stored for the first time, to wait for its facts.
    Queued {
        is_outdated: bool,
        pause: Option<Failure>,
    },
    Approved {
        person: &'a Person,
        shown: Shown,
        /// The reasons given each time that this intent was put before people. `None` where the
        /// audit log no longer has them all.
        reasons_shown: Option<Vec<Vec<Escalation>>>,
        pause: Option<Failure>,
    },
    Denied {
        person: &'a Person,
        note: Option<String>,
    },
    Withdrawn,
    RecheckAsked {
        person: &'a Person,
    },
    Resolved {
        person: &'a Person,
        finding: Finding,
    },
    /// A person has corrected their finding to say that `first` did happen.
    EarlierHappened {
        first: &'a Proposal,
        spent_at: Option<Timestamp>,
    },
    /// Another step of its batch is gone, or is not what a role signed.
    BatchBroken,
    /// A halt was granted for one of its targets.
    Halted,
    /// It is one of many writes with which its agent keeps another agent from a target.
    Crowding {
        spent_at: Option<Timestamp>,
    },
    /// The config or the policy has changed.
    Reloaded {
        spent_at: Option<Timestamp>,
    },
    /// The time of its stage has run out. `must_wait` where another write holds one of its targets.
    Overdue {
        spent_at: Option<Timestamp>,
        must_wait: bool,
    },
}

/// What the driver must do, in this order and in the transaction that saves the proposal.
pub enum Effect {
    /// Read the [`Conditions`], and step again with [`Event::Checked`].
    Check(Permitted),
    /// Make the grant spendable, and count the charges, each of which is kept until its time.
    RecordGrant(Vec<(Charge, Timestamp)>),
    ReturnCharges,
    /// Step each unfinished proposal for this halt's targets with [`Event::Halted`].
    Supersede,
    /// Step what the agent has proposed since then with [`Event::EarlierHappened`].
    DenyRepeats {
        since: Timestamp,
    },
    /// Move it to the back of this queue.
    Postpone(Queue),
    Audit(Box<Entry>),
    /// Tell the person or the agent why nothing was changed.
    Refuse(Failure),
}

type Stepped = Result<Vec<Effect>, StepError>;

pub fn step(proposal: &mut Proposal, event: Event, cx: &Context) -> Stepped {
    proposal.judge_under(cx.rules.policy_digest());
    match event {
        Event::Approved { .. } | Event::Denied { .. } | Event::Withdrawn
            if let Some(place) = proposal.intent().batch =>
        {
            let message = format!(
                "It is step {} of the batch {}, which is decided and withdrawn only as a whole.",
                place.index + 1,
                place.id
            );
            refuse(Code::InBatch, message)
        }
        Event::BatchBroken if proposal.awaits_its_batch() => {
            let message = "Another step of its batch cannot be trusted, so this step was not sent.";
            deny(proposal, Failure::new(Code::BatchEnded, message), cx)
        }
        Event::BatchBroken => Ok(Vec::new()),
        Event::Judged { judgement, is_outdated, pause } => {
            judging::judged(proposal, judgement, is_outdated, pause, cx)
        }
        Event::Checked(permitted, conditions) => {
            granting::checked(proposal, permitted, conditions, cx)
        }
        Event::Queued { is_outdated: true, .. } if proposal.record().kind == Kind::Read => {
            review::reloaded(proposal, None, cx)
        }
        Event::Queued { pause, .. } => judging::queued(proposal, pause, cx),
        Event::Approved { person, shown, reasons_shown, pause } => {
            votes::approved(proposal, person, shown, reasons_shown, pause, cx)
        }
        Event::Denied { person, note } => votes::denied(proposal, person, note, cx),
        Event::Withdrawn => votes::withdrawn(proposal, cx),
        Event::RecheckAsked { person } => findings::recheck_asked(proposal, person, cx),
        Event::Resolved { person, finding } => findings::resolved(proposal, person, finding, cx),
        Event::EarlierHappened { first, spent_at } => {
            proposal.deny_if_repeat_of(first.intent(), spent_at, Role::Gate, cx.now)?;
            Ok(Vec::new())
        }
        Event::Halted => review::halted(proposal, cx),
        Event::Crowding { spent_at } => review::crowding(proposal, spent_at, cx),
        Event::Reloaded { spent_at } => review::reloaded(proposal, spent_at, cx),
        Event::Overdue { spent_at, must_wait } => {
            expiry::overdue(proposal, spent_at, must_wait, cx)
        }
    }
}

/// Why the proposal may neither write nor read its target now. No stop holds a read action (P9).
pub fn stop(proposal: &Proposal, pause: Option<Failure>, rules: &dyn Rules) -> Option<Failure> {
    rules.writing().check().err().or(pause).filter(|_| proposal.record().kind != Kind::Read)
}

fn deny(proposal: &mut Proposal, denial: impl Into<Denial>, cx: &Context) -> Stepped {
    proposal.deny(Role::Gate, denial, cx.now)?;
    Ok(Vec::new())
}

fn refuse(code: Code, message: impl Into<String>) -> Stepped {
    Ok(vec![Effect::Refuse(Failure::new(code, message))])
}

fn not_an_approver() -> Stepped {
    refuse(Code::NotAnApprover, "You are in none of the groups that may decide it.")
}
