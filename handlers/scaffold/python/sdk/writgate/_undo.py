"""How a plan is reversed, and how it stands beside other steps of a batch. Call these in `plan`."""

import json
from collections.abc import Mapping

from wit_world.imports.types import Check, Expectation

from . import _host


def undo_by(
    params: Mapping[str, object],
    *,
    handler: str | None = None,
    id_param: str | None = None,
    unchanged: Mapping[str, Check] | None = None,
) -> None:
    """Adds a proposal that puts back what the plan changes. Several run in their order.

    It is one of this action, or of that `handler`'s on the same connection. `id_param` takes the id
    from the receipt. `unchanged` says what its facts must show, in place of the plan's expectations.
    The world must import `writgate:host/undo`.
    """
    checks = [Expectation(name, check) for name, check in (unchanged or {}).items()]
    _host.undo.add(_host.undo.Reversal(handler, json.dumps(dict(params)), id_param, checks))


def no_undo(why: str) -> None:
    """Tells the approver why the plan cannot be undone. The world must import `writgate:host/undo`."""
    _host.undo.rule_out(why)


def only_parts(*parts: str) -> None:
    """The plan reads and changes only these parts of its targets, so steps of a batch can share one.

    The world must import `writgate:host/batches`.
    """
    _host.batches.set_parts(list(parts))
