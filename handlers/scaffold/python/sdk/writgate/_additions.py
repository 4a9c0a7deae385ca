"""Requests with a binary or multipart body, or with an id that an earlier write's reply gives."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass

from wit_world.imports.types import HttpRequest

from . import _host
from ._http import Request


@dataclass(frozen=True)
class Part:
    """A field or a file of a multipart body."""

    name: str
    data: str | bytes
    _: KW_ONLY
    file_name: str | None = None
    content_type: str | None = None


@dataclass(frozen=True)
class RequestWithAdditions:
    """Stands in a plan's `writes` as a `Request` does."""

    wit: HttpRequest
    additions: tuple[Callable[[int], None], ...]
    """Each tells the host something of the write at this place in the plan."""


def with_bytes(request: Request, data: bytes) -> RequestWithAdditions:
    """Give the request its `content-type`. The world must import `writgate:host/bodies`."""
    return RequestWithAdditions(request.wit, (lambda at: _host.bodies.set_bytes(at, bytes(data)),))


def with_parts(request: Request, parts: Sequence[Part]) -> RequestWithAdditions:
    """A `multipart/form-data` body. The world must import `writgate:host/bodies`."""
    lowered = [
        _host.bodies.Part(
            part.name,
            part.file_name,
            part.content_type,
            part.data.encode() if isinstance(part.data, str) else bytes(part.data),
        )
        for part in parts
    ]
    return RequestWithAdditions(request.wit, (lambda at: _host.bodies.set_parts(at, lowered),))


def with_placeholder(
    request: Request | RequestWithAdditions,
    *,
    segment: int | None = None,
    query: str | None = None,
    json: str | None = None,
    form: str | None = None,
    from_write: int,
    pointer: str,
    pattern: str,
) -> RequestWithAdditions:
    """Has the host fill one place of the request, where any text stands now.

    The id is at the JSON `pointer` in the reply to the write `from_write`, and `pattern` must match
    all of it. Writes and segments count from 0. The world must import `writgate:host/placeholders`.
    """
    host = _host.placeholders
    match segment, query, json, form:
        case int(index), None, None, None:
            placeholder = host.Placeholder(host.Place_Segment(index), from_write, pointer, pattern)
        case None, str(name), None, None:
            placeholder = host.Placeholder(host.Place_Query(name), from_write, pointer, pattern)
        case None, None, str(name), None:
            placeholder = host.Placeholder(host.Place_Json(name), from_write, pointer, pattern)
        case None, None, None, str(name):
            placeholder = host.Placeholder(host.Place_Form(name), from_write, pointer, pattern)
        case _:
            raise TypeError("give exactly one of `segment`, `query`, `json` and `form`")
    earlier = request.additions if isinstance(request, RequestWithAdditions) else ()
    return RequestWithAdditions(request.wit, (*earlier, lambda at: host.set(at, placeholder)))
