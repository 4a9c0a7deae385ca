//! A proposal or a batch as an MCP task. A task has no state of its own, so any gate can answer for it.
//!
//! Invariant (P4, P6): a task never asks its client for input, so no client is offered a decision.
//! It is `cancelled` only if its proposal was withdrawn, and so was never sent.

use std::time::Duration;

use rmcp::{
    ErrorData,
    model::{self, CallToolResult, TaskStatus},
};
use serde_json::json;
use writgate_core::{batch::Proposed, code::Code, proposal::State, text::visible, undo::Undone};
use writgate_gate::{Answer, Cause, Duplicate, Refusal};

use super::{calls::Call, results};
use crate::{request, wire};

/// Ends the id of a task whose call repeated an earlier proposal, so that its result can say so.
const REPEAT: &str = ".repeat";
const POLL_MS_WHILE_PENDING: u64 = 2000;
const POLL_MS: u64 = 250;

pub(super) struct Task {
    pub proposal: Proposed,
    is_repeat: bool,
}

pub(super) enum Cancellation {
    Withdrawn(Task),
    HadEnded(Task),
}

impl From<Proposed> for Task {
    fn from(proposal: Proposed) -> Self {
        Self { proposal, is_repeat: false }
    }
}

impl Task {
    pub(super) fn of(Answer { proposal, duplicate }: Answer<Proposed>) -> Self {
        Self { proposal, is_repeat: duplicate.is_some_and(|duplicate| !duplicate.has_same_key) }
    }

    /// `unconfirmed` ends a task, although a later read may know more: the model must hear of it now.
    pub(super) fn goes_on(proposal: &Proposed) -> bool {
        proposal.state() == State::Pending || proposal.state().is_under_way()
    }

    /// Only the agent's own.
    pub(super) async fn load(call: &Call, id: &str) -> Result<Self, ErrorData> {
        let plain = id.strip_suffix(REPEAT);
        let proposal_id = request::any_id(plain.unwrap_or(id)).map_err(error)?;
        let proposal = call.gate.check_any(call.agent.clone(), proposal_id, Duration::ZERO).await;
        Ok(Self { proposal: proposal.map_err(error)?, is_repeat: plain.is_some() })
    }

    /// Fails for a proposal that is past withdrawing and may still be sent.
    pub(super) async fn cancel(call: &Call, id: &str) -> Result<Cancellation, ErrorData> {
        let mut task = Self::load(call, id).await?;
        // One that is still being planned may be pending in a moment.
        task.proposal = call.at_rest(task.proposal.id()).await.map_err(error)?;
        if !Self::goes_on(&task.proposal) {
            return Ok(Cancellation::HadEnded(task));
        }
        let withdrawn = call.gate.withdraw_any(call.agent.clone(), task.proposal.id()).await;
        Ok(Cancellation::Withdrawn(Self { proposal: withdrawn.map_err(error)?, ..task }))
    }

    /// A denial or a failure is `completed` too, with `isError` in its result. Clients do not fetch
    /// the result of a `failed` task, so the model would never learn why.
    pub(super) fn status(&self) -> TaskStatus {
        match self.proposal.state() {
            _ if Self::goes_on(&self.proposal) => TaskStatus::Working,
            State::Denied if self.proposal.code() == Code::Withdrawn => TaskStatus::Cancelled,
            _ => TaskStatus::Completed,
        }
    }

    pub(super) fn summary(&self) -> model::Task {
        let Self { proposal, is_repeat } = self;
        let id = format!("{}{}", proposal.id(), if *is_repeat { REPEAT } else { "" });
        let (created, updated) = (proposal.first().record().created_at, proposal.updated_at());
        // It holds no words of a target, since it cannot be marked as data.
        let message = match proposal.state() {
            State::Pending => "PENDING. Nothing has happened: a person must decide first.",
            State::Planning | State::Approved => "NOT DONE YET. Nothing has happened so far.",
            State::Running => "NOT CONFIRMED YET. It is being carried out.",
            _ => results::guidance(&wire::answer(&self.answer(), &Undone::new()).answer),
        };
        let is_pending = proposal.state() == State::Pending;
        model::Task::new(id, self.status(), created.to_string(), updated.to_string())
            .with_status_message(message)
            .with_poll_interval_ms(if is_pending { POLL_MS_WHILE_PENDING } else { POLL_MS })
    }

    /// What the call would have returned, had it waited.
    pub(super) fn result(&self) -> CallToolResult {
        results::proposed(&self.answer(), &Undone::new())
    }

    fn answer(&self) -> Answer<Proposed> {
        let duplicate = self.is_repeat.then_some(Duplicate { entry: None, has_same_key: false });
        Answer { proposal: self.proposal.clone(), duplicate }
    }
}

pub(super) fn error(Refusal { cause, code, message, .. }: Refusal) -> ErrorData {
    let (message, data) = (visible(&message).into_owned(), Some(json!({ "code": code })));
    match cause {
        Cause::Busy | Cause::Unavailable | Cause::Unauthenticated => {
            ErrorData::internal_error(message, data)
        }
        _ => ErrorData::invalid_params(message, data),
    }
}
