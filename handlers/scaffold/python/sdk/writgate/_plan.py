"""Plans, sending what they hold, and the observations that they are compared with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from wit_world.imports import types
from wit_world.imports.types import Check, Mail, Observation

from . import _host
from ._additions import RequestWithAdditions
from ._http import Reply, Request
from ._mail import MailWithHeaders
from ._sql import Statement
from ._value import Value, named, to_wit

type Write = Request | RequestWithAdditions | Mail | MailWithHeaders | Statement | list[Statement]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Everything that an action will do. This is what policy and people decide on."""

    summary: str
    """The one sentence that an approver reads first."""
    targets: list[str]
    """What it changes. Locks, limits, halts and policy match on these: give each one spelling."""
    writes: Sequence[Write]
    """The exact writes, in order. A list of statements is one transaction."""
    expect: Mapping[str, Check]
    """What `observe` must report under each name for the action to count as executed."""

    def __post_init__(self) -> None:
        if isinstance(self.targets, str):
            raise TypeError(f"`targets` is a list, such as [{self.targets!r}]")
        for name, check in self.expect.items():
            if not isinstance(check, get_args(Check)):
                raise TypeError(f"`{name}` needs a check, such as equals({check!r})")

    @property
    def wit(self) -> types.WritePlan:
        expect = [types.Expectation(name, check) for name, check in self.expect.items()]
        writes = [_planned(write, index) for index, write in enumerate(self.writes)]
        return types.WritePlan(self.summary, self.targets, writes, expect)


def _planned(write: Write, index: int) -> types.PlannedWrite:
    match write:
        case Request():
            return types.PlannedWrite_Http(write.wit)
        case RequestWithAdditions():
            for add in write.additions:
                add(index)
            return types.PlannedWrite_Http(write.wit)
        case Mail():
            return types.PlannedWrite_Mail(write)
        case MailWithHeaders():
            write.set_headers(index)
            return types.PlannedWrite_Mail(write.mail)
        case Statement():
            return types.PlannedWrite_Sql([write.wit])
    return types.PlannedWrite_Sql([statement.wit for statement in write])


def equals(value: Value) -> Check:
    return types.Check_Equals(to_wit(value))


def between(low: int, high: int) -> Check:
    """An integer from `low` to `high`, both included."""
    return types.Check_Between((low, high))


def one_of(values: Sequence[Value]) -> Check:
    return types.Check_OneOf([to_wit(value) for value in values])


def contains(part: str) -> Check:
    """A text that holds this text, or a list that holds this item."""
    return types.Check_Contains(part)


def absent() -> Check:
    return types.Check_Absent()


def observed(values: Mapping[str, Value] | None = None, /, **more: Value) -> Observation:
    """What a read showed. Give a value for each expectation: `None` where it is not there."""
    return types.Observation_Values(named({**(values or {}), **more}))


def not_yet(waiting_for: str) -> Observation:
    """The target has taken the write and not finished with it."""
    return types.Observation_NotYet(waiting_for)


def rejected(why: str) -> Observation:
    """The target says that it did not and will not carry the write out."""
    return types.Observation_Rejected(why)


def cannot_check(why: str) -> Observation:
    """No read can show the effect, as with mail."""
    return types.Observation_CannotCheck(why)


def send_all() -> Reply | None:
    """Sends the planned writes in order, from `apply`, and returns the last HTTP reply.

    Fails at the first write that the target does not accept.
    """
    last = None
    while (sent := _host.call(_host.write.send_next)) is not None:
        if isinstance(sent, _host.write.Sent_Http):
            last = Reply(sent.value)
            last.check()
    return last
