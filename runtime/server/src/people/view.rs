//! A proposal as the people's listener shows it.

use writgate_api::people::{View, Vote};
use writgate_core::proposal::Proposal;
use writgate_gate::Setup;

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
        ..View::of(proposal)
    }
}
