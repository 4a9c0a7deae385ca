"""An agent's list of its own proposals, and the stream of their changes."""

import json
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import httpx

from ._errors import NoAnswer, Refused
from ._exchange import (
    Backoff,
    Doubt,
    Flow,
    Json,
    Pause,
    Request,
    exchange,
    judge,
    retry_after,
)
from ._outcome import Outcome, State

PAGE = 200
# The gate sends a comment every 15 s, so a longer silence is a dead connection.
SILENCE = 20


class OwnProposal(Outcome):
    """An outcome with what it was for. `raw` also has `session`, `created_at` and `updated_at`."""

    @property
    def action(self) -> str:
        return str(self.raw["action"])

    @property
    def params(self) -> Mapping[str, Any]:
        return dict(self.raw["params"])

    @property
    def idempotency_key(self) -> str | None:
        return self.raw.get("idempotency_key")


@dataclass(frozen=True)
class Listing:
    proposals: list[OwnProposal]
    """The newest first."""
    cursor: str
    """`follow` from here misses no change since this list."""
    tampered: int
    """How many were left out, since they are not what Writgate signed."""


@dataclass(frozen=True)
class Change:
    proposal: OwnProposal
    """As it stands now. Several changes can come as one."""
    cursor: str
    """Keep it once the change is dealt with, and `follow` from it after a restart."""


def listing(state: State | None, limit: int | None, retry_for: float) -> Flow[Listing]:
    def read(body: Json) -> Json | None:
        return body if "proposals" in body and "cursor" in body else None

    found: list[OwnProposal] = []
    query: dict[str, str | float] = {"state": state} if state else {}
    cursor, tampered = None, 0
    while True:
        query["limit"] = PAGE if limit is None else min(PAGE, limit - len(found))
        page = yield from exchange(
            Request("GET", "/v1/proposals", query), read, retry_for
        )
        found += map(OwnProposal.from_answer, page["proposals"])
        cursor, tampered = cursor or page["cursor"], tampered + page["tampered"]
        if page["next"] is None or len(found) == limit:
            return Listing(found, cursor, tampered)
        query["before"] = page["next"]


class Follower:
    """Reads server-sent events across connections. Like a flow, it does no I/O."""

    def __init__(self, after: str | None, retry_for: float):
        self._cursor, self._retry_for = after, retry_for
        self._backoff = Backoff(retry_for)
        self._rest = b""
        self._fields: dict[str, str] = {}

    def connect(self) -> Request:
        # An event that was cut off comes again.
        self._rest, self._fields = b"", {}
        query = {"after": self._cursor} if self._cursor else {}
        return Request("GET", "/v1/changes", query, held=SILENCE)

    @staticmethod
    def is_stream(response: httpx.Response) -> bool:
        kind = response.headers.get("Content-Type", "")
        return response.status_code == 200 and kind.startswith("text/event-stream")

    def feed(self, chunk: bytes) -> Iterator[Change]:
        # Split as bytes: as text, a U+2028 in a param would end a line.
        *lines, self._rest = (self._rest + chunk).split(b"\n")
        for line in lines:
            if line := line.removesuffix(b"\r"):
                name, _, value = line.decode().partition(":")
                self._fields[name] = value.removeprefix(" ")
                continue
            event, self._fields = self._fields, {}
            self._cursor = event.get("id", self._cursor)
            match event.get("event"):
                case "ready":
                    self._backoff = Backoff(self._retry_for)
                case "proposal":
                    proposal = OwnProposal.from_answer(json.loads(event["data"]))
                    yield Change(proposal, event["id"])
                case "tampered":
                    logging.getLogger("writgate").warning(
                        json.loads(event["data"])["message"]
                    )

    def ended(self, how: httpx.Response | httpx.RequestError | None) -> Pause:
        """The pause before the next connection, if there is to be one."""
        verdict: Refused | Doubt = Doubt(f"the stream ended: {how!r}")
        asked = None
        if isinstance(how, httpx.Response):
            verdict, asked = judge(how, lambda _: None), retry_after(how)
        is_busy = isinstance(verdict, Refused) and verdict.code == "too-many-waits"
        can_pass = verdict.can_pass if isinstance(verdict, Doubt) else is_busy
        if can_pass and (pause := self._backoff.next(asked)):
            return pause
        raise NoAnswer(verdict.cause) if isinstance(verdict, Doubt) else verdict
