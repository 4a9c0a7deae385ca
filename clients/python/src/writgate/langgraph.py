"""Writgate's tools for LangGraph's `ToolNode`, and for LangChain's `create_agent`."""

import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.prebuilt import ToolRuntime
from langgraph.types import interrupt

from ._client import Writgate, run_in_any_loop
from ._exchange import Flow
from ._tools import PROPOSE, Definition, Reply, Tools, label

__all__ = ["writgate_tools"]


def writgate_tools(gate: Writgate | None = None) -> list[BaseTool]:
    """The two tools, with this agent's actions as they are now. They serve `invoke` and `ainvoke`.

    While a person decides, the graph is interrupted with `proposal_id` and `message`. Resume it
    with `graph.invoke(None, config)`. A resume value is ignored.
    """
    gate = gate or Writgate()
    return [_tool(gate, each) for each in gate._run(Tools(gate).definitions())]


def _tool(gate: Writgate, definition: Definition) -> BaseTool:
    tools, name = Tools(gate), definition.name

    def flow(runtime: ToolRuntime[Any, Any], arguments: dict[str, Any]) -> Flow[Reply]:
        if name == PROPOSE:
            return tools.propose(arguments, *_key_and_turn(runtime))
        return tools.call(name, arguments)

    def finish(runtime: ToolRuntime[Any, Any], reply: Reply) -> ToolMessage:
        # A resume runs the tool from its start, so `reply` is fresh. `interrupt` returns once
        # for each earlier resume that had a value, and then raises.
        while name == PROPOSE and reply.is_pending:
            interrupt(reply.pause())
        return ToolMessage(
            reply.text,
            name=name,
            tool_call_id=runtime.tool_call_id or "",
            status="error" if reply.is_error else "success",
            artifact=reply.answer,
        )

    def call(runtime: ToolRuntime[Any, Any], **arguments: Any) -> ToolMessage:
        return finish(runtime, gate._run(flow(runtime, arguments)))

    async def acall(runtime: ToolRuntime[Any, Any], **arguments: Any) -> ToolMessage:
        return finish(runtime, await run_in_any_loop(gate, flow(runtime, arguments)))

    return StructuredTool(
        name=name,
        description=definition.description,
        args_schema=definition.schema,
        func=call,
        coroutine=acall,
    )


def _key_and_turn(runtime: ToolRuntime[Any, Any]) -> tuple[str, str]:
    """Some models number their calls from 0 in each reply, so a call's id alone is no key."""
    config, call = runtime.config.get("configurable", {}), runtime.tool_call_id
    thread = str(config.get("thread_id") or config.get("checkpoint_ns"))
    # The message's id outlasts `update_state` and forks, which give the step a new name.
    message, asked = _find(runtime.state, call)
    step = message or config.get("checkpoint_ns") or uuid.uuid4()
    return label("langgraph", thread, step, call), label(asked or thread)


def _find(state: object, call: str | None) -> tuple[str | None, str | None]:
    """The ids of the latest message that makes this call, and of the user's message before it."""
    for messages in _histories(state):
        asked, found = None, None
        for message in messages:
            if isinstance(message, HumanMessage):
                asked = message.id
            elif isinstance(message, AIMessage) and any(
                each["id"] == call for each in message.tool_calls
            ):
                found = message.id, asked
        if found:
            return found
    return None, None


def _histories(state: object) -> Iterator[list[BaseMessage]]:
    """`ToolNode` takes a list, a dict or an object, with its messages under any name."""
    if isinstance(state, list):
        yield state
        return
    fields = state if isinstance(state, Mapping) else getattr(state, "__dict__", {})
    for name in sorted(fields, key=lambda name: name != "messages"):
        if isinstance(fields[name], list):
            yield fields[name]
