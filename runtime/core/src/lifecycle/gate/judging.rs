//! From a typed request to policy's ruling on its plan.

use super::{
    Context, Effect, Rules, StepError, Stepped, deny,
    granting::{self, Permitted},
    masking, stop,
};
use crate::{
    code::Code,
    intent::Intent,
    plan::Plan,
    proposal::{Kind, Proposal, RequestRecord, Stage},
    ruling::{Escalation, Ruling, Verdict},
    text::{QUOTED_CHARS, excerpt},
    time::Timestamp,
    value::Failure,
};

/// An intent with what policy says of it. Only asking policy makes one.
pub struct Ruled {
    intent: Intent,
    ruling: Ruling,
    pub advice: Advice,
}

/// What the advisor made of an intent. A reload must not turn either of the others into `Passed`.
pub enum Advice {
    NotAsked,
    Passed,
    Objected(Escalation),
}

pub enum Judgement {
    Ruled(Box<Ruled>),
    /// It never got as far as policy, for a cause that says nothing of what its target showed.
    Stopped(Failure),
    /// The handler would not plan it, in words that may quote the facts.
    Refused(Failure),
}

impl Judgement {
    /// Puts the handler's plan into the intent, and asks policy. Only a read action has no plan.
    pub fn of(proposal: &Proposal, plan: Option<Plan>, rules: &dyn Rules, now: Timestamp) -> Self {
        let invalid = |why: String| Failure::new(Code::InvalidPlan, why);
        let intent = match plan {
            Some(plan) => (proposal.intent().planned(proposal.new_facts().cloned(), plan))
                .and_then(|content| Intent::seal(content).map_err(|why| invalid(why.to_string()))),
            None if proposal.record().kind == Kind::Read => Ok(proposal.intent().clone()),
            None => Err(invalid("a write needs a plan".into())),
        };
        intent.map_or_else(Self::Refused, |intent| {
            Self::ruled(decide(rules, &intent, now), intent, Advice::NotAsked)
        })
    }

    fn ruled(ruling: Ruling, intent: Intent, advice: Advice) -> Self {
        Self::Ruled(Box::new(Ruled { intent, ruling, advice }))
    }

    /// Whether policy allows it, and the advisor has no objection.
    pub fn allows(&self) -> bool {
        matches!(self, Self::Ruled(ruled)
            if ruled.ruling.verdict == Verdict::Allow && !matches!(ruled.advice, Advice::Objected(_)))
    }
}

/// What policy says. An undo needs people whatever that is.
pub(super) fn decide(rules: &dyn Rules, intent: &Intent, now: Timestamp) -> Ruling {
    let mut ruling = rules.decide(intent, now);
    let needed = intent.undoes.iter().flat_map(|undoing| undoing.escalations());
    needed.for_each(|escalation| ruling.escalate(escalation.clone()));
    ruling
}

impl Ruled {
    pub fn intent(&self) -> &Intent {
        &self.intent
    }

    /// The advisor sees only what policy allowed, and never holds up a halt (P9).
    pub fn is_for_advisor(&self, record: &RequestRecord) -> bool {
        self.ruling.verdict == Verdict::Allow
            && record.kind != Kind::Halt
            && check_target(record, &self.intent).is_ok()
    }
}

/// The first step of a new proposal, which needs nothing from the store. A write whose plan needs
/// facts gets a `read` grant, unless it is judged without them. `named` is the handler's refusal to
/// name its targets.
pub fn receive(
    proposal: &mut Proposal,
    named: Result<(), Failure>,
    needs_facts: bool,
    cx: &Context,
) -> Result<Option<Judgement>, StepError> {
    if proposal.record().kind == Kind::Read {
        return Ok(None);
    }
    if let Err(cause) = cx.rules.writing().check().and(named) {
        return Ok(Some(Judgement::Stopped(cause)));
    }
    if needs_facts {
        let outlook = cx.rules.outlook(proposal.intent(), None, cx.now);
        if let Some(ruling) = outlook.ruling.filter(Ruling::blocks) {
            return Ok(Some(Judgement::ruled(ruling, proposal.intent().clone(), Advice::NotAsked)));
        }
        proposal.set_mask(outlook.mask);
        proposal.ask_for_facts(granting::read_grant(proposal, cx)?, cx.now)?;
    }
    Ok(None)
}

/// Denies now if paused: otherwise a proposal that waits for an executor would run as soon as the
/// pause is lifted.
pub(super) fn queued(proposal: &mut Proposal, pause: Option<Failure>, cx: &Context) -> Stepped {
    match pause {
        Some(paused) if proposal.record().kind != Kind::Read && !proposal.stage().is_final() => {
            deny(proposal, paused, cx)
        }
        _ => Ok(Vec::new()),
    }
}

