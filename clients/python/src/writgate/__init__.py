"""Propose actions to a Writgate, and learn what really happened.

Tools for agent frameworks are in `writgate.langgraph`, `writgate.openai_agents` and
`writgate.pydantic_ai`, each of which needs the extra of its name.
"""

from ._changes import Change, Listing, OwnProposal
from ._client import AsyncWritgate, Writgate
from ._errors import NoAnswer, NotExecuted, Refused, WritgateError
from ._outcome import Outcome, State
from ._proposals import Step

__all__ = [
    "AsyncWritgate",
    "Change",
    "Listing",
    "NoAnswer",
    "NotExecuted",
    "Outcome",
    "OwnProposal",
    "Refused",
    "State",
    "Step",
    "Writgate",
    "WritgateError",
]
