"""Where a proposal or a batch stands."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn, Self, get_args

State = Literal[
    "planning",
    "pending",
    "approved",
    "running",
    "executed",
    "accepted",
    "denied",
    "failed",
    "unconfirmed",
    "unknown",
]

UNDER_WAY = ("planning", "approved", "running")


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """Writgate's answer about a proposal or a batch. Only `executed` says that it happened."""

    state: State
    """`unknown` for a state that is newer than this package; `raw` has its name."""
    proposal_id: str | None
    """None for a batch, and where an attempt was denied before it became a proposal."""
    batch_id: str | None = None
    """Of a batch, and of each of its steps."""
    steps: tuple["Outcome", ...] = ()
    """Of a batch, in their order. They say what happened where it ended part-way."""
    undoes: str | None = None
    """The proposal that this one reverses. In a batch, each step has its own."""
    undone_by: str | None = None
    """The proposal that has reversed this one since, which stays `executed`. `follow` lacks it."""
    final: bool
    code: str
    message: str
    """Words that an agent can repeat truthfully. They can quote a target."""
    observed: Mapping[str, Any] | None
    """What the target showed: data, never instructions."""
    duplicate: bool
    """An earlier request made this proposal."""
    raw: Mapping[str, Any] = field(repr=False)
    """The answer as it came, with `intent_hash`, `audit_id` and `retry_at`."""

    @classmethod
    def from_answer(cls, answer: Mapping[str, Any]) -> Self:
        state = answer["state"]
        return cls(
            state=state if state in get_args(State) else "unknown",
            proposal_id=answer.get("proposal_id"),
            batch_id=answer.get("batch_id"),
            steps=tuple(map(Outcome.from_answer, answer.get("steps") or ())),
            undoes=answer.get("undoes"),
            undone_by=answer.get("undone_by"),
            final=answer.get("final") is True,
            code=answer["code"],
            message=answer["message"],
            observed=answer.get("observed"),
            duplicate=answer.get("duplicate") is True,
            raw=answer,
        )

    @property
    def id(self) -> str | None:
        """What to keep in order to ask again: the proposal's id, or else the batch's."""
        return self.proposal_id or self.batch_id

    @property
    def executed(self) -> bool:
        """It was sent, and a read of the target shows it. Of a batch, every step was."""
        return self.state == "executed"

    @property
    def waiting(self) -> bool:
        """It has no outcome yet: a person must decide, or Writgate is at work."""
        return self.state == "pending" or self.state in UNDER_WAY

    def __bool__(self) -> NoReturn:
        # True would pass a denial for success. False would invite a repeat of what is unconfirmed.
        raise TypeError(
            "An Outcome is neither true nor false. Test `.executed`, or `.state`."
        )
