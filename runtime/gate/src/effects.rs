//! Takes one of the gate's steps inside a transaction, and carries out its effects.

use writgate_core::{
    keys::Role,
    lifecycle::gate::{Context, Effect, Event, Rules, step},
    names::ProposalId,
    proposal::{Proposal, State},
    time::Timestamp,
    value::Failure,
};
use writgate_store::{Result, Transaction};

/// The caller saves the proposal. Gives the refusal, where the step refuses a person or an agent.
pub fn advance(
    tx: &mut dyn Transaction,
    rules: &dyn Rules,
    proposal: &mut Proposal,
    event: Event,
) -> Result<Option<Failure>> {
    for effect in step(proposal, event, &Context { now: tx.now(), keys: tx.keys(), rules })? {
        match effect {
            Effect::Check(permitted) => {
                let conditions = tx.conditions(proposal, &permitted)?;
                advance(tx, rules, proposal, Event::Checked(permitted, conditions))?;
            }
            Effect::RecordGrant(charges) => tx.record_grant(proposal.grant_id(), &charges)?,
            Effect::ReturnCharges => tx.return_charges(proposal.id())?,
            Effect::Supersede => supersede(tx, rules, proposal)?,
            Effect::DenyRepeats { since } => {
                let first = &*proposal;
                for id in tx.waiting_like(first, since)? {
                    let event = |spent_at| Event::EarlierHappened { first, spent_at };
                    advance_stored(tx, rules, id, event)?;
                }
            }
            Effect::Postpone(queue) => drop(tx.take_over(proposal.id(), queue, None, tx.now())?),
            Effect::Audit(entry) => drop(tx.audit(&entry)?),
            Effect::Refuse(refusal) => return Ok(Some(refusal)),
        }
    }
    Ok(None)
}

/// Loads, steps and saves a proposal. `event` is given when its grant was spent.
pub(crate) fn advance_stored<'a>(
    tx: &mut dyn Transaction,
    rules: &dyn Rules,
    id: ProposalId,
    event: impl FnOnce(Option<Timestamp>) -> Event<'a>,
) -> Result<()> {
    let Some(mut proposal) = tx.load_to_act(id, Role::Gate)? else { return Ok(()) };
    let event = event(tx.spent_at(proposal.grant_id())?);
    advance(tx, rules, &mut proposal, event)?;
    tx.save(&mut proposal)
}

pub(crate) fn supersede(
    tx: &mut dyn Transaction,
    rules: &dyn Rules,
    halt: &Proposal,
) -> Result<()> {
    let mut unfinished = tx.record_halt(halt)?.into_iter();
    unfinished.try_for_each(|id| advance_stored(tx, rules, id, |_| Event::Halted))
}

/// Logs where a saved proposal stands, once that is on disk.
pub(crate) fn log_state(tx: &mut dyn Transaction, proposal: &Proposal) {
    let (intent, state, code) = (proposal.intent().clone(), proposal.state(), proposal.code());
    tx.after_commit(Box::new(move || {
        let (proposal_id, agent) = (intent.proposal_id, &intent.agent.name);
        let (action, code) = (&intent.action, code.as_str());
        match state {
            State::Unconfirmed => tracing::warn!(%proposal_id, %agent, %action, code, "{state}"),
            _ => tracing::info!(%proposal_id, %agent, %action, code, "{state}"),
        }
    }));
}
