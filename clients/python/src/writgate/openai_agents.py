"""Writgate's tools for the OpenAI Agents SDK.

The SDK pauses a run only from a tool's `needs_approval`, so that is where a call is proposed. The
tool itself then reports the answer.
"""

import json
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from agents import (
    Agent,
    FunctionTool,
    RunContextWrapper,
    RunResult,
    RunResultStreaming,
    RunState,
    ToolApprovalItem,
    UserError,
)
from agents.tool_context import ToolContext

from ._client import AsyncWritgate, Settings, Writgate, run_in_any_loop
from ._exchange import Json
from ._tools import PROPOSE, Definition, Reply, Tools, label

__all__ = ["WritgateTools"]

NOT_AN_OBJECT = "NOT TAKEN. Nothing was done. The arguments must be one JSON object."


@dataclass
class _Run:
    """Some models number their calls from 0, and the SDK gives a run no id. So it gets one here."""

    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    was_resumed: bool = False
    replies: dict[str, Reply] = field(default_factory=dict)
    calls: set[str] = field(default_factory=set)

    def key(self, call_id: str, arguments: Json) -> str:
        # Agents that are tools share the run, and may reuse its call ids. The SDK lets nobody
        # change a call's arguments, so they can tell such calls apart.
        return label("openai-agents", self.id, call_id, arguments)


def _slot(context: RunContextWrapper[Any]) -> dict[str, Any]:
    """`usage` is the one public object that all contexts of a run share, and its copies keep."""
    return vars(context.usage)


def _run_of(context: RunContextWrapper[Any]) -> _Run:
    run: _Run = _slot(context).setdefault("_writgate", _Run())
    return run


def _parse(arguments: str | None) -> Json | None:
    def refuse(constant: str) -> None:
        raise ValueError(constant)

    try:
        parsed = json.loads(arguments or "{}", parse_constant=refuse)
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None


class WritgateTools:
    """The two tools, as in `Agent(tools=[*tools])`. Any number of runs can share them.

    While a person decides, the run ends with `interruptions`. Keep what `save` gives, and hand
    what `resume` makes of it to the `Runner`.
    """

    def __init__(self, gate: Settings, definitions: list[Definition]):
        self._gate, self._tools = gate, Tools(gate)
        self._functions = [self._function(each) for each in definitions]

    @classmethod
    async def load(cls, gate: Writgate | AsyncWritgate | None = None) -> Self:
        """With this agent's actions as they are now."""
        gate = gate or Writgate()
        return cls(gate, await run_in_any_loop(gate, Tools(gate).definitions()))

    def __iter__(self) -> Iterator[FunctionTool]:
        return iter(self._functions)

    def pending(self, result: RunResult | RunResultStreaming) -> list[Json]:
        """The `proposal_id` and `message` of each proposal for which this run has paused."""
        replies = _run_of(result.context_wrapper).replies.values()
        return [r.pause() for r in replies if r.is_pending and result.interruptions]

    def save(self, result: RunResult | RunResultStreaming, **options: Any) -> str:
        """The paused run as JSON, without the agent's key. `options` go to `RunState.to_json`."""
        run = _run_of(result.context_wrapper)
        return json.dumps(
            {"run": run.id, "state": result.to_state().to_json(**options)}
        )

    async def resume(
        self, agent: Agent[Any], saved: str, **options: Any
    ) -> RunState[Any, Agent[Any]]:
        """The run's state, in which each call that Writgate has decided can go on.

        The others pause it again. Other tools' interruptions are left to the caller. `options`,
        such as `context_override`, go to `RunState.from_json`.
        """
        kept = json.loads(saved)
        if not isinstance(kept, dict) or kept.keys() != {"run", "state"}:
            raise UserError("`resume` takes what `WritgateTools.save` gave.")
        state = await RunState.from_json(agent, kept["state"], **options)
        run = _Run(kept["run"], was_resumed=True)
        # The SDK has no public way to a restored run's context.
        if state._context is not None:
            _slot(state._context)["_writgate"] = run
        for item in state.get_interruptions():
            if item.name == PROPOSE and not await self._waits(run, item):
                state.approve(item)
        return state

    async def _waits(self, run: _Run, item: ToolApprovalItem) -> bool:
        arguments = _parse(item.arguments)
        if arguments is None:
            return False
        return (await self._propose(run, item.call_id or "", arguments)).is_pending

    async def _propose(self, run: _Run, call_id: str, arguments: Json) -> Reply:
        key = run.key(call_id, arguments)
        reply = run.replies.get(key)
        if reply is None:
            flow = self._tools.propose(arguments, key, turn=run.id)
        elif reply.is_pending:
            flow = self._tools.settle(reply.proposal_id)
        else:
            return reply
        reply = run.replies[key] = await run_in_any_loop(self._gate, flow)
        run.calls.add(call_id)
        return reply

    def _function(self, definition: Definition) -> FunctionTool:
        name = definition.name

        async def needs_approval(
            context: RunContextWrapper[Any], arguments: Json, call_id: str
        ) -> bool:
            if tool.tool_input_guardrails:
                raise UserError(
                    f"An input guardrail on {PROPOSE} would run after the action. "
                    "Put its rule into Writgate's policy."
                )
            return (
                await self._propose(_run_of(context), call_id, arguments)
            ).is_pending

        async def invoke(context: ToolContext[Any], text: str) -> str:
            arguments = _parse(text)
            if arguments is None:
                return NOT_AN_OBJECT
            if name != PROPOSE:
                flow = self._tools.call(name, arguments)
                return (await run_in_any_loop(self._gate, flow)).text
            run = _run_of(context)
            if not (run.replies or run.was_resumed):
                # Under a new id, the call would be proposed a second time.
                raise UserError(
                    "This run was restored without its proposals. Keep it with "
                    "`WritgateTools.save`, and restore it with `WritgateTools.resume`."
                )
            return (await self._propose(run, context.tool_call_id, arguments)).text

        def is_enabled(context: RunContextWrapper[Any], _: object) -> bool:
            # Asked before each turn. A rejection would speak in the tool's place, while the
            # proposal lives on.
            calls = _run_of(context).calls
            if any(context.is_tool_approved(PROPOSE, call) is False for call in calls):
                raise UserError(
                    f"Only Writgate answers {PROPOSE}, so it cannot be rejected here. "
                    "To take the proposal back, withdraw it and resume."
                )
            return True

        tool = FunctionTool(
            name=name,
            description=definition.description,
            params_json_schema=definition.schema,
            on_invoke_tool=invoke,
            # Strict mode would make every optional parameter a required one.
            strict_json_schema=False,
            needs_approval=needs_approval if name == PROPOSE else False,
            is_enabled=is_enabled,
        )
        return tool
