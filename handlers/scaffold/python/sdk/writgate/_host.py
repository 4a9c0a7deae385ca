"""The host's interfaces, of which a handler's world imports only those that it may use."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, NoReturn

from componentize_py_types import Err

from ._failure import Failure

__all__ = [
    "batches",
    "bodies",
    "call",
    "context",
    "documents",
    "http",
    "log",
    "mail",
    "placeholders",
    "sql",
    "undo",
    "write",
]


class _Absent:
    def __init__(self, interface: str) -> None:
        self._interface = interface

    def __getattr__(self, _: str) -> NoReturn:
        line = f"import writgate:host/{self._interface}@1.1.0;"
        raise ImportError(f"add `{line}` to the world in wit/")


def _imported(interface: str) -> object:
    try:
        return import_module(f"wit_world.imports.{interface}")
    except ModuleNotFoundError:
        return _Absent(interface)


if TYPE_CHECKING:
    from wit_world.imports import (
        batches,
        bodies,
        context,
        documents,
        http,
        log,
        mail,
        placeholders,
        sql,
        undo,
        write,
    )
else:
    context, log, mail, sql, write = map(_imported, ["context", "log", "mail", "sql", "write"])
    undo, batches = map(_imported, ["undo", "batches"])
    _for_http = ["http", "documents", "bodies", "placeholders"]
    http, documents, bodies, placeholders = map(_imported, _for_http)


def call[**P, T](function: Callable[P, T], *arguments: P.args, **named: P.kwargs) -> T:
    """Calls a host function, and raises its failure as a `Failure`."""
    try:
        return function(*arguments, **named)
    except Err as error:
        raise Failure(error.value.code, error.value.message) from None
