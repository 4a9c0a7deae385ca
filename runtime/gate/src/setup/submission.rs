//! Types what an agent sent: the one place where its input is normalised.

use std::sync::Arc;

use serde_json::Value;
use writgate_core::{
    code::Code,
    identity::Agent,
    proposal::{Kind, Request},
    text::{QUOTED_CHARS, excerpt, nearest},
    value::Failure,
};
use writgate_sandbox::PinnedAction;

use super::Setup;
use crate::{
    Cause, Refusal, Submission,
    form::{Form, Size},
};

pub(super) fn read(
    setup: &Setup,
    agent: &Agent,
    body: &Value,
    turn: Option<&str>,
) -> Result<Submission, Refusal> {
    let Value::Object(body) = body else {
        let message = "The request must be a JSON object with `action`, `params` and `reason`.";
        return Err(Refusal::new(Cause::Malformed, Code::NotAnObject, message));
    };
    let mut form = Form::of(body);
    // An unknown action is a signal, so no other mistake in the request hides it.
    let action = form.required("action", Size::Any, "the name of one of your actions");
    let action = action.map(|name| find_action(setup, agent, name.trim())).transpose()?;
    if let Some(claimed) = form.label("agent_id").filter(|name| name.trim() != &*agent.name) {
        let claimed = excerpt(&claimed, QUOTED_CHARS);
        let message = format!("The key is that of `{}`, not `{claimed}`.", agent.name);
        return Err(Refusal::new(Cause::Denied, Code::AgentMismatch, message));
    }
    let caps = &setup.caps;
    let reason = form.required(
        "reason",
        Size::Chars(caps.reason_chars, "reason_chars"),
        "why you propose this",
    );
    if let Some(turn) = turn {
        form.put("turn", turn);
    }
    let request = Request {
        reason: reason.unwrap_or_default(),
        source: form.optional("source", Size::Bytes(caps.source_bytes, "source_bytes")),
        session: form.label("session"),
        turn: form.label("turn"),
        actor: form.label("actor"),
        target: form.label("target"),
        idempotency_key: form.idempotency_key(agent),
    };
    let Some(action) = action else {
        return Err(Refusal::invalid(Code::InvalidRequest, form.errors));
    };
    let PinnedAction { spec, handler } = &*action;
    let kind = match (handler.is_read(), spec.halt, handler.manifest().repeatable) {
        (true, ..) => Kind::Read,
        (_, true, _) => Kind::Halt,
        (.., true) => Kind::Repeatable,
        _ => Kind::Once { remembered_for: setup.timing.duplicates },
    };
    if agent.actor().is_none() && setup.personal.is_needed(&spec.connection, kind) {
        let Failure { code, message, .. } = Failure::actor_required(&spec.connection);
        return Err(Refusal::new(Cause::Denied, code, message));
    }
    let sent = form.get("params").unwrap_or(&Value::Null);
    match handler.schema().params.type_params(sent, &spec.settings, caps) {
        Ok(params) if form.errors.is_empty() => Ok(Submission {
            action: spec.name.clone(),
            connection: spec.connection.clone(),
            binding: spec.binding,
            kind,
            needs_facts: handler.schema().facts.is_some(),
            params,
            request,
        }),
        Ok(_) => Err(Refusal::invalid(Code::InvalidRequest, form.errors)),
        Err(errors) => Err(Refusal::invalid(Code::InvalidParams, [errors, form.errors].concat())),
    }
}

fn find_action(setup: &Setup, agent: &Agent, name: &str) -> Result<Arc<PinnedAction>, Refusal> {
    if let Some(action) = setup.actions.get(name).filter(|_| setup.policies.in_scope(agent, name)) {
        return Ok(action.clone());
    }
    let hint = match nearest(name, setup.actions_for(agent).map(|action| &*action.spec.name)) {
        Some(near) => format!("Did you mean `{near}`?"),
        None => "Only the actions in your list can be proposed.".into(),
    };
    let message = format!("You have no action `{}`. {hint}", excerpt(name, QUOTED_CHARS));
    Err(Refusal::new(Cause::Denied, Code::UnknownAction, message))
}
