"""Writgate's tools for Pydantic AI."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC
from typing import Any

from pydantic_ai import (
    ApprovalRequired,
    CallToolsNode,
    DeferredToolResults,
    FunctionToolset,
    ModelMessage,
    ModelResponse,
    RetryPromptPart,
    RunContext,
    Tool,
    ToolApproved,
    ToolFailed,
    ToolReturn,
    ToolReturnPart,
    UserError,
    UserPromptPart,
)
from pydantic_ai.capabilities import AbstractCapability, AgentNode
from pydantic_ai.toolsets import AbstractToolset, DynamicToolset

from ._client import AsyncWritgate, Writgate, run_in_any_loop
from ._tools import PROPOSE, Definition, Tools, label

__all__ = ["WritgateTools", "resume"]


@dataclass
class WritgateTools(AbstractCapability[Any]):
    """A capability with the two tools, which has this agent's actions as they are at each run.

    While a person decides, the run ends with `DeferredToolRequests`, whose `metadata` has
    `proposal_id` and `message`. Keep its messages, and go on with `resume`.
    """

    gate: Writgate | AsyncWritgate = field(default_factory=Writgate)

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_toolset(self) -> AbstractToolset[Any]:
        async def load(_: RunContext[Any]) -> AbstractToolset[Any]:
            found = await run_in_any_loop(self.gate, Tools(self.gate).definitions())
            return FunctionToolset([self._tool(each) for each in found])

        return DynamicToolset(load, per_run_step=False, id="writgate")

    async def before_node_run(
        self, ctx: RunContext[Any], *, node: "AgentNode[Any]"
    ) -> "AgentNode[Any]":
        """Refuses a resume that would answer in the tool's place, while the proposal lives on."""
        if isinstance(node, CallToolsNode) and node.tool_call_results:
            for call in node.model_response.tool_calls:
                result = node.tool_call_results.get(call.tool_call_id, "skip")
                if call.tool_name == PROPOSE and result not in ("skip", ToolApproved()):
                    raise UserError(
                        f"Only Writgate answers {PROPOSE}, so resume it with a plain approval. "
                        "To take the proposal back, withdraw it first."
                    )
        return node

    def _tool(self, definition: Definition) -> Tool[Any]:
        tools, name = Tools(self.gate), definition.name

        async def call(ctx: RunContext[Any], /, **arguments: Any) -> ToolReturn:
            if name == PROPOSE:
                flow = tools.propose(arguments, *_key_and_turn(ctx))
            else:
                flow = tools.call(name, arguments)
            reply = await run_in_any_loop(self.gate, flow)
            if name == PROPOSE and reply.is_pending:
                raise ApprovalRequired(reply.pause())
            if reply.is_error:
                raise ToolFailed(reply.text)
            return ToolReturn(reply.text, metadata=reply.answer)

        # Strict mode would strip bounds from the schema.
        return Tool.from_schema(
            call,
            name,
            definition.description,
            definition.schema,
            takes_ctx=True,
            strict=False,
        )


def resume(history: Sequence[ModelMessage]) -> DeferredToolResults:
    """The `deferred_tool_results` for a paused run. Add those of other tools to them.

    They approve nothing in Writgate. They let each open call ask what was decided, and pause again
    if nothing was.
    """
    waiting: set[str] = set()
    for message in history:
        if isinstance(message, ModelResponse):
            waiting = {
                c.tool_call_id for c in message.tool_calls if c.tool_name == PROPOSE
            }
        else:
            answers = (
                p
                for p in message.parts
                if isinstance(p, ToolReturnPart | RetryPromptPart)
            )
            waiting -= {part.tool_call_id for part in answers}
    return DeferredToolResults(approvals=dict.fromkeys(sorted(waiting), True))


def _key_and_turn(ctx: RunContext[Any]) -> tuple[str, str]:
    """Some models number their calls from 0 in each reply, so a call's id alone is no key.

    A resume is a new run with a new id. What the history keeps is the microsecond at which the
    model's reply arrived.
    """
    asked, found = None, None
    for message in ctx.messages:
        if not isinstance(message, ModelResponse):
            for part in message.parts:
                if isinstance(part, UserPromptPart):
                    asked = part.timestamp.astimezone(UTC)
        elif any(call.tool_call_id == ctx.tool_call_id for call in message.tool_calls):
            found = message.timestamp.astimezone(UTC), asked
    # A call that another tool makes is in no message, and lasts only for its run.
    replied, asked = found or ((ctx.run_id, ctx.run_step), asked)
    return label("pydantic-ai", replied, ctx.tool_call_id), label(asked)
