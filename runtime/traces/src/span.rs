//! Makes the spans of a saved proposal.
//!
//! Invariant (P1): a span has no field for a text of an agent, a person or a target.

use writgate_core::{
    code::Code,
    digest::Digest,
    names::{ActionName, AgentName, BatchId, ConnectionName, ProposalId},
    proposal::{Activity, Passage, Proposal},
};

pub(crate) struct Span {
    pub trace_id: u128,
    pub id: u64,
    pub parent_id: Option<u64>,
    pub passage: Passage,
    pub proposal: ProposalId,
    /// With the step's number, from 1.
    pub batch: Option<(BatchId, u64)>,
    pub agent: AgentName,
    pub action: ActionName,
    pub connection: ConnectionName,
    /// Where the passage led to the state that was saved.
    pub code: Option<Code>,
}

impl Span {
    pub(crate) fn all_of(proposal: &Proposal) -> impl Iterator<Item = Self> {
        let passages = proposal.passages().iter().enumerate();
        passages.filter_map(|(index, passage)| Self::of(proposal, index, *passage))
    }

    fn of(proposal: &Proposal, index: usize, passage: Passage) -> Option<Self> {
        let (own, first, intent) = (proposal.id(), proposal.first_of_trace(), proposal.intent());
        let (id, parent_id) = match passage.activity {
            Activity::Whole => {
                let agents = proposal.record().trace?.parent.map(|parent| parent.span_id);
                // A trace has one root, so without the agent's span a batch's first step is it.
                (
                    span_id(own, 0, 0),
                    agents.or_else(|| (own != first).then(|| span_id(first, 0, 0))),
                )
            }
            _ => (span_id(own, proposal.revision(), index), Some(span_id(own, 0, 0))),
        };
        Some(Self {
            trace_id: proposal.trace_id()?,
            id,
            parent_id,
            passage,
            proposal: own,
            batch: intent.batch.map(|place| (place.id, place.index as u64 + 1)),
            agent: intent.agent.name.clone(),
            action: intent.action.clone(),
            connection: intent.connection.clone(),
            code: (passage.led_to == proposal.state()).then(|| proposal.code()),
        })
    }

    pub(crate) fn name(&self) -> String {
        match self.passage.activity {
            Activity::Whole => return format!("proposal {}", self.action),
            Activity::Planning => "planning",
            Activity::Reading => "reading",
            Activity::WaitingForPeople => "waiting for people",
            Activity::WaitingForSteps => "waiting for steps",
            Activity::Queued => "queued",
            Activity::Running => "running",
            Activity::ReadingBack => "reading back",
            Activity::ReadingAgain => "reading again",
        }
        .into()
    }
}

/// Derived, so that each process can name a parent that another will export. No save has the
/// revision 0, which is left for the whole proposal's span.
fn span_id(proposal: ProposalId, revision: u32, index: usize) -> u64 {
    let (proposal, index) = (proposal.as_u128().to_be_bytes(), (index as u64).to_be_bytes());
    let digest = Digest::of_parts(&[&proposal, &revision.to_be_bytes(), &index]);
    // 0 means "no span".
    digest.as_bytes().first_chunk().map_or(1, |bytes| u64::from_be_bytes(*bytes).max(1))
}
