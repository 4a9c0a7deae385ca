//! What the two tools do, for one MCP request of one agent.
//!
//! Invariant (P6): they can do what the agents' routes for proposals, batches and actions can, no more.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use rmcp::{ErrorData, model::CallToolResult};
use serde_json::{Map, Value, json};
use writgate_core::{
    batch::{AnyId, Proposed},
    code::Code,
    identity::Agent,
    names::ProposalId,
    text::excerpt,
    trace::TraceParent,
};
use writgate_gate::{Cause, Gate, Refusal};
use writgate_schema::is_placeholder;

use super::{CHECK, DEFAULT_WAIT, FIND, PROPOSE, WAIT, results};
use crate::{actions, request, wire};

pub(super) struct Call {
    pub gate: Arc<Gate>,
    pub agent: Agent,
    pub turn: Option<String>,
    pub parent: Option<TraceParent>,
    /// The tool's arguments. A `Call` serves one request, which takes them.
    pub arguments: Mutex<Option<Result<Value, Refusal>>>,
}

impl Call {
    pub(super) fn take_arguments(&self) -> Result<Result<Value, Refusal>, ErrorData> {
        self.arguments.lock().take().ok_or_else(|| ErrorData::internal_error("called twice", None))
    }

    /// Waits for `by_default`, unless the arguments say how long.
    pub(super) async fn propose(
        &self,
        arguments: Result<Value, Refusal>,
        by_default: Duration,
    ) -> Result<writgate_gate::Answer<Proposed>, Refusal> {
        let (mut body, wait) = match arguments {
            Ok(mut body) => {
                let wait = body.as_object_mut().map_or(Ok(None), |fields| self.take_wait(fields));
                (body, wait)
            }
            Err(refusal) => (Value::Null, Err(refusal)),
        };
        match wait {
            Ok(wait) => {
                let (wait, parent) = (wait.unwrap_or(by_default), self.parent);
                let (gate, agent, turn) = (&self.gate, self.agent.clone(), self.turn.as_deref());
                Ok(match has_steps(&mut body) {
                    true => {
                        gate.propose_batch(agent, body.take(), turn, parent, wait).await?.into_any()
                    }
                    false => gate.propose(agent, body.take(), turn, parent, wait).await?.into_any(),
                })
            }
            Err(refusal) => Err(self.gate.refuse(&self.agent.name, &body, refusal).await),
        }
    }

    pub(super) async fn check(
        &self,
        arguments: Result<Value, Refusal>,
    ) -> Result<CallToolResult, Refusal> {
        let mut fields = match arguments? {
            Value::Object(fields) => fields,
            _ => Map::new(),
        };
        let wait = self.take_wait(&mut fields)?;
        let id = take_text(&mut fields, &["proposalid", "id"]);
        // Of a step's answer, a model may send both. It has then asked for the step.
        let id = id.or(take_text(&mut fields, &["batchid"]));
        let words = take_text(&mut fields, &[FIND, "query", "search", "q"]);
        match (id, words) {
            // Models fill in every field that they are offered, so an id counts only if it is one.
            (id, Some(words))
                if fields.is_empty()
                    && id.as_ref().is_none_or(|id| id.parse::<ProposalId>().is_err()) =>
            {
                let setup = self.gate.setup();
                let all = actions::list(&setup, &self.agent).actions;
                Ok(results::found(&actions::search(all, &words)))
            }
            (Some(id), _) if fields.is_empty() => {
                let id = request::any_id(&id)?;
                let proposal = match wait {
                    Some(wait) => self.gate.check_any(self.agent.clone(), id, wait).await?,
                    None => self.at_rest(id).await?,
                };
                Ok(results::answered(&wire::checked(&self.gate, &proposal).await?))
            }
            _ => {
                let message = format!(
                    "{CHECK} takes `proposal_id`, as {PROPOSE} returned it, optionally `{WAIT}`, and \
                     nothing else. To look up actions, it takes only `{FIND}`, with a few words."
                );
                Err(Refusal::new(Cause::Invalid, Code::InvalidRequest, message))
            }
        }
    }

    /// Waits a moment while Writgate is working on the proposal, but not while it waits for a person.
    pub(super) async fn at_rest(&self, id: AnyId) -> Result<Proposed, Refusal> {
        let proposal = self.gate.check_any(self.agent.clone(), id, Duration::ZERO).await?;
        if !proposal.state().is_under_way() {
            return Ok(proposal);
        }
        match self.gate.check_any(self.agent.clone(), id, self.default_wait()).await {
            // The agent did not ask to wait, so it is not refused for having too many waits.
            Err(refusal) if refusal.cause == Cause::Busy => Ok(proposal),
            checked => checked,
        }
    }

    /// Refuses an unknown tool and audits it: operators should know if an agent tries one such as
    /// `approve`.
    pub(super) async fn refuse_tool(&self, name: &str, arguments: Value) -> ErrorData {
        let message = format!(
            "There is no tool `{}`. Nothing was done. The tools are {PROPOSE} and {CHECK}.",
            excerpt(name, 100)
        );
        let refusal = Refusal::new(Cause::Denied, Code::UnknownTool, message);
        let attempt = json!({ "action": name, "params": arguments });
        let Refusal { code, message, entry, .. } =
            self.gate.refuse(&self.agent.name, &attempt, refusal).await;
        let audit_id = entry.and_then(|entry| entry.id());
        ErrorData::invalid_params(message, Some(json!({ "code": code, "audit_id": audit_id })))
    }

    pub(super) fn default_wait(&self) -> Duration {
        DEFAULT_WAIT.min(self.gate.setup().caps.wait.0)
    }

    fn take_wait(&self, fields: &mut Map<String, Value>) -> Result<Option<Duration>, Refusal> {
        let text = match take(fields, &["waitseconds", "wait"]) {
            None | Some(Value::Null) => return Ok(None),
            Some(Value::String(text)) => text,
            Some(other) => other.to_string(),
        };
        request::parse_wait(WAIT, &text, &self.gate.setup().caps)
    }
}

/// Takes `steps` away where it is empty, since models fill in every field that they are offered.
fn has_steps(body: &mut Value) -> bool {
    let Some(fields) = body.as_object_mut() else { return false };
    let is_given = |steps: &Value| match steps {
        Value::Null => false,
        Value::Array(steps) => !steps.is_empty(),
        Value::String(text) => !["", "[]"].contains(&text.trim()) && !is_placeholder(text),
        _ => true,
    };
    let Some(steps) = take(fields, &["steps"]).filter(is_given) else { return false };
    fields.insert("steps".into(), steps);
    true
}

/// Removes the first field whose letters, without case, `-` and `_`, are one of `spellings`.
fn take(fields: &mut Map<String, Value>, spellings: &[&str]) -> Option<Value> {
    let is_meant =
        |name: &&String| spellings.contains(&&*name.replace(['-', '_'], "").to_lowercase());
    let name = fields.keys().find(is_meant)?.clone();
    fields.shift_remove(&name)
}

/// Like [`take`], for a text. A placeholder counts as not given.
fn take_text(fields: &mut Map<String, Value>, spellings: &[&str]) -> Option<String> {
    let text = match take(fields, spellings)? {
        Value::String(text) => text,
        other => other.to_string(),
    };
    Some(text).filter(|text| !is_placeholder(text))
}
