//! Tasks as revision 2025-11-25 has them in the protocol's core, which rmcp does not speak.

use std::time::Duration;

use rmcp::{
    ErrorData,
    model::{self, ErrorCode, TaskStatus},
};
use serde_json::{Value, json};
use writgate_core::code::Code;
use writgate_gate::{Cause, Credentials, Refusal};

use super::{
    CHECK, PROPOSE,
    calls::Call,
    results,
    tasks::{Cancellation, Task, error},
};

pub(super) const REVISION: &str = "2025-11-25";
const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
/// What a client may tell its model while the task goes on.
const MEANWHILE: &str = "io.modelcontextprotocol/model-immediate-response";
const PAGE: u32 = 50;
/// How often a request that waits for a result looks whether its key still holds.
const CHECK_KEY_EVERY: Duration = Duration::from_secs(2);

/// `None` for a request that has nothing to do with tasks. `credentials` are what authenticated it.
pub(super) async fn answer(
    call: &Call,
    credentials: &Credentials,
    method: &str,
    params: &Value,
) -> Option<Result<Value, ErrorData>> {
    let id = params["taskId"].as_str().unwrap_or_default();
    let asks_for_task = params["task"].is_object();
    Some(match method {
        "tools/call" if asks_for_task && params["name"] == PROPOSE => create(call).await,
        "tools/call" if asks_for_task && params["name"] == CHECK => {
            let message = format!("{CHECK} is no task. Call it without `task`.");
            Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, message, None))
        }
        "tasks/get" => Task::load(call, id).await.map(|task| shown(task.summary())),
        "tasks/result" => result(call, credentials, id).await,
        "tasks/cancel" => cancel(call, id).await,
        "tasks/list" => list(call, &params["cursor"]).await,
        _ => return None,
    })
}

/// Adds what tells of tasks to rmcp's result of `initialize` or `tools/list`.
pub(super) fn advertise(result: &mut Value) {
    if result["protocolVersion"] == REVISION
        && let Some(Value::Object(capabilities)) = result.get_mut("capabilities")
    {
        let tasks = json!({ "list": {}, "cancel": {}, "requests": { "tools": { "call": {} } } });
        capabilities.insert("tasks".into(), tasks);
    }
    let tools = result.get_mut("tools").and_then(Value::as_array_mut).into_iter().flatten();
    for tool in tools.filter(|tool| tool["name"] == PROPOSE) {
        tool["execution"] = json!({ "taskSupport": "optional" });
    }
}

fn shown(task: model::Task) -> Value {
    json!({
        "taskId": task.task_id,
        "status": task.status,
        "statusMessage": task.status_message,
        "createdAt": task.created_at,
        "lastUpdatedAt": task.last_updated_at,
        // It lasts as long as its proposal is stored.
        "ttl": null,
        "pollInterval": task.poll_interval_ms,
    })
}

async fn create(call: &Call) -> Result<Value, ErrorData> {
    let task = match call.propose(call.take_arguments()?, Duration::ZERO).await {
        Ok(answer) => Task::of(answer),
        // No proposal, so no task, and this revision allows no plain result in its place.
        Err(refusal) => {
            let code = match refusal.cause {
                Cause::Busy | Cause::Unavailable => ErrorCode::INTERNAL_ERROR,
                _ => ErrorCode::INVALID_PARAMS,
            };
            let result = results::refused(refusal, true);
            return Err(ErrorData::new(code, results::text(&result), result.structured_content));
        }
    };
    // Every task must begin as `working`, however quickly it has ended.
    let mut summary = task.summary();
    summary.status = TaskStatus::Working;
    Ok(json!({ "task": shown(summary), "_meta": { MEANWHILE: results::text(&task.result()) } }))
}

/// Waits until the task has ended, as one of the agent's waits.
async fn result(call: &Call, credentials: &Credentials, id: &str) -> Result<Value, ErrorData> {
    let (gate, mut task) = (&call.gate, Task::load(call, id).await?);
    while Task::goes_on(&task.proposal) {
        if gate.is_closing() {
            let message = "This gate is stopping, and the task goes on. Ask again.";
            return Err(error(Refusal::new(Cause::Unavailable, Code::Stopping, message)));
        }
        let later = gate.check_any(call.agent.clone(), task.proposal.id(), CHECK_KEY_EVERY).await;
        gate.authenticate_again(&call.agent, credentials).await.map_err(error)?;
        task.proposal = later.map_err(error)?;
    }
    let mut result = json!(task.result());
    // That field belongs to later revisions.
    result.as_object_mut().map(|result| result.shift_remove("resultType"));
    result["_meta"] = json!({ RELATED_TASK: { "taskId": id } });
    Ok(result)
}

async fn cancel(call: &Call, id: &str) -> Result<Value, ErrorData> {
    match Task::cancel(call, id).await? {
        Cancellation::Withdrawn(task) => Ok(shown(task.summary())),
        Cancellation::HadEnded(task) => {
            let state = task.proposal.state();
            let message = format!("The task has ended already: its proposal is {state}.");
            Err(error(Refusal::new(Cause::Conflict, Code::NotPending, message)))
        }
    }
}

async fn list(call: &Call, cursor: &Value) -> Result<Value, ErrorData> {
    let before = match cursor {
        Value::Null => None,
        cursor => Some(cursor.as_str().and_then(|id| id.parse().ok()).ok_or_else(|| {
            ErrorData::invalid_params("`cursor` is not the `nextCursor` of a list of tasks.", None)
        })?),
    };
    let page = call.gate.list_own(&call.agent, None, before, PAGE).await.map_err(error)?;
    let mut tasks = Vec::new();
    for proposal in page.proposals {
        let proposed = match proposal.intent().batch {
            None => Ok(proposal.into()),
            Some(place) if place.index > 0 => continue,
            Some(place) => {
                call.gate.check_any(call.agent.clone(), place.id.into(), Duration::ZERO).await
            }
        };
        tasks.extend(proposed.map(|proposed| shown(Task::from(proposed).summary())));
    }
    let mut list = json!({ "tasks": tasks });
    if let Some(next) = page.next {
        list["nextCursor"] = json!(next);
    }
    Ok(list)
}
