//! A proposal as the people's listener shows it.

use writgate_api::{
    agents::Answer,
    people::{View, Vote},
};
use writgate_core::proposal::{Doubt, FollowUp, Proposal, Stage, State};
use writgate_gate::Setup;

pub(super) fn of(proposal: &Proposal, setup: &Setup) -> View {
    let (intent, record) = (proposal.intent(), proposal.record());
    let schemas = setup.action_of(intent).map(|action| action.handler.schema());
    let records = schemas.into_iter().flat_map(|schema| {
        let facts = schema.facts.iter().map(|facts| (facts, intent.facts.as_ref()));
        [(&schema.params, Some(&intent.params))].into_iter().chain(facts)
    });
    let risks = records.flat_map(|(record, values)| {
        record.fields.iter().filter(move |field| {
            let value = values.and_then(|values| values.get(&field.name));
            value.map_or(field.risk, |value| field.is_prominent(value))
        })
    });
    let votes = setup.standing_votes(proposal).into_iter().map(|vote| Vote {
        person: vote.person.name.clone(),
        groups: vote.person.groups.iter().cloned().collect(),
        at: vote.at,
    });
    View {
        answer: Answer {
            observed: proposal.observed().cloned(),
            intent_hash: proposal.intent_hash(),
            ..Answer::of(proposal)
        },
        private: proposal.private_message().map(Into::into),
        agent: intent.agent.name.to_string(),
        attributes: intent.agent.attributes.clone(),
        action: intent.action.to_string(),
        params: intent.params.clone(),
        request: record.request.clone(),
        created_at: record.created_at,
        updated_at: proposal.updated_at(),
        expires_at: proposal.stage().due().filter(|_| proposal.state() == State::Pending),
        facts: intent.facts.clone(),
        summary: intent.plan.as_ref().map(|plan| plan.summary.clone()),
        targets: intent.targets(),
        plan: intent.plan.clone(),
        handler: intent.binding.handler,
        risk: risks.map(|field| field.name.clone()).collect(),
        round: record.round,
        rules: record.rules.clone(),
        escalations: record.escalations.clone(),
        votes: votes.collect(),
        resolution: match proposal.stage() {
            Stage::Unconfirmed(Doubt { follow_up: FollowUp::Resolved(resolution), .. }) => {
                Some(resolution.clone())
            }
            _ => None,
        },
    }
}
