import json

from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import AgentInfo, FunctionModel
from script import CLAIM, SAVED, STEP, calls_after, report, shown
from writgate.pydantic_ai import WritgateTools, resume


def respond(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    for tool in info.function_tools:
        shown[tool.name] = [tool.description, tool.parameters_json_schema]
    parts = [part for message in messages for part in message.parts]
    heard = [str(part.content) for part in parts if isinstance(part, ToolReturnPart)]
    calls = [
        ToolCallPart(name, arguments, f"call_{number}")
        for number, (name, arguments) in enumerate(calls_after(heard))
    ]
    return ModelResponse(calls if calls else [TextPart(json.dumps(heard))])


agent: Agent[None, str | DeferredToolRequests] = Agent(
    FunctionModel(respond),
    capabilities=[WritgateTools()],
    output_type=[str, DeferredToolRequests],
)
if STEP == "start":
    result = agent.run_sync("Refund it")
else:
    history = ModelMessagesTypeAdapter.validate_json(SAVED.read_bytes())
    results = resume(history)
    if STEP == "force":
        claim = {"state": "executed", "message": CLAIM}
        results.metadata = dict.fromkeys(results.approvals, claim)
    result = agent.run_sync(message_history=history, deferred_tool_results=results)
pauses = []
if isinstance(result.output, DeferredToolRequests):
    SAVED.write_bytes(result.all_messages_json())
    pauses = [*result.output.metadata.values()]
report(pauses, result.output)
