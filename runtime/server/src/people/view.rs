//! A proposal or a batch as the people's listener shows it.

use writgate_api::{
    agents::Answer,
    batches::BatchView,
    people::{View, Vote},
};
use writgate_core::{batch::Batch, proposal::Proposal};
use writgate_gate::{Setup, can_be_undone};

pub(super) fn of(proposal: &Proposal, setup: &Setup) -> View {
    let intent = proposal.intent();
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
    let votes = setup.standing_votes(proposal).into_iter().map(Vote::of);
    View {
        risk: risks.map(|field| field.name.clone()).collect(),
        votes: votes.collect(),
        cannot_undo: intent
            .plan
            .as_ref()
            .and_then(|_| Some(can_be_undone(setup, proposal).err()?.message)),
        ..View::of(proposal)
    }
}

pub(super) fn of_batch(batch: &Batch, setup: &Setup) -> BatchView {
    let View { agent, round, expires_at, escalations, votes, .. } = of(batch.first(), setup);
    let answer = Answer { intent_hash: batch.intent_hash(), ..Answer::of_batch(batch) };
    let steps = batch.steps().iter().map(|step| of(step, setup)).collect();
    BatchView { answer, agent, round, expires_at, escalations, votes, steps }
}
