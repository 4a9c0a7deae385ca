"""The agents' routes, as flows."""

import math
import re
import time
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NotRequired, TypedDict
from urllib.parse import quote

from ._errors import NoAnswer, NotExecuted, Refused
from ._exchange import Flow, Json, Pause, Request, encode, exchange, has_cause
from ._outcome import Outcome

# Below the minute after which many proxies cut a quiet request.
LONGEST_WAIT = 25
POLL_PAUSE = 1.0
# The gate writes a batch's id as a version 8 UUID, so that an id alone says where to ask.
BATCH_ID = re.compile(r"[0-9a-f]{8}-?[0-9a-f]{4}-?8", re.IGNORECASE)


class Step(TypedDict):
    """One write of a batch."""

    action: str
    params: Mapping[str, Any]
    target: NotRequired[str | None]
    reason: NotRequired[str | None]
    """It is added to the batch's."""


class BatchDetails(TypedDict, total=False):
    """A batch's optional fields."""

    idempotency_key: str | None
    """Names the piece of work, such as `refund/ticket-81`. Without it, one is made up."""
    source: str | None
    session: str | None
    turn: str | None
    actor: str | None


class Details(BatchDetails, total=False):
    """A proposal's optional fields."""

    target: str | None


def read_outcome(body: Json) -> Outcome | None:
    is_answer = isinstance(body.get("state"), str) and has_cause(body)
    return Outcome.from_answer(body) if is_answer else None


def path_of(proposal: Outcome | str) -> str:
    name = proposal.id if isinstance(proposal, Outcome) else proposal.strip()
    if not name or not name.strip("."):
        raise ValueError("There is no proposal id to ask for.")
    collection = "batches" if BATCH_ID.match(name) else "proposals"
    return f"/v1/{collection}/{quote(name, safe='')}"


class Proposals:
    def __init__(self, retry_for: float):
        self.retry_for = retry_for
        self._longest_wait = LONGEST_WAIT

    def _ask(
        self, request: Request, wait: float = 0, key: str | None = None
    ) -> Flow[Outcome]:
        seconds = math.ceil(max(0, min(wait, self._longest_wait)))
        while True:
            query = {"wait": seconds} if seconds else {}
            waiting = replace(request, query=query, held=seconds)
            try:
                return (yield from exchange(waiting, read_outcome, self.retry_for, key))
            except Refused as refused:
                if seconds and refused.code == "invalid-wait":
                    # The operator has lowered `caps.wait`.
                    seconds = self._longest_wait = seconds // 4
                elif seconds and refused.code == "too-many-waits":
                    seconds = 0
                else:
                    raise

    def _submit(self, path: str, fields: Json, wait: float) -> Flow[Outcome]:
        """Always under an idempotency key, so that no retry is taken for a new request."""
        given = fields.get("idempotency_key")
        if given is not None and not given.strip():
            raise ValueError("`idempotency_key` is empty. Give one, or leave it out.")
        key = given or str(uuid.uuid4())
        body = {name: value for name, value in fields.items() if value is not None}
        request = Request("POST", path, body=encode(body | {"idempotency_key": key}))
        outcome = yield from self._ask(request, wait, key)
        # A key that was made here can only have met this call's own lost attempt.
        return outcome if given else replace(outcome, duplicate=False)

    def propose(
        self,
        action: str,
        params: Mapping[str, Any],
        reason: str,
        wait: float,
        details: Details,
    ) -> Flow[Outcome]:
        fields = {**details, "action": action, "params": dict(params), "reason": reason}
        return (yield from self._submit("/v1/proposals", fields, wait))

    def propose_batch(
        self, steps: Iterable[Step], reason: str, wait: float, details: BatchDetails
    ) -> Flow[Outcome]:
        listed = [{**step, "params": dict(step["params"])} for step in steps]
        fields = {**details, "steps": listed, "reason": reason}
        return (yield from self._submit("/v1/batches", fields, wait))

    def undo(
        self, done: Outcome | str, reason: str | None, key: str | None, wait: float
    ) -> Flow[Outcome]:
        fields = {"reason": reason, "idempotency_key": key}
        return (yield from self._submit(f"{path_of(done)}/undo", fields, wait))

    def get(self, proposal: Outcome | str) -> Flow[Outcome]:
        return (yield from self._ask(Request("GET", path_of(proposal))))

    def wait(self, proposal: Outcome | str, timeout: float | None) -> Flow[Outcome]:
        if isinstance(proposal, Outcome) and proposal.final:
            return proposal
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        # Asked to wait at once, the gate would sit on what is already `unconfirmed`.
        outcome = yield from self.get(proposal)
        while outcome.waiting and (asked := time.monotonic()) < deadline:
            before = outcome.state
            request = Request("GET", path_of(proposal))
            outcome = yield from self._ask(request, deadline - asked)
            rest = min(asked + POLL_PAUSE, deadline) - time.monotonic()
            if outcome.state == before and rest > 0:
                yield Pause(rest)
        if isinstance(proposal, Outcome):
            return replace(outcome, duplicate=proposal.duplicate)
        return outcome

    def execute(
        self,
        action: str,
        params: Mapping[str, Any],
        reason: str,
        timeout: float | None,
        details: Details,
    ) -> Flow[Outcome]:
        limit = math.inf if timeout is None else timeout
        return self._finish(self.propose(action, params, reason, limit, details), limit)

    def execute_batch(
        self,
        steps: Iterable[Step],
        reason: str,
        timeout: float | None,
        details: BatchDetails,
    ) -> Flow[Outcome]:
        limit = math.inf if timeout is None else timeout
        return self._finish(self.propose_batch(steps, reason, limit, details), limit)

    def _finish(self, proposing: Flow[Outcome], limit: float) -> Flow[Outcome]:
        started = time.monotonic()
        outcome = yield from proposing
        try:
            outcome = yield from self.wait(outcome, started + limit - time.monotonic())
        except (NoAnswer, Refused) as error:
            # It was taken, so the caller needs its id, and must not hear "refused".
            raise NotExecuted(outcome) from error
        if not outcome.executed:
            raise NotExecuted(outcome)
        return outcome

    def withdraw(self, proposal: Outcome | str) -> Flow[Outcome]:
        try:
            return (yield from self._ask(Request("DELETE", path_of(proposal))))
        except Refused as refused:
            # An attempt whose reply was lost may have withdrawn it.
            if refused.code == "not-pending":
                outcome = yield from self.get(proposal)
                if outcome.code == "withdrawn":
                    return outcome
            raise

    def actions(self) -> Flow[list[Json]]:
        def read(body: Json) -> list[Json] | None:
            return body.get("actions")

        return (
            yield from exchange(Request("GET", "/v1/actions"), read, self.retry_for)
        )
