"""Builds requests, and turns replies into values or into failures that an agent can act on."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self
from urllib.parse import urlencode

from wit_world.imports.types import HttpReply, HttpRequest, Method

from . import _host
from ._failure import Failure

_MAX_EXPLANATION_CHARS = 300
# Where JSON APIs put their own words about an error.
_EXPLANATIONS: list[list[str | int]] = [
    ["error", "message"],
    ["error"],
    ["message"],
    ["errors", 0, "message"],
    ["detail"],
]


@dataclass(frozen=True)
class Request:
    """A request to the action's connection. Each method returns a new one.

    A path is its segments, not encoded: `["v1", "charges", charge]`. A value stays one segment,
    whatever it holds, unless its route has `**` there.
    """

    wit: HttpRequest

    @classmethod
    def get(cls, path: list[str]) -> Self:
        return cls._new(Method.GET, path)

    @classmethod
    def post(cls, path: list[str]) -> Self:
        return cls._new(Method.POST, path)

    @classmethod
    def put(cls, path: list[str]) -> Self:
        return cls._new(Method.PUT, path)

    @classmethod
    def patch(cls, path: list[str]) -> Self:
        return cls._new(Method.PATCH, path)

    @classmethod
    def delete(cls, path: list[str]) -> Self:
        return cls._new(Method.DELETE, path)

    @classmethod
    def _new(cls, method: Method, path: Sequence[str]) -> Self:
        return cls(HttpRequest(method, _segments(path), [], [], None))

    def query(self, name: str, value: str | int) -> "Request":
        return Request(replace(self.wit, query=[*self.wit.query, (name, _text(value))]))

    def header(self, name: str, value: str) -> "Request":
        """Sets a header from the host's allow-list, in place of an earlier one of that name."""
        others = [header for header in self.wit.headers if header[0] != name.lower()]
        return Request(replace(self.wit, headers=[*others, (name.lower(), value)]))

    def json(self, body: object) -> "Request":
        return self._body("application/json", _json_text(body))

    def form(self, fields: Mapping[str, str | int]) -> "Request":
        text = urlencode({name: _text(value) for name, value in fields.items()})
        return self._body("application/x-www-form-urlencoded", text)

    def _body(self, content_type: str, body: str) -> "Request":
        return Request(replace(self.wit, body=body)).header("content-type", content_type)

    def read(self) -> "Reply":
        """Sends a GET now, from `inspect` or `observe`. Any status is a reply."""
        return Reply(_host.call(_host.http.read, self.wit))


def read_document(
    name: str, path: list[str], variables: Mapping[str, object] | None = None
) -> "Reply":
    """Sends one of the manifest's documents now, from `inspect` or `observe`.

    Any status is a reply, but a 2xx with GraphQL errors fails. The world must import
    `writgate:host/documents`.
    """
    given = _json_text(dict(variables or {}))
    return Reply(_host.call(_host.documents.read, name, _segments(path), given))


def _segments(path: Sequence[str]) -> list[str]:
    if isinstance(path, str):
        raise TypeError(f"a path is a list of segments, such as {path.strip('/').split('/')}")
    return [_text(segment) for segment in path]


def _json_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


class Reply:
    """A target's reply, with the credential removed."""

    def __init__(self, reply: HttpReply) -> None:
        self.status = reply.status
        self.headers = reply.headers
        self.body = reply.body

    def header(self, name: str) -> str | None:
        return next((value for other, value in self.headers if other == name.lower()), None)

    def check(self) -> None:
        """Fails unless the status is 2xx."""
        if not 200 <= self.status < 300:
            raise self._failure()

    def json(self) -> Any:  # noqa: ANN401 (as `json.loads`)
        """The body of a 2xx reply."""
        self.check()
        try:
            return json.loads(self.body.decode())
        except ValueError as error:
            message = f"The target's reply is not what its API documents: {error}"
            raise Failure("unexpected-reply", message) from None

    def json_if_found(self) -> Any:  # noqa: ANN401 (as `json.loads`)
        """Like `json`, but a 404 or 410 in JSON is `None`.

        Any other may be a proxy's, and fails. In `observe`, use `json` for what must exist.
        """
        return self.json_if_found_by(lambda _: True)

    def json_if_found_by(self, is_own: Callable[[Any], bool]) -> Any:  # noqa: ANN401
        """The same where `is_own` knows the service's "not found" from a gateway's."""
        if self.status not in (404, 410):
            return self.json()
        try:
            body = json.loads(self.body.decode())
        except ValueError:
            pass
        else:
            if is_own(body):
                return None
        raise Failure(
            "unexpected-reply",
            f'The reply (HTTP {self.status}) is not the target\'s own "not found", '
            "and may be a proxy's; check the connection's URL",
        )

    def _failure(self) -> Failure:
        wait = self.header("retry-after")
        # Some services, GitHub among them, report a used-up quota as 403.
        throttled = wait is not None or self.header("x-ratelimit-remaining") == "0"
        code, cause = _meaning(429 if self.status == 403 and throttled else self.status)
        asks = f"; it asks for a wait of {wait} s" if wait and wait.isdecimal() else ""
        message = f"The target {cause} (HTTP {self.status}{asks}){self._explanation()}"
        return Failure(code, message)

    def _explanation(self) -> str:
        try:
            body = json.loads(self.body.decode())
        except ValueError:
            return ""
        for place in _EXPLANATIONS:
            found = body
            try:
                for key in place:
                    found = found[key]
            except (LookupError, TypeError):
                continue
            if isinstance(found, str):
                # JSON can spell half of a surrogate pair, which the host cannot be handed.
                return ": " + found[:_MAX_EXPLANATION_CHARS].encode(errors="replace").decode()
        return ""


def _text(value: str | int) -> str:
    """Refuses what would be sent as `None`, and spells a bool as APIs do."""
    if not isinstance(value, str | int):
        raise TypeError(f"{value!r} is not a str or an int")
    return json.dumps(value) if isinstance(value, bool) else str(value)


def _meaning(status: int) -> tuple[str, str]:
    match status:
        case _ if 300 <= status < 400:
            return "target-redirected", "redirected the request, which is never followed"
        case 401:
            return "target-unauthorized", "did not accept the connection's credential"
        case 403:
            return "target-forbidden", "does not let the connection's credential do this"
        case 404 | 410:
            return "target-not-found", "has no such thing"
        case 429:
            return "target-throttled", "is limiting requests"
        case _ if status == 408 or status >= 500:
            return "target-error", "could not handle the request"
    return "target-refused", "refused the request"
