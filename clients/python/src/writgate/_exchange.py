"""One request with its retries.

Nothing here does I/O. A `Flow` yields requests and pauses, and the blocking and the
asynchronous client each carry them out, so that both follow the same rules.
"""

import json
import random
import time
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from uuid import UUID

import httpx

from ._errors import NoAnswer, Refused

T = TypeVar("T")
Json = dict[str, Any]

FIRST_PAUSE = 0.25
LONGEST_PAUSE = 8.0
# Nothing was taken, and the same request can succeed later.
BUSY = ("too-many-runs", "too-many-refusals", "incomplete-request")
# The request itself is at fault, so no attempt with the same bytes was taken.
OF_THE_REQUEST = (
    "invalid-params",
    "invalid-request",
    "invalid-wait",
    "idempotency-key-reused",
    "not-a-step",
)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: Mapping[str, str | float] = field(default_factory=dict)
    body: bytes | None = None
    held: float = 0
    """How long the gate may hold it open on purpose."""


@dataclass(frozen=True)
class Pause:
    seconds: float


Flow = Generator[Request | Pause, httpx.Response | httpx.RequestError | None, T]


@dataclass(frozen=True)
class Doubt:
    """The request may or may not have been taken."""

    cause: str
    can_pass: bool = True


def encode(body: Mapping[str, Any]) -> bytes:
    def as_text(value: object) -> str:
        if isinstance(value, date):
            return value.isoformat()
        if isinstance(value, Decimal):
            return format(value, "f")
        if isinstance(value, UUID):
            return str(value)
        raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")

    return json.dumps(body, default=as_text, allow_nan=False).encode()


def has_cause(body: Mapping[str, Any]) -> bool:
    return isinstance(body.get("code"), str) and isinstance(body.get("message"), str)


def retry_after(response: httpx.Response) -> float | None:
    text = response.headers.get("Retry-After", "").strip()
    if text.isdecimal():
        return float(text)
    try:
        return max(0, parsedate_to_datetime(text).timestamp() - time.time())
    except ValueError:
        return None


def judge(
    response: httpx.Response, read: Callable[[Json], T | None]
) -> T | Refused | Doubt:
    """`read` gives None for a body that is not what was asked for."""
    status = response.status_code
    try:
        body = response.json()
    except ValueError:
        body = None
    if isinstance(body, dict):
        if status < 500 and (value := read(body)) is not None:
            return value
        if has_cause(body) and status >= 500:
            return Doubt(f"{body['code']}: {body['message']}")
        if has_cause(body) and status >= 400:
            return Refused(body, retry_after(response))
    return Doubt(
        f"HTTP {status} with a body that is not Writgate's; check the URL and any proxy",
        can_pass=status >= 500 or status in (408, 429),
    )


class Backoff:
    """The pauses between attempts, for `seconds` from the first failure."""

    def __init__(self, seconds: float):
        self._seconds = seconds
        self._deadline: float | None = None
        self._longest = FIRST_PAUSE

    def next(self, asked: float | None = None) -> Pause | None:
        """None if the next attempt would come too late."""
        if self._deadline is None:
            self._deadline = time.monotonic() + self._seconds
        left = self._deadline - time.monotonic()
        if left <= (asked or 0):
            return None
        own = min(left, random.uniform(self._longest / 2, self._longest))
        self._longest = min(self._longest * 2, LONGEST_PAUSE)
        return Pause(max(own, asked or 0))


def exchange(
    request: Request,
    read: Callable[[Json], T | Refused | Doubt | None],
    retry_for: float,
    idempotency_key: str | None = None,
) -> Flow[T]:
    """Sends the very same bytes until they are answered, or `retry_for` is over."""
    backoff = Backoff(retry_for)
    doubt: Doubt | None = None
    while True:
        response = yield request
        verdict: T | Refused | Doubt
        if isinstance(response, httpx.Response):
            verdict, asked = judge(response, read), retry_after(response)
        else:
            verdict, asked = Doubt(f"{type(response).__name__}: {response}"), None

        if isinstance(verdict, Doubt):
            doubt, can_pass = verdict, verdict.can_pass
        elif isinstance(verdict, Refused):
            can_pass = verdict.code in BUSY
        else:
            return verdict

        if can_pass and (pause := backoff.next(asked)):
            yield pause
        elif isinstance(verdict, Doubt):
            raise NoAnswer(verdict.cause, idempotency_key)
        elif doubt and idempotency_key and verdict.code not in OF_THE_REQUEST:
            # This attempt was refused, but an earlier one may have been taken.
            raise NoAnswer(f"{doubt.cause}; then {verdict}", idempotency_key)
        else:
            raise verdict