pub(super) fn judged(
    proposal: &mut Proposal,
    judgement: Judgement,
    is_outdated: bool,
    pause: Option<Failure>,
    cx: &Context,
) -> Stepped {
    // A stop comes before any other cause, so that the answer is the same whether or not an
    // executor in the gate's process had already read the target.
    let stop = stop(proposal, pause, cx.rules);
    let Some(escalations) = rule_on(proposal, judgement, is_outdated, stop, cx)? else {
        return Ok(Vec::new());
    };
    // No limit, halt or other write concerns a read, so it is granted without a look at the store.
    if proposal.record().kind == Kind::Read && escalations.is_empty() {
        proposal.grant(granting::read_grant(proposal, cx)?, cx.now)?;
        return Ok(Vec::new());
    }
    let check = Effect::Check(Permitted::new(proposal, escalations, None, cx));
    // While it was planned anew it kept its earlier charges, which must not count against it now.
    Ok(if proposal.record().replans > 0 { vec![Effect::ReturnCharges, check] } else { vec![check] })
}

/// Opens a round on the plan, and gives the reasons to ask people. `None` where it denies the proposal.
pub(super) fn rule_on(
    proposal: &mut Proposal,
    judgement: Judgement,
    is_outdated: bool,
    stop: Option<Failure>,
    cx: &Context,
) -> Result<Option<Vec<Escalation>>, StepError> {
    let deny = |proposal: &mut Proposal, cause: Failure| {
        deny(proposal, stop.clone().unwrap_or(cause), cx).map(|_| None)
    };
    let judgement = if is_outdated { judge_again(proposal, judgement, cx) } else { judgement };
    let ruled = match (judgement, proposal.stage()) {
        (Judgement::Ruled(_), Stage::Inspected { deadline, .. }) if cx.now >= *deadline => {
            return super::deny(proposal, Failure::planning_timed_out(), cx).map(|_| None);
        }
        (Judgement::Ruled(ruled), _) => ruled,
        (Judgement::Stopped(cause), _) => return deny(proposal, cause),
        (Judgement::Refused(cause), _) => {
            let told = masking::of_refusal(proposal, cause, cx);
            return deny(proposal, told);
        }
    };
    // These words name the plan's targets and facts, which a block keeps from the agent.
    let (intent, undoing) = (&ruled.intent, ruled.intent.undoes.as_ref());
    if !ruled.ruling.blocks()
        && let Err(mismatch) = check_target(proposal.record(), intent)
            .and(undoing.map_or(Ok(()), |it| it.check_unchanged(intent.facts.as_ref())))
    {
        return deny(proposal, mismatch);
    }
    let (intent, ruling) = with_advice(*ruled, proposal.record(), cx);
    proposal.open_round(intent, ruling.rules);
    let escalations = match ruling.verdict {
        Verdict::Block(cause) => {
            let told = masking::of_block(proposal, cause, cx);
            return deny(proposal, told);
        }
        Verdict::Allow => Vec::new(),
        Verdict::Escalate(escalations) => escalations,
    };
    masking::narrow(proposal, cx);
    match &stop {
        Some(stop) => deny(proposal, stop.clone()),
        None => Ok(Some(escalations)),
    }
}

/// Nothing is granted by a policy that is no longer loaded.
fn judge_again(proposal: &Proposal, judgement: Judgement, cx: &Context) -> Judgement {
    match judgement {
        // A write that was blocked before its read has no plan to judge, and stays blocked.
        Judgement::Ruled(ruled)
            if ruled.intent.plan.is_some() || proposal.record().kind == Kind::Read =>
        {
            let Ruled { intent, advice, .. } = *ruled;
            match cx.rules.check_unchanged(&intent) {
                Ok(()) => Judgement::ruled(decide(cx.rules, &intent, cx.now), intent, advice),
                Err(changed) => Judgement::Stopped(changed),
            }
        }
        other => other,
    }
}

fn with_advice(ruled: Ruled, record: &RequestRecord, cx: &Context) -> (Intent, Ruling) {
    const NOT_ASKED: &str =
        "The config changed before the advisor could be asked, so a person must decide.";
    let is_for_advisor = ruled.is_for_advisor(record);
    let Ruled { intent, mut ruling, advice } = ruled;
    let objection = match advice {
        Advice::Objected(objection) => Some(objection),
        Advice::NotAsked if is_for_advisor => {
            cx.rules.advisor_escalation(&intent.action, NOT_ASKED)
        }
        Advice::NotAsked | Advice::Passed => None,
    };
    objection.into_iter().for_each(|objection| ruling.escalate(objection));
    (intent, ruling)
}

/// Holds the target that the agent named against the plan's. An agent cannot know how a handler
/// spells its targets, so any whole part of one will do.
fn check_target(record: &RequestRecord, intent: &Intent) -> Result<(), Failure> {
    let Some(named) = record.request.target.as_ref().filter(|_| intent.plan.is_some()) else {
        return Ok(());
    };
    let targets = intent.targets();
    let part = format!("/{}/", named.trim().trim_end_matches('.').to_lowercase());
    if targets.iter().any(|target| format!("/{}/", target.to_lowercase()).contains(&part)) {
        return Ok(());
    }
    let message = format!(
        "You named the target `{}`, and these params lead to `{}`. Correct whichever is wrong.",
        excerpt(named, QUOTED_CHARS),
        targets.join("`, `")
    );
    Err(Failure::new(Code::TargetMismatch, message))
}
