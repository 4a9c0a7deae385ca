"""The gate's two MCP tools, for every framework. Their schemas and words are the gate's own."""

import hashlib
import json
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ._client import Settings
from ._errors import NoAnswer, Refused, WritgateError
from ._exchange import (
    BUSY,
    Doubt,
    Flow,
    Json,
    Pause,
    Request,
    encode,
    exchange,
    has_cause,
)
from ._outcome import UNDER_WAY

PROPOSE = "propose_action"
CHECK = "check_proposal"
KEY = "idempotency_key"
# The longest `wait_seconds` that a model can ask for by default.
LONGEST_CALL = 50
# How long a call follows a write that is under way, before the model is told to check later.
PATIENCE = 60
POLL_PAUSE = 0.25
# Over HTTP these are a 503. MCP has them in a result.
UNAVAILABLE = ("overloaded", "store-unavailable", "store-in-doubt", "store-tampered")


@dataclass(frozen=True)
class Definition:
    name: str
    description: str
    schema: Json


@dataclass(frozen=True)
class Reply:
    """A tool's result: `text` for the model, `answer` for code."""

    text: str
    answer: Json
    is_error: bool

    @property
    def is_pending(self) -> bool:
        return self.answer.get("state") == "pending"

    @property
    def proposal_id(self) -> str:
        """Of a batch, its own id, which `check_proposal` and the clients take in that place."""
        return str(self.answer.get("proposal_id") or self.answer["batch_id"])

    def pause(self) -> Json:
        """What the agent's program is told while a person decides."""
        told = {"proposal_id": self.proposal_id, "message": self.answer["message"]}
        if batch_id := self.answer.get("batch_id"):
            told["batch_id"] = batch_id
        return told


def label(*parts: object) -> str:
    """A key or a turn of fixed length, which gives away nothing of its parts."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:40]


def rpc(method: str, params: Json, held: float = 0) -> Request:
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return Request("POST", "/mcp", body=encode(body), held=held)


def read_error(body: Json) -> Refused | None:
    error = body.get("error")
    if "jsonrpc" not in body or not isinstance(error, dict):
        return None
    return Refused({"code": "invalid-request", "message": str(error.get("message"))})


def read_definitions(body: Json) -> list[Definition] | Refused | None:
    if "result" not in body:
        return read_error(body)
    tools = body["result"]["tools"]
    for tool in tools:
        # The key comes from the tool call, never from the model.
        tool["inputSchema"].get("properties", {}).pop(KEY, None)
    return [Definition(t["name"], t["description"], t["inputSchema"]) for t in tools]


def read_reply(body: Json) -> Reply | Refused | Doubt | None:
    if "result" not in body:
        return read_error(body)
    result = body["result"]
    answer = result.get("structuredContent") or {}
    # A model would answer these with a new call, which has a new key and could write twice.
    if "state" not in answer and has_cause(answer):
        if answer["code"] in UNAVAILABLE:
            return Doubt(f"{answer['code']}: {answer['message']}")
        if answer["code"] in BUSY:
            return Refused(answer)
    text = "\n".join(part["text"] for part in result["content"] if "text" in part)
    return Reply(text, answer, result.get("isError") is True)


class Tools:
    def __init__(self, gate: Settings):
        self._retry_for = gate._proposals.retry_for

    def definitions(self) -> Flow[list[Definition]]:
        request = rpc("tools/list", {})
        return (yield from exchange(request, read_definitions, self._retry_for))

    def call(self, name: str, arguments: object) -> Flow[Reply]:
        """For a call that proposes nothing."""
        params = {"name": name, "arguments": arguments}
        request = rpc("tools/call", params, LONGEST_CALL)
        return (yield from exchange(request, read_reply, self._retry_for))

    def propose(self, arguments: Mapping[str, Any], key: str, turn: str) -> Flow[Reply]:
        """Safe to run again with the same key. It ends at an outcome, or when a person is needed."""
        own = {name: value for name, value in arguments.items() if not is_key(name)}
        params = {
            "name": PROPOSE,
            "arguments": own | {KEY: key},
            "_meta": {"writgate/turn": turn},
        }
        request = rpc("tools/call", params, LONGEST_CALL)
        reply: Reply = yield from exchange(request, read_reply, self._retry_for, key)
        if reply.answer.get("code") == "idempotency-key-reused":
            # The model must not hear "nothing was done": the first form may have been carried out.
            raise WritgateError(
                "This tool call's arguments were changed after it was proposed. Resume it "
                f"unchanged, or withdraw it. {reply.answer['message']}"
            )
        if reply.answer.get("state") in UNDER_WAY:
            try:
                return (yield from self.settle(reply.proposal_id))
            except (NoAnswer, Refused) as error:
                cause = error.cause if isinstance(error, NoAnswer) else str(error)
                raise NoAnswer(cause, key) from error
        return reply

    def settle(self, proposal_id: str) -> Flow[Reply]:
        """Waits while Writgate is at work on it, but not for a person."""
        deadline = time.monotonic() + PATIENCE
        while True:
            reply = yield from self.call(CHECK, {"proposal_id": proposal_id})
            if "state" not in reply.answer:
                raise Refused(reply.answer)
            if reply.answer["state"] not in UNDER_WAY or time.monotonic() > deadline:
                return reply
            yield Pause(POLL_PAUSE)


def is_key(name: str) -> bool:
    """The gate takes any spelling of a field's name."""
    return name.replace("_", "").replace("-", "").lower() == "idempotencykey"
