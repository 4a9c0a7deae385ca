//! Says whether a write can be undone, and asks for that.

use axum::extract::Path;
use writgate_core::{
    batch::Proposed,
    names::ProposalId,
    proposal::{Kind, Proposal, State},
    text::counted,
};
use writgate_gate::{
    Asker, Refusal, Setup, UndoRequest, can_be_undone, may_ask_to_undo, may_still_stand, of_step,
    to_reverse,
};
use writgate_store::Filter;

use super::{
    OUTCOME_WAIT,
    error::Page,
    frame::redirect,
    lists::Row,
    visitor::{PostedForm, Visitor},
};
use crate::request::any_id;

const UNDOS_SHOWN: usize = 3;

pub(super) enum UndoState {
    /// It only reads, has no plan, has changed nothing, or is not this person's to undo.
    Irrelevant,
    /// Before the write.
    WillBePossible,
    /// Before the write. It is loud where the write makes something that stays, as a refund or a mail does.
    WillBeImpossible {
        why: String,
        is_loud: bool,
    },
    /// With the undos that were asked for so far, the latest first.
    Possible(Vec<Row>),
    Impossible(String),
    /// With a proposal of its undo.
    Undone(ProposalId),
}

/// Why the write could not be undone, and whether that must be said loudly.
pub(super) fn obstacle(setup: &Setup, write: &Proposal) -> Option<(String, bool)> {
    let why = can_be_undone(setup, write).err()?.message;
    Some((why, matches!(write.record().kind, Kind::Once { .. })))
}

impl UndoState {
    pub(super) async fn of(proposed: &Proposed, visitor: &Visitor) -> Result<Self, Refusal> {
        let (setup, first) = (visitor.gate.setup(), proposed.first());
        if first.intent().plan.is_none() || first.record().kind == Kind::Halt {
            return Ok(Self::Irrelevant);
        } else if proposed.state() == State::Pending {
            return Ok(Self::beforehand(proposed, &setup));
        }
        let undone = visitor.gate.undone(proposed.steps()).await?;
        let done = match (to_reverse(proposed, &undone), undone.values().next()) {
            (Ok(done), _) => done,
            (Err(why), Some(_))
                if proposed.steps().iter().any(|it| may_still_stand(it, &undone)) =>
            {
                return Ok(Self::Impossible(why.message));
            }
            (Err(_), Some(undo)) => return Ok(Self::Undone(*undo)),
            (Err(_), None) => return Ok(Self::Irrelevant),
        };
        for write in &done {
            if let Err(why) = can_be_undone(&*setup, write) {
                let is_batch = matches!(proposed, Proposed::Batch(_));
                return Ok(Self::Impossible(
                    if is_batch { of_step(write, why) } else { why }.message,
                ));
            }
        }
        if !may_ask_to_undo(&visitor.person, first) {
            return Ok(Self::Irrelevant);
        }
        // An undo begins with the last step.
        let undone = done.first().unwrap_or(&first).id();
        let later = |audience| Filter {
            agent: Some(first.intent().agent.name.to_string()),
            search: Some(undone.to_string()),
            oldest_first: true,
            after: Some(undone),
            ..Filter::of(audience, 50)
        };
        let page = visitor.gate.list(&visitor.person, later).await?;
        let is_undo =
            |it: &&Proposal| it.intent().undoes.as_ref().is_some_and(|it| it.proposal == undone);
        let undos = page.proposals.iter().rev().filter(is_undo).take(UNDOS_SHOWN);
        Ok(Self::Possible(undos.map(|it| Row::of(it, &visitor.person, &setup)).collect()))
    }

    fn beforehand(proposed: &Proposed, setup: &Setup) -> Self {
        let obstacles =
            Vec::from_iter(proposed.steps().iter().filter_map(|it| obstacle(setup, it)));
        let is_loud = obstacles.iter().any(|(_, is_loud)| *is_loud);
        let why = match (proposed, obstacles.first()) {
            (_, None) => return Self::WillBePossible,
            (Proposed::One(_), Some((why, _))) => why.clone(),
            (Proposed::Batch(batch), _) => {
                format!(
                    "That holds for {} of {}.",
                    counted(obstacles.len(), "step"),
                    batch.steps().len()
                )
            }
        };
        Self::WillBeImpossible { why, is_loud }
    }
}

pub(super) async fn ask(Path(id): Path<String>, PostedForm(visitor, form): PostedForm) -> Page {
    let asked = UndoRequest { reason: form.given("reason"), ..UndoRequest::default() };
    let undo = visitor.gate.undo(Asker::Person(&visitor.person), any_id(&id)?, asked, OUTCOME_WAIT);
    let id = undo.await?.proposal.id();
    Ok(redirect(&visitor.gate, &format!("/{}/{id}", id.collection())))
}
