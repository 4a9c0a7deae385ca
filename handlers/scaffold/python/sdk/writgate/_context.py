"""What the host knows about this call, and the operator's log."""

import json
from typing import Any

from . import _host
from ._failure import Failure


def setting(name: str) -> Any:  # noqa: ANN401 (handler.toml declares its type)
    """One of the settings that `handler.toml` declares.

    A `text` is a `str`, an `integer` an `int`, a `flag` a `bool`, a `list` a `list[str]`, and a
    `map` a `dict[str, list[str]]`.
    """
    settings = json.loads(_host.context.settings())
    if name not in settings:
        message = f"There is no setting `{name}`; declare it in handler.toml"
        raise Failure("invalid-setting", message)
    return settings[name]


def proposal_id() -> str:
    """Put it into what a plan creates, so that `observe` can recognise that after a lost reply."""
    return _host.context.proposal_id()


def log(message: str) -> None:
    """Writes a line to the operator's log. What `print` writes is dropped."""
    _host.log.log(_host.log.Level.INFO, message)
